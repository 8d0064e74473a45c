"""Large calls give each of 64 threads an even share. This reads plans, and times nothing."""

import numpy as np
import pytest

from opsnn import _definitions, _native, _planning
from opsnn.ops import _function

THREADS = 64


def t(*shape, dtype="float32"):
    return np.empty(shape, dtype)


def indices(*shape):
    return t(*shape, dtype="int64")


def attention(queries):
    q, k = t(1, 32, queries, 128), t(1, 8, 8192, 128)
    return {"q": q, "k": [k], "v": [k], "heads": 32, "kvHeads": 8, "layout": "BNSD"}


IMAGES, TOKENS, WEIGHTS = t(32, 64, 56, 56), t(8192, 1024), [t(50257, 768), *[t(768, 768)] * 24]
HEADS = t(1, 8, 4096, 64)
CALLS = {
    "Add": (IMAGES, t(64, 1, 1)),
    "ForeachSqrt": (WEIGHTS,),
    "GradNorm": (WEIGHTS,),
    "Permute": (IMAGES, [0, 2, 3, 1]),
    "Cat": ([TOKENS, TOKENS], 1),
    "Embedding": (t(50257, 768), indices(8192)),
    "EmbeddingDenseBackward": (TOKENS, indices(8192), 50257),
    "ReduceSum all": (TOKENS,),
    "ReduceSum rows": (TOKENS, [1]),
    "ReduceSum columns": (TOKENS, [0]),
    "Topk": (TOKENS, 8),
    "Softmax": (TOKENS, 1),
    "Softmax of one row": (t(1 << 24), 0),
    "LayerNormBackward": (
        TOKENS,
        TOKENS,
        [1024],
        t(8192, 1),
        t(8192, 1),
        t(1024),
        t(1024),
        [True] * 3,
    ),
    "BatchNorm": (IMAGES, None, None, None, None, True),
    "CrossEntropyLoss": (t(1024, 50257), indices(1024)),
    "Mm": (t(4096, 4096), t(4096, 4096)),
    "Mm of one row": (t(1, 4096), t(11008, 4096).T),
    "BatchMatMul": (t(96, 512, 64), t(96, 64, 512)),
    "FusedInferAttentionScoreV2": attention(2048),
    "FusedInferAttentionScoreV2 of one query": attention(1),
    "AttentionBackward": (HEADS, HEADS, HEADS, HEADS, None, HEADS, t(1, 8, 4096)),
    "Convolution": (IMAGES, t(64, 64, 3, 3), None, 1, 1),
    "Convolution of one image": (t(1, 64, 224, 224), t(64, 64, 3, 3), None, 1, 1),
    "Convolution of a deep layer": (t(8, 512, 7, 7), t(512, 512, 3, 3), None, 1, 1),
    "Convolution of one small image": (t(1, 256, 14, 14), t(256, 256, 3, 3), None, 1, 1),
    "Convolution strided": (IMAGES, t(64, 64, 3, 3), None, 2, 1),
    "Convolution depthwise": (IMAGES, t(64, 1, 3, 3), None, 1, 1, 1, False, 0, 64),
    "ConvolutionBackward weights": {
        "dy": IMAGES,
        "x": IMAGES,
        "w": t(64, 64, 3, 3),
        "padding": 1,
        "mask": [False, True, False],
    },
    "ConvolutionBackward weights of a deep layer": {
        "dy": t(8, 256, 14, 14),
        "x": t(8, 256, 14, 14),
        "w": t(256, 256, 3, 3),
        "padding": 1,
        "mask": [False, True, False],
    },
    "MaxPool2dWithIndices": (IMAGES, 3, 2),
}


@pytest.fixture(autouse=True)
def many_threads():
    _native.set_num_threads(THREADS)
    yield
    _native.set_num_threads(0)


def shares_of(name, given):
    op = _definitions.find(name)
    values = {param.name: _function.default_of(param) for param in op.params}
    values.update(given if isinstance(given, dict) else zip(values, given, strict=False))
    return _planning.report(op, values)["cores"]


@pytest.mark.parametrize("title", CALLS)
def test_the_busiest_thread_has_little_more_than_its_share(title):
    units = [share["tiles"] for share in shares_of(title.split()[0], CALLS[title])]
    assert sum(units) / max(units) >= 0.75 * THREADS, units


def test_clearing_state_gives_each_thread_the_elements_that_it_will_update():
    params, grads, first, second = ([t(*each.shape) for each in WEIGHTS] for _ in range(4))
    step = params, grads, first, second, None, [t() for _ in WEIGHTS]
    assert shares_of("ForeachZeroInplace", [first]) == shares_of("AdamStep", step)
