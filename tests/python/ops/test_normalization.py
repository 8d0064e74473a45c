"""Each forward call and then its backward, against autograd, on shapes for every schedule."""

import math

import pytest
import torch
import torch.nn.functional as F

from opsnn import ops
from opsnn._check.rows import gradient

ALL = [True, True, True]
EPS = 1e-5
ROWS = [(5, 7), (700, 130), (3, 40000)]
IMAGES = [(3, 6, 5, 4), (2, 4, 150, 130), (3, 600, 11, 9)]
LAYOUTS = [torch.contiguous_format, torch.channels_last]


def draw(*shapes):
    return [torch.randn(shape, dtype=torch.float64) for shape in shapes]


def assert_close(given, expected):
    torch.testing.assert_close(given, expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("shape", ROWS)
@pytest.mark.parametrize(
    ("name", "forward"), [("Softmax", F.softmax), ("LogSoftmax", F.log_softmax)]
)
def test_softmax(name, forward, shape, dim):
    x, dy = draw(shape, shape)
    y = getattr(ops, name)(x, dim)
    getattr(ops, f"{name}Backward")(dy, y, dim, dx=y)
    assert_close(y, gradient(lambda x: forward(x, dim), dy, x))


@pytest.mark.parametrize("shape", ROWS)
def test_layer_norm(shape):
    row = list(shape[1:])
    x, dy, weight, bias = draw(shape, shape, row, row)
    _, mean, rstd = ops.LayerNorm(x, row, weight, bias, EPS)
    expected = gradient(lambda x, *affine: F.layer_norm(x, row, *affine), dy, x, weight, bias)
    assert_close(ops.LayerNormBackward(dy, x, row, mean, rstd, weight, bias, ALL), expected)


@pytest.mark.parametrize("shape", ROWS)
def test_rms_norm(shape):
    x, dy, gamma = draw(shape, shape, shape[1:])
    _, rstd = ops.RmsNorm(x, gamma, EPS)
    expected = gradient(lambda x, gamma: F.rms_norm(x, shape[1:], gamma, EPS), dy, x, gamma)
    assert_close(ops.RmsNormGrad(dy, x, rstd, gamma), expected)


def images(shape, layout):
    return [x.contiguous(memory_format=layout) for x in draw(shape, shape, shape)]


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", IMAGES)
def test_batch_norm(shape, layout, training):
    x, dy, dx = images(shape, layout)
    weight, bias, mean, variance = draw(*[shape[1]] * 4)
    running = mean, variance.abs()
    _, *saved = ops.BatchNorm(x, weight, bias, *running, training)
    expected = gradient(
        lambda x, *affine: F.batch_norm(x, *running, *affine, training), dy, x, weight, bias
    )
    given = ops.BatchNormBackward(dy, x, weight, *running, *saved, training, EPS, ALL, dx=dx)
    assert_close(given, expected)


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", IMAGES)
def test_group_norm(shape, layout, groups):
    x, dy, dx = images(shape, layout)
    weight, bias = draw(shape[1], shape[1])
    sizes = *shape[:2], math.prod(shape[2:]), groups
    _, mean, rstd = ops.GroupNorm(x, weight, bias, *sizes, EPS)
    expected = gradient(
        lambda x, *affine: F.group_norm(x, groups, *affine),
        dy.contiguous(),
        x.contiguous(),
        weight,
        bias,
    )
    assert_close(ops.GroupNormBackward(dy, x, mean, rstd, weight, *sizes, ALL, dx=dx), expected)


def classified(shape, reduction):
    scores, weight, dy = draw(shape, shape[1], shape[:1] if reduction == "none" else ())
    target = torch.randint(shape[1], shape[:1])
    target[1] = -100
    return scores, target, weight.abs(), dy


@pytest.mark.parametrize(("number", "reduction"), list(enumerate(["none", "mean", "sum"])))
def test_nll_loss(number, reduction):
    scores, target, weight, dy = classified((9000, 5), reduction)
    _, total = ops.NLLLoss(scores, target, weight, number)
    expected = gradient(lambda x: F.nll_loss(x, target, weight, reduction=reduction), dy, scores)
    assert_close(ops.NLLLossBackward(dy, scores, target, weight, number, -100, total), expected)


def test_nll_loss_gradient_of_one_class_into_rank_0():
    scores, target, weight = torch.tensor([-0.5]), torch.tensor(0), torch.tensor([3.0])
    dy, dx = torch.tensor(2.0), torch.tensor(7.0)
    expected = gradient(lambda x: F.nll_loss(x, target, weight, reduction="sum"), dy, scores)
    ops.NLLLossBackward(dy, scores, target, weight, 2, -100, weight, dx=dx)
    assert dx.item() == expected.item()


@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("shape", ROWS)
def test_cross_entropy(shape, reduction, smoothing):
    logits, target, weight, dy = classified(shape, reduction)
    options = {"weight": weight, "reduction": reduction}

    def forward(x):
        return F.cross_entropy(x, target, label_smoothing=smoothing, **options)

    loss, log_prob, *_ = ops.CrossEntropyLoss(logits, target, smoothing=smoothing, **options)
    assert_close(loss.reshape(dy.shape), forward(logits))
    dx = ops.CrossEntropyLossGrad(dy, log_prob, target, smoothing=smoothing, **options)
    assert_close(dx, gradient(forward, dy, logits))
