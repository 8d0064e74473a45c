"""Reductions, running sums, sorting and elementwise losses."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn._table import Draw, Sample, case, ones, refuse

_REDUCTIONS = ("none", "mean", "sum")
_ORDERS = (2, 2, 2.0, 1, math.inf, -math.inf, 0, 3, 0.5, -1.5)


def _terms(d: Draw, shape: list[int], dtype: torch.dtype | None = None) -> Tensor:
    """Values that are still the same as a floating-point `dtype`. Integers may overflow."""
    bound = 2 if d.dtype.is_floating_point else 100 if dtype else 2**62
    x = d.tensor(shape, -bound, bound)
    if x.is_floating_point() and x.numel() and (dtype is None or dtype.is_floating_point):
        x = x.to(dtype or x.dtype).to(x.dtype)
        if d.chance(0.15):
            x.view(-1)[d.integer(0, x.numel() - 1)] = d.choice(math.inf, -math.inf, math.nan)
    return x


def _candidates(d: Draw, shape: list[int]) -> Tensor:
    """Often with many ties, and sometimes all below zero."""
    low, high = d.choice((-3, 3), (-100, -1), (-60000, 60000))
    x = d.tensor(shape, low, high, special=True)
    return x.round() if x.is_floating_point() and d.flag() else x


def _other_dtype(d: Draw) -> torch.dtype | None:
    return d.any_dtype() if d.chance(0.3) else None


_BAD_DIMS = [
    refuse("dims: expected an axis from -2 to 1, given 2", ones(2, 3), [2]),
    refuse("dims: expected each axis once", ones(2, 3), [1, -1]),
]
_BAD_DIM = refuse("dim: expected an axis from -2 to 1, given -3", ones(2, 3), -3)
_EMPTY_AXIS = "expected at least 1 element along reduced axis 1"


@case(
    "ReduceSum",
    oracle=lambda x, dims, keep, dtype: torch.sum(x, dims, keep, dtype=dtype),
    scale="absolute",
    refusals=[*_BAD_DIMS, refuse(r"out: expected shape \[2\]", ones(2, 3), [1], out=ones(2, 1))],
)
def _reduce_sum(d: Draw) -> Sample:
    shape, dtype = d.shape(), _other_dtype(d)
    return _terms(d, shape, dtype), d.axes(len(shape)), d.flag(), dtype


@case(
    "Mean",
    oracle=lambda x, dims, keep, dtype: torch.mean(x, dims, keep, dtype=dtype),
    scale=lambda x, dims, keep, dtype: torch.mean(x.double().abs(), dims, keep),
    refusals=[
        *_BAD_DIMS,
        refuse("x: expected a floating-point dtype", ones(2, dtype=torch.int32), [0]),
        refuse("dtype: expected dtype float32", ones(2), [0], False, torch.int64),
    ],
)
def _mean(d: Draw) -> Sample:
    shape = d.shape()
    dtype = d.float_dtype() if d.chance(0.2) or not d.dtype.is_floating_point else None
    return _terms(d, shape, dtype), d.axes(len(shape)), d.flag(), dtype


@case(
    "Cumsum",
    oracle=lambda x, dim, dtype: torch.cumsum(x.to(dtype or x.dtype), dim, dtype=dtype),
    scale="absolute",
    refusals=[_BAD_DIM],
)
def _cumsum(d: Draw) -> Sample:
    shape, dtype = d.shape(), _other_dtype(d)
    dtype = None if dtype == torch.bool else dtype  # PyTorch has no such sum.
    return _terms(d, shape, dtype), d.axis(len(shape)), dtype


@case(
    "Amax",
    oracle=torch.amax,
    native=True,
    refusals=[*_BAD_DIMS, refuse(_EMPTY_AXIS, ones(2, 0), [])],
)
def _amax(d: Draw) -> Sample:
    shape = d.shape(empty=False)
    return _candidates(d, shape), d.axes(len(shape)), d.flag()


def _along_an_axis(d: Draw) -> Sample:
    shape = d.shape(empty=False)
    return _candidates(d, shape), d.axis(len(shape)), d.flag()


_NO_MAXIMUM = [_BAD_DIM, refuse(_EMPTY_AXIS, ones(2, 0), 1)]
case("MaxDim", oracle=torch.max, native=True, refusals=_NO_MAXIMUM)(_along_an_axis)
case("ArgMax", oracle=lambda *a: torch.max(*a).indices, native=True, refusals=_NO_MAXIMUM)(
    _along_an_axis
)


def _norm(x: Tensor, p: float, dims: Any = None, keep: bool = False, dtype: Any = None) -> Any:
    """By its definition: PyTorch's own float64 sums of powers are less accurate than ours."""
    if p in (0, math.inf, -math.inf):
        return torch.linalg.vector_norm(x, p, dims or None, keep)
    return x.abs().pow(p).sum(dims or None, keep).pow(1 / p)


def _order(d: Draw) -> tuple[float, bool]:
    """An order, and whether it has a value for no elements."""
    p = d.choice(*_ORDERS)
    return p, 0 <= p < math.inf


