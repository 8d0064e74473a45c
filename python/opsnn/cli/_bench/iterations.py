"""A whole training iteration, which shows whether our threads get in the way of torch's."""

import copy
import math
import time

import torch
from torch import nn

from opsnn.cli._bench import torch_subjects
from opsnn.cli._bench.cases import ADAMW, IterationCase, Transformer
from opsnn.cli._bench.results import IterationResult, Progress
from opsnn.cli._errors import CommandError

ROUNDS = 5
_LOSS_TOLERANCE = 1e-3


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


class _Training:
    def __init__(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self._model = model
        self._optimizer = optimizer
        self.losses: list[float] = []
        self.seconds = self.seconds_outside_step = math.inf

    def iterate(self, tokens: torch.Tensor) -> None:
        start = time.perf_counter()
        self._optimizer.zero_grad()
        loss = self._model(tokens)
        loss.backward()
        nn.utils.clip_grad_norm_(self._model.parameters(), 1.0)
        before_step = time.perf_counter()
        self._optimizer.step()
        end = time.perf_counter()
        if self.losses:  # The first iteration follows no step, and creates the state.
            self.seconds = min(self.seconds, end - start)
            self.seconds_outside_step = min(self.seconds_outside_step, before_step - start)
        self.losses.append(loss.item())


def measure(case: IterationCase, progress: Progress) -> IterationResult:
    progress("building the model", 0)
    torch.manual_seed(0)
    original = _Gpt(case.model)
    model, twin = copy.deepcopy(original), copy.deepcopy(original)
    del original
    mode = next(torch_subjects.torch_modes(ADAMW))
    ours = _Training(model, torch_subjects.our_optimizer(ADAMW, model.parameters()))
    theirs = _Training(twin, torch_subjects.torch_optimizer(ADAMW, twin.parameters(), mode))
    for done in range(ROUNDS):
        progress("training", done / ROUNDS)
        # Few of the words, so that there is something to learn and a wrong step shows in the loss.
        batches = torch.randint(64, (case.iterations_per_turn, case.model.tokens + 1))
        for side in (ours, theirs):
            for tokens in batches:
                side.iterate(tokens)

    for count, (loss, expected) in enumerate(zip(ours.losses, theirs.losses, strict=True), 1):
        if not math.isclose(loss, expected, rel_tol=_LOSS_TOLERANCE):
            raise CommandError(
                f"{case.title}: the loss of iteration {count} is {loss:.6g}, "
                f"and {expected:.6g} with torch.optim"
            )
    return IterationResult(
        case,
        seconds=ours.seconds,
        seconds_outside_step=ours.seconds_outside_step,
        torch_mode=mode,
        torch_seconds=theirs.seconds,
        torch_seconds_outside_step=theirs.seconds_outside_step,
    )
