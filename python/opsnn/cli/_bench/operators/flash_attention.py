"""The forms of attention that torch_npu calls, against the same in eager PyTorch."""

import functools
import itertools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn import _definitions, ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import FP32, benchmark, randn

# SmolLM2's.
_HEADS, _KEY_HEADS, _FEATURES = 9, 3, 64
_VERSIONS = ("", "V2", "V3", "V4", "V5")


def _causal(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Of [B, S, N, D]."""
    by_head = (x.transpose(1, 2) for x in (q, k, v))
    attend: Any = F.scaled_dot_product_attention
    out: Tensor = attend(*by_head, is_causal=True, enable_gqa=True)
    return out.transpose(1, 2)


def _training(
    names: tuple[str, str], backward: bool, lengths: list[int], dtype: torch.dtype
) -> Race:
    is_packed = "VarLen" in names[0]
    rows = (sum(lengths),) if is_packed else (len(lengths), lengths[0])
    heads = _HEADS, _KEY_HEADS, _KEY_HEADS, _HEADS
    q, k, v, dy = (randn((*rows, n, _FEATURES), dtype) for n in heads)
    options: dict[str, Any] = {"heads": _HEADS, "scale": _FEATURES**-0.5, "layout": "BSND"}
    options |= {"mask": torch.ones(2048, 2048, dtype=torch.bool).triu_(1), "sparseMode": 3}
    if is_packed:
        ends = list(itertools.accumulate(lengths))
        options |= {"layout": "TND", "queryEnds": ends, "keyEnds": ends}
    options |= {"query": q, "key": k, "value": v}
    forward, gradients = (functools.partial(getattr(ops, name), **options) for name in names)

    def theirs(*operands: Tensor) -> Tensor:
        if not is_packed:
            return _causal(*operands)
        sequences = zip(*(x[None].split(lengths, 1) for x in operands), strict=True)
        return torch.cat([_causal(*each)[0] for each in sequences])

    if not backward:
        return Race(lambda: forward()[3], {"torch": lambda: theirs(q, k, v)})
    highest, total, _, out = forward()
    outputs = [param.name for param in _definitions.find(names[1]).outputs]
    places = [outputs.index(name) for name in ("dquery", "dkey", "dvalue")]
    leaves = [x.detach().requires_grad_() for x in (q, k, v)]
    with torch.enable_grad():
        result = theirs(*leaves)

    def ours() -> list[Tensor]:
        found = gradients(dy=dy, softmaxMax=highest, softmaxSum=total, out=out)
        return [found[place] for place in places]

    return Race(ours, {"torch": lambda: torch.autograd.grad(result, leaves, dy, retain_graph=True)})


def _ring(shape: tuple[int, int, int, int], dtype: torch.dtype) -> Race:
    positions, batch, heads, _ = shape
    outs = [randn(shape, dtype) for _ in range(2)]
    rows = (batch, heads, positions, 1)
    highests = [torch.randn(rows).repeat(1, 1, 1, 8) for _ in outs]
    totals = [torch.rand(rows).add_(1).repeat(1, 1, 1, 8) for _ in outs]
    given = [
        x for part in zip((x.flatten(2) for x in outs), highests, totals, strict=True) for x in part
    ]

    def theirs() -> tuple[Tensor, Tensor, Tensor]:
        highest = torch.maximum(*highests)
        prev, cur = (t * (m - highest).exp() for m, t in zip(highests, totals, strict=True))
        total = prev + cur
        share = (cur / total)[..., :1].permute(2, 0, 1, 3).to(dtype)
        return torch.lerp(outs[0], outs[1], share).flatten(2), highest, total

    return Race(lambda: ops.RingAttentionUpdateV2(*given), {"torch": theirs})


def _update(shape: tuple[int, int, int], dtype: torch.dtype) -> Race:
    outs, lses = list(randn(shape, dtype)), list(torch.randn(shape[:2]))

    def theirs() -> Tensor:
        shares = torch.stack(lses).softmax(0)[..., None]
        out: Tensor = outs[0] * shares[0]
        for part, share in zip(outs[1:], shares[1:], strict=True):
            out.addcmul_(part, share)
        return out.to(dtype)

    return Race(lambda: ops.AttentionUpdate(lses, outs)[0], {"torch": theirs})


def _windows(shape: tuple[int, int, int, int, int], dtype: torch.dtype) -> Race:
    _, windows, heads, *square = shape
    x, mask = randn(shape, dtype), randn((1, windows, 1, *square), dtype)
    bias = randn((1, 1, heads, *square), dtype)
    return Race(
        lambda: ops.MaskedSoftmaxWithRelPosBias(x, mask, bias, 0.25),
        {"torch": lambda: torch.add(bias, x, alpha=0.25).add_(mask).softmax(-1)},
    )


for _forward, _backward, _versions, _cases in (
    ("Score", "ScoreGrad", _VERSIONS[:4], {"2 x 256, causal": [256, 256]}),
    ("VarLenScore", "UnpaddingScoreGrad", _VERSIONS, {"packed, causal": [40, 300, 100, 72]}),
):
    for _version in _versions:
        _names = f"FlashAttention{_forward}{_version}", f"FlashAttention{_backward}{_version}"
        for _name in _names:
            _prepare = functools.partial(_training, _names, _name == _names[1])
            benchmark(_name, 1.15, _cases, _prepare, FP32)
benchmark("RingAttentionUpdateV2", 1, [(1024, 1, 16, 128)], _ring)
benchmark("AttentionUpdate", 1, [(4, 2048, 128)], _update)
benchmark("MaskedSoftmaxWithRelPosBias", 1, [(2, 64, 3, 49, 49)], _windows)
