"""Fills, copies, and writes into a part of a tensor."""

from typing import Any

import torch

from opsnn._torch.calls import Recorder
from opsnn._torch.lowering import rule
from opsnn._torch.rules.jumps import settled
from opsnn._torch.sizes import Size, Unsupported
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


def _cut(number: Any) -> Any:
    if isinstance(number, Size) and isinstance(number.number, float):
        raise Unsupported("ATen cuts the fraction off a number that changes between calls")
    return int(number) if isinstance(number, float) else number


@rule(aten.arange.start_step)
def _arange(g: Recorder, out: Tensor, start: Any, end: Any, step: Any, *unused: Any) -> None:
    numbers = g.sizes.resolve([start, end, step])
    if not out.dtype.is_floating_point and any(isinstance(each, float) for each in numbers):
        start, step = _cut(start), _cut(step)  # As ATen does, whatever the length.
        if step == 0:
            g.fill(out, start)
            return
        end = start + out.size * step
    g("Arange", start, end, step, out=out)


@rule(aten.arange.start)
def _arange_from(g: Recorder, out: Tensor, start: Any, end: Any, *unused: Any) -> None:
    _arange(g, out, start, end, 1)


@rule(aten.arange.default)
def _arange_to(g: Recorder, out: Tensor, end: Any, *unused: Any) -> None:
    _arange(g, out, 0, end, 1)


@rule(aten.eye.default)
def _eye(g: Recorder, out: Tensor, *unused: Any) -> None:
    g("Eye", *out.shape, out=out)


@rule(aten.clone.default, aten._to_copy.default, aten.lift_fresh_copy.default)
@rule(torch.ops.prims.convert_element_type.default)
def _clone(g: Recorder, out: Tensor, x: Tensor, *unused: Any) -> None:
    g.copy(out, x if out.dtype.is_floating_point else settled(g, x))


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
    """An offset counts from the start of the storage, which for an argument may lie anywhere."""
    part = out.view(shape, strides, offset or 0)
    last = part.offset + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    is_placed = offset is None or not (x.buffer.is_given or x.offset)
    if not (is_placed and out.is_dense() and out.is_like(x)) or last >= out.size:
        raise Unsupported("it addresses a storage that opsnn did not lay out")
    if part.size != out.size:
        g.copy(out, x)
    g.copy(part, source)


@rule(aten.resize.default, aten.resize_as.default)
def _resize(g: Recorder, out: Tensor, x: Tensor, *unused: Any) -> None:
    """It keeps the first elements of a clone's memory."""
    is_ordered = x.is_dense() or list(x.strides) == sorted(x.strides, reverse=True)
    if out.size > x.size or not is_ordered or not out.is_dense():
        raise Unsupported("it addresses a storage that opsnn did not lay out")
    g.copy(out, g.copy(g.like(x), x).view(out.shape, out.strides))


def _diagonal(x: Tensor, offset: int, first: int, second: int, length: Any) -> Tensor:
    first, second = first % x.rank, second % x.rank
    others = [axis for axis in range(x.rank) if axis not in (first, second)]
    strides = [*(x.strides[axis] for axis in others), x.strides[first] + x.strides[second]]
    shift = offset * x.strides[second] if offset > 0 else -offset * x.strides[first]
    return x.view([*(x.shape[axis] for axis in others), length], strides, shift if length else 0)


@rule(aten.diagonal_scatter.default)
def _diagonal_scatter(g: Recorder, out: Tensor, x: Tensor, source: Tensor, *where: int) -> None:
    offset, first, second = where
    g.copy(_diagonal(g.copy(out, x), offset, first, second, source.shape[-1]), source)


@rule(aten.diag_embed.default)
def _diag_embed(g: Recorder, out: Tensor, x: Tensor, offset: int, first: int, second: int) -> None:
    g.copy(_diagonal(g.fill(out, 0), offset, first, second, x.shape[-1]), x)


@rule(aten.diagonal_backward.default)
def _diagonal_backward(g: Recorder, out: Tensor, dy: Tensor, shape: Any, *where: int) -> None:
    _diag_embed(g, out, dy, *where)


@rule(aten.block_diag.default)
def _block_diag(g: Recorder, out: Tensor, blocks: list[Tensor]) -> None:
    g.fill(out, 0)
    row = column = 0
    for block in blocks:
        rows, columns = (1, 1, *block.shape)[-2:]
        if block.size:
            g.copy(out.slice(0, row, rows).slice(1, column, columns), block)
        row, column = row + rows, column + columns
