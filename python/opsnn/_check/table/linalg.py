"""Decompositions, solvers, distances, products of vectors, and complex numbers."""

import math
from typing import Any

import torch
from torch import Tensor

from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import Arguments, Scaled, ones, refuse, row

# Everything is computed in float64, where the oracle errs as much as we do.
_DECOMPOSED: dict[str, Any] = {"scale": "largest", "ulps": 32}


def _batch(d: Draw) -> list[int]:
    if d.large:
        return d.choice([], [3])
    return [d.choice(1, 2, 3, 3, 0 if d.chance(0.2) else 2) for _ in range(d.choice(0, 0, 1, 2))]


def _side(d: Draw) -> int:
    return d.integer(128, 150) if d.large else 0 if d.chance(0.05) else d.size(1, 65)


def _well_conditioned(d: Draw, batch: list[int], rows: int, columns: int) -> Tensor:
    """A heavy diagonal of both signs, whose rows are then shuffled, so that pivots have no ties."""
    side = min(rows, columns)
    a = d.tensor([*batch, rows, columns], -1, 1, torch.float64) / max(rows, columns, 1) ** 0.8
    a.diagonal(0, -2, -1).add_(torch.tensor([d.choice(-4.0, 3.0) for _ in range(side)]))
    shuffled: Tensor = a[..., d.rng.sample(range(rows), rows), :]
    return shuffled.to(d.dtype)


def _square(d: Draw) -> Sample:
    side = _side(d)
    return (_well_conditioned(d, _batch(d), side, side),)


def _any_matrices(d: Draw) -> Tensor:
    return _well_conditioned(d, _batch(d), _side(d), _side(d))


row("Inverse LinalgInvEx", sample=_square, **_DECOMPOSED)
row("LinalgLuFactorEx", sample=lambda d: (_any_matrices(d),), **_DECOMPOSED)
row("Slogdet", sample=_square, scale=lambda a: (0, a.a.shape[-1]), ulps=8)


@row("LinalgCholesky LinalgCholeskyEx", **_DECOMPOSED)
def _definite(d: Draw) -> Sample:
    """The two triangles differ, and so show which is read."""
    side = _side(d)
    a = d.tensor([*_batch(d), side, side], -1, 1) / (side + 1) + 2 * torch.eye(side)
    return a.to(d.dtype), d.flag()


row("LinalgQr", sample=lambda d: (_any_matrices(d), d.integer(0, 2)), **_DECOMPOSED)


def _is_an_svd(s: Tensor, *rest: Any) -> None:
    """Vectors are known only up to their signs, so they are held to what defines them."""
    *v, a, full, _ = rest
    if len(v) < 2 or not a.numel():
        return
    slack = 64 * max(torch.finfo(each.dtype).eps for each in (s, *v, a))
    slack /= 16 if slack > 1e-3 else 1
    (left, right), k = (each.double() for each in v), s.shape[-1]
    for basis, rows in zip((left, right), a.shape[-2:], strict=True):
        assert basis.shape[-2:] == (rows, rows if full else k), "a basis has the wrong shape"
        gram = basis.mT @ basis - torch.eye(basis.shape[-1])
        assert gram.abs().max() <= slack, "the singular vectors are not orthonormal"
    error = left[..., :k] * s.double()[..., None, :] @ right[..., :k].mT - a.double()
    assert error.abs().max() <= slack * s.double().max(), "the factors do not multiply to a"


@row(
    "Svd", oracle=lambda a: (torch.linalg.svdvals(a.a), None, None), check=_is_an_svd, **_DECOMPOSED
)
def _svd(d: Draw) -> Sample:
    a = _any_matrices(d) if d.flag() else d.tensor([*_batch(d), _side(d), _side(d)])
    return a, d.flag(), d.chance(0.8)


def _system(d: Draw, left: bool = True) -> tuple[Tensor, Tensor]:
    batch, side = _batch(d), _side(d)
    columns = 100 if d.large else d.choice(0, 1, d.size(), d.size())
    a = d.tensor([*d.broadcast(batch), side, side], -1, 1) / max(side, 1) + 2 * torch.eye(side)
    b = d.tensor([*d.broadcast(batch), side, columns])
    return a.to(d.dtype), b if left else b.mT


def _solve(a: Arguments) -> Any:
    options = {"upper": a.upper != a.transpose, "unitriangular": a.unitDiagonal}
    x = torch.linalg.solve_triangular(a.a.mT if a.transpose else a.a, a.b, **options)
    return x, a.a.expand(*x.shape[:-1], a.a.shape[-1])


