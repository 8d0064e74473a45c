"""Activations, gated units, rotary embedding, and the gradients of elementwise losses."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn._table import Draw, Entry, Sample, case, gradient, ones, refuse

_FORMS = ("none", "tanh")
_REDUCTIONS = ("none", "mean", "sum")

# In float64, torch's Gelu is only as good as an ulp of 1 in its lower tail, and so errors are taken
# relative to x. tests/elementwise holds the tail itself against erfc.


def _x(d: Draw, shape: list[int] | None = None) -> Tensor:
    reach = d.choice(1, 4, 12)
    return d.tensor(d.shape() if shape is None else shape, -reach, reach)


@case("Gelu", oracle=F.gelu, scale=lambda x: x / 2)
@case("Silu", oracle=F.silu)
@case("Hardsigmoid", oracle=F.hardsigmoid)
@case("Hardswish", oracle=F.hardswish)
def _unary(d: Draw) -> Sample:
    return (_x(d),)


@case(
    "GeluV2",
    oracle=lambda x, form: F.gelu(x, approximate=_FORMS[form]),
    scale=lambda x, form: x / 2,
    refusals=[refuse(r"approximate: expected 0 \(erf\) or 1", ones(2), 2)],
)
def _gelu(d: Draw) -> Sample:
    return _x(d), d.integer(0, 1)


def _elementwise_gradient(forward: Callable[[Tensor], Tensor], dy: Tensor, x: Tensor) -> Any:
    """The operators broadcast dy and x against each other, which autograd does not."""
    return gradient(forward, *torch.broadcast_tensors(dy, x))


def _dy_of_each(dy: Tensor, x: Tensor, *_: Any) -> Tensor:
    return dy.expand(torch.broadcast_shapes(dy.shape, x.shape))


def _backward(names: str, forward: Callable[..., Tensor], **options: Any) -> Entry:
    """For dy, x and the forward's other arguments. A slope is at most about 1."""

    def oracle(dy: Tensor, x: Tensor, *rest: Any) -> Any:
        return _elementwise_gradient(lambda x: forward(x, *rest), dy, x)

    return case(names, oracle=oracle, scale=_dy_of_each, **options)


def _gated(x: Tensor, logit: Tensor) -> Tensor:
    """x * sigmoid(logit). Torch's own derivatives cancel, and miss float64's last digits."""
    lower = logit.clamp(max=0).exp()
    return x * torch.where(logit < 0, lower / (1 + lower), F.logsigmoid(logit).exp())


def _gelu_of_form(x: Tensor, form: str) -> Tensor:
    if form == "none":
        return F.gelu(x)
    return _gated(x, math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))


@_backward("GeluBackward", F.gelu)
@_backward("SiluBackward", lambda x: _gated(x, x))
def _dy_and_x(d: Draw) -> Sample:
    shape = d.shape()
    return d.tensor(shape), _x(d, shape)


@_backward(
    "GeluBackwardV2",
    _gelu_of_form,
    refusals=[refuse("approximate: expected none or tanh", ones(2), ones(2), "erf")],
)
def _gelu_backward(d: Draw) -> Sample:
    return *_dy_and_x(d), d.choice(*_FORMS)


@case(
    "SigmoidBackward",
    oracle=lambda dy, y: _elementwise_gradient(torch.sigmoid, dy, y.logit()),
    scale=_dy_of_each,
)
@case(
    "TanhBackward",
    oracle=lambda dy, y: _elementwise_gradient(torch.tanh, dy, y.atanh()),
    scale=_dy_of_each,
)
def _from_result(d: Draw) -> Sample:
    shape = d.shape()
    return d.tensor(shape), d.tensor(shape, 0.01, 0.98)


@_backward("ThresholdBackward", lambda x, threshold: F.threshold(x, threshold, 0))
def _threshold_backward(d: Draw) -> Sample:
    shape = d.shape()
    return d.tensor(shape), d.tensor(shape, special=True), d.choice(0, 0.5, 0.1)


@case("InplaceThreshold", oracle=F.threshold, ulps=1)
def _threshold(d: Draw) -> Sample:
    return d.tensor(d.shape(), special=True), d.choice(0, 0.5), d.choice(0, -3.0)


@case("LeakyRelu", oracle=F.leaky_relu, ulps=2)
def _leaky_relu(d: Draw) -> Sample:
    return d.tensor(d.shape(), special=True), d.number(-1, 1)


@_backward(
    "LeakyReluBackward",
    lambda x, slope, _: F.leaky_relu(x, slope),
    refusals=[refuse("slope: expected at least 0 with xIsResult", ones(2), ones(2), -1, True)],
)
def _leaky_relu_backward(d: Draw) -> Sample:
    return *_dy_and_x(d), d.number(0, 1), d.flag()


@case("Elu", oracle=torch.ops.aten.elu, ulps=6)
def _elu(d: Draw) -> Sample:
    return _x(d), d.number(0, 2), d.number(0, 2), d.number(0, 2)


@case("Softplus", oracle=F.softplus)
def _softplus(d: Draw) -> Sample:
    return d.tensor(d.shape(), -30, 30, special=True), d.choice(1, 2.0, 0.5), d.choice(20, 4.0)


@case("Softshrink", oracle=F.softshrink, scale=lambda x, width: x)
def _softshrink(d: Draw) -> Sample:
    return d.tensor(d.shape(), special=True), d.number(0, 1)


