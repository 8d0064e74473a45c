"""What the definitions turn into: names, signatures, docstrings, and numbers as arguments."""

import copy
import inspect
import json
import pickle
import pydoc

import ml_dtypes
import numpy as np
import pytest
import torch
from ops_cases import positive, valid_arguments

from opsnn import _definitions, _native, ops
from opsnn.ops import _function


def test_names():
    assert {"ApplyAdadelta", "FusedAdam"} <= set(ops.names()) <= set(dir(ops))
    with pytest.raises(AttributeError, match="did you mean FusedAdam"):
        ops.fused_adam  # noqa: B018
    assert pickle.loads(pickle.dumps(ops.FusedAdam)) is ops.FusedAdam


def test_operators_and_keys_that_come_later_need_no_code(monkeypatch):
    report = json.loads(_native.describe_operators())
    later = copy.deepcopy(report[0]) | {"name": "Later", "new_key": 1}
    later["params"][0] |= {"name": "lambda", "new_key": 1}
    monkeypatch.setattr(_native, "describe_operators", lambda: json.dumps([*report, later]))
    assert ops.names()[-1] == "Later"
    assert next(iter(inspect.signature(ops.Later).parameters)) == "lambda_"
    del ops.Later


def test_signatures():
    assert str(inspect.signature(ops.ApplyAdadelta)) == (
        "(var, accum, accumUpdate, lr, rho, epsilon, grad, "
        "*, varOut=None, accumOut=None, accumUpdateOut=None)"
    )
    assert str(inspect.signature(ops.FusedAdam)) == (
        "(paramsRef, gradsRef, expAvgsRef, expAvgSqsRef, maxExpAvgSqsRef=None, "
        "stateSteps=<required>, gradScaleOptional=None, foundInfOptional=None, lr=0.001, "
        "beta1=0.9, beta2=0.999, weightDecay=0.0, eps=1e-08, amsgrad=False, maximize=False)"
    )


def test_every_operator_is_documented():
    assert "\nNeg(x, *, out=None)\n" in pydoc.plain(pydoc.render_doc(ops.Neg))
    for op in _definitions.all_operators():
        text = getattr(ops, op.name).__doc__
        assert text.startswith(op.summary)
        assert all(f"\n    {_function.python_name(param)} (" in text for param in op.params)


@pytest.mark.parametrize("name", [op.name for op in _definitions.all_operators() if op.is_update])
def test_every_update_runs(name):
    definition, function = _definitions.find(name), getattr(ops, name)
    arguments = valid_arguments(name)
    before = copy.deepcopy(arguments)
    results = function(**arguments)
    assert (results is None) == (not definition.outputs)
    changed = {key for key in arguments if not np.array_equal(arguments[key], before[key])}
    assert changed <= {param.name for param in definition.inputs if param.writes}
    assert changed or results is not None


@pytest.mark.parametrize("name", ["ApplyAdadelta", "ApplyCenteredRMSProp"])
@pytest.mark.parametrize(
    "two",
    [2, 2.0, np.float16(2), np.int64(2), np.array([2], "f2"), torch.tensor(2).half()],
    ids=repr,
)
def test_numbers_take_the_operators_dtype(name, two):
    arguments = valid_arguments(name, dtype="float16")
    expected = getattr(ops, name)(**arguments | {"lr": np.array(2, np.float16)})
    np.testing.assert_array_equal(getattr(ops, name)(**arguments | {"lr": two}), expected)
    assert not np.array_equal(getattr(ops, name)(**arguments), expected)


@pytest.mark.parametrize("lr", [ml_dtypes.bfloat16(0.25), np.array(0.25), torch.tensor([0.25])])
def test_a_double_may_come_in_an_array(lr):
    given, expected = valid_arguments("FusedAdam"), valid_arguments("FusedAdam")
    ops.FusedAdam(**given, lr=lr)
    ops.FusedAdam(**expected, lr=0.25)
    np.testing.assert_array_equal(given["paramsRef"], expected["paramsRef"])


@pytest.mark.parametrize(
    ("name", "change", "error", "message"),
    [
        ("ApplyAdadelta", {"lr": "0.1"}, TypeError, "lr: expected a real number, given str"),
        ("ApplyAdadelta", {"lr": 1j}, TypeError, "lr: expected a real number, given complex"),
        ("ApplyAdadelta", {"lr": None}, TypeError, "lr: expected a real number"),
        ("ApplyAdadelta", {"lr": positive(2)}, TypeError, "lr: expected a real number"),
        ("ApplyAdadelta", {"lr": 1e39}, ValueError, "lr: expected a number that fits float32"),
        ("ApplyAdadelta", {"rho": 1}, ValueError, r"rho: expected a number in \[0, 1\)"),
        ("ApplyAdadelta", {"var": np.ones(3, "i4")}, ValueError, "var: expected dtype float32"),
        ("ApplyAdadelta", {"rate": 1}, TypeError, "got an unexpected keyword argument 'rate'"),
        ("FusedAdam", {"lr": 10**400}, ValueError, "lr: "),
        ("FusedAdam", {"lr": float("nan")}, ValueError, "lr: expected a finite number"),
        ("FusedAdam", {"amsgrad": "no"}, TypeError, "amsgrad: expected True or False"),
        ("FusedAdam", {"amsgrad": True, "maxExpAvgSqsRef": None}, ValueError, "maxExpAvgSqsRef"),
        ("FusedAdam", {"paramsRef": positive()}, TypeError, "paramsRef: expected a list"),
        ("FusedAdam", {"paramsRef": []}, ValueError, "paramsRef: expected at least 1 tensor"),
        ("FusedAdam", {"stateSteps": [0]}, ValueError, "stateSteps: expected a list of length 2"),
        ("FusedAdam", {"stateSteps": [0, -1]}, ValueError, r"stateSteps\[1\]: expected a finite"),
        ("FusedAdam", {"stateSteps": [0, 2**63]}, ValueError, r"stateSteps\[1\]: .* fits int64"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(name, change, error, message):
    arguments = valid_arguments(name)
    with pytest.raises(error, match=f"^{name}: {message}"):
        getattr(ops, name)(**arguments | change)
    np.testing.assert_equal(arguments, valid_arguments(name))


@pytest.mark.parametrize("missing", ["gradsRef", "stateSteps"])
def test_a_missing_argument_is_named(missing):
    arguments = valid_arguments("FusedAdam")
    del arguments[missing]
    with pytest.raises(TypeError, match=f"^FusedAdam: missing a required argument: '{missing}'"):
        ops.FusedAdam(**arguments)


def test_an_argument_is_given_once():
    with pytest.raises(TypeError, match=r"^Neg: multiple values for argument 'x'"):
        ops.Neg(positive(), x=positive())
