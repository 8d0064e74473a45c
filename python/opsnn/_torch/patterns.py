"""Finds norms, rotary embedding, attention and cross entropy in the graph that Dynamo captured.

This comes before autograd, so one match gives both the forward and the backward kernel. Gated
units need no pattern: their formulas fuse into the product before them.
"""

import contextlib
import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, statically_known_true

from opsnn._torch import fused, upsampling
from opsnn._torch.spelling import Match, Mismatch, hint, require

_FLOATS = (torch.float32, torch.bfloat16, torch.float16)
_RESHAPINGS = {
    *("unsqueeze_", "squeeze_", "t_", "transpose_", "swapaxes_", "swapdims_"),
    *("as_strided_", "resize_", "resize_as_", "set_"),
}
_ALL = slice(None)

# The function to call in place of the last node, and its arguments.
Replacement = tuple[Any, ...]


def rewritable(module: GraphModule) -> list[GraphModule]:
    """The graphs that may take our operators. Checkpointed regions are graphs of their own."""
    modules = [each for each in module.modules() if isinstance(each, GraphModule)]
    nodes = (node for each in modules for node in each.graph.nodes)
    if torch.autograd.forward_ad._current_level >= 0 or any(map(_rules_out_patterns, nodes)):
        return []
    return modules


def rewrite(module: GraphModule) -> None:
    for each in rewritable(module):
        changed = upsampling.keep_whole(each.graph)
        # Backwards, so that a pattern is found with all that it can take of what follows it.
        for node in reversed(list(each.graph.nodes)):
            for pattern in _PATTERNS.get(Match.name_of(node), ()) if not node._erased else ():
                match = Match(node)
                with contextlib.suppress(Mismatch):
                    require(_example(node).dtype in _FLOATS)
                    match.replace(*pattern(match, node))
                    changed = True
                    break
        if changed:
            each.recompile()


def _rules_out_patterns(node: Node) -> bool:
    """Our operators have no forward derivative, and a reshaping in place spoils traced shapes."""
    name = str(getattr(node.target, "__name__", node.target)) if node.op.startswith("call") else ""
    return name == "_enter_dual_level" or name in _RESHAPINGS


def _example(node: Any) -> Any:
    """The traced tensor, if it is a plain one on the CPU."""
    example: Any = node.meta.get("example_value") if isinstance(node, Node) else None
    require(isinstance(example, FakeTensor) and example.device.type == "cpu")
    require(example.layout == torch.strided and not example.is_nested)
    require(not free_unbacked_symbols(example) and not _equal(example.numel(), 0))
    return example


def _equal(a: Any, b: Any) -> bool:
    """For every size, and without adding a guard."""
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_equal, a, b))
    return statically_known_true(a == b)


def _number(value: Any) -> Any:
    """A plain number, or the node of one that Dynamo has made an input."""
    example = value.meta.get("example_value") if isinstance(value, Node) else value
    require(isinstance(example, int | float | torch.SymInt | torch.SymFloat))
    return value


def _is_last(dim: Any, tensor: Node) -> bool:
    dims = list(dim) if isinstance(dim, list | tuple) else [dim]
    return dims in ([-1], [_example(tensor).ndim - 1])


def _either_way(match: Match, product: Any, read: Callable[[Any, Any], Any]) -> Any:
    a, b = match.take(product, "mul")
    with match.attempt():
        return read(a, b)
    return read(b, a)


def _uncast(match: Match, node: Any) -> Any:
    """Looks through a cast, which the caller must account for."""
    with match.attempt():
        source = match.take(node, "to", "type_as", "float", "type", others=True)[0]
        require(_example(source).stride() == _example(node).stride())
        return source
    return node


def _rms_normalized(match: Match, node: Any) -> tuple[Node, Any]:
    """x and eps of x * rsqrt(mean(x^2, -1) + eps), in float32 and cast back to the dtype of x."""

    def read(wide: Any, factor: Any) -> tuple[Node, Any]:
        mean, eps = match.take(match.take(factor, "rsqrt")[0], "add")
        square, dim, keepdim = match.take(mean, "mean", named={"dim": None, "keepdim": False})
        with match.attempt():
            base, exponent = match.take(square, "pow")
            require(not isinstance(exponent, Node) and exponent == 2)
            square = None
        if square is not None:
            base, *other = match.take(square, "square", "mul")
            require(other in ([], [base]))
        require(keepdim is True and _is_last(dim, base) and _example(base).dtype == torch.float32)
        x = _uncast(match, base)
        if wide is not base:
            require(_uncast(match, wide) is x)
            require(_example(wide).dtype in (torch.float32, _example(x).dtype))
        return (x if _example(x).dtype == _example(node).dtype else base), _number(eps)

    product = _uncast(match, node)
    x, eps = _either_way(match, product, read)
    require(_example(x).dtype == _example(node).dtype and _example(x).ndim > 0)
    return x, eps


