"""Plans the step of one parameter group: native calls, and what is left to torch."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opsnn import _native
from opsnn.optim._recipe import Group, Recipe, State
from opsnn.optim._subclasses import unwrap

_reader = _native.TorchReader(torch, getattr(torch.Tensor, "__dlpack_c_exchange_api__", None))

# One parameter's tensors, in the order of the operator's lists. None for a list not in use.
Row = list[Any]


class GroupPlan:
    """Changes nothing until `run`."""

    def __init__(
        self,
        group: Group,
        recipe: Recipe,
        state: dict[Tensor, State],
        missing_state: Callable[[Group, Tensor, list[str]], State],
        grad_scale: float | None,
        differentiable: bool,
        widened: dict[Tensor, State],
    ) -> None:
        """`widened` has the entries that are to replace narrower ones in the state."""
        self.group = group
        self.keeps_state = any(recipe.keys)
        self.native_count = 0
        # Why parameters are left to torch, by their index in the group.
        self.reasons: dict[int, str] = {}
        self._recipe = recipe
        self._state = state
        self._grad_scale = grad_scale
        self._new_state: dict[Tensor, State] = {}
        self._widened = widened
        self._calls: list[_native.StepCall] = []
        self._written: list[Tensor] = []

        obstacle = None
        if differentiable or group.get("differentiable"):
            obstacle = "differentiable=True"
        elif group.get("capturable"):
            obstacle = "capturable=True"
        if obstacle is not None or widened or not self._plan_whole():
            self._plan_rows(self._rows(missing_state), obstacle)

    def state_of(self, param: Tensor) -> State:
        """The parameter's state as it will be when the step begins."""
        changes = self._widened.get(param, {}) | self._new_state.get(param, {})
        return self._state.get(param, {}) | changes

    def run(self) -> None:
        for param, entries in (*self._widened.items(), *self._new_state.items()):
            self._state[param].update(entries)
        if self._written:
            # Backward through a graph that saved the old values must raise.
            torch.autograd.graph.increment_version(self._written)
        for call in self._calls:
            call.run()

    def _plan_whole(self) -> bool:
        """The usual case, with no Python work per tensor: all state exists, and all is native."""
        if not isinstance(self._state, dict):
            return False
        lists = _reader.gather(self.group["params"], self._state, self._recipe.keys)
        if lists is None:
            return False
        call = self._describe(lists)
        return not call.declined and self._add(call, lists[0], lists[1]) is None

    def _rows(self, missing_state: Callable[[Group, Tensor, list[str]], State]) -> dict[int, Row]:
        keys = self._recipe.keys
        used = [key for key in (keys[-1], *keys[:-1]) if key is not None]
        rows = {}
        for index, param in enumerate(self.group["params"]):
            if param.grad is None:
                continue
            if param not in self._new_state and (made := missing_state(self.group, param, used)):
                self._new_state[param] = made
            state = self.state_of(param)
            rows[index] = [param, param.grad, *(key and state[key] for key in keys)]
        if keys[-1] is None and self._new_state:
            # SGD keeps no count, but its operator needs one to know a first step.
            for row in rows.values():
                first = row[0] in self._new_state
                row[-1] = torch.tensor(0 if first else 1, device="cpu")
        return rows

    def _plan_rows(self, rows: dict[int, Row], obstacle: str | None) -> None:
        plain: dict[int, Row] = {}
        for index, row in rows.items():
            unwrapped = obstacle or unwrap(row)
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
            if not self._state.get(param) or self._recipe.keys[-1] is None:
                self._new_state.pop(param, None)

    def _add_rows(self, plain: dict[int, Row], originals: dict[int, Row]) -> str | None:
        if not plain:
            return None
        columns = zip(*plain.values(), strict=True)
        call = self._describe([[] if column[0] is None else list(column) for column in columns])
        names = ("the parameter", "the gradient", *self._recipe.keys)
        indexes = list(plain)
        for position, (culprit, obstacle) in call.declined.items():
            self.reasons[indexes[position]] = f"{names[culprit]} {obstacle}"
        taken = [originals[index] for index in indexes if index not in self.reasons]
        return self._add(call, [row[0] for row in taken], [row[1] for row in taken])

    def _describe(self, lists: list[list[Tensor]]) -> _native.StepCall:
        return _native.StepCall(_reader, lists, self.group.get("state_dtype") is not None)

    def _add(self, call: _native.StepCall, params: list[Tensor], grads: list[Tensor]) -> str | None:
        """Plans a call and keeps it, or returns why it was refused."""
        operator, _, numbers, flags = self._recipe
        threads = 0 if os.environ.get("OPSNN_NUM_THREADS") else torch.get_num_threads()
        try:
            call.plan(operator, numbers, list(map(bool, flags)), self._grad_scale, threads)
        except TypeError:
            return "an option is not a number"
        except ValueError as refusal:
            if "OPSNN_" in str(refusal):
                raise  # It names an environment variable, so the tensors are not at fault.
            return str(refusal)
        self._calls.append(call)
        self.native_count += len(params)
        self._written += params if self._grad_scale is None else params + grads
        return None
