"""The losses beyond cross entropy. Where ATen has no gradient's operator, autograd is the peer."""

import functools
from typing import Any

import torch
from torch import Tensor

from opsnn import ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import FP32, benchmark, race, randn

aten = torch.ops.aten

_REDUCTIONS = {"1024x1024 mean": 1, "1024x1024 none": 0}


def _operands(name: str, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    x, y = torch.randn(2, 1024, 1024)
    if name.startswith("Binary"):
        x, y = x.sigmoid(), (y > 0).float()
    elif name.startswith("KlDiv"):
        x, y = x.log_softmax(1), y.softmax(1)
    elif name.startswith("SoftMargin"):
        y = y.sign()
    return x.to(dtype), y.to(dtype)


def _of_elements(name: str, reduction: int, dtype: torch.dtype) -> Race:
    x, target = _operands(name, dtype)
    if not name.endswith("Backward"):
        # For a mean, some of ATen's out= forms would resize their result, with a warning.
        weight = [None] * name.startswith("Binary")
        return race(name, x, target, *weight, reduction, allocate=reduction != 0)
    dy = randn(() if reduction else x.shape, dtype)
    if not name.startswith(("L1", "KlDiv")):
        return race(name, dy, x, target, *[None] * name.startswith("Binary"), reduction)
    operands = [x.detach(), target.detach()]
    leaf = operands["Target" in name].requires_grad_()
    loss = (aten.l1_loss if name.startswith("L1") else aten.kl_div)(*operands, reduction)
    peers = {"autograd": lambda: torch.autograd.grad(loss, leaf, dy, retain_graph=True)[0]}
    return Race(functools.partial(getattr(ops, name), dy, x, target, reduction), peers)


for _loss in ("L1Loss", "SmoothL1Loss", "SoftMarginLoss", "BinaryCrossEntropy", "KlDiv"):
    for _name in (_loss, f"{_loss}Backward", *["KlDivTargetBackward"] * (_loss == "KlDiv")):
        benchmark(_name, 1, _REDUCTIONS, functools.partial(_of_elements, _name))


def _of_pixels(name: str, shape: Any, dtype: torch.dtype) -> Race:
    scores = randn(shape).log_softmax(1).to(dtype)
    target = torch.randint(shape[1], (shape[0], *shape[2:]))
    if name == "NLLLoss2d":
        return race(name, scores, target, reads=[], compared=1)
    dy, total = torch.ones((), dtype=dtype), torch.tensor(target.numel(), dtype=dtype)
    return race(name, dy, scores, target, None, 1, -100, total, reads=[])


def _of_many_labels(name: str, shape: Any, dtype: torch.dtype) -> Race:
    x, target = randn(shape, dtype), torch.rand(shape).argsort(1)
    target[:, 5:] = -1
    if name == "MultilabelMarginLoss":
        return race(name, x, target)
    return race(name, torch.ones(()), x, target, 1, ops.MultilabelMarginLoss(x, target)[1])


def _ctc(name: str, case: Any, dtype: torch.dtype) -> Race:
    (times, samples, classes), labels = case
    scores = randn(case[0], dtype).log_softmax(2)
    targets = torch.randint(1, classes, (samples, labels))
    given = scores, targets, [times] * samples, [labels] * samples
    if name == "CtcLoss":
        peer = functools.partial(aten._ctc_loss, *given)
        return Race(lambda: ops.CtcLoss(*given), {"torch": peer}, compared=1)
    arguments = torch.ones(samples), *given, *aten._ctc_loss(*given), 0
    peer = functools.partial(aten._ctc_loss_backward, *arguments)
    # Torch's float32 logarithms are as large as the loss, which costs it about three digits.
    return Race(lambda: ops.CtcLossBackward(*arguments), {"torch": peer}, tolerance=1e-2)


_SEQUENCES = {"characters": ((400, 16, 32), 80), "word pieces": ((128, 8, 1024), 30)}
for _suffix in ("", "Backward"):
    for _name, _cases, _prepare in [
        (f"NLLLoss2d{_suffix}", [(4, 21, 112, 112)], _of_pixels),
        (f"MultilabelMarginLoss{_suffix}", [(1024, 1000)], _of_many_labels),
        (f"CtcLoss{_suffix}", _SEQUENCES, _ctc),
    ]:
        benchmark(_name, 1, _cases, functools.partial(_prepare, _name), FP32)  # type: ignore[arg-type]
