"""The options of a group that say how its weights and state are stored."""

from typing import NamedTuple

import torch
from torch import Tensor

from opsnn.optim._recipe import Group

# A group that has state of our own says under this key which format it is in.
FORMAT_KEY = "opsnn_format"
FORMAT = 1

HALVES = (torch.float16, torch.bfloat16)
_STATE_DTYPES = (None, torch.float32, torch.bfloat16, torch.uint8)
_ROUNDINGS = ("nearest", "kahan", "stochastic")
# Smaller tensors are biases and norms: they are sensitive, and there is little to save.
_LEAST_FOR_8_BITS = 4096


class Precision(NamedTuple):
    state_dtype: torch.dtype | None = None
    master_weights: bool = False
    rounding: str = "nearest"
    rounding_seed: int = 0

    @staticmethod
    def of(group: Group) -> "Precision":
        """Raises ValueError for an unknown value, or options that do not go together."""
        if group.keys().isdisjoint(Precision._fields):
            return PLAIN
        given = Precision(**{name: group[name] for name in Precision._fields if name in group})
        given._check_values()
        if given.master_weights and given.rounding != "nearest":
            raise ValueError(
                f"master_weights=True does not go with rounding={given.rounding!r}: "
                "a master already keeps what rounding loses"
            )
        if given.has_own_format and group.get("differentiable"):
            name, value = next(iter(given.as_options().items()))
            raise ValueError(f"{name}={value!r} does not go with differentiable=True")
        return given

    def _check_values(self) -> None:
        for name, known, expected in (
            (
                "state_dtype",
                any(self.state_dtype is dtype for dtype in _STATE_DTYPES),
                "None or torch.float32, torch.bfloat16 or torch.uint8",
            ),
            ("master_weights", type(self.master_weights) is bool, "True or False"),
            ("rounding", self.rounding in _ROUNDINGS, "'nearest', 'kahan' or 'stochastic'"),
            ("rounding_seed", type(self.rounding_seed) is int, "an int"),
        ):
            if not known:
                raise ValueError(f"{name}: expected {expected}, given {getattr(self, name)!r}")

    def as_options(self) -> Group:
        """Those that are on. A distributed checkpoint must have every key of a group."""
        return {name: v for name, v in self._asdict().items() if v != getattr(PLAIN, name)}

    @property
    def has_own_format(self) -> bool:
        """Whether state is kept or rounded in a way that torch.optim could not go on with."""
        narrow = self.state_dtype not in (None, torch.float32)
        return narrow or self.master_weights or self.rounding != "nearest"

    def applies_to(self, param: Tensor) -> bool:
        return param.dtype in HALVES or param.dtype is torch.float32

    def dtype_of_state(self, param: Tensor) -> torch.dtype:
        if not self.applies_to(param):
            return param.dtype
        if self.state_dtype is torch.uint8 and param.numel() < _LEAST_FOR_8_BITS:
            return torch.float32
        if self.state_dtype is not None:
            return self.state_dtype
        if self.master_weights:
            return torch.float32
        # Second moments do not fit the range of float16.
        return torch.bfloat16 if param.dtype in HALVES and self.has_own_format else param.dtype


PLAIN = Precision()
