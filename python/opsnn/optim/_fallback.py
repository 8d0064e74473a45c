"""Torch's own update, for the parameters that no kernel takes."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from opsnn._storage import is_freed
from opsnn.optim._clipping import Scaling
from opsnn.optim._plan import GroupPlan
from opsnn.optim._precision import HALVES
from opsnn.optim._recipe import NUMBER_KEYS, Group, State
from opsnn.optim._shards import local
from opsnn.optim._stored import OFFSETS

# Outlines of updates that torch has accepted: an ordered set, with the latest first.
Cases = Mapping[object, None]
# How many are kept beyond those of the current step.
_EARLIER_CASES = 256


class TorchUpdate:
    def __init__(
        self, torch_class: type[torch.optim.Optimizer], defaults: Group, scaling: Scaling
    ) -> None:
        self._torch_class = torch_class
        self._defaults = defaults
        self._grad_scale = scaling.loss_scale
        self._clip = scaling.clip

    def rehearse(self, plans: list[GroupPlan], known: Cases) -> Cases:
        """Raises what torch's update would, by trying it on stand-ins, one parameter at a time.

        Returns the cases that have passed. Given back as `known`, they are not tried again.
        """
        passed: dict[object, None] = {}
        mode = (self._grad_scale is None, torch.is_inference_mode_enabled())
        for plan in plans:
            options = tuple(
                (key, _outline_option(value))
                for key, value in plan.group.items()
                if key not in ("params", "param_names")
            )
            for index, reason in plan.reasons.items():
                param = plan.group["params"][index]
                state = plan.state_of(param)
                tensors = {"the parameter": param, "the gradient": param.grad, **state}
                for name, tensor in tensors.items():
                    if is_freed(local(tensor)):
                        raise RuntimeError(
                            f"{self._torch_class.__name__}: parameter {index} of its group cannot "
                            f"be updated, because the storage of {name} has been freed or shrunk"
                        )
                case = (reason, mode, options, *((key, _outline(t)) for key, t in tensors.items()))
                if case not in known and case not in passed:
                    self._try(plan, param, state)
                passed[case] = None
        if all(case in known for case in passed):
            return known
        earlier = (case for case in known if case not in passed)
        return passed | dict.fromkeys(islice(earlier, _EARLIER_CASES))

    def run(self, plan: GroupPlan, state: dict[Tensor, State]) -> None:
        params = [plan.group["params"][index] for index in plan.reasons]
        seeds = dict(zip(params, map(plan.seed_of, plan.reasons), strict=True))
        self._update(plan, params, state, seeds)

    def _try(self, plan: GroupPlan, param: Tensor, state: State) -> None:
        elementwise = state.keys() - NUMBER_KEYS - {OFFSETS}
        operands = [param, param.grad, *(state[key] for key in elementwise)]
        tiny = all(_can_shrink(operand, param.shape) for operand in operands)
        with torch.inference_mode(param.is_inference()):
            double = _stand_in(param, tiny).requires_grad_(param.requires_grad)
            if not param.is_leaf:
                with torch.enable_grad():
                    double = double.clone()
        if double.is_leaf and hasattr(double, "grad_dtype"):
            double.grad_dtype = None
        double.grad = _stand_in(param.grad, tiny)
        entries = {
            key: _stand_in(value, tiny and key in elementwise) for key, value in state.items()
        }
        self._update(plan, [double], defaultdict(dict, {double: entries}), {double: 0})

    def _update(
        self,
        plan: GroupPlan,
        params: list[Any],
        state: dict[Tensor, State],
        seeds: dict[Tensor, int],
    ) -> None:
        # Torch needs one dtype throughout, so these go through a wide copy.
        mixed = Counter(param for param in params if _needs_wide_copy(plan, param))
        self._unscale(param.grad for param in params if param not in mixed)
        self._step_clipped(plan.group, [param for param in params if param not in mixed], state)
        for param, listings in mixed.items():
            entries = state.get(param, {})
            update = (
                self._update_rows if _touches_rows(plan, param, entries) else self._update_whole
            )
            if entries := update(plan, param, param.grad, listings, entries, seeds[param]):
                state[param].clear()
                state[param].update(entries)
        # Only now, since small float16 gradients vanish.
        self._unscale(param.grad for param in mixed)

    def _unscale(self, gradients: Iterable[Tensor]) -> None:
        if self._grad_scale is not None:
            with torch.no_grad():
                for gradient in gradients:
                    gradient.div_(self._grad_scale)

    def _update_whole(
        self, plan: GroupPlan, param: Any, gradient: Tensor, listings: int, state: State, seed: int
    ) -> State:
        weight, wide = plan.stored.widened(param, state)
        weight.grad = gradient.to(torch.float32, copy=self._grad_scale is not None)
        self._unscale([weight.grad])
        # One call: to SGD, a step is the first for every listing or for none.
        group = plan.recipe.for_wide_copy(plan.group, param.dtype)
        self._step_clipped(group, [weight] * listings, {weight: wide})
        weight.grad = None
        if plan.stored.precision.has_own_format and not plan.recipe.torch_counts:
            wide["step"] += listings
        return plan.stored.write(param, weight, wide, seed)

    @torch.no_grad()
    def _update_rows(
        self, plan: GroupPlan, param: Any, gradient: Tensor, listings: int, state: State, seed: int
    ) -> State:
        """Widens only the rows of an embedding table that its sparse gradient names."""
        gradient = gradient.float().coalesce()
        (rows,) = gradient.indices()
        tables = {key: state[key] for key in plan.stored.slots.keys if state.get(key) is not None}
        part, part_state = param[rows], state | {key: table[rows] for key, table in tables.items()}
        places = torch.arange(len(rows), device=rows.device)[None]
        gradient = torch.sparse_coo_tensor(
            places, gradient.values(), part.shape, check_invariants=False
        )
        part_state = self._update_whole(plan, part, gradient, listings, part_state, seed)
        param[rows] = part
        for key, table in tables.items():
            table[rows] = part_state[key]
        return part_state | tables

    def _step_clipped(self, group: Group, params: list[Any], state: dict[Tensor, State]) -> None:
        originals = {param: param.grad for param in params} if self._clip != 1 else {}
        try:
            for param, gradient in originals.items():
                param.grad = gradient.detach() * self._clip
            self._step(group, params, state)
        finally:
            for param, gradient in originals.items():
                param.grad = gradient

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


def _needs_wide_copy(plan: GroupPlan, param: Any) -> bool:
    stored = plan.stored
    if not stored.governs(param):
        return False
    if stored.precision.has_own_format:
        return True
    at_random = stored.precision.rounds_state_at_random and stored.recorder is None
    wider_state = any(plan.recipe.keys) and stored.dtype_of_state(param) != param.dtype
    wider_state |= stored.slots.factored
    return param.dtype in HALVES and (at_random or wider_state or param.grad.dtype != param.dtype)


def _touches_rows(plan: GroupPlan, param: Any, state: State) -> bool:
    """Whether a step changes only some rows of the parameter, and of state that exists."""
    by_rows = _is_plain(param) and param.grad.is_sparse and param.grad.sparse_dim() == 1
    if not by_rows or plan.stored.precision.has_own_format or plan.group.get("momentum"):
        return False
    needed = filter(None, plan.recipe.keys)
    return all(key in state for key in needed) and all(map(_is_plain, state.values()))


def _is_plain(tensor: object) -> bool:
    return (
        isinstance(tensor, Tensor)
        and type(tensor) in (Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
    )


def _can_shrink(value: Any, shape: torch.Size) -> bool:
    """Whether a tiny tensor can show all that torch might object to in this one."""
    if type(value) not in (Tensor, torch.nn.Parameter) or value.shape != shape or 0 in shape:
        return False
    return bool(value.is_sparse or (_is_plain(value) and value.is_contiguous()))


def _stand_in(value: Any, tiny: bool) -> Any:
    if not isinstance(value, Tensor):
        return value
    with torch.inference_mode(value.is_inference()):
        if tiny:
            return _tiny_like(value)
        if _is_plain(value) and value.numel() > 1:
            # Unlike a clone, this keeps a stride of 0.
            return value.new_empty_strided(value.shape, value.stride()).zero_()
        return value.detach().clone()


def _tiny_like(tensor: Tensor) -> Tensor:
    shape = [min(size, 2) for size in tensor.shape]
    if not tensor.is_sparse:
        return tensor.new_zeros(shape)
    rank, device = tensor.sparse_dim(), tensor.device
    index = torch.zeros(rank, 1, dtype=torch.int64, device=device)
    values = torch.zeros(1, *shape[rank:], dtype=tensor.dtype, device=device)
    return torch.sparse_coo_tensor(index, values, shape, device=device, check_invariants=False)


def _outline(value: Any) -> object:
    """What decides whether torch accepts a tensor."""
    if not isinstance(value, Tensor):
        return type(value)
    strides = value.stride() if _is_plain(value) else None
    kind = type(value), value.dtype, value.device, value.layout
    return kind, value.shape, strides, value.is_leaf, value.is_inference()


def _outline_option(value: Any) -> object:
    """What decides whether torch accepts an option. A scheduler's changes mostly leave it alone."""
    if isinstance(value, tuple | list):
        return tuple(map(_outline_option, value))
    if isinstance(value, Real):
        number = float(value)
        return number < 0, number == 0, number < 1, number == 1
    if _is_plain(value) and value.is_cpu and value.numel() == 1:
        return _outline(value), _outline_option(value.item())
    return _outline(value)
