"""Other spellings of products, decompositions and complex numbers."""

from typing import Any

import torch

from opsnn._torch.calls import Recorder
from opsnn._torch.lowering import call_twin, rule
from opsnn._torch.tensors import Tensor, row_major

aten = torch.ops.aten


def _transposed(x: Tensor) -> Tensor:
    return x.permute([*range(x.rank - 2), x.rank - 1, x.rank - 2])


@rule(aten._conj_physical.default)
def _conjugate(g: Recorder, out: Tensor, x: Tensor) -> None:
    if x.dtype.is_complex:
        g.copy(out.component(0), x.component(0))
        g("Neg", x.component(1), out=out.component(1))
    else:
        g.copy(out, x)


@rule(aten.vdot.default)
def _vdot(g: Recorder, out: Tensor, a: Tensor, b: Tensor) -> None:
    if a.dtype.is_complex:
        _conjugate(g, conjugate := g.like(a), a)
        a = conjugate
    g("Dot", a, b, out=out)


@rule(aten._int_mm.default)
def _int_mm(g: Recorder, out: Tensor, a: Tensor, b: Tensor) -> None:
    g("Mm", a, b, out=out)


@rule(aten._euclidean_dist.default)
def _euclidean_dist(g: Recorder, out: Tensor, x1: Tensor, x2: Tensor) -> None:
    g("Cdist", x1, x2, out=out)


@rule(aten._cdist_backward.default)
def _cdist_backward(g: Recorder, out: Tensor, grad: Tensor, *rest: Any) -> None:
    if grad.size == 0 or out.size == 0:  # ATen then does not broadcast the result.
        g.fill(out, 0)
    else:
        call_twin(g, aten._cdist_backward.default, out, grad, *rest)


@rule(aten.cholesky.default)
def _cholesky(g: Recorder, out: Tensor, a: Tensor, upper: bool) -> None:
    g("LinalgCholesky", a, upper, out=out)


@rule(aten._linalg_svd.default)
def _svd(g: Recorder, out: list[Tensor], a: Tensor, full: bool, vectors: bool, _: Any) -> None:
    u, s, vh = out
    g("Svd", a, full, vectors, s=s, u=u, v=_transposed(vh) if vectors else vh)


@rule(aten._linalg_slogdet.default)
def _slogdet(g: Recorder, out: list[Tensor], a: Tensor) -> None:
    sign, logarithm, lu, pivots = out
    g("Slogdet", a, sign=sign, logAbsDet=logarithm)
    if lu.buffer.is_read or pivots.buffer.is_read:
        # ATen factors the transpose of a contiguous matrix, and its gradient counts on that.
        turned = _transposed(a) if a.is_like(a.view(a.shape, row_major(a.shape))) else a
        info = g.temporary(a.shape[:-2], torch.int32)
        g("LinalgLuFactorEx", turned, lu=lu, pivots=pivots, info=info)
