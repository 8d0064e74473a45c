"""The steps with options against their float64 references, and the norm that they clip by.

Masters, random rounding and 8-bit state have no such oracle; the optimizers' own tests cover them.
"""

from typing import Any

import torch
from torch import Tensor

from opsnn._check import references, samples
from opsnn._check.draw import Draw, Sample
from opsnn._check.oracle import tensors
from opsnn._check.rows import Arguments, ones, refuse, row
from opsnn._definitions import Operator, Param

_STEPS = (
    "AdamStepV2 RMSpropStepV2 AdadeltaStepV2 SgdStepV2 AdagradStepV2 AdamaxStepV2 "
    "NAdamStep RAdamStep AsgdStep RpropStep LionStep LambStep"
)


def _own(op: Operator) -> tuple[Param, ...]:
    """The parameters before the options."""
    return op.params[: op.params.index(op.param("mastersRefOptional"))]


def _step(a: Arguments) -> list[Any]:
    arrays = {p.name: [x.numpy() for x in tensors(a.values[p.name])] for p in a.op.params}
    values = {p.name: arrays[p.name] if p.is_tensor else a.values[p.name] for p in a.op.params}
    steps = map(references.reference_for(a.op), references.positions(a.op, values, shaped=True))
    for position, changes in enumerate(steps):
        for name, new in changes.items():
            arrays[name][position].flat[:] = new
    return [(p in _own(a.op) and a.values[p.name]) or None for p in a.op.params if p.writes]


# Every term is of about 1, and they may cancel.
@row(_STEPS, oracle=_step, scale=lambda a: 1, ulps=8)
def _step_sample(d: Draw) -> Sample:
    shapes = [d.shape() for _ in range(d.integer(1, 3))]
    dtypes = [d.dtype if d.chance(0.7) else d.float_dtype() for _ in shapes]
    values: dict[str, Any] = {
        p.name: d.flag() if p.kind == "bool" else d.choice(*samples.CHOICES[p.name])
        for p in _own(d.op)
        if not p.is_tensor
    }
    if d.name in ("LionStep", "LambStep"):
        values["beta1"] = 0.83  # No sum of sixteenths then comes within rounding of zero.

    for place, param in enumerate(_own(d.op)):
        if param.form == "elements" and (not param.used_if or values[param.used_if]):
            reach = 0.75 if place > 1 else 2  # Of state, or of weights and gradients.
            low, high = (1, 2) if samples.is_positive(d.op, param) else (-reach, reach)
            # LAMB's second pass reads the moments as they were stored.
            is_wide = d.chance(0.3) or (d.name == "LambStep" and place > 1)
            chosen = [torch.promote_types(t, torch.float32) if is_wide else t for t in dtypes]
            values[param.name] = [
                (d.tensor(shape, low, high, dtype) * 16).round() / 16
                for shape, dtype in zip(shapes, chosen, strict=True)
            ]
        elif param.kind == "tensor_list" and param.form != "elements":
            options = (0, 1, 3, 9, 1000) if param.name == "stepsRef" else (1, 0.25, 0.375)
            values[param.name] = [_one(d, *options) for _ in shapes]
    return _with_scaling(d, values)


def _one(d: Draw, *options: float | None) -> Tensor | None:
    value = d.choice(*options)
    return None if value is None else torch.tensor(value, dtype=torch.float32)


def _with_scaling(d: Draw, values: dict[str, Any]) -> Sample:
    if (norm := _one(d, None, 0.5, 7)) is not None:
        values |= {
            "gradNormOptional": norm,
            "maxGradNorm": d.choice(0, 2),
            "skipNonFinite": d.flag(),
        }
    scale, overflow = _one(d, None, None, 3), _one(d, None, None, 0, 0, 1)
    return d.named(gradScaleOptional=scale, foundInfOptional=overflow, **values)


def _muon_scales(a: Arguments) -> list[Any]:
    """Each step of the iteration multiplies a rounding error by up to `a`."""
    gain = abs(a.a) ** a.nsSteps / 16 + abs(a.b) + abs(a.c)
    sizes = [max(1, *weight.shape) for weight in a.paramsRef]
    of_weights = [1 + a.lr * gain * size**0.5 for size in sizes]
    return [of_weights, *(1 for param in a.op.params[1:] if param.writes)]


def _muon_precisions(a: Arguments) -> list[Any]:
    """The iteration is in float32 beside any weight."""
    return [torch.float32, *(None for param in a.op.params[1:] if param.writes)]


