"""Attention over caches, and their upkeep. The sizes are those of Llama 3 8B and DeepSeek V3."""

import functools
import itertools
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn import ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import BF16, FP32, benchmark, randn, traffic

_HEADS, _KEY_HEADS, _FEATURES, _BLOCK = 32, 8, 128, 128
_LATENT, _ROPE = 512, 64


class _Batch(NamedTuple):
    queries: list[int]
    keys: list[int]
    kind: str = "plain"  # plain, int8 or latent


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """The last queries of a sequence, [S, N, D]. In float32, since torch is slow in 16 bits."""
    queries, keys, key_heads = len(query), len(key), key.shape[1]
    q, k, v = (x.float().transpose(0, 1)[None] for x in (query, key, value))
    attend: Any = functools.partial(F.scaled_dot_product_attention, scale=_FEATURES**-0.5)
    if queries == 1:  # The heads of a group are the rows of one product.
        out = attend(q.reshape(1, key_heads, -1, q.shape[3]), k, v).view(1, -1, 1, v.shape[3])
    elif queries == keys:
        out = attend(q, k, v, is_causal=True, enable_gqa=True)
    else:
        seen = torch.ones(queries, keys, dtype=torch.bool).tril_(keys - queries)
        out = attend(q, k, v, seen, enable_gqa=True)
    return torch.transpose(out[0], 0, 1).to(query.dtype)


