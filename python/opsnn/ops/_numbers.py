"""Puts a number in memory, for a parameter that is a scalar or a tensor."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from opsnn._definitions import Operator, Param
from opsnn.ops import _arrays

# How far 16 bits may move a coefficient, as a share of its distance from 0 or 1.
_MOST_DRIFT = 0.02


def best_dtype(operator: Operator, param: Param, number: float, lead: str) -> str:
    """Of the dtypes that the parameter accepts beside `lead`, the one that loses least."""
    if not param.dtypes and "float" not in lead:
        return lead  # A wider one would promote the result.
    accepted = operator.dtypes_beside(param, lead)
    truth = ("bool",) if isinstance(number, bool) else ()
    whole = ("int64",) if isinstance(number, int) else ()
    best = (*truth, *whole, "float64", "float32", lead, *accepted)
    return next(name for name in best if name in accepted)


def nearest(number: float, dtype: str) -> npt.NDArray[Any]:
    """A rank-0 array of the nearest value. Only a floating-point dtype may round."""
    try:
        with np.errstate(all="ignore"):
            array = np.array(
                float(number) if "float" in dtype else number,
                _arrays.numpy_dtype(_arrays.CODES[dtype]),
            )
        if "float" in dtype:
            fits = math.isfinite(array) or not math.isfinite(number)
        else:
            fits = array.item() == number
    except (OverflowError, ValueError, TypeError):
        fits = False
    if not fits:
        raise ValueError(f"expected a number that fits {dtype}, given {number}")
    return array


def coefficient(number: float, dtype: str) -> npt.NDArray[Any]:
    """As `nearest`. An epsilon of 0 or a decay rate of 1 is another algorithm, not a nearby one."""
    array = nearest(number, dtype)
    rounded = array.item()
    if (rounded == 0 and number != 0) or (rounded == 1 and number < 1):
        raise ValueError(
            f"expected a number that {dtype} can tell from {int(rounded)}, given {number}"
        )
    distance = min(abs(number), 1 - number) if number < 1 else number
    if array.itemsize == 2 and abs(rounded - number) > _MOST_DRIFT * distance:
        raise ValueError(
            f"expected a number that {dtype} holds closely, given {number}, which becomes {rounded}"
        )
    return array
