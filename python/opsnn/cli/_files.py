"""Tensors in .npy, .npz and .safetensors files."""

import contextlib
import copy
import functools
import shutil
import stat
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from opsnn.cli import _safetensors
from opsnn.cli._atomic import Writer
from opsnn.cli._errors import CommandError, UsageError, cause

Array = NDArray[Any]

NPY, NPZ, SAFETENSORS = ".npy", ".npz", ".safetensors"
_FORMATS = f"{NPY}, {NPZ} or {SAFETENSORS}"
_PICKLED = "holds pickled objects, which are never loaded because they can run code"


def _format_by_content(path: Path) -> str:
    if not stat.S_ISREG(path.stat().st_mode):
        raise CommandError(f"{path}: is not a regular file")
    with path.open("rb") as file:
        head = file.read(9)
    if head.startswith(np.lib.format.MAGIC_PREFIX):
        return NPY
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return NPZ
    if head[7:] == b"\0{":  # The top byte of the header's length, and the start of its JSON.
        return SAFETENSORS
    if head.startswith(b"\x80"):
        raise CommandError(f"{path}: {_PICKLED}")
    if len(head) < 9:
        raise CommandError(f"{path}: is truncated: it has {len(head)} bytes")
    raise CommandError(f"{path}: is not a {_FORMATS} file")


@contextlib.contextmanager
def _explained(place: object) -> Iterator[None]:
    """The readers raise a dozen kinds of exception on a broken file, and none names the file."""
    try:
        yield
    except CommandError:
        raise
    except MemoryError as error:
        raise CommandError(f"{place}: is damaged or too large: {cause(error)}") from error
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise CommandError(f"{place}: {error.strerror}") from error
        if "Object arrays" in str(error):
            raise CommandError(f"{place}: {_PICKLED}") from error
        raise CommandError(f"{place}: is truncated or damaged ({cause(error)})") from error


class TensorFile:
    """An input file, open until `opened` is closed. A .npy file holds one tensor, of its name."""

    def __init__(self, path: Path, opened: contextlib.ExitStack) -> None:
        self.path = path
        self.names = [path.stem]
        with _explained(path):
            self.format = _format_by_content(path)
            if self.format == NPZ:
                stream = opened.enter_context(path.open("rb"))
                self._npz = np.load(stream, allow_pickle=False)
                self.names = self._npz.files
                if any(name.endswith(".pkl") for name in self.names):  # As torch.save writes.
                    raise CommandError(f"{path}: {_PICKLED}")
            elif self.format == SAFETENSORS:
                self._safetensors = _safetensors.Archive(
                    path, opened.enter_context(path.open("rb"))
                )
                self.names = self._safetensors.names

    def place(self, name: str) -> str:
        """Where a tensor is, as the command line would say it."""
        return str(self.path) if self.format == NPY else f"{self.path}:{name}"

    def read(self, name: str) -> Array:
        """A private, dense copy in this machine's byte order."""
        array = self._read_as_stored(name)
        if array.dtype == np.dtype("V2"):  # NumPy's formats record bfloat16 as two raw bytes.
            array = array.view(ml_dtypes.bfloat16)
        return np.require(array, array.dtype.newbyteorder("="), ["C", "ALIGNED", "WRITEABLE"])

    def rewriter(self, changed: Mapping[str, Array]) -> Writer:
        """Writes this file again with some tensors changed. All else is copied as bytes."""
        if self.format == SAFETENSORS:
            return functools.partial(self._safetensors.rewrite, changed)
        if self.format == NPZ:
            return functools.partial(_rewrite_npz, self._npz.zip, changed)
        return functools.partial(_write, NPY, changed)

    def _read_as_stored(self, name: str) -> Array:
        with _explained(self.place(name)):
            if self.format == SAFETENSORS:
                if dtype := self._safetensors.unreadable_dtype(name):
                    raise CommandError(f"{self.place(name)}: cannot read dtype {dtype}")
                array = self._safetensors.read(name)
            elif self.format == NPZ:
                array = self._npz[name]
            else:
                array = np.load(self.path, allow_pickle=False)
        if not isinstance(array, np.ndarray):
            raise CommandError(f"{self.place(name)}: is not an array")
        return array


def format_by_name(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix not in (NPY, NPZ, SAFETENSORS):
        raise UsageError(f"{path}: an output's name must end in {_FORMATS}")
    return suffix


def writer(path: Path, tensors: Mapping[str, Array]) -> Writer:
    """Writes a new file in the format that its name asks for."""
    kind = format_by_name(path)
    if kind == NPY and len(tensors) != 1:
        raise UsageError(
            f"{path}: a {NPY} file holds 1 tensor, and there are {len(tensors)}; "
            f"write {NPZ} or {SAFETENSORS}, or choose one with -o NAME=FILE"
        )
    for name, array in tensors.items():
        if kind != SAFETENSORS and array.dtype.name.startswith("float8"):
            raise UsageError(
                f"{path}: a {kind} file cannot hold {name} as {array.dtype}; write {SAFETENSORS}"
            )
        if kind == SAFETENSORS and array.dtype.name == "complex128":
            raise UsageError(
                f"{path}: a {kind} file cannot hold {name} as {array.dtype}; write {NPZ}"
            )
    return functools.partial(_write, kind, tensors)


def _write(kind: str, tensors: Mapping[str, Array], path: Path) -> None:
    if kind == SAFETENSORS:
        safetensors.numpy.save_file(dict(tensors), path)
    elif kind == NPY:
        (array,) = tensors.values()
        with path.open("wb") as file:
            np.save(file, array, allow_pickle=False)
    else:
        # Not np.savez, which would take a tensor named "file" for its own argument.
        with zipfile.ZipFile(path, "w") as archive:
            for name, array in tensors.items():
                with archive.open(name + NPY, "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)


def _rewrite_npz(old: zipfile.ZipFile, changed: Mapping[str, Array], path: Path) -> None:
    # As in np.load, a member's whole name wins over one that lacks the ending.
    members = set(old.namelist())
    arrays = {name if name in members else name + NPY: array for name, array in changed.items()}
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = old.comment
        for entry in old.infolist():
            with archive.open(copy.copy(entry), "w", force_zip64=True) as member:
                if entry.filename in arrays:
                    np.save(member, arrays[entry.filename], allow_pickle=False)
                else:
                    with old.open(entry) as stored:
                        shutil.copyfileobj(stored, member)
