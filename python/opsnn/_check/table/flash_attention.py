"""Every form of FlashAttentionScore and of its gradient."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from opsnn._check.attention import Attention, dropout_factors, log_sum, mask_bits, outside
from opsnn._check.attention_samples import (
    Sizes,
    broadcast_scores,
    by_head,
    draw_hidden,
    draw_sizes,
    laid_out,
)
from opsnn._check.draw import Draw, Sample
from opsnn._check.oracle import widened
from opsnn._check.rows import Arguments, Scaled, ones, refuse, row

_VERSIONS = ("", "V2", "V3", "V4", "V5")
_DENSE = [(f"FlashAttentionScore{v}", f"FlashAttentionScoreGrad{v}") for v in _VERSIONS[:4]]
_PACKED = [
    (f"FlashAttentionVarLenScore{v}", f"FlashAttentionUnpaddingScoreGrad{v}") for v in _VERSIONS
]
_FORWARDS, GRADIENTS = (" ".join(names) for names in zip(*_DENSE, *_PACKED, strict=True))

_ENDLESS = 2**40
_LAST_ROWS = 1024
# The values reach 2. The scores are a few times as large, and their errors are absolute.
_VALUES, _SCORES = 2, 4
# What a form without the parameter does.
_LACKING = dict.fromkeys(["queryRope", "keyRope", "sink", "queryStarts", "keyStarts"]) | {
    "pseType": 1,
    "softmaxLayout": None,
}


@dataclasses.dataclass
class _Sequence:
    """One of TND, or the whole batch of another layout."""

    entry: int
    queries: slice
    keys: slice
    is_last: bool = True
    is_first: bool = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.queries.stop - self.queries.start, self.keys.stop - self.keys.start


class _Call:
    """A call's tensors as [B, N, S, D], in which the features of a rope follow the others."""

    def __init__(self, a: Arguments) -> None:
        self.a = a
        self.options: dict[str, Any] = _LACKING | a.values
        self.is_packed = a.layout == "TND"
        self.query = by_head(a.query, a.layout, a.heads)
        self.features = self.query.shape[-1]
        key_heads = a.key.shape[-1] // self.features  # Of the layouts that join them.
        self.key, self.value = (by_head(x, a.layout, key_heads) for x in (a.key, a.value))
        if self.options["queryRope"] is not None:
            self.query = torch.cat([self.query, by_head(a.queryRope, a.layout, a.heads)], -1)
            self.key = torch.cat([self.key, by_head(a.keyRope, a.layout, key_heads)], -1)

        ends = [(self.query.shape[2], self.key.shape[2])]
        if self.is_packed:
            ends = list(zip(a.queryEnds, a.keyEnds, strict=True))
            while len(ends) > 1 and ends[-1] == (0, 0):
                ends.pop()
        self.sequences = [
            _Sequence(entry, slice(start[0], end[0]), slice(start[1], end[1]))
            for entry, (start, end) in enumerate(itertools.pairwise([(0, 0), *ends]))
        ]
        asking = [s.entry for s in self.sequences if s.shape[0]]
        for s in self.sequences:
            s.is_first, s.is_last = [s.entry] == asking[:1], [s.entry] == asking[-1:]

    def own(self, x: Tensor, s: _Sequence) -> Tensor:
        """What a sequence has of a tensor that broadcasts to [B, N, Sq, Skv]."""
        x = x[(None,) * (4 - x.dim())]
        return x[s.entry % len(x), None, :, : s.shape[0], : s.shape[1]] if self.is_packed else x

    def bias(self, pse: Tensor, s: _Sequence) -> Tensor:
        kind, (queries, keys) = self.options["pseType"], s.shape
        offsets = torch.arange(queries)[:, None] - torch.arange(keys)
        if kind >= 2:
            first = [(self.options[name] or [0])[0] for name in ("queryStarts", "keyStarts")]
            distances: Tensor = (offsets + first[0] - first[1]).abs().double()
            slopes = self.own(pse[..., None, None], s)
            return -slopes * (distances if kind == 2 else distances.sqrt())
        longest = max(each.shape[0] for each in self.sequences)
        if pse.shape[2:3] == (_LAST_ROWS,) and longest != _LAST_ROWS:
            pse = pse[:, :, -1, -1 - offsets.abs()]
        return self.own(pse, s) * float(self.a.scale if kind == 1 else 1)

    def hidden(self, s: _Sequence) -> Tensor | bool:
        a, mode = self.a, self.a.sparseMode
        if a.mask is None:
            return False
        is_band = mode in (0, 4) or (mode == 7 and s.is_last) or (mode == 8 and s.is_first)
        reach = (a.preTokens, a.nextTokens) if is_band else (_ENDLESS, _ENDLESS * (mode == 1))
        hidden = outside(*s.shape, *reach, from_end=mode > 2 and (is_band or mode != 8))
        if mode in (5, 6):
            prefixes = torch.tensor(a.prefix, dtype=torch.long).view(-1, 1, 1, 1)
            hidden = hidden & (torch.arange(s.shape[1]) >= self.own(prefixes, s))
        return hidden | self.own(a.mask, s).bool() if mode in (0, 1, 5) else hidden

    def parts(self) -> Iterator[tuple[_Sequence, Attention]]:
        a, chance = self.a, 1 - self.a.keepProb
        shapes = [torch.Size([*self.query.shape[:2], *s.shape]) for s in self.sequences]
        if chance and a.dropMask is None:
            bits = mask_bits(sum(shape.numel() for shape in shapes), chance, a.seed, a.offset)
        elif chance:
            bits = (a.dropMask[:, None] >> torch.arange(8) & 1).flatten()
        for s, shape in zip(self.sequences, shapes, strict=True):
            key, value = self.key[:, :, s.keys], self.value[:, :, s.keys]
            part = Attention(self.query[:, :, s.queries], key, value, a.scale)
            part.hidden = self.hidden(s)
            if a.pse is not None:
                part.bias = self.bias(a.pse, s)
            if self.options["sink"] is not None:
                part.sink = a.sink.reshape(-1, 1, 1)
            if chance:
                part.kept = dropout_factors(bits[: shape.numel()].view(shape), chance)
                bits = bits[shape.numel() :]
            yield s, part

    def statistics_of(self, x: Tensor, s: _Sequence) -> Tensor:
        """A sequence's part of a dense softmaxMax or softmaxSum, as a view [B, N, Sq, 8]."""
        if not self.is_packed:
            return x
        if self.options["softmaxLayout"] in (None, "", "default"):
            return x[s.queries].view(1, x.shape[1], s.shape[0], x.shape[2])
        return x[None, s.queries].transpose(1, 2)

    def largest_score(self) -> float:
        """Slopes make scores of any size, and an error in one is in proportion."""
        if self.a.pse is None or self.options["pseType"] < 2:
            return _SCORES
        biases = (self.bias(self.a.pse, s) for s in self.sequences)
        return max([_SCORES, *(float(b.amax(-1).abs().max()) for b in biases if b.numel())])


