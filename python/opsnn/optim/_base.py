"""What the optimizers share: the step, the making of state, and `state_dtype`."""

import inspect
from collections.abc import Callable
from types import MappingProxyType
from typing import Any, ClassVar, overload

import torch
from torch import Tensor

from opsnn._storage import is_freed
from opsnn.optim._fallback import Cases, TorchUpdate
from opsnn.optim._plan import GroupPlan
from opsnn.optim._recipe import Group, Recipe, State, check_state_dtype, widened_dtype
from opsnn.optim._report import Fallback, StepReport


class NativeOptimizer(torch.optim.Optimizer):
    """Goes before a torch.optim class among the bases, and replaces its step."""

    last_step: StepReport = StepReport()

    # State that an option needs, which is made whenever that option is first on.
    _late_state: ClassVar[tuple[str, ...]] = ()
    _torch_class: ClassVar[type[torch.optim.Optimizer]]
    _rehearsed: Cases = MappingProxyType({})
    # The ids of the groups that had a `state_dtype` in the last step.
    _wide_groups: frozenset[int] = frozenset()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if NativeOptimizer in cls.__bases__:
            cls._torch_class = cls.__bases__[-1]
            cls.__init__ = _with_torchs_signature(cls._torch_class)  # type: ignore[method-assign]

    def __init__(
        self, params: Any, *args: Any, state_dtype: torch.dtype | None = None, **kwargs: Any
    ) -> None:
        check_state_dtype(state_dtype)
        super().__init__(params, *args, **kwargs)
        # No key unless it is asked for: a distributed checkpoint must have every key of a group.
        if state_dtype is not None:
            for options in (self.defaults, *self.param_groups):
                options.setdefault("state_dtype", state_dtype)
        self._constructed()

    def _constructed(self) -> None:
        pass

    def _recipe(self, group: Group) -> Recipe:
        raise NotImplementedError

    def _initial_value(self, param: Tensor) -> Any:
        return 0

    def add_param_group(self, param_group: Group) -> None:
        if isinstance(param_group, dict):
            check_state_dtype(param_group.get("state_dtype"))
        super().add_param_group(param_group)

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
        # GradScaler sets these two for the length of a step if the optimizer is `fused`.
        if getattr(self, "found_inf", None):
            self.last_step = StepReport()
            return
        scale = getattr(self, "grad_scale", None)
        grad_scale = None if scale is None else float(scale)

        # Whatever can raise does so here, before anything changes.
        differentiable = self.defaults.get("differentiable", False)
        plans = [
            GroupPlan(
                group,
                self._recipe(group),
                self.state,
                self._missing_state,
                grad_scale,
                differentiable,
                self._widened_state(group),
            )
            for group in self.param_groups
        ]
        fallbacks = tuple(
            Fallback(number, index, reason)
            for number, plan in enumerate(plans)
            for index, reason in plan.reasons.items()
        )
        torch_update = TorchUpdate(self._torch_class, self.defaults, grad_scale)
        if fallbacks:
            self._rehearsed = torch_update.rehearse(plans, self._rehearsed)

        for plan in plans:
            plan.run()
            if plan.reasons:
                torch_update.run(plan, self.state)
        self._wide_groups = frozenset(id(g) for g in self.param_groups if g.get("state_dtype"))
        self.last_step = StepReport(sum(plan.native_count for plan in plans), fallbacks)

    def _widened_state(self, group: Group) -> dict[Tensor, State]:
        """Wide copies of the state that predates the group's `state_dtype`, not yet stored."""
        dtype = group.get("state_dtype")
        check_state_dtype(dtype)
        if dtype is None or id(group) in self._wide_groups:
            return {}
        widened: dict[Tensor, State] = {}
        for param in group["params"]:
            if widened_dtype(group, param) is None:
                continue
            for key, value in self.state.get(param, {}).items():
                narrow = isinstance(value, Tensor) and value.dtype == param.dtype
                if narrow and key != "step" and not is_freed(value):
                    widened.setdefault(param, {})[key] = value.to(dtype)
        return widened

    def _missing_state(self, group: Group, param: Tensor, keys: list[str]) -> State:
        """Makes the entries that the parameter's state lacks, without storing them."""
        state = self.state.get(param, {})
        made = {}
        for key in keys:
            if state.get(key) is not None:
                continue
            if state and key not in self._late_state:
                raise KeyError(key)
            made[key] = self._new_tensor(group, param, key)
        return made

    def _new_tensor(self, group: Group, param: Tensor, key: str) -> Tensor:
        if key != "step":
            value = self._initial_value(param)
            return torch.full_like(param, value, dtype=widened_dtype(group, param))
        wide = torch.get_default_dtype() == torch.float64 and not group.get("fused")
        return torch.zeros((), dtype=torch.float64 if wide else torch.float32, device="cpu")

    def __getstate__(self) -> dict[str, Any]:
        kept = super().__getstate__()
        if getattr(self, "_step_supports_amp_scaling", False):
            kept["_step_supports_amp_scaling"] = True
        return kept

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # Torch casts state to the parameter's dtype and drops options that the checkpoint lacks.
        # As hooks, the repairs see what the user's hooks loaded, and theirs see the repairs.
        own_dtypes = [group.get("state_dtype") for group in self.param_groups]
        loaded: dict[str, Any] = {}

        def check(_: object, checkpoint: dict[str, Any]) -> None:
            for group in checkpoint["param_groups"]:
                check_state_dtype(group.get("state_dtype"))
            loaded.update(checkpoint)

        def repair(_: object) -> None:
            groups = zip(self.param_groups, loaded["param_groups"], own_dtypes, strict=True)
            for group, saved_group, own_dtype in groups:
                if own_dtype is not None:
                    group["state_dtype"] = own_dtype
                for param, name in zip(group["params"], saved_group["params"], strict=True):
                    self._restore_width(group, param, loaded["state"].get(name, {}))

        with (
            self.register_load_state_dict_pre_hook(check),
            self.register_load_state_dict_post_hook(repair, prepend=True),
        ):
            super().load_state_dict(state_dict)

    def _restore_width(self, group: Group, param: Tensor, saved: State) -> None:
        dtype = widened_dtype(group, param)
        for key, value in saved.items():
            if dtype is not None and key != "step" and isinstance(value, Tensor):
                self.state[param][key] = value.to(device=param.device, dtype=dtype)


def _with_torchs_signature(torch_class: type[torch.optim.Optimizer]) -> Any:
    """A constructor in which `help` and configuration tools find this torch version's arguments."""

    def __init__(self: NativeOptimizer, *args: Any, **kwargs: Any) -> None:
        NativeOptimizer.__init__(self, *args, **kwargs)

    signature = inspect.signature(torch_class.__init__)
    added = inspect.signature(NativeOptimizer.__init__).parameters["state_dtype"]
    parameters = [*signature.parameters.values(), added]
    __init__.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return __init__
