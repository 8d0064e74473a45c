"""The oracle table: how to draw each operator's arguments, and what PyTorch makes of them.

`opsnn check` and tests/python/ops/test_table.py run it. Each module here whose name has no leading
underscore holds one family's cases:

    from opsnn._table import Draw, Sample, case, gradient, ones, refuse

    @case(
        "ReduceSum",
        oracle=lambda x, dims, keep, dtype: torch.sum(x, dims, keep, dtype=dtype),
        scale="absolute",
        refusals=[refuse("dims: expected an axis from -2 to 1", ones(2, 3), [2], False)],
    )
    def _reduce_sum(d: Draw) -> Sample:
        shape = d.shape()
        return d.tensor(shape), d.axes(len(shape)), d.flag(), None

    @case("SiluBackward", oracle=lambda dy, x: gradient(F.silu, dy, x), scale=lambda dy, x: dy)
    def _silu_backward(d: Draw) -> Sample:
        shape = d.shape()
        return d.tensor(shape), d.tensor(shape, -9, 9, special=True)

A sample holds the positional arguments of `opsnn.ops.<name>`; trailing defaults may be left out.
The oracle gets copies of them all, with floating-point tensors and dtypes widened to float64, which
is also torch's default dtype meanwhile. It returns a value for each parameter that is written, in
order, whether in place or as an output: a tensor, a list for a list, or None for one that is off or
not to be compared. `Case` lists the options, and `Draw` the ways to draw.

Cases say nothing of what `_trial` varies and checks for all of them: strides, offsets and
alignment, given and inferred outputs, their dtypes, optional outputs left out, an input passed as
an output, memory that must stay untouched, thread counts, `sim`, `explain`, and an output of the
wrong shape. `InplaceFoo` takes the case of `Foo` unless it has its own.

A result passes if it is the rounding of some number within `ulps` units in the last place of the
oracle's: float32 units, or float64 ones for a float64 result, taken at the larger of the value and
the case's `scale`. NaN, infinities and integers must match exactly.
"""

from opsnn._table._cases import (
    Case,
    Entry,
    Sample,
    case,
    converted,
    find,
    gradient,
    ones,
    refuse,
    stored,
)
from opsnn._table._draw import FLOATS, INTEGERS, Draw

__all__ = [
    "FLOATS",
    "INTEGERS",
    "Case",
    "Draw",
    "Entry",
    "Sample",
    "case",
    "converted",
    "find",
    "gradient",
    "ones",
    "refuse",
    "stored",
]
