"""Layers of image networks, mostly at a batch of 8. The peers' convolutions are oneDNN's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F

from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import BF16, FP32, benchmark, race, randn

_BATCH = 8
_LAYOUTS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}


class _Layer(NamedTuple):
    inputs: int
    outputs: int
    size: int
    kernel: int
    stride: int
    groups: int = 1
    batch: int = _BATCH

    def __str__(self) -> str:
        return f"{self.inputs}>{self.outputs} @{self.size} k{self.kernel} s{self.stride}"


_RESNET18 = [
    _Layer(3, 64, 224, 7, 2),
    _Layer(64, 64, 56, 3, 1),
    *(
        layer
        for channels, size in ((128, 28), (256, 14), (512, 7))
        for layer in (
            _Layer(channels // 2, channels, 2 * size, 3, 2),
            _Layer(channels // 2, channels, 2 * size, 1, 2),
            _Layer(channels, channels, size, 3, 1),
        )
    ),
]
_DEPTHWISE = [_Layer(144, 144, 56, 3, 1, 144), _Layer(384, 384, 28, 3, 2, 384)]
_ONE_IMAGE = [
    layer._replace(batch=1)
    for layer in (
        *_RESNET18[1::3],
        _Layer(24, 144, 56, 1, 1),
        _Layer(256, 1024, 14, 1, 1),
        _Layer(2048, 512, 7, 1, 1),
        _Layer(384, 384, 14, 3, 1, 384),
        _Layer(144, 144, 56, 5, 2, 144),
        _Layer(192, 192, 28, 7, 1, 192),
        _Layer(128, 128, 56, 3, 1, 32),
    )
]


def _tensor(shape: tuple[int, ...], dtype: torch.dtype, layout: str) -> torch.Tensor:
    return randn(shape, dtype).contiguous(memory_format=_LAYOUTS[layout])


def _operands(layer: _Layer, dtype: torch.dtype, layout: str) -> tuple[Any, ...]:
    """x, w, an output, the arguments from stride to groups, and the flops of one pass."""
    side = layer.size // layer.stride
    x = _tensor((layer.batch, layer.inputs, layer.size, layer.size), dtype, layout)
    w = _tensor((layer.outputs, layer.inputs // layer.groups, *[layer.kernel] * 2), dtype, layout)
    y = _tensor((layer.batch, layer.outputs, side, side), dtype, layout)
    settings = ([layer.stride] * 2, [layer.kernel // 2] * 2, [1, 1], False, [0, 0], layer.groups)
    # Taps on the padding need no arithmetic.
    starts = range(-(layer.kernel // 2), layer.size - layer.kernel // 2, layer.stride)
    taps = sum(min(start + layer.kernel, layer.size) - max(start, 0) for start in starts)
    return x, w, y, settings, 2 * layer.batch * w.shape[0] * w.shape[1] * taps**2


def _forward(shape: tuple[_Layer, str], dtype: torch.dtype) -> Race:
    x, w, y, settings, flops = _operands(shape[0], dtype, shape[1])
    # What torch.compile does for frozen weights: they are packed once, outside the timing.
    frozen = (settings[1], settings[0], settings[2], settings[5])
    packed = torch.ops.mkldnn._reorder_convolution_weight(w, *frozen, list(x.shape))

    def prepacked() -> Any:
        out = torch.ops.mkldnn._convolution_pointwise(x, packed, None, *frozen, "none", [], "")
        return out.contiguous(memory_format=_LAYOUTS[shape[1]])

    fields: Any = {
        "rivals": {"prepacked": prepacked},
        "reads": [x, w] if shape[0].kernel > 1 else [w],
    }
    return race("Convolution", x, w, None, *settings, into={"out": y}, flops=flops, **fields)


def _backward(shape: tuple[_Layer, str], dtype: torch.dtype) -> Race:
    x, w, dy, settings, flops = _operands(shape[0], dtype, shape[1])
    into, mask = {"dx": torch.empty_like(x), "dw": torch.empty_like(w)}, [True, True, False]
    return race("ConvolutionBackward", dy, x, w, None, *settings, mask, into=into, flops=2 * flops)


for _name, _prepare, _target in (
    ("Convolution", _forward, 0.9),
    ("ConvolutionBackward", _backward, 0.8),
):
    for _family, _layers in ("resnet18", _RESNET18), ("depthwise", _DEPTHWISE):
        for _layout in _LAYOUTS:
            _cases = {str(layer): (layer, _layout) for layer in _layers}
            benchmark(f"{_name} {_family} {_layout}", _target, _cases, _prepare, FP32, mean=True)
_cases = {str(layer): (layer, "nhwc") for layer in _ONE_IMAGE}
benchmark("Convolution one image nhwc", 0.9, _cases, _forward, FP32, mean=True)
_cases = {f"{layout} {each}": (each, layout) for layout in _LAYOUTS for each in _RESNET18[1::3]}
benchmark("Convolution bf16", 0.9, _cases, _forward, BF16, mean=True)


def _pool(name: str, prepare: Callable[[str, torch.Tensor], Race], *sizes: tuple[int, int]) -> None:
    """A size is channels and a side. The function gets a tensor of it, in each layout."""
    cases = {
        f"{layout} {channels} @{side}": ((_BATCH, channels, side, side), layout)
        for channels, side in sizes
        for layout in _LAYOUTS
    }
    benchmark(name, 1, cases, lambda c, dtype: prepare(name, _tensor(c[0], dtype, c[1])), FP32)


def _like(function: Any, *window: Any) -> Callable[[str, torch.Tensor], Race]:
    """Ours writes in the layout that PyTorch's `function` chooses."""
    return lambda name, x: race(name, x, *window, into={"out": function(x, *window)})


