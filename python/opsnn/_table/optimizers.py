"""The steps with options against torch.optim in float64, and the norm that they clip by.

Masters, random rounding and 8-bit state have no such oracle; the optimizers' own tests cover them.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opsnn._table import Draw, Sample, case, ones, refuse

Options = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class _Rule:
    """`keys` names torch's state for each list, and `options` takes the numbers and the flags."""

    optimizer: str
    keys: tuple[str, ...]
    draw: Callable[[Draw], tuple[Any, ...]]
    options: Callable[..., Options]
    # The option that each optional state depends on.
    needs: dict[str, str] = dataclasses.field(default_factory=dict)


_NUMBERS = ("mu_product", "eta", "mu")
_MAGNITUDES = (
    "exp_avg_sq",
    "max_exp_avg_sq",
    "square_avg",
    "acc_delta",
    "sum",
    "exp_inf",
    "step_size",
)
_MOMENTS = ("exp_avg", "exp_avg_sq")


def _decays(d: Draw) -> tuple[float, float]:
    return d.choice((0, 0), (0.1, 0), (0, 0.15))


def _adam(lr: float, b1: float, b2: float, eps: float, l2: float = 0, decay: float = 0) -> Options:
    decoupled = {"decoupled_weight_decay": True} if decay else {}
    return {"lr": lr, "betas": (b1, b2), "eps": eps, "weight_decay": l2 or decay, **decoupled}


def _named(*names: str) -> Callable[..., Options]:
    return lambda *values: dict(zip(names, values, strict=True))


_ADAM = (0.3, 0.8, 0.95, 0.1)
_RULES = {
    "AdamStepV2": _Rule(
        "Adam",
        (*_MOMENTS, "max_exp_avg_sq"),
        lambda d: (*_ADAM, *_decays(d), d.flag()),
        lambda *a: _adam(*a[:-1]) | {"amsgrad": a[-1]},
        {"max_exp_avg_sq": "amsgrad"},
    ),
    "RMSpropStepV2": _Rule(
        "RMSprop",
        ("square_avg", "grad_avg", "momentum_buffer"),
        lambda d: (0.3, 0.9, 0.1, d.choice(0, 0.1), d.choice(0, 0.7), d.flag()),
        _named("lr", "alpha", "eps", "weight_decay", "momentum", "centered"),
        {"grad_avg": "centered", "momentum_buffer": "momentum"},
    ),
    "AdadeltaStepV2": _Rule(
        "Adadelta",
        ("square_avg", "acc_delta"),
        lambda d: (0.3, 0.85, 0.1, d.choice(0, 0.1)),
        _named("lr", "rho", "eps", "weight_decay"),
    ),
    "SgdStepV2": _Rule(
        "SGD",
        ("momentum_buffer",),
        lambda d: (0.3, *d.choice((0, 0, 0.1, False), (0.7, 0.2, 0, False), (0.7, 0, 0.1, True))),
        _named("lr", "momentum", "dampening", "weight_decay", "nesterov"),
        {"momentum_buffer": "momentum"},
    ),
    "AdagradStepV2": _Rule(
        "Adagrad",
        ("sum",),
        lambda d: (0.3, 0.05, 0.1, d.choice(0, 0.1)),
        _named("lr", "lr_decay", "eps", "weight_decay"),
    ),
    "AdamaxStepV2": _Rule(
        "Adamax", ("exp_avg", "exp_inf"), lambda d: (*_ADAM, d.choice(0, 0.1)), _adam
    ),
    "NAdamStep": _Rule(
        "NAdam",
        (*_MOMENTS, "mu_product"),
        lambda d: (*_ADAM, *_decays(d), 0.05),
        lambda *a: _adam(*a[:-1]) | {"momentum_decay": a[-1]},
    ),
    "RAdamStep": _Rule("RAdam", _MOMENTS, lambda d: (*_ADAM, *_decays(d)), _adam),
    "AsgdStep": _Rule(
        "ASGD",
        ("ax", "eta", "mu"),
        lambda d: (0.3, 0.1, 0.75, d.choice(2, 1e6), d.choice(0, 0.1)),
        _named("lr", "lambd", "alpha", "t0", "weight_decay"),
    ),
    "RpropStep": _Rule(
        "Rprop",
        ("prev", "step_size"),
        lambda d: (0.5, 1.2, 0.7, 2.0),
        lambda *a: {"etas": a[:2], "step_sizes": a[2:]},
    ),
    "LionStep": _Rule(
        "Lion",
        ("exp_avg",),
        lambda d: (0.3, 0.83, 0.95, d.choice(0, 0.1)),
        _named("lr", "beta1", "beta2", "decay"),
    ),
    "LambStep": _Rule("LAMB", _MOMENTS, lambda d: (*_ADAM, d.choice(0, 0.1)), _adam),
}


