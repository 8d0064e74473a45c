"""Each kind of parameter."""

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.multiprocessing.reductions import StorageWeakRef

from opsnn import ops


@pytest.fixture(params=[np.asarray, torch.as_tensor], ids=["numpy", "torch"])
def array(request):
    return lambda values, dtype="float32": request.param(np.array(values, dtype))


def same(result, expected):
    assert type(result) is type(expected) and result.dtype == expected.dtype
    assert result.tolist() == expected.tolist()


def test_a_scalar_keeps_its_kind(array):
    same(ops.Adds(array([1], "int64"), 2**62 + 1), array([2**62 + 2], "int64"))
    same(ops.Adds(array([1], "int8"), 0.5), array([1.5]))
    for true in (True, np.True_):
        same(ops.Muls(array([0, 1], "bool"), true), array([0, 1], "bool"))
    same(ops.Adds(array([0], "float64"), 0.1), array([0.1], "float64"))


INTEGERS = [np.dtype(character).type for character in "bBhHiIlLqQ"]
FLOATS = [np.float16, np.float32, np.float64, np.longdouble, ml_dtypes.bfloat16]


@pytest.mark.parametrize("kind", INTEGERS)
def test_numpy_integers(array, kind):
    x = array([[1, 2]], "int32")
    same(ops.Add(x, x, kind(2)), array([[3, 6]], "int32"))
    same(ops.ArgMax(x, kind(1), kind(0)), array([1], "int64"))
    same(ops.ReduceSum(x, kind(1), np.False_), array([3], "int64"))
    same(ops.ReduceSum(x, [kind(0), 1], np.True_), array([[3]], "int64"))
    largest = min(np.iinfo(kind).max, 2**63 - 1)
    same(ops.Adds(array([0], "int64"), kind(largest)), array([largest], "int64"))


@pytest.mark.parametrize("kind", FLOATS)
def test_numpy_floats(array, kind):
    tenth = kind(0.1)
    same(ops.Adds(array([0], "float64"), tenth), array([float(tenth)], "float64"))
    same(ops.Adds(array([1], "int8"), kind(2)), array([3]))
    same(ops.ForeachDivScalarList([array([2])], [kind(0.5)])[0], array([4]))
    same(ops.LayerNorm(array([[0, 2]]), [2], None, None, kind(3))[0], array([[-0.5, 0.5]]))


@pytest.mark.parametrize("swap", ["data", "set_"])
def test_a_call_keeps_the_storage_that_a_tensor_lets_go_of(swap):
    x = torch.arange(1000.0)
    for _ in range(20 * (swap == "data")):  # Until its storage is remembered.
        ops.Neg(x)
    old, survived = StorageWeakRef(x.untyped_storage()), []

    # In place of another thread: outputs are allocated after the inputs have been described.
    class Swapping(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function in (torch.empty, torch.empty_like):
                setattr(x, swap, torch.ones(3)) if swap == "data" else x.set_(torch.ones(3))
                survived.append(not old.expired())
            return function(*args, **kwargs or {})

    with Swapping():
        result = ops.Neg(x)
    assert set(survived) == {True} and old.expired()
    same(result, -torch.arange(1000.0))


def test_given_outputs_and_updated_tensors_get_a_new_version():
    x, y, flag, scale = torch.ones(2), torch.ones(2), torch.zeros(1), torch.ones(1)
    ops.Neg(x, out=y)
    assert (x._version, y._version) == (0, 1) and y.untyped_storage().resizable()
    both = [x, y]
    ops.ForeachMulScalarV2(both, 2, out=both)
    assert (x._version, y._version) == (1, 2)
    ops.ForeachNonFiniteCheckAndUnscale([x], flag, scale)
    assert (x._version, flag._version, scale._version) == (2, 1, 0)


def test_optional_scalars(array):
    same(ops.Clamp(array([-2, 2]), None, 0), array([-2, 0]))
    same(ops.Clamp(array([-2, 2]), min=0), array([0, 2]))


def test_choices_and_integers():
    x = torch.tensor([-3.0, 2.5])
    for number, name in enumerate(["none", "tanh"]):
        torch.testing.assert_close(ops.GeluV2(x, number), F.gelu(x, approximate=name))
        expected = torch.ops.aten.gelu_backward(x, x, approximate=name)
        torch.testing.assert_close(ops.GeluBackwardV2(x, x, name), expected)


def test_lists_of_scalars_and_of_outputs(array):
    results = ops.ForeachDivScalarList((array([2]), array([[4, 8]])), [2, 0.5])
    assert type(results) is list
    same(results[0], array([1]))
    same(results[1], array([[8, 16]]))


def test_an_overwritten_tensor_is_positional():
    x = torch.zeros(2)
    assert ops.InplaceFillScalar(x, 3) is None
    assert x.tolist() == [3, 3] and x._version == 1


@pytest.mark.parametrize("dims", [1, [1], (-1,), torch.Size([1])], ids=repr)
@pytest.mark.parametrize("dtype", [torch.float64, np.float64, np.dtype("f8"), "float64"], ids=repr)
def test_integer_arrays_and_dtypes(array, dims, dtype):
    same(ops.ReduceSum(array([[1, 2]]), dims, False, dtype), array([3], "float64"))
    same(ops.ReduceSum(array([[1, 2]]), dims, True, None), array([[3]]))


def test_with_no_tensor_the_result_is_numpys():
    same(ops.Arange(0, 1, 0.5), np.array([0, 0.5], "float32"))
    out = torch.empty(3, dtype=torch.int32)
    assert ops.Arange(0, 3, 1, out=out) is out and out.tolist() == [0, 1, 2]


@pytest.mark.parametrize("mask", [[False, False, True], [np.False_, 0, np.True_]])
def test_outputs_that_are_given_allocated_left_out_and_masked(array, mask):
    x, out = array([[1, 3]]), array([[9, 9]])
    given, mean, rstd = ops.LayerNorm(x, [2], None, None, 0.0, out=out, rstd=False)
    assert given is out and out.tolist() == [[-1, 1]] and rstd is None
    same(mean, array([[2]]))
    weight, rstd = array([1, 1]), array([[1]])
    dx, dweight, dbias = ops.LayerNormBackward(x, x, [2], mean, rstd, weight, weight, mask)
    assert dx is None and dweight is None
    same(dbias, array([1, 3]))


def test_an_unaligned_array():
    x = np.zeros(13, np.uint8)[1:].view(np.float32)
    assert not x.flags.aligned
    ops.InplaceAdds(x, 2)
    same(ops.Neg(x), np.full(3, -2, "float32"))


def test_numpy_numbers_and_ranges_serve_too():
    x = np.ones((2, 3), "int32")
    same(ops.ReduceSum(x, np.arange(2), np.False_), np.array(6))
    same(ops.ReduceSum(x, range(1), False), np.array([2, 2, 2]))
    same(ops.Adds(x[0], np.int8(2)), np.full(3, 3, "int32"))


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("GeluV2", [0.0], TypeError, "approximate: expected an integer, given float"),
        ("GeluV2", [np.float32(0)], TypeError, "approximate: expected an integer, given float32"),
        ("Adds", [np.uint64(2**63)], ValueError, "y: expected a number that fits int64"),
        ("Adds", [np.timedelta64(1, "s")], TypeError, "y: expected a real number"),
        ("ClampMin", [np.complex64(1)], TypeError, "min: expected a real number"),
        ("ReduceSum", [0, np.int8(2)], TypeError, "expected True or False"),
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
