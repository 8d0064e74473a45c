"""CTC on what the table's short samples lack."""

import torch
from torch.testing import assert_close

from opsnn import ops


def loss_and_gradient(scores, targets, width=None):
    lengths = [len(scores)] * len(targets), [targets.shape[1]] * len(targets)
    alpha = width and torch.empty(len(targets), len(scores), width)
    loss, alpha = ops.CtcLoss(scores, targets, *lengths, logAlpha=alpha)
    ones = torch.ones_like(loss)
    exact = torch.ops.aten._ctc_loss(scores.double(), targets, *lengths)
    slope = torch.ops.aten._ctc_loss_backward(
        ones.double(), scores.double(), targets, *lengths, *exact, 0
    )
    dx = ops.CtcLossBackward(ones, scores, targets, *lengths, loss, alpha)
    return (loss.double(), exact[0]), (dx.double(), slope), alpha


def test_a_long_sequence_keeps_the_digits_of_its_gradient():
    """Torch's float32 gradient is off by over 1e-3 here."""
    torch.manual_seed(0)
    scores, targets = torch.randn(2000, 2, 12).log_softmax(2), torch.randint(1, 12, (2, 40))
    losses, gradients, _ = loss_and_gradient(scores, targets)
    assert_close(*losses, rtol=2e-7, atol=0)
    assert_close(*gradients, rtol=0, atol=2e-4)


def test_log_alpha_may_be_padded_to_a_multiple_of_8():
    torch.manual_seed(0)
    scores, targets = torch.randn(9, 3, 5).log_softmax(2), torch.randint(1, 5, (3, 2))
    narrow, wide = (loss_and_gradient(scores, targets, width)[2] for width in (None, 8))
    assert torch.equal(wide[..., :5], narrow) and wide[..., 5:].isneginf().all()


def test_a_class_of_probability_0_has_a_gradient_of_0():
    scores = torch.tensor([[0.5, 0.5, 0], [0, 1, 0]]).log()[:, None]
    (loss, _), (dx, _), _ = loss_and_gradient(scores, torch.tensor([[1]]))
    assert_close(loss, torch.zeros_like(loss), rtol=0, atol=1e-7)
    assert_close(dx, torch.zeros_like(dx), rtol=0, atol=1e-7)
