"""Wrote format_1.pt. That file must go on loading, so a later format gets a file of its own."""

from pathlib import Path

import torch

from opsnn.optim import AdamW

OPTIONS = [
    {"master_weights": True},
    {"rounding": "kahan", "state_dtype": torch.uint8},
    {"rounding": "stochastic", "rounding_seed": 7},
]


def gradient(step, size):
    return ((torch.arange(size) * 37 + step * 11) % 101 - 50).bfloat16() / 64


def steps(optimizer, numbers):
    for step in numbers:
        for group in optimizer.param_groups:
            (param,) = group["params"]
            param.grad = gradient(step, len(param))
        optimizer.step()
    return [group["params"][0].detach().clone() for group in optimizer.param_groups]


if __name__ == "__main__":
    sizes = (40, 4100, 300)
    groups = [{"params": [gradient(9, n)], **o} for n, o in zip(sizes, OPTIONS, strict=True)]
    optimizer = AdamW(groups, lr=0.01)
    sample = {"weights": steps(optimizer, range(3))}
    sample["optimizer"] = torch.utils._pytree.tree_map_only(
        torch.Tensor, torch.clone, optimizer.state_dict()
    )
    sample["weights_later"] = steps(optimizer, range(3, 6))
    torch.save(sample, Path(__file__).with_name("format_1.pt"))
