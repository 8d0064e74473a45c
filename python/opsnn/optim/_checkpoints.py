"""Writes state in a form that no reader can mistake, and reads it into an optimizer's own form."""

import math
from collections.abc import Callable, Collection
from numbers import Real
from typing import Any, NoReturn

import torch
from torch import Tensor

from opsnn.optim._codecs import in_blocks
from opsnn.optim._precision import (
    FORMAT,
    FORMAT_KEY,
    STATE_DTYPE_NAMES,
    STATE_DTYPES,
    Precision,
    computes_in_float32,
)
from opsnn.optim._recipe import NUMBER_KEYS, Group, Recipe, State
from opsnn.optim._shards import is_dtensor, local, placed_like
from opsnn.optim._stored import (
    COMPENSATION,
    LEAST_FOR_8_BITS,
    MASTER,
    OFFSETS,
    OWN_KEYS,
    Slots,
    Stored,
    decoded,
    factor_shape,
    overlaid,
)

_COMPANION_DTYPES = {MASTER: torch.float32, COMPENSATION: torch.bfloat16}
# What torch fills in where an old checkpoint lacks it.
_LATER_OPTIONS = dict.fromkeys(("amsgrad", "centered", "maximize", "momentum", "nesterov"), False)


def saved_group(group: Group) -> Group:
    """A full state dict of torch.distributed takes strings and numbers, but no dtypes."""
    dtype = group.get("state_dtype")
    named = {"state_dtype": STATE_DTYPE_NAMES[dtype]} if dtype in STATE_DTYPE_NAMES else {}
    return group | named | ({FORMAT_KEY: FORMAT} if FORMAT_KEY in group else {})


def saved_state(param: Tensor, state: State, slots: Slots) -> State:
    """Other readers would take 8-bit codes for values, so they are saved as what they stand for."""
    if state.get(OFFSETS) is None:
        return state
    # Nothing reads these offsets. A distributed checkpoint is loaded into the keys that
    # `state_dict` gives, and one of format 1 needs this one. Gloo cannot gather int16.
    return state | _values_of_codes(param, state, slots) | {OFFSETS: state[OFFSETS].int()}


def _values_of_codes(param: Tensor, state: State, slots: Slots) -> State:
    """They fit bfloat16 exactly, and encode to the same codes again."""
    coded = [key for key in slots.keys if getattr(state.get(key), "dtype", None) is torch.uint8]
    return {key: placed_like(decoded(state, key, slots).bfloat16(), param) for key in coded}


def merged_group(own: Group, saved: Group, keeps_own_precision: bool) -> Group:
    """The saved group, with the precision that the optimizer is to go on with."""
    version = saved.get(FORMAT_KEY, FORMAT)
    if type(version) is not int or not 1 <= version <= FORMAT:
        raise ValueError(
            f"{FORMAT_KEY}: expected a checkpoint of format 1 to {FORMAT}, given {version!r}; "
            "a newer opsnn may read it"
        )
    dtype = saved.get("state_dtype")
    dtype = STATE_DTYPES.get(dtype, dtype) if isinstance(dtype, str) else dtype
    precision = Precision.of(saved | {"state_dtype": dtype})
    if keeps_own_precision:
        precision = Precision.of(own)
    ours = (*Precision._fields, FORMAT_KEY)
    group = {key: value for key, value in saved.items() if key not in ours}
    version_entry = {FORMAT_KEY: FORMAT} if precision.has_own_format else {}
    # A group that opts out keeps saying so: a distributed checkpoint must have every key.
    stated = {name: getattr(precision, name) for name in Precision._fields if name in own}
    return group | stated | precision.as_options() | version_entry


def checked_recipe(number: int, group: Group, recipe_of: Callable[[Group], Recipe]) -> Recipe:
    """Raises ValueError unless the optimizer could step with the options of this saved group."""
    try:
        recipe = recipe_of(_LATER_OPTIONS | group)
        for value in recipe.numbers:
            math.isnan(value)  # Takes just what a step takes for a number.
    except KeyError as key:
        raise ValueError(
            f"group {number}: expected the option {key}, given none; "
            "the checkpoint may be another optimizer's"
        ) from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"group {number}: expected numbers for options: {error}") from None
    return recipe


