"""A parameter's state in the form that its group's options ask for."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from opsnn._storage import is_freed
from opsnn.optim import _codecs
from opsnn.optim._precision import HALVES, Precision
from opsnn.optim._recipe import State
from opsnn.optim._shards import local, one_per_shard, placed_like, shard_sizes

MASTER, COMPENSATION, OFFSETS = OWN_KEYS = ("master", "compensation", "block_offsets")


class Slots(NamedTuple):
    """The keys of an optimizer's elementwise state, in the order of its operator's lists."""

    keys: tuple[str, ...]
    # Those that are never negative.
    magnitudes: tuple[str, ...] = ()

    def offsets_shape(self, param: Tensor) -> tuple[int, int]:
        shards, largest = shard_sizes(param)
        return shards * len(self.keys), -(-largest // _codecs.BLOCK)


def overlaid(state: State, changes: State) -> State:
    """A change to None removes its key."""
    return {key: v for key, v in (state | changes).items() if v is not None or key not in changes}


class Stored(NamedTuple):
    """No method but `write` changes a tensor or a dict that it is given."""

    slots: Slots
    precision: Precision

    def conversions(
        self, param: Tensor, state: State, generator: torch.Generator | None = None
    ) -> State:
        """The changes that bring state of any form into this one. Without a generator they round
        to nearest."""
        if not self.precision.applies_to(param) or is_freed(param):
            return {}
        dtype = self.precision.dtype_of_state(param)
        present = [key for key in self.slots.keys if _fits(state.get(key), param)]
        unlike = [key for key in present if state[key].dtype is not dtype]
        changes: State = {}
        if dtype is torch.uint8 and present:
            if unlike or state.get(OFFSETS) is None:
                changes = self._encoded(param, state, unlike, generator)
        else:
            for key in unlike:
                narrow = _codecs.round_to(self._decoded(state, key), dtype, generator)
                changes[key] = placed_like(narrow, param)
            if OFFSETS in state:
                changes[OFFSETS] = None
        return changes | self._companions(param, state)

    def widened(self, param: Tensor, state: State) -> tuple[Tensor, State]:
        """The weight and torch's state in float32. They may share memory with what is stored."""
        weight = param.detach().float()
        if state.get(MASTER) is not None and param.dtype in HALVES:
            master = state[MASTER]
            weight = torch.where(master.to(param.dtype) == param.detach(), master, weight)
        elif state.get(COMPENSATION) is not None and param.dtype in HALVES:
            weight += state[COMPENSATION]
        wide = {key: value for key, value in state.items() if key not in OWN_KEYS}
        for key in self.slots.keys:
            if _fits(state.get(key), param):
                wide[key] = placed_like(self._decoded(state, key), param)
        return weight, wide

    def write(self, param: Tensor, weight: Tensor, wide: State, seed: int) -> State:
        """The inverse of `widened`: writes the parameter, and returns its state."""
        generator = torch.Generator()
        generator.manual_seed(hash((seed, int(wide["step"]))))
        state = overlaid(wide, self.conversions(param, wide, generator))
        stochastic = self.precision.rounding == "stochastic"
        exact = local(weight)
        rounded = _codecs.round_to(exact, param.dtype, generator if stochastic else None)
        with torch.no_grad():
            param.copy_(placed_like(rounded, param))
        if MASTER in state:
            state[MASTER] = weight
        if COMPENSATION in state:
            lost = torch.where(rounded.isfinite(), exact - rounded, 0)
            local(state[COMPENSATION]).copy_(_codecs.round_to(lost, torch.bfloat16, generator))
        return state

    def _decoded(self, state: State, key: str) -> Tensor:
        values = local(state[key])
        if values.dtype is not torch.uint8:
            return values.float()
        offsets = local(state[OFFSETS])[self.slots.keys.index(key)]
        return _codecs.decode(values, offsets, signed=key not in self.slots.magnitudes)

    def _encoded(
        self, param: Tensor, state: State, keys: list[str], generator: torch.Generator | None
    ) -> State:
        if state.get(OFFSETS) is None:
            shape = len(self.slots.keys), self.slots.offsets_shape(param)[1]
            offsets = torch.zeros(shape, dtype=torch.int16, device=local(param).device)
        else:
            offsets = local(state[OFFSETS]).clone()
        changes = {}
        for key in keys:
            signed = key not in self.slots.magnitudes
            codes, row = _codecs.encode(self._decoded(state, key), signed, generator)
            offsets[self.slots.keys.index(key), : len(row)] = row
            changes[key] = placed_like(codes, param)
        return changes | {OFFSETS: one_per_shard(offsets, param)}

    def _companions(self, param: Tensor, state: State) -> State:
        narrow = param.dtype in HALVES
        wanted = {
            MASTER: narrow and self.precision.master_weights,
            COMPENSATION: narrow and self.precision.rounding == "kahan",
        }
        changes: State = {key: None for key in wanted if key in state and not wanted[key]}
        if wanted[MASTER] and state.get(MASTER) is None:
            changes[MASTER] = self.widened(param, {COMPENSATION: state.get(COMPENSATION)})[0]
        if wanted[COMPENSATION] and state.get(COMPENSATION) is None:
            changes[COMPENSATION] = torch.zeros_like(param, dtype=torch.bfloat16)
        return changes


def _fits(value: Any, param: Tensor) -> bool:
    """Whatever does not is left as it is, for the step to refuse."""
    return (
        isinstance(value, Tensor)
        and value.layout is torch.strided
        and value.shape == param.shape
        and not value.is_complex()
        and not is_freed(value)
    )
