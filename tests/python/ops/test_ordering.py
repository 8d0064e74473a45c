"""What the table's samples do not reach: results sized by data, and extreme inputs."""

import ml_dtypes
import numpy as np
import pytest
import torch

from opsnn import ops


def test_one_plan_serves_results_of_every_size():
    x = torch.arange(12.0).reshape(3, 4)
    for least in (3, 11, -1, 9):
        result = ops.MaskedSelect(x, x > least)
        assert torch.equal(result, x[x > least]) and result._base is None
        assert result.untyped_storage().nbytes() <= 4 * result.nbytes


def test_a_given_output_keeps_its_shape_and_lends_its_memory():
    x, room = np.array([3, 1, 3], ml_dtypes.bfloat16), np.zeros(5, ml_dtypes.bfloat16)
    distinct, _ = ops.Unique(x, out=room)
    assert distinct.tolist() == [1, 3] and np.shares_memory(distinct, room)
    assert room.tolist() == [1, 3, 0, 0, 0]


def test_a_histogram_gets_whatever_room_it_needs():
    for largest in (2, 70_000, 3):
        x = torch.tensor([largest, 0, largest])
        assert torch.equal(ops.Bincount(x), torch.bincount(x))
    with pytest.raises(ValueError, match=r"x: expected values .* given 9223372036854775807"):
        ops.Bincount(torch.tensor([2**63 - 1]))


@pytest.mark.parametrize("length", [5, 300, 70_000])
def test_the_ends_of_int64_are_ordered(length):
    x = torch.randint(-(2**63), 2**63 - 1, [length], generator=torch.Generator().manual_seed(0))
    x[1], x[3] = 2**63 - 1, -(2**63)
    assert ops.Min(x) == -(2**63) and ops.ArgMin(x, 0) == 3
    assert torch.equal(ops.Sort(x)[0], x.sort().values)
    assert torch.equal(ops.Unique(x)[0], x.unique())
    assert ops.Median(x) == x.median()


@pytest.mark.parametrize(("dtype", "scale"), [(torch.float32, 2.0**125), (torch.float64, 2.0**900)])
@pytest.mark.parametrize("dim", [0, 1])
def test_a_deviation_whose_square_overflows(dtype, scale, dim):
    x = torch.rand(40, 3000, dtype=dtype, generator=torch.Generator().manual_seed(0))
    expected = (x.double().std(dim) * scale).to(dtype)
    torch.testing.assert_close(ops.Std(x * scale, [dim]), expected, rtol=2e-7, atol=0)


def test_a_variance_whose_first_term_is_an_outlier():
    x = torch.randn(300_000, generator=torch.Generator().manual_seed(0)) * 1e-3
    x[0] = 1e6
    torch.testing.assert_close(ops.VarCorrection(x), x.double().var().float(), rtol=2e-7, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_an_infinite_term_gives_an_infinite_mean_and_no_variance(dtype):
    variance, mean = ops.VarMean(torch.eye(3, dtype=dtype).neg().log1p(), [1])
    assert variance.isnan().all() and mean.isneginf().all()


def test_a_histogram_over_the_whole_range_of_its_dtype():
    x = torch.tensor([-3e38, -1e38, 1e38, 2e38, 3e38])
    assert ops.Histc(x, 4).tolist() == [1, 1, 1, 2]
