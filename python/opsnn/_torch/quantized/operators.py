"""Products with a quantised matrix, and its rows, as torch operators that can be traced."""

import contextlib
import os
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn import _planning, ops
from opsnn._torch.quantized.matrix import Matrix, kept_parts, rows_in_aten

KERNEL_DTYPES = (torch.float32, torch.bfloat16, torch.float16)

_HAS_OTHER_DEVICE = os.environ.get("OPSNN_DEVICE", "cpu") != "cpu"
_LIBRARY = torch.library.Library("opsnn_quantized", "DEF")
_MATRIX = "Tensor data, int bits, int rows, int columns"


def _operator(schema: str, kernel: Any, fake: Any) -> Any:
    name = _LIBRARY.define(schema)
    _LIBRARY.impl(name, kernel, "CPU")
    overload = getattr(torch.ops.opsnn_quantized, name).default
    torch.library.register_fake(overload, fake, lib=_LIBRARY)
    return overload


def _on_cpu() -> contextlib.AbstractContextManager[None]:
    return _planning.on_device("cpu") if _HAS_OTHER_DEVICE else contextlib.nullcontext()


def _linear(x: Tensor, bias: Tensor | None, matrix: Matrix) -> Any:
    codes, scales, *column_scales = kept_parts(matrix)
    return ops.QuantizedLinear(x, codes, scales, bias, matrix.rows, *column_scales)


def _linear_kernel(x: Tensor, bias: Tensor | None, *matrix: Any) -> Any:
    with _on_cpu():
        return _linear(x.detach(), None if bias is None else bias.detach(), Matrix(*matrix))


def _rows(indices: Tensor, dtype: torch.dtype, *matrix: Any) -> Any:
    codes, scales, *column_scales = kept_parts(given := Matrix(*matrix))
    try:
        with _on_cpu():
            rows = ops.QuantizedEmbedding(codes, scales, indices, given.rows, given.columns)
    except ValueError as error:
        raise (IndexError if "indices: expected values" in str(error) else RuntimeError)(
            *error.args
        ) from None
    return (rows.mul_(*column_scales) if column_scales else rows).to(dtype)


def _all_rows(data: Tensor, bits: int, rows: int, columns: int) -> Tensor:
    return torch.arange(rows, device=data.device)


quantized_linear = _operator(
    f"quantized_linear(Tensor x, Tensor? bias, {_MATRIX}) -> Tensor",
    _linear_kernel,
    lambda x, bias, data, bits, rows, columns: x.new_empty((*x.shape[:-1], rows)),
)
quantized_embedding = _operator(
    f"quantized_embedding(Tensor indices, ScalarType dtype, {_MATRIX}) -> Tensor",
    _rows,
    lambda indices, dtype, *matrix: indices.new_empty((*indices.shape, matrix[-1]), dtype=dtype),
)
dequantize = _operator(
    f"dequantize(ScalarType dtype, {_MATRIX}) -> Tensor",
    lambda dtype, *matrix: _rows(_all_rows(*matrix), dtype, *matrix),
    lambda dtype, data, bits, *shape: data.new_empty(shape, dtype=dtype),
)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, _, data, *ctx.sizes = inputs
    ctx.save_for_backward(data)


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    """That of a float layer with these weights: the rounding of x counts as no change."""
    wants_dx, wants_dbias = ctx.needs_input_grad[:2]
    dx = dy @ dequantize(dy.dtype, *ctx.saved_tensors, *ctx.sizes) if wants_dx else None
    dbias = dy.sum_to_size(dy.shape[-1]) if wants_dbias else None
    return dx, dbias, None, None, None, None


torch.library.register_autograd(quantized_linear, _backward, setup_context=_save, lib=_LIBRARY)


def linear(x: Tensor, matrix: Matrix, bias: Tensor | None) -> Any:
    """F.linear, on any device."""
    is_eager = not torch.compiler.is_compiling()
    # Our operator's gradient serves neither forward mode nor torch.func.
    is_transformed = torch.autograd.forward_ad._current_level >= 0 or (
        is_eager and torch._C._are_functorch_transforms_active()
    )
    if is_transformed or x.is_nested or not x.is_cpu or x.dtype not in KERNEL_DTYPES:
        if not x.is_floating_point():
            raise TypeError(f"QuantizedLinear: x: expected floating point, given {x.dtype}")
        return F.linear(x, dequantized(matrix, x.dtype), bias)
    if x.ndim == 0 or x.shape[-1] != matrix.columns:  # The kernel knows only the padded width.
        raise RuntimeError(
            f"QuantizedLinear: x: expected {matrix.columns} features, given shape {tuple(x.shape)}"
        )
    if torch.is_autocast_enabled("cpu"):
        x = x.to(torch.get_autocast_dtype("cpu"))
    if is_eager and _is_unobserved(x, bias, matrix.data):
        return _linear(x, bias, matrix)
    return quantized_linear(x, bias, *matrix)


def _is_unobserved(x: Tensor, bias: Tensor | None, data: Tensor) -> bool:
    """Whether the dispatcher, which costs more than a small product, has nothing to add."""
    is_tracked = torch.is_grad_enabled() and (
        x.requires_grad or (bias is not None and bias.requires_grad)
    )
    return not (
        is_tracked
        or _HAS_OTHER_DEVICE
        or type(x) is not Tensor
        or type(data) is not Tensor
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._get_tracing_state()
    )


def embedding(indices: Tensor, matrix: Matrix, dtype: torch.dtype) -> Any:
    if matrix.data.is_cpu and dtype in KERNEL_DTYPES:
        return quantized_embedding(indices, dtype, *matrix)
    return rows_in_aten(matrix, indices, dtype)


def dequantized(matrix: Matrix, dtype: torch.dtype) -> Any:
    if matrix.data.is_cpu and dtype in KERNEL_DTYPES:
        return dequantize(dtype, *matrix)
    return rows_in_aten(matrix, _all_rows(*matrix), dtype)
