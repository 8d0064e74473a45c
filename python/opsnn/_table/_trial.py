"""Runs a case's samples and refusals, varying everything that should not matter."""

import dataclasses
import inspect
import math
import random
import re
from collections.abc import Iterator
from typing import Any

import torch

from opsnn import _native, _planning, ops
from opsnn._definitions import Operator, Param
from opsnn._table._cases import Case, Refusal, Sample
from opsnn._table._draw import FLOATS, Draw
from opsnn._table._memory import Placed, name_of, to_numpy, to_torch
from opsnn._table._oracle import Expected, Mismatch, expect, members
from opsnn.ops import _call, _function

_FLOAT_NAMES = [name_of(dtype) for dtype in FLOATS]
_THREAD_COUNTS = (1, 2, 5)
_FEW_ELEMENTS = 2048  # No kernel spreads fewer over threads.
_REDRAWS = 50


@dataclasses.dataclass
class Tally:
    samples: int = 0
    on_sim: int = 0
    refusals: int = 0


def check(
    op: Operator, case: Case, samples: int, seed: int = 0, tally: Tally | None = None
) -> Tally:
    """Raises Mismatch at the first sample or refusal that goes wrong. The tally is kept up."""
    tally = tally or Tally()
    for index in range(samples):
        rng = random.Random(f"{op.name} {seed} {index}")
        trial = _Trial(op, case, *_draw(op, case, index, rng), rng)
        try:
            tally.on_sim += trial.run(index)
        except (AssertionError, ValueError, TypeError, RuntimeError) as error:
            raise Mismatch(f"{error}\n  in sample {index} of seed {seed}: {trial}") from error
        tally.samples += 1
    for refusal in case.refusals if case.name == op.name else ():
        _check_refusal(op, refusal)
        tally.refusals += 1
    return tally


def _draw(
    op: Operator, case: Case, index: int, rng: random.Random
) -> tuple[Sample, dict[str, list[Expected]]]:
    for _ in range(_REDRAWS):
        sample = case.sample(Draw(op, index, rng))
        sample = (*sample, *map(_function.default_of, op.inputs[len(sample) :]))
        expected = expect(op, case, sample)
        if case.name == op.name or not expected:
            return sample, expected
        # The base's sample suits its twin if the first tensor can hold the result.
        first, result = sample[0], expected[op.params[0].name][0]
        if first.shape != result.value.shape:
            try:
                sample = (first.expand(result.value.shape).contiguous(), *sample[1:])
            except RuntimeError:
                continue
            expected = expect(op, case, sample)
        if torch.can_cast(result.dtype, first.dtype):
            return sample, expected
    raise Mismatch(f"no sample of {case.name} suits {op.name}")


def _place(value: Any, rng: random.Random | None, written: bool) -> Any:
    if isinstance(value, list | tuple):
        return [_place(member, rng, written) for member in value]
    if not isinstance(value, torch.Tensor):
        return value
    return Placed(value.shape, name_of(value.dtype), rng, to_numpy(value.detach()), written=written)


def _arrays(placed: dict[str, Any]) -> _call.Values:
    def array(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(array, value))
        return value.array if isinstance(value, Placed) else value

    return {name: array(value) for name, value in placed.items()}


def _buffers(placed: dict[str, Any]) -> Iterator[tuple[str, Placed]]:
    for name, value in placed.items():
        yield from ((name, member) for member in members(value) if isinstance(member, Placed))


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
            raise Mismatch(f"expected a refusal with {pattern!r}, given: {error}") from None
    else:
        raise Mismatch(f"expected a refusal with {pattern!r}, but the call ran: {placed}")
    for name, buffer in _buffers(placed):
        if not buffer.is_untouched(but_for_elements=False):
            raise Mismatch(f"{name} was written before the refusal with {pattern!r}")


def _check_refusal(op: Operator, refusal: Refusal) -> None:
    bound = inspect.signature(getattr(ops, op.name)).bind(*refusal.arguments, **refusal.keywords)
    bound.apply_defaults()
    placed = {
        param.name: _place(bound.arguments[_function.python_name(param)], None, True)
        for param in op.params
    }
    try:
        inferred = _call.infer(op, _arrays(placed))
    except (ValueError, TypeError):
        inferred = {}  # Refused before there are outputs to write.
    for name, each in inferred.items():
        outputs = [Placed(shape, dtype, None) for dtype, shape in each]
        placed[name] = outputs if op.param(name).kind == "tensor_list" else outputs[0]
    _expect_refusal(op, placed, refusal.pattern)


def _bits(results: dict[str, Any]) -> list[bytes]:
    return [a.tobytes() for value in results.values() for a in members(value) if a is not None]


