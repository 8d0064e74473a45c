"""The stages of a batch norm over several devices, which ATen lacks on a CPU; and Renorm."""

from typing import Any

import torch
from torch import Tensor

from opsnn._check.draw import Draw, Sample, drawn
from opsnn._check.rows import ROWS, Arguments, Scaled, ones, refuse, row
from opsnn._check.table.normalization import magnitude, parameter, wide

ROWS["FastLayerNorm"].update(ROWS["LayerNorm"])


def _over_batch(x: Tensor) -> Tensor:
    return x.sum([0, *range(2, x.dim())])


def _along(values: Any, x: Tensor) -> Any:
    return 1 if values is None else values.reshape(x.shape[1], *[1] * (x.dim() - 2))


def _statistics(a: Arguments) -> Scaled:
    count = _over_batch(torch.ones_like(a.x))
    mean = _over_batch(a.x) / count.clamp(min=1)
    variance = _over_batch((a.x - _along(mean, a.x)) ** 2) / count
    rstd = (variance + a.eps).rsqrt().where(variance + a.eps != 0, 0)
    # Float64 has no wider type to hold its mean in.
    conditioning = 1 + mean.abs() * rstd * (a.x != a.x.float()).any()
    return Scaled((mean, rstd), (variance.sqrt(), rstd * conditioning))


def _normalised(a: Arguments) -> Scaled:
    term = (a.x - _along(a.mean, a.x)) * _along(a.invstd, a.x) * _along(a.weight, a.x)
    bias = 0 if a.bias is None else _along(a.bias, a.x)
    return Scaled(term + bias, term.abs() + abs(bias))


def _sums_backward(a: Arguments) -> Scaled:
    def of(dy: Tensor, centred: Tensor) -> tuple[Tensor, ...]:
        total, dot = _over_batch(dy), _over_batch(dy * centred)
        return total, dot, dot * a.invstd, total

    centred = a.x - _along(a.mean, a.x)
    return Scaled(of(a.dy, centred), of(a.dy.abs(), centred.abs()))


def _elements_backward(a: Arguments) -> Scaled:
    count, centred = a.counts.sum(), a.x - _along(a.mean, a.x)
    offset, slope = _along(a.sumDy / count, a.x), _along(a.invstd**2 * a.sumDyXmu / count, a.x)
    gain = _along(a.invstd, a.x) * _along(a.weight, a.x)
    scale = (a.dy.abs() + offset.abs() + (centred * slope).abs()) * gain
    return Scaled((a.dy - offset - centred * slope) * gain, scale)


def _counts(d: Draw, devices: int) -> Tensor:
    counts = d.tensor([devices], 0, 99, torch.int32)
    counts[0] += 2
    return counts.to(d.choice(torch.int32, torch.int64, wide(d.dtype)))


@row("BatchNormStats", oracle=_statistics)
@row("BatchNormReduce", oracle=lambda a: (_over_batch(a.x), _over_batch(a.x**2)), scale="absolute")
@row("BatchNormReduceBackward", oracle=_sums_backward)
@row(
    "BatchNormStats BatchNormReduce BatchNormReduceBackward",
    ulps=4,
    dtypes=lambda a: wide(a.x.dtype),
)
@row("BatchNormElemt", oracle=_normalised)
@row("BatchNormElemtBackward", oracle=_elements_backward)
@row("BatchNormElemt BatchNormElemtBackward", ulps=4, dtypes=lambda a: a.x.dtype)
def _one_device(d: Draw) -> Sample:
    shape, centre = d.shape(2), d.choice(0, 0, 3, -50)
    channels = {name: parameter(d, shape[1:2]) for name in ("sumDy", "sumDyXmu")}
    channels |= {name: d.maybe(parameter(d, shape[1:2])) for name in ("weight", "bias")}  # type: ignore[misc]
    flags = {name: d.chance(0.7) for name in ("inputG", "weightG", "biasG")}
    return d.named(
        x=d.tensor(shape, centre - 2, centre + 2),
        dy=d.tensor(shape),
        mean=parameter(d, shape[1:2]) + centre,
        invstd=parameter(d, shape[1:2], 0.1),
        eps=d.choice(1e-5, 0.1),
        counts=_counts(d, d.size(1, 8)),
        **channels,
        **flags,
    )


