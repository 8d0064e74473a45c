"""Batch norm, pooling and resampling."""

import functools
from typing import Any

import torch

from opsnn._torch import upsampling
from opsnn._torch.calls import Recorder
from opsnn._torch.lowering import call_twin, rule
from opsnn._torch.tensors import Tensor

aten = torch.ops.aten


def _per_channel(g: Recorder, x: Tensor) -> Tensor:
    return g.temporary(x.shape[1:2], torch.promote_types(x.dtype, torch.float32))


def _along_channels(vector: Tensor, x: Tensor) -> Tensor:
    trailing = x.rank - 2
    return vector.view((*vector.shape, *[1] * trailing), (*vector.strides, *[1] * trailing))


@rule(aten._native_batch_norm_legit_no_training.default)
def _batch_norm_for_inference(
    g: Recorder,
    out: list[Tensor],
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    eps: float,
) -> None:
    """A scale and a shift, which a convolution can apply as it stores."""
    wide = g.copy(_per_channel(g, x), variance)
    scale = g("Rsqrt", g("Adds", wide, eps, out=_per_channel(g, x)), out=_per_channel(g, x))
    if weight is not None:
        scale = g("Mul", scale, weight, out=_per_channel(g, x))
    bias = bias or g.fill(_per_channel(g, x), 0)
    shift = g("Addcmul", bias, mean, scale, -1, out=_per_channel(g, x))
    g("Addcmul", _along_channels(shift, x), x, _along_channels(scale, x), out=out[0])
    for statistic in out[1:]:
        g.fill(statistic, 0)


@rule(aten._native_batch_norm_legit_functional.default)
def _batch_norm(
    g: Recorder, out: list[Tensor], x: Tensor, weight: Any, bias: Any, *rest: Any
) -> None:
    mean, variance, training, momentum, eps = rest
    running = (g.copy(out[3], mean), g.copy(out[4], variance)) if mean else (None, None)
    if not training:
        _batch_norm_for_inference(g, out[:3], x, weight, bias, mean, variance, momentum, eps)
        return
    saved = _per_channel(g, x)
    results = {"out": out[0], "saveMean": out[1], "saveVar": saved}
    g("BatchNorm", x, weight, bias, *running, True, momentum, eps, **results)
    g("Rsqrt", g("Adds", saved, eps, out=_per_channel(g, x)), out=out[2])


@rule(aten._native_batch_norm_legit.no_stats)
def _batch_norm_without_averages(
    g: Recorder, out: list[Tensor], x: Tensor, weight: Any, bias: Any, *rest: Any
) -> None:
    _batch_norm(g, out, x, weight, bias, None, None, *rest)


@rule(aten.native_batch_norm_backward.default)
def _batch_norm_backward(g: Recorder, out: list[Any], dy: Tensor, x: Tensor, *rest: Any) -> None:
    weight, mean, variance, saved_mean, rstd, training, eps, mask = rest
    if training:  # ATen saved 1 / sqrt(variance + eps).
        wide = g.copy(_per_channel(g, x), rstd)
        saved = g("PowTensorScalar", wide, -2, out=_per_channel(g, x))
        statistics = None, None, saved_mean, saved, True, 0.0
    else:
        statistics = mean, variance, None, None, False, eps
    results = {
        name: each for name, each in zip(("dx", "dweight", "dbias"), out, strict=True) if each
    }
    g("BatchNormBackward", dy, x, weight, *statistics, mask, **results)


@rule(aten.max_pool2d_with_indices.default)
def _max_pool(g: Recorder, out: list[Any], *arguments: Any) -> None:
    if out[1].buffer.is_read:
        call_twin(g, aten.max_pool2d_with_indices.default, out, *arguments)
    else:
        x, kernel, stride, padding, dilation, ceil = arguments
        g("MaxPool", x, kernel, stride, 0, padding, dilation, ceil, out=out[0])


def _sampling_backward(overload: Any, g: Recorder, out: list[Any], *arguments: Any) -> None:
    """ATen gives the grid's gradient even if the mask leaves it out."""
    *others, (wants_image, _) = arguments
    call_twin(g, overload, out, *others, [wants_image, out[1].buffer.is_read])


for _overload in aten.grid_sampler_2d_backward.default, aten.grid_sampler_3d_backward.default:
    rule(_overload)(functools.partial(_sampling_backward, _overload))


@rule(upsampling.upsample, upsampling.upsample_backward)
def _upsample(g: Recorder, out: Tensor, x: Tensor, *rest: Any) -> None:
    overload, arguments = upsampling.in_aten(*rest)
    call_twin(g, overload, out, x, *arguments)
