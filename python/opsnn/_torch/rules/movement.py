"""Fills, copies, and writes into a part of a tensor."""

from typing import Any

import torch

from opsnn._torch.calls import Recorder
from opsnn._torch.lowering import call_twin, rule
from opsnn._torch.sizes import Unsupported
from opsnn._torch.tensors import Tensor

aten = torch.ops.aten


# A graph holds no unwritten values, so those of `empty` are zeros too.
@rule(aten.zeros.default, aten.zeros_like.default, aten.new_zeros.default, aten.zero.default)
@rule(aten.empty.memory_format, aten.empty_like.default, aten.new_empty.default)
@rule(aten.empty_strided.default, aten.new_empty_strided.default, aten.empty_permuted.default)
def _zeros(g: Recorder, out: Tensor, *unused: Any) -> None:
    g.fill(out, 0)


@rule(aten.ones.default, aten.ones_like.default, aten.new_ones.default)
def _ones(g: Recorder, out: Tensor, *unused: Any) -> None:
    g.fill(out, 1)


@rule(aten.full.default, aten.full_like.default, aten.fill.Scalar)
def _full(g: Recorder, out: Tensor, model: Any, value: Any, *unused: Any) -> None:
    g.fill(out, value)


@rule(aten.new_full.default)
def _new_full(g: Recorder, out: Tensor, model: Any, shape: Any, value: Any, *unused: Any) -> None:
    g.fill(out, value)


@rule(aten.scalar_tensor.default)
def _scalar_tensor(g: Recorder, out: Tensor, value: Any, *unused: Any) -> None:
    g.fill(out, value)


@rule(aten.arange.start_step)
def _arange(g: Recorder, out: Tensor, start: Any, end: Any, step: Any, *unused: Any) -> None:
    numbers = g.sizes.resolve([start, end, step])
    if not out.dtype.is_floating_point and any(isinstance(each, float) for each in numbers):
        raise Unsupported("ATen cuts off the fractions first")
    g("Arange", start, end, step, out=out)


@rule(aten.arange.start)
def _arange_from(g: Recorder, out: Tensor, start: Any, end: Any, *unused: Any) -> None:
    _arange(g, out, start, end, 1)


@rule(aten.arange.default)
def _arange_to(g: Recorder, out: Tensor, end: Any, *unused: Any) -> None:
    _arange(g, out, 0, end, 1)


@rule(aten.clone.default, aten._to_copy.default, aten.lift_fresh_copy.default)
@rule(torch.ops.prims.convert_element_type.default)
def _clone(g: Recorder, out: Tensor, x: Tensor, *unused: Any) -> None:
    g.copy(out, x)


@rule(aten.copy.default, aten.copy_.default, aten.fill.Tensor)
def _copy(g: Recorder, out: Tensor, old: Tensor, source: Any, *unused: Any) -> None:
    g.copy(out, source) if isinstance(source, Tensor) else g.fill(out, source)


@rule(aten.cat.default)
def _cat(g: Recorder, out: Tensor, members: list[Tensor], dim: int) -> None:
    """ATen lets a tensor of shape [0] stand beside any other, as in a cache that starts empty."""
    g("Cat", [each for each in members if each.shape != (0,)] or members, dim, out=out)


def _part(whole: Tensor, like: Tensor, dim: int, start: Any, step: Any) -> Tensor:
    size, start = whole.shape[dim], start or 0
    start = max(start + size, 0) if start < 0 else min(start, size)
    return whole.slice(dim, start, like.shape[dim], step)


@rule(aten.slice_scatter.default)
def _slice_scatter(
    g: Recorder, out: Tensor, x: Tensor, source: Tensor, dim: int, start: Any, end: Any, step: Any
) -> None:
    if source.shape != out.shape:
        g.copy(out, x)
    g.copy(_part(out, source, dim, start, step), source)


@rule(aten.slice_backward.default)
def _slice_backward(
    g: Recorder, out: Tensor, dy: Tensor, shape: Any, dim: int, start: Any, end: Any, step: Any
) -> None:
    if dy.shape != out.shape:
        g.fill(out, 0)
    g.copy(_part(out, dy, dim, start, step), dy)


