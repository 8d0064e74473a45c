"""Something that takes optimizer steps, and the proof that its steps are right."""

import abc
import math
from collections.abc import Iterator

import numpy as np

from opsnn import ops
from opsnn.cli._bench.cases import Array, OptionCase, StepCase
from opsnn.cli._errors import CommandError

_POOL = 1_000_003  # Drawing every value would take longer than the benchmark.
_ROUNDING = {"float32": 2**-24, "bfloat16": 2**-8}
_SAMPLES = 512
_EDGE = 80  # Longer than any vector loop's tail.


def weights_and_gradients(case: StepCase | OptionCase) -> Iterator[tuple[Array, Array]]:
    """The same values each time."""
    random = np.random.default_rng(0)
    dtype = np.dtype(case.dtype)
    weights, gradients = (random.normal(0, scale, _POOL).astype(dtype) for scale in (0.02, 0.01))
    for shape in case.shapes:
        size = math.prod(shape)
        start = int(random.integers(max(_POOL - size, 1)))
        window = slice(start, start + size)
        yield np.resize(weights[window], shape), np.resize(gradients[window], shape)


class Subject(abc.ABC):
    def __init__(self, case: StepCase) -> None:
        self.case = case
        self._steps_taken = 0

    @abc.abstractmethod
    def _step(self) -> None: ...

    @abc.abstractmethod
    def streams(self) -> list[list[Array]]:
        """Views of the gradients, the weights and each kind of state, after the first step."""

    def _rounding(self) -> float:
        """How far a stored value may be from the exact one, as a share of it."""
        return _ROUNDING[self.case.dtype]

    def step(self) -> None:
        self._step()
        self._steps_taken += 1

    def checked_step(self) -> None:
        """Takes a step, and compares both ends and a spread of every tensor with float64."""
        gradient, *before = self._sample()
        self.step()
        expected = self.case.rule.reference(self._steps_taken, gradient, *before)
        names = ["weights", *self.case.rule.state]
        rounding = self._rounding()
        for name, old, want, got in zip(names, before, expected, self._sample()[1:], strict=True):
            # One rounding to the dtype, after float32 arithmetic on terms that may cancel.
            allowed = rounding * abs(want) + 2**-19 * (abs(want) + abs(old))
            wrong = np.flatnonzero(~(abs(got - want) <= allowed))
            if wrong.size:
                raise CommandError(
                    f"{self.case.title}: wrong {name} after step {self._steps_taken}: "
                    f"expected {want[wrong[0]]:.9g}, found {got[wrong[0]]:.9g}"
                )

    def _sample(self) -> list[Array]:
        def some(array: Array) -> list[Array]:
            flat = array.reshape(-1)
            return [flat[:_EDGE], flat[:: flat.size // _SAMPLES | 1], flat[-_EDGE:]]

        return [
            np.concatenate([part for array in stream for part in some(array)]).astype(np.float64)
            for stream in self.streams()
        ]


class OperatorSubject(Subject):
    """The operator behind the optimizer, on NumPy arrays."""

    def __init__(self, case: StepCase) -> None:
        super().__init__(case)
        weights, gradients = map(list, zip(*weights_and_gradients(case), strict=True))
        self._lists = {"gradsRef": gradients, "paramsRef": weights}
        for name in case.rule.state.values():
            self._lists[name] = [np.zeros_like(weight) for weight in weights]
        self._counts = [np.zeros((), np.float32) for _ in weights]
        self._operator = getattr(ops, case.rule.operator)

    def _step(self) -> None:
        self._operator(**self._lists, stepsRef=self._counts, **self.case.rule.attributes)

    def streams(self) -> list[list[Array]]:
        return list(self._lists.values())
