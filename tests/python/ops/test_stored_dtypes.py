"""Casts to and from the 8-bit floats and packed int4."""

import contextlib
import ctypes
import math

import ml_dtypes
import numpy as np
import pytest
import torch

from opsnn import _paths, ops

FLOAT8S = [torch.float8_e4m3fn, torch.float8_e5m2]
FLOAT, INT8, INT4, ND = 0, 2, 29, 2


@pytest.mark.parametrize("dtype", FLOAT8S)
def test_every_code_is_read_as_torch_reads_it(dtype):
    codes = torch.arange(256, dtype=torch.uint8).view(dtype)
    for wide in (torch.float32, torch.bfloat16, torch.float64, torch.complex64):
        found = ops.Cast(codes, wide)
        torch.testing.assert_close(found, codes.to(wide), rtol=0, atol=0, equal_nan=True)
    assert ops.Cast(codes.view(16, 16).T, dtype).view(torch.uint8).T.flatten().tolist() == [
        *range(256)
    ]


@pytest.mark.parametrize("dtype", FLOAT8S)
def test_rounding_is_to_nearest_even(dtype):
    halves = torch.arange(1 << 16).to(torch.int16).view(torch.bfloat16).float()
    x = torch.stack([halves, halves.nextafter(halves * 2), halves.nextafter(halves / 2)]).T
    held = x.clamp(-448, 448) if dtype == torch.float8_e4m3fn else x  # An older torch gives NaN.
    found = ops.Cast(x, dtype).float()
    torch.testing.assert_close(found, held.to(dtype).float(), rtol=0, atol=0, equal_nan=True)
    assert torch.equal(found.signbit()[~x.isnan()], x.signbit()[~x.isnan()])


def test_float64_is_rounded_once():
    found = ops.Cast(np.array([1.0625, 1.0625 + 2**-40]), "float8_e4m3fn")
    assert found.dtype == ml_dtypes.float8_e4m3fn
    assert found.astype(float).tolist() == [1, 1.125]


def cast(source, target):
    """Through C, as Python has no int4. Each is (array, dtype, count, stride, offset)."""
    library, pointer = ctypes.CDLL(str(_paths.root() / "lib/libopsnn.so")), ctypes.c_void_p
    library.aclCreateTensor.restype = pointer
    ops.Neg(np.ones(1))  # Starts the library.
    with contextlib.ExitStack() as stack:
        tensors = []
        for array, dtype, *numbers in (source, target):
            count, stride, offset = map(ctypes.c_int64, numbers)
            view = ctypes.byref(count), ctypes.c_uint64(1), dtype, ctypes.byref(stride), offset
            rest = ND, None, ctypes.c_uint64(0), pointer(array.ctypes.data)
            tensors.append(pointer(library.aclCreateTensor(*view, *rest)))
            stack.callback(library.aclDestroyTensor, tensors[-1])
        size, executor = ctypes.c_uint64(), pointer()
        results = ctypes.byref(size), ctypes.byref(executor)
        status = library.aclnnCastGetWorkspaceSize(tensors[0], target[1], tensors[1], *results)
        room = ctypes.create_string_buffer(size.value)
        return status or library.aclnnCast(room, size, executor, None)


def unpacked(packed):
    return np.stack([packed << 4 >> 4, packed >> 4], 1).ravel()


@pytest.mark.parametrize(("count", "stride", "offset"), [(7, 1, 0), (70001, 1, 1), (9, -3, 30)])
def test_int4_is_packed_from_the_lower_half_and_keeps_its_neighbours(count, stride, offset):
    values = np.random.default_rng(0).uniform(-20, 20, count).astype(np.float32)
    values[0] = math.nan
    packed = np.full(count + 20, 0x53, np.int8)
    expected, places = unpacked(packed), offset + stride * np.arange(count)
    expected[places] = (np.trunc(np.nan_to_num(values)) + 8) % 16 - 8
    view = packed, INT4, count, stride, offset
    assert cast((values, FLOAT, count, 1, 0), view) == 0
    assert np.array_equal(unpacked(packed), expected)
    assert cast(view, (values, FLOAT, count, 1, 0)) == 0
    assert np.array_equal(values, expected[places])


def test_int4_may_not_overlap_its_source():
    packed = np.zeros(8, np.int8)
    assert cast((packed, INT4, 4, 1, 0), (packed, INT4, 4, 1, 1)) != 0
    assert cast((packed, INT8, 4, 1, 0), (packed, INT4, 4, 1, 0)) != 0
    assert cast((packed, INT8, 4, 1, 0), (packed, INT4, 4, 1, 8)) == 0
