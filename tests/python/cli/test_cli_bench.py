"""`opsnn bench` on small workloads: its reports and its checks, never its timings."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import opsnn.optim
from opsnn.cli._bench import cases, meters
from opsnn.cli._bench.results import Peer, StepResult
from opsnn.cli._bench.subjects import OperatorSubject
from opsnn.cli._bench.torch_subjects import OptimizerSubject
from opsnn.cli._errors import CommandError

TINY = cases.Transformer(layers=1, width=64, vocabulary=101, positions=8, tokens=8)


def shrunk(case):
    return dataclasses.replace(case, shapes=((33, 67), (5,)), steps_per_turn=1)


@pytest.fixture
def small(monkeypatch):
    for name, case in cases.STEPS.items():
        monkeypatch.setitem(cases.STEPS, name, shrunk(case))
    for name, case in cases.ITERATIONS.items():
        monkeypatch.setitem(cases.ITERATIONS, name, cases.IterationCase(case.title, TINY, 1))


def test_workloads_have_their_stated_sizes():
    gpt, lora = cases.STEPS["adamw"], cases.STEPS["adamw-lora"]
    assert (len(gpt.shapes), gpt.elements) == (76, 81_912_576)
    assert (len(lora.shapes), lora.elements) == (192, 192 * 6144)


def test_json_compares_with_the_fastest_mode(command, small):
    report = command.json("bench")
    steps = {entry["case"]: entry for entry in report["steps"]}
    assert list(steps) == list(cases.STEPS)
    assert [entry["case"] for entry in report["iterations"]] == list(cases.ITERATIONS)
    assert set(steps["adamw"]["torch"]["seconds_by_mode"]) == {"fused", "foreach", "loop"}
    assert {"foreach", "loop"} <= set(steps["adadelta"]["torch"]["seconds_by_mode"])
    for entry in steps.values():
        fastest = min(entry["torch"]["seconds_by_mode"].values())
        assert entry["speedup"] == fastest / entry["seconds"]
    moved = [entry["bytes_moved"] / (33 * 67 + 5) for entry in steps.values()]
    assert moved == [28, 14, 28, 36, 28]


def test_the_steps_with_options(command, monkeypatch):
    for name, case in cases.OPTIONS.items():
        monkeypatch.setitem(cases.OPTIONS, name, dataclasses.replace(case, shapes=((64, 256),)))
    steps = {entry["case"]: entry for entry in command.json("bench", "options")["steps"]}
    moved = {name: round(entry["bytes_moved"] / (64 * 256)) for name, entry in steps.items()}
    assert moved == {
        "clip": 32,
        "master": 30,
        "kahan": 18,
        "stochastic": 14,
        "8-bit": 16,
        "nadam": 28,
        "radam": 28,
        "asgd": 20,
        "rprop": 28,
        "lamb": 40,
        "lion": 20,
    }
    assert 2 < steps["8-bit"]["state_bytes"] < 2.1
    assert "bytes of state" in command.text("bench", "8-bit")


def test_a_wrong_step_with_options_is_caught(monkeypatch):
    from opsnn.cli._bench import options

    monkeypatch.setattr(opsnn.optim._base, "gradient_norm", lambda groups: 0.0)
    case = dataclasses.replace(cases.OPTIONS["clip"], shapes=((300, 300),))
    with pytest.raises(CommandError, match="wrong"):
        options.measure(case, 1, lambda *_: None)


def test_table_and_chart(command, small):
    shown = command.text("bench", "Adadelta", "train-small", "--plot", "a chart é.SVG")
    for text in (shown, Path("a chart é.SVG").read_text()):
        assert cases.STEPS["adadelta"].title in text
        assert cases.ITERATIONS["train-small"].title in text
        assert "AdamW" not in text


@pytest.mark.parametrize(
    ("torch_seconds", "limit_seconds", "met"),
    [(1.06, 0.93, True), (1.04, 1, False), (2, 0.9, False)],
)
def test_both_parts_of_a_target_count(torch_seconds, limit_seconds, met):
    peer = Peer("fused", torch_seconds, 0, {})
    assert StepResult(cases.STEPS["adamw"], 1, 0, limit_seconds, 0, peer).meets_target is met


def test_without_torch():
    code = "import sys; sys.modules['torch'] = None; import opsnn.cli; sys.exit(opsnn.cli.main())"
    words = [sys.executable, "-c", code, "bench", "adamw-lora", "--json"]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    (entry,) = json.loads(result.stdout)["steps"]
    assert (entry["torch"], entry["speedup"], entry["meets_target"]) == (None, None, None)
    assert entry["share_of_limit"] > 0
    assert result.stderr == "[1/1] adamw-lora\n"


@pytest.mark.parametrize("name", cases.STEPS)
def test_check_accepts_the_operator_and_notices_a_skipped_element(name):
    class SkipsTheLast(OperatorSubject):
        def _step(self):
            weights = self.streams()[1][0]
            kept = weights[-1, -1]
            super()._step()
            weights[-1, -1] = kept

    case = shrunk(cases.STEPS[name])
    OperatorSubject(case).checked_step()
    with pytest.raises(CommandError, match="wrong weights after step 1"):
        SkipsTheLast(case).checked_step()


@pytest.mark.parametrize("name", ["adamw", "rmsprop", "adadelta"])
def test_check_agrees_with_torchs_own_loop(name):
    subject = OptimizerSubject(shrunk(cases.STEPS[name]), "loop")
    subject.step()
    subject.checked_step()
    subject.optimizer.param_groups[0]["lr"] *= 1.01
    with pytest.raises(CommandError, match="wrong weights after step 3"):
        subject.checked_step()


def test_iteration_notices_a_wrong_optimizer(command, small, monkeypatch, capsys):
    monkeypatch.setattr(opsnn.optim, "AdamW", torch.optim.SGD)
    assert opsnn.cli.main(["bench", "train-small"]) == 1
    assert "with torch.optim" in capsys.readouterr().err


def test_memory_meter_sees_a_temporary():
    allocated = meters.extra_bytes(lambda: np.ones(50_000_000, np.uint8).sum())
    if allocated is None:
        pytest.skip("this system does not report peak memory")
    assert 45e6 < allocated < 60e6
    assert meters.extra_bytes(lambda: None) < 2e6


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["shampoo"], 'no case is called "shampoo"'),
        (["--plot", "chart.txt"], "must end in .png, .svg or .pdf"),
        (["--plot", "absent/chart.png"], "there is no directory"),
        (["--plot", "chart.png"], "pip install matplotlib"),
        (["train-gpt"], "needs PyTorch"),
    ],
)
def test_refusals_come_before_any_measuring(command, monkeypatch, words, cause):
    for package, hint in (("matplotlib", "matplotlib"), ("torch", "PyTorch")):
        if hint in cause:
            monkeypatch.setitem(sys.modules, package, None)
    assert cause in command.error("bench", *words)
