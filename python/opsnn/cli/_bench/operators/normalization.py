"""Softmax, the norms and the classification losses.

ATen's `out=` forms of the norms compute into a new tensor and copy, so there both sides allocate.
"""

import functools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn import ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import benchmark, race, randn

aten = torch.ops.aten

_ALL = [True, True, True]
_EPS = 1e-5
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


def _softmax_backward(name: str, case: Any, dtype: torch.dtype) -> Race:
    y = getattr(ops, name)(randn(case[0], dtype), case[1])
    return race(f"{name}Backward", randn(case[0], dtype), y, case[1])


for _name in ("Softmax", "LogSoftmax"):
    benchmark(_name, 1.2, _SCORES)
    benchmark(f"{_name}Backward", 1.2, _SCORES, functools.partial(_softmax_backward, _name))


def _layer_norm(backward: bool, shape: Any, dtype: torch.dtype) -> Race:
    x, row = randn(shape, dtype), [shape[1]]
    affine = randn(row, dtype), randn(row, dtype)
    if not backward:
        return race("LayerNorm", x, row, *affine, _EPS, compared=1)
    statistics = torch.native_layer_norm(x, row, *affine, _EPS)[1:]
    dy = randn(shape, dtype)
    return race("LayerNormBackward", dy, x, row, *statistics, *affine, _ALL, compared=1)


def _rms_norm(name: str, shape: Any, dtype: torch.dtype) -> Race:
    x, other, gamma = randn(shape, dtype), randn(shape, dtype), randn(shape[1:], dtype)
    norm = functools.partial(torch.rms_norm, normalized_shape=shape[1:], weight=gamma, eps=_EPS)
    if name == "RmsNorm":
        return race(name, x, gamma, _EPS, allocate=True, peer=lambda _: norm(x))
    if name == "AddRmsNorm":
        return race(name, x, other, gamma, _EPS, allocate=True, peer=lambda _: norm(x + other))
    leaves = [x.detach().requires_grad_(), gamma.detach().requires_grad_()]
    y, rstd = norm(leaves[0], weight=leaves[1]), ops.RmsNorm(x, gamma, _EPS)[1]
    peers = {"autograd": lambda: torch.autograd.grad(y, leaves, other, retain_graph=True)[0]}
    return Race(lambda: ops.RmsNormGrad(other, x, rstd, gamma)[0], peers)


benchmark("LayerNorm", 1.2, _ROWS, functools.partial(_layer_norm, False))
benchmark("LayerNormBackward", 1.2, _ROWS, functools.partial(_layer_norm, True))
for _name in ("RmsNorm", "AddRmsNorm", "RmsNormGrad"):
    benchmark(_name, 1.5, _ROWS, functools.partial(_rms_norm, _name))


def _images(case: Any, dtype: torch.dtype) -> Tensor:
    return randn(case[0], dtype).contiguous(memory_format=case[1])


def _keeping_layout(ours: Any, output: str, x: Tensor, peer: Any) -> Race:
    """As PyTorch does, ours allocates its first result in the layout of x."""
    return Race(lambda: ours(**{output: torch.empty_like(x)}), {"torch": peer}, compared=1)


def _batch_norm(training: bool, case: Any, dtype: torch.dtype) -> Race:
    x = _images(case, dtype)
    first: Any = x, randn(x.shape[1:2]), randn(x.shape[1:2])
    mine, theirs = ([torch.zeros_like(first[1]), torch.ones_like(first[1])] for _ in range(2))
    ours = functools.partial(ops.BatchNorm, *first, *mine, training)
    first += (*theirs, training, 0.1, _EPS)
    return _keeping_layout(ours, "out", x, lambda: torch.native_batch_norm(*first))


def _batch_norm_backward(case: Any, dtype: torch.dtype) -> Race:
    dy, x, weight = _images(case, dtype), _images(case, dtype), randn(case[0][1:2])
    _, mean, rstd = torch.native_batch_norm(x, weight, None, None, None, True, 0.1, _EPS)
    first, last = (dy, x, weight, None, None, mean), (True, _EPS, _ALL)
    ours = functools.partial(ops.BatchNormBackward, *first, rstd**-2 - _EPS, *last)
    peer = functools.partial(aten.native_batch_norm_backward.default, *first, rstd, *last)
    return _keeping_layout(ours, "dx", x, peer)