@row("TriangularSolve", oracle=_solve, scale="largest", ulps=16)
def _triangular_solve(d: Draw) -> Sample:
    a, b = _system(d)
    return b, a, d.flag(), d.flag(), d.flag()


@row("LinalgSolveTriangular", scale="largest", ulps=16)
def _solve_triangular(d: Draw) -> Sample:
    left = d.flag()
    return *_system(d, left), d.flag(), left, d.flag()


@row("LinalgLuSolve", oracle=lambda a: a.twin(pivots=a.pivots.int()), scale="largest", ulps=16)
def _lu_solve(d: Draw) -> Sample:
    left = d.flag()
    lu, b = _system(d, left)
    return lu, d.indices(lu.shape[:-1], lu.shape[-1]) + 1, b, left, d.flag()


def _order(d: Draw) -> float:
    return (
        d.choice(2, 2, 2, 1, math.inf) if d.large else d.choice(2, 2, 1, 0, math.inf, 0.5, 1.5, 3)
    )


def _points(d: Draw, *batches: list[int]) -> list[Tensor]:
    """On a grid, where differences are exact and some are 0 or tie for the largest."""
    depth = d.choice(20, 140) if d.large else d.choice(0, *[d.size(1, 33)] * 12)
    counts = [
        d.integer(65, 140) if d.large else d.choice(0, *[d.size(1, 65)] * 12) for _ in batches
    ]
    shapes = ([*batch, count, depth] for batch, count in zip(batches, counts, strict=True))
    return [(d.tensor(shape) * 8).round() / 8 for shape in shapes]


def _two_sets(d: Draw) -> list[Tensor]:
    batch = [] if d.large else _batch(d)
    return _points(d, d.broadcast(batch), d.broadcast(batch))


def _differences(x: Tensor, y: Tensor) -> Tensor:
    return x.unsqueeze(-2) - y.unsqueeze(-3)


def _distances(x: Tensor, y: Tensor, p: float) -> Tensor:
    return torch.cdist(x.double(), y.double(), p, "donot_use_mm_for_euclid_dist")


def _gradient(x: Tensor, y: Tensor, grad: Tensor, distances: Tensor, p: float) -> Scaled:
    difference, distances = _differences(x, y), distances[..., None]
    if p == math.inf or p < 0:
        share = (difference.abs() == distances).double()
    else:
        share = (difference.abs() / distances) ** (p - 1) * (p > 0)
    is_flat = (difference == 0) | ((distances == 0) & (p != 1))
    terms = grad[..., None] * difference.sign() * share.masked_fill(is_flat, 0)
    return Scaled(terms.sum(-2), terms.abs().sum(-2))


def _square_form(pairs: Tensor, side: int) -> Tensor:
    full = pairs.new_zeros(side, side)
    full[tuple(torch.triu_indices(side, side, 1))] = pairs
    return full + full.T


row("Cdist", oracle=lambda a: _distances(a.x1, a.x2, a.p), ulps=16)
row("Cdist", sample=lambda d: (*_two_sets(d), _order(d), d.integer(0, 2)))
row("Pdist", sample=lambda d: (*_points(d, []), _order(d)), ulps=16)


@row("CdistBackward", oracle=lambda a: _gradient(a.x1, a.x2, a.grad, a.cdist, a.p), ulps=16)
def _cdist_backward(d: Draw) -> Sample:
    (x, y), p = _two_sets(d), _order(d)
    distances = _distances(x, y, p).to(d.dtype)
    return d.tensor(distances.shape), x, y, distances, -1 if p == math.inf and d.flag() else p


def _pdist_gradient(a: Arguments) -> Scaled:
    grad, distances = (_square_form(each, len(a.x)) for each in (a.grad, a.pdist))
    return _gradient(a.x, a.x, grad, distances, a.p)


@row("PdistBackward", oracle=_pdist_gradient, ulps=16)
def _pdist_backward(d: Draw) -> Sample:
    (x,), p = _points(d, []), _order(d)
    distances = torch.pdist(x.double(), p).to(d.dtype)
    return d.tensor(distances.shape), x, p, distances


row("CdistBackward", dtypes=lambda a: a.x1.dtype)
row("PdistBackward", dtypes=lambda a: a.x.dtype)


