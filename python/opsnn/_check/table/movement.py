"""Copies, gathers, scatters and generated values."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opsnn import _aten, _definitions, ops
from opsnn._check.draw import FLOATS, INTEGERS, Draw, Sample
from opsnn._check.oracle import converted
from opsnn._check.rows import Arguments, ones, refuse, row

_COMPUTED = (*FLOATS, *INTEGERS, torch.bool)  # PyTorch only stores the wider unsigned types.
_HUGE = 2**63 - 1


def any_values(d: Draw, shape: list[int]) -> Tensor:
    if d.dtype not in _COMPUTED:
        d.dtype = d.choice(*_COMPUTED)
    return d.tensor(shape, -100, 100, special=True)


def _convertible(d: Draw, shape: list[int], dtype: torch.dtype) -> Tensor:
    """A source for `dtype`. Floats outside an integer's range have no defined result in PyTorch."""
    source = d.choice(dtype, *_COMPUTED, *FLOATS)
    if source.is_floating_point and not dtype.is_floating_point:
        return d.tensor(shape, 0, 120, source)
    return d.tensor(shape, -70000, 70000, source, special=True)


def resized(shape: list[int], dim: int, size: int) -> list[int]:
    changed = list(shape)
    if changed:
        changed[dim] = size
    return changed


def index_of(*values: Any) -> Tensor:
    return torch.tensor(values)


def outside(name: str, bound: int, value: int, position: str) -> str:
    return rf"{name}: expected .* below {bound}, given {value} at position \[{position}\]"


@row("Cast", oracle=lambda a: converted(a.x, a.dtype), native=True)
def _cast(d: Draw) -> Sample:
    dtype = d.choice(*_COMPUTED, *FLOATS)
    return _convertible(d, d.shape(), dtype), dtype


@row("InplaceCopy", oracle=lambda a: a.twin(src=converted(a.src, a.dst.dtype)), native=True)
def _copy(d: Draw) -> Sample:
    shape = d.shape()
    return d.tensor(shape), _convertible(d, d.broadcast(shape), d.dtype)


def _copy_each(a: Arguments) -> Any:
    return a.twin(src=[converted(x, to.dtype) for x, to in zip(a.src, a.dst, strict=True)])


@row("ForeachCopy", oracle=_copy_each, native=True)
def _foreach_copy(d: Draw) -> Sample:
    shapes = [d.shape() for _ in range(d.integer(1, 3 if d.large else 9))]
    return [_convertible(d, s, d.dtype) for s in shapes], [d.tensor(s) for s in shapes]


@row("Cat", native=True)
def _cat(d: Draw) -> Sample:
    shape = d.shape(1)
    dim = d.axis(len(shape))
    sizes = [shape[dim], *(d.integer(0, min(shape[dim], 40)) for _ in range(d.integer(0, 4)))]
    xs = [any_values(d, resized(shape, dim, size)) for size in sizes]
    if d.chance(0.2):
        xs.insert(d.integer(0, len(xs)), any_values(d, [0]))
    if d.chance(0.3):
        xs.append(d.tensor(resized(shape, dim, 1), dtype=d.choice(*INTEGERS)))
    return xs, dim


@row("Stack", native=True)
def _stack(d: Draw) -> Sample:
    shape = d.shape()
    return [any_values(d, shape) for _ in range(d.integer(1, 4))], d.axis(len(shape) + 1)


@row("Permute", native=True)
def _permute(d: Draw) -> Sample:
    shape = d.shape() if d.flag() else [d.integer(1, 3), d.integer(2, 150), d.integer(2, 150)]
    return any_values(d, shape), d.axes(len(shape), len(shape)) if shape else []


@row("Slice", native=True)
def _slice(d: Draw) -> Sample:
    shape = d.shape(1)
    dim = d.axis(len(shape))
    size = shape[dim]
    start = d.choice(0, 1, -_HUGE, d.integer(-size - 2, size))
    end = d.choice(size, -1, _HUGE, d.integer(-size, size + 2))
    return any_values(d, shape), dim, start, end, d.choice(1, 1, 2, 3, 1000)


