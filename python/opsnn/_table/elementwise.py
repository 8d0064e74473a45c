"""Arithmetic, functions, selection and comparison."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opsnn._table import Draw, Entry, Sample, case, converted, ones, refuse, stored


def _promoting(names: str, oracle: Callable[..., Any], **options: Any) -> Entry:
    """The inferred dtype is the one that torch gives on the sample's own dtypes."""
    return case(names, oracle=oracle, dtypes=lambda *sample: oracle(*sample).dtype, **options)


def _operands(d: Draw, count: int, special: bool = False) -> list[Tensor]:
    """Tensors that broadcast, a third of the time in mixed dtypes. In place, the first rules."""
    shape, mixed = d.shape(), d.chance(0.3) and not d.name.startswith("Inplace")
    first = shape if d.name.startswith("Inplace") or d.large else d.broadcast(shape)
    shapes = [first, *(d.broadcast(shape) for _ in range(count - 1))]
    dtypes = [d.any_dtype() if mixed else d.dtype for _ in shapes]
    least_of_rank_0 = 0 if torch.uint8 in dtypes else -99  # It promotes nothing, so it must fit.
    return [
        d.tensor(s, -99 if s else least_of_rank_0, 99, dtype, special=special and not mixed)
        for s, dtype in zip(shapes, dtypes, strict=True)
    ]


def _number(d: Draw, x: Tensor) -> Any:
    """Of any kind, unless the result must fit in x."""
    whole = d.integer(0, 9)
    if d.name.startswith("Inplace") and not x.is_floating_point():
        return True if x.dtype == torch.bool else whole
    return d.choice(whole, d.number(), d.number())


def _factor(d: Draw, *operands: Any) -> Any:
    if any(
        isinstance(x, float) or (torch.is_tensor(x) and x.is_floating_point()) for x in operands
    ):
        return d.choice(1, 1.0, d.number())
    is_bool = all(x is True or (torch.is_tensor(x) and x.dtype == torch.bool) for x in operands)
    return True if is_bool else d.integer(0, 3)


def _sum_scale(x: Tensor, y: Any, alpha: float) -> Tensor:
    return x.double().abs() + abs(alpha) * torch.as_tensor(y).double().abs()


@_promoting(
    "Add",
    lambda x, y, alpha: torch.add(x, y, alpha=alpha),
    scale=_sum_scale,
    refusals=[
        refuse(r"y: expected a shape that broadcasts with \[2, 3\]", ones(2, 3), ones(2)),
        refuse(r"out: expected shape \[2, 3\]", ones(2, 1), ones(3), out=ones(3, 2)),
        refuse("alpha: expected a whole number", *[ones(2, dtype=torch.int32)] * 2, 0.5),
        refuse("y: expected dtype", ones(2), ones(2, dtype=torch.complex64)),
    ],
)
@_promoting("Sub", lambda x, y, alpha: torch.sub(x, y, alpha=alpha), scale=_sum_scale)
def _add(d: Draw) -> Sample:
    x, y = _operands(d, 2)
    return x, y, _factor(d, x, y)


@_promoting("Adds", lambda x, y, alpha: torch.add(x, y, alpha=alpha), scale=_sum_scale)
@_promoting("InplaceSubs", lambda x, y, alpha: torch.sub(x, y, alpha=alpha), scale=_sum_scale)
def _adds(d: Draw) -> Sample:
    (x,) = _operands(d, 1)
    y = _number(d, x)
    return x, y, _factor(d, x, y)


@_promoting("Mul", torch.mul, ulps=2)
@_promoting("Div", torch.div, ulps=2)
@_promoting("Maximum", torch.maximum, ulps=1)
@_promoting("Minimum", torch.minimum, ulps=1)
def _binary(d: Draw) -> Sample:
    return tuple(_operands(d, 2, special=True))


@_promoting("Muls", torch.mul, ulps=2)
@_promoting("Divs", torch.div, ulps=2)
@_promoting("ClampMin", torch.clamp_min, ulps=1)
@_promoting("InplaceClampMax", torch.clamp_max, ulps=1)
def _with_number(d: Draw) -> Sample:
    (x,) = _operands(d, 1, special=True)
    return x, _number(d, x)


@_promoting(
    "Addcmul",
    lambda x, a, b, value: x + value * torch.mul(*torch.broadcast_tensors(a, b)),
    scale=lambda x, a, b, value: _sum_scale(x, a.double() * b, value),
)
@_promoting(
    "Addcdiv",
    lambda x, a, b, value: x + value * torch.div(a, b),
    scale=lambda x, a, b, value: _sum_scale(x, a.double() / b, value),
)
def _addcmul(d: Draw) -> Sample:
    shape = d.shape()
    x, a, b = (d.tensor(s, -9, 9) for s in (shape, d.broadcast(shape), d.broadcast(shape)))
    return x, a, b, _factor(d, x)


