"""The norm of all gradients, and what a step does to each gradient because of it."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opsnn import _native
from opsnn._storage import is_freed
from opsnn.optim import _shards


class Scaling(NamedTuple):
    """`norm` is that of the gradients as they are stored, before `loss_scale` is taken out."""

    loss_scale: float | None = None
    norm: float | None = None
    max_norm: float | None = None

    @property
    def unscaled_norm(self) -> float | None:
        return self.norm if self.norm is None else self.norm / (self.loss_scale or 1)

    @property
    def clip(self) -> float:
        """What the unscaled gradients are multiplied by, as in `clip_grad_norm_`."""
        norm = self.unscaled_norm
        if norm is None or self.max_norm is None or self.max_norm == math.inf:
            return 1
        return min(self.max_norm / (norm + 1e-6), 1)


def global_norm(reader: _native.TorchReader, gradients: list[Any]) -> float:
    norm, declined = _native.grad_norm(reader, gradients)
    if not declined:
        return norm
    squares = norm * norm
    # One native call and one all-reduce for all the gradients that are sharded alike.
    alike: dict[object, list[Any]] = {}
    for gradient in (gradients[position] for position in declined):
        if _shards.is_dtensor(gradient):
            whole = _without_partial_sums(gradient)
            alike.setdefault((whole.device_mesh, _shards.sharded_axes(whole)), []).append(whole)
        else:
            squares += _sum_of_squares(gradient)
    if alike:
        parts = [global_norm(reader, [*map(_shards.local, each)]) for each in alike.values()]
        rows = torch.tensor(parts, dtype=torch.float64, device="cpu").square()
        _shards.sum_over_shards(rows, [each[0] for each in alike.values()])
        squares += float(rows.sum())
    return math.sqrt(squares)


def _without_partial_sums(gradient: Any) -> Any:
    from torch.distributed.tensor import Replicate

    if not any(placement.is_partial() for placement in gradient.placements):
        return gradient
    summed = [Replicate() if each.is_partial() else each for each in gradient.placements]
    return gradient.redistribute(placements=summed)


def _sum_of_squares(gradient: Tensor) -> float:
    if is_freed(gradient):
        raise RuntimeError("the storage of a gradient has been freed or shrunk")
    values = gradient.detach()
    if values.is_sparse:
        values = values.coalesce().values()
    elif values.layout is not torch.strided:
        values = values.to_dense()
    wide = torch.complex128 if values.is_complex() else torch.float64
    norm = float(torch.linalg.vector_norm(values, dtype=wide))
    return norm * norm
