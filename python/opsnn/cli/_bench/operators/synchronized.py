"""The stages of a batch norm over several devices, against the nearest that torch has on a CPU."""

import functools
from typing import Any

import torch

from opsnn import ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import FP32, benchmark, race, randn

aten = torch.ops.aten

_EPS = 2.0**-16
_IMAGES = {
    "16x64x32x32 NCHW": torch.contiguous_format,
    "16x64x32x32 NHWC": torch.channels_last,
}


def _one_device(name: str, layout: torch.memory_format, dtype: torch.dtype) -> Race:
    x, dy = (randn((16, 64, 32, 32), dtype).to(memory_format=layout) for _ in range(2))
    weight, bias, function = randn([64]), randn([64]), getattr(ops, name)
    mean, invstd = ops.BatchNormStats(x, _EPS)
    variance, axes = invstd**-2 - _EPS, (0, 2, 3)
    backward = functools.partial(
        aten.native_batch_norm_backward, dy, x, weight, None, None, mean, invstd, True, _EPS
    )
    sums = ops.BatchNormReduceBackward(dy, x, mean, invstd)[:2]
    count = torch.tensor([x.numel() // 64], dtype=torch.int32)
    sides: dict[str, Any] = {
        "BatchNormStats": (
            lambda: function(x, _EPS)[0],
            lambda: torch.batch_norm_update_stats(x, mean * 0, variance * 0, 0.1)[0],
        ),
        "BatchNormReduce": (
            lambda: function(x),
            lambda: (x.sum(axes, dtype=torch.float32), x.square().sum(axes, dtype=torch.float32)),
        ),
        "BatchNormElemt": (
            lambda: function(x, weight, bias, mean, invstd, out=torch.empty_like(x)),
            lambda: torch.native_batch_norm(x, weight, bias, mean, variance, False, 0, _EPS)[0],
        ),
        "BatchNormReduceBackward": (
            lambda: function(dy, x, mean, invstd)[2:],
            lambda: backward([False, True, True])[1:],
        ),
        # Torch's also takes the sums, which ours is given.
        "BatchNormElemtBackward": (
            lambda: function(dy, x, mean, invstd, weight, *sums, count, dx=torch.empty_like(x)),
            lambda: backward([True, False, False])[0],
        ),
    }
    return Race(sides[name][0], {"torch": sides[name][1]})


for _name in ("Stats", "Reduce", "Elemt", "ReduceBackward", "ElemtBackward"):
    benchmark(f"BatchNorm{_name}", 1, _IMAGES, functools.partial(_one_device, f"BatchNorm{_name}"))


def _all_devices(name: str, shape: Any, dtype: torch.dtype) -> Race:
    first, second = randn(shape, dtype), torch.rand(shape, dtype=dtype) + 1
    counts, total = torch.full(shape[:1], 4.0), 4.0 * shape[0]
    ours, theirs = (torch.ones(2, shape[1]).unbind() for _ in range(2))

    def peer() -> Any:
        if name.startswith("Sync"):
            mean = first.sum(0) / counts.sum()
            variance = second.sum(0) / counts.sum() - mean * mean
        else:
            shares = counts / counts.sum()
            mean = shares @ first
            variance = shares @ (second**-2 - _EPS + (first - mean).square())
        theirs[0].lerp_(mean, 0.125)
        theirs[1].lerp_(variance * (total / (total - 1)), 0.125)
        return mean, (variance + _EPS).rsqrt()

    arguments: Any = first, first, second, *ours, 0.125, _EPS, counts
    if name.startswith("Sync"):
        arguments = first, second, counts, *ours, 0.125, _EPS
    return Race(functools.partial(getattr(ops, name), *arguments), {"torch": peer})


for _name in ("BatchNormGatherStatsWithCounts", "SyncBatchNormGatherStats"):
    benchmark(_name, 1, [(8, 512)], functools.partial(_all_devices, _name), FP32)


def _fast_layer_norm(shape: Any, dtype: torch.dtype) -> Race:
    affine = randn(shape[1:], dtype), randn(shape[1:], dtype)
    return race("FastLayerNorm", randn(shape, dtype), [shape[1]], *affine, compared=1)


benchmark("FastLayerNorm", 1, [(1365, 768)], _fast_layer_norm)
for _name in ("Renorm", "InplaceRenorm"):
    benchmark(_name, 1, {f"1024x1024 dim {dim}": ((1024, 1024), 2, dim, 32) for dim in (0, 1)})
