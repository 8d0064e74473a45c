"""What is measured: optimizers, workloads and targets."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import ml_dtypes  # noqa: F401  Teaches NumPy the name "bfloat16".
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shapes = tuple[tuple[int, ...], ...]


@dataclasses.dataclass(frozen=True)
class Rule:
    """One optimizer, as torch.optim, the library and plain arithmetic each put it."""

    torch_class: str
    torch_options: Mapping[str, Any]
    operator: str
    attributes: Mapping[str, Any]
    state: Mapping[str, str]  # The operator's list for each key of torch's state.
    # Step t in float64: (t, gradient, weight, *state) to the new (weight, *state).
    reference: Callable[..., tuple[Array, ...]]


def _adamw(t: int, g: Array, p: Array, m: Array, v: Array) -> tuple[Array, ...]:
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * g**2
    update = m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return p - 1e-3 * (update + 0.01 * p), m, v


def _rmsprop(t: int, g: Array, p: Array, v: Array, m: Array, b: Array) -> tuple[Array, ...]:
    v = 0.99 * v + 0.01 * g**2
    m = 0.99 * m + 0.01 * g
    b = 0.9 * b + g / (np.sqrt(v - m**2) + 1e-8)
    return p - 1e-3 * b, v, m, b


def _adadelta(t: int, g: Array, p: Array, v: Array, a: Array) -> tuple[Array, ...]:
    v = 0.9 * v + 0.1 * g**2
    update = g * np.sqrt((a + 1e-6) / (v + 1e-6))
    return p - update, v, 0.9 * a + 0.1 * update**2


ADAMW = Rule(
    "AdamW",
    {"lr": 1e-3, "weight_decay": 0.01},
    "AdamStep",
    {"lr": 1e-3, "decoupledWeightDecay": 0.01},
    {"exp_avg": "expAvgsRef", "exp_avg_sq": "expAvgSqsRef"},
    _adamw,
)
_CENTERED = {"lr": 1e-3, "momentum": 0.9, "centered": True}
RMSPROP = Rule(
    "RMSprop",
    _CENTERED,
    "RMSpropStep",
    _CENTERED,
    {
        "square_avg": "squareAvgsRef",
        "grad_avg": "gradAvgsRef",
        "momentum_buffer": "momentumBuffersRef",
    },
    _rmsprop,
)
ADADELTA = Rule(
    "Adadelta",
    {},
    "AdadeltaStep",
    {},
    {"square_avg": "squareAvgsRef", "acc_delta": "accDeltasRef"},
    _adadelta,
)


@dataclasses.dataclass(frozen=True)
class Transformer:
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
_GPT = DISTILGPT2.shapes()
_LORA = ((8, 768),) * 192


@dataclasses.dataclass(frozen=True)
class StepCase:
    title: str
    rule: Rule
    shapes: Shapes
    dtype: str
    speedup_target: float
    limit_target: float | None = None
    # More than one lets each side find its own data in the cache.
    steps_per_turn: int = 1

    @property
    def elements(self) -> int:
        return sum(map(math.prod, self.shapes))


@dataclasses.dataclass(frozen=True)
class OptionCase:
    """A step with options, or of an optimizer that always has them."""

    title: str
    optimizer: str
    options: Mapping[str, Any]  # A dtype is given by its name.
    dtype: str = "float32"
    # What it is timed against; see option_peers.
    peer: str = "torch.optim"
    speedup_target: float | None = None
    limit_target: float | None = None
    shapes: Shapes = _GPT

    @property
    def elements(self) -> int:
        return sum(map(math.prod, self.shapes))


@dataclasses.dataclass(frozen=True)
class IterationCase:
    title: str
    model: Transformer
    # More than one, so that threads left spinning by a step slow that side and not the other.
    iterations_per_turn: int


STEPS = {
    "adamw": StepCase("AdamW, gpt, fp32", ADAMW, _GPT, "float32", 1.05, limit_target=0.92),
    "adamw-bf16": StepCase("AdamW, gpt, bf16", ADAMW, _GPT, "bfloat16", 1.6),
    "adamw-lora": StepCase("AdamW, lora, fp32", ADAMW, _LORA, "float32", 4, steps_per_turn=20),
    "rmsprop": StepCase("Centered RMSprop, gpt, fp32", RMSPROP, _GPT, "float32", 2.5),
    "adadelta": StepCase("Adadelta, gpt, fp32", ADADELTA, _GPT, "float32", 7),
}
ITERATIONS = {
    "train-gpt": IterationCase("gpt, 128 tokens", DISTILGPT2, iterations_per_turn=2),
    "train-small": IterationCase("small, 64 tokens", SMALL, iterations_per_turn=15),
}


def _adamw_with(title: str, dtype: str, peer: str, target: float, **options: Any) -> OptionCase:
    near_limit = 0.9 if "master_weights" in options else None
    return OptionCase(title, "AdamW", options, dtype, peer, target, near_limit)


def _further(optimizer: str, **options: Any) -> OptionCase:
    return OptionCase(f"{optimizer}, gpt, fp32", optimizer, options, limit_target=0.9)


OPTIONS = {
    "clip": _adamw_with("Clipping and AdamW, gpt", "float32", "clip", 1.45, max_grad_norm=1.0),
    "master": _adamw_with("Master weights, gpt", "bfloat16", "offload", 1.2, master_weights=True),
    "kahan": _adamw_with("Kahan, gpt, bf16", "bfloat16", "torch fp32", 1.3, rounding="kahan"),
    "stochastic": _adamw_with(
        "Stochastic, gpt, bf16", "bfloat16", "torch fp32", 1.3, rounding="stochastic"
    ),
    "8-bit": _adamw_with("8-bit state, gpt, fp32", "float32", "opsnn fp32", 1, state_dtype="uint8"),
    "nadam": _further("NAdam"),
    "radam": _further("RAdam"),
    "asgd": _further("ASGD", t0=0),  # Averaging is on, so that the average is read too.
    "rprop": _further("Rprop"),
    "lamb": _further("LAMB", weight_decay=0.01),
    "lion": _further("Lion", weight_decay=0.01),
}