def _gathered(a: Arguments) -> Scaled:
    counts = a.counts.double().reshape(-1, 1)
    total = counts.sum()
    if a.op.name == "SyncBatchNormGatherStats":
        mean, size = a.sum.sum(0) / total, a.sum.abs().sum(0) / total
        variance = (a.squareSum.sum(0) / total - mean**2).clamp(min=0)
    else:
        means, variances = (
            a.mean.where(counts != 0, 0),
            (a.invstd**-2 - a.eps).where(counts != 0, 0),
        )
        mean, size = (counts * means).sum(0) / total, (counts * means.abs()).sum(0) / total
        variance = (counts * (variances + (means - mean) ** 2)).sum(0) / total
    pairs = (a.runningMean, mean), (a.runningVar, variance * total / (total - 1))
    running = [None if old is None else old.lerp(new, a.momentum) for old, new in pairs]
    scales = size + magnitude(a.runningMean, 0), variance + magnitude(a.runningVar, 0), size, 0
    return Scaled((*running, mean, (variance + a.eps).rsqrt()), scales)


def _gathered_dtypes(a: Arguments) -> Any:
    running = [None if each is None else each.dtype for each in (a.runningMean, a.runningVar)]
    parts = a.sum if "sum" in a.values else a.mean
    return *running, wide(parts.dtype), wide(parts.dtype)


@row("BatchNormGatherStatsWithCounts SyncBatchNormGatherStats", oracle=_gathered, ulps=8)
@row("BatchNormGatherStatsWithCounts SyncBatchNormGatherStats", dtypes=_gathered_dtypes)
def _all_devices(d: Draw) -> Sample:
    shape = [d.size(1, 8), d.size()]
    counts, means, invstds = _counts(d, shape[0]), d.tensor(shape, -1, 1), d.tensor(shape, 0.5, 2)
    running: list[Any] = [parameter(d, shape[1:], 0) for _ in range(2)]
    running = running if d.name.startswith("Sync") else [d.maybe(each) for each in running]
    return d.named(
        x=d.tensor([2, shape[1]]),
        mean=means,
        invstd=invstds * (counts[:, None] != 0),
        sum=(means * counts[:, None]).to(d.dtype),
        squareSum=((means**2 + invstds) * counts[:, None]).to(d.dtype),
        runningMean=running[0],
        runningVar=running[1],
        momentum=d.choice(0.0, 0.125, 1.0),
        eps=2.0**-16,
        counts=counts,
    )


# The root of an order below 1 magnifies the error of the sum.
@row("Renorm", ulps=8, scale=lambda a: a.twin() / min(a.p, 1))
def _slices(d: Draw) -> Sample:
    x = d.tensor(d.shape(2))
    limit = d.choice(0, 0.7, 3.3, 40.1)
    return drawn(d, x=x, p=d.choice(1, 2, 2, 0.5, 3, torch.inf), maxnorm=limit)


_X, _C = ones(2, 3), ones(3)
refuse("BatchNormStats BatchNormReduce", "x: expected rank", _C)
refuse("Renorm InplaceRenorm", "x: expected rank", _C, 2, 0, 1)
refuse("BatchNormElemt", r"invstd: expected shape \[3\]", _X, None, None, _C, ones(2))
refuse("BatchNormReduceBackward", r"dy: expected shape \[2, 3\]", _C, _X, _C, _C)
refuse("BatchNormElemtBackward", r"sumDy: expected shape \[3\]", _X, _X, _C, _C, None, _X, _C, _C)
refuse("BatchNormGatherStatsWithCounts", r"counts: expected shape \[2\]", _X, _X, _X, counts=_C)
refuse("SyncBatchNormGatherStats", r"runningVar: expected shape \[3\]", _X, _X, ones(2), _C, _X)
