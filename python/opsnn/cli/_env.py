"""`opsnn env`: what torch_npu, or a C or C++ build, needs to use the library in this package."""

import argparse
import importlib.util
import os
import shlex
import sys
from pathlib import Path

from opsnn import _paths
from opsnn.cli import _devices, _report, _toolkit
from opsnn.cli._errors import UsageError

_TOOLKIT_VARIABLES = ("ASCEND_TOOLKIT_HOME", "ASCEND_HOME_PATH")
# As in src/api/acl/chip.cc.
_CHIPS = ("Ascend950", "Ascend910B1", "Ascend910B2", "Ascend910B3", "Ascend910B4")
_ONE_GELU = (
    "as a 910B, torch_npu asks for one GELU for both forms, "
    'so gelu(approximate="tanh") gives the exact one'
)
_NEEDS_CPU_BUILD = (
    "torch_npu cannot load beside this CUDA build of torch, and `import torch` will fail; "
    "install a CPU build of the same version, such as conda-forge's pytorch-cpu"
)


def _torch_npu_has_a_cuda_torch() -> bool:
    """Imports neither, since torch would load torch_npu before our libraries are on the path."""
    torch = importlib.util.find_spec("torch") if importlib.util.find_spec("torch_npu") else None
    return bool(
        torch and torch.origin and (Path(torch.origin).parent / "lib/libc10_cuda.so").exists()
    )


def _chip(given: str) -> str:
    by_short_name = {name.lower().removeprefix("ascend"): name for name in _CHIPS}
    by_short_name["910b"] = "Ascend910B3"
    if chip := by_short_name.get(given.lower().removeprefix("ascend")):
        return chip
    raise argparse.ArgumentTypeError(f'expected one of {", ".join(_CHIPS)}, given "{given}"')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cflags", action="store_true", help="print only the compiler's flags")
    parser.add_argument("--libs", action="store_true", help="print only the linker's flags")
    parser.add_argument(
        "--profile", metavar="FILE.json", type=Path, help="also choose sim with this hardware"
    )
    parser.add_argument(
        "--soc",
        metavar="NAME",
        type=_chip,
        help=f"also give clients this chip's name: {', '.join(_CHIPS)}; torch_npu gets the first",
    )
    parser.epilog = (
        "examples:\n"
        '  eval "$(opsnn env)" && python train.py\n'
        '  eval "$(opsnn env)" && cc app.c -lopsnn\n'
        '  eval "cc app.c $(opsnn env --cflags --libs)"'
    )


def _prepend(variable: str, directory: str) -> str:
    # No colon unless the variable has a value: an empty entry would mean the current directory.
    return f'export {variable}={shlex.quote(directory)}"${{{variable}:+:${variable}}}"'


def _toolkit_root() -> str | None:
    try:
        return str(_toolkit.root())
    except OSError as error:
        print(f"opsnn: {' and '.join(_TOOLKIT_VARIABLES)} are left out: {error}", file=sys.stderr)
        return None


def run(arguments: argparse.Namespace) -> None:
    for option in ("profile", "soc"):
        if getattr(arguments, option) and (arguments.cflags or arguments.libs):
            raise UsageError(f"--{option} sets a variable, and --cflags and --libs print none")
    if arguments.soc and arguments.soc.startswith("Ascend910B"):
        print(f"opsnn: {_ONE_GELU}", file=sys.stderr)
    device = _devices.read_profile(arguments.profile) if arguments.profile else None
    root = _paths.root()
    include, lib = str(root / "include"), str(root / "lib")
    cflags = [f"-I{include}"]
    # -Wl would split a path at its commas.
    libs = [f"-L{lib}", "-Xlinker", "-rpath", "-Xlinker", lib, "-lopsnn"]
    search_paths = {
        "CPATH": include,
        "LIBRARY_PATH": lib,
        "LD_LIBRARY_PATH": lib,
        "PKG_CONFIG_PATH": str(root / "lib" / "pkgconfig"),
        "CMAKE_PREFIX_PATH": str(root),
    }
    toolkit = None if arguments.cflags or arguments.libs else _toolkit_root()
    if toolkit and _torch_npu_has_a_cuda_torch():
        print(f"opsnn: {_NEEDS_CPU_BUILD}", file=sys.stderr)
    if arguments.json:
        report = {"prefix": str(root), "cflags": cflags, "libs": libs, "paths": search_paths}
        report |= {"toolkit": toolkit} if toolkit else {}
        report |= {"soc": arguments.soc} if arguments.soc else {}
        _report.show_json(report | {"device": device} if device else report)
        return
    if arguments.cflags or arguments.libs:
        text = shlex.join((cflags if arguments.cflags else []) + (libs if arguments.libs else []))
    else:
        text = "\n".join(_prepend(*entry) for entry in search_paths.items())
        if toolkit:
            text += "".join(
                f"\nexport {name}={shlex.quote(toolkit)}" for name in _TOOLKIT_VARIABLES
            )
            text += "\n" + _prepend("LD_LIBRARY_PATH", f"{toolkit}/lib64")
            text += f"\nexport ASCEND_OPP_PATH={shlex.quote(f'{toolkit}/opp')}"
            # With its queue thread, torch_npu reports a failure late and drops all work after it.
            text += '\nexport TASK_QUEUE_ENABLE="${TASK_QUEUE_ENABLE:-0}"'
        text += f"\nexport OPSNN_SOC={arguments.soc}" if arguments.soc else ""
        text += f"\nexport OPSNN_DEVICE={shlex.quote(device)}" if device else ""
    # The shell needs the path's own bytes, whatever the encoding of standard output.
    sys.stdout.buffer.write(os.fsencode(text + "\n"))
