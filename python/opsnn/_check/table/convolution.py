"""Convolution, pooling and the other operators on windows."""

import math
from typing import Any

import torch
import torch.nn.functional as F

from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import Arguments, gradient, ones, refuse, row

_aten = torch.ops.aten


def _winograd_geometry(d: Draw) -> tuple[list[int], list[int], int, Sample]:
    transposed, groups = d.chance(0.3), d.choice(1, 1, 2)
    ins, outs = d.integer(30, 66), d.integer(30, 66)
    x = [d.integer(1, 2), groups * ins, d.integer(15, 22), d.integer(15, 22)]
    channels = [groups * ins, outs] if transposed else [groups * outs, ins]
    padding = [d.integer(0, 2), d.integer(0, 2)]
    return x, [*channels, 3, 3], groups * outs, ([1], padding, [1], transposed, [0], groups)


def _winograd_error(name: str, exact: torch.Tensor, direct: torch.Tensor) -> torch.Tensor:
    """That of docs/precision.md: for each sample, or for the whole of a weight gradient."""
    axes = list(range(name != "dw", exact.dim()))
    return torch.fmax(1e-5 * exact.abs(), direct).amax(axes, keepdim=True)


row("Convolution ConvolutionBackward", methods={"conv_winograd": _winograd_error})