def _lion(p: Tensor, g: Tensor, state: Options, o: Options) -> None:
    m = state["exp_avg"]
    p -= o["lr"] * (torch.sign(o["beta1"] * m + (1 - o["beta1"]) * g) + o["decay"] * p)
    m.copy_(o["beta2"] * m + (1 - o["beta2"]) * g)


def _lamb(p: Tensor, g: Tensor, state: Options, o: Options) -> None:
    (m, v), (beta1, beta2), t = (state[key] for key in _MOMENTS), o["betas"], state["step"] + 1
    m.copy_(beta1 * m + (1 - beta1) * g)
    v.copy_(beta2 * v + (1 - beta2) * g * g)
    u = m / (1 - beta1**t) / ((v / (1 - beta2**t)).sqrt() + o["eps"]) + o["weight_decay"] * p
    p -= o["lr"] * (p.norm() / u.norm() if p.any() and u.any() else 1) * u


def _oracle(rule: _Rule, params: list[Tensor], grads: list[Tensor], *rest: Any) -> Any:
    lists, (steps, scale, overflow, *rest_) = rest[: len(rule.keys)], rest[len(rule.keys) :]
    extra = (None,) if rule.optimizer == "LAMB" else ()
    *numbers, maximize = rest_[: -9 - 2 * len(extra)]
    norm, limit = rest_[len(numbers) + 7 :][:2]
    options = rule.options(*numbers)
    factor = (-1 if maximize else 1) / (1 if scale is None else float(scale))
    if limit:
        factor *= min(1, limit / (float(norm) * abs(factor) + 1e-6))
    for i, param in enumerate(params if overflow is None or overflow != 1 else ()):
        state = {k: each[i] for k, each in zip(rule.keys, lists, strict=True) if each}
        state["step"] = steps[i].double().clone() if steps else torch.ones(())  # Not the first.
        if rule.optimizer in ("Lion", "LAMB"):
            (_lion if rule.optimizer == "Lion" else _lamb)(param, grads[i] * factor, state, options)
        else:
            name, given = rule.optimizer, dict(options)
            # In older versions of torch, Adam lacks this option.
            if name == "Adam" and given.pop("decoupled_weight_decay", False):
                name = "AdamW"
            optimizer = getattr(torch.optim, name)([param], foreach=False, **given)
            param.grad, optimizer.state[param] = grads[i] * factor, state
            optimizer.step()
        if steps:
            steps[i] += 1
    return params, *(each or None for each in (*lists, steps)), None, None, None, *extra


