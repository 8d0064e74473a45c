"""Works out from the command line where each of an operator's inputs comes from."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

from opsnn._definitions import Operator, Param
from opsnn.cli import _attributes, _names
from opsnn.cli._errors import CommandError, UsageError
from opsnn.cli._files import NPY, TensorFile

_ONLY = "0"  # The label of a lone tensor, and of the first in a list.


@dataclasses.dataclass(frozen=True)
class Stored:
    """A tensor in a file."""

    file: TensorFile
    name: str

    def __str__(self) -> str:
        return self.file.place(self.name)


# Tensors by label, which pairs those of different lists; one number for every element; or
# an attribute's value.
Source = dict[str, Stored] | float | str | list[float]


class Sources:
    """`by_name` has a source for each input that the words give; `NAME=VALUE` beats a bare file."""

    def __init__(self, op: Operator, words: Sequence[str], opened: contextlib.ExitStack) -> None:
        self._op = op
        self._opened = opened
        self.files: dict[str, TensorFile] = {}
        self.by_name: dict[str, Source] = {}
        self.ignored: list[Stored] = []

        assigned: dict[Param, list[str]] = {}
        bare = []
        for word in words:
            name, equals, value = word.partition("=")
            if equals and os.sep not in name and not os.path.isfile(word):
                assigned.setdefault(_names.find_param(name, op.inputs, "input"), []).append(value)
            else:
                bare.append(self._open(word))
        self._take_by_name(list(dict.fromkeys(bare)), assigned)
        for param, values in assigned.items():
            self.by_name[param.name] = self._assigned(param, values)
        taken = [source.values() for source in self.by_name.values() if isinstance(source, dict)]
        used = {stored for each in taken for stored in each}
        self.ignored = [stored for stored in self.ignored if stored not in used]

    def _open(self, text: str) -> TensorFile:
        path = Path(os.path.expanduser(text))  # Shells may leave the ~ in NAME=~/file.
        key = os.path.realpath(path)
        if key not in self.files:
            self.files[key] = TensorFile(path, self._opened)
        return self.files[key]

    def _claim(self, name: str) -> tuple[Param, str] | None:
        """The input that a tensor of this name is for, and its label: `grads.w` is `w` of grads."""
        head, dot, label = name.partition(".")
        param = _names.param_named(head, self._op.inputs)
        if param is None or (dot and param.kind != "tensor_list"):
            return None
        return param, label if dot else _ONLY

    def _members(self, files: Sequence[TensorFile], param: Param) -> dict[str, Stored]:
        """The tensors in these files whose names say that they are for this input."""
        members: dict[str, Stored] = {}
        for stored in (Stored(file, name) for file in files for name in file.names):
            claim = self._claim(stored.name)
            if claim is None or claim[0] != param:
                continue
            rival = members.setdefault(claim[1], stored)
            if rival != stored:
                raise CommandError(
                    f"{param.name}: both {rival} and {stored} match; "
                    f"choose with {param.name}=FILE:TENSOR"
                )
        return members

    def _take_by_name(self, files: Sequence[TensorFile], assigned: dict[Param, list[str]]) -> None:
        for file in files:
            strangers = [name for name in file.names if self._claim(name) is None]
            if len(strangers) == len(file.names):
                raise CommandError(
                    f"{file.path}: holds {_names.listing(file.names)}, and no input of "
                    f"{self._op.name} has such a name; say which it is for with NAME=FILE"
                )
            self.ignored += [Stored(file, name) for name in strangers]
        for param in self._op.inputs:
            if param not in assigned and (members := self._members(files, param)):
                self.by_name[param.name] = members

    def _assigned(self, param: Param, values: Sequence[str]) -> Source:
        is_number = param.is_tensor or param.kind in ("scalar", "double", "bool")
        if len(values) == 1 and not is_number and not _is_file(values[0], param):
            parsed: Source = _attributes.parse(param, values[0])
            return parsed
        if len(values) == 1:
            number = _attributes.number(values[0])
            return self._tensors(param, values[0]) if number is None else number
        if param.kind != "tensor_list":
            raise UsageError(f"{param.name}: is given {len(values)} times, and is not a list")
        tensors = {}
        for position, value in enumerate(values):
            found = self._tensors(param, value) if _attributes.number(value) is None else {}
            if len(found) != 1:
                raise UsageError(
                    f'{param.name}: when it is repeated, each must be 1 tensor; "{value}" is not'
                )
            (tensors[str(position)],) = found.values()
        return tensors

    def _tensors(self, param: Param, value: str) -> dict[str, Stored]:
        path, wanted = _split_reference(value)
        if not os.path.lexists(os.path.expanduser(path)):
            literal = "true, false" if param.kind == "bool" else "a number"
            raise CommandError(f'{param.name}: "{value}" is neither {literal} nor an existing file')
        file = self._open(path)
        if wanted is not None:
            name = _names.match(wanted, file.names, file.path)
        elif file.format != NPY and (members := self._members([file], param)):
            return members
        elif file.format != NPY and param.kind == "tensor_list":
            # np.savez calls its unnamed arrays arr_0, arr_1 and so on.
            return {re.sub(r"^arr_(?=\d+$)", "", name): Stored(file, name) for name in file.names}
        else:
            name = file.names[0] if len(file.names) == 1 else None
        if name is None:
            raise CommandError(
                f'{file.path}: has no tensor "{wanted or param.name}"; '
                f"it holds {_names.listing(file.names)}"
            )
        return {_ONLY: Stored(file, name)}


def _is_file(value: str, param: Param) -> bool:
    if param.kind in ("dtype", "string") or _attributes.number(value) is not None:
        return False
    return os.path.isfile(os.path.expanduser(_split_reference(value)[0]))


def _split_reference(value: str) -> tuple[str, str | None]:
    """FILE or FILE:TENSOR. Either name may have colons of its own."""
    for end in reversed([at for at, c in enumerate(value + ":") if c == ":"]):
        if os.path.isfile(os.path.expanduser(value[:end])):
            return value[:end], value[end + 1 :] or None
    return value, None
