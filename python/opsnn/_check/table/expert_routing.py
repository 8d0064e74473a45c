"""Mixtures of experts: gates, the sending of tokens, and the sums of what returns."""

from typing import Any

import torch
from torch import Tensor

from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import Arguments, Scaled, gradient, ones, refuse, row


def _sizes(d: Draw) -> tuple[int, int, int, int]:
    """Tokens, their width, experts, and the choices of each token."""
    experts = d.choice(1, 2, 3, 4, 8, 16, 300)
    choices = d.integer(1, min(experts, 4))
    if d.large:
        return *d.choice((200, 130), (12, 2100)), experts, choices
    tokens, width = (0 if d.chance(0.05) else d.size(most=most) for most in (33, 65))
    return tokens, width, experts, choices


def _order(keys: Tensor, descending: bool = False) -> Tensor:
    return keys.argsort(stable=True, descending=descending)


def _weighed(a: Arguments, scores: Tensor, experts: Tensor) -> Tensor:
    y = scores.gather(-1, experts)
    if a.values.get("normType") or a.values.get("renorm"):
        y = y / (y.sum(-1, keepdim=True) + a.values.get("eps", 0))
    scale: float = a.values.get("scale", 1)
    return y * scale


def _best(a: Arguments, scores: Tensor) -> Tensor:
    if a.values.get("tokenIds") is not None:
        return torch.as_tensor(a.table[a.tokenIds.long()]).long().reshape(*a.x.shape[:-1], a.k)
    bias, groups = a.values.get("bias"), a.values.get("groupCount", 1)
    if bias is None and groups == a.values.get("kGroup", 1):
        return _order(a.x, True)[..., : a.k]
    merits = (scores.float() + (0 if bias is None else bias.float())).unflatten(-1, (groups, -1))
    ranks = merits.sort(descending=True).values[..., : 1 + a.groupMode].sum(-1)
    left_out = _order(_order(ranks, True)) >= a.kGroup
    return _order(merits.masked_fill(left_out[..., None], -torch.inf).flatten(-2), True)[..., : a.k]


def _gate(a: Arguments) -> Any:
    scores = a.x.sigmoid() if a.values.get("normType") else a.x.softmax(-1)
    experts = _best(a, scores)
    y = _weighed(a, scores, experts)
    if a.values.get("finished") is not None:
        experts = experts.masked_fill(a.finished[..., None], a.x.shape[-1])
    if a.op.name != "MoeGatingTopKSoftmax":
        return y, experts.int(), scores
    return y, experts.int(), torch.arange(y.numel()).view(a.k, y.shape[:-1].numel()).T.view(y.shape)


def _gate_dtypes(a: Arguments) -> Any:
    last = torch.int32 if a.op.name == "MoeGatingTopKSoftmax" else torch.float32
    return a.x.dtype, torch.int32, last


_GATES = "MoeGatingTopKSoftmax MoeGatingTopKSoftmaxV2 MoeGatingTopK MoeGatingTopKV2"


@row(_GATES, oracle=_gate, ulps=16, dtypes=_gate_dtypes)
def _logits(d: Draw) -> Sample:
    groups, size = d.choice(1, 1, 2, 4, 8), d.choice(2, 3, 8, 33)
    chosen = d.integer(1, groups)
    k, tokens = d.integer(1, min(chosen * size, 8)), _sizes(d)[0]
    leading = [2, tokens] if d.chance(0.2) else [tokens]
    keyed = d.flag()
    return d.named(
        x=d.tensor([*leading, groups * size], -3, 3),
        finished=d.maybe(d.tensor(leading, dtype=torch.bool)),
        bias=d.maybe(d.tensor([groups * size], -0.1, 0.1)),
        tokenIds=d.indices(leading, 5) if keyed else None,
        table=d.indices([5, k], groups * size) if keyed else None,
        k=k,
        kGroup=chosen,
        groupCount=groups,
        wantScores=d.flag(),
        scale=d.choice(1.0, 2.5),
        eps=d.choice(1e-20, 0.25),
        **{name: d.integer(0, 1) for name in ("groupMode", "renorm", "normType")},
    )


