"""A step of opsnn.optim, and the proof that it is right. Importing this needs torch."""

import math
from typing import Any

import torch
from torch import Tensor

from opsnn import optim
from opsnn.cli._bench import memory, step_peers, steps
from opsnn.cli._bench.cases import BareLoop, Race
from opsnn.cli._errors import CommandError

_OUR_OPTIONS = ("max_grad_norm", "master_weights", "rounding", "state_dtype")
# How far a stored value may be from the exact one, as a share of it. Rounding may be at random.
_SPACING = {torch.float32: 0, torch.bfloat16: 2**-7, torch.uint8: 2**-3}
_MOST_CHECKED_WHOLE = 1 << 20


class Stepper:
    def __init__(self, case: steps.Step) -> None:
        self._case = case
        options = dict(case.options)
        if "state_dtype" in options:
            options["state_dtype"] = getattr(torch, options["state_dtype"])
        self.weights = step_peers.parameters(case)
        self.optimizer = getattr(optim, case.optimizer)(self.weights, **options)
        self.step()  # Creates the state.

    def step(self) -> None:
        self.optimizer.step()
        if fallbacks := self.optimizer.last_step.fallbacks:
            reason = fallbacks[0].reason
            raise CommandError(f"{self._case.title}: the step was left to torch: {reason}")

    def traffic(self) -> list[BareLoop]:
        """For each pass, what it must read, and what it must read and write."""
        weights, states = self.weights, [self.optimizer.state[weight] for weight in self.weights]
        keys = [key for key, value in states[0].items() if value.shape == weights[0].shape]
        state = [[each[key] for each in states] for key in keys]
        gradients = [weight.grad for weight in weights]
        passes = [([gradients], [weights, *state])]
        if self._case.optimizer == "LAMB":
            passes = [([gradients, weights], state), (state, [weights])]
        elif "max_grad_norm" in self._case.options:
            passes.insert(0, ([gradients], []))
        return [memory.bare_loop(*each) for each in passes]

    def checked_step(self) -> None:
        """Compares every tensor with torch's own step in float64, from what was stored."""
        clip = 1.0
        if limit := self._case.options.get("max_grad_norm"):
            norms = [torch.linalg.vector_norm(w.grad, dtype=torch.float64) for w in self.weights]
            clip = min(1, limit / (math.hypot(*map(float, norms)) + 1e-6))
        # LAMB's step depends on a tensor's norm, which a sample does not give.
        most = _MOST_CHECKED_WHOLE if self._case.optimizer == "LAMB" else math.inf
        chosen = [weight for weight in self.weights if weight.numel() <= most]
        before = [self._widened(weight) for weight in chosen]
        self.step()
        for weight, old in zip(chosen, before, strict=True):
            state, want = self.optimizer.state[weight], self._reference(old, clip)
            has_companion = "master" in state or "compensation" in state
            for name, got in self._widened(weight).items():
                if name != "gradient":
                    dtype = state.get(name, weight).dtype
                    spacing = 2**-15 if name == "weight" and has_companion else _SPACING[dtype]
                    floor = 2**-15 * want[name].abs().max() if dtype is torch.uint8 else 0
                    what = f"{self._case.title}: wrong {name} in shape {[*weight.shape]}"
                    steps.verify(what, old[name], want[name], got, spacing, floor)

    def _widened(self, weight: Any) -> dict[str, Tensor]:
        stored = self.optimizer._stored(self.optimizer.param_groups[0])
        wide, state = stored.widened(weight, self.optimizer.state[weight])
        size = weight.numel()
        places = steps.sample(size) if size > _MOST_CHECKED_WHOLE else slice(None)
        return {
            name: (value.detach().view(-1)[places] if value.dim() else value).double()
            for name, value in (state | {"weight": wide, "gradient": weight.grad}).items()
        }

    def _reference(self, old: dict[str, Tensor], clip: float) -> dict[str, Tensor]:
        options = {k: value for k, value in self._case.options.items() if k not in _OUR_OPTIONS}
        state = {name: value.clone() for name, value in old.items()}
        twin = state.pop("weight")
        twin.grad = state.pop("gradient") * clip
        reference = step_peers.reference_class(self._case)([twin], **options)
        reference.state[twin] = state
        reference.step()
        return state | {"weight": twin}


def race(case: steps.Step) -> Race:
    ours = Stepper(case)
    state = sum(value.nbytes for each in ours.optimizer.state.values() for value in each.values())
    details = {"state_bytes": state / case.elements} if case in steps.OPTIONS.values() else {}
    peers = step_peers.peers(case)
    return Race(ours.step, peers, ours.traffic(), check=ours.checked_step, details=details)
