"""The operators of `fused.py`, which the patterns make."""

from typing import Any

import torch

from opsnn._torch import fused
from opsnn._torch.calls import Recorder
from opsnn._torch.lowering import rule
from opsnn._torch.tensors import Tensor


@rule(fused.snapshot)
def _snapshot(g: Recorder, out: Tensor, x: Tensor) -> None:
    g.copy(out, x)


@rule(fused.keep_mask)
def _keep_mask(g: Recorder, out: Tensor, seed: Tensor, shape: list[Any], p: float) -> None:
    g("KeepMask", seed, shape, p, mask=out)


def _or_ones(g: Recorder, weight: Tensor | None, x: Tensor) -> Tensor:
    return weight or g.fill(g.temporary(x.shape[-1:], x.dtype), 1)


@rule(fused.rms_norm)
def _rms_norm(g: Recorder, out: list[Tensor], x: Tensor, weight: Tensor | None, eps: float) -> None:
    g("RmsNorm", x, _or_ones(g, weight, x), eps, out=out[0], rstd=out[1])


@rule(fused.rms_norm_backward)
def _rms_norm_backward(
    g: Recorder, out: list[Tensor], dy: Tensor, x: Tensor, weight: Tensor | None, rstd: Tensor
) -> None:
    g("RmsNormGrad", dy, x, rstd, _or_ones(g, weight, x), dx=out[0], dgamma=out[1])


@rule(fused.rotary)
def _rotary(g: Recorder, out: Tensor, x: Tensor, cos: Tensor, sin: Tensor) -> None:
    g("RotaryPositionEmbedding", x, cos, sin, out=out)


@rule(fused.rotary_backward)
def _rotary_backward(g: Recorder, out: Tensor, dy: Tensor, cos: Tensor, sin: Tensor) -> None:
    g("RotaryPositionEmbeddingGrad", dy, cos, sin, dx=out)


@rule(fused.cross_entropy)
def _cross_entropy(
    g: Recorder, out: list[Tensor], logits: Tensor, target: Tensor, *options: Any
) -> None:
    loss = out[0] if out[0].rank else out[0].unsqueeze(0)
    g("CrossEntropyLoss", logits, target, None, *options, loss=loss, logProb=out[1])


@rule(fused.cross_entropy_backward)
def _cross_entropy_backward(
    g: Recorder, out: Tensor, dy: Tensor, log_p: Tensor, target: Tensor, *options: Any
) -> None:
    g("CrossEntropyLossGrad", dy, log_p, target, None, None, None, *options, dx=out)


@rule(fused.linear_cross_entropy)
def _linear_cross_entropy(
    g: Recorder,
    out: list[Tensor],
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    target: Tensor,
    *options: Any,
) -> None:
    loss, dx, dweight, dbias = out
    rows, classes = x.shape[0], weight.shape[0]
    losses = g.temporary([rows], torch.float32)
    start = 0
    while start < rows:
        count = min(fused.LOGIT_ROWS, rows - start)
        block, labels = x.slice(0, start, count), target.slice(0, start, count)
        logits = g.temporary([count, classes], x.dtype)
        if bias is None:
            g("Mm", block, weight.permute([1, 0]), out=logits)
        else:
            g("Addmm", bias, block, weight.permute([1, 0]), out=logits)
        log_p = logits if x.dtype == torch.float32 else g.like(logits, torch.float32)
        part = losses.slice(0, start, count)
        g("CrossEntropyLoss", logits, labels, None, "none", *options, loss=part, logProb=log_p)
        # With no loss scale yet, float16 would lose the small probabilities.
        slope = logits if x.dtype == torch.bfloat16 else log_p
        if any(each.buffer.is_read for each in out[1:]):
            one = g.fill(g.temporary([1], torch.float32), 1)
            g("CrossEntropyLossGrad", one, log_p, labels, *[None] * 3, "sum", *options, dx=slope)
        if dx.buffer.is_read:
            g("Mm", slope, weight, out=dx.slice(0, start, count))
        if dweight.buffer.is_read and start:
            g("InplaceAddmm", dweight, slope.permute([1, 0]), block)
        elif dweight.buffer.is_read:
            g("Mm", slope.permute([1, 0]), block, out=dweight)
        if dbias.buffer.is_read:
            total = g("ReduceSum", slope, [0], out=g.like(dbias) if start else dbias)
            if start:
                g("InplaceAdd", dbias, total)
        start += fused.LOGIT_ROWS
    g("ReduceSum", losses, [0], out=loss)


@rule(fused.attention)
def _attention(g: Recorder, out: list[Tensor], *arguments: Any) -> None:
    g("Attention", *arguments, out=out[0], lse=out[1])


@rule(fused.attention_backward)
def _attention_backward(g: Recorder, out: list[Tensor], *arguments: Any) -> None:
    g("AttentionBackward", *arguments, dquery=out[0], dkey=out[1], dvalue=out[2])
