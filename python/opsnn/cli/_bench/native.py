"""Calls the workloads that only C can run. They are in bench/, and exported.h has their rules."""

import ctypes
import functools
import weakref
from pathlib import Path
from typing import Any

from opsnn.cli._errors import CommandError

DTYPES = {"fp32": 0, "fp16": 1, "bf16": 27}  # As aclDataType numbers them.
folder = Path(__file__).parents[4] / "build/dev/bench"


def built(name: str) -> Path:
    if not (folder / name).exists():
        raise CommandError(f"this case needs {name}, which `make test` builds in a checkout")
    return folder / name


def function(library: str, name: str) -> Any:
    found = getattr(ctypes.CDLL(str(built(f"libopsnn_{library}.so"))), name)
    found.restype = ctypes.c_char_p
    return found


def call(target: Any, *arguments: Any) -> None:
    """An int goes as an int64_t, which also serves for a narrower one, and a float as a double."""
    kinds: dict[type, Any] = {int: ctypes.c_int64, float: ctypes.c_double, str: str.encode}
    if message := target(*(kinds.get(type(a), lambda same: same)(a) for a in arguments)):
        raise CommandError(message.decode())


class Workload:
    """What `<kind>Create` makes. Calling it with "Run" calls `<kind>Run` on that."""

    def __init__(self, library: str, kind: str, *arguments: Any) -> None:
        self._function = functools.cache(lambda verb: function(library, kind + verb))
        self._handle = ctypes.c_void_p()
        call(self._function("Create"), *arguments, ctypes.byref(self._handle))
        weakref.finalize(self, self._function("Destroy"), self._handle)

    def __call__(self, verb: str, *arguments: Any, results: int = 0) -> list[float]:
        """The function's last parameters are `results` pointers to doubles."""
        numbers = [ctypes.c_double() for _ in range(results)]
        call(self._function(verb), self._handle, *arguments, *map(ctypes.byref, numbers))
        return [number.value for number in numbers]