@_promoting("Neg", torch.neg, ulps=0)
@_promoting("Abs", torch.abs, ulps=0)
@_promoting("Sign", torch.sign, ulps=0)
@_promoting("Relu", torch.relu, ulps=0)
@_promoting("Exp", torch.exp, ulps=2)
@_promoting("Log", torch.log, ulps=2)
@_promoting("Sqrt", torch.sqrt, ulps=1)
@_promoting("Rsqrt", torch.rsqrt, ulps=2)
@_promoting("Reciprocal", torch.reciprocal, ulps=1)
@_promoting("Sin", torch.sin, ulps=3)
@_promoting("Cos", torch.cos, ulps=3)
@_promoting("Tanh", torch.tanh, ulps=2)
@_promoting("Sigmoid", torch.sigmoid, ulps=3)
def _unary(d: Draw) -> Sample:
    reach = d.choice(1, 9, 99)
    return (d.tensor(d.shape(), -reach, reach, special=True),)


@_promoting("PowTensorScalar", torch.pow)
def _pow_of_tensor(d: Draw) -> Sample:
    x = d.tensor(d.shape(), -9, 9, special=True)
    return x, d.choice(0, 1, 2, 3, 5, 2.0, 0.5, -0.5, -1.0, -2.0, 1.75)


@_promoting("PowScalarTensor", torch.pow)
def _pow_of_number(d: Draw) -> Sample:
    return d.choice(2, 3, 0.5, 10000.0, -2.0), d.tensor(d.shape(), 0, 4)


@_promoting("InplacePowTensorTensor", torch.pow)
def _pow_of_both(d: Draw) -> Sample:
    shape = d.shape()
    return d.tensor(shape, -5, 5, special=True), d.tensor(d.broadcast(shape), -3, 3)


@_promoting(
    "Clamp", torch.clamp, ulps=1, refusals=[refuse("min: expected this bound or max", ones(2))]
)
def _clamp(d: Draw) -> Sample:
    (x,) = _operands(d, 1, special=True)
    low, high = _number(d, x), _number(d, x)
    return x, *d.choice((low, high), (low, high), (None, high), (low, None))


def _mask(d: Draw, shape: list[int]) -> Tensor:
    return d.tensor(shape, 0, 2, d.choice(torch.bool, torch.uint8))


@_promoting("SWhere", lambda cond, x, y: torch.where(cond.bool(), x, y), ulps=1)
def _where(d: Draw) -> Sample:
    x, y = _operands(d, 2, special=True)
    return _mask(d, d.broadcast(torch.broadcast_shapes(x.shape, y.shape))), x, y


@case(
    "InplaceMaskedFillScalar",
    oracle=lambda x, mask, value: x.masked_fill(mask.bool(), stored(value, x)),
    native=True,
    refusals=[refuse(r"x: expected shape \[2, 3\]", ones(3), ones(2, 1, dtype=torch.bool), 0)],
)
def _masked_fill(d: Draw) -> Sample:
    shape = d.shape()
    x = d.tensor(shape, special=True)
    value = -torch.inf if x.is_floating_point() and d.flag() else d.number(0, 9)
    return x, _mask(d, d.broadcast(shape)), value


@case("InplaceZero", oracle=torch.zeros_like, native=True)
def _zero(d: Draw) -> Sample:
    return (d.tensor(d.shape(), special=True),)


@case(
    "InplaceFillScalar", oracle=lambda x, value: torch.full_like(x, stored(value, x)), native=True
)
def _fill(d: Draw) -> Sample:
    return d.tensor(d.shape(), special=True), d.choice(d.number(0, 9), d.integer(0, 99), True)


def _compare_tensors(d: Draw) -> Sample:
    # Halves, so that many are equal, and every dtype holds them.
    return tuple(
        x.mul(0.05).round() / 2 if x.is_floating_point() else x for x in _operands(d, 2, True)
    )


def _compare_with_number(d: Draw) -> Sample:
    y = d.choice(1, 0.1, -1.5, True)
    x = d.tensor(d.shape(), special=True)
    if x.is_floating_point() and x.numel():
        x.view(-1)[0] = y
    return x, y


def _comparison(relation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Torch would round or wrap an integer to the other's dtype, and let a number overflow."""

    def oracle(x: Tensor, y: Any) -> Tensor:
        if isinstance(y, Tensor):
            if x.is_floating_point() and y.is_floating_point():
                return relation(x, y)
            wide = torch.float64 if x.is_floating_point() or y.is_floating_point() else torch.int64
            return relation(x.to(wide), y.to(wide))
        if not x.is_floating_point():
            return relation(x.double() if isinstance(y, float) else x.long(), y)
        rounded = converted(torch.tensor(y, dtype=torch.float64), x.dtype)
        return relation(x.double(), y if rounded.isinf() else rounded.item())

    return oracle


for _relation in ("Eq", "Ne", "Lt", "Le", "Gt", "Ge"):
    _oracle = _comparison(getattr(torch, _relation.lower()))
    case(f"{_relation}Tensor", oracle=_oracle, native=True)(_compare_tensors)
    case(f"{_relation}Scalar", oracle=_oracle, native=True)(_compare_with_number)
