"""ResNet-18's convolutions and pools, at a batch of 8. The peers' convolutions are oneDNN's."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from opsnn import ops
from opsnn.cli._bench.operators import Race, benchmark, randn

_BATCH = 8
_LAYOUTS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}
_aten = torch.ops.aten


@dataclasses.dataclass(frozen=True)
class _Layer:
    inputs: int
    outputs: int
    size: int
    kernel: int
    stride: int
    groups: int = 1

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


def _tensor(shape: tuple[int, ...], dtype: torch.dtype, layout: str) -> torch.Tensor:
    return randn(shape, dtype).contiguous(memory_format=_LAYOUTS[layout])


def _operands(layer: _Layer, dtype: torch.dtype, layout: str) -> tuple[Any, ...]:
    """x, w, an output, the arguments from stride to groups, and the flops of one pass."""
    side = layer.size // layer.stride
    x = _tensor((_BATCH, layer.inputs, layer.size, layer.size), dtype, layout)
    w = _tensor((layer.outputs, layer.inputs // layer.groups, *[layer.kernel] * 2), dtype, layout)
    y = _tensor((_BATCH, layer.outputs, side, side), dtype, layout)
    settings = ([layer.stride] * 2, [layer.kernel // 2] * 2, [1, 1], False, [0, 0], layer.groups)
    # Taps on the padding need no arithmetic.
    starts = range(-(layer.kernel // 2), layer.size - layer.kernel // 2, layer.stride)
    taps = sum(min(start + layer.kernel, layer.size) - max(start, 0) for start in starts)
    return x, w, y, settings, 2 * _BATCH * w.shape[0] * w.shape[1] * taps**2


def _forward(shape: tuple[_Layer, str], dtype: torch.dtype) -> Race:
    x, w, y, settings, flops = _operands(shape[0], dtype, shape[1])
    # What torch.compile does for frozen weights: they are packed once, outside the timing.
    frozen = (settings[1], settings[0], settings[2], settings[5])
    packed = torch.ops.mkldnn._reorder_convolution_weight(w, *frozen, list(x.shape))

    def prepacked() -> Any:
        out = torch.ops.mkldnn._convolution_pointwise(x, packed, None, *frozen, "none", [], "")
        return out.contiguous(memory_format=_LAYOUTS[shape[1]])

    return Race(
        lambda: ops.Convolution(x, w, None, *settings, out=y),
        {"torch": lambda: torch.convolution(x, w, None, *settings), "prepacked": prepacked},
        reads=[x, w] if shape[0].kernel > 1 else [w],
        writes=[y],
        flops=flops,
    )


def _backward(shape: tuple[_Layer, str], dtype: torch.dtype) -> Race:
    x, w, dy, settings, flops = _operands(shape[0], dtype, shape[1])
    dx, dw = torch.empty_like(x), torch.empty_like(w)
    mask = [True, True, False]
    return Race(
        lambda: ops.ConvolutionBackward(dy, x, w, None, *settings, mask, dx=dx, dw=dw),
        {"torch": lambda: _aten.convolution_backward(dy, x, w, None, *settings, mask)},
        reads=[dy, x, w],
        writes=[dx, dw],
        flops=2 * flops,
    )


for _name, _prepare, _target in (
    ("Convolution", _forward, 0.9),
    ("ConvolutionBackward", _backward, 0.8),
):
    for _family, _layers in (("resnet18", _RESNET18), ("depthwise", _DEPTHWISE)):
        for _layout in _LAYOUTS:
            benchmark(
                _name,
                target=_target,
                shapes={f"{_family} {_layout} {each}": (each, _layout) for each in _layers},
                dtypes=[torch.float32],
                group=f"{_name} {_family} {_layout}",
                mean=True,
            )(_prepare)


benchmark(
    "Convolution",
    target=0.9,
    shapes={
        f"bf16 {layout} {each}": (each, layout) for layout in _LAYOUTS for each in _RESNET18[1::3]
    },
    dtypes=[torch.bfloat16],
    group="Convolution bf16",
    mean=True,
)(_forward)


def _in_both_layouts(name: str, *shapes: tuple[int, int]) -> Callable[..., Any]:
    """A shape is channels and a side. The function gets a tensor of it."""
    labelled = {
        f"{layout} {channels} @{side}": ((_BATCH, channels, side, side), layout)
        for channels, side in shapes
        for layout in _LAYOUTS
    }

    def enter(prepare: Callable[[torch.Tensor], Race]) -> None:
        @benchmark(name, target=1, shapes=labelled, dtypes=[torch.float32])
        def _prepare(shape: tuple[tuple[int, ...], str], dtype: torch.dtype) -> Race:
            return prepare(_tensor(shape[0], dtype, shape[1]))

    return enter


_STEM_WINDOW = ([3, 3], [2, 2], [1, 1], [1, 1], False)


@_in_both_layouts("MaxPool2dWithIndices", (64, 112))
def _max_pool(x: torch.Tensor) -> Race:
    out = F.max_pool2d(x, *_STEM_WINDOW)
    indices = torch.empty_like(out, dtype=torch.int32)
    return Race(
        lambda: ops.MaxPool2dWithIndices(x, *_STEM_WINDOW, out=out, indices=indices),
        {"torch": lambda: _aten.max_pool2d_with_indices(x, *_STEM_WINDOW)},
        reads=[x],
        writes=[out, indices],
    )


@_in_both_layouts("MaxPool2dWithIndicesBackward", (64, 112))
def _max_pool_backward(x: torch.Tensor) -> Race:
    dy, wide = _aten.max_pool2d_with_indices(x, *_STEM_WINDOW)
    indices, dx = wide.int(), torch.empty_like(x)
    return Race(
        lambda: ops.MaxPool2dWithIndicesBackward(dy, x, indices, *_STEM_WINDOW, dx=dx),
        {"torch": lambda: _aten.max_pool2d_with_indices_backward(dy, x, *_STEM_WINDOW, wide)},
        reads=[dy, indices],
        writes=[dx],
    )


@_in_both_layouts("AvgPool2d", (128, 56))
def _avg_pool(x: torch.Tensor) -> Race:
    out = F.avg_pool2d(x, 2)
    peers = {"torch": lambda: F.avg_pool2d(x, 2)}
    return Race(lambda: ops.AvgPool2d(x, 2, out=out), peers, reads=[x], writes=[out])


@_in_both_layouts("AvgPool2dBackward", (128, 56))
def _avg_pool_backward(x: torch.Tensor) -> Race:
    dy, dx = F.avg_pool2d(x, 2), torch.empty_like(x)
    peers = {"torch": lambda: _aten.avg_pool2d_backward(dy, x, 2, 2, 0, False, True, None)}
    return Race(lambda: ops.AvgPool2dBackward(dy, x, 2, dx=dx), peers, reads=[dy], writes=[dx])


@_in_both_layouts("AdaptiveAvgPool2d", (512, 7), (128, 56))
def _global_pool(x: torch.Tensor) -> Race:
    out = F.adaptive_avg_pool2d(x, 1)
    peers = {"torch": lambda: F.adaptive_avg_pool2d(x, 1)}
    return Race(lambda: ops.AdaptiveAvgPool2d(x, 1, out=out), peers, reads=[x], writes=[out])


@_in_both_layouts("AdaptiveAvgPool2dBackward", (512, 7), (128, 56))
def _global_pool_backward(x: torch.Tensor) -> Race:
    dy, dx, theirs = F.adaptive_avg_pool2d(x, 1), torch.empty_like(x), torch.empty_like(x)
    peers = {
        "torch": lambda: _aten._adaptive_avg_pool2d_backward(dy, x),
        "expand": lambda: theirs.copy_(dy / (x.shape[2] * x.shape[3])),
    }
    return Race(lambda: ops.AdaptiveAvgPool2dBackward(dy, x, dx=dx), peers, reads=[dy], writes=[dx])


@_in_both_layouts("UpsampleNearest2d", (128, 28))
def _upsample(x: torch.Tensor) -> Race:
    size = [2 * x.shape[2], 2 * x.shape[3]]
    out = F.interpolate(x, size)
    peers = {"torch": lambda: F.interpolate(x, size)}
    return Race(lambda: ops.UpsampleNearest2d(x, size, out=out), peers, reads=[x], writes=[out])


@_in_both_layouts("Im2col", (64, 28))
def _im2col(x: torch.Tensor) -> Race:
    out = F.unfold(x, 3, 1, 1)
    peers = {"torch": lambda: F.unfold(x, 3, 1, 1)}
    return Race(lambda: ops.Im2col(x, 3, 1, 1, out=out), peers, reads=[x], writes=[out])