def _forward(a: Arguments) -> Scaled:
    call = _Call(a)
    out = torch.zeros(*call.query.shape[:3], call.value.shape[3], dtype=torch.float64)
    rows = call.query.shape[:3]
    total = out.new_zeros(*((rows[2], rows[1]) if call.is_packed else rows), 8)
    highest = total - torch.inf
    for s, part in call.parts():
        out[:, :, s.queries], *statistics = part.forward()
        for whole, own in zip((highest, total), statistics, strict=True):
            call.statistics_of(whole, s).copy_(own)
    growth = call.largest_score() / _SCORES
    scales = _SCORES * growth, total * growth, 0, _VALUES * growth
    return Scaled((highest, total, None, laid_out(out, a.layout)), scales)


def _gradients(a: Arguments, *, magnitudes: bool) -> list[Tensor | None]:
    call = _Call(a)
    sink = call.options["sink"]
    dy, out = (by_head(x, a.layout, a.heads) for x in (a.dy, a.out))
    lse = log_sum(a.softmaxMax, a.softmaxSum).contiguous()
    dquery, dkey, dvalue = map(torch.zeros_like, (call.query, call.key, call.value))
    dpse, dsink = (None if x is None else torch.zeros_like(x) for x in (a.pse, sink))
    for s, part in call.parts():
        given = dy[:, :, s.queries], out[:, :, s.queries], call.statistics_of(lse, s)[..., :1]
        dquery[:, :, s.queries], dkey[:, :, s.keys], dvalue[:, :, s.keys], dscores = part.backward(
            *given, magnitudes=magnitudes
        )
        if dpse is not None and dscores.numel():
            with torch.enable_grad():
                pse = a.pse.detach().requires_grad_()
                (own,) = torch.autograd.grad((call.bias(pse, s) * dscores).sum(), pse)
            dpse += own.abs() if magnitudes else own
        if dsink is not None:
            terms = -(part.sink - given[2]).exp() * given[0] * given[1]
            dsink += (terms.abs() if magnitudes else terms).sum((0, 2, 3)).view(dsink.shape)

    found = {"dvalue": laid_out(dvalue, a.layout), "dpse": dpse, "dsink": dsink}
    for name, x in (("dquery", dquery), ("dkey", dkey)):
        found[name] = laid_out(x[..., : call.features], a.layout)
        if call.options["queryRope"] is not None:
            found[f"{name}Rope"] = laid_out(x[..., call.features :], a.layout)
    growth = call.largest_score() / _SCORES if magnitudes else 1
    wanted = (found.get(param.name) for param in a.op.outputs)
    return [None if each is None else each * growth for each in wanted]


