"""A quantised layer's entries in a state_dict, and the check that comes before any is loaded."""

import inspect
from collections.abc import Iterator, MutableMapping
from typing import Any

import torch
from torch import Tensor, nn

from opsnn._torch.quantized.matrix import Matrix

FORMAT = 1
# The bytes take the float weight's name, so that a float layer refuses them for their shape.
NAMES = ("weight", "weight_format")

StateDict = MutableMapping[str, Any]


def entries(matrix: Matrix, prefix: str) -> dict[str, Tensor]:
    header = torch.tensor([FORMAT, *matrix[1:]], device="cpu")
    return {prefix + NAMES[0]: matrix.data, prefix + NAMES[1]: header}


def guard(module: nn.Module) -> None:
    """Torch loads layer by layer and complains at the end, so the outermost module must check."""
    hooks = module._load_state_dict_pre_hooks.values()
    if not any(getattr(each, "hook", None) is _check for each in hooks):
        module.register_load_state_dict_pre_hook(_check)


def _check(module: nn.Module, given: StateDict, prefix: str, *unused: Any) -> None:
    """Pickles name this function. `given` is torch's copy of the caller's dictionary."""
    own = module.state_dict(prefix=prefix, keep_vars=True)
    _complete_ties(own, given)
    for key, expected, found in _mismatches(own, given, _is_strict()):
        cause = f"{key}: expected {expected}, given {found}"
        raise RuntimeError(f"opsnn: load_state_dict: {cause}. Nothing was loaded.")


def _layers(state: StateDict) -> list[str]:
    """The prefix of each quantised layer."""
    return [key.removesuffix(NAMES[1]) for key in state if key.rpartition(".")[2] == NAMES[1]]


def _complete_ties(own: StateDict, given: StateDict) -> None:
    """A safetensors file holds a tied matrix or bias under one of its names."""
    keys = [key for key, value in own.items() if isinstance(value, Tensor)]
    found = {id(own[key]): given[key] for key in keys if key in given}
    for key in keys:
        if id(own[key]) in found:
            given.setdefault(key, found[id(own[key])])


def _mismatches(own: StateDict, given: StateDict, strict: bool) -> Iterator[tuple[str, str, str]]:
    for layer in _layers(given):
        header = given[key := layer + NAMES[1]]
        if not isinstance(header, Tensor) or header.dtype != torch.int64 or header.ndim != 1:
            yield key, "a vector of int64", _described(header)
        elif header[:1].tolist() != [FORMAT]:
            number = "".join(map(str, header[:1].tolist()))
            yield key, f"format {FORMAT}", f"format {number}, which may need a newer opsnn"
        elif key not in own and (strict or layer + NAMES[0] in own):
            yield layer + NAMES[0], "a float weight or none", _kind(header)
        elif key in own and header.tolist() != own[key].tolist():
            yield layer + NAMES[0], _kind(own[key]), _kind(header)
    for layer in _layers(own):
        for key in (layer + name for name in NAMES):
            if key not in given and strict:
                yield key, _described(own[key]), "none"
            elif key in given and _described(given[key]) != _described(own[key]):
                is_float = key == layer + NAMES[0] and layer + NAMES[1] not in given
                hint = "; load float weights before quantising" if is_float else ""
                yield key, _described(own[key]), _described(given[key]) + hint
    for key in own.keys() & given.keys():
        ours, theirs = own[key], given[key]
        if isinstance(ours, Tensor) and not nn.parameter.is_lazy(ours):
            is_old_scalar = ours.ndim == 0 and getattr(theirs, "shape", None) == (1,)
            if getattr(theirs, "shape", None) != ours.shape and not is_old_scalar:
                yield key, f"shape {list(ours.shape)}", _described(theirs)


def _kind(header: Tensor) -> str:
    bits, shape = header[1:2].tolist(), header[2:].tolist()
    return f"int{''.join(map(str, bits))} weights of shape {shape}"


def _described(value: Any) -> str:
    if not isinstance(value, Tensor):
        return f"a {type(value).__name__}"
    return f"{str(value.dtype).removeprefix('torch.')} {list(value.shape)}"


def _is_strict() -> bool:
    """Torch tells every hook True, whatever load_state_dict was given."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not nn.Module.load_state_dict.__code__:
        frame = frame.f_back
    return frame is not None and bool(frame.f_locals["strict"])
