"""The optimizers. Each keeps torch's constructor and state, and names its operator."""

from typing import Any

import torch

from opsnn.optim._base import NativeOptimizer
from opsnn.optim._blanks import Blanks
from opsnn.optim._plain import PlainLAMB, PlainLion
from opsnn.optim._precision import Precision
from opsnn.optim._recipe import Group, Recipe, State
from opsnn.optim._stored import Slots, overlaid

_MOMENTS = Slots(("exp_avg", "exp_avg_sq"), ("exp_avg_sq",))
_ADAM = Slots((*_MOMENTS.keys, "max_exp_avg_sq"), ("exp_avg_sq", "max_exp_avg_sq"))


def _adam_numbers(group: Group, decoupled: bool = False) -> tuple[Any, ...]:
    beta1, beta2 = group["betas"]
    decay = group["weight_decay"]
    decays = (0, decay) if group.get("decoupled_weight_decay", decoupled) else (decay, 0)
    return group["lr"], beta1, beta2, group["eps"], *decays


def _adam_recipe(group: Group, decoupled: bool) -> Recipe:
    return Recipe(
        "AdamStep",
        ("exp_avg", "exp_avg_sq", "max_exp_avg_sq" if group["amsgrad"] else None, "step"),
        _adam_numbers(group, decoupled),
        (group["amsgrad"], group["maximize"]),
    )


class Adam(NativeOptimizer, torch.optim.Adam):
    """torch.optim.Adam, with the same arguments and the options of opsnn."""

    _slots = _ADAM
    _late_state = ("max_exp_avg_sq",)

    def _recipe(self, group: Group) -> Recipe:
        return _adam_recipe(group, decoupled=False)


class AdamW(NativeOptimizer, torch.optim.AdamW):
    """torch.optim.AdamW, with the same arguments and the options of opsnn."""

    _slots = _ADAM
    _late_state = ("max_exp_avg_sq",)

    def _recipe(self, group: Group) -> Recipe:
        return _adam_recipe(group, decoupled=True)


class RMSprop(NativeOptimizer, torch.optim.RMSprop):
    """torch.optim.RMSprop, with the same arguments and the options of opsnn."""

    _slots = Slots(("square_avg", "grad_avg", "momentum_buffer"), ("square_avg",))
    _late_state = ("grad_avg", "momentum_buffer")

    def _why_not_16_bits(self, group: Group) -> str | None:
        return "centered=True, whose variance would be lost" if group.get("centered") else None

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
    """torch.optim.Adadelta, with the same arguments and the options of opsnn."""

    _slots = Slots(("square_avg", "acc_delta"), ("square_avg", "acc_delta"))

    def _recipe(self, group: Group) -> Recipe:
        return Recipe(
            "AdadeltaStep",
            ("square_avg", "acc_delta", "step"),
            (group["lr"], group["rho"], group["eps"], group["weight_decay"]),
            (group["maximize"],),
        )


class SGD(NativeOptimizer, torch.optim.SGD):
    """torch.optim.SGD, with the same arguments and the options of opsnn."""

    _slots = Slots(("momentum_buffer",))
    _late_state = ("momentum_buffer", "step")

    def _recipe(self, group: Group) -> Recipe:
        # Where the state may have keys that torch's lacks, random rounding goes by a count.
        count = "step" if Precision.of(group).has_own_format else None
        return Recipe(
            "SgdStep",
            ("momentum_buffer" if group["momentum"] != 0 else None, count),
            (group["lr"], group["momentum"], group["dampening"], group["weight_decay"]),
            (group["nesterov"], group["maximize"]),
            torch_counts=False,
        )

    def _missing_state(
        self, group: Group, param: torch.Tensor, keys: list[str], blanks: Blanks | None = None
    ) -> State:
        made = super()._missing_state(group, param, keys, blanks)
        # To the operator, the buffer is new exactly if the count is 0.
        if "step" in keys and made:
            continues = "momentum_buffer" in keys and "momentum_buffer" not in made
            made["step"] = self._new_tensor(group, param, "step").fill_(continues)
        return made


class Adagrad(NativeOptimizer, torch.optim.Adagrad):
    """torch.optim.Adagrad, with the same arguments and the options of opsnn."""

    _slots = Slots(("sum",), ("sum",))

    def _recipe(self, group: Group) -> Recipe:
        return Recipe(
            "AdagradStep",
            ("sum", "step"),
            (group["lr"], group["lr_decay"], group["eps"], group["weight_decay"]),
            (group["maximize"],),
        )

    def _initial_value(self, group: Group, param: torch.Tensor, key: str) -> Any:
        value = self.defaults["initial_accumulator_value"] if key == "sum" else 0
        return complex(value, value) if param.is_complex() and key == "sum" else value

    def _constructed(self) -> None:
        # Torch's constructor has made the sums, in the parameters' dtypes.
        for group in self.param_groups:
            stored = self._stored(group)
            for param in filter(stored.governs, group["params"]):
                state = self.state[param] | {"sum": self._new_tensor(group, param, "sum")}
                self.state[param] = overlaid(state, stored.conversions(param, state))


