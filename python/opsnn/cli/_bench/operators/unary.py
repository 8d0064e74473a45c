"""Functions of one operand, activations and quantization whose arguments need some thought."""

import functools
import warnings
from typing import Any

import torch

from opsnn import ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import FP32, SHAPES, benchmark, race, randn

aten = torch.ops.aten

_IMAGES = {"resnet": (8, 64, 56, 56), "odd": (9, 37, 1001)}
_HALVES = {"transformer": (1024, 2 * 1024), "odd": (333, 2 * 1001)}


def _above_one(name: str, shape: tuple[int, ...], dtype: torch.dtype) -> Race:
    return race(name, randn(shape, dtype).abs() + 1)


for _name in ("Acosh", "InplaceAcosh"):
    benchmark(_name, 1, SHAPES, functools.partial(_above_one, _name))
for _name in ("AddRelu", "InplaceAddRelu"):  # ATen has no kernel for 16 bits.
    benchmark(_name, 1, dtypes=FP32)
for _name in ("RoundDecimals", "InplaceRoundDecimals"):
    benchmark(_name, 1, {label: (shape, 2) for label, shape in SHAPES.items()})
benchmark("Glu", 1, _HALVES)
benchmark("GluBackward", 1, {label: ((n, m // 2), (n, m)) for label, (n, m) in _HALVES.items()})
benchmark("Prelu", 1, {label: (shape, shape[1:2]) for label, shape in _IMAGES.items()})


def _log_sigmoid_backward(shape: tuple[int, ...], dtype: torch.dtype) -> Race:
    x = randn(shape, dtype)
    return race("LogSigmoidBackward", randn(shape, dtype), x, aten.log_sigmoid_forward(x)[1])


def _prelu_backward(shape: tuple[int, ...], dtype: torch.dtype) -> Race:
    dy, x, weight = randn(shape, dtype), randn(shape, dtype), randn(shape[1:2], dtype)
    slopes = weight.view(1, -1, *[1] * (x.ndim - 2))

    def peer() -> Any:
        dx, terms = aten._prelu_kernel_backward(dy, x, slopes)
        return dx, terms.sum([0, *range(2, x.ndim)])

    return Race(functools.partial(ops.PreluBackward, dy, x, weight), {"torch": peer})


def _hardswish_backward(shape: tuple[int, ...], dtype: torch.dtype) -> Race:
    dy, x = randn(shape, dtype), randn(shape, dtype)
    x[x.abs() == 3] = 0  # There the two differ.
    return race("HardswishBackward", dy, x, peer=lambda _: aten.hardswish_backward(dy, x))


benchmark("LogSigmoidBackward", 1, SHAPES, _log_sigmoid_backward)
benchmark("PreluBackward", 1, _IMAGES, _prelu_backward)
benchmark("HardswishBackward", 1, SHAPES, _hardswish_backward)


def _round_off(name: str, mode: Any, shape: tuple[int, ...], dtype: torch.dtype) -> Race:
    xs = [randn(shape, dtype) * 9 for _ in range(4)]
    ours = functools.partial(getattr(ops, name), xs, mode)
    return Race(ours, {"torch": lambda: torch._foreach_floor(xs)})


for _name, _mode in {
    "ForeachRoundOffNumber": torch.tensor(2),
    "ForeachRoundOffNumberV2": 2,
}.items():
    benchmark(_name, 1, {"odd": SHAPES["odd"]}, functools.partial(_round_off, _name, _mode))


def _grid(channels: int) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.rand(channels) / 50 + 0.01, torch.randint(-9, 9, [channels], dtype=torch.int32)


def _fake_per_tensor(shape: tuple[int, ...], dtype: torch.dtype) -> Race:
    return race("FakeQuantPerTensorAffineCachemask", randn(shape, dtype), *_grid(1))


def _fake_per_channel(shape: tuple[int, ...], dtype: torch.dtype) -> Race:
    return race("FakeQuantPerChannelAffineCachemask", randn(shape, dtype), *_grid(shape[1]), 1)


def _quantize(per_channel: bool, dtype: torch.dtype) -> Race:
    x = randn(_IMAGES["resnet"], dtype)
    scale, zero = _grid(x.shape[1] if per_channel else 1)
    function: Any = torch.quantize_per_channel if per_channel else torch.quantize_per_tensor
    grid = (scale, zero, 1) if per_channel else (scale.item(), zero.item())

    def peer() -> torch.Tensor:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Its quantized dtypes are deprecated.
            codes = function(x, *grid, torch.qint8)
        # A view, since int_repr would copy.
        return torch.empty(0, dtype=torch.int8).set_(codes.untyped_storage()).view(x.shape)

    # Its vector loop fuses the multiply-add, and so may take the next code near a tie.
    ours = functools.partial(ops.Quantize, x, scale, zero, torch.int8)
    return Race(ours, {"torch": peer}, tolerance=1.5 / 128)


benchmark("FakeQuantPerTensorAffineCachemask", 1, _IMAGES, _fake_per_tensor)
benchmark("FakeQuantPerChannelAffineCachemask", 1, _IMAGES, _fake_per_channel)
benchmark("Quantize", 1, {"per tensor": False, "per channel": True}, _quantize, FP32)
