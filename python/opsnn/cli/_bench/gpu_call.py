"""Calls an operator on torch's CUDA tensors through the C API, which `opsnn.ops` does not do."""

import contextlib
import ctypes
import functools
import typing
import weakref
from collections.abc import Sequence
from ctypes import byref, c_double, c_int64, c_uint64, c_void_p
from typing import Any

import torch

from opsnn import _definitions, _native, _paths
from opsnn._aten import name_of
from opsnn.cli._errors import CommandError

_FORMAT_ND = 2


class _Value(ctypes.Union):
    _fields_ = (("pointer", c_void_p), ("number", c_double), ("integer", c_int64))


class _Argument(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_int), ("value", _Value))


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(_paths.root() / "lib/libopsnn.so"))


def _invoke(name: str, *arguments: Any, returns: Any = ctypes.c_int) -> Any:
    function = getattr(_library(), name)
    function.restype = returns
    return function(*arguments)


def _check(name: str, *arguments: Any) -> None:
    if _invoke(name, *arguments) != 0:
        raise CommandError(_invoke("aclGetRecentErrMsg", returns=ctypes.c_char_p).decode())


@functools.cache
def _adopted(gpu: int, cuda_stream: int) -> c_void_p:
    stream = c_void_p()
    _check("opsnnAdoptCudaStream", byref(stream), gpu, c_void_p(cuda_stream))
    return stream


def _array(kind: Any, values: Sequence[Any]) -> tuple[Any, c_uint64]:
    return (kind * len(values))(*values), c_uint64(len(values))


def _tensor(x: torch.Tensor) -> c_void_p:
    dtype, (strides, _) = _native.DTYPES[name_of(x.dtype)], _array(c_int64, x.stride())
    view = (*_array(c_int64, x.shape), dtype, strides, c_int64(0), _FORMAT_ND)
    data = (None, c_uint64(0), c_void_p(x.data_ptr()))
    return c_void_p(_invoke("aclCreateTensor", *view, *data, returns=c_void_p))


def _value(kind: _definitions.Kind, given: Any, owners: contextlib.ExitStack) -> _Value:
    def made(noun: str, handle: int | None) -> _Value:
        owners.callback(_invoke, f"aclDestroy{noun}", c_void_p(handle))
        return _Value(pointer=handle)

    def create(noun: str, *arguments: Any) -> _Value:
        return made(noun, _invoke(f"aclCreate{noun}", *arguments, returns=c_void_p))

    if given is None:
        return _Value()
    match kind:
        case "tensor":
            return made("Tensor", _tensor(given).value)
        case "tensor_list":
            return create("TensorList", *_array(c_void_p, [*map(_tensor, given)]))
        case "int_array":
            return create("IntArray", *_array(c_int64, given))
        case "scalar" if isinstance(given, int):
            return create("Scalar", byref(c_int64(given)), _native.DTYPES["int64"])
        case "scalar":
            return create("Scalar", byref(c_double(given)), _native.DTYPES["float64"])
        case "double":
            return _Value(number=given)
        case "dtype":
            return _Value(integer=_native.DTYPES[name_of(given)])
    return _Value(integer=given)


class GpuCall:
    """Planned once, for torch's current stream. It takes all the parameters of the C function."""

    def __init__(self, name: str, *values: Any) -> None:
        gpu, kinds = torch.cuda.current_device(), typing.get_args(_definitions.Kind)
        self._values, self._executor, self._bytes = values, c_void_p(), c_uint64()
        self._stream = _adopted(gpu, torch.cuda.current_stream().cuda_stream)
        with contextlib.ExitStack() as owners:
            previous, context = c_void_p(), c_void_p()
            _check("aclrtGetCurrentContext", byref(previous))
            _check("opsnnCreateContext", byref(context), f"cuda:{gpu}".encode())
            owners.callback(_check, "aclrtDestroyContext", context)
            owners.callback(_check, "aclrtSetCurrentContext", previous)
            arguments = [
                _Argument(kinds.index(param.kind), _value(param.kind, value, owners))
                for param, value in zip(_definitions.find(name).params, values, strict=True)
            ]
            results = byref(self._bytes), byref(self._executor)
            _check("opsnnGetWorkspaceSize", name.encode(), *_array(_Argument, arguments), *results)
        weakref.finalize(self, _library().aclDestroyAclOpExecutor, self._executor)
        _check("aclSetAclOpExecutorRepeatable", self._executor)
        self._workspace = torch.empty(self._bytes.value, dtype=torch.uint8, device="cuda")

    def __call__(self) -> Any:
        """Enqueues the work, and returns the last value, which is mostly the output."""
        workspace = c_void_p(self._workspace.data_ptr())
        _check("opsnnRun", workspace, self._bytes, self._executor, self._stream)
        return self._values[-1]
