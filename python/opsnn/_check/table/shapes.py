"""Views that are copied, paddings and their gradients, fills and evenly spaced values."""

import math
from typing import Any

import torch
from torch import Tensor

from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import Arguments, ones, refuse, row
from opsnn._check.table.movement import any_values, resized

_HUGE = 2**63 - 1
_PADS = " ".join(f"{mode}Pad{axes}d" for mode in ("Reflection", "Replication") for axes in "123")


@row("Expand", native=True)
def _expand(d: Draw) -> Sample:
    shape = d.shape()
    x = any_values(d, d.broadcast(shape))
    kept = range(len(shape) - x.dim(), len(shape))
    return x, [-1 if axis in kept and d.chance(0.2) else size for axis, size in enumerate(shape)]


@row("Flip", native=True)
def _flip(d: Draw) -> Sample:
    shape = d.shape()
    return any_values(d, shape), d.axes(len(shape))


def _slice_of(d: Draw, size: int) -> tuple[int, int, int]:
    low = d.choice(0, 1, -_HUGE, d.integer(-size - 2, size))
    high = d.choice(size, -1, _HUGE, d.integer(-size, size + 2))
    step = d.choice(1, 1, 2, 3, 1000, -1, -1, -2)
    return (low, high, step) if step > 0 else (high, low, step)


def _as_in_numpy(x: Tensor, subscripts: Any) -> Tensor:
    numbers = torch.arange(x.numel()).view(x.shape).numpy()[tuple(subscripts)]
    return x.flatten()[torch.tensor(numbers.copy())]


def _slice_each(a: Arguments) -> Tensor:
    subscripts = [slice(None)] * a.x.dim()
    for axis, *bounds in zip(a.axes, a.starts, a.ends, a.steps, strict=True):
        subscripts[axis] = slice(*bounds)
    return _as_in_numpy(a.x, subscripts)


@row("SliceV2", oracle=_slice_each, native=True)
def _slices(d: Draw) -> Sample:
    shape = d.shape(1)
    axes = d.axes(len(shape), 1)
    starts, ends, steps = map(list, zip(*(_slice_of(d, shape[k]) for k in axes), strict=True))
    return any_values(d, shape), starts, ends, axes, steps


def _strided_slice(a: Arguments) -> Tensor:
    def subscript(bit: int, start: int, end: int, step: int) -> Any:
        if (a.ellipsisMask | a.newAxisMask) & bit:
            return ... if a.ellipsisMask & bit else None
        if a.shrinkAxisMask & bit:
            return start
        return slice(None if a.beginMask & bit else start, None if a.endMask & bit else end, step)

    entries = enumerate(zip(a.starts, a.ends, a.steps, strict=True))
    return _as_in_numpy(a.x, (subscript(1 << k, *entry) for k, entry in entries))


@row("StridedSlice", oracle=_strided_slice, native=True)
def _subscripts(d: Draw) -> Sample:
    shape = d.shape(1)
    front = d.integer(1, len(shape))
    sizes: list[Any] = shape[:front]
    if d.flag():
        sizes += [..., *shape[d.integer(front, len(shape)) :]]
    for _ in range(d.integer(0, 2)):
        sizes.insert(d.integer(0, len(sizes)), None)
    plain = [isinstance(size, int) and size > 0 and d.chance(0.2) for size in sizes]
    entries = [
        (d.integer(-size, size - 1), 0, 1) if is_plain else _slice_of(d, size if known else 1)
        for size, is_plain in zip(sizes, plain, strict=True)
        for known in [isinstance(size, int)]
    ]
    kinds = [size is ... for size in sizes], [size is None for size in sizes], plain
    masks = [sum(flag << k for k, flag in enumerate(flags)) for flags in kinds]
    ends = [d.integer(0, 255) & d.integer(0, 255) for _ in range(2)]
    return any_values(d, shape), *map(list, zip(*entries, strict=True)), *ends, *masks


