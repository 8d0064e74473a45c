"""The sizes, tensors and layouts that the samples of attention are drawn from."""

import dataclasses

import torch
from torch import Tensor

from opsnn._check.attention import outside
from opsnn._check.draw import Draw


@dataclasses.dataclass
class Sizes:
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


def draw_sizes(d: Draw) -> Sizes:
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
    return Sizes(batch, key_heads, key_heads * group, queries, keys, features, value_features)


def draw_operands(d: Draw, n: Sizes) -> list[Tensor]:
    return [
        d.tensor([n.batch, n.heads, n.queries, n.features]),
        d.tensor([n.batch, n.key_heads, n.keys, n.features]),
        d.tensor([n.batch, n.key_heads, n.keys, n.value_features]),
    ]


def broadcast_scores(d: Draw, n: Sizes) -> list[int]:
    shape = [
        size if d.chance(p) else 1 for size, p in zip(n.scores, (0.5, 0.4, 0.8, 0.9), strict=True)
    ]
    return shape[2:] if d.chance(0.2) else shape


def draw_hidden(d: Draw, shape: list[int]) -> Tensor:
    """A band, which may leave rows with no key at all, or scattered keys."""
    if d.chance(0.3):
        return d.tensor(shape, dtype=torch.bool)
    queries, keys = shape[-2:]
    after = d.integer(-2, keys)
    return outside(queries, keys, d.choice(40, 300, keys) - after, after).expand(shape).clone()


def laid_out(x: Tensor, layout: str) -> Tensor:
    """From [B, N, S, D]. The sequences of TND are its one batch entry."""
    if layout == "BNSD":
        return x
    x = x.transpose(1, 2)
    return {"BSND": x, "BSH": x.flatten(2), "SBH": x.flatten(2).transpose(0, 1), "TND": x[0]}[
        layout
    ]


def by_head(x: Tensor, layout: str, heads: int) -> Tensor:
    if layout in ("BSH", "SBH"):
        x = x.unflatten(2, (heads, x.shape[2] // heads))
    x = x.transpose(0, 1) if layout == "SBH" else x[None] if layout == "TND" else x
    return x if layout == "BNSD" else x.transpose(1, 2)
