"""Attention and its gradients, in PyTorch's form and in llama.cpp's."""

from typing import Any

import torch
from torch import Tensor

from opsnn._check.attention import Attention, drawn_dropout, log_sum, outside
from opsnn._check.attention_samples import (
    Sizes,
    broadcast_scores,
    by_head,
    draw_hidden,
    draw_operands,
    draw_sizes,
    laid_out,
)
from opsnn._check.draw import Draw, Sample
from opsnn._check.oracle import widened
from opsnn._check.rows import Arguments, Scaled, ones, refuse, row

_INFER = "FusedInferAttentionScoreV2"
_ENDLESS = 2**40
# The values reach 2. The scores are a few times as large, and their errors are absolute.
_VALUES, _SCORES = 2, 4


def _bias(d: Draw, n: Sizes) -> Tensor:
    shape = broadcast_scores(d, n)
    bias = d.tensor(shape, dtype=d.choice(d.dtype, torch.float32))
    return bias.masked_fill(draw_hidden(d, shape), -torch.inf) if d.chance(0.7) else bias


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
    n = draw_sizes(d)
    values: dict[str, Any] = dict(zip(("query", "key", "value"), draw_operands(d, n), strict=True))
    values["mask"] = d.choice(None, _bias(d, n), ~draw_hidden(d, broadcast_scores(d, n)))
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


def _sparse(a: Arguments, mask: Tensor | None, queries: int, keys: int) -> Tensor:
    mode, reach = a.sparseMode, (_ENDLESS, _ENDLESS)
    if mode == 4 or (mode == 0 and mask is not None):
        reach = a.preTokens, a.nextTokens
    hidden = outside(
        queries, keys, *((_ENDLESS, 0) if mode in (2, 3) else reach), from_end=mode > 2
    )
    return hidden | mask.bool() if mask is not None and mode < 2 else hidden


def _sparse_options(d: Draw, n: Sizes) -> dict[str, Any]:
    mode = d.choice(0, 0, 1, 2, 3, 4)
    mask = draw_hidden(d, broadcast_scores(d, n)) if mode < 2 else ones(16, 16).triu(1)
    options = {"sparseMode": mode, "mask": d.maybe(mask.to(d.choice(torch.bool, torch.uint8)))}
    window = {"preTokens": d.integer(-2, n.keys), "nextTokens": d.integer(-2, n.keys // 2)}
    return options | window if d.chance(0.7) else options


def _infer(a: Arguments) -> Scaled:
    keys, values = (by_head(x[0], a.layout, a.kvHeads or a.heads) for x in (a.k, a.v))
    queries = by_head(a.q, a.layout, a.heads)
    hidden = _sparse(a, a.mask, queries.shape[2], keys.shape[2])
    bias = 0 if a.bias is None else a.bias
    out, highest, total = Attention(queries, keys, values, a.scale, bias, hidden).forward()
    return Scaled((laid_out(out, a.layout), log_sum(highest, total)), (_VALUES, _SCORES))


@row(_INFER, oracle=_infer, ulps=32, dtypes=lambda a: (a.q.dtype, _statistic_dtype(a)))
def _infer_sample(d: Draw) -> Sample:
    n, layout = draw_sizes(d), d.choice("BSH", "BSND", "BNSD")
    q, k, v = (laid_out(x, layout).contiguous() for x in draw_operands(d, n))
    options = _sparse_options(d, n) | {"heads": n.heads, "layout": layout, "wantLse": d.flag()}
    options |= {"scale": d.number(0.2, 1) * n.features**-0.5}
    options |= {"kvHeads": n.key_heads * (n.heads > n.key_heads)}
    return d.named(q=q, k=[k], v=[v], bias=d.maybe(_bias(d, n)), **options)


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
