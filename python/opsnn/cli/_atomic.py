"""Writing files so that a reader, or a failure, sees the old contents or the new ones."""

import os
import shutil
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path

from opsnn.cli._errors import CommandError, cause

Writer = Callable[[Path], None]


def check_writable(path: Path) -> None:
    """Finds, before any long work, the usual reasons why `write_all` would fail."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise CommandError(f"{path}: cannot write: there is no directory {target.parent}")
    if target.exists() and not target.is_file():
        raise CommandError(f"{path}: cannot write: it is not a regular file")
    if not all(os.access(each, os.W_OK) for each in (target.parent, target) if each.exists()):
        raise CommandError(f"{path}: cannot write: permission denied")


def _write_draft(write: Writer, draft: Path, target: Path) -> None:
    draft.touch(exist_ok=False)
    if target.exists():
        shutil.copymode(target, draft)
    mode = draft.stat().st_mode
    write(draft)
    draft.chmod(mode)  # A writer may have replaced the file with one of its own.
    with draft.open("rb") as written:
        os.fsync(written.fileno())


def write_all(writers: Mapping[Path, Writer]) -> None:
    """Has each writer fill a draft beside its file, and renames them once all are complete."""
    drafts: dict[Path, Path] = {}
    try:
        for path, write in writers.items():
            target = Path(os.path.realpath(path))  # A symbolic link stays one.
            drafts[target] = target.with_name(f".opsnn-{uuid.uuid4().hex}.tmp")
            try:
                _write_draft(write, drafts[target], target)
            except Exception as error:
                reason = getattr(error, "strerror", None) or cause(error)
                raise CommandError(f"{path}: cannot write: {reason}") from error
        for target, draft in drafts.items():
            draft.replace(target)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