def _gate_gradient(a: Arguments) -> Scaled:
    s = a.scores
    by_score = gradient(lambda scores: _weighed(a, scores, a.experts.long()), a.dy, s)
    dx = by_score * s * (1 - s) if a.normType else s * (by_score - (by_score * s).sum(1, True))
    # The terms that cancel, in a row's dy - mean(dy) and in the softmax.
    weights = _weighed(a, s.abs(), a.experts.long()).abs().sum(1, True)
    return Scaled(dx, a.dy.abs().sum(1, True) * weights * (1 + s.abs()))


@row("MoeGatingTopKBackward", oracle=_gate_gradient, ulps=4, dtypes=lambda a: a.dy.dtype)
def _scores(d: Draw) -> Sample:
    tokens, _, experts, k = _sizes(d)
    sigmoid, x = d.integer(0, 1), d.tensor([tokens, experts], dtype=torch.float32)
    scores, chosen = x.sigmoid() if sigmoid else x.softmax(1), x.topk(k).indices.int()
    return scores, d.tensor([tokens, k]), chosen, d.integer(0, 1), sigmoid, 2.5, d.choice(0.0, 0.25)


def _picked(x: Tensor, index: Tensor) -> Tensor:
    """Rows of x, and zeros for an index that it lacks."""
    padded = torch.cat([x, x.new_zeros(1, *x.shape[1:])])
    return padded[torch.where((index >= 0) & (index < len(x)), index, -1).long()]


def _tokens(d: Draw, tokens: int, width: int) -> Tensor:
    return d.tensor([tokens, width], -100, 100)


def _per_token(experts: Tensor) -> int:
    return experts.shape[1] if experts.dim() == 2 else 1


