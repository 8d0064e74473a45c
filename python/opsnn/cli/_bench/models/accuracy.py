"""Holds an engine's outputs and gradients against eager PyTorch in fp32."""

import math

import torch
from torch import nn

from opsnn.cli._bench.models.task import GRADIENT, Results, Task

_FP32_OUTPUTS, _FP32_GRADIENTS = 2e-4, 1e-3
# A value within rounding of a kink may fall on either side, which moves all gradients behind it.
_KINKS = (nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.Hardswish, nn.Hardsigmoid, nn.MaxPool2d)
_FP32_GRADIENTS_BEHIND_KINKS = 3e-2
_TIMES_EAGERS_ERROR = 2
# Some gradients, such as that of the keys' bias, are zero but for rounding.
_LEAST_SHARE_OF_ALL_GRADIENTS = 1e-2


class WrongResult(Exception):
    pass


class Judge:
    """An error is the norm of a tensor's difference from the reference, over the reference's."""

    def __init__(self, task: Task, dtype: torch.dtype, eagers: Results) -> None:
        """`eagers` is what eager PyTorch gives for the task, which has this dtype."""
        is_fp32 = dtype == torch.float32
        self._expected = eagers if is_fp32 else task.copy(torch.float32).run()
        self._dtypes = {name: tensor.dtype for name, tensor in eagers.items()}
        self._scales = _scales(self._expected)
        if is_fp32:
            has_kinks = any(isinstance(module, _KINKS) for module in task.model.modules())
            gradients = _FP32_GRADIENTS_BEHIND_KINKS if has_kinks else _FP32_GRADIENTS
            self._allowed = {n: gradients if GRADIENT in n else _FP32_OUTPUTS for n in eagers}
        else:
            # By luck, eager's error in a loss can be far less than a rounding.
            rounding, errors = torch.finfo(dtype).eps, self._errors(eagers)
            self._allowed = {n: _TIMES_EAGERS_ERROR * errors[n] + rounding for n in eagers}

    def check(self, results: Results) -> float:
        """Returns the largest error."""
        for name, expected in self._expected.items():
            if name not in results:
                raise WrongResult(f"{name} is missing")
            form, wanted = results[name], (self._dtypes[name], list(expected.shape))
            if (form.dtype, list(form.shape)) != wanted:
                raise WrongResult(f"{name} is {form.dtype} {list(form.shape)}, not %s %s" % wanted)
        errors = self._errors(results)
        for name, error in errors.items():
            if not error <= self._allowed[name]:
                allowed = f"{self._allowed[name]:.2g} is allowed"
                raise WrongResult(f"{name} is off by {error:.2g} of its norm, where {allowed}")
        return max(errors.values())

    def _errors(self, results: Results) -> dict[str, float]:
        return {
            name: _norm(results[name].float() - expected) / self._scales[name]
            for name, expected in self._expected.items()
        }


def _norm(tensor: torch.Tensor) -> float:
    return float(torch.linalg.vector_norm(tensor.double()))


def _scales(expected: Results) -> dict[str, float]:
    norms = {name: _norm(tensor) or math.ulp(0) for name, tensor in expected.items()}
    if gradients := [name for name in expected if GRADIENT in name]:
        elements = sum(expected[name].numel() for name in gradients)
        typical = math.hypot(*(norms[name] for name in gradients)) / math.sqrt(elements)
        for name in gradients:
            least = _LEAST_SHARE_OF_ALL_GRADIENTS * typical * math.sqrt(expected[name].numel())
            norms[name] = max(norms[name], least)
    return norms
