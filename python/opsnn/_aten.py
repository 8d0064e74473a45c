"""An operator's twin in ATen, which its definition names: how to call it, and with what.

`aten` is an overload such as "add.Tensor" or "softshrink", which computes the same wherever both
take the call. Each of its arguments is our parameter of the same name, whatever the case and the
underscores, or else the next of ours whose kind agrees. What is left on either side must have a
default. Where that is not enough, keywords follow, with Python expressions over our parameters:

    _softmax(half_to_float=False)
    avg_pool2d(divisor_override=divisor or None)

An operator that works in place may name the functional overload, and gets its in-place variant.
"""

import ast
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

import torch

from opsnn._definitions import Operator, Param

# The kinds of parameter that each type of ATen's can stand for.
_KINDS = {
    "Tensor": ("tensor",),
    "List[Tensor]": ("tensor_list",),
    "number": ("scalar", "double", "int", "one_element"),
    "List[number]": ("scalar_list",),
    "float": ("double", "scalar"),
    "int": ("int", "string"),
    "List[int]": ("int_array", "int"),
    "bool": ("bool",),
    "List[bool]": ("bool_array",),
    "ScalarType": ("dtype",),
    "str": ("string",),
}


@dataclasses.dataclass(frozen=True)
class Twin:
    overload: Any
    # Where each of ATen's arguments comes from. Those that keep their defaults are left out.
    sources: dict[str, Param | CodeType]
    unused: tuple[Param, ...]  # Ours, such as hints about precision.


@functools.cache
def twin(op: Operator) -> Twin:
    """Raises LookupError if this torch has no such overload, or if its arguments do not match."""
    name, _, keywords = (op.aten or "").partition("(")
    packet, _, variant = name.partition(".")
    overload = getattr(getattr(torch.ops.aten, packet, None), variant or "default", None)
    if not op.outputs and not packet.endswith("_"):
        in_place = getattr(torch.ops.aten, f"{packet}_", None)
        overload = getattr(in_place, variant or "default", None) or alike_in(in_place, overload)
    if overload is None:
        raise LookupError(f"{op.name}: torch {torch.__version__} has no overload {op.aten!r}")
    call: Any = ast.parse(f"f({keywords or ')'}", mode="eval").body
    sources: dict[str, Param | CodeType] = {
        each.arg: compile(ast.Expression(each.value), name, "eval") for each in call.keywords
    }
    mentioned = {node.id for node in ast.walk(call) if isinstance(node, ast.Name)}
    left = list(op.inputs)
    for matches in (_has_name, _has_kind):
        for argument in overload._schema.arguments:
            if argument.name not in sources:
                fitting = [p for p in left if matches(p, argument)]
                # A parameter that an expression reads is an argument too, unless it is a number.
                fitting = [p for p in fitting if p.is_tensor or p.name not in mentioned]
                if fitting:
                    sources[argument.name] = fitting[0]
                    left.remove(fitting[0])
    unused = tuple(param for param in left if param.name not in mentioned)
    arguments = {argument.name: argument for argument in overload._schema.arguments}
    lacking = [n for n, a in arguments.items() if n not in sources and not a.has_default_value()]
    lacking += [param.name for param in unused if param.default is None and not param.optional]
    if lacking := lacking + [name for name in sources if name not in arguments]:
        raise LookupError(f"{op.name}: nothing matches {lacking[0]} in {overload._schema}")
    return Twin(overload, sources, unused)


def bind(op: Operator, arguments: Sequence[Any], out: Any = None) -> Callable[[], Any]:
    """The twin's call for all the positional arguments of `opsnn.ops.<name>`, ready to be timed.

    It returns what we write, in place or not: one value, or a tuple in the order of the parameters.
    `out` is laid out likewise. It is used if the twin has an out= variant with a kernel of its own.
    """
    overload = twin(op).overload
    values = {
        p.name: [value] if p.kind == "int_array" and isinstance(value, int) else value
        for p, value in zip(op.inputs, arguments, strict=True)
    }
    positional, keywords = [], {}
    for argument in overload._schema.arguments:
        source = twin(op).sources.get(argument.name)
        if isinstance(source, Param):
            value = _converted(values[source.name], source, argument)
        else:
            value = argument.default_value if source is None else eval(source, {}, values)
        if argument.kwarg_only:
            keywords[argument.name] = value
        else:
            positional.append(value)
    if out is not None and (variant := _out_variant(overload)):
        names = [argument.name for argument in variant._schema.arguments if argument.is_out]
        keywords.update(zip(names, out if len(names) > 1 else [out], strict=True))
        overload = variant
    call = functools.partial(overload, *positional, **keywords)
    if op.outputs:
        return call
    updated = tuple(values[param.name] for param in op.params if param.writes)
    return lambda: (call(), updated if len(updated) > 1 else updated[0])[1]


