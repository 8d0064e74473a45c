"""Writes a sample checkpoint with the installed opsnn: `make_sample.py format_2`.

Every sample must go on loading, so none is written again. Commit b3ba460 wrote plain and format_1.
"""

import sys
from pathlib import Path

import torch

from opsnn.optim import AdamW

# The size and dtype of each group's parameter, and the group's options.
PLAIN = [
    (40, torch.bfloat16, {}),
    (300, torch.float16, {}),
    (70, torch.bfloat16, {"state_dtype": torch.float32}),
    (20, torch.float32, {}),
]
OWN_FORMAT = [
    (40, torch.bfloat16, {"master_weights": True}),
    (4100, torch.bfloat16, {"rounding": "kahan", "state_dtype": torch.uint8}),
    (300, torch.bfloat16, {"rounding": "stochastic", "rounding_seed": 7}),
]
GROUPS = {"plain": PLAIN, "format_1": OWN_FORMAT, "format_2": OWN_FORMAT + PLAIN}


def gradient(step, size, dtype):
    return ((torch.arange(size) * 37 + step * 11) % 101 - 50).to(dtype) / 64


def make_optimizer(name):
    groups = [{"params": [gradient(9, *kind)], **options} for *kind, options in GROUPS[name]]
    return AdamW(groups, lr=0.01)


def steps(optimizer, numbers):
    for step in numbers:
        for group in optimizer.param_groups:
            (param,) = group["params"]
            param.grad = gradient(step, len(param), param.dtype)
        optimizer.step()
    return [group["params"][0].detach().clone() for group in optimizer.param_groups]


if __name__ == "__main__":
    optimizer = make_optimizer(sys.argv[1])
    sample = {"weights": steps(optimizer, range(3))}
    sample["optimizer"] = torch.utils._pytree.tree_map_only(
        torch.Tensor, torch.clone, optimizer.state_dict()
    )
    sample["weights_later"] = steps(optimizer, range(3, 6))
    torch.save(sample, Path(__file__).with_name(f"{sys.argv[1]}.pt"))
