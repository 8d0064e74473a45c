"""Every opsnn optimizer under FSDP2 and ZeroRedundancyOptimizer, checked against torch.optim.

Each run with opsnn is stopped half way, saved, and resumed in a new model and optimizer. It must
end on the weights of an unbroken run with torch.optim. Start it with distributed.sh.
"""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import DTensor

import opsnn.optim

OPTIONS: dict[str, dict[str, Any]] = {
    "AdamW": {"lr": 1e-2, "weight_decay": 0.1},
    "Adam": {"lr": 1e-2, "amsgrad": True},
    "RMSprop": {"lr": 1e-3, "momentum": 0.9, "centered": True},
    "Adadelta": {"lr": 1.0},
    "SGD": {"lr": 1e-2, "momentum": 0.9, "nesterov": True},
    "Adagrad": {"lr": 1e-2, "lr_decay": 0.1},
    "Adamax": {"lr": 1e-2},
    "NAdam": {"lr": 1e-2},
    "RAdam": {"lr": 1e-2},
    "ASGD": {"lr": 1e-2},
}
STEPS = 6
TOLERANCE = 1e-5


def new_model(seed: int) -> nn.Module:
    torch.manual_seed(seed)
    # Sizes that do not divide evenly: the last layer leaves one rank an empty shard.
    return nn.Sequential(
        nn.Linear(20, 67), nn.Tanh(), nn.Linear(67, 33), nn.Tanh(), nn.Linear(33, 1)
    )


class Fsdp2:
    """Weights, gradients and state are all sharded."""

    def __init__(self, kind: Any, options: dict[str, Any], seed: int) -> None:
        self.model = new_model(seed)
        fully_shard(self.model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
        self.optimizer = self.local_optimizer = kind(self.model.parameters(), **options)

    def _state(self) -> dict[str, Any]:
        model, optimizer = get_state_dict(self.model, self.optimizer)
        return {"model": model, "optimizer": optimizer}

    def save(self, path: Path) -> None:
        dcp.save(self._state(), checkpoint_id=path)

    def load(self, path: Path) -> None:
        state = self._state()
        dcp.load(state, checkpoint_id=path)
        set_state_dict(
            self.model,
            self.optimizer,
            model_state_dict=state["model"],
            optim_state_dict=state["optimizer"],
        )


class Zero:
    """Each rank has the whole model, and the state of some of its tensors."""

    def __init__(self, kind: Any, options: dict[str, Any], seed: int) -> None:
        self.model = nn.parallel.DistributedDataParallel(new_model(seed))
        self.optimizer = ZeroRedundancyOptimizer(self.model.parameters(), kind, **options)
        self.local_optimizer = self.optimizer.optim

    def save(self, path: Path) -> None:
        self.optimizer.consolidate_state_dict(to=0)
        if dist.get_rank() == 0:
            state = {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}
            torch.save(state, path)
        dist.barrier()

    def load(self, path: Path) -> None:
        state = torch.load(path)
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])


def train(run: Fsdp2 | Zero, steps: range) -> None:
    for step in steps:
        own_batch = torch.Generator().manual_seed(step * dist.get_world_size() + dist.get_rank())
        inputs = torch.randn(16, 20, generator=own_batch)
        run.optimizer.zero_grad()
        nn.functional.mse_loss(run.model(inputs), inputs.sin().sum(1, keepdim=True)).backward()
        run.optimizer.step()


def all_weights(run: Fsdp2 | Zero) -> torch.Tensor:
    whole = [p.full_tensor() if isinstance(p, DTensor) else p for p in run.model.parameters()]
    return torch.cat([weight.detach().flatten() for weight in whole])


def largest_difference(sharding: type[Fsdp2 | Zero], name: str, checkpoint: Path) -> float:
    reference = sharding(getattr(torch.optim, name), OPTIONS[name] | {"foreach": False}, seed=0)
    train(reference, range(STEPS))

    stopped = sharding(getattr(opsnn.optim, name), OPTIONS[name], seed=0)
    train(stopped, range(STEPS // 2))
    stopped.save(checkpoint)
    resumed = sharding(getattr(opsnn.optim, name), OPTIONS[name], seed=1)
    resumed.load(checkpoint)
    train(resumed, range(STEPS // 2, STEPS))
    step = resumed.local_optimizer.last_step
    if step.fallbacks or not step.native:
        raise SystemExit(f"{sharding.__name__} {name}: the step was not native: {step}")

    return (all_weights(resumed) - all_weights(reference)).abs().max().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="an empty folder that every rank can reach")
    folder = parser.parse_args().folder
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    store = dist.FileStore(str(folder / "store"), ranks)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks)
    for sharding in (Fsdp2, Zero):
        for name in OPTIONS:
            difference = largest_difference(sharding, name, folder / f"{sharding.__name__}-{name}")
            if not difference <= TOLERANCE:
                raise SystemExit(f"{sharding.__name__} {name}: rank {rank} is off by {difference}")
            if rank == 0:
                print(f"{sharding.__name__:<6}{name:<9}resumed, within {difference:.1e} of torch")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
    # Gloo's threads outlive the group once a device mesh has held it, and one that frees a tensor
    # while Python shuts down aborts the process.
    sys.stdout.flush()
    os._exit(0)