@row("MuonStep", oracle=_step, scale=_muon_scales, ulps=8, dtypes=_muon_precisions)
def _muon_sample(d: Draw) -> Sample:
    shapes = [[d.size(0), d.size()][:: d.choice(1, -1)] for _ in range(d.integer(1, 3))]
    shapes[0] = d.choice([130, 300], [401, 99]) if d.large else shapes[0]
    lists = {
        name: [d.tensor(shape) for shape in shapes]
        for name in ("paramsRef", "grads", "momentumBuffersRef")
    }
    numbers = {"lr": 0.3, "momentum": d.choice(0.7, 0), "nsSteps": d.choice(5, 5, 0, 1, 4)}
    flags = {name: d.flag() for name in ("nesterov", "matchRmsAdamw", "maximize")}
    counts = d.maybe([_one(d, 0, 3) for _ in shapes])
    return _with_scaling(d, lists | numbers | flags | {"stepsRef": counts})


@row("AdafactorStep", oracle=_step, scale=lambda a: 1, ulps=8)
def _adafactor_sample(d: Draw) -> Sample:
    shapes = [d.shape() for _ in range(d.integer(1, 3))]

    def factors(axis: int) -> list[Tensor]:
        wide = torch.promote_types(d.dtype, torch.float32)
        means = ([1 if k == len(s) + axis else n for k, n in enumerate(s)] for s in shapes)
        return [d.tensor(shape, 1, 2, wide) for shape in means]

    values = {
        "paramsRef": [d.tensor(shape) for shape in shapes],
        "grads": [d.tensor(shape) for shape in shapes],
        "variancesRefOptional": [d.tensor(shape, 1, 2) for shape in shapes],
        "rowVarsRefOptional": factors(-1),
        "colVarsRefOptional": factors(-2),
        "stepsRef": [_one(d, 0, 1, 9, 1000) for _ in shapes],
        "lr": 0.3,
        "eps1": d.choice(1e-7, 1.2),
        "eps2": d.choice(1e-3, 1.5),
        "d": d.choice(1, 1.1),
        "decoupledWeightDecay": d.choice(0, 0.15),
        "eps1OfDtype": False,  # An oracle does not see the dtypes.
        "maximize": d.flag(),
    }
    return _with_scaling(d, values)


def _adafactor(pattern: str, shape: tuple[int, ...], **state: Any) -> None:
    lists = {"paramsRef": [ones(*shape)], "grads": [ones(*shape)], "stepsRef": [ones(1)]}
    refuse("AdafactorStep", pattern, **lists, **state)


_adafactor("variancesRefOptional: expected a list, since paramsRef.0. has rank 1", (3,))
_adafactor("colVarsRefOptional: expected a list", (3, 4), rowVarsRefOptional=[ones(3, 1)])
_adafactor(r"rowVarsRefOptional\[0\]: expected shape", (3, 4), rowVarsRefOptional=[ones(1, 4)])
_adafactor("expected dtype float32", (3, 4), rowVarsRefOptional=[ones(3, 1).double()])
refuse("MuonStep", r"paramsRef\[0\]: expected a matrix", [ones(3)], [ones(3)], [ones(3)])
refuse("MuonStep", "nsSteps: expected", [ones(3, 2)], [ones(3, 2)], [ones(3, 2)], nsSteps=100)


def _lion(pattern: str, state: torch.dtype = torch.float32, **changes: Any) -> None:
    lists = [ones(300, dtype=torch.bfloat16)], [ones(300)], [ones(300, dtype=state)]
    refuse("LionStep", pattern, *lists, **changes)


_lion("grads: expected a length of 1, given 2", grads=[ones(300), ones(300)])
_lion(r"expAvgsRef\[0\]: expected shape \[300\]", expAvgsRef=[ones(3)])
_lion("expected float64 exactly if", torch.float64)
_lion("blockOffsetsRefOptional: expected a list", torch.uint8)
_lion(r"\[1, at least 2\]", torch.uint8, blockOffsetsRefOptional=[ones(1, 1).short()])
_lion(r"mastersRefOptional\[0\]: expected shape", mastersRefOptional=[ones(299)])
_lion("expected nearest with masters", mastersRefOptional=[ones(300)], rounding="kahan")
_lion("compensationsRefOptional: expected a list", rounding="kahan")
_lion("stepsRef: expected a list, or new seeds", rounding="stochastic")
_lion("seedsOptional: expected a length of 1", seedsOptional=[1, 2])
_lion("gradNormOptional: expected a tensor, since maxGradNorm", maxGradNorm=1)
_lion(r"stepsRef\[0\]: expected a finite number", stepsRef=[-ones(1)])
refuse("GradNorm", "grads: expected a length of at least 1", [])


@row("GradNorm", oracle=lambda a: torch.cat([g.reshape(-1) ** 2 for g in a.grads]).sum().sqrt())
@row("GradNorm", dtypes=lambda a: torch.float64, ulps=64)
def _grad_norm(d: Draw) -> Sample:
    return ([d.tensor(d.shape(), dtype=d.float_dtype()) for _ in range(d.integer(1, 4))],)
