"""ROIAlign against the same samples by grid_sample, and their means by avg_pool2d."""

import functools
from typing import Any

import torch
import torch.nn.functional as F

from opsnn import ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import FP32, benchmark, randn

_BINS, _SAMPLES = 7, 2


def _boxes(name: str, case: Any, dtype: torch.dtype) -> Race:
    count, channels, size = case
    x = randn((1, channels, size, size), dtype)
    starts, lengths = torch.rand(2, count, 2) * (size / 2 - 2) + 1
    rois = torch.cat([torch.zeros(count, 1), starts, starts + lengths], 1)

    def composed(images: torch.Tensor) -> Any:
        shares = (torch.arange(_BINS * _SAMPLES) + 0.5) / (_BINS * _SAMPLES)
        places = (starts[..., None] + lengths[..., None] * shares) * (2 / (size - 1)) - 1
        grid = torch.stack(torch.broadcast_tensors(places[:, 0, None], places[:, 1, :, None]), 3)
        sampled = F.grid_sample(images, grid.flatten(0, 1)[None], align_corners=True)
        return F.avg_pool2d(sampled, _SAMPLES)[0].unflatten(1, (count, _BINS)).transpose(0, 1)

    if name == "ROIAlign":
        ours = functools.partial(ops.ROIAlign, x, rois, 1.0, _BINS, _BINS, _SAMPLES, 0)
        return Race(ours, {"torch": lambda: composed(x)})
    y, dy = composed(x.requires_grad_()), randn((count, channels, _BINS, _BINS), dtype)
    ours = functools.partial(
        ops.ROIAlignBackward, dy, rois, x.shape, _BINS, _BINS, 1.0, _SAMPLES, 0
    )
    return Race(ours, {"autograd": lambda: torch.autograd.grad(y, x, dy, retain_graph=True)[0]})


for _name in ("ROIAlign", "ROIAlignBackward"):
    _CASES = {"128 boxes of 256x50x50": (128, 256, 50)}
    benchmark(_name, 1, _CASES, functools.partial(_boxes, _name), FP32)
