"""The operators that have a route, and the results that ATen's CPU kernels give for them.

Torch's meta functions do not serve: they take up to a millisecond, accept calls that the kernels
refuse, and differ from them in strides and dtypes. Each function here takes the schema's arguments
and returns unwritten tensors. It raises Unsupported for whatever ATen refuses and our operator
would take, such as mixed dtypes.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from opsnn._torch.sizes import Unsupported

aten = torch.ops.aten

Results = Sequence[Tensor | None]
Function = TypeVar("Function", bound=Callable[..., Results])

ROUTED: dict[Any, Callable[..., Results]] = {}


def _of(*operators: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        ROUTED.update((getattr(each, "default", each), function) for each in operators)
        return function

    return register


def _expect(condition: object, otherwise: str = "the shapes are unusual") -> None:
    if not condition:
        raise Unsupported(otherwise)


def _alike(*tensors: Tensor | None) -> None:
    given = [each for each in tensors if each is not None]
    _expect(len({each.dtype for each in given}) <= 1, "the dtypes differ")
    _expect(all(each.numel() for each in given), "a tensor is empty")


def _empty(shape: Sequence[int], dtype: torch.dtype, layout: Any = None) -> Tensor:
    return torch.empty(shape, dtype=dtype, device="cpu", memory_format=layout)


def _those_wanted(gradients: Results, wanted: Sequence[bool]) -> Results:
    return [each if is_wanted else None for each, is_wanted in zip(gradients, wanted, strict=True)]


def _layout_of(x: Tensor) -> torch.memory_format:
    """ATen's `suggest_memory_format`."""
    for layout in (torch.channels_last, torch.channels_last_3d):
        if torch.ops.aten.is_strides_like_format(x, layout):
            return layout
    return torch.contiguous_format


# Products


@_of(aten.mm)
def _mm(a: Tensor, b: Tensor) -> Results:
    _alike(a, b)
    _expect(a.ndim == b.ndim == 2)
    return [_empty((a.shape[0], b.shape[1]), a.dtype)]


@_of(aten.bmm)
def _bmm(a: Tensor, b: Tensor) -> Results:
    _alike(a, b)
    _expect(a.ndim == b.ndim == 3 and len(a) == len(b))
    return [_empty((*a.shape[:2], b.shape[2]), a.dtype)]


@_of(aten.mv)
def _mv(a: Tensor, x: Tensor) -> Results:
    _alike(a, x)
    _expect(a.ndim == 2 and x.ndim == 1)
    return [_empty(a.shape[:1], a.dtype)]


