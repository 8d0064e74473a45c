"""Seeded shapes, dtypes and values, and whole calls that follow from the parameters."""

import math
import random
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import numpy as np
import torch

from opsnn._definitions import Operator, Param
from opsnn.ops._function import default_of

Sample = tuple[Any, ...]  # The positional arguments of `opsnn.ops.<name>`.

FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)

_SMALL_SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8)
_VECTOR_EDGES = (15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 129, 257)
_SMALL_ELEMENTS = 3000
_LARGE_ELEMENTS = 100_000

_LIST_LENGTH = 6

Special = bool | Literal["mild"]
_T = TypeVar("_T")


class Draw:
    """The source of one sample.

    large: one sample in eight should be large enough for several threads. `shape` sees to that.
    dtype: what `tensor` makes by default: one of the operator's dtypes, most often a float. A
           sampler may assign another.
    """

    def __init__(self, op: Operator, index: int, rng: random.Random) -> None:
        self.op = op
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
        special: Special = False,
    ) -> torch.Tensor:
        """Values that are uniform from `low` to `high`, as far as the dtype holds them.

        Some tensors repeat along an axis, and so can be passed with a stride of 0. With `special`,
        some hold zeros of both signs, infinities, NaN and, unless it is "mild", the extremes of the
        dtype.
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
            odd = odd[:5] if special == "mild" else odd
            for _ in range(self.integer(1, 1 if special == "mild" else 8)):
                tensor.view(-1)[self.integer(0, tensor.numel() - 1)] = self.choice(*odd)
        return tensor.expand(list(shape)).contiguous()

    def indices(
        self, shape: Sequence[int], bound: int, dtype: torch.dtype | None = None
    ) -> torch.Tensor:
        """Integers from 0 to `bound` - 1, as int64 or int32 unless a dtype is given."""
        return self.tensor(shape, 0, bound - 1, dtype or self.choice(torch.int64, torch.int32))

    def named(self, **values: Any) -> Sample:
        """These arguments, and the defaults of the others."""
        return tuple(values.get(param.name, default_of(param)) for param in self.op.inputs)


def drawn(d: Draw, special: Special | None = None, **given: Any) -> Sample:
    """A call that follows from the parameters, but for those given. ATen may yet refuse it.

    The first tensor that is given sets the shape. A formula may overflow where one of its steps
    does, so unless `special` says otherwise, only a formula of one tensor gets extreme values.
    """
    op = d.op
    operands = [param for param in op.inputs if param.form == "elements"]
    is_listed = any(param.kind == "tensor_list" for param in operands)
    count = d.integer(1, 2 if d.large else _LIST_LENGTH) if is_listed else 1
    shapes = [list(value.shape) for value in given.values() if torch.is_tensor(value)][:1]
    shapes = shapes or [d.shape(op.min_rank) for _ in range(count)]
    is_mixed = bool(op.promotion and op.outputs) and not is_listed and d.chance(0.3)
    dtypes = {param.name: d.any_dtype() if is_mixed else d.dtype for param in operands}
    for param in op.inputs:
        if param.dtypes and (param.is_tensor or param.kind == "dtype"):
            own = [getattr(torch, name) for name in param.dtypes]
            dtypes[param.name] = d.dtype if d.dtype in own and d.flag() else d.choice(*own)
    casts = {p.name: dtypes.get(p.name, d.any_dtype()) for p in op.inputs if p.kind == "dtype"}
    casts = {name: t for name, t in casts.items() if not op.param(name).optional or d.chance(0.3)}
    if special is None:
        special = (op.engine == "stream" and len(operands) == 1) or "mild"

    def tensor(param: Param, shape: list[int]) -> torch.Tensor:
        dtype, centre, reach = dtypes[param.name], 0, d.choice(1, 4, 12, 99)
        if casts:  # Within what every dtype holds, and so that a cast to a float changes nothing.
            x, cast = d.tensor(shape, -4, 4, dtype), next(iter(casts.values()))
            return x.to(cast).to(dtype) if cast.is_floating_point else x
        if op.engine != "stream" and dtype.is_floating_point:
            centre = d.choice(0, 0, 0, 3, -100)  # Where sums of squares cancel.
        elif not dtype.is_floating_point:
            reach = 2 if param.dtypes else d.choice(9, 99, 99 if op.promotion else 2**62)
        # An integer of rank 0 promotes nothing, so it must fit the others.
        low = 0 if not shape and torch.uint8 in dtypes.values() else centre - reach
        return d.tensor(shape, low, centre + reach, dtype, special=not is_mixed and special)

    def value(param: Param) -> Any:
        if param.kind == "dtype" or (param.optional and param.kind != "int_array" and d.flag()):
            return casts.get(param.name)
        if param.form == "elements" and param.kind == "tensor_list":
            return [tensor(param, shape) for shape in shapes]
        if param.form == "elements":
            is_whole = param is operands[0] and (d.large or not op.outputs or len(operands) == 1)
            return tensor(param, shapes[0] if is_whole else d.broadcast(shapes[0]))
        if param.kind == "tensor":
            sizes = [count] if param.form == "one_per_position" else d.choice([], [1])
            return d.tensor(sizes, dtype=dtypes.get(param.name, d.dtype))
        if param.name in ("dim", "dims"):
            return (d.axis if param.kind == "int" else d.axes)(len(shapes[0]))
        if param.kind in ("bool", "string"):
            return d.choice(*param.choices) if param.choices else d.flag()
        if param.kind in ("scalar", "double", "int", "scalar_list"):
            numbers = [_number(d, param, list(dtypes.values())) for _ in shapes]
            return numbers if param.kind == "scalar_list" else numbers[0]
        raise LookupError(f"{op.name} needs a row in opsnn._check.table that draws {param.name}")

    return tuple(given[p.name] if p.name in given else value(p) for p in op.inputs)


def _number(d: Draw, param: Param, dtypes: Sequence[torch.dtype]) -> Any:
    low, high = param.limits or (-math.inf, math.inf)
    has_floats = any(dtype.is_floating_point for dtype in dtypes)
    options: list[Any] = [d.integer(0, 9 if param.operand else 3), default_of(param)]
    if param.kind != "int" and (has_floats or param.operand or param.kind == "double"):
        options += [0.5, *(d.number(max(low, -2), min(high, max(low, 0) + 2)) for _ in range(3))]
    if param.rounded:
        options += [True, d.number(0, 9), -math.inf if has_floats else 99]
    if all(dtype == torch.bool for dtype in dtypes):
        options += [True, True]
    numbers = [x for x in options if isinstance(x, int | float) and low <= x <= high]
    return d.choice(*numbers or [low])
