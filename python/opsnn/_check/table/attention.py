"""Attention and its gradients, in PyTorch's form and in those of CANN's clients."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from opsnn._check.attention import Attention, drawn_dropout, dropout_factors, log_sum, outside
from opsnn._check.draw import Draw, Sample
from opsnn._check.oracle import widened
from opsnn._check.rows import Arguments, Scaled, ones, refuse, row

_INFER = "FusedInferAttentionScoreV2"
_FLASH = "FlashAttentionScore FlashAttentionScoreV4"
_FLASH_GRAD = "FlashAttentionScoreGrad FlashAttentionScoreGradV4"
_ENDLESS = 2**40
# The values reach 2. The scores are a few times as large, and their errors are absolute.
_VALUES, _SCORES = 2, 4


@dataclasses.dataclass
class _Sizes:
    batch: int
    key_heads: int
    heads: int
    queries: int
    keys: int
    features: int
    value_features: int

    @property
    def scores(self) -> list[int]:
        return [self.batch, self.heads, self.queries, self.keys]


def _sizes(d: Draw) -> _Sizes:
    batch, key_heads, group = d.integer(1, 2), d.integer(1, 3), d.choice(1, 1, 2, 3, 4, 7)
    queries, keys = d.choice(1, d.size(1, 65), d.size(1, 65)), d.size()
    if d.large:
        queries, keys = d.choice(1, 2, 70, 500 // group), d.integer(400, 800)
        batch = 1 if queries > 2 else batch
    elif d.chance(0.1):
        queries, keys = d.choice((0, keys), (queries, 0))
    elif d.chance(0.05):
        queries, group = d.integer(1, 3), 53
    widths = [d.choice(d.size(1, 129), 16 * d.integer(1, 8)) for _ in range(2)]
    features, value_features = widths[0], widths[d.chance(0.25)]
    return _Sizes(batch, key_heads, key_heads * group, queries, keys, features, value_features)


def _operands(d: Draw, n: _Sizes) -> list[Tensor]:
    return [
        d.tensor([n.batch, n.heads, n.queries, n.features]),
        d.tensor([n.batch, n.key_heads, n.keys, n.features]),
        d.tensor([n.batch, n.key_heads, n.keys, n.value_features]),
    ]


def _broadcast_scores(d: Draw, n: _Sizes) -> list[int]:
    shape = [
        size if d.chance(p) else 1 for size, p in zip(n.scores, (0.5, 0.4, 0.8, 0.9), strict=True)
    ]
    return shape[2:] if d.chance(0.2) else shape


def _hidden(d: Draw, shape: list[int]) -> Tensor:
    """A band, which may leave rows with no key at all, or scattered keys."""
    if d.chance(0.3):
        return d.tensor(shape, dtype=torch.bool)
    queries, keys = shape[-2:]
    after = d.integer(-2, keys)
    return outside(queries, keys, d.choice(40, 300, keys) - after, after).expand(shape).clone()


def _bias(d: Draw, n: _Sizes) -> Tensor:
    shape = _broadcast_scores(d, n)
    bias = d.tensor(shape, dtype=d.choice(d.dtype, torch.float32))
    return bias.masked_fill(_hidden(d, shape), -torch.inf) if d.chance(0.7) else bias


def _statistic_dtype(a: Arguments) -> torch.dtype:
    return torch.promote_types((a.q if a.op.name == _INFER else a.query).dtype, torch.float32)


def _wide(d: Draw, values: dict[str, Any]) -> Arguments:
    return Arguments(d.op, widened(d.op, d.named(**values)))


def _plain(a: Arguments) -> Attention:
    scale = a.query.shape[-1] ** -0.5 if a.scale is None else a.scale
    attention = Attention(a.query, a.key, a.value, scale)
    shape = (*a.query.shape[:3], a.key.shape[2])
    attention.hidden = outside(shape[2], shape[3], _ENDLESS, 0 if a.isCausal else _ENDLESS)
    if a.mask is not None and a.mask.dtype == torch.bool:
        attention.hidden = attention.hidden | ~a.mask
    elif a.mask is not None:
        attention.bias = a.mask
    if a.dropoutP:
        attention.kept = drawn_dropout(shape, a.dropoutP, int(a.seed))
    return attention


def _plain_forward(a: Arguments) -> Scaled:
    out, highest, total = _plain(a).forward()
    return Scaled((out, log_sum(highest, total)[..., 0]), (_VALUES, _SCORES))


def _plain_backward(a: Arguments) -> Scaled:
    attention, given = _plain(a), (a.dy, a.out, a.lse[..., None])
    return Scaled(attention.backward(*given), attention.backward(*given, magnitudes=True))


row("Attention", oracle=_plain_forward, dtypes=lambda a: (a.query.dtype, _statistic_dtype(a)))
row("AttentionBackward", oracle=_plain_backward, dtypes=lambda a: a.query.dtype)


@row("Attention AttentionBackward", ulps=32)
def _plain_sample(d: Draw) -> Sample:
    n = _sizes(d)
    values: dict[str, Any] = dict(zip(("query", "key", "value"), _operands(d, n), strict=True))
    values["mask"] = d.choice(None, _bias(d, n), ~_hidden(d, _broadcast_scores(d, n)))
    values["isCausal"] = d.flag()
    values["scale"] = d.choice(None, d.number(-1, 1) * n.features**-0.5)
    if d.chance(0.3):
        values["dropoutP"] = d.choice(0.1, 0.5, d.number(0, 0.5), 1.0)
        values["seed"] = torch.tensor(d.integer(-(2**63), 2**63 - 1)).reshape(d.choice([], [1]))
    if d.name == "AttentionBackward":
        out, lse = _plain_forward(_wide(d, values | {"dy": None, "out": None, "lse": None})).results
        values |= {"dy": d.tensor(out.shape), "out": out.to(d.dtype)}
        values["lse"] = lse.to(torch.promote_types(d.dtype, torch.float32))
    return d.named(**values)


def _laid_out(x: Tensor, layout: str) -> Tensor:
    """From [B, N, S, D]. The sequences of TND are its one batch entry."""
    if layout == "BNSD":
        return x
    x = x.transpose(1, 2)
    return {"BSND": x, "BSH": x.flatten(2), "SBH": x.flatten(2).transpose(0, 1), "TND": x[0]}[
        layout
    ]


def _by_head(x: Tensor, layout: str, heads: int) -> Tensor:
    if layout in ("BSH", "SBH"):
        x = x.unflatten(2, (heads, x.shape[2] // heads))
    x = x.transpose(0, 1) if layout == "SBH" else x[None] if layout == "TND" else x
    return x if layout == "BNSD" else x.transpose(1, 2)


def _sparse(a: Arguments, mask: Tensor | None, queries: int, keys: int) -> Tensor:
    mode, reach = a.sparseMode, (_ENDLESS, _ENDLESS)
    if mode == 4 or (mode == 0 and mask is not None):
        reach = a.preTokens, a.nextTokens
    hidden = outside(
        queries, keys, *((_ENDLESS, 0) if mode in (2, 3) else reach), from_end=mode > 2
    )
    return hidden | mask.bool() if mask is not None and mode < 2 else hidden


def _sparse_options(d: Draw, n: _Sizes) -> dict[str, Any]:
    mode = d.choice(0, 0, 1, 2, 3, 4)
    mask = _hidden(d, _broadcast_scores(d, n)) if mode < 2 else ones(16, 16).triu(1)
    options = {"sparseMode": mode, "mask": d.maybe(mask.to(d.choice(torch.bool, torch.uint8)))}
    window = {"preTokens": d.integer(-2, n.keys), "nextTokens": d.integer(-2, n.keys // 2)}
    return options | window if d.chance(0.7) else options


def _infer(a: Arguments) -> Scaled:
    keys, values = (_by_head(x[0], a.layout, a.kvHeads or a.heads) for x in (a.k, a.v))
    queries = _by_head(a.q, a.layout, a.heads)
    hidden = _sparse(a, a.mask, queries.shape[2], keys.shape[2])
    bias = 0 if a.bias is None else a.bias
    out, highest, total = Attention(queries, keys, values, a.scale, bias, hidden).forward()
    return Scaled((_laid_out(out, a.layout), log_sum(highest, total)), (_VALUES, _SCORES))


@row(_INFER, oracle=_infer, ulps=32, dtypes=lambda a: (a.q.dtype, _statistic_dtype(a)))
def _infer_sample(d: Draw) -> Sample:
    n, layout = _sizes(d), d.choice("BSH", "BSND", "BNSD")
    q, k, v = (_laid_out(x, layout).contiguous() for x in _operands(d, n))
    options = _sparse_options(d, n) | {"heads": n.heads, "layout": layout, "wantLse": d.flag()}
    options |= {"scale": d.number(0.2, 1) * n.features**-0.5}
    options |= {"kvHeads": n.key_heads * (n.heads > n.key_heads)}
    return d.named(q=q, k=[k], v=[v], bias=d.maybe(_bias(d, n)), **options)


def _corner(x: Tensor, entry: int, queries: int, keys: int) -> Tensor:
    """What a sequence of TND has of a tensor that broadcasts to [B, N, Sq, Skv]."""
    x = x[(None,) * (4 - x.dim())]
    return x[entry % len(x), None, :, :queries, :keys]


def _flash_operands(a: Arguments) -> list[Tensor]:
    query = _by_head(a.query, a.layout, a.heads)
    key_heads = a.key.shape[-1] // query.shape[-1]  # Of the layouts that join them.
    return [query, *(_by_head(x, a.layout, key_heads) for x in (a.key, a.value))]


def _flash_parts(a: Arguments) -> Iterator[tuple[slice, Attention]]:
    """The whole batch, or each sequence of TND, with the positions of its queries."""
    query, key, value = _flash_operands(a)
    packed = a.layout == "TND"
    ends = (a.queryEnds, a.keyEnds) if packed else ([query.shape[2]], [key.shape[2]])
    rows, columns = ([slice(*pair) for pair in itertools.pairwise([0, *each])] for each in ends)
    longest = (max(part.stop - part.start for part in each) for each in (rows, columns))
    scores, chance = (len(rows) * len(query), a.heads, *longest), 1 - a.keepProb
    drawn, bits = None, None
    if chance and a.dropMask is None:
        drawn = drawn_dropout(scores, chance, a.seed, a.offset)
    elif chance:
        bits = (a.dropMask[:, None] >> torch.arange(8) & 1).flatten()
    for entry, (i, j) in enumerate(zip(rows, columns, strict=True)):
        part = Attention(query[:, :, i], key[:, :, j], value[:, :, j], a.scale)
        shape = torch.Size([*part.query.shape[:3], part.key.shape[2]])
        pse, mask, kept = (
            _corner(x, entry, *shape[2:]) if packed and x is not None else x
            for x in (a.pse, a.mask, drawn)
        )
        if bits is not None:
            kept, bits = (
                dropout_factors(bits[: shape.numel()].view(shape), chance),
                bits[shape.numel() :],
            )
        part.bias = 0 if pse is None else a.scale * pse
        part.hidden = _sparse(a, mask, *shape[2:])
        part.kept = 1 if kept is None else kept
        yield i, part


def _flash_forward(a: Arguments) -> Scaled:
    results = zip(*(part.forward() for _, part in _flash_parts(a)), strict=True)
    out, *statistics = (torch.cat(each, 2) for each in results)
    rows = "TND" if a.layout == "TND" else "BNSD"
    highest, total = (_laid_out(x.expand(-1, -1, -1, 8), rows) for x in statistics)
    return Scaled((highest, total, None, _laid_out(out, a.layout)), (_SCORES, 0, 0, _VALUES))


def _flash_gradients(a: Arguments, *, magnitudes: bool) -> list[Tensor | None]:
    dy, out = (_by_head(x, a.layout, a.heads) for x in (a.dy, a.out))
    lse = log_sum(a.softmaxMax, a.softmaxSum)[..., :1]
    lse = _by_head(lse, "TND" if a.layout == "TND" else "BNSD", a.heads)
    dpse = None if a.pse is None else torch.zeros_like(a.pse)
    parts = []
    for entry, (i, part) in enumerate(_flash_parts(a)):
        *three, dscores = part.backward(
            *(x[:, :, i] for x in (dy, out, lse)), magnitudes=magnitudes
        )
        parts.append(three)
        if dpse is not None and dscores.numel():
            own = _corner(dpse, entry, *dscores.shape[2:]) if a.layout == "TND" else dpse
            own += a.scale * dscores.sum_to_size(own.shape)
    gradients = [_laid_out(torch.cat(each, 2), a.layout) for each in zip(*parts, strict=True)]
    return [*gradients, *([None, None, dpse, None] if "V4" in a.op.name else [dpse])]


def _flash_backward(a: Arguments) -> Scaled:
    return Scaled(_flash_gradients(a, magnitudes=False), _flash_gradients(a, magnitudes=True))


row(_FLASH, oracle=_flash_forward, dtypes=lambda a: 2 * [_statistic_dtype(a)] + 2 * [a.query.dtype])
row(_FLASH_GRAD, oracle=_flash_backward, dtypes=lambda a: a.query.dtype)


@row(f"{_FLASH} {_FLASH_GRAD}", ulps=32)
def _flash_sample(d: Draw) -> Sample:
    is_v4 = "V4" in d.name
    n, layout = _sizes(d), d.choice("BSH", "SBH", "BSND", "BNSD", *["TND"] * 3 * is_v4)
    n.batch = 1 if layout == "TND" else n.batch
    operands = [_laid_out(x, layout).contiguous() for x in _operands(d, n)]
    values: dict[str, Any] = dict(zip(("query", "key", "value"), operands, strict=True))
    weights = n.batch * n.heads * n.queries * n.keys
    if layout == "TND":
        n.batch = d.integer(1, 4)
        for name, size in (("queryEnds", "queries"), ("keyEnds", "keys")):
            total = getattr(n, size)
            values[name] = [*sorted(d.integer(0, total) for _ in range(n.batch - 1)), total]
            setattr(n, size, max(b - a for a, b in itertools.pairwise([0, *values[name]])))
    values |= _sparse_options(d, n) | {"heads": n.heads, "layout": layout}
    values["scale"] = d.number(0.2, 1) * n.features**-0.5
    values["pse"] = d.tensor(_broadcast_scores(d, n)) if d.flag() else None
    if d.chance(0.4):
        values |= {"keepProb": d.choice(0.9, 0.5, 0.0), "seed": d.integer(0, 2**62), "offset": 12}
        if not is_v4 or d.flag():
            values["dropMask"] = d.tensor([-(-weights // 8)], 0, 255, torch.uint8)
    if "Grad" in d.name:
        saved = dict.fromkeys(("dy", "softmaxMax", "softmaxSum", "out"))
        highest, total, _, out = _flash_forward(_wide(d, values | saved)).results
        precise = torch.promote_types(d.dtype, torch.float32)
        values |= {"softmaxMax": highest.to(precise), "softmaxSum": total.to(precise)}
        values |= {"dy": d.tensor(out.shape), "out": out.to(d.dtype)}
    return d.named(**values)


_Q, _K = ones(1, 6, 2, 8), ones(1, 2, 3, 8)
_PLAIN: dict[str, Any] = {"query": _Q, "key": _K, "value": _K}
_SAVED: dict[str, Any] = {"dy": _Q, "out": _Q, "lse": ones(1, 6, 2)}
for _name, _given in (("Attention", _PLAIN), ("AttentionBackward", _PLAIN | _SAVED)):
    refuse(_name, "query: expected rank 4", **_given | {"query": ones(6, 2, 8)})
    refuse(
        _name, "key: expected a number of heads that divides", **_given | {"key": ones(1, 4, 3, 8)}
    )
    refuse(_name, r"key: expected shape \[1, 2, 3, 8\]", **_given | {"key": ones(1, 2, 3, 4)})
    refuse(_name, r"value: expected shape \[1, 2, 3, 8\]", **_given | {"value": ones(1, 2, 4, 8)})
    refuse(_name, "mask: expected a shape that broadcasts", **_given, mask=ones(3, 2))
    refuse(_name, "mask: expected dtype", **_given, mask=ones(2, 3).int())
    refuse(_name, "seed: expected", **_given, dropoutP=0.5)
    refuse(_name, "seed: expected", **_given, dropoutP=0.5, seed=ones(2).long())
    refuse(_name, "dropoutP: expected", **_given, dropoutP=1.5, seed=ones(1).long())
refuse("AttentionBackward", r"lse: expected shape \[1, 6, 2\]", **_PLAIN | _SAVED | {"lse": _Q})
refuse("AttentionBackward", r"dy: expected shape \[1, 6, 2, 8\]", **_PLAIN | _SAVED | {"dy": _K})

_SCORE = _PLAIN | {"heads": 6, "layout": "BNSD"}
_GRAD = _SCORE | {"dy": _Q, "out": _Q, "softmaxMax": _Q, "softmaxSum": _Q}
for _name, _given in ((_FLASH, _SCORE), (_FLASH_GRAD, _GRAD)):
    _old, _v4 = _name.split()
    refuse(_name, r"query: expected shape \[1, 3, 2, 8\]", **_given | {"heads": 3})
    refuse(_name, "paddingMask: expected null", **_given, paddingMask=ones(1))
    refuse(_name, "prefix: expected null", **_given, prefix=[1])
    refuse(_name, "pse: expected a shape that broadcasts", **_given, pse=ones(3, 2))
    refuse(_name, "mask: expected rank 2 or 4", **_given, mask=ones(6, 2, 3).bool())
    refuse(
        _name,
        "dropMask: expected a bit for each of 36",
        **_given,
        keepProb=0.5,
        dropMask=ones(4).byte(),
    )
    refuse(_old, "dropMask: expected a tensor", **_given, keepProb=0.5)
    refuse(_v4, "sink: expected null", **_given, sink=ones(6))
    refuse(_v4, "queryEnds: expected null, since the layout", **_given, queryEnds=[2], keyEnds=[3])
    _packed = _given | {"query": ones(2, 6, 8), "key": ones(3, 2, 8), "value": ones(3, 2, 8)}
    _packed["layout"] = "TND"
    refuse(_v4, "queryEnds: expected ends that rise", **_packed)
    refuse(_v4, "queryEnds: expected ends that rise", **_packed, queryEnds=[3, 2], keyEnds=[1, 3])
    refuse(_v4, "keyEnds: expected a length of 1", **_packed, queryEnds=[2], keyEnds=[1, 3])
    refuse(_v4, "keyEnds: expected ends .* to 3", **_packed, queryEnds=[2], keyEnds=[4])
refuse(_FLASH_GRAD, r"softmaxSum: expected shape \[1, 6, 2, 8\]", **_GRAD | {"softmaxSum": _K})

_KEYS = [ones(1, 3, 2, 8)]
_QKV = {"q": ones(1, 2, 6, 8), "k": _KEYS, "v": _KEYS, "heads": 6, "kvHeads": 2, "layout": "BSND"}
refuse(_INFER, "kvHeads: expected a divisor", **_QKV | {"kvHeads": 4})
refuse(_INFER, r"q: expected shape \[1, 2, 4, 8\]", **_QKV | {"heads": 4})
refuse(_INFER, r"k\[0\]: expected shape", **_QKV | {"kvHeads": 3})
refuse(_INFER, "bias: expected a shape", **_QKV, bias=ones(3, 2))
refuse(_INFER, "heads: expected at least 1", **_QKV | {"heads": 0, "kvHeads": 0})
refuse(_INFER, "mask: expected a shape", **_QKV, mask=ones(3, 2).bool())
refuse(_INFER, "blockTable: expected null", **_QKV, blockTable=ones(1).int())
refuse(_INFER, "k: expected a length of 1", **_QKV | {"k": 2 * _KEYS})