@rule(aten.select_scatter.default)
def _select_scatter(g: Recorder, out: Tensor, x: Tensor, source: Tensor, dim: int, at: Any) -> None:
    g.copy(g.copy(out, x).select(dim, at), source)


@rule(aten.select_backward.default)
def _select_backward(g: Recorder, out: Tensor, dy: Tensor, shape: Any, dim: int, at: Any) -> None:
    g.copy(g.fill(out, 0).select(dim, at), dy)


@rule(aten.as_strided_scatter.default)
def _as_strided_scatter(
    g: Recorder, out: Tensor, x: Tensor, source: Tensor, shape: Any, strides: Any, offset: Any
) -> None:
    """The gradient of a global average of a channels-last image has this form."""
    part = out.view(shape, strides)
    if offset or x.buffer.is_given or x.offset or not (out.is_dense() and part.is_dense()):
        raise Unsupported("it addresses a storage that opsnn did not lay out")
    if part.size != out.size:
        raise Unsupported("it writes a part of a storage")
    g.copy(part, source)


def _indexed_first(x: Tensor, indices: list[Tensor | None]) -> tuple[list[int], Tensor, Any]:
    """The indexed axes, `x` with those in front, and their indices."""
    axes = [axis for axis, index in enumerate(indices) if index is not None]
    given = [index for index in indices if index is not None]
    if any(index.dtype in (torch.bool, torch.uint8) for index in given):
        raise Unsupported("the work of a boolean index depends on data")
    if any(index.size == 0 for index in given):  # To our operators, that skips an axis.
        raise Unsupported("an index is empty")
    return axes, x.permute([*axes, *(k for k in range(x.rank) if k not in axes)]), given


def _picked_first(picked: Tensor, x: Tensor, axes: list[int]) -> Tensor:
    """Neighbouring indexed axes leave theirs in place, and others put theirs in front."""
    first = axes[0] if axes[-1] - axes[0] + 1 == len(axes) else 0
    end = first + picked.rank - (x.rank - len(axes))
    return picked.permute([*range(first, end), *range(first), *range(end, picked.rank)])


@rule(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(g: Recorder, out: Tensor, x: Tensor, indices: list[Tensor | None]) -> None:
    axes, table, given = _indexed_first(x, indices)
    call_twin(g, aten.index.Tensor, _picked_first(out, x, axes), table, given)


@rule(aten.index_put.default, aten._unsafe_index_put.default)
def _index_put(
    g: Recorder, out: Tensor, x: Tensor, indices: list[Any], values: Tensor, accumulate: bool
) -> None:
    axes, table, given = _indexed_first(g.copy(out, x), indices)
    while values.rank < max(index.rank for index in given) + x.rank - len(axes):
        values = values.unsqueeze(0)
    if values.rank > max(index.rank for index in given) + x.rank - len(axes):
        raise Unsupported("the values have more axes than their place")
    g("IndexPutImpl", table, given, _picked_first(values, x, axes), accumulate)


@rule(aten.index_fill.int_Scalar)
def _index_fill(g: Recorder, out: Tensor, x: Tensor, dim: int, index: Tensor, value: Any) -> None:
    if x.rank == 0:
        raise Unsupported("the operand has rank 0")
    indices = [*[None] * (dim % x.rank), index]
    _index_put(g, out, x, indices, g.fill(g.temporary((), x.dtype), value), False)


@rule(aten.index_add.default)
def _index_add(
    g: Recorder, out: Tensor, x: Tensor, dim: int, index: Tensor, terms: Tensor, alpha: Any
) -> None:
    if alpha != 1 or index.rank != 1 or x.rank == 0 or terms.rank != x.rank:
        raise Unsupported("it has a factor, or an operand of rank 0")
    strides = [index.strides[0] if axis == dim % x.rank else 0 for axis in range(x.rank)]
    g("ScatterAdd", x, dim, index.view(terms.shape, strides), terms, out=out)


@rule(aten.flip.default)
def _flip(g: Recorder, out: Tensor, x: Tensor, dims: list[int]) -> None:
    for axis in dims if x.rank and x.size else ():
        x = x.slice(axis, x.shape[axis] - 1, x.shape[axis], -1)
    g.copy(out, x)
