"""Softmax, the norms and the classification losses.

ATen's `out=` forms of the norms compute into a new tensor and copy, so there both sides allocate.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F

from opsnn import ops
from opsnn.cli._bench.operators import Race, benchmark, randn

aten = torch.ops.aten

_Shape = tuple[int, ...]
_ALL = [True, True, True]
_EPS = 1e-5
_GROUPS = 32

_ROWS = [(2048, 768), (2048, 4096), (1001, 333), (65536, 16), (1, 1 << 22)]
_SCORES = {
    "attention 96x256x256": ((96, 256, 256), -1),
    "vocabulary 128x50257": ((128, 50257), -1),
    "1001x333": ((1001, 333), -1),
    "65536x16": ((65536, 16), -1),
    "1x4194304": ((1, 1 << 22), -1),
    "channels 8x21x128x128": ((8, 21, 128, 128), 1),
    "columns 1024x1024": ((1024, 1024), 0),
}
_CLASSES = [(512, 50257), (256, 1000), (65536, 10)]
_IMAGES = {
    f"{'x'.join(map(str, shape))} {name}": (shape, layout)
    for shape in [(32, 64, 56, 56), (32, 256, 14, 14), (32, 512, 7, 7), (3, 96, 37, 41)]
    for name, layout in [("NCHW", torch.contiguous_format), ("NHWC", torch.channels_last)]
}


def _softmax(log: bool) -> None:
    name = "LogSoftmax" if log else "Softmax"
    forward: Any = torch._log_softmax if log else torch._softmax

    @benchmark(name, target=1.2, shapes=_SCORES)
    def _forward(case: tuple[_Shape, int], dtype: torch.dtype) -> Race:
        x, dim, function = randn(case[0], dtype), case[1], getattr(ops, name)
        ours, theirs = torch.empty_like(x), torch.empty_like(x)
        return Race(
            lambda: function(x, dim, out=ours),
            {"torch": lambda: forward(x, dim, False, out=theirs)},
            reads=[x],
            writes=[ours],
        )

    @benchmark(f"{name}Backward", target=1.2, shapes=_SCORES)
    def _backward(case: tuple[_Shape, int], dtype: torch.dtype) -> Race:
        dy, dim, function = randn(case[0], dtype), case[1], getattr(ops, f"{name}Backward")
        y = forward(randn(case[0], dtype), dim, False)
        ours, theirs = torch.empty_like(y), torch.empty_like(y)

        def peer() -> torch.Tensor:
            if log:
                return torch._log_softmax_backward_data(dy, y, dim, dtype, out=theirs)
            return torch._softmax_backward_data(dy, y, dim, dtype, grad_input=theirs)

        return Race(lambda: function(dy, y, dim, dx=ours), {"torch": peer}, [dy, y], [ours])


_softmax(log=False)
_softmax(log=True)


@benchmark("LayerNorm", target=1.2, shapes=_ROWS)
def _layer_norm(shape: _Shape, dtype: torch.dtype) -> Race:
    x, row = randn(shape, dtype), [shape[1]]
    weight, bias = randn(row, dtype), randn(row, dtype)
    return Race(
        lambda: ops.LayerNorm(x, row, weight, bias, _EPS)[0],
        {"torch": lambda: torch.native_layer_norm(x, row, weight, bias, _EPS)[0]},
    )


@benchmark("LayerNormBackward", target=1.2, shapes=_ROWS)
def _layer_norm_backward(shape: _Shape, dtype: torch.dtype) -> Race:
    dy, x, row = randn(shape, dtype), randn(shape, dtype), [shape[1]]
    weight, bias = randn(row, dtype), randn(row, dtype)
    _, mean, rstd = torch.native_layer_norm(x, row, weight, bias, _EPS)
    arguments = dy, x, row, mean, rstd, weight, bias, _ALL
    return Race(
        lambda: ops.LayerNormBackward(*arguments)[0],
        {"torch": lambda: aten.native_layer_norm_backward.default(*arguments)[0]},
    )


@benchmark("RmsNorm", target=1.5, shapes=_ROWS)
def _rms_norm(shape: _Shape, dtype: torch.dtype) -> Race:
    x, gamma = randn(shape, dtype), randn(shape[1:], dtype)
    return Race(
        lambda: ops.RmsNorm(x, gamma, _EPS)[0],
        {"torch": lambda: torch.rms_norm(x, shape[1:], gamma, _EPS)},
    )


@benchmark("AddRmsNorm", target=1.5, shapes=_ROWS)
def _add_rms_norm(shape: _Shape, dtype: torch.dtype) -> Race:
    a, b, gamma = randn(shape, dtype), randn(shape, dtype), randn(shape[1:], dtype)
    return Race(
        lambda: ops.AddRmsNorm(a, b, gamma, _EPS)[0],
        {"torch": lambda: torch.rms_norm(a + b, shape[1:], gamma, _EPS)},
    )


@benchmark("RmsNormGrad", target=1.5, shapes=_ROWS)
def _rms_norm_grad(shape: _Shape, dtype: torch.dtype) -> Race:
    dy, x, gamma = randn(shape, dtype), randn(shape, dtype), randn(shape[1:], dtype)
    rstd = ops.RmsNorm(x, gamma, _EPS)[1]
    leaves = [x.detach().requires_grad_(), gamma.detach().requires_grad_()]
    with torch.enable_grad():
        y = torch.rms_norm(leaves[0], shape[1:], leaves[1], _EPS)
    return Race(
        lambda: ops.RmsNormGrad(dy, x, rstd, gamma)[0],
        {"autograd": lambda: torch.autograd.grad(y, leaves, dy, retain_graph=True)[0]},
    )


def _images(case: tuple[_Shape, torch.memory_format], dtype: torch.dtype) -> torch.Tensor:
    return randn(case[0], dtype).contiguous(memory_format=case[1])


def _batch_norm(training: bool) -> None:
    @benchmark("BatchNorm" if training else "BatchNorm (inference)", target=1.2, shapes=_IMAGES)
    def _forward(case: tuple[_Shape, torch.memory_format], dtype: torch.dtype) -> Race:
        x = _images(case, dtype)
        weight, bias = randn(x.shape[1:2]), randn(x.shape[1:2])
        ours, theirs = ([torch.zeros_like(bias), torch.ones_like(bias)] for _ in range(2))
        return Race(
            lambda: ops.BatchNorm(x, weight, bias, *ours, training, out=torch.empty_like(x))[0],
            {
                "torch": lambda: torch.native_batch_norm(
                    x, weight, bias, theirs[0], theirs[1], training, 0.1, _EPS
                )[0]
            },
        )


_batch_norm(training=True)
_batch_norm(training=False)


@benchmark("BatchNormBackward", target=1.2, shapes=_IMAGES)
def _batch_norm_backward(case: tuple[_Shape, torch.memory_format], dtype: torch.dtype) -> Race:
    dy, x = _images(case, dtype), _images(case, dtype)
    weight = randn(x.shape[1:2])
    _, mean, rstd = torch.native_batch_norm(x, weight, None, None, None, True, 0.1, _EPS)
    variance = rstd**-2 - _EPS
    first, last = (dy, x, weight, None, None, mean), (True, _EPS, _ALL)
    return Race(
        lambda: ops.BatchNormBackward(*first, variance, *last, dx=torch.empty_like(x))[0],
        {"torch": lambda: aten.native_batch_norm_backward.default(*first, rstd, *last)[0]},
    )


def _group_sizes(x: torch.Tensor) -> tuple[int, int, int, int]:
    return x.shape[0], x.shape[1], math.prod(x.shape[2:]), _GROUPS


@benchmark("GroupNorm", target=1.0, shapes=_IMAGES)
def _group_norm(case: tuple[_Shape, torch.memory_format], dtype: torch.dtype) -> Race:
    x = _images(case, dtype)
    arguments = x, randn(x.shape[1:2], dtype), randn(x.shape[1:2], dtype), *_group_sizes(x), _EPS
    return Race(
        lambda: ops.GroupNorm(*arguments, out=torch.empty_like(x))[0],
        {"torch": lambda: torch.native_group_norm(*arguments)[0]},
    )


@benchmark("GroupNormBackward", target=1.0, shapes=_IMAGES)
def _group_norm_backward(case: tuple[_Shape, torch.memory_format], dtype: torch.dtype) -> Race:
    dy, x = _images(case, dtype), _images(case, dtype)
    weight = randn(x.shape[1:2], dtype)
    _, mean, rstd = torch.native_group_norm(x, weight, None, *_group_sizes(x), _EPS)
    arguments = dy, x, mean, rstd, weight, *_group_sizes(x), _ALL
    return Race(
        lambda: ops.GroupNormBackward(*arguments, dx=torch.empty_like(x))[0],
        {"torch": lambda: aten.native_group_norm_backward.default(*arguments)[0]},
    )


def _classified(shape: _Shape, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    return randn(shape, dtype), torch.randint(shape[1], shape[:1])


@benchmark("CrossEntropyLoss", target=1.2, shapes=_CLASSES)
def _cross_entropy(shape: _Shape, dtype: torch.dtype) -> Race:
    logits, target = _classified(shape, dtype)
    ours, theirs = torch.empty_like(logits), torch.empty_like(logits)
    return Race(
        lambda: ops.CrossEntropyLoss(logits, target, logProb=ours, zLoss=False, lse=False)[0][0],
        {"torch": lambda: F.nll_loss(torch._log_softmax(logits, 1, False, out=theirs), target)},
        reads=[logits],
        writes=[ours],
    )


@benchmark("CrossEntropyLossGrad", target=1.2, shapes=_CLASSES)
def _cross_entropy_grad(shape: _Shape, dtype: torch.dtype) -> Race:
    logits, target = _classified(shape, dtype)
    log_prob, dy = logits.log_softmax(1), torch.ones((), dtype=dtype)
    total = torch.tensor(shape[0], dtype=dtype)
    ours, between, theirs = (torch.empty_like(logits) for _ in range(3))

    def peer() -> torch.Tensor:
        aten.nll_loss_backward.grad_input(
            dy, log_prob, target, None, 1, -100, total, grad_input=between
        )
        return torch._log_softmax_backward_data(between, log_prob, 1, dtype, out=theirs)

    return Race(
        lambda: ops.CrossEntropyLossGrad(dy, log_prob, target, dx=ours),
        {"torch": peer},
        reads=[log_prob],
        writes=[ours],
    )


@benchmark("SoftmaxCrossEntropyWithLogits", target=1.2, shapes=_CLASSES)
def _soft_cross_entropy(shape: _Shape, dtype: torch.dtype) -> Race:
    logits, labels = randn(shape, dtype), randn(shape, dtype).softmax(1)
    return Race(
        lambda: ops.SoftmaxCrossEntropyWithLogits(logits, labels)[0],
        {"torch, loss only": lambda: F.cross_entropy(logits, labels, reduction="none")},
    )


@benchmark("NLLLoss", target=1.0, shapes=[(65536, 10), (16384, 1000)])
def _nll_loss(shape: _Shape, dtype: torch.dtype) -> Race:
    scores, target = _classified(shape, dtype)
    scores = scores - 5
    return Race(
        lambda: ops.NLLLoss(scores, target)[0], {"torch": lambda: F.nll_loss(scores, target)}
    )


@benchmark("NLLLossBackward", target=1.0, shapes=[(512, 50257), (65536, 10)])
def _nll_loss_backward(shape: _Shape, dtype: torch.dtype) -> Race:
    scores, target = _classified(shape, dtype)
    ours, theirs = torch.empty_like(scores), torch.empty_like(scores)
    one, total = torch.ones((), dtype=dtype), torch.tensor(shape[0], dtype=dtype)
    arguments = one, scores, target, None, 1, -100, total
    return Race(
        lambda: ops.NLLLossBackward(*arguments, dx=ours),
        {"torch": lambda: aten.nll_loss_backward.grad_input(*arguments, grad_input=theirs)},
        writes=[ours],
    )
