"""Rounding to codes and back, alone and after norms and activations."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn._check.codes import Codes, Near, Reference, checker, unpacked
from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import Arguments, Sampler, Scaled, ones, refuse, row

_INT8, _INT32, _INT4 = 2, 3, 29  # As aclDataType numbers them.
_MODES = "rint", "rint", "round", "floor", "ceil", "trunc"


def _coded(names: str, reference: Reference, ulps: float = 8) -> Callable[[Sampler], Sampler]:
    for name in names.split():
        row(name, oracle=None, check=checker(name, reference, ulps))
    return row(names)


def _bits(a: Arguments) -> int:
    return 4 if a.values.get("dstType") in (torch.int32, _INT32, _INT4) else 8


def _flat(x: Tensor, axes: int = 1) -> Tensor:
    return x.reshape(math.prod(x.shape[:-axes]), math.prod(x.shape[-axes:]))


def _along(numbers: Tensor | None, otherwise: float, groups: Tensor | None = None) -> Tensor:
    """A row for all, or one for each row, given the rows' groups."""
    if numbers is None:
        return torch.tensor(otherwise, dtype=torch.float64)
    if groups is None or numbers.numel() == 1:
        return numbers.double().flatten()
    return (numbers if numbers.dim() == 2 else numbers[:, None]).double()[groups]


def _groups(a: Arguments, rows: int, counts: bool = False) -> tuple[Tensor | None, Tensor]:
    """Each row's group, and a column that is 1 where it has one."""
    if a.values.get("groupIndex") is None:
        return None, torch.ones(rows, 1)
    ends = a.groupIndex.flatten().cumsum(0) if counts else a.groupIndex.flatten()
    groups = (torch.arange(rows)[:, None] >= ends).sum(1)
    return groups.clamp(max=len(ends) - 1), (groups < len(ends)).double()[:, None]


def _static(a: Arguments, v: Near, factor: Tensor, offset: Tensor) -> Codes:
    magnitude = (v.magnitude * factor).abs() + offset.abs()
    return Codes(v.value * factor + offset, magnitude, _bits(a), a.values.get("roundMode", "rint"))


