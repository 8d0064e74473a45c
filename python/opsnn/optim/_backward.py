"""Hooks that step each parameter as soon as backward has finished its gradient."""

import functools
import weakref
from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from opsnn.optim._recipe import Group
from opsnn.optim._shards import is_dtensor

# Takes the number of a group, and an index in it.
StepOne = Callable[[int, int], None]


class BackwardHooks:
    """They do not keep the optimizer alive, and go when it does."""

    def __init__(self, step_one: StepOne) -> None:
        self._step_one = weakref.WeakMethod(step_one)
        self._handles: dict[tuple[int, int], RemovableHandle] = {}
        weakref.finalize(self, _remove, self._handles)

    def cover(self, groups: list[Group]) -> None:
        """Hooks the parameters that require a gradient and have no hook yet."""
        places = {
            (number, index): param
            for number, group in enumerate(groups)
            for index, param in enumerate(group["params"])
            if param.requires_grad and (number, index) not in self._handles
        }
        if _has_other_ranks() and not all(map(is_dtensor, places.values())):
            raise ValueError(
                "step_in_backward=True does not go with DistributedDataParallel, which averages "
                "gradients after the hooks have run: with several ranks, every parameter must "
                "be a DTensor, as under FSDP2"
            )
        for place, param in places.items():
            hook = functools.partial(_on_gradient, self._step_one, place)
            self._handles[place] = param.register_post_accumulate_grad_hook(hook)


def _has_other_ranks() -> bool:
    distributed = torch.distributed
    return (
        distributed.is_available()
        and distributed.is_initialized()
        and distributed.get_world_size() > 1
    )


def _on_gradient(step_one: "weakref.ref[StepOne]", place: tuple[int, int], _: Tensor) -> None:
    if (alive := step_one()) is not None:
        alive(*place)


def _remove(handles: dict[tuple[int, int], RemovableHandle]) -> None:
    for handle in handles.values():
        handle.remove()
