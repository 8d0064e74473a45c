"""New state, first touched by the threads that will update it.

A page of memory lands on the node of the thread that first writes it. Torch would share each tensor
among all its threads, but a step shares out a whole list as one sequence.
"""

import collections

import torch
from torch import Tensor

from opsnn import _native, _runtime


class Blanks:
    """Hands out tensors that are zero once `clear` has been called."""

    def __init__(self) -> None:
        self._by_key: dict[str, list[Tensor]] = collections.defaultdict(list)

    def like(self, param: Tensor, key: str, dtype: torch.dtype) -> Tensor:
        self._by_key[key].append(torch.empty_like(param, dtype=dtype))
        return self._by_key[key][-1]

    def clear(self, reader: _native.TorchReader) -> None:
        for tensors in self._by_key.values():
            try:
                if _runtime.describe()["switches"]["huge_pages"]:
                    _native.advise_huge_pages(reader, tensors)
                declined = _native.clear(reader, tensors)
            except ValueError:  # If the step is refused too, it will say why.
                declined = list(range(len(tensors)))
            for position in declined:
                tensors[position].zero_()
