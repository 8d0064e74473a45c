"""The norms that are fused with a residual sum or an activation.

A backward is held to the formula of the gradient, since it is given statistics that were rounded.
tests/npu/test_layers.py holds each against autograd too.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import Arguments, Scaled, gradient, ones, refuse, row
from opsnn._check.table.normalization import magnitude, parameter

_F32 = torch.float32


def _row_axes(a: Arguments) -> list[int]:
    return list(range(-a.gamma.dim(), 0))


def _rms_norm(a: Arguments) -> Any:
    is_gemma = a.op.name == "GemmaRmsNorm"
    x = a.x if is_gemma else a.a + a.b
    rstd = (x.square().mean(_row_axes(a), keepdim=True) + a.eps).rsqrt()
    out = x * rstd * (a.gamma + is_gemma)
    if a.op.name == "InplaceAddRmsNorm":
        return out, x, rstd
    return (out, rstd) if is_gemma else (out, out, rstd, x)


def _sum_and_size(a: Arguments) -> tuple[Tensor, Tensor]:
    """What is normalised, and the magnitude of its terms."""
    if a.op.name.startswith("Deep"):
        return a.alpha * a.x + a.gx, (a.alpha * a.x).abs() + a.gx.abs()
    bias = a.values.get("bias")
    return a.a + a.b + (0 if bias is None else bias), a.a.abs() + a.b.abs() + magnitude(bias, 0)


def _normalised(x: Tensor, size: Tensor, axes: list[int], eps: float) -> tuple[Any, Any]:
    """The normalised x, its mean and its rstd; and the scales of the three."""
    mean = x.mean(axes, keepdim=True) if x.numel() else x.sum(axes, keepdim=True)
    rstd = ((x - mean).square().mean(axes, keepdim=True) + eps).rsqrt()
    n, typical = (x - mean) * rstd, size.square().mean(axes, keepdim=True).sqrt()
    conditioning = 1 + typical * rstd
    return (n, mean, rstd), (
        size * rstd + (1 + n.abs()) * conditioning,
        typical,
        rstd * conditioning,
    )


def _layer_norm(a: Arguments) -> Scaled:
    x, size = _sum_and_size(a)
    (n, *statistics), (reach, *scales) = _normalised(x, size, _row_axes(a), a.eps)
    out, scale = n * a.gamma + a.beta, reach * a.gamma.abs() + a.beta.abs()
    if a.op.name == "DeepNorm":
        return Scaled((*statistics, out), (*scales, scale))
    return Scaled((out, *statistics, x), (scale, *scales, size))


def _gradients(dy: Tensor, n: Tensor, rstd: Any, weight: Any, axes: list[int], sign: int) -> Any:
    """That of x, and the terms of the weight's and the bias's. A sign of 1 gives their scales."""
    g = dy * weight
    means = g.mean(axes, keepdim=True) + n * (g * n).mean(axes, keepdim=True)
    return rstd * (g + sign * means), dy * n, dy


def _layer_norm_grad(a: Arguments) -> Scaled:
    (x, size), axes = _sum_and_size(a), _row_axes(a)
    dy = torch.zeros_like(x) if a.dy is None else a.dy
    mean, rstd = (each.reshape(x.sum(axes, keepdim=True).shape) for each in (a.mean, a.rstd))

    def results(dx: Tensor, *terms: Tensor, dsum: Any) -> Any:
        dgamma, dbeta = (each[None].flatten(0, axes[0] - 1).sum(0) for each in terms)
        if a.op.name == "DeepNormGrad":
            return a.alpha * dx, dx, dbeta, dgamma
        return dx if dsum is None else dx + dsum, dgamma, dbeta

    dsum, reach = a.values.get("dsum"), 1 + (size + mean.abs()) * rstd.abs()
    exact = _gradients(dy, (x - mean) * rstd, rstd, a.gamma, axes, -1)
    of_dx, *of_terms = _gradients(dy.abs(), reach, rstd.abs(), a.gamma.abs(), axes, 1)
    # A subtotal of 64 rows in float32 may lose 16 ulps, and comes near that if the rows are alike.
    scales = of_dx, *(4 * each for each in of_terms)
    return Scaled(results(*exact, dsum=dsum), results(*scales, dsum=magnitude(dsum, 0)))


@row("InplaceAddRmsNorm AddRmsNormCast GemmaRmsNorm", oracle=_rms_norm, ulps=4)
@row("AddLayerNorm DeepNorm", oracle=_layer_norm, ulps=4)
@row("AddLayerNormGrad DeepNormGrad", oracle=_layer_norm_grad, ulps=4)
def _rows(d: Draw) -> Sample:
    shape = d.shape(1)
    last = shape[-d.choice(1, 1, d.integer(1, len(shape))) :]
    x, other, dy = d.tensor(shape, -1, 3), d.tensor(shape), d.tensor(shape)
    alpha = d.choice(0.3, 2.0) if d.name.startswith("Deep") else 1
    total = alpha * x.double() + other.double()
    _, mean, rstd = _normalised(total, total, list(range(-len(last), 0)), 0.1)[0]
    return d.named(
        a=x,
        x=x,
        b=other,
        gx=other,
        mean=mean.float(),
        rstd=rstd.float(),
        dy=d.maybe(dy) if d.name == "AddLayerNormGrad" else dy,
        dsum=d.maybe(d.tensor(shape)),
        gamma=parameter(d, last),
        beta=parameter(d, last),
        bias=d.maybe(d.tensor(d.choice(last, shape))),
        alpha=alpha,
        eps=d.choice(1e-5, 0.1),
        additionalOutput=d.flag(),
    )


def _both(a: Arguments) -> torch.dtype:
    return torch.promote_types(a.a.dtype, a.b.dtype)


row("InplaceAddRmsNorm", dtypes=lambda a: (a.a.dtype, a.b.dtype, _F32))
row("AddRmsNormCast", dtypes=lambda a: (_F32, _both(a), _F32, _both(a)))
row("GemmaRmsNorm", dtypes=lambda a: (a.x.dtype, _F32))
row("AddLayerNorm", dtypes=lambda a: (_both(a), _F32, _F32, _both(a)))
row("AddLayerNormGrad", dtypes=lambda a: (a.a.dtype, _F32, _F32))
row("DeepNorm", dtypes=lambda a: (_F32, _F32, a.x.dtype))
row("DeepNormGrad", dtypes=lambda a: (a.x.dtype, a.gx.dtype, _F32, _F32))

_X = ones(2, 3)
refuse("InplaceAddRmsNorm AddRmsNormCast", r"b: expected shape \[2, 3\]", _X, ones(3), ones(3))
refuse("GemmaRmsNorm", "gamma: expected one or more last axes", _X, ones(2))
refuse("AddLayerNorm DeepNorm", r"(beta|gamma): expected", _X, _X, ones(3), ones(2))
refuse("DeepNormGrad", r"mean: expected shape \[2, 1\]", _X, _X, _X, ones(3), ones(3), ones(2))


def _grouped(a: Arguments, x: Any, absent: float = 0) -> Any:
    """As [N, groups, channels of a group, positions], which a channel's number broadcasts to."""
    if x is None:
        return torch.tensor(absent)
    members = a.x.shape[1] // a.groups
    if x.dim() == 1:
        return x.reshape(a.groups, members, 1)
    return x.reshape(len(x), a.groups, members, a.x.shape[2:].numel())


