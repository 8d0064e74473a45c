"""Matrix products, and what is built on them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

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
