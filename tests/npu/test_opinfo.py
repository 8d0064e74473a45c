"""PyTorch's OpInfo on `npu`: a slice of it, and with --slow all. sweep.py forks, so runs apart."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch_npu
from opinfo_results import CAUSES, RELEASE, TOTALS
from sweep_judge import assert_alike, assert_one_distribution

# One for each engine, a random one, one on the CPU, and two that fail.
SLICE = """add addmm cumsum gather index_put sort svd var_mean cat digamma float_power matmul
nn.functional.conv2d nn.functional.batch_norm nn.functional.cross_entropy nn.functional.dropout
nn.functional.grid_sample nn.functional.layer_norm nn.functional.interpolate.bilinear"""


@pytest.fixture
def swept(tmp_path):
    def run(*arguments):
        program, path = Path(__file__).with_name("sweep.py"), tmp_path / "outcomes.json"
        subprocess.run([sys.executable, program, "--json", path, *arguments], check=True)
        return json.loads(path.read_text())

    return run


def chip_of(soc):
    return next(chip for chip in TOTALS if soc.startswith(chip))


def listed(soc, stage):
    causes = (cause for cause in CAUSES if chip_of(soc) in cause["chips"])
    return {name for cause in causes for name in cause[stage].split()}


def failing(found, stage):
    return {name for name, outcome in found["outcomes"].items() if outcome[stage]}


def test_a_slice(swept, soc):
    found = swept(*SLICE.split())
    assert {name for name, each in found["outcomes"].items() if each["samples"]} == {*SLICE.split()}
    assert found["outcomes"]["digamma"]["on_cpu"]
    for stage in ("forward", "backward"):
        assert failing(found, stage) == listed(soc, stage) & {*SLICE.split()}


@pytest.mark.slow
def test_every_entry(swept, soc):
    found = swept()
    totals = found["totals"]
    assert totals["forward"] >= 0.95 * totals["entries"]
    assert totals["backward"] >= 0.9 * totals["differentiable"]
    if torch_npu.__version__.startswith(RELEASE):  # Another has other entries, and other faults.
        for stage in ("forward", "backward"):
            assert failing(found, stage) == listed(soc, stage)
        assert totals == TOTALS[chip_of(soc)]


@pytest.mark.parametrize("chip", TOTALS)
def test_the_totals_are_those_of_the_list(chip):
    totals = TOTALS[chip]
    assert totals["entries"] - totals["forward"] == len(listed(chip, "forward"))
    assert totals["differentiable"] - totals["backward"] == len(listed(chip, "backward"))


def test_the_judge_refuses_a_small_error():
    x = torch.randn(99)
    with pytest.raises(AssertionError, match="WRONG"):
        assert_alike(
            "exp", "forward", None, [x.exp() * 1.0001], [x.exp()], lambda: [x.double().exp()]
        )


@pytest.mark.parametrize("spoil", [lambda x: x + 0.3, lambda x: x * 1.4])
def test_the_judge_refuses_another_distribution(spoil):
    ours, theirs = ([[torch.randn(100)] for _ in range(32)] for _ in range(2))
    assert_one_distribution("randn", "forward", None, ours, theirs)
    with pytest.raises(AssertionError, match="other moments"):
        assert_one_distribution("randn", "forward", None, [[spoil(x)] for (x,) in ours], theirs)
