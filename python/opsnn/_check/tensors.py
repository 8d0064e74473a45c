"""A case's tensors, each inside a larger buffer that shows any stray write."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsnn._check import samples, whole_range
from opsnn._check.cases import Case
from opsnn._definitions import Param
from opsnn._planning import Shape

_MARGIN = 64
_POISON = 0xFF  # NaN in every float dtype.


class Fenced:
    """`view` lies `offset` elements into the buffer, and takes every `step`th."""

    def __init__(self, shape: Shape, dtype: str, offset: int, step: int, transposed: bool) -> None:
        self._inside = slice(offset, offset + math.prod(shape) * step, step)
        size = np.dtype(dtype).itemsize
        self._bytes = np.full((self._inside.stop + _MARGIN, size), _POISON, np.uint8)
        inside = self._bytes.view(dtype)[self._inside, 0]
        self.view: NDArray[Any] = (
            inside.reshape(shape[::-1]).T if transposed else inside.reshape(shape)
        )

    def flat(self) -> NDArray[Any]:
        return self.view.reshape(-1)

    def fence_is_intact(self) -> bool:
        start, stop, step = self._inside.start, self._inside.stop, self._inside.step
        gaps = (self._bytes[start + gap : stop : step] for gap in range(1, step))
        fence = (self._bytes[:start], self._bytes[stop:], *gaps)
        return all((part == _POISON).all() for part in fence)


def _filled(case: Case, param: Param, position: int) -> Fenced:
    dtype = case.dtype_of(param)
    if param.form != "elements":
        tensor = Fenced((), dtype, _MARGIN, 1, False)
        number = case.settings[param.name]
        # Each member of a list is at a step of its own.
        number += position if number and param.kind == "tensor_list" else 0
        with np.errstate(over="ignore"):
            tensor.view[...] = number
        return tensor
    shape = case.shapes[position]
    # Operands differ from their neighbours, so that no kernel can take them all as dense.
    place = case.op.params.index(param)
    tensor = Fenced(
        shape,
        dtype,
        offset=_MARGIN + (1 + place if case.layout == "unaligned" else 0),
        step=2 + place % 2 if case.layout == "strided" else 1,
        transposed=case.layout == "transposed" and place % 2 == 1,
    )
    if param.reads:
        tensor.view[...] = _column(case, param, position).reshape(shape)
    return tensor


def _column(case: Case, param: Param, position: int) -> NDArray[Any]:
    *earlier, length = map(math.prod, case.shapes[: position + 1])
    if case.rows is None:
        return samples.column(case.op, param, position, length)
    return whole_range.column(case.op, case.dtype, param, case.rows, sum(earlier), length)


def peak_bytes(case: Case) -> int:
    """An upper bound: strided tensors with two copies each, and the making of one more."""
    streams = sum(param.form == "elements" for param in case.op.params if case.takes(param))
    return case.elements * (5 * streams * np.dtype(case.dtype).itemsize + 32)


def make(case: Case) -> dict[str, list[Fenced]]:
    """By parameter name. A lone tensor is held as a list of one."""
    tensors: dict[str, list[Fenced]] = {}
    for param in filter(case.takes, case.op.params):
        if case.layout == "in place" and param.replaces:
            tensors[param.name] = tensors[param.replaces]
        else:
            positions = range(len(case.shapes_of(param)))
            tensors[param.name] = [_filled(case, param, position) for position in positions]
    return tensors
