"""Evaluates a row's oracle, and holds results against it."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opsnn._aten import name_of
from opsnn._check.draw import Sample
from opsnn._check.memory import Array
from opsnn._check.rows import Arguments, Row, Scaled
from opsnn._check.trial import Comparison
from opsnn._definitions import Operator, Param

_RANDOM_NUDGES = 8


def members(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def tensors(*values: Any) -> list[Tensor]:
    return [member for value in values for member in members(value) if torch.is_tensor(member)]


def mapped(change: Callable[[Tensor], Any], value: Any) -> Any:
    """With each tensor changed, in lists and tuples too."""
    if isinstance(value, list | tuple):
        return [mapped(change, member) for member in value]
    return change(value) if torch.is_tensor(value) else value


def to_numpy(tensor: Tensor) -> Array:
    bits = tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor
    return bits.numpy().view(name_of(tensor.dtype))


def to_torch(array: Array) -> Tensor:
    """A dense copy."""
    dense = np.array(array, order="C")
    if dense.dtype.name == "bfloat16":
        return torch.from_numpy(dense.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(dense)


def converted(x: Tensor, dtype: torch.dtype) -> Tensor:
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


def is_on(name: str | None, element: int | None, values: Mapping[str, Any]) -> bool:
    """Whether a parameter's condition holds."""
    switch = True if name is None else values[name] if element is None else values[name][element]
    return torch.is_tensor(switch) or bool(switch)


@dataclasses.dataclass(frozen=True)
class Expected:
    """One written tensor, according to the oracle."""

    value: Tensor
    scale: Tensor
    dtype: torch.dtype  # The one that is inferred.
    ulps: float
    sensitivity: Callable[[], Tensor] | None  # A further scale, found only if it is needed.

    def compare(self, name: str, position: int, given: Tensor) -> Comparison:
        if given.is_complex():
            value, scale = torch.view_as_real(self.value), self.scale[..., None]
            parts = Expected(
                value, scale.expand(value.shape), self.dtype.to_real(), self.ulps, None
            )
            return parts.compare(name, position, torch.view_as_real(given))
        given, value = given.flatten(), self.value.flatten()
        if not given.is_floating_point():
            ulps = torch.where(given == value.to(given.dtype), 0, math.inf)
        elif (ulps := self._errors(given, self.scale)).any() and self.sensitivity:
            ulps = self._errors(given, torch.fmax(self.scale, self.sensitivity()))
        return Comparison(name, position, to_numpy(given), to_numpy(value), ulps.numpy(), self.ulps)

    def _errors(self, given: Tensor, scale: Tensor) -> Tensor:
        """In ulps, but 0 for the rounding of any number that is within the bound."""
        working = torch.finfo(torch.float64 if self.dtype == torch.float64 else torch.float32)
        value, scale = self.value.double().flatten(), scale.flatten().nan_to_num(0, working.max)
        unit = working.eps * torch.fmax(value.abs(), scale) + working.tiny
        error = (self.ulps * unit).nan_to_num(0, 0)
        low, high = (converted(value + each, given.dtype) for each in (-error, error))
        right = (given >= low) & (given <= high) | (given.isnan() & value.isnan())
        right |= (value.abs() + error > working.max) & (given == value * torch.inf)
        ulps = ((given - value).abs() / unit).nan_to_num(math.inf, math.inf)
        return torch.where(right, 0, ulps.clamp(min=math.nextafter(self.ulps, math.inf)))


Expectation = dict[str, list[Expected]]


def widened(op: Operator, sample: Sample) -> Sample:
    def wide(param: Param, value: Any) -> Any:
        if param.dtypes and "float64" not in param.dtypes:
            return value
        if isinstance(value, torch.dtype) and value.is_floating_point:
            return torch.float64
        return mapped(lambda x: x.double() if x.is_floating_point() else x, value)

    return tuple(map(wide, op.inputs, sample))


