"""Finds the plain tensors inside the subclasses that are known to hold ordinary data."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from opsnn.optim._recipe import NUMBER_KEYS
from opsnn.optim._shards import is_dtensor
from opsnn.optim._stored import OFFSETS


def unwrap(row: list[Any], keys: tuple[str | None, ...], takes_shards: bool) -> list[Any] | str:
    """Takes a parameter, its gradient and its state of each key. Returns plain ones, or why not."""
    param = row[0]
    if type(param) in (Parameter, Tensor):
        return row
    if is_dtensor(param):
        return _local_shards(row, keys) if takes_shards else "the parameter is a DTensor"
    return [param.detach(), *row[1:]] if _only_adds_attributes(type(param)) else row


def _only_adds_attributes(subclass: Any) -> bool:
    return (
        subclass.__torch_function__ is Parameter.__torch_function__
        and subclass.__torch_dispatch__ is Tensor.__torch_dispatch__
    )


def _local_shards(row: list[Any], keys: tuple[str | None, ...]) -> list[Any] | str:
    param, gradient, *state = row
    if any(placement.is_partial() for placement in param.placements):
        return "the parameter is a partial sum"
    if not _placed_alike(gradient, param):
        return "the gradient is placed unlike the parameter"
    for key, tensor in zip(keys, state, strict=True):
        elementwise = tensor is not None and key not in NUMBER_KEYS and key != OFFSETS
        if elementwise and not _placed_alike(tensor, param):
            return "the state is placed unlike the parameter"
    with torch.no_grad():
        return [tensor.to_local() if is_dtensor(tensor) else tensor for tensor in row]


def _placed_alike(tensor: Any, param: Any) -> bool:
    return bool(
        getattr(tensor, "placements", None) == param.placements
        and tensor.device_mesh == param.device_mesh
        and tensor.shape == param.shape
    )
