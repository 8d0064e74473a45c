"""Rounding, the rarer functions of one operand, their forms over lists, and quantization."""

from typing import Any

import torch
from torch import Tensor

from opsnn._check.draw import Draw, Sample, drawn
from opsnn._check.rows import Arguments, ones, refuse, row

row("Frac ForeachAbs ForeachNeg ForeachSign", ulps=0)
row("AngleV2 ForeachReciprocal", ulps=1)
row("Exp2 Log2 Log10 Sinh Cosh ForeachExp ForeachLog ForeachLog1p ForeachLog2 ForeachLog10", ulps=2)
row("ForeachErf ForeachSinh ForeachCosh ForeachTanh", ulps=2)
row("Expm1 Asin Acos Atan Asinh Acosh Atanh ForeachExpm1 ForeachAsin ForeachAcos", ulps=3)
row("ForeachAtan ForeachSin ForeachCos ForeachSigmoid", ulps=3)
row("Tan ForeachTan Erfinv", ulps=4)
row("Erfc ForeachErfc", ulps=6)
row("Sinc", sample=lambda d: drawn(d, "mild"))  # The oracle's pi * x would overflow.


@row("Ceil Trunc Round", ulps=0)
def _around_the_last_fraction(d: Draw) -> Sample:
    reach = d.choice(2, 99, 2**24, 2**53)
    x = d.tensor(d.shape(), -reach, reach, special=True)
    return ((2 * x).floor() / 2 if x.is_floating_point() and d.flag() else x,)


def _working(x: Tensor) -> Tensor:
    """In the dtype that it is computed in, for a native oracle."""
    return x.float() if x.is_floating_point() and x.element_size() == 2 else x


def _round_decimals(a: Arguments) -> Any:
    return a.twin(x=_working(a.x)) if a.x.is_floating_point() else a.x


@row("RoundDecimals", oracle=_round_decimals, native=True, dtypes=lambda a: a.x.dtype)
def _decimals(d: Draw) -> Sample:
    return drawn(d, decimals=d.integer(-2 if d.dtype.is_floating_point else 0, 5))


refuse("RoundDecimals", "decimals: expected at least 0 for integers", ones(2).int(), -1)

_MODES: dict[int, Any] = {
    1: torch.round,
    2: torch.floor,
    3: torch.ceil,
    5: torch.trunc,
    7: lambda x: x - x.trunc(),
}


@row(
    "ForeachRoundOffNumber ForeachRoundOffNumberV2",
    oracle=lambda a: [_MODES[int(a.roundMode)](x) for x in a.xs],
    ulps=0,
)
def _round_mode(d: Draw) -> Sample:
    mode = d.choice(*_MODES)
    xs = drawn(d, roundMode=mode)[0]
    return xs, mode if d.name.endswith("V2") else torch.tensor(mode, dtype=torch.int8)


refuse("ForeachRoundOffNumberV2", r"roundMode: expected 1 \(round\)", [ones(2)], 4)
refuse("ForeachRoundOffNumber", r"roundMode: expected 1 \(round\)", [ones(2)], torch.tensor(8))


@row("Asin Acos Atanh Erfinv")
def _mostly_within_one(d: Draw) -> Sample:
    return (d.tensor(d.shape(), -1.01, 1.01, special=True),)


@row("Logit LogitGrad")
def _probabilities(d: Draw) -> Sample:
    """The bounds are exact, since a logit near 1 magnifies their rounding."""
    x = d.tensor(d.shape(), -0.05, 1.05, special="mild" if d.name == "Logit" else False)
    return drawn(d, False, x=x, eps=d.choice(-1.0, 0.0, 2.0**-7, 0.25))


@row("NanToNum ReplaceNonFinite", ulps=0)
def _replacements(d: Draw) -> Sample:
    x = d.tensor(d.shape(), special=True)
    return x, d.choice(0.0, 1.5), d.choice(7.0, 2.0**15), d.choice(-0.25, -(2.0**15))


def _fake_quant(a: Arguments) -> Any:
    zero = a.zeroPoint.float() if a.zeroPoint.is_floating_point() else a.zeroPoint.int()
    return a.twin(x=_working(a.x), scale=a.scale.float(), zeroPoint=zero)


@row(
    "FakeQuantPerTensorAffineCachemask FakeQuantPerChannelAffineCachemask",
    oracle=_fake_quant,
    native=True,
    dtypes=lambda a: (a.x.dtype, torch.bool),
)
def _grid(d: Draw) -> Sample:
    per_channel = "Channel" in d.name
    x = d.tensor(d.shape(int(per_channel), empty=not per_channel), -9, 9)
    axis = d.integer(0, max(x.ndim - 1, 0))
    channels = [x.shape[axis] if per_channel else 1]
    least, largest = d.choice((-128, 127), (0, 255), (-8, 7))
    scale = d.tensor(channels, 0.02, 0.5, torch.float32)
    zero = d.tensor(channels, least, largest, torch.int32)
    if d.chance(0.3):  # Quarters, which float32 subtracts exactly.
        zero = d.tensor(channels, 4 * least, 4 * largest, torch.int32) / 4
    return x, scale, zero, axis if per_channel else d.choice(1.0, 1.0, 1.0, 0.0), least, largest


_PER_CHANNEL, _THREE = "FakeQuantPerChannelAffineCachemask", (ones(3), ones(3).int())
refuse(_PER_CHANNEL, r"scale: expected shape \[2\]", ones(2, 3), *_THREE, 0)
refuse(_PER_CHANNEL, "axis: expected an axis from -2 to 1", ones(2, 3), *_THREE, 2)
refuse(_PER_CHANNEL, "quantMax: expected", ones(2, 3), *_THREE, 1, 5, 4)
refuse("FakeQuantPerTensorAffineCachemask", "scale: expected a shape of 1", ones(3), *_THREE)


def _quantize(a: Arguments) -> Tensor:
    """The steps of PyTorch's kernels, which take float32 and integer zero points alone."""
    x, limits = _working(a.x), torch.iinfo(a.dtype)

    def aligned(numbers: Tensor) -> Tensor:
        if numbers.numel() == 1:
            return numbers.reshape([1] * x.ndim)
        if numbers.ndim != 1 or x.ndim == 1:
            return numbers
        return numbers.reshape(len(numbers), *[1] * (x.ndim - 1 - a.axis % x.ndim))

    steps = x * aligned(a.scale).float().reciprocal()
    zero = aligned(torch.tensor(0) if a.zeroPoint is None else a.zeroPoint)
    codes = (
        (steps + zero.to(torch.float64 if a.dtype == torch.int32 else torch.float32))
        .round()
        .double()
    )
    return codes.clamp(limits.min, limits.max).nan_to_num(0).to(a.dtype)


@row("Quantize", oracle=_quantize, native=True)
def _codes(d: Draw) -> Sample:
    x = d.tensor(d.shape(empty=False), -99, 99, special=True)
    axis = d.axis(x.ndim)
    channels = [x.shape[axis] if x.ndim and d.flag() else 1]
    zero = d.maybe(d.tensor(channels, -9, 9, d.choice(torch.int32, torch.float32)))
    dtype = d.choice(torch.int8, torch.uint8, torch.int32)
    return x, d.tensor(channels, 0.1, 2, torch.float32), zero, dtype, axis


refuse("Quantize", r"scale: expected shape \[3\]", ones(2, 3), ones(2), None, torch.int8)
refuse("Quantize", "dtype: expected dtype", ones(2), ones(1), None, torch.int64)
