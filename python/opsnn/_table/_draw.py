"""Seeded shapes, dtypes and values."""

import math
import random
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from opsnn._definitions import Operator

FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)

_SMALL_SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8)
_VECTOR_EDGES = (15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 129, 257)
_SMALL_ELEMENTS = 3000
_LARGE_ELEMENTS = 100_000

_T = TypeVar("_T")


class Draw:
    """The source of one sample.

    name:  the operator's.
    large: one sample in eight should be large enough for several threads. `shape` sees to that.
    dtype: what `tensor` makes by default: one of the operator's dtypes, most often a float. A
           sampler may assign another.
    """

    def __init__(self, op: Operator, index: int, rng: random.Random) -> None:
        self.name = op.name
        self.rng = rng
        self.large = index % 8 == 3
        self._values = np.random.default_rng(rng.getrandbits(64))
        self._dtypes: list[torch.dtype] = [getattr(torch, name) for name in op.dtypes]
        self._floats = [dtype for dtype in FLOATS if dtype in self._dtypes]
        self.dtype = self.any_dtype()
        if self._floats and (self.large or self.chance(0.6)):
            self.dtype = self.choice(*self._floats, *self._floats[:2])

    def choice(self, *options: _T) -> _T:
        return self.rng.choice(options)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def flag(self) -> bool:
        return self.chance(0.5)

    def maybe(self, value: _T) -> _T | None:
        return value if self.chance(0.7) else None

    def integer(self, least: int, most: int) -> int:
        return self.rng.randint(least, most)

    def number(self, low: float = -2, high: float = 2) -> float:
        return self.rng.uniform(low, high)

    def float_dtype(self) -> torch.dtype:
        return self.rng.choice(self._floats or list(FLOATS))

    def any_dtype(self) -> torch.dtype:
        return self.rng.choice(self._dtypes or list(FLOATS))

    def size(self, least: int = 1, most: int = 257) -> int:
        """A length that is tiny, or near a multiple of a vector's."""
        sizes = _SMALL_SIZES if self.chance(0.6) else _VECTOR_EDGES
        fitting = [size for size in sizes if least <= size <= most]
        return self.choice(*fitting) if fitting else self.integer(least, most)

    def shape(self, least: int = 0, most: int = 5, *, empty: bool = True) -> list[int]:
        """A shape whose rank lies between these two. With `empty`, some have no elements."""
        rank = self.integer(min(max(least, int(self.large)), most), most)
        shape = [self.size() for _ in range(rank)]
        while math.prod(shape) > _SMALL_ELEMENTS:
            shape[self.integer(0, rank - 1)] = self.choice(*_SMALL_SIZES)
        if rank and self.large:
            # One long axis, or two of middling length.
            axes = self.rng.sample(range(rank), min(rank, self.choice(1, 2, 2)))
            growth = (_LARGE_ELEMENTS * self.number(1, 1.6) / math.prod(shape)) ** (1 / len(axes))
            for axis in axes:
                shape[axis] = math.ceil(shape[axis] * growth)
        elif rank and empty and self.chance(0.08):
            shape[self.integer(0, rank - 1)] = 0
        return shape

    def broadcast(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to this one. Half the time it is the same."""
        if self.flag():
            return list(shape)
        kept = shape[self.integer(0, len(shape)) :] if self.flag() else shape
        return [size if self.chance(0.6) else 1 for size in kept]

    def axis(self, rank: int) -> int:
        """An axis, which may count from the end. Rank 0 has those of rank 1."""
        return self.integer(-max(rank, 1), max(rank, 1) - 1)

    def axes(self, rank: int, least: int = 0) -> list[int]:
        """Distinct axes in any order, some counted from the end."""
        rank = max(rank, 1)
        chosen = self.rng.sample(range(rank), self.integer(least, rank))
        return [axis - rank * self.flag() for axis in chosen]

    def tensor(
        self,
        shape: Sequence[int],
        low: float = -2,
        high: float = 2,
        dtype: torch.dtype | None = None,
        *,
        special: bool = False,
    ) -> torch.Tensor:
        """Values that are uniform from `low` to `high`, as far as the dtype holds them.

        Some tensors repeat along an axis, and so can be passed with a stride of 0. With `special`,
        some hold zeros of both signs, infinities, NaN and the extremes of the dtype.
        """
        dtype = dtype or self.dtype
        drawn = list(shape)
        if drawn and self.chance(0.1):
            axis = self.integer(0, len(drawn) - 1)
            drawn[axis] = min(drawn[axis], 1)
        values: Any
        if dtype == torch.bool:
            values = self._values.integers(0, 2, drawn)
        elif dtype.is_floating_point:
            values = self._values.uniform(low, high, drawn)
        else:
            limits = torch.iinfo(dtype)
            least, most = max(math.ceil(low), limits.min), min(math.floor(high), limits.max)
            values = self._values.integers(least, max(least, most), drawn, endpoint=True)
        tensor = torch.from_numpy(np.asarray(values)).to(dtype)
        if special and dtype.is_floating_point and tensor.numel() and self.chance(0.4):
            info = torch.finfo(dtype)
            odd = [0.0, -0.0, math.inf, -math.inf, math.nan, info.max, info.min, info.tiny]
            for _ in range(self.integer(1, 8)):
                tensor.view(-1)[self.integer(0, tensor.numel() - 1)] = self.choice(*odd)
        return tensor.expand(list(shape)).contiguous()

    def indices(
        self, shape: Sequence[int], bound: int, dtype: torch.dtype | None = None
    ) -> torch.Tensor:
        """Integers from 0 to `bound` - 1, as int64 or int32 unless a dtype is given."""
        return self.tensor(shape, 0, bound - 1, dtype or self.choice(torch.int64, torch.int32))
