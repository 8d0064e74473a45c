"""Matrix products, and what is built on them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import Arguments, Scaled, ones, refuse, row

# Relative to the sum of the terms' magnitudes. Equal terms can all round the same way.
row("Matmul Mm BatchMatMul Mv Addmm InplaceAddmm Baddbmm Gemm", scale="absolute", ulps=32)
row("InplaceBaddbmm Addbmm Addmv", scale="absolute", ulps=32)
row("MatmulWeightNz BatchMatMulWeightNz AddmmWeightNz", scale="absolute", ulps=32)


def _sizes(d: Draw) -> list[int]:
    """Rows, columns and depth."""
    if d.large:
        sizes = [d.choice(1, 3, 8, 50, 130), d.integer(100, 300), d.integer(200, 700)]
        d.rng.shuffle(sizes)
        return sizes
    return [0 if d.chance(0.03) else d.size() for _ in range(3)]


def _operand(d: Draw, shape: Sequence[int]) -> Tensor:
    if not d.dtype.is_floating_point:  # The sums wrap.
        return d.tensor(shape, -(2**40), 2**40)
    return d.tensor(shape, dtype=d.float_dtype() if d.chance(0.15) else d.dtype)


def _pair(d: Draw, batch: Sequence[int] = ()) -> tuple[Tensor, Tensor]:
    rows, columns, depth = _sizes(d)
    first, second = ([n if d.chance(0.75) else 1 for n in batch] for _ in range(2))
    return _operand(d, [*first, rows, depth]), _operand(d, [*second, depth, columns])


def _factor(d: Draw) -> float:
    if not d.dtype.is_floating_point:
        return d.choice(1, 1, 0, d.integer(2, 99))
    return d.choice(1.0, 1.0, 0.0, d.integer(-16, 16) / 8)


def _added(a: Arguments) -> Any:
    """ATen has no transposing form, and broadcasts no batch."""
    left = a.a.T if a.values.get("transA") else a.a
    right = a.b.T if a.values.get("transB") else a.b
    return a.alpha * (left @ right) + (a.beta * a.c if a.beta else 0)


@row("Matmul MatmulWeightNz")
def _matmul(d: Draw) -> Sample:
    a, b = _pair(d, [d.choice(1, 2, 3) for _ in range(d.integer(0, 1 if d.large else 4))])
    if d.chance(0.15):
        a = _operand(d, a.shape[-1:])
    if d.chance(0.15):
        b = _operand(d, a.shape[-1:])
    elif d.chance(0.2):
        b = _operand(d, b.shape[-2:])
    return a, b, d.integer(0, 4)


@row("Mm")
def _mm(d: Draw) -> Sample:
    if d.chance(0.15):  # Either operand could be the output.
        side = d.size()
        return d.tensor([side, side]), d.tensor([side, side])
    return _pair(d)


@row("BatchMatMul BatchMatMulWeightNz", oracle=lambda a: a.a @ a.b)
def _batch_mat_mul(d: Draw) -> Sample:
    return _pair(d, [d.choice(0, 1, 2, 3, 3, 5, 7)])


@row("Mv")
def _mv(d: Draw) -> Sample:
    a, _ = _pair(d)
    return a, _operand(d, a.shape[1:])


def _addend(d: Draw, shape: Sequence[int], beta: float) -> Tensor:
    c = _operand(d, d.broadcast(shape) if d.op.outputs else shape)
    return c if beta or not c.is_floating_point() else c.fill_(torch.nan)


@row("Addmv", oracle=_added)
def _addmv(d: Draw) -> Sample:
    (a, b), beta = _mv(d), _factor(d)
    return _addend(d, a.shape[:1], beta), a, b, _factor(d), beta


@row("Addbmm")
def _addbmm(d: Draw) -> Sample:
    (rows, columns, depth), count, beta = _sizes(d), d.integer(0, 3), _factor(d)
    a, b = _operand(d, [count, rows, depth]), _operand(d, [count, depth, columns])
    return _addend(d, [rows, columns], beta), a, b, beta, _factor(d)


@row("Addmm InplaceAddmm AddmmWeightNz")
@row("Baddbmm InplaceBaddbmm", oracle=_added)
def _addmm(d: Draw) -> Sample:
    (a, b), beta = _pair(d, [d.integer(1, 4)] if "Baddbmm" in d.name else []), _factor(d)
    shape = [*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]]
    return _addend(d, shape, beta), a, b, beta, _factor(d)


@row("Gemm", oracle=_added)
def _gemm(d: Draw) -> Sample:
    a, b = _pair(d)
    beta, turn_a, turn_b = _factor(d), d.integer(0, 1), d.integer(0, 1)
    c = _operand(d, d.broadcast([len(a), b.shape[1]])) if beta else None
    return a.T if turn_a else a, b.T if turn_b else b, c, _factor(d), beta, turn_a, turn_b


row("TransMatmulWeight", oracle=lambda a: a.weight, native=True)
row("TransMatmulWeight", sample=lambda d: (d.tensor(d.shape(2, 3)),))


def _expanded(a: Arguments, depth: int) -> Tensor:
    """The matrix that interleaved codes and their scales stand for."""
    codes = a.weight.to(torch.int8).permute(0, 3, 1, 2, 4).flatten(3)
    if a.weight.shape[2] == 4:
        codes = torch.stack([codes << 4 >> 4, codes >> 4], -1).flatten(3)
    weights: Tensor = codes * a.scale.mT[..., None]
    return weights.flatten(2).flatten(0, 1)[: a.outFeatures, :depth]


def _interleaved(d: Draw, columns: int, depth: int) -> tuple[Tensor, Tensor]:
    blocks = [-(-columns // 16), -(-depth // 32)]
    codes = d.tensor([*blocks, d.choice(8, 4), 16, 4], -128, 127, torch.int8)
    scale = d.tensor([*blocks, 16], -0.05, 0.05, d.float_dtype())
    return codes.view(d.choice(torch.int8, torch.uint8)), scale


def _integer_product(a: Arguments) -> Scaled:
    """The rounding of x is part of the definition, and takes place in float32."""
    depth = a.x.shape[-1]
    x = a.x.float() * (1 if a.inputScale is None else a.inputScale.float())
    groups = torch.nn.functional.pad(x, (0, -depth % 32)).unflatten(-1, (-1, 32))
    steps = groups.abs().amax(-1, keepdim=True) / 127
    x = ((groups / steps).nan_to_num().round().double() * steps).flatten(-2)[..., :depth]
    weights, bias = _expanded(a, depth).T, 0 if a.bias is None else a.bias
    return Scaled(x @ weights + bias, x.abs() @ weights.abs() + abs(bias))


@row("QuantizedLinear", oracle=_integer_product, ulps=8, dtypes=lambda a: a.x.dtype)
def _quantized_linear(d: Draw) -> Sample:
    rows, columns, depth = _sizes(d)
    leading = [rows] if d.large else d.choice([], [rows], [rows], [2, rows], [rows, 1, 3])
    bias, factors = (d.maybe(_operand(d, [size])) for size in (columns, depth))
    return d.tensor([*leading, depth]), *_interleaved(d, columns, depth), bias, columns, factors


row("QuantizedEmbedding", ulps=0, dtypes=lambda _: torch.float32)


@row("QuantizedEmbedding", oracle=lambda a: _expanded(a, a.inFeatures)[a.indices.long()])
def _quantized_embedding(d: Draw) -> Sample:
    columns, depth = d.size(), d.integer(500, 1100) if d.large else d.choice(0, *[d.size()] * 9)
    picks = [d.choice(0, 1, 2, 3, 3, 7) for _ in range(d.integer(0, 3))]
    indices = d.indices([50] if d.large else picks, columns)
    return *_interleaved(d, columns, depth), indices, columns, depth


refuse("Matmul", "b: expected an inner size of 3 .* given 4", ones(2, 3), ones(4, 5))
refuse("Matmul", "b: expected a batch shape that broadcasts", ones(2, 2, 3), ones(3, 3, 5))
refuse("Matmul", "a: expected rank 1 to 8", ones(), ones(1))
refuse("Matmul", "b: expected dtype int32", ones(2, 2, dtype=torch.int32), ones(2, 2))
refuse("Addbmm", r"b: expected shape \[2, 3, 4\]", ones(1), ones(2, 2, 3), ones(1, 3, 4))
refuse("Mm", "b: expected rank 2", ones(2, 3), ones(3))
refuse("BatchMatMul", "a: expected rank 3", ones(2, 3), ones(1, 3, 2))
refuse("Mv", "b: expected rank 1", ones(2, 3), ones(3, 1))
refuse("Addmm", r"c: expected a shape that broadcasts to \[2, 4\]", ones(2), ones(2, 3), ones(3, 4))
refuse("InplaceAddmm", r"c: expected shape \[2, 4\]", ones(4), ones(2, 3), ones(3, 4))
refuse("Gemm", "b: expected an inner size of 2", ones(2, 3), ones(3, 4), ones(1), 1, 1, 1, 0)
refuse("TransMatmulWeight", "weight: expected rank 2 to 8", ones(3))
_CODES = ones(2, 3, 4, 16, 4, dtype=torch.int8), ones(2, 3, 16)
_LINEAR = "QuantizedLinear", (ones(5, 96), *_CODES, None, 20)
_MISFITS: dict[str, dict[str, object]] = {
    r"weight: expected shape \[2, 4, 4, 16, 4\]": {"x": ones(5, 97)},
    r"weight: expected shape \[3, 3, 4, 16, 4\]": {"outFeatures": 33},
    "weight: .* with 4 bits along axis 2": {"weight": ones(2, 3, 2, 16, 4).char()},
    "weight: expected dtype": {"weight": ones(2, 3, 4, 16, 4)},
    r"scale: expected shape \[2, 3, 16\]": {"scale": ones(20, 3)},
    r"bias: expected shape \[20\]": {"bias": ones(32)},
    r"inputScale: expected shape \[96\]": {"inputScale": ones(32)},
    "outFeatures: expected at least 0": {"outFeatures": -1},
}
for _pattern, _change in _MISFITS.items():
    refuse(_LINEAR[0], _pattern, *_LINEAR[1], **_change)
refuse("QuantizedEmbedding", "indices: .*20", *_CODES, torch.tensor([0, 20]), 20, 96)
refuse("QuantizedEmbedding", "indices: .*-1", *_CODES, torch.tensor([-1]), 20, 96)
refuse("QuantizedEmbedding", "weight: expected shape", *_CODES, torch.tensor([0]), 20, 64)