def _group_norm(backward: bool, case: Any, dtype: torch.dtype) -> Race:
    x, weight = _images(case, dtype), randn(case[0][1:2], dtype)
    sizes = *x.shape[:2], math.prod(x.shape[2:]), 32
    arguments: Any = x, weight, randn(weight.shape, dtype), *sizes, _EPS
    ours, peer = ops.GroupNorm, torch.native_group_norm
    if backward:
        arguments = _images(case, dtype), x, *peer(*arguments)[1:], weight, *sizes, _ALL
        ours, peer = ops.GroupNormBackward, aten.native_group_norm_backward.default
    output = "dx" if backward else "out"
    return _keeping_layout(functools.partial(ours, *arguments), output, x, lambda: peer(*arguments))


benchmark("BatchNorm", 1.2, _IMAGES, functools.partial(_batch_norm, True))
benchmark("BatchNorm (inference)", 1.2, _IMAGES, functools.partial(_batch_norm, False))
benchmark("BatchNormBackward", 1.2, _IMAGES, _batch_norm_backward)
benchmark("GroupNorm", 1, _IMAGES, functools.partial(_group_norm, False))
benchmark("GroupNormBackward", 1, _IMAGES, functools.partial(_group_norm, True))


def _classified(shape: Any, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    return randn(shape, dtype), torch.randint(shape[1], shape[:1])


def _cross_entropy(shape: Any, dtype: torch.dtype) -> Race:
    logits, target = _classified(shape, dtype)
    into, theirs = {"logProb": logits.clone(), "zLoss": False, "lse": False}, logits.clone()

    def peer(_: Tensor) -> Tensor:
        return F.nll_loss(torch._log_softmax(logits, 1, False, out=theirs), target)

    return race("CrossEntropyLoss", logits, target, into=into, peer=peer, reads=[logits])


def _cross_entropy_grad(shape: Any, dtype: torch.dtype) -> Race:
    logits, target = _classified(shape, dtype)
    arguments = torch.ones((), dtype=dtype), logits.log_softmax(1), target
    total = torch.tensor(shape[0], dtype=dtype)

    def peer(out: Tensor) -> Tensor:
        aten.nll_loss_backward.grad_input(*arguments, None, 1, -100, total, grad_input=logits)
        return torch._log_softmax_backward_data(logits, arguments[1], 1, dtype, out=out)

    return race("CrossEntropyLossGrad", *arguments, peer=peer, reads=arguments[1:2])


def _soft_cross_entropy(shape: Any, dtype: torch.dtype) -> Race:
    logits, labels = randn(shape, dtype), randn(shape, dtype).softmax(1)
    peers = {"torch, loss only": lambda: F.cross_entropy(logits, labels, reduction="none")}
    return Race(lambda: ops.SoftmaxCrossEntropyWithLogits(logits, labels)[0], peers)


def _nll_loss(shape: Any, dtype: torch.dtype) -> Race:
    scores, target = _classified(shape, dtype)
    return race("NLLLoss", scores - 5, target, allocate=True, reads=[], compared=1)


def _nll_loss_backward(shape: Any, dtype: torch.dtype) -> Race:
    one, total = torch.ones((), dtype=dtype), torch.tensor(shape[0], dtype=dtype)
    arguments = one, *_classified(shape, dtype), None, 1, -100, total
    return race("NLLLossBackward", *arguments, reads=[one])


benchmark("CrossEntropyLoss", 1.2, _CLASSES, _cross_entropy)
benchmark("CrossEntropyLossGrad", 1.2, _CLASSES, _cross_entropy_grad)
benchmark("SoftmaxCrossEntropyWithLogits", 1.2, _CLASSES, _soft_cross_entropy)
benchmark("NLLLoss", 1, [(65536, 10), (16384, 1000)], _nll_loss)
benchmark("NLLLossBackward", 1, [(512, 50257), (65536, 10)], _nll_loss_backward)
