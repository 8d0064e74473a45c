"""A quantised matrix in the layout that QuantizedLinear reads, which checkpoints store too."""

import functools
import math
import weakref
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn._torch.quantized import rounding
from opsnn._torch.quantized.rounding import GROUP

PANEL = 16  # Rows that lie side by side.
_WEIGHTS_AT_ONCE = 1 << 18  # So that the float copies stay in the cache.

_kept: dict[int, tuple[Any, list[Tensor], Any]] = {}


class Matrix(NamedTuple):
    """All is in one tensor of bytes, since each costs a compiled call some microseconds."""

    data: Tensor
    bits: int
    rows: int
    columns: int


class Part(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]
    start: int  # In bytes.
    end: int


def layout(bits: int, rows: int, columns: int) -> tuple[Part, ...]:
    """The codes, each group's scale and, for 4 bits, each column's."""
    panels, groups = -(-rows // PANEL), -(-columns // GROUP)
    shapes = [(panels, groups, bits, PANEL, 4), (panels, groups, PANEL), (columns,)]
    parts: list[Part] = []
    for shape in shapes[: 3 if bits == 4 else 2]:
        dtype, start = (torch.bfloat16, parts[-1].end) if parts else (torch.uint8, 0)
        parts.append(Part(dtype, shape, start, start + math.prod(shape) * dtype.itemsize))
    return tuple(parts)


def parts(matrix: Matrix) -> list[Tensor]:
    data = matrix.data.detach()  # Or the views would keep it alive.
    return [data[p.start : p.end].view(p.dtype).view(p.shape) for p in layout(*matrix[1:])]


def kept_parts(matrix: Matrix) -> list[Tensor]:
    """Making the views takes as long as a small layer's product."""
    key, place = id(matrix.data), (matrix.data.data_ptr(), *matrix[1:])
    kept = _kept.get(key)
    if kept is None or kept[0] != place:
        watcher = weakref.ref(matrix.data, functools.partial(_kept.pop, key))
        kept = _kept[key] = place, parts(matrix), watcher
    return kept[1]


def quantized(weight: Tensor, bits: int) -> Matrix:
    rows, columns = weight.shape
    size = layout(bits, rows, columns)[-1].end
    matrix = Matrix(weight.new_empty(size, dtype=torch.uint8), bits, rows, columns)
    codes, scales, *column_scales = parts(matrix)
    panels = max(_WEIGHTS_AT_ONCE // (PANEL * columns), 1)
    pieces = weight.split(panels * PANEL)
    for each in column_scales:
        squares: Any = sum(piece.double().square().sum(0) for piece in pieces)
        each.copy_(rounding.column_scales(squares))
    for piece, its_codes, its_scales in zip(
        pieces, codes.split(panels), scales.split(panels), strict=True
    ):
        values = piece.float() / column_scales[0] if column_scales else piece.float()
        values = F.pad(values, (0, -columns % GROUP, 0, -len(piece) % PANEL))
        found, scale = rounding.rounded(values.reshape(-1, GROUP), bits)
        if bits == 4:
            found = found[:, 0::2] & 15 | found[:, 1::2] << 4
        its_codes.copy_(found.reshape(len(its_codes), PANEL, -1, bits, 4).movedim(1, 3))
        its_scales.copy_(scale.view(len(its_codes), PANEL, -1).movedim(1, 2))
    return matrix


def rows_in_aten(matrix: Matrix, indices: Tensor, dtype: torch.dtype) -> Tensor:
    """For the devices and dtypes that have no kernel."""
    all_codes, scales, *column_scales = parts(matrix)
    numbers = torch.arange(matrix.rows, device=indices.device)[:, None]
    checked = F.embedding(indices, numbers).flatten()  # Indexing would count -1 from the back.
    codes = all_codes[checked // PANEL, :, :, checked % PANEL].flatten(2).to(torch.int8)
    if matrix.bits == 4:
        codes = torch.stack((codes << 4 >> 4, codes >> 4), -1).flatten(2)
    values = codes * scales[checked // PANEL, :, checked % PANEL, None].float()
    values = math.prod(column_scales, start=values.flatten(1)[:, : matrix.columns])
    return values.to(dtype).contiguous().view(*indices.shape, matrix.columns)
