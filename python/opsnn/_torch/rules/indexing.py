"""Reads and writes at the places that indices and masks give."""

from typing import Any

import torch

from opsnn._torch.calls import Recorder
from opsnn._torch.lowering import call_twin, rule
from opsnn._torch.sizes import Unsupported
from opsnn._torch.tensors import Tensor, row_major

aten = torch.ops.aten

_MASKS = (torch.bool, torch.uint8)
_MAXIMUM = 2  # Among the modes of an embedding bag.


def _listed(x: Tensor, indices: list[Tensor | None]) -> list[Tensor]:
    """To our operators, a tensor of shape [0] and of the dtype of x skips an axis."""
    last = max(position for position, index in enumerate(indices) if index is not None)
    return [x.view((0,), (1,)) if index is None else index for index in indices[: last + 1]]


@rule(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(g: Recorder, out: Tensor, x: Tensor, indices: list[Tensor | None]) -> None:
    g("Index", x, _listed(x, indices), out=out) if out.size else g.fill(out, 0)


@rule(aten.index_put.default, aten._unsafe_index_put.default, aten._index_put_impl.default)
def _index_put(
    g: Recorder, out: Tensor, x: Tensor, indices: list[Any], values: Tensor, *flags: bool
) -> None:
    accumulate = flags[0]
    (axis, first), *others = ((k, each) for k, each in enumerate(indices) if each is not None)
    # Tracing does not check a mask's shape, and SWhere would broadcast a wrong one.
    is_mask = first.dtype in _MASKS and first.shape == x.shape[axis : axis + first.rank]
    if is_mask and not others and not accumulate and values.size == 1:
        for _ in range(x.rank - axis - first.rank):
            first = first.unsqueeze(first.rank)
        g("SWhere", first, values.view((), ()), x, out=out)
        return
    g.copy(out, x)
    if all(each is None or each.size for each in indices):
        g("IndexPutImpl", out, _listed(x, indices), values, accumulate)


@rule(aten.index_fill.int_Scalar)
def _index_fill(g: Recorder, out: Tensor, x: Tensor, dim: int, index: Tensor, value: Any) -> None:
    g("IndexFill", x, dim, index, value, out=out)


@rule(aten.index_fill.int_Tensor)
def _index_fill_tensor(
    g: Recorder, out: Tensor, x: Tensor, dim: int, index: Tensor, value: Tensor
) -> None:
    if value.dtype != x.dtype:
        value = g.copy(g.like(value, x.dtype), value)
    if x.rank == 0:
        out, x = out.unsqueeze(0), x.unsqueeze(0)
    _index_put(g, out, x, [*[None] * (dim % x.rank), index], value, False)


@rule(aten.index_reduce.default)
def _index_reduce(
    g: Recorder, out: Tensor, x: Tensor, dim: int, index: Tensor, terms: Tensor, *how: Any
) -> None:
    along = index.strides[0] if index.rank else 0
    strides = [along if axis == dim % terms.rank else 0 for axis in range(terms.rank)]
    call_twin(
        g, aten.scatter_reduce.two, out, x, dim, index.view(terms.shape, strides), terms, *how
    )


# ATen lets an empty index have any dtype.
@rule(aten.gather.default)
def _gather(g: Recorder, out: Tensor, *arguments: Any) -> None:
    call_twin(g, aten.gather.default, out, *arguments) if out.size else g.fill(out, 0)


@rule(aten.scatter_add.default)
def _scatter_add(g: Recorder, out: Tensor, x: Tensor, dim: int, index: Tensor, src: Tensor) -> None:
    g("ScatterAdd", x, dim, index, src, out=out) if index.size else g.copy(out, x)


@rule(aten.scatter.src)
def _scatter(g: Recorder, out: Tensor, *arguments: Any) -> None:
    g("Scatter", *arguments, out=out)


@rule(aten.scatter.value)
def _scatter_value(g: Recorder, out: Tensor, *arguments: Any) -> None:
    g("ScatterValue", *arguments, out=out)


@rule(aten.masked_scatter_backward.default)
def _masked_scatter_backward(g: Recorder, out: Tensor, dy: Tensor, mask: Tensor, *_: Any) -> None:
    """The n-th true element goes to place n, and all the others to a spare place 0."""
    flags = g.copy(g.temporary(dy.shape, torch.int64), mask).view((dy.size,), (1,))
    counts = g("Cumsum", flags, 0, torch.int64, out=g.like(flags))
    places = g("Mul", counts, flags, out=g.like(flags))
    packed = g.fill(g.temporary((out.size + 1,), dy.dtype), 0)
    g("InplacePut", packed, places, dy)
    g.copy(out, packed.view(out.shape, row_major(out.shape), 1 if out.size else 0))


@rule(aten._embedding_bag_forward_only.default)
def _embedding_bag(g: Recorder, out: list[Tensor], *arguments: Any) -> None:
    call_twin(g, aten._embedding_bag.default, out, *arguments)


def _unless(g: Recorder, out: Tensor, numbers: Tensor, ignored: int, x: Tensor) -> Tensor:
    """x, with 0 where a number is the one that is ignored."""
    hidden = g("EqScalar", numbers, ignored, out=g.like(numbers, torch.bool))
    g("InplaceMaskedFillScalar", g.copy(out, x), hidden, 0)
    return out


@rule(aten._embedding_bag_backward.default)
def _embedding_bag_backward(g: Recorder, out: Tensor, dy: Tensor, *arguments: Any) -> None:
    indices, offsets, _, sizes, winners, rows, by_frequency, mode, sparse, *rest = arguments
    if sparse:
        raise Unsupported("the gradient is sparse")
    if mode == _MAXIMUM:  # An empty bag names row 0.
        terms = _unless(g, g.like(dy), sizes.slice(0, 0, dy.shape[0]).unsqueeze(1), 0, dy)
        g("ScatterAdd", g.fill(out, 0), 0, winners, terms, out=out)
    elif by_frequency:
        raise Unsupported("ATen divides a row by the frequency of another")
    else:
        g("EmbeddingBagBackward", dy, indices, offsets, rows, mode, *rest, dtable=out)


@rule(aten._embedding_bag_per_sample_weights_backward.default)
def _embedding_bag_weights_backward(g: Recorder, out: Tensor, dy: Tensor, *arguments: Any) -> None:
    table, indices, offsets, bags, _, padding = arguments
    if bags.size == 0:  # The forward call left them out, and rows of nothing give them quickly.
        bags, nothing = g.like(indices), g.temporary((dy.shape[0], 0), table.dtype)
        spare = {name: g.temporary((0,), indices.dtype) for name in ("bagSize", "maxIndices")}
        spare |= {"out": nothing, "offset2bag": bags}
        has_end = bool(offsets.size > dy.shape[0])
        g(
            "EmbeddingBag",
            table.slice(1, 0, 0),
            indices,
            offsets,
            includeLastOffset=has_end,
            **spare,
        )
    shape, wide = (indices.size, dy.shape[1]), torch.promote_types(dy.dtype, torch.float32)
    rows = g("Embedding", table, indices, out=g.temporary(shape, wide))
    gradients = g("Embedding", dy, bags, out=g.like(rows))
    products = g("Mul", rows, gradients, out=g.like(rows))
    _unless(g, out, indices, padding, g("ReduceSum", products, [1], out=out))
