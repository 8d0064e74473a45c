"""Functions of one operand and activations, where ATen's arguments are not quite ours."""

import math
from typing import Any

import torch

from opsnn._torch.calls import Recorder
from opsnn._torch.lowering import call_twin, rule
from opsnn._torch.rules.jumps import settled
from opsnn._torch.tensors import Tensor

aten = torch.ops.aten


def _rounding(overload: Any, mode: int) -> None:
    @rule(overload)
    def lower(g: Recorder, out: list[Tensor], xs: list[Tensor]) -> None:
        g("ForeachRoundOffNumberV2", [settled(g, x) for x in xs], mode, out=out)


for _name, _mode in {"round": 1, "floor": 2, "ceil": 3, "trunc": 5, "frac": 7}.items():
    _rounding(getattr(aten, f"_foreach_{_name}").default, _mode)


@rule(aten.nan_to_num.default)
def _nan_to_num(g: Recorder, out: Tensor, x: Tensor, *given: float | None) -> None:
    largest = torch.finfo(x.dtype).max if x.dtype.is_floating_point else 0
    defaults = zip(given, (0.0, largest, -largest), strict=True)
    numbers = (default if n is None else n for n, default in defaults)
    g("ReplaceNonFinite", settled(g, x), *numbers, out=out)


def _cut_for_integers(overload: Any) -> None:
    """ATen drops the fractions of these numbers, where our operators would refuse them."""

    @rule(overload)
    def lower(g: Recorder, out: Tensor, x: Tensor, *numbers: Any) -> None:
        if not x.dtype.is_floating_point:
            numbers = tuple(int(n) if type(n) is float and math.isfinite(n) else n for n in numbers)
        call_twin(g, overload, out, x, *numbers)


_cut_for_integers(aten.threshold.default)
_cut_for_integers(aten.hardtanh.default)


@rule(aten._add_relu.Scalar)
def _add_relu(g: Recorder, out: Tensor, x: Tensor, y: Any, alpha: Any) -> None:
    g("Relu", g("Adds", x, y, alpha, out=g.like(out)), out=out)


def _expanded(x: Tensor, like: Tensor) -> Tensor:
    strides = [0 if size == 1 else stride for size, stride in zip(x.shape, x.strides, strict=True)]
    return x.view(like.shape, [0] * (like.rank - x.rank) + strides)


# These two broadcast a vector along the last axis, and leave the weight's gradient unsummed.


@rule(aten._prelu_kernel.default)
def _prelu(g: Recorder, out: Tensor, *operands: Tensor) -> None:
    g("Prelu", *(_expanded(each, out) for each in operands), out=out)


@rule(aten._prelu_kernel_backward.default)
def _prelu_backward(g: Recorder, out: list[Tensor], *operands: Tensor) -> None:
    dx, dweight = out
    g("PreluBackward", *(_expanded(each, dx) for each in operands), dx=dx, dweight=dweight)


@rule(aten.fake_quantize_per_tensor_affine_cachemask.default)
def _fake_quantize(g: Recorder, out: list[Tensor], x: Tensor, *numbers: Any) -> None:
    scale, zero, *ends = numbers
    grid = g.fill(g.temporary([], torch.float32), scale), g.fill(g.temporary([], torch.int64), zero)
    g("FakeQuantPerTensorAffineCachemask", x, *grid, 1.0, *ends, out=out[0], mask=out[1])


@rule(aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams.default)
def _fake_quantize_if(g: Recorder, out: list[Tensor], x: Tensor, *others: Any) -> None:
    scale, zero, enabled, *ends = others
    values, mask = map(g.like, out)
    g("FakeQuantPerTensorAffineCachemask", x, scale, zero, 1.0, *ends, out=values, mask=mask)
    is_off = g("LtScalar", enabled.view([], []), 1, out=g.temporary([], torch.bool))
    g("SWhere", is_off, x, values, out=out[0])
    g("LogicalOr", is_off, mask, out=out[1])


@rule(aten.deg2rad.default)
def _deg2rad(g: Recorder, out: Tensor, x: Tensor) -> None:
    g("Muls", x, math.pi / 180, out=out)


@rule(aten.rad2deg.default)
def _rad2deg(g: Recorder, out: Tensor, x: Tensor) -> None:
    g("Muls", x, 180 / math.pi, out=out)


@rule(aten._efficientzerotensor.default)
def _gradient_of_sgn(g: Recorder, out: Tensor, *_: Any) -> None:
    g.fill(out, 0)
