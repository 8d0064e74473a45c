"""Attention. Tensors lie as [B, S, H, D], which is how a model's projections leave them."""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn import ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import BF16, FP16, FP32, benchmark, randn, traffic

_FORWARD = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default
_BACKWARD = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default


class _Layer(NamedTuple):
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    features: int
    kind: str  # plain, causal or masked

    def __str__(self) -> str:
        heads = f"{self.heads}/{self.key_heads}" if self.key_heads < self.heads else self.heads
        return f"{self.batch}x{heads}x{self.queries}x{self.keys} D={self.features} {self.kind}"

    def tensors(self, dtype: torch.dtype) -> list[Tensor]:
        """The query, key, value and dy."""
        queries, keys = (self.queries, self.heads), (self.keys, self.key_heads)
        sizes = queries, keys, keys, queries
        return [randn((self.batch, *n, self.features), dtype).transpose(1, 2) for n in sizes]

    def mask(self, dtype: torch.dtype) -> Tensor | None:
        """Padding, of up to a quarter of the keys, in the form that the peer takes."""
        if self.kind != "masked":
            return None
        mask = torch.zeros(self.batch, 1, self.queries, self.keys, dtype=dtype)
        for entry, rows in enumerate(mask, 1):
            rows[..., self.keys - entry * self.keys // (4 * self.batch) :] = -math.inf
        return mask


def _forward(layer: _Layer, dtype: torch.dtype) -> Race:
    (q, k, v, out), mask, causal = layer.tensors(dtype), layer.mask(dtype), layer.kind == "causal"
    return Race(
        lambda: ops.Attention(q, k, v, mask, 0.0, causal, out=out, lse=False)[0],
        {"torch": lambda: _FORWARD(q, k, v, 0.0, causal, attn_mask=mask)[0]},
        traffic([k, v]) if layer.queries == 1 and mask is None else [],
    )


def _training(layer: _Layer, dtype: torch.dtype) -> Race:
    (q, k, v, dy), mask, causal = layer.tensors(dtype), layer.mask(dtype), layer.kind == "causal"

    def ours() -> Any:
        out, lse = ops.Attention(q, k, v, mask, 0.0, causal, out=torch.empty_like(q))
        dq, dk, dv = map(torch.empty_like, (q, k, v))
        saved = q, k, v, mask, out, lse, 0.0, causal
        return ops.AttentionBackward(dy, *saved, dquery=dq, dkey=dk, dvalue=dv)

    def theirs() -> Any:
        out, lse = _FORWARD(q, k, v, 0.0, causal, attn_mask=mask)
        return _BACKWARD(dy, q, k, v, out, lse, 0.0, causal, attn_mask=mask)

    return Race(ours, {"torch": theirs})


def _infer(shape: tuple[int, int], dtype: torch.dtype) -> Race:
    """32 query heads of 128 features share 8 key heads, as in Llama 3."""
    queries, keys = shape
    q = randn((1, queries, 32, 128), dtype)
    k, v = randn((1, keys, 8, 128), dtype), randn((1, keys, 8, 128), dtype)
    bias = torch.full((queries, keys), -math.inf, dtype=dtype).triu_(keys - queries + 1)
    ours, by_head = torch.empty_like(q), [x.transpose(1, 2) for x in (q, k, v)]
    attend: Any = F.scaled_dot_product_attention

    def theirs(**mask: Any) -> Tensor:
        out: Tensor = attend(*by_head, enable_gqa=True, **mask)
        return out.transpose(1, 2)

    options = {"heads": 32, "kvHeads": 8, "scale": 128**-0.5, "layout": "BSND"}
    return Race(
        lambda: ops.FusedInferAttentionScoreV2(q, [k], [v], bias, **options, out=ours),
        {
            "torch": lambda: theirs(attn_mask=bias),
            "torch, no bias": lambda: theirs(is_causal=queries > 1),
        },
        traffic([k, v]) if queries == 1 else [],
    )


_LENGTHS = [
    _Layer(batch, heads, heads, tokens, tokens, features, kind)
    for batch, heads, tokens in [(8, 8, 32), (4, 8, 128), (1, 8, 512), (1, 2, 4096)]
    for features in (32, 64, 128)
    for kind in ("plain", "causal", "masked")
]
# SmolLM2 and MiniLM.
_MODELS = [
    _Layer(1, 9, 3, 256, 256, 64, "causal"),
    _Layer(8, 12, 12, 128, 128, 32, "masked"),
    _Layer(1, 12, 12, 32, 32, 32, "masked"),
]
_DECODING = [_Layer(1, 9, 3, 1, 256, 64, "masked"), _Layer(1, 32, 8, 1, 4096, 128, "plain")]

benchmark("Attention", 1.3, _MODELS + _DECODING, _forward, FP32 + BF16)
benchmark("AttentionBackward with its forward", 1.3, _LENGTHS + _MODELS, _training, FP32)
benchmark("AttentionBackward with its forward", 1.3, _MODELS, _training, BF16)
_QUERIES = {"1 query, 4096 keys": (1, 4096), "512 queries, causal": (512, 512)}
benchmark("FusedInferAttentionScoreV2", 1, _QUERIES, _infer, FP32 + FP16)
