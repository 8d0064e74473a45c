"""Matrix products, and what is built on them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from opsnn._table import Draw, Sample, case, ones, refuse

# Relative to the sum of the terms' magnitudes. Equal terms can all round the same way.
_SUMS: dict[str, Any] = {"scale": "absolute", "ulps": 32}


def _sizes(d: Draw) -> list[int]:
    """Rows, columns and depth."""
    if d.large:
        sizes = [d.choice(1, 3, 8, 50, 130), d.integer(100, 300), d.integer(200, 700)]
        d.rng.shuffle(sizes)
        return sizes
    return [0 if d.chance(0.03) else d.size() for _ in range(3)]


def _operand(d: Draw, shape: Sequence[int]) -> Tensor:
    return d.tensor(shape, dtype=d.float_dtype() if d.chance(0.15) else d.dtype)


def _pair(d: Draw, batch: Sequence[int] = ()) -> tuple[Tensor, Tensor]:
    rows, columns, depth = _sizes(d)
    first, second = ([n if d.chance(0.75) else 1 for n in batch] for _ in range(2))
    return _operand(d, [*first, rows, depth]), _operand(d, [*second, depth, columns])


def _addend(d: Draw, shape: Sequence[int], beta: float) -> Tensor:
    addend = _operand(d, shape)
    return addend if beta else addend.fill_(torch.nan)


def _factor(d: Draw) -> float:
    return d.choice(1.0, 1.0, 0.0, d.integer(-16, 16) / 8)


def _added(c: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float, _: int = 0) -> Tensor:
    return alpha * (a @ b) + (beta * c if beta else 0)


_PLAIN: dict[str, Any] = {"oracle": lambda a, b, _: torch.matmul(a, b), **_SUMS}


@case(
    "Matmul",
    **_PLAIN,
    refusals=[
        refuse("b: expected an inner size of 3 .* given 4", ones(2, 3), ones(4, 5)),
        refuse("b: expected a batch shape that broadcasts", ones(2, 2, 3), ones(3, 3, 5)),
        refuse("a: expected rank 1 to 8", ones(), ones(1)),
        refuse("a: expected dtype", ones(2, 2, dtype=torch.int32), ones(2, 2)),
        refuse("cubeMathType: expected a number from 0 to 4", ones(2), ones(2), 5),
    ],
)
def _matmul(d: Draw) -> Sample:
    a, b = _pair(d, [d.choice(1, 2, 3) for _ in range(d.integer(0, 1 if d.large else 4))])
    if d.chance(0.15):
        a = _operand(d, a.shape[-1:])
    if d.chance(0.15):
        b = _operand(d, a.shape[-1:])
    elif d.chance(0.2):
        b = _operand(d, b.shape[-2:])
    return a, b, d.integer(0, 4)


@case("Mm", **_PLAIN, refusals=[refuse("b: expected rank 2", ones(2, 3), ones(3))])
def _mm(d: Draw) -> Sample:
    if d.chance(0.15):  # Either operand could be the output.
        side = d.size()
        return d.tensor([side, side]), d.tensor([side, side])
    return _pair(d)


@case("BatchMatMul", **_PLAIN, refusals=[refuse("a: expected rank 3", ones(2, 3), ones(1, 3, 2))])
def _batch_mat_mul(d: Draw) -> Sample:
    return _pair(d, [d.choice(0, 1, 2, 3, 3, 5, 7)])


@case("Mv", **_PLAIN, refusals=[refuse("b: expected rank 1", ones(2, 3), ones(3, 1))])
def _mv(d: Draw) -> Sample:
    a, _ = _pair(d)
    return a, _operand(d, a.shape[1:])


@case(
    "Addmm",
    oracle=_added,
    **_SUMS,
    refusals=[
        refuse(r"c: expected a shape that broadcasts to \[2, 4\]", ones(2), ones(2, 3), ones(3, 4))
    ],
)
@case("Baddbmm", oracle=_added, **_SUMS)
def _addmm(d: Draw) -> Sample:
    a, b = _pair(d, [d.integer(1, 4)] if d.name == "Baddbmm" else [])
    shape = [*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]]
    beta = _factor(d)
    return _addend(d, d.broadcast(shape), beta), a, b, beta, _factor(d)


@case(
    "InplaceAddmm",
    oracle=_added,
    **_SUMS,
    refusals=[refuse(r"c: expected shape \[2, 4\]", ones(4), ones(2, 3), ones(3, 4))],
)
def _inplace_addmm(d: Draw) -> Sample:
    a, b = _pair(d)
    beta = _factor(d)
    return _addend(d, [len(a), b.shape[1]], beta), a, b, beta, _factor(d)


def _gemm_oracle(
    a: Tensor, b: Tensor, c: Tensor, alpha: float, beta: float, turn_a: int, turn_b: int, _: int
) -> Tensor:
    return _added(c, a.T if turn_a else a, b.T if turn_b else b, beta, alpha)


@case(
    "Gemm",
    oracle=_gemm_oracle,
    **_SUMS,
    refusals=[
        refuse("b: expected an inner size of 2", ones(2, 3), ones(3, 4), ones(1), 1, 1, 1, 0),
        refuse("transB: expected 0 or 1", ones(2, 2), ones(2, 2), ones(1), 1, 1, 0, 2),
    ],
)
def _gemm(d: Draw) -> Sample:
    a, b = _pair(d)
    beta, turn_a, turn_b = _factor(d), d.integer(0, 1), d.integer(0, 1)
    c = _operand(d, d.broadcast([len(a), b.shape[1]])) if beta else None
    return a.T if turn_a else a, b.T if turn_b else b, c, _factor(d), beta, turn_a, turn_b


@case(
    "TransMatmulWeight",
    oracle=lambda weight: weight,
    native=True,
    refusals=[refuse("weight: expected rank 2 to 8", ones(3))],
)
def _trans_matmul_weight(d: Draw) -> Sample:
    return (d.tensor(d.shape(2, 3)),)


def _quantized_terms(
    x: Tensor, w: Tensor, scale: Tensor, offset: Tensor | None, *rest: Any
) -> tuple[Tensor, Tensor, Any]:
    bias, group = rest[2:]

    def spread(numbers: Tensor) -> Tensor:
        return numbers.repeat_interleave(group, 0)[: len(w)] if group else numbers

    weights = (w.double() + (0 if offset is None else spread(offset))) * spread(scale)
    return x, weights, 0 if bias is None else bias


def _affine(x: Tensor, weights: Tensor, bias: Any) -> Any:
    return x @ weights + bias


_INT8 = ones(64, 3, dtype=torch.int8)


@case(
    "WeightQuantBatchMatmulV2",
    oracle=lambda *sample: _affine(*_quantized_terms(*sample)),
    scale=lambda *sample: _affine(*map(abs, _quantized_terms(*sample))),
    ulps=32,
    dtypes=lambda x, *_: x.dtype,
    refusals=[
        refuse(r"w: expected shape \[32, 3\]", ones(2, 32), _INT8, ones(3)),
        refuse("w: expected dtype", ones(2, 64), ones(64, 3), ones(3)),
        refuse(r"scale: expected shape \[2, 3\]", ones(2, 64), _INT8, ones(3), *[None] * 4, 32),
        refuse("groupSize: expected at least 0", ones(2, 64), _INT8, ones(3), *[None] * 4, -1),
        refuse("outScale: expected null", ones(2, 64), _INT8, ones(3), None, ones(3)),
    ],
)
def _weight_quant(d: Draw) -> Sample:
    rows, columns, depth = _sizes(d)
    group = d.choice(0, 32, 64, 7)
    groups = [-(-depth // group), columns] if group else d.broadcast([1, columns])
    return (
        d.tensor([rows, depth]),
        d.tensor([depth, columns], -128, 127, torch.int8),
        d.tensor(groups, -0.05, 0.05, d.float_dtype()),
        d.tensor(groups, -8, 8) if d.chance(0.3) else None,
        None,
        None,
        d.maybe(d.tensor([columns])),
        group,
    )


def _solve(b: Tensor, a: Tensor, upper: bool, transpose: bool, unit: bool) -> tuple[Tensor, Tensor]:
    x = torch.linalg.solve_triangular(
        a.mT if transpose else a, b, upper=upper != transpose, unitriangular=unit
    )
    return x, a.expand(*x.shape[:-1], a.shape[-1])


@case(
    "TriangularSolve",
    oracle=_solve,
    scale="largest",
    ulps=16,
    refusals=[
        refuse("a: expected square matrices", ones(2, 2), ones(3, 2)),
        refuse("b: expected an inner size of 3", ones(2, 2), ones(3, 3)),
    ],
)
def _triangular_solve(d: Draw) -> Sample:
    batch = [d.integer(1, 3) for _ in range(d.integer(0, 2))]
    side, columns = (100, 70) if d.large else (d.size(0, 65), d.choice(0, 1, d.size(), d.size()))
    # A heavy diagonal keeps the system well conditioned.
    a = d.tensor([*d.broadcast(batch), side, side], -1, 1) / max(side, 1) + 2 * torch.eye(side)
    b = d.tensor([*d.broadcast(batch), side, columns])
    return b, a.to(d.dtype), d.flag(), d.flag(), d.flag()


def _attention_call(q: Tensor, k: Tensor, v: Tensor, bias: Any, *options: Any) -> Sample:
    heads, scale, layout, key_heads = options
    return q, [k], [v], bias, *[None] * 20, heads, scale, 65535, 65535, layout, key_heads


def _attend(q: Tensor, k: list[Tensor], v: list[Tensor], bias: Any, *rest: Any) -> Any:
    heads, scale, _, _, layout, key_heads = rest[20:26]

    def by_head(x: Tensor, count: int) -> Tensor:
        x = x.unflatten(2, (count, x.shape[2] // count)) if layout == "BSH" else x
        return x if layout == "BNSD" else x.transpose(1, 2)

    keys, values = (by_head(x[0], key_heads or heads) for x in (k, v))
    with sdpa_kernel(SDPBackend.MATH):
        out = torch.nn.functional.scaled_dot_product_attention(
            by_head(q, heads), keys, values, bias, scale=scale, enable_gqa=True
        )
    out = out if layout == "BNSD" else out.transpose(1, 2)
    return out.flatten(2) if layout == "BSH" else out, None


_QKV = ones(1, 2, 6, 8), ones(1, 3, 2, 8), ones(1, 3, 2, 8)


@case(
    "FusedInferAttentionScoreV2",
    oracle=_attend,
    scale=lambda *_: (2, None),  # The values reach this.
    ulps=32,
    dtypes=lambda q, *_: q.dtype,
    refusals=[
        refuse("kvHeads: expected a divisor", *_attention_call(*_QKV, None, 6, 1, "BSND", 4)),
        refuse(r"q: expected shape \[1, 2, 4, 8\]", *_attention_call(*_QKV, None, 4, 1, "BSND", 2)),
        refuse(r"k\[0\]: expected shape", *_attention_call(*_QKV, None, 6, 1, "BSND", 3)),
        refuse("bias: expected a shape", *_attention_call(*_QKV, ones(3, 2), 6, 1, "BSND", 2)),
        refuse("layout: expected", *_attention_call(*_QKV, None, 6, 1, "TND", 2)),
        refuse("heads: expected at least 1", *_attention_call(*_QKV, None, 0, 1, "BSND", 0)),
        refuse("sparseMode: expected 0", *_attention_call(*_QKV, None, 6, 1, "BSND", 2), 3),
        refuse("mask: expected null", _QKV[0], [_QKV[1]], [_QKV[2]], None, ones(2, 3)),
        refuse("k: expected a length of 1", _QKV[0], list(_QKV[1:]), [_QKV[2]]),
    ],
)
def _attention(d: Draw) -> Sample:
    batch, key_heads, group = d.integer(1, 2), d.integer(1, 3), d.choice(1, 1, 2, 4, 7)
    queries, keys = d.choice(1, d.size(1, 65)), d.size()
    if d.large:
        queries, keys = d.choice(1, 2, 70), d.integer(500, 800)
    features, layout = d.size(1, 129), d.choice("BSH", "BSND", "BNSD")

    def draw(heads: int, positions: int, width: int) -> Tensor:
        x = d.tensor([batch, positions, heads, width])
        return {"BSH": x.flatten(2), "BSND": x, "BNSD": x.transpose(1, 2).contiguous()}[layout]

    heads = key_heads * group
    bias = d.maybe(d.tensor([d.choice(1, batch), d.choice(1, heads), queries, keys]))
    if bias is not None and d.chance(0.7):  # A band, which may leave rows with no key at all.
        distance = torch.arange(keys) - torch.arange(queries)[:, None] - d.integer(-2, keys)
        bias.masked_fill_((distance > 0) | (distance < -d.choice(40, 300, keys)), -torch.inf)
    return _attention_call(
        draw(heads, queries, features),
        draw(key_heads, keys, features),
        draw(key_heads, keys, d.choice(features, d.size(1, 129))),
        bias,
        *(heads, d.number(0.2, 1) * features**-0.5, layout, key_heads if group > 1 else 0),
    )