def _with_addend(product: Callable[[Tensor, Tensor], Results]) -> Callable[..., Results]:
    def results(addend: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Results:
        _alike(addend, a)
        # Whether a NaN shows through a factor of 0 is then up to ATen's BLAS.
        _expect(alpha != 0, "alpha is 0")
        _expect(max(abs(alpha), abs(beta)) <= torch.finfo(a.dtype).max, "a factor is out of range")
        return product(a, b)

    return results


_of(aten.addmm)(_with_addend(_mm))
_of(aten.baddbmm)(_with_addend(_bmm))


# Convolutions


def _image_like(shape: Sequence[int], x: Tensor, weight: Tensor, backend: Any) -> Tensor:
    if x.ndim == 3:  # ATen makes it contiguous, and an image of height 1.
        x, weight = _empty(x.shape, x.dtype).unsqueeze(2), weight.unsqueeze(2)
        return _image_like((*shape[:2], 1, shape[2]), x, weight, backend).squeeze(2)
    layout = torch._C._conv_determine_backend_memory_format(x, weight, backend)
    return _empty(shape, x.dtype, layout)


def _convolved_shape(x: Tensor, weight: Tensor, *options: Any) -> list[int]:
    *lists, transposed, output_padding, groups = options
    rank = x.ndim - 2
    lists = [each * rank if len(each) == 1 else each for each in (*lists, output_padding)]
    shape = [len(x), weight.shape[1] * groups if transposed else len(weight)]
    axes = zip(x.shape[2:], weight.shape[2:], *lists, strict=True)
    for size, taps, stride, padding, dilation, extra in axes:
        span = dilation * (taps - 1) + 1 - 2 * padding
        shape.append(
            (size - 1) * stride + span + extra if transposed else (size - span) // stride + 1
        )
    return shape


@_of(aten.convolution)
def _convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Results:
    _alike(x, weight, bias)
    backend = torch._C._select_conv_backend(x, weight, bias, *options)  # It checks the call.
    return [_image_like(_convolved_shape(x, weight, *options), x, weight, backend)]


@_of(aten.convolution_backward)
def _convolution_backward(dy: Tensor, x: Tensor, weight: Tensor, _: Any, *rest: Any) -> Results:
    *options, wanted = rest
    _alike(dy, x, weight)
    backend = torch._C._select_conv_backend(x, weight, None, *options)
    dx, dweight = (_image_like(each.shape, x, weight, backend) for each in (x, weight))
    if backend.name == "Slow2d" and weight.is_contiguous(memory_format=_layout_of(dweight)):
        dweight = _empty(weight.shape, x.dtype, _layout_of(weight))
    return _those_wanted([dx, dweight, _empty(dy.shape[1:2], x.dtype)], wanted)


# Attention


def _check_attention(q: Tensor, k: Tensor, v: Tensor, dropout: float, mask: Tensor | None) -> None:
    _alike(q, k, v)
    _expect(dropout == 0, "ATen's kernel has no dropout")
    _expect(q.ndim == 4 and k.shape == v.shape and (len(q), q.shape[3]) == (len(k), k.shape[3]))
    if mask is not None:
        _expect(mask.dtype in (q.dtype, torch.float32), "the dtypes differ")
        _expect(mask.ndim in (2, 4))


def _heads_within_positions(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return _empty((shape[0], shape[2], shape[1], *shape[3:]), dtype).transpose(1, 2)


@_of(aten._scaled_dot_product_flash_attention_for_cpu)
def _attention(q: Tensor, k: Tensor, v: Tensor, *options: Any) -> Results:
    dropout, _, mask, _ = options
    _check_attention(q, k, v, dropout, mask)
    return [torch.empty_like(q), _heads_within_positions(q.shape[:3], torch.float32)]


@_of(aten._scaled_dot_product_flash_attention_for_cpu_backward)
def _attention_backward(dy: Tensor, q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> Results:
    out, _, dropout, _, mask, _ = rest
    _alike(dy, q, out)
    _check_attention(q, k, v, dropout, mask)
    return [_heads_within_positions(each.shape, q.dtype) for each in (q, k, v)]


# Norms


def _dtype_of_parameters(x: Tensor, *parameters: Tensor | None) -> torch.dtype:
    """Those of a 16-bit input may be float32, and its statistics then are too."""
    _alike(*parameters)
    dtype = next((each.dtype for each in parameters if each is not None), x.dtype)
    _expect(dtype in (x.dtype, torch.float32), "the dtypes differ")
    return dtype


@_of(aten.native_layer_norm)
def _layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> Results:
    _expect(shape)
    rows = (*x.shape[: -len(shape)], *[1] * len(shape))
    dtype = _dtype_of_parameters(x, weight, bias)
    return [_empty(x.shape, x.dtype), _empty(rows, dtype), _empty(rows, dtype)]


@_of(aten.native_layer_norm_backward)
def _layer_norm_backward(dy: Tensor, x: Tensor, shape: list[int], *rest: Any) -> Results:
    mean, rstd, weight, bias, wanted = rest
    _alike(dy, x)
    _expect(not (wanted[1] and weight is None) and not (wanted[2] and bias is None))
    dtype = _dtype_of_parameters(x, weight, bias, mean, rstd)
    dx = _empty(x.shape, x.dtype)
    return _those_wanted([dx, _empty(shape, dtype), _empty(shape, dtype)], wanted)


def _batch_norm_layout(x: Tensor) -> torch.memory_format:
    layouts = torch.contiguous_format, torch.channels_last, torch.channels_last_3d
    return next((each for each in layouts if x.is_contiguous(memory_format=each)), _layout_of(x))


@_of(aten.native_batch_norm)
def _batch_norm(x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, *rest: Any) -> Results:
    training = rest[0]
    _expect((mean is None) == (variance is None) and (training or mean is not None))
    _expect(all(v is None or v.shape == x.shape[1:2] for v in (weight, bias, mean, variance)))
    _expect(not training or x.numel() > x.shape[1])
    dtype = _dtype_of_parameters(x, weight, bias, mean, variance)
    saved = [_empty([x.shape[1] if training else 0], dtype) for _ in range(2)]
    return [_empty(x.shape, x.dtype, _batch_norm_layout(x)), *saved]


@_of(aten.native_batch_norm_backward)
def _batch_norm_backward(dy: Tensor, x: Tensor, weight: Any, *rest: Any) -> Results:
    mean, variance, saved_mean, saved_rstd, training, _, wanted = rest
    _alike(dy, x)
    statistics = (saved_mean, saved_rstd) if training else (mean, variance)
    _expect(all(each is not None for each in statistics))
    dtype = _dtype_of_parameters(x, weight, *statistics)
    is_dense = _layout_of(x) == _layout_of(dy) and all(
        each.is_contiguous(memory_format=_batch_norm_layout(each)) for each in (x, dy)
    )
    dx = _empty(x.shape, x.dtype, _batch_norm_layout(x) if is_dense else _layout_of(x))
    return _those_wanted([dx, _empty(x.shape[1:2], dtype), _empty(x.shape[1:2], dtype)], wanted)


@_of(aten.native_group_norm)
def _group_norm(x: Tensor, weight: Any, bias: Any, *sizes: Any) -> Results:
    batch, _, _, groups, _ = sizes
    _expect(x.is_contiguous(memory_format=_layout_of(x)), "the input is not dense")
    dtype = _dtype_of_parameters(x, weight, bias)
    out = _empty(x.shape, x.dtype, _layout_of(x))
    return [out, _empty((batch, groups), dtype), _empty((batch, groups), dtype)]


@_of(aten.native_group_norm_backward)
def _group_norm_backward(dy: Tensor, x: Tensor, mean: Any, rstd: Any, *rest: Any) -> Results:
    weight, _, channels, _, _, wanted = rest
    _alike(dy, x)
    _expect(weight is not None or not any(wanted[1:]))
    dtype = _dtype_of_parameters(x, weight, mean, rstd)
    dx = _empty(x.shape, x.dtype, _layout_of(x))
    return _those_wanted([dx, _empty([channels], dtype), _empty([channels], dtype)], wanted)


# Softmax and activations


@_of(aten._softmax, aten._log_softmax)
def _softmax(x: Tensor, dim: int, half_to_float: bool) -> Results:
    return [_empty(x.shape, x.dtype)]


@_of(aten._softmax_backward_data, aten._log_softmax_backward_data)
def _softmax_backward(dy: Tensor, y: Tensor, dim: int, input_dtype: torch.dtype) -> Results:
    _alike(dy, y)
    _expect(input_dtype == y.dtype, "the dtypes differ")
    _expect(dy.shape == y.shape)
    return [_empty(y.shape, y.dtype)]


@_of(aten.gelu, aten.gelu_backward, aten.silu, aten.silu_backward, aten.tanh)
def _pointwise(first: Tensor, *rest: Any) -> Results:
    tensors = [first, *(each for each in rest if isinstance(each, Tensor))]
    _alike(*tensors)
    _expect(all(each.shape == first.shape for each in tensors))
    for layout in (torch.contiguous_format, torch.channels_last):
        if all(each.is_contiguous(memory_format=layout) for each in tensors):
            return [_empty(first.shape, first.dtype, layout)]
    raise Unsupported("the operands are not dense in one layout")


# Means and pooling


@_of(aten.mean.dim)
def _mean(x: Tensor, dims: list[int] | None, keep: bool, dtype: torch.dtype | None) -> Results:
    _expect(dtype in (None, x.dtype), "the dtypes differ")
    _expect(x.ndim)
    axes = {axis % x.ndim for axis in dims or range(x.ndim)}
    shape = [1 if k in axes else size for k, size in enumerate(x.shape) if keep or k not in axes]
    return [_empty(shape, x.dtype)]


@_of(aten.max_pool2d_with_indices)
def _max_pool(x: Tensor, window: list[int], stride: list[int], *options: Any) -> Results:
    *lists, ceil = options
    _expect(x.ndim == 4)
    lists = [each * 2 if len(each) == 1 else each for each in (window, stride or window, *lists)]
    shape = list(x.shape[:2])
    for size, taps, step, padding, dilation in zip(x.shape[2:], *lists, strict=True):
        _expect(step > 0 and 0 <= 2 * padding <= taps)
        steps = (size + 2 * padding - dilation * (taps - 1) - 1) / step
        count = math.ceil(steps) if ceil else math.floor(steps)
        shape.append(count if ceil and count * step >= size + padding else count + 1)
    return [_empty(shape, dtype, _layout_of(x)) for dtype in (x.dtype, torch.int64)]
