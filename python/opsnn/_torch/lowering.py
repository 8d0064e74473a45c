"""Turns one ATen call into calls of our operators.

Most need no code: an operator's `.aten` says how to call its twin, and this module reads that
backwards. The others have a rule in `rules/`.
"""

import collections
import functools
import importlib
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any, TypeVar

import torch

from opsnn import _aten, _definitions
from opsnn._definitions import Operator, Param
from opsnn._torch.calls import Recorder
from opsnn._torch.sizes import Size, Unsupported
from opsnn._torch.tensors import Tensor

# Takes the recorder, the result to write, and all of the schema's arguments, in order. The result
# is laid out as eager's is. Several come in a list, with None for those that ATen leaves out.
Rule = TypeVar("Rule", bound=Callable[..., None])

_RULES: dict[Any, Callable[..., None]] = {}

# The traced result already shows what these ask for, or they concern the gradient alone.
_IGNORED = {
    *("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"),
    *("padding_idx", "scale_grad_by_freq", "sparse", "sparse_grad", "assume_unique"),
    "return_counts",
}


def rule(*overloads: Any) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(overloads, function))
        return function

    return register


def can_lower(overload: Any) -> bool:
    """Whether some calls of this overload can run on opsnn."""
    return overload in _twins() or overload in _RULES


def is_sized_by_data(overload: Any) -> bool:
    return any(param.sized_by_data for op in _twins().get(overload, ()) for param in op.outputs)


def all_arguments(overload: Any, args: Sequence[Any], kwargs: Any) -> list[Any]:
    """One for each of the schema's, in order."""
    return [
        args[k] if k < len(args) else kwargs.get(each.name, each.default_value)
        for k, each in enumerate(overload._schema.arguments)
    ]


def lower(g: Recorder, overload: Any, out: Any, args: Sequence[Any], kwargs: Any) -> None:
    """Records calls that write `out`. If it raises Unsupported, those recorded are of no use."""
    if not can_lower(overload):
        raise Unsupported("opsnn lacks this operator")
    arguments = all_arguments(overload, args, kwargs)
    if overload in _RULES:
        _RULES[overload](g, out, *arguments)
    else:
        call_twin(g, overload, out, *arguments)


def call_twin(g: Recorder, overload: Any, out: Any, *arguments: Any) -> None:
    """Lowers a call through the first operator that names this overload and takes the call."""
    refusals = []
    for op in _twins().get(overload, ()):
        recorded = len(g.calls)
        try:
            return _call(g, op, out, arguments)
        except Unsupported as refusal:
            del g.calls[recorded:]
            refusals.append(refusal)
    raise refusals[0] if refusals else Unsupported("opsnn lacks this operator")


def _call(g: Recorder, op: Operator, out: Any, arguments: Sequence[Any]) -> None:
    twin = _aten.twin(op)
    named: dict[str, Any] = {}
    expressions = []
    for argument, value in zip(twin.overload._schema.arguments, arguments, strict=True):
        source = twin.sources.get(argument.name)
        if isinstance(source, Param):
            if value is not None or source.default is None or source.optional:
                named[source.name] = _converted(value, source)
        elif source is not None:
            expressions.append((argument.name, source, value))
        elif argument.name not in _IGNORED and value != argument.default_value:
            raise Unsupported(f"{op.name} takes no {argument.name}")
    is_whole = isinstance(out, Tensor) and not out.dtype.is_floating_point
    if is_whole and op.promotion in ("common", "to_float"):
        named = {name: _as_integer(g, value, out.dtype) for name, value in named.items()}
    for name, expression, value in expressions:
        named.update(_solve(op, name, expression, value, named))
    if op.outputs:
        is_list = op.outputs[0].kind == "tensor_list"
        results = out if isinstance(out, list) and not is_list else [out]
        if len(results) > len(op.outputs):
            raise Unsupported(f"{op.name} gives fewer results")
        outputs = zip(op.outputs, results, strict=False)
        named.update((param.name, result) for param, result in outputs if result is not None)
    else:  # The in-place form stands in for the functional one, on a copy.
        first, *others = (param.name for param in op.params if param.writes)
        if others:
            raise Unsupported(f"{op.name} writes several arguments")
        given = named[first]
        named[first] = [*map(g.copy, out, given)] if isinstance(out, list) else g.copy(out, given)
    g(op.name, **named)


def refuse_wrapping(number: Any, dtype: torch.dtype) -> None:
    is_narrow = dtype in (torch.uint8, torch.int8, torch.int16, torch.int32)
    if is_narrow and not torch.iinfo(dtype).min <= number <= torch.iinfo(dtype).max:
        raise Unsupported("ATen wraps a number that is out of range")


def _as_integer(g: Recorder, value: Any, dtype: torch.dtype) -> Any:
    """ATen wraps a wider operand of rank 0, which our operators would refuse or take whole."""
    if isinstance(value, int | Size):
        refuse_wrapping(value, dtype)
    elif isinstance(value, Tensor) and not value.rank and value.dtype not in (dtype, torch.bool):
        return g.copy(g.like(value, dtype), value)
    return value


def _converted(value: Any, param: Param) -> Any:
    if param.kind == "string" and isinstance(value, int):
        return param.choices[value]
    if param.kind == "int" and isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def _solve(
    op: Operator, name: str, expression: CodeType, wanted: Any, known: dict[str, Any]
) -> dict[str, Any]:
    """A value of our parameter for which a keyword of `.aten` gives ATen's argument, by trial."""
    unknown = [p.name for p in op.inputs if p.name in expression.co_names and p.name not in known]
    for guess in (0, 1, wanted, *range(2, 8)):
        solution = dict.fromkeys(unknown, guess)
        try:
            found = eval(expression, {}, known | solution)
        except (TypeError, IndexError, AttributeError):
            continue
        if (list(found) if isinstance(found, tuple) else found) == wanted:
            return solution
    raise Unsupported(f"{op.name} takes no such {name}")


@functools.cache
def _twins() -> dict[Any, list[Operator]]:
    """The operators that compute each functional overload, with those that work in place last."""
    importlib.import_module("opsnn._torch.rules")  # They import this module.
    twins = collections.defaultdict(list)
    for op in sorted(_definitions.all_operators(), key=lambda op: not op.outputs):
        if op.aten is None:
            continue
        try:
            overload = _aten.twin(op).overload
        except LookupError:  # An older torch.
            continue
        twins[overload if op.outputs else _functional(overload)].append(op)
    twins.pop(None, None)
    return dict(twins)


def _functional(overload: Any) -> Any:
    packet = getattr(torch.ops.aten, overload.overloadpacket.__name__.removesuffix("_"), None)
    return _aten.alike_in(packet, overload)
