"""Operators whose result jumps, and so would show that a fused 16-bit operand was never rounded."""

from typing import Any

import torch

from opsnn._torch.calls import Recorder
from opsnn._torch.lowering import call_twin, rule
from opsnn._torch.tensors import Tensor

aten = torch.ops.aten


def settled(g: Recorder, x: Any) -> Any:
    """The operand as eager stores it. In a fused chain it has float32's digits and range."""
    is_half = isinstance(x, Tensor) and x.dtype in (torch.float16, torch.bfloat16)
    return g.copy(g.like(x), x) if is_half and not x.buffer.is_given else x


def _on_settled_operands(overload: Any) -> None:
    @rule(overload)
    def lower(g: Recorder, out: Tensor, *arguments: Any) -> None:
        call_twin(g, overload, out, *(settled(g, each) for each in arguments))


for _packet in (
    *(aten.floor, aten.ceil, aten.round, aten.trunc, aten.frac, aten.sign),
    *(aten.isposinf, aten.isneginf),
    *(aten.logical_and, aten.logical_or, aten.logical_xor, aten.logical_not),
):
    _on_settled_operands(_packet.default)
_on_settled_operands(aten.round.decimals)
_on_settled_operands(aten.remainder.Scalar_Tensor)