@row("Repeat", native=True)
def _repeat(d: Draw) -> Sample:
    shape = d.shape(0, 4)
    repeats = [d.choice(1, 1, 2) for _ in range(len(shape) + d.integer(0, 2))]
    if repeats and not d.large:
        repeats[d.axis(len(repeats))] = d.choice(0, 3, 5, 33)
    return any_values(d, shape), repeats


@row("RepeatInterleaveIntWithDim", native=True)
def _repeat_interleave(d: Draw) -> Sample:
    shape = d.shape(1)
    dim, repeats = d.axis(len(shape)), 2 if d.large else d.choice(0, 1, 2, 2, 3, 8, 35)
    return any_values(d, shape), repeats, dim, shape[dim] * repeats


@row("Roll", native=True)
def _roll(d: Draw) -> Sample:
    shape = d.shape()
    dims = [d.axis(len(shape)) for _ in range(d.integer(0, 3) if shape else 0)]
    return any_values(d, shape), [d.integer(-5000, 5000) for _ in dims or [0]], dims


@row("ConstantPadNd", native=True)
def _constant_pad(d: Draw) -> Sample:
    shape = d.shape()
    pad: list[int] = []
    for size in shape[::-1][: d.integer(0, min(len(shape), 3))]:
        before = d.integer(-min(size, 2), 3)
        pad += [before, d.integer(-min(size + min(before, 0), 2), 3)]
    x = any_values(d, shape)
    return x, pad, d.choice(0, 7, d.number() if x.is_floating_point() else 1)


@row("Tril Triu", native=True)
def _triangle(d: Draw) -> Sample:
    shape = d.shape(2)
    return any_values(d, shape), d.choice(0, 1, -1, d.integer(-shape[-2] - 1, shape[-1] + 1))


@row("InplaceIndexFillTensor IndexFillTensor", native=True)
def _index_fill(d: Draw) -> Sample:
    shape = d.shape()
    dim = d.axis(len(shape))
    size = shape[dim] if shape else 1
    index = [d.integer(-size, size - 1) for _ in range(d.integer(0, min(2 * size, 60)))]
    return any_values(d, shape), dim, index, d.choice(0, 1, 9)


def slice_picks(d: Draw, shape: list[int], dim: int) -> Tensor:
    """An index of rank 1, with repeats, or now and then of rank 0."""
    if not shape:
        return d.indices(d.choice([], [1]), 1)
    count = [shape[dim] if d.large else d.integer(0, 2 * shape[dim])]
    return d.indices([] if shape[dim] and d.chance(0.1) else count, shape[dim])


@row("IndexSelect", native=True)
def _index_select(d: Draw) -> Sample:
    shape = d.shape()
    dim = d.axis(len(shape))
    return any_values(d, shape), dim, slice_picks(d, shape, dim)


def _select_by_any_rank(a: Arguments) -> Tensor:
    selected = torch.index_select(a.x, a.dim, a.index.flatten())
    return selected.unflatten(a.dim, a.index.shape) if a.index.dim() > 1 else selected


@row("GatherV2", oracle=_select_by_any_rank, native=True)
def _gather_v2(d: Draw) -> Sample:
    x, dim, index = _index_select(d)
    if x.dim() and x.shape[dim] and d.flag():
        index = d.indices([d.integer(1, 3), d.integer(1, 3)], x.shape[dim])
    return x, dim, index


def element_picks(d: Draw, shape: list[int], dim: int) -> Tensor:
    """An index for each element, or one for each row, which then repeats along the other axes."""
    if not shape:
        return d.indices([], 1)
    within = [size if d.chance(0.8) else d.integer(min(size, 1), size) for size in shape]
    within[dim] = shape[dim] if d.large else d.integer(0, 3 * shape[dim])
    drawn = within if d.chance(0.7) else resized([1] * len(shape), dim, within[dim])
    return d.indices(drawn, d.choice(shape[dim], min(shape[dim], 3))).expand(within).contiguous()


