"""What the tests of the eager routes share."""

import contextlib
from unittest import mock

import torch
from opinfo import tensors_in

import opsnn
from opsnn._torch.routes import gains, registration


@contextlib.contextmanager
def routed():
    """As opsnn.enable(), but every call that opsnn can run is taken, faster or not."""
    registration.forget_plans()
    try:
        with mock.patch.object(gains, "check"), opsnn.enable():
            yield
    finally:
        registration.forget_plans()


def _rows():
    return [(r.operator.removeprefix("aten."), r) for r in opsnn.report().rows if r.door == "eager"]


def native():
    return {name: row.calls for name, row in _rows() if row.reason is None}


def handed_back():
    return {name: row.reason for name, row in _rows() if row.reason}


def layouts(nest):
    """With the strides of axes of size 1, from which ATen tells whether to go on channels-last."""
    return [(x.dtype, x.shape, x.stride()) for x in tensors_in(nest)]


def assert_as_eager(function, *operators, **tolerances):
    """`function()` gives the same with the routes as without, and these operators ran on opsnn."""
    expected = function()
    opsnn.report(reset=True)
    with routed():
        actual = function()
    assert set(operators) <= set(native()), handed_back()
    assert layouts(actual) == layouts(expected)
    torch.testing.assert_close(actual, expected, **tolerances)
