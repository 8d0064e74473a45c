"""The operators of the quantised layers."""

from typing import Any

import torch

from opsnn._torch.calls import Recorder
from opsnn._torch.lowering import rule
from opsnn._torch.quantized import operators
from opsnn._torch.quantized.matrix import layout
from opsnn._torch.tensors import Tensor


def _parts(data: Tensor, *sizes: int) -> list[Tensor]:
    return [data.part(each.dtype, each.shape, each.start) for each in layout(*sizes)]


@rule(operators.quantized_linear)
def _linear(g: Recorder, out: Tensor, x: Tensor, bias: Tensor | None, *matrix: Any) -> None:
    codes, scales, *column_scales = _parts(*matrix)
    g("QuantizedLinear", x, codes, scales, bias, out.shape[-1], *column_scales, out=out)


@rule(operators.quantized_embedding)
def _embedding(g: Recorder, out: Tensor, indices: Tensor, dtype: Any, *matrix: Any) -> None:
    codes, scales, *column_scales = _parts(*matrix)
    rows = g.like(out, torch.float32) if column_scales else out
    g("QuantizedEmbedding", codes, scales, indices, *matrix[2:], out=rows)
    if column_scales:
        g("Mul", rows, *column_scales, out=out)


@rule(operators.dequantize)
def _dequantize(g: Recorder, out: Tensor, *arguments: Any) -> None:
    numbers = g("Arange", 0, out.shape[0], 1, out=g.temporary(out.shape[:1], torch.int64))
    _embedding(g, out, numbers, *arguments)
