"""Convolution, pooling and the other operators on windows."""

import math
from typing import Any

import torch
import torch.nn.functional as F

from opsnn._table import Draw, Sample, case, gradient, ones, refuse

_IMAGES, _FILTERS, _POOLED = ones(1, 4, 5, 5), ones(6, 4, 3, 3), ones(1, 4, 2, 2)
_ALL = [True, True, True]


def _geometry(d: Draw) -> tuple[list[int], list[int], int, Sample]:
    """The shapes of x and w, the output's channels, and the arguments from stride to groups."""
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


def _convolve(x: torch.Tensor, w: torch.Tensor, bias: Any, *settings: Any) -> torch.Tensor:
    return torch.convolution(x, w, bias, *settings[:6])


@case(
    "Convolution",
    oracle=_convolve,
    scale="absolute",
    ulps=8,
    refusals=[
        refuse("x: expected rank 3 to 5, given shape .5, 5.", ones(5, 5), _FILTERS),
        refuse("w: expected rank 4", _IMAGES, ones(6, 4, 3)),
        refuse("w: expected 4 input channels on axis 1.*.6, 3, 3, 3.", _IMAGES, ones(6, 3, 3, 3)),
        refuse("w: expected 4 input channels on axis 0", _IMAGES, _FILTERS, transposed=True),
        refuse("x: expected channels divisible by 3 groups, given 4", _IMAGES, _FILTERS, groups=3),
        refuse("w: expected channels divisible by 4 groups, given 6", _IMAGES, _FILTERS, groups=4),
        refuse("groups: expected 1 to .*, given 0", _IMAGES, _FILTERS, groups=0),
        refuse("stride: expected values of 1 to .*, given .1, 0.", _IMAGES, _FILTERS, None, [1, 0]),
        refuse("stride: expected a length of 2, given 3", _IMAGES, _FILTERS, None, [1, 1, 1]),
        refuse("padding: expected values of 0 to", _IMAGES, _FILTERS, padding=-1),
        refuse("dilation: expected values of 1 to", _IMAGES, _FILTERS, dilation=2**62),
        refuse("padded input, which is 5 along axis 2, given 7", _IMAGES, _FILTERS, dilation=3),
        refuse("w: expected kernel sizes of at least 1", _IMAGES, ones(6, 4, 0, 3)),
        refuse("bias: expected shape .6., given .4.", _IMAGES, _FILTERS, ones(4)),
        refuse("out: expected shape .1, 6, 3, 3.", _IMAGES, _FILTERS, out=ones(1, 6, 5, 5)),
        refuse("outputPadding: expected", _IMAGES, ones(4, 2, 3, 3), None, 2, 0, 1, True, 2),
        refuse("padding: expected less than half", _IMAGES, ones(4, 2, 3, 3), None, 1, 4, 1, True),
    ],
)
def _convolution(d: Draw) -> Sample:
    x, w, channels, settings = _geometry(d)
    return d.tensor(x), d.tensor(w), d.maybe(d.tensor([channels])), *settings


def _gradients(dy: torch.Tensor, x: torch.Tensor, w: torch.Tensor, _: Any, *rest: Any) -> Any:
    found = gradient(lambda *t: _convolve(*t, *rest), dy, x, w, w.new_zeros(dy.shape[1]))
    return tuple(each if wanted else None for each, wanted in zip(found, rest[6], strict=True))


@case(
    "ConvolutionBackward",
    oracle=_gradients,
    scale="absolute",
    ulps=64,  # Repeated values make the roundings of a long sum lean one way.
    refusals=[
        refuse("dy: expected shape .1, 6, 3, 3.", _IMAGES, _IMAGES, _FILTERS, mask=_ALL),
        refuse("mask: expected a length of 3", ones(1, 6, 3, 3), _IMAGES, _FILTERS, mask=[True]),
        refuse("biasSizes: expected .* 6", ones(1, 6, 3, 3), _IMAGES, _FILTERS, [5], mask=_ALL),
    ],
)
def _convolution_backward(d: Draw) -> Sample:
    x, w, channels, settings = _geometry(d)
    dy = _convolve(torch.empty(x, device="meta"), torch.empty(w, device="meta"), None, *settings)
    mask = [d.chance(0.8) for _ in range(3)]
    return d.tensor(dy.shape), d.tensor(x), d.tensor(w), d.maybe([channels]), *settings, mask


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


