"""A parameter's state in the form that its group's options ask for."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opsnn._storage import is_freed
from opsnn.optim import _codecs
from opsnn.optim._precision import HALVES, Precision, computes_in_float32
from opsnn.optim._recipe import FACTOR_AXES, State
from opsnn.optim._shards import local, one_per_shard, placed_like, shard_sizes

MASTER, COMPENSATION, OFFSETS = OWN_KEYS = ("master", "compensation", "block_offsets")
# Smaller tensors are biases and norms: they are sensitive, and there is little to save.
LEAST_FOR_8_BITS = 4096


class Slots(NamedTuple):
    """The keys of an optimizer's elementwise state, in the order of its operator's lists."""

    keys: tuple[str, ...]
    # Those that are never negative.
    magnitudes: tuple[str, ...] = ()
    # Whether a parameter of rank 2 or more has factors in their place, never below float32.
    factored: bool = False

    @property
    def factors(self) -> tuple[str, ...]:
        return tuple(FACTOR_AXES) if self.factored else ()

    def kept_by(self, param: Tensor, keys: Iterable[str]) -> list[str]:
        """Those of the keys that a parameter of this rank has."""
        if not self.factored:
            return list(keys)
        lacking = self.keys if param.dim() >= 2 else self.factors
        return [key for key in keys if key not in lacking]

    def offsets_shape(self, param: Tensor) -> tuple[int, int]:
        shards, largest = shard_sizes(param)
        return shards * len(self.keys), -(-largest // _codecs.BLOCK)


def factor_shape(param: Tensor, key: str) -> list[int]:
    shape = list(param.shape)
    shape[FACTOR_AXES[key]] = 1
    return shape


def overlaid(state: State, changes: State) -> State:
    """A change to None removes its key."""
    return {key: v for key, v in (state | changes).items() if v is not None or key not in changes}


def decoded(state: State, key: str, slots: Slots) -> Tensor:
    """This rank's part of an entry, in float32."""
    values = local(state[key])
    if values.dtype is not torch.uint8:
        return values.float()
    offsets = local(state[OFFSETS])[slots.keys.index(key)]
    return _codecs.decode(values, offsets, signed=key not in slots.magnitudes)


class Stored(NamedTuple):
    """No method but `write` changes a tensor or a dict that it is given."""

    slots: Slots
    precision: Precision
    # Whether the noise of bfloat16 would spoil the state.
    needs_wide_state: bool
    # The option by which autograd or a CUDA graph records the update, which must then be torch's.
    recorder: str | None

    def governs(self, param: Tensor) -> bool:
        """Whether the parameter may be stored or rounded otherwise than in torch.optim."""
        by_default = param.dtype in HALVES and self.recorder is None
        return (by_default or self.precision.sets_state) and computes_in_float32(param)

    def dtype_of_state(self, param: Tensor) -> torch.dtype:
        if not self.governs(param):
            return param.dtype
        dtype = self.dtype_beside(param.dtype)
        return torch.float32 if dtype is torch.uint8 and param.numel() < LEAST_FOR_8_BITS else dtype

    def dtype_beside(self, weight: torch.dtype) -> torch.dtype:
        """That of a large parameter's state. It is never float16, which squares do not fit."""
        precision = self.precision
        if precision.state_dtype is not None:
            return precision.state_dtype
        if weight is torch.float32 or precision.master_weights:
            return torch.float32
        if precision.has_own_format:
            return torch.bfloat16
        as_in_torch = precision.rounding == "nearest" or not self.needs_wide_state
        return torch.bfloat16 if weight is torch.bfloat16 and as_in_torch else torch.float32

    def conversions(
        self, param: Tensor, state: State, generator: torch.Generator | None = None
    ) -> State:
        """The changes that bring state of any form into this one. Without a generator they round
        to nearest."""
        if not computes_in_float32(param) or is_freed(param):
            return {}
        dtype = self.dtype_of_state(param)
        present = [key for key in self.slots.keys if _fits(state.get(key), param)]
        unlike = [key for key in present if state[key].dtype is not dtype]
        changes: State = {}
        if dtype is torch.uint8 and present:
            if unlike or state.get(OFFSETS) is None:
                changes = self._encoded(param, state, unlike, generator)
        else:
            for key in unlike:
                narrow = _codecs.round_to(decoded(state, key, self.slots), dtype, generator)
                changes[key] = placed_like(narrow, param)
            if OFFSETS in state:
                changes[OFFSETS] = None
        for key in self.slots.factors:
            if getattr(state.get(key), "dtype", None) in (*HALVES, torch.float64):
                changes[key] = state[key].float()
        return changes | self._companions(param, state)

    def widened(self, param: Tensor, state: State) -> tuple[Tensor, State]:
        """The weight and torch's state in float32. They may share memory with what is stored."""
        weight = param.detach().float()
        if param.dtype in HALVES and (full := _full_weight(weight, param.dtype, state)) is not None:
            # A weight that its full value does not round to has been written by someone else.
            weight = torch.where(full.to(param.dtype) == param.detach(), full, weight)
        wide = {key: value for key, value in state.items() if key not in OWN_KEYS}
        for key in self.slots.keys:
            if _fits(state.get(key), param):
                wide[key] = placed_like(decoded(state, key, self.slots), param)
        return weight, wide

    def write(self, param: Tensor, weight: Tensor, wide: State, seed: int) -> State:
        """The inverse of `widened`: writes the parameter, and returns its state."""
        generator = None
        if self.precision.rounds_state_at_random:
            generator = torch.Generator(param.device if param.is_cuda else "cpu")
            generator.manual_seed(hash((seed, int(wide.get("step", 0)))))
        state = overlaid(wide, self.conversions(param, wide, generator))
        stochastic = self.precision.weight_rounding == "stochastic"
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

    def _encoded(
        self, param: Tensor, state: State, keys: list[str], generator: torch.Generator | None
    ) -> State:
        if state.get(OFFSETS) is None:
            shape = len(self.slots.keys), self.slots.offsets_shape(param)[1]
            offsets = torch.zeros(shape, dtype=torch.int16, device=local(param).device)
        else:
            offsets = local(state[OFFSETS]).to(torch.int16, copy=True)
        changes = {}
        for key in keys:
            signed = key not in self.slots.magnitudes
            codes, row = _codecs.encode(decoded(state, key, self.slots), signed, generator)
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


def _full_weight(weight: Tensor, dtype: torch.dtype, state: State) -> Tensor | None:
    if state.get(MASTER) is not None or state.get(COMPENSATION) is None:
        return state.get(MASTER)
    # A compensation can be exactly half a spacing. This takes such a tie one float32 ulp in.
    inward = 1 - 2 * torch.finfo(torch.float32).eps / torch.finfo(dtype).eps
    return weight.add(state[COMPENSATION].float(), alpha=inward)


def _fits(value: Any, param: Tensor) -> bool:
    """Whatever does not is left as it is, for the step to refuse."""
    return (
        isinstance(value, Tensor)
        and value.layout is torch.strided
        and value.shape == param.shape
        and not value.is_complex()
        and not is_freed(value)
    )
