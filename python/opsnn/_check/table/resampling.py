"""Upsampling, grid sampling, pooling of volumes, and the layers that are views of a convolution."""

import math
from typing import Any

import torch
import torch.nn.functional as F

from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import Arguments, ones, refuse, row

_aten = torch.ops.aten


def _axes_of(d: Draw) -> int:
    return next(k for k in (1, 2, 3) if f"{k}d" in d.name.lower())


def _images(d: Draw, axes: int) -> list[int]:
    """[N, C, pixels...]. Channels may be fewer than a vector's lanes, or fill several vectors."""
    channels = d.choice(1, 2, 3, 8, 17, 40)
    longest = ((3000, 56, 14) if d.large else (50, 19, 6))[axes - 1]
    sizes = [d.integer(longest // 2 if d.large else 1, longest) for _ in range(axes)]
    return [d.choice(1, 1, 2, 2, 2, int(d.large)), channels, *sizes]


def _largest(x: torch.Tensor) -> torch.Tensor:
    return x.double().abs().max() if x.numel() else torch.zeros(())


def _upsampling(*names: str) -> str:
    return " ".join(f"Upsample{name}" for each in names for name in each.split())


_NEAREST = "Nearest1d Nearest2d Nearest3d NearestExact1d NearestExact2d NearestExact3d"
_SMOOTH = "Linear1d Bilinear2d Trilinear3d Bicubic2d Bilinear2dAA Bicubic2dAA"
_NEAREST_BACKWARD = _NEAREST.replace("d", "dBackward")
_SMOOTH_BACKWARD = " ".join(f"{name}Backward" for name in _SMOOTH.split()[:-1])
_SMOOTH_BACKWARD += " Bicubic2dAAGrad Bilinear2dBackwardV2"


def _nearest(a: Arguments) -> Any:
    """In the sample's own dtype, which decides how PyTorch rounds places, as the layout does."""
    if a.op.name == "UpsampleNearest2d" and a.x.ndim == 3:
        return a.twin(x=a.x[None].contiguous())[0]
    return a.twin(x=a.x.contiguous())


def _moved_by_rounding(a: Arguments) -> Any:
    """Like PyTorch we round places, each by up to an ulp of its axis's length.

    tests/python/ops/test_resampling.py holds the weights themselves to PyTorch's.
    """
    if "x" in a.values:
        return _largest(a.x) * sum(a.x.shape[2:])
    return _largest(a.dy) * (1 + _largest(a.twin(dy=torch.ones_like(a.dy)))) * sum(a.inSize[2:])


@row(_upsampling(_NEAREST, "Nearest1dV2 Nearest2dV2"), oracle=_nearest, native=True)
@row(_upsampling(_NEAREST_BACKWARD), scale="absolute", ulps=8)
@row(_upsampling(_SMOOTH, _SMOOTH_BACKWARD), scale=_moved_by_rounding, ulps=2)
def _resizing(d: Draw) -> Sample:
    axes = _axes_of(d)
    shape = _images(d, axes)
    scales = [d.choice(0.1, 0.3, 0.5, 0.6, 1.0, 1.04, 1.7, 2.0, 2.0, 3.0) for _ in range(axes)]
    scales = [min(scale, 1.7) if d.large and axes > 1 else scale for scale in scales]
    size = [max(int(n * scale), 1) for n, scale in zip(shape[2:], scales, strict=True)]
    if d.name.endswith("AA"):  # For a single column, PyTorch repeats the first row's weights.
        size[1] = max(size[1], 2)
    names = ["scales"] if axes == 1 else ["scalesD", "scalesH", "scalesW"][-axes:]
    given: dict[str, Any] = dict(zip(names, scales, strict=True)) if d.flag() else {}
    if "inSize" in [param.name for param in d.op.inputs]:
        given["dy"] = d.tensor([*shape[:2], *size])
    else:
        bounds = (0, 255) if d.dtype == torch.uint8 else (-2, 2)
        unbatched = d.name == "UpsampleNearest2d" and d.chance(0.2)
        given["x"] = d.tensor(shape[unbatched:], *bounds, special="Nearest" in d.name)
    return d.named(outSize=size, inSize=shape, alignCorners=d.chance(0.3), **given)


def _sampling_terms(a: Arguments) -> Any:
    if "dy" not in a.values:
        return _largest(a.x)
    spread = a.twin(dy=a.dy.abs(), interpolationMode=0, mask=[True, True])[0]
    slopes = _largest(a.x) * _largest(a.dy) * a.x.shape[1] * max(a.x.shape[2:])
    return _largest(spread) + _largest(a.dy), slopes


@row("GridSampler2D GridSampler3D", scale=_sampling_terms, ulps=8)
@row("GridSampler2DBackward GridSampler3DBackward", scale=_sampling_terms, ulps=16)
def _sampling(d: Draw) -> Sample:
    axes = _axes_of(d)
    shape, points = _images(d, axes), _images(d, axes)[2:]
    # Every dtype holds these, and the places that follow, so all agree on which side of a pixel's
    # centre a point lies. Many lie right on one.
    reach, steps = d.choice(1, 1.25, 3.5), d.choice(4, 64)
    grid = (d.tensor([shape[0], *points, axes], -reach, reach) * steps).round() / steps
    return d.named(
        dy=d.tensor([*shape[:2], *points]),
        x=d.tensor(shape),
        grid=grid,
        interpolationMode=d.choice(0, 0, 1, 2 * (axes == 2)),
        paddingMode=d.integer(0, 2),
        alignCorners=d.flag(),
        mask=[d.chance(0.8), d.chance(0.8)],
    )


@row("AffineGrid", scale=lambda a: 4 * _largest(a.theta), ulps=2)
def _affine_grid(d: Draw) -> Sample:
    axes = d.choice(2, 3)
    size = [d.integer(1, 3), *_images(d, axes)[1:]]
    size[-1] *= 9 if d.large else 1
    return d.tensor([size[0], axes, axes + 1]), size, d.flag()


def _unbatched(d: Draw, shape: list[int]) -> list[int]:
    return shape[1:] if d.chance(0.2) else shape


def _volume_window(d: Draw, dilates: bool) -> tuple[list[int], Any, Any, Any, Any]:
    """The shape of x, then kernel, stride, padding and dilation. No window misses the volume."""
    values = d.choice(1, 3, 3)
    kernel = [d.integer(1, 3) for _ in range(values)]
    stride = [d.integer(1, 3) for _ in range(values)] if d.chance(0.8) else []
    padding = [d.integer(0, size // 2) for size in kernel]
    dilation = [d.choice(1, 1, 2) if dilates else 1 for _ in range(values)]
    shape = _images(d, 3)
    for k in range(3):
        extent = max(kernel[k % values] - 1, dilates) * dilation[k % values] + 1
        shape[2 + k] = max(shape[2 + k], extent)
    return _unbatched(d, shape), kernel, stride, padding, dilation


def _with_ties(d: Draw, shape: list[int]) -> torch.Tensor:
    x = d.tensor(shape, special=True)
    return x.round() if d.flag() else x


def _either_width(d: Draw, indices: torch.Tensor) -> torch.Tensor:
    return indices.to(d.choice(torch.int32, torch.int64))


@row("MaxPool3dWithArgmax", ulps=0, dtypes=lambda a: (a.x.dtype, torch.int32))
@row("MaxPool3dWithArgmaxBackward", scale="absolute")
def _max_pool(d: Draw) -> Sample:
    shape, *sizes = _volume_window(d, dilates=True)
    x, window = _with_ties(d, shape), (*sizes, d.flag())
    if not d.name.endswith("Backward"):
        return x, *window
    indices = _aten.max_pool3d_with_indices(x.double(), *window)[1]
    return d.tensor(indices.shape), x, _either_width(d, indices), *window


@row("AvgPool3d AvgPool3dBackward", scale="absolute", ulps=8)
def _avg_pool(d: Draw) -> Sample:
    shape, *window, _ = _volume_window(d, dilates=False)
    x, ceil = d.tensor(shape, -9, 9, special="mild"), d.flag()
    dy = [d.tensor(_aten.avg_pool3d(x.double(), *window, ceil).shape)] * d.name.endswith("Backward")
    return *dy, x, *window, ceil, d.flag(), d.choice(0, 0, 0, 3, -2)


@row("AdaptiveAvgPool3d AdaptiveAvgPool3dBackward", scale="absolute", ulps=16)
@row("AdaptiveMaxPool2d AdaptiveMaxPool3d", ulps=0)
@row("AdaptiveMaxPool2dBackward AdaptiveMaxPool3dBackward", scale="absolute")
def _adaptive_pool(d: Draw) -> Sample:
    axes = _axes_of(d)
    shape = _unbatched(d, _images(d, axes))
    size = [d.choice(1, length, d.integer(1, length + 3)) for length in shape[-axes:]]
    x = _with_ties(d, shape) if "Max" in d.name else d.tensor(shape)
    indices = getattr(_aten, f"adaptive_max_pool{axes}d")(x.double(), size)[1]
    return d.named(x=x, outSize=size, dy=d.tensor(indices.shape), indices=_either_width(d, indices))


@row("MaxUnpool2d MaxUnpool3d", ulps=0)
def _unpool(d: Draw) -> Sample:
    axes = _axes_of(d)
    shape = _unbatched(d, _images(d, axes))
    size = [length + d.integer(0, 3) for length in shape[-axes:]]
    order = d.tensor([*shape[:-axes], math.prod(size)], dtype=torch.float64).argsort()
    indices = order[..., : math.prod(shape[-axes:])].reshape(shape)
    return d.tensor(shape, special=True), _either_width(d, indices), size


@row("Im2colBackward", scale="absolute")
def _col2im(d: Draw) -> Sample:
    kernel, dilation, stride = ([d.integer(1, 3) for _ in range(2)] for _ in range(3))
    padding, (batch, channels, *size) = [d.integer(0, 3) for _ in range(2)], _images(d, 2)
    size = [max(n, (k - 1) * step + 1) for n, k, step in zip(size, kernel, dilation, strict=True)]
    windows = _aten.im2col(torch.ones(1, 1, *size), kernel, dilation, padding, stride).shape
    x = d.tensor(_unbatched(d, [batch, min(channels, 8) * windows[1], windows[2]]))
    return x, size, kernel, dilation, padding, stride


@row("ConvTbc", scale="absolute", ulps=8)
@row("ConvTbcBackward", scale="absolute", ulps=64)
def _conv_tbc(d: Draw) -> Sample:
    taps, pad, batch = d.integer(1, 5), d.integer(0, 4), d.integer(1, 3)
    ins, outs, time = d.size(1, 33), d.size(1, 33), taps + d.integer(0, 300 if d.large else 9)
    x, w, bias = d.tensor([time, batch, ins]), d.tensor([taps, ins, outs]), d.tensor([outs])
    dy = d.tensor([time + 2 * pad - taps + 1, batch, outs])
    return d.named(dy=dy, x=x, w=w, bias=bias, pad=pad)


def _depthwise(a: Arguments) -> Any:
    return F.conv2d(a.x, a.w, a.bias, a.stride, a.padding, a.dilation, a.x.shape[1])


@row("ConvDepthwise2d", oracle=_depthwise, scale="absolute", ulps=8)
def _conv_depthwise(d: Draw) -> Sample:
    kernel, dilation, stride = ([d.integer(1, most) for _ in range(2)] for most in (3, 2, 2))
    batch, channels, *size = _images(d, 2)
    x, outs = d.tensor([batch, channels, *(max(n, 5) for n in size)]), channels * d.integer(1, 2)
    bias = d.maybe(d.tensor([outs]))
    return x, d.tensor([outs, 1, *kernel]), kernel, bias, stride, [d.integer(0, 2)] * 2, dilation


@row("ChannelShuffle", native=True)
def _channel_shuffle(d: Draw) -> Sample:
    groups, shape = d.integer(1, 4), _images(d, d.integer(1, 3))
    shape[1] = groups * min(shape[1], 17)
    return d.tensor(shape, special=True), groups


_X, _V, _GRID = ones(1, 4, 5, 5), ones(1, 2, 4, 4, 4), ones(1, 3, 3, 2)
_RESIZERS = _upsampling("Nearest2d Nearest2dV2 NearestExact2d Bilinear2d Bicubic2d Bicubic2dAA")
refuse(_RESIZERS, "outSize: expected values of 1 to", _X, [2, 0])
refuse(_RESIZERS, "outSize: expected a length of 2, given 3", _X, [2, 2, 2])
refuse(_RESIZERS, "x: expected 1 to .* pixels along an axis, given 0", ones(1, 1, 0, 4), 2)
refuse("UpsampleBilinear2d", "out: expected dtype uint8", _X.byte(), 5, out=_X)
refuse("UpsampleBilinear2dBackward", "dy: expected shape .1, 4, 6, 6.", _X, 6, [1, 4, 3, 3])
refuse("UpsampleBilinear2dBackward", "inSize: expected a length of 4", _X, 5, [3, 3])
refuse("GridSampler2D", "grid: expected shape .1, 3, 3, 2.", _X, ones(2, 3, 3, 3))
refuse("GridSampler2D", "paddingMode: expected 0 to 2, given 3", _X, _GRID, 0, 3)
refuse("GridSampler2D", "x: expected images of at least one pixel", ones(1, 1, 0, 2), _GRID)
refuse("GridSampler3D", "interpolationMode: expected 0 to 1", _V, ones(1, 1, 1, 1, 3), 2)
refuse("AffineGrid", "theta: expected shape .2, 3, 4.", ones(2, 2, 3), [2, 1, 3, 3, 3])
refuse("MaxPool3dWithArgmax AvgPool3d", "kernel: expected a length of 3, given 2", _V, [2, 2])
refuse("MaxPool3dWithArgmax AvgPool3d", "padding: expected at most half", _V, 3, 1, 2)
refuse("AdaptiveAvgPool3d AdaptiveMaxPool3d", "x: expected a depth", ones(1, 0, 2, 2), 2)
_STRAY = torch.zeros(_V.shape, dtype=torch.int64)
_STRAY[0, 1, 2, 0, 3] = 64
_AT_STRAY = "indices: expected .* below 64, given 64 at position .0, 1, 2, 0, 3."
refuse("MaxUnpool3d", _AT_STRAY, _V, _STRAY, 4)
refuse("AdaptiveMaxPool3dBackward", _AT_STRAY, _V, _V, _STRAY)
refuse("MaxPool3dWithArgmaxBackward", _AT_STRAY, _V, _V, _STRAY, 1)
refuse("MaxUnpool2d", "indices: expected .* given -1 at position", _X, -_X.int(), 9)
refuse("Im2colBackward", "x: expected shape .1, 4, 9., given .1, 5, 8.", ones(1, 5, 8), 4, 2)
refuse("ConvTbc", "w: expected shape .2, 4, 3.", ones(5, 1, 4), ones(2, 2, 3), ones(3))
refuse("ConvDepthwise2d", "w: expected shape .8, 1, 3, 3.", _X, ones(8, 2, 3, 3), 3)
refuse("ChannelShuffle", "groups: expected a divisor of the 4 channels, given 3", _X, 3)
