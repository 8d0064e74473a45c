"""Minima, products, scans, order statistics, searches, and outputs that are sized by data."""

import math
from typing import Any

import torch
from torch import Tensor

from opsnn._check.draw import INTEGERS, Draw, Sample, drawn
from opsnn._check.rows import Arguments, gradient, ones, refuse, row
from opsnn._check.table.reductions import candidates

_X = ones(2, 3)
_EMPTY_AXIS = "expected at least 1 element along reduced axis 1"


def _longs(*values: int) -> Tensor:
    return torch.tensor(values)


def _stably_sorted(x: Tensor, dim: int, descending: bool = False) -> Any:
    return torch.sort(x, dim=dim, descending=descending, stable=True)


def _both_extremes(a: Arguments) -> Any:
    return a.x.amin(a.dims or [], a.keepDim), a.x.amax(a.dims or [], a.keepDim)


@row("Max Min MinDim AminmaxDim AminmaxAll Cummax Cummin Median MedianDim", native=True)
@row("ArgMin", native=True, oracle=lambda a: a.x.min(a.dim, a.keepDim).indices)  # Also of bools.
@row("Aminmax", native=True, oracle=_both_extremes)
@row("Sort", native=True, oracle=lambda a: tuple(_stably_sorted(a.x, a.dim, a.descending)))
def _ordered(d: Draw) -> Sample:
    return drawn(d, x=candidates(d, d.shape(empty=d.name in ("Sort", "Cummax", "Cummin"))))


refuse("Max Min Aminmax AminmaxAll", _EMPTY_AXIS, ones(2, 0))
refuse("MinDim ArgMin AminmaxDim MedianDim NanMedianDim", _EMPTY_AXIS, ones(2, 0), 1)
refuse("Median NanMedian", _EMPTY_AXIS, ones(2, 0).int())
refuse("Kthvalue", "k: expected 1 to 3, given 4", _X, 4)
refuse("Kthvalue", "k: expected 1 to 3, given 0", _X, 0)


def _at_rank(a: Arguments) -> Any:
    """By a stable sort, since ATen leaves open which of equal elements it takes."""
    x = torch.atleast_1d(a.x)
    numbers = (x == x).sum(a.dim, keepdim=True)
    rank = (numbers - 1).clamp(min=0) // 2
    if a.op.name == "Kthvalue":
        rank = torch.full_like(rank, a.k - 1)
    picked = [each.gather(a.dim, rank) for each in _stably_sorted(x, a.dim)]
    return tuple(each if a.keepDim and a.x.dim() else each.squeeze(a.dim) for each in picked)


@row("Kthvalue NanMedianDim", native=True, oracle=_at_rank)
@row("NanMedian", native=True)
def _with_many_nans(d: Draw) -> Sample:
    x = candidates(d, d.shape(empty=False))
    if x.is_floating_point():
        x[d.tensor(x.shape, 0, 1, torch.float64) < d.choice(0, 0.3, 0.9, 1)] = math.nan
    dim = d.axis(x.dim())
    return drawn(d, x=x, dim=dim, k=d.integer(1, x.shape[dim] if x.dim() else 1))


@row("Equal", native=True, oracle=lambda a: torch.tensor(torch.equal(a.x, a.y)))
def _nearly_equal(d: Draw) -> Sample:
    x = d.tensor(d.shape(), 0, 99, special="mild")
    y = x.to(d.any_dtype() if d.chance(0.2) else d.dtype, copy=True)
    if y.numel() and d.chance(0.4):
        y.view(-1)[d.integer(0, y.numel() - 1)] = 0
    return x, y[None] if d.chance(0.1) else y


row("ReduceNansum", scale="absolute")


@row("VarMean StdMeanCorrection")
def _without_infinities(d: Draw) -> Sample:
    """Whether ATen's mean is then infinite or NaN depends on where they lie."""
    x, *rest = drawn(d)
    return x.masked_fill(x.isinf(), math.nan), *rest


@row("Prod ProdDim Cumprod")
def _factors(d: Draw) -> Sample:
    """Their product neither overflows nor vanishes, and odd integers never wrap to 0."""
    shape = d.shape()
    if d.dtype.is_floating_point:
        reach = 3 / math.sqrt(math.prod(shape) + 9)
        signs = d.tensor(shape, -1, 9, torch.float64).sign()
        x = (d.tensor(shape, -reach, reach, torch.float64).exp() * signs).to(d.dtype)
        if x.numel() and d.chance(0.2):
            x.view(-1)[d.integer(0, x.numel() - 1)] = d.choice(0, math.inf, math.nan)
        dtype = d.choice(None, None, d.dtype, torch.float64)
    else:
        x = d.tensor(shape, -5, 5)
        x = x | (torch.ones_like(x) if d.chance(0.7) else x)
        dtype = d.choice(None, None, *INTEGERS)
    return drawn(d, x=x, dim=d.axis(len(shape)), dtype=dtype)


