"""DTensors: their local parts, and sums over them."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def is_dtensor(tensor: object) -> bool:
    # Nobody has a DTensor unless its slow module is loaded.
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def local(tensor: Any) -> Tensor:
    part: Tensor = tensor
    if is_dtensor(tensor):
        with torch.no_grad():
            part = tensor.to_local()
    return part


def placed_like(part: Tensor, model: Any) -> Tensor:
    """The inverse of `local`."""
    if not is_dtensor(model):
        return part
    from torch.distributed.tensor import DTensor

    return DTensor.from_local(
        part, model.device_mesh, model.placements, shape=model.shape, stride=model.stride()
    )


def sharded_axes(tensor: Any) -> tuple[int, ...]:
    """The axes of the mesh along which ranks hold different elements."""
    placements = tensor.placements if is_dtensor(tensor) else ()
    return tuple(axis for axis, placement in enumerate(placements) if hasattr(placement, "dim"))


def shard_sizes(tensor: Any) -> tuple[int, int]:
    """How many shards there are, and how many elements the largest has."""
    count, shape = 1, list(tensor.shape)
    for axis in sharded_axes(tensor):
        ranks, dim = tensor.device_mesh.size(axis), tensor.placements[axis].dim
        count *= ranks
        shape[dim] = -(-shape[dim] // ranks)
    return count, math.prod(shape)


def one_per_shard(part: Tensor, model: Any) -> Tensor:
    """Stacks each shard's own matrix, so that a distributed checkpoint keeps them all."""
    if not is_dtensor(model):
        return part
    from torch.distributed.tensor import DTensor, Replicate, Shard

    sharded = sharded_axes(model)
    axes = range(model.device_mesh.ndim)
    placements = [Shard(0) if axis in sharded else Replicate() for axis in axes]
    return DTensor.from_local(part, model.device_mesh, placements)


def sum_over_shards(rows: Tensor, tensors: Sequence[Any]) -> None:
    """Adds up each row over the ranks that hold the other shards of its tensor."""
    alike: dict[tuple[Any, tuple[int, ...]], list[int]] = {}
    for row, tensor in enumerate(tensors):
        if axes := sharded_axes(tensor):
            alike.setdefault((tensor.device_mesh, axes), []).append(row)
    for (mesh, axes), chosen in alike.items():
        sums = rows[chosen].to(mesh.device_type)
        for axis in axes:
            torch.distributed.all_reduce(sums, group=mesh.get_group(axis))
        rows[chosen] = sums.to(rows.device)
