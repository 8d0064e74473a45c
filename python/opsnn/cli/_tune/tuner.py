"""Searches each kernel that takes a call, and runs the winner with data."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

from opsnn import _planning, _runtime
from opsnn._planning import KERNEL, Plan, Report
from opsnn.cli import _devices, _names
from opsnn.cli._errors import CommandError
from opsnn.cli._plan_check import CannotJudge, Judge
from opsnn.cli._subject import Subject
from opsnn.cli._tune import knobs
from opsnn.cli._tune.knobs import Knob, Limits
from opsnn.cli._tune.moves import Point
from opsnn.cli._tune.progress import Progress
from opsnn.cli._tune.search import Search, Trial

# By default a search rehearses about so many steps of cores, which takes some seconds.
_STEPS, _STEPS_OF_A_ROUND_TRIP = 6_000_000, 3_000
_FEWEST_TRIALS, _MOST_TRIALS = 60, 1_500
# What a plan of a plug-in must not change, if it is to compute the same.
_WORK = ("least_bytes_read", "least_bytes_written", "matrix_flops")


@dataclasses.dataclass(frozen=True)
class Entrant:
    """A kernel's search, and the plan within the limits that it starts from."""

    kernel: str
    search: Search
    start: Point

    @property
    def trial(self) -> Trial:
        return self.search.trial(self.start)


def usual_trials(report: Report) -> int:
    """Fewer for a call that takes long to rehearse. It is not timed, so that results repeat."""
    timeline = report["timelines"]["planned"]
    listed = max((event["end"] for event in timeline["events"]), default=1)
    steps = len(timeline["events"]) * timeline["cycles"] / listed * report["launch"]["blockDim"]
    return min(max(int(_STEPS / (steps + _STEPS_OF_A_ROUND_TRIP)), _FEWEST_TRIALS), _MOST_TRIALS)


class Tuner:
    def __init__(self, subject: Subject, default: Report, judge: Judge, progress: Progress) -> None:
        self._subject, self._report, self._judge, self._progress = subject, default, judge, progress
        self._faults: dict[tuple[tuple[str, int], ...], str | None] = {}
        self.tried = self.with_errors = 0
        self.kernels: dict[str, Trial] = {}  # The best of each.
        self.not_run = ""  # Why no plan could be run with data.
        self.default = self._trial_of(default, {})

    @property
    def wrong(self) -> list[str]:
        """The faults of the plans that had no error and yet gave other results."""
        return [fault for fault in self._faults.values() if fault]

    def best(self, limits: Limits, own: Plan, trials: int) -> Trial:
        """Starts from the default plans, or from the user's `own` on its kernel."""
        entrants = self._entrants(limits, own)
        fastest = min(entrant.trial.cycles for entrant in entrants)
        weights = [(fastest / entrant.trial.cycles) ** 2 for entrant in entrants]
        self._progress.begin(trials)

        def contest(accepts: Callable[[Trial], bool]) -> Trial:
            for entrant, weight in zip(entrants, weights, strict=True):
                self._progress.stage(f"searching {entrant.kernel}")
                share = round(trials * weight / sum(weights))
                point = entrant.search.improve(entrant.start, share, accepts)
                self.kernels[entrant.kernel] = entrant.search.trial(point)
            return min(self.kernels.values(), key=lambda trial: trial.cost)

        best = contest(lambda _: True)
        if not self._is_right(best):
            # Runs with data are slow, so only now does each step of the search get one.
            self._progress.begin(trials)
            contest(self._is_right)
            ranked = sorted(self.kernels.values(), key=lambda trial: trial.cost)
            if (found := next(filter(self._is_right, ranked), None)) is None:
                raise CommandError(f"no plan gives the right result: {self.wrong[-1]}")
            best = found
        return best

    def _is_right(self, trial: Trial) -> bool:
        key = tuple(trial.plan.items())
        if key not in self._faults and trial.plan != self.default.plan and not self.not_run:
            self._progress.stage("running a plan with data")
            try:
                self._faults[key] = self._judge.fault(trial.plan)
            except CannotJudge as reason:
                self.not_run = str(reason)
        if self.not_run and self._subject.op.plugin and not self._report["knobs"]:
            raise CommandError(f"a plan with guessed fields must be checked, and {self.not_run}")
        return not self._faults.get(key)

    def _entrants(self, limits: Limits, own: Plan) -> list[Entrant]:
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
            rehearse = functools.partial(self._rehearse, choice)
            search = Search(limited, report["profile"]["cores"], rehearse)
            values = own if own.get(KERNEL) == choice.get(KERNEL) else {}
            if self._subject.op.plugin and not report["knobs"] and not own:
                values = self._retiled(limited)
            entrants.append(Entrant(name, search, search.start(values)))
        if not entrants:
            raise CommandError(
                f"the search space is empty: no kernel chosen has all of {_names.listing(limits)}"
            )
        if all(entrant.trial.error for entrant in entrants):
            nearest = entrants[0]
            fields = " ".join(f"{name}={value}" for name, value in nearest.start.items())
            raise CommandError(
                f"no plan within the limits was found to work; the nearest, {fields}, "
                f"has {nearest.trial.error}"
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
        if self._subject.op.plugin:
            found = found or knobs.guessed(report, self._subject.asked["dtype"])
            if all(knob.kind != "cores" for knob in found):
                found.append(knobs.block_dim(report))
        return found

    def _retiled(self, limited: list[Knob]) -> Plan:
        """The best plan that a plug-in's tiling function makes when told of a smaller machine.

        Only that function knows how its fields depend on each other.
        """
        profile = self._report["profile"]

        def rehearse(smaller: Point) -> Trial:
            try:
                with _planning.on_device(_devices.name_of(profile | smaller)):
                    plan = _planning.fields_of(self._subject.explain({}))
            except (ValueError, RuntimeError) as refusal:
                return Trial({}, error=str(refusal))
            if not all(knob.allows(plan[knob.name]) for knob in limited):
                return Trial({}, error="outside the limits")
            return self._rehearse({}, plan)

        told = [knobs.knob("cores", "cores", profile["cores"], profile["cores"])]
        for key in ("ub_bytes", "operand_bytes", "accumulator_bytes"):
            if self._report[key.replace("bytes", "used")]:
                told.append(knobs.knob(key, "tile", profile[key], profile[key], profile["block_bytes"]))
        search = Search(told, profile["cores"], rehearse)
        start = {knob.name: knob.default for knob in told}
        return search.trial(search.improve(start, _FEWEST_TRIALS, lambda _: True)).plan

    def _rehearse(self, choice: Plan, point: Plan) -> Trial:
        try:
            trial = self._trial_of(self._subject.explain({**choice, **point}), choice)
        except ValueError as refusal:
            trial = Trial({}, error=str(refusal).removeprefix(f"{self._subject.op.name}: "))
        self.tried += 1
        self.with_errors += bool(trial.error)
        self._progress.count(not trial.overflows, trial.cycles)
        return trial

    def _trial_of(self, report: Report, choice: Plan) -> Trial:
        plan = {**choice, **_planning.fields_of(report)}
        if not report["simulated"]:
            return Trial(plan, error="too many steps to simulate")
        if error := _planning.error_in(report):
            too_many = report["launch"]["blockDim"] > report["profile"]["cores"]
            overflows = too_many or error["kind"].endswith("_overflow")
            return Trial(plan, error=error["message"], overflows=overflows)
        model, usual = report["model"], self._report["model"]
        if self._subject.op.plugin and any(model[key] < usual[key] for key in _WORK):
            return Trial(plan, error="less work than the default plan's")
        return Trial(plan, model, len(report["findings"]))
