"""Three steps against values recorded from tf.raw_ops by data/make_tensorflow.py."""

from pathlib import Path

import numpy as np
import pytest

from opsnn import ops

STATE = {
    "ApplyCenteredRMSProp": ["var", "mg", "ms", "mom"],
    "ApplyAdadelta": ["var", "accum", "accumUpdate"],
}


@pytest.mark.parametrize("case", ["fresh", "warm", "epsilon"])
@pytest.mark.parametrize("operator", STATE)
def test_matches_tensorflow(operator, case):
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
