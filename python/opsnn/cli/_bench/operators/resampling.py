"""Upsampling, grid sampling and pooling of volumes. The larger tensor has about 1M elements."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

from opsnn import _aten, _definitions
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import BF16, FP32, benchmark, race, randn
from opsnn.ops._function import default_of

aten = torch.ops.aten
Shape = tuple[int, ...]

# By the number of axes of pixels.
_LARGE: dict[int, Shape] = {1: (8, 128, 1024), 2: (4, 64, 64, 64), 3: (2, 32, 16, 32, 32)}
_PICTURES = (2, 3, 400, 416)


def _halved(shape: Shape) -> Shape:
    return (*shape[:2], *(size // 2 for size in shape[2:]))


def _enter(
    name: str,
    shapes: Sequence[Shape],
    arguments: Callable[[Callable[[Shape], torch.Tensor], Shape], Sequence[Any]],
    dtypes: Sequence[torch.dtype] = FP32 + BF16,
) -> None:
    """`arguments` gets a maker of images in the case's layout and dtype, and the case's shape."""

    def prepare(case: tuple[Shape, bool], dtype: torch.dtype) -> Race:
        def images(shape: Shape) -> torch.Tensor:
            x = randn(shape, dtype)
            return x.movedim(1, -1).contiguous().movedim(-1, 1) if case[1] else x

        op, given = _definitions.find(name), arguments(images, case[0])
        # Ours writes in the layout that PyTorch chooses.
        theirs = _aten.bind(op, [*given, *map(default_of, op.inputs[len(given) :])])()
        results = theirs if isinstance(theirs, tuple) else [theirs]
        return race(
            name, *given, into={p.name: x for p, x in zip(op.outputs, results, strict=True)}
        )

    cases = {
        f"{'x'.join(map(str, shape))} {'channels-last' if last else 'planar'}": (shape, last)
        for shape in shapes
        for last in (False, True)[: 1 + (len(shape) > 3)]
    }
    benchmark(name, 1, cases, prepare, dtypes)


def _doubling(images: Any, shape: Shape) -> Any:
    return images(_halved(shape)), [*shape[2:]]


def _doubling_backward(images: Any, shape: Shape) -> Any:
    return images(shape), [*shape[2:]], [*_halved(shape)]


for _axes, _names in {
    1: "Nearest1d NearestExact1d Linear1d",
    2: "Nearest2dV2 NearestExact2d Bilinear2d Bicubic2d",
    3: "Nearest3d NearestExact3d Trilinear3d",
}.items():
    for _name in _names.split():
        _enter(f"Upsample{_name}", [_LARGE[_axes]], _doubling)
        _enter(f"Upsample{_name.removesuffix('V2')}Backward", [_LARGE[_axes]], _doubling_backward)
_enter("UpsampleNearest1dV2", [_LARGE[1]], _doubling)
_enter("UpsampleBilinear2dBackwardV2", [_LARGE[2]], _doubling_backward)

# PyTorch has these for no 16-bit dtype.
for _name, _gradient in ("UpsampleBilinear2dAA", "Backward"), ("UpsampleBicubic2dAA", "Grad"):
    _enter(_name, [_PICTURES], lambda images, shape: (images(shape), [224, 224]), FP32)
    _enter(
        _name + _gradient,
        [_PICTURES],
        lambda images, shape: (images((*shape[:2], 224, 224)), [224, 224], [*shape]),
        FP32,
    )


def _warp(shape: Shape) -> torch.Tensor:
    axes = len(shape) - 2
    return (torch.eye(axes, axes + 1) + 0.1 * torch.randn(shape[0], axes, axes + 1)).float()


def _sampling(backward: bool, images: Any, shape: Shape) -> Any:
    x = images(shape)
    grid = F.affine_grid(_warp(shape), [*shape], align_corners=False).to(x.dtype)
    return (images(shape), x, grid, 0, 0, False, [True, True]) if backward else (x, grid)


# In 16 bits PyTorch rounds the places too, and its results are far from the true ones.
for _axes, _shapes in (2, [_LARGE[2], _PICTURES]), (3, [_LARGE[3]]):
    _enter(f"GridSampler{_axes}D", _shapes, functools.partial(_sampling, False), FP32)
    _enter(f"GridSampler{_axes}DBackward", _shapes, functools.partial(_sampling, True), FP32)
benchmark(
    "AffineGrid",
    1,
    [(8, 3, 256, 256), (2, 1, 40, 64, 64)],
    lambda shape, dtype: race("AffineGrid", _warp(shape), [*shape]),
    FP32,
)

_WINDOW = ([3] * 3, [2] * 3, [1] * 3)


def _max_backward(function: Any, rest: Any, images: Any, shape: Shape) -> Any:
    x = images(shape)
    maxima, indices = function(x)
    return maxima, x, indices, *rest


def _halving_maxima(x: torch.Tensor) -> Any:
    return getattr(aten, f"adaptive_max_pool{x.ndim - 2}d")(x, _halved(x.shape)[2:])


def _halving(images: Any, shape: Shape) -> Any:
    return images(shape), [*_halved(shape)[2:]]


def _halving_backward(images: Any, shape: Shape) -> Any:
    return images(_halved(shape)), images(shape)


_VOLUMES = [_LARGE[3]]
_enter("MaxPool3dWithArgmax", _VOLUMES, lambda images, shape: (images(shape), *_WINDOW))
_enter(
    "MaxPool3dWithArgmaxBackward",
    _VOLUMES,
    functools.partial(_max_backward, lambda x: aten.max_pool3d_with_indices(x, *_WINDOW), _WINDOW),
)
_enter("AvgPool3d", _VOLUMES, lambda images, shape: (images(shape), [2] * 3), FP32)
_enter("AvgPool3dBackward", _VOLUMES, lambda *each: (*_halving_backward(*each), [2] * 3), FP32)
_enter("AdaptiveAvgPool3d", _VOLUMES, _halving)
_enter("AdaptiveAvgPool3dBackward", _VOLUMES, _halving_backward)
for _axes in (2, 3):
    _enter(f"AdaptiveMaxPool{_axes}d", [_LARGE[_axes]], _halving)
    _enter(
        f"AdaptiveMaxPool{_axes}dBackward",
        [_LARGE[_axes]],
        functools.partial(_max_backward, _halving_maxima, ()),
    )
    _enter(
        f"MaxUnpool{_axes}d",
        [_LARGE[_axes]],
        lambda images, shape: (*_halving_maxima(images(shape)), [*shape[2:]]),
    )

_enter("Im2colBackward", [(2, 576, 784)], lambda make, shape: (make(shape), [28, 28], 3, 1, 1))
_enter("ChannelShuffle", [(8, 160, 28, 28)], lambda images, shape: (images(shape), 2))

_TBC = (256, 16, 256), (3, 256, 256), (256,)
benchmark("ConvTbc", 1, {"256x16x256 k3": (*_TBC, 1)}, dtypes=FP32)
benchmark("ConvTbcBackward", 1, {"256x16x256 k3": (_TBC[0], *_TBC, 1)}, dtypes=FP32)


def _depthwise(shape: Shape, dtype: torch.dtype) -> Race:
    x, w = randn(shape, dtype), randn((shape[1], 1, 3, 3), dtype)
    peer = functools.partial(F.conv2d, x, w, padding=1, groups=shape[1])
    return race("ConvDepthwise2d", x, w, 3, None, 1, 1, peer=lambda out: peer(), allocate=True)


benchmark("ConvDepthwise2d", 1, [_LARGE[2]], _depthwise, FP32)
