"""Torch operators for what we compute in one kernel, so that AOTAutograd traces them whole.

Each is written here in ATen's terms. That gives its traced shapes and eager's strides, and runs
if our operator refuses a call. `rules/fused.py` lowers them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opsnn import ops

NAMESPACE = "opsnn_fused"
LOGIT_ROWS = 256  # Enough to pay for reading the weight and its gradient once more.
SEEDS = 2**62
_LIBRARY = torch.library.Library(NAMESPACE, "DEF")


def _operator(function: Callable[..., Any], fake: Callable[..., Any] | None = None) -> Any:
    name = function.__name__
    _LIBRARY.define(name + torch.library.infer_schema(function, mutates_args=()))
    _LIBRARY.impl(name, function, "CPU")
    overload = getattr(getattr(torch.ops, NAMESPACE), name).default
    torch.library.register_fake(overload, fake or function, lib=_LIBRARY)
    return overload


def _shaped_by(fake: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """For an operator whose body cannot be traced, or would be slow to."""
    return lambda function: _operator(function, fake)


@_operator
def snapshot(x: Tensor) -> Tensor:
    """What backward needs, safe from later writes that the spelt-out layer would have allowed.

    A traced graph writes to nothing but its inputs, so `corrections.py` removes these again.
    """
    return x.clone()


def _gradient_of(overload: Any) -> Callable[[Callable[..., Any]], None]:
    """The function takes the first result's gradient, all the arguments and all the results."""

    def register(gradient: Callable[..., Any]) -> None:
        def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
            results = output if isinstance(output, tuple) else (output,)
            values = (*inputs, *results)
            ctx.mark_non_differentiable(*results[1:])
            ctx.save_for_backward(
                *(snapshot(v.detach()) if isinstance(v, Tensor) else None for v in values)
            )
            ctx.others = [None if isinstance(v, Tensor) else v for v in values]

        def backward(ctx: Any, dy: Tensor, *unused: Any) -> tuple[Tensor | None, ...]:
            pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
            found = gradient(dy, *(other if saved is None else saved for saved, other in pairs))
            wanted = ctx.needs_input_grad
            return tuple(found[k] if needed else None for k, needed in enumerate(wanted))

        torch.library.register_autograd(overload, backward, setup_context=save, lib=_LIBRARY)

    return register


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def new_seed() -> Tensor:
    """Drawn in each run from torch's generator, which activation checkpointing knows to replay."""
    return torch.randint(SEEDS, (1,), dtype=torch.int64, device="cpu")


@_shaped_by(lambda seed, shape, p: seed.new_empty(shape, dtype=torch.bool))
def keep_mask(seed: Tensor, shape: list[int], p: float) -> Tensor:
    mask: Tensor = ops.KeepMask(seed, shape, p)
    return mask


@_operator
def rms_norm(x: Tensor, weight: Tensor | None, eps: float) -> tuple[Tensor, Tensor]:
    rstd = torch.rsqrt(_wide(x).pow(2).mean(-1, keepdim=True) + eps)
    return (x * rstd if weight is None else x * rstd * weight).to(x.dtype), rstd


@_shaped_by(lambda dy, x, weight, rstd: (x.new_empty(x.shape), rstd.new_empty(x.shape[-1])))
def rms_norm_backward(
    dy: Tensor, x: Tensor, weight: Tensor | None, rstd: Tensor
) -> tuple[Tensor, Tensor]:
    normal, scaled = x * rstd, _wide(dy) if weight is None else _wide(dy) * weight
    dx = rstd * (scaled - normal * (scaled * normal).mean(-1, keepdim=True))
    return dx.to(x.dtype), (dy * normal).sum_to_size(x.shape[-1]).clone()


@_gradient_of(rms_norm)
def _(dy: Tensor, x: Tensor, weight: Tensor | None, eps: float, out: Tensor, rstd: Tensor) -> Any:
    return rms_norm_backward(dy, x, weight, rstd)


def _turned(x: Tensor) -> Tensor:
    half = x.shape[-1] // 2
    return torch.cat((-x[..., half:], x[..., :half]), -1)