def _absolute(value: Any) -> Any:
    magnitudes = mapped(lambda x: x.abs() if x.is_floating_point() else x, value)
    return abs(value) if isinstance(value, float) else magnitudes


def _stored(param: Param, value: Any, like: list[Tensor]) -> Any:
    """A number as a 16-bit tensor would hold it, so that torch has nothing left to round twice."""
    if param.kind != "scalar" or like[0].dtype not in (torch.float16, torch.bfloat16):
        return value
    return converted(torch.tensor(value, dtype=torch.float64), like[0].dtype).item()


def _evaluate(function: Callable[..., Any], op: Operator, sample: Any, wide: bool = True) -> Any:
    previous = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64 if wide else torch.float32)
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            sample = widened(op, sample) if wide else sample
            return function(Arguments(op, [mapped(torch.clone, value) for value in sample]))
    finally:
        torch.set_default_dtype(previous)


def _by_param(op: Operator, results: Any) -> dict[str, Any]:
    names = [param.name for param in op.params if param.writes]
    results = results.results if isinstance(results, Scaled) else results
    if len(names) == 1 or not isinstance(results, tuple | list):
        return dict.fromkeys(names, results)
    return dict(zip(names, results[: len(names)], strict=True))


def _promoted(op: Operator, sample: Sample, position: int | None) -> torch.dtype:
    if named := [value for value in sample if isinstance(value, torch.dtype)]:
        return named[0]
    reads = any(param.reads for param in op.inputs if param.is_tensor)
    part = slice(None) if position is None else slice(position, position + 1)
    floats = [
        tensor
        for param, value in zip(op.inputs, sample, strict=True)
        for tensor in tensors(value[part] if isinstance(value, list) else value)
        if tensor.is_floating_point() and (param.reads or not reads)
    ]
    ranked = [tensor for tensor in floats if tensor.dim()] if op.promotion else []
    dtypes = [tensor.dtype for tensor in ranked or floats]
    return functools.reduce(torch.promote_types, dtypes) if dtypes else torch.float32


def _nudged(op: Operator, sample: Sample, step: float, least: float) -> Iterator[list[list[Any]]]:
    """Pairs of samples in which one argument moves in opposite directions."""
    random = torch.Generator().manual_seed(0)
    directions: list[Callable[[Tensor], Tensor]] = [torch.sign]
    if op.engine != "stream":
        directions += [torch.ones_like]
        directions += [lambda x: 2 * torch.rand(x.shape, generator=random) - 1] * _RANDOM_NUDGES
    for place, param in enumerate(op.inputs):
        is_promoted = op.promotion and not param.dtypes
        xs = [x.double() for x in tensors(sample[place]) if is_promoted or x.is_floating_point()]
        if param.form == "elements" and xs:
            for direction in directions:
                moves = [(x, direction(x) * x.abs().nan_to_num(0, 0).clamp(min=least)) for x in xs]
                pair = ([x + size * move for x, move in moves] for size in (step, -step))
                values = (each if param.kind == "tensor_list" else each[0] for each in pair)
                yield [[*sample[:place], value, *sample[place + 1 :]] for value in values]


