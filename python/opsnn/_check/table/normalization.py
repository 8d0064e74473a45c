"""Softmax and the norms.

A backward is given saved results after their rounding, which autograd would not reproduce. So the
oracle is ATen's backward; tests/python/ops/test_normalization.py holds each against autograd too.
ATen loses digits far from zero, even in float64, so it gets values that are centred.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import Arguments, Scaled, gradient, ones, refuse, row

_ALL = [True, True, True]
_X = ones(2, 3)


def wide(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def magnitude(value: Any, absent: float) -> Any:
    return absent if value is None else abs(value)


def parameter(d: Draw, shape: Sequence[int], low: float = -2) -> Tensor:
    """Mixed-precision models keep these in float32."""
    return d.tensor(shape, low, 2, d.choice(d.dtype, wide(d.dtype)))


def _softmax(a: Arguments) -> Any:
    """Along any axis but the last, torch keeps one running sum, and is itself 10 ulps off."""
    return a.twin(x=a.x.movedim(a.dim, -1).contiguous(), dim=-1).movedim(-1, a.dim)


@row("Softmax", oracle=_softmax, ulps=8)
@row("LogSoftmax", scale=lambda a: 1)
def _scores(d: Draw) -> Sample:
    """Some lie far from zero, and some have masks, infinities or NaN."""
    shape, centre = d.shape(), d.choice(0, 0, 0, -300, 1000)
    scores = d.tensor(shape, centre - 4, centre + 4)
    if d.chance(0.2):
        scores[d.tensor(shape, dtype=torch.bool)] = -math.inf
    if scores.numel() and d.chance(0.1):
        scores.view(-1)[d.integer(0, scores.numel() - 1)] = d.choice(math.inf, math.nan)
    return scores, d.axis(len(shape))


@row("SoftmaxBackward", scale=lambda a: a.y * (a.dy.abs() + (a.dy * a.y).abs().sum(a.dim, True)))
@row("LogSoftmaxBackward", scale=lambda a: a.dy.abs() + a.y.exp() * a.dy.abs().sum(a.dim, True))
def _softmax_backward(d: Draw) -> Sample:
    shape = d.shape()
    dim = d.axis(len(shape))
    forward = torch.log_softmax if d.name.startswith("Log") else torch.softmax
    return d.tensor(shape), forward(d.tensor(shape, -4, 4), dim), dim


_BACKWARD = "SoftmaxBackward LogSoftmaxBackward"
refuse("Softmax LogSoftmax", "dim: expected an axis from -2 to 1, given 2", _X, 2)
refuse(_BACKWARD, "dim: expected an axis from -2 to 1, given 2", _X, _X, 2)
refuse(_BACKWARD, r"dy: expected shape \[2, 3\]", ones(3, 2), _X, 0)


def _common(d: Draw, shape: list[int], of_weight: list[int]) -> dict[str, Any]:
    """The arguments that the norms have, forward or backward."""
    centre = d.choice(0, 0, 1, 3, -50, 10000 if d.dtype == torch.float32 else 0)
    return {
        "x": d.tensor(shape, centre - 2, centre + 2),
        "dy": d.tensor(shape),
        "weight": d.maybe(parameter(d, of_weight)),
        "bias": d.maybe(parameter(d, of_weight)),
        "eps": d.choice(1e-5, 1e-6, 0.1),
        "mask": _ALL if d.flag() else [d.flag() for _ in range(3)],
    }


def _moments(x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance. Of no elements, the mean is 0, as in ATen."""
    mean = x.mean(axes, keepdim=True) if x.numel() else x.sum(axes, keepdim=True)
    return mean, (x - mean).square().mean(axes, keepdim=True)


def _saved(x: Tensor, axes: list[int]) -> list[Tensor]:
    """The mean and the variance, as a forward call would save them."""
    return [each.to(wide(x.dtype)) for each in _moments(x.double(), axes)]


def _centred(x: Tensor, axes: list[int], mean: Tensor, rstd: Tensor) -> Tensor:
    """Far from zero, the gradient must not show the rounding of the saved mean."""
    return x - torch.where(mean.abs() * rstd >= 32, x.mean(axes, keepdim=True), mean)