def _running_sums(a: Arguments) -> Any:
    x = torch.atleast_1d(a.x)
    x = x.flip(a.dim) if a.reverse else x
    if a.exclusive and x.numel():
        x = x.roll(1, a.dim).index_fill(a.dim, _longs(0), 0)
    return (x.cumsum(a.dim).flip(a.dim) if a.reverse else x.cumsum(a.dim)).reshape(a.x.shape)


row("CumsumV2", oracle=_running_sums, scale="absolute")


@row("SearchSorted SearchSorteds Bucketize", native=True)
def _searches(d: Draw) -> Sample:
    shape = [] if d.name == "SearchSorteds" else d.shape()
    rows = shape[:-1] if d.name == "SearchSorted" and d.flag() else []
    length = d.choice(0, 1, 2, 3, 8, 9) if rows or d.flag() else d.integer(0, 9000)
    sequence = d.tensor([*rows, length], -20, 20, special="mild")
    x = d.tensor(shape, -25, 25, d.any_dtype() if shape and d.chance(0.3) else None, special="mild")
    if d.flag():
        sequence, x = (t.round() if t.is_floating_point() else t for t in (sequence, x))
    rising, sorter = _stably_sorted(sequence, -1)
    flags = d.flag(), d.flag()
    if d.name == "Bucketize":
        return x, rising, *flags
    value = x.item() if d.name == "SearchSorteds" else x
    return (sequence, value, *flags, sorter) if d.chance(0.3) else (rising, value, *flags)


_SORTER = r"sorter: expected values of at least 0 and below 3, given 3 at position \[1\]"
refuse("SearchSorted", _SORTER, ones(3), ones(4), sorter=_longs(0, 3, 1))
refuse("SearchSorted", r"x: expected shape \[2, 4\]", _X, ones(3, 4))
refuse("Bucketize", "boundaries: expected rank 1", _X, _X)


def _dtype_of_totals(a: Arguments) -> torch.dtype:
    if a.weights is None or not a.x.numel():
        return torch.int64
    return torch.float32 if a.weights.dtype == torch.float32 else torch.float64


@row("Bincount", scale="absolute", dtypes=_dtype_of_totals)
def _bins(d: Draw) -> Sample:
    shape = d.shape(1, 1)
    x = d.tensor(shape, 0, d.choice(3, 100, 5000), d.choice(*INTEGERS))
    return x, d.maybe(d.tensor(shape)), d.choice(0, 0, 7, 300)


refuse("Bincount", r"x: expected values of at least 0 .* -1 at position \[1\]", _longs(2, -1))
refuse("Bincount", r"out: expected room for shape \[6\], given \[5\]", _longs(5), out=ones(5))


def _histogram(a: Arguments) -> Any:
    """ATen would count in 16 bits, and takes no integers."""
    wide = (
        torch.promote_types(a.x.dtype, torch.float32) if a.x.is_floating_point() else torch.double
    )
    counts = a.twin(x=a.x.to(wide))
    return counts if a.x.is_floating_point() else counts.long()


@row("Histc", native=True, oracle=_histogram, dtypes=lambda a: a.x.dtype)
def _ranges(d: Draw) -> Sample:
    low, high = d.choice((0, 0), (-3, 3), (-1.5, 7), (d.number(-9, 0), d.number(1, 9)))
    x = d.tensor(d.shape(), *d.choice((-9, 9), (-9, 9), (2, 2)), special=low < high)
    return x, d.choice(1, 4, 7, 100), low, high


refuse("Histc", "x: expected finite values.* at element 1", torch.tensor([1, math.inf]))
refuse("Histc", "max: expected at least min", _X, 4, 2, 1)
refuse("Histc", "bins: expected 1 to", _X, 0)


def _sparse(d: Draw, shape: list[int], dtype: torch.dtype) -> Tensor:
    x = d.tensor(shape, 1, 9, dtype, special=True)
    kept = d.tensor(shape, 0, 1, torch.float64) < d.choice(0, 0.002, 0.5, 0.5, 0.99, 1)
    return kept if dtype == torch.bool else _zeroed(x, kept)


def _signed(x: Tensor) -> Tensor:
    """The same bits, in a dtype on which ATen computes."""
    twins = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
    return x.view(twins.get(x.dtype, x.dtype))


def _zeroed(x: Tensor, kept: Tensor) -> Tensor:
    return _signed(x).masked_fill(~kept, 0).view(x.dtype)


