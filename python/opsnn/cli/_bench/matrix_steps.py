"""The steps of Muon and Adafactor, their peers and their check. Importing this needs torch."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

from opsnn import optim
from opsnn.cli._bench import memory, step_peers, steps
from opsnn.cli._bench.cases import Race, Work
from opsnn.cli._errors import CommandError

_MOST_CHECKED = 1 << 21  # Elements of a tensor. No sample would do, and float64 is slow.
_TOLERANCE = 1e-3  # Of the largest change in a tensor.


def step_without_bfloat16(optimizer: torch.optim.Optimizer) -> None:
    """Torch's Muon then iterates in the dtype of the weights."""
    with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
        optimizer.step()


def _parameters(case: steps.Step) -> list[Any]:
    return [p for p in step_peers.parameters(case) if p.dim() == 2 or case.optimizer != "Muon"]


def _has_fast_bfloat16() -> bool:
    with contextlib.suppress(AttributeError, RuntimeError):
        return bool(torch.cpu._is_avx512_bf16_supported())
    return False


def _peers(case: steps.Step) -> Iterator[tuple[str, Work]]:
    if case.optimizer != "Muon":
        yield from step_peers.peers(case)
        return
    widened = torch.optim.Muon(_parameters(case))
    yield "torch's code in fp32", functools.partial(step_without_bfloat16, widened)
    # Without such instructions, one step on `gpt` would take many minutes.
    if _has_fast_bfloat16() or case.workload != "gpt":
        yield "torch.optim, bf16", torch.optim.Muon(_parameters(case)).step


class Stepper:
    def __init__(self, case: steps.Step) -> None:
        self._case = case
        self.weights = _parameters(case)
        self.optimizer = getattr(optim, case.optimizer)(self.weights, **case.options)

    def step(self) -> None:
        self.optimizer.step()
        for fallback in self.optimizer.last_step.fallbacks:
            raise CommandError(f"{self._case.title}: the step was left to torch: {fallback.reason}")

    def checked_step(self) -> None:
        """Compares a weight of each shape with torch's own step in float64."""
        chosen = {w.shape: w for w in self.weights if w.numel() <= _MOST_CHECKED}.values()
        twins = [weight.detach().double() for weight in chosen]
        before = [twin.clone() for twin in twins]
        options = dict(self._case.options)
        if self._case.optimizer == "Adafactor":
            options["eps"] = (torch.finfo(torch.float32).eps, 1e-3)  # As for our weights.
        reference = step_peers.reference_class(self._case)(twins, **options)
        for weight, twin in zip(chosen, twins, strict=True):
            twin.grad = weight.grad.double()
            state = self.optimizer.state[weight].items()
            reference.state[twin] = {
                key: value.to(torch.float64, copy=True) for key, value in state
            }
        self.step()
        step_without_bfloat16(reference)
        for weight, old, want in zip(chosen, before, twins, strict=True):
            what = f"{self._case.title}: wrong weight in shape {[*weight.shape]}"
            floor = _TOLERANCE * (want - old).abs().max()
            steps.verify(what, old, want, weight.detach().double(), 0, floor)


def race(case: steps.Step) -> Race:
    if not hasattr(torch.optim, case.optimizer):
        raise CommandError(f"{case.title} needs a PyTorch that has {case.optimizer}")
    ours = Stepper(case)
    if case.optimizer == "Muon":
        return Race(ours.step, _peers(case), check=ours.checked_step, rounds=1)
    # The least that any step could move. Ours reads a tensor that the cache cannot hold again.
    traffic = [memory.bare_loop([[weight.grad for weight in ours.weights]], [ours.weights])]
    return Race(
        ours.step, _peers(case), traffic, check=ours.checked_step, rounds=5, watch_memory=True
    )
