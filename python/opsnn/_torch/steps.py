"""The two kinds of step, and what each does in a run."""

import dataclasses
import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_aggregate

from opsnn import _native, _runtime
from opsnn._torch import faults, sized
from opsnn._torch.calls import Call, Role, Tape, outline
from opsnn._torch.sizes import Formula, Sizes
from opsnn._torch.tally import Tally
from opsnn._torch.tensors import Buffer, Tensor

Slots = list[Any]
Run = Callable[[Slots], Any]

reader = _native.TorchReader(torch, torch.Tensor.__dlpack_c_exchange_api__)
# A fifth of the cost of torch.empty_strided, which goes through the dispatcher.
_allocate = torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined]


@dataclasses.dataclass(frozen=True)
class Opaque:
    """A value that only ATen can use."""

    slot: int
    reason: str


@dataclasses.dataclass(frozen=True)
class Compiled:
    graph: _native.Graph
    layouts: list[tuple[Any, Any, torch.dtype]]  # Of its arguments.


@dataclasses.dataclass
class Planning:
    """What the steps of one plan are made from."""

    sizes: Sizes
    slots: Slots  # Those of the first run, which supply the constants.
    keep_workspace: bool
    earlier: Mapping[Any, Compiled]  # Of a plan for other sizes, but the same constants.
    graphs: dict[Any, Compiled] = dataclasses.field(default_factory=dict)


class AtenStep:
    def __init__(
        self, node: Node, args: list[Any], kwargs: dict[str, Any], slot: int, reason: str
    ) -> None:
        """A call whose sizes depend on data may yet run on opsnn; see `sized`."""
        self.frees: list[int] = []
        self._function: Any = node.target
        self._arguments, self._slot = (args, kwargs), slot
        # Python's own functions only pick a result apart, or compute a size.
        if isinstance(node.target, torch._ops.OperatorBase) and not sized.is_free(node, reason):
            in_aten = Tally([str(node.target)], [0], reason).timing(node.target)
            self._function = sized.step_for(node.target, reason, in_aten)

    def values(self) -> Iterator[Any]:
        yield from leaves(self._arguments)
        yield Opaque(self._slot, "")

    def plan(self, planning: Planning) -> Run:
        arguments = fetcher(self._arguments, planning.sizes)

        def run(slots: Slots) -> None:
            args, kwargs = arguments(slots)
            slots[self._slot] = self._function(*args, **kwargs)

        return run


class NativeStep:
    def __init__(self) -> None:
        self.frees: list[int] = []
        self.calls: list[Call] = []
        self.written: set[Buffer] = set()
        self._nodes: list[Node] = []
        self._origins: list[int] = []  # For each call, its place among the nodes.

    def add(self, node: Node, calls: list[Call]) -> None:
        self.calls += calls
        self.written.update(t.buffer for call in calls for t, writes in call.tensors() if writes)
        self._origins += [len(self._nodes)] * len(calls)
        self._nodes.append(node)

    def values(self) -> Iterator[Any]:
        return (tensor for call in self.calls for tensor, _ in call.tensors())

    def finish(
        self, first_user: Mapping[Buffer, Any], frozen: Collection[int], tallies: dict[Any, Tally]
    ) -> None:
        """Steps that differ only in their arguments, as layers do, share a tally and a graph."""

        def role_of(buffer: Buffer) -> Role:
            if first_user[buffer] is self and not buffer.is_given:
                return Role.TEMPORARY if buffer.slot is None else Role.OUTPUT
            if buffer in self.written:
                return Role.STATE
            return Role.CONSTANT if buffer.slot in frozen else Role.INPUT

        self._tape = Tape(self.calls, role_of)
        self._places = [buffer.place for buffer, _ in self._tape.arguments]
        self._roles = [role for _, role in self._tape.arguments]
        self._outputs = [k for k, role in enumerate(self._roles) if role is Role.OUTPUT]
        text, formulas = outline(self.calls, role_of)
        self._formulas: list[Formula] = formulas
        operators = [str(node.target) for node in self._nodes]
        if (key := (text, *operators, *self._origins)) not in tallies:
            tallies[key] = Tally(operators, self._origins, None)
        self._tally = tallies[key]

    def _compiled(self, planning: Planning) -> Compiled:
        sizes, slots = planning.sizes, planning.slots
        key = (self._tally, *(repr(sizes.evaluate(formula)) for formula in self._formulas))
        compiled = planning.graphs.get(key) or planning.earlier.get(key)
        if compiled is None:
            graph = self._tape.build(sizes, lambda buffer: slots[buffer.place].data_ptr())
            graph.compile(self._tally.seconds, _runtime.is_simulated())
            compiled = Compiled(graph, [_layout(each, sizes) for each, _ in self._tape.arguments])
        planning.graphs[key] = compiled
        return compiled

    def plan(self, planning: Planning) -> Run:
        compiled, sizes = self._compiled(planning), planning.sizes
        graph, layouts, keep_workspace = compiled.graph, compiled.layouts, planning.keep_workspace
        places, roles = self._places, self._roles
        outputs = [(places[k], layouts[k]) for k in self._outputs]

        def try_run(tensors: list[Any]) -> list[int]:
            try:
                return graph.run(reader, tensors, keep_workspace)
            except ValueError as error:
                if not (fault := re.search(r"node (\d+), (.*)", str(error), re.DOTALL)):
                    raise
                node = self._nodes[self._origins[int(fault[1])]]
                raise faults.as_in_eager(node, sizes, fault[2]) from None

        def run(slots: Slots) -> None:
            for slot, layout in outputs:
                slots[slot] = _allocate(*layout)
            tensors = [slots[slot] for slot in places]
            try:
                unsuitable = try_run(tensors)
            except ValueError:  # Arguments overlap one that is written, and nothing has run.
                unsuitable = [k for k, role in enumerate(roles) if role is not Role.OUTPUT]
            if unsuitable:
                for k in unsuitable:
                    tensors[k] = _copied(tensors[k], *layouts[k])
                if try_run(tensors):
                    raise RuntimeError("opsnn: a compiled graph cannot read its arguments")
                for k in unsuitable:
                    if roles[k] is Role.STATE:
                        slots[places[k]].copy_(tensors[k])
            self._tally.runs += 1

        return run


