"""What the optimizers share: the options, the step, and the making and loading of state."""

import collections
import contextlib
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
from opsnn.optim._blanks import Blanks
from opsnn.optim._clipping import Scaling
from opsnn.optim._fallback import Cases, TorchUpdate
from opsnn.optim._plan import GroupPlan, gradient_norm
from opsnn.optim._precision import DEFAULT, FORMAT, FORMAT_KEY, Precision
from opsnn.optim._recipe import NUMBER_KEYS, Group, Recipe, State
from opsnn.optim._report import Fallback, StepReport
from opsnn.optim._seeds import SampledSeeds, first_seed
from opsnn.optim._signals import deferred_signals
from opsnn.optim._stored import Slots, Stored

# These hold for the optimizer as a whole, and so are attributes and not keys of a group.
_GLOBAL_OPTIONS = ("max_grad_norm", "skip_nonfinite")
# What a copy or a pickle keeps, beside what torch does.
_ATTRIBUTES = (
    *_GLOBAL_OPTIONS,
    "last_step",
    "_rounds_to_nearest",
    "_samples_seen",
    "_step_supports_amp_scaling",
)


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
    # Asking for torch's own rounding adds no key to the groups, so their checkpoints stay torch's.
    _rounds_to_nearest = False
    # The state of every class, other than single numbers.
    _all_state_keys: ClassVar[set[str]] = set()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if NativeOptimizer in cls.__bases__:
            cls._torch_class = cls.__bases__[-1]
            cls._all_state_keys.update(cls._slots.keys, cls._slots.factors)
            cls.__init__ = _with_torchs_signature(cls._torch_class)  # type: ignore[method-assign]

    def __init__(
        self,
        params: Any,
        *args: Any,
        state_dtype: torch.dtype | None = None,
        master_weights: bool = False,
        rounding: str | None = None,
        rounding_seed: int = 0,
        max_grad_norm: float | None = None,
        skip_nonfinite: bool = False,
        **kwargs: Any,
    ) -> None:
        given = Precision(state_dtype, master_weights, rounding, rounding_seed)
        options = Precision.of(given._asdict()).as_options()
        if rounding == "nearest":
            self._rounds_to_nearest = True
            del options["rounding"]
        super().__init__(params, *args, **kwargs)
        self.defaults.update(options)
        self.max_grad_norm, self.skip_nonfinite = max_grad_norm, skip_nonfinite
        self._check_global_options()
        for group in self.param_groups:
            self._adopt(group)
        self._constructed()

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

    def _needs_wide_state(self, group: Group) -> bool:
        return self._why_not_16_bits(group) is not None

    def _global_options(self) -> dict[str, Any]:
        """Those that are on."""
        return {name: getattr(self, name) for name in _GLOBAL_OPTIONS if getattr(self, name)}

    def _check_global_options(self) -> None:
        limit: Any = self.max_grad_norm
        is_number = isinstance(limit, Real) and not isinstance(limit, bool)
        if limit is not None and not (is_number and limit > 0):
            raise ValueError(f"max_grad_norm: expected None or a number above 0, given {limit!r}")
        if type(self.skip_nonfinite) is not bool:
            raise ValueError(
                f"skip_nonfinite: expected True or False, given {self.skip_nonfinite!r}"
            )
        for name, value in self._global_options().items():
            if self.defaults.get("differentiable"):
                raise ValueError(f"{name}={value!r} does not go with differentiable=True")

    def _stored(self, group: Group) -> Stored:
        precision = Precision.of(group)
        if precision.state_dtype is torch.uint8 and (reason := self._why_not_8_bits(group)):
            raise ValueError(f"state_dtype=torch.uint8 does not go with {reason}")
        reason = self._why_not_16_bits(group)
        if precision.has_own_format and reason:
            if precision.state_dtype not in (None, torch.float32):
                raise ValueError(f"state_dtype={precision.state_dtype} does not go with {reason}")
            precision = precision._replace(state_dtype=torch.float32)
        if self._rounds_to_nearest and precision.rounding is None:
            precision = precision._replace(rounding="nearest")
        recorder = None
        if self.defaults.get("differentiable") or group.get("differentiable"):
            recorder = "differentiable=True"
        elif group.get("capturable"):
            recorder = "capturable=True"
        return Stored(self._slots, precision, self._needs_wide_state(group), recorder)

    def _adopt(self, group: Group) -> None:
        """Checks a new group, and gives it the optimizer's precision where it has none."""
        for name in filter(group.get, _GLOBAL_OPTIONS):
            raise ValueError(
                f"{name} holds for the whole optimizer, and does not go with a parameter group's "
                "own, or with ZeroRedundancyOptimizer, which shows each rank only some gradients"
            )
        precision = self._stored(self.defaults | group).precision
        for name, value in precision.as_options().items():
            if value != "nearest":
                group.setdefault(name, value)
        if precision.has_own_format:
            group[FORMAT_KEY] = FORMAT

    def add_param_group(self, param_group: Group) -> None:
        if isinstance(param_group, dict):
            self._adopt(param_group)
        super().add_param_group(param_group)
        if any(p.requires_grad and p.dtype is torch.float16 for p in param_group["params"]):
            # GradScaler refuses to unscale such gradients, but will leave that to the step.
            self._step_supports_amp_scaling = True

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
        # GradScaler sets these two for the length of a step if it leaves the unscaling to it.
        if getattr(self, "found_inf", None):
            self.last_step = StepReport()
            return
        torch.get_num_threads()  # On a new thread, this hands torch's count to OpenMP.
        scale = getattr(self, "grad_scale", None)
        scaling = Scaling(None if scale is None else float(scale))
        if self.max_grad_norm is not None or self.skip_nonfinite:
            self._check_global_options()
            norm = gradient_norm(self.param_groups)
            scaling = Scaling(scaling.loss_scale, norm, self.max_grad_norm)
            if self.skip_nonfinite and not math.isfinite(norm):
                self.last_step = StepReport(grad_norm=norm, skipped=True)
                return

        plans = [self._plan(n, group, scaling) for n, group in enumerate(self.param_groups)]
        # Whatever can raise has done so by the end of the rehearsal, before anything changes.
        torch_update = TorchUpdate(self._torch_class, self.defaults, scaling)
        if any(plan.reasons for plan in plans):
            self._rehearsed = torch_update.rehearse(plans, self._rehearsed)
        fallbacks = tuple(
            Fallback(number, index, reason)
            for number, plan in enumerate(plans)
            for index, reason in plan.reasons.items()
        )
        native = sum(plan.native_count for plan in plans)

        with deferred_signals():
            for plan in plans:
                plan.run()
                if plan.reasons:
                    torch_update.run(plan, self.state)
                if plan.stored.precision.has_own_format:
                    plan.group[FORMAT_KEY] = FORMAT
            self._precisions = tuple(plan.stored.precision for plan in plans)
            self.last_step = StepReport(native, fallbacks, scaling.unscaled_norm)

    @functools.cached_property
    def _descriptors(self) -> dict[int, _native.Descriptors]:
        return collections.defaultdict(_native.Descriptors)

    @functools.cached_property
    def _samples_seen(self) -> dict[int, dict[int, int]]:
        return collections.defaultdict(dict)

    def _plan(self, number: int, group: Group, scaling: Scaling) -> GroupPlan:
        stored = self._stored(group)
        before = self._precisions[number] if number < len(self._precisions) else DEFAULT
        return GroupPlan(
            group,
            self._recipe(group),
            stored,
            self.state,
            self._missing_state,
            scaling,
            converts=stored.precision != before,
            first_seed=first_seed(stored.precision.rounding_seed, number),
            sampled_seeds=SampledSeeds(self._samples_seen[number], len(group["params"])),
            descriptors=self._descriptors[number],
        )

    def _missing_state(
        self, group: Group, param: Tensor, keys: list[str], blanks: Blanks | None = None
    ) -> State:
        """Makes the entries that the parameter's state lacks, without storing them."""
        state = self.state.get(param, {})
        made = {}
        for key in self._slots.kept_by(param, keys):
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
        dtype = self._stored(group).dtype_of_state(param)
        if blanks is not None and isinstance(value, Real) and value == 0:
            return blanks.like(param, key, dtype)
        # Zero is its own code. Any other value has yet to be encoded.
        encoded_later = dtype is torch.uint8 and value != 0
        return torch.full_like(param, value, dtype=torch.float32 if encoded_later else dtype)

    def __getstate__(self) -> dict[str, Any]:
        own = vars(self)
        return super().__getstate__() | {name: own[name] for name in _ATTRIBUTES if name in own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._precisions = ()

    def state_dict(self) -> dict[str, Any]:
        # As a hook, it comes before the user's, which then see what is saved.
        with self.register_state_dict_post_hook(lambda _, made: self._write(made), prepend=True):
            return super().state_dict()

    def _write(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        states = dict(checkpoint["state"])
        for own, saved in zip(self.param_groups, checkpoint["param_groups"], strict=True):
            for param, name in zip(own["params"], saved["params"], strict=True):
                if name in states:
                    states[name] = _checkpoints.saved_state(param, states[name], self._slots)
        groups = list(map(_checkpoints.saved_group, checkpoint["param_groups"]))
        return checkpoint | {"state": states, "param_groups": groups}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # Torch casts state to the parameter's dtype and drops options that the checkpoint lacks.
        # As hooks, the repairs see what the user's hooks loaded, and theirs see the repairs.
        restored: dict[Tensor, State] = {}

        def read(_: object, checkpoint: dict[str, Any]) -> dict[str, Any]:
            try:
                accepted = self._read(checkpoint, restored)
            except ValueError as refusal:
                raise ValueError(f"{type(self).__name__}.load_state_dict: {refusal}") from None
            until_repaired.enter_context(deferred_signals())
            return accepted

        def repair(_: object) -> None:
            for param, entries in restored.items():
                self.state[param].update(entries)
            self._samples_seen.clear()
            until_repaired.close()

        with (
            contextlib.ExitStack() as until_repaired,
            self.register_load_state_dict_pre_hook(read),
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
        for number, saved_group in enumerate(checkpoint["param_groups"]):
            own = self.param_groups[number]
            keeps_own = self._rounds_to_nearest or Precision.of(own) != DEFAULT
            groups.append(group := _checkpoints.merged_group(own, saved_group, keeps_own))
            keys = _checkpoints.checked_recipe(number, group, self._recipe).keys
            required = [key for key in keys if key and key not in self._late_state]
            foreign = (self._all_state_keys | NUMBER_KEYS) - {"step", *keys, *self._slots.keys}
            stored = self._stored(group)
            for param, name in zip(own["params"], saved_group["params"], strict=True):
                if entries := checkpoint["state"].get(name):
                    saved = _checkpoints.SavedState(name, param, entries, stored)
                    saved.check(self._slots.kept_by(param, required), foreign)
                    states[name], restored[param] = saved.split(saved_group.get(FORMAT_KEY))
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
