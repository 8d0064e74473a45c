"""Arguments for the tests of opsnn.ops, and a float64 oracle."""

import ml_dtypes
import numpy as np
import torch

from opsnn import _definitions
from opsnn._check import references

ONE = "AdamApplyOneWithDecay"


def positive(shape=(3, 5), dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng(seed).uniform(0.25, 1, shape)).astype(dtype)


def to_float64(array):
    if isinstance(array, torch.Tensor):
        return array.detach().double().numpy()
    return np.asarray(array).astype(np.float64)


def valid_arguments(name, convert=lambda array: array, dtype="float32", shape=(3, 5)):
    """Something acceptable for each required parameter of any operator."""
    seeds = iter(range(1000))

    def tensor(param):
        if param.form == "elements":
            return convert(positive(shape, dtype, next(seeds)))
        is_share = not param.dtypes or "[0, 1" in (param.range or "")
        return convert(np.full((), 0.5 if is_share else 2, (*param.dtypes, dtype)[0]))

    arguments = {}
    inputs = _definitions.find(name).inputs
    for place, param in enumerate(inputs):
        if param.kind == "tensor_list":
            arguments[param.name] = [tensor(param), tensor(param)]
        elif param.kind == "tensor" and not param.optional:
            arguments[param.name] = tensor(param)
        elif param.is_tensor and any(p.kind == "tensor" and not p.optional for p in inputs[place:]):
            arguments[param.name] = None  # A schema can give it no default.
        elif not param.is_tensor and param.default is None:
            arguments[param.name] = 0.5
    return arguments


def adam_one(arguments):
    """AdamApplyOneWithDecay in float64."""
    op = _definitions.find(ONE)
    values = zip(op.inputs, map(to_float64, arguments.values()), strict=True)
    return tuple(references.reference_for(op)({p.name: x for p, x in values}).values())


def assert_close(results, expected, dtype="float32"):
    """Half a unit in the last place of `dtype`, beyond float32 arithmetic on values near 1."""
    for result, wanted in zip(results, expected, strict=True):
        assert tuple(result.shape) == wanted.shape
        rounding = float(ml_dtypes.finfo(dtype).eps) / 2
        np.testing.assert_allclose(to_float64(result), wanted, rtol=rounding, atol=1e-6)