def _max_sample(d: Draw) -> Sample:
    shape, *window = _window(d, dilates=True)
    x = d.tensor(shape, special=True)
    return x.round() if d.flag() else x, *window, d.flag()


_max_with_indices = torch.ops.aten.max_pool2d_with_indices


def _mask_of(x: torch.Tensor, kernel: list[int], out: torch.Tensor) -> torch.Tensor:
    columns = 32 * (math.ceil(out.shape[-2] * out.shape[-1] / 16) + 1)
    return torch.zeros(*x.shape[:-2], kernel[0] * kernel[-1], columns, dtype=torch.int8)


def _max_with_mask(x: torch.Tensor, *window: Any) -> tuple[torch.Tensor, torch.Tensor]:
    out = F.max_pool2d(x, *window)
    return out, _mask_of(x, window[0], out)


_WINDOW_REFUSALS = [
    refuse("x: expected rank 3 to 4", ones(5, 5), 2),
    refuse("kernel: expected values of 1 to .*, given .0.", _IMAGES, 0),
    refuse("kernel: expected a length of 1 to 2, given 3", _IMAGES, [2, 2, 2]),
    refuse("stride: expected values of 1 to .*, given .0.", _IMAGES, 2, 0),
    refuse("padded input, which is 5 along axis 3, given 6", _IMAGES, [2, 6]),
]
_PADDING_REFUSALS = [
    refuse("padding: expected at most half of the kernel's 3, given 2", _IMAGES, 3, 1, 2),
    refuse("x: expected a height and a width of at least 1", ones(1, 1, 0, 4), 2, 1, 1),
]

case(
    "MaxPool2dWithIndices",
    oracle=_max_with_indices,
    ulps=0,
    dtypes=lambda x, *_: (x.dtype, torch.int32),
    refusals=_WINDOW_REFUSALS + _PADDING_REFUSALS,
)(_max_sample)
case("MaxPool2dWithMask", oracle=_max_with_mask, ulps=0, refusals=_WINDOW_REFUSALS)(_max_sample)


@case(
    "MaxPool",
    oracle=lambda x, kernel, stride, _, pads, *rest: F.max_pool2d(
        x, kernel, stride, pads[:2], *rest
    ),
    ulps=0,
    refusals=[
        *_WINDOW_REFUSALS,
        refuse("autoPad: expected 0, given 1", _IMAGES, 2, 2, 1),
        refuse("pads: expected .* 4 that are equal", _IMAGES, 2, 2, 0, [0, 1, 0, 1]),
    ],
)
def _max_pool(d: Draw) -> Sample:
    x, kernel, stride, padding, *rest = _max_sample(d)
    return x, kernel, stride, 0, padding * 4 if len(padding) == 1 else padding, *rest


def _max_gradient(dy: torch.Tensor, x: torch.Tensor, _: torch.Tensor, *window: Any) -> Any:
    return gradient(lambda t: F.max_pool2d(t, *window), dy, x)


def _max_gradient_scale(dy: torch.Tensor, *rest: Any) -> Any:
    return _max_gradient(dy.abs(), *rest)


@case(
    "MaxPool2dWithIndicesBackward",
    oracle=_max_gradient,
    scale=_max_gradient_scale,
    refusals=[
        refuse("indices: expected .* 0 to 24, given 25", _POOLED, _IMAGES, _POOLED.int() * 25, 2),
        refuse("indices: expected .* 0 to 24, given -1", _POOLED, _IMAGES, -_POOLED.long(), 2),
        refuse("indices: expected shape .1, 4, 2, 2.", _POOLED, _IMAGES, _IMAGES.int(), 2),
        refuse("dy: expected shape .1, 4, 2, 2.", _IMAGES, _IMAGES, _POOLED.int(), 2),
    ],
)
def _max_pool_with_indices_backward(d: Draw) -> Sample:
    x, *window = _max_sample(d)
    indices = _max_with_indices(x.double(), *window)[1]
    return d.tensor(indices.shape), x, indices.to(d.choice(torch.int32, torch.int64)), *window


@case(
    "MaxPool2dWithMaskBackward",
    oracle=_max_gradient,
    scale=_max_gradient_scale,
    refusals=[refuse("indices: expected shape .1, 4, 4, 64.", _POOLED, _IMAGES, _POOLED.char(), 2)],
)
def _max_pool_with_mask_backward(d: Draw) -> Sample:
    x, *window = _max_sample(d)
    out, mask = _max_with_mask(x.double(), *window)
    return d.tensor(out.shape), x, mask, *window


