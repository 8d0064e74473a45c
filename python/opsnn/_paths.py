"""Where the package keeps the C library."""

from pathlib import Path

from opsnn import _native


def root() -> Path:
    """The install tree that holds lib/ and include/."""
    # Not this file's folder, which in an editable install is the source tree.
    return Path(_native.__file__).parent
