"""The losses of pixels, of rows with several classes, and of sequences."""

import math
from typing import Any

import torch
from torch import Tensor

from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import Arguments, Scaled, ones, refuse, row
from opsnn._check.table.normalization import parameter, wide

aten = torch.ops.aten


# ATen's own sum of many float64 terms is no closer than 16 ulps.
@row("NLLLoss2d", ulps=16, dtypes=lambda a: (a.logProb.dtype, wide(a.logProb.dtype)))
@row("NLLLoss2dBackward", ulps=4, dtypes=lambda a: a.logProb.dtype)
def _pixels(d: Draw) -> Sample:
    shape, reduction = d.shape(4, 4), d.integer(0, 2)
    shape[1] = max(shape[1], 1)
    pixels, ignored = [shape[0], *shape[2:]], d.choice(-100, 0, 255)
    target = d.indices(pixels, shape[1]).masked_fill(d.tensor(pixels, 0, 1) < 0.2, ignored)
    return d.named(
        dy=d.tensor([] if reduction else pixels),
        logProb=d.tensor(shape, -9, 0),
        target=target,
        weight=d.maybe(parameter(d, shape[1:2], 0.1)),
        reduction=reduction,
        ignoreIndex=ignored,
        totalWeight=d.tensor([], 0.5, 9),
    )


@row("MultilabelMarginLoss", ulps=16)
@row(
    "MultilabelMarginLossBackward", ulps=16, scale=lambda a: a.dy.abs().max() if a.dy.numel() else 0
)
def _many_labels(d: Draw) -> Sample:
    shape = [700, 17] if d.large else [min(size, 33) for size in d.shape(0, 2)]
    shape[-1:], reduction = [max(size, 1) for size in shape[-1:]], d.integer(0, 2)
    classes = math.prod(shape[-1:])
    target = d.indices(shape, classes).masked_fill(d.tensor(shape, 0, 1) < 0.3, -1)
    x, dy = d.tensor(shape), d.tensor([] if reduction else shape[:-1])
    marks = aten.multilabel_margin_loss_forward(x.double(), target.long(), 0)[1].to(x.dtype)
    return d.named(dy=dy, x=x, target=target, reduction=reduction, isTarget=marks)


def _batched(a: Arguments) -> tuple[Any, ...]:
    scores = a.logProbs if a.logProbs.dim() == 3 else a.logProbs[:, None]
    targets = a.targets.long() if a.targets.dim() else a.targets.long()[None]
    return scores, targets, a.inputLengths, a.targetLengths


def _ctc(a: Arguments) -> Scaled:
    """ATen does not write logAlpha beyond a sample's lengths."""
    loss, alpha = aten._ctc_loss(*_batched(a), a.blank)
    times, labels = (torch.tensor(n)[:, None, None] for n in (a.inputLengths, a.targetLengths))
    is_used = (torch.arange(alpha.shape[1])[:, None] < times) & (
        torch.arange(alpha.shape[2]) <= 2 * labels
    )
    loss = loss.reshape(a.logProbs.shape[1:-1])
    return Scaled((loss, alpha.where(is_used, -math.inf)), len(a.logProbs))


def _ctc_gradient(a: Arguments) -> Scaled:
    """ATen's own logarithms are as large as the loss."""
    loss, alpha = aten._ctc_loss(*_batched(a), a.blank)
    dy = a.dy.reshape(-1)
    dx = aten._ctc_loss_backward(dy, *_batched(a), loss, alpha, a.blank, a.zeroInfinity)
    scale = (dy.abs() * (1 + loss.nan_to_num(0, 0).abs()))[:, None]
    return Scaled(dx.reshape(a.logProbs.shape), scale)


@row("CtcLoss", terms=lambda a: len(a.logProbs))
@row("CtcLoss", oracle=_ctc, ulps=4, dtypes=lambda a: (a.logProbs.dtype, wide(a.logProbs.dtype)))
@row("CtcLossBackward", oracle=_ctc_gradient, ulps=4, dtypes=lambda a: a.logProbs.dtype)
def _alignments(d: Draw) -> Sample:
    """Some targets are empty, and some too long for their inputs."""
    times, samples, classes = (
        (65, 9, 31) if d.large else (d.size(1, 33), d.size(1, 4), d.size(2, 33))
    )
    scores = d.tensor([times, samples, classes], -3, 3).log_softmax(2)
    scores = scores[:, 0] if samples == 1 and d.flag() else scores
    lengths = [d.choice(times, d.integer(0, times)) for _ in range(samples)]
    counts = [d.integer(0, length // 2 + d.choice(0, 0, 2)) for length in lengths]
    blank = d.choice(0, classes - 1)
    shape = [samples, max(counts) + d.integer(0, 2)] if d.flag() else [sum(counts)]
    targets = d.indices(shape, classes - 1) + (blank == 0)
    unread: dict[str, Tensor] = {
        "loss": d.tensor(scores.shape[1:-1]),
        "logAlpha": d.tensor([samples, times, 2 * max(counts) + d.choice(1, 8)]),
    }
    sizes = {"inputLengths": lengths, "targetLengths": counts, "blank": blank}
    dy = d.tensor(scores.shape[1:-1])
    return d.named(
        dy=dy, logProbs=scores, targets=targets, zeroInfinity=d.flag(), **sizes, **unread
    )


_IMAGE, _PIXELS = ones(1, 3, 2, 2), torch.tensor([[[0, 1], [3, 2]]])
_NO_CLASS = r"target: expected a class from 0 to 2 .* given 3 at position \[0, 1, 0\]"
refuse("NLLLoss2d", _NO_CLASS, _IMAGE, _PIXELS)
refuse("NLLLoss2d", _NO_CLASS, _IMAGE, _PIXELS, None, 0)
refuse("NLLLoss2dBackward", _NO_CLASS, ones(), _IMAGE, _PIXELS, totalWeight=ones())
refuse("NLLLoss2d", r"target: expected shape \[1, 2, 2\]", _IMAGE, _PIXELS[0])
refuse("NLLLoss2d", "logProb: expected rank 4", ones(2, 3), _PIXELS)
_BEYOND = r"target: expected values of at least -1 and below 2, given 3 at position \[1, 0\]"
refuse("MultilabelMarginLoss", _BEYOND, ones(2, 2), _PIXELS[0])
refuse("MultilabelMarginLossBackward", _BEYOND, ones(), ones(2, 2), _PIXELS[0], 1, ones(2, 2))
refuse("MultilabelMarginLoss", "target: expected .* given -2", ones(1), torch.tensor([-2]))
_SEQUENCES = ones(4, 2, 3), _PIXELS[0], [4, 3], [2, 1]
refuse(
    "CtcLoss", r"targets: expected a class from 0 to 2, given 3 at position \[1, 0\]", *_SEQUENCES
)
refuse("CtcLoss", "inputLengths: expected values of 0 to 4", *_SEQUENCES, inputLengths=[5, 1])
refuse("CtcLoss", "targetLengths: expected a length of 2", *_SEQUENCES, targetLengths=[1])
refuse("CtcLoss", r"targets: expected shape \[2, 3\]", *_SEQUENCES, targetLengths=[3, 1])
refuse("CtcLoss", "blank: expected 0 to 2", *_SEQUENCES, 3)
