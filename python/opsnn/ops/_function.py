"""Makes an operator's function, with its signature and docstring, from its definition."""

import keyword
import textwrap
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from opsnn import _native
from opsnn._definitions import Operator, Param


class _Required:
    """Stands as the default of a required parameter that follows an optional one."""

    def __repr__(self) -> str:
        return "<required>"


REQUIRED = _Required()


def python_name(param: Param) -> str:
    return param.name + "_" * keyword.iskeyword(param.name)


def default_of(param: Param) -> object:
    number = param.default
    if number is None:
        return None if param.optional or param.output else REQUIRED
    if param.kind == "string":
        return param.choices[int(number)]
    if param.kind == "dtype":
        return next(name for name, code in _native.DTYPES.items() if code == number)
    if param.kind == "bool":
        return bool(number)
    # A whole default stays an integer, so that it promotes no integer tensor.
    is_whole = param.kind == "scalar" and "int64" in param.dtypes and float(number).is_integer()
    return int(number) if is_whole or param.kind.startswith("int") else float(number)


def make(operator: Operator) -> Callable[..., Any]:
    defaults = {python_name(param): default_of(param) for param in operator.params}
    function = _native.Function(operator, defaults, REQUIRED)
    vars(function).update(
        __name__=operator.name,
        __qualname__=operator.name,
        __module__="opsnn.ops",
        __doc__=_docstring(operator),
        __annotations__={},
        __signature__=_signature(operator),
    )
    return function


def _signature(operator: Operator) -> Signature:
    parameters = []
    after_optional = False
    for param in (*operator.inputs, *operator.outputs):
        after_optional |= default_of(param) is not REQUIRED
        default = default_of(param) if after_optional else Parameter.empty
        kind = Parameter.KEYWORD_ONLY if param.output else Parameter.POSITIONAL_OR_KEYWORD
        parameters.append(Parameter(python_name(param), kind, default=default))
    return Signature(parameters)


def _docstring(operator: Operator) -> str:
    returned = ", ".join(python_name(param) for param in operator.outputs)
    paragraphs = [
        operator.summary,
        textwrap.indent(operator.formula, "    "),
        textwrap.fill(operator.notes, 96),
        f"Dtypes: {', '.join(operator.dtypes)}.",
        "\n".join(["Args:", *(f"    {_describe(param)}" for param in operator.params)]),
        f"Returns:\n    {returned or 'None'}",
    ]
    return "\n\n".join(filter(None, paragraphs))


def _describe(param: Param) -> str:
    noun = "array" if param.form == "elements" else "one-element array"
    kinds = {
        "tensor": noun,
        "tensor_list": f"list of {noun}s",
        "bool": "bool",
        "int": "int",
        "int_array": "int or list of ints",
        "bool_array": "list of bools",
        "dtype": "dtype",
        "string": "str",
        "scalar_list": "list of numbers",
    }
    allowed = param.choices or (() if param.kind.startswith("scalar") else param.dtypes)
    facts = [param.meaning, " or ".join(allowed), param.range]
    if param.output:
        facts.append("allocated unless given")
        if param.sized_by_data:
            facts.append("its size depends on data, and the part that was written is returned")
        if param.optional and not param.used_if:
            facts.append("False leaves it out")
    elif not param.reads:
        facts.append("overwritten")
    elif param.writes:
        facts.append("updated in place" + (f" with {param.written_if}" if param.written_if else ""))
    if param.used_if:
        element = "" if param.used_if_element is None else f"[{param.used_if_element}]"
        facts.append(f"needed only with {param.used_if}{element}")
    kind = kinds.get(param.kind, "number")
    return f"{python_name(param)} ({kind}): {'; '.join(filter(None, facts))}."
