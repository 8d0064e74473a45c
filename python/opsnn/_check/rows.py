"""What the table holds about an operator, and what its rows are written with."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import torch

from opsnn import _aten
from opsnn._check.draw import Draw, Sample, drawn
from opsnn._definitions import Operator

Sampler = Callable[[Draw], Sample]


class Arguments:
    """A sample, with an attribute for each parameter."""

    def __init__(self, op: Operator, sample: Iterable[Any]) -> None:
        self.op = op
        self.values = dict(zip((param.name for param in op.inputs), sample, strict=True))

    def __getattr__(self, name: str) -> Any:
        return self.values[name]

    def twin(self, **changes: Any) -> Any:
        """What the operator's twin in ATen makes of them, with some replaced."""
        return _aten.bind(self.op, list((self.values | changes).values()))()


@dataclasses.dataclass(frozen=True)
class Scaled:
    """What an oracle returns that works out its own scale. Its row gives `ulps`."""

    results: Any
    scales: Any


@dataclasses.dataclass(frozen=True)
class Row:
    sample: Sampler = drawn  # Trailing defaults may be left out.
    # It gets copies, with floating-point tensors and dtypes widened to float64, which is torch's
    # default dtype meanwhile. It returns a value for each parameter that is written, in order: a
    # tensor, a list for a list, or None for one that is not to be compared.
    oracle: Callable[[Arguments], Any] | None = Arguments.twin
    # The bound: so many float32 ulps (float64 ones for a float64 result) of the value, or of the
    # scale if that is larger. 0 asks for the exact value, rounded once to the output's dtype.
    # With neither, the bound is derived from the oracle's sensitivity; a scale alone has 4 ulps.
    ulps: float | None = None
    # "absolute" is the oracle on absolute values, and "largest" each result's largest magnitude.
    # A function is called like the oracle, and its results are broadcast.
    scale: Callable[[Arguments], Any] | Literal["absolute", "largest"] | None = None
    # How many terms the oracle adds in a row. In float64 it may itself lose an ulp to each.
    terms: Callable[[Arguments], int] | None = None
    # Methods with a bound of their own, for the results that explain says they make. Each gives the
    # error that it is allowed from a result's name, its exact value and the error allowed above.
    methods: Mapping[str, Callable[[str, torch.Tensor, torch.Tensor], torch.Tensor]] | None = None
    # The oracle runs in the sample's own dtypes and must be matched exactly: copies, comparisons.
    native: bool = False
    # check(result, *sample) asserts what no oracle can, as of random numbers.
    check: Callable[..., None] | None = None
    # The dtypes that are inferred, laid out like the results, given the sample as it was drawn. By
    # default they are ATen's where operands are promoted. Otherwise a floating-point result has
    # that of a dtype argument, or else the promoted one of the floating-point tensors.
    dtypes: Callable[[Arguments], Any] | None = None

    @property
    def derives_bound(self) -> bool:
        return not self.native and self.ulps is None and self.scale is None

    def allowed_ulps(self, op: Operator) -> float:
        """A derived bound has room for the several steps of what is not one formula."""
        if self.native or self.ulps is not None:
            return self.ulps or 0
        return 8 if self.derives_bound and op.engine != "stream" else 4


@dataclasses.dataclass(frozen=True)
class Refusal:
    pattern: str
    arguments: Sample
    changes: dict[str, Any]


ROWS: dict[str, dict[str, Any]] = collections.defaultdict(dict)
REFUSALS: dict[str, list[Refusal]] = collections.defaultdict(list)


def row(names: str, **fields: Any) -> Callable[[Sampler], Sampler]:
    """Sets fields of `Row` for operators, separated by spaces. As a decorator, `sample` too."""
    for name in names.split():
        for field, value in fields.items():
            if ROWS[name].setdefault(field, value) is not value:
                raise ValueError(f"the table has {field} twice for {name}")
    return lambda sampler: (row(names, sample=sampler), sampler)[1]


def refuse(names: str, pattern: str, /, *arguments: Any, **changes: Any) -> None:
    """A call that must write nothing, and raise with a message in which the pattern is found.

    A keyword may replace one of the positional arguments.
    """
    for name in names.split():
        REFUSALS[name].append(Refusal(pattern, arguments, changes))


def ones(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.ones(shape, dtype=dtype)


def gradient(forward: Callable[..., Any], dy: torch.Tensor, *inputs: torch.Tensor | None) -> Any:
    """By autograd, the gradient of `forward(*inputs)` for each input; None for an absent one."""
    with torch.enable_grad():
        leaves = [None if x is None else x.detach().requires_grad_() for x in inputs]
        present = [x for x in leaves if x is not None]
        y = forward(*leaves)
        found = iter(torch.autograd.grad(y, present, dy.reshape(y.shape), materialize_grads=True))
    results = tuple(None if x is None else next(found) for x in leaves)
    return results[0] if len(results) == 1 else results
