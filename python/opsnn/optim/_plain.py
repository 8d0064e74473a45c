"""The optimizers that torch.optim lacks, in its own operations: their arguments, and fallbacks."""

from typing import Any

import torch
from torch import Tensor

from opsnn.optim._recipe import Group, State


class _PerTensor(torch.optim.Optimizer):
    _state_keys: tuple[str, ...]

    def __init__(self, params: Any, defaults: Group) -> None:
        numbers = defaults | {f"betas[{k}]": beta for k, beta in enumerate(defaults["betas"])}
        for name, value in numbers.items():
            if name != "betas" and isinstance(value, Tensor) and value.numel() != 1:
                raise ValueError(f"Tensor {name} must be 1-element")
        for name in ("lr", "eps", "weight_decay"):
            if not defaults.get(name, 0) >= 0:
                raise ValueError(f"{name}: expected at least 0, given {defaults[name]}")
        betas = defaults["betas"]
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas: expected two numbers in [0, 1), given {betas}")
        super().__init__(params, defaults)

    def _step_one(self, group: Group, param: Tensor, gradient: Tensor, state: State) -> None:
        raise NotImplementedError

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        for group in self.param_groups:
            for param in group["params"]:
                if param.grad is None:
                    continue
                if param.grad.layout is not torch.strided or param.is_complex():
                    raise RuntimeError("LAMB and Lion take neither sparse nor complex tensors")
                state = self.state[param]
                if not state:
                    state["step"] = torch.zeros((), dtype=torch.float32, device="cpu")
                    state.update((key, torch.zeros_like(param)) for key in self._state_keys)
                state["step"] += 1
                self._step_one(
                    group, param, -param.grad if group["maximize"] else param.grad, state
                )
        return loss


class PlainLion(_PerTensor):
    _state_keys = ("exp_avg",)

    def __init__(
        self,
        params: Any,
        lr: float | Tensor = 1e-4,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "weight_decay": weight_decay, "maximize": maximize}
        super().__init__(params, defaults)

    def _step_one(self, group: Group, param: Tensor, gradient: Tensor, state: State) -> None:
        lr, beta1, beta2 = map(float, (group["lr"], *group["betas"]))
        direction = state["exp_avg"].lerp(gradient, 1 - beta1).sign_()
        param.mul_(1 - lr * group["weight_decay"]).sub_(direction, alpha=lr)
        state["exp_avg"].lerp_(gradient, 1 - beta2)


class PlainLAMB(_PerTensor):
    _state_keys = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Any,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, defaults | {"maximize": maximize})

    def _step_one(self, group: Group, param: Tensor, gradient: Tensor, state: State) -> None:
        t, lr, beta1, beta2 = map(float, (state["step"], group["lr"], *group["betas"]))
        mean = state["exp_avg"].lerp_(gradient, 1 - beta1)
        square = state["exp_avg_sq"].mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        divisor = (square / (1 - beta2**t)).sqrt_().add_(group["eps"])
        update = (mean / (1 - beta1**t)).div_(divisor)
        if group["weight_decay"] != 0:
            update.add_(param, alpha=group["weight_decay"])
        of_weight, of_update = (x.square().sum().sqrt() for x in (param, update))
        ratio = torch.where((of_weight > 0) & (of_update > 0), of_weight / of_update, 1)
        param.sub_(update.mul_(ratio), alpha=lr)