class SavedState:
    """One parameter's entry in a checkpoint. The checks raise ValueError, and nothing changes."""

    def __init__(self, name: object, param: Tensor, entries: State, stored: Stored) -> None:
        self._name = name
        self._param = param
        self._entries = entries
        self._stored = stored
        self._elementwise = [key for key in stored.slots.keys if entries.get(key) is not None]
        factors = stored.slots.kept_by(param, stored.slots.factors)
        self._factors = [key for key in factors if entries.get(key) is not None]

    def check(self, required: Collection[str], foreign: Collection[str]) -> None:
        """`foreign` has the keys that only other optimizers use."""
        hint = "the checkpoint may be another optimizer's"
        for key in required:
            if self._entries.get(key) is None:
                self._refuse(key, "an entry", f"none; {hint}")
        for key, value in self._entries.items():
            if value is None:
                continue
            if key in foreign:
                self._refuse(key, "no such entry", f"one; {hint}")
            elif key in NUMBER_KEYS:
                self._check_number(key, value)
            elif key in self._elementwise or key in _COMPANION_DTYPES:
                self._check_elements(key, value)
            elif key in self._factors:
                self._check_shape(key, value, factor_shape(self._param, key))

    def split(self, version: int | None) -> tuple[State, State]:
        """What torch may load, and what it would spoil by casting it to the parameter's dtype."""
        param, entries = self._param, self._with_values(version)
        numbers = entries.keys() & NUMBER_KEYS - {"step"}
        kept = {key: entries[key] for key in numbers if isinstance(entries[key], Tensor)}
        # Torch needs to see these, and would warn of a cast that is then undone.
        for_torch = entries | {key: value.to(param.dtype) for key, value in kept.items()}
        if computes_in_float32(param):
            kept |= {key: for_torch.pop(key) for key in (*self._elementwise, *self._factors)}
            for key, dtype in _COMPANION_DTYPES.items():
                if entries.get(key) is not None:
                    kept[key] = entries[key].to(dtype)  # It may have been through torch.optim.
        kept = {key: value.to(device=param.device) for key, value in kept.items()}
        kept = overlaid(kept, self._stored.conversions(param, kept))
        return {key: value for key, value in for_torch.items() if key not in OWN_KEYS}, kept

    def _with_values(self, version: int | None) -> State:
        """Format 1 has the codes of 8-bit state, as bytes or cast to a float by the reader."""
        entries, slots = self._entries, self._stored.slots
        offsets = entries.get(OFFSETS)
        tensors = {key: entries[key] for key in self._elementwise}
        has_bytes = any(value.dtype is torch.uint8 for value in tensors.values())
        parts = [local(value) for value in tensors.values()]
        if offsets is None:
            if has_bytes or (version != FORMAT and self._look_like_codes(parts)):
                self._refuse(
                    self._elementwise[0],
                    f"{OFFSETS!r} beside 8-bit state",
                    "none; load it into an optimizer made with state_dtype=torch.uint8",
                )
            return entries
        if not has_bytes and version != 1:
            return entries
        # Offsets that are floats have been through torch.optim, which took the codes for values.
        if getattr(offsets, "dtype", None) not in (torch.int16, torch.int32):
            self._refuse(OFFSETS, torch.int16, getattr(offsets, "dtype", type(offsets).__name__))
        # ZeroRedundancyOptimizer saves values under the format number that it once loaded.
        if not has_bytes and not all(map(_holds_bytes, parts)):
            return entries
        if offsets.shape != (shape := slots.offsets_shape(self._param)):
            self._refuse(OFFSETS, f"shape {list(shape)}", list(offsets.shape))
        codes = {key: value.to(offsets.device, torch.uint8) for key, value in tensors.items()}
        return entries | _values_of_codes(self._param, codes | {OFFSETS: offsets}, slots)

    def _look_like_codes(self, parts: list[Tensor]) -> bool:
        """A distributed checkpoint of format 1 gives a default optimizer nothing else to go by."""
        if self._param.numel() < LEAST_FOR_8_BITS or not all(map(_holds_bytes, parts)):
            return False
        return any(map(_has_peaks_of_codes, parts))

    def _check_number(self, key: str, value: Any) -> None:
        if isinstance(value, Tensor) and value.numel() != 1:
            self._refuse(key, "one number", f"shape {list(value.shape)}")
        if not isinstance(value, Tensor | Real):
            self._refuse(key, "one number", type(value).__name__)
        if (
            key == "step"
            and not getattr(value, "is_meta", False)
            and not 0 <= float(value) < math.inf
        ):
            self._refuse(key, "a count", float(value))

    def _check_shape(self, key: str, value: Any, shape: list[int]) -> None:
        if not isinstance(value, Tensor):
            self._refuse(key, "a tensor", type(value).__name__)
        if list(value.shape) != shape:
            self._refuse(key, f"shape {shape}", list(value.shape))

    def _check_elements(self, key: str, value: Any) -> None:
        param = self._param
        self._check_shape(key, value, list(param.shape))
        if is_dtensor(value) != is_dtensor(param):
            kinds = (
                "a DTensor" if is_dtensor(each) else "a plain tensor" for each in (param, value)
            )
            self._refuse(key, f"{next(kinds)} like the parameter", next(kinds))

    def _refuse(self, key: str, expected: object, given: object) -> NoReturn:
        name = self._name
        raise ValueError(f"state {key!r} of parameter {name!r}: expected {expected}, given {given}")


def _holds_bytes(part: Tensor) -> bool:
    """Whether a tensor of floats has only whole numbers from 0 to 255."""
    if part.layout is not torch.strided or part.is_meta or not part.is_floating_point():
        return False
    return part.numel() == 0 or bool(
        part.amin() >= 0 and part.amax() <= 255 and not part.frac().any()
    )


def _has_peaks_of_codes(part: Tensor) -> bool:
    """Each block of codes is zero or has a 126 or a 254. Sums of whole numbers seldom do, unless
    they are all equal. Only most blocks need to, since other shards cut other blocks."""
    blocks = in_blocks(part)
    used = blocks[blocks.any(1)]
    peaks = int(((used == 126) | (used == 254)).any(1).sum())
    return peaks >= max(4, len(used) / 2) and len(used[used != 0].unique()) > 1
