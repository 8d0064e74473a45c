"""Quotients, remainders and powers over the whole range, and integers at their limits."""

import math

import numpy as np
import pytest
import torch

from opsnn import ops

INTEGERS = [np.int8, np.uint8, np.int16, np.int32, np.int64]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, -3.0, 0.5, -0.5, 1e-40, math.inf, -math.inf, math.nan]


def any_bits(dtype, count, seed):
    return np.frombuffer(np.random.default_rng(seed).bytes(count * np.dtype(dtype).itemsize), dtype)


def assert_same(ours, expected):
    np.testing.assert_array_equal(ours, expected)
    assert (np.signbit(ours) == np.signbit(expected))[~np.isnan(expected)].all()


def pairs_of_floats(dtype):
    """Any two, those with a quotient that is short, nearly whole or at a limit, and the special."""
    rng = np.random.default_rng(0)
    x, y = (any_bits(dtype, 4000, seed) for seed in (1, 2))
    whole = np.round(2 ** rng.uniform(0, 26, len(y))).astype(dtype)
    near = [np.nextafter(y * whole, dtype(end)) for end in (0, math.inf)]
    xs = [x, y * whole, *near, y * rng.uniform(-99, 99, len(y)).astype(dtype)]
    special = [each.ravel().astype(dtype) for each in np.meshgrid(SPECIAL, SPECIAL)]
    return np.concatenate([*xs, special[0]]), np.concatenate([*[y] * len(xs), special[1]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_remainders_and_floors_are_exact(dtype):
    x, y = pairs_of_floats(dtype)
    assert_same(ops.FmodTensor(x, y), np.fmod(x, y))
    np.testing.assert_array_equal(ops.RemainderTensorTensor(x, y), np.remainder(x, y))
    floors = np.floor_divide(x.astype(np.float64), y.astype(np.float64))
    is_short = ~(abs(floors) > 2**22) | (y == 0)
    assert_same(ops.FloorDivide(x, y)[is_short], floors[is_short])
    np.testing.assert_allclose(ops.FloorDivide(x, y), floors.astype(dtype), 3 * np.finfo(dtype).eps)


def test_a_remainder_rounds_its_number_as_torch_does():
    x = torch.linspace(-50, 50, 99).bfloat16()
    assert torch.equal(ops.FmodScalar(x, 0.1), torch.fmod(x, 0.1))
    assert torch.equal(ops.RemainderTensorScalar(x, 0.1), torch.remainder(x, 0.1))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_divide_as_in_python(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = [
        low,
        low + 1,
        high,
        high - 1,
        -7,
        -1,
        1,
        2,
        3,
        2**31 - 1,
        2**51 - 1,
        -(2**51),
        2**53 + 1,
    ]
    edges = [each for each in edges if low <= each <= high and each]

    def wrapped(function, x, y):
        return [(function(x, y) - low) % (high - low + 1) + low] * 16

    def cut(x, y):
        return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)

    # A pair fills whole vectors, since one wide lane sends all of them the slow way.
    pairs = [(x, y) for x in [0, *edges] for y in edges]
    xs, ys = (np.array(each, dtype).repeat(16) for each in zip(*pairs, strict=True))
    for ours, function in [
        (ops.FloorDivide(xs, ys), lambda x, y: x // y),
        (ops.DivMod(xs, ys, 1), cut),
        (ops.RemainderTensorTensor(xs, ys), lambda x, y: x % y),
        (ops.FmodTensor(xs, ys), lambda x, y: x - cut(x, y) * y),
        (ops.Gcd(xs, ys), math.gcd),
    ]:
        assert ours.reshape(-1, 16).tolist() == [wrapped(function, *pair) for pair in pairs]


def test_a_wide_number_is_not_cut_to_the_lanes_of_a_narrow_tensor():
    x, wide = np.arange(-50, 50, dtype=np.int32), 2**32 + 3
    assert not ops.EqScalar(x, wide).any()
    assert ops.LtScalar(x, wide).all()
    assert ops.FloorDivides(x, wide).tolist() == [-1] * 50 + [0] * 50
    assert not ops.EqScalar(x > 0, 257).any()


def test_any_byte_but_zero_is_true():
    x, y = (np.array(each, np.uint8).repeat(40).view(bool) for each in ([2, 128, 0], [1, 128, 4]))
    assert ops.BitwiseAndTensor(x, y).view(np.uint8)[::40].tolist() == [1, 1, 0]
    assert ops.BitwiseXorTensor(x, y).view(np.uint8)[::40].tolist() == [0, 0, 1]


def test_a_comparison_in_place_takes_a_float_beside_integers():
    x = np.array([1, 2, 3], np.int32)
    ops.InplaceLtScalar(x, 2.5)
    assert x.tolist() == [1, 1, 0]


@np.errstate(all="ignore")
def test_powers_over_the_whole_range():
    rng = np.random.default_rng(0)
    anywhere = abs(any_bits(np.float32, 50_000, 3))
    x = np.concatenate([anywhere, rng.uniform(0.5, 2, 100_000).astype(np.float32)])
    y = (rng.uniform(-105, 90, len(x)) / np.log(x.astype(np.float64))).astype(np.float32)
    exact = x.astype(np.float64) ** y.astype(np.float64)
    is_held = exact < np.finfo(np.float32).max
    ulps = abs(ops.PowTensorTensor(x, y) - exact) / np.spacing(exact.astype(np.float32))
    assert ulps[is_held].max() < 4
    assert ulps[is_held & (abs(y) < 16)].max() < 1

    x, y = (each.ravel().astype(np.float32) for each in np.meshgrid(SPECIAL, SPECIAL))
    assert_same(ops.PowTensorTensor(x, y), (x.astype(float) ** y.astype(float)).astype(np.float32))


def test_a_power_that_float32_holds_is_exact():
    cases = [(x, y) for x in range(-300, 300) for y in range(25) if abs(x**y) <= 2**24]
    cases += [(2, y) for y in range(-149, 128)] + [(x * x, 0.5) for x in range(999)]
    x, y = np.array(cases, np.float32).T
    assert ops.PowTensorTensor(x, y).tolist() == [x**y for x, y in cases]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize(("rows", "columns"), [(70, 32), (531, 288), (33, 2080)])
def test_transposed_inputs_in_bands_of_rows(dtype, rows, columns):
    x = torch.randn(2, rows, columns).to(dtype)
    y = torch.randn(2, columns, rows + 1).to(dtype)[..., 1:].mT
    column = torch.randn(rows, 1).to(dtype)
    for a, b in ((x, y), (y, y), (x, column)):
        assert torch.equal(ops.Mul(a, b, out=torch.empty_like(x)), a * b)
    expected = x + y
    ops.InplaceAdd(x, y)
    assert torch.equal(x, expected)
