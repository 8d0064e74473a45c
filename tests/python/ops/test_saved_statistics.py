"""What a 16-bit forward call hands its backward keeps the digits and the range that it needs."""

import pytest
import torch
import torch.nn.functional as F

from opsnn import ops
from opsnn._check.rows import gradient

ALL = [True, True, True]


@pytest.mark.parametrize("supplied", [None, torch.float16])
def test_nll_loss_counts_more_rows_than_float16_can(supplied):
    rows = 90_000
    scores, target = torch.full((rows, 2), -0.5).half(), torch.randint(2, (rows,))
    given = supplied and torch.empty((), dtype=supplied)
    loss, total = ops.NLLLoss(scores, target, totalWeight=given)
    assert loss.item() == 0.5
    assert supplied or total.item() == rows
    dx = ops.NLLLossBackward(
        torch.ones((), dtype=torch.float16), scores, target, None, 1, -100, total
    )
    assert torch.equal(dx, (F.one_hot(target, 2) / -rows).half())


def test_group_norm_away_from_zero():
    x, dy = (torch.randn(4, 8, 50) * 0.2 + 3).bfloat16(), torch.randn(4, 8, 50).bfloat16()
    weight, sizes = torch.ones(8), (4, 8, 50, 2)
    _, mean, rstd = ops.GroupNorm(x, weight, None, *sizes)
    dweight = ops.GroupNormBackward(dy, x, mean, rstd, weight, *sizes, ALL)[1]
    expected = gradient(lambda w: F.group_norm(x.double(), 2, w), dy.double(), weight.double())
    torch.testing.assert_close(dweight.double(), expected, rtol=0, atol=5e-4)


def test_batch_norm_with_a_variance_beyond_its_float16_tensor():
    x, dy = (torch.randn(64, 3) * 1000).half(), torch.randn(64, 3).half()
    variance = torch.empty(3, dtype=torch.float16)
    _, mean, _ = ops.BatchNorm(x, training=True, saveVar=variance)
    assert variance.isinf().all()
    dx = ops.BatchNormBackward(dy, x, None, None, None, mean, variance, True, 1e-5, ALL)[0]
    expected = gradient(
        lambda x: F.batch_norm(x, None, None, training=True), dy.double(), x.double()
    )
    torch.testing.assert_close(dx.double(), expected, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_cross_entropy_gradient_is_rounded_once(dtype):
    logits, target = (torch.randn(8, 300) * 2 + 30).to(dtype), torch.randint(300, (8,))
    options = {"reduction": "sum", "zScale": 0.01}
    loss, log_prob, _, lse = ops.CrossEntropyLoss(logits, target, **options)
    dx = ops.CrossEntropyLossGrad(torch.ones_like(loss), log_prob, target, lse=lse, **options)

    def forward(x):
        return F.cross_entropy(x, target, reduction="sum") + 0.01 * x.logsumexp(1).square().sum()

    expected = gradient(forward, torch.ones((), dtype=torch.float64), logits.double())
    assert dx.dtype == dtype
    torch.testing.assert_close(dx.double(), expected, rtol=0.51 * torch.finfo(dtype).eps, atol=3e-8)


def assert_gradients(results, function, dy, x, weight):
    # In channels-last, torch's own GroupNorm loses the variance of such an x.
    expected = gradient(function, *(each.double().contiguous() for each in (dy, x, weight)))
    for result, wanted in zip(results, expected, strict=False):
        if result is not None:
            atol = 2e-6 * wanted.abs().max().item()
            torch.testing.assert_close(result.double(), wanted, rtol=0, atol=atol)


@pytest.mark.parametrize("mask", [ALL, [False, True, False]])
@pytest.mark.parametrize("shape", [(1, 3), (70, 9), (2, 200_000)])
def test_layer_norm_gradients_far_from_zero(shape, mask):
    x, dy, weight, row = torch.randn(shape), torch.randn(shape), torch.randn(shape[1]), [shape[1]]
    x[::2] += 1e6
    _, mean, rstd = ops.LayerNorm(x, row, weight, None)
    results = ops.LayerNormBackward(dy, x, row, mean, rstd, weight, None, mask)
    assert_gradients(results, lambda x, w: F.layer_norm(x, row, w), dy, x, weight)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("shape", [(3, 4, 5, 3), (2, 4, 150, 130)])
def test_channel_norm_gradients_far_from_zero(shape, layout):
    x, dy = (torch.randn(shape).contiguous(memory_format=layout) for _ in range(2))
    x[:, 2:] -= 1e6
    weight, sizes = torch.randn(4), (shape[0], 4, shape[2] * shape[3], 2)
    _, mean, rstd = ops.GroupNorm(x, weight, None, *sizes)
    results = ops.GroupNormBackward(dy, x, mean, rstd, weight, *sizes, ALL)
    assert_gradients(results, lambda x, w: F.group_norm(x, 2, w), dy, x, weight)
    _, *saved = ops.BatchNorm(x, weight, None, None, None, True, 0.1, 1e-5)
    results = ops.BatchNormBackward(dy, x, weight, None, None, *saved, True, 1e-5, ALL)
    assert_gradients(
        results, lambda x, w: F.batch_norm(x, None, None, w, None, True), dy, x, weight
    )


def test_a_mean_that_is_not_the_rows_own_is_used_as_given():
    x, ones = torch.tensor([[1000.0, 1001, 1003]]), torch.ones(1, 3)
    mean, rstd = torch.tensor([[1000.0]]), torch.ones(1, 1)
    dweight = ops.LayerNormBackward(ones, x, [3], mean, rstd, ones[0], None, ALL)[1]
    assert dweight.tolist() == [0, 1, 3]
