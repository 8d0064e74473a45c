"""The absolute, smooth and margin losses, and those between probabilities."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import Arguments, Scaled, gradient, ones, refuse, row

_REDUCTIONS = ("none", "mean", "sum")


def _dy(d: Draw, shape: Any, reduction: int) -> Tensor:
    return d.tensor(d.choice([], [1][: len(shape)]) if reduction else shape)


def _l1_backward(a: Arguments) -> Any:
    return gradient(lambda x: F.l1_loss(x, a.target, reduction=_REDUCTIONS[a.reduction]), a.dy, a.x)


row("L1Loss", ulps=4)


@row("L1LossBackward", oracle=_l1_backward, ulps=2)
@row("SmoothL1Loss SmoothL1LossBackward", ulps=4)
def _errors(d: Draw) -> Sample:
    """Some errors are 0, and some exactly beta."""
    shape, reduction = d.shape(), d.integer(0, 2)
    x = d.tensor(shape, special="mild")
    target = d.tensor(shape if "Backward" in d.name else d.broadcast(shape))
    x, target = (x.round(), target.round()) if d.chance(0.3) else (x, target)
    numbers = {"reduction": reduction, "beta": d.choice(0.0, 0.375, 1.0, 3.0)}
    return d.named(dy=_dy(d, shape, reduction), x=x, target=target, **numbers)


# The exponential magnifies the rounding of a margin of up to 8.
@row("SoftMarginLoss SoftMarginLossBackward", ulps=8)
def _margins(d: Draw) -> Sample:
    shape, reduction = d.shape(), d.integer(0, 2)
    x, target = d.tensor(shape, -8, 8), d.tensor(shape, -1, 1)
    x, target = (8 * x, target.sign()) if d.flag() else (x, target)
    return d.named(dy=_dy(d, shape, reduction), x=x, target=target, reduction=reduction)


@row("BinaryCrossEntropy BinaryCrossEntropyBackward", ulps=4)
def _probabilities(d: Draw) -> Sample:
    shape, reduction = d.shape(), d.integer(0, 2)
    x, target = (d.tensor(shape, -0.1, 1.1).clamp(0, 1) for _ in range(2))
    weight = d.maybe(d.tensor(d.broadcast(shape), 0, 2))
    dy = _dy(d, shape, reduction)
    return d.named(dy=dy, x=x, target=target, weight=weight, reduction=reduction)


def _divergence(a: Arguments, x: Tensor, target: Tensor) -> Any:
    return torch.ops.aten.kl_div(x, target, a.reduction, log_target=a.logTarget)


def _divergence_scale(a: Arguments) -> Any:
    """With this x, nothing cancels."""
    logarithm = a.target if a.logTarget else a.target.where(a.target > 0, 1).log()
    return _divergence(a, -a.x.abs() - 2 * logarithm.abs(), a.target)


def _divergence_gradient(a: Arguments) -> Scaled:
    def of(dy: Tensor, x: Tensor) -> Any:
        dy = dy if a.reduction else dy.expand(torch.broadcast_shapes(x.shape, a.target.shape))
        if a.op.name == "KlDivBackward":
            return gradient(lambda x: _divergence(a, x, a.target), dy, x)
        found = gradient(lambda target: _divergence(a, x, target), dy, a.target)
        return found if a.logTarget else found.where(a.target != 0, 0)

    logarithm = a.target if a.logTarget else a.target.where(a.target > 0, 1).log()
    far = -a.x.abs() - 2 * (logarithm.abs().max() if logarithm.numel() else 0)
    return Scaled(of(a.dy, a.x), of(a.dy.abs(), far))


@row("KlDiv", scale=_divergence_scale)
@row("KlDivBackward KlDivTargetBackward", oracle=_divergence_gradient, ulps=4)
def _distributions(d: Draw) -> Sample:
    shape, reduction, is_log = d.shape(), d.integer(0, 2), d.flag()
    x, target = d.tensor(d.broadcast(shape), -5, 0), d.tensor(d.broadcast(shape), -0.2, 1)
    target = -3 * target.abs() if is_log else target.clamp(min=0)
    dy = _dy(d, torch.broadcast_shapes(x.shape, target.shape), reduction)
    return d.named(dy=dy, x=x, target=target, reduction=reduction, logTarget=is_log)


_X, _BEYOND = ones(2, 3), torch.tensor([0.5, 1.25])
_BROADCASTING = "L1Loss SmoothL1Loss SoftMarginLoss KlDiv"
_OUTSIDE = r"expected values from 0 to 1, given 1.25 at position \[1\]"
refuse(_BROADCASTING, "target: expected a shape that broadcasts with", _X, ones(2))
refuse("L1Loss", "x: expected a floating-point dtype for a mean", _X.long(), _X.long())
refuse("BinaryCrossEntropy", f"x: {_OUTSIDE}", _BEYOND, ones(2), None, 0)
refuse("BinaryCrossEntropy", f"target: {_OUTSIDE}", ones(2), _BEYOND)
refuse("BinaryCrossEntropy", "x: expected .* given nan", math.nan * _X, _X)
refuse("BinaryCrossEntropy", r"target: expected shape \[2, 3\]", _X, ones(3))
refuse("BinaryCrossEntropy", "weight: expected a shape that broadcasts to", ones(3), ones(3), _X)
refuse("KlDivBackward KlDivTargetBackward", r"dy: expected shape \[\]", _X, _X, _X)
