"""Single tensors of a .safetensors file, as bytes at the offsets that its header gives.

The library checks the header. It cannot pass on a dtype that NumPy lacks, and it panics when it
runs out of memory, so the bytes are moved here.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import ml_dtypes
import numpy as np
import safetensors
from numpy.typing import NDArray

_DTYPES = {
    "BOOL": np.dtype(bool),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "C64": np.dtype("<c8"),
    **{f"F{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{
        f"{k}{bits}": np.dtype(f"<{k.lower()}{bits // 8}") for k in "IU" for bits in (8, 16, 32, 64)
    },
}
_LABELS = {dtype: label for label, dtype in _DTYPES.items()}
_LENGTH_BYTES = 8
_ALIGNMENT = 8
_CHUNK_BYTES = 1 << 22


class Archive:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        with safetensors.safe_open(path, "np") as checked:
            self.names: list[str] = checked.keys()
        self._file = file
        self._header = json.loads(file.read(int.from_bytes(file.read(_LENGTH_BYTES), "little")))
        self._start = file.tell()

    def unreadable_dtype(self, name: str) -> str | None:
        label: str = self._header[name]["dtype"]
        return None if label in _DTYPES else label

    def read(self, name: str) -> NDArray[Any]:
        entry = self._header[name]
        self._seek(name)
        flat = np.fromfile(self._file, _DTYPES[entry["dtype"]], math.prod(entry["shape"]))
        return flat.reshape(entry["shape"])

    def rewrite(self, changed: Mapping[str, NDArray[Any]], path: Path) -> None:
        """Copies the metadata and all other tensors, without holding them in memory."""
        sizes = {n: changed[n].nbytes if n in changed else self._size(n) for n in self.names}
        # In this order each tensor starts on a multiple of its element's size.
        order = sorted(self.names, key=lambda name: -math.gcd(sizes[name], _ALIGNMENT))
        header, end = dict(self._header), 0
        for name in order:
            header[name] = header[name] | {"data_offsets": [end, end + sizes[name]]}
            if name in changed:
                header[name] |= {
                    "dtype": _LABELS[changed[name].dtype],
                    "shape": changed[name].shape,
                }
            end += sizes[name]
        text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
        text += b" " * (-len(text) % _ALIGNMENT)
        with path.open("wb") as copy:
            copy.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
            for name in order:
                if name in changed:
                    copy.write(changed[name].ravel().view(np.uint8).data)
                else:
                    self._copy(name, copy)

    def _size(self, name: str) -> int:
        begin, end = self._header[name]["data_offsets"]
        return int(end - begin)

    def _seek(self, name: str) -> None:
        self._file.seek(self._start + self._header[name]["data_offsets"][0])

    def _copy(self, name: str, copy: BinaryIO) -> None:
        self._seek(name)
        left = self._size(name)
        while left:
            chunk = self._file.read(min(left, _CHUNK_BYTES))
            if not chunk:
                raise EOFError("it has been truncated since it was opened")
            left -= copy.write(chunk)
