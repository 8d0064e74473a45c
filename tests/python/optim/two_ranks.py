"""The checks that need two processes. Run with a scratch folder as the argument."""

import copy
import functools
import os
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from optim_support import EVERY_MODE, FULL_OPTIONS, NUMBER_KEYS, assert_same, reasons, transfer
from torch import nn
from torch.distributed import fsdp
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import DTensor, Partial, Replicate, distribute_tensor
from torch.testing import assert_close
from torch.utils._pytree import tree_map

import opsnn.optim


def make_model(mesh=None, dtype=torch.float32, width=7):
    torch.manual_seed(0)
    # The shards are uneven, and those of the last layer are empty on rank 1.
    model = nn.Sequential(nn.Linear(6, width), nn.Tanh(), nn.Linear(width, 1)).to(dtype)
    return model if mesh is None else fsdp.fully_shard(model, mesh=mesh)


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
        if name == "Rprop":  # Torch's does not take DTensors.
            continue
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
                assert isinstance(value, DTensor) == (key not in NUMBER_KEYS)
            version = param._version
            optimizer.step()
            assert param._version > version


def check_a_partial_gradient_goes_through_torch(mesh, _folder):
    param = nn.Parameter(distribute_tensor(torch.ones(3), mesh, [Replicate()]))
    whole = torch.ones(3)
    ours = opsnn.optim.AdamW([param], lr=0.1, skip_nonfinite=True)
    theirs = torch.optim.AdamW([whole], lr=0.1)
    parts = torch.tensor([[1.0, -2, 3], [-3, 1, 1]])
    for _ in range(2):
        param.grad = DTensor.from_local(parts[dist.get_rank()].clone(), mesh, [Partial()])
        whole.grad = parts.sum(0)
        ours.step()
        theirs.step()
    assert reasons(ours) == ["the gradient is placed unlike the parameter"]
    assert_close(param.to_local(), whole)
    assert_close(ours.last_step.grad_norm, float(whole.grad.double().norm()))


def check_distributed_checkpoints(mesh, folder):
    widened = {"state_dtype": torch.float32}
    cases = [
        (opsnn.optim, torch.optim, torch.float32, {}),
        (torch.optim, opsnn.optim, torch.float32, {}),
        (opsnn.optim, opsnn.optim, torch.bfloat16, widened),
    ]
    for number, (writer, reader, dtype, options) in enumerate(cases):
        model = make_model(mesh, dtype)
        optimizer = writer.AdamW(model.parameters(), **options)
        train(model, optimizer)

        twin = make_model(mesh, dtype)
        twin.load_state_dict(model.state_dict())
        resumed = reader.AdamW(twin.parameters(), **options)
        transfer(folder / f"checkpoint{number}", model, optimizer, twin, resumed)
        assert_same(shards(twin, resumed), shards(model, optimizer))

        train(model, optimizer)
        train(twin, resumed)
        assert_close(shards(twin, resumed), shards(model, optimizer))


# Large enough for 8-bit state, in shards that are uneven and end inside a block.
make_wide_model = functools.partial(make_model, width=701)


def gathered(tensor):
    return tensor.detach().full_tensor()


def check_muon_leaves_shards_to_torch(mesh, _folder):
    results = []
    for module in (torch.optim, opsnn.optim):
        model = make_model(mesh)
        optimizer = module.Muon([model[0].weight])
        train(model, optimizer)
        results.append(gathered(model[0].weight))
    assert reasons(optimizer) == ["the parameter is a DTensor"]
    assert_same(*results)


def check_sharded_steps_match_whole_ones(mesh, _folder):
    """Clipping and LAMB need norms over all shards. Master weights are the offload step."""
    cases = [
        ("AdamW", torch.float32, {"max_grad_norm": 0.01, "eps": 1e-3}),
        ("Rprop", torch.float32, {"max_grad_norm": 0.01}),
        ("LAMB", torch.float32, {"lr": 0.1, "max_grad_norm": 0.01}),
        ("AdamW", torch.bfloat16, {"master_weights": True, "max_grad_norm": 0.01}),
    ]
    for name, dtype, options in cases:
        model, twin = make_wide_model(mesh, dtype), make_wide_model(None, dtype)
        sharded, unsharded = (
            getattr(opsnn.optim, name)(each.parameters(), **options) for each in (model, twin)
        )
        for _ in range(2):
            train(model, sharded, 1)
            for param, copy_ in zip(model.parameters(), twin.parameters(), strict=True):
                copy_.grad = gathered(param.grad)
            unsharded.step()
            exact = torch.cat([p.grad.double().flatten() for p in twin.parameters()]).norm()
            assert_close(sharded.last_step.grad_norm, float(exact), rtol=1e-12, atol=0)
            assert sharded.last_step.native == 4 and exact > 0.01
        for param, copy_ in zip(model.parameters(), twin.parameters(), strict=True):
            assert_close(gathered(param), copy_.detach())
            for key, value in unsharded.state[copy_].items():
                assert key == "step" or gathered(sharded.state[param][key]).allclose(
                    value, atol=1e-7
                )


def check_every_rank_skips_a_bad_step(mesh, _folder):
    model = make_model(mesh)
    optimizer = opsnn.optim.AdamW(model.parameters(), skip_nonfinite=True)
    train(model, optimizer)
    if dist.get_rank() == 1:
        model[0].weight.grad.to_local()[0, 0] = torch.inf
    before = shards(model, optimizer)
    optimizer.step()
    assert optimizer.last_step.skipped
    assert_same(shards(model, optimizer), before)


