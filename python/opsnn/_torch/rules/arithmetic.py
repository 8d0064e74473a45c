"""Other spellings of operators that we have."""

import math
from typing import Any

import torch

from opsnn._torch.calls import Recorder
from opsnn._torch.lowering import rule
from opsnn._torch.rules.jumps import settled
from opsnn._torch.tensors import Tensor

aten = torch.ops.aten


@rule(aten.masked_fill.Tensor)
def _masked_fill(g: Recorder, out: Tensor, x: Tensor, mask: Tensor, value: Tensor) -> None:
    g("SWhere", mask, g.copy(g.like(value, out.dtype), value), x, out=out)


@rule(aten.sum.default)
def _sum(g: Recorder, out: Tensor, x: Tensor, dtype: Any) -> None:
    g("ReduceSum", x, dtype=dtype, out=out)


@rule(aten.mean.default)
def _mean(g: Recorder, out: Tensor, x: Tensor, dtype: Any) -> None:
    g("Mean", x, dtype=dtype, out=out)


@rule(aten._softmax_backward_data.default)
def _softmax_backward(g: Recorder, out: Tensor, dy: Tensor, y: Tensor, dim: int, _: Any) -> None:
    g("SoftmaxBackward", dy, y, dim, dx=out)


@rule(aten.mse_loss_backward.default)
def _mse_loss_backward(g: Recorder, out: Tensor, *arguments: Any) -> None:
    g("MseLossBackward", *arguments, dx=out)


def _over_any_axes(packet: Any, name: str) -> None:
    @rule(packet.default, packet.dim, packet.dims)
    def lower(g: Recorder, out: Tensor, x: Tensor, dims: Any = None, keep: bool = False) -> None:
        if dims == []:  # To ATen that means none here, and to us all.
            g("NeScalar", x, 0, out=out)
        else:
            g(name, x, dims, keep, out=out)


_over_any_axes(aten.any, "Any")
_over_any_axes(aten.all, "All")


@rule(aten.sgn.default)
def _sgn(g: Recorder, out: Tensor, x: Tensor) -> None:
    g("Sign", settled(g, x), out=out)


@rule(aten.isnan.default)
def _isnan(g: Recorder, out: Tensor, x: Tensor) -> None:
    g("NeTensor", x, x, out=out)


@rule(aten.isinf.default)
def _isinf(g: Recorder, out: Tensor, x: Tensor) -> None:
    if x.dtype.is_complex:
        for part, flags in enumerate(found := [g.like(out), g.like(out)]):
            _isinf(g, flags, x.component(part))
        g("LogicalOr", *found, out=out)
    elif x.dtype.is_floating_point:
        g("EqScalar", g("Abs", settled(g, x), out=g.like(x)), math.inf, out=out)
    else:
        g.fill(out, 0)
