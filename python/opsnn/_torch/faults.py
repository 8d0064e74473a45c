"""Gives a fault in data, such as an index out of range, the type of exception that eager gives."""

from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from opsnn._torch import fused
from opsnn._torch.sizes import Sizes


def as_in_eager(node: Node, sizes: Sizes, message: str) -> Exception:
    """The type depends on the operator, the axis and the dtype, so ATen is shown a like fault."""

    def number(traced: Any) -> Any:
        return sizes.resolve(sizes.of(traced))

    def out_of_range(source: Node) -> Any:
        traced = source.meta["val"]
        if not isinstance(traced, torch.Tensor):
            return number(traced)
        shape, strides = ([number(n) for n in each] for each in (traced.shape, traced.stride()))
        tensor = torch.empty_strided(shape, strides, dtype=traced.dtype, device="cpu")
        return tensor.fill_(2**31 - 1 if traced.dtype in (torch.int32, torch.int64) else 0)

    kind: type[Exception] = RuntimeError
    function: Any = node.target
    try:
        function(*map_arg(node.args, out_of_range), **map_arg(node.kwargs, out_of_range))
    except IndexError:
        kind = IndexError
    except torch.linalg.LinAlgError as error:  # type: ignore[attr-defined]
        kind = type(error)
    except RuntimeError:
        pass
    return kind(f"{str(node.target).removeprefix(fused.NAMESPACE + '.')}: {message}")