def check_each_mode_resumes(mesh, folder):
    cases = [
        ("AdamW", {"master_weights": True, "state_dtype": torch.uint8, "max_grad_norm": 0.1}),
        ("LAMB", {"rounding": "kahan"}),
        ("SGD", {"rounding": "stochastic", "momentum": 0.9}),
        ("NAdam", {"rounding": "stochastic", "state_dtype": torch.uint8}),
        ("SGD", {"momentum": 0.9}),
        ("Adagrad", {"master_weights": True, "state_dtype": torch.uint8}),
    ]
    for number, (name, options) in enumerate(cases):
        model, twin = (make_wide_model(mesh, torch.bfloat16) for _ in range(2))
        optimizer, resumed = (
            getattr(opsnn.optim, name)(each.parameters(), **options) for each in (model, twin)
        )
        train(model, optimizer)
        twin.load_state_dict(model.state_dict())
        transfer(folder / f"mode{number}", model, optimizer, twin, resumed)
        train(model, optimizer)
        train(twin, resumed)
        assert resumed.last_step.native == 4
        assert_same(shards(twin, resumed), shards(model, optimizer))


def check_full_and_resharded_checkpoints(mesh, folder):
    full = StateDictOptions(full_state_dict=True)
    broadcast = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
    for number, options in enumerate(EVERY_MODE.values()):
        model = make_wide_model(mesh, torch.float16)
        optimizer = opsnn.optim.AdamW(model.parameters(), **options)
        train(model, optimizer)
        saved = copy.deepcopy(get_optimizer_state_dict(model, optimizer, options=full))
        for route in (full, broadcast):
            resumed = opsnn.optim.AdamW(model.parameters(), **options)
            model.zero_grad()
            given = saved if route is full or dist.get_rank() == 0 else {}
            set_optimizer_state_dict(model, resumed, given, options=route)
            assert_same(shards(model, resumed), shards(model, optimizer))

        # From two shards to one, in float32 state, which holds any mode's values exactly.
        whole = make_wide_model(None, torch.float16)
        reader = opsnn.optim.AdamW(whole.parameters())
        transfer(folder / f"resharded{number}", model, optimizer, whole, reader)
        for name, param in whole.named_parameters():
            for key, value in reader.state[param].items():
                assert_same(value, saved["state"][name][key].float())


def check_replicas_round_alike(_mesh, _folder):
    for name in ("SGD", "AdamW"):
        model = nn.parallel.DistributedDataParallel(make_wide_model(None, torch.bfloat16))
        train(model, getattr(opsnn.optim, name)(model.parameters()), 3)
        both = [None, None]
        dist.all_gather_object(both, model.state_dict())
        assert_same(*both)


def check_a_shrunk_shard_is_refused(mesh, _folder):
    model = make_wide_model(mesh)
    optimizer = opsnn.optim.AdamW(model.parameters())
    train(model, optimizer)
    model[0].weight.grad.to_local().untyped_storage().resize_(8)
    with pytest.raises(RuntimeError, match="storage of the gradient has been freed or shrunk"):
        optimizer.step()


def check_what_other_ranks_rule_out(_mesh, _folder):
    with pytest.raises(ValueError, match=r"max_grad_norm .* ZeroRedundancyOptimizer"):
        ZeroRedundancyOptimizer(make_model().parameters(), opsnn.optim.AdamW, max_grad_norm=1.0)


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


def check_zero_resumes(_mesh, _folder):
    for options in (EVERY_MODE["default"], EVERY_MODE["8-bit"]):
        model, twin = (make_wide_model(None, torch.float16) for _ in range(2))
        optimizer, resumed = (
            ZeroRedundancyOptimizer(each.parameters(), opsnn.optim.AdamW, **options)
            for each in (model, twin)
        )
        train(model, optimizer)
        twin.load_state_dict(model.state_dict())
        for rank in range(2):
            optimizer.consolidate_state_dict(rank)
            if rank == dist.get_rank():
                resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        train(model, optimizer)
        train(twin, resumed)
        assert_same(twin.state_dict(), model.state_dict())


def run_rank(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group(
        "gloo", f"file://{folder}/store", timedelta(minutes=2), world_size=2, rank=rank
    )
    mesh = init_device_mesh("cpu", (2,))
    if torch.__version__ >= "2.6":  # In 2.5, FSDP2 needs CUDA.
        check_fsdp2(mesh, folder)
        check_distributed_checkpoints(mesh, folder)
        check_sharded_steps_match_whole_ones(mesh, folder)
        check_every_rank_skips_a_bad_step(mesh, folder)
        check_each_mode_resumes(mesh, folder)
        check_full_and_resharded_checkpoints(mesh, folder)
        check_a_shrunk_shard_is_refused(mesh, folder)
    if hasattr(torch.optim, "Muon"):
        check_muon_leaves_shards_to_torch(mesh, folder)
    check_replicas_round_alike(mesh, folder)
    check_a_partial_gradient_goes_through_torch(mesh, folder)
    check_what_other_ranks_rule_out(mesh, folder)
    check_zero_with_an_empty_group(mesh, folder)
    check_zero_resumes(mesh, folder)
    dist.barrier()  # Neither may close its sockets while the other still reads.
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.multiprocessing.start_processes(run_rank, (Path(sys.argv[1]),), 2, start_method="fork")
