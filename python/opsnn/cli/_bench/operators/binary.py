"""Binary operators and comparisons on integers, masks and the domains of their functions."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import BF16, FP32, benchmark, race, randn

_SHAPE = (1024, 1024)
_INTEGERS = (torch.int32, torch.int64)
_FLOATS = FP32 + BF16
_BOOL = (torch.bool,)

Maker = Callable[[torch.dtype], Any]


def _values(dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point:
        return randn(_SHAPE, dtype)
    return torch.rand(_SHAPE) < 0.5 if dtype == torch.bool else _between(-50_000, 50_000)(dtype)


def _between(low: float, high: float) -> Callable[[torch.dtype], Tensor]:
    return lambda dtype: torch.empty(_SHAPE).uniform_(low, high).to(dtype)


def _divisors(dtype: torch.dtype) -> Tensor:
    return _between(0.5, 4)(dtype) if dtype.is_floating_point else _between(1, 1000)(dtype)


def _mask(dtype: torch.dtype) -> Any:
    return True if dtype == torch.bool else 255


def _lists(make: Callable[[torch.dtype], Tensor]) -> Maker:
    return lambda dtype: [part.clone() for part in make(dtype).view(16, -1)]


def _enter(names: str, dtypes: Any, *arguments: Any, label: str = "1M", **options: Any) -> None:
    """An argument may be a function of the dtype."""

    def prepare(name: str, _: None, dtype: torch.dtype) -> Race:
        return race(
            name, *(each(dtype) if callable(each) else each for each in arguments), **options
        )

    for name in names.split():
        benchmark(name, 1, {label: None}, functools.partial(prepare, name), dtypes)


def _twins(names: str) -> str:
    return " ".join(f"{name} Inplace{name}" for name in names.split())


_NUMBERS = _FLOATS + _INTEGERS
_POSITIVE, _EXPONENTS = _between(0.1, 4), _between(-2, 2)

_enter(_twins("FloorDivide FmodTensor RemainderTensorTensor"), _NUMBERS, _values, _divisors)
_enter(_twins("FloorDivides FmodScalar RemainderTensorScalar"), _NUMBERS, _values, 3)
_enter("RemainderScalarTensor", _NUMBERS, 100, _divisors)
# In 16 bits torch rounds a quotient before it cuts it, which changes many results.
for _mode, _label, _dtypes in ((1, "trunc", FP32 + _INTEGERS), (2, "floor", _NUMBERS)):
    _enter(_twins("DivMod"), _dtypes, _values, _divisors, _mode, label=_label)
    _enter(_twins("DivMods"), _dtypes, _values, 3, _mode, label=_label)
_enter("Gcd", _INTEGERS, _values, _values)

for _name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
    _enter(_twins(f"{_name}Tensor"), _INTEGERS + _BOOL, _values, _values)
    _enter(_twins(f"{_name}Scalar"), _INTEGERS + _BOOL, _values, _mask)
_enter("LeftShift RightShift", _INTEGERS, _values, _between(0, 16))
_enter("LeftShifts", _INTEGERS, _values, 3)
_enter(_twins("LogicalAnd LogicalOr") + " LogicalXor", FP32 + _BOOL, _values, _values)
_enter(_twins("LogicalNot"), FP32 + _BOOL, _values)
_enter("Add Mul", _INTEGERS + _BOOL, _values, _values)
_enter("Sub Maximum EqTensor LtTensor", _INTEGERS, _values, _values)
for _name in ("Sub", "Maximum", "EqTensor", "LtTensor", "PowTensorScalar"):
    benchmark(_name, 1)

_enter("PowTensorTensor InplacePowTensorTensor", _FLOATS, _POSITIVE, _EXPONENTS)
_enter(_twins("PowTensorScalar"), _FLOATS, _POSITIVE, 1.5)
_enter(_twins("PowTensorScalar"), _NUMBERS, _values, 2, label="square")
_enter("XLogYTensor", _FLOATS, _values, _POSITIVE)
_enter("XLogYScalarSelf", _FLOATS, 0.5, _POSITIVE)
_enter("ClampTensor", _FLOATS, _values, _between(-2, 0), _between(0, 2))
_enter("IsInTensorScalar", FP32 + _INTEGERS, _values, 3)
_enter("IsInScalarTensor", FP32 + _INTEGERS, 3, _values, allocate=True)  # Torch's out= warns.

_enter("ForeachPowList", _FLOATS, _lists(_POSITIVE), _lists(_EXPONENTS))
_enter("ForeachPowScalarV2", _FLOATS, _lists(_POSITIVE), 1.5)
_enter("ForeachPowScalar", _FLOATS, _lists(_POSITIVE), lambda t: torch.tensor(1.5, dtype=t))
_enter("ForeachPowScalarList", _FLOATS, _lists(_POSITIVE), [1.5, 2, 0.5, 0.9] * 4)
_enter("ForeachPowScalarAndTensor", _FLOATS, 0.375, _lists(_EXPONENTS))
