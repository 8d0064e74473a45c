"""The fused layers of torch_npu, each against its formula in eager PyTorch."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn import ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import BF16, FP32, benchmark, race, randn

_Prepare = Callable[[str, Any, torch.dtype], Race]
_ROWS, _IMAGES = [(1024, 3072)], [(2, 320, 64, 64)]


def _timed(names: str, cases: Any, dtypes: Any = FP32 + BF16) -> Callable[[_Prepare], _Prepare]:
    def enter(prepare: _Prepare) -> _Prepare:
        for name in names.split():
            benchmark(name, 1, cases, functools.partial(prepare, name), dtypes)
        return prepare

    return enter


def _first(name: str, arguments: Any, peer: Callable[[], Any], place: int = 0) -> Race:
    """Both sides allocate, and one result is compared."""

    def ours() -> Any:
        results = getattr(ops, name)(*arguments)
        return results[place] if isinstance(results, tuple) else results

    return Race(ours, {"torch": peer})


def _autograd(forward: Callable[..., Tensor], dy: Tensor, *inputs: Tensor) -> Callable[[], Tensor]:
    leaves = [x.detach().requires_grad_() for x in inputs]
    y = forward(*leaves)
    return lambda: torch.autograd.grad(y, leaves, dy, retain_graph=True)[0]


def _clipped_swiglu(x: Tensor) -> Tensor:
    gate, value = x[:, ::2].clamp(max=7), x[:, 1::2].clamp(-7, 7)
    return gate * (1.702 * gate).sigmoid() * (value + 1)


_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "FastGelu": lambda x: x * (1.702 * x).sigmoid(),
    "GeluMul": lambda x: F.gelu(x.chunk(2, 1)[0]) * x.chunk(2, 1)[1],
    "ClippedSwiglu": _clipped_swiglu,
    "NpuFormatCast": torch.clone,
}


@_timed(" ".join([*_ACTIVATIONS, "FastGeluBackward", "GeGluV3Backward"]), _ROWS)
def _activation(name: str, shape: Any, dtype: torch.dtype) -> Race:
    x = randn(shape, dtype)
    if name in _ACTIVATIONS:
        return race(name, x, peer=lambda _: _ACTIVATIONS[name](x), allocate=True)
    if name == "FastGeluBackward":
        dy = randn(shape, dtype)
        return _first(name, (dy, x), _autograd(_ACTIVATIONS["FastGelu"], dy, x))
    dy, gelu = ops.GeGluV3(x, activateLeft=True)
    return _first(name, (dy, x, gelu, -1, 1, True), _autograd(_ACTIVATIONS["GeluMul"], dy, x))


@_timed("InplaceAddRmsNorm AddRmsNormCast GemmaRmsNorm", _ROWS)
def _rms_norm(name: str, shape: Any, dtype: torch.dtype) -> Race:
    x, residual, gamma = (randn(each, dtype) for each in (shape, shape, shape[1:]))

    def norm(x: Tensor, scale: Tensor) -> Tensor:
        return F.rms_norm(x, shape[1:], scale, 1e-6)

    if name == "GemmaRmsNorm":
        return _first(name, (x, gamma), lambda: norm(x, 1 + gamma))
    if name == "AddRmsNormCast":
        return _first(name, (x, residual, gamma), lambda: norm(x + residual, gamma).float())
    kept = [x.clone(), residual.clone()]
    return Race(
        lambda: (ops.InplaceAddRmsNorm(x, residual, gamma), x)[1],
        {"torch": lambda: norm(residual.add_(x), gamma)},
        reset=lambda: torch._foreach_copy_([x, residual], kept),
    )


@_timed("AddLayerNorm AddLayerNormGrad DeepNorm DeepNormGrad", _ROWS)
def _layer_norm(name: str, shape: Any, dtype: torch.dtype) -> Race:
    x, other, dy, gamma, beta = (randn(each, dtype) for each in [shape] * 3 + [shape[1:]] * 2)
    alpha = 0.3 if name.startswith("Deep") else 1

    def forward(x: Tensor, other: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        return F.layer_norm(other.add(x, alpha=alpha), shape[1:], gamma, beta)

    if name == "AddLayerNorm":
        return _first(name, (x, other, gamma, beta), lambda: forward(x, other, gamma, beta))
    if name == "DeepNorm":
        return _first(name, (x, other, beta, gamma), lambda: forward(x, other, gamma, beta), 2)
    mean, rstd, _ = ops.DeepNorm(x, other, beta, gamma, alpha, 1e-5)
    saved = (gamma, mean, rstd) if name == "DeepNormGrad" else (rstd, mean, gamma)
    return _first(name, (dy, x, other, *saved), _autograd(forward, dy, x, other, gamma, beta))


@_timed("GroupNormSilu GroupNormSwish GroupNormSwishGrad", _IMAGES)
def _group_norm(name: str, shape: Any, dtype: torch.dtype) -> Race:
    x, dy, weight, bias = (randn(each, dtype) for each in [shape] * 2 + [shape[1:2]] * 2)

    def forward(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.silu(F.group_norm(x, 32, weight, bias))

    if not name.endswith("Grad"):
        return _first(name, (x, weight, bias, 32), lambda: forward(x, weight, bias))
    saved = ops.GroupNormSwish(x, weight, bias, 32)[1:]
    return _first(name, (dy, *saved, x, weight, bias, 32), _autograd(forward, dy, x, weight, bias))


def _turned(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


@_timed("RotaryPositionEmbeddingV2 InterleaveRope", [(1, 1024, 32, 128)])
@_timed("ApplyRotaryPosEmb ApplyRotaryPosEmbV2", [(1, 1024, 32, 128)])
@_timed("RopeWithSinCosCache RopeWithSinCosCacheV2", [(1, 1024, 32, 128)])
def _rotary(name: str, shape: Any, dtype: torch.dtype) -> Race:
    _, tokens, _, size = shape
    x, key = randn(shape, dtype), randn((1, tokens, 8, size), dtype)
    angles = randn((1, tokens, 1, size // 2))
    cos, sin = (each.repeat(1, 1, 1, 2).to(dtype) for each in (angles.cos(), angles.sin()))
    if name == "RotaryPositionEmbeddingV2":
        return _first(name, (x, cos, sin), lambda: _turned(x, cos, sin))
    if name == "InterleaveRope":
        pairs = x.unflatten(3, (-1, 2)).mT
        return _first(name, (x, cos, sin), lambda: _turned(pairs.flatten(3), cos, sin))
    if name.startswith("Apply"):
        kept = [x.clone(), key.clone()]
        return Race(
            lambda: getattr(ops, name)(x, key, cos, sin) or [x, key],
            {"torch": lambda: [_turned(each, cos, sin) for each in (x, key)]},
            reset=lambda: torch._foreach_copy_([x, key], kept),
        )
    positions, table = torch.arange(tokens), torch.cat([angles.cos(), angles.sin()], 3).to(dtype)

    def peer() -> Tensor:
        cos, sin = (each.repeat(1, 1, 1, 2) for each in table[:, positions].chunk(2, 3))
        _turned(key, cos, sin)
        return _turned(x, cos, sin).view(tokens, -1)

    return _first(name, (positions, *(t.view(tokens, -1) for t in (x, key, table)), [], size), peer)


@_timed("ApplyTopKTopP", [(8, 151936)], FP32)
def _sampling(name: str, shape: Any, dtype: torch.dtype) -> Race:
    logits, p, k = 4 * randn(shape, dtype), torch.full(shape[:1], 0.9), torch.full(shape[:1], 50)

    def peer() -> Tensor:
        ordered, places = logits.sort(stable=True)
        ordered.masked_fill_(ordered < ordered.gather(1, shape[1] - k[:, None]), -math.inf)
        ordered.masked_fill_(ordered.softmax(1).cumsum(1) <= 1 - p[:, None], -math.inf)
        return torch.empty_like(ordered).scatter_(1, places, ordered).clamp_(min=-99)

    # Both sides clamp, since infinities cannot be compared.
    return Race(lambda: getattr(ops, name)(logits, p, k).clamp_(min=-99), {"torch": peer})


@_timed("ScaledMaskedSoftmax ScaledMaskedSoftmaxBackward", [(2, 12, 256, 256)])
def _masked_softmax(name: str, shape: Any, dtype: torch.dtype) -> Race:
    x, dy, mask = randn(shape, dtype), randn(shape, dtype), torch.ones(shape[2:]).triu(1).bool()

    def forward(x: Tensor) -> Tensor:
        return (x * 0.125).masked_fill_(mask, -10000).softmax(-1)

    if name.endswith("Backward"):
        return _first(name, (dy, forward(x), mask, 0.125), _autograd(forward, dy, x))
    return _first(name, (x, mask, 0.125), lambda: forward(x))


@_timed("MaskedCausalConv1d MaskedCausalConv1dBackward", [(512, 2, 2048)])
def _causal(name: str, shape: Any, dtype: torch.dtype) -> Race:
    x, dy, weight = (randn(each, dtype) for each in (shape, shape, (3, shape[2])))

    def forward(x: Tensor, weight: Tensor) -> Tensor:
        x = F.pad(x, (0, 0, 0, 0, 2, 0))
        return (x[:-2] * weight[0]).addcmul_(x[1:-1], weight[1]).addcmul_(x[2:], weight[2])

    if name.endswith("Backward"):
        return _first(name, (dy, x, weight), _autograd(forward, dy, x, weight))
    return _first(name, (x, weight), lambda: forward(x, weight))


@_timed("RecurrentGatedDeltaRule", {"8 sequences of 1 token": (8, 1)}, FP32)
@_timed("ChunkGatedDeltaRule", {"1 sequence of 64 tokens": (1, 64)}, FP32)
def _delta_rule(name: str, case: Any, dtype: torch.dtype) -> Race:
    """The peer goes token by token too. A chunked form would suit long prompts better."""
    (count, length), heads, size = case, 32, 128
    query, key, value = (randn((count * length, heads, size), dtype) / 12 for _ in range(3))
    beta, g = torch.rand(count * length, heads), -torch.rand(count * length, heads)
    state, lengths = randn((count, heads, size, size), dtype), torch.full((count,), length)
    kept = state.clone()

    def peer() -> Tensor:
        s, out = state, []
        for t in range(length):
            q, k, v, rate, decay = (x[t::length] for x in (query, key, value, beta, g))
            s = s * decay.exp()[..., None, None]
            change = rate[..., None, None] * (v[..., None] - s @ k[..., None])
            out.append(s.addcmul_(change, k[..., None, :]) @ q[..., None])
        return torch.stack(out, 1).view(value.shape)

    run = functools.partial(getattr(ops, name), query, key, value, beta, state, lengths, g=g)
    ours = run if name.startswith("Recurrent") else lambda: run()[0]
    return Race(ours, {"torch": peer}, reset=lambda: state.copy_(kept))


@_timed("ConfusionTranspose", [(8, 512, 768)])
def _heads_first(name: str, shape: Any, dtype: torch.dtype) -> Race:
    x, order, heads = randn(shape, dtype), [0, 2, 1, 3], [*shape[:2], 12, shape[2] // 12]
    return _first(name, (x, order, heads), lambda: x.view(heads).permute(order).contiguous())


@_timed("Iou", [(4096, 128)], FP32)
def _iou(name: str, counts: Any, dtype: torch.dtype) -> Race:
    boxes, truths = (torch.rand(count, 2, 2, dtype=dtype).cumsum(1).flatten(1) for count in counts)

    def peer() -> Tensor:
        ends, starts = boxes[:, None, 2:], boxes[:, None, :2]
        sides = (ends.minimum(truths[:, 2:]) - starts.maximum(truths[:, :2]) + 0.01).clamp_(min=0)
        own, true = ((each[:, 2:] - each[:, :2] + 0.01).prod(1) for each in (boxes, truths))
        shared = sides[..., 0] * sides[..., 1]
        return shared / (own[:, None] + true - shared)

    return _first(name, (boxes, truths), peer)
