"""Reductions, running sums, sorting and elementwise losses."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from opsnn import ops
from opsnn.cli._bench.operators import Race, benchmark, randn

# A shape, and the axes to work along.
_Axes = tuple[tuple[int, ...], list[int]]


def _labelled(*cases: _Axes) -> dict[str, _Axes]:
    return {f"{'x'.join(map(str, s))}:{','.join(map(str, d))}": (s, d) for s, d in cases}


_ROWS: _Axes = ((4096, 768), [1])
_COLUMNS: _Axes = ((4096, 768), [0])
_LOGITS: _Axes = ((64, 50257), [1])
_LONG_ROW: _Axes = ((1 << 22,), [0])
_SHORT_ROWS: _Axes = ((65536, 17), [1])
_POOLING: _Axes = ((32, 512, 7, 7), [2, 3])
_CHANNELS: _Axes = ((32, 64, 56, 56), [0, 2, 3])
_MIDDLE: _Axes = ((32, 197, 383), [1])
_NARROW: _Axes = ((1 << 20, 2), [0])
_LARGE = _labelled(((1 << 26,), [0]), ((16384, 4096), [1]), ((16384, 4096), [0]))


def _race(
    case: _Axes, dtype: torch.dtype, ours: Callable[..., Any], theirs: Callable[..., Any]
) -> Race:
    """Of two functions of (x, dims, out=)."""
    shape, dims = case
    x = randn(shape, dtype)
    our_out, their_out = ours(x, dims, out=None), theirs(x, dims, out=None)
    return Race(
        lambda: ours(x, dims, out=our_out),
        {"torch": lambda: theirs(x, dims, out=their_out)},
        reads=[x],
        writes=[our_out] if our_out.numel() == x.numel() else [],
    )


@benchmark("ReduceSum", target=1, limit_target=0.9, shapes=_LARGE)
@benchmark(
    "ReduceSum",
    target=1,
    shapes=_labelled(_ROWS, _COLUMNS, _LOGITS, _LONG_ROW, _SHORT_ROWS, _CHANNELS, _MIDDLE, _NARROW)
    | _labelled(((1 << 18, 3), [1]), ((4, 1 << 20), [0])),
)
def _sum(case: _Axes, dtype: torch.dtype) -> Race:
    return _race(case, dtype, ops.ReduceSum, torch.sum)


@benchmark("Mean", target=0.9, shapes=_labelled(_ROWS, _POOLING))
def _mean(case: _Axes, dtype: torch.dtype) -> Race:
    return _race(case, dtype, ops.Mean, torch.mean)


@benchmark("Amax", target=0.9, shapes=_labelled(_ROWS, _COLUMNS))
def _amax(case: _Axes, dtype: torch.dtype) -> Race:
    return _race(case, dtype, ops.Amax, torch.amax)


@benchmark("ArgMax", target=0.9, shapes=_labelled(_LOGITS, _COLUMNS, _SHORT_ROWS))
def _argmax(case: _Axes, dtype: torch.dtype) -> Race:
    return _race(
        case,
        dtype,
        lambda x, dims, out: ops.ArgMax(x, dims[0], out=out),
        lambda x, dims, out: torch.argmax(x, dims[0], out=out),
    )


@benchmark("LinalgVectorNorm", target=0.9, shapes=_labelled(_ROWS, _LONG_ROW))
def _norm(case: _Axes, dtype: torch.dtype) -> Race:
    return _race(
        case,
        dtype,
        lambda x, dims, out: ops.LinalgVectorNorm(x, 2, dims, out=out),
        lambda x, dims, out: torch.linalg.vector_norm(x, 2, dims, out=out),
    )


@benchmark("Cumsum", target=0.9, shapes=_labelled(_ROWS, _COLUMNS, _LONG_ROW, _SHORT_ROWS))
def _cumsum(case: _Axes, dtype: torch.dtype) -> Race:
    return _race(
        case,
        dtype,
        lambda x, dims, out: ops.Cumsum(x, dims[0], out=out),
        lambda x, dims, out: torch.cumsum(x, dims[0], out=out),
    )


@benchmark("Argsort", target=0.9, shapes=_labelled(((4, 50257), [1]), ((4096, 64), [1])))
def _argsort(case: _Axes, dtype: torch.dtype) -> Race:
    return _race(
        case,
        dtype,
        lambda x, dims, out: ops.Argsort(x, dims[0]),
        lambda x, dims, out: torch.argsort(x, dim=dims[0], stable=True),
    )


@benchmark(
    "Topk", target=0.9, shapes={"64x50257,k=50": (64, 50257, 50), "4096x64,k=8": (4096, 64, 8)}
)
def _topk(case: tuple[int, int, int], dtype: torch.dtype) -> Race:
    x, k = randn(case[:2], dtype), case[2]
    return Race(lambda: ops.Topk(x, k)[0], {"torch": lambda: torch.topk(x, k)[0]}, reads=[x])


@benchmark("ForeachNorm", target=1.5, shapes={"lora": 2, "lora,p=inf": math.inf})
def _foreach_norm(p: float, dtype: torch.dtype) -> Race:
    xs = [randn((8, 768), dtype) for _ in range(192)]
    out = [torch.empty((), dtype=dtype) for _ in xs]
    return Race(
        lambda: ops.ForeachNorm(xs, p, out=out),
        {"torch": lambda: torch._foreach_norm(xs, p)},
        reads=xs,
    )


_LOSSES = {"4096x768,none": 0, "4096x768,mean": 1}


def _loss_race(
    reduction: int, dtype: torch.dtype, ours: Callable[..., Any], theirs: Callable[..., Any]
) -> Race:
    x, target = randn((4096, 768), dtype), randn((4096, 768)).sigmoid().to(dtype)
    return Race(
        lambda: ours(x, target, reduction=reduction),
        {"torch": lambda: theirs(x, target, reduction=("none", "mean")[reduction])},
        reads=[x, target],
        writes=[] if reduction else [torch.empty_like(x)],
    )


@benchmark("MseLoss", target=0.9, shapes=_LOSSES)
def _mse_loss(reduction: int, dtype: torch.dtype) -> Race:
    return _loss_race(reduction, dtype, ops.MseLoss, F.mse_loss)


@benchmark("BinaryCrossEntropyWithLogits", target=0.9, shapes=_LOSSES)
def _logistic_loss(reduction: int, dtype: torch.dtype) -> Race:
    return _loss_race(
        reduction, dtype, ops.BinaryCrossEntropyWithLogits, F.binary_cross_entropy_with_logits
    )