def _sample(d: Draw) -> Sample:
    rule = _RULES[d.name]
    numbers = rule.draw(d)
    options = rule.options(*numbers)
    shapes = [d.shape() for _ in range(d.integer(1, 3))]
    dtypes = [d.dtype if d.chance(0.7) else d.float_dtype() for _ in shapes]

    def like_weights(low: float, high: float, wide: bool = False) -> list[Tensor]:
        wide = wide or d.chance(0.3)
        chosen = [torch.promote_types(t, torch.float32) if wide else t for t in dtypes]
        # Few distinct values, so that no sum that decides a sign comes within rounding of zero.
        return [
            (d.tensor(shape, low, high, dtype) * 16).round() / 16
            for shape, dtype in zip(shapes, chosen, strict=True)
        ]

    def state(key: str) -> list[Tensor] | None:
        if key in rule.needs and not options[rule.needs[key]]:
            return None
        if key in _NUMBERS:
            return [torch.tensor(d.choice(1, 0.25, 0.375), dtype=torch.float32) for _ in shapes]
        # LAMB's second pass reads the moments as they were stored.
        low, high = (1, 2) if key in _MAGNITUDES else (-0.75, 0.75)
        return like_weights(low, high, wide=rule.optimizer == "LAMB")

    def one(*values: float | None) -> Tensor | None:
        value = d.choice(*values)
        return None if value is None else torch.tensor(value, dtype=torch.float32)

    steps = [torch.tensor(d.choice(1, 3, 9, 1000), dtype=torch.float32) for _ in shapes]
    norm = one(None, 0.5, 7)
    limit = 0 if norm is None else d.choice(0, 2)
    return (
        *(like_weights(-2, 2), like_weights(-2, 2), *map(state, rule.keys), steps),
        *(one(None, None, 3), one(None, None, 0, 0, 1), *numbers, d.flag()),
        *(None, None, None, "nearest", False, None, norm, limit, norm is not None and d.flag()),
        *((None, "both") if rule.optimizer == "LAMB" else ()),
    )


def _lion_call(pattern: str, state: torch.dtype = torch.float32, **keywords: Any) -> Any:
    weights = [ones(300, dtype=torch.bfloat16)]
    return refuse(pattern, weights, [ones(300)], [ones(300, dtype=state)], **keywords)


_OFFSETS = [ones(1, 1, dtype=torch.int16)]
_REFUSALS = [
    refuse("grads: expected a length of 1, given 2", [ones(2)], [ones(2), ones(2)], [ones(2)]),
    refuse(r"expAvgsRef\[0\]: expected shape \[2\]", [ones(2)], [ones(2)], [ones(3)]),
    _lion_call("expected float64 exactly if", torch.float64),
    _lion_call("blockOffsetsRefOptional: expected a list", torch.uint8),
    _lion_call(r"\[1, at least 2\]", torch.uint8, blockOffsetsRefOptional=_OFFSETS),
    _lion_call(r"mastersRefOptional\[0\]: expected shape", mastersRefOptional=[ones(299)]),
    _lion_call("expected nearest with masters", mastersRefOptional=[ones(300)], rounding="kahan"),
    _lion_call("compensationsRefOptional: expected a list", rounding="kahan"),
    _lion_call("stepsRef: expected a list, or new seeds", rounding="stochastic"),
    _lion_call("seedsOptional: expected a length of 1", seedsOptional=[1, 2]),
    _lion_call("gradNormOptional: expected a tensor, since maxGradNorm", maxGradNorm=1),
    _lion_call(r"stepsRef\[0\]: expected a finite number", stepsRef=[-ones(1)]),
]

for _name, _rule in _RULES.items():
    case(
        _name,
        oracle=functools.partial(_oracle, _rule),
        # Every term is of about this size, and they may cancel.
        scale=lambda *_: 1,
        ulps=8,
        refusals=_REFUSALS if _name == "LionStep" else (),
    )(_sample)


@case(
    "GradNorm",
    oracle=lambda grads: torch.cat([g.reshape(-1) for g in grads]).norm(),
    dtypes=lambda grads: torch.float64,
    ulps=64,
    refusals=[refuse("grads: expected a length of at least 1", [])],
)
def _grad_norm(d: Draw) -> Sample:
    return ([d.tensor(d.shape(), dtype=d.float_dtype()) for _ in range(d.integer(1, 4))],)
