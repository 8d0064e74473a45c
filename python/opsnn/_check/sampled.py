"""Runs an operator's samples and refusals, varying everything that should not matter."""

import dataclasses
import math
import random
import re
from collections.abc import Iterator
from typing import Any

import torch

from opsnn import _native, _planning, ops
from opsnn._aten import name_of
from opsnn._check import oracle
from opsnn._check.draw import FLOATS, Draw, Sample
from opsnn._check.memory import Placed, scattered
from opsnn._check.oracle import Expectation, mapped, members, to_numpy, to_torch
from opsnn._check.rows import REFUSALS, Arguments, Refusal, Row
from opsnn._check.trial import Failure, Outcome
from opsnn._definitions import Operator, Param
from opsnn.ops import _function

_FLOAT_NAMES = [name_of(dtype) for dtype in FLOATS]
_THREAD_COUNTS = (1, 2, 5)
_FEW_ELEMENTS = 2048  # No kernel spreads fewer over threads.
_REDRAWS = 50

_Inferred = dict[str, list[tuple[str, list[int]]]]


@dataclasses.dataclass
class Tally(Outcome):
    """Counts what has passed."""

    samples: int = 0
    on_sim: int = 0  # Samples of which nothing ran on the CPU there.
    # For each other sample that went to sim: the first entry under "on_cpu" in its explanation.
    fallbacks: list[_planning.Report] = dataclasses.field(default_factory=list)
    refusals: int = 0


def check(op: Operator, row: Row, samples: int, seed: int = 0, all_on_sim: bool = False) -> Tally:
    """Stops at the first sample or refusal that goes wrong. Some samples go to sim too, or all."""
    tally, refusals = Tally(), list(REFUSALS.get(op.name, ()))
    try:
        for index in range(samples):
            rng = random.Random(f"{op.name} {seed} {index}")
            tally.case = f"sample {index} of seed {seed}"
            sample, expected = draw(op, row, index, rng)
            tally.case = trial = _Trial(op, row, sample, expected, rng, tally)
            trial.run(index, on_sim=all_on_sim or index % 8 in (0, 3, 5))
            tally.samples += 1
            refusals += _spoilt(op, sample) if index == 0 else ()
        for refusal in refusals:
            tally.case = "a call that must be refused"
            _check_refusal(op, refusal)
            tally.refusals += 1
    except (AssertionError, ValueError, TypeError, LookupError, RuntimeError) as error:
        failure = tally.failure or Failure("mismatch", "")
        message = " ".join(f"{error}, in {tally.case}".split())
        tally.failure = dataclasses.replace(failure, message=message)
    return tally


def draw(op: Operator, row: Row, index: int, rng: random.Random) -> tuple[Sample, Expectation]:
    """A sample with all its arguments. One that the twin in ATen refuses is drawn again."""
    redraws = _REDRAWS if row.oracle is Arguments.twin else 0
    while True:
        sample = row.sample(Draw(op, index, rng))
        sample = (*sample, *map(_function.default_of, op.inputs[len(sample) :]))
        try:
            return sample, oracle.expect(op, row, sample)
        except (RuntimeError, IndexError, ValueError):
            if (redraws := redraws - 1) < 0:
                raise


def _spoilt(op: Operator, sample: Sample) -> Iterator[Refusal]:
    """The refusals that follow from the parameters: axes, ranges and choices."""
    switches = {param.used_if for param in op.params}  # Their tensors would be missed first.
    for param, value in zip(op.inputs, sample, strict=True):
        bad: list[tuple[str, Any]] = []
        if param.name in ("dim", "dims"):
            axes = [99] * len(value or [0]) if param.kind == "int_array" else 99
            bad = [("an axis from .* given 99", axes)]
        elif param.choices:
            bad = [(" or ".join(param.choices), "other")]
        elif param.limits and not param.is_tensor and param.name not in switches:
            (low, high), kind = param.limits, int if param.kind == "int" else float
            beyond = [kind(end) for end in (low - 1, high + 1) if abs(end) < 2**53]
            bad = [(re.escape(param.range or ""), x) for x in beyond + [math.nan] * (kind is float)]
        for text, x in bad:
            yield Refusal(f"{param.name}: expected {text}", sample, {param.name: x})


def _place(value: Any, rng: random.Random | None, written: bool = True) -> Any:
    return mapped(
        lambda x: scattered(rng, x.shape, name_of(x.dtype), to_numpy(x), written=written), value
    )


def _arrays(placed: dict[str, Any]) -> _planning.Values:
    def array(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(array, value))
        return value.array if isinstance(value, Placed) else value

    return {name: array(value) for name, value in placed.items()}


def _buffers(placed: dict[str, Any]) -> dict[str, list[Placed]]:
    return {name: [m for m in members(v) if isinstance(m, Placed)] for name, v in placed.items()}


