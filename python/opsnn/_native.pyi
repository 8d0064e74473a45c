from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from opsnn._definitions import Operator

# call.cc
DTYPES: dict[str, int]

class Function:
    def __init__(self, op: Operator, defaults: dict[str, object], required: object, /) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def refuse_tracked(prefix: str, /) -> NoReturn: ...

# cuda_step.cc
class CudaStep:
    def __init__(
        self,
        reader: TorchReader,
        gpu: int,
        stream: int,
        operator: str,
        lists: Sequence[list[Any]],
        scalars: Sequence[Any],
        numbers: Sequence[float],
        flags: Sequence[bool],
        /,
    ) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...
    def run(self, workspace: int, /) -> None: ...

# limits.cc
class MemoryLimit:
    def __init__(
        self,
        updated: Sequence[bool],
        segments: Sequence[Sequence[NDArray[np.uint8]]],
        threads: int,
        overwrite: bool = False,
    ) -> None: ...
    def measure(self) -> float: ...
    @property
    def bytes(self) -> int: ...

def compute_limit(threads: int) -> float: ...

# optim.cc
class TorchReader:
    def __init__(
        self, torch: ModuleType, exchange_api: object, /, device_type: int = 1
    ) -> None: ...
    def gather(
        self,
        params: Iterable[Any],
        state: dict[Any, Any],
        keys: tuple[str | None, ...],
        required: int,
        /,
    ) -> list[list[Any]] | None: ...

class Descriptors:
    def __init__(self) -> None: ...

class StepCall:
    def __init__(
        self,
        reader: TorchReader,
        lists: Sequence[list[Any]],
        roles: str,
        state_dtypes: Sequence[int],
        any_gradient: bool,
        kept: Descriptors,
        /,
    ) -> None: ...
    @property
    def declined(self) -> dict[int, tuple[int, str]]: ...
    @property
    def has_halves(self) -> bool: ...
    @property
    def counts_advance(self) -> bool: ...
    def plan(
        self,
        operator: str,
        numbers: Sequence[float],
        flags: Sequence[bool],
        grad_scale: float | None,
        threads: int,
        options: tuple[str, Sequence[int], float | None, float] | None,
        passes: tuple[int, str] | None,
        /,
    ) -> None: ...
    def run(self) -> None: ...

def sample_hashes(reader: TorchReader, tensors: list[Any], /) -> list[int]: ...
def clear(reader: TorchReader, tensors: list[Any], threads: int) -> list[int]: ...
def grad_norm(
    reader: TorchReader, gradients: list[Any], threads: int, /
) -> tuple[float, list[int]]: ...

# plans.cc
class WithoutData:
    def __init__(self, shape: Sequence[int], dtype: str, /) -> None: ...

def infer(
    operator: Operator, values: dict[str, Any], /
) -> dict[str, list[tuple[str, list[int]]]]: ...
def explain(operator: Operator, values: dict[str, Any], plan: dict[str, int], /) -> str: ...
def run_with_plan(operator: Operator, values: dict[str, Any], plan: dict[str, int], /) -> None: ...
def nearest_accepted(operator: Operator, param: int, number: float, lead: str, /) -> float: ...
def coefficient(number: float, dtype: str, /) -> float: ...
def create_context(device: bytes, /) -> object: ...
def current_context() -> object: ...
def set_current_context(context: object, /) -> None: ...
def destroy_context(context: object, /) -> None: ...

# plugins.cc
def load_plugin(path: bytes, /) -> None: ...
def run_reference(name: str, columns: Sequence[NDArray[np.float64]], /) -> None: ...

# reports.cc
def describe_operators() -> str: ...
def describe_runtime() -> str: ...
def set_num_threads(count: int, /) -> None: ...
def version() -> str: ...

# signals.cc
def set_python_handler(number: int, handler: object, /) -> None: ...
