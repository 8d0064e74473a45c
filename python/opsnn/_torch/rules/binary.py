"""Binary operators: numbers in the place of tensors, and operands that ATen rounds first."""

from typing import Any

import torch

from opsnn._torch import lowering
from opsnn._torch.calls import Recorder
from opsnn._torch.lowering import call_twin, refuse_wrapping, rule
from opsnn._torch.rules.jumps import settled
from opsnn._torch.tensors import Tensor

aten = torch.ops.aten


def _as_tensor(g: Recorder, operand: Any, out: Tensor) -> Tensor:
    """Of rank 0, a tensor promotes no more than a number does."""
    if isinstance(operand, Tensor):
        return operand
    dtype = torch.float64 if out.dtype.is_floating_point else out.dtype
    return g.fill(g.temporary([], dtype), operand)


def _rounded(g: Recorder, operand: Any, common: torch.dtype) -> Any:
    """ATen rounds both sides to their common dtype."""
    if not isinstance(operand, Tensor):
        refuse_wrapping(operand, common)
        return operand
    return (
        settled(g, operand) if operand.dtype == common else g.copy(g.like(operand, common), operand)
    )


def _with_numbers_too(
    of_tensors: Any, of_number: Any, jumps: bool = False, divides: bool = False
) -> None:
    """Traced graphs pass Python numbers where the schema says Tensor.

    Where the result `jumps`, an operand that was rounded otherwise than by ATen would show. ATen
    `divides` by a lone number without rounding it to 16 bits.
    """

    @rule(of_tensors, of_number)
    def lower(g: Recorder, out: Tensor, x: Any, y: Any, *rest: Any) -> None:
        x = _as_tensor(g, x, out)
        if jumps and out.dtype.is_floating_point and rest != (None,):
            x = _rounded(g, x, out.dtype)
            if isinstance(y, Tensor) and (y.rank or not divides):
                y = _rounded(g, y, out.dtype)
        call_twin(g, of_tensors if isinstance(y, Tensor) else of_number, out, x, y, *rest)


for _packet in (aten.add, aten.sub, aten.rsub, aten.mul, aten.div):
    _with_numbers_too(_packet.Tensor, _packet.Scalar)
for _packet in (aten.fmod, aten.remainder):
    _with_numbers_too(_packet.Tensor, _packet.Scalar, jumps=True)
_with_numbers_too(aten.div.Tensor_mode, aten.div.Scalar_mode, jumps=True, divides=True)
_with_numbers_too(aten.floor_divide.default, aten.floor_divide.Scalar, jumps=True, divides=True)


@rule(aten.true_divide.Tensor)
def _true_divide(g: Recorder, out: Tensor, *operands: Any) -> None:
    """Torch spells a quotient of symbolic sizes so, after its decompositions have run."""
    lowering.lower(g, aten.div.Tensor, out, operands, {})


def _through_tensors(of_tensors: Any, *overloads: Any) -> None:
    @rule(*overloads)
    def lower(g: Recorder, out: Tensor, x: Any, y: Any) -> None:
        call_twin(g, of_tensors, out, _as_tensor(g, x, out), _as_tensor(g, y, out))


for _packet in (aten.bitwise_and, aten.bitwise_or, aten.bitwise_xor):
    _through_tensors(_packet.Tensor, _packet.Scalar_Tensor)
for _packet, _operator in (
    (aten.bitwise_left_shift, aten.__lshift__),
    (aten.bitwise_right_shift, aten.__rshift__),
):
    _through_tensors(_packet.Tensor, _packet.Scalar_Tensor, _operator.Tensor, _operator.Scalar)
_through_tensors(aten.bitwise_right_shift.Tensor, aten.bitwise_right_shift.Tensor_Scalar)


def _compared(packet: Any) -> None:
    @rule(packet.Tensor, packet.Scalar)
    def lower(g: Recorder, out: Tensor, x: Tensor, y: Any) -> None:
        def model(operand: Any) -> Any:
            if not isinstance(operand, Tensor):
                return g.sizes.resolve(operand)
            return torch.empty([1] * min(operand.rank, 1), dtype=operand.dtype, device="meta")

        common = torch.result_type(model(x), model(y))
        overload = packet.Tensor if isinstance(y, Tensor) else packet.Scalar
        call_twin(g, overload, out, _rounded(g, x, common), _rounded(g, y, common))


for _packet in (aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge):
    _compared(_packet)
