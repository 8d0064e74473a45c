"""What a case is, and where the cases are found."""

import dataclasses
import functools
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import torch

from opsnn._definitions import Operator
from opsnn._table._draw import Draw

Sample = tuple[Any, ...]
Sampler = Callable[[Draw], Sample]
Entry = Callable[[Sampler], Sampler]


@dataclasses.dataclass(frozen=True)
class Refusal:
    pattern: str
    arguments: Sample
    keywords: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    sample: Sampler
    oracle: Callable[..., Any] | None = None
    # What errors are relative to, where terms cancel. "absolute" is the oracle on the absolute
    # values of its floating-point arguments, and "largest" each result's largest magnitude. A
    # function is called like the oracle, and its results are broadcast.
    scale: Callable[..., Any] | Literal["absolute", "largest"] | None = None
    ulps: float = 4  # 0 asks for the exact value, rounded once to the output's dtype.
    # The oracle runs in the sample's own dtypes and must be matched exactly: copies, comparisons.
    native: bool = False
    # check(results, *sample) asserts what no oracle can, as with ties or random numbers. `results`
    # is a tuple like the oracle's, in the dtypes that were written, and the sample is not widened.
    check: Callable[..., Any] | None = None
    # dtypes(*sample) gives the dtypes that are inferred, laid out like the oracle's results. By
    # default a floating-point result has that of a dtype argument, or else the promoted one of the
    # floating-point tensors, and any other has the oracle's.
    dtypes: Callable[..., Any] | None = None
    other_dtypes: bool = True  # A given output may have another dtype than the inferred one.
    aliasing: bool = True  # An output may be an input of the same shape and dtype.
    refusals: Sequence[Refusal] = ()


_CASES: dict[str, Case] = {}


def case(names: str, **options: Any) -> Entry:
    """Enters a sampler for the operators, whose names are separated by spaces. See `Case`."""

    def enter(sampler: Sampler) -> Sampler:
        for name in names.split():
            if name in _CASES:
                raise ValueError(f"{name} is in the table twice")
            _CASES[name] = Case(name, sampler, **options)
        return sampler

    return enter


def refuse(pattern: str, /, *arguments: Any, **keywords: Any) -> Refusal:
    """A call that must write nothing, and raise with a message in which the pattern is found."""
    return Refusal(pattern, arguments, keywords)


def ones(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.ones(shape, dtype=dtype)


def converted(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """x.to(dtype) with one rounding. Torch reaches the 16-bit dtypes by way of float32."""
    if dtype not in (torch.float16, torch.bfloat16):
        return x.to(dtype)
    info, wide = torch.finfo(dtype), x.double()
    binade = torch.ldexp(torch.ones_like(wide), torch.frexp(wide).exponent - 1)
    spacing = binade.clamp(min=info.tiny) * info.eps
    steps = wide / spacing
    if x.dtype == torch.int64:  # What float64 dropped decides a tie.
        dropped = x - wide.clamp(max=2.0**63 - 1024).long()
        steps = steps + dropped.sign() * (steps % 1 == 0.5) / 4
    return (steps.round() * spacing).to(dtype)


def stored(value: float, like: torch.Tensor) -> float:
    """A number as a 16-bit tensor would hold it, so that torch has nothing left to round twice."""
    if not like.is_floating_point() or like.element_size() > 2:
        return value
    return converted(torch.tensor(value, dtype=torch.float64), like.dtype).item()


def gradient(forward: Callable[..., Any], dy: torch.Tensor, *inputs: torch.Tensor | None) -> Any:
    """By autograd, the gradient of `forward(*inputs)` for each input; None for an absent one."""
    with torch.enable_grad():
        leaves = [None if x is None else x.detach().requires_grad_() for x in inputs]
        present = [x for x in leaves if x is not None]
        y = forward(*leaves)
        found = iter(torch.autograd.grad(y, present, dy.reshape(y.shape), materialize_grads=True))
    results = tuple(None if x is None else next(found) for x in leaves)
    return results[0] if len(results) == 1 else results


@functools.cache
def _load() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if not module.name.startswith("_"):
            importlib.import_module(f"{__package__}.{module.name}")


def find(op: Operator) -> Case | None:
    """The operator's case, which for an in-place twin may bear the name of its base."""
    _load()
    base = op.name.removeprefix("Inplace") if op.in_place_twin else op.name
    return _CASES.get(op.name) or _CASES.get(base)
