"""`opsnn bench` on small workloads: its reports and its checks, never its timings."""

import dataclasses
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import REPOSITORY, python

import opsnn.optim
from opsnn import _definitions, ops
from opsnn.cli import _bench
from opsnn.cli._bench import (
    busy,
    matrix_steps,
    memory,
    native,
    operators,
    steps,
    timer,
    torch_steps,
)
from opsnn.cli._bench.cases import Benchmark, Race, reported
from opsnn.cli._errors import CommandError

TINY = steps.Transformer(layers=1, width=64, vocabulary=101, positions=8, tokens=8)
GPT, LORA = steps.WORKLOADS.values()
ELEMENTS = 64 * 256 + 8192


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(memory, "keep_freed", lambda: None)
    monkeypatch.setattr(memory.gc, "collect", lambda: None)
    monkeypatch.setattr(timer, "_SECONDS_PER_CASE", 0)
    monkeypatch.setattr(timer, "_SECONDS_PER_TURN", 0)
    for name in steps.WORKLOADS:
        monkeypatch.setitem(steps.WORKLOADS, name, ((64, 256), (8192,)))
    for name in steps.ITERATIONS:
        monkeypatch.setitem(steps.ITERATIONS, name, (TINY, 1))


def test_workloads_have_their_stated_sizes():
    assert (len(GPT), sum(map(np.prod, GPT))) == (76, 81_912_576)
    assert (len(LORA), sum(map(np.prod, LORA))) == (192, 192 * 6144)


def test_the_timer_keeps_each_sides_best_and_drops_only_a_far_slower_peer():
    def side(*readings):
        return iter([9, *readings]).__next__  # The first call only warms.

    peers = {"late": side(5, 5, 5, 2), "steady": side(3, 3, 3, 3), "slow": side(7, 8)}
    race = Race(side(4, 4, 1, 4), peers, tolerance=None, meter=reported)
    result = timer.measure(Benchmark("made up", lambda: race))
    assert (result.seconds, result.peers) == (1, {"late": 2, "steady": 3, "slow": 7})
    assert (result.peer, result.ratio) == ("late", 2)


@pytest.mark.parametrize(
    ("goal", "peer", "limit", "met"),
    [
        ({"target": 1.05, "limit_target": 0.92}, 1.06, 0.93, True),
        ({"target": 1.05, "limit_target": 0.92}, 1.04, 1, False),
        ({"target": 1.05, "limit_target": 0.92}, 2, 0.9, False),
        ({"at_most": 1.5}, 0.7, 0, True),
        ({"at_most": 1.5}, 0.6, 0, False),
    ],
)
def test_every_part_of_a_target_counts(goal, peer, limit, met):
    result = timer.Result(Benchmark("", None, **goal), 1, {"peer": peer}, "memory", limit)
    assert result.meets_target is met


def test_json_compares_with_the_fastest_mode(command):
    report = command.json("bench")
    found = {entry["case"]: entry for entry in report["steps"]}
    assert list(found) == list(steps.STEPS)
    assert [entry["case"] for entry in report["iterations"]] == list(steps.ITERATIONS)
    for entry in report["iterations"]:
        assert entry["speedup"] == entry["torch_seconds"] / entry["seconds"]
        assert {"torch_mode", "seconds_outside_step", "torch_seconds_outside_step"} <= set(entry)
    assert set(found["adamw"]["torch"]["seconds_by_mode"]) == {"fused", "foreach", "loop"}
    assert {"foreach", "loop"} <= set(found["adadelta"]["torch"]["seconds_by_mode"])
    for entry in found.values():
        fastest = min(entry["torch"]["seconds_by_mode"].values())
        assert entry["speedup"] == fastest / entry["seconds"]
    assert [entry["bytes_moved"] / ELEMENTS for entry in found.values()] == [28, 14, 28, 36, 28]


def test_the_steps_with_options(command):
    found = {entry["case"]: entry for entry in command.json("bench", "options")["steps"]}
    assert list(found) == [*steps.OPTIONS, *steps.MATRIX_STEPS]
    moved = [round(entry["bytes_moved"] / ELEMENTS) for entry in found.values()]
    assert moved == [32, 30, 18, 14, 16, 28, 28, 20, 28, 40, 20, 12, 0, 0]
    assert 2 < found["8-bit"]["state_bytes"] < 2.1
    assert "bytes of state" in command.text("bench", "8-bit")


