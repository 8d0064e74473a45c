import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import REPOSITORY

from opsnn import _definitions, _planning
from opsnn._check import cases, errors, references, samples
from opsnn._check.shrink import shrink
from opsnn._check.trial import Failure, Outcome
from opsnn.cli import main

BUILT_IN = [op for op in _definitions.all_operators() if op.is_update and not op.plugin]
SMALL_SIM = "sim:cores=3,ub_bytes=8192"
RMSPROP = "ApplyCenteredRMSProp"

each_built_in = pytest.mark.parametrize("op", BUILT_IN, ids=lambda op: op.name)


@pytest.fixture
def failure(capsys, command):
    def of(*words):
        assert main(["check", *words, "--json"]) == 1
        out, err = capsys.readouterr()
        report = json.loads(out)
        assert not report["passed"] and report["failure"]["kind"] in err
        return report["failure"]

    return of


def test_every_built_in_has_a_reference_and_a_row_in_the_docs():
    assert set(references.BUILT_IN) >= {op.name for op in BUILT_IN}
    page = (REPOSITORY / "docs" / "precision.md").read_text()
    assert [op.name for op in BUILT_IN if f"| `{op.name}` |" not in page] == []


@each_built_in
@pytest.mark.parametrize("device", ["cpu", SMALL_SIM])
def test_built_ins_pass(command, op, device):
    report = command.json("check", op.name, "--device", device)
    assert report["passed"] and set(report["dtypes"]) == set(op.dtypes)
    # Among so many values, some are rounded by nearly half a unit.
    assert 0.49 < report["dtypes"]["float16"]["largest_error_ulps"] <= 0.51


@each_built_in
def test_an_error_in_any_result_fails(failure, monkeypatch, op):
    right = references.BUILT_IN[op.name]
    for param in (param for param in op.params if param.writes):
        spoilt = references._snake_case(param.name)

        def wrong(arguments, spoilt=spoilt):
            return {k: v * (1.0001 if k == spoilt else 1) for k, v in right(arguments).items()}

        monkeypatch.setitem(references.BUILT_IN, op.name, wrong)
        found = failure(op.name, "--dtype", "float32", "--shape", "40", "--device", "cpu")
        assert (found["kind"], found["buffer"]) == ("wrong_value", param.name)


@pytest.mark.parametrize(("offset", "message"), [(0, "wrong_value"), (1, "stray_write")])
def test_a_write_to_an_input_or_beside_it_fails(failure, monkeypatch, offset, message):
    run = _planning.run

    def careless(call, plan, tensors):
        run(call, plan, tensors)
        (grad,) = tensors["grad"]
        np.lib.stride_tricks.as_strided(grad, [grad.size + offset])[-1] = 0

    monkeypatch.setattr(_planning, "run", careless)
    found = failure(RMSPROP, "--shape", "9")
    assert (found["kind"], found["buffer"], found["shapes"]) == (message, "grad", [[1]])


def test_the_sweep_straddles_the_profiles_boundaries():
    op = _definitions.find(RMSPROP)
    with _planning.on_device("sim"):
        base = cases.Case(op, ((1,),), "float32", samples.usual_settings(op, {}))
        sweep = cases.sweep(base, {}, mixing=False)
    lengths = {case.elements for case in sweep}
    for edge in (8, 48 * 8, 2048, 48 * 2048):
        assert {edge - 1, edge, edge + 1} <= lengths
    assert max(lengths) > 2 * 48 * 2048
    assert {"strided", "in place"} <= {case.layout for case in sweep}


@each_built_in
def test_an_operators_own_plan_passes(command, op):
    words = ("--shape", "9000", "--device", SMALL_SIM)
    Path("plan.json").write_text(json.dumps(command.json("explain", op.name, *words)["plan"]))
    assert command.json("check", op.name, "--plan", "plan.json", *words)["passed"]


def test_the_sample_plan_passes(command):
    text = command.text("check", RMSPROP, "--plan", REPOSITORY / "examples/sim/plan.json")
    assert "PASSED" in text and "4,000,000 values" in text


@pytest.mark.parametrize(
    ("change", "kind", "core"),
    [
        ({"totalElements": 1001}, "out_of_bounds", 41),
        ({"blockDim": 41}, "never_covered", 40),
        ({"ubFactor": 4096}, "ub_overflow", 0),
        ({"magic": 1}, "plan_layout", 0),
    ],
)
def test_a_faulty_plan_gets_the_simulators_finding(failure, change, kind, core):
    plan = {"totalElements": 1000, "blockFactor": 24, "ubFactor": 2048}
    Path("plan.json").write_text(json.dumps(plan | change))
    found = failure(RMSPROP, "--shape", "1000", "--plan", "plan.json")
    assert (found["kind"], found["core"], found["shapes"]) == (kind, core, [[1000]])


@pytest.mark.parametrize(
    ("fails", "smallest", "proven"),
    [
        (lambda n: n % 97 == 30, 30, True),
        (lambda n: n > 70000, 70001, False),
        (lambda n: n > 70000 and n % 8 != 1, 70002, False),
    ],
)
def test_shrinking(fails, smallest, proven):
    def attempt(case):
        kind = "sought" if fails(case.elements) else "another"
        return Outcome(case, failure=Failure(kind, ""))

    start = cases.Case(BUILT_IN[0], ((97, 4000), (30,)), "float32", {}, "strided")
    found, exhaustive = shrink(attempt(start), {}, attempt)
    assert (found.case.shapes, found.case.layout, exhaustive) == (((smallest,),), "dense", proven)


@pytest.mark.parametrize(
    ("dtype", "x", "y", "actual", "ulps"),
    [
        (np.float32, 1, 0.5, 1.5 + 3 * 2**-23, 3),
        (np.float16, 1, 2**-11, 1, 0.5),
        (ml_dtypes.bfloat16, 2, 1, 3 + 2**-6, 1),
        (np.float32, 1.5, -1.5, 2**-22, 1),  # Measured against the terms that cancel.
        (np.float16, 1.5, -1.5, 2**-12, 1),
        (np.float16, 60000, 60000, np.inf, 0),
        (np.float32, np.nan, 1, np.nan, 0),
        (np.float32, 1, 1, np.nan, np.inf),
        (np.float32, np.nan, 1, 1, np.inf),
    ],
)
def test_errors_in_ulps(dtype, x, y, actual, ulps):
    before = {"x": np.array([x], dtype), "y": np.array([y], dtype)}
    after = {"z": np.array([actual], dtype)}
    ((*_, measured),) = errors.measure(lambda v: {"z": v["x"] + v["y"]}, before, after, 1)
    assert measured.tolist() == [ulps]
