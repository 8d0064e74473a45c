"""The package as a toolkit root, in which a client's own build files find what they expect."""

import hashlib
import os
import tempfile
from pathlib import Path

from opsnn import _paths

_FOLDERS = ("bin", "include")
_EMPTY_FOLDERS = ("compiler", "opp", "runtime")  # torch_npu only checks that they exist.
_LINK_NAMES = (
    *("opsnn", "ascendcl", "nnopbase", "opapi", "acl_op_compiler"),
    *("acl_tdt_channel", "ge_runner", "graph"),
    "mspti",  # torch.profiler fails without the file, and goes on without its functions.
)
_COLLECTIVE_NAMES = ("hccl", "hcomm")


def root() -> Path:
    """A wheel cannot hold links, so they are made once, in the user's cache. May raise OSError."""
    package = _paths.root().resolve()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "opsnn"
    # The name covers the layout too, so that an upgraded package does not meet its old root.
    layout = (*_FOLDERS, *_EMPTY_FOLDERS, *_LINK_NAMES, *_COLLECTIVE_NAMES)
    identity = os.fsencode(":".join((str(package), *layout)))
    toolkit = cache.absolute() / f"toolkit-{hashlib.sha256(identity).hexdigest()[:16]}"
    if toolkit.is_dir():
        return toolkit
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        draft = Path(scratch, "toolkit")
        (draft / "lib64").mkdir(parents=True)
        for folder in _FOLDERS:
            (draft / folder).symlink_to(package / folder)
        for folder in _EMPTY_FOLDERS:
            (draft / folder).mkdir()
        for name in _LINK_NAMES:
            (draft / "lib64" / f"lib{name}.so").symlink_to(package / "lib" / "libopsnn.so")
        for name in _COLLECTIVE_NAMES:
            (draft / "lib64" / f"lib{name}.so").symlink_to(package / "lib" / "libopsnn_hccl.so")
        try:
            draft.rename(toolkit)
        except OSError:
            if not toolkit.is_dir():  # Otherwise another process was first.
                raise
    return toolkit
