"""Views that are copied, paddings, fills and evenly spaced values, on about a million elements."""

import functools
from typing import Any

import torch

from opsnn import ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import benchmark, race, randn

_SQUARE = (1024, 1024)
_IMAGES = {1: ((8, 80, 1600), [200] * 2), 2: ((4, 64, 64, 64), [1] * 4)}
_IMAGES[3] = ((2, 16, 32, 32, 32), [1] * 6)


def _label(shape: Any) -> str:
    return "x".join(map(str, shape))


def _pad_gradient(name: str, case: Any, dtype: torch.dtype) -> Race:
    x, pad = randn(case[0], dtype), case[1]
    dy = randn(getattr(ops, name.removesuffix("Backward"))(x, pad).shape, dtype)
    if dtype.itemsize == 2:  # Torch rounds after each term, which small whole numbers survive.
        dy = dy.round()
    return race(name, dy, x, pad, reads=[])


for _axes, _case in _IMAGES.items():
    for _name in (f"ReflectionPad{_axes}d", f"ReplicationPad{_axes}d"):
        _cases, _gradient = {_label(_case[0]): _case}, f"{_name}Backward"
        benchmark(_name, 1, _cases)
        benchmark(_gradient, 1, _cases, functools.partial(_pad_gradient, _gradient))


def _slice(name: str, step: int, dtype: torch.dtype) -> Race:
    x = randn((1100, 1100 * step), dtype)
    starts, ends, steps = [8, 8], [1032, 1032 * step], [1, step]
    view, axes = x[8:1032, 8 : 1032 * step : step], [[0, 1]] * (name == "SliceV2")
    return race(name, x, starts, ends, *axes, steps, peer=lambda out: out.copy_(view), reads=[])


def _expand(shape: Any, dtype: torch.dtype) -> Race:
    x = randn(shape, dtype)
    return race("Expand", x, list(_SQUARE), peer=lambda out: out.copy_(x))


def _split(name: str, lengths: Any, dtype: torch.dtype) -> Race:
    x, split = randn((512, 2304), dtype), getattr(ops, name)
    peer: Any = torch.split_copy if name == "SplitTensor" else torch.split_with_sizes_copy
    ours, theirs = (split(x, lengths, 1) for _ in range(2))
    peers = {"torch": lambda: peer(x, lengths, 1, out=theirs) or theirs}
    return Race(lambda: split(x, lengths, 1, out=ours), peers)


def _chunk_cat(case: Any, dtype: torch.dtype) -> Race:
    return race("ChunkCat", [randn(case[1:], dtype) for _ in range(case[0])], 0, 8)


def _unfold_gradient(case: Any, dtype: torch.dtype) -> Race:
    shape, *window = case
    dy = randn(torch.empty(shape).unfold(*window).shape, dtype)
    return race("UnfoldGrad", dy, list(shape), *window)


def _fill_tensor(shape: Any, dtype: torch.dtype) -> Race:
    return race("InplaceFillTensor", randn(shape, dtype), randn((), dtype))


for _name in ("SliceV2", "StridedSlice"):
    _steps = {"1024x1024": 1, "every other, 1024x1024": 2}
    benchmark(_name, 1, _steps, functools.partial(_slice, _name))
benchmark("Expand", 1, [(1, 1024), (1024, 1)], _expand)
benchmark("Flip", 1, {"rows of 1024x1024": (_SQUARE, [0]), "columns": (_SQUARE, [1])})
for _name, _lengths in ("SplitTensor", 768), ("SplitWithSize", [1792, 256, 256]):
    benchmark(_name, 1, {"3 of 512x2304": _lengths}, functools.partial(_split, _name))
benchmark("ChunkCat", 1, {"16 of 250x256": (16, 250, 256)}, _chunk_cat)
benchmark("RepeatInterleaveInt", 1, {"pairs 512x1024": ((512, 1024), 2, 1 << 20)})
_WINDOWS = {
    "frames of 8x52000": ((8, 52000), 1, 400, 160),
    "rows of 32x114x96": ((32, 114, 96), 1, 3, 1),
    "patches of 16x256x256": ((16, 256, 256), 2, 16, 16),
}
benchmark("UnfoldGrad", 1, _WINDOWS, _unfold_gradient)
benchmark("InplaceOne", 1, [_SQUARE])
benchmark("InplaceFillTensor", 1, [_SQUARE], _fill_tensor)
benchmark("InplaceFillDiagonal", 1, {"1024x1024": (_SQUARE, 1.5)})


def _generated(name: str, shape: Any, arguments: Any, dtype: torch.dtype) -> Race:
    peer = functools.partial(getattr(torch.ops.aten, name.lower()), *arguments)
    into = {"out": torch.empty(shape, dtype=dtype)}
    return race(name, *arguments, into=into, peer=lambda out: peer(out=out))


for _name, _shape, _arguments in (
    ("Eye", _SQUARE, _SQUARE),
    ("Linspace", (1 << 20,), (-3, 5, 1 << 20)),
    ("LogSpace", (1 << 20,), (-3, 2, 1 << 20, 10.0)),
    ("Range", (1 << 20,), (0, (1 << 20) - 1, 1)),
):
    benchmark(_name, 1, {_label(_shape): _arguments}, functools.partial(_generated, _name, _shape))


def _as_strided(shape: Any, dtype: torch.dtype) -> Race:
    x, strides = randn([shape[0] * shape[1]], dtype), [1, shape[0]]
    peers = {"torch": lambda: x.as_strided(shape, strides).contiguous()}
    return Race(lambda: ops.AsStrided(x, shape, strides), peers)


benchmark("AsStrided transposed", 1, [_SQUARE], _as_strided)
