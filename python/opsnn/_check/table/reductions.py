"""Reductions, running sums and sorting."""

import math
from typing import Any

import torch
from torch import Tensor

from opsnn._check.draw import Draw, Sample, drawn
from opsnn._check.rows import Arguments, ones, refuse, row

row("ReduceSum Mean Cumsum", scale="absolute")

_EMPTY_AXIS = "expected at least 1 element along reduced axis 1"
_X = ones(2, 3)
refuse("ReduceSum Mean Amax", "dims: expected an axis from -2 to 1, given 2", _X, [2])
refuse(
    "ReduceSum Mean Amax Norm LinalgVectorNorm", "dims: expected each axis once", _X, dims=[1, -1]
)
refuse("Cumsum MaxDim ArgMax Argsort", "dim: expected an axis from -2 to 1, given -3", _X, -3)
refuse("ReduceSum", r"out: expected shape \[2\]", _X, [1], out=ones(2, 1))
refuse("Mean", "x: expected a floating-point dtype", ones(2).int(), [0])
refuse("Mean", "dtype: expected dtype float32", ones(2), [0], False, torch.int64)
refuse("Amax Amin", _EMPTY_AXIS, ones(2, 0), [])
refuse("MaxDim ArgMax", _EMPTY_AXIS, ones(2, 0), 1)
refuse("Norm LinalgVectorNorm", "x: expected dtype float32", ones(2).int())
refuse("Norm LinalgVectorNorm", _EMPTY_AXIS, ones(2, 0), math.inf, [1])
refuse("ForeachNorm", "xs: expected a length of at least 1", [])
refuse("ForeachNorm", rf"xs\[1\]: {_EMPTY_AXIS}", [ones(2), ones(2, 0)], math.inf)
refuse("IsInTensorTensor", "set: expected at most 8192 elements", ones(8192), ones(8193))
refuse("TopkV2", "sortPolicy: expected 1, given 2", _X, 1, sortPolicy=2)
refuse("Topk", "k: expected 0 to 3, given 4", _X, 4)
refuse("Topk", "k: expected 0 to 3, given -1", _X, -1)
refuse("Topk", "dim: expected an axis from -2 to 1", _X, 1, 2)


def candidates(d: Draw, shape: list[int]) -> Tensor:
    """Often with many ties, and sometimes all below zero."""
    low, high = d.choice((-3, 3), (-100, -1), (-60000, 60000))
    x = d.tensor(shape, low, high, special=True)
    return x.round() if x.is_floating_point() and d.flag() else x


@row("Amax Amin MaxDim Argsort", native=True)
@row("ArgMax", native=True, oracle=lambda a: a.x.max(a.dim, a.keepDim).indices)  # Also of bools.
def _extremes(d: Draw) -> Sample:
    return drawn(d, x=candidates(d, d.shape(empty=d.name == "Argsort")))


@row("Any All", native=True)
def _few_exceptions(d: Draw) -> Sample:
    """So that both answers occur, however long the axes are."""
    x = d.tensor(d.shape(), 1, 99, special=True)
    x = x.fill_(1) if x.dtype == torch.bool else x.masked_fill(x == 0, 1)
    rare = d.tensor(x.shape, 0, 1, torch.float64) < d.choice(0, 1, 5, 500) / max(x.numel(), 1)
    return drawn(d, x=x.masked_fill(~rare if d.name == "Any" else rare, 0))


def _is_in(a: Arguments) -> Any:
    return (a.x.double()[..., None] == a.set.double().flatten()).any(-1) != a.invert


@row("IsInTensorTensor", oracle=_is_in, native=True)
def _members(d: Draw) -> Sample:
    def values(shape: list[int], dtype: torch.dtype) -> Tensor:
        x = d.tensor(shape, 0, 20, dtype, special="mild")
        return x.round() if x.is_floating_point() else x

    among = [d.integer(0, 4) for _ in range(d.integer(0, 2))]
    other = d.any_dtype() if d.chance(0.3) else d.dtype
    return values(d.shape(), d.dtype), values(among, other), False, d.flag()


def _first_sorted(a: Arguments) -> Any:
    """torch.topk, but for its leaving the order of equal elements open."""
    both = torch.sort(a.x, dim=a.dim, descending=a.largest, stable=True)
    return tuple(each.narrow(a.dim, 0, a.k) if a.x.dim() else each for each in both)


@row("Topk TopkV2", oracle=_first_sorted, native=True)
def _topk(d: Draw) -> Sample:
    shape = d.shape()
    dim = shape.index(max(shape)) if shape and d.flag() else d.axis(len(shape))
    k = d.integer(0, min(shape[dim], d.choice(2, 8, 100, 10**6))) if shape else 1
    return candidates(d, shape), k, dim, d.flag(), d.flag()


def _norm(x: Tensor, p: float, dims: Any = None, keep: bool = False) -> Any:
    """By its definition: PyTorch's own float64 sums of powers are less accurate than ours."""
    if p in (0, math.inf, -math.inf):
        return torch.linalg.vector_norm(x, p, dims or None, keep)
    return x.abs().pow(p).sum(dims or None, keep).pow(1 / p)


@row("Norm LinalgVectorNorm", oracle=lambda a: _norm(a.x, a.p, a.dims, a.keepDim), ulps=8)
@row("ForeachNorm", oracle=lambda a: [_norm(x, a.p) for x in a.xs], ulps=8)
def _norms(d: Draw) -> Sample:
    p = d.choice(2, 2, 2.0, 1, math.inf, -math.inf, 0, 3, 0.5, -1.5)

    def terms(dtype: torch.dtype) -> Tensor:
        return d.tensor(d.shape(empty=0 <= p < math.inf), dtype=dtype, special="mild")

    if d.name == "ForeachNorm":
        count = d.integer(1, 4) if d.large else d.choice(1, 2, 5, 30)
        return [terms(d.float_dtype() if d.chance(0.2) else d.dtype) for _ in range(count)], p
    dtype = d.float_dtype() if d.chance(0.3) else None
    return drawn(d, x=terms(dtype or d.dtype).to(d.dtype).to(dtype).to(d.dtype), p=p, dtype=dtype)