def _invoke(op: Operator, placed: dict[str, Any]) -> dict[str, Any]:
    """Calls the public function, and returns what is then in each written parameter."""
    values = _arrays(placed)
    keywords = {_function.python_name(param): values[param.name] for param in op.outputs}
    returned = getattr(ops, op.name)(*(values[param.name] for param in op.inputs), **keywords)
    results = returned if len(op.outputs) > 1 else [returned]
    values.update(zip((param.name for param in op.outputs), results, strict=False))
    return {param.name: values[param.name] for param in op.params if param.writes}


def _expect_refusal(op: Operator, placed: dict[str, Any], pattern: str) -> None:
    try:
        _invoke(op, placed)
    except (ValueError, TypeError) as error:
        if not re.search(pattern, str(error)):
            raise AssertionError(f"expected a refusal with {pattern!r}, given: {error}") from None
    else:
        raise AssertionError(f"expected a refusal with {pattern!r}, but the call ran: {placed}")
    outcome = Outcome()
    outcome.examine(_buffers(placed))
    if outcome.failure:
        raise AssertionError(f"{outcome.failure.buffer} was written before the refusal {pattern!r}")


def _check_refusal(op: Operator, refusal: Refusal) -> None:
    values = {param.name: _function.default_of(param) for param in op.params}
    values.update(zip((param.name for param in op.inputs), refusal.arguments, strict=False))
    placed = {name: _place(value, None) for name, value in (values | refusal.changes).items()}
    try:
        inferred = _native.infer(op, _arrays(placed))
    except (ValueError, TypeError):
        inferred = {}  # Refused before there are outputs to write.
    for name, each in inferred.items():
        outputs = [Placed(shape, dtype) for dtype, shape in each]
        placed[name] = outputs if op.param(name).kind == "tensor_list" else outputs[0]
    _expect_refusal(op, placed, refusal.pattern)


def _bits(results: dict[str, Any]) -> list[bytes]:
    return [a.tobytes() for value in results.values() for a in members(value) if a is not None]


