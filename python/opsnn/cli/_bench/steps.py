"""The optimizers' cases: single steps and whole iterations. Listing them needs no torch."""

import dataclasses
import functools
import importlib.util
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  Teaches NumPy the name "bfloat16".
import numpy as np
from numpy.typing import NDArray

from opsnn import _definitions, _planning, ops
from opsnn.cli._bench import memory
from opsnn.cli._bench.cases import Benchmark, Race
from opsnn.cli._errors import CommandError

Shapes = tuple[tuple[int, ...], ...]
_POOL = 1_000_003  # Drawing every value would take longer than the benchmark.
_SAMPLES = 1 << 13
_EDGE = 80  # Longer than any vector loop's tail.


class Transformer(NamedTuple):
    """The dimensions of a GPT-2, and of a batch of one sequence."""

    layers: int
    width: int
    vocabulary: int
    positions: int
    tokens: int

    def shapes(self) -> Shapes:
        w = self.width
        norm: Shapes = ((w,), (w,))
        attention = ((w, 3 * w), (3 * w,), (w, w), (w,))
        feed_forward = ((w, 4 * w), (4 * w,), (4 * w, w), (w,))
        block = norm + attention + norm + feed_forward
        return ((self.vocabulary, w), (self.positions, w), *block * self.layers, *norm)


DISTILGPT2 = Transformer(layers=6, width=768, vocabulary=50257, positions=1024, tokens=128)
SMALL = Transformer(layers=4, width=128, vocabulary=1024, positions=64, tokens=64)
WORKLOADS = {"gpt": DISTILGPT2.shapes(), "lora": ((8, 768),) * 192}
CENTERED = {"lr": 1e-3, "momentum": 0.9, "centered": True}


@dataclasses.dataclass(frozen=True)
class Step:
    title: str
    optimizer: str
    options: Mapping[str, Any]  # A dtype is given by its name.
    target: float | None = None
    limit_target: float | None = None
    dtype: str = "float32"
    peer: str = "torch.optim"  # See step_peers.
    workload: str = "gpt"

    @property
    def elements(self) -> int:
        return sum(map(math.prod, WORKLOADS[self.workload]))


def _adamw(title: str, dtype: str, peer: str, target: float, **options: Any) -> Step:
    near_limit = 0.9 if "master_weights" in options else None
    return Step(title, "AdamW", options, target, near_limit, dtype, peer)


def _further(optimizer: str, **options: Any) -> Step:
    return Step(f"{optimizer}, gpt, fp32", optimizer, options, limit_target=0.9)


STEPS = {
    "adamw": Step("AdamW, gpt, fp32", "AdamW", {}, 1.05, 0.92),
    "adamw-bf16": Step("AdamW, gpt, bf16", "AdamW", {}, 1.6, dtype="bfloat16"),
    "adamw-lora": Step("AdamW, lora, fp32", "AdamW", {}, 4, workload="lora"),
    "rmsprop": Step("Centered RMSprop, gpt, fp32", "RMSprop", CENTERED, 2.5),
    "adadelta": Step("Adadelta, gpt, fp32", "Adadelta", {}, 7),
}
OPTIONS = {
    "clip": _adamw("Clipping and AdamW, gpt", "float32", "clip", 1.45, max_grad_norm=1.0),
    "master": _adamw("Master weights, gpt", "bfloat16", "offload", 1.2, master_weights=True),
    "kahan": _adamw("Kahan, gpt, bf16", "bfloat16", "fp32", 1.3, rounding="kahan"),
    "stochastic": _adamw("Stochastic, gpt, bf16", "bfloat16", "fp32", 1.3, rounding="stochastic"),
    "8-bit": _adamw("8-bit state, gpt, fp32", "float32", "opsnn fp32", 1, state_dtype="uint8"),
    "nadam": _further("NAdam"),
    "radam": _further("RAdam"),
    "asgd": _further("ASGD", t0=0),  # Averaging is on, so that the average is read too.
    "rprop": _further("Rprop"),
    "lamb": _further("LAMB", weight_decay=0.01),
    "lion": _further("Lion", weight_decay=0.01),
}
MATRIX_STEPS = {
    "adafactor": Step("Adafactor, gpt, fp32", "Adafactor", {}, 3),
    "muon": Step("Muon, gpt, fp32", "Muon", {}, 1.3),
    "muon-lora": Step("Muon, lora, fp32", "Muon", {}, workload="lora"),
}
# With several iterations in a turn, threads that a step leaves spinning slow only its own side.
ITERATIONS = {"train-gpt": (DISTILGPT2, 2), "train-small": (SMALL, 15)}


def has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None