def _norm_scales(x: Tensor, axes: list[int], eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """Of the normalised x, the mean and rstd. Float64 has no wider type to hold its mean in."""
    mean, variance = _moments(x, axes)
    rstd = (variance + eps).rsqrt()
    conditioning = 1 + mean.abs() * rstd * (x != x.float()).any()
    return (x - mean).abs() * rstd + conditioning, variance.sqrt(), rstd * conditioning


def _gradient_scales(
    dy: Tensor, normalised: Tensor, rstd: Tensor, weight: Any, axes: list[int]
) -> tuple[Tensor, Tensor, Tensor]:
    """Of dx, and of the terms of dweight and dbias."""
    g, n = dy.abs() * magnitude(weight, 1), normalised.abs() + 1
    return rstd * (g + n * (g * n).mean(axes, keepdim=True)), dy.abs() * n, dy.abs()


# Statistics, and the gradients of weights, are at least float32.
row(
    "LayerNorm LayerNormBackward RmsNorm RmsNormGrad BatchNormBackward GroupNorm GroupNormBackward",
    dtypes=lambda a: (a.x.dtype, wide(a.x.dtype), wide(a.x.dtype)),
    ulps=4,
)


def _last(shape: Sequence[int]) -> list[int]:
    return list(range(-len(shape), 0))


def _down_rows(terms: Tensor, shape: Sequence[int]) -> Tensor:
    return terms.unsqueeze(0).flatten(0, -len(shape) - 1).sum(0)


def _layer_norm(a: Arguments) -> Scaled:
    mean, _ = _moments(a.x, _last(a.shape))
    out, _, rstd = a.twin(x=a.x - mean)
    size, *statistics = _norm_scales(a.x, _last(a.shape), a.eps)
    size = size * magnitude(a.weight, 1) + magnitude(a.bias, 0)
    return Scaled((out, mean, rstd), (size, *statistics))


def _layer_norm_backward(a: Arguments) -> Scaled:
    axes, weight = _last(a.shape), torch.ones(a.shape) if a.weight is None else a.weight
    results = a.x, 0 * weight, 0 * weight
    if a.x.numel():
        x, zero = _centred(a.x, axes, a.mean, a.rstd), torch.zeros_like(a.mean)
        results = a.twin(x=x, mean=zero, weight=weight, bias=weight, mask=_ALL)
    dx, *terms = _gradient_scales(a.dy, (a.x - a.mean) * a.rstd, a.rstd, weight, axes)
    return Scaled(results, (dx, *(_down_rows(each, a.shape) for each in terms)))


def _rstd(x: Tensor, gamma: Tensor, eps: float) -> Tensor:
    return (x.square().mean(_last(gamma.shape), keepdim=True) + eps).rsqrt()


def _rms_norm(a: Arguments) -> Any:
    x = a.a + a.b if a.op.name == "AddRmsNorm" else a.x
    return F.rms_norm(x, list(a.gamma.shape), a.gamma, a.eps), _rstd(x, a.gamma, a.eps), x


def _rms_norm_grad(a: Arguments) -> Scaled:
    axes = _last(a.gamma.shape)

    def forward(x: Tensor, gamma: Tensor) -> Any:
        # The mean square that gave this rstd, with the derivative of that of x.
        square = x.square().mean(axes, keepdim=True)
        return x * (square - square.detach() + a.rstd**-2).rsqrt() * gamma

    dx, terms, _ = _gradient_scales(a.dy, a.x * a.rstd, a.rstd, a.gamma, axes)
    return Scaled(gradient(forward, a.dy, a.x, a.gamma), (dx, _down_rows(terms, a.gamma.shape)))


@row("LayerNorm", oracle=_layer_norm)
@row("LayerNormBackward", oracle=_layer_norm_backward)
@row("RmsNorm AddRmsNorm", oracle=_rms_norm)
@row("AddRmsNorm", ulps=4, dtypes=lambda a: (a.a.dtype, wide(a.a.dtype), a.a.dtype))
@row("RmsNormGrad", oracle=_rms_norm_grad)
def _rows(d: Draw) -> Sample:
    shape = d.shape(1)
    last = shape[-d.choice(1, 1, d.integer(1, len(shape))) :]
    common, gamma = _common(d, shape, last), parameter(d, last)
    x, eps = common["x"], common["eps"]
    mean, variance = _saved(x, _last(last))
    rstd = (variance + eps).rsqrt()
    if d.name == "RmsNormGrad":
        rstd = _rstd(x.double(), gamma, eps).to(mean.dtype)
    return d.named(shape=last, gamma=gamma, mean=mean, rstd=rstd, a=x, b=common["dy"], **common)


_BAD_ROW = r"expected one or more last axes of the input's shape \[2, 3\], given \[2\]"
refuse("LayerNorm", f"shape: {_BAD_ROW}", _X, [2])
refuse("LayerNorm", "shape: expected one or more", _X, [])
refuse("LayerNorm", "shape: expected one or more", ones(3), [1, 3])
refuse("LayerNorm", r"weight: expected shape \[3\]", _X, [3], ones(2))
refuse("LayerNorm", r"bias: expected shape \[3\]", _X, [3], None, _X)
refuse("LayerNorm", "mean: expected a shape of 2 elements", _X, [3], mean=ones(3))
_ROWS = _X, _X, [3], ones(2), ones(2, 1), None, None, _ALL
refuse("LayerNormBackward", r"dy: expected shape \[2, 3\]", *_ROWS, dy=ones(3))
refuse("LayerNormBackward", "mean: expected a shape of 2", *_ROWS, mean=ones(3))
refuse("LayerNormBackward", "mask: expected a length of 3", *_ROWS, mask=[True])
refuse("RmsNorm", f"gamma: {_BAD_ROW}", _X, ones(2))
refuse("RmsNorm", "rstd: expected a shape of 2 elements", _X, ones(3), rstd=ones(3))
refuse("AddRmsNorm", r"b: expected shape \[2, 3\]", _X, ones(3), ones(3))
refuse("RmsNormGrad", "rstd: expected a shape of 2", _X, _X, ones(3), ones(3))


def _but_channels(x: Tensor) -> list[int]:
    return [0, *range(2, x.dim())]


def _by_channel(values: Any, x: Tensor) -> Any:
    return None if values is None else values.reshape(-1, *[1] * (x.dim() - 2))


def _affine_scale(a: Arguments, size: Tensor) -> Any:
    weight, bias = _by_channel(a.weight, a.x), _by_channel(a.bias, a.x)
    return size * magnitude(weight, 1) + magnitude(bias, 0)


def _batch_norm(a: Arguments) -> Scaled:
    """In training, ATen's running sums are less accurate than ours, so it is given the moments."""
    x, axes, running = a.x, _but_channels(a.x), [a.runningMean, a.runningVar]
    saved = [each.flatten() for each in _moments(x, axes)]
    mean, variance = saved if a.training else running
    centred, count = x - _by_channel(mean, x), x.numel() / x.shape[1]
    out = F.batch_norm(centred, 0 * mean, variance, a.weight, a.bias, False, 0, a.eps)
    size, deviation, _ = _norm_scales(x, axes, a.eps)
    if a.training:
        pairs = zip(running, (mean, variance * count / (count - 1)), strict=True)
        running = [None if old is None else old.lerp(new, a.momentum) for old, new in pairs]
    else:
        size = centred.abs() * _by_channel((variance + a.eps).rsqrt(), x)
    deviation, largest = deviation.flatten(), x.abs().amax(axes)
    spread = deviation * (deviation + largest * (x != x.float()).any())
    scales = (
        largest + magnitude(a.runningMean, 0),
        spread,
        _affine_scale(a, size),
        deviation,
        spread,
    )
    return Scaled((*running, out, *saved), scales)


def _batch_norm_dtypes(a: Arguments) -> Any:
    running = None if a.runningMean is None else a.runningMean.dtype
    return running, running, a.x.dtype, wide(a.x.dtype), wide(a.x.dtype)


def _batch_norm_backward(a: Arguments) -> Scaled:
    mean, variance = (a.saveMean, a.saveVar) if a.training else (a.runningMean, a.runningVar)
    zero, rstd, axes = torch.zeros_like(mean), (variance + a.eps).rsqrt(), _but_channels(a.x)
    saved = (None, None, zero, rstd) if a.training else (zero, variance, None, None)
    mean, rstd, weight = (_by_channel(each, a.x) for each in (mean, rstd, a.weight))
    x = _centred(a.x, axes, mean, rstd) if a.training else a.x - mean
    backward = torch.ops.aten.native_batch_norm_backward
    dx, *terms = _gradient_scales(a.dy, (a.x - mean) * rstd, rstd, weight, axes)
    scales = dx, *(each.sum(axes) for each in terms)
    return Scaled(backward(a.dy, x, a.weight, *saved, a.training, a.eps, _ALL), scales)


@row("BatchNorm", oracle=_batch_norm, ulps=4, dtypes=_batch_norm_dtypes)
@row("BatchNormBackward", oracle=_batch_norm_backward)
def _batch(d: Draw) -> Sample:
    shape, training = d.shape(2, empty=False), d.chance(0.7)
    if math.prod(shape) == shape[1]:
        shape[0] = 2
    common, dtype = _common(d, shape, shape[1:2]), d.choice(d.dtype, wide(d.dtype))
    if not training or d.chance(0.7):
        common["runningMean"] = d.tensor(shape[1:2], dtype=dtype)
        common["runningVar"] = d.tensor(shape[1:2], 0.1, 2, dtype)
    if training:
        saved = _saved(common["x"], _but_channels(common["x"]))
        common["saveMean"], common["saveVar"] = (each.flatten() for each in saved)
    return d.named(training=training, momentum=d.choice(0.1, 0.7), **common)


_RUNNING = _X, None, None, ones(3), ones(3)
refuse("BatchNorm", "x: expected rank 2 to 8", ones(3), training=True)
refuse("BatchNorm", r"weight: expected shape \[3\]", _X, ones(2), training=True)
refuse("BatchNorm", r"runningVar: expected shape \[3\]", *_RUNNING, runningVar=ones(2))
refuse("BatchNorm", "x: expected more than 1 value", *_RUNNING, True, x=ones(1, 3))
refuse("BatchNorm", "runningVar: expected a tensor, since training", *_RUNNING, runningVar=None)
_SAVED = _X, _X, None, None, None, ones(3), ones(3), False, 1e-5, _ALL
refuse("BatchNormBackward", "runningMean: expected a tensor, since training is off", *_SAVED)
refuse(
    "BatchNormBackward", r"saveMean: expected shape \[3", *_SAVED, saveMean=ones(2), training=True
)


def _grouped(x: Tensor, groups: int) -> Tensor:
    return x.reshape(len(x), groups, -1)


def _group_norm(a: Arguments) -> Scaled:
    grouped = _grouped(a.x, a.groups)
    mean = grouped.mean(2, keepdim=True)
    out, _, rstd = a.twin(x=(grouped - mean).view(a.x.shape))
    size, *statistics = _norm_scales(grouped, [2], a.eps)
    scales = _affine_scale(a, size.view(a.x.shape)), *(each[..., 0] for each in statistics)
    return Scaled((out, mean[..., 0], rstd), scales)


def _group_norm_backward(a: Arguments) -> Scaled:
    weight = torch.ones(a.C) if a.weight is None else a.weight
    weights = torch.ones_like(a.x) * _by_channel(weight, a.x)
    dy, x, weights = (_grouped(each, a.groups) for each in (a.dy, a.x, weights))
    mean, rstd, shape = a.mean[..., None], a.rstd[..., None], a.x.shape
    centred = _centred(x, [2], mean, rstd).view(shape)
    dx, *terms = _gradient_scales(dy, (x - mean) * rstd, rstd, weights, [2])
    scales = dx.view(shape), *(each.view(shape).sum(_but_channels(a.x)) for each in terms)
    return Scaled(a.twin(x=centred, mean=0 * a.mean, weight=weight, mask=_ALL), scales)


@row("GroupNorm", oracle=_group_norm)
@row("GroupNormBackward", oracle=_group_norm_backward)
def _groups(d: Draw) -> Sample:
    shape = d.shape(2, empty=False)
    groups = d.choice(*(g for g in range(1, shape[1] + 1) if shape[1] % g == 0))
    common, dtype = _common(d, shape, shape[1:2]), d.choice(d.dtype, wide(d.dtype))
    mean, variance = (each[..., 0] for each in _saved(_grouped(common["x"], groups), [2]))
    common |= {"mean": mean.to(dtype), "rstd": (variance + common["eps"]).rsqrt().to(dtype)}
    return d.named(N=shape[0], C=shape[1], HxW=math.prod(shape[2:]), groups=groups, **common)


_GROUPS = ones(2, 6, 5), None, None, 2, 6, 5, 2
refuse("GroupNorm", "N: expected 2, given 1", *_GROUPS, N=1)
refuse("GroupNorm", "C: expected 6, given 3", *_GROUPS, C=3, groups=3)
refuse("GroupNorm", "HxW: expected 5, given 4", *_GROUPS, HxW=4)
refuse("GroupNorm", "groups: expected at least 1, given 0", *_GROUPS, groups=0)
refuse("GroupNorm", "groups: expected a divisor of the 6 channels, given 4", *_GROUPS, groups=4)
_STATISTICS = ones(2, 6), ones(2, 6), ones(2, 2), ones(2), None, 2, 6, 1, 2, _ALL
refuse("GroupNormBackward", "rstd: expected a shape of 4 elements", *_STATISTICS)
