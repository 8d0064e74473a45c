"""Scatters, tuples of indices, masks and embedding bags."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn._check.draw import INTEGERS, Draw, Sample
from opsnn._check.rows import Arguments, gradient, ones, refuse, row
from opsnn._check.table.movement import (
    any_values,
    element_picks,
    index_of,
    outside,
    resized,
    slice_picks,
)

_PRODUCT, _MEAN = 2, 5  # Among the reductions.


def _axis_and_shape(d: Draw) -> tuple[list[int], int]:
    shape = d.shape()
    return shape, d.axis(len(shape))


def _signed_indices(d: Draw, shape: list[int], bound: int) -> Tensor:
    return d.tensor(shape, -bound, bound - 1, d.choice(torch.int64, torch.int32))


def _scattered(d: Draw, reduction: int) -> Sample:
    shape, dim = _axis_and_shape(d)
    index = element_picks(d, shape, dim)
    if reduction == _PRODUCT and shape:  # Few factors, so that no product leaves the range.
        index = index.narrow(dim, 0, min(index.shape[dim], 12)).contiguous()
    reach, special = (2, False) if reduction == _PRODUCT else (100, reduction in (0, 3, 4))
    sizes = [size + d.chance(0.2) for size in index.shape]
    x, src = (d.tensor(each, -reach, reach, special=special) for each in (shape, sizes))
    return x, dim, index, src, reduction


def _scatter(a: Arguments) -> Any:
    return a.twin() if a.reduction else torch.scatter(a.x, a.dim, a.index.long(), a.src)


def _scatter_value(a: Arguments) -> Any:
    return a.twin() if a.reduction else torch.scatter(a.x, a.dim, a.index.long(), a.value)


def _scatter_reduce(a: Arguments) -> Any:
    if a.reduce == 0:
        return torch.scatter(a.x, a.dim, a.index.long(), a.src)
    if a.reduce != _MEAN or a.x.is_floating_point():
        return a.twin()
    # ATen would count the terms in the dtype of x, where their number wraps.
    counts = a.twin(x=torch.ones_like(a.x).long(), src=torch.ones_like(a.src).long(), reduce=1)
    return a.twin(reduce=1).long().div(counts, rounding_mode="floor").to(a.x.dtype)


# A running sum of n terms is off by about sqrt(n) roundings, and these have up to 100,000.
_SUMS: dict[str, Any] = {"scale": "absolute", "ulps": 16}
row("Scatter", oracle=_scatter, sample=lambda d: _scattered(d, d.choice(0, 0, 1, 2)), **_SUMS)


@row("ScatterValue", oracle=_scatter_value, **_SUMS)
def _scatter_number(d: Draw) -> Sample:
    x, dim, index, _, reduction = _scattered(d, d.choice(0, 0, 1, 2))
    return x, dim, index, d.choice(0, 1, 3, -0.75 if x.is_floating_point() else 2), reduction


@row("ScatterReduce", oracle=_scatter_reduce, **_SUMS)
def _scatter_with_reduction(d: Draw) -> Sample:
    return *_scattered(d, d.integer(0, _MEAN - (d.dtype == torch.bool))), d.flag()


@row("IndexAdd IndexAddV2", **_SUMS)
def _index_add(d: Draw) -> Sample:
    shape, dim = _axis_and_shape(d)
    index = slice_picks(d, shape, dim)
    x, src = (d.tensor(each, -100, 100) for each in (shape, resized(shape, dim, index.numel())))
    return x, dim, index, src, d.choice(1, 1, 3, d.number() if x.is_floating_point() else 0)


@row("IndexFill", native=True)
def _index_fill(d: Draw) -> Sample:
    shape, dim = _axis_and_shape(d)
    count = list(slice_picks(d, shape, dim).shape)
    index = _signed_indices(d, count, shape[dim] if shape else 1)
    return any_values(d, shape), dim, index, d.choice(0, 1, 9)


def _element_numbers(d: Draw) -> tuple[list[int], Tensor]:
    shape = d.shape(empty=False)
    return shape, _signed_indices(d, d.shape(), math.prod(shape))


@row("Take", native=True)
def _take(d: Draw) -> Sample:
    shape, index = _element_numbers(d)
    return any_values(d, shape), index


def _put_in_order(a: Arguments) -> Any:
    """PyTorch leaves open which of equal indices wins, except in scatter."""
    if a.accumulate:
        return a.twin()
    places = a.index.flatten().long() % max(a.x.numel(), 1)
    return a.x.flatten().scatter(0, places, a.source.flatten()).view(a.x.shape)


@row("InplacePut", oracle=_put_in_order, **_SUMS)
def _put(d: Draw) -> Sample:
    shape, index = _element_numbers(d)
    source = d.tensor(d.choice(index.shape, index.shape[::-1], [index.numel()]), -100, 100)
    return d.tensor(shape, -100, 100), index, source, d.flag()


@row("InplaceMaskedScatter", native=True)
def _masked_scatter(d: Draw) -> Sample:
    shape = d.shape()
    mask = d.tensor(d.broadcast(shape), dtype=torch.bool)
    needed = int(mask.expand(shape).sum())
    x = any_values(d, shape)
    source = any_values(d, d.choice(shape, [needed], [3, needed // 3 + 1]))
    return x, mask if d.flag() else mask.byte(), source


@row("InplaceMaskedFillTensor", native=True)
def _masked_fill(d: Draw) -> Sample:
    shape = d.shape()
    mask = d.tensor(d.broadcast(shape), dtype=torch.bool)
    value = d.tensor([], 0, 100, d.choice(d.dtype, torch.float32, torch.int64))
    return any_values(d, shape), mask if d.flag() else mask.byte(), value


def _select_dropping_rank_0(a: Arguments) -> Any:
    return a.x[(slice(None),) * (a.dim % a.x.dim()) + (a.index.long(),)]


@row("GatherV3", oracle=_select_dropping_rank_0, native=True)
def _gather_v3(d: Draw) -> Sample:
    shape = d.shape(1, empty=False)
    dim = d.axis(len(shape))
    index = d.indices([d.integer(0, 3) for _ in range(d.integer(0, 2))], shape[dim])
    return any_values(d, shape), dim, index, 0, d.integer(0, 1)


def _tuples(d: Draw, signed: bool) -> tuple[Tensor, Tensor]:
    shape = d.shape(1, empty=False)
    depth = d.integer(1, len(shape))
    picks = [d.integer(0, 4) for _ in range(d.integer(0, 2))]
    if d.large:
        picks = [1 + 70_000 // math.prod(shape[depth:])]
    dtype = d.choice(torch.int64, torch.int32)
    columns = [d.tensor(picks, -size * signed, size - 1, dtype) for size in shape[:depth]]
    return any_values(d, shape), torch.stack(columns, -1)


def _by_tuples(x: Tensor, indices: Tensor) -> Tensor:
    return x[indices.long().unbind(-1)]


@row("GatherNd", oracle=lambda a: _by_tuples(a.x, a.indices), native=True)
def _gather_nd(d: Draw) -> Sample:
    signed = d.flag()
    return *_tuples(d, signed), signed


def _replace_by_tuples(a: Arguments) -> Any:
    places = _by_tuples(torch.arange(a.x.numel()).view(a.x.shape), a.indices)
    return a.x.flatten().scatter(0, places.flatten(), a.updates.flatten()).view(a.x.shape)


@row("ScatterNd ScatterNdUpdate", oracle=_replace_by_tuples, native=True)
def _scatter_nd(d: Draw) -> Sample:
    x, indices = _tuples(d, True)
    return x, indices, any_values(d, list(_by_tuples(x, indices).shape))


def _update_each(a: Arguments) -> Any:
    axis, length = a.axis % a.x.dim(), a.updates.shape[a.axis]
    places = a.indices.view(-1, *[1] * (a.x.dim() - 1)) + torch.arange(length).view(
        -1, *[1] * (a.x.dim() - 1 - axis)
    )
    return a.x.scatter(axis, places.expand(a.updates.shape), a.updates)


@row("InplaceScatterUpdate", oracle=_update_each, native=True)
def _scatter_update(d: Draw) -> Sample:
    shape = d.shape(2)
    axis = d.integer(1, len(shape) - 1) - len(shape) * d.flag()
    length = d.choice(min(shape[axis], 1), d.integer(0, shape[axis]))
    starts = d.indices(shape[:1], shape[axis] - length + 1)
    return any_values(d, shape), starts, any_values(d, resized(shape, axis, length)), axis


def _one_hot(a: Arguments) -> Any:
    hot = F.one_hot(a.index.long(), a.depth).bool().movedim(-1, a.axis)
    return torch.where(hot, a.onValue.reshape(()), a.offValue.reshape(()))


@row("OneHot", oracle=_one_hot, native=True)
def _classes(d: Draw) -> Sample:
    shape, depth = d.shape(0, 4), 3 if d.large else d.size(most=33)
    index = d.indices(shape, depth, d.choice(*INTEGERS))
    on, off = (d.tensor(d.choice([], [1]), 0, 9) for _ in range(2))
    return index, depth, on, off, d.axis(len(shape) + 1)


@row("EmbeddingRenorm", ulps=16)
def _renorm(d: Draw) -> Sample:
    rows, width = d.shape(2, 2, empty=False)
    indices = d.indices([rows] if d.large else d.shape(0, 2)[:1], rows)
    norm_type = d.choice(1.0, 2.0, 2.0, 0.5, 3.0, math.inf)
    return d.tensor([rows, width]), indices, d.number(0.1, 9), norm_type


def _bags(d: Draw, last_mode: int) -> dict[str, Any]:
    rows, width, count, bags = d.size(), d.size(), d.integer(0, 150), d.integer(1, 6)
    if d.large:
        rows, width, count, bags = d.choice((3000, 40, 3000, 300), (9, 1100, 90, 5))
    dtype, has_end, mode = d.choice(torch.int64, torch.int32), d.flag(), d.integer(0, last_mode)
    inner = d.indices([bags - 1], count + 1).sort().values.tolist()
    return {
        "weight": d.tensor([rows, width]),
        "indices": d.indices([count], rows, dtype),
        "offsets": torch.tensor([0, *inner, *[count] * has_end], dtype=dtype),
        "mode": mode,
        "perSampleWeights": d.tensor([count]) if mode == 0 and d.flag() else None,
        "includeLastOffset": has_end,
        "paddingIdx": d.choice(-1, -1, d.integer(0, rows - 1)),
    }


def _embedding_bag(a: Arguments) -> Any:
    """ATen fills the vectors only where its gradient reads them, as it does for a mean."""
    out, _, _, winners = a.twin()
    _, bags, sizes, _ = a.twin(mode=1, perSampleWeights=None)
    whole = torch.promote_types(a.indices.dtype, a.offsets.dtype)
    return out, *(each.to(whole) for each in (bags, sizes, winners if a.mode == 2 else sizes))


@row("EmbeddingBag", oracle=_embedding_bag, **_SUMS)
def _bagged(d: Draw) -> Sample:
    return d.named(**_bags(d, 2))


def _bag_gradient(a: Arguments) -> Any:
    has_end = len(a.offsets) > len(a.dy)
    options = (False, a.mode, False, a.perSampleWeights, has_end, a.paddingIdx)
    table = a.dy.new_zeros(a.numRows, a.dy.shape[1])
    return gradient(
        lambda each: torch._embedding_bag(each, a.indices, a.offsets, *options)[0], a.dy, table
    )


# ATen adds in another order, which the derived bound allows for in float64.
@row("EmbeddingBagBackward", oracle=_bag_gradient)
def _bag_gradients(d: Draw) -> Sample:
    given = _bags(d, 1)
    rows, width = given["weight"].shape
    dy = d.tensor([len(given["offsets"]) - given["includeLastOffset"], width])
    return d.named(dy=dy, numRows=rows, **given)


_PAST = outside("index", 3, 3, "1")
_WILD = (ones(3), 0, index_of(0, 3))
refuse("Scatter InplaceScatter ScatterReduce InplaceScatterReduce", _PAST, *_WILD, ones(2), 1)
refuse("ScatterValue InplaceScatterValue IndexFill InplaceIndexFill", _PAST, *_WILD, 5)
refuse("IndexAdd IndexAddV2 IndexCopy", _PAST, *_WILD, ones(2))
refuse("GatherV3", _PAST, *_WILD)
refuse("Take", _PAST, ones(3), index_of(0, 3))
refuse("Take", outside("index", 0, 0, "0"), ones(0), index_of(0))
refuse("InplacePut", outside("index", 6, -7, "1"), ones(2, 3), index_of(0, -7), 2 * ones(2))
refuse("InplacePut", "source: expected a shape of 2 elements", ones(3), index_of(0, 1), ones(3))
_FIRST = (0, index_of(0))
refuse("Scatter", "reduction: expected 0 to 2", ones(3), *_FIRST, ones(1), 3)
refuse("Scatter", "index: expected .* like src", ones(3), *_FIRST, ones(0))
refuse("ScatterReduce", "reduce: expected 0 to 4", ones(3).bool(), *_FIRST, ones(1).bool(), 5)
refuse("ScatterValue IndexFill", "value: expected .* fits int8", ones(3).char(), *_FIRST, 300)
refuse("IndexAdd", "alpha: expected .* fits int8", ones(3).char(), *_FIRST, ones(1).char(), 300)
refuse("GatherV3", "batchDims: expected 0", ones(3), *_FIRST, 1)
_COLUMN = outside(r"indices\[..., 1\]", 2, 2, "1")
refuse("GatherNd", _COLUMN, ones(3, 2), index_of([0, 0], [0, 2]))
refuse("GatherNd", "of at least 0 and below 3, given -1", ones(3, 2), index_of([-1]))
refuse("GatherNd", "indices: expected a last axis of 1 to 2", ones(3, 2), index_of(0, 0, 0))
refuse("ScatterNd ScatterNdUpdate", _COLUMN, ones(3, 2), index_of([0, 0], [0, 2]), 2 * ones(2))
refuse("ScatterNd", r"updates: expected shape \[1, 2\]", ones(3, 2), index_of([0]), ones(2))
_UPDATE = (ones(2, 4), index_of(2, 3), 2 * ones(2, 2))
refuse("InplaceScatterUpdate", outside("indices", 3, 3, "1"), *_UPDATE, 1)
refuse("InplaceScatterUpdate", "axis: expected one after", *_UPDATE, 0)
refuse("InplaceMaskedScatter", "source: .* each of the 3", ones(3), ones(1).bool(), 2 * ones(2))
refuse("InplaceMaskedFillTensor", "value: expected a shape of 1", ones(3), ones(3).bool(), ones(2))
refuse("OneHot", outside("index", 3, 3, "1, 0"), index_of(0, 3), 3, ones(), ones())
refuse("EmbeddingRenorm", "below 3, given 3 at position", ones(3, 2), index_of(0, 3), 0.5)
_TABLE = (ones(3, 2), index_of(0, 1))
refuse("EmbeddingBag", outside("indices", 3, 3, "1"), ones(3, 2), index_of(0, 3), index_of(0))
refuse("EmbeddingBag", r"offsets: .* given 1 at position \[0\]", *_TABLE, index_of(1))
refuse("EmbeddingBag", r"offsets: .* given 1 at position \[2\]", *_TABLE, index_of(0, 2, 1))
refuse("EmbeddingBag", r"offsets: .* given 3 at position \[1\]", *_TABLE, index_of(0, 3))
refuse("EmbeddingBag", "mode: expected 0,", *_TABLE, index_of(0), mode=1, perSampleWeights=ones(2))
refuse("EmbeddingBagBackward", outside("indices", 1, 1, "1"), *_TABLE, index_of(0, 1, 2), 1)
refuse("EmbeddingBagBackward", r"offsets: expected shape \[3\]", *_TABLE, index_of(0), 2)


def _coalesced(a: Arguments) -> Any:
    count, index, values = a.distinct.numel(), a.index.long(), a.values["values"]
    places = a.places.new_zeros(count, a.places.shape[1])
    for k, place in dict(zip(index.tolist(), a.places, strict=True)).items():
        places[k] = place
    return places, values.new_zeros(count, *values.shape[1:]).index_add(0, index, values)


@row("CoalesceSparse", oracle=_coalesced)
@row("CoalesceSparse", dtypes=lambda a: (a.places.dtype, a.values["values"].dtype))
def _entries(d: Draw) -> Sample:
    count, entries, width = d.size(1, 33), d.size(1, 65), d.integer(0, 3)
    index, distinct = d.indices([entries], count), d.indices([count, width], 1000)
    values = d.tensor([entries, *([1500] if d.large else d.choice([], [3], [2, 17]))])
    return d.indices([count], 9), index, distinct[index.long()], values


_TWO = index_of(0, 2)
refuse("CoalesceSparse", outside("index", 2, 2, "1"), _TWO, _TWO, _TWO[:, None], ones(2))
