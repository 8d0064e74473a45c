"""opsnn.ops on torch tensors."""

import numpy as np
import pytest
import torch
from ops_cases import ONE, adam_one, assert_close, valid_arguments
from torch._subclasses import FakeTensorMode

from opsnn import ops
from opsnn._check.oracle import to_torch


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_outputs_are_new_cpu_tensors(dtype, shape):
    arguments = valid_arguments(ONE, to_torch, dtype, shape)
    with torch.device("meta"):
        results = ops.AdamApplyOneWithDecay(**arguments)
    assert all(result.is_cpu and result.dtype == getattr(torch, dtype) for result in results)
    assert_close(results, adam_one(arguments), dtype)


def test_views_and_other_libraries_mix():
    arguments = valid_arguments(ONE, to_torch)
    arguments["input0"] = torch.linspace(0, 1, 60).view(10, 6)[1::2, 3:].T
    arguments["input4"] = torch.tensor(0.125).expand(3, 5)
    arguments["input1"] = arguments["input1"].numpy()
    assert_close(ops.AdamApplyOneWithDecay(**arguments), adam_one(arguments))


def test_backward_through_overwritten_values_raises():
    arguments = valid_arguments("FusedAdam", to_torch)
    weight = arguments["paramsRef"][1] = torch.nn.Parameter(arguments["paramsRef"][1])
    loss = (weight * weight).sum()
    with torch.no_grad():
        ops.FusedAdam(**arguments)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    ("options", "also_written"),
    [({}, []), ({"amsgrad": True}, ["maxExpAvgSqsRef"]), ({"gradScaleOptional": 2}, ["gradsRef"])],
)
def test_only_written_tensors_get_a_new_version(options, also_written):
    arguments = valid_arguments("FusedAdam", to_torch)
    ops.FusedAdam(**arguments, **options)
    bumped = {name for name, tensors in arguments.items() if tensors[0]._version}
    assert bumped == {"paramsRef", "expAvgsRef", "expAvgSqsRef", *also_written}


def test_inference_tensors_are_written_only_in_that_mode():
    with torch.inference_mode():
        arguments = valid_arguments(ONE, to_torch)
        output = torch.empty(3, 5)
        assert_close(ops.AdamApplyOneWithDecay(**arguments, output0=output), adam_one(arguments))
    with pytest.raises(ValueError, match=r"output0: .* inference tensor"):
        ops.AdamApplyOneWithDecay(**arguments, output0=output)


def test_a_subclass_with_its_own_memory_is_read_and_written():
    class Tagged(torch.Tensor):
        pass

    x, out = (torch.tensor([1.0, -2]).as_subclass(Tagged) for _ in range(2))
    assert ops.Neg(x, out=out) is out and out.tolist() == [-1, 2] and out._version == 1
    assert type(ops.Neg(x)) is torch.Tensor


def test_a_torch_without_the_exchange_api_is_read_through_capsules(fresh_python):
    code = """
import torch
from opsnn import ops
torch.Tensor.__dlpack_c_exchange_api__ = None
x = torch.arange(6.0).view(2, 3)[:, 1:].T
print(ops.Add(x, ops.Neg(x), 3, out=x).tolist(), x._version)
"""
    assert fresh_python(code) == "[[-2.0, -8.0], [-4.0, -10.0]] 1"


def shrunk(tensor, size):
    tensor.untyped_storage().resize_(size)
    return tensor


def fake():
    with FakeTensorMode():
        return torch.ones(3, 5)


@pytest.mark.filterwarnings("ignore:.*prototype stage")
@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda: torch.ones(3, 5, requires_grad=True), ValueError, "torch.no_grad"),
        (lambda: torch.ones(3, 5, dtype=torch.cfloat).conj().imag, ValueError, "resolve_neg"),
        (lambda: torch.ones(3, 5, dtype=torch.cfloat).conj(), ValueError, "resolve_conj"),
        (lambda: torch.ones(3, 5, device="meta"), ValueError, "given one on meta"),
        (lambda: torch.ones(3, 5).to_sparse(), ValueError, "torch.sparse_coo"),
        (lambda: torch.nested.nested_tensor([torch.ones(5)]), ValueError, "nested"),
        (lambda: torch.ones(3, 5).to(torch.float8_e5m2fnuz), TypeError, "float8_e5m2fnuz"),
        (lambda: shrunk(torch.ones(3, 5), 0), ValueError, "60 bytes, given 0"),
        (lambda: shrunk(torch.ones(4, 5)[1:], 76), ValueError, "80 bytes, given 76"),
        (lambda: shrunk(torch.ones(3, 10)[:, ::2], 112), ValueError, "116 bytes, given 112"),
        (lambda: torch._efficientzerotensor(3, 5), ValueError, "address|storage"),
        (fake, TypeError, "FakeTensor"),
    ],
)
def test_a_tensor_that_is_not_plain_memory_is_refused(make, error, cause):
    output = torch.zeros(3, 5)
    arguments = valid_arguments(ONE, to_torch) | {"input2": make(), "output0": output}
    with pytest.raises(error, match=f"^{ONE}: input2: expected .*({cause})"):
        ops.AdamApplyOneWithDecay(**arguments)
    assert not output.any()
    assert output._version == 0


@pytest.mark.parametrize("size", [0, 4, 39])
def test_a_shrunk_storage_is_refused_in_every_place(size):
    good, bad = torch.ones(10), torch.ones(10)
    for _ in range(20):  # Until its storage is remembered.
        ops.Neg(bad)
    shrunk(bad, size)
    both = [good, bad]
    calls = {
        "Neg: out": lambda: ops.Neg(good, out=bad),
        "InplaceFillScalar: \\w+": lambda: ops.InplaceFillScalar(bad, 0),
        r"ForeachSqrt: xs\[1\]": lambda: ops.ForeachSqrt(both, out=both),
    }
    for place, call in calls.items():
        with pytest.raises(ValueError, match=f"^{place}: .* at least 40 bytes, given {size}$"):
            call()


def test_a_freed_tensor_is_not_read_as_a_number():
    x, freed = torch.ones(2), shrunk(torch.ones(1), 0)
    with pytest.raises(ValueError, match=r"^Adds: y: .* at least 4 bytes, given 0"):
        ops.Adds(x, freed)
    with pytest.raises(TypeError, match="expected True or False, given Tensor"):
        ops.ReduceSum(x, 0, freed)


def test_a_tensor_under_vmap_is_refused():
    arguments = valid_arguments(ONE, to_torch)
    mapped = torch.vmap(lambda row: ops.AdamApplyOneWithDecay(**arguments | {"input2": row}))
    with pytest.raises(ValueError, match="input2: expected a tensor with storage"):
        mapped(torch.ones(2, 3, 5))


def test_an_expanded_output_is_refused():
    with pytest.raises(ValueError, match=r"output0: .* do not overlap"):
        ops.AdamApplyOneWithDecay(**valid_arguments(ONE), output0=torch.zeros(5).expand(3, 5))


def test_a_plain_function_in_compiled_code_runs_outside_the_graph():
    arguments = valid_arguments(ONE, to_torch)
    function = ops.AdamApplyOneWithDecay

    @torch.compile(backend="aot_eager")
    def step(grad):
        return function(**arguments | {"input0": grad * 2})[2] + 1

    for grad in torch.rand(2, 3, 5, generator=torch.Generator().manual_seed(0)):
        expected = adam_one(arguments | {"input0": grad * 2})[2] + 1
        np.testing.assert_allclose(step(grad), expected, atol=1e-6)
