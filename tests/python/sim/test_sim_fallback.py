"""A call that sim lacks or declines runs on the CPU, says so, and does not count as simulated."""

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
    a = matrix() / 10
    result = simulate("Logdet", a, device=TINY)
    torch.testing.assert_close(result, a.double().logdet().float(), rtol=0, atol=1e-5)
    report = explain("Logdet", a, device=TINY)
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
    monkeypatch.setattr(_planning, "on_device", lambda name: enter(name.replace("sim", "sim:ub_bytes=512")))


def test_the_verifier_counts_only_what_was_simulated(on_a_tiny_profile):
    op = _definitions.find("Logdet")
    tally = sampled.check(op, table.find(op), 12, all_on_sim=True)
    assert not tally.failure and tally.fallbacks
    assert tally.on_sim + len(tally.fallbacks) == 12


@pytest.mark.parametrize(
    ("name", "words"), [("LACKED", "device sim lacks this operator"), ("COMPOSITE", "device sim lacks its part")]
)
def test_check_refuses_what_sim_lacks(capsys, name, words):
    assert main(["check", name, "--device", "sim", "--samples", "4"]) != 0
    assert f"{name}: {words}" in capsys.readouterr().err
    assert main(["check", name, "--samples", "1"]) == 0
