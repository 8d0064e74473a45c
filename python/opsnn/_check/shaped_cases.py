"""The calls that a plug-in with `shapes` is checked on, and the way to a smaller one."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterator, Mapping

from opsnn import _native, _planning
from opsnn._check.cases import Case, Layout
from opsnn._check.trial import Outcome
from opsnn._definitions import Operator, Param
from opsnn._planning import Settings, Shape

# What each name in the inputs' patterns stands for: one size, or any number of them for "...".
Sizes = Mapping[str, Shape]

_ANY_AXES = "..."
_LAYOUTS: tuple[Layout, ...] = ("unaligned", "strided", "transposed")
# Around a block of the matrix unit, and past the tiles that kernels tend to have.
_AWKWARD = (1, 15, 16, 17, 33, 257, 1031, 4099)
# For the product of all sizes, which bounds the reference's work.
_MOST_WITH_DATA = 1 << 21
_MOST_WITH_DATA_IF_CHOSEN = 1 << 26
_MOST_SHRINKING_ATTEMPTS = 400


@dataclasses.dataclass(frozen=True)
class ShapedCase(Case):
    """`shapes` has one for each input tensor. Without `sizes`, the user chose them."""

    sizes: Sizes | None = None

    def shapes_of(self, param: Param) -> list[Shape]:
        return [self.all_shapes()[param.name]]

    def all_shapes(self) -> dict[str, Shape]:
        """Raises ValueError if the operator refuses the call."""
        shapes = dict(zip(_patterns(self.op), self.shapes, strict=True))
        values: _planning.Values = {p.name: self.settings.get(p.name) for p in self.op.params}
        values |= {name: _native.WithoutData(shape, self.dtype) for name, shape in shapes.items()}
        inferred = _native.infer(self.op, values)
        return shapes | {name: tuple(each[0][1]) for name, each in inferred.items()}

    def is_accepted(self) -> bool:
        try:
            return bool(self.all_shapes())
        except ValueError:
            return False

    def is_planned(self) -> bool:
        """Whether the tiling function takes it too, on the current device."""
        try:
            _native.PlannedCall(self.op, _planning.values_of(self), {})
        except ValueError:
            return False
        return True

    def resized(self, sizes: Sizes) -> "ShapedCase":
        shapes = tuple(
            tuple(n for name in pattern for n in ((int(name),) if name.isdigit() else sizes[name]))
            for pattern in _patterns(self.op).values()
        )
        return dataclasses.replace(self, shapes=shapes, sizes=sizes)


def _pattern(op: Operator, tensor: Param) -> list[str]:
    """The library has checked the text."""
    found = dict(re.findall(r"(\w+)\s*\[(.*?)]", op.shapes or "", re.DOTALL))
    return re.findall(r"[\w.]+", found.get(tensor.name, _ANY_AXES))


def _patterns(op: Operator) -> dict[str, list[str]]:
    return {param.name: _pattern(op, param) for param in op.inputs if param.is_tensor}


def axes_of_copies(case: ShapedCase, tensor: Param) -> Shape:
    """Its shape as a kernel sees it, with the axes of "..." joined."""
    return _joined(case.all_shapes()[tensor.name], _pattern(case.op, tensor) or [_ANY_AXES])


def _joined(shape: Shape, pattern: list[str]) -> Shape:
    if _ANY_AXES not in pattern:
        return shape
    start = pattern.index(_ANY_AXES)
    end = start + len(shape) - len(pattern) + 1
    return (*shape[:start], math.prod(shape[start:end]), *shape[end:])


def _names(op: Operator) -> list[str]:
    names = (name for pattern in _patterns(op).values() for name in pattern)
    return [name for name in dict.fromkeys(names) if not name.isdigit()]


def _near(base: ShapedCase, sizes: Sizes) -> Iterator[ShapedCase]:
    """With the sizes rounded up ever further, the first that the shape rule accepts.

    If the tiling function declines that, also the first that it takes.
    """
    declined = False
    for multiple in (1, 2, 3, 4, 16, 64):
        rounded = {name: tuple(n + -n % multiple for n in each) for name, each in sizes.items()}
        if (case := base.resized(rounded)).is_accepted():
            if case.is_planned():
                yield case
                return
            if not declined:
                declined = True
                yield case


def _distinct(names: list[str], start: int, step: int) -> dict[str, Shape]:
    """All different, so that a swap shows."""
    return {name: (start + step * place,) for place, name in enumerate(names)}


def choices_of_numbers(op: Operator, pinned: Settings) -> list[Settings]:
    """Shapes may depend on a number, so a whole one stays whole."""
    numbers = [param for param in op.inputs if not param.is_tensor]
    usual = {p.name: 2.0 if p.default is None else p.default for p in numbers}
    whole = {p.name for p in numbers if p.default is not None and p.default % 1 == 0}
    other = {n: x + 1 if n in whole else 0.7 / (1 + k) for k, (n, x) in enumerate(usual.items())}
    choices: list[Settings] = [{**usual, **pinned}, {**other, **pinned}]
    return choices[: 1 if choices[0] == choices[1] else 2]


def smallest_useful(base: ShapedCase) -> ShapedCase:
    """A few elements along each axis. Raises the operator's refusal if there is no such call."""
    names = _names(base.op)
    small = _distinct(names, 3, 1)
    tried = (small, dict.fromkeys(names, (4,)), small | {_ANY_AXES: (2, 3)})
    if found := [case for sizes in tried for case in _near(base, sizes)]:
        return next(filter(ShapedCase.is_planned, found), found[0])
    base.resized(small).all_shapes()
    raise AssertionError("a call was both refused and accepted")


