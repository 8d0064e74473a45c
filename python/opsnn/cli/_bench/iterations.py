"""A whole training iteration, which shows whether our threads get in the way of torch's."""

import copy
import functools
import math
import time
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from opsnn import optim
from opsnn.cli._bench import step_peers
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.steps import Transformer
from opsnn.cli._errors import CommandError


class _Gpt(nn.Module):
    def __init__(self, size: Transformer) -> None:
        super().__init__()
        self.words = nn.Parameter(0.02 * torch.randn(size.vocabulary, size.width))
        self.positions = nn.Parameter(0.02 * torch.randn(size.positions, size.width))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                size.width, size.width // 64, 4 * size.width, 0.0, "gelu", norm_first=True
            )
            for _ in range(size.layers)
        )
        self.norm = nn.LayerNorm(size.width)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """The loss of predicting each token from those before it."""
        length = len(tokens) - 1
        mask = nn.Transformer.generate_square_subsequent_mask(length)
        hidden = nn.functional.embedding(tokens[:-1], self.words) + self.positions[:length]
        for block in self.blocks:
            hidden = block(hidden, mask, is_causal=True)
        logits = nn.functional.linear(self.norm(hidden), self.words)
        return nn.functional.cross_entropy(logits, tokens[1:])


def compare_losses(
    title: str, ours: Sequence[float], theirs: Sequence[float], within: float
) -> None:
    """As far as both sides have come."""
    for count, (loss, expected) in enumerate(zip(ours, theirs, strict=False), 1):
        if not math.isclose(loss, expected, rel_tol=within):
            raise CommandError(
                f"{title}: the loss of iteration {count} is {loss:.6g}, "
                f"and {expected:.6g} with torch.optim"
            )


def race(title: str, size: Transformer, calls: int) -> Race:
    original, details = _Gpt(size), dict[str, float]()

    def side(kind: Any, key: str, **options: bool) -> tuple[Any, list[float]]:
        model, random = copy.deepcopy(original), torch.Generator().manual_seed(0)
        losses: list[float] = []
        optimizer = kind(model.parameters(), **options)

        def iterate() -> None:
            start = time.perf_counter()
            optimizer.zero_grad()
            # Few of the words, so that there is something to learn and a wrong step shows.
            loss = model(torch.randint(64, [size.tokens + 1], generator=random))
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            if losses:  # The first iteration follows no step.
                details[key] = min(details.get(key, math.inf), time.perf_counter() - start)
            optimizer.step()
            losses.append(loss.item())

        return iterate, losses

    mode, options = next(step_peers.modes(torch.optim.AdamW))
    ours, our_losses = side(optim.AdamW, "seconds_outside_step")
    peer, losses = side(torch.optim.AdamW, "torch_seconds_outside_step", **options)
    check = functools.partial(compare_losses, title, our_losses, losses, 1e-3)
    return Race(ours, {mode: peer}, check=check, rounds=3, calls=calls, details=details)
