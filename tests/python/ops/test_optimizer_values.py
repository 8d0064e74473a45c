"""Optimizer operators at the edge of a dtype, against float64, and against TensorFlow."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from ops_cases import adam_one

from opsnn import ops


def adamw_arguments(dtype, **given):
    numbers = {"beta1Power": 1, "beta2Power": 1, "lr": 0.125, "weightDecay": 0}
    numbers |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
    tensors = {"varRef": [1, 1], "mRef": [0, 0], "vRef": [0, 0], "grad": [1, 0]}
    arguments = {name: np.array(value, np.float32) for name, value in numbers.items()}
    arguments |= {name: np.array(values, dtype) for name, values in tensors.items()}
    return arguments | {name: np.array(value, dtype) for name, value in given.items()}


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
def test_adamw_takes_float32_numbers_beside_16_bit_weights(dtype):
    arguments = adamw_arguments(dtype)
    ops.ApplyAdamW(**arguments)
    assert arguments["varRef"].tolist() == [0.875, 1]


@pytest.mark.parametrize(
    ("dtype", "name", "value"),
    [
        (ml_dtypes.bfloat16, "beta2", 0.999),
        (ml_dtypes.bfloat16, "beta1", 0.999),
        (np.float16, "beta2", 0.9999),
        (np.float16, "eps", 1e-8),
    ],
)
def test_adamw_refuses_a_number_that_has_rounded_to_a_division_by_zero(dtype, name, value):
    arguments = adamw_arguments(dtype, **{name: value})
    with pytest.raises(ValueError, match=f"ApplyAdamW: {name}: expected a number"):
        ops.ApplyAdamW(**arguments)
    assert arguments["varRef"].tolist() == [1, 1] and not arguments["mRef"].any()


@pytest.mark.parametrize("tiny", [slice(None), slice(1, None), slice(9000, 9001), slice(-1, None)])
@pytest.mark.parametrize("moment", [0, 1e-40], ids=["fresh", "decayed"])
@pytest.mark.parametrize("stride", [1, 2, 0])
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-5), (ml_dtypes.bfloat16, 2**-8)])
def test_a_subnormal_second_moment_counts_beside_a_tiny_epsilon(dtype, rtol, stride, moment, tiny):
    values = (1e-18, 0, moment, 0, 1e-3, 0.9, 0.1, 0.999, 0.001, 0)
    arguments = [np.full(20_003, value, dtype) for value in values]
    epsilon = np.full(20_003 * max(stride, 1), 1e-8, dtype)[:: stride or 1]
    epsilon[tiny] = 1e-30
    arguments.append(epsilon if stride else np.broadcast_to(epsilon[tiny][:1], epsilon.shape))
    *_, expected = adam_one(dict(enumerate(arguments)))
    *_, weight = ops.AdamApplyOneWithDecay(*arguments)
    np.testing.assert_allclose(weight.astype(np.float64), expected, rtol=rtol)
    np.testing.assert_allclose(expected[tiny], -0.00316, rtol=0.01)


STATE = {
    "ApplyCenteredRMSProp": ["var", "mg", "ms", "mom"],
    "ApplyAdadelta": ["var", "accum", "accumUpdate"],
}


@pytest.mark.parametrize("case", ["fresh", "warm", "epsilon"])
@pytest.mark.parametrize("operator", STATE)
def test_matches_tensorflow(operator, case):
    """Three steps against values recorded from tf.raw_ops by data/make_tensorflow.py."""
    prefix = f"{operator}/{case}/"
    with np.load(Path(__file__).parent / "data" / "tensorflow.npz") as file:
        values = {key.removeprefix(prefix): file[key] for key in file if key.startswith(prefix)}
    expected = {name: values.pop(f"{name}'") for name in STATE[operator]}
    for grad in values.pop("grad"):
        results = getattr(ops, operator)(**values, grad=grad)
        values.update(zip(expected, results, strict=True))
    for name, wanted in expected.items():
        # Sums of either sign cancel, so their error goes with the size of the terms.
        cancellation = 2**-22 * np.abs(wanted).max() if wanted.min() < 0 else 0
        np.testing.assert_allclose(values[name], wanted, rtol=2e-6, atol=cancellation, err_msg=name)