def _average(x: torch.Tensor, *settings: Any) -> torch.Tensor:
    kernel, stride, padding, ceil, count_pad, divisor = settings[:6]
    return F.avg_pool2d(x, kernel, stride, padding, ceil, count_pad, divisor or None)


def _average_scale(x: torch.Tensor, *settings: Any) -> torch.Tensor:
    return _average(x.abs(), *settings).abs()


@case(
    "AvgPool2d",
    oracle=_average,
    scale=_average_scale,
    refusals=_WINDOW_REFUSALS + _PADDING_REFUSALS,
)
def _avg_pool(d: Draw) -> Sample:
    shape, *window, _ = _window(d, dilates=False)
    return d.tensor(shape), *window, d.flag(), d.flag(), d.choice(0, 0, 0, 3, -2)


def _average_gradient(dy: torch.Tensor, x: torch.Tensor, *settings: Any) -> Any:
    return gradient(lambda t: _average(t, *settings), dy, x)


@case(
    "AvgPool2dBackward",
    oracle=_average_gradient,
    scale=lambda dy, *rest: _average_gradient(dy.abs(), *rest).abs(),
    refusals=[refuse("dy: expected shape .1, 4, 2, 2.", _IMAGES, _IMAGES, 2)],
)
def _avg_pool_backward(d: Draw) -> Sample:
    x, *settings = _avg_pool(d)
    return d.tensor(_average(x.double(), *settings).shape), x, *settings


def _resizing(d: Draw) -> Sample:
    shape = _image_shape(d)
    size = [d.choice(1, length, 2 * length, d.integer(1, 2 * length)) for length in shape[-2:]]
    size = [1, 1] if d.chance(0.2) else size
    return d.tensor(shape, special=d.name == "UpsampleNearest2d"), size


case(
    "AdaptiveAvgPool2d",
    oracle=F.adaptive_avg_pool2d,
    scale="absolute",
    ulps=16,
    refusals=[
        refuse("outSize: expected values of 0 to", _IMAGES, [2, -1]),
        refuse("x: expected a height and a width of at least 1", ones(1, 1, 0, 4), 2),
    ],
)(_resizing)


@case(
    "AdaptiveAvgPool2dBackward",
    oracle=lambda dy, x: gradient(lambda t: F.adaptive_avg_pool2d(t, dy.shape[-2:]), dy, x),
    scale="absolute",
    refusals=[
        refuse("dy: expected shape .1, 4, 2, 2.", ones(1, 3, 2, 2), _IMAGES),
        refuse("dy: expected rank 4", ones(2), _IMAGES),
    ],
)
def _adaptive_avg_pool_backward(d: Draw) -> Sample:
    x, size = _resizing(d)
    return d.tensor([*x.shape[:-2], *size]), x


def _nearest(x: torch.Tensor, size: list[int]) -> torch.Tensor:
    """PyTorch's fp32 kernel picks the pixels, for every dtype."""
    places = torch.arange(x.shape[-2] * x.shape[-1], dtype=torch.float32).view(1, 1, *x.shape[-2:])
    return x.flatten(-2)[..., F.interpolate(places, size, mode="nearest")[0, 0].long()]


case(
    "UpsampleNearest2d",
    oracle=_nearest,
    ulps=0,
    refusals=[refuse("outSize: expected values of 1 to", _IMAGES, [2, 0])],
)(_resizing)


def _unfold(x: torch.Tensor, *window: Any) -> torch.Tensor:
    return F.unfold(x, *((values[0], values[-1]) for values in window))


@case(
    "Im2col",
    oracle=_unfold,
    ulps=0,
    refusals=[
        refuse("padded input, which is 5 along axis 2, given 7", _IMAGES, 3, 3),
        refuse("stride: expected values of 1 to", _IMAGES, 3, 1, 0, 0),
    ],
)
def _im2col(d: Draw) -> Sample:
    shape, kernel, stride, padding, dilation = _window(d, dilates=True)
    padding = [amount + d.choice(0, 0, 3) for amount in padding]
    return d.tensor(shape, special=True), kernel, dilation, padding, stride or [1]
