"""Attention as its mathematics, with the scores held whole. Tensors are [B, H, S, D]."""

import dataclasses

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_KEYS_PER_GROUP = 128


@dataclasses.dataclass
class Attention:
    query: Tensor
    key: Tensor
    value: Tensor
    scale: float
    bias: Tensor | float = 0
    hidden: Tensor | bool = False
    kept: Tensor | float = 1  # Dropout's factor for each weight.
    sink: Tensor | float = -torch.inf  # [H, 1, 1]: the score of a key whose value is 0.

    def _per_head(self, x: Tensor) -> Tensor:
        return x.repeat_interleave(self.query.shape[1] // max(x.shape[1], 1), 1)

    def _per_key_head(self, x: Tensor) -> Tensor:
        key_heads = self.key.shape[1]
        return torch.unflatten(x, 1, (key_heads, x.shape[1] // max(key_heads, 1))).sum(2)

    def scores(self) -> Tensor:
        scores = self.scale * self.query @ self._per_head(self.key).mT + self.bias
        return scores.masked_fill(torch.as_tensor(self.hidden), -torch.inf)

    def forward(self) -> tuple[Tensor, Tensor, Tensor]:
        """The result, and each query's highest score and total weight, in an axis of size 1."""
        scores = self.scores()
        scores = torch.cat([scores, scores.new_zeros(*scores.shape[:3], 1) + self.sink], -1)
        highest = scores.amax(-1, keepdim=True)
        weights = (scores - highest.nan_to_num(neginf=0)).exp()
        total = weights.sum(-1, keepdim=True)
        weights = weights[..., :-1] / total.where(total != 0, 1)
        return (weights * self.kept) @ self._per_head(self.value), highest, total

    def backward(
        self, dy: Tensor, out: Tensor, lse: Tensor, *, magnitudes: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The gradients of query, key, value and the scores, or the magnitudes of their terms."""
        weights = (self.scores() - lse).exp()
        operands = [self.query, self._per_head(self.key), self._per_head(self.value), dy, out]
        query, key, value, dy, out = map(torch.abs, operands) if magnitudes else operands
        mean = (dy * out).sum(-1, keepdim=True)
        dscores = weights * (dy @ value.mT * self.kept + (mean if magnitudes else -mean))
        return (
            self.scale * dscores @ key,
            self._per_key_head(self.scale * dscores.mT @ query),
            self._per_key_head((weights * self.kept).mT @ dy),
            dscores,
        )


def log_sum(highest: Tensor, total: Tensor) -> Tensor:
    """0 for a query that sees no key."""
    return (highest + total.log()).where(total != 0, 0)


def outside(queries: int, keys: int, before: int, after: int, *, from_end: bool = False) -> Tensor:
    """Which keys lie outside each query's window."""
    distance = torch.arange(keys) - torch.arange(queries)[:, None] - from_end * (keys - queries)
    return (distance < -before) | (distance > after)


def _philox(groups: int, seed: int, offset: int = 0) -> NDArray[np.uint32]:
    """Words of Philox 4x32-10: a group has the first words of 16 counters, then their second..."""
    counter = np.arange(groups * 16, dtype=np.uint64)
    low = 2**32 - 1
    words = [counter & low, counter >> 32, *(counter * 0 + (offset >> n & low) for n in (0, 32))]
    keys = [seed & low, seed >> 32 & low]
    for _ in range(10):
        a, b = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        words = [b >> 32 ^ words[1] ^ keys[0], b & low, a >> 32 ^ words[3] ^ keys[1], a & low]
        keys = [(keys[0] + 0x9E3779B9) & low, (keys[1] + 0xBB67AE85) & low]
    return np.stack([word.reshape(-1, 16) for word in words], 1).astype(np.uint32)


def drawn_dropout(shape: tuple[int, ...], chance: float, seed: int) -> Tensor:
    """The factors of [B, H, Sq, Skv] weights, from 16 bits each. A row takes whole groups."""
    rows, groups = int(np.prod(shape[:-1])), -(-shape[-1] // _KEYS_PER_GROUP)
    draws = _philox(rows * groups, seed).view("<u2")
    draws = draws.reshape(*shape[:-1], groups * _KEYS_PER_GROUP)[..., : shape[-1]]
    return dropout_factors(torch.from_numpy(draws >= int(chance * 2**16 + 0.5)), chance)


def mask_bits(count: int, chance: float, seed: int, offset: int) -> Tensor:
    """At least so many of DropoutGenMask's. Bit 32 w + b of each 512 is from word 16 b + w."""
    words = _philox(-(-count // 512) * 8, seed, offset).reshape(-1, 32, 16).transpose(0, 2, 1)
    return torch.from_numpy(words.flatten() >= min(int(chance * 2**32), 2**32 - 1))


def dropout_factors(kept: Tensor, chance: float) -> Tensor:
    return kept.double() * (1 / (1 - chance) if chance < 1 else 0)
