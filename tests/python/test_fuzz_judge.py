"""The fuzzer's judge tells rounding from a wrong result."""

import importlib
from pathlib import Path

import numpy as np
import pytest
import torch

from opsnn._check import references

WEIGHT, GRAD, SQUARE, DELTA = 0.796875, -0.0234375, 0.0625, 0.359375
ULP_OF_WEIGHT = 2.0**-24


@pytest.fixture
def judge(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "fuzz")
    return importlib.import_module("judge")


def adadelta_in_float64():
    weight, grad, square, delta = torch.tensor([[WEIGHT], [GRAD], [SQUARE], [DELTA]]).double()
    weight.grad = grad
    optimizer = torch.optim.Adadelta([weight], lr=1, rho=0.9, eps=2, weight_decay=1)
    optimizer.state[weight] = {"step": torch.tensor(0.0), "square_avg": square, "acc_delta": delta}
    optimizer.step()
    return {"paramsRef": weight, "squareAvgsRef": square, "accDeltasRef": delta}


@pytest.mark.parametrize(("ulps_off", "is_taken"), [(0, True), (2, True), (20, False)])
def test_a_weight_that_cancels_against_its_decay(judge, ulps_off, is_taken):
    tensors = {"paramsRef": WEIGHT, "gradsRef": GRAD, "squareAvgsRef": SQUARE}
    before = {name: np.float32([x]) for name, x in (tensors | {"accDeltasRef": DELTA}).items()}
    before |= {"lr": 1.0, "rho": 0.9, "eps": 2.0, "weightDecay": 1.0, "maximize": False}
    before |= {"stepsRef": 0.0, "gradScaleOptional": None, "foundInfOptional": None}
    after = before | {name: x.float().numpy() for name, x in adadelta_in_float64().items()}
    after["paramsRef"] += np.float32(ulps_off * ULP_OF_WEIGHT)

    formula = references.reference_for(judge.OPERATORS["AdadeltaStep"])

    found = judge.measure_step(formula, before, after, 1)

    worst = max(ulps.max() for *_, ulps in found)
    assert (worst <= judge.errors.allowed_ulps("float32")) == is_taken
