"""Other spellings of operators that we have."""

from typing import Any

import torch

from opsnn._torch.calls import Recorder
from opsnn._torch.lowering import call_twin, rule
from opsnn._torch.tensors import Tensor

aten = torch.ops.aten


def _with_numbers_too(packet: Any) -> None:
    """Traced graphs pass Python numbers where the schema says Tensor."""

    @rule(packet.Tensor)
    def lower(g: Recorder, out: Tensor, x: Any, y: Any, *rest: Any) -> None:
        call_twin(g, packet.Tensor if isinstance(y, Tensor) else packet.Scalar, out, x, y, *rest)


for _packet in (aten.add, aten.sub, aten.mul, aten.div):
    _with_numbers_too(_packet)


@rule(aten.rsub.Tensor)
def _rsub(g: Recorder, out: Tensor, x: Tensor, y: Tensor, alpha: Any) -> None:
    g("Sub", y, x, alpha, out=out)


@rule(aten.masked_fill.Tensor)
def _masked_fill(g: Recorder, out: Tensor, x: Tensor, mask: Tensor, value: Tensor) -> None:
    g("SWhere", mask, g.copy(g.like(value, out.dtype), value), x, out=out)


@rule(aten.sum.default)
def _sum(g: Recorder, out: Tensor, x: Tensor, dtype: Any) -> None:
    g("ReduceSum", x, dtype=dtype, out=out)


@rule(aten.mean.default)
def _mean(g: Recorder, out: Tensor, x: Tensor, dtype: Any) -> None:
    g("Mean", x, dtype=dtype, out=out)


@rule(aten.max.default)
def _max(g: Recorder, out: Tensor, x: Tensor) -> None:
    g("Amax", x, out=out)


@rule(aten._softmax_backward_data.default)
def _softmax_backward(g: Recorder, out: Tensor, dy: Tensor, y: Tensor, dim: int, _: Any) -> None:
    g("SoftmaxBackward", dy, y, dim, dx=out)


@rule(aten.mse_loss_backward.default)
def _mse_loss_backward(g: Recorder, out: Tensor, *arguments: Any) -> None:
    g("MseLossBackward", *arguments, dx=out)