def _operand(d: Draw, shape: list[int]) -> Tensor:
    """Products of these integers wrap."""
    reach = 2 if d.dtype.is_floating_point else d.choice(9, 2**40)
    return d.tensor(shape, -reach, reach)


@row("Dot", scale="absolute", ulps=16)
def _dot(d: Draw) -> Sample:
    shape = d.shape(1, 1)
    return _operand(d, shape), _operand(d, shape)


@row("Addr", scale="absolute")
def _addr(d: Draw) -> Sample:
    shape = d.shape(2, 2)
    factors = [0, 1, 1, 3, 0.5, -1.25][: 6 if d.dtype.is_floating_point else 4]
    beta, alpha = (d.flag() if d.dtype == torch.bool else d.choice(*factors) for _ in range(2))
    c = _operand(d, d.broadcast(shape) if d.op.outputs else shape)
    c = c.fill_(math.nan) if c.is_floating_point() and not beta else c
    return c, _operand(d, shape[:1]), _operand(d, shape[1:]), beta, alpha


def _cross_terms(a: Arguments) -> Any:
    x, y = a.a.double().abs(), a.b.double().abs()
    return x.roll(1, a.dim) * y.roll(2, a.dim) + x.roll(2, a.dim) * y.roll(1, a.dim)


@row("LinalgCross", scale=_cross_terms)
def _cross(d: Draw) -> Sample:
    shape = d.shape(0, 3)
    axis = d.integer(0, len(shape))
    sizes = ([n if d.chance(0.8) else 1 for n in shape] for _ in range(2))
    x, y = (_operand(d, [*each[:axis], 3, *each[axis:]]) for each in sizes)
    return x, y, axis - x.dim() * d.flag()


row("Trace", oracle=lambda a: a.x.diagonal().sum(), scale="absolute")
row("Trace", sample=lambda d: (_operand(d, d.shape(2, 2)),))


def _complex_dtype(a: Arguments) -> torch.dtype:
    is_wide = any(x.dtype == torch.float64 for x in a.values.values())
    return torch.complex128 if is_wide else torch.complex64


row("Complex", ulps=0)
row("Polar", ulps=4)


@row("Complex Polar", dtypes=_complex_dtype)
def _parts(d: Draw) -> Sample:
    shape = d.shape()
    return d.tensor(d.broadcast(shape)), d.tensor(shape, -20, 20)


_SINGULAR = torch.tensor([[[2.0, 1], [1, 2]], [[1, 2], [2, 4]]])
_CHECKED = {"checkErrors": True}
refuse("Inverse", r"a: .* full rank, given one at \[1\] whose pivot 2 is zero", _SINGULAR)
refuse("LinalgInvEx LinalgLuFactorEx", "a: .* whose pivot 2 is zero", _SINGULAR, **_CHECKED)
refuse("LinalgCholesky", r"a: .* one at \[1\] whose leading minor of order 2", _SINGULAR)
refuse(
    "LinalgCholeskyEx",
    "a: .* one whose leading minor of order 1",
    ones(1, 1) * math.nan,
    **_CHECKED,
)
refuse("Svd", r"a: expected finite .* element \[0, 1\]", torch.tensor([[1, math.inf]]))
refuse("Inverse Slogdet LinalgCholesky", "a: expected square matrices", ones(2, 3))
refuse("LinalgQr Svd LinalgLuFactorEx", "a: expected rank 2 to 8", ones(3))
refuse("TriangularSolve", "a: expected square matrices", ones(2, 2), ones(3, 2))
refuse("TriangularSolve", "b: expected an inner size of 3", ones(2, 2), ones(3, 3))
refuse(
    "LinalgLuSolve", "pivots: .* 1 to 2.* element 1", ones(2, 2), torch.tensor([1, 3]), ones(2, 1)
)
refuse("Cdist", r"x2: expected shape \[4, 3\]", ones(2, 3), ones(4, 2))
refuse("CdistBackward", "p: expected", ones(2, 2), ones(2, 3), ones(2, 3), ones(2, 2), -0.5)
refuse("Dot", r"b: expected shape \[2\]", ones(2), ones(3))
refuse("Addr", r"c: expected a shape that broadcasts to \[2, 3\]", ones(2), ones(2), ones(3))
refuse("LinalgCross", r"a: expected shape \[2, 3\]", ones(2, 4), ones(2, 4))
refuse("Trace", "x: expected rank 2", ones(2, 2, 2))
