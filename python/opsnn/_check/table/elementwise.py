"""Arithmetic, functions, selection and comparison, also over lists, and loss scaling."""

from typing import Any

import torch

from opsnn._check.draw import Draw, Sample, drawn
from opsnn._check.oracle import converted
from opsnn._check.rows import Arguments, ones, refuse, row

row("InplaceZero InplaceFillScalar InplaceMaskedFillScalar ForeachZeroInplace", native=True)
row("Neg Abs Sign Floor Relu", ulps=0)
row("BitwiseNot", native=True)
row("Sqrt ForeachSqrt Reciprocal Maximum Minimum Clamp ClampMin SWhere", ulps=1)
row("Mul Muls Div Divs Exp Log Log1p Erf Rsqrt Tanh", ulps=2)
row("Sin Cos Sigmoid", ulps=3)
row("PowTensorScalar PowScalarTensor PowTensorTensor", ulps=4)
row("Mul Div Maximum Minimum SWhere InplaceMaskedFillScalar", sample=lambda d: drawn(d, True))
row("Addcdiv", oracle=lambda a: a.x + a.value * (a.a / a.b))  # ATen takes no integers.
row("InplaceAddcdiv", oracle=Arguments.twin)

refuse("Add", r"y: expected a shape that broadcasts with \[2, 3\]", ones(2, 3), ones(2))
refuse("Add", r"out: expected shape \[2, 3\]", ones(2, 1), ones(3), out=ones(3, 2))
refuse("Add", "alpha: expected a whole number", ones(2).int(), ones(2).int(), 0.5)
refuse("Maximum", "y: expected dtype", ones(2), ones(2, dtype=torch.complex64))
refuse("BitwiseAndTensor BitwiseOrTensor", "y: expected dtype int8", ones(2).int(), ones(2))
refuse("BitwiseNot", "x: expected dtype int8", ones(2))
refuse("Clamp", "min: expected this bound or max", ones(2))
refuse("InplaceMaskedFillScalar", r"x: expected shape \[2, 3\]", ones(3), ones(2, 1).bool(), 0)
refuse("ForeachMulScalar ForeachMulScalarV2", "xs: expected at least 1 tensor", [], ones(1))
refuse("ForeachDivScalarList", "s: expected a list of length 1 like xs", [ones(2)], [1, 2])
refuse("ForeachAddcdivScalarList", r"value: expected shape \[1\]", *[[ones(2)]] * 3, ones(2))
_ADD_LISTS = "ForeachAddList ForeachAddListV2"
refuse(_ADD_LISTS, "ys: expected a list of length 2", [ones(2), ones(2)], [ones(2)], ones(1))
refuse(_ADD_LISTS, r"ys\[0\]: expected shape \[2\]", [ones(2)], [ones(1)], ones(1))
refuse("AmpUpdateScale", "scale: expected a shape of 1", ones(2), ones(2).int(), ones(2))


@row(
    "ForeachLerpScalar", scale=lambda a: [abs(x) + abs(y) for x, y in zip(a.xs, a.ys, strict=True)]
)
def _lerp(d: Draw) -> Sample:
    return drawn(d, special=False, weight=d.choice(0.0, 1.0, d.number(0, 1), d.number(0, 1)))


@row("PowTensorScalar")
def _pow_of_tensor(d: Draw) -> Sample:
    x = d.tensor(d.shape(), -9, 9, special=True)
    return x, d.choice(0, 1, 2, 3, 5, 2.0, 0.5, -0.5, -1.0, -2.0, 1.75)


@row("PowScalarTensor")
def _pow_of_number(d: Draw) -> Sample:
    return d.choice(2, 3, 0.5, 10000.0, -2.0), d.tensor(d.shape(), 0, 4)


@row("PowTensorTensor")
def _pow_of_both(d: Draw) -> Sample:
    shape = d.shape()
    return d.tensor(shape, -5, 5, special=True), d.tensor(d.broadcast(shape), -3, 3)


def _comparison(a: Arguments) -> Any:
    """Torch would round or wrap an integer to the other's dtype, and let a number overflow."""
    x, y = a.x, a.y
    if torch.is_tensor(y):
        floats = x.is_floating_point() + y.is_floating_point()
        wide = torch.float64 if floats else torch.int64
        return a.twin() if floats == 2 else a.twin(x=x.to(wide), y=y.to(wide))
    if not x.is_floating_point():
        return a.twin(x=x.double() if isinstance(y, float) else x.long())
    rounded = converted(torch.tensor(y, dtype=torch.float64), x.dtype)
    return a.twin(x=x.double(), y=y if rounded.isinf() else rounded.item())


@row("EqTensor NeTensor LtTensor LeTensor GtTensor GeTensor", oracle=_comparison, native=True)
def _halves(d: Draw) -> Sample:
    """So that many are equal, and every dtype holds them."""
    return tuple(x.div(4).round() / 2 if x.is_floating_point() else x for x in drawn(d, True))


@row("EqScalar NeScalar LtScalar LeScalar GtScalar GeScalar", oracle=_comparison, native=True)
def _with_an_equal(d: Draw) -> Sample:
    x, y = d.tensor(d.shape(), special=True), d.choice(1, 0.1, -1.5, True)
    if x.is_floating_point() and x.numel():
        x.view(-1)[0] = y
    return x, y


def _logical(a: Arguments) -> Any:
    """Torch would first convert an operand of rank 0 to the other's dtype, where it may vanish."""
    return a.twin(**{name: x != 0 for name, x in a.values.items()})


@row("LogicalAnd LogicalOr LogicalXor LogicalNot", oracle=_logical, native=True)
def _often_false(d: Draw) -> Sample:
    d.dtype = d.choice(d.dtype, torch.bool)
    return tuple(x.masked_fill(d.tensor(x.shape, dtype=torch.bool), 0) for x in drawn(d))


@row("BitwiseAndTensor BitwiseOrTensor BitwiseXorTensor BitwiseNot")
def _all_bits(d: Draw) -> Sample:
    return tuple(d.tensor(x.shape, -(2**63), 2**63, x.dtype) for x in drawn(d))


@row("Floor")
def _around_the_last_fraction(d: Draw) -> Sample:
    reach = d.choice(2, 99, 2**24, 2**53)
    return (d.tensor(d.shape(), -reach, reach, special=True),)


@row("ForeachNonFiniteCheckAndUnscale", ulps=1)
def _unscale(d: Draw) -> Sample:
    found, factor = [float(d.chance(0.2))], d.choice(1.0, 2.0**-8, 0.3)
    return drawn(d)[0], torch.tensor(found), torch.tensor(factor)


@row("AmpUpdateScale", native=True)
def _update_scale(d: Draw) -> Sample:
    scale = torch.tensor([d.choice(65536.0, 0.3, 3e38)])
    tracker = torch.tensor([d.integer(1, 2)], dtype=torch.int32)
    return scale, tracker, torch.tensor([float(d.chance(0.3))]), d.number(1, 3), d.number(0, 1), 3