def test_table_and_chart(command):
    shown = command.text("bench", "Adadelta", "train-small", "--plot", "a chart é.SVG")
    for text in (shown, Path("a chart é.SVG").read_text()):
        assert steps.STEPS["adadelta"].title in text
        assert "small, 8 tokens" in text
        assert "AdamW" not in text


def test_without_torch():
    code = "import sys; sys.modules['torch'] = None; import opsnn.cli; sys.exit(opsnn.cli.main())"
    result = python("-c", code, "bench", "adamw-lora", "--json")
    (entry,) = json.loads(result.stdout)["steps"]
    assert (entry["torch"], entry["speedup"], entry["meets_target"]) == (None, None, None)
    assert entry["share_of_limit"] > 0
    assert result.stderr == "[1/1] adamw-lora\n"


@pytest.mark.parametrize("name", steps.STEPS)
def test_the_check_on_arrays_notices_a_skipped_element(name, monkeypatch):
    def skipping_the_last(function):
        def step(**lists):
            kept = lists["paramsRef"][0][-1, -1]
            function(**lists)
            lists["paramsRef"][0][-1, -1] = kept

        return step

    steps._on_arrays(steps.STEPS[name]).check()
    for operator in ("AdamStep", "RMSpropStep", "AdadeltaStep"):
        monkeypatch.setattr(ops, operator, skipping_the_last(getattr(ops, operator)))
    with pytest.raises(CommandError, match="wrong paramsRef"):
        steps._on_arrays(steps.STEPS[name]).check()


@pytest.mark.parametrize("name", ["adamw", "rmsprop", "adadelta"])
@pytest.mark.parametrize("most_checked_whole", [100, 1 << 20])
def test_the_check_on_tensors_notices_another_rate(name, most_checked_whole, monkeypatch):
    monkeypatch.setattr(torch_steps, "_MOST_CHECKED_WHOLE", most_checked_whole)
    stepper = torch_steps.Stepper(steps.STEPS[name])
    stepper.checked_step()
    stepper.optimizer.param_groups[0]["lr"] *= 1.01
    with pytest.raises(CommandError, match="wrong weight"):
        stepper.checked_step()


@pytest.mark.parametrize("name", ["adafactor", "muon"])
def test_the_check_on_matrices_notices_another_rate(name):
    stepper = matrix_steps.Stepper(steps.MATRIX_STEPS[name])
    stepper.checked_step()
    stepper.optimizer.param_groups[0]["lr"] *= 1.01
    with pytest.raises(CommandError, match="wrong weight"):
        stepper.checked_step()


def test_a_step_that_does_not_clip_is_caught(monkeypatch):
    monkeypatch.setattr(opsnn.optim._base, "gradient_norm", lambda groups: 0.0)
    with pytest.raises(CommandError, match="wrong"):
        timer.measure(*_bench.choose(["clip"]))


def test_iteration_notices_a_wrong_optimizer(monkeypatch):
    monkeypatch.setattr(opsnn.optim, "AdamW", torch.optim.SGD)
    with pytest.raises(CommandError, match=r"with torch\.optim"):
        timer.measure(*_bench.choose(["train-small"]))


@pytest.fixture
def enter(monkeypatch):
    """Enters one small benchmark of Neg against this peer."""
    operators.benchmarks()
    monkeypatch.setattr(operators, "_ENTRIES", [])

    def with_peer(peer):
        def prepare(shape, dtype):
            x = operators.randn(shape, dtype)
            return operators.race("Neg", x, peer=lambda _: peer(x))

        operators.benchmark("Neg", 1e9, [(10, 100)], prepare)

    return with_peer


