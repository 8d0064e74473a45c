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
    steps = map(references.reference_for(a.op), references.positions(a.op, values))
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

    def one(*options: float | None) -> Tensor | None:
        value = d.choice(*options)
        return None if value is None else torch.tensor(value, dtype=torch.float32)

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
            values[param.name] = [one(*options) for _ in shapes]
    if (norm := one(None, 0.5, 7)) is not None:
        values |= {
            "gradNormOptional": norm,
            "maxGradNorm": d.choice(0, 2),
            "skipNonFinite": d.flag(),
        }
    scale, overflow = one(None, None, 3), one(None, None, 0, 0, 1)
    return d.named(gradScaleOptional=scale, foundInfOptional=overflow, **values)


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