def _permuted(a: Arguments) -> Any:
    order = _order(a.experts.flatten())
    return a.x[order[: a.rowCount or None] // max(_per_token(a.experts), 1)], _order(order).int()


@row("MoeTokenPermute", oracle=_permuted, native=True)
def _permute(d: Draw) -> Sample:
    tokens, width, experts, k = _sizes(d)
    shape = d.choice([tokens, k], [tokens, k], [tokens])
    wide = d.tensor(shape, -(2**62), 2**62, torch.int64)
    chosen = wide if d.chance(0.2) else d.indices(shape, experts)
    return _tokens(d, tokens, width), chosen, d.choice(0, d.integer(-tokens, tokens * k + 1))


def _numbered(a: Arguments) -> Any:
    experts, order = a.experts.flatten().sort(stable=True)
    numbers = a.pairs.flatten()[order].long()
    rows = torch.full_like(order, -1).scatter_reduce(0, numbers, torch.arange(len(order)), "amax")
    count = min(a.activeNum, len(a.x)) * _per_token(a.experts)
    return a.x[numbers[:count] % max(len(a.x), 1)], rows.int(), experts


@row("MoeInitRouting", oracle=_numbered, native=True)
def _init_routing(d: Draw) -> Sample:
    tokens, width, experts, k = _sizes(d)
    pairs = torch.arange(tokens * k, dtype=torch.int32).view(k, tokens).T
    chosen = d.indices([tokens, k], experts)
    if d.chance(0.3):  # Beyond what float64 holds.
        chosen = chosen.long() + 2**60
    return _tokens(d, tokens, width), pairs, chosen, d.choice(tokens, d.integer(0, tokens + 1))


def _coded(a: Arguments, token: Tensor, expert: Tensor) -> tuple[Tensor, Tensor]:
    """The rows and their scales. Quantization takes place in float32."""
    rows, scale = _picked(a.x, token), a.values.get("scale")
    steps = torch.zeros(len(rows))
    if (mode := a.values.get("quantMode", -1)) == -1:
        return rows, steps if scale is None else _picked(scale.flatten().float(), token)
    rows = rows.float()
    if mode == 0:
        rows = rows * a.scale.float() + (0 if a.offset is None else a.offset.float())
    elif rows.numel():
        if scale is not None:
            rows = rows * (scale if len(scale) == 1 else _picked(scale, expert)).float()
        steps = (rows.abs().amax(1) / torch.tensor([127.0])).masked_fill(token < 0, 0)
        rows = rows / steps[:, None]
    return rows.nan_to_num().round().clamp(-128, 127).char() * (token >= 0)[:, None], steps


def _seated(a: Arguments) -> Any:
    experts, v = a.experts.flatten().long(), a.values
    first, end = v.get("activeRange") or (0, a.expertNum)
    order = _order(torch.where(experts < first, a.expertNum + 1, experts))
    active = (experts >= first) & (experts < end)
    counts = torch.bincount(experts[active] - first, minlength=end - first)
    places, ends = _order(order), counts.cumsum(0)
    shape = [min(a.activeNum, len(order)) if a.activeNum > 0 else len(order)]
    if a.padded:
        places = places - _picked(ends - counts, experts)
        active &= places < a.capacity
        places, shape = experts * a.capacity + places, [a.expertNum, a.capacity]
    pair = torch.full([torch.Size(shape).numel()], -1)
    kept = (active & (places < len(pair))).nonzero()[:, 0]
    pair[places[kept]] = kept
    token = pair // max(_per_token(a.experts), 1)
    rows, scales = _coded(a, token, _picked(experts, pair) - first)
    indices = order if v.get("listsPairs") else torch.where(active, places, -1)
    results = rows.view(*shape, a.x.shape[1]), indices.int()
    if "tallyMode" in v:
        return *results, (ends if a.tallyMode == 1 else counts).int(), counts.int(), scales
    listed = torch.stack([torch.arange(first, end), counts], 1)[counts > 0]
    listed = _picked(listed, torch.arange(a.expertNum))
    return *results, (counts if a.padded else ends, counts, listed)[a.tallyForm], scales


@row("MoeInitRoutingV2 MoeInitRoutingV3 MoeInitRoutingQuantV2", oracle=_seated, native=True)
def _seats(d: Draw) -> Sample:
    tokens, width, experts, k = _sizes(d)
    padded, is_v3 = d.chance(0.3), d.name.endswith("V3")
    ranged = is_v3 and not padded and d.flag()
    first, end = sorted(d.integer(0, experts) for _ in range(2)) if ranged else (0, experts)
    mode = d.integer(-is_v3, 1) if d.dtype.is_floating_point else -1
    shape = ([1], [d.choice(1, end - first), width], [tokens])[mode]
    scale = d.tensor(shape, dtype=d.float_dtype())
    return d.named(
        x=_tokens(d, tokens, width),
        experts=d.indices([tokens, k], experts + 2) - 1,
        scale=d.maybe(scale) if mode else scale,
        offset=None if mode else d.maybe(d.tensor([1], dtype=torch.float32)),
        activeNum=d.choice(0, -1, d.integer(0, tokens * k + 1)),
        capacity=d.integer(0, 1 + tokens * k // experts),
        expertNum=experts,
        padded=int(padded),
        tallyMode=d.integer(0, 2),
        tallyForm=d.integer(0, 2),
        quantMode=mode,
        activeRange=[first, end] if ranged else None,
        listsPairs=0 if padded else d.integer(0, 1),
    )


def _ends(a: Arguments) -> Tensor:
    experts = a.experts.flatten()
    ends: Tensor = ((experts >= 0) & (experts <= torch.arange(a.expertNum)[:, None])).sum(1)
    return ends.to(experts.dtype)


@row("MoeComputeExpertTokens", oracle=_ends, native=True)
def _sorted_experts(d: Draw) -> Sample:
    tokens, _, experts, k = _sizes(d)
    return d.indices([tokens * k], experts + 1).sort().values, experts


def _rerouted(a: Arguments) -> Any:
    ranks, experts = a.runs.shape
    sent = torch.arange(experts).repeat(ranks).repeat_interleave(a.runs.flatten().long())
    order = _order(torch.cat([sent, torch.full([len(a.x) - len(sent)], experts)]))
    token = torch.where(order < len(sent), order, -1)
    places = torch.where(torch.arange(len(order)) < len(sent), _order(order), -1)
    counts = a.runs.sum(0) if a.tallyForm else a.runs.sum(0).cumsum(0)
    scales = None if a.scales is None else _picked(a.scales.flatten(), token)
    indices = places if a.indexForm else order
    return _picked(a.x, token), scales, indices.int(), counts.to(a.runs.dtype)


@row("MoeReRouting", oracle=_rerouted, native=True)
def _runs(d: Draw) -> Sample:
    runs = d.indices([d.integer(1, 4), d.integer(1, 6)], d.choice(2, 5, 9))
    tokens = int(runs.sum()) + d.choice(0, 0, 2)
    scales = d.maybe(d.tensor([tokens], dtype=d.float_dtype()))
    return _tokens(d, tokens, _sizes(d)[1]), runs, scales, d.integer(0, 1), d.integer(0, 1)


def _by_map(chosen: Tensor, count: int, padded: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The token and the expert of each row, and the indices that stand for them."""
    if padded:
        tokens = _order((chosen != 0).T.int(), True)[:, : count // max(chosen.shape[1], 1)]
        experts = torch.arange(len(tokens))[:, None].expand(tokens.shape)
        return tokens.flatten(), experts.flatten(), tokens.flatten().int()
    experts, tokens = chosen.T.nonzero().T
    return tokens, experts, _order(tokens).int()


def _mapped(a: Arguments) -> Any:
    tokens, experts, indices = _by_map(a.map, a.rowCount, a.padded)
    return a.x[tokens], None if a.probs is None else a.probs[tokens, experts], indices


def _map_call(d: Draw) -> Sample:
    """The arguments of any of the operators with a map."""
    tokens, width, experts, k = _sizes(d)
    experts, padded = min(experts, 20), d.flag()
    chosen = _order(_order(d.tensor([tokens, experts], dtype=torch.float32))) < k
    count = experts * d.integer(0, min(tokens, 9)) if padded else tokens * k
    indices, weighed = _by_map(chosen, count, padded)[2], d.chance(0.7)
    rows = d.tensor([count, width])
    sorts = padded and d.name == "MoeTokenUnpermuteWithRoutingMapGrad"
    return d.named(
        x=_tokens(d, tokens, width),
        map=chosen.to(d.choice(torch.bool, torch.int8)),
        probs=d.tensor([tokens, experts], dtype=d.float_dtype()) if weighed else None,
        dRowProbs=d.tensor([count], dtype=d.float_dtype()) if weighed else None,
        rowCount=count,
        padded=padded,
        rows=rows,
        dRows=rows,
        dOut=d.tensor([tokens, width]),
        indices=_order(indices).int() if sorts else indices,
        sortedTokens=indices.sort().values,
        restoreShape=[tokens, width],
        expertNum=experts,
        tokenNum=tokens,
    )


row("MoeTokenPermuteWithRoutingMap", oracle=_mapped, native=True, sample=_map_call)

# Sums are held to their terms' magnitudes.
_SUMS = {"scale": "absolute", "ulps": 8}


def _summed(
    rows: Tensor, index: Tensor, weights: Tensor | None, bias: Tensor | float = 0
) -> Tensor:
    """The index is [T, K]."""
    terms = _picked(rows.flatten(0, -2), index) + bias
    return (terms if weights is None else terms * weights[..., None]).sum(1)


def _by_token(a: Arguments) -> Tensor:
    """rowOfPair as [T, K]."""
    v, index = a.values, a.rowOfPair.flatten()
    k = v.get("k", 1)
    shape = (len(index) // k, k) if v.get("probs") is None else a.probs.shape
    by_choice = "skip1" in v and v.get("mode", 0) < 2
    return torch.as_tensor(index.view(shape[::-1]).T if by_choice else index.view(shape))


def _combined(a: Arguments) -> Tensor:
    v = a.values
    bias = 0 if v.get("bias") is None else a.bias[a.experts.long()]
    out = _summed(a.rows if "rows" in v else a.dRows, _by_token(a), v.get("probs"), bias)
    return out + sum(v[name] for name in ("skip1", "skip2") if v.get(name) is not None)


def _combined_gradient(a: Arguments) -> Any:
    rows = torch.zeros(a.rowOfPair.numel(), a.dOut.shape[1]) if a.rows is None else a.rows
    return gradient(lambda x, probs: _summed(x, _by_token(a), probs), a.dOut, rows, a.probs)


def _dtypes_of(*names: str) -> Any:
    return lambda a: tuple(getattr(a.values[name], "dtype", None) for name in names)


_FINAL = "MoeTokenUnpermute MoeFinalizeRouting MoeFinalizeRoutingV2 MoeFinalizeRoutingV4"
row(_FINAL, oracle=_combined, dtypes=lambda a: a.rows.dtype)
row("MoeTokenPermuteGrad", oracle=_combined)
row("MoeTokenUnpermuteGrad", oracle=_combined_gradient, dtypes=_dtypes_of("dOut", "probs"))


@row(f"{_FINAL} MoeTokenPermuteGrad MoeTokenUnpermuteGrad", **_SUMS)
def _pairs(d: Draw) -> Sample:
    tokens, width, experts, k = _sizes(d)
    probs = d.maybe(d.tensor([tokens, k], dtype=d.float_dtype()))
    if probs is None and not any(param.name == "k" for param in d.op.params):
        k = 1
    index = _order(d.tensor([tokens * k], dtype=torch.float32))
    rows = d.tensor([d.choice(tokens * k, d.integer(0, tokens * k + 3)), width])
    if "Finalize" in d.name and d.flag():
        rows = d.tensor([3, tokens, width])
    return d.named(
        rows=rows,
        dRows=rows,
        dOut=d.tensor([tokens, width]),
        rowOfPair=d.choice(index.int(), index, d.indices([tokens * k], tokens * k + 1) - 1),
        probs=probs,
        k=k,
        skip1=d.maybe(d.tensor([tokens, width])),
        skip2=d.maybe(d.tensor([tokens, width])),
        bias=d.maybe(d.tensor([experts, width])),
        experts=d.indices([tokens, k], experts),
        mode=d.integer(0, 3),
    )


def _links(a: Arguments, tokens: int, table: Tensor | None) -> tuple[Tensor, Tensor, Any]:
    """The token and the row of each link, and its place in a table [T, E]."""
    index = a.indices.flatten().long()
    places = torch.arange(len(index))
    if not a.padded:
        token = places // max(len(index) // max(tokens, 1), 1)
        return token, index, None if table is None else a.map.nonzero(as_tuple=True)
    listed = "sortedTokens" in a.values
    token, rows = (a.sortedTokens.flatten().long(), index) if listed else (index, places)
    capacity = 1 if table is None else max(len(index) // max(table.shape[1], 1), 1)
    return token, rows, (token, rows // capacity)


def _unmapped(a: Arguments, tokens: int, rows: Tensor, probs: Tensor | None) -> Tensor:
    token, index, places = _links(a, tokens, probs)
    terms = _picked(rows, index) * (1 if probs is None else probs[places][:, None])
    return torch.zeros(tokens, rows.shape[1]).index_add(0, token, terms)


def _restored(a: Arguments) -> Any:
    token, rows, places = _links(a, a.restoreShape[0], a.probs)
    out, order = _unmapped(a, a.restoreShape[0], a.rows, a.probs), _order(token)
    return out, rows[order], token[order], None if a.probs is None else a.probs[places]


def _restored_gradient(a: Arguments) -> Any:
    rows = torch.zeros(a.indices.numel(), a.dOut.shape[1]) if a.probs is None else a.rows
    return gradient(lambda x, probs: _unmapped(a, len(a.dOut), x, probs), a.dOut, rows, a.probs)


def _mapped_gradient(a: Arguments) -> Any:
    dx = _unmapped(a, a.tokenNum, a.dRows, None)
    if a.dRowProbs is None:
        return dx, None
    _, rows, places = _links(a, a.tokenNum, a.map)
    values = _picked(a.dRowProbs.flatten(), rows)
    return dx, torch.zeros(a.map.shape).index_put(places, values, accumulate=True)


for _name, _oracle, _like in (
    ("MoeTokenUnpermuteWithRoutingMap", _restored, ("rows", "indices", "indices", "probs")),
    ("MoeTokenUnpermuteWithRoutingMapGrad", _restored_gradient, ("dOut", "probs")),
    ("MoeTokenPermuteWithRoutingMapGrad", _mapped_gradient, ("dRows", "dRowProbs")),
):
    row(_name, oracle=_oracle, dtypes=_dtypes_of(*_like), sample=_map_call, **_SUMS)

_X, _PAIRS = ones(2, 3), torch.tensor([[0, 1], [1, 3]])
_ALL = ones(2, 2, dtype=torch.bool)
refuse(_GATES, "k: expected 0 to 3, given 4", _X, k=4)
refuse("MoeGatingTopK", "groupCount: expected a divisor of 3", _X, groupCount=2)
refuse("MoeGatingTopK", "k: expected 0 to 1, given 2", _X, k=2, groupCount=3)
refuse("MoeGatingTopKV2", "tokenIds: .* 0 to 1, given 2", _X, None, _PAIRS[0] + 1, _PAIRS // 2, 2)
refuse("MoeGatingTopKV2", "table: .* 0 to 2, given 3", _X, None, _PAIRS[0], _PAIRS, 2)
refuse("MoeGatingTopKBackward", "experts: .* 0 to 2, given 3", _X, ones(2, 2), _PAIRS)
refuse("MoeTokenPermute", r"experts: expected shape \[3, 2\]", _X.T, _PAIRS)
refuse("MoeTokenPermute", "padded: expected false", _X, _PAIRS, padded=True)
refuse("MoeInitRouting", "pairs: .* 0 to 3, given 4", _X, _PAIRS + 1, _PAIRS, 2)
refuse("MoeInitRoutingV2 MoeInitRoutingV3", "experts: .* -1 to 2, given 3", _X, _PAIRS, expertNum=2)
refuse("MoeInitRoutingV3", "activeRange: .* rising", _X, _PAIRS, expertNum=4, activeRange=[2, 1])
refuse("MoeInitRoutingV3", "scale: expected a tensor", _X, _PAIRS, expertNum=4, quantMode=0)
refuse("MoeComputeExpertTokens", "experts: .* -1 to 2, given 3", _PAIRS[1], 2)
refuse("MoeReRouting", "runs: expected a sum of at most 3, given 5", _X.T, _PAIRS)
refuse("MoeTokenPermuteWithRoutingMap", "map: expected 1 experts .* given 2", _X, _ALL, None, 2)
refuse("MoeTokenUnpermute MoeTokenPermuteGrad", "rowOfPair: .* -1 to 1, given 3", _X, _PAIRS[1])
refuse("MoeTokenUnpermuteGrad", "rows: expected a tensor", None, _X, _PAIRS[0], ones(2, 1))
_BIASED = _X, _PAIRS[0], None, None, _X, None, _PAIRS[:, 1:]
refuse("MoeFinalizeRoutingV2 MoeFinalizeRoutingV4", "experts: .* 0 to 1, given 3", *_BIASED)
_PADDED = _X, _PAIRS[1], None, None, True, [2, 3]
refuse("MoeTokenUnpermuteWithRoutingMap", "indices: .* 0 to 1, given 3", *_PADDED)