def test_operators_are_reported_by_case_and_group(command, enter):
    enter(lambda x: -x)
    report = command.json("bench", "ops", " neg ", "bfloat16")
    (case,), (group,) = report["cases"], report["summary"]
    assert (case["case"], case["limit"], case["short"]) == ("Neg 10x100 bfloat16", "memory", True)
    assert case["ratio"] == case["peers"]["torch"] / case["seconds"] == group["lowest"]
    assert "2 short" in command.text("bench", "ops", " neg ")


def test_a_wrong_operator_fails_the_run(command, enter):
    enter(lambda x: -1.001 * x)
    assert "opsnn and torch differ" in command.error("bench", "ops", " neg ")


def test_every_operator_with_a_twin_has_a_benchmark_that_runs(monkeypatch):
    operators.benchmarks()
    monkeypatch.setattr(operators, "SHAPES", {"derived": (6, 10)})
    cases = operators.benchmarks()
    twinned = {op.name for op in _definitions.all_operators() if op.aten}
    assert twinned <= {case.name.split()[0] for case in cases}
    derived = [case for case in cases if " derived " in case.name]
    assert "Softshrink derived float32" in [case.name for case in derived]
    assert all(result.ratio for result in _bench.measure(derived))


@pytest.mark.parametrize("words", ["calls", "c ^gpt|^lora|^allocation/Fused|^subnormal_gpt"])
def test_other_suites_pass_their_checks(command, words):
    assert all(case["seconds"] > 0 for case in command.json("bench", *words.split())["cases"])


def test_graphs_pass_their_checks():
    """The demo's compares its gradients and losses with PyTorch's."""
    for case in _bench.choose(["graphs", "demo|compile 1000 |chain .* in cache"]):
        race = dataclasses.replace(case.prepare(), rounds=1)
        assert timer.measure(Benchmark(case.name, lambda race=race: race)).ratio


def test_a_plugins_formula_passes_its_check():
    """In a new process, since a plug-in stays loaded."""
    report = python("-m", "opsnn", "bench", "graphs", "plug-in .* in cache bf16", "--json").stdout
    assert [case["seconds"] > 0 for case in json.loads(report)["cases"]] == [True]


def test_busy_cases_run_and_pass_their_checks(monkeypatch):
    for name in ("_IDLE_SECONDS", "_BUSY_SECONDS"):
        monkeypatch.setattr(busy, name, 0.02)
    monkeypatch.setattr(busy.os, "sched_getaffinity", lambda _: {0})
    for case in _bench.choose(["busy", "from C beside 1 "]):
        assert timer.measure(case).ratio


def test_busy_processes_end_also_after_a_failure():
    with pytest.raises(KeyboardInterrupt), busy.busy_processes(2) as processes:
        assert [process.poll() for process in processes] == [None, None]
        raise KeyboardInterrupt
    assert None not in [process.returncode for process in processes]


def test_the_program_that_make_bench_runs():
    words = [native.folder, "--benchmark_filter=^call", "--benchmark_format=json"]
    result = python(REPOSITORY / "bench/opsnn_bench.py", *words)
    (entry,) = json.loads(result.stdout)["benchmarks"]
    assert entry["name"].startswith("call/FusedAdam/fp32")
    assert "malloc and free" in result.stderr


def test_memory_meter_sees_a_temporary():
    allocated = memory.extra_bytes(lambda: np.ones(50_000_000, np.uint8).sum())
    if allocated is None:
        pytest.skip("this system does not report peak memory")
    assert 45e6 < allocated < 60e6
    assert memory.extra_bytes(lambda: None) < 2e6


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["shampoo"], 'no case is called "shampoo"'),
        (["--plot", "chart.txt"], "must end in .png, .svg or .pdf"),
        (["--plot", "absent/chart.png"], "there is no directory"),
        (["--plot", "chart.png"], "pip install matplotlib"),
        (["ops", "--plot", "chart.png"], "optimizer cases only"),
        (["train-gpt"], "needs PyTorch"),
        (["ops"], "needs PyTorch"),
    ],
)
def test_refusals_come_before_any_measuring(command, monkeypatch, words, cause):
    for package, hint in (("matplotlib", "matplotlib"), ("torch", "PyTorch")):
        if hint in cause:
            monkeypatch.setitem(sys.modules, package, None)
    assert cause in command.error("bench", *words)
