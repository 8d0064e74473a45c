"""Linear algebra on about a million elements: one large matrix, and a batch of small ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import FP32, benchmark, race, randn

_SQUARES = [(1024, 1024), (1024, 32, 32)]


def _dominant(shape: tuple[int, ...]) -> Tensor:
    return randn(shape) / shape[-1] + torch.eye(*shape[-2:])


def _definite(shape: tuple[int, ...]) -> Tensor:
    return (a := _dominant(shape)) + a.mT


def _each(name: str, arguments: Callable[[Any], Any], cases: Any = _SQUARES, **fields: Any) -> None:
    def prepare(case: Any, dtype: torch.dtype) -> Race:
        return race(name.split()[0], *arguments(case), reads=[], **fields)

    benchmark(name, 1, cases, prepare, FP32)


for _name in ("Inverse", "LinalgInvEx", "Slogdet", "LinalgLuFactorEx"):
    _each(_name, lambda shape: [_dominant(shape)], tolerance=1e-3)
for _name in ("LinalgCholesky", "LinalgCholeskyEx"):
    _each(_name, lambda shape: [_definite(shape)])
_each("LinalgQr", lambda shape: [_dominant(shape)], [*_SQUARES, (8192, 128)], tolerance=1e-3)
_each("TriangularSolve", lambda shape: [randn(shape), _dominant(shape)], compared=1)
_each("LinalgSolveTriangular", lambda shape: [_dominant(shape), randn(shape)])
_each("LinalgLuSolve", lambda shape: [*torch.linalg.lu_factor(_dominant(shape)), randn(shape)])


def _svd(shape: tuple[int, ...], dtype: torch.dtype) -> Race:
    """Only the values are compared, since the vectors' signs are open."""
    a = randn(shape)

    def peer(_: Any) -> Any:
        u, s, vh = torch.linalg.svd(a, full_matrices=False)
        return s, u, vh.mT

    return race("Svd", a, peer=peer, allocate=True, reads=[], compared=1)


benchmark("Svd", 1, [(512, 512), (8192, 128), (256, 32, 32)], _svd, FP32)


def _cdist_backward(p: float) -> list[Any]:
    x, y = randn((1024, 64)), randn((1024, 64))
    return [randn((1024, 1024)), x, y, torch.cdist(x, y, p), p]


def _pdist_backward(p: float) -> list[Any]:
    distances = torch.pdist(x := randn((1448, 64)), p)
    return [randn(distances.shape), x, p, distances]


_ORDERS = {"p=2": 2.0, "p=1": 1.0}
_each("Cdist 1024x1024x64", lambda p: [randn((1024, 64)), randn((1024, 64)), p], _ORDERS)
_each("CdistBackward 1024x1024x64", _cdist_backward, _ORDERS, tolerance=1e-3)
_each("Pdist 1448x64", lambda p: [randn((1448, 64)), p], _ORDERS)
_each("PdistBackward 1448x64", _pdist_backward, _ORDERS, tolerance=1e-3)

_OUTER = {"1024x1024": ((1024, 1024), (1024,), (1024,))}
benchmark("Dot", 1, {"1048576": ((1 << 20,), (1 << 20,))}, dtypes=FP32)
benchmark("Addr", 1, _OUTER)
benchmark("InplaceAddr", 1, _OUTER, dtypes=FP32)
benchmark("LinalgCross", 1, {"349525x3": ((349525, 3), (349525, 3))})
benchmark("Trace", 1, {"1024x1024": ((1024, 1024),)}, dtypes=FP32)
benchmark("Complex", 1, [(1024, 1024)], dtypes=FP32)
benchmark("Polar", 1, [(1024, 1024)], dtypes=FP32)


def _complex(*shape: int) -> Tensor:
    return torch.view_as_complex(randn((*shape, 2)))


_PAIRS = {"rotary": (512, 1, 64), "alike": (512, 32, 64)}
_each("Mul complex", lambda shape: [_complex(512, 32, 64), _complex(*shape)], _PAIRS)
