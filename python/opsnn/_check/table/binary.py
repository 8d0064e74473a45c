"""Whole quotients, functions of two operands, bits, predicates, and their forms over lists."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opsnn._check.draw import Draw, Sample, drawn
from opsnn._check.oracle import converted, mapped
from opsnn._check.rows import Arguments, ones, refuse, row

_QUOTIENTS = "FloorDivide FloorDivides DivMod DivMods"
_TRUNCATED = "FmodTensor FmodScalar"
_FLOORED = "RemainderTensorTensor RemainderTensorScalar RemainderScalarTensor"


def _each(name: str, forms: str = "List Scalar ScalarV2 ScalarList") -> str:
    return " ".join(f"Foreach{name}{form}" for form in forms.split())


row("ClampMax ClampTensor ClampMinTensor ClampMaxTensor", ulps=1)
row(f"{_each('Maximum')} {_each('Minimum')}", ulps=1)
row("Atan2", ulps=4)
row("XLogYTensor XLogYScalarSelf XLogYScalarOther", ulps=3)
row(f"{_each('Pow')} ForeachPowScalarAndTensor", ulps=4)
row("IsFinite IsPosInf IsNegInf Signbit", native=True)
row("Lerp Lerps", scale=lambda a: (abs(a.x) + abs(a.y)) * (1 + abs(a.weight)))

_ONES = ones(2, 3).int()
_WITH_A_ZERO = torch.tensor([[1, 2, 3], [4, 0, 0]], dtype=torch.int32)
_ZERO = r"y: expected divisors other than 0 .* given 0"
refuse("FloorDivide FmodTensor RemainderTensorTensor", rf"{_ZERO} at \[1, 1\]", _ONES, _WITH_A_ZERO)
refuse("FloorDivides InplaceFmodScalar RemainderTensorScalar", _ZERO, _ONES, 0)
refuse("RemainderScalarTensor", rf"{_ZERO} at \[1, 1\]", 7, _WITH_A_ZERO)
refuse("DivMod InplaceDivMod", _ZERO, _ONES, _WITH_A_ZERO, 1)
refuse("InplaceDivMod", "x: expected a dtype that can hold the result", _ONES, _ONES, 0)
refuse("BitwiseAndScalar BitwiseXorScalar LeftShifts", "y: expected .* given 1.5", _ONES, 1.5)
refuse("ClampTensor", "min: expected this bound or max", ones(2))
refuse(
    "ForeachMaximumScalarList",
    r"min\[1\]: expected a number that fits int8",
    [ones(2, dtype=torch.int8)] * 2,
    [1, 300],
)


def _dtypes(a: Arguments) -> Any:
    """Those of a product, since ATen divides no booleans and by no zero."""
    dtype = torch.result_type(a.x, a.y)
    return torch.float32 if a.values.get("mode") == 0 and not dtype.is_floating_point else dtype


def _division(d: Draw, reach: float) -> Sample:
    """Values that need no rounding, since the last bit of an operand decides the result."""
    x, y, *_ = drawn(d, special=False)
    if d.chance(0.5):  # In one dtype, and far apart.
        far = d.choice(9, 99, reach) if d.dtype.is_floating_point else d.choice(99, 2**31, 2**63)
        x = d.tensor(x.shape, -far, far, d.dtype, special=True) if torch.is_tensor(x) else x
        far = d.choice(1, 9, far)
        y = d.tensor(y.shape, -far, far, d.dtype, special=True) if torch.is_tensor(y) else y
    dtype = torch.result_type(x, y)

    def held(value: Any) -> Any:
        if isinstance(value, float):
            return d.choice(0.75, -2.5, 3.0, 0.0, -math.inf, 0.1015625)
        if torch.is_tensor(value) and value.dtype != dtype and dtype.is_floating_point:
            return value.bfloat16().to(value.dtype) if value.is_floating_point() else value
        return value

    x, y = held(x), held(y)
    if not dtype.is_floating_point:
        y = y.masked_fill(y == 0, 1) if torch.is_tensor(y) else y or 3
    return x, y


def _exactly(a: Arguments, function: Any) -> Tensor:
    """By NumPy, whose integers do not trap and whose remainders are exact."""
    dtype = torch.result_type(a.x, a.y)
    wide = torch.float64 if dtype.is_floating_point else torch.int64
    x, y = (torch.as_tensor(each, dtype=wide).numpy() for each in (a.x, a.y))
    exact = torch.from_numpy(np.asarray(function(x, y)))
    return exact if dtype.is_floating_point else exact.to(dtype)


def _quotient(a: Arguments) -> Tensor:
    mode = a.values.get("mode", 2)
    if mode == 2:
        return _exactly(a, np.floor_divide)
    if mode == 1 and not torch.result_type(a.x, a.y).is_floating_point:
        return _exactly(a, lambda x, y: (x - np.fmod(x, y)) // y)
    quotient: Tensor = a.x.double() / torch.as_tensor(a.y, dtype=torch.float64)
    return quotient.trunc() if mode else quotient


@row(_QUOTIENTS, oracle=_quotient, dtypes=_dtypes, ulps=2)
def _with_a_mode(d: Draw) -> Sample:
    x, y = _in_place(d, _division(d, 99))
    if "DivMod" not in d.name:
        return x, y
    mode = d.integer(int(not d.op.outputs and not x.is_floating_point()), 2)
    if mode == 1:  # With 8 bits each, a quotient is whole if rounding makes it so.
        x, y = mapped(
            lambda t: converted(t, torch.bfloat16).to(t.dtype) if t.is_floating_point() else t,
            (x, y),
        )
    return x, y, mode


row(_TRUNCATED, oracle=lambda a: _exactly(a, np.fmod), ulps=0)
row(_FLOORED, oracle=lambda a: _exactly(a, np.remainder), ulps=1)
row(f"{_TRUNCATED} {_FLOORED}", dtypes=_dtypes)


@row(f"{_TRUNCATED} {_FLOORED}")
def _far_apart(d: Draw) -> Sample:
    return _in_place(d, _division(d, 6e4 if d.dtype == torch.float16 else d.choice(1e7, 1e30)))


def _in_place(d: Draw, sample: Sample) -> Sample:
    """For an in-place twin, a second operand that does not raise the category of the first."""
    x, y, *rest = sample
    if d.op.outputs or torch.can_cast(torch.result_type(x, y), x.dtype):
        return sample
    return x, True if x.dtype == torch.bool else 3, *rest


@row("Gcd", native=True)
def _multiples(d: Draw) -> Sample:
    """Not the lowest number, whose divisor in ATen has either sign."""
    shape, factor = d.shape(), d.choice(1, 2, 6)
    reach = min(d.choice(20, 2**28, 2**60), torch.iinfo(d.dtype).max // factor)
    return tuple(d.tensor(each, -reach, reach) * factor for each in (shape, d.broadcast(shape)))


@row("BitwiseAndScalar BitwiseOrScalar BitwiseXorScalar")
def _with_a_mask(d: Draw) -> Sample:
    x = d.tensor(d.shape(), -(2**63), 2**63)
    return x, d.choice(True, False, 1, -1, 85, -(2**31), 2**40 + 5)


@row("LeftShift RightShift")
def _by_any_count(d: Draw) -> Sample:
    shape, width = d.shape(), 8 * d.dtype.itemsize
    return d.tensor(shape, -(2**63), 2**63), d.tensor(d.broadcast(shape), -2, width + 2)


@row("LeftShifts")
def _by_a_number(d: Draw) -> Sample:
    return d.tensor(d.shape(), -(2**63), 2**63), d.choice(-1, 0, 1, 7, 8, 31, 32, 63, 64)


@row("IsClose", native=True)
def _near_the_limit(d: Draw) -> Sample:
    """Eighths, so that many lie exactly on the limit, which every dtype then holds."""
    shape = d.shape()
    x, y = (d.tensor(each, -4, 4, special="mild") for each in (shape, d.broadcast(shape)))
    if x.is_floating_point():
        x, y = (each.mul(8).round() / 8 for each in (x, y))
    return x, y, d.choice(0.0, 0.25, 0.5), d.choice(0.0, 0.125, 1.0), d.flag()


def _is_member(a: Arguments) -> Tensor:
    found = a.x == a.member if torch.is_tensor(a.x) else (a.set == a.x).any()
    return torch.as_tensor(found != a.invert)


@row("IsInTensorScalar IsInScalarTensor", oracle=_is_member, native=True)
def _often_a_member(d: Draw) -> Sample:
    values, number = d.tensor(d.shape(), -9, 9).long().to(d.dtype), d.choice(0, 3, 3.0, 0.5, 11)
    pair = (values, number) if d.name == "IsInTensorScalar" else (number, values)
    return *pair, False, d.flag()


@row("ForeachPowScalar ForeachPowScalarV2 ForeachPowScalarList")
def _powers_of_lists(d: Draw) -> Sample:
    xs, given = drawn(d, special=False)
    exponents = [0, 1, 2, 3, 5] + [0.5, -1.0, -2.0, 1.75] * d.dtype.is_floating_point
    if isinstance(given, list):
        return xs, [d.choice(*exponents) for _ in xs]
    exponent = d.choice(*exponents)
    return xs, torch.tensor(exponent, dtype=d.dtype) if torch.is_tensor(given) else exponent


@row("ForeachPowList ForeachPowScalarAndTensor")
def _lists_of_exponents(d: Draw) -> Sample:
    bases, exponents = drawn(d, special=False)
    exponents = [d.tensor(each.shape, -3 * d.dtype.is_floating_point, 4) for each in exponents]
    return bases if isinstance(bases, list) else d.choice(2, 3, 0.5, -2.0), exponents


@row("ForeachLerpList")
def _between(d: Draw) -> Sample:
    xs, ys, _ = drawn(d, special=False)
    return xs, ys, [d.tensor(x.shape, 0, 1) for x in xs]


row("ForeachLerpList", scale=lambda a: [abs(x) + abs(y) for x, y in zip(a.xs, a.ys, strict=True)])