@row("Nonzero", native=True, oracle=lambda a: a.twin(x=_signed(a.x)))
@row("NonzeroV2", native=True, oracle=lambda a: _signed(a.x).nonzero().T)
def _nonzeros(d: Draw) -> Sample:
    return (_sparse(d, d.shape(), d.dtype),)


@row("MaskedSelect", native=True, oracle=lambda a: a.twin(x=_signed(a.x)).view(a.x.dtype))
def _masked(d: Draw) -> Sample:
    shape = d.shape()
    x = d.tensor(shape if d.large else d.broadcast(shape), -99, 99, special=True)
    return x, _sparse(d, d.broadcast(shape), d.choice(torch.bool, torch.uint8))


_ROOM = r"out: expected room for shape \[6.*\], given \[5"
refuse("Nonzero", _ROOM, _X, out=ones(5, 2).long())
refuse("MaskedSelect", _ROOM, _X, _X.bool(), out=ones(5))
refuse("Nonzero", r"out: expected shape \[6, 2\], with any length", _X, out=ones(6, 3).long())


def _distinct_slices(a: Arguments) -> Any:
    return a.twin(returnInverse=True)


def _distinct(a: Arguments) -> Any:
    """ATen leaves open the order of the NaNs."""
    results = a.twin()
    if a.returnInverse:
        results[1][a.x.isnan()] = results[1][a.x.isnan()].sort().values
    return results


@row("Unique Unique2", native=True, oracle=_distinct)
@row("UniqueConsecutive", native=True)
@row("UniqueDim", native=True, oracle=_distinct_slices)
def _repeating(d: Draw) -> Sample:
    by_slices = d.name == "UniqueDim" or (d.name == "UniqueConsecutive" and d.flag())
    if by_slices:  # ATen takes microseconds over each slice.
        shape = [d.choice(1, 2, 3) for _ in range(d.integer(1, 3))]
        dim = d.axis(len(shape))
        shape[dim] = 2100 if d.large else d.size()
        x = d.tensor(shape, -1, 1)
    else:
        dim, x = 1000, candidates(d, d.shape())
    x = x.round() if x.is_floating_point() and (by_slices or d.flag()) else x
    if d.flag() and x.dim():
        x = _stably_sorted(x, dim if by_slices else -1).values.contiguous()
    return drawn(d, x=x, dim=dim)


_SIX = torch.arange(6.0)
refuse("Unique Unique2 UniqueConsecutive", _ROOM, _SIX, out=ones(5))
refuse("Unique2", "counts: expected room", _SIX, True, True, True, counts=ones(5).long())
refuse("UniqueDim", "x: expected slices along dim that are not empty", ones(2, 0), dim=0)


@row("RepeatInterleave RepeatInterleaveWithDim RepeatInterleaveTensor", native=True)
def _counts(d: Draw) -> Sample:
    is_bare = d.name == "RepeatInterleaveTensor"
    x = d.tensor(d.shape(1, 1 if is_bare else 5), -99, 99, special=True)
    dim = d.axis(x.dim())
    length = x.shape[dim] if d.name.endswith("Dim") else x.numel()
    shape = [length] if is_bare or d.chance(0.8) else d.choice([], [1])
    repeats = d.indices(shape, 3 if d.large else d.choice(2, 4, 20, 2000 if x.numel() < 9 else 3))
    total = int(repeats.expand(length).sum()) if length else 0
    return d.named(x=x, repeats=repeats, dim=dim, outputSize=total)


def _summed_copies(a: Arguments) -> Any:
    shape = list(a.dy.shape)
    shape[a.dim] = len(a.repeats)
    return gradient(lambda x: x.repeat_interleave(a.repeats, a.dim), a.dy, torch.zeros(shape))


@row("RepeatInterleaveGrad", oracle=_summed_copies, scale="absolute")
def _copies(d: Draw) -> Sample:
    shape = [120, 200] if d.large else d.shape(1, 3)
    dim = d.axis(len(shape))
    repeats = d.indices([shape[dim]], 4)
    shape[dim] = int(repeats.sum())
    return d.tensor(shape), repeats, dim


_NEGATIVE = r"repeats: expected values of at least 0 .* given -1 at position \[1\]"
refuse("RepeatInterleaveTensor", _NEGATIVE, _longs(3, -1), 2)
refuse("RepeatInterleaveWithDim", _NEGATIVE, _X, _longs(3, -1), 0, 2)
refuse(
    "RepeatInterleave", "outputSize: expected 12, the sum of repeats, given 11", _X, _longs(2), 11
)
refuse("RepeatInterleave", r"repeats: expected shape \[6\]", _X, _longs(2, 2), 4)
refuse("RepeatInterleave", "outputSize: expected 12, the sum of repeats, given 0", _X, _longs(2), 0)
refuse("RepeatInterleaveGrad", "expected 3, the sum of repeats, given 2", _X, _longs(1, 2), 0)
