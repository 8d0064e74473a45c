"""The optimizers. Each keeps torch's constructor and state, and names its operator."""

from typing import Any

import torch

from opsnn.optim._base import NativeOptimizer
from opsnn.optim._recipe import Group, Recipe, State, widened_dtype


def _adam_recipe(group: Group, decoupled: bool) -> Recipe:
    beta1, beta2 = group["betas"]
    decay = group["weight_decay"]
    decays = (0, decay) if group.get("decoupled_weight_decay", decoupled) else (decay, 0)
    return Recipe(
        "AdamStep",
        ("exp_avg", "exp_avg_sq", "max_exp_avg_sq" if group["amsgrad"] else None, "step"),
        (group["lr"], beta1, beta2, group["eps"], *decays),
        (group["amsgrad"], group["maximize"]),
    )


class Adam(NativeOptimizer, torch.optim.Adam):
    """torch.optim.Adam, with the same arguments and `state_dtype`."""

    _late_state = ("max_exp_avg_sq",)

    def _recipe(self, group: Group) -> Recipe:
        return _adam_recipe(group, decoupled=False)


class AdamW(NativeOptimizer, torch.optim.AdamW):
    """torch.optim.AdamW, with the same arguments and `state_dtype`."""

    _late_state = ("max_exp_avg_sq",)

    def _recipe(self, group: Group) -> Recipe:
        return _adam_recipe(group, decoupled=True)


class RMSprop(NativeOptimizer, torch.optim.RMSprop):
    """torch.optim.RMSprop, with the same arguments and `state_dtype`."""

    _late_state = ("grad_avg", "momentum_buffer")

    def _recipe(self, group: Group) -> Recipe:
        grad_avg = "grad_avg" if group["centered"] else None
        momentum_buffer = "momentum_buffer" if group["momentum"] > 0 else None
        return Recipe(
            "RMSpropStep",
            ("square_avg", grad_avg, momentum_buffer, "step"),
            (group["lr"], group["alpha"], group["eps"], group["weight_decay"], group["momentum"]),
            (group["centered"], group["maximize"]),
        )


class Adadelta(NativeOptimizer, torch.optim.Adadelta):
    """torch.optim.Adadelta, with the same arguments and `state_dtype`."""

    def _recipe(self, group: Group) -> Recipe:
        return Recipe(
            "AdadeltaStep",
            ("square_avg", "acc_delta", "step"),
            (group["lr"], group["rho"], group["eps"], group["weight_decay"]),
            (group["maximize"],),
        )


class SGD(NativeOptimizer, torch.optim.SGD):
    """torch.optim.SGD, with the same arguments and `state_dtype`."""

    _late_state = ("momentum_buffer",)

    def _recipe(self, group: Group) -> Recipe:
        return Recipe(
            "SgdStep",
            ("momentum_buffer" if group["momentum"] != 0 else None, None),
            (group["lr"], group["momentum"], group["dampening"], group["weight_decay"]),
            (group["nesterov"], group["maximize"]),
        )


class Adagrad(NativeOptimizer, torch.optim.Adagrad):
    """torch.optim.Adagrad, with the same arguments and `state_dtype`."""

    def _recipe(self, group: Group) -> Recipe:
        return Recipe(
            "AdagradStep",
            ("sum", "step"),
            (group["lr"], group["lr_decay"], group["eps"], group["weight_decay"]),
            (group["maximize"],),
        )

    def _initial_value(self, param: torch.Tensor) -> Any:
        value = self.defaults["initial_accumulator_value"]
        return complex(value, value) if param.is_complex() else value

    def _constructed(self) -> None:
        # Torch's constructor has made the sums, in the parameters' dtypes.
        for group in self.param_groups:
            for param in group["params"]:
                if widened_dtype(group, param) is not None:
                    state: State = self.state[param]
                    state["sum"] = self._new_tensor(group, param, "sum")


class Adamax(NativeOptimizer, torch.optim.Adamax):
    """torch.optim.Adamax, with the same arguments and `state_dtype`."""

    def _recipe(self, group: Group) -> Recipe:
        beta1, beta2 = group["betas"]
        return Recipe(
            "AdamaxStep",
            ("exp_avg", "exp_inf", "step"),
            (group["lr"], beta1, beta2, group["eps"], group["weight_decay"]),
            (group["maximize"],),
        )
