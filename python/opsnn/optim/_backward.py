"""Hooks that step each parameter as soon as backward has finished its gradient."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from opsnn.optim._recipe import Group
from opsnn.optim._shards import is_dtensor

Place = tuple[int, int]  # The number of a group, and an index in it.
StepOne = Callable[[Tensor, Place], None]

# By parameter. The newest optimizer takes over: a scheduler may keep an older one alive.
_HOOKS = WeakIdKeyDictionary()


def find(groups: list[Group], param: Tensor, likely: Place) -> Place | None:
    """The groups may have been edited since the parameter was hooked."""
    with contextlib.suppress(IndexError):
        if groups[likely[0]]["params"][likely[1]] is param:
            return likely
    return next((place for place, each in _places(groups) if each is param), None)


def _places(groups: list[Group]) -> Iterator[tuple[Place, Tensor]]:
    for number, group in enumerate(groups):
        for index, param in enumerate(group["params"]):
            yield (number, index), param


class BackwardHooks:
    """They do not keep the optimizer alive, and go when it does."""

    def __init__(self, step_one: StepOne) -> None:
        self._step_one = weakref.WeakMethod(step_one)
        self._handles = WeakIdKeyDictionary()
        weakref.finalize(self, _remove, self._handles)

    def cover(self, groups: list[Group]) -> None:
        """Hooks the parameters that require a gradient and have no hook yet."""
        places = {
            place: param
            for place, param in _places(groups)
            if param.requires_grad and param not in self._handles
        }
        if _has_other_ranks() and not all(map(is_dtensor, places.values())):
            raise ValueError(
                "step_in_backward=True does not go with DistributedDataParallel, which averages "
                "gradients after the hooks have run: with several ranks, every parameter must "
                "be a DTensor, as under FSDP2"
            )
        for place, param in places.items():
            hook = functools.partial(_on_gradient, self._step_one, place)
            if param in _HOOKS:
                _HOOKS[param].remove()
            _HOOKS[param] = self._handles[param] = param.register_post_accumulate_grad_hook(hook)


def _has_other_ranks() -> bool:
    distributed = torch.distributed
    return (
        distributed.is_available()
        and distributed.is_initialized()
        and distributed.get_world_size() > 1
    )


def _on_gradient(step_one: "weakref.ref[StepOne]", place: Place, param: Tensor) -> None:
    if (alive := step_one()) is not None:
        alive(param, place)


def _remove(handles: WeakIdKeyDictionary) -> None:
    for handle in handles.values():
        handle.remove()
