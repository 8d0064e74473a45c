"""Failures, and how they become one line."""

from collections.abc import Sequence
from pathlib import Path


class CommandError(Exception):
    """A failure whose message tells the user what to put right."""

    status = 1


class UsageError(CommandError):
    """A command line that makes no sense, whatever the files hold."""

    status = 2


class FailedAfterWriting(Exception):
    """Running the command again would not find the files as they were."""

    status = 3

    def __init__(self, paths: Sequence[Path], error: BaseException) -> None:
        super().__init__(f"wrote {', '.join(map(str, paths))}")
        self.error = error


def printable(text: str) -> str:
    """Escapes line breaks and terminal controls, which file and tensor names may contain."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def cause(error: BaseException) -> str:
    """What another library's exception says, on one line."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    message = " ".join(str(error).split())
    if isinstance(error, MemoryError):
        return f"out of memory: {message}" if message else "out of memory"
    return message or type(error).__name__
