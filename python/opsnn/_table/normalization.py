"""Softmax, the norms and the classification losses.

A backward is given saved results after their rounding, which autograd would not reproduce. Where
that matters the oracle is ATen's backward; tests/python/ops/test_normalization.py holds every
backward against autograd as well.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn._table import Draw, Sample, case, gradient, ones, refuse

aten = torch.ops.aten

_ALL = [True, True, True]
_REDUCTIONS = ("none", "mean", "sum")
_BAD_AXIS = "dim: expected an axis from -2 to 1, given 2"


def _wide(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def _masked(results: Sequence[Any], mask: Sequence[bool]) -> tuple[Any, ...]:
    return tuple(result if on else None for result, on in zip(results, mask, strict=True))


def _mask(d: Draw) -> list[bool]:
    return _ALL if d.flag() else [d.flag() for _ in range(3)]


def _scores(d: Draw, shape: Sequence[int]) -> Tensor:
    """Some lie far from zero, and some have masks, infinities or NaN."""
    centre = d.choice(0, 0, 0, -300, 1000)
    scores = d.tensor(shape, centre - 4, centre + 4)
    if d.chance(0.2):
        scores[d.tensor(shape, dtype=torch.bool)] = -math.inf
    if scores.numel() and d.chance(0.1):
        scores.view(-1)[d.integer(0, scores.numel() - 1)] = d.choice(math.inf, math.nan)
    return scores


def _softmax_oracle(x: Tensor, dim: int) -> Tensor:
    """Along any axis but the last, torch keeps one running sum, and is itself 10 ulps off."""
    return torch.softmax(x.movedim(dim, -1).contiguous(), -1).movedim(-1, dim)


@case("Softmax", oracle=_softmax_oracle, ulps=8, refusals=[refuse(_BAD_AXIS, ones(2, 3), 2)])
@case(
    "LogSoftmax",
    oracle=torch.log_softmax,
    scale=lambda x, dim: 1,
    refusals=[refuse(_BAD_AXIS, ones(2, 3), 2)],
)
def _softmax(d: Draw) -> Sample:
    shape = d.shape()
    return _scores(d, shape), d.axis(len(shape))


_BACKWARD_REFUSALS = [
    refuse(_BAD_AXIS, ones(2, 3), ones(2, 3), 2),
    refuse(r"dy: expected shape \[2, 3\]", ones(3, 2), ones(2, 3), 0),
]


@case(
    "SoftmaxBackward",
    oracle=lambda dy, y, dim: aten._softmax_backward_data(dy, y, dim, y.dtype),
    scale=lambda dy, y, dim: y * (dy.abs() + (dy * y).abs().sum(dim, keepdim=True)),
    refusals=_BACKWARD_REFUSALS,
)
@case(
    "LogSoftmaxBackward",
    oracle=lambda dy, y, dim: aten._log_softmax_backward_data(dy, y, dim, y.dtype),
    scale=lambda dy, y, dim: dy.abs() + y.exp() * dy.abs().sum(dim, keepdim=True),
    refusals=_BACKWARD_REFUSALS,
)
def _softmax_backward(d: Draw) -> Sample:
    shape = d.shape()
    dim = d.axis(len(shape))
    forward = torch.log_softmax if d.name.startswith("Log") else torch.softmax
    return d.tensor(shape), forward(d.tensor(shape, -4, 4), dim), dim


def _activations(d: Draw, shape: Sequence[int]) -> Tensor:
    centre = d.choice(0, 0, 1, 3, -50, 10000 if d.dtype == torch.float32 else 0)
    return d.tensor(shape, centre - 2, centre + 2)


def _parameter(d: Draw, shape: Sequence[int], low: float = -2) -> Tensor:
    """Mixed-precision models keep these in float32."""
    return d.tensor(shape, low, 2, d.choice(d.dtype, _wide(d.dtype)))


def _eps(d: Draw) -> float:
    return d.choice(1e-5, 1e-6, 0.1)


def _row_shapes(d: Draw) -> tuple[list[int], list[int]]:
    shape = d.shape(1)
    return shape, shape[-d.choice(1, 1, d.integer(1, len(shape))) :]


def _last(row: Sequence[int]) -> list[int]:
    return list(range(-len(row), 0))


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance. Of no elements, the mean is 0, as in ATen."""
    mean = x.mean(list(axes), keepdim=True) if x.numel() else x.sum(list(axes), keepdim=True)
    return mean, (x - mean).square().mean(list(axes), keepdim=True)


