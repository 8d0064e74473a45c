"""The few ATen operators that are traced as their parts, all of which we have.

Torch's whole table would split attention and the norms, and make graphs several times larger.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch._decomp import get_decompositions

from opsnn._torch import fused, random_values, rearrangements

aten = torch.ops.aten


@functools.cache
def table() -> dict[Any, Callable[..., Any]]:
    torchs = [
        *(aten._safe_softmax, aten.pixel_shuffle, aten.pixel_unshuffle),
    ]
    ours: dict[Any, Callable[..., Any]] = {
        **random_values.DECOMPOSITIONS,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
    }
    return {**get_decompositions(torchs), **rearrangements.table(), **ours}


def _encoder_layer(x: torch.Tensor, width: int, heads: int, *rest: Any) -> Any:
    """All of nn.TransformerEncoderLayer is one ATen call in inference."""
    qkv, projection, (use_gelu, norm_first, eps) = rest[:2], rest[2:4], rest[4:7]
    norms, up, down = (rest[7:9], rest[9:11]), rest[11:13], rest[13:15]
    mask, mask_type = (*rest[15:], None, None)[:2]
    if x.is_nested or not x.is_cpu:
        return NotImplemented

    def attend(x: torch.Tensor) -> torch.Tensor:
        parts = F.linear(x, *qkv).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        # Anything but 0 hides a key. Type 1 is a mask of padding, for each text.
        seen = None if mask is None else (mask[:, None, None] if mask_type == 1 else mask) == 0
        out = fused.attention(*parts.unbind(), seen, 0.0, False, None, None)[0]
        if seen is not None:
            out = out.masked_fill(~seen.any(-1, keepdim=True), math.nan)
        return F.linear(out.transpose(1, 2).flatten(2), *projection)

    def feed_forward(x: torch.Tensor) -> torch.Tensor:
        hidden = F.linear(x, *up)
        return F.linear(F.gelu(hidden) if use_gelu else F.relu(hidden), *down)

    for block, (weight, bias) in zip((attend, feed_forward), norms, strict=True):
        if norm_first:
            x = x + block(F.layer_norm(x, [width], weight, bias, eps))
        else:
            x = F.layer_norm(x + block(x), [width], weight, bias, eps)
    return x
