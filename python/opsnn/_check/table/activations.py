"""Activations, gated units and rotary embedding."""

import functools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn._check.draw import Draw, Sample, drawn
from opsnn._check.rows import Arguments, Scaled, gradient, ones, refuse, row


def _x(d: Draw, shape: list[int] | None = None) -> Tensor:
    reach = d.choice(1, 4, 12)
    return d.tensor(d.shape() if shape is None else shape, -reach, reach)


def _gated(x: Tensor, logit: Tensor) -> Tensor:
    """x * sigmoid(logit). Torch's own derivatives cancel, and miss float64's last digits."""
    lower = logit.clamp(max=0).exp()
    return x * torch.where(logit < 0, lower / (1 + lower), F.logsigmoid(logit).exp())


def _gelu_backward(a: Arguments) -> Any:
    def by_tanh(x: Tensor) -> Tensor:
        return _gated(x, math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))

    if a.approximate == "none":
        return a.twin()
    return gradient(by_tanh, *torch.broadcast_tensors(a.dy, a.x))


def _silu_backward(a: Arguments) -> Any:
    return gradient(lambda x: _gated(x, x), *torch.broadcast_tensors(a.dy, a.x))


# In float64, torch's Gelu is only as good as an ulp of 1 in its lower tail, and so errors are taken
# relative to x. tests/elementwise holds the tail itself against erfc.
row("Gelu GeluV2", scale=lambda a: a.x / 2)
row("Threshold", ulps=1, sample=lambda d: drawn(d, True, value=d.choice(0, 7, 99)))
row("ThresholdBackward", ulps=1, sample=lambda d: drawn(d, True))
row("LeakyRelu LeakyReluBackward", ulps=2)
row("Silu Hardsigmoid Hardswish Softplus", ulps=4)
row("Elu", ulps=6, sample=lambda d: (_x(d), d.number(0, 2), d.number(0, 2), d.number(0, 2)))
# A slope is at most about 1.
row("GeluBackward GeluBackwardV2 SiluBackward SigmoidBackward TanhBackward", scale=lambda a: a.dy)
row("GeluBackwardV2", oracle=_gelu_backward)
row("SiluBackward", oracle=_silu_backward)
# At the ends of the range these oracles overflow, or multiply an infinity by 0.
_SMOOTH = "Gelu GeluV2 Silu Hardswish GeluBackward GeluBackwardV2 SiluBackward"
row(_SMOOTH, sample=lambda d: drawn(d, special=False, x=_x(d)))
refuse("LeakyReluBackward", "slope: expected at least 0 with xIsResult", ones(2), ones(2), -1, True)


row("Hardtanh", ulps=1)
refuse("Hardtanh", "maxVal: expected a whole number", ones(2).int(), 0, 1.5)


def _hardswish_with_closed_corners(a: Arguments) -> Any:
    return a.dy * torch.where(a.x < -3, 0, torch.where(a.x > 3, 1, a.x / 3 + 0.5))


@row("HardtanhBackward", ulps=1)
@row("HardswishBackward", oracle=_hardswish_with_closed_corners)
@row("HardswishBackward HardswishBackwardV2", scale=lambda a: a.dy, ulps=2)
# Torch's 1 / 6 is a float32.
@row("HardsigmoidBackward", oracle=lambda a: torch.where(a.x.abs() < 3, a.dy / 6, 0), ulps=2)
def _on_the_corners(d: Draw) -> Sample:
    """For the other two, torch's vector and scalar loops disagree on NaN."""
    x = d.tensor(d.shape(), -7, 7, special=d.name == "HardsigmoidBackward")
    bounds = {"minVal": d.choice(0, -1.5), "maxVal": d.choice(6, 1.0)}
    return drawn(d, False, x=(2 * x).round() / 2 if d.flag() else x, **bounds)


@row("Softplus")
def _softplus(d: Draw) -> Sample:
    return d.tensor(d.shape(), -30, 30, special=True), d.choice(1, 2.0, 0.5), d.choice(20, 4.0)


def _swiglu(x: Tensor, dim: int) -> Tensor:
    a, b = x.tensor_split(2, dim)
    return _gated(a, a) * b


