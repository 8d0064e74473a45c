"""Plans the step of one parameter group: native calls, and what is left to torch."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from opsnn import _native
from opsnn.optim import _shards
from opsnn.optim._blanks import Blanks
from opsnn.optim._clipping import Scaling, global_norm
from opsnn.optim._precision import PLAIN
from opsnn.optim._recipe import NUMBER_KEYS, Group, Recipe, State
from opsnn.optim._stored import OWN_KEYS, Stored, overlaid
from opsnn.optim._subclasses import unwrap

_reader = _native.TorchReader(torch, getattr(torch.Tensor, "__dlpack_c_exchange_api__", None))

# One parameter's tensors, in the order of the operator's lists. None for a list not in use.
Row = list[Any]
# Makes, without storing them, the entries with these keys that a parameter's state lacks.
MakeState = Callable[[Group, Tensor, list[str], Blanks], State]


def _threads() -> int:
    return 0 if os.environ.get("OPSNN_NUM_THREADS") else torch.get_num_threads()


def gradient_norm(groups: list[Group]) -> float:
    gradients = [p.grad for group in groups for p in group["params"]]
    return global_norm(_reader, [each for each in gradients if each is not None], _threads())


@functools.cache
def _roles(keys: tuple[str | None, ...], with_options: bool) -> str:
    """A letter for each list, as StepCall wants them."""
    state = "".join("n" if key in NUMBER_KEYS else "e" for key in keys[:-1])
    return f"wg{state}c{'mko' if with_options else ''}"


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
        differentiable: bool,
        converts: bool,
        first_seed: int,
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
        self._descriptors = descriptors
        self._clips = scaling.clip != 1
        self._own_format = stored.precision.has_own_format
        self._with_options = self._own_format or self._clips or not recipe.has_twin
        self._keys = recipe.keys + (OWN_KEYS if self._own_format else ())
        self._changes: dict[Tensor, State] = {}
        self._new: set[Tensor] = set()
        self._work: list[Callable[[], None]] = []
        self._params: list[Tensor] = []
        self._gradients: list[Tensor] = []

        obstacle = None
        if differentiable or group.get("differentiable"):
            obstacle = "differentiable=True"
        elif group.get("capturable"):
            obstacle = "capturable=True"
        if obstacle is not None or converts or not self._plan_whole():
            self._prepare_state(missing_state, converts or stored.precision != PLAIN)
            self._plan_rows(self._rows(), obstacle)

    def state_of(self, param: Tensor) -> State:
        """The parameter's state as it will be when the step begins."""
        state = self._state.get(param, {})
        return overlaid(state, self._changes[param]) if param in self._changes else state

    def seed_of(self, param: Tensor) -> int:
        indexes = (index for index in self.reasons if self.group["params"][index] is param)
        return self._first_seed + next(indexes, 0)

    def run(self) -> None:
        for param, changes in self._changes.items():
            state = self._state[param]
            state.update(changes)
            for key in (key for key, value in changes.items() if value is None):
                del state[key]
        scale = self._scaling.loss_scale
        if self._params:
            # Backward through a graph that saved the old values must raise.
            written = self._params if scale is None else self._params + self._gradients
            torch.autograd.graph.increment_version(written)
        for work in self._work:
            work()
        if scale is not None and self._with_options:
            # These operators only read, and GradScaler promises unscaled gradients afterwards.
            for gradient in dict.fromkeys(self._gradients):
                gradient.detach().div_(scale)

    def _plan_whole(self) -> bool:
        """The usual case, with no Python work per tensor: all state exists, and all is native."""
        if not isinstance(self._state, dict):
            return False
        params = self.group["params"]
        lists = _reader.gather(params, self._state, self._keys, len(self.recipe.keys))
        if lists is None:
            return False
        indexes: Sequence[int] = range(len(params))
        if self._own_format and len(lists[0]) != len(params):
            indexes = [index for index in indexes if params[index].grad is not None]
        call = self._describe(lists)
        return not call.declined and self._add(call, lists[0], lists[1], indexes) is None

    def _prepare_state(self, missing_state: MakeState, converts: bool) -> None:
        keys = self.recipe.keys
        used = [key for key in (keys[-1], *keys[:-1]) if key is not None]
        blanks = Blanks()
        made = {
            param: {} if param.grad is None else missing_state(self.group, param, used, blanks)
            for param in dict.fromkeys(self.group["params"])
        }
        blanks.clear(_reader, _threads())
        for param, changes in made.items():
            state = self._state.get(param, {})
            if any(key != "step" for key in changes):
                self._new.add(param)
            if converts and (state or changes):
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
            unwrapped = obstacle or unwrap(row, self._keys)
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
        columns = enumerate(zip(*plain.values(), strict=True))
        own = 2 + len(self.recipe.keys)
        call = self._describe([[] if k < own and c[0] is None else list(c) for k, c in columns])
        names = ("the parameter", "the gradient", *self._keys)
        indexes = list(plain)
        for position, (culprit, obstacle) in call.declined.items():
            self.reasons[indexes[position]] = f"{names[culprit]} {obstacle}"
        indexes = [index for index in indexes if index not in self.reasons]
        taken = [originals[index] for index in indexes]
        return self._add(call, [row[0] for row in taken], [row[1] for row in taken], indexes)

    def _describe(self, lists: list[list[Tensor]]) -> _native.StepCall:
        if self._with_options and not self._own_format:
            lists = [*lists, [], [], []]
        precision = self.stored.precision
        if self._own_format:
            wanted = precision.master_weights, precision.rounding == "kahan"
            wanted_lists = (*wanted, precision.state_dtype is torch.uint8)
            lists[-3:] = [
                each if on else [] for each, on in zip(lists[-3:], wanted_lists, strict=True)
            ]
        roles = _roles(self.recipe.keys, self._with_options)
        mixed = self._own_format or precision.state_dtype is not None
        return _native.StepCall(_reader, lists, roles, mixed, self._descriptors)

    def _add(
        self,
        call: _native.StepCall,
        params: list[Tensor],
        gradients: list[Tensor],
        indexes: Sequence[int],
    ) -> str | None:
        """Plans a call and keeps it, or returns why it was refused."""
        try:
            work = self._plan_call(call, params, indexes)
        except TypeError:
            return "an option is not a number"
        except ValueError as refusal:
            if "OPSNN_" in str(refusal):
                raise  # It names an environment variable, so the tensors are not at fault.
            return str(refusal)
        self._work += work
        self.native_count += len(params)
        self._params += params
        self._gradients += gradients
        return None

    def _plan_call(
        self, call: _native.StepCall, params: list[Tensor], indexes: Sequence[int]
    ) -> list[Callable[[], None]]:
        recipe, scaling = self.recipe, self._scaling
        operator, options = recipe.operator, None
        if self._with_options:
            operator += "V2" if recipe.has_twin else ""
            seeds = [self._first_seed + index for index in indexes] if self._own_format else []
            norm, limit = (scaling.norm, scaling.max_norm) if self._clips else (None, None)
            options = self.stored.precision.rounding, seeds, norm, limit or 0
        flags = list(map(bool, recipe.flags))
        plan = functools.partial(
            call.plan, operator, recipe.numbers, flags, scaling.loss_scale, _threads(), options
        )
        if not recipe.layerwise or not any(map(_shards.is_dtensor, params)):
            plan((0, "both") if recipe.layerwise else None)
            return [call.run]
        squares = torch.zeros(len(params), 2, dtype=torch.float64, device="cpu")
        plan((squares.data_ptr(), "moments"))
        plan((squares.data_ptr(), "weights"))
        return [call.run, functools.partial(_shards.sum_over_shards, squares, params), call.run]
