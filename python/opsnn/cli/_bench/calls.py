"""`opsnn bench calls`: the cost of a call from Python, on float32 tensors of 8 elements."""

import functools
import timeit
from typing import Any

import torch

from opsnn import ops
from opsnn.cli._bench.cases import Benchmark, Race, Work, reported
from opsnn.cli._errors import CommandError

# Ours, PyTorch's, and the greatest multiple of its time. Each leaves its result in z.
_CALLS = {
    "Add, out given": ("ops.Add(x, y, out=z)", "torch.add(x, y, out=z)", 1.5),
    "Add": ("z = ops.Add(x, y)", "z = torch.add(x, y)", None),
    "Add, NumPy arrays, out given": ("ops.Add(a, b, out=c)", "torch.add(x, y, out=z)", None),
    "ForeachMulScalarV2, 192 in place": (
        "ops.ForeachMulScalarV2(zs, -1.0, out=zs)",
        "torch._foreach_mul_(zs, -1.0)",
        None,
    ),
}
_SETUP = """
x, y, *zs = (torch.arange(8.0) + i for i in range(194))
z = zs[-1]
a, b, c = x.numpy(), y.numpy(), z.numpy()
"""
_IN_A_ROW = 200


def _race(ours: str, theirs: str) -> Race:
    modules = {"ops": ops, "torch": torch}

    def side(statement: str) -> Work:
        timer = timeit.Timer(statement, _SETUP, globals=modules)
        return lambda: timer.timeit(_IN_A_ROW) / _IN_A_ROW

    def result(statement: str) -> list[float]:
        names: dict[str, Any] = dict(modules)
        exec(_SETUP + statement, names)
        return [*names["z"].tolist()]

    def check() -> None:
        if result(ours) != result(theirs):
            raise CommandError(f"{ours} and {theirs} differ")

    return Race(side(ours), {"torch": side(theirs)}, check=check, meter=reported, rounds=15)


def benchmarks() -> list[Benchmark]:
    return [
        Benchmark(name, functools.partial(_race, ours, theirs), at_most=at_most)
        for name, (ours, theirs, at_most) in _CALLS.items()
    ]