def variants(case: ShapedCase, pinned: Settings) -> list[ShapedCase]:
    """At the same shapes."""
    others = [
        dataclasses.replace(case, settings=s) for s in choices_of_numbers(case.op, pinned)[1:]
    ]
    views = [dataclasses.replace(case, layout=layout) for layout in _LAYOUTS if case.with_data]
    return [case, *filter(ShapedCase.is_accepted, others), *views]


def _volume(case: ShapedCase) -> int:
    """The product of all named sizes."""
    sizes: dict[str, int] = {}
    for shape, pattern in zip(case.shapes, _patterns(case.op).values(), strict=True):
        sizes.update(zip(pattern, _joined(shape, pattern), strict=True))
    return math.prod(size for name, size in sizes.items() if not name.isdigit())


def chosen(base: ShapedCase, shapes: tuple[Shape, ...]) -> ShapedCase:
    """At the user's shapes, which the operator has accepted."""
    case = dataclasses.replace(base, shapes=shapes)
    return dataclasses.replace(case, with_data=_volume(case) <= _MOST_WITH_DATA_IF_CHOSEN)


def sweep(base: ShapedCase, pinned: Settings) -> list[ShapedCase]:
    """Smallest first, then empty. The largest have no data."""
    names = _names(base.op)
    small = _distinct(names, 3, 1)
    root = 1 / max(len(names), 1)
    modest = _distinct(names, min(19, int(_MOST_WITH_DATA**root / 2)), 2)
    tried: list[Sizes] = [small, *(dict.fromkeys(names, (n,)) for n in (1, 17, 32))]
    tried += [modest | {name: (n,)} for name in names for n in _AWKWARD]
    tried += [small | {name: (n,)} for name in names for n in (0, 65537)]
    # Enough for a core to have several tiles, and to reuse its buffers.
    for volume in (_MOST_WITH_DATA // 2, 1 << min(20 + 4 * len(names), 32)):
        tried.append(_distinct(names, int(volume**root) | 1, 2))
    if _ANY_AXES in names:
        tried += [modest | {_ANY_AXES: shape} for shape in ((), (3, 5), (2, 1, 3, 2))]
    cases = [smallest_useful(base), *(case for sizes in tried for case in _near(base, sizes))]
    for case in _near(base, modest | ({_ANY_AXES: (3, 7)} if _ANY_AXES in names else {})):
        cases += variants(case, pinned)
    distinct = {(c.shapes, c.layout, *c.settings.items()): c for c in cases}.values()
    return [
        dataclasses.replace(case, with_data=_volume(case) <= _MOST_WITH_DATA)
        for case in sorted(distinct, key=lambda case: _volume(case) or math.inf)
    ]


def _smaller(dims: Shape) -> Iterator[Shape]:
    """Failures come and go with remainders, so bisection alone would miss the smallest."""
    if len(dims) > 1:
        yield (math.prod(dims),)
    for axis, n in enumerate(dims):
        powers = ((1 << k) + 1 for k in range(n.bit_length()))
        for less in sorted({*range(1, 18), *powers, *(n - (n >> k) for k in range(1, 6)), n - 1}):
            if 0 < less < n:
                yield (*dims[:axis], less, *dims[axis + 1 :])


def shrink(failed: Outcome, attempt: Callable[[ShapedCase], Outcome]) -> Outcome:
    """The smallest case found that fails in the same way, one size at a time."""
    assert failed.failure is not None
    best, kind, attempts = failed, failed.failure.kind, 0

    def adopt(case: ShapedCase) -> bool:
        nonlocal best, attempts
        if (attempts := attempts + 1) > _MOST_SHRINKING_ATTEMPTS or not case.is_accepted():
            return False
        outcome = attempt(case)
        fails = outcome.failure is not None and outcome.failure.kind == kind
        best = outcome if fails else best
        return fails

    def shorten(name: str) -> bool:
        case = best.case
        return any(adopt(case.resized({**case.sizes, name: n})) for n in _smaller(case.sizes[name]))

    adopt(dataclasses.replace(best.case, layout="dense"))
    while any([shorten(name) for name in best.case.sizes or ()]):  # noqa: C419  Each gets a turn.
        pass
    return best
