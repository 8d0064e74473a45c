"""ROIAlign, as a matrix of weights for the rows of each box and one for its columns."""

import math
from typing import Any

import torch
from torch import Tensor

from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import Arguments, Scaled, ones, refuse, row


def _weights(a: Arguments, ends: Tensor, bins: int, pixels: int) -> Any:
    """[boxes, bins, pixels], from the two coordinates of each box along an axis."""
    shift = 0.5 * (a.roiEndMode == 3)
    start = ends[:, 0] * a.spatialScale - shift
    length = (ends[:, 1] + (a.roiEndMode == 1)) * a.spatialScale - shift - start
    size = ((length if shift else length.clamp(min=1)) / bins).view(-1, 1, 1)
    count = torch.full_like(size, a.sampleNum) if a.sampleNum > 0 else size.ceil()
    k = torch.arange(max([1, *count.flatten().long().tolist()]))
    step = size / count.clamp(min=1)
    places = start.view(-1, 1, 1) + torch.arange(bins)[:, None] * size + (k + 0.5) * step
    share = ((k < count) & (places >= -1) & (places <= pixels)) / count.clamp(min=1)
    distances = places.clamp(0, pixels - 1)[..., None] - torch.arange(pixels)
    return (share[..., None] * (1 - distances.abs()).clamp(min=0)).sum(2)


def _both(a: Arguments, bins: Any, pixels: Any) -> tuple[Tensor, Tensor]:
    return (
        _weights(a, a.rois[:, 2::2], bins[2], pixels[2]),
        _weights(a, a.rois[:, 1::2], bins[3], pixels[3]),
    )


def _aligned(a: Arguments) -> Scaled:
    rows, columns = _both(a, (0, 0, a.pooledHeight, a.pooledWidth), a.x.shape)
    images = a.x[a.rois[:, 0].long()]
    return Scaled(*(rows[:, None] @ x @ columns[:, None].mT for x in (images, images.abs())))


def _spread(a: Arguments) -> Scaled:
    rows, columns = _both(a, a.dy.shape, a.shape)
    terms = (rows[:, None].mT @ dy @ columns[:, None] for dy in (a.dy, a.dy.abs()))
    return Scaled(*(torch.zeros(a.shape).index_add(0, a.rois[:, 0].long(), x) for x in terms))


@row("ROIAlign", oracle=_aligned, ulps=16, dtypes=lambda a: a.x.dtype)
@row("ROIAlignBackward", oracle=_spread, ulps=16, dtypes=lambda a: a.dy.dtype)
def _boxes(d: Draw) -> Sample:
    shape = [d.size(1, 3), 70 if d.large else d.size(1, 17), d.size(1, 17), d.size(1, 17)]
    count, bins = 20 if d.large else d.integer(0, 4), [d.size(1, 5), d.size(1, 5)]
    scale = d.choice(1.0, 0.25)
    corners = d.tensor([count, 4], -3 / scale, (max(shape[2:]) + 3) / scale)
    rois = torch.cat([d.indices([count, 1], shape[0]).to(d.dtype), corners], 1)
    given = {"x": d.tensor(shape), "dy": d.tensor([count, shape[1], *bins]), "shape": shape}
    options = {"sampleNum": d.choice(-1, 0, 1, 2, 3), "roiEndMode": d.choice(0, 1, 3)}
    sizes = {"pooledHeight": bins[0], "pooledWidth": bins[1]}
    return d.named(**given, **options, **sizes, rois=rois, spatialScale=scale)


_X, _BOX = ones(2, 1, 3, 3), torch.tensor([[1.0, 0, 0, 2, 2]])
refuse("ROIAlign", r"rois: expected shape \[1, 5\]", _X, ones(1, 4))
refuse("ROIAlign", r"rois: expected the number of one of 2 images, given 2", _X, 2 * _BOX)
refuse("ROIAlign", "rois: expected finite", _X, torch.tensor([[0, 0, 0, 1, math.inf]]))
refuse("ROIAlign", "roiEndMode: expected 0, 1 or 3", _X, _BOX, roiEndMode=2)
refuse("ROIAlignBackward", r"dy: expected shape \[1, 1, 1, 1\]", _X, _BOX, [2, 1, 3, 3])