def benchmarks() -> list[Benchmark]:
    cases = []
    for family, table in ("steps", STEPS), ("options", OPTIONS | MATRIX_STEPS):
        for name, step in table.items():
            targets: Any = {"target": step.target, "limit_target": step.limit_target}
            prepare = functools.partial(_step, step)
            cases.append(Benchmark(name, prepare, family=family, title=step.title, **targets))
    for name, (model, calls) in ITERATIONS.items():
        title = f"Whole iteration: {name.removeprefix('train-')}, {model.tokens} tokens"
        prepare = functools.partial(_iteration, title, model, calls)
        cases.append(Benchmark(name, prepare, family="iterations", title=title))
    return cases


def weights_and_gradients(step: Step) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """In float32, and the same each time."""
    random = np.random.default_rng(0)
    weights, gradients = (random.normal(0, scale, _POOL).astype("f") for scale in (0.02, 0.01))
    for shape in WORKLOADS[step.workload]:
        size = math.prod(shape)
        start = int(random.integers(max(_POOL - size, 1)))
        window = slice(start, start + size)
        yield np.resize(weights[window], shape), np.resize(gradients[window], shape)


def sample(size: int) -> NDArray[Any]:
    """The places that are checked: both ends, and a spread between them."""
    ends = np.arange(min(_EDGE, size))
    return np.concatenate([ends, np.arange(0, size, size // _SAMPLES | 1), size - 1 - ends])


def verify(what: str, old: Any, want: Any, got: Any, spacing: float, floor: Any = 0) -> None:
    """Allows one rounding to the dtype, after float32 arithmetic on terms that may cancel."""
    allowed = spacing * abs(want) + 2**-19 * (abs(want) + abs(old)) + floor
    if (wrong := ~(abs(got - want) <= allowed)).any():
        raise CommandError(f"{what}: expected {want[wrong][0]:.9g}, found {got[wrong][0]:.9g}")


def _iteration(title: str, model: Transformer, calls: int) -> Race:
    from opsnn.cli._bench import iterations

    return iterations.race(title, model, calls)


def _step(step: Step) -> Race:
    is_plain = step in STEPS.values()
    streams = 4 if is_plain and step.optimizer != "RMSprop" else 5
    copy = streams * step.elements * (np.dtype(step.dtype).itemsize if is_plain else 4)
    # With torch: our copy, two of its modes and their temporaries.
    memory.require(step.title, copy * (4 if has_torch() else 1))
    if step in MATRIX_STEPS.values():
        from opsnn.cli._bench import matrix_steps

        return matrix_steps.race(step)
    if has_torch():
        from opsnn.cli._bench import torch_steps

        sides = torch_steps.race(step)
    else:
        sides = _on_arrays(step)
    calls = 20 if step.workload == "lora" else 1
    return dataclasses.replace(sides, rounds=10, calls=calls, watch_memory=True)


def _on_arrays(step: Step) -> Race:
    """The operator behind the optimizer, on NumPy arrays."""
    from opsnn._check.references import reference_for

    is_adamw = step.optimizer == "AdamW"
    op = _definitions.find("AdamStep" if is_adamw else f"{step.optimizer}Step")
    numbers = _planning.defaults(op) | ({"decoupledWeightDecay": 0.01} if is_adamw else {})
    numbers |= step.options
    pairs = [(w.astype(step.dtype), g.astype(step.dtype)) for w, g in weights_and_gradients(step)]
    lists = {"gradsRef": [g for _, g in pairs], "paramsRef": [w for w, _ in pairs]}
    for param in op.params:
        is_state = param.kind == "tensor_list" and param.form == "elements"
        if is_state and param.name not in (*lists, "maxExpAvgSqsRef"):
            lists[param.name] = [np.zeros_like(weight) for weight, _ in pairs]
    counts = [np.zeros((), np.float32) for _ in pairs]
    ours = functools.partial(getattr(ops, op.name), **lists, stepsRef=counts, **numbers)

    def sampled() -> dict[str, Any]:
        return {
            name: np.concatenate([a.reshape(-1)[sample(a.size)] for a in arrays]).astype(float)
            for name, arrays in lists.items()
        }

    def check() -> None:
        old, absent = sampled(), dict.fromkeys(param.name for param in op.params)
        want = reference_for(op)(absent | numbers | old | {"stepsRef": float(counts[0])})
        ours()
        spacing = 2**-8 if step.dtype == "bfloat16" else 2**-24
        for name, got in sampled().items():
            verify(f"{step.title}: wrong {name}", old[name], (old | want)[name], got, spacing)

    gradients, *updated = lists.values()
    return Race(ours, traffic=[memory.bare_loop([gradients], updated)], check=check)