def _halved(d: Draw) -> tuple[Tensor, list[int], int]:
    shape = d.shape(1)
    dim = d.axis(len(shape))
    doubled = list(shape)
    doubled[dim] *= 2
    return _x(d, doubled), shape, dim


def _swiglu(x: Tensor, dim: int) -> Tensor:
    a, b = x.tensor_split(2, dim)
    return _gated(a, a) * b


@case(
    "SwiGlu",
    oracle=_swiglu,
    refusals=[
        refuse("x: expected an even size along axis 1", ones(2, 3)),
        refuse("dim: expected an axis from -2 to 1", ones(2, 2), 2),
    ],
)
def _gate(d: Draw) -> Sample:
    x, _, dim = _halved(d)
    return x, dim


@case(
    "SwiGluGrad",
    oracle=lambda dy, x, dim: gradient(lambda x: _swiglu(x, dim), dy, x),
    scale=lambda dy, x, dim: torch.cat([dy * x.tensor_split(2, dim)[1], dy * 0], dim),
    refusals=[refuse(r"dy: expected shape \[2, 2\]", ones(2, 4), ones(2, 4))],
)
def _gate_backward(d: Draw) -> Sample:
    x, shape, dim = _halved(d)
    return d.tensor(shape), x, dim


def _geglu(x: Tensor, dim: int, form: int, left: bool, scale: bool = False) -> Any:
    a, b = x.tensor_split(2, dim)[:: 1 if left else -1]
    activated = a / 2 if scale else F.gelu(a, approximate=_FORMS[1 - form])
    return activated * b, activated


@case("GeGluV3", oracle=_geglu, scale=functools.partial(_geglu, scale=True))
def _gelu_gate(d: Draw) -> Sample:
    x, _, dim = _halved(d)
    return x, dim, d.integer(0, 1), d.flag()


def _rotate(x: Tensor, cos: Tensor, sin: Tensor, mode: int, sign: int = -1) -> Tensor:
    if mode == 0:
        a, b = x.tensor_split(2, -1)
        return x * cos + torch.cat([sign * b, a], -1) * sin
    return x * cos + torch.stack([sign * x[..., 1::2], x[..., ::2]], -1).flatten(-2) * sin


@case(
    "RotaryPositionEmbedding",
    oracle=_rotate,
    scale=lambda x, cos, sin, mode: _rotate(x.abs(), cos.abs(), sin.abs(), mode, 1),
    refusals=[
        refuse("x: expected a last axis of even size", ones(2, 3), ones(3), ones(3)),
        refuse("cos: expected a shape that broadcasts", ones(2, 4), ones(2, 2), ones(2, 2)),
        refuse(r"sin: expected shape \[4\]", ones(2, 4), ones(4), ones(2, 4)),
        refuse(r"mode: expected 0 \(halves\) or 1", ones(4), ones(4), ones(4), 2),
    ],
)
def _rotary(d: Draw) -> Sample:
    *leading, pairs = d.shape(1)
    angles = [*d.broadcast(leading), 2 * pairs]
    return d.tensor([*leading, 2 * pairs]), d.tensor(angles), d.tensor(angles), d.integer(0, 1)


def _rotate_backward(
    dy: Tensor, cos: Tensor, sin: Tensor, x: Tensor | None, mode: int, sign: int = -1
) -> Any:
    forward = functools.partial(_rotate, mode=mode, sign=sign)
    dx, dcos, dsin = gradient(forward, dy, dy if x is None else x, cos, sin)
    return (dx, None, None) if x is None else (dx, dcos, dsin)


@case(
    "RotaryPositionEmbeddingGrad",
    oracle=_rotate_backward,
    scale=lambda dy, cos, sin, x, mode: _rotate_backward(
        dy.abs(), cos.abs(), sin.abs(), x if x is None else x.abs(), mode, 1
    ),
)
def _rotary_backward(d: Draw) -> Sample:
    x, cos, sin, mode = _rotary(d)
    return d.tensor(x.shape), cos, sin, d.maybe(x), mode


def _loss_sample(d: Draw) -> Sample:
    shape, reduction = d.shape(), d.integer(0, 2)
    dy = d.tensor(d.choice([], [1][: len(shape)]) if reduction else shape)
    return dy, _x(d, shape), d.tensor(shape, 0, 1), reduction


@case(
    "MseLossBackward",
    oracle=lambda dy, x, target, reduction: gradient(
        lambda x: F.mse_loss(x, target, reduction=_REDUCTIONS[reduction]), dy, x
    ),
    refusals=[refuse(r"reduction: expected 0 \(none\)", ones(), ones(2), ones(2), 3)],
)
def _mse_backward(d: Draw) -> Sample:
    return _loss_sample(d)


def _bce_backward(dy: Tensor, x: Tensor, target: Tensor, weight: Any, pos: Any, how: int) -> Any:
    def forward(x: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(
            x, target, weight, pos_weight=pos, reduction=_REDUCTIONS[how]
        )

    return gradient(forward, dy, x)


@case(
    "BinaryCrossEntropyWithLogitsBackward",
    oracle=_bce_backward,
    # With no target and a large logit, the gradient is the whole of its factor.
    scale=lambda dy, x, target, *rest: 2 * _bce_backward(dy, x * 0 + 50, target * 0, *rest),
)
def _bce_sample(d: Draw) -> Sample:
    dy, x, target, reduction = _loss_sample(d)
    weight, positive = (d.maybe(d.tensor(d.broadcast(x.shape), 0, 2)) for _ in range(2))
    return dy, x, target, weight, positive, reduction
