import contextlib
import itertools
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from opsnn import _definitions, _planning
from opsnn.cli import _sketch, main
from opsnn.cli._tune import isolated, progress

FEW = ("--device", "sim:cores=4")
QUICK = (*FEW, "--effort", "0.02")
GEMM = ("Matmul", "a=96,512", "b=512,64")
CONVOLUTION = ("Convolution", "x=1,16,12,12", "w=16,16,3,3", "padding=1")
ADAM = ("AdamApplyOneWithDecay", "--shape", "40000")


def cycles(summary):
    return summary["model"]["cycles"]


def test_the_search_finds_the_best_of_a_space_that_can_be_listed(command):
    space = {"tileM": (16, 48, 96), "tileK": (32, 128, 512), "leftBuffers": (1, 2)}
    space |= {"coresM": (1, 2), "coresK": (1, 2)}
    device = "sim:cores=4,operand_bytes=131072"
    op = _definitions.find("Matmul")
    values = _sketch.make(op, (), "float32", {"a": "96,512", "b": "512,64"})[0]
    with _planning.on_device(device):
        default = _planning.report(op, values)
        each = itertools.product(*space.values())
        reports = [_planning.report(op, values, dict(zip(space, v, strict=True))) for v in each]
    assert any(map(_planning.error_in, reports))

    words = [f"--limit={name}={','.join(map(str, allowed))}" for name, allowed in space.items()]
    words += [f"--fix={name}" for name in default["knobs"] if name not in space]
    report = command.json("tune", *GEMM, "--device", device, *words)
    assert cycles(report["best"]) == min(cycles(each) for each in reports if each["model"])


@pytest.mark.parametrize(
    "words",
    [
        ADAM,
        ("ApplyCenteredRMSProp", "--shape", "40000", "--limit", "cores=..3"),
        ("Add", "--shape", "9000", "--dtype", "bfloat16"),
        (*GEMM, "--fix", "coresK=2", "--fix", "atomicMerge=0"),
        (*CONVOLUTION, "--fix", "kernel=conv_im2col"),
        (*CONVOLUTION, "--fix", "kernel=conv_direct"),
    ],
)
def test_explain_and_check_take_the_saved_plan(command, words):
    tuned = command.json("tune", *words, *QUICK, "-o", "plan.json")
    assert not tuned["is_default"] and tuned["checked_against"]
    explained = command.json("explain", words[0], "--plan", "plan.json")
    assert explained["kernel"] == tuned["kernel"] and explained["profile"]["cores"] == 4
    assert cycles(explained) == cycles(tuned["best"])
    assert command.json("check", words[0], "--plan", "plan.json")["passed"]
    fixed = (word.split("=") for before, word in itertools.pairwise(words) if before == "--fix")
    assert all(str({**tuned, **tuned["plan"]}[name]) == value for name, value in fixed)


def test_a_rule_plans_again_and_the_reason_is_given(command):
    first, second = (command.text("tune", *ADAM, *QUICK, "--fix", "kernel") for _ in range(2))
    assert first == second
    assert "bound by copies" in first and "overlap better" in first and "calibrated" in first
    plan = command.json("tune", *ADAM, *QUICK, "--fix", "kernel", "--fix", "tile=1200")["plan"]
    # 10,000 elements on each core.
    assert (plan["smallCoreTileNum"], plan["smallCoreTailDataNum"]) == (9, 400)


def test_all_three_methods_of_a_convolution_are_searched(command):
    report = command.json("tune", *CONVOLUTION, *QUICK)
    assert set(report["kernels"]) == {"conv_direct", "conv_implicit_gemm", "conv_im2col"}
    assert cycles(report["best"]) == min(report["kernels"].values()) <= cycles(report["default"])


def test_the_default_is_not_said_to_be_beaten_when_it_is_not(command):
    assert "default plan is already the best" in command.text("tune", "Add", "--shape", "1", *QUICK)
    assert "slower than the default" in command.text("tune", *ADAM, *QUICK, "--fix", "cores=1")