@row("Gather", native=True)
def _gather(d: Draw) -> Sample:
    shape = d.shape()
    dim = d.axis(len(shape))
    return any_values(d, shape), dim, element_picks(d, shape, dim)


# A running sum of n terms is off by about sqrt(n) roundings, and these have up to 100,000.
row("ScatterAdd EmbeddingDenseBackward", scale="absolute", ulps=16)


@row("ScatterAdd")
def _scatter_add(d: Draw) -> Sample:
    shape = d.shape()
    dim = d.axis(len(shape))
    index = element_picks(d, shape, dim)
    src = d.tensor([size + d.chance(0.2) for size in index.shape], -100, 100)
    return d.tensor(shape, -100, 100), dim, index, src


def _index_copy_in_order(a: Arguments) -> Any:
    """PyTorch leaves open which of equal indices wins, so give it only the last of each."""
    last = {value: k for k, value in enumerate(a.index.flatten().tolist())}
    kept = a.src.index_select(a.dim, index_of(*last.values()).long())
    return a.twin(index=index_of(*last).long(), src=kept)


@row("IndexCopy", oracle=_index_copy_in_order, native=True)
def _index_copy(d: Draw) -> Sample:
    x, dim, index = _index_select(d)
    return x, dim, index, any_values(d, resized(list(x.shape), dim, index.numel()))


def _picked(x: Tensor, indices: list[Tensor]) -> Any:
    return _aten.bind(_definitions.find("Index"), (x, indices))()


def _index_any_dtype(a: Arguments) -> Any:
    return a.twin() if a.x.dtype in _COMPUTED else a.twin(x=a.x.long()).to(a.x.dtype)


