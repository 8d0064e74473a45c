"""Lays a tensor out in a buffer of its own, which shows any stray write."""

import math
import random
from collections.abc import Sequence
from typing import Any

import ml_dtypes  # noqa: F401  Teaches NumPy the name "bfloat16".
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_POISON = 0xFF  # NaN in every floating-point dtype.
_MARGIN = 512


def dense_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) or 1 for axis in range(len(shape))]


def _bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}" if array.itemsize <= 8 else f"V{array.itemsize}")


class Placed:
    """An array amid poison, `shift` bytes off alignment. Without values it holds poison too."""

    def __init__(
        self,
        shape: Sequence[int],
        dtype: str,
        values: Any = None,
        strides: Sequence[int] | None = None,
        shift: int = 0,
    ) -> None:
        steps = [step * np.dtype(dtype).itemsize for step in strides or dense_strides(shape)]
        reach = [step * max(n - 1, 0) for step, n in zip(steps, shape, strict=True)]
        self._buffer = np.full(sum(map(abs, reach)) + 4 * _MARGIN, _POISON, np.uint8)
        start = _MARGIN + -self._buffer.ctypes.data % _MARGIN + shift
        start -= sum(distance for distance in reach if distance < 0)
        self.array: Array = np.ndarray(shape, dtype, self._buffer, start, steps)
        if values is not None:
            with np.errstate(over="ignore"):
                self.array[...] = values
        self.before = self.array.copy()

    def changes(self) -> Array:
        """The row-major numbers of the elements whose bits have changed."""
        return np.flatnonzero(_bits(self.array) != _bits(self.before))

    def fence_is_intact(self) -> bool:
        bits = _bits(self.array)
        kept = bits.copy()
        bits[...] = np.full(bits.itemsize, _POISON, np.uint8).view(bits.dtype)[0]
        intact = self._buffer.min() == _POISON
        bits[...] = kept
        return bool(intact)

    def __repr__(self) -> str:
        array = self.array
        text = f"{array.dtype}{list(array.shape)}"
        if not array.flags.c_contiguous:
            text += f" strides {[step // array.itemsize for step in array.strides]}"
        return text + ("" if array.flags.aligned else " unaligned")


def _repeats_along(values: Array, axis: int) -> bool:
    if values.size == 0 or values.shape[axis] < 2:
        return False
    bits = _bits(np.moveaxis(values, axis, 0))
    return bool((bits[1] == bits[0]).all() and (bits == bits[0]).all())


def _strides(shape: Sequence[int], repeated: Sequence[int], rng: random.Random) -> list[int]:
    order = list(range(len(shape)))
    style = rng.random()
    if style < 0.3:
        rng.shuffle(order)
    elif style < 0.5 and len(order) > 2:
        order.append(order.pop(1))  # Channels last.
    odd_axis = rng.choice(order) if order and rng.random() < 0.7 else None
    strides = [0] * len(shape)
    span = 1
    for axis in reversed(order):
        if axis in repeated:
            continue
        step, gap = (1, 0)
        if axis == odd_axis:
            step, gap = rng.choice([(1, 1), (1, 3), (2, 0), (3, 0), (-1, 0)])
        strides[axis] = span * step
        span *= max(shape[axis], 1) * abs(step) + gap
    return strides


def scattered(
    rng: random.Random | None,
    shape: Sequence[int],
    dtype: str,
    values: Any = None,
    *,
    written: bool = True,
) -> Placed:
    """Laid out in some way that a caller might choose. With no `rng`, dense and aligned."""
    if rng is None:
        return Placed(shape, dtype, values)
    repeated = [] if written else [a for a in range(len(shape)) if _repeats_along(values, a)]
    strides = _strides(shape, repeated, rng) if repeated or rng.random() < 0.75 else None
    size = np.dtype(dtype).itemsize
    return Placed(shape, dtype, values, strides, rng.choice([0, 0, size, 3 * size, 5 * size, 1]))
