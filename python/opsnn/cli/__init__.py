"""The `opsnn` command.

Subcommand NAME lives in the module `_NAME`, which is imported only when it is asked for. It defines
`add_arguments(parser)` and `run(arguments)`, and fails by raising `CommandError`.
"""

import argparse
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from opsnn import _spelling
from opsnn.cli._errors import CommandError, UsageError, cause, printable

__all__ = ["main"]

_COMMANDS = {
    "info": "Show the processor, the settings in use and this machine's measured limits.",
    "ops": "List the operators, or describe one.",
    "run": "Run an operator on .npy, .npz or .safetensors files.",
    "explain": "Show the kernel, the tiling plan and the roofline of a call.",
    "check": "Check an operator, a plan or a plug-in against a float64 reference.",
    "bench": "Time optimizer steps and operators beside PyTorch and the machine's limits.",
    "env": "Print what a C or C++ build needs to use this package's library.",
}
_TAKE_PLUGINS = ("ops", "run", "explain", "check")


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

    _runtime.describe()  # Refuses a bad OPSNN_ variable, whether or not this command reads it.
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        for path in getattr(arguments, "plugin", []):
            _plugins.load(os.path.expanduser(path))
        command.run(arguments)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print("opsnn: warning:", printable(str(message)), file=sys.stderr)


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Or the interpreter would try again as it exits, and complain a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _fail(message: str, status: int) -> int:
    print("opsnn:", printable(message), file=sys.stderr)
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command with these arguments, by default the process's; returns the exit status."""
    if sys.stdout is None:
        return _fail("standard output is closed", 1)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            _dispatch(sys.argv[1:] if argv is None else argv)
        finally:
            _flush_output()
    except SystemExit as early:
        return int(early.code or 0)
    except KeyboardInterrupt:
        return _fail("interrupted", 128 + signal.SIGINT)
    except BrokenPipeError:
        return _fail("the output pipe was closed", 128 + signal.SIGPIPE)
    except CommandError as error:
        return _fail(str(error), error.status)
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        return _fail(cause(error), 1)
    return 0
