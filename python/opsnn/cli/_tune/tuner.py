"""Searches each kernel that takes a call, and runs the winner with data."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import TypeVar

from opsnn import _planning, _runtime
from opsnn._planning import KERNEL, Plan, Report
from opsnn.cli import _devices, _names, _shares
from opsnn.cli._errors import CommandError
from opsnn.cli._plan_check import CannotJudge, Judge
from opsnn.cli._subject import Subject
from opsnn.cli._tune import knobs
from opsnn.cli._tune.isolated import Crashed, Isolated
from opsnn.cli._tune.knobs import Knob, Limits
from opsnn.cli._tune.moves import Point
from opsnn.cli._tune.progress import Progress
from opsnn.cli._tune.search import Search, Trial

# A search is given steps of simulated cores: some seconds' worth, or enough for so many rehearsals.
_STEPS_FOR_A_KNOB, _MOST_STEPS = 500_000, 6_000_000
_REHEARSALS_FOR_A_KNOB, _FEWEST_REHEARSALS = 5, 60
# What the rest of a rehearsal costs, in such steps.
_ROUND_TRIP, _OVERFLOW, _CRASH, _GIVING_UP = 1_500, 300, 20_000, 3_000_000
# A plug-in's code has hung after so long: some seconds, and about 100 rehearsals of its own plan.
_PATIENCE_SECONDS, _PATIENCE_FOR_A_STEP = 5, 1e-4
_LONGEST_RUN = 300  # Each run of results that a core stores is recorded, and costs a step too.
# What a plan of a plug-in must not change, if it is to compute the same.
_WORK = ("least_bytes_read", "least_bytes_written", "matrix_flops")

_Result = TypeVar("_Result")


@dataclasses.dataclass(frozen=True)
class Entrant:
    """A kernel's search, and the plan within the limits that it starts from."""

    kernel: str
    search: Search
    start: Point

    @property
    def trial(self) -> Trial:
        return self.search.trial(self.start)


def _steps(report: Report) -> float:
    """Roughly how many a whole rehearsal took. A timeline lists only its first events."""
    timeline = report["timelines"]["planned"]
    listed = max((event["end"] for event in timeline["events"]), default=0) or 1
    each = len(timeline["events"]) * timeline["cycles"] / listed
    run = min((_shares.shape(report) or [_LONGEST_RUN])[-1], _LONGEST_RUN)
    runs = report["model"]["bytes_written"] / 4 / run
    return float(each * report["launch"]["blockDim"] + runs + _ROUND_TRIP)


def _in_words(values: Plan) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


