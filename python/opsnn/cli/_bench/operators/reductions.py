"""Reductions, running sums, sorting and elementwise losses."""

import functools
import math
from typing import Any

import torch

from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import benchmark, race, randn

# A shape, and the axes to work along.
_Axes = tuple[tuple[int, ...], list[int]]

_ROWS: _Axes = ((4096, 768), [1])
_COLUMNS: _Axes = ((4096, 768), [0])
_LOGITS: _Axes = ((64, 50257), [1])
_LONG_ROW: _Axes = ((1 << 22,), [0])
_SHORT_ROWS: _Axes = ((65536, 17), [1])
_LARGE: list[_Axes] = [((1 << 26,), [0]), ((16384, 4096), [1]), ((16384, 4096), [0])]
_SUMS = [_ROWS, _COLUMNS, _LOGITS, _LONG_ROW, _SHORT_ROWS, ((32, 64, 56, 56), [0, 2, 3])]
_SUMS += [((32, 197, 383), [1]), ((1 << 20, 2), [0]), ((1 << 18, 3), [1]), ((4, 1 << 20), [0])]


def _along(*cases: _Axes, rest: Any = lambda dims: [dims]) -> dict[str, Any]:
    """`rest` makes the arguments that follow the tensor."""
    return {f"{'x'.join(map(str, s))}:{','.join(map(str, d))}": (s, *rest(d)) for s, d in cases}


benchmark("ReduceSum", 1, _along(*_SUMS))
benchmark("ReduceSum", 1, _along(*_LARGE), limit_target=0.9)
benchmark("Mean", 0.9, _along(_ROWS, ((32, 512, 7, 7), [2, 3])))
benchmark("Amax", 0.9, _along(_ROWS, _COLUMNS))
benchmark("ArgMax", 0.9, _along(_LOGITS, _COLUMNS, _SHORT_ROWS, rest=list))
benchmark("LinalgVectorNorm", 0.9, _along(_ROWS, _LONG_ROW, rest=lambda dims: [2, dims]))
benchmark("Cumsum", 0.9, _along(_ROWS, _COLUMNS, _LONG_ROW, _SHORT_ROWS, rest=list))
benchmark("Argsort", 0.9, _along(((4, 50257), [1]), ((4096, 64), [1]), rest=list))


def _top(name: str, case: tuple[int, int, int], dtype: torch.dtype) -> Race:
    return race(name, randn(case[:2], dtype), case[2], allocate=True, compared=1)


_TOPS = {"64x50257,k=50": (64, 50257, 50), "4096x64,k=8": (4096, 64, 8)}
benchmark("Topk", 0.9, _TOPS, lambda case, dtype: _top("Topk", case, dtype))
benchmark("TopkV2", 0.9, _TOPS, lambda case, dtype: _top("TopkV2", case, dtype))


def _is_in(case: tuple[int, int], dtype: torch.dtype) -> Race:
    x, among = (torch.randint(50257, (count,), dtype=dtype) for count in case)
    return race("IsInTensorTensor", x, among, reads=[])


_SETS = {"8 in 3": (8, 3), "50257 in 90": (50257, 90)}
benchmark("IsInTensorTensor", 0.9, _SETS, _is_in, [torch.int64])


def _foreach_norm(p: float, dtype: torch.dtype) -> Race:
    out = [torch.empty((), dtype=dtype) for _ in range(192)]
    return race("ForeachNorm", [randn((8, 768), dtype) for _ in out], p, into={"out": out})


def _loss(name: str, weights: int, reduction: int, dtype: torch.dtype) -> Race:
    x, target = randn((4096, 768), dtype), randn((4096, 768)).sigmoid().to(dtype)
    return race(name, x, target, *[None] * weights, reduction, allocate=True)


benchmark("ForeachNorm", 1.5, {"lora": 2, "lora,p=inf": math.inf}, _foreach_norm)
for _name, _weights in ("MseLoss", 0), ("BinaryCrossEntropyWithLogits", 2):
    _cases = {"4096x768,none": 0, "4096x768,mean": 1}
    benchmark(_name, 0.9, _cases, functools.partial(_loss, _name, _weights))
