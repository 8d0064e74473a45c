"""Keeps a trace, a page or a plan from being written over another file of the same command."""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

from opsnn.cli._errors import UsageError

_WRITTEN = ("html", "save")


def _same(first: str, second: str) -> bool:
    try:
        return os.path.samefile(first, second)
    except OSError:  # An output need not exist yet.
        return os.path.realpath(first) == os.path.realpath(second)


def _files_in(word: str) -> Iterator[str]:
    """What [NAME=]FILE[:TENSOR] may mean. A file's name may have either sign in it."""
    for text in (word, word.partition("=")[2]):
        yield from (text[:end] for end, sign in enumerate(text + ":") if sign == ":" and end)


def refuse(arguments: argparse.Namespace) -> None:
    given = vars(arguments)
    named = [str(v) for key, v in given.items() if isinstance(v, Path) and key not in _WRITTEN]
    named += [*given.get("plugin", ()), *os.environ.get("OPSNN_PLUGINS", "").split(":")]
    for word in (*given.get("inputs", ()), *given.get("output", ())):
        named += _files_in(word)
    paths = [os.path.expanduser(path) for path in named if path]

    for option in filter(given.get, _WRITTEN):
        if any(_same(given[option], path) for path in paths):
            raise UsageError(f"{given[option]}: is an input, which --{option} would overwrite")
        paths.append(given[option])
    for variable in ("OPSNN_TRACE", "OPSNN_REPORT"):
        output = os.environ.get(variable, "").replace("%p", str(os.getpid()), 1)
        if output and any(_same(output, path) for path in paths):
            raise UsageError(f"{variable}: {output} is a file of this command; name another")
