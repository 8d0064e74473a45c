"""Rotary embedding for serving, the causal convolution and the gated delta rule.

An oracle that takes a sign gives the scale with 1: the same sums, with every term positive.
"""

import itertools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn._check.draw import Draw, Sample
from opsnn._check.oracle import mapped
from opsnn._check.rows import Arguments, Scaled, gradient, ones, refuse, row


def _scaled(oracle: Callable[[Arguments, int], Any]) -> Callable[[Arguments], Scaled]:
    def both(a: Arguments) -> Scaled:
        sizes = [v if name == "g" else mapped(torch.abs, v) for name, v in a.values.items()]
        return Scaled(oracle(a, -1), oracle(Arguments(a.op, sizes), 1))

    return both


def _turned(x: Tensor, cos: Tensor, sin: Tensor, neighbours: bool, sign: int) -> Tensor:
    x, rest = x.tensor_split([cos.shape[-1]], -1)
    if neighbours:
        quarter = torch.stack([sign * x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    else:
        first, second = x.tensor_split(2, -1)
        quarter = torch.cat([sign * second, first], -1)
    return torch.cat([x * cos + quarter * sin, rest], -1)


def _rotary(a: Arguments, sign: int) -> Any:
    if a.op.name == "InterleaveRope":
        return _turned(torch.cat([a.x[..., ::2], a.x[..., 1::2]], -1), a.cos, a.sin, False, sign)
    if a.rotate is not None:
        return a.x * a.cos + a.x @ a.rotate * a.sin
    return _turned(a.x, a.cos, a.sin, a.mode, sign)


@row("RotaryPositionEmbeddingV2 InterleaveRope", oracle=_scaled(_rotary), ulps=4)
def _angles(d: Draw) -> Sample:
    *leading, pairs = d.shape(1)
    shape, angles = [*leading, 2 * pairs], [*d.broadcast(leading), 2 * pairs]
    rotate = d.tensor([2 * pairs] * 2) if pairs < 40 and d.flag() else None
    cos, sin = d.tensor(angles), d.tensor(angles)
    return d.named(x=d.tensor(shape), cos=cos, sin=sin, mode=d.integer(0, 1), rotate=rotate)


row("RotaryPositionEmbeddingV2 InterleaveRope", dtypes=lambda a: a.x.dtype)
_ANGLES = ones(2, 4), ones(4), ones(4)
refuse("RotaryPositionEmbeddingV2", r"rotate: expected shape \[4, 4\]", *_ANGLES, 0, ones(4, 2))
refuse("RotaryPositionEmbeddingV2", "mode: expected 0 .halves. or 1", *_ANGLES, 2)


def _in_place(a: Arguments, sign: int) -> Any:
    neighbours = a.values.get("rotaryMode") == "interleave"
    return tuple(_turned(x, a.cos, a.sin, neighbours, sign) for x in (a.query, a.key))


@row("ApplyRotaryPosEmb ApplyRotaryPosEmbV2", oracle=_scaled(_in_place), ulps=4)
def _queries_and_keys(d: Draw) -> Sample:
    layout = d.integer(1, 4)
    rank, heads = 3 if layout == 4 else 4, 2 if layout < 3 else 1
    *leading, pairs = d.shape(rank, rank)
    of_key, of_angles = list(leading), [d.choice(size, size, 1) for size in leading]
    of_key[heads], of_angles[heads] = d.integer(1, 2), 1
    of_angles.append(2 * d.choice(pairs, pairs, d.integer(0, pairs)))
    return d.named(
        query=d.tensor([*leading, 2 * pairs]),
        key=d.tensor([*of_key, 2 * pairs]),
        cos=d.tensor(of_angles),
        sin=d.tensor(of_angles),
        layout=layout,
        rotaryMode=d.choice("half", "interleave"),
    )


_HEADS = ones(1, 2, 3, 4)
refuse("ApplyRotaryPosEmb", r"cos: expected shape \[1, 2, 1, 4\]", _HEADS, _HEADS, _HEADS, _HEADS)
refuse("ApplyRotaryPosEmb", "query: expected rank 3", _HEADS, _HEADS, _HEADS, _HEADS, 4)


def _tabled(a: Arguments, sign: int) -> Any:
    angles = a.cosSinCache[a.positions.long()].unflatten(-1, (2, -1))
    if a.positions.dim() == 2:
        pairs = torch.arange(angles.shape[-1])
        if a.values.get("cacheMode"):
            sections = (pairs % 3).where(pairs < 3 * a.sections[1], 0)
        else:
            sections = torch.repeat_interleave(torch.tensor(a.sections))
        angles = angles[sections, :, :, pairs].permute(1, 2, 0)
    angles = angles.repeat(1, 1, 2) if a.isNeoxStyle else angles.repeat_interleave(2, 2)
    heads = (x.unflatten(1, (x.shape[1] // a.headSize, a.headSize)) for x in (a.query, a.key))
    cos, sin = angles[:, :1], angles[:, 1:]
    return tuple(_turned(x, cos, sin, not a.isNeoxStyle, sign).flatten(1) for x in heads)


@row("RopeWithSinCosCache RopeWithSinCosCacheV2", oracle=_scaled(_tabled), ulps=4)
def _positions(d: Draw) -> Sample:
    tokens, pairs, rows = 300 if d.large else d.size(0, 17), d.size(1, 32), d.choice(0, 3, 3, 4)
    size = 2 * pairs + d.choice(0, 0, 3, 16)
    ends = [0, *sorted(d.integer(0, pairs) for _ in range(max(rows, 3) - 1)), pairs]
    return d.named(
        positions=d.indices([rows, tokens] if rows else [tokens], 9),
        query=d.tensor([tokens, d.integer(1, 4) * size]),
        key=d.tensor([tokens, d.integer(1, 2) * size]),
        cosSinCache=d.tensor([9, 2 * pairs]),
        sections=[end - start for start, end in itertools.pairwise(ends)],
        headSize=size,
        isNeoxStyle=d.flag(),
        cacheMode=int(rows != 4 and d.flag()),
    )


_TABLED = "RopeWithSinCosCache RopeWithSinCosCacheV2"
_TOKEN = ones(1, 4), ones(1, 4), ones(5, 4)
row(_TABLED, dtypes=lambda a: (a.query.dtype, a.key.dtype))
refuse(_TABLED, "positions: expected values from 0 to 4", torch.tensor([5]), *_TOKEN, [], 4)
refuse(_TABLED, "sections: expected a sum of 2", ones(2, 1, dtype=torch.int64), *_TOKEN, [1, 2], 4)
refuse(_TABLED, "query: .* multiple of headSize", torch.tensor([0]), *_TOKEN, [], 6)


def _causal(a: Arguments) -> Any:
    def forward(x: Tensor, weight: Tensor) -> Tensor:
        windows = F.pad(x, (0, 0, 0, 0, len(weight), 0)).unfold(0, len(weight), 1)[1:]
        out = (windows * weight.T).sum(-1)
        return out if a.mask is None else out.where(a.mask.bool().T[..., None], 0)

    return gradient(forward, a.dy, a.x, a.weight) if "dy" in a.values else forward(a.x, a.weight)


@row("MaskedCausalConv1d MaskedCausalConv1dBackward", oracle=_causal, scale="absolute")
def _steps(d: Draw) -> Sample:
    shape = d.shape(3, 3)
    weight = d.tensor([d.choice(1, 3, 3, 4, 8), shape[2]])
    mask = d.maybe(d.tensor([shape[1], shape[0]], dtype=torch.bool))
    return d.named(x=d.tensor(shape), dy=d.tensor(shape), weight=weight, mask=mask)


row("MaskedCausalConv1d", dtypes=lambda a: a.x.dtype)
row("MaskedCausalConv1dBackward", dtypes=lambda a: (a.x.dtype, a.weight.dtype))
refuse("MaskedCausalConv1d", "weight: .* taps from 1 to 8", ones(2, 2, 2), ones(9, 2))


def _delta_rule(a: Arguments, sign: int) -> Any:
    tokens, heads, width = a.value.shape
    query, key = (x.repeat_interleave(heads // x.shape[1], 1)[..., None] for x in (a.query, a.key))
    rate = torch.ones(tokens, heads) if a.beta is None else a.beta
    decay = torch.ones(tokens, heads) if a.g is None else a.g.exp()
    lengths = [tokens] if a.lengths is None else a.lengths.flatten().tolist()
    slots, accepted = a.values.get("stateIndices"), a.values.get("accepted")
    given = a.values.get("state", a.values.get("initialState"))
    states = torch.zeros(len(lengths), heads, width, key.shape[2]) if given is None else given + 0
    out, start = torch.zeros_like(a.value), 0
    for b, length in enumerate(lengths):
        if length == 0:
            continue
        last = 0 if accepted is None else accepted[b] - 1
        state = states[b if slots is None else slots[start + last]]
        for t in range(start, start + length):
            state = state * decay[t, :, None, None]
            change = rate[t, :, None, None] * (a.value[t, ..., None] + sign * state @ key[t])
            state = state + change * key[t].mT
            out[t] = a.scale * (state @ query[t])[..., 0]
            states[b if slots is None else slots[t]] = state
        start += length
    return (states, out) if "state" in a.values else (out, states)


@row("RecurrentGatedDeltaRule ChunkGatedDeltaRule", oracle=_scaled(_delta_rule), ulps=8)
def _tokens(d: Draw) -> Sample:
    lengths = [d.choice(0, 1, 1, 2, 3, 11) for _ in range(d.integer(1, 3))]
    is_packed = len(lengths) > 1 or d.flag()
    tokens, key_heads = sum(lengths) + is_packed * d.choice(0, 0, 2), d.integer(1, 2)
    heads = key_heads * d.integer(1, 2)
    rows, columns = (70, 128) if d.large else (d.size(1, 33), d.size(1, 33))
    # No two tokens share a slot, since the oracle would not round the state between them.
    slots = d.maybe(torch.tensor(d.rng.sample(range(tokens + 3), tokens), dtype=torch.int32))
    accepted = torch.tensor([d.integer(min(n, 1), n) for n in lengths])
    is_pool = d.name.startswith("Recurrent")
    state = d.tensor([tokens + 3 if is_pool else len(lengths), heads, rows, columns])
    return d.named(
        query=d.tensor([tokens, key_heads, columns]),
        key=d.tensor([tokens, key_heads, columns], -(columns**-0.5), columns**-0.5),
        value=d.tensor([tokens, heads, rows]),
        beta=d.maybe(d.tensor([tokens, heads], 0, 1)),
        g=d.maybe(d.tensor([tokens, heads], -1, 0, torch.float32)),
        state=state,
        initialState=d.maybe(state),
        lengths=torch.tensor(lengths, dtype=torch.int32) if is_packed else None,
        stateIndices=slots,
        accepted=None if slots is None else d.maybe(accepted),
        scale=d.choice(1.0, 0.25),
    )


def _final_dtypes(a: Arguments) -> Any:
    return a.value.dtype, (a.value if a.initialState is None else a.initialState).dtype


row("RecurrentGatedDeltaRule", dtypes=lambda a: (a.state.dtype, a.value.dtype))
row("ChunkGatedDeltaRule", dtypes=_final_dtypes)
_TWO = *[ones(2, 1, 4)] * 3, None, ones(1, 1, 4, 4)
_RULES, _RECURRENT = "RecurrentGatedDeltaRule ChunkGatedDeltaRule", "RecurrentGatedDeltaRule"
_FIRST = torch.tensor([0, 0])
refuse(_RULES, "lengths: expected from 0 to the 2 tokens", *_TWO, torch.tensor([3]))
refuse(_RECURRENT, "stateIndices: expected an index below 1", *_TWO, None, torch.tensor([0, 1]))
refuse(_RECURRENT, "accepted: expected from 1", *_TWO, None, _FIRST, accepted=torch.tensor([3]))
refuse(_RECURRENT, "gk: expected null", *_TWO, gk=ones(2, 1, 4))
