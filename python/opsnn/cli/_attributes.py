"""Shapes, dtypes and attributes of every kind, as they are written on a command line."""

import math
import re
from typing import Any

from opsnn._definitions import Param
from opsnn._native import DTYPES
from opsnn._planning import Shape
from opsnn.cli import _names
from opsnn.cli._errors import UsageError

_DTYPE_ALIASES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}
_TRUTH = {"true": True, "false": False}
_MEMBER_KINDS = {"int_array": "int", "bool_array": "bool", "scalar_list": "scalar"}


def number(text: str) -> float | None:
    """A bool, an int or a float, according to how it is written."""
    text = text.strip().lower()
    if text in _TRUTH:
        return _TRUTH[text]
    try:
        rounded = float(text)
    except ValueError:
        return None
    is_integer = re.fullmatch(r"[+-]?[\d_]+", text) and math.isfinite(rounded)
    return int(text) if is_integer else rounded


def dtype_name(text: str) -> str:
    return _DTYPE_ALIASES.get(text.lower(), text.lower())


def dtype(text: str, where: str) -> str:
    if dtype_name(text) not in DTYPES:
        raise UsageError(f'{where}: expected a dtype such as float32, given "{text[:80]}"')
    return dtype_name(text)


def _unbracketed(text: str) -> str:
    return text.strip().strip("[]()").strip().removesuffix(",")


def shape(text: str, where: str = "--shape") -> Shape:
    inner = _unbracketed(text)
    sizes = re.split(r"\s*[,x]\s*|\s+", inner) if inner else []
    if not all(re.fullmatch("[0-9]{1,18}", size) for size in sizes):
        raise UsageError(f'{where}: expected sizes such as 1000,1000, given "{text[:80]}"')
    if any(re.match("0.", size) for size in sizes):
        raise UsageError(f'{where}: a comma starts a new axis; write "{text}" without separators')
    return tuple(map(int, sizes))


def parse(param: Param, text: str) -> Any:
    """The value of an attribute, or of the number in a one-element tensor, for `opsnn.ops`."""
    if param.kind == "dtype":
        return dtype(text, param.name)
    if param.kind == "string":
        if text not in param.choices:
            choices = _names.listing(param.choices, "or")
            raise UsageError(f'{param.name}: expected {choices}, given "{text[:80]}"')
        return text
    if param.kind not in _MEMBER_KINDS:
        return _one(param.name, param.kind, text)
    inner = _unbracketed(text)
    members = inner.split(",") if inner else []
    return [_one(param.name, _MEMBER_KINDS[param.kind], member) for member in members]


def _one(name: str, kind: str, text: str) -> float:
    value = number(text)
    if kind == "bool" and value in (0, 1):
        return bool(value)
    if value is not None and kind != "bool" and (kind != "int" or isinstance(value, int)):
        return value
    expected = {"bool": "true or false", "int": "an integer"}.get(kind, "a number")
    raise UsageError(f'{name}: expected {expected}, given "{text[:80]}"')
