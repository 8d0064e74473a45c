"""Torch's own update, for the parameters that no kernel takes."""

import inspect
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from opsnn.optim._plan import GroupPlan
from opsnn.optim._recipe import Group, State, widened_dtype


class TorchUpdate:
    def __init__(
        self, torch_class: type[torch.optim.Optimizer], defaults: Group, grad_scale: float | None
    ) -> None:
        self._torch_class = torch_class
        self._defaults = defaults
        self._grad_scale = grad_scale

    def rehearse(self, plans: list[GroupPlan], known: frozenset[object]) -> frozenset[object]:
        """Raises what torch's update would, by trying it on stand-ins, one parameter at a time.

        Returns the cases that passed. Given back as `known`, they are not tried again.
        """
        passed: set[object] = set()
        for plan in plans:
            options = tuple((key, _outline_option(value)) for key, value in plan.group.items())
            for index, reason in plan.reasons.items():
                param = plan.group["params"][index]
                state = plan.state_of(param)
                tensors = {"the parameter": param, "the gradient": param.grad, **state}
                for name, tensor in tensors.items():
                    if _is_freed(tensor):
                        raise RuntimeError(
                            f"{self._torch_class.__name__}: parameter {index} of its group cannot "
                            f"be updated, because the storage of {name} has been freed"
                        )
                case = (reason, options, *((key, _outline(t)) for key, t in tensors.items()))
                if case not in known and case not in passed:
                    self._try(plan.group, param, state)
                passed.add(case)
        return frozenset(passed)

    def run(self, plan: GroupPlan, state: dict[Tensor, State]) -> None:
        params = [plan.group["params"][index] for index in plan.reasons]
        if self._grad_scale is not None:
            with torch.no_grad():
                for param in params:
                    param.grad.div_(self._grad_scale)
        self._update(plan.group, params, state)

    def _try(self, group: Group, param: Tensor, state: State) -> None:
        double = _stand_in(param).requires_grad_(param.requires_grad)
        if not param.is_leaf:
            with torch.enable_grad():
                double = double.clone()
        if double.is_leaf and hasattr(double, "grad_dtype"):
            double.grad_dtype = None
        double.grad = _stand_in(param.grad)
        entries = {key: _stand_in(value) for key, value in state.items()}
        self._update(group, [double], defaultdict(dict, {double: entries}))

    def _update(self, group: Group, params: list[Tensor], state: dict[Tensor, State]) -> None:
        self._step(group, [p for p in params if widened_dtype(group, p) is None], state)
        # Torch needs one dtype throughout, so these go through a wide copy.
        for param in params:
            if (dtype := widened_dtype(group, param)) is not None and param.grad is not None:
                wide = param.detach().to(dtype)
                wide.grad = param.grad.to(dtype)
                self._step(group, [wide], {wide: state[param]})
                with torch.no_grad():
                    param.copy_(wide)

    def _step(self, group: Group, params: list[Tensor], state: dict[Tensor, State]) -> None:
        if not params:
            return
        group = group | {"params": params}
        if group.get("fused") and any(p.is_cpu and p.is_floating_point() for p in params):
            # The fused CPU kernels trust layouts and shapes that they should check.
            group["fused"] = False
        # A bare instance and the undecorated method: the user's hooks have their own step.
        shadow = object.__new__(self._torch_class)
        shadow.__dict__.update(defaults=self._defaults, param_groups=[group], state=state)
        with torch.set_grad_enabled(self._defaults.get("differentiable", False)):
            inspect.unwrap(self._torch_class.step)(shadow)


def _is_plain(tensor: object) -> bool:
    return (
        isinstance(tensor, Tensor)
        and type(tensor) in (Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
    )


def _is_freed(tensor: Any) -> bool:
    """Such a tensor still reports its size, and torch may crash on it."""
    if not _is_plain(tensor) or not tensor.is_cpu or tensor._is_zerotensor():
        return False
    return bool(tensor.numel() > 0 and tensor.untyped_storage().nbytes() == 0)


def _stand_in(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    if _is_plain(value) and value.numel() > 1:
        # Unlike a clone, this keeps a stride of 0.
        like = torch.empty_strided(
            value.shape, value.stride(), dtype=value.dtype, device=value.device
        )
        return like.zero_()
    return value.detach().clone()


def _outline(value: Any) -> object:
    """What decides whether torch accepts a tensor."""
    if not isinstance(value, Tensor):
        return type(value)
    strides = value.stride() if _is_plain(value) else None
    return type(value), value.shape, strides, value.dtype, value.device, value.layout, value.is_leaf


def _outline_option(value: Any) -> object:
    return value == 0 if isinstance(value, int | float) else type(value)
