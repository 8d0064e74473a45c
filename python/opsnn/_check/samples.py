"""The values that an operator is checked on."""

import itertools
import zlib
from collections.abc import Iterator, Mapping

import numpy as np

from opsnn._check.references import Column
from opsnn._definitions import Operator, Param
from opsnn._planning import Settings, defaults

# For the built-in operators' numbers, the usual value and then the alternatives; None leaves a
# tensor out. Rates and epsilons are far above those of real training, where a wrong update would
# vanish in the rounding of a 16-bit weight. lr * weightDecay / eps stays well below 1, where a
# weight would cancel against its own decay and no term would show it.
CHOICES: Mapping[str, tuple[float | None, ...]] = {
    "alpha": (0.9,),
    "beta1": (0.8,),
    "beta2": (0.95,),
    "dampening": (0.2, 0),
    "decoupledWeightDecay": (0.15, 0),
    "eps": (0.1,),
    "epsilon": (0.1,),
    "etaMinus": (0.5,),
    "etaPlus": (1.2,),
    "foundInfOptional": (None, 0, 1),
    "gradScaleOptional": (None, 3),
    "lambd": (0.1,),
    "lr": (0.3,),
    "lrDecay": (0.05, 0),
    "maxStep": (2,),
    "minStep": (0.7,),
    "momentum": (0.7, 0),
    "momentumDecay": (0.05,),
    "rho": (0.85,),
    "stateSteps": (3, 0, 1000),
    "step": (3, 0, 1000),
    "stepsRef": (3, 0, 1000),
    "t0": (2, 1e6),
    "weightDecay": (0.1, 0),
}

# The built-in operators' tensors that hold squares, magnitudes or coefficients.
_POSITIVE = {
    *("accDeltasRef", "accum", "accumUpdate", "expAvgSqsRef", "expInfsRef", "input1"),
    *("maxExpAvgSqsRef", "ms", "squareAvgsRef", "stepSizesRef", "sumsRef", "vMaxRef", "vRef"),
}
_FRACTIONS = {"add2_y", "input4", "mul0_x", "mul1_x", "mul2_x", "mul3_x", "mul4_x"}


def is_positive(op: Operator, param: Param) -> bool:
    return not op.plugin and param.name in _POSITIVE | _FRACTIONS


def column(op: Operator, param: Param, position: int, length: int) -> Column:
    """Magnitudes from 1/16 to 4. A shorter column is the start of a longer one."""
    uniform = np.random.default_rng([zlib.crc32(param.name.encode()), position]).random(length)
    if not op.plugin and param.name in _FRACTIONS:
        return np.exp2(4 * uniform - 4)
    if not op.plugin and param.name in _POSITIVE:
        return np.exp2(6 * uniform - 4)
    signed = 12 * uniform - 6
    magnitudes: Column = np.exp2(np.abs(signed) - 4)
    return np.copysign(magnitudes, signed)


def _choices(op: Operator, pinned: Settings) -> dict[str, tuple[float | None, ...]]:
    choices: dict[str, tuple[float | None, ...]] = {}
    for place, param in enumerate(p for p in op.inputs if p.form != "elements"):
        if param.name in pinned:
            values: tuple[float | None, ...] = (pinned[param.name],)
        elif param.kind == "bool":
            values = (False, True)
        elif op.plugin or param.name not in CHOICES:
            values = (0.7 / (1 + place),)  # All different, so that a swap shows.
        else:
            values = CHOICES[param.name] + ((None,) if param.optional else ())
        choices[param.name] = tuple(dict.fromkeys(values))
    return choices


def _without_absent(settings: Mapping[str, float | None]) -> Settings:
    return {name: value for name, value in settings.items() if value is not None}


def usual_settings(op: Operator, pinned: Settings) -> Settings:
    return _without_absent({name: values[0] for name, values in _choices(op, pinned).items()})


def other_settings(op: Operator, pinned: Settings, briefly: bool = False) -> Iterator[Settings]:
    """Every flag at once, and the defaults; unless `briefly`, each alternative and pair first."""
    usual = usual_settings(op, pinned)
    choices = _choices(op, pinned)
    singles = [(name, value) for name, values in choices.items() for value in values[1:]]
    groups = (each for size in (1, 2) for each in itertools.combinations(singles, size))
    changes = [] if briefly else list(map(dict, groups))
    changes.append({name: value for name, value in singles if value is True})
    changes.append(dict(defaults(op)))
    seen = [usual]
    for change in changes:
        settings = _without_absent({**usual, **change, **pinned})
        if settings not in seen:
            seen.append(settings)
            yield settings