@_operator
def rotary(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return x * cos + _turned(x) * sin


@_shaped_by(lambda dy, cos, sin: torch.empty_like(dy))
def rotary_backward(dy: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return dy * cos - _turned(dy * sin)


@_gradient_of(rotary)
def _(dy: Tensor, x: Tensor, cos: Tensor, sin: Tensor, out: Tensor) -> Any:
    return (rotary_backward(dy, cos, sin),)


def _cross_entropy_shapes(logits: Tensor, target: Tensor, reduction: str, *rest: Any) -> Any:
    loss = logits.new_empty(target.shape if reduction == "none" else ())
    return loss, logits.new_empty(logits.shape, dtype=_wide(loss).dtype)


@_shaped_by(_cross_entropy_shapes)
def cross_entropy(
    logits: Tensor, target: Tensor, reduction: str, ignore_index: int, smoothing: float
) -> tuple[Tensor, Tensor]:
    """Also gives the log-probabilities."""
    options: Any = {"reduction": reduction, "ignore_index": ignore_index}
    loss = torch.nn.functional.cross_entropy(logits, target, label_smoothing=smoothing, **options)
    return loss, _wide(logits).log_softmax(1)


@_shaped_by(lambda dy, log_p, *rest: dy.new_empty(log_p.shape))
def cross_entropy_backward(
    dy: Tensor, log_p: Tensor, target: Tensor, reduction: str, ignore_index: int, smoothing: float
) -> Tensor:
    counts, classes = target != ignore_index, log_p.shape[1]
    is_target = target[:, None] == torch.arange(classes, device=target.device)
    slope = log_p.exp() - (1 - smoothing) * is_target.to(log_p.dtype) - smoothing / classes
    factor = _wide(dy) / counts.sum() if reduction == "mean" else dy
    return torch.where(counts[:, None], slope * factor.reshape(-1, 1), 0).to(dy.dtype)


@_gradient_of(cross_entropy)
def _(dy: Tensor, logits: Tensor, target: Tensor, *rest: Any) -> Any:
    *options, _, log_p = rest
    return (cross_entropy_backward(dy, log_p, target, *options),)


def _linear_cross_entropy_shapes(x: Tensor, weight: Tensor, *rest: Any) -> Any:
    shapes = (), x.shape, weight.shape, weight.shape[:1]
    return tuple(x.new_empty(shape, dtype=torch.float32) for shape in shapes)


@_shaped_by(_linear_cross_entropy_shapes)
def linear_cross_entropy(
    x: Tensor, weight: Tensor, bias: Tensor | None, target: Tensor, ignored: int, smoothing: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The summed loss of a linear layer's logits, and its gradients for x, weight and bias.

    They are made while each block of logits is at hand, so none is kept or computed twice.
    """
    loss, dx, dweight, dbias = (each.zero_() for each in _linear_cross_entropy_shapes(x, weight))
    for start in range(0, len(x), LOGIT_ROWS):
        rows = slice(start, start + LOGIT_ROWS)
        logits = torch.nn.functional.linear(x[rows], weight, bias).float()
        options = target[rows], "sum", ignored, smoothing
        part, log_p = cross_entropy(logits, *options)
        slope = cross_entropy_backward(loss.new_ones(()), log_p, *options)
        dx[rows] = slope @ weight.float()
        dweight.addmm_(slope.T, x[rows].float())
        dbias += slope.sum(0)
        loss += part
    return loss, dx, dweight, dbias


@_gradient_of(linear_cross_entropy)
def _(dy: Tensor, x: Tensor, *rest: Any) -> Any:
    return tuple((dy * gradient).to(x.dtype) for gradient in rest[-3:])


def _attention_shapes(query: Tensor, key: Tensor, value: Tensor, *rest: Any) -> Any:
    """Positions come before heads in memory, as the next layer wants them."""
    batch, heads, positions, _ = query.shape
    lse = query.new_empty(query.shape[:3], dtype=torch.promote_types(query.dtype, torch.float32))
    return query.new_empty((batch, positions, heads, value.shape[-1])).transpose(1, 2), lse


@_shaped_by(_attention_shapes)
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    seed: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Torch's own kernel for the CPU has no dropout. Also gives the log-sum-exp."""
    tensors = (each.detach() for each in (query, key, value))
    results: Any = ops.Attention(*tensors, mask, dropout, is_causal, scale, seed)
    return results[0], results[1]


@_shaped_by(lambda dy, query, key, value, *rest: tuple(map(torch.empty_like, (query, key, value))))
def attention_backward(
    dy: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    out: Tensor,
    lse: Tensor,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    seed: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    dy, query, key, value, out = (each.detach() for each in (dy, query, key, value, out))
    results: Any = ops.AttentionBackward(
        dy, query, key, value, mask, out, lse, dropout, is_causal, scale, seed
    )
    return results[0], results[1], results[2]


@_gradient_of(attention)
def _(dy: Tensor, query: Tensor, key: Tensor, value: Tensor, mask: Any, *rest: Any) -> Any:
    *options, out, lse = rest
    return attention_backward(dy, query, key, value, mask, out, lse, *options)
