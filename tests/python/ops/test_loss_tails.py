"""Losses and log-probabilities where a class is masked out, or is all but certain."""

import contextlib
import math

import pytest
import torch
import torch.nn.functional as F

from opsnn import _planning, ops
from opsnn._check.rows import gradient

INF = math.inf
F32, F64 = torch.float32, torch.float64
RELATIVE = {F32: 1e-6, F64: 1e-14}


def assert_close(given, expected, atol=0.0):
    rtol = RELATIVE[given.dtype]
    torch.testing.assert_close(
        given.double().reshape(expected.shape), expected, rtol=rtol, atol=atol
    )


@pytest.mark.parametrize("dtype", [F32, F64])
@pytest.mark.parametrize("lowest", [False, True])
@pytest.mark.parametrize("masked", [2, 40000])
def test_a_label_of_zero_on_a_masked_logit_adds_nothing(masked, lowest, dtype):
    kept, labels = torch.randn(9, 5, dtype=dtype), torch.rand(9, 5, dtype=dtype).softmax(1)
    logits = F.pad(kept, (masked, 1), value=torch.finfo(dtype).min if lowest else -INF)
    loss, grad = ops.SoftmaxCrossEntropyWithLogits(logits, F.pad(labels, (masked, 1)))
    assert_close(loss, F.cross_entropy(kept.double(), labels.double(), reduction="none"))
    assert_close(grad, F.pad(kept.double().softmax(1) - labels, (masked, 1)), RELATIVE[dtype])


def test_a_masked_logit_with_a_label_is_infinite_and_nan_stays():
    logits = torch.tensor([[0, -INF], [0, math.nan]])
    loss, _ = ops.SoftmaxCrossEntropyWithLogits(logits, torch.tensor([[0.5, 0.5], [1, 0]]))
    assert loss[0] == INF
    assert loss[1].isnan()


@pytest.mark.parametrize("smoothing", [0, 0.2, 1])
def test_a_class_of_weight_zero_adds_nothing(smoothing):
    logits, target = torch.randn(4, 3), torch.tensor([0, 1, 2, 1])
    weight = torch.tensor([1.0, 0, 2])
    far = logits.double().index_fill(1, torch.tensor([1]), -1e4)  # Its exponential is 0 too.
    logits[:, 1] = -INF

    def forward(x):
        return F.cross_entropy(x, target, weight.double(), label_smoothing=smoothing)

    loss, log_prob, *_ = ops.CrossEntropyLoss(logits, target, weight, smoothing=smoothing)
    assert_close(loss, forward(far))
    dx = ops.CrossEntropyLossGrad(torch.ones(1), log_prob, target, weight, smoothing=smoothing)
    assert_close(dx, gradient(forward, torch.ones((), dtype=F64), far), 1e-7)
    expected = F.nll_loss(far.log_softmax(1), target, weight.double())
    assert_close(ops.NLLLoss(log_prob, target, weight)[0], expected)


def test_smoothing_over_logits_masked_with_the_lowest_number():
    logits, target = (
        F.pad(torch.randn(2, 3), (0, 50), value=torch.finfo(F32).min),
        torch.tensor([0, 2]),
    )
    expected = F.cross_entropy(logits.double(), target, label_smoothing=0.1)
    assert_close(ops.CrossEntropyLoss(logits, target, smoothing=0.1)[0], expected)


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_an_ignored_row_that_is_wholly_masked_has_no_gradient(smoothing):
    logits, target = torch.tensor([[1.0, 2], [-INF, -INF]]), torch.tensor([0, -100])
    loss, log_prob, *_ = ops.CrossEntropyLoss(logits, target, smoothing=smoothing)
    assert_close(loss, F.cross_entropy(logits[:1].double(), target[:1], label_smoothing=smoothing))
    dx = ops.CrossEntropyLossGrad(torch.ones(1), log_prob, target, smoothing=smoothing)
    assert dx[1].tolist() == [0, 0]


