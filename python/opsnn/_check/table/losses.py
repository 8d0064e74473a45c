"""The losses, and their gradients."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn._check.draw import Draw, Sample, drawn
from opsnn._check.rows import Arguments, Scaled, gradient, ones, refuse, row
from opsnn._check.table.normalization import magnitude, parameter, wide

_X, _CLASSES = ones(2, 3), torch.tensor([0, 1])


def _target_dtype(d: Draw) -> torch.dtype:
    return d.float_dtype() if d.chance(0.2) else d.dtype


@row("MseLoss", ulps=4)
def _mse_loss(d: Draw) -> Sample:
    shape = d.shape()
    target = d.tensor(d.broadcast(shape), dtype=_target_dtype(d))
    return d.tensor(d.broadcast(shape), special="mild"), target, d.integer(0, 2)


def _logistic_scale(a: Arguments) -> Any:
    """The oracle's own formula cancels terms as large as a negative x."""
    return a.twin() + a.twin(x=-a.x.clamp(max=0), target=0 * a.target)


@row("BinaryCrossEntropyWithLogits", scale=_logistic_scale)
def _logistic_loss(d: Draw) -> Sample:
    shape, bound = d.shape(), d.choice(2, 20, 200)
    target = d.tensor(shape, 0, 1, _target_dtype(d))
    weights = [d.tensor(d.broadcast(shape), 0, 3) if d.flag() else None for _ in range(2)]
    x = d.tensor(shape, -bound, bound)
    return x, target.round() if d.flag() else target, *weights, d.integer(0, 2)


def _logistic_backward(a: Arguments) -> Scaled:
    def of(x: Tensor, target: Tensor) -> Any:
        loss, rest = torch.ops.aten.binary_cross_entropy_with_logits, (a.weight, a.posWeight)
        return gradient(lambda x: loss(x, target, *rest, a.reduction), a.dy, x)

    # With no target and a large logit, the gradient is the whole of its factor.
    return Scaled(of(a.x, a.target), 2 * of(a.x * 0 + 50, a.target * 0))


@row("MseLossBackward", ulps=4)
@row("BinaryCrossEntropyWithLogitsBackward", oracle=_logistic_backward, ulps=4)
def _elementwise_backward(d: Draw) -> Sample:
    shape, reduction, reach = d.shape(), d.integer(0, 2), d.choice(1, 4, 12)
    dy = d.tensor(d.choice([], [1][: len(shape)]) if reduction else shape)
    x, target = d.tensor(shape, -reach, reach), d.tensor(shape, 0, 1)
    weight, positive = (d.maybe(d.tensor(d.broadcast(shape), 0, 2)) for _ in range(2))
    return d.named(
        dy=dy, x=x, target=target, weight=weight, posWeight=positive, reduction=reduction
    )


_LOGISTIC = "BinaryCrossEntropyWithLogits"
refuse("MseLoss", "target: expected a shape that broadcasts with", _X, ones(2))
refuse(_LOGISTIC, r"target: expected shape \[2, 3\]", _X, ones(3))
refuse(_LOGISTIC, "weight: expected a shape that broadcasts to", ones(3), ones(3), _X)
refuse(_LOGISTIC, "posWeight: expected a shape that broadcasts to", ones(3), ones(3), None, ones(2))


def _batch(d: Draw, least_rank: int = 2) -> list[int]:
    shape = d.shape(least_rank, 2)
    return [*shape[:-1], max(shape[-1], 1)]


def _labels(d: Draw, shape: list[int]) -> dict[str, Any]:
    target, ignored = d.indices(shape[:-1], shape[-1]), d.choice(-100, -1, 0, shape[-1])
    if d.flag():
        target = target.masked_fill(d.tensor(shape[:-1], 0, 1) < 0.3, ignored)
    weight = d.maybe(parameter(d, shape[-1:], 0.1))
    return {"target": target, "weight": weight, "ignoreIndex": ignored}


# ATen's own sum of many float64 terms is no closer than 16 ulps.
@row("NLLLoss", ulps=16, dtypes=lambda a: (a.logProb.dtype, wide(a.logProb.dtype)))
@row("NLLLossBackward", ulps=4, dtypes=lambda a: a.logProb.dtype)
def _nll_loss(d: Draw) -> Sample:
    shape, reduction = _batch(d, 1), d.integer(0, 2)
    backward = {
        "dy": d.tensor([] if reduction else shape[:-1]),
        "totalWeight": d.tensor([], 0.5, 9),
    }
    scores = d.tensor(shape, -9, 0)
    return d.named(logProb=scores, reduction=reduction, **_labels(d, shape), **backward)


def _reduced(a: Arguments, rows: Tensor) -> Tensor:
    counts = a.target.long() != a.ignoreIndex
    rows = rows.where(counts, 0)
    if a.reduction == "none":
        return rows
    total = counts.sum() if a.weight is None else a.weight[a.target[counts].long()].sum()
    return (rows.sum() / (total if a.reduction == "mean" else 1)).reshape(1)


