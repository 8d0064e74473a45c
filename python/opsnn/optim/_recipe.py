"""How a parameter group maps to an operator call."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

Group = dict[str, Any]
State = dict[str, Any]

# The state that is one number per parameter.
NUMBER_KEYS = frozenset({"step", "mu_product", "eta", "mu"})
# The state that is a mean over one axis of its parameter, and that axis.
FACTOR_AXES = {"row_var": -1, "col_var": -2}


class Recipe(NamedTuple):
    """The arguments of a Step operator, in its order, beyond the weights and the gradients."""

    operator: str
    # The state key of each list, ending with the step count. None for a list not in use.
    keys: tuple[str | None, ...]
    numbers: tuple[Any, ...]
    flags: tuple[Any, ...]
    # These go between the numbers and the flags.
    integers: tuple[Any, ...] = ()
    # Whether the operator lacks the options, and has a twin named V2 that takes them.
    has_twin: bool = True
    # SGD keeps no count in torch, and takes a missing buffer for the sign of a first step.
    torch_counts: bool = True
    # It needs norms over whole parameters, between two passes.
    layerwise: bool = False
    takes_shards: bool = True
    # Why the operator cannot do what the group asks for.
    obstacle: str | None = None
    # The options under which torch steps a float32 copy as it would a parameter of this dtype.
    for_wide_copy: Callable[[Group, torch.dtype], Group] = lambda group, dtype: group
