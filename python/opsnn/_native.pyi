from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

# call.cc
def run(name: str, arguments: Sequence[tuple[int, object]], /) -> None: ...
def infer_outputs(
    name: str, arguments: Sequence[tuple[int, object]], wanted: Sequence[int], /
) -> list[list[tuple[int, list[int]]]]: ...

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

# dlpack.cc
def read_dlpack(
    capsule: object, /
) -> tuple[int, tuple[int, int, int], list[int], list[int], bool]: ...
def is_host_memory(device_type: int, /) -> bool: ...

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
def explain(
    name: str, arguments: Sequence[tuple[int, object]], plan: Sequence[tuple[str, int]], /
) -> str: ...
def run_with_plan(
    name: str, arguments: Sequence[tuple[int, object]], plan: Sequence[tuple[str, int]], /
) -> None: ...
def create_context(device: bytes, /) -> object: ...
def current_context() -> object: ...
def set_current_context(context: object, /) -> None: ...
def destroy_context(context: object, /) -> None: ...

# plugins.cc
def load_plugin(path: bytes, /) -> None: ...
def run_reference(name: str, columns: Sequence[NDArray[np.float64]], /) -> None: ...

# quick_call.cc
class Arrays:
    def __init__(self, numpy: ModuleType, codes: dict[str, int], /) -> None: ...
    def admit_numpy(self, code: int, dtype: np.dtype[Any], /) -> None: ...
    def admit_torch(self, torch: ModuleType, dtypes: dict[int, Any], /) -> None: ...

class Signature:
    def __init__(
        self, name: str, parameters: dict[str, dict[str, object]], arrays: Arrays, /
    ) -> None: ...
    def try_call(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any: ...

# reports.cc
def describe_operators() -> str: ...
def describe_runtime() -> str: ...
def set_num_threads(count: int, /) -> None: ...
def version() -> str: ...

# signals.cc
def set_python_handler(number: int, handler: object, /) -> None: ...