def expect(op: Operator, row: Row, sample: Sample, rounded: bool = False) -> Expectation:
    """By written parameter. What is switched off, or the oracle says nothing of, is left out.

    A derived bound is relative to the oracle's sensitivity: how far a result moves, in proportion,
    when one tensor changes a little. For a formula that is its largest term, |x * dy/dx|. Elsewhere
    the elements move every way, each by a share of at least 1, since the logarithm of a sum has an
    absolute error. Of two opposite nudges the smaller effect counts, so a jump excuses nothing.

    `rounded` is for samples that may be ill conditioned: it widens any bound but 0 to what the
    rounding of an input to float32 can do, jumps included.
    """
    if (oracle := row.oracle) is None:
        return {}
    if row.native and oracle is Arguments.twin:
        pairs = zip(op.inputs, sample, strict=True)
        sample = tuple(_stored(param, value, tensors(*sample)) for param, value in pairs)
    results = _evaluate(oracle, op, sample, wide=not row.native)
    scales = results.scales if isinstance(results, Scaled) else None
    if row.scale == "absolute":
        scales = _evaluate(oracle, op, map(_absolute, sample))
    elif callable(row.scale):
        scales = _evaluate(row.scale, op, sample)
    infer = row.dtypes
    if infer is None and op.promotion and oracle is Arguments.twin:
        infer = _dtypes_of_twin
    dtypes = _by_param(op, infer and _evaluate(infer, op, sample, wide=False))
    has_sums = row.derives_bound and op.engine != "stream"
    step, choose = (2.0**-23, torch.fmax) if rounded else (2.0**-30, torch.fmin)

    @functools.cache
    def nudged_results() -> list[list[dict[str, Any]]]:
        pairs = _nudged(op, sample, step, least=int(has_sums))
        return [[_by_param(op, _evaluate(oracle, op, each)) for each in pair] for pair in pairs]

    def one(param: Param, position: int, value: Tensor) -> Expected:
        def sensitivity() -> Tensor:
            largest = torch.zeros_like(value)
            for pair in nudged_results():
                up, down = (members(each[param.name])[position].detach() - value for each in pair)
                largest = largest.fmax(choose(up.abs(), down.abs()).nan_to_num(0, 0) / step)
            return largest

        scale, dtype = (
            each[position] if isinstance(each, list | tuple) else each
            for each in (_by_param(op, scales)[param.name], dtypes[param.name])
        )
        if row.scale == "largest" and value.numel():
            scale = value.double().nan_to_num(0, 0, 0).abs().max()
        scale = torch.as_tensor(0 if scale is None else scale, dtype=torch.float64).detach()
        if dtype is None and value.is_floating_point() and not row.native:
            dtype = _promoted(op, sample, position if param.kind == "tensor_list" else None)
        ulps = row.allowed_ulps(op) + (has_sums and dtype == torch.float64) * lost_in_sums(sample)
        if row.terms and dtype == torch.float64:
            ulps += row.terms(Arguments(op, sample))
        widens = row.derives_bound or (rounded and ulps)
        scale = scale.abs().expand(value.shape)
        return Expected(value, scale, dtype or value.dtype, ulps, sensitivity if widens else None)

    values, given = _by_param(op, results), Arguments(op, sample).values
    return {
        p.name: [one(p, i, member.detach()) for i, member in enumerate(members(values[p.name]))]
        for p in op.params
        if values.get(p.name) is not None and is_on(p.used_if, p.used_if_element, given)
    }


def with_bounds_of_methods(row: Row, expected: Expectation, notes: list[str]) -> Expectation:
    """The notes are those of explain."""
    changed = dict(expected)
    for method, allowed in (row.methods or {}).items():
        for name in expected:
            if any(note.startswith(f"{name} by {method}") for note in notes):
                (each,) = expected[name]
                unit = each.ulps * torch.finfo(torch.float32).eps
                scale = allowed(name, each.value, each.scale * unit) / unit
                changed[name] = [dataclasses.replace(each, scale=scale.expand(each.value.shape))]
    return changed


def _dtypes_of_twin(a: Arguments) -> Any:
    return mapped(lambda result: result.dtype, a.twin())


def lost_in_sums(sample: Sample) -> int:
    """In float64 the oracle has no bits to spare, and its running sums lose up to an ulp a term."""
    return max(map(torch.numel, tensors(*sample)), default=0)


def compare(expected: Expectation, results: Mapping[str, Any]) -> Iterator[Comparison]:
    """The results are tensors, lists of them, or None, by name."""
    for name, each in expected.items():
        if results.get(name) is not None:
            pairs = enumerate(zip(each, members(results[name]), strict=True))
            yield from (
                wanted.compare(name, position, given) for position, (wanted, given) in pairs
            )