Step = AtenStep | NativeStep


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for member in value.values() if isinstance(value, dict) else value:
            yield from leaves(member)
    else:
        yield value


def fetcher(value: Any, sizes: Sizes) -> Run:
    """A function that gives the real counterpart of a lowered value, or of a nest of them."""
    if isinstance(value, dict):
        by_name = {name: fetcher(member, sizes) for name, member in value.items()}
        return lambda slots: {name: fetch(slots) for name, fetch in by_name.items()}
    if isinstance(value, list | tuple):
        members, kind = [fetcher(member, sizes) for member in value], type(value)
        if isinstance(value, list):
            return lambda slots: [fetch(slots) for fetch in members]
        return lambda slots: kind([fetch(slots) for fetch in members])
    if isinstance(value, Opaque):
        return operator.itemgetter(value.slot)
    if not isinstance(value, Tensor):
        constant = map_aggregate(value, sizes.resolve)
        return lambda slots: constant
    slot = value.buffer.place
    if value is value.buffer.whole:
        return operator.itemgetter(slot)
    layout = _layout(value.buffer, sizes)
    shape, strides, offset = sizes.resolve((value.shape, value.strides, value.offset))

    def view(slots: Slots) -> Any:
        base = slots[slot]
        if base.stride() != layout[1] or base.dtype != layout[2]:
            base = _conformed(base, *layout)
        if value.dtype != base.dtype:
            base = _retyped(base)
        return base.as_strided(shape, strides, base.storage_offset() + offset)

    return view


def results_fetcher(results: list[Any], sizes: Sizes, are_gradients: bool) -> Run:
    """Autograd adopts a gradient that nothing else refers to, so those that share memory must show
    it: a repeated result is one object, and a view refers to its base.
    """
    distinct = list({id(value): value for value in results}.values())
    place_of = {id(value): k for k, value in enumerate(distinct)}
    places, fetch = [place_of[id(value)] for value in results], fetcher(distinct, sizes)
    # The user may write to an output, which autograd refuses for a view. Detached, it is none, but
    # still shares the version of its base.
    views = [
        k
        for k, value in enumerate(distinct)
        if isinstance(value, Tensor) and value is not value.buffer.whole and not are_gradients
    ]

    def run(slots: Slots) -> list[Any]:
        found = fetch(slots)
        for k in views:
            found[k] = found[k].detach()
        return [found[k] for k in places]

    return run


def _layout(buffer: Buffer, sizes: Sizes) -> tuple[Any, Any, torch.dtype]:
    whole = buffer.whole
    return sizes.resolve(whole.shape), sizes.resolve(whole.strides), whole.dtype


def _retyped(base: torch.Tensor) -> torch.Tensor:
    """Some view that starts where this does: complex if it is real, and real if it is complex."""
    if base.is_complex():
        return torch.view_as_real(base.resolve_conj())
    if base.storage_offset() % 2:  # Only of a call that eager would refuse.
        raise RuntimeError("opsnn: complex numbers must start at an even offset of their storage")
    return torch.view_as_complex(base.as_strided((0, 2), (2, 1)))


def _conformed(tensor: torch.Tensor, shape: Any, strides: Any, dtype: torch.dtype) -> torch.Tensor:
    axes = zip(shape, strides, tensor.stride(), strict=True)
    is_alike = tensor.dtype == dtype and all(ours == its or size < 2 for size, ours, its in axes)
    return tensor if is_alike else _copied(tensor, shape, strides, dtype)


def _copied(tensor: torch.Tensor, shape: Any, strides: Any, dtype: torch.dtype) -> torch.Tensor:
    """ATen does not always lay a result out as its tracing said."""
    if tensor.shape != shape:
        raise RuntimeError(f"opsnn: expected shape {shape} as traced, given {tuple(tensor.shape)}")
    copy: torch.Tensor = _allocate(shape, strides, dtype)
    once = tuple(slice(None if stride else 1) for stride in strides)  # Along a broadcast axis.
    copy[once].copy_(tensor[once])
    return copy
