"""Fused activations, masked softmax, sampling, boxes and layouts, each as its plain formula."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import Arguments, Scaled, gradient, ones, refuse, row


def _fast_gelu(x: Tensor) -> Tensor:
    return x * (1.702 * x).sigmoid()


# Rounding 1.702 * x moves the lower tail by as many ulps as that product is large.
@row("FastGelu", oracle=lambda a: _fast_gelu(a.x), scale=lambda a: _fast_gelu(a.x) * a.x)
@row("FastGeluBackward", oracle=lambda a: gradient(_fast_gelu, a.dy, a.x), scale=lambda a: a.dy)
def _activated(d: Draw) -> Sample:
    shape, reach = d.shape(), d.choice(1, 4, 12)
    return d.named(x=d.tensor(shape, -reach, reach), dy=d.tensor(shape))


def _geglu_backward(a: Arguments) -> Scaled:
    order, form = 1 if a.activateLeft else -1, ("tanh", "none")[a.approximate]
    gate, other = a.x.tensor_split(2, a.dim)[::order]
    of_gate = gradient(lambda x: F.gelu(x, approximate=form) * other, a.dy, gate)
    halves = [of_gate, a.dy * a.gelu], [a.dy * other, 0 * a.dy]
    return Scaled(*(torch.cat(each[::order], a.dim) for each in halves))


def _gelu_mul(a: Arguments) -> Scaled:
    gate, other = a.x.tensor_split(2, -1)
    return Scaled(F.gelu(gate, approximate=a.approximate) * other, gate / 2 * other)


def _clipped_swiglu(a: Arguments) -> Scaled:
    shape, dim = list(a.x.shape), a.dim % a.x.dim()
    x = a.x.reshape(math.prod(shape[:dim]), math.prod(shape[dim:]))
    gate, value = (x[:, ::2], x[:, 1::2]) if a.interleaved else x.tensor_split(2, 1)
    gate, value = gate.clamp(max=a.limit), value.clamp(-a.limit, a.limit)
    swish = gate * (a.alpha * gate).sigmoid()
    out, scale = swish * (value + a.bias), swish * (value.abs() + abs(a.bias))
    if a.groupIndex is not None:
        out[int(a.groupIndex.sum()) :] = 0
    shape[dim] //= 2
    return Scaled(out.reshape(shape), (scale * (1 + (a.alpha * gate).abs())).reshape(shape))


@row("GeGluV3Backward", oracle=_geglu_backward, ulps=4)
@row("GeluMul", oracle=_gelu_mul, ulps=4)
@row("ClippedSwiglu", oracle=_clipped_swiglu, ulps=4)
def _gated(d: Draw) -> Sample:
    shape, is_last = d.shape(1), d.name == "GeluMul"
    dim, dy, gelu = -1 if is_last else d.axis(len(shape)), d.tensor(shape), d.tensor(shape)
    shape[dim] *= 2
    return d.named(
        x=d.tensor(shape, -9, 9),
        dy=dy,
        gelu=gelu,
        dim=dim,
        approximate=d.choice("none", "tanh") if is_last else d.integer(0, 1),
        activateLeft=d.flag(),
        groupIndex=d.indices([d.integer(0, 3)], 4) if d.flag() else None,
        interleaved=d.flag(),
        **d.choice({}, {"alpha": 1.0, "limit": 2.5, "bias": -0.5}),
    )


refuse("FastGeluBackward", r"dy: expected shape \[3\]", ones(2), ones(3))
refuse("GeGluV3Backward", r"gelu: expected shape \[2\]", ones(2), ones(4), ones(4))
refuse("GeluMul", "x: expected a last axis of even size", ones(2, 3))
refuse("ClippedSwiglu", "groupIndex: expected values from 0", ones(2, 4), torch.tensor([1, -1]))


def _hidden(a: Arguments, scores: Tensor) -> Any:
    return torch.ones(scores.shape[-2:]).triu(1).bool() if a.fixedTriuMask else a.mask.bool()


def _masked_softmax(a: Arguments) -> Scaled:
    scores = a.scale * a.x
    out = scores.masked_fill(_hidden(a, a.x), -10000).softmax(-1)
    return Scaled(out, out * (1 + scores.abs() + (out * scores.abs()).sum(-1, keepdim=True)))


def _masked_softmax_backward(a: Arguments) -> Scaled:
    dx = a.scale * a.y * (a.dy - (a.dy * a.y).sum(-1, keepdim=True))
    scale = a.scale * a.y * (a.dy.abs() + (a.dy * a.y).abs().sum(-1, keepdim=True))
    return Scaled(dx.masked_fill(_hidden(a, a.y), 0), scale)


@row("ScaledMaskedSoftmax", oracle=_masked_softmax, ulps=8)
@row("ScaledMaskedSoftmaxBackward", oracle=_masked_softmax_backward, ulps=4)
def _scores(d: Draw) -> Sample:
    shape = d.shape(2)
    x, mask = d.tensor(shape, -4, 4), d.tensor(d.broadcast(shape), dtype=torch.bool)
    numbers = {"scale": d.choice(1.0, 0.125, -0.3), "fixedTriuMask": d.chance(0.3)}
    return d.named(x=x, y=x.softmax(-1), dy=d.tensor(shape), mask=mask, **numbers)


refuse("ScaledMaskedSoftmax", "mask: expected a shape that", ones(2, 3), ones(2, dtype=torch.bool))


def _top_k_top_p(a: Arguments) -> Any:
    if not a.logits.numel():
        return a.logits
    ordered, places = a.logits.sort(dim=1, stable=True)
    if a.k is not None:
        least = ordered.gather(1, (-a.k.long() % ordered.shape[1])[:, None])
        ordered = ordered.masked_fill(ordered < least, -math.inf)
    if a.p is not None:
        dropped = ordered.softmax(1).cumsum(1) <= 1 - a.p[:, None]
        dropped[:, -1] = False
        ordered = ordered.masked_fill(dropped, -math.inf)
    return ordered.scatter(1, places, ordered)


@row("ApplyTopKTopP", oracle=_top_k_top_p, ulps=0)
def _logits(d: Draw) -> Sample:
    """Each p lies midway between two cumulative probabilities, where no rounding decides."""
    rows, tokens = d.shape(2, 2)
    logits, k = d.tensor([rows, tokens], -6, 6), d.maybe(d.indices([rows], tokens + 1))
    if not logits.numel() or d.chance(0.3):
        return logits, None, k
    kept = _top_k_top_p(Arguments(d.op, (logits.double(), None, k)))
    shares = kept.softmax(1).sort(1).values
    middles = 1 - shares.cumsum(1) + shares / 2
    places = tokens - 1 - d.indices([rows, 1], min(tokens, 40), torch.int64)
    places = places.where(shares.gather(1, places) > 1e-5, tokens - 1)
    return logits, middles.gather(1, places)[:, 0].float(), k


row("ApplyTopKTopP", dtypes=lambda a: a.logits.dtype)
refuse("ApplyTopKTopP", "k: expected values from 0 to 3", ones(1, 3), None, torch.tensor([4]))
refuse("ApplyTopKTopP", "p: expected values from 0 to 1", ones(1, 3), 2 * ones(1))
refuse("ApplyTopKTopP", r"p: expected shape \[2\]", ones(2, 3), ones(3))


def _iou(a: Arguments) -> Tensor:
    eps, boxes, truths = float(torch.tensor(a.eps).float()), a.boxes[:, None], a.truths[None]
    sides = boxes[..., 2:].minimum(truths[..., 2:]) - boxes[..., :2].maximum(truths[..., :2])
    shared: Tensor = (sides + eps).clamp(min=0).prod(-1)
    own, true = ((each[..., 2:] - each[..., :2] + eps).prod(-1) for each in (boxes, truths))
    return shared.div(true if a.mode == "iof" else own + true - shared)


@row("Iou", oracle=_iou, scale=lambda a: 1, ulps=8)
def _boxes(d: Draw) -> Sample:
    def boxes(count: int) -> Tensor:
        corners = d.tensor([count, 2], 0, 8)
        return torch.cat([corners, corners + d.tensor([count, 2], 1, 8)], 1)

    return *map(boxes, d.shape(2, 2)), d.choice("iou", "iof"), d.choice(0.01, 0.0, 1.0)


refuse("Iou", r"truths: expected shape \[2, 4\]", ones(3, 4), ones(2, 5))
refuse("Iou", "aligned: expected false", ones(3, 4), ones(3, 4), aligned=True)


def _confused(a: Arguments) -> Any:
    if a.transposeFirst:
        return a.x.permute(a.perm).reshape(a.shape)
    return a.x.reshape(a.shape).permute(a.perm)


@row("NpuFormatCast", oracle=lambda a: a.x, native=True)
@row("ConfusionTranspose", oracle=_confused, native=True)
def _layouts(d: Draw) -> Sample:
    sizes, first = d.shape(), d.flag()
    cut, shuffled = d.integer(0, len(sizes)), d.rng.sample(sizes, len(sizes))
    shape = [math.prod(shuffled[:cut]), *shuffled[cut:]]
    rank = len(sizes if first else shape)
    x = d.tensor(sizes, 0, 99)
    return d.named(x=x, perm=d.axes(rank, rank)[:rank], shape=shape, transposeFirst=first)


refuse("ConfusionTranspose", "shape: expected one of 6 elements", ones(2, 3), [0], [5])
refuse("ConfusionTranspose", "perm: expected a length of 1", ones(2, 3), [0, 1], [6])
