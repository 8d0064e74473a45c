"""`opsnn bench busy`: the time of a call beside busy processes, over its fair share."""

import contextlib
import functools
import os
import subprocess
import sys
import time
from collections.abc import Iterator

import torch

from opsnn import _runtime
from opsnn.cli._bench import native
from opsnn.cli._bench.cases import Benchmark, Race, Work, reported
from opsnn.cli._bench.models import workloads
from opsnn.cli._errors import CommandError

_IDLE_SECONDS, _BUSY_SECONDS = 0.4, 2.0
# It ends with its parent, however that ends.
_SPINNER = """
import os, sys
print(flush=True)
while os.getppid() == int(sys.argv[1]):
    sum(range(100_000))
"""


@contextlib.contextmanager
def busy_processes(count: int) -> Iterator[list[subprocess.Popen[bytes]]]:
    command = [sys.executable, "-I", "-S", "-c", _SPINNER, str(os.getpid())]
    with contextlib.ExitStack() as stack:
        processes = []
        for _ in range(count):
            processes.append(stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE)))
            stack.callback(processes[-1].kill)
        if not all(process.stdout and process.stdout.readline() for process in processes):
            raise CommandError("a busy process did not start")
        yield processes


def _mean_seconds(work: Work, seconds: float) -> float:
    """Not the best, which would be a call that had the cores to itself."""
    calls, start = 0, time.perf_counter()
    while (spent := time.perf_counter() - start) < seconds:
        work()
        calls += 1
    return spent / calls


def _from_c(as_graph: bool) -> tuple[Work, Work]:
    chain = native.Workload("small_operators", "SmallChain")
    return functools.partial(chain, "Run", as_graph), functools.partial(chain, "Check")


def _model(name: str) -> tuple[Work, Work]:
    task = workloads.build(name)
    compiled = torch.compile(task.model, backend="opsnn", options={"freeze": True})
    run = functools.partial(task.run, compiled)
    expected = [result.clone() for result in run().values()]

    def check() -> None:
        if not all(map(torch.equal, run().values(), expected)):
            raise CommandError(f"{name} gives other results beside busy processes")

    return run, check


_WORKLOADS = {
    "calls from C": functools.partial(_from_c, False),
    "graph from C": functools.partial(_from_c, True),
    **{name: functools.partial(_model, name) for name in ("bert-1x32", "llama-decode")},
}


@functools.lru_cache(maxsize=1)
def _prepared(name: str) -> tuple[Work, Work, float]:
    work, check = _WORKLOADS[name]()
    return work, check, min(_mean_seconds(work, _IDLE_SECONDS / 4) for _ in range(4))


def _race(name: str, busy: int, cores: int) -> Race:
    work, check, idle = _prepared(name)
    with busy_processes(busy):
        seconds = _mean_seconds(work, _BUSY_SECONDS)
        check()
    fair = idle * max(1, (_runtime.describe()["threads"] + busy) / cores)
    return Race(lambda: seconds, {"fair share": lambda: fair}, tolerance=None, meter=reported)


def benchmarks() -> list[Benchmark]:
    cores = len(os.sched_getaffinity(0))
    return [
        Benchmark(
            f"{name} beside {busy} busy", functools.partial(_race, name, busy, cores), at_most=1.5
        )
        for name in _WORKLOADS
        for busy in sorted({(cores + 1) // 2, cores, 2 * cores})
    ]
