"""`opsnn bench ops`. An operator whose definition has `.aten` needs nothing here.

It is timed on SHAPES against that overload. Each module holds a family's entries for those that
need another target, other arguments or another peer:

    benchmark("Gelu", 1.2)
    benchmark("Softmax", 1.2, {"attention": ((96, 256, 256), -1)})
    benchmark("Cat", 1, [(512, 64)], lambda shape, dtype: race("Cat", [randn(shape, dtype)] * 2))
"""

import contextlib
import dataclasses
import functools
import importlib
import inspect
import math
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from opsnn import _aten, _definitions, ops
from opsnn.cli._bench import memory
from opsnn.cli._bench.cases import BareLoop, Benchmark, Race, Work
from opsnn.cli._errors import CommandError

SHAPES = {"transformer": (1024, 3072), "resnet": (8, 64, 56, 56), "odd": (333, 1001)}
FP32, BF16, FP16 = (torch.float32,), (torch.bfloat16,), (torch.float16,)
_TOLERANCE_IN_16_BITS = 3e-2
_MOST_STREAMS = 8
_ENTRIES: list[Benchmark] = []


def benchmarks() -> list[Benchmark]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    entered = {case.name.split()[0] for case in _ENTRIES}
    derived = []
    for op in _definitions.all_operators():
        if op.aten and op.name not in entered:
            dtypes = [getattr(torch, name) for name in op.dtypes]
            usual = [dtype for dtype in FP32 + BF16 if dtype in dtypes]
            with contextlib.suppress(LookupError):  # An older torch may lack the overload.
                _aten.twin(op)
                derived += _cases(op.name, 1, SHAPES, None, usual or dtypes[:1])
    return _ENTRIES + derived


def benchmark(
    title: str,
    target: float,
    cases: Sequence[Any] | Mapping[str, Any] = SHAPES,
    prepare: Callable[[Any, torch.dtype], Race] | None = None,
    dtypes: Sequence[torch.dtype] = FP32 + BF16,
    **fields: Any,
) -> None:
    """Enters each case in each dtype. The title starts with the operator's name.

    A case is whatever `prepare` takes. Without that, it is the operator's arguments, among which a
    tuple stands for a tensor of that shape; or it is one shape, for all its tensors.
    """
    _ENTRIES.extend(_cases(title, target, cases, prepare, dtypes, **fields))


def race(
    name: str,
    *arguments: Any,
    into: Mapping[str, Any] | None = None,
    allocate: bool = False,
    peer: Callable[[Any], Any] | None = None,
    rivals: Mapping[str, Work] | None = None,
    reads: Sequence[Tensor] | None = None,
    **fields: Any,
) -> Race:
    """Of an operator against its ATen twin, or against a `peer` that is given outputs of its own.

    Both sides write into given outputs if the peer has a fast form for that, and otherwise, or with
    `allocate`, both allocate. `into` gives ours its outputs regardless. `reads` are what a bare
    loop must read, by default all large inputs; if empty, there is no memory limit.
    """
    op, function = _definitions.find(name), getattr(ops, name)
    bound = inspect.signature(function).bind(*arguments)
    bound.apply_defaults()
    if not op.outputs:  # Values that were updated again and again would leave their range.
        written = _flat([a for a, p in zip(bound.args, op.inputs, strict=True) if p.writes])
        kept = [tensor.clone() for tensor in written]
        fields["reset"] = lambda: torch._foreach_copy_(written, kept)
    results = function(*arguments, **(into or {}))
    each = results if len(op.outputs) > 1 else [results] * len(op.outputs)
    outputs = {p.name: out for p, out in zip(op.outputs, each, strict=True) if out is not None}
    if op.outputs:
        written = _flat(each)

    if peer:
        own = [torch.empty_like(out) for out in outputs.values()]
        peers: dict[str, Work] = {"torch": functools.partial(peer, own[0])}
    else:
        peers = {"torch": _quickest_entry(_aten.bind(op, bound.args))}
        if op.outputs and not allocate:
            plain: Any = _aten.bind(op, bound.args)
            given: Any = _aten.bind(op, bound.args, out=plain())
            allocate = given.func is plain.func
            peers |= {} if allocate else {"torch, out=": _quickest_entry(given)}
    call = functools.partial(function, *arguments, **(into or ({} if allocate else outputs)))
    ours: Work = call if op.outputs else lambda: call() or written
    limit = traffic(_flat(arguments) if reads is None else reads, written) if reads != [] else []
    return Race(ours, peers | dict(rivals or {}), limit, **fields)


