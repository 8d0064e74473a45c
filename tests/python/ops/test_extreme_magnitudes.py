"""Norms, sums and averages whose intermediate values leave the range of their dtype.

Each of these operators is homogeneous, so the oracle is torch in float64 on ordinary values, and
the operator gets those values times a power of two. A gradient gets half that power, so that its
products with the input are out of range too.
"""

import math

import pytest
import torch
import torch.nn.functional as F

from opsnn import ops
from opsnn._check.rows import gradient

ALL = [True, True, True]
F32, BF16, F64 = torch.float32, torch.bfloat16, torch.float64
TOLERANCE = {F32: 2e-6, BF16: 8e-3, F64: 1e-13}
# Inputs lie in (-1, 1), so the first of each dtype reaches its largest numbers.
POWERS = [(F32, 127), (F32, 64), (F32, -83), (BF16, 64), (BF16, -83), (F64, 1023), (F64, -700)]
ROWS = [(70, 9), (3, 1000), (2, 20000)]
IMAGES = [((3, 16, 5, 4), torch.channels_last), ((2, 4, 150, 130), torch.contiguous_format)]

every_power = pytest.mark.parametrize(("dtype", "power"), POWERS, ids=str)


def uniform(shape, dtype):
    """Float64 values that the dtype holds."""
    return (torch.rand(shape, dtype=F64) * 1.98 - 0.99).to(dtype).double()


def scaled(x, power, dtype):
    return (x * 2.0**power).to(dtype)