def example(op: Operator, shape: Sequence[int], dtype: torch.dtype) -> tuple[Any, ...]:
    """Plausible arguments, from torch's generator, if all the tensors may have one shape.

    Values lie in (0, 1), where every function is defined. Axes are the last, and lists have 4
    members. Raises LookupError if a parameter needs more thought, as an index or a window does.
    """

    def tensor(param: Param) -> torch.Tensor:
        sizes = {"elements": shape, "one_per_position": [4]}.get(param.form or "", [])
        own = dtype if name_of(dtype) in (param.dtypes or op.dtypes) else None
        if own is None and "bool" in param.dtypes:
            return torch.rand(sizes) < 0.5
        if own is None and "float32" not in param.dtypes:
            raise LookupError(f"{op.name}: no example of {param.name} in {name_of(dtype)}")
        values = torch.rand(sizes) * 0.9 + 0.05
        return (values if dtype.is_floating_point else values * 99).to(own or torch.float32)

    def value(param: Param) -> Any:
        if param.is_tensor:
            return tensor(param) if param.kind == "tensor" else [tensor(param) for _ in range(4)]
        if param.name in ("dim", "dims"):
            return [-1] if param.kind == "int_array" else -1
        if param.kind == "string":
            return param.choices[int(param.default or 0)]
        if param.kind in ("int", "bool") and param.default is not None:
            return int(param.default) if param.kind == "int" else bool(param.default)
        if param.kind in ("scalar", "double", "scalar_list"):
            low, high = param.limits or (-math.inf, math.inf)
            number = min(max(0.5 if dtype.is_floating_point else 2, low), high)
            number = number if param.default is None else param.default
            number = int(number) if param.kind != "double" and number % 1 == 0 else number
            return [number] * 4 if param.kind == "scalar_list" else number
        if param.optional:
            return None
        raise LookupError(f"{op.name}: no example of {param.name}")

    return tuple(map(value, op.inputs))


def alike_in(packet: Any, overload: Any) -> Any:
    """The packet's overload that takes the same arguments, if any. Its name may differ."""

    def signature(each: Any) -> list[str]:
        return [str(argument.real_type) for argument in each._schema.arguments]

    variants = (getattr(packet, name) for name in packet.overloads()) if packet and overload else ()
    return next((each for each in variants if signature(each) == signature(overload)), None)


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _type(argument: Any) -> str:
    text = str(argument.real_type).replace("SymInt", "int")
    return text[len("Optional[") : -1] if text.startswith("Optional[") else text


def _has_name(param: Param, argument: Any) -> bool:
    ours = param.name.removesuffix("Optional").removesuffix("Ref")
    return bool(ours.lower().replace("_", "") == argument.name.lower().replace("_", ""))


def _has_kind(param: Param, argument: Any) -> bool:
    kinds = _KINDS.get(_type(argument), ())
    return param.kind in kinds or (param.kind == "tensor" and param.form in kinds)


def _converted(value: Any, param: Param, argument: Any) -> Any:
    """We take more forms of a value than ATen does."""
    wanted = _type(argument)
    if value is None:
        is_optional = str(argument.real_type).startswith("Optional[")
        return [] if wanted.startswith("List") and not is_optional else None
    if wanted == "List[int]":
        values = [value] if isinstance(value, int) else list(value)
        return values * (argument.N or 1) if len(values) == 1 else values
    if wanted == "List[Optional[Tensor]]":  # Shape [0] skips an axis, but not the last of all.
        given = [None if index.shape == (0,) else index for index in value]
        return given if any(x is not None for x in given) else [*given[1:], value[-1].long()]
    if param.kind == "string" and wanted == "int":
        return param.choices.index(value)
    if param.kind == "int_array":
        return torch.tensor(value, dtype=torch.int64)
    if param.kind != "tensor":
        return value
    if param.form == "one_element" and not param.writes:
        return value.reshape(()) if wanted == "Tensor" else value.item()
    if set(param.dtypes) == {"bool", "uint8"}:
        return value.bool()
    is_index = argument.name in ("index", "indices", "target") and value.dtype == torch.int32
    return value.long() if is_index else value


@functools.cache
def _out_variant(overload: Any) -> Any:
    """Not a generated one, which would compute as the functional one does and then copy."""

    def inputs(each: Any) -> list[tuple[str, str]]:
        return [(a.name, str(a.real_type)) for a in each._schema.arguments if not a.is_out]

    for name in overload.overloadpacket.overloads():
        variant = getattr(overload.overloadpacket, name)
        has_out = any(argument.is_out for argument in variant._schema.arguments)
        if has_out and inputs(variant) == inputs(overload):
            return None if torch.Tag.generated in variant.tags else variant
    return None
