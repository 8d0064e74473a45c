"""A plug-in's function in opsnn.ops, which autograd and torch.compile see as one operator."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from opsnn import _definitions
from opsnn._definitions import Operator
from opsnn.ops import _function


def _define(name: str) -> None:
    from opsnn.ops import _plugin_ops

    _plugin_ops.define(_definitions.find(name))


# Dynamo is to call it, and not to trace it. Its decorator for that would need torch imported.
vars(_define)["_dynamo_marked_constant"] = True
_define_once = functools.cache(_define)


def make(operator: Operator) -> Callable[..., Any]:
    direct = _function.make(operator)
    name, has_backward = operator.name, operator.backward is not None
    keywords = tuple(map(_function.python_name, operator.inputs))
    defaults = tuple(param.default for param in operator.inputs)
    tensors = tuple(place for place, param in enumerate(operator.inputs) if param.is_tensor)
    numbers = tuple(place for place in range(len(keywords)) if place not in tensors)

    def function(*args: Any, **kwargs: Any) -> Any:
        torch = sys.modules.get("torch")
        # Outputs that are given, and mistakes, are for the direct call.
        if torch is None or len(args) + len(kwargs) > len(keywords):
            return direct(*args, **kwargs)
        rest = keywords[len(args) :]
        values = [*args, *map(kwargs.get, rest, defaults[len(args) :])]
        given = [values[place] for place in tensors]
        if not (
            isinstance(given[0], torch.Tensor)
            and _is_observed(torch, given, has_backward)
            and all(keyword in rest for keyword in kwargs)
            and all(value is not None for value in values)
        ):
            return direct(*args, **kwargs)
        for place in numbers:
            if getattr(values[place], "requires_grad", False) and torch.is_grad_enabled():
                raise ValueError(
                    f"{name}: {keywords[place]}: expected a number that needs no gradient, "
                    "given a tensor that requires one"
                )
        (_define if torch.compiler.is_dynamo_compiling() else _define_once)(name)
        return getattr(torch.ops.opsnn, name)(*values)

    for attribute, value in vars(direct).items():
        setattr(function, attribute, value)
    return function


def _is_observed(torch: Any, tensors: list[Any], has_backward: bool) -> bool:
    """Whether the dispatcher, which costs more than a small call, has anything to add."""
    if not all(isinstance(x, torch.Tensor) for x in tensors):
        return False
    return bool(
        torch.compiler.is_compiling()
        or (has_backward and torch.is_grad_enabled() and any(x.requires_grad for x in tensors))
        or torch._C._len_torch_dispatch_stack()
        or torch._C._get_tracing_state()
    )
