"""Keeps the process on one OpenMP runtime, whether torch is imported before opsnn or after.

Two runtimes mean two pools of spinning threads on the same cores.
"""

import contextlib
import ctypes
import importlib.util
import os
from pathlib import Path


def load_torchs_runtime() -> None:
    """Loads the runtime that an installed torch wheel bundles, without importing torch.

    Conda's torch bundles none: the interpreter's search path leads us both to the same one.
    """
    try:
        spec = importlib.util.find_spec("torch")
    except ValueError:  # Something without a spec stands in for torch.
        return
    if spec is None or spec.origin is None:
        return
    site = Path(spec.origin).parent.parent
    for path in [*site.glob("torch/lib/libgomp*.so*"), *site.glob("torch.libs/libgomp*.so*")]:
        with contextlib.suppress(OSError):
            # Global, so that it serves us even if the wheel gave it another soname.
            ctypes.CDLL(str(path), mode=os.RTLD_GLOBAL)
            return
