"""Other spellings of operators that we have."""

import math
from typing import Any

import torch

from opsnn._torch.calls import Recorder
from opsnn._torch.lowering import call_twin, refuse_wrapping, rule
from opsnn._torch.tensors import Tensor

aten = torch.ops.aten


def _with_numbers_too(packet: Any) -> None:
    """Traced graphs pass Python numbers where the schema says Tensor."""

    @rule(packet.Tensor)
    def lower(g: Recorder, out: Tensor, x: Any, y: Any, *rest: Any) -> None:
        call_twin(g, packet.Tensor if isinstance(y, Tensor) else packet.Scalar, out, x, y, *rest)


for _packet in (aten.add, aten.sub, aten.mul, aten.div):
    _with_numbers_too(_packet)


def _compared(packet: Any) -> None:
    """ATen rounds both sides to their common dtype. A fused 16-bit value is not yet rounded."""

    @rule(packet.Tensor, packet.Scalar)
    def lower(g: Recorder, out: Tensor, x: Tensor, y: Any) -> None:
        def model(operand: Any) -> Any:
            if not isinstance(operand, Tensor):
                return g.sizes.resolve(operand)
            return torch.empty([1] * min(operand.rank, 1), dtype=operand.dtype, device="meta")

        common = torch.result_type(model(x), model(y))

        def rounded(operand: Tensor) -> Tensor:
            is_fused = (
                common.is_floating_point and common.itemsize == 2 and not operand.buffer.is_given
            )
            is_exact = operand.dtype == common and not is_fused
            return operand if is_exact else g.copy(g.like(operand, common), operand)

        if isinstance(y, Tensor):
            return call_twin(g, packet.Tensor, out, rounded(x), rounded(y))
        refuse_wrapping(y, common)
        return call_twin(g, packet.Scalar, out, rounded(x), y)


for _packet in (aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge):
    _compared(_packet)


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


@rule(aten.min.default)
def _min(g: Recorder, out: Tensor, x: Tensor) -> None:
    g("Amin", x, out=out)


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
    g("Sign", x, out=out)


@rule(aten.isnan.default)
def _isnan(g: Recorder, out: Tensor, x: Tensor) -> None:
    g("NeTensor", x, x, out=out)


@rule(aten.isinf.default)
def _isinf(g: Recorder, out: Tensor, x: Tensor) -> None:
    if x.dtype.is_floating_point:
        g("EqScalar", g("Abs", x, out=g.like(x)), math.inf, out=out)
    else:
        g.fill(out, 0)


@rule(aten.clamp_min.Tensor)
def _clamp_min(g: Recorder, out: Tensor, x: Tensor, least: Tensor) -> None:
    call_twin(g, aten.maximum.default, out, x, least)


@rule(aten.clamp_max.Tensor)
def _clamp_max(g: Recorder, out: Tensor, x: Tensor, most: Tensor) -> None:
    call_twin(g, aten.minimum.default, out, x, most)


@rule(aten.sort.default, aten.sort.stable)
def _sort(g: Recorder, out: list[Tensor], x: Tensor, *options: Any) -> None:
    dim, descending = options[-2:]
    g("Gather", x, dim, g("Argsort", x, dim, descending, out=out[1]), out=out[0])
