"""Trains compiled models under DDP and FSDP2, against one process. Takes a new file's path."""

import copy
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.testing import assert_close

import opsnn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.norm, self.down = nn.Linear(400, 400), nn.LayerNorm(400), nn.Linear(400, 400)

    def forward(self, x):
        return x + self.down(self.norm(self.up(x).tanh()))


def with_ddp(model):
    # Small buckets, so that Dynamo cuts the graph at their ends.
    return torch.compile(
        nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1), backend="opsnn"
    )


def with_fsdp(model):
    mesh = init_device_mesh("cpu", (2,))
    for block in model:
        block.compile(backend="opsnn")
        fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def train(model, call, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x in batches:
        optimizer.zero_grad()
        call(x).square().mean().backward()
        optimizer.step()
    return [p.full_tensor() if hasattr(p, "full_tensor") else p for p in model.parameters()]


def main(rank, path):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{path}", rank=rank, world_size=2)
    torch.manual_seed(0)
    start, batches = nn.Sequential(Block(), Block()), torch.randn(3, 2, 5, 400)
    whole = copy.deepcopy(start)
    expected = train(whole, whole, batches)
    for wrap in (with_ddp, with_fsdp):
        model = copy.deepcopy(start)
        assert_close(train(model, wrap(model), batches[:, rank]), expected)
        rows = opsnn.report(reset=True).rows
        assert "aten.native_layer_norm_backward" in {row.operator for row in rows}
        assert not any(row.reason for row in rows)
    dist.barrier()
    os._exit(0)  # Gloo's threads can abort Python's shutdown.


if __name__ == "__main__":
    torch.multiprocessing.start_processes(main, (sys.argv[1],), 2, start_method="fork")
