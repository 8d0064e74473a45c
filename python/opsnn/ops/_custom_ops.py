"""The optimizer operators as torch custom operators, with schemas made from the definitions."""

from typing import Any

import torch

from opsnn import _definitions, _native
from opsnn._definitions import Operator, Param
from opsnn.ops import _function

# Not torch.library.custom_op, whose dispatch costs ten times as much.
_LIBRARY = torch.library.Library("opsnn", "FRAGMENT")
_registered: set[str] = set()


def register() -> None:
    for operator in _definitions.all_operators():
        # An update's outputs are like its inputs, which is all that tracing needs to know.
        is_update = operator.is_update and all(param.replaces for param in operator.outputs)
        if is_update and operator.name not in _registered:
            _define(operator)
            _registered.add(operator.name)


def _define(operator: Operator) -> None:
    names = [param.name for param in operator.inputs]

    # The dispatcher passes arguments by position, leaving out trailing defaults.
    def fake(*args: Any) -> Any:
        given = dict(zip(names, args, strict=False))
        for name, value in given.items():
            for member in value if isinstance(value, list | tuple) else [value]:
                if getattr(member, "requires_grad", False) and torch.is_grad_enabled():
                    _native.refuse_tracked(f"{operator.name}: {name}: ")
        results = tuple(_dense_like(given[str(param.replaces)]) for param in operator.outputs)
        return results[0] if len(results) == 1 else results or None

    _LIBRARY.define(_schema(operator), tags=[torch.Tag.pt2_compliant_tag])
    _LIBRARY.impl(operator.name, _function.make(operator), "CPU")
    torch.library.register_fake(f"opsnn::{operator.name}", fake, lib=_LIBRARY)


def _dense_like(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.new_empty(value.shape)
    return [_dense_like(member) for member in value]


def _schema(operator: Operator) -> str:
    arguments: list[str] = []
    trailing = True  # A schema has defaults only after its last required argument.
    for position, param in reversed(list(enumerate(operator.inputs))):
        default = _function.default_of(param)
        trailing &= default is not _function.REQUIRED and param.kind != "tensor_list"
        declared = f"{_type(param, position)} {_function.python_name(param)}"
        arguments.insert(0, f"{declared}={default}" if trailing else declared)
    results = ["Tensor[]" if p.kind == "tensor_list" else "Tensor" for p in operator.outputs]
    return f"{operator.name}({', '.join(arguments)}) -> ({', '.join(results)})"


def _type(param: Param, position: int) -> str:
    if param.kind == "bool":
        return "bool"
    if not param.is_tensor:
        return "float?" if param.optional else "float"
    # A schema knows no conditions: whatever may be written is declared so.
    tensor = f"Tensor(a{position}!)" if param.writes else "Tensor"
    if param.kind == "tensor_list":
        return f"{tensor}[]"  # An empty list leaves an optional one out.
    return f"{tensor}?" if param.optional else tensor
