"""One optimizer step, beside torch.optim and the memory limit."""

import math

import numpy as np

from opsnn.cli import _machine
from opsnn.cli._bench import meters
from opsnn.cli._bench.cases import StepCase
from opsnn.cli._bench.results import Peer, Progress, StepResult
from opsnn.cli._bench.subjects import OperatorSubject, Subject
from opsnn.cli._errors import CommandError

ROUNDS = 10
CLOSE = 1.25  # A mode of torch within this factor of the best in a short trial stays in the race.


def require_memory(title: str, needed: int) -> None:
    available = meters.available_bytes()
    if available is not None and available < needed:
        raise CommandError(
            f"{title}: needs about {needed / 1e9:.1f} GB of memory, and "
            f"{available / 1e9:.1f} GB is available; name a smaller case, such as adamw-lora"
        )


def _try_torch(case: StepCase, progress: Progress) -> tuple[dict[str, Subject], dict[str, float]]:
    """Returns the modes that may be the fastest, and the trial time of every mode."""
    from opsnn.cli._bench.torch_subjects import OptimizerSubject, torch_modes

    peers: dict[str, Subject] = {}
    seconds = {}
    for mode in torch_modes(case.rule):
        progress(f"trying torch's {mode} mode", 0)
        peers[mode] = OptimizerSubject(case, mode)
        peers[mode].step()
        seconds[mode] = meters.best_seconds(peers[mode].step, 2 * case.steps_per_turn)
        cutoff = CLOSE * min(seconds.values())
        peers = {name: peer for name, peer in peers.items() if seconds[name] <= cutoff}
    return peers, seconds


def _ours(case: StepCase, with_torch: bool) -> Subject:
    if not with_torch:
        return OperatorSubject(case)
    from opsnn.cli._bench.torch_subjects import OptimizerSubject

    return OptimizerSubject(case)


def measure(case: StepCase, threads: int, with_torch: bool, progress: Progress) -> StepResult:
    stream = case.elements * np.dtype(case.dtype).itemsize
    # With torch: our copy, two of its modes and their temporaries.
    require_memory(case.title, stream * (2 + len(case.rule.state)) * (4 if with_torch else 1))
    peers, peer_seconds = _try_torch(case, progress) if with_torch else ({}, {})
    progress("warming up", 0)
    ours = _ours(case, with_torch)
    ours.step()
    ours.checked_step()
    gradients, *updated = ours.streams()
    limit = _machine.memory_limit([gradients], updated, threads)

    seconds = limit_seconds = math.inf
    for done in range(ROUNDS):
        progress("timing", done / ROUNDS)
        seconds = min(seconds, meters.best_seconds(ours.step, case.steps_per_turn))
        limit_seconds = min(limit.measure() for _ in range(case.steps_per_turn))
        for mode, peer in peers.items():
            turn = meters.best_seconds(peer.step, case.steps_per_turn)
            peer_seconds[mode] = min(peer_seconds[mode], turn)

    progress("checking", 1)
    ours.checked_step()
    fastest = None
    if peers:
        mode = min(peers, key=peer_seconds.__getitem__)
        fastest = Peer(mode, peer_seconds[mode], meters.extra_bytes(peers[mode].step), peer_seconds)
    extra_bytes = meters.extra_bytes(ours.step)
    return StepResult(case, seconds, extra_bytes, limit_seconds, limit.bytes, fastest)
