"""Writing and reading caches of keys and values."""

import itertools
import math
from typing import Any

import torch
from torch import Tensor

from opsnn._check.draw import Draw, Sample
from opsnn._check.oracle import widened
from opsnn._check.rows import Arguments, Scaled, ones, refuse, row

_LATENT = "KvRmsNormRopeCache KvRmsNormRopeCacheV2"
_QUANT = "InplaceQuantScatter InplaceQuantScatterV2"
# PyTorch cannot assign to an index of these.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def _by_slot(cache: Tensor, mode: str | None) -> Tensor:
    """A view [pages, blockSize, ...]."""
    return cache.transpose(1, 2) if mode == "PA_NZ" else cache


def _write(cache: Tensor, slots: Tensor, tokens: Tensor) -> None:
    """Of tokens with one slot, the last stays."""
    cache, tokens = (x.view(_SIGNED.get(x.dtype, x.dtype)) for x in (cache, tokens))
    last = {slot: token for token, slot in enumerate(slots.flatten().tolist()) if slot >= 0}
    if last:
        kept, rows = torch.tensor(list(last)), tokens[list(last.values())]
        cache[kept // cache.shape[1], kept % cache.shape[1]] = rows.reshape(
            len(kept), *cache.shape[2:]
        )


def _scatter(a: Arguments) -> Any:
    _write(_by_slot(a.keyCache, a.cacheMode), a.slots, a.key)
    if "value" not in a.values:
        return a.keyCache
    _write(_by_slot(a.valueCache, a.cacheMode), a.slots, a.value)
    return a.keyCache, a.valueCache


def _paged(d: Draw, tokens: int, pages: int, places: int) -> dict[str, Any]:
    heads, values = d.integer(1, 3), dict[str, Any](cacheMode=d.choice("Norm", "PA_NZ"))
    for name in ("key", "value"):
        features = 128 if d.large else d.size(1, 33)
        chunk = math.gcd(heads * features, d.choice(6, 16))
        chunked = pages, heads * features // chunk, places, chunk
        shape = chunked if values["cacheMode"] == "PA_NZ" else (pages, places, heads, features)
        values[name] = d.tensor([tokens, heads, features], -99, 99)
        values[f"{name}Cache"] = d.tensor(shape, -99, 99)
    return values


@row("ScatterPaCache ScatterPaKvCache", oracle=_scatter, native=True)
def _scatter_sample(d: Draw) -> Sample:
    tokens, pages, places = (
        (600, 5, 64) if d.large else (d.integer(0, 9), d.size(1, 4), d.size(1, 17))
    )
    slots = d.indices([tokens], pages * places + 1) - 1
    return d.named(**_paged(d, tokens, pages, places), slots=slots)


