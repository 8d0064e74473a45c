"""Optimizers on torch tensors. Importing this needs torch."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from opsnn import optim
from opsnn.cli._bench.cases import Array, Rule, StepCase
from opsnn.cli._bench.subjects import Subject, weights_and_gradients
from opsnn.cli._errors import CommandError

_MODES: dict[str, dict[str, bool]] = {
    "fused": {"fused": True},
    "foreach": {"foreach": True},
    "loop": {"foreach": False},
}


def our_optimizer(rule: Rule, weights: Iterable[torch.Tensor]) -> torch.optim.Optimizer:
    made: torch.optim.Optimizer = getattr(optim, rule.torch_class)(weights, **rule.torch_options)
    return made


def torch_optimizer(
    rule: Rule, weights: Iterable[torch.Tensor], mode: str
) -> torch.optim.Optimizer:
    kind = getattr(torch.optim, rule.torch_class)
    made: torch.optim.Optimizer = kind(weights, **rule.torch_options, **_MODES[mode])
    return made


def torch_modes(rule: Rule) -> Iterator[str]:
    """The modes in which this version of torch runs the optimizer on a CPU."""
    for mode in _MODES:
        weight = torch.ones(1)
        weight.grad = torch.ones(1)
        try:
            torch_optimizer(rule, [weight], mode).step()
        except (TypeError, RuntimeError):
            continue
        yield mode


class OptimizerSubject(Subject):
    """torch.optim in one of its modes, or else opsnn.optim."""

    def __init__(self, case: StepCase, mode: str | None = None) -> None:
        super().__init__(case)
        self._weights = []
        for weight, gradient in weights_and_gradients(case):
            parameter = torch.nn.Parameter(self._copy(weight))
            parameter.grad = self._copy(gradient)
            self._weights.append(parameter)
        if mode is None:
            self.optimizer = our_optimizer(case.rule, self._weights)
        else:
            self.optimizer = torch_optimizer(case.rule, self._weights, mode)

    def _copy(self, array: Array) -> torch.Tensor:
        # Into torch's own memory, as in a real model: NumPy asks for huge pages and torch does not.
        tensor = torch.empty(array.shape, dtype=getattr(torch, self.case.dtype))
        self._view(tensor)[...] = array
        return tensor

    def _view(self, tensor: Any) -> Array:
        return np.asarray(tensor.detach().view(torch.uint8).numpy()).view(self.case.dtype)

    def _step(self) -> None:
        self.optimizer.step()
        report = getattr(self.optimizer, "last_step", None)
        if report and report.fallbacks:
            reason = report.fallbacks[0].reason
            raise CommandError(f"{self.case.title}: the step was left to torch: {reason}")

    def _rounding(self) -> float:
        # Rounding at random gives either neighbour, and not always the nearer.
        return super()._rounding() * (2 if self.case.dtype == "bfloat16" else 1)

    def streams(self) -> list[list[Array]]:
        states = [self.optimizer.state[weight] for weight in self._weights]
        return [
            [self._view(weight.grad) for weight in self._weights],
            [self._view(weight) for weight in self._weights],
            *([self._view(state[key]) for state in states] for key in self.case.rule.state),
        ]
