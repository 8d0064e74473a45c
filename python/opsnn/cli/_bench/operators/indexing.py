"""Scatters, tuples of indices, masks and embedding bags, on about a million elements."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn import ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import FP32, benchmark, race, randn

_SQUARE = (1024, 1024)
_MILLION = 1 << 20
_GRAPH = (4096, 16384, 64)  # Nodes, edges and features.


def _places(bound: int, *shape: int) -> Tensor:
    return torch.randint(bound, shape, generator=torch.Generator().manual_seed(0))


def _each(names: str, cases: dict[str, Any], prepare: Any, **fields: Any) -> None:
    for name in names.split():
        benchmark(name, 1, cases, functools.partial(prepare, name), **fields)


def _against(name: str, peer: Any, *arguments: Any) -> Race:
    """The peer takes the first argument, and a copy of its own if that is written."""
    first = arguments[0]
    theirs = first.clone()
    ours = functools.partial(getattr(ops, name), *arguments)
    in_place = name.startswith("Inplace") or name.endswith("Update")
    work = (lambda: ours() or first) if in_place else ours
    return Race(work, {"torch": functools.partial(peer, theirs)})


def _scattered(layout: str, dtype: torch.dtype) -> tuple[Tensor, int, Tensor, Tensor]:
    if layout == "graph":
        nodes, edges, width = _GRAPH
        index = _places(nodes, edges, 1).expand(edges, width)
        return randn((nodes, width), dtype), 0, index, randn(index.shape, dtype)
    shape = (_MILLION,) if layout == "flat" else _SQUARE
    dim = 1 if layout == "rows" else 0
    return randn(shape, dtype), dim, _places(shape[dim], *shape), randn(shape, dtype)


def _scatter(name: str, layout: str, dtype: torch.dtype) -> Race:
    x, dim, index, src = _scattered(layout, dtype)
    term: Any = 1.5 if "Value" in name else src
    peer = Tensor.scatter_ if name.startswith("Inplace") else Tensor.scatter
    return _against(name, lambda own: peer(own, dim, index, term), x, dim, index, term)


def _scatter_reduce(name: str, case: Any, dtype: torch.dtype) -> Race:
    return race(name, *_scattered(case[0], dtype), *case[1:], reads=[])


_LAYOUTS = {"rows of 1024x1024": "rows", "columns of 1024x1024": "columns"}
_each("Scatter InplaceScatter ScatterValue InplaceScatterValue", _LAYOUTS, _scatter)
_REDUCTIONS = {
    "sum 16384 into 4096x64": ("graph", 1, True),
    "amax 16384 into 4096x64": ("graph", 3, False),
    "mean 16384 into 4096x64": ("graph", 5, False),
    "amax rows of 1024x1024": ("rows", 3, True),
    "mean rows of 1024x1024": ("rows", 5, True),
    "sum 1048576": ("flat", 1, True),
}
_each("ScatterReduce", _REDUCTIONS, _scatter_reduce)
_each("InplaceScatterReduce", dict(list(_REDUCTIONS.items())[1::2]), _scatter_reduce)


def _by_slices(name: str, case: Any, dtype: torch.dtype) -> Race:
    shape, dim, count = case
    x = randn(shape, dtype)
    index = _places(shape[dim], count) if "Add" in name else torch.randperm(shape[dim])[:count]
    if "Fill" not in name:
        return race(name, x, dim, index, x.index_select(dim, index), reads=[])
    return race(name, x, dim, index.tolist() if "Tensor" in name else index, 1.5, reads=[])


_SLICES = {"512 rows of 1024x1024": (_SQUARE, 0, 512), "512 columns": (_SQUARE, 1, 512)}
_each("IndexCopy IndexFill InplaceIndexFill IndexFillTensor IndexAdd", _SLICES, _by_slices)
_each("IndexAdd IndexAddV2", {"16384 into 4096x64": ((4096, 64), 0, 16384)}, _by_slices)


def _by_number(name: str, adds: bool, dtype: torch.dtype) -> Race:
    x = randn(_SQUARE, dtype)
    index = _places(_MILLION, _MILLION) if adds or name == "Take" else torch.randperm(_MILLION)
    return race(name, x, index, *([] if name == "Take" else [x.flatten() + 1, adds]), reads=[])


_each("Take InplacePut", {"1048576 of 1024x1024": False}, _by_number)
_each("InplacePut", {"adding 1048576 to 1024x1024": True}, _by_number)


def _masked(name: str, width: int, dtype: torch.dtype) -> Race:
    x, mask = randn(_SQUARE, dtype), _places(2, 1024, width).bool().expand(_SQUARE)
    if name == "IndexPutImpl":
        return race(name, x, [mask], x[mask] + 1, reads=[])
    return race(name, x, mask, randn(_SQUARE if "Scatter" in name else (), dtype), reads=[])


_MASKS = {"half of 1024x1024": 1024, "half the rows of 1024x1024": 1}
_each("InplaceMaskedScatter InplaceMaskedFillTensor", _MASKS, _masked)
benchmark("IndexPutImpl masked", 1, _MASKS, functools.partial(_masked, "IndexPutImpl"))


def _by_tuples(name: str, width: int, dtype: torch.dtype) -> Race:
    x = randn((1024, 1024 // width, width), dtype).squeeze(-1)
    order = torch.randperm(_MILLION // width)
    columns = (order // x.shape[1], order % x.shape[1])
    indices, updates = torch.stack(columns, -1), x[columns] + 1
    if name == "GatherNd":
        return _against(name, lambda own: own[indices.unbind(-1)], x, indices)
    put = Tensor.index_put if name == "ScatterNd" else Tensor.index_put_
    return _against(name, lambda own: put(own, indices.unbind(-1), updates), x, indices, updates)


_TUPLES = {"1048576 elements": 1, "16384 rows of 64": 64}
_each("GatherNd ScatterNd ScatterNdUpdate", _TUPLES, _by_tuples)


def _gather_v3(name: str, case: Any, dtype: torch.dtype) -> Race:
    table, index = randn(case[1:], dtype), _places(case[1], 4, case[0] // 4)
    return _against(name, lambda own: F.embedding(index, own), table, 0, index)


def _scatter_update(name: str, length: int, dtype: torch.dtype) -> Race:
    cache, new = randn((8, 8, 1024, 128), dtype), randn((8, 8, length, 128), dtype) + 1
    starts = _places(1024 - length, 8)
    places = (torch.arange(8)[:, None], starts[:, None] + torch.arange(length))

    def peer(own: Tensor) -> Tensor:
        own.transpose(1, 2).index_put_(places, new.transpose(1, 2))
        return own

    return _against(name, peer, cache, starts, new, 2)


def _one_hot(name: str, case: Any, dtype: torch.dtype) -> Race:
    count, depth = case
    on, off = torch.ones(1, dtype=dtype), torch.zeros(1, dtype=dtype)
    return _against(name, lambda own: F.one_hot(own, depth), _places(depth, count), depth, on, off)


def _renorm(name: str, case: Any, dtype: torch.dtype) -> Race:
    return race(name, randn(case[1:], dtype), _places(case[1], case[0]), 1.0, 2.0, reads=[])


_each("GatherV3", {"1024 of 8192x1024": (1024, 8192, 1024)}, _gather_v3)
_each("InplaceScatterUpdate", {"128 into 8x8x1024x128": 128}, _scatter_update)
_each("OneHot", {"1024 of 1000": (1024, 1000)}, _one_hot, dtypes=[torch.int64])
_each("EmbeddingRenorm", {"4096 of 16384x256": (4096, 16384, 256)}, _renorm)


def _bags(name: str, case: Any, dtype: torch.dtype) -> Race:
    mode, weighted = case
    rows, width, count, size = 50_000, 64, 16384, 16
    table, indices = randn((rows, width), dtype), _places(rows, count)
    offsets, weights = torch.arange(0, count, size), randn((count,), dtype) if weighted else None
    given = (table, indices, offsets, False, mode, False, weights)
    if name == "EmbeddingBag":
        peer = functools.partial(torch._embedding_bag_forward_only, *given)
        # As in torch_npu's call, a vector that ATen leaves empty is not asked of us either.
        asked = {"offset2bag": torch.empty_like(peer()[1])}
        return Race(lambda: ops.EmbeddingBag(*given, **asked)[0], {"torch": lambda: peer()[0]})
    dy, *saved = torch._embedding_bag(table.requires_grad_(), *given[1:])
    dy, backward = dy.detach(), torch.ops.aten._embedding_bag_backward
    return Race(
        lambda: ops.EmbeddingBagBackward(dy, indices, offsets, rows, mode, weights),
        {
            "torch": lambda: backward(
                dy, indices, offsets, *saved, rows, False, mode, False, weights
            )
        },
    )


_BAGS = {
    f"{label} of 16384 from 50000x64": case
    for label, case in [("sums", (0, False)), ("weighted sums", (0, True)), ("means", (1, False))]
}
_each("EmbeddingBag", _BAGS | {"maxima of 16384 from 50000x64": (2, False)}, _bags)
_each("EmbeddingBagBackward", _BAGS, _bags, dtypes=FP32)


def _coalesce(case: Any, dtype: torch.dtype) -> Race:
    """The peer is what Tensor.coalesce has left to do once the places are numbered."""
    count, entries, width = case
    index, values, distinct = _places(count, entries), randn((entries, width)), torch.arange(count)
    places = index[:, None].clone()

    def peer() -> Any:
        merged = places.new_zeros(count, 1).index_copy_(0, index, places)
        return merged, torch.zeros(count, width).index_add_(0, index, values)

    return Race(lambda: ops.CoalesceSparse(distinct, index, places, values), {"torch": peer})


benchmark("CoalesceSparse", 1, [_GRAPH], _coalesce, FP32)