def test_a_plan_of_ones_own_is_a_start_and_a_faulty_one_is_refused(command):
    saved = command.json("explain", *GEMM, *FEW)
    saved["plan"] |= {"tileK": 16, "leftBuffers": 1, "rightBuffers": 1}
    Path("own.json").write_text(json.dumps(saved))
    report = command.json("tune", "Matmul", "--plan", "own.json", "--effort", "0.02")
    assert cycles(report["best"]) < cycles(report["given"])
    assert "is an input" in command.error("tune", "Matmul", "--plan", "own.json", "-o", "own.json")

    saved["plan"] |= {"tileK": 512, "leftBuffers": 64}
    Path("own.json").write_text(json.dumps(saved))
    assert "past the operand buffer's 262144" in command.error("tune", "Matmul", "--plan=own.json")
    assert main(["check", "Matmul", "--plan", "own.json"]) == 1


def test_check_finds_a_plan_whose_result_differs(command, monkeypatch, capsys):
    command.text("tune", *GEMM, *QUICK, "-o", "plan.json")
    said = " ".join(command.text("check", "Matmul", "--plan", "plan.json").split())
    assert "of the default plan, and not against an independent reference" in said
    run = _planning.run_values

    def without_a_term(op, values, plan):
        if plan:
            values["a"][:, -1] = 0
        run(op, values, plan)

    monkeypatch.setattr(_planning, "run_values", without_a_term)
    assert main(["check", "Matmul", "--plan", "plan.json"]) == 1
    assert "wrong_value: element" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((*GEMM, "--limit", "tileK=600..700"), "empty: tileK goes from 16 to 512 in steps of 16"),
        ((*GEMM, "--limit", "tileK=17..31"), "the search space is empty"),
        ((*GEMM, "--fix", "coresM=5"), "empty: coresM goes from 1 to 4"),
        ((*GEMM, "--fix", "coresM=3", "--fix", "coresK=3"), "blockDim is 9, and the profile has 4"),
        ((*GEMM, "--fix", "tileK=512", "--fix", "leftBuffers=64"), "operand buffer's 262144"),
        ((*GEMM, "--fix", "tilek=x"), "tileK: expected a number"),
        ((*GEMM, "--fix", "leftBufers"), "did you mean leftBuffers?"),
        ((*GEMM, "--fix", "kernel=other"), 'kernel: expected "gemm_tiles"'),
        ((*GEMM, "--effort", "0"), "--effort: expected a number above 0"),
        ((*GEMM, "--device", "cpu"), "--device: expected sim"),
        ((*GEMM, "--device", "sim:operand_bytes=100"), "100"),
        (("Matmul", "a=0,4", "b=4,4"), "nothing to compute"),
        (("LogSumExp", "--shape", "64,500", "dims=1"), "no plan to tune"),
    ],
)
def test_refusals(command, words, message):
    assert message in command.error("tune", *FEW, *words, "-o", "plan.json")
    assert not os.listdir()


def test_code_that_hangs_is_ended_and_the_next_call_is_served():
    with contextlib.closing(isolated.Isolated(lambda n: sum(range(n)), cpu_seconds=0.1)) as total:
        with pytest.raises(isolated.Crashed, match="a loop that did not end"):
            total(2**62)
        with pytest.raises(TypeError):
            total(0.5)
        assert total(4) == 6


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_search_and_clears_its_line(command, monkeypatch, capsys, request, stop):
    # A shell starts a background job with SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    count = progress.Progress.count

    def stopping(self, *figures):
        count(self, *figures)
        if self._stage:
            signal.raise_signal(stop)

    monkeypatch.setattr(progress.Progress, "count", stopping)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["tune", *GEMM, *FEW, "-o", "plan.json"]) == 128 + stop
    out, err = capsys.readouterr()
    assert not out and not os.listdir()
    assert "searching gemm_tiles" in err and "\r\x1b[Kopsnn: interrupted" in err
