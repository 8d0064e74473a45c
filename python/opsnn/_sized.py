"""Cuts an output whose size depends on data down to its result."""

import math
from typing import Any

import numpy as np

# A result that would keep this many times its own memory alive is copied instead.
_MOST_WASTE = 4


def fitted(array: Any, shape: tuple[int, ...], strides: tuple[int, ...], is_ours: bool) -> Any:
    """The caller's own array is left as it is, and the result is a view of it."""
    if tuple(array.shape) == shape:
        return array
    copies = is_ours and _MOST_WASTE * math.prod(shape) < math.prod(array.shape)
    if hasattr(array, "as_strided"):
        if is_ours and not copies:
            return array.resize_(shape)
        tensor = array.as_strided(shape, strides)
        return tensor.clone() if copies else tensor
    whole = array if isinstance(array, np.ndarray) else np.from_dlpack(array)
    # NumPy's own views lose a dtype such as bfloat16 on the way through the array interface.
    bits = whole.view(f"V{whole.itemsize}")
    steps = [stride * whole.itemsize for stride in strides]
    view = np.lib.stride_tricks.as_strided(bits, shape, steps).view(whole.dtype)
    return view.copy() if copies else view