_BAD_NORMS = [
    refuse("p: expected a number or an infinity", ones(2), math.nan),
    refuse("x: expected dtype float32", ones(2, dtype=torch.int32)),
    refuse("dims: expected each axis once", ones(2, 3), 2, [0, 0]),
    refuse(_EMPTY_AXIS, ones(2, 0), math.inf, [1]),
]


@case("Norm LinalgVectorNorm", oracle=_norm, ulps=8, refusals=_BAD_NORMS)
def _vector_norm(d: Draw) -> Sample:
    p, empty = _order(d)
    shape = d.shape(empty=empty)
    dtype = _other_dtype(d) if d.name == "LinalgVectorNorm" else None
    sample = _terms(d, shape, dtype), p, d.axes(len(shape)), d.flag()
    return (*sample, dtype) if dtype else sample


@case(
    "ForeachNorm",
    oracle=lambda xs, p: [_norm(x, p) for x in xs],
    ulps=8,
    refusals=[
        refuse("xs: expected a length of at least 1", []),
        refuse(rf"xs\[1\]: {_EMPTY_AXIS}", [ones(2), ones(2, 0)], math.inf),
    ],
)
def _foreach_norm(d: Draw) -> Sample:
    p, empty = _order(d)
    xs = []
    for _ in range(d.integer(1, 4) if d.large else d.choice(1, 2, 5, 30)):
        d.dtype = d.float_dtype() if d.chance(0.2) else d.dtype
        xs.append(_terms(d, d.shape(empty=empty)))
    return xs, p


def _first_sorted(x: Tensor, k: int, dim: int, largest: bool, _: bool) -> Any:
    """torch.topk, but for its leaving the order of equal elements open."""
    both = torch.sort(x, dim=dim, descending=largest, stable=True)
    return tuple(each.narrow(dim, 0, k) if x.dim() else each for each in both)


@case(
    "Topk",
    oracle=_first_sorted,
    native=True,
    refusals=[
        refuse("k: expected 0 to 3, given 4", ones(2, 3), 4),
        refuse("k: expected 0 to 3, given -1", ones(2, 3), -1),
        refuse("dim: expected an axis from -2 to 1", ones(2, 3), 1, 2),
    ],
)
def _topk(d: Draw) -> Sample:
    shape = d.shape()
    dim = shape.index(max(shape)) if shape and d.flag() else d.axis(len(shape))
    k = d.integer(0, min(shape[dim], d.choice(2, 8, 100, 10**6))) if shape else 1
    return _candidates(d, shape), k, dim, d.flag(), d.flag()


@case(
    "Argsort",
    oracle=lambda x, dim, descending: x.argsort(dim=dim, descending=descending, stable=True),
    native=True,
    refusals=[_BAD_DIM],
)
def _argsort(d: Draw) -> Sample:
    shape = d.shape()
    return _candidates(d, shape), d.axis(len(shape)), d.flag()


def _target_dtype(d: Draw) -> torch.dtype:
    return d.float_dtype() if d.chance(0.2) else d.dtype


@case(
    "MseLoss",
    oracle=lambda x, target, reduction: F.mse_loss(
        x - target, torch.zeros_like(x - target), reduction=_REDUCTIONS[reduction]
    ),
    refusals=[
        refuse("target: expected a shape that broadcasts with", ones(2, 3), ones(2)),
        refuse(r"reduction: expected 0 \(none\).*, given 3", ones(2), ones(2), 3),
    ],
)
def _mse_loss(d: Draw) -> Sample:
    shape = d.shape()
    target = d.tensor(d.broadcast(shape), dtype=_target_dtype(d))
    return _terms(d, d.broadcast(shape)), target, d.integer(0, 2)


def _logistic_loss(x: Tensor, target: Tensor, weight: Any, positive: Any, reduction: int) -> Any:
    return F.binary_cross_entropy_with_logits(
        x, target, weight, reduction=_REDUCTIONS[reduction], pos_weight=positive
    )


def _logistic_scale(x: Tensor, target: Tensor, *rest: Any) -> Any:
    """The oracle's own formula cancels terms as large as a negative x."""
    return _logistic_loss(x, target, *rest) + _logistic_loss(-x.clamp(max=0), 0 * target, *rest)


@case(
    "BinaryCrossEntropyWithLogits",
    oracle=_logistic_loss,
    scale=_logistic_scale,
    refusals=[
        refuse(r"target: expected shape \[2, 3\]", ones(2, 3), ones(3)),
        refuse("weight: expected a shape that broadcasts to", ones(3), ones(3), ones(2, 3)),
        refuse("posWeight: expected a shape that broadcasts to", ones(3), ones(3), None, ones(2)),
        refuse(r"reduction: expected 0 \(none\).*, given -1", ones(2), ones(2), None, None, -1),
    ],
)
def _binary_cross_entropy(d: Draw) -> Sample:
    shape, bound = d.shape(), d.choice(2, 20, 200)
    target = d.tensor(shape, 0, 1, _target_dtype(d))
    weights = [d.tensor(d.broadcast(shape), 0, 3) if d.flag() else None for _ in range(2)]
    x = d.tensor(shape, -bound, bound)
    return x, target.round() if d.flag() else target, *weights, d.integer(0, 2)
