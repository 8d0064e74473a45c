"""A torch storage can be shrunk under its tensor, which goes on reporting its full size."""

import torch
from torch import Tensor


def needed_bytes(tensor: Tensor) -> int:
    """The size of the smallest storage that holds a strided tensor."""
    count = tensor.numel()
    if count == 0:
        return 0
    if not tensor.is_contiguous():
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        count = 1 + sum((n - 1) * step for n, step in steps)
    return (int(tensor.storage_offset()) + count) * tensor.element_size()


def is_freed(tensor: object) -> bool:
    """Whether this is a CPU tensor that lacks all or part of its memory. Torch may crash on one."""
    return (
        isinstance(tensor, Tensor)
        and type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and not tensor.is_nested
        and not tensor._is_zerotensor()
        and tensor.untyped_storage().nbytes() < needed_bytes(tensor)
    )
