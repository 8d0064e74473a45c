"""Finds the plain tensors inside the subclasses that are known to hold ordinary data."""

import sys
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter


def unwrap(row: list[Any]) -> list[Any] | str:
    """Takes a parameter, its gradient, state and step count. Returns plain ones, or why not."""
    param = row[0]
    if type(param) in (Parameter, Tensor):
        return row
    # Nobody has a DTensor unless its slow module is loaded.
    distributed = sys.modules.get("torch.distributed.tensor")
    if distributed is not None and isinstance(param, distributed.DTensor):
        return _local_shards(row)
    return [param.detach(), *row[1:]] if _only_adds_attributes(type(param)) else row


def _only_adds_attributes(subclass: Any) -> bool:
    return (
        subclass.__torch_function__ is Parameter.__torch_function__
        and subclass.__torch_dispatch__ is Tensor.__torch_dispatch__
    )


def _local_shards(row: list[Any]) -> list[Any] | str:
    *sharded, count = row
    param = row[0]
    if any(placement.is_partial() for placement in param.placements):
        return "the parameter is a partial sum"
    for position, tensor in enumerate(sharded[1:]):
        if tensor is not None and not _placed_alike(tensor, param):
            return f"the {'state' if position else 'gradient'} is placed unlike the parameter"
    with torch.no_grad():
        return [*(None if tensor is None else tensor.to_local() for tensor in sharded), count]


def _placed_alike(tensor: Any, param: Any) -> bool:
    return bool(
        getattr(tensor, "placements", None) == param.placements
        and tensor.device_mesh == param.device_mesh
        and tensor.shape == param.shape
    )
