"""The steps of attention that are operators of their own: merging results, and a softmax."""

import itertools
from typing import Any

import torch
from torch import Tensor

from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import Arguments, Scaled, ones, refuse, row

_RING, _UPDATE = "RingAttentionUpdateV2", "AttentionUpdate"
_WINDOWS = "MaskedSoftmaxWithRelPosBias"


def _merged(outs: Tensor, lses: Tensor) -> tuple[Tensor, Tensor]:
    """The result and the magnitude of its terms. The parts lie along the first axis."""
    terms = lses.softmax(0).nan_to_num(0)[..., None] * outs
    return terms.sum(0), outs.abs().amax(0)


def _by_position(a: Arguments, x: Tensor) -> Tensor:
    """A statistic without its columns, with the axes of the results."""
    if a.layout == "SBH":
        return x.permute(2, 0, 1)
    if a.softmaxLayout == "TND":
        return x
    ends = list(itertools.accumulate([0, *a.queryEnds.tolist(), len(x)], max))
    heads = x.shape[1]
    return torch.cat([x[i:j].reshape(heads, j - i).T for i, j in itertools.pairwise(ends)])


def _ring(a: Arguments) -> Scaled:
    highests = torch.stack([a.prevMax, a.curMax])[..., 0]
    totals = torch.stack([a.prevSum, a.curSum])[..., 0]
    highest = highests.amax(0)
    total = (totals * (highests - highest.nan_to_num(neginf=0)).exp()).sum(0)
    lses = torch.stack([_by_position(a, x) for x in highests + totals.log()])
    features = a.prevOut.shape[2] // (lses.shape[3] if a.layout == "SBH" else 1)
    outs = torch.stack([a.prevOut, a.curOut]).view(*lses.shape, features)
    out, scale = (x.view(a.prevOut.shape) for x in _merged(outs, lses))
    statistics = (x[..., None].expand(a.prevMax.shape) for x in (highest, total))
    return Scaled((out, *statistics), (scale, 0, 0))


def _statistics(d: Draw, shape: list[int]) -> tuple[Tensor, Tensor]:
    """Some queries have seen no key."""
    unseen = d.tensor(shape, 0, 1, torch.float32) < d.choice(0, 0.3)
    highest = d.tensor(shape, -4, 4, torch.float32).masked_fill(unseen, -torch.inf)
    return highest, d.tensor(shape, 1, 9, torch.float32).masked_fill(unseen, 0)


@row(_RING, oracle=_ring, ulps=8, dtypes=lambda a: (a.prevOut.dtype, torch.float32, torch.float32))
def _ring_sample(d: Draw) -> Sample:
    batch, heads, features = d.integer(1, 2), d.choice(1, 2, 3, 8, 19), d.size(1, 65)
    positions = 2000 // heads if d.large else d.choice(0, *[d.size(1, 65)] * 9)
    values: dict[str, Any] = {"layout": d.choice("SBH", "TND", "TND")}
    values["softmaxLayout"] = d.choice("SBH", "TND")
    shape, rows = [positions, batch, heads * features], [batch, heads, positions]
    if values["layout"] == "TND":
        shape, rows = [positions, heads, features], [positions, heads]
        ends = sorted(d.integer(0, positions) for _ in range(d.integer(0, 3)))
        values["queryEnds"] = torch.tensor([*[0] * d.flag(), *ends, positions])
    for part in ("prev", "cur"):
        values[f"{part}Out"] = d.tensor(shape)
        repeated = (x[..., None].repeat_interleave(8, -1) for x in _statistics(d, rows))
        values[f"{part}Max"], values[f"{part}Sum"] = repeated
    return d.named(**values)


def _update(a: Arguments) -> Scaled:
    lses = torch.stack([lse.reshape(len(a.outs[0])) for lse in a.lses])
    out, scale = _merged(torch.stack(a.outs), lses)
    return Scaled((out, lses.logsumexp(0)), (scale, 1))


@row(_UPDATE, oracle=_update, ulps=8, dtypes=lambda a: (a.outs[0].dtype, torch.float32))
def _update_sample(d: Draw) -> Sample:
    shape, parts = d.shape(2, 2), d.integer(1, 2 if d.large else 5)
    shape[1] = min(shape[1], 512)
    lses = [_statistics(d, shape[:1])[0] for _ in range(parts)]
    return lses, [d.tensor(shape) for _ in range(parts)], d.integer(0, 1)


def _windows(a: Arguments) -> Tensor:
    scores: Tensor = a.scale * a.x + a.bias + (0 if a.mask is None else a.mask)
    return scores.softmax(-1)


@row(_WINDOWS, oracle=_windows, ulps=32, dtypes=lambda a: a.x.dtype)
def _windows_sample(d: Draw) -> Sample:
    shape = d.shape(2, 5)
    mask = d.tensor([size if d.chance(0.7) else 1 for size in shape])
    return d.tensor(shape), d.maybe(mask), d.tensor(d.broadcast(shape)), d.number(-1, 1)


_OUT, _ROWS = ones(5, 2, 4), ones(5, 2, 8)
_PACKED = _OUT, _ROWS, _ROWS, _OUT, _ROWS, _ROWS
refuse(_RING, r"prevMax: expected shape \[2, 2, 5, 8\]", *_PACKED)
refuse(_RING, "queryEnds: expected a tensor", *_PACKED, None, "TND")
refuse(_RING, "queryEnds: expected ends that rise", *_PACKED, torch.tensor([3, 2, 5]), "TND")
refuse(_RING, "queryEnds: expected ends .* to 5", *_PACKED, torch.tensor([6]), "TND")
refuse(_RING, r"curOut: expected shape \[5, 2, 4\]", *_PACKED, None, "TND", "TND", curOut=_ROWS)
refuse(_UPDATE, "lses: expected a length of 2", [ones(3)], [ones(3, 4)] * 2)
refuse(_UPDATE, r"lses\[1\]: expected shape \[3\]", [ones(3), ones(4)], [ones(3, 4)] * 2)
refuse(_UPDATE, r"outs\[1\]: expected shape \[3, 4\]", [ones(3)] * 2, [ones(3, 4), ones(3, 5)])
refuse(_WINDOWS, "mask: expected rank 5", ones(1, 2, 2, 3, 3), ones(2, 3, 3), ones(3, 3))
refuse(_WINDOWS, "bias: expected a shape that broadcasts", ones(2, 3, 3), None, ones(4))
