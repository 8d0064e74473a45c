"""One graph from AOTAutograd as a function: lowered at its first call, planned for each size."""

import contextlib
import dataclasses
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Literal

import torch
from torch.fx import GraphModule

from opsnn._torch.frozen import Frozen
from opsnn._torch.schedule import Schedule
from opsnn._torch.sizes import Formula, Sizes
from opsnn._torch.steps import Compiled, Planning, Run, results_fetcher

Kind = Literal["inference", "forward", "backward"]

# Plans are kept until they hold this many traced nodes, of a few kilobytes each.
_KEPT_NODES = 30_000
_MOST_PLANS = 64
_FEWEST_PLANS = 4  # Also the most that are frozen, since each has its own packed weights.

seconds_compiling = 0.0


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    global seconds_compiling
    start = time.perf_counter()
    try:
        yield
    finally:
        seconds_compiling += time.perf_counter() - start


@dataclasses.dataclass
class _Plan:
    steps: list[tuple[Run, list[int]]]  # Each with the slots that are free after it.
    results: Run
    extra_slots: list[Any]
    graphs: dict[Any, Compiled]
    versions: bytes  # Of the frozen weights.
    watchers: list[Any]  # They drop the plan when a frozen weight is freed.


class Program:
    def __init__(self, module: GraphModule, kind: Kind, freeze: bool = False) -> None:
        self._boxed_call = True  # A call takes a list and empties it, to free arguments early.
        self._module, self._kind = module, kind
        self._freeze = freeze
        self._frozen: Frozen | None = None
        self._size_readers = _size_readers(module)
        self._schedules: list[Schedule] = []
        self._plans: dict[tuple[Any, ...], _Plan] = {}  # The least recently used first.
        more_plans = 0 if freeze else _KEPT_NODES // len(module.graph.nodes)
        self._most_plans = min(max(_FEWEST_PLANS, more_plans), _MOST_PLANS)

    def __call__(self, arguments: list[Any]) -> Any:
        numbers = [read(arguments) for read in self._size_readers.values()]
        addresses = versions = b""
        if self._freeze:
            self._frozen = self._frozen or Frozen(self._module, arguments)
            addresses, versions = self._frozen.fingerprint(arguments)
        key = (torch.get_num_threads(), addresses, *numbers)
        plan = self._plans.get(key)
        if plan is None or plan.versions != versions:
            self._plans.pop(key, None)
            with compiling():
                plan = self._plan(key, numbers, arguments, versions)
        self._keep(key, plan)
        slots = arguments + plan.extra_slots
        arguments.clear()
        for run, frees in plan.steps:
            run(slots)
            for slot in frees:
                slots[slot] = None
        return plan.results(slots)

    def _keep(self, key: tuple[Any, ...], plan: _Plan) -> None:
        plans = self._plans
        if len(plans) > 1:
            plans.pop(key, None)
        plans[key] = plan
        if len(plans) > self._most_plans:
            plans.pop(next(iter(plans.copy())), None)  # Another thread may change the original.

    def _plan(
        self, key: tuple[Any, ...], numbers: list[Any], arguments: list[Any], versions: bytes
    ) -> _Plan:
        given = dict(zip(self._size_readers, numbers, strict=True))
        sizes, plans = Sizes(given), self._plans
        frozen = self._frozen.positions if self._frozen else []
        alike = (p for k, p in reversed(plans.copy().items()) if k[:2] == key[:2])
        earlier = next((plan.graphs for plan in alike if plan.versions == versions), {})
        storages = [arguments[k].untyped_storage() for k in frozen]
        watchers = [weakref.ref(each, lambda _: plans.pop(key, None)) for each in storages]

        def planned(schedule: Schedule) -> _Plan:
            # Training shares its scratch memory with the activations, through the allocator.
            planning = Planning(sizes, arguments, self._kind == "inference", earlier)
            steps = [(step.plan(planning), step.frees) for step in schedule.steps]
            results = results_fetcher(schedule.results, sizes, self._kind == "backward")
            return _Plan(steps, results, schedule.extra_slots, planning.graphs, versions, watchers)

        for schedule in self._schedules:
            if sizes.fit(schedule.assumptions):
                with contextlib.suppress(ValueError):  # An operator may refuse the new sizes.
                    return planned(schedule)
        schedule = Schedule(self._module, Sizes(given), set(frozen), self._kind == "backward")
        try:
            plan = planned(schedule)
        except ValueError as error:
            return planned(Schedule(self._module, Sizes(given), refusal=str(error)))
        self._schedules.append(schedule)
        return plan


def _size_readers(module: GraphModule) -> dict[Formula, Callable[[list[Any]], Any]]:
    """How to read, from a call's arguments, each size and number that can change."""
    readers: dict[Formula, Callable[[list[Any]], Any]] = {}
    known: set[Formula] = set()
    candidates: list[tuple[Any, Callable[..., Any]]] = []
    for k, node in enumerate(module.graph.find_nodes(op="placeholder", sort=False)):
        traced = node.meta.get("val")
        candidates.append((traced, lambda given, k=k: given[k]))
        if isinstance(traced, torch.Tensor) and traced.layout == torch.strided:
            for n, (size, stride) in enumerate(zip(traced.shape, traced.stride(), strict=True)):
                candidates.append((size, lambda given, k=k, n=n: given[k].size(n)))
                candidates.append((stride, lambda given, k=k, n=n: given[k].stride(n)))
    symbolic = (torch.SymInt, torch.SymFloat)
    formulas = [(each.node.expr, read) for each, read in candidates if isinstance(each, symbolic)]
    for formula, read in sorted(formulas, key=lambda each: not each[0].is_Symbol):
        if not formula.free_symbols <= known:
            readers.setdefault(formula, read)
        if formula.is_Symbol:
            known.add(formula)
    return readers
