"""Random values, recurrent layers, and the losses and norms that are not simply a twin."""

from collections.abc import Callable
from typing import Any

import torch

from opsnn._torch import random_values, recurrent
from opsnn._torch.calls import Recorder
from opsnn._torch.lowering import lower, rule
from opsnn._torch.sizes import Unsupported
from opsnn._torch.tensors import Tensor

aten = torch.ops.aten


def _drawing(draw: Callable[..., None]) -> Callable[..., None]:
    return lambda g, out, _like, *arguments: draw(g, out, *arguments)


for _overload, _draw in random_values.DRAWS.items():
    rule(_overload)(_drawing(_draw))


@rule(aten.randint.default)
def _seed(*_: Any) -> None:
    """Any other call has been traced as a function of such a seed."""
    raise Unsupported("it draws a seed from torch's generator")


@rule(recurrent.recurrent_layer)
def _recurrent_layer(g: Recorder, out: list[Tensor], x: Tensor, params: Any, hx: Any) -> None:
    saved = out[2] if out[2].buffer.is_read else None
    name, named = recurrent.forward_call(x, params, hx, (*out[:2], saved))
    g(name, **named)


@rule(recurrent.recurrent_layer_backward)
def _recurrent_layer_backward(g: Recorder, out: list[Tensor], *arguments: Any) -> None:
    dy, dlast, x, params, hx, saved = arguments
    name, named = recurrent.backward_call(dy, dlast, x, params, hx, saved, out)
    g(name, **named)


@rule(aten._ctc_loss.default)
def _ctc_loss(g: Recorder, out: list[Tensor], *arguments: Any) -> None:
    g("CtcLoss", *arguments, loss=out[0], logAlpha=out[1])


@rule(aten._ctc_loss_backward.default)
def _ctc_loss_backward(g: Recorder, out: Tensor, *arguments: Any) -> None:
    g("CtcLossBackward", *arguments, dx=out)


def _unscaled(g: Recorder, out: Tensor) -> Tensor:
    return g.like(out, torch.promote_types(out.dtype, torch.float32))


@rule(aten.huber_loss.default)
def _huber_loss(g: Recorder, out: Tensor, *arguments: Any) -> None:
    g("Muls", g("SmoothL1Loss", *arguments, out=_unscaled(g, out)), arguments[-1], out=out)


@rule(aten.huber_loss_backward.default)
def _huber_loss_backward(g: Recorder, out: Tensor, *arguments: Any) -> None:
    g("Muls", g("SmoothL1LossBackward", *arguments, dx=_unscaled(g, out)), arguments[-1], out=out)


@rule(aten.rrelu_with_noise_backward.default)
def _rrelu_backward(g: Recorder, out: Tensor, dy: Tensor, x: Tensor, *rest: Any) -> None:
    noise, least, most, training, is_result = rest
    if training:
        g("Mul", dy, noise, out=out)
    else:
        lower(g, aten.leaky_relu_backward.default, out, (dy, x, (least + most) / 2, is_result), {})


# The fourth result of these is the workspace of cuDNN, and empty.
@rule(aten._batch_norm_with_update_functional.default)
def _batch_norm_with_update(g: Recorder, out: list[Tensor], *arguments: Any) -> None:
    legit = *arguments[:5], True, *arguments[5:]
    lower(g, aten._native_batch_norm_legit_functional.default, out[:3] + out[4:], legit, {})
    g.fill(out[3], 0)


@rule(aten._batch_norm_no_update.default)
def _batch_norm_no_update(g: Recorder, out: list[Tensor], *arguments: Any) -> None:
    lower(g, aten._native_batch_norm_legit_no_training.default, out[:3], arguments, {})
    g.fill(out[3], 0)


@rule(aten.batch_norm_backward.default)
def _batch_norm_backward(g: Recorder, out: list[Any], *arguments: Any) -> None:
    lower(g, aten.native_batch_norm_backward.default, out, arguments[:-1], {})