def _apply_rms_norm(x: Tensor, weight: Tensor | None, eps: float) -> Any:
    return fused.rms_norm(x, weight, eps)[0]


def _weighted_rms_norm(match: Match, node: Node) -> Replacement:
    def read(weight: Any, normal: Any) -> Replacement:
        x, eps = _rms_normalized(match, normal)
        # In 16 bits, the user's cast rounds before the weight is applied.
        require(_example(x).dtype == _example(weight).dtype == torch.float32)
        require(_equal(_example(weight).shape, _example(x).shape[-1:]))
        return _apply_rms_norm, x, weight, eps

    replacement: Replacement = _either_way(match, node, read)
    return replacement


def _plain_rms_norm(match: Match, node: Node) -> Replacement:
    x, eps = _rms_normalized(match, node)
    return _apply_rms_norm, x, None, eps


def _functional_rms_norm(match: Match, node: Node) -> Replacement:
    named = {"normalized_shape": None, "weight": None, "eps": None}
    x, shape, weight, eps = match.take(node, "rms_norm", named=named)
    require(isinstance(shape, list | tuple) and _equal(tuple(shape), _example(x).shape[-1:]))
    require(all(_example(each).dtype == _example(node).dtype for each in (x, weight or x)))
    require(eps is not None or _example(x).dtype == torch.float32)
    return _apply_rms_norm, x, weight, torch.finfo().eps if eps is None else _number(eps)


def _half(match: Match, node: Any, which: int) -> Node:
    """The tensor of whose last axis this is the first or the second half."""
    whole, index = match.take(node, "getitem")
    require(isinstance(index, tuple) and len(index) == 2 and index[0] is Ellipsis)
    require(isinstance(index[1], slice) and index[1].step is None)
    require(index[1].stop is None if which else index[1].start in (None, 0))
    require(_equal(2 * _example(node).shape[-1], _example(whole).shape[-1]))
    return whole  # type: ignore[no-any-return]


def _rotary(match: Match, node: Node) -> Replacement:
    """x * cos + cat(-x[..., half:], x[..., :half]) * sin"""
    straight, crossed = match.take(node, "add")
    x, cos = match.take(straight, "mul")
    turned, sin = match.take(crossed, "mul")
    halves, dim = match.take(turned, "cat", "concat", named={"dim": 0})
    require(isinstance(halves, list | tuple) and len(halves) == 2 and _is_last(dim, x))
    require(_half(match, match.take(halves[0], "neg")[0], 1) is x is _half(match, halves[1], 0))
    angles = _example(cos), _example(sin)
    require(_equal(angles[0].shape, angles[1].shape) and not any(a.requires_grad for a in angles))
    require(_equal(_example(node).shape, _example(x).shape) and angles[0].dtype == angles[1].dtype)
    return fused.rotary, x, cos, sin


def _apply_cross_entropy(logits: Tensor, dtype: torch.dtype, *rest: Any) -> Any:
    return fused.cross_entropy(logits.to(dtype), *rest)[0]


def _cross_entropy(match: Match, node: Node) -> Replacement:
    parameters = list(inspect.signature(F.cross_entropy).parameters.values())[1:]
    named = {each.name: each.default for each in parameters}
    logits, target, weight, average, ignored, reduce, reduction, smoothing = match.take(
        node, "cross_entropy", named=named
    )
    require(weight is average is reduce is None and reduction in ("none", "mean", "sum"))
    require(_example(logits).ndim == 2 and _example(target).dtype == torch.int64)
    require(type(ignored) is int and type(smoothing) in (int, float) and 0 <= smoothing <= 1)
    options = reduction, ignored, float(smoothing)
    return _apply_cross_entropy, logits, _example(node).dtype, target, *options


