"""Minima, products, variances, scans, sorting, searching, and outputs that are sized by data."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opsnn import ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import BF16, FP32, benchmark, race, randn

_MILLION = 1 << 20
_SQUARE = (1024, 1024)
_WHOLE = {"1024x1024": _SQUARE}
_BOTH_WAYS = {"1024x1024:1": 1, "1024x1024:0": 0}
_LONGS = [torch.int64]


def _enter(
    names: str,
    cases: dict[str, Any],
    arguments: Callable[[Any, torch.dtype], Any],
    dtypes: Any = FP32 + BF16,
    **fields: Any,
) -> None:
    def prepare(name: str, case: Any, dtype: torch.dtype) -> Race:
        return race(name, *arguments(case, dtype), **fields)

    for name in names.split():
        benchmark(name, 0.7, cases, functools.partial(prepare, name), dtypes)


def _near_one(dtype: torch.dtype) -> Tensor:
    """Powers of two, whose products are exact in any order and stay in range."""
    pairs = torch.tensor([[2, 0.5], [0.5, 2]], dtype=dtype).repeat(512, 512)
    return pairs * randn(_SQUARE, dtype).sign().add(0.5).sign()


def _with_nans(dtype: torch.dtype) -> Tensor:
    x = randn(_SQUARE, dtype)
    return x.masked_fill(x > 1.5, torch.nan)


_enter("Max Min AminmaxAll Median", _WHOLE, lambda shape, t: [randn(shape, t)])
_enter("MinDim ArgMin AminmaxDim Cummax Cummin", _BOTH_WAYS, lambda d, t: [randn(_SQUARE, t), d])
_enter(
    "Amin Aminmax VarCorrection Std VarMean StdMeanCorrection LogSumExp",
    _BOTH_WAYS,
    lambda dim, t: [randn(_SQUARE, t), [dim]],
)
_enter("ReduceNansum", _BOTH_WAYS, lambda dim, t: [_with_nans(t), [dim]])
_enter("Prod", _WHOLE, lambda _, t: [_near_one(t).sign()])
_enter("ProdDim Cumprod", _BOTH_WAYS, lambda dim, t: [_near_one(t), dim])
_enter("NanMedian", _WHOLE, lambda _, t: [_with_nans(t)])
_enter("MedianDim", _BOTH_WAYS, lambda dim, t: [randn(_SQUARE, t), dim])
_enter("NanMedianDim", _BOTH_WAYS, lambda dim, t: [_with_nans(t), dim], compared=1)
_enter("Kthvalue", _BOTH_WAYS, lambda dim, t: [randn(_SQUARE, t), 100, dim], compared=1)

_LINES = {"1048576": (_MILLION,), "1024x1024": _SQUARE, "16384x64": (16384, 64)}
_enter("Sort", _LINES, lambda shape, t: [randn(shape, t), False, -1], compared=1)


def _equal(shape: tuple[int, ...], dtype: torch.dtype) -> Race:
    x = randn(shape, dtype)
    y = x.clone()
    return race("Equal", x, y, peer=lambda out: out.fill_(torch.equal(x, y)))


def _from_the_end(dim: int, dtype: torch.dtype) -> Race:
    x = randn(_SQUARE, dtype)
    return race("CumsumV2", x, dim, False, True, peer=lambda _: x.flip(dim).cumsum(dim).flip(dim))


benchmark("Equal", 0.7, _WHOLE, _equal)
benchmark("CumsumV2", 0.7, _BOTH_WAYS, _from_the_end)


def _rising(count: int, dtype: torch.dtype) -> Tensor:
    return randn([count], dtype).sort().values


_AMONG = {"1048576 in 16": 16, "1048576 in 4096": 4096}
_enter("SearchSorted", _AMONG, lambda n, t: [_rising(n, t), randn([_MILLION], t)])
_enter("Bucketize", _AMONG, lambda n, t: [randn([_MILLION], t), _rising(n, t)])
_enter("SearchSorteds", {"1048576": _MILLION}, lambda n, t: [_rising(n, t), 0.5], reads=[])
_enter("Histc", {"-3 to 3": 3, "own range": 0}, lambda n, t: [randn(_SQUARE, t), 100, -n, n], FP32)

_SIZED = {"allocate": True, "reads": []}
_KINDS = {"1048576 of 64": 64, "1048576 of 50257": 50257}


def _ids(kinds: int) -> Tensor:
    return torch.randint(kinds, [_MILLION])


def _mask(share: float) -> Tensor:
    return torch.rand(_SQUARE) < share


def _by_axis(share: float, dtype: torch.dtype) -> Race:
    mask = _mask(share).to(dtype)
    return Race(lambda: ops.NonzeroV2(mask), {"torch": lambda: mask.nonzero().T})


_SHARES = {"1024x1024,half": 0.5, "1024x1024,1%": 0.01}
_enter("Nonzero", _SHARES, lambda share, t: [_mask(share).to(t)], [torch.bool, *FP32], **_SIZED)
benchmark("NonzeroV2", 0.7, _SHARES, _by_axis, [torch.bool])
_enter("MaskedSelect", _SHARES, lambda share, t: [randn(_SQUARE, t), _mask(share)], **_SIZED)
_enter("Bincount", _KINDS, lambda kinds, _: [_ids(kinds)], _LONGS, **_SIZED)
_enter("Unique", _KINDS, lambda n, t: [_ids(n).to(t), True, True], [*_LONGS, *FP32], **_SIZED)
_enter(
    "Unique2",
    {"1048576 of 2^40": 1 << 40},
    lambda n, _: [_ids(n), True, True, True],
    _LONGS,
    **_SIZED,
)
_enter("Unique2", _KINDS, lambda kinds, _: [_ids(kinds), True, True, True], _LONGS, **_SIZED)
_enter("UniqueConsecutive", _KINDS, lambda n, _: [_ids(n).sort()[0], True, True], _LONGS, **_SIZED)
_enter(
    "UniqueDim",
    {"16384x64": 16384},
    lambda rows, _: [torch.randint(9, [1000, 64])[torch.randint(1000, [rows])], True, True, 0],
    _LONGS,
    **_SIZED,
)


def _counts(length: int) -> tuple[Tensor, int]:
    repeats = torch.randint(9, [length])
    return repeats, int(repeats.sum())


def _rows(width: int, dtype: torch.dtype) -> list[Any]:
    repeats, total = _counts(_MILLION // 4 // width)
    return [randn([len(repeats), width], dtype), repeats, 0, total]


_QUARTER = {"262144 by 4": _MILLION // 4}
_enter("RepeatInterleaveTensor", _QUARTER, lambda length, _: _counts(length), _LONGS)
_enter("RepeatInterleave", _QUARTER, lambda length, t: [randn([length], t), *_counts(length)])
_enter("RepeatInterleaveWithDim", {"1024x256 by 4": 256}, _rows)


def _summed_copies(shape: Any, dtype: torch.dtype) -> Race:
    x, repeats = randn(shape, dtype).requires_grad_(), torch.arange(shape[0]) % 8
    y = x.repeat_interleave(repeats, 0)
    dy = randn(y.shape, dtype)
    peers = {"autograd": lambda: torch.autograd.grad(y, x, dy, retain_graph=True)[0]}
    return Race(lambda: ops.RepeatInterleaveGrad(dy, repeats, 0), peers)


benchmark("RepeatInterleaveGrad", 1, [(1024, 256)], _summed_copies, FP32)
