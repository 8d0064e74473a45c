"""opsnn.ops on NumPy and DLPack arrays."""

import ctypes
import sys
import threading
import tracemalloc
import types
from concurrent.futures import ThreadPoolExecutor

import hypothesis
import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from ops_cases import ONE, adam_one, assert_close, positive, valid_arguments

from opsnn import ops
from opsnn._check.oracle import to_torch


class Foreign:
    """An array that offers DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class Unversioned(Foreign):
    def __dlpack__(self):
        return self.array.__dlpack__()


class WithLibrary(Foreign):
    def __array_namespace__(self):
        return types.SimpleNamespace(
            from_dlpack=lambda array: WithLibrary(np.from_dlpack(array)), asarray=WithLibrary
        )


def wrapped(kind, arguments):
    return {name: kind(array) for name, array in arguments.items()}


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5), (300, 700)])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_outputs_are_new_numpy_arrays(dtype, shape):
    arguments = valid_arguments(ONE, dtype=dtype, shape=shape)
    expected = adam_one(arguments)
    results = ops.AdamApplyOneWithDecay(*arguments.values())
    assert all(type(result) is np.ndarray and result.dtype == dtype for result in results)
    assert_close(results, expected, dtype)
    np.testing.assert_array_equal(adam_one(arguments), expected)


@hypothesis.given(st.data(), st.lists(st.integers(1, 4), min_size=1, max_size=3), st.booleans())
def test_any_view_is_read_and_written_where_it_lies(data, shape, through_dlpack):
    def view(seed):
        order = data.draw(st.permutations(range(len(shape))))
        steps = [data.draw(st.sampled_from([1, 2, -1, -2])) for _ in shape]
        base = positive([shape[axis] * abs(steps[axis]) for axis in order], seed=seed)
        return base, base.transpose(np.argsort(order))[tuple(np.s_[::step] for step in steps)]

    arguments = valid_arguments(ONE, shape=shape) | {"input0": view(1)[1], "input3": view(2)[1]}
    base, output = view(3)
    base[...] = -99
    given = wrapped(Foreign if through_dlpack else np.asarray, arguments | {"output2": output})
    v, m, weight = ops.AdamApplyOneWithDecay(**given)
    assert weight is given["output2"]
    assert_close([v, m, output], adam_one(arguments))
    assert np.count_nonzero(base != -99) == output.size


@pytest.mark.parametrize("kind", [np.asarray, Foreign, Unversioned])
def test_read_only_and_broadcast_inputs(kind):
    arguments = valid_arguments(ONE) | {"input4": np.broadcast_to(np.float32(0.125), (3, 5))}
    if kind is Unversioned:  # NumPy exports nothing read-only that way.
        arguments["input4"] = arguments["input4"].copy()
    assert_close(ops.AdamApplyOneWithDecay(**wrapped(kind, arguments)), adam_one(arguments))


@pytest.mark.parametrize("kind", [np.asarray, Foreign, Unversioned])
def test_nothing_that_may_be_read_only_is_written(kind):
    output = np.zeros((3, 5), np.float32)
    output.flags.writeable = kind is Unversioned
    with pytest.raises(ValueError, match=f"^{ONE}: output1: expected a writable array"):
        ops.AdamApplyOneWithDecay(**valid_arguments(ONE), output1=kind(output))
    assert not output.any()


def test_gradients_need_be_writable_only_with_a_scale():
    arguments = valid_arguments("FusedAdam")
    arguments["gradsRef"][1].flags.writeable = False
    assert ops.FusedAdam(**arguments) is None
    with pytest.raises(ValueError, match=r"^FusedAdam: gradsRef\[1\]: expected a writable"):
        ops.FusedAdam(**arguments, gradScaleOptional=2)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_outputs_belong_to_the_library_of_the_first_input(dtype):
    arguments = valid_arguments(ONE, dtype=dtype)
    first = WithLibrary(to_torch(arguments["input0"]))
    results = ops.AdamApplyOneWithDecay(**arguments | {"input0": first})
    assert all(type(result) is WithLibrary for result in results)
    assert_close([result.array for result in results], adam_one(arguments), dtype)


def test_no_array_is_copied_or_kept():
    arguments = valid_arguments(ONE, lambda array: array[::-1].T, shape=(500, 500))
    held = [sys.getrefcount(array) for array in arguments.values()]
    for kind in (np.asarray, Foreign):
        given = wrapped(kind, arguments)
        outputs = {f"output{i}": given[f"input{i + 1}"] for i in range(3)}
        tracemalloc.start()
        ops.AdamApplyOneWithDecay(**given, **outputs)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < arguments["input0"].nbytes / 2
    del given, outputs
    assert [sys.getrefcount(array) for array in arguments.values()] == held


def test_lists_are_updated_in_place_like_torch_adam():
    params, grads = [positive(7), positive((2, 3))], [positive(7, seed=1), positive((2, 3), seed=2)]
    moments, squares = [[np.zeros_like(param) for param in params] for _ in range(2)]
    reference = [torch.tensor(param, dtype=torch.float64) for param in params]
    for param, grad in zip(reference, grads, strict=True):
        param.grad = torch.tensor(grad, dtype=torch.float64)
    optimizer = torch.optim.Adam(reference, weight_decay=0.5, maximize=True)
    for step in range(3):
        optimizer.step()
        ops.FusedAdam(
            params, grads, moments, squares, stateSteps=[step] * 2, weightDecay=0.5, maximize=True
        )
    assert_close(params, [param.numpy() for param in reference])


def test_other_threads_run_during_a_call():
    arguments = valid_arguments("FusedAdam", shape=(1 << 20,))
    ops.FusedAdam(**arguments)
    go, ran = threading.Event(), []
    thread = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The thread gets the GIL only if we let go of it.
    try:
        thread.start()
        go.set()
        sum(range(1_000_000))
        assert not ran
        for _ in range(1000):
            ops.FusedAdam(**arguments)
            if ran:
                break
        assert ran
    finally:
        sys.setswitchinterval(interval)
        thread.join()


class Relabelled(Foreign):
    """Host memory that DLPack calls by another device type."""

    def __init__(self, array, device_type):
        super().__init__(array)
        self.device_type = device_type

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        pointer_in = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
        # In a DLManagedTensorVersioned, the device follows 32 bytes of header and the address.
        device = pointer_in(capsule, b"dltensor_versioned") + 40
        ctypes.c_int32.from_address(device).value = self.device_type
        return capsule


@pytest.mark.parametrize("device_type", [3, 11, 13], ids=["cuda_host", "rocm_host", "managed"])
def test_pinned_and_managed_memory_is_host_memory(device_type):
    x, out = np.float32([1, -2]), np.zeros(2, np.float32)
    ops.Neg(Relabelled(x, device_type), out=Relabelled(out, device_type))
    assert out.tolist() == [-1, 2]


class ExportedFromAGpu(Relabelled):
    def __dlpack_device__(self):
        return 1, 0


class NoCapsule(Foreign):
    def __dlpack__(self, **options):
        return None


@pytest.mark.parametrize(
    ("array", "error", "cause"),
    [
        (positive().astype(">f4"), ValueError, "byte order"),
        (positive().astype(object), TypeError, "dtype that opsnn knows, given object"),
        (positive().astype(np.float64), ValueError, "float32 like input0, given float64"),
        (Foreign(positive() > 0), ValueError, "float32 like input0, given bool"),
        (Foreign(positive().astype(">f4")), ValueError, "can be shared"),
        pytest.param(
            Foreign(torch.ones(3, 5).to(torch.float8_e5m2fnuz)),
            TypeError,
            "dtype that opsnn knows",
            marks=pytest.mark.skipif(
                not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"),
                reason="a torch this old may not export float8",
            ),
        ),
        (np.zeros((3, 5), "f4,u1")["f0"], ValueError, "whole elements"),
        (np.zeros((3, 5), "c8,f4")["f0"], ValueError, "whole elements"),
        (positive((5, 3)), ValueError, r"\[3, 5\] like input0, given \[5, 3\]"),
        (positive((1,) * 9), ValueError, "rank"),
        (positive().tolist(), TypeError, "given list"),
        (0.5, TypeError, "given float"),
        (None, TypeError, "given NoneType"),
        (Relabelled(None, 2), ValueError, "CPU memory"),
        (ExportedFromAGpu(positive(), 2), ValueError, "CPU memory"),
        (NoCapsule(positive()), TypeError, "DLPack capsule"),
    ],
)
def test_a_bad_array_is_named_and_nothing_is_written(array, error, cause):
    output = np.zeros((3, 5), np.float32)
    with pytest.raises(error, match=f"^{ONE}: input2: expected .*{cause}"):
        ops.AdamApplyOneWithDecay(**valid_arguments(ONE) | {"input2": array}, output0=output)
    assert not output.any()


def test_an_output_may_not_partly_overlap_an_input():
    memory = positive(6)
    arguments = valid_arguments(ONE, shape=(5,)) | {"input3": memory[:5], "output2": memory[1:]}
    with pytest.raises(ValueError, match="partial overlap"):
        ops.AdamApplyOneWithDecay(**arguments)
    np.testing.assert_array_equal(memory, positive(6))


def test_results_are_ready_on_a_deferred_device(fresh_python):
    code = """
