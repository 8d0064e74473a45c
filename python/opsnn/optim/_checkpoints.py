"""Reads one group of a checkpoint into the form that an optimizer's own options ask for."""

import torch
from torch import Tensor

from opsnn.optim._precision import FORMAT, FORMAT_KEY, PLAIN, Precision
from opsnn.optim._recipe import NUMBER_KEYS, Group, State
from opsnn.optim._stored import COMPENSATION, MASTER, OFFSETS, Slots, Stored, overlaid

_DTYPES = {MASTER: torch.float32, COMPENSATION: torch.bfloat16, OFFSETS: torch.int16}


def merged_group(own: Group, saved: Group) -> Group:
    """The saved group, with the optimizer's own precision if it has any."""
    version = saved.get(FORMAT_KEY, FORMAT)
    if type(version) is not int or not 1 <= version <= FORMAT:
        raise ValueError(
            f"{FORMAT_KEY}: expected a checkpoint of format {FORMAT}, given {version!r}; "
            "a newer opsnn may read it"
        )
    precision = Precision.of(saved)
    if Precision.of(own) != PLAIN:
        precision = Precision.of(own)
    ours = (*Precision._fields, FORMAT_KEY)
    group = {key: value for key, value in saved.items() if key not in ours}
    version_entry = {FORMAT_KEY: FORMAT} if precision.has_own_format else {}
    # A group that opts out keeps saying so: a distributed checkpoint must have every key.
    stated = {name: getattr(precision, name) for name in Precision._fields if name in own}
    return group | stated | precision.as_options() | version_entry


def check_shapes(name: object, param: Tensor, saved: State, slots: Slots) -> None:
    def refuse(key: str, expected: object, given: object) -> None:
        raise ValueError(f"state {key!r} of parameter {name!r}: expected {expected}, given {given}")

    for key, value in saved.items():
        if not isinstance(value, Tensor):
            continue
        if key in NUMBER_KEYS and value.numel() != 1:
            refuse(key, "one number", f"shape {list(value.shape)}")
        if key in _DTYPES and value.dtype is not _DTYPES[key]:
            refuse(key, _DTYPES[key], value.dtype)
        if key in slots.keys and value.dtype is torch.uint8 and saved.get(OFFSETS) is None:
            refuse(key, f"{OFFSETS!r} beside 8-bit state", "none")
        if key == OFFSETS and not PLAIN.applies_to(param):
            refuse(key, "a parameter that can have 8-bit state", param.dtype)
        shape = slots.offsets_shape(param) if key == OFFSETS else param.shape
        if (key in slots.keys or key in _DTYPES) and value.shape != shape:
            refuse(key, f"shape {list(shape)}", list(value.shape))


def restored(param: Tensor, saved: State, stored: Stored) -> State:
    """The entries that torch would spoil, by casting them to the parameter's dtype."""
    ours = stored.precision != PLAIN and stored.precision.applies_to(param)
    keys = (NUMBER_KEYS - {"step"}).union((*stored.slots.keys, *_DTYPES) if ours else ())
    kept = {
        key: value.to(device=param.device)
        for key, value in saved.items()
        if key in keys and isinstance(value, Tensor)
    }
    return overlaid(kept, stored.conversions(param, kept)) if ours else kept
