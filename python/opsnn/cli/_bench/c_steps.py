"""`opsnn bench c`: optimizer steps as a C program takes them. A case is KIND/OPERATOR/DTYPE."""

import ctypes
import functools
import math
import subprocess
from collections.abc import Callable
from typing import Any

from opsnn.cli._bench import memory, native
from opsnn.cli._bench.cases import BareLoop, Benchmark, Race, Work, reported, wall_clock
from opsnn.cli._bench.steps import WORKLOADS, Shapes
from opsnn.cli._errors import CommandError

_ALL, _MILLION = ("fp32", "fp16", "bf16"), 1_000_000
_IN_PLACE = {
    "FusedAdam": _ALL,
    "AdamApplyOneWithDecay": _ALL,
    "ApplyCenteredRMSProp": _ALL[:2],
    "ApplyAdadelta": _ALL[:2],
}


def _steps(name: str, dtype: str, shapes: Shapes, device: str = "cpu") -> native.Workload:
    streams = {"FusedAdam": 4, "AdamApplyOneWithDecay": 11, "AdamApplyOneWithDecay_out": 14}
    element = streams.get(name, 5) * (4 if dtype == "fp32" else 2)
    memory.require(name, element * sum(map(math.prod, shapes)))
    dims = [dim for shape in shapes for dim in (*shape, 0)]
    arguments = name, native.DTYPES[dtype], device, (ctypes.c_int64 * len(dims))(*dims), len(dims)
    return native.Workload("optimizer_steps", "Steps", *arguments)


def _each(steps: native.Workload, count: int) -> Work:
    """The mean of several steps in a row, beside which the call from Python is nothing."""
    return lambda: wall_clock(lambda: steps("Run", count)) / count


def _race(ours: Work, peers: dict[str, Work], rounds: int, *checked: native.Workload) -> Race:
    def check() -> None:
        for steps in checked:
            steps("Fill", False)  # Thousands of steps on one gradient lead where terms cancel.
            steps("Check")

    return Race(ours, peers, check=check, meter=reported, rounds=rounds)


def _gpt(name: str, dtype: str) -> Race:
    steps = _steps(name, dtype, WORKLOADS["gpt"])
    loop = BareLoop(lambda: steps("Limit", results=2)[0], steps("Limit", results=2)[1])
    return Race(lambda: steps("Run", 1), traffic=[loop], check=lambda: steps("Check"), rounds=20)


def _lora(name: str, dtype: str) -> Race:
    many, one = _steps(name, dtype, WORKLOADS["lora"]), _steps(name, dtype, ((192 * 8, 768),))
    return _race(_each(many, 8), {"one tensor": _each(one, 8)}, 30, many, one)


def _call(name: str, dtype: str) -> Race:
    tiny, pairs = _steps(name, dtype, ((16,),)), native.function("optimizer_steps", "MallocAndFree")
    peers = {"malloc and free": lambda: wall_clock(lambda: pairs(30_000)) / 30_000}
    return _race(_each(tiny, 500), peers, 20, tiny)


def _linear(times: int, name: str, dtype: str) -> Race:
    once, many = (_steps(name, dtype, WORKLOADS["gpt"] * n) for n in (1, times))
    # Turns of equal length, so that noise weighs alike on both sides.
    peers = {f"gpt, {times} times": lambda: wall_clock(lambda: once("Run", times))}
    return _race(_each(many, 1), peers, 3, once, many)


def _subnormal(workload: str, rounds: int, name: str, dtype: str) -> Race:
    steps = _steps(name, dtype, WORKLOADS[workload])

    def on(subnormal: bool, then: Work) -> Work:
        # A step may flush the state to zero, so every step gets fresh values.
        return lambda: (steps("Fill", subnormal), then())[1]

    ours, peers = on(True, _each(steps, 1)), {"ordinary state": on(False, _each(steps, 1))}
    return Race(ours, peers, check=on(True, lambda: steps("Check")), meter=reported, rounds=rounds)


def _sim(name: str, dtype: str) -> Race:
    cpu, sim = (_steps(name, dtype, ((_MILLION,),), device) for device in ("cpu", "sim"))
    return _race(_each(sim, 4), {"cpu": _each(cpu, 4)}, 20, cpu, sim)


def _allocations(device: str, small: int, large: int, scale: int, name: str, _: str) -> Race:
    """All that a step asks for, freed or not. The peer is `scale` steps on the small tensor."""

    @functools.cache
    def allocated(elements: int) -> int:
        words = [str(native.built("opsnn_allocations")), name, device, str(elements)]
        done = subprocess.run(words, capture_output=True, text=True)
        if done.returncode:
            raise CommandError(f"{name}: {done.stderr.strip() or 'cannot count allocations'}")
        return max(int(done.stdout), 1)

    peers = {f"{scale} x {small:,} elements": lambda: scale * allocated(small)}
    return Race(lambda: allocated(large), peers, tolerance=None, meter=reported, unit="B")


def benchmarks() -> list[Benchmark]:
    cases, bind = [], functools.partial

    def add(kind: str, prepare: Callable[..., Race], name: str, *dtypes: str, **goal: Any) -> None:
        for dtype in dtypes:
            title = f"{kind}/{name}/{dtype}"
            cases.append(Benchmark(title, bind(prepare, name, dtype), title=title, **goal))

    for name, dtypes in (_IN_PLACE | {"AdamApplyOneWithDecay_out": _ALL}).items():
        add("gpt", _gpt, name, "fp32", limit_target=0.9)
        add("gpt", _gpt, name, *dtypes[1:], limit_target=0.8)
    add("lora", _lora, "FusedAdam", *_ALL, at_most=1.5)
    add("call", _call, "FusedAdam", "fp32", at_most=60)
    for name in _IN_PLACE:
        add("allocation", bind(_allocations, "cpu", 1 << 18, 1 << 24, 1), name, "fp32", at_most=1)
    for times in (3, 10):
        add(f"linear_{times}x", bind(_linear, times), "FusedAdam", "bf16", at_most=1.1)
    # lora stays in the cache, where waiting for memory cannot hide slow arithmetic. A subnormal
    # fp16 is an ordinary fp32, so that dtype has no such case.
    for name, dtypes in _IN_PLACE.items():
        add("subnormal_lora", bind(_subnormal, "lora", 40), name, *dtypes[::2], at_most=1.2)
    add("subnormal_gpt", bind(_subnormal, "gpt", 3), "FusedAdam", "fp32", at_most=1.2)
    for name in ("FusedAdam", "AdamApplyOneWithDecay"):
        add("sim", _sim, name, *_ALL, at_most=100)
    growth = bind(_allocations, "sim", _MILLION, 16 * _MILLION, 16)
    add("sim_memory", growth, "FusedAdam", "fp32", at_most=1.1)
    return cases
