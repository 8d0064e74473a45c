"""How a parameter group maps to an operator call."""

from typing import Any, NamedTuple

import torch

Group = dict[str, Any]
State = dict[str, Any]


class Recipe(NamedTuple):
    """The arguments of a Step operator, in its order, beyond the weights and the gradients."""

    operator: str
    # The state key of each list, ending with the step count. None for a list not in use.
    keys: tuple[str | None, ...]
    numbers: tuple[Any, ...]
    flags: tuple[Any, ...]


def widened_dtype(group: Group, param: torch.Tensor) -> torch.dtype | None:
    """The dtype of a parameter's state, if `state_dtype` makes it differ from the parameter's."""
    return group.get("state_dtype") if param.dtype in (torch.float16, torch.bfloat16) else None


def check_state_dtype(dtype: object) -> None:
    if dtype is not None and dtype is not torch.float32:
        raise ValueError(f"state_dtype: expected None or torch.float32, given {dtype!r}")
