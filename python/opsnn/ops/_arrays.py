"""Describes the memory of NumPy and DLPack arrays, and allocates arrays like them."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from opsnn import _native

# Each name's aclDataType.
CODES = {
    "float32": 0,
    "float16": 1,
    "int8": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 6,
    "uint16": 7,
    "uint32": 8,
    "int64": 9,
    "uint64": 10,
    "float64": 11,
    "bool": 12,
    "complex64": 16,
    "complex128": 17,
    "bfloat16": 27,
}
NAMES = {code: name for name, code in CODES.items()}

_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}

# The extension's own reader, for the common call.
NATIVE = _native.Arrays(np, CODES)


class View(NamedTuple):
    """A tensor as the extension takes it. It does not keep the memory alive."""

    address: int
    dtype: int
    shape: Sequence[int]
    strides: Sequence[int]  # In elements.


def unknown_dtype(dtype: object) -> TypeError:
    return TypeError(f"expected a dtype that opsnn knows, given {dtype}")


@functools.cache
def numpy_dtype(code: int) -> np.dtype[Any]:
    if NAMES[code] == "bfloat16":
        # Teaches NumPy the name. Only now, because it takes longer than importing NumPy.
        import ml_dtypes  # noqa: F401
    dtype = np.dtype(NAMES[code])
    NATIVE.admit_numpy(code, dtype)
    return dtype


for _code in set(NAMES) - {CODES["bfloat16"]}:
    numpy_dtype(_code)


def code_of(dtype: Any) -> int:
    """The aclDataType of a torch dtype, a NumPy dtype or a name."""
    if type(dtype).__module__ == "torch":
        name = str(dtype).removeprefix("torch.")
    elif isinstance(dtype, str):
        name = dtype
    elif isinstance(dtype, np.dtype | type):
        name = np.dtype(dtype).name
    else:
        raise TypeError(f"expected a dtype, given {type(dtype).__name__}")
    if name not in CODES:
        raise unknown_dtype(dtype)
    return CODES[name]


def view_numpy(array: npt.NDArray[Any], written: bool) -> View:
    if not array.dtype.isnative:
        raise ValueError(f"expected this machine's byte order, given dtype {array.dtype.str}")
    code = CODES.get(array.dtype.name)
    if code is None or array.dtype != numpy_dtype(code):
        raise unknown_dtype(array.dtype)
    if written and not array.flags.writeable:
        raise ValueError("expected a writable array, given a read-only one")
    size = array.itemsize
    if any(step % size for step, n in zip(array.strides, array.shape, strict=True) if n > 1):
        raise ValueError(f"expected strides in whole elements, given {array.strides} bytes")
    return View(array.ctypes.data, code, array.shape, [step // size for step in array.strides])


def export_dlpack(array: Any) -> object:
    """A capsule that keeps the array's memory valid while it lives."""
    device = int(array.__dlpack_device__()[0])
    if not _native.is_host_memory(device):
        raise ValueError(f"expected an array in CPU memory, given DLPack device type {device}")
    try:
        try:
            return array.__dlpack__(max_version=(1, 0), copy=False)
        except TypeError:  # It predates these keywords.
            return array.__dlpack__()
    except BufferError as error:
        raise ValueError(f"expected an array that can be shared, given this one: {error}") from None


def view_dlpack(capsule: object, written: bool) -> View:
    address, (kind, bits, lanes), shape, strides, writable = _native.read_dlpack(capsule)
    name = _DLPACK_KINDS.get(kind, "")
    code = CODES.get(name if (name, bits) == ("bool", 8) else f"{name}{bits}")
    if code is None or lanes != 1:
        raise unknown_dtype(f"DLPack type {kind} with {lanes} x {bits} bits")
    if written and not writable:
        raise ValueError("expected a writable array, given one that DLPack does not mark as such")
    return View(address, code, shape, strides)


def empty(dtype: int, shape: Sequence[int]) -> npt.NDArray[Any]:
    return np.empty(shape, numpy_dtype(dtype))


def in_library_of(model: object, array: npt.NDArray[Any]) -> Any:
    """Hands a finished output to the array library of `model`, if that names one."""
    if isinstance(model, np.ndarray | np.generic) or not hasattr(model, "__array_namespace__"):
        return array
    library = model.__array_namespace__()
    # NumPy does not export bfloat16 through DLPack.
    return (library.asarray if array.dtype.name == "bfloat16" else library.from_dlpack)(array)