def _backward(a: Arguments) -> Scaled:
    return Scaled(_gradients(a, magnitudes=False), _gradients(a, magnitudes=True))


def _forward_dtypes(a: Arguments) -> list[torch.dtype]:
    return 2 * [torch.promote_types(a.query.dtype, torch.float32)] + 2 * [a.query.dtype]


def _backward_dtypes(a: Arguments) -> list[torch.dtype]:
    sources = (a.values[param.name[1:]] for param in a.op.outputs)
    return [(a.query if x is None else x).dtype for x in sources]


row(_FORWARDS, oracle=_forward, dtypes=_forward_dtypes)
row(GRADIENTS, oracle=_backward, dtypes=_backward_dtypes)


def _draw_ends(d: Draw, n: Sizes, square: bool) -> dict[str, Any]:
    """Changes the sizes into those of the scores. Some leave the last positions out."""
    n.batch, zeros = d.integer(1, 4), d.choice(0, 0, 0, 1, 2)
    ends = {}
    for name, total in (("queryEnds", n.queries), ("keyEnds", n.keys)):
        last = d.integer(min(total, 1), total) if zeros else total
        ends[name] = [*sorted(d.integer(0, last) for _ in range(n.batch - 1)), last]
    if square:
        ends["keyEnds"] = ends["queryEnds"]
    n.queries, n.keys = (max(b - a for a, b in itertools.pairwise([0, *e])) for e in ends.values())
    n.batch = n.batch if n.queries + n.keys else 1  # Zeros at the end do not count.
    return {name: each + zeros * [0] for name, each in ends.items()}


