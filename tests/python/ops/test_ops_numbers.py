"""A number given for a one-element tensor or a scalar keeps its value, or is refused."""

import ml_dtypes
import numpy as np
import pytest

from opsnn import _definitions, _native, ops

BF16 = ml_dtypes.bfloat16


@pytest.mark.parametrize("dtype", [np.float16, BF16])
def test_a_factor_is_not_rounded_to_the_first_tensors_dtype(dtype):
    members = [np.array([3], dtype), np.array(3, dtype), np.float32([3]), np.float64([3])]
    for factor in (0.9999, 1e-9, 1001):
        results = ops.ForeachMulScalar(members, factor)
        for member, result in zip(members, results, strict=True):
            assert result.dtype == member.dtype
            expected = np.array(3 * factor).astype(member.dtype).item()
            assert result.item() == pytest.approx(expected, rel=2e-7, abs=0)


def test_a_number_beside_integers_stays_an_integer():
    (result,) = ops.ForeachAddScalar([np.int64([1])], 2**53 + 1)
    assert result.tolist() == [2**53 + 2]
    with pytest.raises(ValueError, match=r"s: expected a number that fits int64, given 0\.5"):
        ops.ForeachAddScalar([np.int64([1])], 0.5)


def test_every_number_gets_float32_or_more_wherever_that_is_accepted():
    for op in _definitions.all_operators():
        for p, param in enumerate(op.params):
            if param.dtypes and all("int" in dtype for dtype in param.dtypes):  # A seed or a mode.
                continue
            if param.kind == "scalar" or (param.is_tensor and param.form != "elements"):
                for lead in {"float16", "bfloat16"} & set(op.dtypes):
                    is_narrow = not (param.dtypes or op.promotion or op.mixed_dtypes)
                    error = abs(_native.nearest_accepted(op, p, 0.999, lead) - 0.999)
                    assert (error > 1e-7) == is_narrow, (op.name, param.name)


@pytest.mark.parametrize(
    ("rho", "epsilon"), [(0.9, 1e-6), (0.999, 1e-4), (0.9997, 1e-4), (0.9999, 1), (0.9, 1e-7)]
)
def test_adadelta_in_float16_takes_the_true_step_or_none(rho, epsilon):
    zero, grad = np.zeros(2, np.float16), np.ones(2, np.float16)
    try:
        var, accum, _ = ops.ApplyAdadelta(zero, zero, zero, 1, rho, epsilon, grad)
    except ValueError as refusal:
        assert (rho, epsilon) != (0.9, 1e-6)
        assert f"{'epsilon' if rho == 0.9 else 'rho'}: expected a number that float16" in str(
            refusal
        )
    else:
        assert accum[0] == pytest.approx(1 - rho, rel=0.01)
        assert var[0] == pytest.approx(-np.sqrt(epsilon / (1 - rho + epsilon)), rel=0.01)


@pytest.mark.parametrize(
    ("dtype", "number", "cause"),
    [
        ("float16", 1e-8, "float16 can tell from 0"),
        ("float16", -1e-8, "float16 can tell from 0"),
        ("float32", 1e-50, "float32 can tell from 0"),
        ("float16", 0.9999, "float16 can tell from 1"),
        ("bfloat16", 0.999, "bfloat16 can tell from 1"),
        ("float32", 1 - 1e-9, "float32 can tell from 1"),
        ("float16", 0.9997, "float16 holds closely"),
        ("float16", 1e-7, "float16 holds closely"),
        ("float16", 1e5, "fits float16"),
    ],
)
def test_a_coefficient_that_its_dtype_would_change_is_refused(dtype, number, cause):
    with pytest.raises(ValueError, match=f"expected a number that {cause}, given {number}"):
        _native.coefficient(number, dtype)


@pytest.mark.parametrize("dtype", [np.float16, BF16])
def test_a_number_is_rounded_to_16_bits_once(dtype):
    half = float(ml_dtypes.finfo(dtype).eps) / 2
    for above, steps in [(half, 0), (half + 1e-12, 2), (3 * half - 1e-12, 2), (3 * half, 4)]:
        assert _native.coefficient(-4 * (1 + above), dtype) == -4 * (1 + steps * half)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint8", "uint64"])
def test_an_integer_dtype_takes_its_whole_range_and_no_more(dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert [_native.coefficient(number, dtype) for number in (least, most)] == [least, most]
    for number in (least - 1, most + 1, float("inf"), float("nan")):
        with pytest.raises(ValueError, match=f"fits {dtype}, given {number}"):
            _native.coefficient(number, dtype)
