"""Products with one or two operands of small integers."""

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn._check.codes import Codes, Near, checker, unpacked
from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import Arguments, Scaled, ones, refuse, row


def _sizes(d: Draw) -> tuple[int, int, int]:
    """Rows, columns and depth. A large product has several blocks, and work for several threads."""
    if d.large:
        return d.choice((2, 2100, 576), (13, 200, 544), (170, 200, 64), (3, 72, 4160))
    rows, columns, depth = d.choice(1, 2, 3, 7, 14, 35), d.size(), d.choice(d.size(), 64, 96)
    return (rows, columns, depth) if d.chance(0.9) else d.choice((0, 8, 8), (3, 8, 0), (3, 0, 8))


def _batches(d: Draw) -> tuple[list[int], list[int]]:
    batch = d.choice([], [], [], [2], [2, 3]) if not d.large else []
    return d.broadcast(batch), d.broadcast(batch)


def _weight(d: Draw, batch: list[int], depth: int, columns: int) -> tuple[Tensor, int]:
    """With its number of columns, which packing may round up."""
    place = d.choice(0, 0, 1, 2 if depth and depth % 8 == 0 else 0)
    shape = [[depth, columns], [depth, -(-columns // 8)], [depth // 8, columns]][place]
    codes = d.tensor([*batch, *shape], -(2**31), 2**31, torch.int32 if place else torch.int8)
    return codes, shape[1] * (8 if place == 1 else 1)


def _integers(w: Tensor, depth: int) -> Tensor:
    return (unpacked(w, -1 if w.shape[-2] == depth else -2) if w.itemsize == 4 else w).double()


def _spread(numbers: Tensor, group: int, depth: int) -> Tensor:
    return numbers[torch.arange(depth) // group] if group else numbers


def _scale_and_offset(scale: Tensor | None, offset: Tensor | None) -> tuple[Tensor, Tensor]:
    packed = torch.zeros(())
    if scale is not None and not scale.is_floating_point():
        packed = ((scale.long() >> 37) + 256) % 512 - 256
        scale = scale.long().int().view(torch.float32)
    scale = torch.ones(()) if scale is None else scale
    return scale.double(), (packed if offset is None else offset).double()


def _scales(d: Draw, shape: list[int], most: float) -> Tensor:
    """Some are packed with offsets."""
    scale = d.tensor(shape, -most, most, torch.float32)
    if d.chance(0.7):
        return scale
    return scale.view(torch.int32).long() % 2**32 + (d.indices(shape, 512).long() << 37)


def _weighted(a: Arguments) -> Near:
    depth = a.x.shape[-1]
    offset = 0 if a.offset is None else _spread(a.offset, a.groupSize, depth)
    weights = (_integers(a.w, depth) + offset) * _spread(a.scale, a.groupSize, depth)
    bias = 0 if a.bias is None else a.bias
    return Near(a.x @ weights + bias, a.x.abs() @ weights.abs() + abs(bias))


def _weight_quant(a: Arguments) -> Scaled | None:
    return Scaled((v := _weighted(a)).value, v.magnitude) if a.outScale is None else None


def _weight_quant_codes(a: Arguments) -> dict[str, Near]:
    if a.outScale is None:
        return {}
    v, (scale, offset) = _weighted(a), _scale_and_offset(a.outScale, a.outOffset)
    return {"out": Codes(v.value * scale + offset, v.magnitude * scale.abs() + offset.abs())}


_WEIGHT_QUANT = "WeightQuantBatchMatmulV2 WeightQuantBatchMatmulV3 WeightQuantBatchMatmulNz"
for _name in _WEIGHT_QUANT.split():
    row(_name, check=checker(_name, _weight_quant_codes, 32))


@row(_WEIGHT_QUANT, oracle=_weight_quant, ulps=32, dtypes=lambda a: a.x.dtype)
def _weight_quant_sample(d: Draw) -> Sample:
    (rows, columns, depth), (left, right) = _sizes(d), _batches(d)
    (w, columns), group = _weight(d, right, depth, columns), d.choice(0, 32, 64, 7)
    groups = [-(-depth // group), columns] if group else d.broadcast([1, columns])
    out_scale = _scales(d, d.choice([1], [columns]), 9) if d.chance(0.25) else None
    return d.named(
        x=d.tensor([*left, rows, depth]),
        w=w,
        scale=d.tensor(groups, -0.05, 0.05, d.float_dtype()),
        offset=d.tensor(groups, -8, 8) if d.flag() else None,
        outScale=out_scale,
        outOffset=d.tensor([columns]) if out_scale is not None and d.flag() else None,
        bias=d.maybe(d.tensor([columns])),
        groupSize=group,
    )


def _exact_product(a: Arguments) -> Scaled:
    x1 = a.x1.mT if a.values.get("transposeX1") else a.x1
    x1 = (unpacked(x1) if x1.itemsize == 4 else x1).double()
    depth, given = x1.shape[-1], a.values.get("x2Offset")
    x2 = _integers(a.x2.mT if a.values.get("transposeX2") else a.x2, depth)
    scale, offset = _scale_and_offset(a.x2Scale, given)
    count = len(scale) if scale.dim() == 2 else 1
    group = a.groupSize % 2**16 or depth // count
    is_whole = a.bias is not None and a.bias.dtype == torch.int32
    bias = torch.zeros(()) if a.bias is None else a.bias.double()
    both_matrices = scale.dim() == offset.dim() == 2 and a.x2Scale.is_floating_point()
    if 0 < group < depth or both_matrices:
        zero = torch.zeros(()) if given is None else offset
        scale, zero = (
            _spread(n, group, depth) if group < depth and n.dim() else n for n in (scale, zero)
        )
        value, reach = (
            x1 @ ((x2 - zero) * scale),
            x1.abs() @ ((x2.abs() + zero.abs()) * scale.abs()),
        )
        offset = torch.zeros(())
    else:
        value = reach = (x1 @ x2 + bias * is_whole) * scale
    rows = torch.ones(()) if a.x1Scale is None else a.x1Scale
    rows, bias = rows[:, None] if rows.dim() == 1 else rows, bias * (not is_whole)
    value, reach = value * rows + offset + bias, (reach * rows).abs() + offset.abs() + bias.abs()
    if form := a.values.get("approximate"):
        value = F.gelu(value, approximate="tanh" if form == "gelu_tanh" else "none")
    return Scaled(value, reach)


_EXACT = "QuantMatmulV5 QuantMatmulWeightNz FusedQuantMatmul FusedQuantMatmulWeightNz"


@row(_EXACT, oracle=_exact_product, ulps=8, dtypes=lambda _: torch.float32)
def _exact_product_sample(d: Draw) -> Sample:
    (rows, columns, depth), (left, right) = _sizes(d), _batches(d)
    packs, turns = depth % 8 == 0 and d.chance(0.3), not d.name.startswith("Fused")
    dtype = torch.int32 if packs else torch.int8
    x1 = d.tensor([*left, rows, depth // (8 if packs else 1)], -(2**31), 2**31, dtype)
    x2, columns = _weight(d, right, depth, columns)
    group = 32 if depth > 32 and d.chance(0.3) else 0
    scales = [-(-depth // group), columns] if group else d.choice([1], [columns])
    bias = d.choice([columns], [*left, 1, columns])
    turn_x1, turn_x2 = turns and not packs and d.flag(), turns and d.flag()
    return d.named(
        x1=x1.mT if turn_x1 else x1,
        x2=x2.mT if turn_x2 else x2,
        x1Scale=d.maybe(d.tensor(d.choice([rows], [1], [*left, rows, 1]), -0.1, 0.1)),
        x2Scale=_scales(d, scales, 0.002),
        x2Offset=d.tensor(scales, -8, 8) if d.chance(0.4) else None,
        bias=d.maybe(
            d.tensor(bias) if group or d.flag() else d.tensor(bias, -9e4, 9e4, torch.int32)
        ),
        transposeX1=turn_x1,
        transposeX2=turn_x2,
        approximate=d.choice("gelu_erf", "gelu_tanh"),
        groupSize=group,
    )


def _dynamic_product(a: Arguments) -> Scaled:
    x = a.x if a.smoothScale is None else a.x * a.smoothScale.flatten()
    largest = F.pad(x.abs(), (0, 1, 0, 1)).amax((0, 1) if a.quantMode == "pertensor" else 1, True)
    scale = largest[: len(x)] / 127 if a.xScale is None else a.xScale.reshape(-1, 1)
    steps = x / scale.where(scale != 0, 1)
    weights = (a.weight.mT if a.transposeWeight else a.weight).double() * a.weightScale.flatten()
    out = steps.round().clamp(-128, 127) @ weights * scale
    # A code that is all but a tie may go either way, which the bound of 8 ulps must then allow.
    ties = ((steps % 1 - 0.5).abs() <= steps.abs() * 2**-21).double() @ weights.abs() * scale.abs()
    return Scaled(out, out.abs() + ties * 2**20)


@row("QuantMatmulDequant", oracle=_dynamic_product, ulps=8, dtypes=lambda a: a.x.dtype)
def _dynamic_product_sample(d: Draw) -> Sample:
    (rows, columns, depth), turns = _sizes(d), d.flag()
    return d.named(
        x=d.tensor([rows, depth]),
        weight=d.tensor([columns, depth] if turns else [depth, columns], -128, 127, torch.int8),
        weightScale=d.tensor([columns], -0.01, 0.01, torch.float32),
        xScale=d.tensor(d.choice([1], [rows]), 0.01, 0.1, torch.float32) if d.flag() else None,
        smoothScale=d.maybe(d.tensor([depth])),
        quantMode=d.choice("pertoken", "pertensor"),
        transposeWeight=turns,
    )


_WEIGHTS = ones(2, 64), ones(64, 3).char(), ones(3)
refuse(_WEIGHT_QUANT, r"w: expected shape \[32, 3\]", *_WEIGHTS, x=ones(2, 32))
refuse(_WEIGHT_QUANT, "w: expected dtype", *_WEIGHTS, w=ones(64, 3))
refuse(_WEIGHT_QUANT, r"scale: expected shape \[2, 3\]", *_WEIGHTS, groupSize=32)
refuse(_WEIGHT_QUANT, "groupSize: expected at least 0", *_WEIGHTS, groupSize=-1)
refuse(_WEIGHT_QUANT, "outOffset: expected null", *_WEIGHTS, outOffset=ones(3))
_CODES = ones(2, 64).char(), ones(64, 3).char(), ones(2), ones(3)
refuse(_EXACT, r"x2: expected shape \[64, 3\]", *_CODES, x2=ones(32, 3).char())
refuse(_EXACT, r"x1Scale: expected shape \[2\]", *_CODES, x1Scale=ones(3))
refuse(_EXACT, r"x2Scale: expected shape \[2, 3\]", *_CODES, groupSize=32)
refuse(_EXACT, "groupSize: .* blocks are not supported", *_CODES, groupSize=128 << 16 | 128)
refuse(_EXACT, "x1: expected a depth of at most 131071", *_CODES, x1=ones(1, 2**14).int())
refuse("QuantMatmulV5", "yOffset: expected null", *_CODES, yOffset=ones(3))
refuse("QuantMatmulDequant", "bias: expected null", ones(2, 3), *_WEIGHTS[1:], ones(3))
