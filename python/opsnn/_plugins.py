"""Finds and loads plug-ins: shared libraries that register operators."""

import functools
import importlib.metadata
import importlib.util
import os
import warnings
from pathlib import Path

from opsnn import _native

ENTRY_POINT_GROUP = "opsnn.plugins"


def load(path: str | os.PathLike[str]) -> None:
    """Loading a library twice does nothing."""
    # Absolute, or the system would look for a bare name on its own search path.
    _native.load_plugin(os.fsencode(os.path.abspath(path)))


@functools.cache
def load_installed() -> None:
    """Loads every lib*.so directly inside each package that an entry point names."""
    for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        libraries = [lib for folder in _folders(entry.value) for lib in folder.glob("lib*.so")]
        if not libraries:
            _warn(entry.name, f"no package {entry.value!r} with a lib*.so in it is installed")
        for library in sorted(libraries):
            try:
                load(library)
            except (ValueError, RuntimeError) as error:
                _warn(entry.name, str(error))


def _warn(plugin: str, reason: str) -> None:
    warnings.warn(f"plug-in {plugin!r} was not loaded: {reason}", RuntimeWarning, stacklevel=1)


def _folders(package: str) -> list[Path]:
    """Where a package lies, found without importing it or its parents."""
    top, *inner = package.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return []
    roots = spec.submodule_search_locations if spec else None
    return [Path(root, *inner) for root in dict.fromkeys(roots or [])]
