"""The operators' definitions, as the library reports them."""

import dataclasses
import functools
import json
from typing import Any, Literal

from opsnn import _native, _plugins, _spelling

# In the order of opsnnArgumentKind.
Kind = Literal[
    "tensor",
    "tensor_list",
    "scalar",
    "double",
    "bool",
    "int",
    "int_array",
    "bool_array",
    "dtype",
    "string",
    "scalar_list",
]


@dataclasses.dataclass(frozen=True)
class Param:
    name: str
    meaning: str
    kind: Kind
    width: Literal["float", "int8", "lower_half"] | None  # In C, where it is not the kind's usual.
    form: (
        Literal["elements", "rank_0_or_1", "one_element", "first_element", "one_per_position"]
        | None
    )
    duty: str | None
    reads: bool
    writes: bool
    output: bool  # A result of an inferred shape, unlike a tensor that is updated or overwritten.
    sized_by_data: bool  # An output that is inferred with room, of which the result takes a part.
    optional: bool
    dtypes: tuple[str, ...]  # Empty: the operator's.
    range: str | None
    limits: tuple[float, float] | None  # The ends of that range, as far as they are finite.
    operand: bool  # A number whose kind takes part in promotion, unlike a factor.
    rounded: bool  # A number that takes the elements' dtype, to be compared or stored.
    default: float | None
    replaces: str | None
    choices: tuple[str, ...]
    used_if: str | None
    used_if_element: int | None
    written_if: str | None

    @property
    def is_tensor(self) -> bool:
        return self.kind in ("tensor", "tensor_list")


@dataclasses.dataclass(frozen=True)
class Kernel:
    name: str
    device: str


@dataclasses.dataclass(frozen=True)
class Operator:
    name: str
    function: str
    aten: str | None  # The ATen overload that computes the same; see _aten.py.
    header: str
    summary: str
    formula: str
    notes: str
    dtypes: tuple[str, ...]
    extra_dtypes: tuple[str, ...]  # Complex, or only stored. Such a call runs as a graph of parts.
    family: str
    engine: str
    in_place_twin: bool
    promotion: Literal["common", "to_float", "to_bool"] | None
    mixed_dtypes: bool
    min_rank: int
    max_rank: int
    allows_empty: bool
    plugin: bool
    shapes: str | None  # Of a plug-in's that is not elementwise: "a[m, k], b[k, n] -> c[m, n]".
    backward: str | None  # Of a plug-in's: the operator that gives its gradients.
    params: tuple[Param, ...]
    kernels: tuple[Kernel, ...]

    @property
    def inputs(self) -> tuple[Param, ...]:
        """What the caller brings: tensors, those written in place too, and attributes."""
        return tuple(param for param in self.params if not param.output)

    @property
    def outputs(self) -> tuple[Param, ...]:
        return tuple(param for param in self.params if param.output)

    @property
    def devices(self) -> tuple[str, ...]:
        """Where every call runs. Off the CPU, a composite runs only if its parts do."""
        whole = (k for k in self.kernels if k.device == "cpu" or k.name != "graph")
        return tuple(dict.fromkeys(kernel.device for kernel in whole))

    @property
    def is_update(self) -> bool:
        """An optimizer's or an elementwise plug-in's, whose tensors all have one shape."""
        if self.plugin:
            return self.shapes is None
        return self.family == "optimizers" and self.engine == "stream"

    def param(self, name: str) -> Param:
        return next(param for param in self.params if param.name == name)


def all_operators() -> tuple[Operator, ...]:
    """Every operator registered at this moment."""
    _plugins.load_installed()
    return _parse(_native.describe_operators())


def find(name: str) -> Operator:
    """The operator of this name. Raises ValueError, suggesting the nearest, if there is none."""
    operators = {operator.name: operator for operator in all_operators()}
    if name in operators:
        return operators[name]
    folded = {known.lower(): known for known in operators}
    hint = _spelling.suggestion(name.lower().replace("_", ""), folded)
    raise ValueError(f"no operator is named {name!r}" + (f"; {hint}" if hint else ""))


@functools.lru_cache(maxsize=1)
def _parse(report: str) -> tuple[Operator, ...]:
    return tuple(_record(Operator, entry) for entry in json.loads(report))


def _record(kind: Any, entry: dict[str, Any]) -> Any:
    """Keeps the keys that we know: later versions of the library may add others."""
    values = {field.name: entry[field.name] for field in dataclasses.fields(kind)}
    if kind is Operator:
        values["params"] = [_record(Param, param) for param in entry["params"]]
        values["kernels"] = [_record(Kernel, kernel) for kernel in entry["kernels"]]
    return kind(**{name: tuple(v) if isinstance(v, list) else v for name, v in values.items()})