@pytest.mark.parametrize("dtype", [F32, torch.bfloat16, F64])
def test_logistic_loss_at_infinite_logits(dtype):
    rows = [  # x, target, weight, posWeight, the loss and its gradient.
        (INF, 1, 1, 1, 0, 0),
        (-INF, 0, 1, 1, 0, 0),
        (INF, 0, 1, 1, INF, 1),
        (-INF, 1, 1, 1, INF, -1),
        (INF, 0, 0, 1, 0, 0),
        (-INF, 1, 1, 0, 0, 0),
        (math.nan, 1, 0, 1, math.nan, math.nan),
    ]
    *arguments, loss, dx = torch.tensor(rows, dtype=dtype).t().contiguous()
    exactly = {"rtol": 0, "atol": 0, "equal_nan": True}
    torch.testing.assert_close(ops.BinaryCrossEntropyWithLogits(*arguments, 0), loss, **exactly)
    given = ops.BinaryCrossEntropyWithLogitsBackward(torch.ones_like(loss), *arguments, 0)
    torch.testing.assert_close(given, dx, **exactly)


def confident(shape, dtype):
    """Whole logits, of which one in each row leads by 0 to 60; its place; and the exact results."""
    rows, classes = shape
    logits = (
        torch.randint(-3, 1, shape)
        - torch.linspace(0, 60, rows).round()[torch.randperm(rows), None]
    )
    target = torch.randint(classes, (rows,))
    chosen = F.one_hot(target, classes).bool()
    logits = logits.masked_fill(chosen, 0).double()
    rest = logits.exp().masked_fill(chosen, 0).sum(1, keepdim=True)
    grad = torch.where(chosen, -rest, logits.exp()) / (1 + rest)
    return (logits + 5).to(dtype), target, logits - rest.log1p(), grad


SHAPES = [(70, 3), (9, 700), (4, 40000)]


@pytest.mark.parametrize("dtype", [F32, F64])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("way", ["rows", "columns", "sim"])
def test_log_softmax_of_a_confident_row(way, shape, dtype):
    logits, _, expected, _ = confident(shape, dtype)
    if way == "columns":
        logits = logits.t().contiguous().t()
    with _planning.on_device("sim") if way == "sim" else contextlib.nullcontext():
        assert_close(ops.LogSoftmax(logits, 1), expected)


@pytest.mark.parametrize("dtype", [F32, F64])
@pytest.mark.parametrize("shape", SHAPES)
def test_cross_entropy_of_a_confident_row(shape, dtype):
    logits, target, log_prob, grad = confident(shape, dtype)
    losses, labels = -log_prob.gather(1, target[:, None]), F.one_hot(target, shape[1]).to(dtype)
    loss, saved, *_ = ops.CrossEntropyLoss(logits, target, reduction="none")
    assert_close(loss, losses)
    soft_loss, soft_grad = ops.SoftmaxCrossEntropyWithLogits(logits, labels)
    assert_close(soft_loss, losses)
    assert_close(soft_grad, grad)
    # Elsewhere the rounding of a saved log-probability shows.
    at_label = labels.bool()
    dx = ops.CrossEntropyLossGrad(torch.ones_like(loss), saved, target, reduction="none")
    assert_close(dx[at_label], grad[at_label])
    assert_close(ops.LogSoftmaxBackward(-labels, saved, 1)[at_label], grad[at_label])


@pytest.mark.parametrize("dtype", [F32, F64])
def test_activations_keep_the_digits_of_a_tiny_result(dtype):
    far, near = -torch.arange(10, 80, 7, dtype=F64), -(2.0 ** -torch.arange(10, 80, 7, dtype=F64))
    assert_close(ops.Softplus(far.to(dtype)), far.exp().log1p())
    assert_close(ops.Elu(near.to(dtype)), near.expm1())
    zeros = torch.zeros_like(far, dtype=dtype)
    assert_close(
        ops.BinaryCrossEntropyWithLogits(far.to(dtype), zeros, reduction=0), far.exp().log1p()
    )