class Tuner:
    def __init__(self, subject: Subject, default: Report, judge: Judge, progress: Progress) -> None:
        self._subject, self._report, self._progress = subject, default, progress
        self._faults: dict[tuple[tuple[str, int], ...], str | None] = {}
        self.tried = self.with_errors = 0
        self.kernels: dict[str, Trial] = {}  # The best of each.
        self.not_run = ""  # Why no plan could be run with data.
        self._usual_steps = _steps(default)
        self._is_users = default["kernel"] == "plugin_kernel"
        self._is_guessing = self._is_users and not default["knobs"]
        self.default = self._trial_of(default, {})
        self.crashes: list[str] = []  # Of a plug-in's code, each with the values that it was given.
        self._patience = _PATIENCE_SECONDS + _PATIENCE_FOR_A_STEP * self._usual_steps
        self._processes = contextlib.ExitStack()
        self._fault = self._guarded(judge.fault)

    def close(self) -> None:
        self._processes.close()

    def _guarded(
        self, function: Callable[[Plan], _Result], cpu_seconds: float = 0
    ) -> Callable[[Plan], _Result]:
        """A plug-in's code gets values that its author never tried, and may not survive them."""
        if not self._is_users:
            return function
        return self._processes.enter_context(contextlib.closing(Isolated(function, cpu_seconds)))

    def _crashed(self, values: Plan, crash: Crashed) -> Trial:
        self.crashes.append(f"{crash} with {_in_words(values)}")
        return Trial({}, error=str(crash), steps=_GIVING_UP if crash.hung else _CRASH)

    @property
    def wrong(self) -> list[str]:
        """The faults of the plans that had no error and yet gave other results."""
        return [fault for fault in self._faults.values() if fault]

    def best(self, limits: Limits, own: Plan, effort: float) -> Trial:
        """Starts from the default plans, or from the user's `own` on its kernel."""
        entrants = self._entrants(limits, own, effort)
        fastest = min(entrant.trial.cycles for entrant in entrants)
        weights = [(fastest / entrant.trial.cycles) ** 4 for entrant in entrants]
        count = len(entrants[0].search.knobs)
        rehearsals = max(_REHEARSALS_FOR_A_KNOB * count, _FEWEST_REHEARSALS)
        steps = effort * max(
            min(_STEPS_FOR_A_KNOB * count, _MOST_STEPS), rehearsals * self._usual_steps
        )

        def contest(accepts: Callable[[Trial], bool]) -> Trial:
            self._progress.begin(steps)
            for entrant, weight in zip(entrants, weights, strict=True):
                self._progress.stage(f"searching {entrant.kernel}")
                point = entrant.search.improve(
                    entrant.start, steps * weight / sum(weights), accepts
                )
                self.kernels[entrant.kernel] = entrant.search.trial(point)
            return min(self.kernels.values(), key=lambda trial: trial.cost)

        best = contest(lambda _: True)
        if not self._is_right(best):
            # Runs with data are slow, so only now does each step of the search get one.
            contest(self._is_right)
            ranked = sorted(self.kernels.values(), key=lambda trial: trial.cost)
            if (found := next(filter(self._is_right, ranked), None)) is None:
                raise CommandError(f"no plan gives the right result: {self.wrong[-1]}")
            best = found
        if own and not limits:
            # No knob may lead to it, if its fields depend on each other.
            given = self._rehearser({k: v for k, v in own.items() if k == KERNEL})(own)
            if given.cost < best.cost and self._is_right(given):
                return given
        return best

    def _is_right(self, trial: Trial) -> bool:
        key = tuple(trial.plan.items())
        if key not in self._faults and trial.plan != self.default.plan and not self.not_run:
            self._progress.stage("running a plan with data")
            try:
                self._faults[key] = self._fault(trial.plan)
            except Crashed as crash:
                self._faults[key] = f"{crash} with {_in_words(trial.plan)}"
            except CannotJudge as reason:
                self.not_run = str(reason)
        if self.not_run and self._is_guessing:
            raise CommandError(f"a plan with guessed fields must be checked, and {self.not_run}")
        return not self._faults.get(key)

    def _entrants(self, limits: Limits, own: Plan, effort: float) -> list[Entrant]:
        kernels = {report["kernel"]: (choice, report) for choice, report in self._kernels()}
        knobs_by_kernel = {name: self._knobs_of(report) for name, (_, report) in kernels.items()}
        known = dict.fromkeys(knob.name for each in knobs_by_kernel.values() for knob in each)
        if not known:
            raise CommandError(
                f"the search space is empty: {self._report['kernel']} has no field to vary"
            )
        limits = knobs.spelt(limits, [*known, *([] if self._subject.op.plugin else [KERNEL])])
        entrants = []
        for name in self._chosen(list(kernels), limits):
            choice, report = kernels[name]
            # A limit on a field that this kernel lacks could not hold.
            if limits.keys() - {KERNEL} - {knob.name for knob in knobs_by_kernel[name]}:
                continue
            limited = [knobs.limited(knob, limits) for knob in knobs_by_kernel[name]]
            values = own if own.get(KERNEL) == choice.get(KERNEL) else {}
            if self._is_guessing and not own:
                values = self._retiled(limited, effort)
            # Fields without a knob stay as they are in the plan that the search starts from.
            fixed = {k: v for k, v in values.items() if k not in ("blockDim", KERNEL)}
            search = Search(limited, report["profile"]["cores"], self._rehearser(choice, fixed))
            entrants.append(Entrant(name, search, search.start(values)))
        if not entrants:
            raise CommandError(
                f"the search space is empty: no kernel chosen has all of {_names.listing(limits)}"
            )
        if all(entrant.trial.error for entrant in entrants):
            nearest = entrants[0]
            raise CommandError(
                f"no plan within the limits was found to work; the nearest, "
                f"{_in_words(nearest.start)}, has {nearest.trial.error}"
            )
        return [entrant for entrant in entrants if not entrant.trial.error]

    def _kernels(self) -> Iterator[tuple[Plan, Report]]:
        """For each that takes the call: how to choose it, and its own plan's report."""
        yield {}, self._report
        switches = _runtime.describe()["switches"]
        for number, name in enumerate(_planning.kernels_on_sim(self._subject.op)):
            if name in (self._report["kernel"], "graph") or not switches.get(name, True):
                continue
            try:
                report = self._subject.explain({KERNEL: number})
            except (ValueError, RuntimeError):  # It declines the call.
                continue
            if report["model"] if report["simulated"] else None:
                yield {KERNEL: number}, report

    def _chosen(self, names: list[str], limits: Limits) -> list[str]:
        if KERNEL not in limits or self._subject.op.plugin:
            return names
        wanted = (limits[KERNEL] or names[0]).split(",")
        if unknown := [name for name in wanted if name not in names]:
            raise CommandError(
                f"the search space is empty: kernel: expected {_names.listing(names, 'or')} "
                f'for this call, given "{unknown[0][:80]}"'
            )
        return [name for name in names if name in wanted]

    def _knobs_of(self, report: Report) -> list[Knob]:
        found = knobs.declared(report)
        if self._is_users:
            found = found or knobs.guessed(report, self._subject.asked["dtype"])
            if all(knob.kind != "cores" for knob in found):
                found.append(knobs.block_dim(report))
        return found

    def _retiled(self, limited: list[Knob], effort: float) -> Plan:
        """The best plan that a plug-in's tiling function makes when told of a smaller machine.

        Only that function knows how its fields depend on each other.
        """
        profile = self._report["profile"]

        def tile(smaller: Plan) -> Plan:
            with _planning.on_device(_devices.name_of(profile | smaller)):
                return _planning.fields_of(self._subject.explain({}))

        plan_for, on_real_machine = self._guarded(tile, self._patience), self._rehearser({})

        def rehearse(smaller: Point) -> Trial:
            try:
                plan = plan_for(smaller)
            except Crashed as crash:
                return self._crashed(smaller, crash)
            except (ValueError, RuntimeError) as refusal:
                return Trial({}, error=str(refusal), steps=_ROUND_TRIP)
            if not all(knob.allows(plan[knob.name]) for knob in limited):
                return Trial({}, error="outside the limits", steps=self._usual_steps)
            return on_real_machine(plan)

        told = [knobs.knob("cores", "cores", profile["cores"], profile["cores"])]
        for key in ("ub_bytes", "operand_bytes", "accumulator_bytes"):
            if self._report[key.replace("bytes", "used")]:
                told.append(
                    knobs.knob(key, "tile", profile[key], profile[key], profile["block_bytes"])
                )
        search = Search(told, profile["cores"], rehearse)
        start = {knob.name: knob.default for knob in told}
        steps = effort * _FEWEST_REHEARSALS * self._usual_steps
        self._progress.begin(steps)
        self._progress.stage("asking the tiling function")
        return search.trial(search.improve(start, steps, lambda _: True)).plan

    def _rehearser(self, choice: Plan, fixed: Plan | None = None) -> Callable[[Plan], Trial]:
        op = self._subject.op
        explain = _planning.replanner(op, self._subject.values, {**choice, **(fixed or {})})
        trial_of = self._guarded(lambda plan: self._trial_of(explain(plan), choice), self._patience)

        def rehearse(point: Plan) -> Trial:
            try:
                trial = trial_of(point)
            except Crashed as crash:
                trial = self._crashed(point, crash)
            except (ValueError, RuntimeError) as refusal:
                trial = Trial({}, error=str(refusal).removeprefix(f"{op.name}: "), steps=_OVERFLOW)
            self.tried += 1
            self.with_errors += bool(trial.error)
            self._progress.count(trial.steps, trial.cycles)
            return trial

        return rehearse

    def _trial_of(self, report: Report, choice: Plan) -> Trial:
        plan = {**choice, **_planning.fields_of(report)}
        if not report["simulated"]:
            return Trial(plan, error="too many steps to simulate", steps=_GIVING_UP)
        if error := _planning.error_in(report):
            too_many = report["launch"]["blockDim"] > report["profile"]["cores"]
            if too_many or error["kind"].endswith("_overflow"):
                return Trial(plan, error=error["message"], overflows=True, steps=_OVERFLOW)
            return Trial(plan, error=error["message"], steps=self._usual_steps)
        model, usual = report["model"], self._report["model"]
        if self._is_users and any(model[key] < usual[key] for key in _WORK):
            return Trial(plan, error="less work than the default plan's", steps=_steps(report))
        return Trial(plan, model, len(report["findings"]), steps=_steps(report))
