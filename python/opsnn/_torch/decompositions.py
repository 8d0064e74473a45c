"""The few ATen operators that are traced as their parts, all of which we have.

Torch's whole table would split attention and the norms, and make graphs several times larger.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions

from opsnn._torch import fused

aten = torch.ops.aten


@functools.cache
def table() -> dict[Any, Callable[..., Any]]:
    torchs = [
        *(aten.elu_backward, aten.softplus_backward, aten.mish, aten.mish_backward),
        *(aten.glu, aten.glu_backward, aten.lerp, aten.native_dropout_backward),
        *(aten._safe_softmax, aten.pixel_shuffle, aten.pixel_unshuffle, aten.channel_shuffle),
    ]
    return {**get_decompositions(torchs), aten.native_dropout.default: _dropout}


def _dropout(x: torch.Tensor, p: float, train: bool | None) -> Any:
    if train is False or not 0 < p < 1 or not x.is_cpu or not x.is_floating_point():
        return NotImplemented
    keep = fused.keep_mask(fused.new_seed(), x.shape, p)
    return x * keep * (1 / (1 - p)), keep