@dataclasses.dataclass
class _Trial:
    _op: Operator
    _row: Row
    _sample: Sample
    _expected: Expectation
    _rng: random.Random
    _tally: Tally

    def __post_init__(self) -> None:
        self._title = self._tally.case
        self._layouts = self._rng if self._rng.random() < 0.6 else None
        self._placed = self._place_inputs(self._layouts)

    def __str__(self) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self._placed.items())
        same = [
            f"{name} is {param.name}"
            for param in self._op.inputs
            for name, value in self._placed.items()
            if param.is_tensor
            and value
            and name != param.name
            and value is self._placed[param.name]
        ]
        return f"{self._title}: {self._op.name}({given})" + "".join(f"; {fact}" for fact in same)

    def run(self, index: int, on_sim: bool) -> None:
        inferred = _native.infer(self._op, _arrays(self._placed))
        exact = {name: self._exact(name, each) for name, each in inferred.items()}
        self._check_inferred(exact)
        if index == 0:
            self._check_wrong_shape(exact)
        # An output that is sized by data may have any room from the result's own upward.
        inferred = exact if index % 3 == 1 else {n: max(e, exact[n]) for n, e in inferred.items()}
        if index % 4 != 2:
            self._give_outputs(inferred, vary=True)
            if not _planning.report(self._op, _arrays(self._placed))["kernel"]:
                raise AssertionError("explain names no kernel")
        results = _invoke(self._op, self._placed)
        self._check(results)
        buffers = [buffer for each in _buffers(self._placed).values() for buffer in each]
        if any(buffer.array.size > _FEW_ELEMENTS for buffer in buffers):
            self._check_threads(buffers, _bits(results))
        if on_sim:
            self._check_sim(inferred)

    def _place_inputs(self, rng: random.Random | None) -> dict[str, Any]:
        placed = {
            param.name: _place(value, rng, param.writes) if param.is_tensor else value
            for param, value in zip(self._op.inputs, self._sample, strict=True)
        }
        return placed | {param.name: None for param in self._op.outputs}

    def _exact(self, name: str, inferred: list[tuple[str, list[int]]]) -> Any:
        if not self._op.param(name).sized_by_data:
            return inferred
        return [(inferred[0][0], list(self._expected[name][0].value.shape))]

    def _check_inferred(self, inferred: _Inferred) -> None:
        for name, each in inferred.items():
            for (dtype, shape), expected in zip(each, self._expected.get(name, ()), strict=False):
                wanted = list(expected.value.shape)
                if shape != wanted and {tuple(shape), tuple(wanted)} != {(), (1,)}:
                    raise AssertionError(f"{name}: expected {wanted} inferred, given {shape}")
                if dtype != name_of(expected.dtype):
                    raise AssertionError(f"{name}: expected {expected.dtype} inferred, not {dtype}")

    def _check_wrong_shape(self, inferred: _Inferred) -> None:
        for name, each in list(inferred.items())[:1]:
            if self._op.param(name).kind == "tensor" and math.prod(each[0][1]) > 1:
                short = Placed([math.prod(each[0][1]) - 1], each[0][0])
                _expect_refusal(self._op, self._placed | {name: short}, f"{name}: expected")

    def _give_outputs(self, inferred: _Inferred, vary: bool) -> None:
        rng = self._rng
        for name, each in inferred.items():
            param = self._op.param(name)
            if vary and param.optional and not param.used_if and rng.random() < 0.25:
                self._placed[name] = False
            elif vary and rng.random() < 0.3 and (alias := self._alias(param, each)):
                self._placed[name] = alias
            else:
                if vary and rng.random() < 0.3:
                    each = [(self._other_dtype(param, dtype), shape) for dtype, shape in each]
                layouts = self._layouts if vary else None
                outputs = [scattered(layouts, shape, dtype) for dtype, shape in each]
                self._placed[name] = outputs if param.kind == "tensor_list" else outputs[0]

    def _alias(self, output: Param, wanted: list[tuple[str, list[int]]]) -> Any:
        """An input that could be this output too."""
        taken = [self._placed[param.name] for param in self._op.params if param.writes]
        fitting = [
            value
            for param in self._op.inputs
            if param.kind == output.kind
            and (value := self._placed[param.name])
            and not any(value is other for other in taken)
            and [(m.array.dtype.name, list(m.array.shape)) for m in members(value)] == wanted
            and all(0 not in m.array.strides for m in members(value))
        ]
        return self._rng.choice(fitting) if fitting else None

    def _other_dtype(self, param: Param, inferred: str) -> str:
        op = self._op
        is_strict = op.engine == "stream" and not op.promotion
        if is_strict or any(isinstance(value, torch.dtype) for value in self._sample):
            return inferred
        if op.promotion == "to_bool":
            options = ["float32", "bfloat16", "int32", "uint8"]
        elif inferred in _FLOAT_NAMES:
            options = [name for name in param.dtypes or op.dtypes if name in _FLOAT_NAMES]
        elif inferred == "int8":
            return inferred  # Codes, which an int32 would hold packed.
        else:
            options = [name for name in param.dtypes if name in ("int32", "int64")]
        return self._rng.choice([inferred, *options])

    def _check(self, results: dict[str, Any]) -> None:
        tensors: dict[str, Any] = {
            name: list(map(to_torch, value)) if isinstance(value, list) else to_torch(value)
            for name, value in results.items()
            if value is not None
        }
        expected = self._expected
        for name in (p.name for p in self._op.outputs if p.sized_by_data and p.name in tensors):
            self._check_sized(name, results[name])
        if self._row.methods:
            notes = _planning.report(self._op, _arrays(self._placed))["notes"]
            expected = oracle.with_bounds_of_methods(self._row, expected, notes)
        comparisons = oracle.compare(expected, tensors)
        self._tally.examine(_buffers(self._placed), comparisons, written=results)
        if self._tally.failure:
            raise AssertionError(self._tally.failure.message)
        if self._row.check is not None:
            self._row.check(*tensors.values(), *self._sample)

    def _check_sized(self, name: str, result: Any) -> None:
        wanted, room = self._expected[name][0].value.shape, self._placed[name]
        if result.shape != wanted:
            raise AssertionError(f"{name}: expected shape {list(wanted)}, given {result.shape}")
        if room:
            kept = result.copy()
            result[...] = 0
            zeros = room.array == 0
            result[...] = 1
            inside = zeros & (room.array == 1)
            result[...] = kept
            if not inside.flat[room.changes()].all():
                raise AssertionError(f"{name} was written beyond its result")

    def _check_threads(self, buffers: list[Placed], bits: list[bytes]) -> None:
        try:
            for count in _THREAD_COUNTS:
                for buffer in buffers:
                    buffer.array[...] = buffer.before
                _native.set_num_threads(count)
                if _bits(_invoke(self._op, self._placed)) != bits:
                    raise AssertionError(f"the bits differ on {count} threads")
        finally:
            _native.set_num_threads(0)

    def _check_sim(self, inferred: _Inferred) -> None:
        self._placed = self._place_inputs(None)
        self._give_outputs(inferred, vary=False)
        try:
            with _planning.on_device("sim"):
                on_cpu = _planning.report(self._op, _arrays(self._placed))["on_cpu"]
                results = _invoke(self._op, self._placed)
            self._check(results)
        except (AssertionError, ValueError, RuntimeError) as error:
            raise AssertionError(f"on sim: {error}") from error
        self._tally.on_sim += not on_cpu
        self._tally.fallbacks += sorted(on_cpu, key=lambda part: not part["lacked"])[:1]