@row("SplitTensor", native=True)
def _split(d: Draw) -> Sample:
    shape = d.shape(1)
    dim = d.axis(len(shape))
    return any_values(d, shape), d.integer(shape[dim] // 9 + 1, shape[dim] + 2), dim


@row("SplitWithSize", native=True)
def _split_with_sizes(d: Draw) -> Sample:
    shape = d.shape(1)
    dim = d.axis(len(shape))
    cuts = [0, *sorted(d.integer(0, shape[dim]) for _ in range(d.integer(0, 4))), shape[dim]]
    return any_values(d, shape), torch.tensor(cuts).diff().tolist(), dim


@row("ChunkCat", native=True)
def _chunk_cat(d: Draw) -> Sample:
    shape = d.shape(1, 4, empty=False)
    dim = d.integer(0, len(shape) - 1)
    others = [
        [*shape[:dim], *(d.integer(1, 3 if d.large else 9) for _ in range(d.integer(1, 2)))]
        for _ in range(d.integer(0, 3))
    ]
    return [any_values(d, each) for each in (shape, *others)], dim, d.choice(1, 2, 3, 8)


@row("RepeatInterleaveInt", native=True)
def _repeat_elements(d: Draw) -> Sample:
    shape, repeats = d.shape(), 2 if d.large else d.choice(0, 1, 2, 3, 8)
    return any_values(d, shape), repeats, math.prod(shape) * repeats


def _padding(d: Draw) -> tuple[list[int], list[int], list[int]]:
    """A shape, its pads, and the shape that they give."""
    axes = int(d.name.partition("Pad")[2][0])
    shape = d.shape(axes + 1, axes + 2, empty=False)
    pad: list[int] = []
    padded = list(shape)
    for axis in range(-1, -axes - 1, -1):
        size = shape[axis]
        most = min(size - 1 if d.name.startswith("Reflection") else 9, 1 if d.large else 40)
        before = d.integer(-min(size - 1, 3) * d.chance(0.3), most)
        after = d.integer(max(1 - size - before, 1 - size, -3) * d.chance(0.3), most)
        pad += [before, after]
        padded[axis] += before + after
    return shape, pad, padded


def _pad_any_dtype(a: Arguments) -> Any:
    return a.twin(x=a.x.double() if a.x.is_floating_point() else a.x.long()).to(a.x.dtype)


@row(_PADS, oracle=_pad_any_dtype, native=True)
def _pad(d: Draw) -> Sample:
    shape, pad, _ = _padding(d)
    return any_values(d, shape), pad


@row(_PADS.replace("d ", "dBackward ") + "Backward", scale="absolute", ulps=8)
def _pad_gradient(d: Draw) -> Sample:
    shape, pad, padded = _padding(d)
    return d.tensor(padded), d.tensor(shape), pad


@row("UnfoldGrad", scale="absolute", ulps=8)
def _unfold_gradient(d: Draw) -> Sample:
    shape = d.shape(0, 4)
    dim = d.axis(len(shape))
    length = shape[dim] if shape else 1
    size, step = d.integer(min(length, 1), min(length, 3 if d.large else 12)), d.choice(1, 2, 3, 7)
    windows = resized(shape, dim, (length - size) // step + 1)
    return d.tensor([*windows, size], -9, 9), shape, dim, size, step


row("InplaceOne", native=True, sample=lambda d: (d.tensor(d.shape()),))


@row("InplaceFillTensor", native=True)
def _fill(d: Draw) -> Sample:
    return d.tensor(d.shape()), d.tensor([], 0, 100, d.choice(d.dtype, torch.float32, torch.int64))


@row("InplaceFillDiagonal", native=True)
def _fill_diagonal(d: Draw) -> Sample:
    shape = d.shape(2, 2) if d.large or d.chance(0.7) else [d.integer(0, 5)] * d.integer(3, 4)
    return any_values(d, shape), d.choice(0, 1, 9), d.flag()


row("Eye", native=True, sample=lambda d: tuple(d.shape(2, 2)))


@row("Linspace", scale="largest", ulps=1)
def _linspace(d: Draw) -> Sample:
    start, end = (d.choice(0, 1, -7, d.number(-900, 900)) for _ in range(2))
    return start, end, d.shape(1, 1)[0]


@row("LogSpace", ulps=1)
def _logspace(d: Draw) -> Sample:
    start, end = (d.choice(0, 1, d.number(-4, 4)) for _ in range(2))
    return start, end, d.shape(1, 1)[0], d.choice(10.0, 2.0, 0.5, d.number(0.1, 9))


@row("Range", scale=lambda a: a.start, ulps=1)
def _range(d: Draw) -> Sample:
    start, step = d.choice(0, -9, d.number(-50, 50)), d.choice(0.1, -0.25, d.number(0.01, 0.3))
    return start, start + (d.shape(1, 1)[0] + 0.5) * step, step


refuse("Expand", r"size: expected one that \[2\] broadcasts to", ones(2), [3])
refuse("Expand", "size: expected one that", ones(2), [-1, 2])
refuse("Flip", "dims: expected each axis once", ones(2, 3), [1, -1])
refuse("SliceV2", "steps: expected none of 0", ones(4), [0], [4], [0], [0])
refuse("SliceV2", "ends: expected a length of 1", ones(4), [0], [4, 4], [0], [1])
refuse("SliceV2", "axes: expected an axis from -1 to 0", ones(4), [0], [4], [1], [1])
_TWO_SLICES = ([0, 4], [1, 1], [1, 1])
refuse("StridedSlice", "starts: expected entries for at most 1", ones(4), *_TWO_SLICES)
refuse("StridedSlice", "ellipsisMask: expected at most one", ones(4), *_TWO_SLICES, ellipsisMask=3)
refuse("StridedSlice", "starts: .* below 4, given 4", ones(4, 4), *_TWO_SLICES, shrinkAxisMask=2)
refuse("SplitTensor", "splitSize: expected at least 1", ones(4), 0)
refuse("SplitWithSize", "splitSizes: expected a sum of 4", ones(4), [1, 2])
refuse("SplitWithSize", "splitSizes: expected values of at least 0", ones(4), [5, -1])
refuse("ChunkCat", r"xs\[1\]: expected shape \[2, 3\]", [ones(2, 3), ones(4, 3)], 1, 2)
refuse("ChunkCat", "numChunks: expected at least 1", [ones(2)], 0, 0)
refuse("RepeatInterleaveInt", "outputSize: expected 12, given 6", ones(2, 3), 2, 6)
refuse("ReflectionPad1d", "pad: expected values of .* to 2", ones(2, 3), [3, 0])
refuse("ReflectionPad1d ReplicationPad1d", "pad: expected to leave some", ones(2, 3), [-2, -1])
refuse("ReflectionPad1d ReplicationPad1d", "x: expected rank 2 to 3", ones(3), [1, 1])
refuse("ReflectionPad2d", "pad: expected values of .* to 1", ones(1, 2, 3), [2, 2, 2, 0])
refuse("ReplicationPad2d", "pad: .* an axis of size 0", ones(1, 0, 3), [1, 1, 1, 1])
refuse("ReplicationPad3d", "pad: expected a length of 6", ones(1, 2, 3, 4), [1, 1])
refuse("ReflectionPad1dBackward", r"dy: expected shape \[2, 5\]", ones(2, 4), ones(2, 3), [1, 1])
refuse("UnfoldGrad", r"dy: expected shape \[3, 2\]", ones(2, 2), [4], 0, 2, 1)
refuse("UnfoldGrad", "size: expected 0 to 4", ones(1, 5), [4], 0, 5, 1)
refuse("InplaceFillTensor", "value: expected a shape of 1 element", ones(3), ones(3))
refuse("InplaceFillDiagonal", "x: expected a matrix", ones(2, 2, 3), 5)
refuse("InplaceFillDiagonal", "value: expected a number that fits int8", ones(2, 2).char(), 300)
refuse("Eye", "m: expected at least 0", 2, -1)
refuse("Linspace LogSpace", "steps: expected at least 0", 0, 1, -1)
refuse("Linspace", "end: expected a number that fits float32", 0, 1e300, 3)
refuse("Range", "step: expected one that leads from 0 to 5, given -1", 0, 5, -1)


def _strided(a: Arguments) -> Any:
    return a.x.clone(memory_format=torch.contiguous_format).as_strided(a.shape, a.strides, a.offset)


@row("AsStrided", oracle=_strided, native=True)
def _any_view(d: Draw) -> Sample:
    shape, offset = d.shape(0, 3), d.integer(0, 9)
    strides = [d.integer(0, 3 if d.large else 20) for _ in shape]
    reach = sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True))
    return any_values(d, [offset + reach + d.integer(1, 3)]), shape, strides, offset


refuse("AsStrided", "strides: expected a view within the 6 elements", ones(6), [2, 3], [3, 1], 1)
refuse("AsStrided", "strides: expected values of at least 0", ones(6), [2], [-1], 1)