def _apply_linear_cross_entropy(
    dtypes: tuple[torch.dtype, torch.dtype], index: Any, x: Tensor, *rest: Any
) -> Any:
    weight, bias, target, reduction, ignored, smoothing = rest
    rows = x[index].reshape(-1, x.shape[-1])
    operands = (None if each is None else each.to(dtypes[0]) for each in (rows, weight, bias))
    loss = fused.linear_cross_entropy(*operands, target, ignored, smoothing)[0]
    if reduction == "mean":
        # The mean of no rows is NaN, yet its gradients are 0.
        count = (target != ignored).sum()
        loss = torch.where(count > 0, loss / count.clamp_min(1), math.nan)
    return loss.to(dtypes[1])


def _same_rows(match: Match, node: Any) -> Any:
    """Looks through reshapings that keep the last axis, and casts to float32."""
    with match.attempt():
        names = "view", "reshape", "flatten", "contiguous", "to", "float"
        source = match.take(node, *names, others=True)[0]
        before, after = _example(source), _example(node)
        require(before.ndim > 0 and _equal(before.shape[-1], after.shape[-1]))
        may_widen = Match.name_of(node) in ("to", "float") and after.dtype == torch.float32
        require(after.dtype == before.dtype or may_widen)
        return _same_rows(match, source)
    return node


def _linear_cross_entropy(match: Match, node: Node) -> Replacement:
    """Cross entropy of a linear layer whose logits nothing else reads."""
    _, logits, dtype, target, reduction, *options = _cross_entropy(match, node)
    product, index = _same_rows(match, logits), ...
    with match.attempt():  # As in logits[..., :-1, :], which leaves out the last token.
        whole, kept = match.take(product, "getitem")
        axes = kept if isinstance(kept, tuple) else (kept,)
        require(all(each is ... or isinstance(each, slice) for each in axes))
        require(axes[-1] == _ALL or (... not in axes and len(axes) < _example(whole).ndim))
        source = _same_rows(match, whole)
        require(_equal(_example(source).shape, _example(whole).shape))
        product, index = source, kept
    x, weight, bias = match.take(product, "linear", named={"weight": None, "bias": None})
    require(reduction != "none" and _example(product).dtype in _FLOATS)
    require(_example(x).ndim >= 2 and _example(weight).ndim == 2)
    require(bias is None or _equal(_example(bias).shape, _example(weight).shape[:1]))
    # The weight's gradient is held in place of the logits, and must not be much larger.
    rows, classes, width = map(hint, (*_example(logits).shape, _example(x).shape[-1]))
    require(rows > max(fused.LOGIT_ROWS, width / 2) and classes >= width)
    dtypes = _example(product).dtype, dtype
    return _apply_linear_cross_entropy, dtypes, index, x, weight, bias, target, reduction, *options


def _unrepeated(match: Match, node: Any) -> Any:
    """The heads that Hugging Face's repeat_kv repeated, or else the node itself."""
    with match.attempt():
        expanded = match.take(node, "reshape", others=True)[0]
        heads, index = match.take(match.take(expanded, "expand", others=True)[0], "getitem")
        require(index == (_ALL, _ALL, None, _ALL, _ALL) and _example(heads).ndim == 4)
        batch, count, *matrix = _example(heads).shape
        repeats = _example(expanded).shape[2]
        require(_equal(_example(expanded).shape, (batch, count, repeats, *matrix)))
        require(_equal(_example(node).shape, (batch, count * repeats, *matrix)))
        return heads
    return node


def _grouped(match: Match, query: Any, key: Any, value: Any) -> tuple[Any, Any]:
    """Checks that the three are [batch, heads, positions, features], and undoes repeat_kv."""
    q, k, v = (_example(each).shape for each in (query, key, value))
    require(len(q) == len(k) == len(v) == 4 and _equal(k[:3], v[:3]) and _equal(q[0], k[0]))
    require(_equal(q[1] % k[1], 0))
    with match.attempt():
        heads = _unrepeated(match, key), _unrepeated(match, value)
        require(_equal(_example(heads[0]).shape[1], _example(heads[1]).shape[1]))
        return heads
    return key, value


