"""Keeps a trace or a page from being written over another file of the same command."""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

from opsnn.cli._errors import UsageError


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
    named = [
        str(value) for key, value in given.items() if isinstance(value, Path) and key != "html"
    ]
    named += [*given.get("plugin", ()), *os.environ.get("OPSNN_PLUGINS", "").split(":")]
    for word in (*given.get("inputs", ()), *given.get("output", ())):
        named += _files_in(word)
    paths = [os.path.expanduser(path) for path in named if path]

    if page := given.get("html"):
        if any(_same(page, path) for path in paths):
            raise UsageError(f"{page}: is an input, which --html would overwrite")
        paths.append(page)
    for variable in ("OPSNN_TRACE", "OPSNN_REPORT"):
        output = os.environ.get(variable, "").replace("%p", str(os.getpid()), 1)
        if output and any(_same(output, path) for path in paths):
            raise UsageError(f"{variable}: {output} is a file of this command; name another")
