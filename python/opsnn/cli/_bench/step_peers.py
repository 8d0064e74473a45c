"""What an optimizer's step is timed against. Importing this needs torch."""

import contextlib
import dataclasses
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from opsnn import optim
from opsnn.cli._bench.cases import Work
from opsnn.cli._bench.steps import Step, weights_and_gradients

_MODES = {"fused": {"fused": True}, "foreach": {"foreach": True}, "loop": {"foreach": False}}
# Small enough for a gradient that has just been widened to be still in the cache.
_DEEPSPEED_PIECE = 1 << 20


def parameters(case: Step) -> list[Any]:
    """With gradients, in torch's own memory: NumPy asks for huge pages, and torch does not."""
    made = []
    for pair in weights_and_gradients(case):
        weight, gradient = (
            torch.from_numpy(a).to(getattr(torch, case.dtype), copy=True) for a in pair
        )
        made.append(torch.nn.Parameter(weight))
        made[-1].grad = gradient
    return made


def reference_class(case: Step) -> Any:
    """Torch's, or where it has none, the same in torch's operations."""
    return getattr(optim, case.optimizer)._torch_class


def modes(kind: Any) -> Iterator[tuple[str, dict[str, bool]]]:
    """Those in which this version of torch runs an optimizer on a CPU, the most promising first."""
    for mode, options in _MODES.items():
        weight = torch.ones(1)
        weight.grad = torch.ones(1)
        try:
            kind([weight], **options).step()
        except (TypeError, RuntimeError):
            continue
        yield mode, options


def _masters(weights: list[Any]) -> list[Any]:
    masters = [torch.nn.Parameter(weight.detach().float()) for weight in weights]
    for master in masters:
        master.grad = torch.zeros_like(master)
    return masters


def _clip_and_step(case: Step, foreach: bool) -> Work:
    weights = parameters(case)
    optimizer = torch.optim.AdamW(weights, fused=True)

    def step() -> None:
        torch.nn.utils.clip_grad_norm_(weights, case.options["max_grad_norm"], foreach=foreach)
        optimizer.step()

    return step


def _cast_step_and_copy(case: Step) -> Work:
    weights = parameters(case)
    masters = _masters(weights)
    optimizer = torch.optim.AdamW(masters, fused=True)

    @torch.no_grad()
    def step() -> None:
        torch._foreach_copy_([m.grad for m in masters], [w.grad for w in weights])
        optimizer.step()
        torch._foreach_copy_(weights, masters)

    return step


def _deepspeed(case: Step) -> Work | None:
    """CPUAdam writes the bfloat16 weight itself, but needs the gradient in float32."""
    weights = parameters(case)
    masters = _masters(weights)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            kind = importlib.import_module("deepspeed.ops.adam").DeepSpeedCPUAdam
            optimizer = kind(masters, weight_decay=0.01)
        if not optimizer.copy_supported():
            return None
    except (ImportError, RuntimeError, AttributeError) as error:
        print(f"DeepSpeed's CPUAdam is left out: {error}", file=sys.stderr)
        return None
    weight_of = dict(zip(masters, weights, strict=True))

    def before_piece(master: Any, start: int, count: int) -> Tensor:
        piece, weight = slice(start, start + count), weight_of[master]
        master.grad.view(-1)[piece].copy_(weight.grad.view(-1)[piece])
        destination: Tensor = weight.data.view(-1)[piece]
        return destination

    return lambda: optimizer.step(bf16_copy=(_DEEPSPEED_PIECE, before_piece, lambda *_: None))


def peers(case: Step) -> Iterator[tuple[str, Work]]:
    """One at a time, since each takes much memory."""
    wide = dataclasses.replace(case, dtype="float32")
    if case.peer == "clip":
        yield "clip foreach, fused", _clip_and_step(case, foreach=True)
        yield "clip loop, fused", _clip_and_step(case, foreach=False)
    elif case.peer == "offload":
        yield "cast, fused, copy", _cast_step_and_copy(case)
        if importlib.util.find_spec("deepspeed") and (step := _deepspeed(case)):
            yield "DeepSpeed CPUAdam", step
    elif case.peer == "fp32":
        yield "fused, fp32", torch.optim.AdamW(parameters(wide), fused=True).step
    elif case.peer == "opsnn fp32":
        yield "opsnn, fp32 state", optim.AdamW(parameters(wide)).step
    elif hasattr(torch.optim, case.optimizer):
        for mode, options in modes(kind := reference_class(case)):
            yield mode, kind(parameters(case), **case.options, **options).step
    else:
        yield "torch operations", reference_class(case)(parameters(case), **case.options).step
