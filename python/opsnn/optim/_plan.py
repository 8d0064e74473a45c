"""Plans the step of one parameter group: native calls, and what is left to torch."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from opsnn import _native
from opsnn.optim import _shards
from opsnn.optim._blanks import Blanks
from opsnn.optim._clipping import Scaling, global_norm
from opsnn.optim._precision import HALVES, STATE_DTYPE_NAMES
from opsnn.optim._recipe import FACTOR_AXES, NUMBER_KEYS, Group, Recipe, State
from opsnn.optim._seeds import SampledSeeds, readable_sample
from opsnn.optim._stored import OWN_KEYS, Stored, overlaid
from opsnn.optim._subclasses import unwrap

_reader = _native.TorchReader(torch, getattr(torch.Tensor, "__dlpack_c_exchange_api__", None))

# One parameter's tensors, in the order of the operator's lists. None for a list not in use.
Row = list[Any]
# The rounding, the seeds, the norm of the gradients and its limit.
Options = tuple[str, list[int], float | None, float]
# Makes, without storing them, the entries with these keys that a parameter's state lacks.
MakeState = Callable[[Group, Tensor, list[str], Blanks], State]


def gradient_norm(groups: list[Group]) -> float:
    gradients = [p.grad for group in groups for p in group["params"]]
    return global_norm(_reader, [each for each in gradients if each is not None])


@functools.cache
def _roles(keys: tuple[str | None, ...], own_format: bool) -> str:
    """A letter for each list, as StepCall wants them."""
    elements = "e" if FACTOR_AXES.keys().isdisjoint(keys) else "u"
    state = "".join(
        "n" if key in NUMBER_KEYS else "f" if key in FACTOR_AXES else elements for key in keys[:-1]
    )
    return f"wg{state}c{'mko' if own_format else ''}"


@functools.lru_cache
def _state_dtypes(stored: Stored) -> list[int]:
    return [
        _native.DTYPES[STATE_DTYPE_NAMES[stored.dtype_beside(weight)]]
        for weight in (torch.float32, *HALVES)
    ]


class GroupPlan:
    """Changes nothing until `run`."""

    def __init__(
        self,
        group: Group,
        recipe: Recipe,
        stored: Stored,
        state: dict[Tensor, State],
        missing_state: MakeState,
        scaling: Scaling,
        *,
        converts: bool,
        first_seed: int,
        sampled_seeds: SampledSeeds,
        descriptors: _native.Descriptors,
    ) -> None:
        """With `converts`, the state may predate the group's options. `first_seed` is that of the
        random rounding of its first parameter."""
        self.group = group
        self.recipe = recipe
        self.stored = stored
        self.native_count = 0
        # Why parameters are left to torch, by their index in the group.
        self.reasons: dict[int, str] = {}
        self._state = state
        self._scaling = scaling
        self._first_seed = first_seed
        self._sampled_seeds = sampled_seeds
        self._descriptors = descriptors
        self._clips = scaling.clip != 1
        self._own_format = stored.precision.has_own_format
        self._keys = recipe.keys + (OWN_KEYS if self._own_format else ())
        # The lists from here on may have None for a parameter that needs none.
        self._first_partial = 0 if stored.slots.factored else len(recipe.keys)
        self._changes: dict[Tensor, State] = {}
        self._new: set[Tensor] = set()
        self._work: list[Callable[[], None]] = []
        self._written: list[Tensor] = []
        self._left_scaled: list[Tensor] = []

        obstacle = stored.recorder or recipe.obstacle
        if obstacle is not None or converts or not self._plan_whole():
            self._prepare_state(missing_state, converts)
            self._plan_rows(self._rows(), obstacle)

    def state_of(self, param: Tensor) -> State:
        """The parameter's state as it will be when the step begins."""
        state = self._state.get(param, {})
        return overlaid(state, self._changes[param]) if param in self._changes else state

    def seed_of(self, index: int) -> int:
        """That of a parameter that is left to torch, for this step."""
        param = self.group["params"][index]
        counts = self.recipe.keys[-1] is not None
        if not self.stored.governs(param) or (
            counts and self.state_of(param).get("step", 0) < 2**24
        ):
            return self._first_seed + index
        samples = ([readable_sample(tensor)] for tensor in (param, param.grad))
        return self._sampled_seeds.draw(_reader, [self._first_seed + index], *samples)[0]

    def run(self) -> None:
        for param, changes in self._changes.items():
            state = self._state[param]
            state.update(changes)
            for key in (key for key, value in changes.items() if value is None):
                del state[key]
        if self._written:
            # Backward through a graph that saved the old values must raise.
            torch.autograd.graph.increment_version(self._written)
        for work in self._work:
            work()
        if (scale := self._scaling.loss_scale) is not None:
            # GradScaler promises unscaled gradients afterwards.
            for gradient in dict.fromkeys(self._left_scaled):
                gradient.detach().div_(scale)

    def _plan_whole(self) -> bool:
        """The usual case, with no Python work per tensor: all state exists, and all is native."""
        if not isinstance(self._state, dict):
            return False
        params = self.group["params"]
        lists = _reader.gather(params, self._state, self._keys, self._first_partial)
        if lists is None:
            return False
        indexes: Sequence[int] = range(len(params))
        if len(lists[0]) != len(params):
            indexes = [index for index in indexes if params[index].grad is not None]
        call = self._describe(lists)
        return not call.declined and self._add(call, lists, indexes) is None

    def _prepare_state(self, missing_state: MakeState, converts: bool) -> None:
        keys = self.recipe.keys
        used = [key for key in (keys[-1], *keys[:-1]) if key is not None]
        blanks = Blanks()
        made = {
            param: {} if param.grad is None else missing_state(self.group, param, used, blanks)
            for param in dict.fromkeys(self.group["params"])
        }
        blanks.clear(_reader)
        for param, changes in made.items():
            state = self._state.get(param, {})
            if any(key != "step" for key in changes):
                self._new.add(param)
            if (state or changes) and (converts or self.stored.governs(param)):
                changes |= self.stored.conversions(param, state | changes)
            if changes:
                self._changes[param] = changes

    def _rows(self) -> dict[int, Row]:
        rows = {}
        for index, param in enumerate(self.group["params"]):
            if param.grad is not None:
                state = self.state_of(param)
                rows[index] = [param, param.grad, *(key and state.get(key) for key in self._keys)]
        if self.recipe.keys[-1] is None and self._new:
            # SGD keeps no count, but its operator needs one to know a first step.
            for row in rows.values():
                row[-1] = torch.tensor(0 if row[0] in self._new else 1, device="cpu")
        return rows

    def _plan_rows(self, rows: dict[int, Row], obstacle: str | None) -> None:
        plain: dict[int, Row] = {}
        for index, row in rows.items():
            unwrapped = obstacle or unwrap(row, self._keys, self.recipe.takes_shards)
            if isinstance(unwrapped, str):
                self.reasons[index] = unwrapped
            else:
                plain[index] = unwrapped

        if self._add_rows(plain, rows) is not None:
            # Entries that overlap, or a value out of range: one at a time, as in torch's loop.
            for index, row in plain.items():
                if index not in self.reasons and (refusal := self._add_rows({index: row}, rows)):
                    self.reasons[index] = refusal
        self.reasons = dict(sorted(self.reasons.items()))

        # Torch makes first state for what it updates. To its SGD, any new buffer is first state.
        for param in (rows[index][0] for index in self.reasons):
            if self.recipe.torch_counts and not self._state.get(param):
                self._changes.pop(param, None)
            elif not self.recipe.torch_counts and param in self._new:
                self._changes.get(param, {}).pop("momentum_buffer", None)

    def _add_rows(self, plain: dict[int, Row], originals: dict[int, Row]) -> str | None:
        if not plain:
            return None
        call = self._describe(self._lists(plain.values()))
        names = ("the parameter", "the gradient", *self._keys)
        indexes = list(plain)
        for position, (culprit, obstacle) in call.declined.items():
            self.reasons[indexes[position]] = f"{names[culprit]} {obstacle}"
        indexes = [index for index in indexes if index not in self.reasons]
        taken = [originals[index] for index in indexes]
        return self._add(call, self._lists(taken), indexes) if taken else None

    def _lists(self, rows: Iterable[Row]) -> list[list[Any]]:
        required = 2 + self._first_partial
        columns = enumerate(zip(*rows, strict=True))
        return [[] if k < required and c[0] is None else list(c) for k, c in columns]

    def _describe(self, lists: list[list[Tensor]]) -> _native.StepCall:
        precision = self.stored.precision
        if self._own_format:
            wanted = precision.master_weights, precision.rounding == "kahan"
            wanted_lists = (*wanted, precision.state_dtype is torch.uint8)
            lists[-3:] = [
                each if on else [] for each, on in zip(lists[-3:], wanted_lists, strict=True)
            ]
        roles, dtypes = _roles(self.recipe.keys, self._own_format), _state_dtypes(self.stored)
        return _native.StepCall(
            _reader, lists, roles, dtypes, precision.sets_state, self._descriptors
        )

    def _add(
        self, call: _native.StepCall, lists: list[list[Any]], indexes: Sequence[int]
    ) -> str | None:
        """Plans a call and keeps it, or returns why it was refused."""
        params, gradients, *state = lists
        options = self._options(call, params, gradients, indexes)
        try:
            work = self._plan_call(call, params, options)
        except TypeError:
            return "an option is not a number"
        except ValueError as refusal:
            if "OPSNN_" in str(refusal):
                raise  # It names an environment variable, so the tensors are not at fault.
            return str(refusal)
        self._work += work
        self.native_count += len(params)
        self._written += params
        for k, tensors in enumerate(state):
            is_partial = k >= self._first_partial
            self._written += [t for t in tensors if t is not None] if is_partial else tensors
        if self._scaling.loss_scale is not None:
            # An operator that takes options only reads the gradients.
            (self._written if options is None else self._left_scaled).extend(gradients)
        return None

    def _options(
        self,
        call: _native.StepCall,
        params: list[Tensor],
        gradients: list[Tensor],
        indexes: Sequence[int],
    ) -> Options | None:
        """None if the operator without options will do."""
        precision, scaling = self.stored.precision, self._scaling
        at_random = self._own_format or (call.has_halves and precision.rounds_state_at_random)
        if not at_random and not self._clips and self.recipe.has_twin:
            return None
        rounding = precision.weight_rounding if at_random else "nearest"
        seeds = [self._first_seed + index for index in indexes] if at_random else []
        if seeds and not call.counts_advance:
            columns = ([*map(_shards.local, each)] for each in (params, gradients))
            seeds = self._sampled_seeds.draw(_reader, seeds, *columns)
        norm, limit = (scaling.norm, scaling.max_norm) if self._clips else (None, None)
        return rounding, seeds, norm, limit or 0

    def _plan_call(
        self, call: _native.StepCall, params: list[Tensor], options: Options | None
    ) -> list[Callable[[], None]]:
        recipe, scaling = self.recipe, self._scaling
        operator = recipe.operator + ("V2" if options is not None and recipe.has_twin else "")
        flags = list(map(bool, recipe.flags))
        plan = functools.partial(
            call.plan, operator, recipe.numbers, recipe.integers, flags, scaling.loss_scale, options
        )
        if not recipe.layerwise or not any(map(_shards.is_dtensor, params)):
            plan((0, "both") if recipe.layerwise else None)
            return [call.run]
        squares = torch.zeros(len(params), 2, dtype=torch.float64, device="cpu")
        plan((squares.data_ptr(), "moments"))
        plan((squares.data_ptr(), "weights"))
        return [call.run, functools.partial(_shards.sum_over_shards, squares, params), call.run]
