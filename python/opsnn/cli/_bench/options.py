"""A step with options, beside its peer and the memory limit. Importing this needs torch."""

import math
from typing import Any

import torch
from torch import Tensor

from opsnn import _native, optim
from opsnn.cli import _machine
from opsnn.cli._bench import meters, option_peers, steps
from opsnn.cli._bench.cases import OptionCase
from opsnn.cli._bench.results import Peer, Progress, StepResult
from opsnn.cli._errors import CommandError

_OUR_OPTIONS = ("max_grad_norm", "master_weights", "rounding", "state_dtype")
# How far a stored value may be from the exact one, as a share of it.
_SPACING = {torch.float32: 0, torch.bfloat16: 2**-7, torch.uint8: 2**-3}
_MOST_CHECKED = 1 << 20
# A peer that takes this many times as long needs no close measuring.
_FAR_SLOWER = 3

Stream = list[Tensor]


class _Ours:
    def __init__(self, case: OptionCase) -> None:
        self._case = case
        options = dict(case.options)
        if "state_dtype" in options:
            options["state_dtype"] = getattr(torch, options["state_dtype"])
        self._weights = option_peers.parameters(case)
        self._optimizer = getattr(optim, case.optimizer)(self._weights, **options)

    def step(self) -> None:
        self._optimizer.step()
        if fallbacks := self._optimizer.last_step.fallbacks:
            reason = fallbacks[0].reason
            raise CommandError(f"{self._case.title}: the step was left to torch: {reason}")

    def state_bytes(self) -> float:
        states = self._optimizer.state.values()
        total: int = sum(value.nbytes for state in states for value in state.values())
        return total / self._case.elements

    def passes(self) -> list[tuple[list[Stream], list[Stream]]]:
        """What each pass must read, and what it must read and write."""
        states = [self._optimizer.state[weight] for weight in self._weights]
        keys = [key for key, value in states[0].items() if value.shape == self._weights[0].shape]
        state = [[each[key] for each in states] for key in keys]
        gradients = [weight.grad for weight in self._weights]
        if self._case.optimizer == "LAMB":
            return [([gradients, self._weights], state), (state, [self._weights])]
        update = [gradients], [self._weights, *state]
        return [([gradients], []), update] if "max_grad_norm" in self._case.options else [update]

    def checked_step(self) -> None:
        """Compares the smaller tensors with torch's own step in float64, from what was stored."""
        chosen = [weight for weight in self._weights if weight.numel() <= _MOST_CHECKED][:8]
        expected, before = self._reference(chosen), [self._widened(weight) for weight in chosen]
        self.step()
        for weight, wanted, old in zip(chosen, expected, before, strict=True):
            state = self._optimizer.state[weight]
            for name, got in self._widened(weight).items():
                has_companion = "master" in state or "compensation" in state
                dtype = state.get(name, weight).dtype
                spacing = 2**-15 if name == "weight" and has_companion else _SPACING[dtype]
                want = wanted[name]
                allowed = spacing * want.abs() + 2**-19 * (want.abs() + old[name].abs())
                allowed += 2**-15 * want.abs().max() if dtype is torch.uint8 else 0
                if not ((got - want).abs() <= allowed).all():
                    raise CommandError(f"{self._case.title}: wrong {name} in shape {[*want.shape]}")

    def _widened(self, weight: Tensor) -> dict[str, Tensor]:
        stored = self._optimizer._stored(self._optimizer.param_groups[0])
        wide, state = stored.widened(weight, self._optimizer.state[weight])
        return {name: value.double() for name, value in (state | {"weight": wide}).items()}

    def _reference(self, chosen: list[Any]) -> list[dict[str, Tensor]]:
        options = {k: value for k, value in self._case.options.items() if k not in _OUR_OPTIONS}
        clip = 1.0
        if limit := self._case.options.get("max_grad_norm"):
            norms = [torch.linalg.vector_norm(w.grad, dtype=torch.float64) for w in self._weights]
            clip = min(1, limit / (math.hypot(*map(float, norms)) + 1e-6))
        results = []
        for weight in chosen:
            state = self._widened(weight)
            twin = state.pop("weight")
            twin.grad = weight.grad.double() * clip
            reference = option_peers.reference_class(self._case)([twin], **options)
            reference.state[twin] = state
            reference.step()
            results.append(state | {"weight": twin})
        return results


def _limit(
    read: list[Stream], updated: list[Stream], threads: int
) -> tuple[_native.MemoryLimit, int]:
    """A bare loop with as many streams, and the bytes that they really have.

    The loop needs streams of one length, so it takes only the start of those of wider dtypes.
    """
    lengths = [min(t.nbytes for t in position) for position in zip(*read, *updated, strict=True)]

    def starts(stream: Stream) -> list[Any]:
        flat = (tensor.detach().view(-1).view(torch.uint8).numpy() for tensor in stream)
        return [array[:length] for array, length in zip(flat, lengths, strict=True)]

    loop = _machine.memory_limit([*map(starts, read)], [*map(starts, updated)], threads)
    return loop, sum(tensor.nbytes for stream in (*read, *updated, *updated) for tensor in stream)


def measure(case: OptionCase, threads: int, progress: Progress) -> StepResult:
    steps.require_memory(case.title, 80 * case.elements)
    peers: dict[str, meters.Work] = {}
    peer_seconds = {}
    for mode, step in option_peers.peers(case):
        peers[mode] = step
        progress(f"trying {mode}", 0)
        peers[mode]()
        peer_seconds[mode] = meters.best_seconds(peers[mode], 2)
        cutoff = steps.CLOSE * min(peer_seconds.values())
        peers = {name: peer for name, peer in peers.items() if peer_seconds[name] <= cutoff}

    progress("warming up", 0)
    ours = _Ours(case)
    ours.step()
    ours.checked_step()
    limits = [_limit(*each, threads) for each in ours.passes()]
    seconds = limit_seconds = math.inf
    for done in range(steps.ROUNDS):
        progress("timing", done / steps.ROUNDS)
        seconds = min(seconds, meters.best_seconds(ours.step, 1))
        limit_seconds = sum(loop.measure() * moved / loop.bytes for loop, moved in limits)
        for mode, peer in peers.items():
            if done % 5 == 0 or peer_seconds[mode] < _FAR_SLOWER * seconds:
                peer_seconds[mode] = min(peer_seconds[mode], meters.best_seconds(peer, 1))

    progress("checking", 1)
    ours.checked_step()
    mode = min(peers, key=peer_seconds.__getitem__)
    fastest = Peer(mode, peer_seconds[mode], meters.extra_bytes(peers[mode]), peer_seconds)
    moved = sum(count for _, count in limits)
    extra_bytes = meters.extra_bytes(ours.step)
    return StepResult(case, seconds, extra_bytes, limit_seconds, moved, fastest, ours.state_bytes())