def _cross_entropy(a: Arguments) -> Scaled:
    lse = a.logits.logsumexp(1)
    options = {"ignore_index": a.ignoreIndex, "reduction": "none", "label_smoothing": a.smoothing}
    rows = F.cross_entropy(a.logits, a.target.long(), a.weight, **options)
    z_rows = a.zScale * lse**2
    results = _reduced(a, rows + z_rows), a.logits.log_softmax(1), _reduced(a, z_rows), lse
    # The sum of exponentials has a relative error, which is an absolute one of its logarithm.
    z_sizes = a.zScale * (lse.abs() + 1) ** 2
    return Scaled(results, (_reduced(a, z_sizes + 2), 1, _reduced(a, z_sizes), 1))


def _cross_entropy_grad(a: Arguments) -> Scaled:
    # Without a z-loss these two are ignored, whatever their shapes.
    dz, lse = (0 if each is None or not a.zScale else each for each in (a.dzLoss, a.lse))

    def forward(x: Tensor) -> Any:
        # Logits whose log-softmax is exactly the one that was given: the sum that normalises them
        # is pinned to 1, and keeps its derivative.
        total = x.exp().sum(1)
        rise = (total - total.detach() + 1).log()
        scores = x - rise[:, None]
        picked = F.nll_loss(scores, a.target.long(), a.weight, None, a.ignoreIndex, None, "none")
        smooth = (scores * (1 if a.weight is None else a.weight)).mean(1)
        loss = _reduced(a, (1 - a.smoothing) * picked - a.smoothing * smooth)
        z_loss = _reduced(a, a.zScale * (rise + lse) ** 2)
        return (a.dy * (loss + z_loss) + dz * z_loss).sum()

    factor = gradient(lambda rows: _reduced(a, rows), torch.ones_like(a.dy), a.logProb[:, 0])
    factor = factor * (a.dy.abs() + magnitude(dz, 0)) * (1 + 2 * a.zScale * magnitude(lse, 0))
    scale = 2 * factor[:, None] * (a.logProb.exp() + a.smoothing / a.logProb.shape[1])
    return Scaled(gradient(forward, torch.ones(()), a.logProb), scale)


def _logits_dtype(a: Arguments) -> Any:
    widened = a.dy.element_size() == 2 and a.logProb.dtype == torch.float32
    return a.dy.dtype if widened else a.logProb.dtype


def _logits(d: Draw) -> Tensor:
    centre = d.choice(0, 0, 100)
    return d.tensor(_batch(d), centre - 4, centre + 4)


def _options(d: Draw, logits: Tensor) -> dict[str, Any]:
    numbers = {"smoothing": d.choice(0, 0.1, 1), "zScale": d.choice(0, 0.01)}
    return numbers | _labels(d, list(logits.shape)) | {"reduction": d.choice("none", "mean", "sum")}


@row("CrossEntropyLoss", oracle=_cross_entropy, ulps=8)
@row("CrossEntropyLoss", dtypes=lambda a: (a.logits.dtype, wide(a.logits.dtype)) * 2)
def _cross_entropy_sample(d: Draw) -> Sample:
    logits = _logits(d)
    return drawn(d, logits=logits, **_options(d, logits))


@row("CrossEntropyLossGrad", oracle=_cross_entropy_grad, ulps=4, dtypes=_logits_dtype)
def _cross_entropy_grad_sample(d: Draw) -> Sample:
    logits = d.tensor(_batch(d), -4, 4, d.choice(d.dtype, wide(d.dtype)))
    options = _options(d, logits)
    dy, dz = (d.tensor([len(logits) if options["reduction"] == "none" else 1]) for _ in range(2))
    lse = logits.logsumexp(1) if options["zScale"] else None
    return d.named(dy=dy, logProb=logits.log_softmax(1), dzLoss=d.maybe(dz), lse=lse, **options)


def _soft_cross_entropy(a: Arguments) -> Scaled:
    loss, shares = F.cross_entropy(a.logits, a.labels, reduction="none"), a.logits.softmax(1)
    return Scaled((loss, shares - a.labels), (1, shares + a.labels))


@row("SoftmaxCrossEntropyWithLogits", oracle=_soft_cross_entropy, ulps=8)
def _soft_labels(d: Draw) -> Sample:
    return (logits := _logits(d)), d.tensor(logits.shape, -4, 4).softmax(1)


for _pattern, *_bad in [
    ("target: expected a class from 0 to 2 .* given 3 at position 1", torch.tensor([0, 3])),
    ("target: expected a class from 0 to 2 .* given -1 at position 0", torch.tensor([-1, 0])),
    (r"target: expected shape \[2\]", torch.tensor([0, 1, 2])),
    ("target: expected dtype", ones(2)),
    (r"weight: expected shape \[3\]", _CLASSES, ones(2)),
]:
    refuse("NLLLoss CrossEntropyLoss", str(_pattern), _X, *_bad)
    refuse("NLLLossBackward", str(_pattern), ones(), _X, *_bad, totalWeight=ones())
    refuse("CrossEntropyLossGrad", str(_pattern), ones(1), _X, *_bad)
refuse("NLLLoss", "logProb: expected rank 1 to 2", ones(2, 3, 1), _CLASSES)
refuse("CrossEntropyLoss", "logits: expected at least 1 class", ones(2, 0), _CLASSES)
refuse("CrossEntropyLossGrad", r"dy: expected shape \[1\]", ones(2), _X, _CLASSES)
refuse("SoftmaxCrossEntropyWithLogits", r"labels: expected shape \[2, 3\]", _X, ones(3))
