"""The optimizers that treat a weight as a matrix, and so cannot step a shard of it."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from opsnn.optim._base import NativeOptimizer
from opsnn.optim._blanks import Blanks
from opsnn.optim._precision import Precision
from opsnn.optim._recipe import FACTOR_AXES, Group, Recipe
from opsnn.optim._stored import Slots, factor_shape

if TYPE_CHECKING or hasattr(torch.optim, "Muon"):
    from torch.optim import Muon as _TorchMuon
else:

    class _TorchMuon(torch.optim.Optimizer):
        def __init__(self, params: Any, **options: Any) -> None:
            raise RuntimeError(f"Muon: expected torch 2.9 or later, given {torch.__version__}")


class Muon(NativeOptimizer, _TorchMuon):
    """torch.optim.Muon, with the same arguments and the options of opsnn."""

    _slots = Slots(("momentum_buffer",))
    _late_state = ("momentum_buffer", "step")

    def _recipe(self, group: Group) -> Recipe:
        # Where the state may have keys that torch's lacks, random rounding goes by a count.
        count = "step" if Precision.of(group).has_own_format else None
        coefficients, adjustment = group["ns_coefficients"], group["adjust_lr_fn"]
        obstacle = None
        if len(coefficients) != 3:
            obstacle = "ns_coefficients is not three numbers"
        elif adjustment not in (None, "original", "match_rms_adamw"):
            obstacle = f"adjust_lr_fn={adjustment!r} has no kernel"
        return Recipe(
            "MuonStep",
            ("momentum_buffer", count),
            (group["lr"], group["weight_decay"], group["momentum"], *coefficients, group["eps"]),
            (group["nesterov"], adjustment == "match_rms_adamw", False),
            integers=(group["ns_steps"],),
            has_twin=False,
            torch_counts=False,
            takes_shards=False,
            obstacle=obstacle,
        )


class Adafactor(NativeOptimizer, torch.optim.Adafactor):
    """torch.optim.Adafactor, with the same arguments and the options of opsnn."""

    _slots = Slots(("variance",), ("variance",), factored=True)

    def _recipe(self, group: Group) -> Recipe:
        beta2_decay, (eps1, eps2) = group["beta2_decay"], group["eps"]
        least_root = 0 if eps1 is None else eps1
        return Recipe(
            "AdafactorStep",
            ("variance", *FACTOR_AXES, "step"),
            (group["lr"], beta2_decay, least_root, eps2, group["d"], group["weight_decay"]),
            (eps1 is None, group["maximize"]),
            has_twin=False,
            takes_shards=False,
            for_wide_copy=_with_epsilon_of,
        )

    def _new_tensor(
        self, group: Group, param: Tensor, key: str, blanks: Blanks | None = None
    ) -> Tensor:
        if key not in FACTOR_AXES:
            return super()._new_tensor(group, param, key, blanks)
        dtype = torch.promote_types(param.dtype, torch.float32)
        return torch.zeros(factor_shape(param, key), dtype=dtype, device=param.device)


def _with_epsilon_of(group: Group, dtype: torch.dtype) -> Group:
    """Torch would take that of the float32 copy, which is right only if that is a master."""
    eps1, eps2 = group["eps"]
    if eps1 is not None or Precision.of(group).master_weights:
        return group
    return group | {"eps": (torch.finfo(dtype).eps, eps2)}