def _max_pool(name: str, x: torch.Tensor) -> Race:
    y, wide = torch.ops.aten.max_pool2d_with_indices(x, *_STEM_WINDOW)
    indices = wide.int()
    if name.endswith("Backward"):
        into = {"dx": torch.empty_like(x)}
        return race(name, y, x, indices, *_STEM_WINDOW, into=into, reads=[y, indices])
    return race(name, x, *_STEM_WINDOW, into={"out": y, "indices": indices})


def _avg_pool_backward(name: str, x: torch.Tensor) -> Race:
    dy = F.avg_pool2d(x, 2)
    return race(name, dy, x, 2, into={"dx": torch.empty_like(x)}, reads=[dy])


def _global_pool(name: str, x: torch.Tensor) -> Race:
    y, theirs, area = F.adaptive_avg_pool2d(x, 1), torch.empty_like(x), x.shape[2] * x.shape[3]
    if name.endswith("Backward"):
        rivals = {"expand": lambda: theirs.copy_(y / area)}
        return race(name, y, x, into={"dx": torch.empty_like(x)}, rivals=rivals, reads=[y])
    return race(name, x, 1, into={"out": y}, rivals={"mean": lambda: F.adaptive_avg_pool2d(x, 1)})


_STEM_WINDOW = ([3, 3], [2, 2], [1, 1], [1, 1], False)
_pool("MaxPool2dWithIndices", _max_pool, (64, 112))
_pool("MaxPool2dWithIndicesBackward", _max_pool, (64, 112))
_pool("MaxPool", _like(F.max_pool2d, [2, 2]), (64, 112))
_pool("AvgPool2d", _like(F.avg_pool2d, 2), (128, 56))
_pool("AvgPool2dBackward", _avg_pool_backward, (128, 56))
_pool("AdaptiveAvgPool2d", _global_pool, (512, 7), (128, 56))
_pool("AdaptiveAvgPool2dBackward", _global_pool, (512, 7), (128, 56))
_pool("UpsampleNearest2d", _like(F.interpolate, [56, 56]), (128, 28))
_pool("Im2col", _like(F.unfold, 3, 1, 1), (64, 28))
