"""oneDNN and OpenBLAS as peers for matrix products, where their libraries can be loaded.

Only builds that take their threads from OpenMP count. They share one pool with PyTorch and opsnn,
so no idle pool spins during another's turn.
"""

import contextlib
import ctypes
import functools
import sys
import weakref
from collections.abc import Callable
from ctypes import byref, c_char, c_float, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

Peer = Callable[[], Tensor]

_DNNL_CPU, _DNNL_IN_ORDER, _DNNL_OPENMP = 1, 1, 2
_DNNL_DTYPES = {torch.float16: 1, torch.bfloat16: 2, torch.float32: 3}
_DNNL_SRC, _DNNL_DST, _DNNL_WEIGHTS, _DNNL_BIAS = 1, 17, 33, 41
_CBLAS_ROW_MAJOR, _CBLAS_PLAIN, _CBLAS_TRANSPOSED = 101, 111, 112
_OPENBLAS_OPENMP = 2


class _DnnlVersion(ctypes.Structure):
    _fields_ = (("number", c_int * 3), ("hash", ctypes.c_char_p), ("cpu_runtime", ctypes.c_uint))


class _DnnlArgument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


def _load(name: str) -> ctypes.CDLL | None:
    for path in (Path(sys.prefix) / "lib" / name, name):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(str(path))
    return None


@functools.cache
def _onednn() -> ctypes.CDLL | None:
    library = _load("libdnnl.so.3")
    if library is None:
        return None
    library.dnnl_version.restype = ctypes.POINTER(_DnnlVersion)
    return library if library.dnnl_version().contents.cpu_runtime == _DNNL_OPENMP else None


@functools.cache
def _openblas() -> ctypes.CDLL | None:
    library = _load("libopenblas.so.0")
    return library if library and library.openblas_get_parallel() == _OPENBLAS_OPENMP else None


def _address(tensor: Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


def _bound(function: Any, arguments: tuple[Any, ...], out: Tensor) -> Peer:
    def run() -> Tensor:
        function(*arguments)
        return out

    return run


def _onednn_matmul(dnnl: ctypes.CDLL, tensors: dict[int, Tensor]) -> Peer | None:
    """The primitive is made once, outside the timing. None if oneDNN has none for these dtypes."""
    cleanup = contextlib.ExitStack()

    def create(kind: str, function: Any, *arguments: Any) -> c_void_p:
        handle = c_void_p()
        if function(byref(handle), *arguments) != 0:
            raise NotImplementedError
        cleanup.callback(getattr(dnnl, f"dnnl_{kind}_destroy"), handle)
        return handle

    def describe(x: Tensor) -> c_void_p:
        dims, strides = (c_int64 * 12)(*x.shape), (c_int64 * 12)(*x.stride())
        function = dnnl.dnnl_memory_desc_create_with_strides
        return create("memory_desc", function, x.dim(), dims, _DNNL_DTYPES[x.dtype], strides)

    try:
        engine = create("engine", dnnl.dnnl_engine_create, _DNNL_CPU, ctypes.c_size_t(0))
        stream = create("stream", dnnl.dnnl_stream_create, engine, _DNNL_IN_ORDER)
        layouts = {role: describe(x) for role, x in tensors.items()}
        ordered = map(layouts.get, (_DNNL_SRC, _DNNL_WEIGHTS, _DNNL_BIAS, _DNNL_DST))
        function = dnnl.dnnl_matmul_primitive_desc_create
        plan = create("primitive_desc", function, engine, *ordered, None)
        primitive = create("primitive", dnnl.dnnl_primitive_create, plan)
        memories = [
            (role, create("memory", dnnl.dnnl_memory_create, layouts[role], engine, _address(x)))
            for role, x in tensors.items()
        ]
    except NotImplementedError:
        cleanup.close()
        return None
    array = (_DnnlArgument * len(memories))(*(_DnnlArgument(*each) for each in memories))
    arguments = (primitive, stream, len(memories), array)
    peer = _bound(dnnl.dnnl_primitive_execute, arguments, tensors[_DNNL_DST])
    weakref.finalize(peer, cleanup.close)
    return peer


def _layout(matrix: Tensor) -> tuple[bool, int]:
    """Whether BLAS must take it as transposed, and its leading dimension."""
    return (False, matrix.stride(0)) if matrix.stride(1) == 1 else (True, matrix.stride(1))


def _gemm_arguments(a: Tensor, b: Tensor, out: Tensor, integer: Any) -> tuple[Any, ...]:
    return (
        *map(integer, (*out.shape, a.shape[1])),
        *(c_float(1), _address(a), integer(_layout(a)[1]), _address(b), integer(_layout(b)[1])),
        *(c_float(0), _address(out), integer(out.stride(0))),
    )


def _onednn_sgemm(dnnl: ctypes.CDLL, a: Tensor, b: Tensor, out: Tensor) -> Peer:
    flags = (c_char(b"T" if _layout(x)[0] else b"N") for x in (a, b))
    return _bound(dnnl.dnnl_sgemm, (*flags, *_gemm_arguments(a, b, out, c_int64)), out)


def _openblas_product(blas: ctypes.CDLL, a: Tensor, b: Tensor, out: Tensor) -> Peer:
    if len(a) > 1:
        flags = (_CBLAS_TRANSPOSED if _layout(x)[0] else _CBLAS_PLAIN for x in (a, b))
        arguments = (_CBLAS_ROW_MAJOR, *flags, *_gemm_arguments(a, b, out, c_int))
        return _bound(blas.cblas_sgemm, arguments, out)
    transposed, leading = _layout(b)
    form = (_CBLAS_PLAIN, *b.T.shape) if transposed else (_CBLAS_TRANSPOSED, *b.shape)
    operands = (c_float(1), _address(b), leading, _address(a), 1, c_float(0), _address(out), 1)
    return _bound(blas.cblas_sgemv, (_CBLAS_ROW_MAJOR, *form, *operands), out)


def product_peers(a: Tensor, b: Tensor, out: Tensor, bias: Tensor | None = None) -> dict[str, Peer]:
    """Each writes a @ b + bias into a tensor of its own like `out`. The caller keeps the inputs."""
    peers: dict[str, Peer | None] = {}
    is_sgemm = bias is None and a.dim() == 2 and a.dtype == b.dtype == torch.float32
    if dnnl := _onednn():
        tensors = {_DNNL_SRC: a, _DNNL_WEIGHTS: b, _DNNL_DST: torch.empty_like(out)}
        if bias is not None:
            tensors[_DNNL_BIAS] = bias[None]
        peers["onednn"] = _onednn_matmul(dnnl, tensors)
        if is_sgemm:
            peers["onednn sgemm"] = _onednn_sgemm(dnnl, a, b, torch.empty_like(out))
    if is_sgemm and (blas := _openblas()):
        blas.openblas_set_num_threads(torch.get_num_threads())
        peers["openblas"] = _openblas_product(blas, a, b, torch.empty_like(out))
    return {name: peer for name, peer in peers.items() if peer is not None}