def assert_close(given, expected, dtype, power=0):
    """Within the dtype's tolerance of the largest value, once 2^power is taken out."""
    given = (
        given.double().reshape(expected.shape) * 2.0 ** -(power // 2) * 2.0 ** (power // 2 - power)
    )
    torch.testing.assert_close(
        given, expected, rtol=0, atol=TOLERANCE[dtype] * expected.abs().max().item()
    )


@every_power
@pytest.mark.parametrize("shape", ROWS)
def test_layer_norm(each_device, shape, dtype, power):
    row = list(shape[1:])
    x, weight, bias = uniform(shape, dtype), uniform(row, dtype), uniform(row, dtype)
    big = scaled(x, power, dtype)
    _, mean, rstd = ops.LayerNorm(big, row, weight.to(dtype), bias.to(dtype), 0.0, out=big)
    assert_close(big, F.layer_norm(x, row, weight, bias, 0.0), dtype)
    assert_close(mean, x.mean(1), dtype, power)
    assert_close(rstd, x.var(1, correction=0).rsqrt(), dtype, -power)


@every_power
@pytest.mark.parametrize("shape", ROWS)
@pytest.mark.parametrize("mask", [ALL, [False, True, True]])
def test_layer_norm_backward(mask, shape, dtype, power):
    row, rise = list(shape[1:]), power // 2
    x, dy, weight = uniform(shape, dtype), uniform(shape, dtype), uniform(row, dtype)
    big, w = scaled(x, power, dtype), weight.to(dtype)
    _, mean, rstd = ops.LayerNorm(big, row, w, None, 0.0)
    given = ops.LayerNormBackward(scaled(dy, rise, dtype), big, row, mean, rstd, w, None, mask)
    expected = gradient(lambda x, *p: F.layer_norm(x, row, *p, 0.0), dy, x, weight, weight)
    for ours, theirs, shift in zip(given, expected, (rise - power, rise, rise), strict=True):
        if ours is not None:
            assert_close(ours, theirs, dtype, shift)


@every_power
@pytest.mark.parametrize("shape", ROWS)
def test_rms_norm_and_its_gradient(shape, dtype, power):
    rise = power // 2
    x, dy, gamma = uniform(shape, dtype), uniform(shape, dtype), uniform(shape[1:], dtype)
    big, half, g = scaled(x, power, dtype), scaled(x, power - 1, dtype), gamma.to(dtype)

    def forward(x, gamma):
        return F.rms_norm(x, shape[1:], gamma, 0.0)

    out, rstd = ops.RmsNorm(big, g, 0.0)
    assert_close(out, forward(x, gamma), dtype)
    out, _, total = ops.AddRmsNorm(half, half, g, 0.0)
    assert_close(out, forward(x, gamma), dtype)
    assert torch.equal(total, big)
    dx, dgamma = ops.RmsNormGrad(scaled(dy, rise, dtype), big, rstd, g)
    expected = gradient(forward, dy, x, gamma)
    assert_close(dx, expected[0], dtype, rise - power)
    assert_close(dgamma, expected[1], dtype, rise)


@every_power
@pytest.mark.parametrize(("shape", "layout"), IMAGES)
@pytest.mark.parametrize("name", ["BatchNorm", "GroupNorm"])
def test_channel_norm_and_its_gradient(name, shape, layout, dtype, power):
    rise = power // 2
    x, dy, weight = uniform(shape, dtype), uniform(shape, dtype), uniform(shape[1], dtype)
    big, big_dy = (
        scaled(t, p, dtype).contiguous(memory_format=layout) for t, p in ((x, power), (dy, rise))
    )
    w, sizes = weight.to(dtype), (*shape[:2], math.prod(shape[2:]), 2)
    if name == "BatchNorm":
        out, *saved = ops.BatchNorm(big, w, w, None, None, True, 0.1, 0.0)
        given = ops.BatchNormBackward(big_dy, big, w, None, None, *saved, True, 0.0, ALL)
    else:
        out, *saved = ops.GroupNorm(big, w, w, *sizes, 0.0)
        given = ops.GroupNormBackward(big_dy, big, *saved, w, *sizes, ALL)

    def forward(x, weight, bias):
        if name == "BatchNorm":
            return F.batch_norm(x, None, None, weight, bias, True, 0.1, 1e-300)
        return F.group_norm(x, 2, weight, bias, 0.0)

    assert_close(out, forward(x, weight, weight), dtype)
    expected = gradient(forward, dy, x, weight, weight)
    for ours, theirs, shift in zip(given, expected, (rise - power, rise, rise), strict=True):
        assert_close(ours, theirs, dtype, shift)


@pytest.mark.parametrize("dtype", [F32, F64])
def test_group_norm_of_channels_that_are_each_constant(dtype):
    signs = torch.tensor([1.0, -1.0, -1.0, -1.0], dtype=F64).view(1, 4, 1).expand(1, 4, 3)
    x = (signs * torch.finfo(dtype).max).to(dtype)
    assert_close(ops.GroupNorm(x, None, None, 1, 4, 3, 1)[0], F.group_norm(signs, 1, eps=0), dtype)


@pytest.mark.parametrize("dtype", [F32, F64])
def test_a_constant_row_keeps_its_eps(dtype):
    x = torch.full((1, 8), torch.finfo(dtype).max / 2, dtype=dtype)
    out, mean, rstd = ops.LayerNorm(x, [8], None, None, 0.25)
    assert (out.tolist(), mean.item(), rstd.item()) == ([[0] * 8], x[0, 0].item(), 2)


@pytest.mark.parametrize("transposed", [False, True])
def test_an_extreme_row_leaves_the_bits_of_its_neighbours(transposed):
    x = torch.randn(40, 33).t() if transposed else torch.randn(33, 40)
    plain = ops.LayerNorm(x, [40])[0]
    x[5] *= 2.0**70
    x[20, 3] = math.nan
    out = ops.LayerNorm(x, [40])[0]
    others = [row for row in range(33) if row not in (5, 20)]
    assert torch.equal(out[others], plain[others])
    assert_close(out[5], F.layer_norm(x[5].double(), [40]), F32)
    assert out[20].isnan().all()


@pytest.mark.parametrize(
    ("dtype", "power"),
    [(F32, 100), (F32, 64), (F32, -83), (BF16, 64), (BF16, -83), (F64, 900), (F64, -900)],
    ids=str,
)
@pytest.mark.parametrize("p", [2, 1, 3, 40, -2])
def test_vector_norms(p, dtype, power):
    x = uniform((20, 3, 600), dtype)
    big = scaled(x, power, dtype)
    for dims in ([2], [0], [0, 2], [0, 1, 2]):
        expected = torch.linalg.vector_norm(x, p, dims)
        assert_close(ops.Norm(big, p, dims), expected, dtype, power)
        assert_close(ops.LinalgVectorNorm(big, p, dims), expected, dtype, power)
    for given, each in zip(
        ops.ForeachNorm([big[0], big[1, 1, :1]], p), (x[0], x[1, 1, :1]), strict=True
    ):
        assert_close(given, torch.linalg.vector_norm(each, p), dtype, power)


def test_norms_of_zeros_infinities_and_nan():
    x = torch.tensor([[0.0, 0], [math.inf, 1e30], [math.nan, math.inf], [0, 1e-30]])
    for p in (2, 3, -2):
        expected = torch.linalg.vector_norm(x.double(), p, 1).float()
        torch.testing.assert_close(ops.Norm(x, p, [1]), expected, rtol=1e-6, atol=0, equal_nan=True)


def test_a_list_is_read_again_before_any_norm_overwrites_it():
    xs = [torch.tensor(3e30), torch.tensor(-4e-30)]
    expected = [abs(x.item()) for x in xs]
    ops.ForeachNorm(xs, 2, out=xs[::-1])
    assert [x.item() for x in xs[::-1]] == expected


@pytest.mark.parametrize(("dtype", "power"), [(F32, 127), (BF16, 127), (F64, 1023)], ids=str)
def test_means(each_device, dtype, power):
    x = uniform((20, 3, 600), dtype).abs()
    for dims in ([2], [1], [0], [0, 1, 2]):
        assert_close(ops.Mean(scaled(x, power, dtype), dims), x.mean(dims), dtype, power)


@pytest.mark.parametrize("dtype", [F32, BF16, F64])
@pytest.mark.parametrize("pairs", [2, 20])
def test_a_sum_that_overflows_on_its_way(pairs, dtype):
    signs = torch.tensor([1.0] * (pairs + 1) + [-1.0] * pairs, dtype=F64)
    largest = 2.0 ** (1023 if dtype == F64 else 127)
    x = (signs[:, None] * largest).expand(-1, 50).to(dtype).contiguous()
    assert ops.ReduceSum(x, [0]).tolist() == [largest] * 50
    assert ops.ReduceSum(x.t().contiguous(), [1]).tolist() == [largest] * 50


@pytest.mark.parametrize(("dtype", "power"), [(F32, 66), (BF16, 66), (F64, 514)], ids=str)
def test_mean_squared_error_of_an_outlier(dtype, power):
    x = torch.zeros(1000, dtype=F64)
    x[17] = 0.75
    given = ops.MseLoss(scaled(x, power, dtype), torch.zeros(1000, dtype=dtype), 1)
    assert_close(given, x.square().mean(), dtype, 2 * power)


def test_squared_errors_that_are_subnormal_add_up():
    x = uniform(1 << 17, F32)
    assert_close(ops.MseLoss(scaled(x, -70, F32), torch.zeros(()), 2), x.square().sum(), F32, -140)


def test_mean_logistic_loss_of_huge_logits():
    x = torch.full((100,), 3e38)
    assert ops.BinaryCrossEntropyWithLogits(x, torch.zeros(100), reduction=1) == x[0]


@pytest.mark.parametrize(("dtype", "power"), [(F32, 127), (BF16, 127), (F64, 1023)], ids=str)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_average_pooling(layout, dtype, power):
    x = uniform((2, 40, 9, 11), dtype).abs()
    big = scaled(x, power, dtype).contiguous(memory_format=layout)
    assert_close(ops.AvgPool2d(big, [3], [2], [1]), F.avg_pool2d(x, 3, 2, 1), dtype, power)
    for size in ([2, 3], [1, 1]):
        assert_close(ops.AdaptiveAvgPool2d(big, size), F.adaptive_avg_pool2d(x, size), dtype, power)


def test_a_huge_gradient_meets_its_small_factor_first():
    huge, x = torch.full((2,), 2.0**127), torch.tensor([0.25, 0])
    assert ops.TanhBackward(huge, torch.tensor([-1.0, -0.5])).tolist() == [0, 0.75 * 2.0**127]
    assert ops.MseLossBackward(huge, x, 0 * x, 0).tolist() == [2.0**126, 0]
    assert ops.MseLossBackward(x, huge, 0 * x, 0).tolist() == [2.0**126, 0]
    gated = torch.tensor([[-20.0, 8.0]])
    expected = gradient(
        lambda x: F.silu(x[:, :1]) * x[:, 1:], huge[None, :1].double(), gated.double()
    )
    torch.testing.assert_close(ops.SwiGluGrad(huge[None, :1], gated, -1), expected.float())


@pytest.mark.parametrize(("dtype", "power"), [(F32, 127), (BF16, 127), (F64, 1023)], ids=str)
def test_batch_norm_far_from_its_running_mean(dtype, power):
    x = torch.tensor([[2.0**power, 3]] * 2, dtype=dtype)
    mean, variance = (torch.tensor([v, 1], dtype=dtype) for v in (-(2.0**power), 2.0**100))
    out = ops.BatchNorm(x, None, None, mean, variance, False, 0.1, 0)[0]
    assert out.tolist() == [[2.0 ** (power + 1 - 50), 2]] * 2


@pytest.mark.parametrize("magnitude", [3e38, 1e-42])
def test_a_cosine_needs_no_length_that_float32_holds(magnitude):
    x, y = (torch.tensor([row]) * magnitude for row in ([1.0, -1, 0.5], [1.0, 0.25, 1]))
    expected = torch.cosine_similarity(x.double(), y.double(), eps=0)
    torch.testing.assert_close(ops.CosineSimilarity(x, y, eps=0), expected.float())


@pytest.mark.parametrize(("spread", "mean"), [(1e19, 0), (1e-18, 0), (0.01, 1e4), (0, 0.1)])
def test_a_variance_keeps_its_digits(spread, mean):
    x = torch.randn(3, 5000, generator=torch.Generator().manual_seed(0)) * spread + mean
    expected = x.double().var(1).float()
    torch.testing.assert_close(ops.VarCorrection(x, [1]), expected, rtol=1e-6, atol=0)


@pytest.mark.parametrize("rows", [1, 3, 40])
def test_quantized_weights_whose_scales_bring_the_sums_back_in_range(rows):
    x, scale = uniform((rows, 96), F32), uniform((3, 21), F32)
    w = torch.randint(-128, 128, (21, 96), dtype=torch.int8).T
    given = ops.WeightQuantBatchMatmulV2(
        scaled(x, 127, F32), w, scaled(scale, -20, F32), groupSize=32
    )
    assert_close(given, x @ (w * scale.repeat_interleave(32, 0)), F32, 107)
