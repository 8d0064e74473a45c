"""The checks that need two processes. Run with a scratch folder as the argument."""

import copy
import os
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from optim_support import FULL_OPTIONS, assert_same, reasons
from torch import nn
from torch.distributed.checkpoint.state_dict import (
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import DTensor, Partial, Replicate, distribute_tensor
from torch.testing import assert_close
from torch.utils._pytree import tree_map

import opsnn.optim


def make_model(mesh=None, dtype=torch.float32):
    torch.manual_seed(0)
    # The shards are uneven, and those of the last layer are empty on rank 1.
    model = nn.Sequential(nn.Linear(6, 7), nn.Tanh(), nn.Linear(7, 1)).to(dtype)
    return model if mesh is None else fully_shard(model, mesh=mesh)


def train(model, optimizer, count=2):
    torch.manual_seed(1 + dist.get_rank())
    for _ in range(count):
        optimizer.zero_grad()
        model(torch.randn(4, 6, dtype=next(model.parameters()).dtype)).square().mean().backward()
        optimizer.step()


def shards(model, optimizer):
    def local(tensor):
        return (tensor.to_local() if isinstance(tensor, DTensor) else tensor).detach().clone()

    return tree_map(local, [(param, optimizer.state[param]) for param in model.parameters()])


def check_fsdp2(mesh, _folder):
    for name, options in FULL_OPTIONS.items():
        results = []
        for module in (torch.optim, opsnn.optim):
            model = make_model(mesh)
            optimizer = getattr(module, name)(model.parameters(), **options)
            train(model, optimizer)
            results.append(shards(model, optimizer))
        assert_close(*results)
        assert optimizer.last_step == opsnn.optim.StepReport(native=4)
        for param in model.parameters():
            for key, value in optimizer.state[param].items():
                assert isinstance(value, DTensor) == (key != "step")
            version = param._version
            optimizer.step()
            assert param._version > version


def check_a_partial_gradient_goes_through_torch(mesh, _folder):
    param = nn.Parameter(distribute_tensor(torch.ones(3), mesh, [Replicate()]))
    whole = torch.ones(3)
    ours, theirs = opsnn.optim.AdamW([param], lr=0.1), torch.optim.AdamW([whole], lr=0.1)
    parts = torch.tensor([[1.0, -2, 3], [-3, 1, 1]])
    for _ in range(2):
        param.grad = DTensor.from_local(parts[dist.get_rank()].clone(), mesh, [Partial()])
        whole.grad = parts.sum(0)
        ours.step()
        theirs.step()
    assert reasons(ours) == ["the gradient is placed unlike the parameter"]
    assert_close(param.to_local(), whole)


def check_distributed_checkpoints(mesh, folder):
    widened = {"state_dtype": torch.float32}
    cases = [
        (opsnn.optim, torch.optim, torch.float32, {}),
        (torch.optim, opsnn.optim, torch.float32, {}),
        (opsnn.optim, opsnn.optim, torch.bfloat16, widened),
    ]
    for number, (writer, reader, dtype, options) in enumerate(cases):
        path = folder / f"checkpoint{number}"
        model = make_model(mesh, dtype)
        optimizer = writer.AdamW(model.parameters(), **options)
        train(model, optimizer)
        dcp.save(get_optimizer_state_dict(model, optimizer), checkpoint_id=path)

        twin = make_model(mesh, dtype)
        twin.load_state_dict(model.state_dict())
        resumed = reader.AdamW(twin.parameters(), **options)
        state = get_optimizer_state_dict(twin, resumed)  # Makes state by a step with lr 0.
        dcp.load(state, checkpoint_id=path)
        set_optimizer_state_dict(twin, resumed, state)
        assert_same(shards(twin, resumed), shards(model, optimizer))

        train(model, optimizer)
        train(twin, resumed)
        assert_close(shards(twin, resumed), shards(model, optimizer))


def check_zero_with_an_empty_group(_mesh, _folder):
    results = []
    for module in (torch.optim, opsnn.optim):
        model = nn.parallel.DistributedDataParallel(make_model(), gradient_as_bucket_view=True)
        first, *rest = model.parameters()
        groups = [{"params": [first]}, {"params": rest, "lr": 0.1}]
        optimizer = ZeroRedundancyOptimizer(groups, module.AdamW, parameters_as_bucket_view=True)
        train(model, optimizer)
        results.append(copy.deepcopy(model.state_dict()))
    assert_close(*results)
    assert optimizer.optim.last_step.native > 0 and not optimizer.optim.last_step.fallbacks


def run_rank(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group(
        "gloo", f"file://{folder}/store", timedelta(minutes=2), world_size=2, rank=rank
    )
    mesh = init_device_mesh("cpu", (2,))
    check_fsdp2(mesh, folder)
    check_a_partial_gradient_goes_through_torch(mesh, folder)
    check_distributed_checkpoints(mesh, folder)
    check_zero_with_an_empty_group(mesh, folder)
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.multiprocessing.start_processes(run_rank, (Path(sys.argv[1]),), 2, start_method="fork")
