"""The `opsnn` command.

Subcommand NAME lives in the module `_NAME`, which is imported only when it is asked for. It defines
`add_arguments(parser)` and `run(arguments)`, and fails by raising `CommandError`.
"""

import argparse
import contextlib
import importlib
import io
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import NoReturn, TextIO

from opsnn import _spelling
from opsnn.cli import _clashes
from opsnn.cli._errors import CommandError, FailedAfterWriting, UsageError, cause, printable
from opsnn.cli._signals import Stopped

__all__ = ["main"]

_COMMANDS = {
    "info": "Show the processor, the settings in use and this machine's measured limits.",
    "ops": "List the operators, or describe one.",
    "run": "Run an operator on .npy, .npz or .safetensors files.",
    "explain": "Show the kernel, the tiling plan and the roofline of a call.",
    "tune": "Search for a faster tiling plan of a call, on the simulator.",
    "check": "Check an operator or a plug-in against a float64 reference, or check a plan.",
    "bench": "Time models, optimizers and operators beside PyTorch and the machine's limits.",
    "env": "Print what torch_npu, or a C or C++ build, needs to use this package's library.",
}
_TAKE_PLUGINS = ("ops", "run", "explain", "tune", "check")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def _choose_command(words: Sequence[str]) -> str:
    listing = "\n".join(f"  {name:<9}{summary}" for name, summary in _COMMANDS.items())
    parser = _Parser(
        prog="opsnn",
        usage="opsnn COMMAND [ARGUMENT ...]",
        description=f"Neural-network operators for ordinary hardware.\n\ncommands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    parser.add_argument("command", nargs="?", help=argparse.SUPPRESS)
    chosen = parser.parse_args(words[:1])
    if chosen.version:
        from opsnn import __version__

        print("opsnn", __version__)
        parser.exit()
    if chosen.command is None:
        parser.print_help()
        parser.exit()
    if chosen.command not in _COMMANDS:
        hint = _spelling.suggestion(chosen.command.lower(), {name: name for name in _COMMANDS})
        hint = hint or f"choose from {', '.join(_COMMANDS)}"
        raise UsageError(f'no command is called "{chosen.command}"; {hint}')
    return str(chosen.command)


def _dispatch(words: Sequence[str]) -> None:
    name = _choose_command(words)
    # Or `import torch` would load an installed torch_npu, which fails without `opsnn env`.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    command = importlib.import_module(f"{__name__}._{name}")
    parser = _Parser(
        prog=f"opsnn {name}",
        description=_COMMANDS[name],
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--json", action="store_true", help="report in JSON")
    if name in _TAKE_PLUGINS:
        parser.add_argument(
            "--plugin",
            metavar="LIB.so",
            action="append",
            default=[],
            help="load this plug-in first",
        )
    command.add_arguments(parser)
    arguments = parser.parse_intermixed_args(words[1:])

    from opsnn import _plugins, _runtime

    _clashes.refuse(arguments)  # The library opens the trace as soon as it reads its settings.
    _runtime.describe()  # Refuses a bad OPSNN_ variable, whether or not this command reads it.
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        for path in getattr(arguments, "plugin", []):
            _plugins.load(os.path.expanduser(path))
        command.run(arguments)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print("opsnn: warning:", printable(str(message)), file=sys.stderr)


def _flush(stream: TextIO) -> None:
    try:
        stream.flush()
    except OSError:
        # Or the interpreter would try again as it exits, and complain a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def _fail(message: str, status: int) -> int:
    # Whatever has become of the streams, the status must get out.
    with contextlib.suppress(OSError):
        if sys.stdout is not None:
            _flush(sys.stdout)
    with contextlib.suppress(OSError):
        if sys.stderr is not None:
            try:
                print("opsnn:", printable(message), file=sys.stderr)
            finally:
                _flush(sys.stderr)
    return status


def _diagnose(error: BaseException) -> tuple[str, int]:
    """The line and the exit status."""
    if isinstance(error, FailedAfterWriting):
        message, status = _diagnose(error.error)
        if status > 128:
            return f"{error}, and then: {message}", status
        if isinstance(error.error, OSError):
            message = f"cannot print the report: {message}"
        return f"{error}, and then: {message}", error.status
    if isinstance(error, KeyboardInterrupt | Stopped):
        number = signal.Signals(error.number if isinstance(error, Stopped) else signal.SIGINT)
        by = "" if number == signal.SIGINT else f" by {number.name}"
        return f"interrupted{by}", 128 + number
    if isinstance(error, BrokenPipeError):
        return "the output pipe was closed", 128 + signal.SIGPIPE
    if isinstance(error, CommandError):
        return str(error), error.status
    if sys.flags.dev_mode:
        traceback.print_exception(error)
    return cause(error), 1


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command with these arguments, by default the process's; returns the exit status."""
    if sys.stdout is None:
        return _fail("standard output is closed", 1)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = 0
    try:
        try:
            _dispatch(sys.argv[1:] if argv is None else argv)
        except SystemExit as early:
            status = int(early.code or 0)
        _flush(sys.stdout)
    except BaseException as error:  # A library in Rust panics with no Exception.
        return _fail(*_diagnose(error))
    return status
