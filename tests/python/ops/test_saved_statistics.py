"""What a 16-bit forward call hands its backward keeps the digits and the range that it needs."""

import pytest
import torch
import torch.nn.functional as F

from opsnn import ops
from opsnn._table import gradient

ALL = [True, True, True]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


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
