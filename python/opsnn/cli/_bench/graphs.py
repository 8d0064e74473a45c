"""`opsnn bench graphs`: fused chains, a plug-in's formula, compiling, and the demo's step."""

import functools
import itertools

import ml_dtypes
import numpy as np

from opsnn import _plugins, ops
from opsnn.cli._bench import demo, native
from opsnn.cli._bench.cases import Benchmark, Race, Work, reported, wall_clock
from opsnn.cli._errors import CommandError

_ELEMENTS = {"in cache": 1 << 15, "in memory": 1 << 24}
_NUMPY_DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


def _chain(index: int, elements: int, dtype: str) -> Race:
    chain = native.Workload("chains", "Chain", index, elements, native.DTYPES[dtype])
    calls = max(1, (1 << 22) // elements)  # Beside so many, the call from Python is nothing.

    def side(as_graph: bool) -> Work:
        return lambda: wall_clock(lambda: chain("Run", as_graph, calls)) / calls

    return Race(side(True), {"one loop": side(False)}, check=lambda: chain("Check"), meter=reported)


def _plugin_gate(elements: int, dtype: str) -> Race:
    """The example's formula and the built-in one, on the same memory."""
    _plugins.load(native.built("../examples/plugins/tutorial_swish/libtutorial_swish.so"))
    halves = np.random.default_rng(0).standard_normal((2, elements), np.float32)
    halves = halves.astype(_NUMPY_DTYPES[dtype])
    out = np.empty_like(halves[:1])
    calls = max(1, (1 << 22) // elements)
    sides = (
        functools.partial(ops.TutorialSiluGate, halves[:1], halves[1:], y=out),
        functools.partial(ops.SwiGlu, halves, 0, out=out),
    )

    def timed(side: Work) -> Work:
        return lambda: wall_clock(lambda: [side() for _ in range(calls)]) / calls

    def check() -> None:
        ours, built_in = (side().astype(np.float32) for side in sides)
        limits = ml_dtypes.finfo(out.dtype)
        relative = max(float(limits.eps), 1e-6)
        if not np.allclose(ours, built_in, relative, float(limits.smallest_subnormal)):
            raise CommandError("the plug-in's formula and the built-in one differ")

    return Race(timed(sides[0]), {"built in": timed(sides[1])}, check=check, meter=reported)


def _compiling(pointwise: bool, nodes: int) -> Work:
    def once() -> float:
        kept = []  # Destroying it is not timed.
        return wall_clock(
            lambda: kept.append(native.Workload("demo_step", "Graph", pointwise, nodes))
        )

    return once


def _compile(pointwise: bool, nodes: int) -> Race:
    peers = (
        {"1,000 nodes": _compiling(pointwise, 1000)} if nodes > 1000 else {"10 ms": lambda: 0.01}
    )
    return Race(_compiling(pointwise, nodes), peers, tolerance=None, meter=reported, rounds=8)


def benchmarks() -> list[Benchmark]:
    cases = [Benchmark("demo training step", demo.race, target=1.3)]
    for kind, (nodes, at_most) in itertools.product(
        ("training", "pointwise"), [(1000, 1), (10_000, 15)]
    ):
        prepare = functools.partial(_compile, kind == "pointwise", nodes)
        cases.append(Benchmark(f"compile {nodes} {kind} nodes", prepare, at_most=at_most))
    name_of = native.function("chains", "ChainName")
    names = [*itertools.takewhile(bool, map(name_of, itertools.count()))]
    for (place, elements), dtype in itertools.product(_ELEMENTS.items(), ("fp32", "bf16")):
        for index, name in enumerate(names):
            prepare = functools.partial(_chain, index, elements, dtype)
            title, group = f"chain {name.decode()} {place} {dtype}", f"chains {place} {dtype}"
            cases.append(Benchmark(title, prepare, group, at_most=1.15, mean=True))
    for (place, elements), dtype in itertools.product(_ELEMENTS.items(), _NUMPY_DTYPES):
        prepare = functools.partial(_plugin_gate, elements, dtype)
        title = f"plug-in SiLU gate {place} {dtype}"
        cases.append(Benchmark(title, prepare, "plug-in formula", at_most=1.1))
    return cases
