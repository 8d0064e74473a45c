"""Tensors while a graph is lowered: a layout over a buffer, and no data."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import torch

from opsnn import _native
from opsnn._torch.sizes import Sizes, Unsupported

Dims = tuple[Any, ...]  # Of integers and Sizes.

DTYPE_CODES = {getattr(torch, name): code for name, code in _native.DTYPES.items()}


class Buffer:
    """The memory of one value. `whole` is the tensor that it was made for."""

    def __init__(self, dtype: torch.dtype, shape: Dims, strides: Dims) -> None:
        self.whole = Tensor(self, dtype, shape, strides)
        # Where a run keeps its torch tensor. Without one, it lives and dies within one graph.
        self.slot: int | None = None
        self.is_given = False  # By the caller or by ATen.
        self.is_read = True  # If not, a rule need not write it.
        self.within: tuple[Tensor, int] | None = None  # Another, and the byte at which it starts.

    @property
    def place(self) -> int:
        """The slot of a buffer that must have one."""
        assert self.slot is not None
        return self.slot


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Tensor:
    buffer: Buffer
    dtype: torch.dtype
    shape: Dims
    strides: Dims
    offset: Any = 0  # From the buffer's first element. Like the strides, it counts in `dtype`.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def view(self, shape: Sequence[Any], strides: Sequence[Any], shift: Any = 0) -> "Tensor":
        return Tensor(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset + shift)

    def part(self, dtype: torch.dtype, shape: Dims, start: int) -> "Tensor":
        """Some of the bytes of a given vector as another dtype, which may only be read."""
        part = Buffer(dtype, shape, row_major(shape))
        is_vector = self.rank == 1 and self.strides == (1,) and self is self.buffer.whole
        end = start + part.whole.size * dtype.itemsize
        if not (is_vector and self.buffer.is_given and end <= self.size * self.dtype.itemsize):
            raise Unsupported("it views memory as another dtype")
        if dtype == self.dtype:
            return self.view(shape, row_major(shape), start // dtype.itemsize)
        part.slot, part.is_given, part.within = self.buffer.slot, True, (self, start)
        return part.whole

    def retyped(self, dtype: torch.dtype) -> "Tensor":
        """Of rank 0, where this starts: parts of complex numbers, or pairs of floats as one."""
        if dtype.is_complex == self.dtype.is_complex or dtype.to_real() != self.dtype.to_real():
            raise Unsupported("it views memory as another dtype")
        if dtype.is_complex and self.offset // 2 * 2 != self.offset:
            raise Unsupported("its pairs start at an odd element")
        offset = self.offset // 2 if dtype.is_complex else self.offset * 2
        return Tensor(self.buffer, dtype, (), (), offset)

    def component(self, which: int) -> "Tensor":
        """The real parts of a complex tensor, or with 1 the imaginary ones."""
        strides = [2 * stride for stride in self.strides]
        return self.retyped(self.dtype.to_real()).view(self.shape, strides, which)

    def is_same(self, other: "Tensor") -> bool:
        return self.buffer is other.buffer and self.offset == other.offset and self.is_like(other)

    def is_like(self, other: "Tensor") -> bool:
        """Whether the two have one dtype, one shape and the same strides where those matter."""
        if self.dtype != other.dtype or self.shape != other.shape:
            return False
        axes = zip(self.shape, self.strides, other.strides, strict=True)
        return all(ours == theirs or size == 1 for size, ours, theirs in axes)

    def is_dense(self) -> bool:
        """Whether its elements fill a stretch of memory, in any order of axes."""
        axes = sorted((t, s) for s, t in zip(self.shape, self.strides, strict=True) if s != 1)
        return tuple(t for t, _ in axes) == row_major([s for _, s in axes][::-1])[::-1]

    def permute(self, order: Sequence[int]) -> "Tensor":
        return self.view([self.shape[k] for k in order], [self.strides[k] for k in order])

    def unsqueeze(self, axis: int) -> "Tensor":
        return self.view(_with(self.shape, axis, axis, 1), _with(self.strides, axis, axis, 1))

    def select(self, axis: int, index: Any) -> "Tensor":
        axis %= self.rank
        shift = (index + self.shape[axis] if index < 0 else index) * self.strides[axis]
        shape, strides = (_with(each, axis, axis + 1) for each in (self.shape, self.strides))
        return self.view(shape, strides, shift)

    def slice(self, axis: int, start: Any, count: Any, step: Any = 1) -> "Tensor":
        axis %= self.rank
        stride = self.strides[axis]
        shape = _with(self.shape, axis, axis + 1, count)
        return self.view(shape, _with(self.strides, axis, axis + 1, stride * step), start * stride)


def row_major(shape: Sequence[Any]) -> Dims:
    return tuple(math.prod(shape[k + 1 :]) for k in range(len(shape)))


def layout_of(traced: Any, sizes: Sizes) -> tuple[torch.dtype, Dims, Dims]:
    """The dtype, shape and strides of a traced tensor, if a kernel could take it."""
    if not isinstance(traced, torch.Tensor):
        raise Unsupported("it gives something other than tensors")
    if traced.device.type != "cpu":
        raise Unsupported("a tensor is not on the CPU")
    if traced.layout != torch.strided or traced.is_nested or traced.is_neg() or traced.is_conj():
        raise Unsupported("a tensor is sparse, nested or a lazy view")
    if traced.dtype not in DTYPE_CODES:
        raise Unsupported(f"no kernel takes {traced.dtype}")
    if traced.ndim + traced.dtype.is_complex > 8:
        raise Unsupported("a tensor has more than 8 dimensions")
    return traced.dtype, tuple(map(sizes.of, traced.shape)), tuple(map(sizes.of, traced.stride()))


def _with(dims: Dims, start: int, end: int, *new: Any) -> Dims:
    return (*dims[:start], *new, *dims[end:])
