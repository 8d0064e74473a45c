"""Attention for inference: lengths, pages, lists, prefixes, ropes, sinks and int8 caches."""

import itertools
import math
from typing import Any

import torch
from torch import Tensor

from opsnn._check.attention import Attention, outside
from opsnn._check.draw import Draw, Sample
from opsnn._check.oracle import mapped
from opsnn._check.rows import Arguments, Scaled, ones, refuse, row

_PROMPT, _INCRE = "PromptFlashAttentionV3", "IncreFlashAttentionV4"
_FUSED = " ".join(f"FusedInferAttentionScoreV{version}" for version in (3, 4, 5))
_ENDLESS = 2**40
# The values reach 2. The scores are a few times as large, and their errors are absolute.
_VALUES, _SCORES = 2, 4


def _by_head(x: Tensor, axes: str, heads: int) -> Tensor:
    """As [B, N, S, D]. Packed sequences are one entry, and C is chunks of features."""
    if "H" in axes:
        x, axes = x.unflatten(-1, (heads, x.shape[-1] // heads)), axes.replace("H", "ND")
    if "B" not in axes:
        x, axes = x[None], "B" + axes.replace("T", "S")
    return torch.einsum(f"{axes}->BNS{'C' * ('C' in axes)}D", x).flatten(3)


def _laid_out(x: Tensor, axes: str, chunk: int = 1) -> Tensor:
    if "C" in axes:
        return torch.unflatten(x, 3, (-1, chunk)).transpose(2, 3)
    order = axes.replace("H", "ND").replace("T", "S")
    x = torch.einsum(f"BNSD->{order}", x) if "B" in axes else torch.einsum(f"NSD->{order}", x[0])
    return x.flatten(2) if "H" in axes else x


class _Call:
    """Takes a call apart into its sequences."""

    def __init__(self, a: Arguments) -> None:
        self.a, self.get = a, a.values.get
        self.axes = a.layout.split("_")[0]
        self.packed, self.table = "T" in self.axes, self.get("blockTable")
        self.key_heads = a.kvHeads or a.heads
        self.query = _by_head(a.q, self.axes, a.heads)
        self.batch = len(self.get("qLens") or [0]) if self.packed else len(self.query)
        self.single = self.query.shape[2] == 1 and not self.packed
        self.decodes = self.single and a.op.name != _PROMPT

    def span(self, lengths: Any, entry: int, rows: int, *, ends: bool) -> slice:
        if not lengths:
            return slice(0, rows)
        return slice([0, *lengths][entry] if ends else 0, lengths[entry % len(lengths)])

    def unpaged(self, x: Tensor, entry: int) -> Tensor:
        """[pages, N, blockSize, D] as one sequence."""
        length = self.span(self.a.kvLens, entry, 0, ends=False).stop
        pages = self.a.blockTable[entry, : -(-length // max(x.shape[2], 1))]
        return x[pages.long()].transpose(0, 1).flatten(1, 2)[None, :, :length]

    def cached(self, name: str, entry: int) -> Tensor:
        tensors = self.a.values[name]
        tensors = [tensors] if torch.is_tensor(tensors) else tensors
        x = tensors[entry % len(tensors)]
        if self.table is not None:
            axes = {3: "BSH", 4: "BNSD", 5: "BNCSD"}[x.dim()]
            axes = "BSND" if axes == "BNSD" and x.shape[1] != self.key_heads else axes
            x = self.unpaged(_by_head(x, axes, self.key_heads), entry)
        else:
            x = _by_head(x, self.axes, self.key_heads)[entry % len(x) * ("B" in self.axes), None]
            x = x[:, :, self.span(self.a.kvLens, entry, x.shape[2], ends=self.packed)]
        if (prefix := self.get(f"{name}Prefix")) is not None:
            prefix = _by_head(prefix, self.axes, self.key_heads)
            x = torch.cat([prefix[:, :, : (self.a.prefixLen or [None])[0]], x], 2)
        return x if x.is_floating_point() else self.decoded(x, name, entry)

    def decoded(self, codes: Tensor, name: str, entry: int) -> Tensor:
        scale: Any = self.get(f"{name}AntiScale")
        offset = self.get(f"{name}AntiOffset")
        mode = self.get(f"{name}AntiMode", 0)
        if scale is None:
            joint = self.a.antiScale, self.a.antiOffset
            scale, offset = (None if x is None else x["kv".index(name)] for x in joint)
            mode = self.get("antiMode", 0)

        def spread(x: Tensor) -> Tensor:
            if mode in (0, 2):
                if mode == 0 and x.numel() == self.key_heads * codes.shape[3]:
                    return x.reshape(self.key_heads, 1, codes.shape[3])
                return x.reshape(-1, 1, x.shape[-1] if x.dim() and mode == 0 else 1)
            x = x[(None,) * 3] if mode in (3, 5) else x[(None,) * 2].unsqueeze(-2)
            x = x.reshape(x.shape[-3:])[..., None]
            if mode < 4:
                return x[entry % len(x), :, : codes.shape[2]]
            cache = self.a.values[name][0]
            by_place = cache.dim() == 3 or (cache.dim() == 4 and cache.shape[1] != self.key_heads)
            places = cache.shape[1 if by_place else -2]
            return self.unpaged(x[:, :, :places].expand(len(cache), -1, places, 1), entry)

        return (codes.double() + (0 if offset is None else spread(offset))) * spread(scale)

    def corner(self, x: Tensor, entry: int, queries: int, keys: int) -> Tensor:
        x = x[:, None] if x.dim() == 2 and self.single else x
        x = x[:, None] if x.dim() == 3 else x[(None,) * (4 - x.dim())]
        return x[entry % len(x), None, :, :queries, :keys]

    def hidden(self, entry: int, queries: int, keys: int) -> Tensor:
        mode, mask = self.get("sparseMode", 1), self.a.mask
        if self.decodes and self.get("qRope") is None:
            square = mask is not None and mask.dim() > 1 and mask.shape[-2] == mask.shape[-1] > 1
            mode, mask = 1, None if mode > 1 and square else mask
        reach = _ENDLESS, 0 if mode in (2, 3) else _ENDLESS
        if mode == 4 or (mode == 0 and mask is not None):
            reach = self.a.preTokens, self.a.nextTokens
        hidden = outside(queries, keys, *reach, from_end=mode > 2)
        if mask is None or mode > 1:
            return hidden
        return hidden | self.corner(mask, entry, queries, keys).bool()

    def results(self) -> tuple[Tensor, Tensor]:
        a, sinks = self.a, self.get("sinks")
        sinks = torch.tensor(-math.inf) if sinks is None else sinks.reshape(-1, 1, 1)
        out = torch.zeros(*self.query.shape[:3], self.cached("v", 0).shape[3])
        lse = sinks.expand(*self.query.shape[:3], 1).clone()
        for entry in range(self.batch):
            lengths = None if self.decodes else self.get("qLens")
            rows = self.span(lengths, entry, self.query.shape[2], ends=self.packed)
            place = slice(None) if self.packed else slice(entry, entry + 1), slice(None), rows
            query, key = self.query[place], self.cached("k", entry)
            if self.get("qRope") is not None:
                query = torch.cat([query, _by_head(a.qRope, self.axes, a.heads)[place]], 3)
                key = torch.cat([key, self.cached("kRope", entry)], 3)
            sizes = entry, query.shape[2], key.shape[2]
            bias = 0 if a.bias is None else self.corner(a.bias, *sizes)
            part = Attention(
                query, key, self.cached("v", entry), a.scale, bias, self.hidden(*sizes)
            )
            values, highest, total = part.forward()
            own = highest + total.log()
            lse[place] = torch.logaddexp(own, sinks)
            out[place] = values * (own - lse[place]).exp().where(total != 0, 0)
        return _laid_out(out, a.layout.split("_")[-1]), _laid_out(
            lse, "TND" if self.packed else "BNSD"
        )


def _oracle(a: Arguments) -> Scaled:
    wide = mapped(lambda x: x.double() if x.is_floating_point() else x, [*a.values.values()])
    out, lse = _Call(Arguments(a.op, wide)).results()
    return Scaled((out, lse), (_VALUES, _SCORES)) if "wantLse" in a.values else Scaled(out, _VALUES)


def _ends(lengths: list[int]) -> list[int]:
    return list(itertools.accumulate(lengths))


class _Drawing:
    def __init__(self, d: Draw) -> None:
        self.d, self.names = d, {param.name for param in d.op.inputs}
        layout = d.choice(*d.op.param("layout").choices, *["TND"] * 4 * (d.name != _INCRE))
        self.axes = layout.split("_")[0]
        self.packed = "T" in self.axes
        self.batch = 1 if self.axes == "NSD" else d.integer(1, 3)
        self.key_heads = d.integer(1, 3)
        self.heads = self.key_heads * (53 if d.chance(0.05) else d.choice(1, 1, 2, 3, 4, 7))
        longest = 1 if d.name == _INCRE else d.choice(1, 2, 9, 60 if self.heads < 50 else 2)
        self.queries = [d.choice(1, longest, d.integer(0, longest)) for _ in range(self.batch)]
        most = 700 if d.large else d.choice(5, 40, 150)
        self.keys = [d.integer(most // 2 * d.large, most) for _ in range(self.batch)]
        self.query_rows = sum(self.queries) + d.flag() if self.packed else longest
        self.widths = [d.choice(d.size(1, 33), 16, 32, 48) for _ in range(2)]
        self.values: dict[str, Any] = {"layout": layout, "heads": self.heads}
        self.values["kvHeads"] = self.key_heads * (self.heads > self.key_heads)
        self.values["scale"] = d.number(0.2, 1) * self.widths[0] ** -0.5
        self.values["qLens"] = _ends(self.queries) if self.packed else d.maybe(self.queries)
        self.values["wantLse"] = d.flag()
        self.storage = d.choice("dense", "list", "pages", "pages") if d.name != _PROMPT else "dense"
        self.coded = d.name != _PROMPT and d.chance(0.3)
        self.prefix = 0

    def offers(self, name: str, chance: float) -> bool:
        return name in self.names and self.d.chance(chance)

    def rows(self, axes: str, *shape: int, coded: bool = False) -> Tensor:
        x = self.d.tensor(shape, -128, 127, torch.int8) if coded else self.d.tensor(shape)
        return _laid_out(x, axes, math.gcd(shape[3], self.d.choice(4, 16))).contiguous()

    def queries_of(self, width: int) -> Tensor:
        batch = 1 if self.packed else self.batch
        return self.rows(self.axes, batch, self.heads, self.query_rows, width)

    def cache(self) -> None:
        d, values, axes = self.d, self.values, self.axes
        values["kvLens"] = self.keys
        shapes = [(self.batch, max(self.keys) + d.flag())]
        if self.storage == "pages":
            places = d.choice(5, 16, 16, 128)
            listed = -(-max(self.keys) // places) + d.flag()
            shapes, axes = [(self.batch * listed + 1, places)], d.choice("BSH", "BSH", "BNSD")
            axes = d.choice(axes, axes, "BNCSD", "BSND")
            table = torch.tensor(d.rng.sample(range(shapes[0][0]), self.batch * listed))
            values["blockTable"] = table.view(self.batch, listed).int()
            values["blockSize"] = d.choice(0, places)
        elif self.packed:
            shapes, values["kvLens"] = [(1, sum(self.keys) + d.flag())], _ends(self.keys)
        elif self.storage == "list":
            shapes, values["kvLens"] = [(1, keys) for keys in self.keys], d.maybe(self.keys)
        self.pages = shapes[0]

        def tensors(width: int, coded: bool) -> list[Tensor]:
            return [self.rows(axes, b, self.key_heads, s, width, coded=coded) for b, s in shapes]

        for name, width in zip("kv", self.widths, strict=True):
            each = tensors(width, self.coded)
            values[name] = each[0] if d.name == _PROMPT else each
        if len(shapes) == 1 and self.offers("kRope", 0.25):
            width = d.choice(4, 16)
            values |= {"qRope": self.queries_of(width), "kRope": tensors(width, False)[0]}
        elif self.storage != "pages" and not self.packed and self.offers("kPrefix", 0.5):
            self.prefix = d.size(1, 70)
            for name, width in zip(("kPrefix", "vPrefix"), self.widths, strict=True):
                shape = 1, self.key_heads, self.prefix, width
                values[name] = self.rows(axes, *shape, coded=self.coded)
            values["prefixLen"] = d.maybe([d.integer(0, self.prefix)])

    def scales(self) -> None:
        d, heads, keys = self.d, self.key_heads, max(self.keys) + self.d.flag()
        joint = d.name == _INCRE or d.chance(0.3)
        modes = [0, 2] if self.prefix else range(6 if self.storage == "pages" else 4)
        modes = [mode for mode in modes if not joint or mode <= (d.name != _INCRE)]
        for name, width in (
            [("anti", self.widths[0])]
            if joint
            else zip(("kAnti", "vAnti"), self.widths, strict=True)
        ):
            channels = d.choice([1], [heads * width], [heads, width], [heads, 1, width])
            channels = [1] if joint and self.widths[1] != width else channels
            shapes = [channels, [self.batch, keys], [heads], [self.batch, heads, keys]]
            shapes += [list(self.pages), [self.pages[0], heads, self.pages[1]]]
            self.values[f"{name}Mode"] = mode = d.choice(*modes)
            shape = [2] * joint + shapes[mode]
            self.values[f"{name}Scale"] = d.tensor(shape, 0.004, 0.015)
            self.values[f"{name}Offset"] = d.maybe(d.tensor(shape, -4, 4))

    def scores(self) -> None:
        d, keys = self.d, max(self.keys) + self.prefix + self.d.integer(0, 3)
        queries = max(self.queries) if self.packed else self.query_rows

        def shape() -> list[int]:
            whole = [d.choice(1, self.batch), d.choice(1, 1, self.heads), queries, keys]
            pair = [whole[0], keys] if queries == 1 and not self.packed else whole[2:]
            return d.choice(whole, [whole[0], queries, keys], pair)

        mode = d.choice(0, 0, 1, 2, 3, 3, 4) if d.name != _INCRE else 0
        mask = d.tensor(shape(), dtype=torch.bool) if mode < 2 else ones(16, 16).triu(1)
        self.values |= {
            "sparseMode": mode,
            "mask": d.maybe(mask.to(d.choice(torch.bool, torch.int8))),
        }
        if d.chance(0.7):
            self.values |= {
                "preTokens": d.integer(-2, keys),
                "nextTokens": d.integer(-2, keys // 2),
            }
        if d.chance(0.3):
            self.values["bias"] = d.tensor(shape())
        if self.offers("sinks", 0.4):
            self.values["sinks"] = d.tensor([self.heads], -2, 4)


@row(f"{_PROMPT} {_INCRE} {_FUSED}", oracle=_oracle, ulps=32)
def _sample(d: Draw) -> Sample:
    drawing = _Drawing(d)
    drawing.cache()
    if drawing.coded:
        drawing.scales()
    drawing.scores()
    return d.named(q=drawing.queries_of(drawing.widths[0]), **drawing.values)


row(f"{_PROMPT} {_INCRE}", dtypes=lambda a: a.q.dtype)
row(_FUSED, dtypes=lambda a: (a.q.dtype, torch.float32))

_Q, _K = ones(2, 3, 6, 8), ones(2, 5, 2, 8)
_DENSE: dict[str, Any] = {"q": _Q, "k": [_K], "v": [_K], "heads": 6, "kvHeads": 2, "layout": "BSND"}
_CACHED = f"{_INCRE} {_FUSED}"
refuse(_PROMPT, "qLens: expected lengths from 0 to 3", **_DENSE | {"k": _K, "v": _K}, qLens=[1, 4])
refuse(_CACHED, "kvHeads: expected a divisor", **_DENSE | {"kvHeads": 4})
refuse(_CACHED, r"q: expected shape \[2, 3, 4, 8\]", **_DENSE | {"heads": 4})
refuse(_CACHED, r"v\[0\]: expected shape \[2, 5, 2, 8\]", **_DENSE | {"v": [_K[:, :4]]})
refuse(_CACHED, "k: expected a length of 1 or 2", **_DENSE | {"k": 3 * [_K[:1]]})
refuse(_CACHED, "kvLens: expected lengths from 0 to 5", **_DENSE, kvLens=[6])
refuse(_CACHED, "kvLens: expected lengths from 0 to 5", **_DENSE, kvLens=[1, -1])
refuse(_CACHED, r"mask: expected shape \[2, 6, 3, 5\]", **_DENSE, mask=ones(3, 4).bool())
refuse(_CACHED, r"bias: expected shape \[2, 6, 3, 5\]", **_DENSE, bias=ones(2, 2, 3, 5))
refuse(_CACHED, "quantScale2: expected null", **_DENSE, quantScale2=ones(1))
refuse(_CACHED, "kvPad: expected null", **_DENSE, kvPad=ones(1).long())
refuse(_CACHED, "k: expected floats", **_DENSE | {"k": [_K.char()]})
refuse(_CACHED, "antiScale: expected null, since k is not int8", **_DENSE, antiScale=ones(2))
_CODED = _DENSE | {"k": [_K.char()], "v": [_K.char()]}
refuse(_CACHED, r"antiScale: expected shape \[2, 2, 8\]", **_CODED, antiScale=ones(2, 5))
refuse(_FUSED, r"kAntiScale: expected shape \[2, 5\]", **_CODED, kAntiScale=ones(2, 4), kAntiMode=1)
refuse(_FUSED, "kAntiMode: expected 0 to 3", **_CODED, kAntiScale=ones(2, 5), kAntiMode=4)
refuse(_FUSED, "qRope: expected null, since kRope is", **_DENSE, qRope=_Q)
refuse(_FUSED, "prefixLen: expected", **_DENSE, kPrefix=_K[:1], vPrefix=_K[:1], prefixLen=[6])

_TABLE = torch.tensor([[1, 0], [0, 2]], dtype=torch.int32)
_PAGED = _DENSE | {"k": [ones(2, 4, 16)], "v": [ones(2, 4, 16)], "blockTable": _TABLE}
refuse(_CACHED, r"blockTable: .* below 2, given 2 at position \[1, 1\]", **_PAGED, kvLens=[8, 5])
refuse(_CACHED, "blockTable: .* given -1", **_PAGED | {"blockTable": -_TABLE}, kvLens=[1])
refuse(_CACHED, "blockTable: expected null, since kvLens is", **_PAGED)
refuse(_CACHED, "blockTable: expected shape", **_PAGED | {"blockTable": _TABLE[:1]}, kvLens=[1])
refuse(_CACHED, "kvLens: expected lengths from 0 to 8", **_PAGED, kvLens=[9, 1])
refuse(_CACHED, "blockSize: expected 0 or .* 4, given 8", **_PAGED, kvLens=[1], blockSize=8)

_PACKED = _DENSE | {"q": _Q[0], "k": [_K[0]], "v": [_K[0]], "layout": "TND"}
refuse(_FUSED, "qLens: expected ends that rise", **_PACKED, qLens=[2, 1], kvLens=[1, 2])
refuse(_FUSED, "kvLens: expected ends that rise from 0 to 5", **_PACKED, qLens=[3], kvLens=[6])
refuse(_FUSED, "kvLens: expected a length of 2", **_PACKED, qLens=[1, 3], kvLens=[5])