@row("Index", oracle=_index_any_dtype, native=True)
def _subscripted(d: Draw) -> Sample:
    shape = d.shape(1, empty=False)
    count = d.integer(1, len(shape))
    indexed = {d.integer(0, count - 1), *(axis for axis in range(count) if d.chance(0.6))}
    lanes = math.prod(size for axis, size in enumerate(shape) if axis not in indexed)
    picks = [d.integer(1, 4) for _ in range(d.integer(0, 3))]
    if d.large:
        picks = [2, 1 + 70_000 // lanes]
    elif len(picks) > 1 and d.chance(0.1):
        picks[0] = 0

    def index(axis: int) -> Tensor:
        if axis not in indexed:
            return d.tensor([0], dtype=d.any_dtype())
        own = picks if axis == min(indexed) else d.broadcast(picks)
        return d.tensor(own, -shape[axis], shape[axis] - 1, d.choice(torch.int64, torch.int32))

    return any_values(d, shape), [index(axis) for axis in range(count)]


def _picks_nothing(x: Tensor, indices: list[Tensor]) -> bool:
    """Whether an index of shape [0] is an empty one, to IndexPutImpl, and skips no axis."""
    whole = torch.int32, torch.int64
    others = [each for each in indices if each.shape != (0,)]
    return all(each.dtype in whole and each.shape[-1:] <= (1,) for each in others) and any(
        each.shape == (0,) and each.dtype in whole and (each.dtype != x.dtype or k == len(indices))
        for k, each in enumerate(indices, 1)
    )


def _put_in_order(a: Arguments) -> Any:
    """PyTorch leaves open which of equal indices wins, so give them all the value of the last."""
    if _picks_nothing(a.x, a.indices):
        return a.x
    if a.accumulate:
        return a.twin()
    places = _picked(torch.arange(a.x.numel()).view(a.x.shape), a.indices)
    turns = torch.arange(places.numel())
    last = torch.zeros(a.x.numel()).long().scatter_reduce(0, places.flatten(), turns, "amax")
    return a.twin(values=a.values["values"].expand(places.shape).flatten()[last[places]])


@row("IndexPutImpl", oracle=_put_in_order, scale="absolute", ulps=16)
def _index_put(d: Draw) -> Sample:
    x, indices = _subscripted(d)
    values = d.tensor(d.broadcast(_picked(x, indices).shape), -100, 100)
    if d.chance(0.3):
        axis = d.integer(0, x.dim() - 1)
        mask = d.tensor(x.shape[axis : d.integer(axis + 1, x.dim())], dtype=torch.bool)
        indices = [*[d.tensor([0])] * axis, mask]
        if len(indices) + mask.dim() <= x.dim() and d.flag():
            size = x.shape[axis + mask.dim()]
            indices.append(d.indices(d.choice([], [2, 1], [int(mask.sum()) or 1]), size))
        values = d.tensor(d.broadcast(_picked(x, indices).shape), -100, 100)
    x = d.tensor(x.shape, -100, 100)
    return x, indices, d.tensor([]) if _picks_nothing(x, indices) else values, d.flag(), d.flag()


def _tokens(d: Draw) -> tuple[Tensor, int, int]:
    """Indices, and the rows and width of their table."""
    if d.large:
        rows, width = d.choice(2, 300, 70000), d.choice(3, 40)
        return d.indices([3, d.integer(300, 900)], rows), rows, width if rows > 300 else 1100
    rows = d.size()
    return d.indices([d.integer(0, 6) for _ in range(d.integer(0, 3))], rows), rows, d.size()


@row("Embedding", native=True)
def _embedding(d: Draw) -> Sample:
    indices, rows, width = _tokens(d)
    return any_values(d, [rows, width]), indices[..., :100] if d.large else indices


@row("EmbeddingDenseBackward")
def _embedding_backward(d: Draw) -> Sample:
    indices, rows, width = _tokens(d)
    if d.large:
        indices, width = (indices[..., :40], width) if rows <= 300 else (indices, 3)
    padding = d.choice(-1, 0, d.integer(0, rows - 1))
    return d.tensor([*indices.shape, width]), indices, rows, padding, d.flag()


@row("Arange", scale=lambda a: a.start, ulps=1)
def _arange(d: Draw) -> Sample:
    count = d.shape(1, 1)[0]
    if d.flag():
        start, step = d.choice(0, -9, 2**40), d.choice(1, 3, -2)
        return start, start + count * step + (step // 2 if count else 0), step
    first, stride = d.number(-50, 50), d.choice(0.1, -0.25, d.number())
    stride /= 8 if d.large else 1  # So that float16 holds the end.
    return first, first + max(count - 0.5, 0) * stride, stride


def _follows(shares: Tensor, rounding: float) -> bool:
    """Whether values of a distribution function are uniform, by Kolmogorov's test at p < 1e-7."""
    count = shares.numel()
    distance = shares.flatten().sort().values - (torch.arange(count) + 0.5) / count
    return not count or bool(distance.abs().max() < 3 / math.sqrt(count) + rounding)


def _drawn_again(name: str, x: Tensor, *arguments: Any) -> Tensor:
    """What a dense tensor of one axis gets."""
    again = torch.empty(x.numel(), dtype=x.dtype)
    getattr(ops, name)(again, *arguments)
    return again.view(x.shape)


def _check_uniform(result: Tensor, x: Tensor, low: float, high: float, *stream: int) -> None:
    values = result.double()
    assert ((values >= low) & (values < high)).all(), "a value is out of range"
    assert _follows((values - low) / (high - low), 4 * torch.finfo(x.dtype).eps)
    assert torch.equal(result, _drawn_again("InplaceUniform", x, low, high, *stream))


def _check_normal(result: Tensor, x: Tensor, mean: float, std: float, *stream: int) -> None:
    assert _follows(torch.special.ndtr((result.double() - mean) / std), torch.finfo(x.dtype).eps)
    assert torch.equal(result, _drawn_again("InplaceNormal", x, mean, std, *stream))


@row("InplaceUniform", oracle=None, check=_check_uniform)
@row("InplaceNormal", oracle=None, check=_check_normal)
def _random(d: Draw) -> Sample:
    first, second = d.choice((0.0, 1.0), (d.number(-1, 0), d.number(1, 3)))
    return d.tensor(d.shape()), first, second, d.integer(-_HUGE, _HUGE), d.integer(0, 1000)


def _bits_of(mask: Tensor) -> Tensor:
    return torch.from_numpy(np.unpackbits(mask.numpy().ravel(), bitorder="little"))


def _mask_bytes(shape: list[int]) -> int:
    return -(-math.prod(shape) // 128) * 16


def _check_mask(result: Tensor, shape: list[int], p: float, *stream: int) -> None:
    bits, count = _bits_of(result), math.prod(shape)
    assert result.numel() == _mask_bytes(shape)
    assert not bits[count:].any(), "a bit after the last element is set"
    spread = 6 * math.sqrt(count * p * (1 - p)) + (0 < p < 1)
    assert abs(int(bits.sum()) - count * (1 - p)) <= spread
    assert np.array_equal(result, ops.DropoutGenMask([count], p, *stream))


@row("DropoutGenMask", oracle=None, check=_check_mask)
def _dropout_mask(d: Draw) -> Sample:
    return d.shape(), d.choice(0.0, 1.0, 0.1, d.number(0, 1)), d.integer(0, _HUGE), d.integer(0, 99)


def _check_kept(result: Tensor, seed: Tensor, shape: list[int], p: float) -> None:
    count = math.prod(shape)
    assert list(result.shape) == shape and result.dtype == torch.bool
    spread = 6 * math.sqrt(count * p * (1 - p)) + (0 < p < 1)
    assert abs(int(result.sum()) - count * (1 - p)) <= spread
    assert np.array_equal(result.flatten(), ops.KeepMask(seed, [count + 5000], p)[:count])


@row("KeepMask", oracle=None, check=_check_kept)
def _keep_mask(d: Draw) -> Sample:
    seed = d.tensor(d.choice([], [1]), -_HUGE, _HUGE, torch.int64)
    return seed, d.shape(), d.choice(0.0, 1.0, 0.1, 0.002, 0.998, d.number(0, 1))


def _dropout(a: Arguments) -> Any:
    kept = _bits_of(a.mask)[: a.x.numel()].view(a.x.shape)
    return a.x * (kept * (1 / (1 - a.p) if a.p < 1 else 0.0))


@row("DropoutDoMask", oracle=_dropout, ulps=1)
def _dropout_apply(d: Draw) -> Sample:
    shape = d.shape()
    mask = d.tensor([_mask_bytes(shape)], 0, 255, torch.uint8)
    return d.tensor(shape, special=True), mask, d.choice(0.0, 1.0, 0.1, d.number(0, 1))


refuse("Cast", "out: expected dtype float16", ones(2), torch.float16, out=ones(2))
refuse("Cast", "out: expected shape", ones(2, 3), torch.float32, out=ones(3, 2))
refuse("InplaceCopy", "src: expected a shape that broadcasts", ones(2, 3), ones(2))
refuse("ForeachCopy", "dst: expected a list of length 2", [ones(2), ones(2)], [ones(2)])
refuse("ForeachCopy", r"dst\[1\]: expected shape \[3\]", [ones(2), ones(3)], [ones(2), ones(2)])
refuse("Cat", "xs: expected a length of at least 1", [], 0)
refuse("Cat", "dim: expected an axis from -2 to 1", [ones(2, 3)], 2)
refuse("Cat", r"xs\[1\]: expected shape \[4, 3\]", [ones(2, 3), ones(4, 2)], 0)
refuse("Cat", r"xs\[0\]: expected a rank of at least 1", [ones(), ones()], 0)
refuse("Stack", "dim: expected an axis from -2 to 1", [ones(2)], 2)
refuse("Stack", r"xs\[1\]: expected shape \[2\]", [ones(2), ones(3)], 0)
refuse("Permute", "dims: expected each axis once", ones(2, 3), [1, -1])
refuse("Permute", "dims: expected a length of 2", ones(2, 3), [0])
refuse("Permute", "dims: expected an axis from -2 to 1", ones(2, 3), [0, 2])
refuse("Slice", "step: expected at least 1, given 0", ones(4), 0, 0, 4, 0)
refuse("Slice", "x: expected rank", ones(), 0, 0, 1, 1)
refuse("Repeat", "repeats: expected a length of 2 to 8", ones(2, 3), [2])
refuse("Repeat", "repeats: expected values of at least 0", ones(2), [-1])
refuse("Repeat", "repeats: expected a size that fits 64 bits", ones(4), [2**62])
refuse("RepeatInterleaveIntWithDim", "outputSize: expected 6, given 5", ones(3), 2, 0, 5)
refuse("RepeatInterleaveIntWithDim", "repeats: expected at least 0", ones(3), -1, 0, 0)
refuse("Roll", "shifts: expected a length of 1", ones(2, 3), [1, 1], [])
refuse("Roll", "dims: expected an axis from -2 to 1", ones(2, 3), [1], [2])
refuse("ConstantPadNd", "pad: expected pairs", ones(2, 3), [1, 1, 1])
refuse("ConstantPadNd", "pad: expected a length of 0 to 2", ones(2), [1, 1, 1, 1])
refuse("ConstantPadNd", "pad: expected to crop no more", ones(3), [-2, -2])
refuse("Tril Triu", "x: expected rank", ones(3))
_FILLS = "InplaceIndexFillTensor IndexFillTensor"
refuse(_FILLS, outside("index", 3, -4, "1"), ones(3), 0, [0, -4], 5)
_LOOKUPS = "IndexSelect GatherV2"
refuse(_LOOKUPS, outside("index", 3, 3, "2"), ones(3, 2), 0, index_of(0, 1, 3))
refuse(_LOOKUPS, outside("index", 2, -1, "0"), ones(3, 2), 1, index_of(-1).int())
refuse(_LOOKUPS, outside("index", 0, 0, "0"), ones(0, 2), 0, index_of(0))
refuse(_LOOKUPS, "index: expected dtype int32 or int64", ones(3), 0, ones(1))
refuse(_LOOKUPS, "dim: expected an axis from -1 to 0", ones(3), 1, index_of(0))
refuse("IndexSelect", "index: expected rank 0 to 1", ones(3), 0, index_of([0]))
refuse("Gather", outside("index", 3, 7, "1, 0"), ones(2, 3), 1, index_of([0, 1], [7, 9]))
refuse("Gather", "index: expected a shape within", ones(2, 3), 1, index_of([0], [0], [0]))
refuse("Gather", "index: expected a shape within", ones(2, 3), 1, index_of(0))
refuse("ScatterAdd", outside("index", 3, 3, "1"), ones(3), 0, index_of(0, 3), ones(2))
refuse("ScatterAdd", "index: expected .* within .* like src", ones(3), 0, index_of(0, 1), ones(1))
refuse("ScatterAdd", "src: expected dtype float32", ones(3), 0, index_of(0), ones(1).double())
refuse("InplaceIndexCopy", outside("index", 3, 3, "1"), ones(3), 0, index_of(0, 3), 2 * ones(2))
refuse("InplaceIndexCopy", r"src: expected shape \[1, 2\]", ones(3, 2), 0, index_of(0), ones(2, 2))
refuse("InplaceIndexCopy", "src: expected dtype float32", ones(3), 0, index_of(0), ones(1).half())
_SKIP = ones(0)
for _name, _rest in ("Index", ()), ("IndexPutImpl", (2 * ones(),)):
    for _pattern, _x, _indices in [
        (outside(r"indices\[1\]", 2, 2, "1"), ones(3, 2), [index_of(0, -3), index_of(-2, 2)]),
        (outside(r"indices\[1\]", 2, -3, "0, 0"), ones(3, 2), [_SKIP, index_of([-3]).int()]),
        (outside(r"indices\[0\]", 3, -_HUGE, "1"), ones(3, 2), [index_of(0, -_HUGE)]),
        (outside(r"indices\[0\]", 0, 0, "0"), ones(0, 2), [index_of(0)]),
        (r"indices\[0\]: expected dtype int32 or int64", ones(2), [ones(2)]),
        (r"indices\[0\]: expected shape \[2\] for a mask", ones(2), [ones(3).bool()]),
        (
            "indices: expected a list for at most 2 axes",
            ones(2, 2),
            [ones(2, 2).bool(), index_of(0)],
        ),
        (r"indices\[1\]: .* with \[2\], given \[3\]", ones(2, 3), [index_of(0, 1), ones(3).bool()]),
        (r"indices\[1\]: expected .* with \[2\]", ones(3, 3), [index_of(0, 1), index_of(0, 1, 2)]),
        ("indices: expected a length of 1", ones(3), [index_of(0), index_of(0)]),
        ("indices: expected a result of rank at most 8", ones(3, 3), [ones(*[1] * 8).int()]),
        ("x: expected rank", ones(), [index_of(0)]),
    ]:
        refuse(_name, _pattern, _x, _indices, *_rest)
refuse(
    "IndexPutImpl", outside(r"indices\[0\]", 3, 3, "1"), ones(3), [index_of(0, 3)], ones(2), True
)
refuse("IndexPutImpl", "values: expected a shape that broadcasts", ones(3), [index_of(0)], ones(2))
refuse("IndexPutImpl", "values: expected dtype float32", ones(3), [index_of(0)], ones(1).half())
refuse("Embedding", outside("indices", 3, 5, "1, 0"), ones(3, 2), index_of([0], [5]))
refuse("Embedding", "table: expected rank 2", ones(3), index_of(0))
refuse("EmbeddingDenseBackward", outside("indices", 3, 3, "1"), ones(2, 4), index_of(0, 3), 3)
refuse("EmbeddingDenseBackward", r"dy: expected shape \[3, 4\]", ones(2, 4), index_of(0, 1, 2), 3)
refuse("EmbeddingDenseBackward", "paddingIdx: expected -1 to 2", ones(1, 4), index_of(0), 3, 3)
refuse("Arange", "step: expected one that leads from 0 to 5, given 0", 0, 5, 0)
refuse("Arange", "step: expected one that leads", 0.5, 5, -1)
refuse("Arange", "step: expected one that gives at most", 0, 1, 1e-300)
refuse("Arange", "end: expected a finite number", 0, math.inf)
refuse("InplaceUniform", "to: expected at least from", ones(2), 1.0, 0.0)
refuse("InplaceUniform", "from, to: expected .* fit float16", ones(2).half(), 0.0, 1e5)
refuse("DropoutGenMask", "shape: expected values of at least 0", [-4], 0.5)
refuse("KeepMask", "seed: expected a shape of 1 element", index_of(1, 2), [4], 0.5)
refuse("KeepMask", "seed: expected dtype int64", ones(1), [4], 0.5)
refuse("KeepMask", "shape: expected values of at least 0", index_of(1), [-4], 0.5)
refuse("DropoutDoMask", "mask: expected a shape of 32 elements", ones(129), ones(16).byte(), 0.5)
refuse("DropoutDoMask", "mask: expected dtype uint8", ones(4), ones(16), 0.5)
