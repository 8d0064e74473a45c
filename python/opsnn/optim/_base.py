"""What the optimizers share: the options, the step, and the making and loading of state."""

import collections
import functools
import inspect
import math
from collections.abc import Callable
from numbers import Real
from types import MappingProxyType
from typing import Any, ClassVar, overload

import torch
from torch import Tensor

from opsnn import _native
from opsnn.optim import _checkpoints, _cuda
from opsnn.optim._backward import BackwardHooks, find
from opsnn.optim._blanks import Blanks
from opsnn.optim._clipping import Scaling
from opsnn.optim._fallback import Cases, TorchUpdate
from opsnn.optim._plan import GroupPlan, gradient_norm
from opsnn.optim._precision import FORMAT, FORMAT_KEY, PLAIN, Precision
from opsnn.optim._recipe import NUMBER_KEYS, Group, Recipe, State
from opsnn.optim._report import Fallback, StepReport
from opsnn.optim._stored import OWN_KEYS, Slots, Stored

# These hold for the optimizer as a whole, and so are attributes and not keys of a group.
_GLOBAL_OPTIONS = ("max_grad_norm", "skip_nonfinite", "step_in_backward")


class NativeOptimizer(torch.optim.Optimizer):
    """Goes before a torch.optim class among the bases, and replaces its step."""

    last_step: StepReport = StepReport()
    max_grad_norm: float | None = None
    skip_nonfinite: bool = False

    _slots: ClassVar[Slots]
    # State that an option needs, which is made whenever that option is first on.
    _late_state: ClassVar[tuple[str, ...]] = ()
    _torch_class: ClassVar[type[torch.optim.Optimizer]]
    _rehearsed: Cases = MappingProxyType({})
    # What each group's state was last brought into.
    _precisions: tuple[Precision, ...] = ()
    _step_in_backward = False
    _hooks: BackwardHooks | None = None
    # Of the parameters that backward has stepped since the last `step()`.
    _in_backward: StepReport = StepReport()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if NativeOptimizer in cls.__bases__:
            cls._torch_class = cls.__bases__[-1]
            cls.__init__ = _with_torchs_signature(cls._torch_class)  # type: ignore[method-assign]

    def __init__(
        self,
        params: Any,
        *args: Any,
        state_dtype: torch.dtype | None = None,
        master_weights: bool = False,
        rounding: str = "nearest",
        rounding_seed: int = 0,
        max_grad_norm: float | None = None,
        skip_nonfinite: bool = False,
        step_in_backward: bool = False,
        **kwargs: Any,
    ) -> None:
        given = Precision(state_dtype, master_weights, rounding, rounding_seed)
        options = Precision.of(given._asdict()).as_options()
        super().__init__(params, *args, **kwargs)
        self.defaults.update(options)
        self.max_grad_norm, self.skip_nonfinite = max_grad_norm, skip_nonfinite
        self._step_in_backward = step_in_backward
        self._check_global_options()
        for group in self.param_groups:
            self._adopt(group)
        self._constructed()
        self._cover_with_hooks()

    def _constructed(self) -> None:
        pass

    def _recipe(self, group: Group) -> Recipe:
        raise NotImplementedError

    def _initial_value(self, group: Group, param: Tensor, key: str) -> Any:
        return 0

    def _why_not_8_bits(self, group: Group) -> str | None:
        return None

    def _why_not_16_bits(self, group: Group) -> str | None:
        return None

    @property
    def step_in_backward(self) -> bool:
        """Turn it off for the backward passes whose gradients are to accumulate."""
        return self._step_in_backward

    @step_in_backward.setter
    def step_in_backward(self, on: bool) -> None:
        before, self._step_in_backward = self._step_in_backward, on
        try:
            self._check_global_options()
            self._cover_with_hooks()
        except ValueError:
            self._step_in_backward = before
            raise

    def _cover_with_hooks(self) -> None:
        if self._step_in_backward:
            self._hooks = self._hooks or BackwardHooks(self._step_one)
            self._hooks.cover(self.param_groups)

    def _global_options(self) -> dict[str, Any]:
        """Those that are on."""
        return {name: getattr(self, name) for name in _GLOBAL_OPTIONS if getattr(self, name)}

    def _check_global_options(self) -> None:
        limit: Any = self.max_grad_norm
        is_number = isinstance(limit, Real) and not isinstance(limit, bool)
        if limit is not None and not (is_number and limit > 0):
            raise ValueError(f"max_grad_norm: expected None or a number above 0, given {limit!r}")
        for name in ("skip_nonfinite", "step_in_backward"):
            if type(getattr(self, name)) is not bool:
                raise ValueError(f"{name}: expected True or False, given {getattr(self, name)!r}")
        for name, value in self._global_options().items():
            if self._step_in_backward and name != "step_in_backward":
                raise ValueError(
                    f"step_in_backward=True does not go with {name}={value!r}, "
                    "which needs all the gradients at once"
                )
            if self.defaults.get("differentiable"):
                raise ValueError(f"{name}={value!r} does not go with differentiable=True")

    def _stored(self, group: Group) -> Stored:
        precision = Precision.of(group)
        if precision.state_dtype is torch.uint8 and (reason := self._why_not_8_bits(group)):
            raise ValueError(f"state_dtype=torch.uint8 does not go with {reason}")
        if precision.has_own_format and (reason := self._why_not_16_bits(group)):
            if precision.state_dtype not in (None, torch.float32):
                raise ValueError(f"state_dtype={precision.state_dtype} does not go with {reason}")
            precision = precision._replace(state_dtype=torch.float32)
        return Stored(self._slots, precision)

    def _adopt(self, group: Group) -> None:
        """Checks a new group, and gives it the optimizer's precision where it has none."""
        for name in filter(group.get, _GLOBAL_OPTIONS):
            raise ValueError(
                f"{name} holds for the whole optimizer, and does not go with a parameter group's "
                "own, or with ZeroRedundancyOptimizer, which shows each rank only some gradients"
            )
        precision = self._stored(self.defaults | group).precision
        for name, value in precision.as_options().items():
            group.setdefault(name, value)
        if precision.has_own_format:
            group[FORMAT_KEY] = FORMAT

    def add_param_group(self, param_group: Group) -> None:
        if isinstance(param_group, dict):
            self._adopt(param_group)
        super().add_param_group(param_group)
        self._cover_with_hooks()

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], Any]) -> Any: ...
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates every parameter that has a gradient, and returns the closure's result."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        self._update()
        return loss

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _update(self) -> None:
        if (report := _cuda.try_step(self)) is not None:
            self.last_step = report
            return
        # GradScaler sets these two for the length of a step if the optimizer is `fused`.
        if getattr(self, "found_inf", None):
            self.last_step = StepReport()
            return
        scale = getattr(self, "grad_scale", None)
        scaling = Scaling(None if scale is None else float(scale))
        if self.max_grad_norm is not None or self.skip_nonfinite:
            self._check_global_options()
            norm = gradient_norm(self.param_groups)
            scaling = Scaling(scaling.loss_scale, norm, self.max_grad_norm)
            if self.skip_nonfinite and not math.isfinite(norm):
                self.last_step = StepReport(grad_norm=norm, skipped=True)
                return

        plans = [self._plan(n, group, 0, scaling) for n, group in enumerate(self.param_groups)]
        self._run(plans, scaling)
        self._precisions = tuple(plan.stored.precision for plan in plans)
        for plan in plans:
            if plan.stored.precision.has_own_format:
                plan.group[FORMAT_KEY] = FORMAT
        earlier, self._in_backward = self._in_backward, NativeOptimizer._in_backward
        fallbacks = tuple(
            Fallback(number, index, reason)
            for number, plan in enumerate(plans)
            for index, reason in plan.reasons.items()
        )
        native = earlier.native + sum(plan.native_count for plan in plans)
        self.last_step = StepReport(native, earlier.fallbacks + fallbacks, scaling.unscaled_norm)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _step_one(self, param: Tensor, place: tuple[int, int]) -> None:
        if not self._step_in_backward or (found := find(self.param_groups, param, place)) is None:
            return
        self._check_global_options()
        number, index = found
        group = self.param_groups[number]
        plan = self._plan(number, group | {"params": [param]}, index, Scaling())
        self._run([plan], Scaling())
        param.grad = None
        fallbacks = tuple(Fallback(number, index, reason) for reason in plan.reasons.values())
        earlier = self._in_backward
        self._in_backward = StepReport(
            earlier.native + plan.native_count, earlier.fallbacks + fallbacks
        )

    @functools.cached_property
    def _descriptors(self) -> dict[int, _native.Descriptors]:
        return collections.defaultdict(_native.Descriptors)

    def _plan(self, number: int, group: Group, first_index: int, scaling: Scaling) -> GroupPlan:
        stored = self._stored(group)
        before = self._precisions[number] if number < len(self._precisions) else PLAIN
        seed = stored.precision.rounding_seed * 0x9E3779B97F4A7C15 + (number << 32)
        return GroupPlan(
            group,
            self._recipe(group),
            stored,
            self.state,
            self._missing_state,
            scaling,
            differentiable=self.defaults.get("differentiable", False),
            converts=stored.precision != before,
            first_seed=seed % (1 << 62) + first_index,
            descriptors=self._descriptors[number],
        )

    def _run(self, plans: list[GroupPlan], scaling: Scaling) -> None:
        # Whatever can raise has done so by the end of the rehearsal, before anything changes.
        torch_update = TorchUpdate(self._torch_class, self.defaults, scaling)
        if any(plan.reasons for plan in plans):
            self._rehearsed = torch_update.rehearse(plans, self._rehearsed)
        for plan in plans:
            plan.run()
            if plan.reasons:
                torch_update.run(plan, self.state)

    def _missing_state(
        self, group: Group, param: Tensor, keys: list[str], blanks: Blanks | None = None
    ) -> State:
        """Makes the entries that the parameter's state lacks, without storing them."""
        state = self.state.get(param, {})
        made = {}
        for key in keys:
            if state.get(key) is not None:
                continue
            if state and key not in self._late_state:
                raise KeyError(key)
            made[key] = self._new_tensor(group, param, key, blanks)
        return made

    def _new_tensor(
        self, group: Group, param: Tensor, key: str, blanks: Blanks | None = None
    ) -> Tensor:
        value = self._initial_value(group, param, key)
        if key in NUMBER_KEYS:
            wide = torch.get_default_dtype() == torch.float64 and not group.get("fused")
            return torch.full(
                (), value, dtype=torch.float64 if wide else torch.float32, device="cpu"
            )
        dtype = self._stored(group).precision.dtype_of_state(param)
        if blanks is not None and isinstance(value, Real) and value == 0:
            return blanks.like(param, key, dtype)
        # Zero is its own code. Any other value has yet to be encoded.
        encoded_later = dtype is torch.uint8 and value != 0
        return torch.full_like(param, value, dtype=torch.float32 if encoded_later else dtype)

    def __getstate__(self) -> dict[str, Any]:
        kept = super().__getstate__()
        for name in (
            "_step_supports_amp_scaling",
            "max_grad_norm",
            "skip_nonfinite",
            "_step_in_backward",
        ):
            if getattr(self, name, False):
                kept[name] = getattr(self, name)
        return kept

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._precisions = ()
        self._cover_with_hooks()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # Torch casts state to the parameter's dtype and drops options that the checkpoint lacks.
        # As hooks, the repairs see what the user's hooks loaded, and theirs see the repairs.
        restored: dict[Tensor, State] = {}

        def repair(_: object) -> None:
            for param, entries in restored.items():
                self.state[param].update(entries)

        with (
            self.register_load_state_dict_pre_hook(lambda _, saved: self._read(saved, restored)),
            self.register_load_state_dict_post_hook(repair, prepend=True),
        ):
            super().load_state_dict(state_dict)

    def _read(self, checkpoint: dict[str, Any], restored: dict[Tensor, State]) -> dict[str, Any]:
        """Returns what torch may load, and puts the rest in `restored`. Changes nothing else."""
        sizes = [
            [len(g["params"]) for g in groups]
            for groups in (self.param_groups, checkpoint["param_groups"])
        ]
        if sizes[0] != sizes[1]:
            return checkpoint  # For torch to refuse.
        groups, states = [], dict(checkpoint["state"])
        for own, saved_group in zip(self.param_groups, checkpoint["param_groups"], strict=True):
            groups.append(_checkpoints.merged_group(own, saved_group))
            stored = self._stored(groups[-1])
            as_in_torch = stored.precision == PLAIN and not self._global_options()
            for param, name in zip(own["params"], saved_group["params"], strict=True):
                saved = checkpoint["state"].get(name)
                if not saved:
                    continue
                if not (as_in_torch and hasattr(torch.optim, self._torch_class.__name__)):
                    _checkpoints.check_shapes(name, param, saved, self._slots)
                restored[param] = _checkpoints.restored(param, saved, stored)
                if stored.precision != PLAIN:
                    held = {*OWN_KEYS, *(key for key in self._slots.keys if key in restored[param])}
                    saved = {key: value for key, value in saved.items() if key not in held}
                # Torch needs to see these, and would warn of a cast that is then undone.
                numbers = restored[param].keys() & NUMBER_KEYS - {"step"}
                states[name] = saved | {key: saved[key].to(param.dtype) for key in numbers}
        return checkpoint | {"state": states, "param_groups": groups}


def _with_torchs_signature(torch_class: type[torch.optim.Optimizer]) -> Any:
    """A constructor in which `help` and configuration tools find this torch version's arguments."""

    def __init__(self: NativeOptimizer, *args: Any, **kwargs: Any) -> None:
        NativeOptimizer.__init__(self, *args, **kwargs)

    signature = inspect.signature(torch_class.__init__)
    ours = inspect.signature(NativeOptimizer.__init__).parameters.values()
    added = [parameter for parameter in ours if parameter.kind is parameter.KEYWORD_ONLY]
    parameters = [*signature.parameters.values(), *added]
    __init__.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return __init__
