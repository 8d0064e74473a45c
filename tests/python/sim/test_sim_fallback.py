"""A call that sim lacks or declines runs on the CPU, says so, and does not count as simulated."""

import json

import pytest
import torch
from sim_support import explain, simulate

from opsnn import _definitions, _planning
from opsnn._check import sampled, table
from opsnn.cli import main

TINY = "sim:ub_bytes=2048"


def matrix():
    """No buffer of TINY holds it."""
    return torch.randn(40, 40) + 10 * torch.eye(40)


def test_the_call_is_right_and_its_explanation_says_where_it_runs():
    a = matrix()
    torch.testing.assert_close(simulate("Inverse", a, device=TINY), a.double().inverse().float())
    report = explain("Inverse", a, device=TINY)
    (part,) = report["on_cpu"]
    assert part["operator"] == "Inverse" and not part["lacked"]
    assert report["declined"][0]["reason"] in part["reason"]
    assert report["device"] == "sim" and "model" not in report
    assert explain("Neg", a, device=TINY)["on_cpu"] == []
    assert "on_cpu" not in explain("Inverse", a, device="cpu")


def test_its_plan_cannot_be_changed():
    with pytest.raises(ValueError, match=r"blockDim: .* runs on the CPU"):
        explain("Inverse", matrix(), device=TINY, plan={"blockDim": 1})


def test_only_that_part_of_a_composite_leaves_the_simulator():
    a, b = matrix().triu(), torch.randn(40, 3)
    solution, copy = simulate("TriangularSolve", b, a, device=TINY)
    torch.testing.assert_close(solution, (a.double().inverse() @ b.double()).float())
    assert torch.equal(copy, a)
    report = explain("TriangularSolve", b, a, device=TINY)
    nodes = report["graph"]["after"]
    assert report["on_cpu"] == [part for node in nodes for part in node["on_cpu"]]
    assert 0 < len(report["on_cpu"]) < len(nodes)


@pytest.mark.parametrize("device", ["sim", TINY])
def test_a_result_that_is_sized_by_data_is_waited_for(device):
    x = torch.randint(50, (3000,))
    values, *_ = simulate("Unique", x, True, False, device=device)
    assert torch.equal(values, x.unique())


@pytest.fixture
def on_a_tiny_profile(monkeypatch):
    """For the verifier, whose samples are too small for the default profile to decline."""
    enter = _planning.on_device
    monkeypatch.setattr(
        _planning, "on_device", lambda name: enter(name.replace("sim", "sim:ub_bytes=128"))
    )


def test_the_verifier_counts_only_what_was_simulated(on_a_tiny_profile):
    op = _definitions.find("ThnnFusedGruCell")
    tally = sampled.check(op, table.find(op), 8, all_on_sim=True)
    assert not tally.failure and tally.fallbacks
    assert tally.on_sim + len(tally.fallbacks) == 8


def test_check_refuses_a_composite_whose_part_is_not_simulated(on_a_tiny_profile, capsys):
    assert main(["check", "ThnnFusedGruCell", "--device", "sim", "--samples", "8"]) != 0
    assert "for its part GruCell, slice_tiles declined" in capsys.readouterr().err


def test_check_refuses_an_operator_that_sim_lacks(capsys):
    *_, name = (
        op.name
        for op in _definitions.all_operators()
        if not op.is_update and all(kernel.device != "sim" for kernel in op.kernels)
    )
    assert main(["check", name, "--device", "sim"]) != 0
    assert f"{name}: device sim lacks this operator" in capsys.readouterr().err
    assert main(["check", name, "--samples", "1", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["cases_on_sim"], report["cases_not_simulated"]) == (0, 1)
