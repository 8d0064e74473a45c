"""Other spellings of the reductions, of sorting and of searching."""

import math
from typing import Any

import torch

from opsnn._torch.calls import Recorder
from opsnn._torch.lowering import rule
from opsnn._torch.sizes import Unsupported
from opsnn._torch.tensors import Tensor, row_major

aten = torch.ops.aten


def _flattened(g: Recorder, x: Tensor) -> Tensor:
    if not x.is_like(x.view(x.shape, row_major(x.shape))):
        x = g.copy(g.temporary(x.shape, x.dtype), x)
    return x.view([x.size], [1])


def _place_of_extreme(overload: Any, name: str) -> None:
    @rule(overload)
    def lower(g: Recorder, out: Tensor, x: Tensor, dim: int | None, keep: bool) -> None:
        if dim is None:
            g(name, _flattened(g, x), 0, out=out.view([], []))
        else:
            g(name, x, dim, keep, out=out)


_place_of_extreme(aten.argmax.default, "ArgMax")
_place_of_extreme(aten.argmin.default, "ArgMin")


@rule(aten.aminmax.default)
def _aminmax(g: Recorder, out: list[Tensor], x: Tensor, dim: int | None, keep: bool) -> None:
    g("Aminmax", x, None if dim is None else [dim], keep, min=out[0], max=out[1])


def _dispersion(overload: Any, name: str, power: float) -> None:
    """Our correction is a whole number. Any other is a factor on the result without one."""

    @rule(overload)
    def lower(g: Recorder, out: Any, x: Tensor, dims: Any, correction: Any, keep: bool) -> None:
        spread, mean = (out[0], {"mean": out[1]}) if isinstance(out, list) else (out, {})
        correction = 1 if correction is None else correction
        if not isinstance(correction, float) or correction.is_integer():
            whole = int(correction) if isinstance(correction, float) else correction
            g(name, x, dims, whole, keep, out=spread, **mean)
            return
        count = math.prod(x.shape[axis] for axis in dims) if dims and x.rank else x.size
        if not isinstance(count, int):
            raise Unsupported("a fractional correction needs a fixed number of terms")
        wide = g.like(spread, torch.promote_types(x.dtype, torch.float32))
        factor = (count / (count - correction)) ** power if count > correction else math.inf
        g("Muls", g(name, x, dims, 0, keep, out=wide, **mean), factor, out=spread)


_dispersion(aten.var.correction, "VarCorrection", 1)
_dispersion(aten.var_mean.correction, "VarMean", 1)
_dispersion(aten.std.correction, "Std", 0.5)
_dispersion(aten.std_mean.correction, "StdMeanCorrection", 0.5)


@rule(aten.count_nonzero.default, aten.count_nonzero.dim_IntList)
def _count_nonzero(g: Recorder, out: Tensor, x: Tensor, dims: Any) -> None:
    g("ReduceSum", g("NeScalar", x, 0, out=g.like(x, torch.bool)), dims, out=out)


@rule(aten.sort.default, aten.sort.stable)
def _sort(g: Recorder, out: list[Tensor], x: Tensor, *options: Any) -> None:
    g("Sort", x, True, *options[-2:], values=out[0], indices=out[1])


@rule(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def _searchsorted(g: Recorder, out: Tensor, sequence: Tensor, x: Any, *options: Any) -> None:
    narrow, right, side, sorter = options
    name = "SearchSorted" if isinstance(x, Tensor) else "SearchSorteds"
    g(name, sequence, x, narrow, right or side == "right", sorter, out=out)


@rule(aten.bucketize.Scalar)
def _bucketize(g: Recorder, out: Tensor, x: Any, boundaries: Tensor, *options: Any) -> None:
    g("SearchSorteds", boundaries, x, *options, out=out)


@rule(aten.repeat_interleave.Tensor)
def _repeated_indices(g: Recorder, out: Tensor, repeats: Tensor, _size: Any) -> None:
    g("RepeatInterleaveTensor", repeats, out.shape[0], out=out)