def _swiglu_grad(a: Arguments) -> Scaled:
    scale = torch.cat([a.dy * a.x.tensor_split(2, a.dim)[1], a.dy * 0], a.dim)
    return Scaled(gradient(lambda x: _swiglu(x, a.dim), a.dy, a.x), scale)


def _geglu(a: Arguments) -> Scaled:
    gate, other = a.x.tensor_split(2, a.dim)[:: 1 if a.activateLeft else -1]
    activated = F.gelu(gate, approximate=("tanh", "none")[a.approximate])
    return Scaled((activated * other, activated), (gate / 2 * other, gate / 2))


@row("SwiGlu", oracle=lambda a: _swiglu(a.x, a.dim), ulps=4)
@row("SwiGluGrad", oracle=_swiglu_grad, ulps=4)
@row("GeGluV3", oracle=_geglu, ulps=4)
def _gate(d: Draw) -> Sample:
    shape = d.shape(1)
    dim, dy = d.axis(len(shape)), d.tensor(shape)
    shape[dim] *= 2
    return drawn(d, x=_x(d, shape), dy=dy, dim=dim)


refuse("SwiGlu", "x: expected an even size along axis 1", ones(2, 3))
refuse("SwiGlu", "dim: expected an axis from -2 to 1", ones(2, 2), 2)
refuse("SwiGluGrad", r"dy: expected shape \[2, 2\]", ones(2, 4), ones(2, 4))


def _rotate(x: Tensor, cos: Tensor, sin: Tensor, mode: int, sign: int) -> Tensor:
    if mode == 0:
        a, b = x.tensor_split(2, -1)
        return x * cos + torch.cat([sign * b, a], -1) * sin
    return x * cos + torch.stack([sign * x[..., 1::2], x[..., ::2]], -1).flatten(-2) * sin


def _rotary(a: Arguments) -> Scaled:
    """The scale is the same sum, with every term positive."""

    def results(sign: int) -> Any:
        x, cos, sin, dy = (a.values.get(name) for name in ("x", "cos", "sin", "dy"))
        inputs: Any = [t if t is None or sign < 0 else t.abs() for t in (dy, x, cos, sin)]
        forward = functools.partial(_rotate, mode=a.mode, sign=sign)
        if dy is None:
            return forward(*inputs[1:])
        return gradient(forward, inputs[0], inputs[0 if x is None else 1], *inputs[2:])

    return Scaled(results(-1), results(1))


@row("RotaryPositionEmbedding RotaryPositionEmbeddingGrad", oracle=_rotary, ulps=4)
def _rotary_sample(d: Draw) -> Sample:
    *leading, pairs = d.shape(1)
    shape, angles = [*leading, 2 * pairs], [*d.broadcast(leading), 2 * pairs]
    x = d.maybe(d.tensor(shape)) if d.name.endswith("Grad") else d.tensor(shape)
    return drawn(d, dy=d.tensor(shape), x=x, cos=d.tensor(angles), sin=d.tensor(angles))


_ROTARY = "RotaryPositionEmbedding"
refuse(_ROTARY, "x: expected a last axis of even size", ones(2, 3), ones(3), ones(3))
refuse(_ROTARY, "cos: expected a shape that broadcasts", ones(2, 4), ones(2, 2), ones(2, 2))
refuse(_ROTARY, r"sin: expected shape \[4\]", ones(2, 4), ones(4), ones(2, 4))


row("Celu", ulps=6, sample=lambda d: (_x(d), d.choice(1, d.number(0.5, 2))))
refuse("Celu", "alpha: expected a number other than 0", ones(2), 0)
refuse("EluBackward", "alpha: expected at least 0 with isResult", ones(2), -1, 1, 1, True, ones(2))
row("Mish LogSigmoid", ulps=4)


def _mish_backward(a: Arguments) -> Tensor:
    """Torch's 1 - tanh^2 cancels."""
    soft = -F.logsigmoid(-a.x)
    slope: Tensor = soft.tanh() + _gated(a.x, a.x) / soft.cosh() ** 2
    return slope.mul(a.dy)


