"""Each kind of parameter, through the extension's own call and through the Python one."""

import functools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from opsnn import _definitions, ops
from opsnn.ops import _call, _function


def in_python(name, *args, **kwargs):
    op = _definitions.find(name)
    given = dict(zip((param.name for param in op.inputs), args, strict=False)) | kwargs
    return _call.call(op, {p.name: given.get(p.name, _function.default_of(p)) for p in op.params})


@pytest.fixture(params=["extension", "python"])
def op(request, monkeypatch):
    """An operator by name. In the extension, falling back to Python is a failure."""
    if request.param == "python":
        return lambda name: functools.partial(in_python, name)
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this torch is too old for the extension to read its tensors")
    ops.Neg(torch.ones(1))  # The first tensor tells the extension about torch.
    monkeypatch.setattr(_function, "call", None)
    return functools.partial(getattr, ops)


@pytest.fixture(params=[np.asarray, torch.as_tensor], ids=["numpy", "torch"])
def array(request):
    return lambda values, dtype="float32": request.param(np.array(values, dtype))


def same(result, expected):
    assert type(result) is type(expected) and result.dtype == expected.dtype
    assert result.tolist() == expected.tolist()


def test_a_scalar_keeps_its_kind(op, array):
    same(op("Adds")(array([1], "int64"), 2**62 + 1), array([2**62 + 2], "int64"))
    same(op("Adds")(array([1], "int8"), 0.5), array([1.5]))
    same(op("Muls")(array([0, 1], "bool"), True), array([0, 1], "bool"))
    same(op("Adds")(array([0], "float64"), 0.1), array([0.1], "float64"))


def test_optional_scalars(op, array):
    same(op("Clamp")(array([-2, 2]), None, 0), array([-2, 0]))
    same(op("Clamp")(array([-2, 2]), min=0), array([0, 2]))


def test_choices_and_integers(op):
    x = torch.tensor([-3.0, 2.5])
    for number, name in enumerate(["none", "tanh"]):
        torch.testing.assert_close(op("GeluV2")(x, number), F.gelu(x, approximate=name))
        expected = torch.ops.aten.gelu_backward(x, x, approximate=name)
        torch.testing.assert_close(op("GeluBackwardV2")(x, x, name), expected)


def test_lists_of_scalars_and_of_outputs(op, array):
    results = op("ForeachDivScalarList")((array([2]), array([[4, 8]])), [2, 0.5])
    assert type(results) is list
    same(results[0], array([1]))
    same(results[1], array([[8, 16]]))


def test_an_overwritten_tensor_is_positional(op):
    x = torch.zeros(2)
    assert op("InplaceFillScalar")(x, 3) is None
    assert x.tolist() == [3, 3] and x._version == 1


@pytest.mark.parametrize("dims", [1, [1], (-1,), torch.Size([1])], ids=repr)
@pytest.mark.parametrize("dtype", [torch.float64, np.float64, np.dtype("f8"), "float64"], ids=repr)
def test_integer_arrays_and_dtypes(op, array, dims, dtype):
    same(op("ReduceSum")(array([[1, 2]]), dims, False, dtype), array([3], "float64"))
    same(op("ReduceSum")(array([[1, 2]]), dims, True, None), array([[3]]))


def test_with_no_tensor_the_result_is_numpys(op):
    same(op("Arange")(0, 1, 0.5), np.array([0, 0.5], "float32"))
    out = torch.empty(3, dtype=torch.int32)
    assert op("Arange")(0, 3, 1, out=out) is out and out.tolist() == [0, 1, 2]


def test_outputs_that_are_given_allocated_left_out_and_masked(op, array):
    x, out = array([[1, 3]]), array([[9, 9]])
    given, mean, rstd = op("LayerNorm")(x, [2], None, None, 0.0, out=out, rstd=False)
    assert given is out and out.tolist() == [[-1, 1]] and rstd is None
    same(mean, array([[2]]))
    weight, rstd = array([1, 1]), array([[1]])
    mask = [False, False, True]
    dx, dweight, dbias = op("LayerNormBackward")(x, x, [2], mean, rstd, weight, weight, mask)
    assert dx is None and dweight is None
    same(dbias, array([1, 3]))


def test_an_unaligned_array(op):
    x = np.zeros(13, np.uint8)[1:].view(np.float32)
    assert not x.flags.aligned
    op("InplaceAdds")(x, 2)
    same(op("Neg")(x), np.full(3, -2, "float32"))


def test_numpy_numbers_and_ranges_serve_too():
    x = np.ones((2, 3), "int32")
    same(ops.ReduceSum(x, np.arange(2), np.False_), np.array(6))
    same(ops.ReduceSum(x, range(1), False), np.array([2, 2, 2]))
    same(ops.Adds(x[0], np.int8(2)), np.full(3, 3, "int32"))


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("GeluV2", [0.0], TypeError, "approximate: expected an integer, given float"),
        ("GeluV2", [2**63], ValueError, "approximate: expected a number that fits int64"),
        ("Adds", [2**63], ValueError, "y: expected a number that fits int64"),
        ("GeluBackwardV2", [np.ones(2, "f"), "tanh\0"], ValueError, "expected none or tanh"),
        ("GeluBackwardV2", [np.ones(2, "f"), 1], TypeError, "expected none or tanh, given 1"),
        ("ReduceSum", ["0"], TypeError, "dims: expected a list of integers, given str"),
        ("ReduceSum", [[0, 0.5]], TypeError, r"dims\[1\]: expected an integer"),
        ("ReduceSum", [0, False, "single"], TypeError, "dtype: expected a dtype that opsnn knows"),
        ("ReduceSum", [0, False, [0]], TypeError, "dtype: expected a dtype, given list"),
        ("Neg", [np.ones(2, "f")], TypeError, "too many positional arguments"),
    ],
)
def test_a_bad_attribute_is_named(name, arguments, error, message):
    with pytest.raises(error, match=f"^{name}: .*{message}"):
        getattr(ops, name)(np.ones(2, "float32"), *arguments)


def test_bfloat16_is_taught_to_numpy_only_when_needed(fresh_python):
    code = """
import sys, numpy as np
from opsnn import ops
x = ops.Neg(np.ones(1, "f"))
print("ml_dtypes" in sys.modules, ops.Cast(x, "bfloat16").dtype, ops.Neg(ops.Cast(x, "bfloat16")))
"""
    assert fresh_python(code) == "False bfloat16 [1]"