import numpy as np, opsnn.ops, opsnn._runtime
one, zero = np.ones(99, np.float32), np.zeros(99, np.float32)
accum = opsnn.ops.ApplyAdadelta(one, one, zero, 1, 0.75, 1e-6, 3 * one)[1]
print(opsnn._runtime.describe()["device"], *set(accum))
"""
    assert fresh_python(code, OPSNN_DEVICE="sim") == "sim 3.0"


def test_a_kept_plan_serves_other_memory_and_checks_it_again():
    x, y, out = positive(5), positive(5, seed=1), np.zeros(5, np.float32)
    for first, second, result in [(x, y, out), (y, y, x), (out, x, out)]:
        expected = first * second
        np.testing.assert_array_equal(ops.Mul(first, second, out=result), expected)
    kept = [ops.Neg(array) for array in (x, y)]
    np.testing.assert_array_equal(kept, [-x, -y])
    memory = positive(6)
    with pytest.raises(ValueError, match=r"^Mul: out: .* partial overlap"):
        ops.Mul(x, memory[:5], out=memory[1:])
    np.testing.assert_array_equal(memory, positive(6))


def test_a_kept_plan_serves_no_other_layout():
    base = positive((4, 4))
    for _ in range(2):
        for x in (base, base.T, base[::-1], base.view(np.int32), base.reshape(2, 8)):
            for factor in range(40):  # More than are kept.
                np.testing.assert_array_equal(ops.Muls(x, factor), x * factor, strict=True)


def test_threads_that_call_with_one_layout_get_their_own_results():
    def work(number):
        x = np.full(5000, number, np.float32)
        return all((ops.Neg(x) == -number).all() for _ in range(300))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))
