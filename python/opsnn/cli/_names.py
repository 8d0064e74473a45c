"""Matching what users call things to what the definitions and the files call them."""

import unicodedata
from collections.abc import Collection

from opsnn import _definitions, _spelling
from opsnn._definitions import Operator, Param
from opsnn.cli._errors import CommandError, UsageError

_LONGEST_LISTING = 8


def fold(name: str) -> str:
    """Drops what varies between spellings: letter case, underscores, how accents are encoded."""
    return unicodedata.normalize("NFC", name).casefold().replace("_", "")


def match(wanted: str, names: Collection[str], where: object) -> str | None:
    """The name that is `wanted`, or else the only one that is spelt like it."""
    if wanted in names:
        return wanted
    alike = [name for name in names if fold(name) == fold(wanted)]
    if len(alike) > 1:
        raise CommandError(f'{where}: "{wanted}" could mean {listing(alike, "or")}')
    return alike[0] if alike else None


def listing(names: Collection[str], conjunction: str = "and") -> str:
    quoted = [f'"{name}"' for name in names]
    if len(quoted) > _LONGEST_LISTING:
        quoted[_LONGEST_LISTING - 1 :] = [f"{len(quoted) - _LONGEST_LISTING + 1} more"]
    if len(quoted) < 2:
        return "".join(quoted) or "nothing"
    return f"{', '.join(quoted[:-1])} {conjunction} {quoted[-1]}"


def find_operator(name: str) -> Operator:
    """By its own name or that of its C function, in any spelling."""
    operators = {key: op for op in _definitions.all_operators() for key in (op.name, op.function)}
    found = match(name, operators, "operator")
    try:
        return operators[found] if found else _definitions.find(name)
    except ValueError as error:
        raise UsageError(str(error)) from error


def _short_name(param: Param) -> str:
    return param.name.removesuffix("Optional").removesuffix("Ref")


def param_named(name: str, params: Collection[Param]) -> Param | None:
    """The C API's endings Ref and Optional may be left out."""
    spellings = {fold(_short_name(param)): param for param in params}
    spellings |= {fold(param.name): param for param in params}
    return spellings.get(fold(name))


def find_param(name: str, params: Collection[Param], role: str) -> Param:
    if found := param_named(name, params):
        return found
    names = {fold(_short_name(param)): param.name for param in params}
    hint = _spelling.suggestion(fold(name), names) or f"try {', '.join(names.values())}"
    raise UsageError(f'no {role} is named "{name}"; {hint}')
