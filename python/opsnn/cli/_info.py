"""`opsnn info`: the processor, the settings in use and the measured limits."""

import argparse
import importlib.metadata
import os
import platform

from opsnn import _native, _runtime
from opsnn.cli import _machine, _report

_CUDA_STATUS = "the back end is compiled and host-tested, but has not run on a GPU"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Measuring the limits takes a second or two; keep the machine otherwise idle."


def _torch_version() -> str | None:
    try:
        return importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        return None


def run(arguments: argparse.Namespace) -> None:
    runtime = _runtime.describe()
    threads = runtime["threads"]
    bandwidth = _machine.memory_bandwidth(threads)
    flops = _native.compute_limit(threads)
    cuda = "built in" if "cuda" in runtime["devices"] else "not in this build"
    report = {
        **runtime,
        "cuda": f"{cuda}; {_CUDA_STATUS}",
        "processor": _machine.processor(),
        "cpus": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
        "torch": _torch_version(),
        "memory_limit_bytes_per_second": bandwidth,
        "compute_limit_flops": flops,
    }
    if arguments.json:
        _report.show_json(report)
        return
    disabled = [name for name, on in runtime["switches"].items() if not on]
    lines = {
        "Version": f"opsnn {runtime['version']}, Python {report['python']}",
        "PyTorch": report["torch"] or "not installed",
        "Processor": f"{report['processor']}, {report['cpus']} CPUs usable",
        "Instruction set": f"{runtime['isa']} (available: {', '.join(runtime['isas'])})",
        "Device": f"{runtime['device']} (available: {', '.join(runtime['devices'])})",
        "CUDA": report["cuda"],
        "Threads": str(threads),
        "Disabled": ", ".join(disabled) or "nothing",
        "Memory limit": f"{bandwidth / 1e9:.1f} GB/s (1 stream read, 3 updated)",
        "Compute limit": f"{flops / 1e9:.0f} GFLOP/s (float32 multiply-add)",
    }
    _report.show(_report.fields(lines.items()))