def _apply_attention(
    dtype: torch.dtype, query: Tensor, key: Tensor, value: Tensor, *rest: Any
) -> Any:
    mask, dropout, is_causal, scale = rest
    if mask is not None and mask.is_floating_point() and torch.is_autocast_enabled("cpu"):
        mask = mask.to(dtype)
    seed = fused.new_seed() if dropout else None
    tensors = (each.to(dtype) for each in (query, key, value))
    return fused.attention(*tensors, mask, dropout, is_causal, scale, seed)[0]


def _attention(match: Match, node: Node) -> Replacement:
    named = {"attn_mask": None, "dropout_p": 0.0, "is_causal": False, "scale": None}
    query, key, value, mask, dropout, is_causal, scale, _ = match.take(
        node,
        "scaled_dot_product_attention",
        named={"key": None, "value": None, **named, "enable_gqa": False},
    )
    require(type(is_causal) is bool and (mask is None or not _example(mask).requires_grad))
    require(not isinstance(dropout, Node) and 0 <= dropout < 1)
    if mask is not None and _example(mask).is_floating_point():
        # Torch then chooses between its kernel and its parts; see _spelt_attention.
        require(not _example(node).requires_grad)
    key, value = _grouped(match, query, key, value)
    options = mask, float(dropout), is_causal, None if scale is None else _number(scale)
    return _apply_attention, _example(node).dtype, query, key, value, *options


def _apply_spelt_attention(*arguments: Any) -> Any:
    *operands, mask, dropout, scale, divisor = arguments
    out = _apply_attention(*operands, mask, dropout, False, scale / divisor)
    if mask is None:
        return out
    # Softmax gives NaN for a query that may see no key, where our kernel gives zeros.
    return out.masked_fill(mask.amax(-1, keepdim=True) == -math.inf, math.nan)


def _spelt_attention(match: Match, node: Node) -> Replacement:
    """dropout(softmax(q @ k.T * scale + mask, -1)) @ v, with or without all but the softmax."""
    weights, value = match.take(node, "matmul")
    dropout, scale, divisor, mask = 0.0, 1.0, 1.0, None
    with match.attempt():
        named = {"p": 0.5, "training": True, "inplace": False}
        kept, p, training, inplace = match.take(weights, "dropout", named=named)
        require(inplace is False and type(training) is bool and type(p) is float and p < 1)
        weights, dropout = kept, p * training
    softmax = _uncast(match, weights)
    scores, dim, _ = match.take(softmax, "softmax", named={"dim": None, "dtype": None})
    # A cast that the user wrote must round, so 16-bit weights are left as they are.
    require(_is_last(dim, scores) and _example(softmax).dtype == _example(weights).dtype)
    require(_example(softmax).dtype == _example(scores).dtype == _example(node).dtype)
    shape = _example(scores).shape
    with match.attempt():
        product, bias = match.take(scores, "add")
        # The kernel's gradient is that of torch's own, which differs from softmax's where the
        # mask gives a whole row a huge finite value.
        require(_example(bias).ndim >= 1 and not _example(node).requires_grad)
        scores, mask = product, bias
    with match.attempt():
        product, factor = match.take(scores, "mul")
        scores, scale = product, _number(factor)
    with match.attempt():
        product, factor = match.take(scores, "truediv")
        require(factor != 0)
        scores, divisor = product, _number(factor)
    query, keys = match.take(scores, "matmul")
    require(_equal(_example(scores).shape, shape) and len(shape) == 4)
    require(_example(scores).dtype == _example(node).dtype)
    key, first, second = match.take(keys, "transpose")
    require(type(first) is type(second) is int and {first % 4, second % 4} == {2, 3})
    require(_equal(_example(query).shape[:2], shape[:2]))
    require(_equal(_example(key).shape[1], shape[1]) or _equal(_example(key).shape[1], 1))
    require(mask is None or _example(mask).is_floating_point())
    key, value = _grouped(match, query, key, value)
    options = mask, dropout, scale, divisor
    return _apply_spelt_attention, _example(node).dtype, query, key, value, *options


_PATTERNS: dict[str | None, list[Callable[[Match, Node], Replacement]]] = {
    "mul": [_weighted_rms_norm, _plain_rms_norm],
    "to": [_plain_rms_norm],
    "type_as": [_plain_rms_norm],
    "rms_norm": [_functional_rms_norm],
    "add": [_rotary],
    "cross_entropy": [_linear_cross_entropy, _cross_entropy],
    "scaled_dot_product_attention": [_attention],
    "matmul": [_spelt_attention],
}
