"""The optimizer operators as torch.ops.opsnn."""

import pytest
import torch
from ops_cases import adam_one, assert_close, valid_arguments

from opsnn import _definitions, ops
from opsnn._check.oracle import to_torch

ops.register_with_torch()

UPDATES = [
    op.name
    for op in _definitions.all_operators()
    if op.is_update and all(p.replaces for p in op.outputs)
]


@pytest.mark.parametrize("name", UPDATES)
def test_opcheck(name):
    torch.library.opcheck(getattr(torch.ops.opsnn, name), (), valid_arguments(name, to_torch))


@pytest.mark.parametrize(
    "options",
    [{"amsgrad": True, "gradScaleOptional": torch.tensor(2.0)}, {"maxExpAvgSqsRef": []}],
)
def test_opcheck_with_conditional_tensors(options):
    arguments = valid_arguments("FusedAdam", to_torch) | options
    torch.library.opcheck(torch.ops.opsnn.FusedAdam, (), arguments)


def test_opcheck_with_transposed_inputs():
    arguments = valid_arguments("ApplyAdadelta", lambda array: to_torch(array).T)
    torch.library.opcheck(torch.ops.opsnn.ApplyAdadelta, (), arguments)


def test_registering_twice_is_harmless():
    ops.register_with_torch()
    assert torch.ops.opsnn.FusedAdam.default._schema.is_mutable


def test_one_graph_serves_every_size():
    @torch.compile(fullgraph=True, dynamic=True, backend="aot_eager")
    def step(*tensors):
        return torch.ops.opsnn.AdamApplyOneWithDecay(*tensors)

    for size in (3, 7):
        arguments = valid_arguments("AdamApplyOneWithDecay", to_torch, shape=(size, 5))
        with torch._dynamo.config.patch(error_on_recompile=size == 7):
            assert_close(step(*arguments.values()), adam_one(arguments))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_compiled_step_updates_in_place_like_torch_adam(backend):
    arguments = valid_arguments("FusedAdam", to_torch)
    params, grads = [torch.nn.Parameter(p) for p in arguments["paramsRef"]], arguments["gradsRef"]
    moments, squares = [[torch.zeros_like(param) for param in params] for _ in range(2)]
    reference = [param.detach().double() for param in params]
    for param, grad in zip(reference, grads, strict=True):
        param.grad = grad.double()
    optimizer = torch.optim.Adam(reference, lr=0.1)

    @torch.compile(fullgraph=True, backend=backend)
    @torch.no_grad()
    def step(counts):
        torch.ops.opsnn.FusedAdam(params, grads, moments, squares, [], counts, lr=0.1)

    for count in range(3):
        version = params[0]._version
        step([torch.tensor(count), torch.tensor(count)])
        optimizer.step()
        assert params[0]._version > version
    assert_close(params, [param.numpy() for param in reference])


def test_tracked_tensors_are_refused_eagerly_and_in_tracing():
    arguments = valid_arguments("ApplyAdadelta", to_torch)
    arguments["var"].requires_grad_()

    def step():
        return torch.ops.opsnn.ApplyAdadelta(**arguments)

    with pytest.raises(ValueError, match=r"ApplyAdadelta: var: .*no_grad"):
        step()
    with pytest.raises(RuntimeError, match=r"ApplyAdadelta: var: .*no_grad"):
        torch.compile(step, fullgraph=True, backend="aot_eager")()