row("MishBackward", oracle=_mish_backward, scale=lambda a: a.dy)
row("MishBackward", sample=lambda d: drawn(d, special=False, x=_x(d)))


@row("EluBackward", scale=lambda a: a.dy * a.alpha * a.scale * a.inputScale)
def _elu_backward(d: Draw) -> Sample:
    """Torch's vector and scalar loops disagree on NaN."""
    numbers = {name: d.choice(1, d.number(0.5, 2)) for name in ("alpha", "scale", "inputScale")}
    return drawn(d, False, x=_x(d), **numbers)


@row("SoftplusBackward")
def _softplus_backward(d: Draw) -> Sample:
    x = d.tensor(d.shape(), -30, 30)
    return drawn(d, False, x=x, beta=d.choice(1, 2.0, 0.5), threshold=d.choice(20, 4.0))


@row("Hardshrink HardshrinkBackward SoftshrinkBackward", ulps=1)
def _on_the_width(d: Draw) -> Sample:
    """For the gradients, torch's vector and scalar loops disagree on NaN."""
    x = d.tensor(d.shape(), special=d.name == "Hardshrink")
    return drawn(d, False, x=(4 * x).round() / 4 if d.flag() else x, width=d.choice(0, 0.5, 1.25))


def _add_relu(a: Arguments) -> Any:
    return torch.add(a.x, a.y, alpha=a.alpha).relu()


@row("AddRelu InplaceAddRelu", oracle=_add_relu, scale=lambda a: a.x.abs() + abs(a.alpha * a.y))
def _sum(d: Draw) -> Sample:
    shape, alpha = d.shape(), d.choice(1, 3, 0.5 if d.dtype.is_floating_point else 2)
    return d.tensor(shape, -99, 99), d.tensor(d.broadcast(shape), -99, 99), alpha


def _glu(x: Tensor, dim: int) -> Tensor:
    return _gated(*x.tensor_split(2, dim))


row("Glu", ulps=4, sample=_gate)
row("GluBackward", ulps=4, sample=_gate)
row("GluBackward", oracle=lambda a: gradient(lambda x: _glu(x, a.dim), a.dy, a.x))
refuse("Glu", "x: expected an even size along axis 1", ones(2, 3))
refuse("GluBackward", r"dy: expected shape \[2, 2\]", ones(2, 4), ones(2, 4))

row("LogSigmoidForward", ulps=4, sample=lambda d: (d.tensor(d.shape(), -40, 40, special=True),))


@row("LogSigmoidBackward", oracle=lambda a: _gated(a.dy, -a.x), ulps=4)
def _with_a_buffer(d: Draw) -> Sample:
    x = d.tensor(d.shape(), -40, 40)
    return d.tensor(x.shape), x, (-x.double().abs()).exp()


row("LogSigmoidBackward", dtypes=lambda a: a.x.dtype)


def _prelu(x: Tensor, weight: Tensor) -> Tensor:
    if weight.ndim == 1:
        return F.prelu(x, weight)
    result: Tensor = torch.ops.aten._prelu_kernel(x, weight)
    return result


def _prelu_backward(a: Arguments) -> Scaled:
    magnitudes = gradient(_prelu, a.dy.abs(), -a.x.abs(), a.weight)[1]
    return Scaled(gradient(_prelu, a.dy, a.x, a.weight), (0, magnitudes))


@row("Prelu", oracle=lambda a: _prelu(a.x, a.weight), ulps=1)
@row("PreluBackward", oracle=_prelu_backward, ulps=8)
def _slopes(d: Draw) -> Sample:
    shape = d.shape()
    slopes = d.choice([1], shape[1:2] or [1], [size if d.flag() else 1 for size in shape])
    slopes = [1] if len(shape) == 1 else slopes
    return drawn(d, dy=d.tensor(shape), x=d.tensor(shape), weight=d.tensor(slopes))


refuse("Prelu", r"weight: expected shape \[3\]", ones(2, 3, 4), ones(4))
refuse("PreluBackward", r"dy: expected shape \[2, 3\]", ones(3), ones(2, 3), ones(3))