def _pages(keys: list[int]) -> Tensor:
    """A table of scattered pages."""
    counts = [-(-count // _BLOCK) for count in keys]
    rows = torch.randperm(sum(counts), dtype=torch.int32).split(counts)
    return torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True)


def _rows(cache: Tensor, pages: Tensor, count: int) -> Tensor:
    return cache.index_select(0, pages[: -(-count // _BLOCK)]).flatten(0, 1)[:count]


def _paged(name: str, batch: _Batch, dtype: torch.dtype) -> Race:
    table, latent = _pages(batch.keys), batch.kind == "latent"
    heads, key_heads, features = (16, 1, _LATENT) if latent else (_HEADS, _KEY_HEADS, _FEATURES)
    slots = int(table.max()) + 1, _BLOCK, key_heads
    q = randn((sum(batch.queries), heads, features), dtype)
    k, v = (randn((*slots, features), dtype) for _ in "kv")
    q_rope, k_rope = randn((len(q), heads, _ROPE), dtype), randn((*slots, _ROPE), dtype)
    options = {"heads": heads, "kvHeads": key_heads, "scale": _FEATURES**-0.5}
    extra: dict[str, Any] = {"blockTable": table, "kvLens": batch.keys}
    if latent:
        v, extra = k, extra | {"qRope": q_rope, "kRope": k_rope.flatten(2)}
    scales = torch.full((2, key_heads, features), 1 / 32)
    if batch.kind == "int8":
        k, v = ((x * 24).to(torch.int8) for x in (k, v))
        extra["antiScale"] = scales
    if name.startswith("Incre"):
        given, extra["layout"] = q[:, None], "BSND"
    else:
        given = q
        extra |= {"layout": "TND", "qLens": [*itertools.accumulate(batch.queries)], "sparseMode": 3}
    out, caches = torch.empty_like(given), ([k.flatten(2)], [v.flatten(2)])
    queries = (torch.cat([q, q_rope], 2) if latent else q).split(batch.queries)

    def theirs() -> Tensor:
        results = []
        for query, pages, count in zip(queries, table, batch.keys, strict=True):
            key = _rows(k, pages, count)
            value = key if latent else _rows(v, pages, count)
            if latent:
                key = torch.cat([key, _rows(k_rope, pages, count)], 2)
            elif batch.kind == "int8":
                key, value = key * scales[0], value * scales[1]
            results.append(_attend(query, key, value))
        return torch.cat(results).view(out.shape)

    def ours() -> Tensor:
        getattr(ops, name)(given, *caches, **options, **extra, out=out)
        return out

    is_read_bound = max(batch.queries) == 1 and not latent
    return Race(ours, {"torch": theirs}, traffic([k, v]) if is_read_bound else [])


def _prompt(tokens: int, dtype: torch.dtype) -> Race:
    q, k, v = (randn((1, tokens, n, _FEATURES), dtype) for n in (_HEADS, _KEY_HEADS, _KEY_HEADS))
    options = {"heads": _HEADS, "kvHeads": _KEY_HEADS, "scale": _FEATURES**-0.5, "sparseMode": 2}
    out = torch.empty_like(q)
    return Race(
        lambda: ops.PromptFlashAttentionV3(q, k, v, layout="BSND", **options, out=out),
        {"torch": lambda: _attend(q[0], k[0], v[0])[None]},
    )


def _in_place(name: str, written: list[Tensor], call: Any, theirs: Any) -> Race:
    """`call` makes the arguments from the written tensors, of which the peer has copies."""
    copies, (arguments, keywords) = [x.clone() for x in written], call(*written)

    def ours() -> list[Tensor]:
        getattr(ops, name)(*arguments, **keywords)
        return written

    def peer() -> list[Tensor]:
        theirs(*copies)
        return copies

    return Race(ours, {"torch": peer})


def _scatter(name: str, tokens: int, dtype: torch.dtype) -> Race:
    count = 2 if "Kv" in name else 1
    new = [randn((tokens, _KEY_HEADS, _FEATURES), dtype) for _ in range(count)]
    caches = [randn((32, _BLOCK, _KEY_HEADS, _FEATURES), dtype) for _ in range(count)]
    slots = torch.randperm(32 * _BLOCK)[:tokens]

    def theirs(*copies: Tensor) -> None:
        for cache, rows in zip(copies, new, strict=True):
            cache.flatten(0, 1).index_copy_(0, slots, rows)

    return _in_place(name, caches, lambda k, *v: ((new[0], k, slots, *new[1:], *v), {}), theirs)


def _gather(tokens: int, dtype: torch.dtype) -> Race:
    table, lengths = _pages([tokens // 4] * 4), torch.full((4,), tokens // 4)
    caches = [randn((table.numel(), _BLOCK, _KEY_HEADS, _FEATURES), dtype) for _ in "kv"]

    def theirs(*copies: Tensor) -> None:
        for out, cache in zip(copies, caches, strict=True):
            torch.index_select(cache, 0, table.flatten(), out=out.view(cache.shape))

    outs = [torch.zeros_like(cache).flatten(0, 1) for cache in caches]
    return _in_place(
        "GatherPaKvCache", outs, lambda *x: ((*caches, table, lengths, *x), {}), theirs
    )


def _update(name: str, batch: int, dtype: torch.dtype) -> Race:
    updates, starts = randn((batch, _KEY_HEADS, 1, _FEATURES), dtype), torch.arange(batch)
    caches, scale = (
        randn((batch, _KEY_HEADS, 64, _FEATURES), dtype),
        torch.full((_FEATURES,), 1 / 32),
    )

    def each(*copies: Tensor) -> None:
        for start, (cache, new) in enumerate(zip(copies, updates, strict=True)):
            cache[:, start : start + 1] = new

    def coded(cache: Tensor) -> None:
        cache[starts, :, starts] = (updates[:, :, 0] / scale).round_().clamp_(-128, 127).char()

    if name == "ScatterList":
        return _in_place(name, list(caches), lambda *xs: ((list(xs), starts, updates), {}), each)
    return _in_place(name, [caches.char()], lambda x: ((x, starts, updates, scale), {}), coded)


def _latent(name: str, tokens: int, dtype: torch.dtype) -> Race:
    kv, gamma = randn((tokens, 1, 1, _LATENT + _ROPE), dtype), randn((_LATENT,), dtype)
    cos, sin = (randn((tokens, 1, 1, _ROPE), dtype) for _ in range(2))
    slots = torch.randperm(32 * _BLOCK)[:tokens]

    def theirs(k_cache: Tensor, c_cache: Tensor) -> None:
        even, odd = kv[..., _LATENT::2].float(), kv[..., _LATENT + 1 :: 2].float()
        k = torch.cat([even, odd], 3) * cos + torch.cat([-odd, even], 3) * sin
        k_cache.flatten(0, 1).index_copy_(0, slots, k[:, 0].to(dtype))
        c = F.rms_norm(kv[:, 0, :, :_LATENT], [_LATENT], gamma, 1e-5)
        c_cache.flatten(0, 1).index_copy_(0, slots, c)

    caches = [randn((32, _BLOCK, 1, width), dtype) for width in (_ROPE, _LATENT)]
    inputs = kv, gamma, cos, sin, slots
    return _in_place(name, caches, lambda *x: ((*inputs, *x), {"cacheMode": "PA"}), theirs)


def _advance(name: str, batch: int, dtype: torch.dtype) -> Race:
    sampled, table = torch.arange(batch)[:, None], _pages([4096] * batch).long()
    start, sizes = torch.arange(batch), {"sequences": batch, "queries": batch, "blockSize": _BLOCK}
    state = [torch.zeros(batch, dtype=dtype) for _ in range(4)]

    def ours() -> list[Tensor]:
        state[2].copy_(start)
        getattr(ops, name)(state[0], sampled, *state[1:], table, **sizes)
        return state

    def theirs() -> list[Tensor]:
        pages = table.gather(1, start[:, None] // _BLOCK)[:, 0]
        return [sampled[:, 0].clone(), start.clone(), start + 1, pages * _BLOCK + start % _BLOCK]

    return Race(ours, {"torch": theirs})


_DECODING = {"8 steps, 1024 keys": _Batch([1] * 8, [1024] * 8)}
_SERVING = _DECODING | {
    "1 step, 8192 keys": _Batch([1], [8192]),
    "8 steps, 1024 int8 keys": _Batch([1] * 8, [1024] * 8, "int8"),
    "8 latent steps, 1024 keys": _Batch([1] * 8, [1024] * 8, "latent"),
    "a prompt of 512": _Batch([512], [512]),
    "a chunk of 128 and 4 steps": _Batch([128, 1, 1, 1, 1], [1024, 300, 2000, 700, 50]),
}
_TOKENS = {"32 tokens": 32, "2048 tokens": 2048}
_SEQUENCES = {"32 sequences": 32}

benchmark("PromptFlashAttentionV3", 1, {"512 tokens, causal": 512}, _prompt)
benchmark("GatherPaKvCache", 1, {"2048 tokens": 2048}, _gather, BF16)
for _names, _cases, _prepare, _dtypes in (
    ("FusedInferAttentionScoreV5", _SERVING, _paged, FP32 + BF16),
    ("FusedInferAttentionScoreV3 FusedInferAttentionScoreV4", _DECODING, _paged, BF16),
    ("IncreFlashAttentionV4", _DECODING, _paged, BF16),
    ("ScatterPaCache ScatterPaKvCache", _TOKENS, _scatter, BF16),
    ("ScatterList InplaceQuantScatter InplaceQuantScatterV2", _SEQUENCES, _update, BF16),
    ("KvRmsNormRopeCache KvRmsNormRopeCacheV2", _TOKENS, _latent, BF16),
    ("AdvanceStep AdvanceStepV2", _SEQUENCES, _advance, (torch.int64,)),
):
    for _name in _names.split():
        benchmark(_name, 1, _cases, functools.partial(_prepare, _name), _dtypes)