def _gather(a: Arguments) -> tuple[Tensor, Tensor]:
    lengths = (a.lengths.diff() if a.lengthsAreSums else a.lengths).flatten().long()
    entries = torch.arange(len(lengths)).repeat_interleave(lengths)
    positions = torch.arange(len(entries)) - (lengths.cumsum(0) - lengths)[entries]
    for tokens, cache in ((a.key, a.keyCache), (a.value, a.valueCache)):
        rows = _by_slot(cache, a.cacheMode)
        places = max(rows.shape[1], 1)
        first = 0 if a.offsets is None else a.offsets.flatten()[entries] // places
        pages = a.blockTable[entries, first + positions // places].long()
        tokens[: len(entries)] = rows[pages, positions % places].view(
            len(entries), *tokens.shape[1:]
        )
    return a.key, a.value


@row("GatherPaKvCache", oracle=_gather, native=True)
def _gather_sample(d: Draw) -> Sample:
    batch, pages, places = d.integer(1, 3), d.size(1, 5), 128 if d.large else d.size(1, 17)
    lengths = [d.integer(2 * places * d.large, 3 * places) for _ in range(batch)]
    values = _paged(d, sum(lengths) + d.flag(), pages, places)
    values |= {"blockTable": d.indices([batch, 4], pages), "lengthsAreSums": d.flag()}
    lengths = [0, *itertools.accumulate(lengths)] if values["lengthsAreSums"] else lengths
    offsets = d.maybe(d.indices([batch], 2 * places))
    return d.named(**values, lengths=torch.tensor(lengths, dtype=torch.int32), offsets=offsets)


def _update(
    xs: Any, starts: Tensor, updates: Tensor, axis: int, mask: Tensor | None = None
) -> None:
    axis = axis % updates.dim() - 1
    for i, update in enumerate(updates):
        if update.numel() and (mask is None or mask.flatten()[i]):
            xs[i].narrow(axis, int(starts.flatten()[i]), update.shape[axis]).copy_(update)


def _scatter_list(a: Arguments) -> Any:
    _update(a.xs, a.indices, a.updates, a.axis, a.mask)
    return a.xs


@row("ScatterList", oracle=_scatter_list, native=True)
def _list_sample(d: Draw) -> Sample:
    shape, count = d.shape(1, 3), d.integer(1, 3)
    axis, spare = d.integer(0, len(shape) - 1), d.integer(0, 4)
    longer = [
        [n + (spare + d.flag()) * (k == axis) for k, n in enumerate(shape)] for _ in range(count)
    ]
    return d.named(
        xs=[d.tensor(each, -99, 99) for each in longer],
        indices=d.indices([count], spare + 1),
        updates=d.tensor([count, *shape], -99, 99),
        mask=d.maybe(d.tensor([count], 0, 1, torch.uint8)),
        axis=d.choice(axis + 1, axis - len(shape)),
    )


def _codes(steps: Tensor) -> Tensor:
    return steps.round().clamp(-128, 127).nan_to_num(0).to(torch.int8)


def _quant_scatter(a: Arguments) -> Any:
    shape = [-1] + [1] * (a.updates.dim() - 1 - a.quantAxis % a.updates.dim())
    zero = 0 if a.zeroPoint is None else a.zeroPoint.reshape(shape)
    _update(a.x, a.indices, _codes(a.updates / a.scale.reshape(shape) + zero), a.axis)
    return a.x


@row(_QUANT, oracle=_quant_scatter, ulps=0)
def _quant_sample(d: Draw) -> Sample:
    shape = d.shape(2, 4)
    axis, channels, spare = d.integer(1, len(shape) - 1), d.axis(len(shape)), d.integer(0, 4)
    whole = [n + spare * (k == axis) + d.flag() * (k == 0) for k, n in enumerate(shape)]
    each = d.choice([1], [shape[channels]], [1, 1, shape[channels]])
    # With so few bits, a quotient is either a tie or clear of one in float32.
    updates, scale = d.tensor(shape, -9, 9), d.tensor(each, 0.05, 1)
    return d.named(
        x=d.tensor(whole, -128, 127, torch.int8),
        indices=d.indices(shape[:1], spare + 1),
        updates=updates.bfloat16().to(d.dtype),
        scale=scale.bfloat16().to(d.dtype),
        zeroPoint=d.maybe(d.tensor(each, -9, 9, torch.int32)),
        axis=axis,
        quantAxis=channels,
    )


def _normed_and_turned(a: Arguments) -> tuple[Tensor, Tensor]:
    v, turned = a.values.get("v"), a.cos.shape[3]
    x = a.kv[..., : a.gamma.numel()]
    normed = x * (x.square().mean(3, keepdim=True) + a.eps).rsqrt() * a.gamma
    pairs = a.kv[..., x.shape[3] :] if v is None else normed[..., :turned]
    even, odd = pairs[..., ::2], pairs[..., 1::2]
    k = torch.cat([even, odd], 3) * a.cos + torch.cat([-odd, even], 3) * a.sin
    return (k, normed) if v is None else (torch.cat([k, normed[..., turned:]], 3), v)


def _is_clear_of_ties(a: Arguments) -> bool:
    """Whether float32 gives an int8 cache the codes that float64 does."""
    wide = Arguments(a.op, widened(a.op, tuple(a.values.values())))
    pairs = zip(_normed_and_turned(wide), (a.kScale, a.cScale), strict=True)
    return all(((x * s % 1 - 0.5).abs() > 2e-4).all() for x, s in pairs if s is not None)


def _latent(a: Arguments) -> Scaled:
    (batch, _, length, _), mode = a.kv.shape, a.cacheMode
    places, slots = a.kCache.shape[2 if mode == "Norm" else 1], a.index.long()
    if mode == "Norm":
        slots = (slots + places * torch.arange(batch)[:, None]).where(slots >= 0, -1)
    elif "BLK" in mode:
        positions = torch.arange(length)
        starts = slots.view(batch, -(-length // places))[:, positions // places]
        slots = starts // places * places + positions % places
    parts = _normed_and_turned(a)
    for part, cache, scale in zip(parts, (a.kCache, a.cCache), (a.kScale, a.cScale), strict=True):
        rows = cache.transpose(1, 2) if mode == "Norm" else cache
        if "NZ" in mode and cache.numel():
            rows = cache.view(len(cache), -1, places, 16 if scale is None else 32).transpose(1, 2)
        stored = part if scale is None else _codes(part * scale)
        _write(rows, slots, stored.transpose(1, 2).flatten(0, 1))
    # The two terms of a turn may cancel.
    largest = max(float(x.abs().max()) if x.numel() else 0 for x in (a.kv, *parts))
    return Scaled((a.kCache, a.cCache, *parts), (largest, 0, largest, 0))


def _latent_dtypes(a: Arguments) -> tuple[torch.dtype, ...]:
    return a.kCache.dtype, a.cCache.dtype, a.kv.dtype, a.kv.dtype


@row(_LATENT, oracle=_latent, ulps=8, dtypes=_latent_dtypes)
def _latent_sample(d: Draw) -> Sample:
    # The modes with NZ need dense pages, which samples do not keep; tests/npu has them.
    mode = d.choice("Norm", "PA", "PA_BNSD", "PA_BLK_BNSD")
    batch, heads, length = d.integer(1, 3), d.choice(1, 1, 2), 150 if d.large else d.size(1, 7)
    turned, latent = (64, 256) if d.large else (2 * d.size(1, 17), d.size(1, 65))
    has_v = d.name.endswith("V2") and d.chance(0.8)
    widths = {"k": turned + latent * has_v, "c": d.size(1, 33) if has_v else latent}
    places = length + 2 if mode == "Norm" else d.size(1, 17)
    pages = batch * -(-length // places) + (mode != "Norm")
    each = -(-length // places) if "BLK" in mode else length
    index = d.indices([batch, each], places * (1 if mode == "Norm" else pages) + 1) - 1
    angles = [d.choice(1, batch), 1, d.choice(1, length, length), turned]
    values: dict[str, Any] = {
        "kv": d.tensor([batch, heads, length, turned + latent]),
        "gamma": d.tensor([latent + turned * has_v]),
        "cos": d.tensor(angles, -1, 1),
        "sin": d.tensor(angles, -1, 1),
        "index": index if mode == "Norm" else index.flatten(),
        "v": d.tensor([batch, heads, length, widths["c"]]) if has_v else None,
    }
    for name, width in widths.items():
        shape = [pages, heads, places, width] if mode == "Norm" else [pages, places, heads, width]
        coded = not d.large and d.chance(0.3)  # Among many codes, one lies near a tie.
        values[f"{name}Cache"] = d.tensor(shape, dtype=torch.int8 if coded else d.dtype)
        values[f"{name}Scale"] = d.tensor([width], 5, 90, torch.float32) if coded else None
    sample = d.named(**values, cacheMode=mode, wantKv=d.flag())
    return sample if _is_clear_of_ties(Arguments(d.op, sample)) else _latent_sample(d)


def _advance(a: Arguments) -> tuple[Tensor, ...]:
    drafts, sampled, queries = a.values.get("drafts"), a.sampled.long(), a.queries
    tokens, positions, lengths, slots = written = [
        x.view(a.sequences, sampled.shape[1]) for x in (a.tokens, a.positions, a.lengths, a.slots)
    ]
    if drafts is None:
        tokens[:queries], positions[:queries] = sampled, lengths[:queries]
    else:
        last = (sampled[:, 1:] >= 0).cumprod(1).sum(1, keepdim=True)
        tokens[:queries] = torch.cat([sampled.gather(1, last), drafts[:queries]], 1)
        positions += a.accepted.reshape(-1, 1) + 1
    live = positions[:queries]
    lengths[:queries] = live + 1
    pages = a.blockTable.long().gather(1, live // a.blockSize)
    slots[:queries] = pages * a.blockSize + live % a.blockSize
    tokens[queries:], positions[queries:], slots[queries:] = 0, 0, -1
    return tuple(x.view(a.tokens.shape) for x in written)


@row("AdvanceStep AdvanceStepV2", oracle=_advance, native=True)
def _advance_sample(d: Draw) -> Sample:
    sequences, places = d.size(1, 65), d.size(1, 17)
    queries, drafts = d.integer(0, sequences), d.integer(0, 3) if "V2" in d.name else 0
    values: dict[str, Any] = {
        name: d.indices([sequences * (1 + drafts)], 3 * places, torch.int64)
        for name in ("tokens", "positions", "lengths", "slots")
    }
    if drafts:
        values["drafts"] = d.indices([sequences, drafts], 999)
        values["accepted"] = d.indices([sequences], drafts + 1)
    values["sampled"] = d.indices([queries, 1 + drafts], 9) - 1
    values["blockTable"] = d.indices([sequences, 7], 999)
    return d.named(**values, sequences=sequences, queries=queries, blockSize=places)


def _integers(*values: Any) -> Tensor:
    return torch.tensor(values)


_TOKENS, _CACHE = ones(2, 3, 4), ones(2, 5, 3, 4) * 7
_KV: dict[str, Any] = {"key": _TOKENS, "keyCache": _CACHE, "value": _TOKENS, "valueCache": _CACHE}
refuse("ScatterPaCache", "slots: expected values below 10", _TOKENS, _CACHE, _integers(0, 10))
_PUT = _KV | {"slots": _integers(0, 9)}
_BAD: dict[str, dict[str, Any]] = {
    "slots: expected values below 10, given 10": {"slots": _integers(0, 10)},
    r"slots: expected shape \[2\]": {"slots": _integers(0, 1, 2)},
    r"valueCache: expected shape \[2, 5, 3, 4\]": {"valueCache": _CACHE[:1]},
    r"keyCache: expected shape \[2, 3, 3, 4\]": {"cacheMode": "PA_NZ"},
    "keyCache: expected dtype float32": {"keyCache": _CACHE.half()},
    "seqLens: expected null": {"seqLens": _integers(1)},
    "strides: expected values of 1": {"strides": [2, 1]},
}
for _pattern, _change in _BAD.items():
    refuse("ScatterPaKvCache", _pattern, **_PUT | _change)
_TAKE = _KV | {"blockTable": _integers([0], [1]), "lengths": _integers(1, 1)}
_BAD = {
    r"blockTable: .* given 2 at position \[1, 0\]": {"blockTable": _integers([0], [2])},
    "lengths: .* at most 2 in all": {"lengths": _integers(1, 2)},
    "lengths: .* given -1": {"lengths": _integers(0, 1, 0), "lengthsAreSums": True},
    "lengths: expected a sequence within 1 pages": {"offsets": _integers(0, 5)},
    "offsets: expected values of at least 0": {"offsets": _integers(0, -1)},
}
for _pattern, _change in _BAD.items():
    refuse("GatherPaKvCache", _pattern, **_TAKE | _change)

_XS, _NEW = [_CACHE[0], _CACHE[1]], ones(2, 5, 2, 4)
refuse("ScatterList", "indices: .* below 2, given 2", _XS, _integers(0, 2), _NEW)
refuse("ScatterList", "indices: expected shape", _XS, _integers([0, 1], [0, 1]), _NEW)
refuse("ScatterList", r"xs\[0\]: expected shape", _XS, _integers(0, 0), ones(2, 5, 4, 4))
refuse(_QUANT, "indices: .* given 2", _CACHE.char(), _integers(0, 2), _NEW, ones(4))
refuse(_QUANT, r"scale: expected shape \[4\]", _CACHE.char(), _integers(0, 0), _NEW, ones(3))
refuse(_QUANT, "axis: expected one after", _CACHE.char(), _integers(0, 0), _CACHE, ones(4), axis=0)

_ANGLES, _PAGES = ones(1, 1, 2, 4), ones(2, 3, 1, 4) * 7
_STEP = ones(1, 1, 2, 8), ones(4), _ANGLES, _ANGLES, _integers(0, 5), _PAGES, _PAGES
refuse(_LATENT, "index: .* below 6", *_STEP, index=_integers(0, 6), cacheMode="PA", wantKv=True)
refuse(_LATENT, "cacheMode: expected one without NZ", *_STEP, cacheMode="PA_NZ")
refuse(_LATENT, "kCache: expected floats", *_STEP, kCache=_PAGES.char(), cacheMode="PA")
refuse(_LATENT, "kOffset: expected null", *_STEP, kOffset=ones(4), cacheMode="PA")

_PAIR = _integers(3, 4)
_BATCH = _PAIR, _integers([1], [1]), _PAIR, _PAIR, _PAIR, _integers([0], [-1])
_SIZES = {"sequences": 2, "queries": 2}
refuse("AdvanceStep", "lengths: .* within 1 pages of 4, given 4", *_BATCH, **_SIZES, blockSize=4)
refuse("AdvanceStep AdvanceStepV2", "blockTable: .* given -1", *_BATCH, **_SIZES, blockSize=8)
