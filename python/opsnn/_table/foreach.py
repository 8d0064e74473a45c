"""Operators over lists of tensors, and loss scaling."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opsnn._table import Draw, Entry, Sample, case, ones, refuse


def _lists(d: Draw, count: int, special: bool = False) -> list[list[Tensor]]:
    shapes = [d.shape() for _ in range(d.integer(1, 2 if d.large else 6))]
    return [[d.tensor(shape, -9, 9, special=special) for shape in shapes] for _ in range(count)]


def _factor(d: Draw) -> Any:
    """A tensor for the operators that read it on the device."""
    number = d.number() if d.dtype.is_floating_point else d.integer(0, 3)
    in_tensor = not d.name.endswith("V2")
    return torch.full(d.choice((), (1,)), number, dtype=d.dtype) if in_tensor else number


def _each(names: str, formula: Callable[..., Tensor], **options: Any) -> Entry:
    """`formula` takes one member of each list, and the last argument's number for that position."""

    def oracle(*sample: Any) -> list[Tensor]:
        *lists, last = sample
        numbers = torch.as_tensor(last).flatten().tolist() if torch.is_tensor(last) else last
        numbers = numbers if isinstance(numbers, list) else [numbers]
        return [
            formula(*members, numbers[i % len(numbers)])
            for i, members in enumerate(zip(*lists, strict=True))
        ]

    return case(names, oracle=oracle, **{"scale": "absolute", **options})


@_each(
    "ForeachMulScalar ForeachMulScalarV2",
    torch.mul,
    refusals=[refuse("xs: expected at least 1 tensor", [], ones(1))],
)
@_each("ForeachAddScalar ForeachAddScalarV2", torch.add)
@_each("ForeachDivScalarV2", torch.div)
def _with_number(d: Draw) -> Sample:
    return *_lists(d, 1), _factor(d)


@_each(
    "ForeachDivScalarList",
    torch.div,
    refusals=[refuse("s: expected a list of length 1 like xs", [ones(2)], [1, 2])],
)
def _with_numbers(d: Draw) -> Sample:
    (xs,) = _lists(d, 1, special=True)
    return xs, [d.choice(d.number(1, 2), d.integer(1, 9)) for _ in xs]


@_each(
    "ForeachAddList ForeachAddListV2",
    lambda x, y, alpha: torch.add(x, y, alpha=alpha),
    refusals=[
        refuse("ys: expected a list of length 2", [ones(2), ones(2)], [ones(2)], ones(1)),
        refuse(r"ys\[0\]: expected shape \[2\]", [ones(2)], [ones(1)], ones(1)),
    ],
)
def _two_lists(d: Draw) -> Sample:
    return *_lists(d, 2), _factor(d)


@_each("ForeachAddcmulScalar ForeachAddcmulScalarV2", lambda x, a, b, value: x + value * a * b)
@_each("ForeachAddcdivScalarV2", lambda x, a, b, value: x + value * (a / b))
def _three_lists(d: Draw) -> Sample:
    d.dtype = d.float_dtype() if "div" in d.name else d.dtype
    return *_lists(d, 3), _factor(d)


@_each(
    "ForeachAddcdivScalarList",
    lambda x, a, b, value: x + value * (a / b),
    refusals=[refuse(r"value: expected shape \[1\]", *[[ones(2)]] * 3, ones(2))],
)
def _three_lists_and_numbers(d: Draw) -> Sample:
    d.dtype = d.float_dtype()
    lists = _lists(d, 3)
    return *lists, d.tensor([len(lists[0])])


@case(
    "ForeachLerpScalar",
    oracle=torch._foreach_lerp,
    scale=lambda xs, ys, _: [x.abs() + y.abs() for x, y in zip(xs, ys, strict=True)],
)
def _lerp(d: Draw) -> Sample:
    return *_lists(d, 2), d.choice(0.0, 1.0, d.number(0, 1), d.number(0, 1))


@case("ForeachSqrt", oracle=lambda xs: [x.sqrt() for x in xs], ulps=1)
@case("ForeachZeroInplace", oracle=lambda xs: [torch.zeros_like(x) for x in xs], native=True)
def _one_list(d: Draw) -> Sample:
    return tuple(_lists(d, 1, special=True))


def _unscale(grads: list[Tensor], found: Tensor, factor: Tensor) -> Any:
    found = found.float()
    torch._amp_foreach_non_finite_check_and_unscale_(grads, found, factor.float())
    return grads, found


@case(
    "ForeachNonFiniteCheckAndUnscale",
    oracle=_unscale,
    dtypes=lambda grads, *_: ([grad.dtype for grad in grads], torch.float32),
    ulps=1,
)
def _unscale_sample(d: Draw) -> Sample:
    found = torch.tensor([float(d.chance(0.2))])
    return *_lists(d, 1, special=True), found, torch.tensor(d.choice(1.0, 2.0**-8, 0.3))


def _update_scale(scale: Tensor, tracker: Tensor, *rest: Any) -> Any:
    return torch._amp_update_scale_(scale, tracker, *rest), tracker


@case(
    "AmpUpdateScale",
    oracle=_update_scale,
    native=True,
    refusals=[refuse("scale: expected a shape of 1", ones(2), ones(2, dtype=torch.int32), ones(2))],
)
def _update_scale_sample(d: Draw) -> Sample:
    scale = torch.tensor([d.choice(65536.0, 0.3, 3e38)])
    tracker = torch.tensor([d.integer(1, 2)], dtype=torch.int32)
    return scale, tracker, torch.tensor([float(d.chance(0.3))]), d.number(1, 3), d.number(0, 1), 3
