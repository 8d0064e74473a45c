"""The operators' limits in docs/c-api.md: taken, and refused one past, on views with no memory."""

import numpy as np
import pytest

from opsnn import _definitions, _native, ops
from opsnn.ops import _function


def vast(*shape):
    return np.broadcast_to(np.float32(1), shape)


def attention(features):
    q = vast(1, 1, features)
    return q, [q], [q]


def window(name, *before):
    """Of the attribute of a convolution that follows these."""
    x, w = vast(1, 1, 4), vast(1, 1, 1)
    return "Convolution", lambda n: [x, w, None, *before, n], 2**31 - 1, f"{name}: expected"


# The operator, its arguments for a size, the largest size, and the refusal of the next.
LIMITS = {
    "rank": ("Abs", lambda n: [vast(*[1] * n)], 8, "x: expected a rank of at most 8"),
    "bytes": ("Abs", lambda n: [vast(n)], 2**56, "x: expected"),
    "list": ("GradNorm", lambda n: [[vast(2**56)] * n], 4, "expected at most .* elements"),
    "stride": window("stride"),
    "padding": window("padding", 1),
    "dilation": window("dilation", 1, 0),
    "groups": (
        "Convolution",
        lambda n: [vast(1, n, 1), vast(n, 1, 1), None, 1, 0, 1, False, 0, n],
        2**31 - 1,
        "groups: expected",
    ),
    "window": (
        "AvgPool2d",
        lambda n: [vast(1, 1, 1, 2**32), [1, n]],
        2**31 - 1,
        "kernel: expected",
    ),
    "pixels": (
        "MaxPool2dWithIndices",
        lambda n: [vast(1, 1, 1, n), 1],
        2**31,
        r"x: expected at most 2\^31 pixels",
    ),
    "features": ("FusedInferAttentionScoreV2", attention, 2**16, "q: expected at most 65536"),
    "positions": ("Attention", lambda n: [vast(1, 1, n, 1)] * 3, 2**32, "query: expected at most"),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_limit(limit):
    name, arguments, largest, refusal = LIMITS[limit]
    op = _definitions.find(name)
    values = {param.name: _function.default_of(param) for param in op.params}
    values.update(zip(values, arguments(largest), strict=False))
    assert _native.infer(op, values)
    with pytest.raises(ValueError, match=f"{name}: .*{refusal}"):
        getattr(ops, name)(*arguments(largest + 1))


def test_a_result_past_the_limit_is_refused_before_it_is_allocated():
    with pytest.raises(ValueError, match=r"Add: .*expected"):
        ops.Add(vast(2**40, 1), vast(2**40))
    with pytest.raises(ValueError, match=r"Arange: .*expected"):
        ops.Arange(0, 2**59)
