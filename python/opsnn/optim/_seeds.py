"""The seeds of random rounding, which must differ from step to step.

The step count sees to that, but torch's SGD keeps none, and a checkpoint of default settings may
not gain a key. There, and once a float32 count has stopped at 2^24, a sample of the weights and the
gradient takes the count's place. Like a count, it is the same on replicas and after a resume.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from opsnn import _native
from opsnn.optim._shards import local

_SPREAD = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio.
_LIMIT = 1 << 62
_REMEMBERED_STEPS = 256


def first_seed(rounding_seed: int, group_number: int) -> int:
    """That of a group's first parameter. The others count up from it."""
    return (rounding_seed * _SPREAD + (group_number << 32)) % _LIMIT


class SampledSeeds:
    """Those of one group. A sample that comes again gets another seed, or it might never change."""

    def __init__(self, times_seen: dict[int, int], param_count: int) -> None:
        """`times_seen` is the optimizer's, and is carried from step to step."""
        if len(times_seen) > _REMEMBERED_STEPS * param_count:
            times_seen.clear()
        self._times_seen = times_seen

    def draw(
        self, reader: _native.TorchReader, seeds: Iterable[int], *columns: list[Any]
    ) -> list[int]:
        """Mixes into each seed the tensor at its position in each column."""
        drawn = []
        hashes = (_native.sample_hashes(reader, column) for column in columns)
        for key in map(hash, zip(seeds, *hashes, strict=True)):
            times = self._times_seen[key] = self._times_seen.get(key, 0) + 1
            drawn.append((key + times * _SPREAD) % _LIMIT)
        return drawn


def readable_sample(tensor: Any) -> Tensor | None:
    """Some elements of a tensor of any kind, unless the ranks hold different terms of them."""
    if any(placement.is_partial() for placement in getattr(tensor, "placements", ())):
        return None
    values = local(tensor).detach()
    values = values._values() if values.is_sparse else values
    if values.is_meta or values.layout is not torch.strided:
        return None
    return values.flatten()[:: values.numel() // 64 | 1].cpu()
