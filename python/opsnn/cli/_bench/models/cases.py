"""Which cases the words of a command line choose."""

import dataclasses
import importlib.util
import re
from collections.abc import Sequence

from opsnn.cli._errors import CommandError, UsageError

DTYPES = {"fp32": "float32", "bf16": "bfloat16"}


@dataclasses.dataclass(frozen=True)
class Case:
    step: str  # One of the workloads, or what is timed of `model`.
    dtype: str
    title: str
    model: str = ""

    @property
    def workload(self) -> str:
        return f"{self.model} {self.step}".lstrip()

    @property
    def name(self) -> str:
        return f"{self.workload} {self.dtype}"

    def matches(self, pattern: str) -> bool:
        spellings = (self.name, f"{self.workload} {DTYPES[self.dtype]}")
        try:
            return any(re.search(pattern, text, re.IGNORECASE) for text in spellings)
        except re.error as error:
            raise UsageError(f"{pattern!r} is no regular expression: {error.msg}") from None


def _standard(dtypes: Sequence[str]) -> list[Case]:
    from opsnn.cli._bench.models.workloads import WORKLOADS

    return [Case(name, dtype, each.title) for dtype in dtypes for name, each in WORKLOADS.items()]


def sort_words(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The models and the filters. A word that could be either is a filter if it matches a case."""
    standard = _standard([*DTYPES])

    def is_model(word: str) -> bool:
        could_be = re.fullmatch(r"[\w.-]+", word)
        return "/" in word or bool(could_be and not any(case.matches(word) for case in standard))

    models = [word for word in dict.fromkeys(words) if is_model(word)]
    return models, [word for word in words if word not in models]


def choose(words: Sequence[str], dtypes: Sequence[str]) -> list[Case]:
    from opsnn.cli._bench.models import named, workloads

    models, filters = sort_words(words)
    if models:
        training = "train" in filters  # It takes long, so it is timed only on request.
        steps = [(model, step) for model in models for step in named.steps_of(model, training)]
        cases = [Case(s, dtype, f"{model} {s}", model) for dtype in dtypes for model, s in steps]
    else:
        cases = _standard(dtypes)
    chosen = [case for case in cases if all(map(case.matches, filters))]
    if not chosen:
        raise UsageError(f"no model benchmark matches {' '.join(words)}")
    for case in chosen:
        package = None if case.model else workloads.WORKLOADS[case.step].package
        if package and not importlib.util.find_spec(package):
            raise CommandError(f"{case.step} needs {package}: pip install {package}")
    return chosen
