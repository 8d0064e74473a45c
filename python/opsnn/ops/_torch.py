"""Describes the memory of torch tensors. Imported only once a caller has passed one."""

from collections.abc import Sequence
from typing import Any

import torch

from opsnn._storage import is_freed, needed_bytes
from opsnn.ops._arrays import CODES, NATIVE, View, unknown_dtype

_DTYPES = {code: getattr(torch, name) for name, code in CODES.items() if hasattr(torch, name)}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}

_MOST_READS = 100

NATIVE.admit_torch(torch, _DTYPES)


def view(tensor: torch.Tensor, written: bool) -> tuple[View, torch.UntypedStorage]:
    """Refuses every tensor whose memory does not simply hold its values.

    Another thread may give the tensor other memory at any time. The view is valid for as long as
    the storage that comes with it is held.
    """
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"expected a tensor with its own memory, given a {type(tensor).__name__}")
    if not tensor.is_cpu:
        raise ValueError(f"expected a tensor on the CPU, given one on {tensor.device}")
    if tensor.layout is not torch.strided or tensor.is_nested:
        layout = "a nested one" if tensor.is_nested else f"layout {tensor.layout}"
        raise ValueError(f"expected a strided tensor, given {layout}")
    _code_of(tensor.dtype)
    if tensor.is_neg() or tensor.is_conj():
        lazy = "neg" if tensor.is_neg() else "conj"
        raise ValueError(f"expected stored values, given a lazy view; call resolve_{lazy}() on it")
    check_untracked(tensor)
    if written and tensor.is_inference() and not torch.is_inference_mode_enabled():
        raise ValueError("expected a writable tensor, given an inference tensor outside that mode")
    # A view that misses the storage has been read across such a change, or the storage is short.
    for _ in range(_MOST_READS):
        try:
            storage, dtype = tensor.untyped_storage(), tensor.dtype
            found = View(tensor.data_ptr(), _code_of(dtype), tensor.shape, tensor.stride())
            if _lies_in(storage, found, dtype.itemsize):
                return found, storage
        except RuntimeError:
            raise ValueError("expected a tensor with storage, given one without") from None
    raise _too_short(tensor)


def item(tensor: torch.Tensor) -> Any:
    if is_freed(tensor):
        raise _too_short(tensor)
    return tensor.item()


def _code_of(dtype: torch.dtype) -> int:
    if dtype not in _CODES:
        raise unknown_dtype(dtype)
    return _CODES[dtype]


def _lies_in(storage: torch.UntypedStorage, found: View, itemsize: int) -> bool:
    if len(found.shape) != len(found.strides):
        return False
    if 0 in found.shape:
        return True
    last = sum((n - 1) * step for n, step in zip(found.shape, found.strides, strict=True))
    offset = found.address - storage.data_ptr()
    return 0 <= offset <= storage.nbytes() - (last + 1) * itemsize


def _too_short(tensor: torch.Tensor) -> ValueError:
    needed, stored = needed_bytes(tensor), tensor.untyped_storage().nbytes()
    return ValueError(f"expected a storage of at least {needed} bytes, given {stored}")


def check_untracked(tensor: torch.Tensor) -> None:
    """The operators have no derivative, and must not cut a graph silently."""
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            "expected a tensor that autograd is not tracking, given one that requires grad; "
            "call under torch.no_grad()"
        )


def empty(dtype: int, shape: Sequence[int]) -> torch.Tensor:
    return torch.empty(shape, dtype=_DTYPES[dtype], device="cpu")


def adopt_thread_count() -> None:
    # Torch hands its setting to OpenMP on each thread's first use, which this is.
    torch.get_num_threads()


def mark_written(tensors: Sequence[torch.Tensor]) -> None:
    """Makes backward through a graph that saved the old values raise."""
    for tensor in tensors:
        if not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)
