"""Evaluates a case's oracle, and holds results against it."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from opsnn._definitions import Operator
from opsnn._table._cases import Case, Sample, converted


class Mismatch(AssertionError):
    """The operator did not do what the table says."""


def members(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _mapped(sample: Sample, change: Callable[[Any], Any]) -> Sample:
    return tuple(list(map(change, v)) if isinstance(v, list) else change(v) for v in sample)


def _is_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _copied(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value


def _widened(value: Any) -> Any:
    if isinstance(value, torch.dtype) and value.is_floating_point:
        return torch.float64
    return value.to(torch.float64, copy=True) if _is_float(value) else _copied(value)


def _absolute(value: Any) -> Any:
    return abs(value) if _is_float(value) or isinstance(value, float) else _copied(value)


@contextlib.contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    previous = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)


@dataclasses.dataclass(frozen=True)
class Expected:
    """One written tensor, according to the oracle."""

    value: Tensor
    scale: Tensor | None
    dtype: torch.dtype  # The one that is inferred.
    ulps: float

    def compare(self, name: str, given: Tensor) -> None:
        value = self.value.reshape(given.shape)
        if not given.is_floating_point():
            wrong = given != value.to(given.dtype)
            error = torch.zeros(())
        else:
            wrong, error = self._outside(value.double(), given)
        if not wrong.any():
            return
        where = tuple(wrong.nonzero()[0].tolist())
        raise Mismatch(
            f"{name}{list(where)}: expected {value[where].item()!r} within "
            f"{error.expand(given.shape)[where].item():.3g}, given {given[where].item()!r} "
            f"({int(wrong.sum())} of {wrong.numel()} elements are wrong)"
        )

    def _outside(self, value: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
        working = torch.finfo(torch.float64 if self.dtype == torch.float64 else torch.float32)
        scale = value.abs()
        if self.scale is not None:
            scale = torch.fmax(scale, self.scale.reshape(given.shape).nan_to_num(0, working.max))
        error = (self.ulps * (working.eps * scale + working.tiny)).nan_to_num(0, 0)
        low, high = (converted(value + each, given.dtype) for each in (-error, error))
        right = (given >= low) & (given <= high) | (given.isnan() & value.isnan())
        right |= (value.abs() + error > working.max) & (given == value * torch.inf)
        return ~right, error


def _promoted(op: Operator, sample: Sample, position: int | None) -> torch.dtype:
    named = [value for value in sample if isinstance(value, torch.dtype)]
    if named:
        return named[0]
    tensors = [
        member
        for param, value in zip(op.inputs, sample, strict=True)
        for member in (
            value[position : position + 1]
            if position is not None and isinstance(value, list)
            else members(value)
        )
        if _is_float(member) and (param.reads or not any(p.reads for p in op.inputs if p.is_tensor))
    ]
    ranked = [tensor for tensor in tensors if tensor.dim()] if op.promotion else []
    dtypes = [tensor.dtype for tensor in ranked or tensors]
    return functools.reduce(torch.promote_types, dtypes) if dtypes else torch.float32


def expect(op: Operator, case: Case, sample: Sample) -> dict[str, list[Expected]]:
    """By written parameter. What the oracle says nothing of is left out."""
    if case.oracle is None:
        return {}
    written = [param for param in op.params if param.writes]

    def by_param(results: Any) -> list[Any]:
        if len(written) == 1:
            return [results]
        if not isinstance(results, tuple | list):
            return [results] * len(written)
        if len(results) != len(written):
            raise TypeError(f"{case.name}: the table must give {len(written)} results")
        return list(results)

    def evaluate(function: Callable[..., Any], arguments: Sample) -> list[Any]:
        with _default_dtype(torch.float32 if case.native else torch.float64):
            return by_param(function(*arguments))

    prepare = _copied if case.native else _widened
    values = evaluate(case.oracle, _mapped(sample, prepare))
    scales = dtypes = [None] * len(written)
    if case.scale == "absolute":
        scales = evaluate(case.oracle, _mapped(_mapped(sample, prepare), _absolute))
    elif callable(case.scale):
        scales = evaluate(case.scale, _mapped(sample, prepare))
    if case.dtypes is not None:
        dtypes = by_param(case.dtypes(*sample))

    def one(value: Tensor, scale: Any, dtype: Any, position: int | None) -> Expected:
        if isinstance(scale, list | tuple):
            scale = scale[position or 0]
        if isinstance(dtype, list | tuple):
            dtype = dtype[position or 0]
        value = value.detach()
        if case.scale == "largest" and value.numel():
            scale = value.double().nan_to_num(0, 0, 0).abs().max()
        if scale is not None:
            scale = torch.as_tensor(scale, dtype=torch.float64).detach().abs().expand(value.shape)
        if dtype is None:
            is_widened = value.is_floating_point() and not case.native
            dtype = _promoted(op, sample, position) if is_widened else value.dtype
        return Expected(value, scale, dtype, 0 if case.native else case.ulps)

    return {
        param.name: [
            one(member, scale, dtype, i if param.kind == "tensor_list" else None)
            for i, member in enumerate(members(value))
        ]
        for param, value, scale, dtype in zip(written, values, scales, dtypes, strict=True)
        if value is not None
    }