def traffic(reads: Sequence[Tensor], writes: Sequence[Tensor] = ()) -> list[BareLoop]:
    """Bare loops over dense tensors, but for the small ones. They overwrite the outputs."""
    least = max(1, max(tensor.nbytes for tensor in (*reads, *writes)) // 8)
    read, written = ({t.data_ptr(): t for t in ts if t.nbytes >= least} for ts in (reads, writes))
    overwrite = not read.keys() & written.keys()
    sides = [t for address, t in read.items() if address not in written], [*written.values()]
    # Tensors of one length are streamed side by side, and others one after another.
    if sum(map(len, sides)) <= _MOST_STREAMS:
        lengths = {tensor.nbytes for side in sides for tensor in side}
        loops = [[[[t] for t in side if t.nbytes == n] for side in sides] for n in lengths]
    else:
        loops = [[[sides[0]], []]] * bool(sides[0]) + [[[], [sides[1]]]] * bool(sides[1])
    return [memory.bare_loop(loop[0], loop[1], overwrite) for loop in loops]


def randn(shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Tensor:
    """Like torch.randn, but quick on large shapes: the values repeat after about a million."""
    count = math.prod(shape)
    period = torch.randn(min(count, 1_000_003)).to(dtype)
    return period.repeat(-(-count // max(len(period), 1)))[:count].view(tuple(shape))


def _cases(
    title: str, target: float, cases: Any, prepare: Any, dtypes: Any, **fields: Any
) -> list[Benchmark]:
    op = _definitions.find(title.split()[0])
    labelled = cases if isinstance(cases, Mapping) else {_label(case): case for case in cases}
    fields = {"family": op.family, "group": title, "target": target, **fields}

    def made(case: Any, dtype: torch.dtype) -> Race:
        sides: Race = prepare(case, dtype) if prepare else _from_arguments(op, case, dtype)
        is_loose = sides.tolerance and dtype.itemsize == 2
        return dataclasses.replace(sides, tolerance=_TOLERANCE_IN_16_BITS) if is_loose else sides

    return [
        Benchmark(
            f"{title} {label} {str(dtype).removeprefix('torch.')}",
            functools.partial(made, case, dtype),
            **fields,
        )
        for dtype in dtypes
        for label, case in labelled.items()
    ]


def _from_arguments(op: _definitions.Operator, case: Any, dtype: torch.dtype) -> Race:
    if not all(type(item) is int for item in case):
        return race(op.name, *(randn(a, dtype) if type(a) is tuple else a for a in case))
    try:
        inside = _aten.example(op, case, dtype)
        # Both signs are the fairer test, where the function is defined on them.
        with contextlib.suppress(ValueError, RuntimeError):
            normal = [
                randn(case, dtype)
                if isinstance(a, Tensor) and a.shape == case and a.dtype == dtype
                else a
                for a in inside
            ]
            sides = race(op.name, *normal)
            if all(result.isfinite().all() for result in _flat([sides.ours()])):
                return sides
        return race(op.name, *inside)
    except (LookupError, ValueError) as error:
        raise CommandError(f"{error}; give {op.name} an entry in {__name__}") from error


def _quickest_entry(call: Any) -> Work:
    """torch.ops costs a microsecond or two more than torch's own binding of the same kernel."""
    if isinstance(call, functools.partial):
        overload: Any = call.func
        # A binding may take by keyword only what has a default.
        given = [*zip(overload._schema.arguments, call.args, strict=False)]
        keywords = {a.name: value for a, value in given if a.has_default_value()} | call.keywords
        required = [value for a, value in given if not a.has_default_value()]
        for module in (torch._C._VariableFunctions, torch._C._nn):
            with contextlib.suppress(AttributeError, TypeError):
                binding = getattr(module, overload.overloadpacket.__name__)
                direct = functools.partial(binding, *required, **keywords)
                direct()
                return direct
    return call  # type: ignore[no-any-return]


def _flat(values: Sequence[Any]) -> list[Tensor]:
    nested = (_flat(value) if isinstance(value, list | tuple) else [value] for value in values)
    return [member for members in nested for member in members if isinstance(member, Tensor)]


def _label(case: Any) -> str:
    is_shape = isinstance(case, tuple) and all(type(n) is int for n in case)
    return "x".join(map(str, case)) if is_shape else str(case)
