"""The options of a group that say how its weights and state are stored."""

from typing import NamedTuple

import torch
from torch import Tensor

from opsnn.optim._recipe import Group

# A group that has state of our own says under this key which format its checkpoints are in.
FORMAT_KEY = "opsnn_format"
FORMAT = 2

HALVES = (torch.float16, torch.bfloat16)
# By the names that they have in a checkpoint.
STATE_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "uint8": torch.uint8}
STATE_DTYPE_NAMES = {dtype: name for name, dtype in STATE_DTYPES.items()}
_ROUNDINGS = (None, "nearest", "kahan", "stochastic")


class Precision(NamedTuple):
    state_dtype: torch.dtype | None = None
    master_weights: bool = False
    rounding: str | None = None
    rounding_seed: int = 0

    @staticmethod
    def of(group: Group) -> "Precision":
        """Raises ValueError for an unknown value, or options that do not go together."""
        if group.keys().isdisjoint(Precision._fields):
            return DEFAULT
        given = Precision(**{name: group[name] for name in Precision._fields if name in group})
        given._check_values()
        if given.master_weights and given.rounding not in (None, "nearest"):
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
                any(self.state_dtype is dtype for dtype in (None, *STATE_DTYPES.values())),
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
        return {name: v for name, v in self._asdict().items() if v != getattr(DEFAULT, name)}

    @property
    def has_own_format(self) -> bool:
        """Whether the options add keys to the group and its state that torch.optim lacks."""
        narrow = self.state_dtype not in (None, torch.float32)
        return narrow or self.master_weights or self.rounding in ("kahan", "stochastic")

    @property
    def sets_state(self) -> bool:
        """Whether the options concern float32 parameters too."""
        return self.state_dtype is not None or self.has_own_format

    @property
    def weight_rounding(self) -> str:
        return "nearest" if self.master_weights else self.rounding or "stochastic"

    @property
    def rounds_state_at_random(self) -> bool:
        return self.rounding != "nearest" or self.has_own_format


DEFAULT = Precision()


def computes_in_float32(param: Tensor) -> bool:
    """Only such parameters have a choice of how they and their state are stored."""
    narrow = param.dtype in HALVES or param.dtype is torch.float32
    return narrow and param.layout is torch.strided