def _geometry(d: Draw) -> tuple[list[int], list[int], int, Sample]:
    """The shapes of x and w, the output's channels, and the arguments from stride to groups."""
    if d.large and d.chance(0.3):
        return _winograd_geometry(d)
    axes = d.choice(1, 2, 2, 2, 3)
    transposed = d.chance(0.3)
    groups = d.choice(1, 1, 1, 2, 3, d.size(4, 65))
    ins, outs = (d.size(1, 65 if groups < 4 else 3) for _ in range(2))
    if d.large:
        ins = min(ins, 8)
    longest = ((600, 40, 10) if d.large else (40, 9, 4))[axes - 1]
    sizes, kernel, stride, padding, dilation, extra = ([0] * axes for _ in range(6))
    for k in range(axes):
        kernel[k] = d.integer(1, 5 - axes + (axes == 3))
        stride[k], dilation[k] = d.choice(1, 1, 2, 3), d.choice(1, 1, 2, 3)
        padding[k] = d.choice(0, kernel[k] // 2, d.integer(0, 4))
        extent = (kernel[k] - 1) * dilation[k] + 1
        sizes[k] = d.integer(longest // 2 if d.large else 1, longest)
        if transposed:
            extra[k] = d.integer(0, max(stride[k], dilation[k]) - 1)
            padding[k] = min(padding[k], ((sizes[k] - 1) * stride[k] + extent - 1) // 2)
        else:
            sizes[k] = max(sizes[k], extent - 2 * padding[k])
    batch = d.integer(1, 3) if d.large or d.chance(0.95) else 0
    channels = [groups * ins, outs] if transposed else [groups * outs, ins]
    settings = (stride, padding, dilation, transposed, extra, groups)
    return [batch, groups * ins, *sizes], [*channels, *kernel], groups * outs, settings


@row("Convolution", scale="absolute", ulps=8)
def _convolution(d: Draw) -> Sample:
    x, w, channels, settings = _geometry(d)
    return d.tensor(x), d.tensor(w), d.maybe(d.tensor([channels])), *settings


# Repeated values make the roundings of a long sum lean one way.
@row("ConvolutionBackward", scale="absolute", ulps=64)
# Without the sizes, ATen aborts on an empty batch.
@row("ConvolutionBackward", oracle=lambda a: a.twin(biasSizes=[a.dy.shape[1]]))
def _convolution_backward(d: Draw) -> Sample:
    x, w, channels, settings = _geometry(d)
    dy = _aten.convolution(
        torch.empty(x, device="meta"), torch.empty(w, device="meta"), None, *settings
    )
    mask = [d.chance(0.8) for _ in range(3)]
    sizes = d.maybe([channels]) if x[0] else [channels]
    return d.tensor(dy.shape), d.tensor(x), d.tensor(w), sizes, *settings, mask


def _image_shape(d: Draw, least: tuple[int, int] = (1, 1)) -> list[int]:
    channels = d.size(1, 65 if d.large else 129)
    longest = 70 if d.large else 11
    sizes = [max(d.integer(longest // 2 if d.large else 1, longest), low) for low in least]
    return [*([d.choice(1, 2, 3, int(d.large))] if d.chance(0.8) else []), channels, *sizes]


def _window(d: Draw, dilates: bool) -> tuple[list[int], Any, Any, Any, Any]:
    """The shape of x, then kernel, stride, padding and dilation. No window misses the image."""
    values = d.choice(1, 2, 2)
    kernel = [d.integer(1, 4) for _ in range(values)]
    stride = [d.integer(1, 3) for _ in range(values)] if d.chance(0.8) else []
    padding = [d.integer(0, size // 2) for size in kernel]
    dilation = [d.choice(1, 1, 2, 3) if dilates else 1 for _ in range(values)]
    least = [max((kernel[k] - 1) * dilation[k] + 1 - 2 * padding[k], dilation[k]) for k in (0, -1)]
    return _image_shape(d, (least[0], least[1])), kernel, stride, padding, dilation


def _mask_of(x: torch.Tensor, kernel: list[int], out: torch.Tensor) -> torch.Tensor:
    columns = 32 * (math.ceil(out.shape[-2] * out.shape[-1] / 16) + 1)
    return torch.zeros(*x.shape[:-2], kernel[0] * kernel[-1], columns, dtype=torch.int8)


def _maxima(a: Arguments, x: torch.Tensor) -> torch.Tensor:
    return F.max_pool2d(x, a.kernel, a.stride, a.padding, a.dilation, a.ceil)


def _max_with_mask(a: Arguments) -> Any:
    return (out := _maxima(a, a.x)), _mask_of(a.x, a.kernel, out)


def _max_gradient(a: Arguments, dy: torch.Tensor) -> Any:
    return gradient(lambda x: _maxima(a, x), dy, a.x)


@row("MaxPool", ulps=0)
@row("MaxPool2dWithIndices", ulps=0, dtypes=lambda a: (a.x.dtype, torch.int32))
@row("MaxPool2dWithMask", oracle=_max_with_mask, ulps=0)
@row("MaxPool2dWithIndicesBackward", scale="absolute")
@row("MaxPool2dWithMaskBackward", oracle=lambda a: _max_gradient(a, a.dy))
@row("MaxPool2dWithMaskBackward", scale=lambda a: _max_gradient(a, a.dy.abs()))
def _max_pool(d: Draw) -> Sample:
    shape, kernel, stride, padding, dilation = _window(d, dilates=True)
    x, window = d.tensor(shape, special=True), (kernel, stride, padding, dilation, d.flag())
    x = x.round() if d.flag() else x
    if d.name == "MaxPool":
        return x, kernel, stride, 0, padding * 4 if len(padding) == 1 else padding, *window[3:]
    if not d.name.endswith("Backward"):
        return x, *window
    indices = _aten.max_pool2d_with_indices(x.double(), *window)[1]
    indices = indices.to(d.choice(torch.int32, torch.int64))
    saved = _mask_of(x, kernel, indices) if "Mask" in d.name else indices
    return d.tensor(indices.shape), x, saved, *window


@row("AvgPool2d AvgPool2dBackward", scale="absolute")
def _avg_pool(d: Draw) -> Sample:
    shape, *window, _ = _window(d, dilates=False)
    x, ceil = d.tensor(shape), d.flag()
    dy = [d.tensor(_aten.avg_pool2d(x.double(), *window, ceil).shape)] * d.name.endswith("Backward")
    return *dy, x, *window, ceil, d.flag(), d.choice(0, 0, 0, 3, -2)


@row("AdaptiveAvgPool2d", scale="absolute", ulps=16)
@row("AdaptiveAvgPool2dBackward", scale="absolute")
def _resizing(d: Draw) -> Sample:
    shape = _image_shape(d)
    size = [d.choice(1, length, 2 * length, d.integer(1, 2 * length)) for length in shape[-2:]]
    size = [1, 1] if d.chance(0.2) else size
    return d.named(x=d.tensor(shape), outSize=size, dy=d.tensor([*shape[:-2], *size]))


@row("Im2col", ulps=0)
def _im2col(d: Draw) -> Sample:
    shape, kernel, stride, padding, dilation = _window(d, dilates=True)
    padding = [amount + d.choice(0, 0, 3) for amount in padding]
    return d.tensor(shape, special=True), kernel, dilation, padding, stride or [1]


_X, _W, _POOLED = ones(1, 4, 5, 5), ones(6, 4, 3, 3), ones(1, 4, 2, 2)
refuse("Convolution", "x: expected rank 3 to 5, given shape .5, 5.", ones(5, 5), _W)
refuse("Convolution", "w: expected dtype int64, given float32", _X.long(), _W)
refuse("Convolution", "w: expected rank 4", _X, ones(6, 4, 3))
refuse("Convolution", "w: expected 4 input channels on axis 1.*.6, 3, 3, 3.", _X, ones(6, 3, 3, 3))
refuse("Convolution", "w: expected 4 input channels on axis 0", _X, _W, transposed=True)
refuse("Convolution", "x: expected channels divisible by 3 groups, given 4", _X, _W, groups=3)
refuse("Convolution", "w: expected channels divisible by 4 groups, given 6", _X, _W, groups=4)
refuse("Convolution", "groups: expected 1 to .*, given 0", _X, _W, groups=0)
refuse("Convolution", "stride: expected values of 1 to .*, given .1, 0.", _X, _W, stride=[1, 0])
refuse("Convolution", "stride: expected a length of 2, given 3", _X, _W, stride=[1, 1, 1])
refuse("Convolution", "padding: expected values of 0 to", _X, _W, padding=-1)
refuse("Convolution", "dilation: expected values of 1 to", _X, _W, dilation=2**62)
refuse("Convolution", "padded input, which is 5 along axis 2, given 7", _X, _W, dilation=3)
refuse("Convolution", "w: expected kernel sizes of at least 1", _X, ones(6, 4, 0, 3))
refuse("Convolution", "bias: expected shape .6., given .4.", _X, _W, ones(4))
refuse("Convolution", "out: expected shape .1, 6, 3, 3.", _X, _W, out=ones(1, 6, 5, 5))
refuse("Convolution", "outputPadding: expected", _X, ones(4, 2, 3, 3), None, 2, 0, 1, True, 2)
refuse("Convolution", "padding: expected less than half", _X, ones(4, 2, 3, 3), None, 1, 4, 1, True)
_GRADIENTS = ones(1, 6, 3, 3), _X, _W, None, 1, 0, 1, False, 0, 1, [True] * 3
refuse("ConvolutionBackward", "dy: expected shape .1, 6, 3, 3.", *_GRADIENTS, dy=_X)
refuse("ConvolutionBackward", "mask: expected a length of 3", *_GRADIENTS, mask=[True])
refuse("ConvolutionBackward", "biasSizes: expected .* 6", *_GRADIENTS, biasSizes=[5])
_POOLS = "MaxPool MaxPool2dWithIndices MaxPool2dWithMask AvgPool2d"
refuse(_POOLS, "x: expected rank 3 to 4", ones(5, 5), 2)
refuse(_POOLS, "kernel: expected values of 1 to .*, given .0.", _X, 0)
refuse(_POOLS, "kernel: expected a length of 1 to 2, given 3", _X, [2, 2, 2])
refuse(_POOLS, "stride: expected values of 1 to .*, given .0.", _X, 2, 0)
refuse(_POOLS, "padded input, which is 5 along axis 3, given 6", _X, [2, 6])
_PADDED = "MaxPool2dWithIndices AvgPool2d"
refuse(_PADDED, "padding: expected at most half of the kernel's 3, given 2", _X, 3, 1, 2)
refuse(_PADDED, "x: expected a height and a width of at least 1", ones(1, 1, 0, 4), 2, 1, 1)
refuse("MaxPool", "autoPad: expected 0, given 1", _X, 2, 2, 1)
refuse("MaxPool", "pads: expected .* 4 that are equal", _X, 2, 2, 0, [0, 1, 0, 1])
_UNPOOL = "MaxPool2dWithIndicesBackward"
refuse(
    _UNPOOL,
    "indices: expected .* below 25, given 25 at .*0, 0, 0, 0",
    _POOLED,
    _X,
    _POOLED.int() * 25,
    2,
)
refuse(_UNPOOL, "indices: expected .* least 0 .*, given -1", _POOLED, _X, -_POOLED.long(), 2)
refuse(_UNPOOL, "indices: expected shape .1, 4, 2, 2.", _POOLED, _X, _X.int(), 2)
refuse(_UNPOOL, "dy: expected shape .1, 4, 2, 2.", _X, _X, _POOLED.int(), 2)
refuse(
    "MaxPool2dWithMaskBackward", "indices: expected shape .1, 4, 4, 64.", _POOLED, _X, _X.char(), 2
)
refuse("AvgPool2dBackward", "dy: expected shape .1, 4, 2, 2.", _X, _X, 2)
refuse("AdaptiveAvgPool2d", "outSize: expected values of 0 to", _X, [2, -1])
refuse("AdaptiveAvgPool2d", "x: expected a height and a width of at least 1", ones(1, 1, 0, 4), 2)
refuse("AdaptiveAvgPool2dBackward", "dy: expected shape .1, 4, 2, 2.", ones(1, 3, 2, 2), _X)
refuse("AdaptiveAvgPool2dBackward", "dy: expected rank 4", ones(2), _X)
refuse("Im2col", "padded input, which is 5 along axis 2, given 7", _X, 3, 3)
refuse("Im2col", "stride: expected values of 1 to", _X, 3, 1, 0, 0)
