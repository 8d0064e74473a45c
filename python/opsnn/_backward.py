"""How the parameters of a plug-in's operator and of its backward belong together.

They go by name. The backward may take any of the forward's inputs, numbers and outputs, and "d"
before a name stands for its gradient: it takes those of outputs, and gives those of inputs.
"""

import dataclasses

from opsnn import _definitions
from opsnn._definitions import Operator

NUMBER_KINDS = ("double", "scalar")


@dataclasses.dataclass(frozen=True)
class Backward:
    op: Operator
    saved: tuple[str, ...]  # The forward's parameters that it takes.
    incoming: dict[str, str]  # Its parameter for the gradient of each of the forward's outputs.
    gradients: dict[str, str]  # Its output for each of the forward's inputs that it serves.


def of(forward: Operator) -> Backward:
    """Raises ValueError unless `forward` names a backward that fits it."""

    def refusal(text: str) -> ValueError:
        return ValueError(f"{forward.name}: backward: {text}")

    if forward.backward is None:
        raise refusal("expected an operator's name in the definition, given none")
    try:
        op = _definitions.find(forward.backward)
    except ValueError as error:
        raise refusal(str(error)) from None
    own = {param.name: param for param in forward.params}
    incoming = {param.name: f"d{param.name}" for param in forward.outputs}
    taken = {param.name for param in op.inputs if param.kind == "tensor"}
    if missing := [name for name in incoming.values() if name not in taken or name in own]:
        raise refusal(f"expected {op.name} to take {missing[0]}, an output's gradient")
    saved = []
    for param in op.inputs:
        kinds = ("tensor",) if param.name in own and own[param.name].is_tensor else NUMBER_KINDS
        if param.name in own and param.kind in kinds and not param.writes:
            saved.append(param.name)
        elif param.name not in incoming.values() and param.default is None and not param.optional:
            raise refusal(f"expected parameters that {forward.name} has too, given {param.name}")
    inputs = {f"d{param.name}": param.name for param in forward.inputs if param.is_tensor}
    if strays := [p.name for p in op.outputs if p.name not in inputs or p.kind != "tensor"]:
        raise refusal(f"expected outputs among {', '.join(inputs)}, given {strays[0]}")
    return Backward(op, tuple(saved), incoming, {inputs[p.name]: p.name for p in op.outputs})
