"""Hardware profiles and plans, as users keep them in JSON files."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from opsnn import _spelling
from opsnn.cli._errors import CommandError

_LARGEST_FILE = 16 << 20  # Room for the whole of `opsnn explain --json`.
_LARGEST_INTEGER = 2**63 - 1


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"{brief(name)}: is given twice")
        members[name] = value
    return members


def _parse_integer(digits: str) -> int | float:
    return int(digits) if len(digits) < 100 else float(digits)  # int() refuses very long ones.


def brief(value: object) -> str:
    """A value as the file has it, cut short."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 40 else text[:37] + "..."


def read_object(path: Path) -> dict[str, Any]:
    with path.expanduser().open("rb") as file:
        raw = file.read(_LARGEST_FILE + 1)
    if len(raw) > _LARGEST_FILE:
        raise CommandError(f"{path}: is too large: expected at most {_LARGEST_FILE >> 20} MiB")
    try:
        # From bytes, json tells UTF-8, UTF-16 and a byte-order mark apart by itself.
        value = json.loads(raw, object_pairs_hook=_without_repeats, parse_int=_parse_integer)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise CommandError(f"{path}: is not valid JSON: {error.msg} ({where})") from error
    except UnicodeDecodeError as error:
        raise CommandError(f"{path}: is not text in UTF-8 or UTF-16") from error
    except RecursionError as error:
        raise CommandError(f"{path}: is nested too deeply") from error
    except ValueError as error:
        raise CommandError(f"{path}: {error}") from error
    return as_object(value, path)


def as_object(value: object, place: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise CommandError(f"{place}: expected a JSON object, given {brief(value)}")
    return value


def as_count(value: object, place: object) -> int:
    """A whole number, at least 0. It may be written 48.0 or 1e6 while that is exact."""
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
        raise CommandError(f"{place}: expected an integer, given {brief(value)}")
    if value < 0:
        raise CommandError(f"{place}: expected at least 0, given {brief(value)}")
    if value > (_LARGEST_INTEGER if isinstance(value, int) else 2**53 - 1):
        raise CommandError(f"{place}: is too large: given {brief(value)}")
    if value != int(value):
        raise CommandError(f"{place}: expected an integer, given {brief(value)}")
    return int(value)


def counts(members: Mapping[str, Any], known: Collection[str], path: Path) -> dict[str, int]:
    """The members as integers, if all their names are known."""
    for name in members:
        if name not in known:
            folded = {each.lower(): each for each in known}
            hint = _spelling.suggestion(name[:80].lower(), folded) or f"try {', '.join(known)}"
            raise CommandError(f"{path}: no field is named {brief(name)}; {hint}")
    return {name: as_count(value, f"{path}: {name}") for name, value in members.items()}
