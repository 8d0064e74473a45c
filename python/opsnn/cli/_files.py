"""Tensors in .npy, .npz and .safetensors files. NumPy and safetensors do all the parsing."""

import contextlib
import functools
import stat
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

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
        self._compressed = False
        self._metadata: dict[str, str] | None = None
        with _explained(path):
            self.format = _format_by_content(path)
            if self.format == NPZ:
                stream = opened.enter_context(path.open("rb"))
                self._npz = np.load(stream, allow_pickle=False)
                self.names = self._npz.files
                self._compressed = any(entry.compress_type for entry in self._npz.zip.infolist())
                if any(name.endswith(".pkl") for name in self.names):  # As torch.save writes.
                    raise CommandError(f"{path}: {_PICKLED}")
            elif self.format == SAFETENSORS:
                self._safetensors = opened.enter_context(safetensors.safe_open(path, "np"))
                self.names = self._safetensors.keys()
                self._metadata = self._safetensors.metadata()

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
        """Writes this file again with some tensors changed, and all else that it holds kept."""
        tensors = {
            name: changed[name] if name in changed else self._read_as_stored(name)
            for name in self.names
        }
        return functools.partial(_write, self.format, tensors, self._compressed, self._metadata)

    def _read_as_stored(self, name: str) -> Array:
        if self.format == SAFETENSORS:
            try:
                return np.asarray(self._safetensors.get_tensor(name))
            except (AttributeError, TypeError, safetensors.SafetensorError) as error:
                dtype = self._safetensors.get_slice(name).get_dtype()
                raise CommandError(f"{self.place(name)}: cannot read dtype {dtype}") from error
        with _explained(self.place(name)):
            if self.format == NPZ:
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
    return functools.partial(_write, kind, tensors, False, None)


def _write(
    kind: str,
    tensors: Mapping[str, Array],
    compressed: bool,
    metadata: dict[str, str] | None,
    path: Path,
) -> None:
    if kind == SAFETENSORS:
        safetensors.numpy.save_file(dict(tensors), path, metadata)
    elif kind == NPY:
        (array,) = tensors.values()
        with path.open("wb") as file:
            np.save(file, array, allow_pickle=False)
    else:
        # Not np.savez, which would take a tensor named "file" for its own argument.
        method = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
        with zipfile.ZipFile(path, "w", method) as archive:
            for name, array in tensors.items():
                with archive.open(name + NPY, "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
