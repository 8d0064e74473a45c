"""Writing files so that a reader, or a failure, sees the old contents or the new ones."""

import contextlib
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from opsnn.cli._errors import CommandError, FailedAfterWriting, cause
from opsnn.cli._signals import Guard

Writer = Callable[[Path], object]


def check_writable(path: Path) -> None:
    """Finds, before any long work, the usual reasons why writing would fail."""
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


def _beside(target: Path) -> Path:
    return target.with_name(f".opsnn-{uuid.uuid4().hex}.tmp")


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except CommandError:
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or cause(error)
        raise CommandError(f"{path}: cannot write: {reason}") from error


def _keep(target: Path, backup: Path) -> None:
    try:
        os.link(target, backup)
    except OSError:  # Not every file system has hard links.
        shutil.copy2(target, backup)


def _replace_all(writers: Mapping[Path, Writer], guard: Guard) -> None:
    targets = {path: Path(os.path.realpath(path)) for path in writers}  # A symbolic link stays one.
    drafts = {path: _beside(target) for path, target in targets.items()}
    # Any rename may fail, and then those before it are undone.
    backups = {path: _beside(targets[path]) for path in list(writers)[:-1] if path.exists()}
    try:
        with guard.interruptible():
            for path, write in writers.items():
                with _explained(path):
                    _write_draft(write, drafts[path], targets[path])
                    if path in backups:
                        _keep(targets[path], backups[path])
        with contextlib.ExitStack() as undo:
            for path, target in targets.items():
                with _explained(path):
                    os.replace(drafts[path], target)
                undo.callback(_put_back, path, target, backups)
            undo.pop_all()
    finally:
        for leftover in (*drafts.values(), *backups.values()):
            with contextlib.suppress(OSError):
                leftover.unlink()


def _put_back(path: Path, target: Path, backups: dict[Path, Path]) -> None:
    backup = backups.pop(path, None)  # If this fails too, it is the only copy and must stay.
    try:
        if backup:
            os.replace(backup, target)
        else:
            target.unlink()
    except OSError as error:
        kept = f"; its old contents are in {backup}" if backup else ""
        raise FailedAfterWriting([path], CommandError(f"cannot write the rest{kept}")) from error


@contextlib.contextmanager
def writing(writers: Mapping[Path, Writer]) -> Iterator[None]:
    """Writes all the files or none. The block reports on them, and its failure names them.

    Each writer fills a draft beside its file, and they are renamed once all are complete.
    """
    written: list[Path] = []
    try:
        with Guard() as guard:
            _replace_all(writers, guard)
            written += writers
            with guard.interruptible():
                yield
                sys.stdout.flush()
    except BaseException as error:
        if not written:
            raise
        raise FailedAfterWriting(written, error) from error


def write_all(writers: Mapping[Path, Writer]) -> None:
    with writing(writers):
        pass