def _group_norm(a: Arguments) -> Scaled:
    x, weight, bias = _grouped(a, a.x), _grouped(a, a.weight, 1.0), _grouped(a, a.bias)
    (n, *statistics), (reach, *scales) = _normalised(x, x.abs(), [2, 3], a.eps)
    y, scale = n * weight + bias, reach * weight.abs() + bias.abs()
    if a.values.get("activateSwish", True):
        y = y * (a.values.get("swishScale", 1) * y).sigmoid()
    return Scaled(
        (y.reshape(a.x.shape), *(each[..., 0, 0] for each in statistics)),
        (scale.reshape(a.x.shape), *(each[..., 0, 0] for each in scales)),
    )


def _group_norm_grad(a: Arguments) -> Scaled:
    x, dy, weight, bias = (_grouped(a, each) for each in (a.x, a.dy, a.weight, a.bias))
    mean, rstd = a.mean[..., None, None], a.rstd[..., None, None]
    n, reach = (x - mean) * rstd, 1 + ((x - mean) * rstd).abs()
    dz = gradient(F.silu, dy, a.swishScale * (n * weight + bias))
    size = dy.abs() * (1 + abs(a.swishScale) * (reach * weight.abs() + bias.abs()))

    def results(dx: Tensor, *terms: Tensor) -> Any:
        return dx.reshape(a.x.shape), *(each.sum([0, 3]).flatten() for each in terms)

    return Scaled(
        results(*_gradients(dz, n, rstd, weight, [2, 3], -1)),
        results(*_gradients(size, reach, rstd.abs(), weight.abs(), [2, 3], 1)),
    )


@row("GroupNormSilu GroupNormSwish", oracle=_group_norm)
@row("GroupNormSwishGrad", oracle=_group_norm_grad)
def _groups(d: Draw) -> Sample:
    shape = d.shape(2, empty=False)
    groups = d.choice(*(g for g in range(1, shape[1] + 1) if shape[1] % g == 0))
    x, affine = d.tensor(shape, -1, 3), {n: parameter(d, shape[1:2]) for n in ("weight", "bias")}
    members = x.double().reshape(shape[0], groups, -1)
    mean, rstd = members.mean(2), (members.var(2, correction=0) + 0.1).rsqrt()
    return d.named(
        **{n: d.maybe(each) if d.name == "GroupNormSilu" else each for n, each in affine.items()},
        **{name: d.chance(0.7) for name in ("activateSwish", "needsDweight", "needsDbias")},
        x=x,
        dy=d.tensor(shape),
        mean=mean.float(),
        rstd=rstd.float(),
        groups=groups,
        eps=d.choice(1e-5, 0.1),
        swishScale=d.choice(1.0, 1.702),
    )


_GROUP_NORMS = "GroupNormSilu GroupNormSwish"
row(f"{_GROUP_NORMS} GroupNormSwishGrad", dtypes=lambda a: (a.x.dtype, _F32, _F32), ulps=4)
refuse(_GROUP_NORMS, "groups: expected a divisor of the 3 channels", _X, ones(3), ones(3), 2)
refuse(_GROUP_NORMS, r"bias: expected shape \[3\]", _X, ones(3), ones(2), 1)
