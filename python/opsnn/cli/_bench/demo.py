"""The demo's training step, beside the same model in eager PyTorch with fused AdamW."""

import functools
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn.cli._bench import native
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.iterations import compare_losses
from opsnn.cli._bench.steps import Transformer
from opsnn.cli._errors import CommandError

_SIZE = Transformer(layers=3, width=128, vocabulary=256, positions=64, tokens=64)
_BATCH, _HEADS, _LR = 16, 4, 1e-3


def _loss(parameters: list[Tensor], inputs: Tensor, targets: Tensor) -> Tensor:
    take = iter(parameters).__next__

    def linear(x: Tensor) -> Tensor:
        return F.linear(x, take().T, take())

    def norm(x: Tensor) -> Tensor:
        return F.layer_norm(x, [_SIZE.width], take(), take())

    x = F.embedding(inputs, take()) + take()
    for _ in range(_SIZE.layers):
        parts = linear(norm(x)).split(_SIZE.width, -1)
        q, k, v = (part.view(*inputs.shape, _HEADS, -1).transpose(1, 2) for part in parts)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + linear(mixed.transpose(1, 2).flatten(2))
        x = x + linear(F.gelu(linear(norm(x)), approximate="tanh"))
    return F.cross_entropy(linear(norm(x)).flatten(0, 1), targets.flatten())


def race() -> Race:
    """Both start from the same weights and see the same batches."""
    demo = native.Workload("demo_step", "Demo")
    shapes = [*_SIZE.shapes(), (_SIZE.width, _SIZE.vocabulary), (_SIZE.vocabulary,)]
    sizes = [*map(math.prod, shapes)]

    def read(gradients: bool) -> Tensor:
        whole = torch.empty(sum(sizes))
        demo("Read", gradients, whole.data_ptr(), len(whole))
        return whole

    weights = zip(read(gradients=False).split(sizes), shapes, strict=True)
    parameters = [flat.view(shape).clone().requires_grad_() for flat, shape in weights]
    optimizer = torch.optim.AdamW(parameters, _LR, (0.9, 0.99), weight_decay=0.1, fused=True)
    text = torch.tensor([*Path(__file__).read_bytes()])
    places = torch.randint(len(text) - _SIZE.tokens, (64, _BATCH, 1)) + torch.arange(_SIZE.tokens)
    batches = [(text[each], text[each + 1]) for each in places]
    our_losses, losses, details = list[float](), list[float](), dict[str, float]()

    def ours() -> None:
        batch = (tensor.data_ptr() for tensor in batches[len(our_losses) % len(batches)])
        loss, details["workspace_bytes"] = demo("Step", *batch, _LR, results=2)
        our_losses.append(loss)

    def peer() -> None:
        optimizer.zero_grad()
        loss = _loss(parameters, *batches[len(losses) % len(batches)])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()
        losses.append(loss.item())

    ours()
    peer()
    wanted = torch.cat([p.grad.flatten() for p in parameters if p.grad is not None])
    if not torch.allclose(read(gradients=True), wanted, rtol=1e-4, atol=1e-7):
        raise CommandError("the demo's first gradients differ from PyTorch's")
    check = functools.partial(compare_losses, "the demo", our_losses, losses, 1e-4)
    return Race(ours, {"eager, fused AdamW": peer}, check=check, rounds=36, details=details)