class _Trial:
    def __init__(
        self,
        op: Operator,
        case: Case,
        sample: Sample,
        expected: dict[str, list[Expected]],
        rng: random.Random,
    ) -> None:
        self._op = op
        self._case = case
        self._sample = sample
        self._expected = expected
        self._rng = rng
        self._layouts = rng if rng.random() < 0.6 else None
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
        return f"{self._op.name}({given})" + "".join(f"; {fact}" for fact in same)

    def run(self, index: int) -> bool:
        """Returns whether it ran on sim too."""
        inferred = _call.infer(self._op, _arrays(self._placed))
        self._check_inferred(inferred)
        if index == 0:
            self._check_wrong_shape(inferred)
        if index % 4 != 2:
            self._give_outputs(inferred, vary=True)
            if not _call.explain(self._op, _arrays(self._placed), {})["kernel"]:
                raise Mismatch("explain names no kernel")
        results = _invoke(self._op, self._placed)
        self._check(results)
        if max((b.array.size for _, b in _buffers(self._placed)), default=0) > _FEW_ELEMENTS:
            self._check_threads(_bits(results))
        has_sim = "sim" in self._op.devices
        return has_sim and index % 8 in (0, 3, 5) and self._check_sim(inferred)

    def _place_inputs(self, rng: random.Random | None) -> dict[str, Any]:
        placed = {
            param.name: _place(value, rng, param.writes) if param.is_tensor else value
            for param, value in zip(self._op.inputs, self._sample, strict=True)
        }
        return placed | {param.name: None for param in self._op.outputs}

    def _check_inferred(self, inferred: dict[str, list[tuple[str, list[int]]]]) -> None:
        for name, each in inferred.items():
            for (dtype, shape), expected in zip(each, self._expected.get(name, ()), strict=False):
                wanted = list(expected.value.shape)
                if shape != wanted and {tuple(shape), tuple(wanted)} != {(), (1,)}:
                    raise Mismatch(f"{name}: expected shape {wanted} to be inferred, given {shape}")
                if dtype != name_of(expected.dtype):
                    raise Mismatch(f"{name}: expected {expected.dtype} inferred, given {dtype}")

    def _check_wrong_shape(self, inferred: dict[str, list[tuple[str, list[int]]]]) -> None:
        for name, each in list(inferred.items())[:1]:
            if self._op.param(name).kind == "tensor" and math.prod(each[0][1]) > 1:
                short = Placed([math.prod(each[0][1]) - 1], each[0][0], None)
                _expect_refusal(self._op, self._placed | {name: short}, f"{name}: expected")

    def _give_outputs(self, inferred: dict[str, list[tuple[str, list[int]]]], vary: bool) -> None:
        rng = self._rng
        for name, each in inferred.items():
            param = self._op.param(name)
            if vary and param.optional and not param.used_if and rng.random() < 0.25:
                self._placed[name] = False
            elif vary and rng.random() < 0.3 and (alias := self._alias(param, each)):
                self._placed[name] = alias
            else:
                converts = vary and rng.random() < 0.3
                outputs = [
                    Placed(
                        shape,
                        self._other_dtype(param, dtype) if converts else dtype,
                        self._layouts if vary else None,
                    )
                    for dtype, shape in each
                ]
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
        return self._rng.choice(fitting) if fitting and self._case.aliasing else None

    def _other_dtype(self, param: Param, inferred: str) -> str:
        op = self._op
        is_strict = op.engine == "stream" and not op.promotion
        if (
            is_strict
            or not self._case.other_dtypes
            or any(isinstance(v, torch.dtype) for v in self._sample)
        ):
            return inferred
        if op.promotion == "to_bool":
            options = ["float32", "bfloat16", "int32", "uint8"]
        elif inferred in _FLOAT_NAMES:
            options = [name for name in param.dtypes or op.dtypes if name in _FLOAT_NAMES]
        else:
            options = [name for name in param.dtypes if name in ("int32", "int64")]
        return self._rng.choice([inferred, *options])

    def _check(self, results: dict[str, Any]) -> None:
        written = [member for name in results for member in members(self._placed[name])]
        for name, buffer in _buffers(self._placed):
            if not buffer.is_untouched(but_for_elements=buffer in written):
                what = "memory beside its elements" if buffer in written else "this input"
                raise Mismatch(f"{name}: {what} was written")
        tensors: dict[str, Any] = {
            name: list(map(to_torch, value)) if isinstance(value, list) else to_torch(value)
            for name, value in results.items()
            if value is not None
        }
        for name, each in self._expected.items():
            if name in tensors:
                for expected, given in zip(each, members(tensors[name]), strict=True):
                    expected.compare(name, given)
        if self._case.check is not None:
            passed = self._case.check(tuple(map(tensors.get, results)), *self._sample)
            if passed is not None and not passed:
                raise Mismatch("the case's own check failed")

    def _check_threads(self, bits: list[bytes]) -> None:
        try:
            for count in _THREAD_COUNTS:
                for _, buffer in _buffers(self._placed):
                    buffer.restore()
                _native.set_num_threads(count)
                if _bits(_invoke(self._op, self._placed)) != bits:
                    raise Mismatch(f"the bits differ on {count} threads")
        finally:
            _native.set_num_threads(0)

    def _check_sim(self, inferred: dict[str, list[tuple[str, list[int]]]]) -> bool:
        self._placed = self._place_inputs(None)
        self._give_outputs(inferred, vary=False)
        try:
            with _planning.on_device("sim"):
                results = _invoke(self._op, self._placed)
            self._check(results)
        except (AssertionError, ValueError, RuntimeError) as error:
            if "no kernel on device sim takes this call" in str(error):
                return False
            raise Mismatch(f"on sim: {error}") from error
        return True
