"""What acl/acl_op.h refuses. torch_npu's own calls, as the 910B, are in the other files."""

import ctypes
from ctypes import c_char_p, c_float, c_int64, c_size_t, c_void_p

import pytest
import torch

FLOAT, ND, UNSUPPORTED = 0, 2, 200006
acl = ctypes.CDLL("libascendcl.so")
acl.aclCreateTensorDesc.restype = acl.aclCreateDataBuffer.restype = c_void_p
acl.aclopCreateAttr.restype = c_void_p
acl.aclGetRecentErrMsg.restype = c_char_p


def call(x, out, name=b"Swish", attributes=None, room=None, inputs=1, stale=False):
    """Returns the status and the message."""
    shapes, buffers, numbers = [], [], c_void_p(acl.aclopCreateAttr())
    for each in (x, out):
        dims = (c_int64 * each.dim())(*each.shape)
        shapes.append(c_void_p(acl.aclCreateTensorDesc(FLOAT, each.dim(), dims, ND)))
        size = c_size_t(room or each.nbytes)
        buffers.append(c_void_p(acl.aclCreateDataBuffer(c_void_p(each.data_ptr()), size)))
    for key, value in (attributes or {b"scale": 1}).items():
        assert acl.aclopSetAttrFloat(numbers, key, c_float(value)) == 0
    if stale:
        acl.aclDestroyTensorDesc(shapes[0])
    sides = [map(ctypes.byref, side) for side in zip(shapes, buffers, strict=True)]
    status = acl.aclopCompileAndExecute(
        name, inputs, *sides[0], 1, *sides[1], numbers, 0, 0, None, None
    )
    message = acl.aclGetRecentErrMsg().decode()
    acl.aclopDestroyAttr(numbers)
    for shape, buffer in zip(shapes, buffers, strict=True):
        acl.aclDestroyTensorDesc(shape)
        assert acl.aclDestroyDataBuffer(buffer) == 0
    return status, message


def test_a_type_that_is_served():
    x, out = torch.randn(2, 3), torch.zeros(2, 3).npu()
    assert call(x.npu(), out)[0] == 0
    torch.testing.assert_close(out.cpu(), (x.double() * x.double().sigmoid()).float())


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"name": b"ApplyAdamV2"}, "opsnn has no operator ApplyAdamV2"),
        ({"attributes": {b"scale": 2}}, "Swish: scale: expected 1"),
        ({"attributes": {b"scale": 1, b"mode": 1}}, "mode: expected no such attribute"),
        ({"room": 20}, "buffer: expected room for shape [2, 3], given 20 bytes"),
        ({"inputs": 0}, "inputs: expected 1 of them"),
        ({"stale": True}, "unknown or already released"),
        ({"x": (3, 2)}, "out: expected"),
    ],
)
def test_a_bad_call_is_refused_and_writes_nothing(change, text):
    change, out = dict(change), torch.zeros(2, 3).npu()
    status, message = call(torch.ones(change.pop("x", (2, 3))).npu(), out, **change)
    assert status != 0
    assert (status == UNSUPPORTED) == ("name" in change)
    assert text in message
    assert not out.any()