def _largest(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return x.amax(axes, keepdim=True) if x.numel() else x.sum(axes, keepdim=True)


def _dynamic(
    a: Arguments, v: Near, factor: Tensor, axes: tuple[int, ...] = (-1,), symmetric: bool = True
) -> dict[str, Near]:
    x, most = v.value * factor, 2 ** (_bits(a) - 1) - 1
    reach = _largest((v.magnitude * factor).abs(), axes)
    high, low = _largest(x, axes), -_largest(-x, axes)
    scale, offset = _largest(x.abs(), axes) / most, torch.zeros_like(high)
    if not symmetric:
        high, low = high.where(high != low, high.relu()), low.where(high != low, -(-low).relu())
        scale = (high - low) / (2 * most + 1)
        offset = (most - high / scale).where(scale != 0, 0)
    step = scale.where(scale != 0, 1)
    # The span of values that lie close together loses digits, and so does all that follows from it.
    steps = (reach / step + most) * (1 if symmetric else 1 + reach / step / most)
    codes = Codes(x / step + offset, steps, _bits(a), a.values.get("roundMode", "rint"))
    return {"y": codes, "scale": Near(scale, reach / most), "offset": Near(offset, steps)}


def _exact(x: Tensor) -> Near:
    return Near(x, x)


def _values(d: Draw, multiple: int = 1, least: int = 1) -> Tensor:
    """Sometimes with a row of zeros."""
    *rows, width = d.shape(least, 3)
    x = d.tensor([*rows, -(-width // multiple) * multiple], -4, 4)
    if x.numel() and d.chance(0.3):
        _flat(x)[0] = 0
    return x


def _numbers(d: Draw, count: int, low: float, high: float, groups: Tensor | None = None) -> Tensor:
    shapes = [[count], [count], [1]] if groups is None else [[len(groups), count], [len(groups)]]
    return d.tensor(d.choice(*shapes), low, high, d.float_dtype())


def _ends(d: Draw, rows: int, whole: bool = True) -> Tensor:
    ends = d.indices([d.integer(1, 4)], rows + 1).sort().values
    if whole:
        ends[-1] = rows
    return ends


def _counts(ends: Tensor) -> Tensor:
    return ends.diff(prepend=ends.new_zeros(1))


def _ascend_quant(a: Arguments) -> dict[str, Near]:
    scale, offset = _along(a.scale, 1), _along(a.offset, 0)
    if a.values.get("axis") == -2:
        scale, offset = scale[..., None], offset[..., None]
    return {"y": _static(a, _exact(a.x), scale, offset)}


@_coded("AscendQuant AscendQuantV3", _ascend_quant, ulps=2)
def _ascend_quant_sample(d: Draw) -> Sample:
    dtype, axis = d.choice(torch.int8, torch.int32), d.choice(-1, -2) if "V3" in d.name else -1
    x, most = _values(d, 8 if dtype == torch.int32 else 1, -axis), 50 if dtype == torch.int8 else 3
    scale, offset = (_numbers(d, x.shape[axis], -most, most) for _ in range(2))
    given = {"roundMode": d.choice(*_MODES), "dstType": dtype, "axis": axis}
    return d.named(x=x, scale=scale, offset=d.maybe(offset), **given)


def _group_quant(a: Arguments) -> dict[str, Near]:
    groups, _ = _groups(a, len(x := _flat(a.x)))
    return {"y": _static(a, _exact(x), _along(a.scale, 1, groups), _along(a.offset, 0))}


@_coded("GroupQuant", _group_quant, ulps=2)
def _group_quant_sample(d: Draw) -> Sample:
    dtype = d.choice(torch.int8, torch.int32)
    x = _values(d, 8 if dtype == torch.int32 else 1)
    ends = _ends(d, len(_flat(x)))
    scale = _numbers(d, x.shape[-1], -9, 9, ends)
    return x, scale, ends.squeeze(), d.maybe(d.tensor([1])), dtype


def _anti_quant(a: Arguments) -> Tensor:
    codes = unpacked(a.x) if a.x.dtype == torch.int32 else a.x
    return ((codes + _along(a.offset, 0)) * _along(a.scale, 1)).reshape(codes.shape)


@row("AscendAntiQuant", oracle=_anti_quant, ulps=2)
def _anti_quant_sample(d: Draw) -> Sample:
    x = d.tensor(d.shape(1, 3), -(2**31), 2**31, d.choice(torch.int8, torch.int32))
    width = x.shape[-1] * (8 if x.dtype == torch.int32 else 1)
    return x, _numbers(d, width, -2, 2), d.maybe(_numbers(d, width, -9, 9)), d.float_dtype()


def _dequantized(a: Arguments, groups: Tensor | None = None) -> Near:
    bias, is_whole = _along(a.bias, 0, groups), a.bias is not None and a.bias.dtype == torch.int32
    scaled = (_flat(a.x) + bias * is_whole) * _along(a.weightScale, 1, groups)
    scaled, after = scaled * _along(a.activationScale, 1)[..., None], bias * (not is_whole)
    return Near(scaled + after, scaled.abs() + after.abs())


def _dequant_bias(a: Arguments) -> Scaled:
    v = _dequantized(a)
    return Scaled(v.value.reshape(a.x.shape), v.magnitude.reshape(a.x.shape))


def _sums(d: Draw, x: Tensor, groups: Tensor | None = None) -> dict[str, Any]:
    width = [x.shape[-1]] if groups is None else [len(groups), x.shape[-1]]
    return {
        "x": d.tensor(x.shape, -3000, 3000, torch.int32),
        "weightScale": d.tensor(width, -0.01, 0.01, d.float_dtype()),
        "activationScale": d.maybe(d.tensor([len(_flat(x))], 0.1, 0.5, torch.float32)),
        "bias": d.choice(None, d.tensor(width, -999, 999, torch.int32), d.tensor(width)),
    }


_FLOAT_TYPES = {0: torch.float32, 1: torch.float16, 27: torch.bfloat16}
row("DequantBias", oracle=_dequant_bias, ulps=4, dtypes=lambda a: _FLOAT_TYPES[a.dstType])
row("DequantBias")(lambda d: d.named(**_sums(d, _values(d)), dstType=d.choice(*_FLOAT_TYPES)))


def _packed_scales(a: Arguments) -> Tensor:
    fraction, exponent = torch.frexp(a.scale.double())
    kept = (torch.round if a.values.get("roundMode") else torch.trunc)(fraction * 2**11) / 2**11
    bits = torch.ldexp(kept, exponent).float().view(torch.int32).long() % 2**32
    if a.offset is None:
        return bits + 2**46
    offset = a.offset.double().round().clamp(-256, 255).long() % 512
    if offset.numel() == 1:
        offset = offset.reshape(())
    elif bits.numel() == 1:
        bits = bits.reshape(())
    packed: Tensor = bits + offset * 2**37 + 2**46
    return packed


@row("TransQuantParamV2 TransQuantParamV3", oracle=_packed_scales, ulps=0)
def _packed_scales_sample(d: Draw) -> Sample:
    count = d.size(most=600)
    scale, offset = _numbers(d, count, -2, 2), d.maybe(_numbers(d, count, -300, 300))
    return d.named(scale=scale, offset=offset, roundMode=d.integer(0, 1))


def _dynamic_quant(a: Arguments) -> dict[str, Near]:
    symmetric = a.values.get("isSymmetrical", "offset" not in a.written)
    if (span := a.values.get("quantMode")) == "perchannel":
        return _dynamic(a, _exact(a.x), _along(a.smoothScales, 1)[..., None], (-2,), symmetric)
    smooth = _along(a.smoothScales, 1, _groups(a, len(x := _flat(a.x)))[0])
    return _dynamic(a, _exact(x), smooth, (0, 1) if span == "pertensor" else (1,), symmetric)


@_coded("DynamicQuant DynamicQuantV2 DynamicQuantV3 DynamicQuantV4", _dynamic_quant, ulps=4)
def _dynamic_quant_sample(d: Draw) -> Sample:
    version = int(d.name.partition("V")[2] or 1)
    dtype = d.choice(_INT8, _INT32) if version > 1 else _INT8
    span = d.choice("pertoken", "perchannel", "pertensor") if version > 2 else "pertoken"
    x = _values(d, 8 if dtype == _INT32 else 1, 2)
    ends = _ends(d, len(_flat(x))) if version > 1 and span != "perchannel" and d.flag() else None
    by_row = span == "perchannel"
    smooth = d.tensor([x.shape[-2], 1]) if by_row else _numbers(d, x.shape[-1], -2, 2, ends)
    given = {"groupIndex": ends, "dstType": dtype, "isSymmetrical": d.flag(), "quantMode": span}
    return d.named(x=x, smoothScales=d.maybe(smooth), **given)


def _block_quant(a: Arguments) -> dict[str, Near]:
    (rows, columns), down, across = a.x.shape[-2:], a.rowBlockSize, a.colBlockSize
    blocks = F.pad(a.x.abs(), (0, -columns % across, 0, -rows % down))
    blocks = blocks.reshape(*a.x.shape[:-2], -(-rows // down), down, -(-columns // across), across)
    scale = (blocks.amax((-1, -3)) / (2 ** (_bits(a) - 1) - 1)).clamp(min=a.minScale)
    step = scale.repeat_interleave(down, -2).repeat_interleave(across, -1)[..., :rows, :columns]
    codes = _static(a, _exact(a.x), 1 / step.where(step != 0, 1), torch.zeros(()))
    return {"y": codes, "scale": _exact(scale)}


@_coded("DynamicBlockQuant DynamicBlockQuantV2", _block_quant, ulps=4)
def _block_quant_sample(d: Draw) -> Sample:
    dtype = d.choice(torch.int8, torch.int32)
    x = _values(d, 8 if dtype == torch.int32 else 1, 2)
    return x, d.choice(0, 0.025), d.choice(*_MODES), dtype, d.choice(1, 1, 3), d.choice(1, 5, 128)


def _normalized(a: Arguments) -> tuple[Near, dict[str, Near]]:
    x = a.x if "x" in a.values else a.x1 + a.x2
    rows = _flat(x, a.gamma.dim())
    rstd = (rows.square().mean(1, keepdim=True) + a.epsilon).rsqrt().nan_to_num(0)
    scaled, beta = rows * rstd * a.gamma.flatten(), _along(a.values.get("beta"), 0)
    v = Near(scaled + beta, scaled.abs() + beta.abs())
    return v, {"xOut": _exact(x), "rstd": _exact(rstd), "normOut": v}


def _norm_quant(a: Arguments) -> dict[str, Near]:
    v, results = _normalized(a)
    names = [("y", "scale", "offset")] if "x" in a.values else []
    for y, scale, zero in names or [(f"y{k}", f"scales{k}", f"zeroPoints{k}") for k in (1, 2)]:
        factor = _along(a.values[scale], 1) ** (-1 if a.values.get("divMode", True) else 1)
        factor *= a.values[scale] is not None
        results[y] = _static(a, v, factor, _along(a.values[zero], 0))
    return results


def _norm_arguments(d: Draw) -> dict[str, Any]:
    x = _values(d)
    axes = 2 if x.dim() > 1 and x.shape[-2] > 1 and d.chance(0.2) else 1
    gamma, beta = (d.tensor(x.shape[-axes:]) for _ in range(2))
    given = {"x": x, "x1": x, "x2": d.tensor(x.shape), "epsilon": d.choice(1e-6, 0.5)}
    return given | {"gamma": gamma, "beta": d.maybe(beta)}


@_coded("RmsNormQuant RmsNormQuantV3 AddRmsNormQuant AddRmsNormQuantV2", _norm_quant)
def _norm_quant_sample(d: Draw) -> Sample:
    given, divides = _norm_arguments(d), d.name == "RmsNormQuant" or d.flag()
    pairs = [("scale", "offset"), ("scales1", "zeroPoints1"), ("scales2", "zeroPoints2")]
    for scale, zero in pairs[: d.integer(2, 3)]:
        shape = d.choice([1], given["gamma"].shape)
        least = 0.01 if divides else 10
        given[scale] = d.tensor(shape, least, 8 * least, d.float_dtype())
        given[zero] = d.maybe(d.tensor(shape, -9, 9, d.choice(torch.int8, torch.int32, d.dtype)))
    return d.named(**given, divMode=divides, outputRstd=d.flag())


def _norm_dynamic_quant(a: Arguments) -> dict[str, Near]:
    v, results = _normalized(a)
    smooth = a.smoothScale1, a.smoothScale2
    for k, is_wanted in enumerate(a.outputMask or [True, all(s is not None for s in smooth)]):
        found = _dynamic(a, v, _along(smooth[k], 1))
        for name in "y", "scale":
            results[f"{name}{k + 1}"] = found[name] if is_wanted else _exact(torch.zeros(()))
    return results


@_coded("AddRmsNormDynamicQuantV2", _norm_dynamic_quant)
def _norm_dynamic_quant_sample(d: Draw) -> Sample:
    given, mask = _norm_arguments(d), d.choice(None, [True, True], [True, False], [False, True])
    for k, is_wanted in enumerate(mask or [True, d.flag()]):
        smooth = d.tensor(given["gamma"].shape) if is_wanted else None
        given[f"smoothScale{k + 1}"] = d.maybe(smooth) if mask else smooth
    return d.named(**given, outputMask=mask)


def _by_mode(a: Arguments, v: Near, factor: Tensor, offset: Tensor) -> dict[str, Near]:
    if a.quantMode == "dynamic":
        return _dynamic(a, v, factor)
    return {"y": _static(a, v, factor, offset), "scale": _exact(torch.zeros(len(v.value)))}


def _gelu_quant(a: Arguments) -> dict[str, Near]:
    v = Near(F.gelu(x := _flat(a.x), approximate=a.approximate), x)
    return _by_mode(a, v, _along(a.inputScale, 1), _along(a.inputOffset, 0))


@_coded("GeluQuant", _gelu_quant)
def _gelu_quant_sample(d: Draw) -> Sample:
    dtype, mode = d.choice(torch.int8, torch.int32), d.choice("static", "dynamic")
    x = _values(d, 8 if dtype == torch.int32 else 1)
    scale, offset = (d.maybe(_numbers(d, x.shape[-1], -30, 30)) for _ in range(2))
    return x, scale, offset, d.choice("none", "tanh"), mode, d.choice(*_MODES), dtype


def _gated(a: Arguments, x: Near) -> Near:
    mode, half = a.values.get("swigluMode", 0), x.value.shape[1] // 2
    parts = [slice(half), slice(half, None)][:: 1 if a.activateLeft else -1]
    parts = [slice(0, None, 2), slice(1, None, 2)] if mode == 1 else parts
    gate, other = (x.value[:, part] for part in parts)
    reach = (x.magnitude[:, parts[0]].abs()) * (x.magnitude[:, parts[1]].abs() + bool(mode))
    if not mode:
        return Near(F.silu(gate) * other, reach)
    gate, other = gate.clamp(max=a.clampLimit), other.clamp(-a.clampLimit, a.clampLimit)
    return Near(gate * torch.sigmoid(a.gluAlpha * gate) * (other + a.gluBias), reach)


def _swiglu_quant(a: Arguments) -> dict[str, Near]:
    groups, kept = _groups(a, len(x := _flat(a.x)), a.groupListType)
    factor, offset = _along(a.smoothScales, 1, groups) * kept, _along(a.offsets, 0, groups) * kept
    results = _by_mode(a, _gated(a, _exact(x)), factor, offset)
    if a.quantMode == "dynamic":
        step = results["scale"]
        is_written = (kept > 0) & (x.numel() > 0)
        results["scale"] = Near(
            (1 / step.value).where(is_written, 0), step.magnitude / step.value**2
        )
    return results


@_coded("SwiGluQuantV2", _swiglu_quant)
def _swiglu_quant_sample(d: Draw) -> Sample:
    dtype, counts = d.choice(_INT8, _INT4), d.integer(0, 1)
    x = _values(d, 4 if dtype == _INT4 else 2)
    ends = _ends(d, len(_flat(x)), d.flag()) if d.flag() else None
    scale, offset = (d.maybe(_numbers(d, x.shape[-1] // 2, -9, 9, ends)) for _ in range(2))
    index = _counts(ends) if counts and ends is not None else ends
    return x, scale, offset, index, d.flag(), d.choice("static", "dynamic"), counts, dtype


def _dequant_swiglu_quant(a: Arguments) -> dict[str, Near]:
    groups, kept = _groups(a, len(_flat(a.x)), counts=True)
    factor = _along(a.quantScale, 1, groups) ** (-1 if a.quantMode == "static" else 1)
    offset = _along(a.quantOffset, 0, groups)
    return _by_mode(a, _gated(a, _dequantized(a, groups)), factor * kept, offset * kept)


@_coded("DequantSwigluQuant DequantSwigluQuantV2", _dequant_swiglu_quant)
def _dequant_swiglu_quant_sample(d: Draw) -> Sample:
    dtype = d.choice(_INT8, _INT32) if "V2" in d.name else _INT8
    x = _values(d, 16 if dtype == _INT32 else 2)
    counts = _counts(_ends(d, len(_flat(x)), d.flag())) if d.flag() else None
    return d.named(
        **(_sums(d, x, counts) if d.chance(0.7) else {"x": x}),
        quantScale=d.maybe(_numbers(d, x.shape[-1] // 2, 0.1, 1, counts)),
        quantOffset=d.maybe(_numbers(d, x.shape[-1] // 2, -5, 5, counts)),
        groupIndex=counts,
        activateLeft=d.flag(),
        quantMode=d.choice("static", "dynamic"),
        dstType=dtype,
        roundMode=d.choice(*_MODES),
        swigluMode=d.integer(0, 2),
        clampLimit=d.choice(7.0, 1.5),
    )


_X, _NORM = ones(4, 6), (ones(4, 6), ones(4, 6), ones(6))
refuse("AscendQuant AscendQuantV3", r"scale: expected shape \[6\]", _X, ones(4))
refuse("AscendQuant", "sqrtMode: expected 0", _X, ones(6), sqrtMode=True)
refuse("AscendQuant", r"x: expected shape \[4, 8\]", _X, ones(6), dstType=torch.int32)
refuse("AscendQuantV3", "axis: expected one of the last two", ones(2, 3, 4), ones(2), axis=0)
refuse("AscendAntiQuant", r"scale: expected shape \[48\]", _X.int(), ones(6))
refuse("DequantBias", r"activationScale: expected shape \[4\]", _X.int(), ones(6), ones(6))
refuse("TransQuantParamV2", r"offset: expected shape \[3\]", ones(3), ones(2))
for _ends_given, _text in ([3, 2], "an end from 3 to 4"), ([1, 5], "given 5"), ([1, 3], "row 4"):
    _index = torch.tensor(_ends_given)
    refuse("GroupQuant DynamicQuantV2", f"groupIndex: .*{_text}", _X, ones(2, 6), _index)
refuse("DynamicQuantV2", r"smoothScales: expected shape \[2, 6\]", _X, ones(3, 6), _index)
refuse("DynamicQuantV2", "dstType: expected 2", _X, dstType=34)
refuse("DynamicQuantV4 DynamicBlockQuantV2", "dstTypeMax: expected 0", _X, dstTypeMax=15.0)
refuse("DynamicBlockQuant", "colBlockSize: expected at least 1", _X, colBlockSize=0)
refuse("RmsNormQuant", r"gamma: expected shape \[6\]", _X, ones(4), None, ones(1))
refuse("AddRmsNormQuant", r"x2: expected shape \[4, 6\]", *_NORM, ones(6), x2=ones(6))
refuse("AddRmsNormDynamicQuantV2", "outputMask: expected a flag", *_NORM, outputMask=[False] * 2)
refuse("GeluQuant", r"inputOffset: expected shape \[6\]", _X, ones(6), ones(5))
refuse("SwiGluQuantV2", r"x: expected shape \[4, 8\]", _X, dstType=_INT4)
refuse("DequantSwigluQuant", "weightScale: expected null", _X, ones(6))
for _index in torch.tensor([3, 2]), torch.tensor([3, -1]):
    refuse("DequantSwigluQuant", "groupIndex: expected a count from 0 to 1", _X, groupIndex=_index)
refuse("DequantSwigluQuantV2", "activateDim: expected the last", _X, activateDim=0)
