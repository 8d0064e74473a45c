"""One rounding to 16 bits, scalars that a dtype cannot hold, and integers that stay exact."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
import torch

from opsnn import ops
from opsnn._check.oracle import converted

F16, BF16, F64, I64, U8 = torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.uint8


def beside_ties(dtype):
    """Doubles just below, on and just above every tie of the dtype, and where each rounds to."""
    last = torch.tensor(torch.finfo(dtype).max, dtype=dtype).view(torch.int16).item()
    values = torch.arange(last + 2, dtype=torch.int16).view(dtype)
    below, above = values[:-1], values[1:]
    spacing = values.double().diff()
    spacing[-1] = spacing[-2]
    ties = below.double() + spacing / 2
    even = torch.where(torch.arange(len(ties)) % 2 == 0, below, above)
    x = torch.cat([ties.nextafter(0 * ties), ties, ties.nextafter(2 * ties)])
    expected = torch.cat([below, even, above])
    return torch.cat([x, -x]), torch.cat([expected, -expected])


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_float64_is_rounded_once(dtype):
    x, expected = beside_ties(dtype)
    assert torch.equal(converted(x, dtype), expected)  # The table's oracle.
    assert torch.equal(ops.Cast(x, dtype), expected)
    assert torch.equal(ops.Cast(x[::3], dtype), expected[::3])
    out = torch.empty_like(expected)
    assert torch.equal(ops.Muls(x, 1, out=out), expected)
    assert torch.equal(ops.ReduceSum(x[:, None], [1], out=out), expected)
    assert torch.equal(ops.Cumsum(x[None], 0, out=out[None])[0], expected)
    one = torch.ones(1, 1, dtype=F64)
    assert torch.equal(ops.Mm(x[:, None], one, out=out[:, None])[:, 0], expected)


def test_cast_agrees_with_numpy():
    x = np.random.default_rng(0).standard_normal(200_000)
    x[:3] = math.nan, math.inf, 1e300
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(ops.Cast(x, "float16"), x.astype(np.float16))


@pytest.mark.parametrize(("source", "power"), [(torch.int32, 30), (I64, 30), (I64, 62)])
def test_wide_integers_are_rounded_once(source, power, each_device):
    base, spacing = 2**power, 2 ** (power - 7)
    x = torch.tensor([base + spacing // 2 + 1, base + 3 * spacing // 2 - 1], dtype=source)
    x, out = torch.cat([x, -x]), torch.empty(4, dtype=BF16)
    ops.InplaceCopy(out, x)
    assert out.tolist() == [base + spacing] * 2 + [-base - spacing] * 2
    assert torch.equal(converted(x, BF16), out)
    ops.InplaceFillScalar(out, x[0].item())
    assert out[0] == base + spacing


def _updated(call):
    return lambda x, value: call(x, value) or x  # An operator that works in place returns None.


# Each puts the value in the first element of its result.
STORES = {
    "fill": _updated(ops.InplaceFillScalar),
    "masked fill": _updated(lambda x, v: ops.InplaceMaskedFillScalar(x, torch.tensor(True), v)),
    "index fill": _updated(lambda x, v: ops.InplaceIndexFillTensor(x, 0, [0], v)),
    "pad": lambda x, v: ops.ConstantPadNd(x, [1, 0], v),
}
FLOAT_STORES = STORES | {"threshold": _updated(lambda x, v: ops.InplaceThreshold(x, 9, v))}


@pytest.mark.parametrize("dtype", [F16, BF16])
@pytest.mark.parametrize("name", [*FLOAT_STORES, "arange"])
def test_a_scalar_is_rounded_once(name, dtype):
    store = FLOAT_STORES.get(name, lambda x, v: ops.Arange(v, v + 1.5, 1, out=x))
    eps = torch.finfo(dtype).eps
    assert store(torch.ones(2, dtype=dtype), 1 + eps / 2 + 2**-40)[0].item() == 1 + eps


UNFIT = [
    (U8, 256),
    (U8, -256),
    (U8, -1.0),
    (torch.int8, 128),
    (torch.int32, 2**31),
    (I64, 2.0**63),
    (I64, math.nan),
    (I64, -math.inf),
    (F16, -1e9),
    (F16, 65520),
    (BF16, 3.4e38),
    (torch.float32, 1e39),
]
FIT = [
    (U8, 255, 255),
    (U8, -1, 255),
    (torch.int8, -128, -128),
    (I64, 2**63 - 1, 2**63 - 1),
    (I64, -2.7, -2),
    (F16, 65519, 65504),
    (F16, -math.inf, -math.inf),
    (torch.bool, 300, True),
]


@pytest.mark.parametrize("name", FLOAT_STORES)
def test_a_stored_value_must_fit(name):
    def takes(dtype):
        return dtype.is_floating_point or name in STORES

    for dtype, value in (each for each in UNFIT if takes(each[0])):
        x = torch.ones(2, dtype=dtype)
        with pytest.raises(
            ValueError, match=f"value: expected a number that fits {str(dtype)[6:]}"
        ):
            FLOAT_STORES[name](x, value)
        assert x.tolist() == [1, 1]
    for dtype, value, expected in (each for each in FIT if takes(each[0])):
        assert FLOAT_STORES[name](torch.ones(2, dtype=dtype), value)[0].item() == expected


@pytest.mark.parametrize(("dtype", "beyond"), [(U8, 300), (torch.int16, 2**15 + 1), (F16, 1e6)])
def test_a_bound_must_fit_unless_it_limits_nothing(dtype, beyond):
    x = torch.tensor([0, 7], dtype=dtype)
    for name, call in [
        ("min", lambda: ops.Clamp(x, beyond)),
        ("min", lambda: ops.ClampMin(x, beyond)),
        ("max", lambda: ops.Clamp(x, None, -beyond)),
        ("max", lambda: ops.InplaceClampMax(x, -beyond)),
    ]:
        with pytest.raises(ValueError, match=f"{name}: expected a number that fits"):
            call()
    assert ops.Clamp(x, -beyond, beyond).tolist() == [0, 7]


def test_a_factor_must_fit_an_integer_tensor():
    x = torch.ones(2, dtype=U8)
    for call in (
        lambda: ops.Add(x, x, 300),
        lambda: ops.Addcmul(x, x, x, 300),
        lambda: ops.ForeachAddListV2([x.float(), x], [x.float(), x], 300),
    ):
        with pytest.raises(ValueError, match="expected a number that fits uint8, given 300"):
            call()
    assert ops.Add(x, x, -1).tolist() == [0, 0]


def test_a_number_beyond_float32_is_used_as_it_is():
    x = torch.tensor([2.0**-100, 0])
    assert ops.Muls(x, 2.0**200).tolist() == [2.0**100, 0]
    assert ops.Divs(x, 2.0**-200).tolist() == [2.0**100, 0]
    for dtype, number in [(F16, 1e6), (torch.float32, 1e39)]:
        infinity = torch.tensor([math.inf], dtype=dtype)
        assert ops.GtScalar(infinity, number).item()
        assert not ops.EqScalar(infinity, number).item()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((name, ()) for name in ("Exp", "Log", "Sqrt", "Rsqrt", "Reciprocal", "Sin", "Cos")),
        *((name, (1.0,)) for name in ("Adds", "Subs", "Muls", "ClampMax")),
        *((name, (torch.ones(1),)) for name in ("Add", "Sub", "Mul", "PowTensorTensor")),
        ("Divs", (1,)),
        ("Div", (torch.tensor([1]),)),
        ("Addcmul", (torch.ones(1), torch.ones(1))),
        ("Addcdiv", (torch.tensor([1]), torch.tensor([1]))),
    ],
)
def test_an_integer_tensor_takes_no_floating_point_result_in_place(name, arguments):
    x = torch.tensor([123456789])
    with pytest.raises(ValueError, match="x: expected a dtype that can hold the result"):
        getattr(ops, f"Inplace{name}")(x, *arguments)
    assert x.item() == 123456789


@pytest.mark.parametrize("divisor", [1, -7, 2**40 + 1])
def test_a_quotient_of_integers_is_exact_in_an_integer_output(divisor, each_device):
    values = [123456789, -123456789, 2**53 + 1, 2**63 - 1, 1 - 2**63, 0]
    x, expected = torch.tensor(values), [math.trunc(Fraction(v, divisor)) for v in values]
    assert ops.Div(x, torch.tensor([divisor]), out=torch.empty_like(x)).tolist() == expected
    assert ops.Divs(x, divisor, out=torch.empty_like(x)).tolist() == expected
    assert ops.ForeachDivScalarV2([x], divisor, out=[x])[0].tolist() == expected


def test_an_integer_quotient_saturates_as_cast_does():
    x, y = torch.tensor([-(2**63)]), torch.tensor([-1])
    assert ops.Div(x, y, out=torch.empty_like(x)).tolist() == [2**63 - 1]


@pytest.mark.parametrize("dtype", [U8, torch.int16, torch.int32, I64])
def test_a_quotient_in_integers_refuses_a_divisor_of_zero(dtype, each_device):
    x, out = torch.ones(3, 4, dtype=dtype), torch.full((3, 4), 7, dtype=dtype)
    wider = torch.zeros(4, 6, dtype=dtype)
    y = wider[:, ::2].t().fill_(1)
    assert torch.equal(ops.Div(x, y, out=torch.empty_like(x)), x)
    y[2, 3] = 0
    for name, call in [
        ("y", lambda: ops.Div(x, y, out=out)),
        ("y", lambda: ops.Div(x, y[2], out=out)),
        ("y", lambda: ops.Divs(x, 0, out=out)),
        ("b", lambda: ops.Addcdiv(x, x, y, out=out)),
        (r"s\[1\]", lambda: ops.ForeachDivScalarList([x, x], [1, 0], out=[out, out.clone()])),
    ]:
        with pytest.raises(ValueError, match=f"{name}: expected divisors other than 0"):
            call()
    assert ops.Div(x, y)[2, 3] == math.inf
    assert (out == 7).all()


@pytest.mark.parametrize("value", [1, -3, 2**40])
def test_addcdiv_of_integers_is_exact_in_an_integer_output(value, each_device):
    rows = list(itertools.product([2**53 + 1, -1, 0, 2], [0, 7, -7, 2**60 + 1], [2, -5, 2**61]))
    exact = [math.trunc(x + Fraction(value * a, b)) for x, a, b in rows]
    expected = [max(-(2**63), min(each, 2**63 - 1)) for each in exact]
    x, a, b = torch.tensor(rows).t()
    assert ops.Addcdiv(x, a, b, value, out=torch.empty_like(x)).tolist() == expected
    (out,) = ops.ForeachAddcdivScalarV2([x], [a], [b], value, out=[torch.empty_like(x)])
    assert out.tolist() == expected


def test_an_integer_of_rank_0_does_not_wrap_into_the_result(each_device):
    x, high, low = torch.tensor([1, 2], dtype=U8), torch.tensor(300), torch.tensor(-300)
    mask, out = torch.tensor([True, False]), torch.full_like(x, 7)
    for name, call in [
        ("y", lambda: ops.Maximum(x, high, out=out)),
        ("x", lambda: ops.Minimum(low, x, out=out)),
        ("y", lambda: ops.SWhere(mask, x, high, out=out)),
        ("x", lambda: ops.SWhere(mask, low, x, out=out)),
    ]:
        with pytest.raises(ValueError, match=f"{name}: expected a number that fits uint8"):
            call()
    assert out.tolist() == [7, 7]
    assert ops.Minimum(x, high).tolist() == ops.Maximum(x, low).tolist() == [1, 2]
    assert ops.SWhere(mask, x, torch.tensor(255)).tolist() == [1, 255]


def test_a_power_keeps_the_digits_that_it_would_magnify(each_device):
    odd, minus_one = 2**24 + 1, torch.tensor([-1.0])
    assert ops.PowTensorScalar(minus_one, odd).item() == -1
    assert ops.PowTensorScalar(minus_one, 2.00000001).isnan().all()
    assert ops.PowScalarTensor(-1.0, torch.tensor([odd])).item() == -1
    ops.InplacePowTensorTensor(minus_one, torch.tensor([odd]))
    assert minus_one.item() == -1
    for base, exponent in [(0.9999999, 1e7), (1 + 1e-9, 2.0**33), (0.999, 1e4)]:
        power = ops.PowScalarTensor(base, torch.tensor([exponent]))
        assert power.item() == pytest.approx(base**exponent, rel=1e-7, abs=0)


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 40, 200), (20, 30, 10), (150, 140, 130)])
def test_the_factors_of_a_matrix_product_may_be_zero_or_beyond_float32(shape):
    rows, depth, columns = shape
    a, b, c = torch.ones(rows, depth), torch.ones(depth, columns), torch.ones(rows, columns)

    for product in [
        ops.Addmm,
        lambda c, *rest: ops.InplaceAddmm(c := c.clone(), *rest) or c,
        lambda c, a, b, beta, alpha: ops.Baddbmm(c, a[None], b[None], beta, alpha)[0],
    ]:
        assert torch.equal(product(c, a * math.inf, b, 2, 0), 2 * c)
        torch.testing.assert_close(product(c, a * 1e-30, b * 1e-20, 1, 1e50), c + depth)
        torch.testing.assert_close(
            product(c * 1e30, a, 0 * b, 1e-50, 1), c * 1e-20, atol=0, rtol=1e-6
        )
    assert torch.equal(ops.Gemm(a * math.nan, b, c, 0, 2), 2 * c)


@pytest.mark.parametrize("dtype", [I64, F64])
def test_integers_reach_a_wide_output_without_float32(dtype, each_device):
    x, out = torch.tensor([123456789]), torch.empty(1, dtype=dtype)
    assert ops.Muls(x, 1.0, out=out).item() == 123456789
    assert ops.Add(x, torch.ones(1), out=out).item() == 123456790
    assert ops.ClampMin(x, 0.5, out=out).item() == 123456789
    assert ops.Addcdiv(x, x, x, out=out).item() == 123456790
    assert ops.Sqrt(torch.tensor([(2**24 + 1) ** 2]), out=out).item() == 2**24 + 1


def test_integers_are_compared_with_floats_without_float32():
    x = torch.tensor([2**24 + 1], dtype=torch.int32)
    assert ops.GtScalar(x, 2.0**24).item()
    assert ops.NeTensor(x, torch.tensor([2.0**24])).item()


@pytest.mark.parametrize("shape", [(1, 1, 1, 10), (10, 1), (2, 5)])
def test_arange_fills_any_shape_with_as_many_elements(shape):
    out = torch.empty(shape[::-1]).permute(*reversed(range(len(shape))))
    assert ops.Arange(0, 10, 1, out=out).flatten().tolist() == list(range(10))
    with pytest.raises(ValueError, match="out: expected a shape of 11 elements"):
        ops.Arange(0, 11, 1, out=out)


def test_arange_does_not_overflow():
    out = torch.zeros(3, dtype=F16)
    with pytest.raises(ValueError, match="out: expected a dtype that holds 80000, given float16"):
        ops.Arange(0, 1e5, 4e4, out=out)
    assert ops.Arange(0, 9e4, 3e4, out=out).tolist() == [0, 30000, 60000]


def test_arange_does_not_wrap():
    out = torch.zeros(10, dtype=U8)
    with pytest.raises(ValueError, match="out: expected a dtype that holds 259, given uint8"):
        ops.Arange(250, 260, 1, out=out)
    assert ops.Arange(246, 256, 1, out=out).tolist() == list(range(246, 256))


def test_the_scale_of_attention_may_be_beyond_float32():
    q, k, v = (torch.tensor(column).view(1, -1, 1) for column in ([1e-25], [0, 1e-25], [0, 1.0]))
    out = ops.FusedInferAttentionScoreV2(q, [k], [v], scale=1e50)[0]
    assert out.item() == pytest.approx(1 / (1 + math.exp(-1)))