def _draw_sparsity(d: Draw, n: Sizes, modes: list[int]) -> dict[str, Any]:
    mode = d.choice(*modes)
    is_read = mode in (0, 1, 5)
    shape = broadcast_scores(d, n)
    if 7 in modes and d.flag():
        shape = [n.queries + 3, n.keys + 2]
    mask = draw_hidden(d, shape) if is_read else ones(16, 16).triu(1)
    options: dict[str, Any] = {"sparseMode": mode}
    if d.chance(0.85):
        options["mask"] = mask.to(d.choice(torch.bool, torch.uint8))
    if mode in (5, 6):
        options["prefix"] = [d.integer(0, n.keys) for _ in range(n.batch)]
    window = {"preTokens": d.integer(-2, n.keys), "nextTokens": d.integer(-2, n.keys // 2)}
    return options | window if d.chance(0.7) else options


def _draw_bias(d: Draw, n: Sizes, kind: int | None) -> dict[str, Any]:
    """`kind` is a pseType, or -1 for the last rows."""
    if kind is None:
        return {}
    if kind == -1:
        pse = d.tensor([d.choice(1, n.batch), n.heads, _LAST_ROWS, n.keys])
        mode = d.choice(0, 2, 3)
        mask = ones(n.keys, n.keys).triu(1).bool()
        return {"pse": pse, "sparseMode": mode, "mask": mask, "prefix": None}
    if kind < 2:
        return {"pse": d.tensor(broadcast_scores(d, n)), "pseType": kind}
    slopes = d.tensor(d.choice([n.heads], [n.batch, n.heads]), 0, 0.5, torch.float32)
    starts = {name: d.maybe([d.integer(0, 9)]) for name in ("queryStarts", "keyStarts")}
    return {"pse": slopes, "pseType": kind} | starts


@row(f"{_FORWARDS} {GRADIENTS}", ulps=32)
def _sample(d: Draw) -> Sample:
    names = {param.name for param in d.op.inputs}
    # The forms share their kernels, so only those with every option have large samples.
    d.large = d.large and "seed" in names
    n = draw_sizes(d)
    if "seed" not in names:
        n.keys, n.features, n.value_features = (
            min(x, 33) for x in (n.keys, n.features, n.value_features)
        )
    layouts = ["BSH", "SBH", "BSND", "BNSD"]
    if "queryEnds" in names:
        layouts = layouts * ("seed" in names) + ["TND"] * 3
    layout = d.choice(*layouts)
    kind = d.choice(None, 1, *[None, 0, 2, 3] * ("pseType" in names))
    if layout == "TND" and n.heads * n.queries <= 24 and d.chance(0.3):
        kind = -1
    square = kind in (-1, 2, 3)
    n.batch, n.keys = 1 if layout == "TND" else n.batch, n.queries if square else n.keys

    def tensor(heads: int, positions: int, features: int) -> Tensor:
        return laid_out(d.tensor([n.batch, heads, positions, features]), layout).contiguous()

    values: dict[str, Any] = {"heads": n.heads, "layout": layout}
    values["query"] = tensor(n.heads, n.queries, n.features)
    values["key"] = tensor(n.key_heads, n.keys, n.features)
    values["value"] = tensor(n.key_heads, n.keys, n.value_features)
    rope = d.size(1, 33) if "queryRope" in names and d.chance(0.4) else 0
    if rope:
        values["queryRope"] = tensor(n.heads, n.queries, rope)
        values["keyRope"] = tensor(n.key_heads, n.keys, rope)
    values["scale"] = d.number(0.2, 1) * (n.features + rope) ** -0.5
    values["sink"] = d.tensor([n.heads], -3, 3, torch.float32) if d.flag() else None
    values["softmaxLayout"] = d.choice("default", "same_as_input")
    if d.chance(0.4):
        values |= {"keepProb": d.choice(0.9, 0.5, 0.0), "seed": d.integer(0, 2**62), "offset": 12}
        if "seed" not in names or d.flag():
            weights = n.batch * n.heads * n.queries * n.keys
            values["dropMask"] = d.tensor([-(-weights // 8)], 0, 255, torch.uint8)
    if layout == "TND":
        values |= _draw_ends(d, n, square)
    values |= _draw_sparsity(d, n, [0, 0, *range(1, 9 if layout == "TND" else 7)])
    values |= _draw_bias(d, n, kind)
    if "dy" in names:
        saved = dict.fromkeys(("dy", "softmaxMax", "softmaxSum", "out"))
        wide = Arguments(d.op, widened(d.op, d.named(**values | saved)))
        highest, total, _, out = _forward(wide).results
        precise = torch.promote_types(d.dtype, torch.float32)
        values |= {"softmaxMax": highest.to(precise), "softmaxSum": total.to(precise)}
        values |= {"dy": d.tensor(out.shape), "out": out.to(d.dtype)}
    return d.named(**values)


_Q, _K, _MASK = ones(1, 6, 2, 8), ones(1, 2, 3, 8), ones(2, 3).bool()
_SCORE: dict[str, Any] = {"query": _Q, "key": _K, "value": _K, "heads": 6, "layout": "BNSD"}
_GRAD = _SCORE | {"dy": _Q, "out": _Q, "softmaxMax": _Q, "softmaxSum": _Q}
for _old, _v4, _given in zip(_DENSE[0], _DENSE[3], (_SCORE, _GRAD), strict=True):
    _both = f"{_old} {_v4}"
    refuse(_both, r"query: expected shape \[1, 3, 2, 8\]", **_given | {"heads": 3})
    refuse(_both, "paddingMask: expected null", **_given, paddingMask=ones(1))
    refuse(_both, "prefix: expected null, since sparseMode", **_given, prefix=[1])
    refuse(_both, "prefix: expected a length of 1", **_given, mask=_MASK, sparseMode=5)
    refuse(
        _both, "prefix: expected values of 0 to 3", **_given, mask=_MASK, sparseMode=6, prefix=[4]
    )
    refuse(_both, "sparseMode: expected .* not TND", **_given, sparseMode=7)
    refuse(_both, "pse: expected a shape that broadcasts", **_given, pse=ones(3, 2))
    refuse(_both, "mask: expected rank 2 or 4", **_given, mask=ones(6, 2, 3).bool())
    refuse(_both, "mask: expected a shape that broadcasts", **_given, mask=ones(4, 4).bool())
    _short = {"keepProb": 0.5, "dropMask": ones(4).byte()}
    refuse(_both, "dropMask: expected a bit for each of 36", **_given | _short)
    refuse(_old, "dropMask: expected a tensor", **_given, keepProb=0.5)
    refuse(_v4, r"sink: expected shape \[6\]", **_given, sink=ones(2))
    refuse(_v4, "queryRope: expected null, since keyRope", **_given, queryRope=_Q)
    refuse(_v4, r"keyRope: expected shape \[1, 2, 3, 8\]", **_given, queryRope=_Q, keyRope=_Q)
    refuse(_v4, "pse: expected as many queries as keys", **_given, pse=ones(6), pseType=2)
    refuse(_v4, "keyStarts: expected a length of 1", **_given, keyStarts=[0, 0])
    refuse(_v4, "queryDeqScale: expected null", **_given, queryDeqScale=ones(1))
    refuse(_v4, "queryEnds: expected null, since the layout", **_given, queryEnds=[2], keyEnds=[3])
    _packed = _given | {"query": ones(2, 6, 8), "key": ones(3, 2, 8), "value": ones(3, 2, 8)}
    _packed["layout"] = "TND"
    refuse(_v4, "queryEnds: expected ends that rise", **_packed)
    refuse(_v4, "queryEnds: expected ends that rise", **_packed, queryEnds=[3, 2], keyEnds=[1, 3])
    refuse(_v4, "keyEnds: expected a length of 1", **_packed, queryEnds=[2], keyEnds=[1, 3])
    refuse(_v4, "keyEnds: expected ends .* to 3", **_packed, queryEnds=[2], keyEnds=[4])
    refuse(_v4, "keyEnds: expected zeros for the same", **_packed, queryEnds=[1, 2], keyEnds=[3, 0])
    _packed |= {"queryEnds": [2], "keyEnds": [2]}
    refuse(_v4, r"pse: expected shape \[6\]", **_packed, pse=ones(5), pseType=3)
    refuse(_v4, "pse: expected all 2 rows", **_packed, pse=ones(1, 6, _LAST_ROWS, 2))
refuse(_DENSE[0][1], r"softmaxSum: expected shape \[1, 6, 2, 8\]", **_GRAD | {"softmaxSum": _K})
