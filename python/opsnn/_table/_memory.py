"""Lays a tensor out in a buffer of its own, in ways that callers might."""

import random
from collections.abc import Sequence
from typing import Any

import ml_dtypes  # noqa: F401  Teaches NumPy the name "bfloat16".
import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[Any]

_POISON = 0xFF  # NaN in every floating-point dtype.
_MARGIN = 64


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def to_numpy(tensor: torch.Tensor) -> Array:
    bits = tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor
    return bits.numpy().view(name_of(tensor.dtype))


def to_torch(array: Array) -> torch.Tensor:
    """A dense copy."""
    dense = np.array(array, order="C")
    if dense.dtype.name == "bfloat16":
        return torch.from_numpy(dense.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(dense)


def _repeats_along(values: Array, axis: int) -> bool:
    if values.size == 0 or values.shape[axis] < 2:
        return False
    bits = np.moveaxis(values, axis, 0).view(f"u{values.itemsize}")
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


class Placed:
    """An array amid poison. With no `rng` it is dense and aligned."""

    def __init__(
        self,
        shape: Sequence[int],
        dtype: str,
        rng: random.Random | None,
        values: Array | None = None,
        *,
        written: bool = True,
    ) -> None:
        size = np.dtype(dtype).itemsize
        strides = [int(np.prod(shape[axis + 1 :])) or 1 for axis in range(len(shape))]
        shift = 0
        if rng is not None:
            axes = range(len(shape))
            repeated = (
                [] if written or values is None else [a for a in axes if _repeats_along(values, a)]
            )
            if repeated or rng.random() < 0.75:
                strides = _strides(shape, repeated, rng)
            shift = rng.choice([0, 0, size, 3 * size, 5 * size, 1])
        reach = [step * max(n - 1, 0) * size for step, n in zip(strides, shape, strict=True)]
        self._buffer = np.full(sum(map(abs, reach)) + 4 * _MARGIN, _POISON, np.uint8)
        start = _MARGIN + -self._buffer.ctypes.data % _MARGIN + shift
        start -= sum(distance for distance in reach if distance < 0)
        self._layout = {"shape": tuple(shape), "dtype": dtype, "offset": start}
        self._layout["strides"] = [step * size for step in strides]
        self.array = self._view(self._buffer)
        if values is not None:
            self.array[...] = values
        self._before = self._buffer.copy()

    def _view(self, buffer: Array) -> Array:
        layout: dict[str, Any] = self._layout
        return np.ndarray(buffer=buffer, **layout)

    def restore(self) -> None:
        self._buffer[...] = self._before

    def is_untouched(self, *, but_for_elements: bool) -> bool:
        expected = self._before
        if but_for_elements:
            expected = expected.copy()
            bits = f"u{self.array.itemsize}"
            self._view(expected).view(bits)[...] = self.array.view(bits)
        return np.array_equal(expected, self._buffer)

    def __repr__(self) -> str:
        array = self.array
        text = f"{array.dtype}{list(array.shape)}"
        if not array.flags.c_contiguous:
            text += f" strides {[step // array.itemsize for step in array.strides]}"
        return text + ("" if array.flags.aligned else " unaligned")