def _magnitude(tensor: Tensor | None, absent: float) -> Any:
    return absent if tensor is None else tensor.abs()


def _norm_scales(x: Tensor, axes: Sequence[int], eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """Of the normalised x, the mean and rstd. Float64 has no wider type to hold its mean in."""
    mean, variance = _moments(x, axes)
    rstd = (variance + eps).rsqrt()
    conditioning = 1 + mean.abs() * rstd * (x != x.float()).any()
    return (x - mean).abs() * rstd + conditioning, variance.sqrt(), rstd * conditioning


def _gradient_scales(
    dy: Tensor, normalised: Tensor, rstd: Tensor, weight: Any, axes: Sequence[int]
) -> tuple[Tensor, Tensor, Tensor]:
    """Of dx, and of the terms of dweight and dbias."""
    g, n = dy.abs() * weight, normalised.abs() + 1
    return rstd * (g + n * (g * n).mean(list(axes), keepdim=True)), dy.abs() * n, dy.abs()


def _down_rows(terms: Tensor, row: Sequence[int]) -> Tensor:
    return terms.unsqueeze(0).flatten(0, -len(row) - 1).sum(0)


def _layer_norm(x: Tensor, row: list[int], weight: Any, bias: Any, eps: float) -> Any:
    # ATen loses digits far from zero, even in float64, so it gets rows that are centred.
    mean, _ = _moments(x, _last(row))
    out, _, rstd = aten.native_layer_norm(x - mean, row, weight, bias, eps)
    return out, mean, rstd


def _layer_norm_scales(x: Tensor, row: list[int], weight: Any, bias: Any, eps: float) -> Any:
    out, mean, rstd = _norm_scales(x, _last(row), eps)
    return out * _magnitude(weight, 1) + _magnitude(bias, 0), mean, rstd


_BAD_ROW = r"expected one or more last axes of the input's shape \[2, 3\], given \[2\]"


@case(
    "LayerNorm",
    oracle=_layer_norm,
    scale=_layer_norm_scales,
    dtypes=lambda x, *_: (x.dtype, _wide(x.dtype), _wide(x.dtype)),
    refusals=[
        refuse(f"shape: {_BAD_ROW}", ones(2, 3), [2]),
        refuse("shape: expected one or more", ones(2, 3), []),
        refuse("shape: expected one or more", ones(3), [1, 3]),
        refuse(r"weight: expected shape \[3\]", ones(2, 3), [3], ones(2)),
        refuse(r"bias: expected shape \[3\]", ones(2, 3), [3], None, ones(2, 3)),
        refuse("eps: expected a finite number, at least 0", ones(2, 3), [3], None, None, -1.0),
        refuse("mean: expected a shape of 2 elements", ones(2, 3), [3], mean=ones(3)),
    ],
)
def _layer_norm_sample(d: Draw) -> Sample:
    shape, row = _row_shapes(d)
    weight, bias = d.maybe(_parameter(d, row)), d.maybe(_parameter(d, row))
    return _activations(d, shape), row, weight, bias, _eps(d)


def _saved(d: Draw, x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The mean and the variance, as a forward call would save them."""
    mean, variance = _moments(x.double(), axes)
    return mean.to(_wide(d.dtype)), variance.to(_wide(d.dtype))


def _centred(x: Tensor, axes: Sequence[int], mean: Tensor, rstd: Tensor) -> Tensor:
    """Far from zero, the gradient must not show the rounding of the saved mean."""
    return x - torch.where(mean.abs() * rstd >= 32, x.mean(list(axes), keepdim=True), mean)


def _layer_norm_backward(
    dy: Tensor, x: Tensor, row: list[int], mean: Tensor, rstd: Tensor, weight: Any, _: Any, on: Any
) -> Any:
    weight = torch.ones(row) if weight is None else weight
    if not x.numel():
        return _masked((x, 0 * weight, 0 * weight), on)
    zero, centred = torch.zeros_like(mean), _centred(x, _last(row), mean, rstd)
    results = aten.native_layer_norm_backward(dy, centred, row, zero, rstd, weight, weight, _ALL)
    return _masked(results, on)


def _layer_norm_backward_scales(
    dy: Tensor, x: Tensor, row: list[int], mean: Tensor, rstd: Tensor, weight: Any, *_: Any
) -> Any:
    dx, *terms = _gradient_scales(dy, (x - mean) * rstd, rstd, _magnitude(weight, 1), _last(row))
    return dx, *(_down_rows(each, row) for each in terms)


def _gradient_dtypes(dy: Tensor, x: Tensor, *_: Any) -> Any:
    return x.dtype, _wide(x.dtype), _wide(x.dtype)


def _bad_layer_norm_backward(pattern: str, dy: Tensor, mean: Tensor, mask: list[bool]) -> Any:
    return refuse(pattern, dy, ones(2, 3), [3], mean, ones(2, 1), None, None, mask)


@case(
    "LayerNormBackward",
    oracle=_layer_norm_backward,
    scale=_layer_norm_backward_scales,
    dtypes=_gradient_dtypes,
    refusals=[
        _bad_layer_norm_backward(r"dy: expected shape \[2, 3\]", ones(3), ones(2), _ALL),
        _bad_layer_norm_backward("mean: expected a shape of 2", ones(2, 3), ones(3), _ALL),
        _bad_layer_norm_backward("mask: expected a length of 3", ones(2, 3), ones(2), [True]),
    ],
)
def _layer_norm_backward_sample(d: Draw) -> Sample:
    shape, row = _row_shapes(d)
    x = _activations(d, shape)
    mean, variance = _saved(d, x, _last(row))
    weight, bias = d.maybe(_parameter(d, row)), d.maybe(_parameter(d, row))
    return d.tensor(shape), x, row, mean, (variance + _eps(d)).rsqrt(), weight, bias, _mask(d)


def _rstd(x: Tensor, gamma: Tensor, eps: float) -> Tensor:
    return (x.square().mean(_last(gamma.shape), keepdim=True) + eps).rsqrt()


def _rms_norm(x: Tensor, gamma: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    return F.rms_norm(x, list(gamma.shape), gamma, eps), _rstd(x, gamma, eps)


@case(
    "RmsNorm",
    oracle=_rms_norm,
    dtypes=lambda x, *_: (x.dtype, _wide(x.dtype)),
    refusals=[
        refuse(f"gamma: {_BAD_ROW}", ones(2, 3), ones(2)),
        refuse("rstd: expected a shape of 2 elements", ones(2, 3), ones(3), rstd=ones(3)),
    ],
)
@case(
    "AddRmsNorm",
    oracle=lambda a, b, gamma, eps: (*_rms_norm(a + b, gamma, eps), a + b),
    dtypes=lambda a, *_: (a.dtype, _wide(a.dtype), a.dtype),
    refusals=[refuse(r"b: expected shape \[2, 3\]", ones(2, 3), ones(3), ones(3))],
)
def _rms_norm_sample(d: Draw) -> Sample:
    shape, row = _row_shapes(d)
    residual = [d.tensor(shape)] if d.name == "AddRmsNorm" else []
    return _activations(d, shape), *residual, _parameter(d, row), _eps(d)


def _rms_norm_grad(dy: Tensor, x: Tensor, rstd: Tensor, gamma: Tensor) -> Any:
    def forward(x: Tensor, gamma: Tensor) -> Tensor:
        # The mean square that gave this rstd, with the derivative of that of x.
        square = x.square().mean(_last(gamma.shape), keepdim=True)
        return x * (square - square.detach() + rstd**-2).rsqrt() * gamma

    return gradient(forward, dy, x, gamma)


def _rms_norm_grad_scales(dy: Tensor, x: Tensor, rstd: Tensor, gamma: Tensor) -> Any:
    dx, terms, _ = _gradient_scales(dy, x * rstd, rstd, gamma.abs(), _last(gamma.shape))
    return dx, _down_rows(terms, gamma.shape)


@case(
    "RmsNormGrad",
    oracle=_rms_norm_grad,
    scale=_rms_norm_grad_scales,
    dtypes=lambda *sample: _gradient_dtypes(*sample)[:2],
    refusals=[refuse("rstd: expected a shape of 2", ones(2, 3), ones(2, 3), ones(3), ones(3))],
)
def _rms_norm_grad_sample(d: Draw) -> Sample:
    shape, row = _row_shapes(d)
    x, gamma = _activations(d, shape), _parameter(d, row)
    return d.tensor(shape), x, _rstd(x.double(), gamma, _eps(d)).to(_wide(d.dtype)), gamma


def _but_channels(x: Tensor) -> list[int]:
    return [0, *range(2, x.dim())]


def _by_channel(values: Any, x: Tensor) -> Any:
    return values.reshape(-1, *[1] * (x.dim() - 2)) if isinstance(values, Tensor) else values


def _batch_shape(d: Draw) -> list[int]:
    shape = d.shape(2, empty=False)
    if math.prod(shape) == shape[1]:
        shape[0] = 2
    return shape


def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, var: Any, training: bool, share: float, eps: float
) -> Any:
    centre, variance = (each.flatten() for each in _moments(x, _but_channels(x)))
    shift = centre if training else mean
    shifted: Any = None if mean is None else mean - shift
    out = F.batch_norm(x - _by_channel(shift, x), shifted, var, weight, bias, training, share, eps)
    if not training:
        return mean, var, out, None, None
    return None if mean is None else shifted + shift, var, out, centre, variance


def _batch_norm_scales(
    x: Tensor, weight: Any, bias: Any, mean: Any, var: Any, training: bool, _: float, eps: float
) -> Any:
    out, deviation = _norm_scales(x, _but_channels(x), eps)[:2]
    if not training:
        out = (x - _by_channel(mean, x)).abs() * _by_channel((var + eps).rsqrt(), x)
    out = out * _by_channel(_magnitude(weight, 1), x) + _by_channel(_magnitude(bias, 0), x)
    deviation, size = deviation.flatten(), x.abs().amax(_but_channels(x))
    variance = deviation * (deviation + size * (x != x.float()).any())
    return size + _magnitude(mean, 0), variance, out, deviation, variance


def _batch_norm_dtypes(x: Tensor, weight: Any, bias: Any, mean: Any, *_: Any) -> Any:
    running = None if mean is None else mean.dtype
    return running, running, x.dtype, _wide(x.dtype), _wide(x.dtype)


def _running(d: Draw, channels: int, training: bool) -> tuple[Any, Any]:
    if training and d.chance(0.3):
        return None, None
    dtype = d.choice(d.dtype, _wide(d.dtype))
    return d.tensor([channels], dtype=dtype), d.tensor([channels], 0.1, 2, dtype)


@case(
    "BatchNorm",
    oracle=_batch_norm,
    scale=_batch_norm_scales,
    dtypes=_batch_norm_dtypes,
    refusals=[
        refuse("x: expected rank 2 to 8", ones(3), training=True),
        refuse(r"weight: expected shape \[3\]", ones(2, 3), ones(2), training=True),
        refuse(r"runningVar: expected shape \[3\]", ones(2, 3), None, None, ones(3), ones(2)),
        refuse("x: expected more than 1 value", ones(1, 3), None, None, ones(3), ones(3), True),
        refuse("runningVar: expected a tensor, since training", ones(2, 3), None, None, ones(3)),
    ],
)
def _batch_norm_sample(d: Draw) -> Sample:
    shape, training = _batch_shape(d), d.chance(0.7)
    weight, bias = (d.maybe(_parameter(d, shape[1:2])) for _ in range(2))
    running = _running(d, shape[1], training)
    return _activations(d, shape), weight, bias, *running, training, d.choice(0.1, 0.7), _eps(d)


def _statistics_used(rest: Sequence[Any]) -> tuple[Tensor, Tensor]:
    running_mean, running_var, mean, variance, training, eps, _ = rest
    return (
        (mean, (variance + eps).rsqrt())
        if training
        else (running_mean, (running_var + eps).rsqrt())
    )


def _batch_norm_backward(dy: Tensor, x: Tensor, weight: Any, *rest: Any) -> Any:
    _, running_var, _, _, training, eps, mask = rest
    mean, rstd = _statistics_used(rest)
    zero, centred = torch.zeros_like(mean), x - _by_channel(mean, x)
    if training:
        centred = _centred(x, _but_channels(x), _by_channel(mean, x), _by_channel(rstd, x))
    running, saved = (
        ((None, None), (zero, rstd)) if training else ((zero, running_var), (None, None))
    )
    results = aten.native_batch_norm_backward(
        dy, centred, weight, *running, *saved, training, eps, _ALL
    )
    return _masked(results, mask)


def _batch_norm_backward_scales(dy: Tensor, x: Tensor, weight: Any, *rest: Any) -> Any:
    mean, rstd, weight = (
        _by_channel(v, x) for v in (*_statistics_used(rest), _magnitude(weight, 1))
    )
    dx, *terms = _gradient_scales(dy, (x - mean) * rstd, rstd, weight, _but_channels(x))
    return dx, *(each.sum(_but_channels(x)) for each in terms)


@case(
    "BatchNormBackward",
    oracle=_batch_norm_backward,
    scale=_batch_norm_backward_scales,
    dtypes=_gradient_dtypes,
    refusals=[
        refuse(pattern, ones(2, 3), ones(2, 3), None, None, None, mean, ones(3), on, 1e-5, _ALL)
        for pattern, mean, on in [
            (r"saveMean: expected shape \[3\]", ones(2), True),
            ("runningMean: expected a tensor, since training is off", ones(3), False),
        ]
    ],
)
def _batch_norm_backward_sample(d: Draw) -> Sample:
    shape, training = _batch_shape(d), d.chance(0.7)
    x, weight = _activations(d, shape), d.maybe(_parameter(d, shape[1:2]))
    saved = [each.flatten() if training else None for each in _saved(d, x, _but_channels(x))]
    running = _running(d, shape[1], training)
    return d.tensor(shape), x, weight, *running, *saved, training, _eps(d), _mask(d)


def _group_shape(d: Draw) -> tuple[list[int], tuple[int, int, int, int]]:
    shape = d.shape(2, empty=False)
    groups = d.choice(*(g for g in range(1, shape[1] + 1) if shape[1] % g == 0))
    return shape, (shape[0], shape[1], math.prod(shape[2:]), groups)


def _grouped(x: Tensor, groups: int) -> Tensor:
    return x.reshape(len(x), groups, -1)


def _group_norm(x: Tensor, weight: Any, bias: Any, *sizes_and_eps: Any) -> Any:
    grouped = _grouped(x, sizes_and_eps[3])
    mean = grouped.mean(2, keepdim=True)
    out, _, rstd = aten.native_group_norm(
        (grouped - mean).view(x.shape), weight, bias, *sizes_and_eps
    )
    return out, mean[..., 0], rstd


def _group_norm_scales(x: Tensor, weight: Any, bias: Any, *sizes_and_eps: Any) -> Any:
    out, mean, rstd = _norm_scales(_grouped(x, sizes_and_eps[3]), [2], sizes_and_eps[4])
    out = out.view(x.shape) * _by_channel(_magnitude(weight, 1), x)
    return out + _by_channel(_magnitude(bias, 0), x), mean[..., 0], rstd[..., 0]


@case(
    "GroupNorm",
    oracle=_group_norm,
    scale=_group_norm_scales,
    dtypes=lambda x, *_: (x.dtype, _wide(x.dtype), _wide(x.dtype)),
    refusals=[
        refuse(pattern, ones(2, 6, 5), None, None, *sizes)
        for pattern, sizes in [
            ("N: expected 2, given 1", (1, 6, 5, 2)),
            ("C: expected 6, given 3", (2, 3, 5, 3)),
            ("HxW: expected 5, given 4", (2, 6, 4, 2)),
            ("groups: expected at least 1, given 0", (2, 6, 5, 0)),
            ("groups: expected a divisor of the 6 channels, given 4", (2, 6, 5, 4)),
        ]
    ],
)
def _group_norm_sample(d: Draw) -> Sample:
    shape, sizes = _group_shape(d)
    weight, bias = (d.maybe(_parameter(d, shape[1:2])) for _ in range(2))
    return _activations(d, shape), weight, bias, *sizes, _eps(d)


def _group_norm_backward(
    dy: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Any, *rest: Any
) -> Any:
    *sizes, mask = rest
    centred = _centred(_grouped(x, sizes[3]), [2], mean[..., None], rstd[..., None]).view(x.shape)
    weight = torch.ones(sizes[1]) if weight is None else weight
    return _masked(
        aten.native_group_norm_backward(dy, centred, 0 * mean, rstd, weight, *sizes, _ALL), mask
    )


def _group_norm_backward_scales(
    dy: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Any, *rest: Any
) -> Any:
    weights = torch.ones_like(x) * _by_channel(_magnitude(weight, 1), x)
    dy, grouped, weights = (_grouped(each, rest[3]) for each in (dy, x, weights))
    normalised = (grouped - mean[..., None]) * rstd[..., None]
    dx, *terms = _gradient_scales(dy, normalised, rstd[..., None], weights, [2])
    return dx.view(x.shape), *(each.view(x.shape).sum(_but_channels(x)) for each in terms)


@case(
    "GroupNormBackward",
    oracle=_group_norm_backward,
    scale=_group_norm_backward_scales,
    dtypes=_gradient_dtypes,
    refusals=[
        refuse(
            "rstd: expected a shape of 4 elements",
            ones(2, 6),
            ones(2, 6),
            ones(2, 2),
            ones(2),
            None,
            2,
            6,
            1,
            2,
            _ALL,
        )
    ],
)
def _group_norm_backward_sample(d: Draw) -> Sample:
    shape, sizes = _group_shape(d)
    x, weight = _activations(d, shape), d.maybe(_parameter(d, shape[1:2]))
    mean, variance = (each[..., 0] for each in _saved(d, _grouped(x, sizes[3]), [2]))
    dtype = d.choice(d.dtype, mean.dtype)
    statistics = mean.to(dtype), (variance + _eps(d)).rsqrt().to(dtype)
    return d.tensor(shape), x, *statistics, weight, *sizes, _mask(d)


def _batch_of_scores(d: Draw, least_rank: int = 2) -> list[int]:
    shape = d.shape(least_rank, 2)
    shape[-1] = max(shape[-1], 1)
    return shape


def _labels(d: Draw, shape: Sequence[int]) -> tuple[Tensor, Tensor | None, int]:
    """Targets, weights and the index to ignore."""
    target, ignored = d.indices(shape[:-1], shape[-1]), d.choice(-100, -1, 0, shape[-1])
    if d.flag():
        target = target.masked_fill(d.tensor(shape[:-1], 0, 1) < 0.3, ignored)
    return target, d.maybe(_parameter(d, shape[-1:], 0.1)), ignored


def _bad_labels() -> list[tuple[str, Tensor, Tensor | None]]:
    """For scores of shape [2, 3]."""
    return [
        (
            "target: expected a class from 0 to 2 .* given 3 at position 1",
            torch.tensor([0, 3]),
            None,
        ),
        (
            "target: expected a class from 0 to 2 .* given -1 at position 0",
            torch.tensor([-1, 0]),
            None,
        ),
        (r"target: expected shape \[2\]", torch.tensor([0, 1, 2]), None),
        ("target: expected dtype", ones(2), None),
        (r"weight: expected shape \[3\]", torch.tensor([0, 1]), ones(2)),
    ]


@case(
    "NLLLoss",
    oracle=lambda scores, target, *rest: aten.nll_loss_forward(scores, target.long(), *rest),
    ulps=16,  # ATen's own sum of many float64 terms is no closer.
    dtypes=lambda scores, *_: (scores.dtype, _wide(scores.dtype)),
    refusals=[
        *(refuse(pattern, ones(2, 3), *labels) for pattern, *labels in _bad_labels()),
        refuse(r"reduction: expected 0 \(none\)", ones(2, 3), torch.tensor([0, 1]), None, 3),
        refuse("logProb: expected rank 1 to 2", ones(2, 3, 1), torch.tensor([0, 1])),
    ],
)
def _nll_loss(d: Draw) -> Sample:
    shape = _batch_of_scores(d, 1)
    target, weight, ignored = _labels(d, shape)
    return d.tensor(shape, -9, 0), target, weight, d.integer(0, 2), ignored


@case(
    "NLLLossBackward",
    oracle=lambda dy, scores, target, *rest: aten.nll_loss_backward(
        dy, scores, target.long(), *rest
    ),
    dtypes=lambda dy, scores, *_: scores.dtype,
    refusals=[
        refuse(pattern, ones(), ones(2, 3), target, weight, 1, -100, ones())
        for pattern, target, weight in _bad_labels()
    ],
)
def _nll_loss_backward(d: Draw) -> Sample:
    scores, target, *rest = _nll_loss(d)
    dy = d.tensor(target.shape if rest[1] == 0 else [])
    return dy, scores, target, *rest, d.tensor([], 0.5, 9)


def _reduced(rows: Tensor, target: Tensor, weight: Any, reduction: str, ignored: int) -> Tensor:
    counts = target.long() != ignored
    rows = rows.where(counts, 0)
    if reduction == "none":
        return rows
    total = counts.sum() if weight is None else weight[target[counts].long()].sum()
    return (rows.sum() / (total if reduction == "mean" else 1)).reshape(1)


def _cross_entropy(logits: Tensor, target: Tensor, *rest: Any) -> Any:
    weight, reduction, ignored, smoothing, z_scale, _ = rest
    lse = logits.logsumexp(1)
    rows = F.cross_entropy(
        logits,
        target.long(),
        weight,
        ignore_index=ignored,
        reduction="none",
        label_smoothing=smoothing,
    )
    z_rows = z_scale * lse**2
    loss, z_loss = (
        _reduced(each, target, weight, reduction, ignored) for each in (rows + z_rows, z_rows)
    )
    return loss, logits.log_softmax(1), z_loss, lse


def _cross_entropy_scales(logits: Tensor, target: Tensor, *rest: Any) -> Any:
    """The sum of exponentials has a relative error, which is an absolute one of its logarithm."""
    weight, reduction, ignored, _, z_scale, _ = rest
    z_rows = z_scale * (logits.logsumexp(1).abs() + 1) ** 2
    loss, z_loss = (
        _reduced(each, target, weight, reduction, ignored) for each in (z_rows + 2, z_rows)
    )
    return loss, 1, z_loss, 1


def _cross_entropy_options(d: Draw, shape: Sequence[int]) -> tuple[Any, ...]:
    target, weight, ignored = _labels(d, shape)
    return target, weight, d.choice(*_REDUCTIONS), ignored, d.choice(0, 0.1, 1), d.choice(0, 0.01)


@case(
    "CrossEntropyLoss",
    oracle=_cross_entropy,
    scale=_cross_entropy_scales,
    ulps=8,
    dtypes=lambda logits, *_: (logits.dtype, _wide(logits.dtype)) * 2,
    refusals=[
        *(refuse(pattern, ones(2, 3), *labels) for pattern, *labels in _bad_labels()),
        refuse("reduction: expected", ones(2, 3), torch.tensor([0, 1]), None, "max"),
        refuse("smoothing: expected a number in", ones(2, 3), torch.tensor([0, 1]), smoothing=2.0),
        refuse("logits: expected at least 1 class", ones(2, 0), torch.tensor([0, 1])),
    ],
)
def _cross_entropy_sample(d: Draw) -> Sample:
    shape, centre = _batch_of_scores(d), d.choice(0, 0, 100)
    return d.tensor(shape, centre - 4, centre + 4), *_cross_entropy_options(d, shape), d.flag()


def _cross_entropy_grad(
    dy: Tensor, log_prob: Tensor, target: Tensor, weight: Any, dz: Any, lse: Any, *rest: Any
) -> Any:
    reduction, ignored, smoothing, z_scale = rest

    def forward(x: Tensor) -> Tensor:
        # Logits whose log-softmax is exactly the one that was given: the sum that normalises them
        # is pinned to 1, and keeps its derivative.
        total = x.exp().sum(1)
        rise = (total - total.detach() + 1).log()
        scores = x - rise[:, None]
        rows = (1 - smoothing) * F.nll_loss(
            scores, target.long(), weight, ignore_index=ignored, reduction="none"
        )
        rows = rows - smoothing * (scores * (1 if weight is None else weight)).mean(1)
        z_rows = z_scale * (rise + (lse if z_scale else 0)) ** 2
        loss, z_loss = (
            _reduced(each, target, weight, reduction, ignored) for each in (rows, z_rows)
        )
        return (dy * (loss + z_loss) + (dz if z_scale and dz is not None else 0) * z_loss).sum()

    return gradient(forward, torch.ones(()), log_prob)


def _cross_entropy_grad_scales(
    dy: Tensor, log_prob: Tensor, target: Tensor, weight: Any, dz: Any, lse: Any, *rest: Any
) -> Any:
    reduction, ignored, smoothing, z_scale = rest
    factor = gradient(
        lambda rows: _reduced(rows, target, weight, reduction, ignored),
        torch.ones_like(dy),
        log_prob[:, 0],
    )
    dz, lse = (dz, lse) if z_scale else (None, None)  # Ignored, whatever their shapes.
    factor = factor * (dy.abs() + _magnitude(dz, 0)) * (1 + 2 * z_scale * _magnitude(lse, 0))
    return 2 * factor[:, None] * (log_prob.exp() + smoothing / log_prob.shape[1])


def _logits_dtype(dy: Tensor, log_prob: Tensor, *_: Any) -> torch.dtype:
    widened = dy.element_size() == 2 and log_prob.dtype == torch.float32
    return dy.dtype if widened else log_prob.dtype


@case(
    "CrossEntropyLossGrad",
    oracle=_cross_entropy_grad,
    scale=_cross_entropy_grad_scales,
    dtypes=_logits_dtype,
    refusals=[
        *(refuse(pattern, ones(1), ones(2, 3), *labels) for pattern, *labels in _bad_labels()),
        refuse(r"dy: expected shape \[1\]", ones(2), ones(2, 3), torch.tensor([0, 1])),
    ],
)
def _cross_entropy_grad_sample(d: Draw) -> Sample:
    shape = _batch_of_scores(d)
    logits = d.tensor(shape, -4, 4, d.choice(d.dtype, _wide(d.dtype)))
    target, weight, *rest = _cross_entropy_options(d, shape)
    dy, dz = (d.tensor(shape[:1] if rest[0] == "none" else [1]) for _ in range(2))
    lse = logits.logsumexp(1) if rest[-1] else None
    return dy, logits.log_softmax(1), target, weight, d.maybe(dz), lse, *rest


@case(
    "SoftmaxCrossEntropyWithLogits",
    oracle=lambda x, labels: (F.cross_entropy(x, labels, reduction="none"), x.softmax(1) - labels),
    scale=lambda x, labels: (1, x.softmax(1) + labels),
    ulps=8,
    refusals=[refuse(r"labels: expected shape \[2, 3\]", ones(2, 3), ones(3))],
)
def _soft_cross_entropy(d: Draw) -> Sample:
    shape, centre = _batch_of_scores(d), d.choice(0, 0, 100)
    return d.tensor(shape, centre - 4, centre + 4), d.tensor(shape, -4, 4).softmax(1)