class Adamax(NativeOptimizer, torch.optim.Adamax):
    """torch.optim.Adamax, with the same arguments and the options of opsnn."""

    _slots = Slots(("exp_avg", "exp_inf"), ("exp_inf",))

    def _recipe(self, group: Group) -> Recipe:
        beta1, beta2 = group["betas"]
        return Recipe(
            "AdamaxStep",
            ("exp_avg", "exp_inf", "step"),
            (group["lr"], beta1, beta2, group["eps"], group["weight_decay"]),
            (group["maximize"],),
        )


class NAdam(NativeOptimizer, torch.optim.NAdam):
    """torch.optim.NAdam, with the same arguments and the options of opsnn."""

    _slots = _MOMENTS

    def _recipe(self, group: Group) -> Recipe:
        return Recipe(
            "NAdamStep",
            (*_MOMENTS.keys, "mu_product", "step"),
            (*_adam_numbers(group), group["momentum_decay"]),
            (group["maximize"],),
            has_twin=False,
        )

    def _initial_value(self, group: Group, param: torch.Tensor, key: str) -> Any:
        return 1 if key == "mu_product" else 0


class RAdam(NativeOptimizer, torch.optim.RAdam):
    """torch.optim.RAdam, with the same arguments and the options of opsnn."""

    _slots = _MOMENTS

    def _recipe(self, group: Group) -> Recipe:
        keys = (*_MOMENTS.keys, "step")
        return Recipe("RAdamStep", keys, _adam_numbers(group), (group["maximize"],), has_twin=False)


class ASGD(NativeOptimizer, torch.optim.ASGD):
    """torch.optim.ASGD, with the same arguments and the options of opsnn."""

    _slots = Slots(("ax",))

    def _why_not_8_bits(self, group: Group) -> str | None:
        return "ASGD, whose state is the averaged weights"

    def _needs_wide_state(self, group: Group) -> bool:
        return True  # The average is there to have less noise than the weights.

    def _recipe(self, group: Group) -> Recipe:
        return Recipe(
            "AsgdStep",
            ("ax", "eta", "mu", "step"),
            (group["lr"], group["lambd"], group["alpha"], group["t0"], group["weight_decay"]),
            (group["maximize"],),
            has_twin=False,
        )

    def _initial_value(self, group: Group, param: torch.Tensor, key: str) -> Any:
        return float(group["lr"]) if key == "eta" else 1 if key == "mu" else 0


class Rprop(NativeOptimizer, torch.optim.Rprop):
    """torch.optim.Rprop, with the same arguments and the options of opsnn."""

    _slots = Slots(("prev", "step_size"), ("step_size",))

    def _recipe(self, group: Group) -> Recipe:
        (minus, plus), (least, most) = group["etas"], group["step_sizes"]
        return Recipe(
            "RpropStep",
            ("prev", "step_size", "step"),
            (minus, plus, least, most),
            (group["maximize"],),
            has_twin=False,
        )

    def _initial_value(self, group: Group, param: torch.Tensor, key: str) -> Any:
        return float(group["lr"]) if key == "step_size" else 0


class Lion(NativeOptimizer, PlainLion):
    """Lion: each weight moves by `lr`, against the sign of its momentum. Decay is as in AdamW."""

    _slots = Slots(("exp_avg",))

    def _recipe(self, group: Group) -> Recipe:
        beta1, beta2 = group["betas"]
        return Recipe(
            "LionStep",
            ("exp_avg", "step"),
            (group["lr"], beta1, beta2, group["weight_decay"]),
            (group["maximize"],),
            has_twin=False,
        )


class LAMB(NativeOptimizer, PlainLAMB):
    """LAMB: AdamW's update, scaled for each parameter to `lr` times that parameter's norm."""

    _slots = _MOMENTS

    def _recipe(self, group: Group) -> Recipe:
        beta1, beta2 = group["betas"]
        return Recipe(
            "LambStep",
            (*_MOMENTS.keys, "step"),
            (group["lr"], beta1, beta2, group["eps"], group["weight_decay"]),
            (group["maximize"],),
            has_twin=False,
            layerwise=True,
        )
