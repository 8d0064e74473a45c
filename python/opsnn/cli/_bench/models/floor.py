"""The least time that a step could take: its products' arithmetic, or reading their weights."""

import math
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from opsnn import _native, _runtime
from opsnn.cli._bench import memory
from opsnn.cli._bench.models.task import Task


def _flops(operator: str, args: Any, kwargs: Any, output: Any) -> float:
    """The direct count. It is 0 for what is no product."""

    def convolution(x: Any, weight: Any, y: Any, transposed: bool) -> int:
        return 2 * int((x if transposed else y).numel() * weight[0].numel())

    def attention(query: Any, key: Any, causal_at: int) -> float:
        is_causal = args[causal_at] if len(args) > causal_at else kwargs.get("is_causal")
        return 4 * int(query.numel() * key.shape[-2]) * (0.5 if is_causal else 1)

    match operator:
        case "mm" | "bmm":
            return 2 * int(output.numel() * args[0].shape[-1])
        case "addmm" | "baddbmm":
            return 2 * int(output.numel() * args[1].shape[-1])
        case "convolution":
            return convolution(args[0], args[1], output, args[6])
        case "convolution_backward":
            return convolution(args[1], args[2], args[0], args[7]) * int(sum(args[10][:2]))
        case "_scaled_dot_product_flash_attention_for_cpu":
            return attention(args[0], args[1], 4)
        case "_scaled_dot_product_flash_attention_for_cpu_backward":
            return 2 * attention(args[1], args[2], 7)
    return 0


class _Products(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.flops = 0.0
        self.operands: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **(kwargs or {}))
        if flops := _flops(func.overloadpacket.__name__, args, kwargs or {}, output):
            self.flops += flops
            self.operands |= {_address(arg) for arg in args if isinstance(arg, torch.Tensor)}
        return output


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class Floor:
    """Its loops take turns with the engines, since a shared machine's speed drifts."""

    def __init__(self, task: Task, dtype: torch.dtype) -> None:
        """`task` is in fp32, where counting is quick."""
        was_fast = torch.backends.mha.get_fastpath_enabled()
        torch.backends.mha.set_fastpath_enabled(False)  # It hides its products.
        with _Products() as products:
            task.run()
        torch.backends.mha.set_fastpath_enabled(was_fast)
        self.flops = products.flops
        # A table that is only looked up in is not read whole.
        weights = [p for p in task.model.parameters() if _address(p) in products.operands]
        self.weight_bytes = sum(weight.numel() for weight in weights) * dtype.itemsize
        self._reading = memory.bare_loop([[torch.ones(self.weight_bytes, dtype=torch.uint8)]], [])
        self._seconds = {"compute": math.inf, "memory": math.inf}

    def turn(self) -> None:
        computing = self.flops / _native.compute_limit(_runtime.describe()["threads"])
        reading = min(self._reading.seconds() for _ in range(3))
        for limit, seconds in (("compute", computing), ("memory", reading)):
            self._seconds[limit] = min(self._seconds[limit], seconds)

    def record(self) -> dict[str, Any]:
        limit = max(self._seconds, key=self._seconds.__getitem__)
        counts = {"flops": self.flops, "weight_bytes": self.weight_bytes}
        return {"seconds": self._seconds[limit], "limit": limit} | counts
