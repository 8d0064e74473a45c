"""Copies, gathers, scatters and generated values.

ATen's own operators that cast, permute or slice allocate, so there the peer is a copy from a view.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from opsnn import ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import FP32, benchmark, race, randn, traffic


def _in_place(ours: Any, theirs: Any, like: Tensor, *reads: Tensor, **fields: Any) -> Race:
    """Each side is a function of a tensor of its own, which it overwrites."""
    mine, other = torch.zeros_like(like), torch.zeros_like(like)
    limit = traffic(reads, [mine]) if reads else []
    return Race(lambda: ours(mine) or mine, {"torch": lambda: theirs(other)}, limit, **fields)


def _tokens(count: int, rows: int) -> Tensor:
    return torch.randint(rows, (count,), generator=torch.Generator().manual_seed(0))


def _cast(shape: Any, dtype: torch.dtype) -> Race:
    x, to = randn(shape, dtype), torch.bfloat16 if dtype == torch.float32 else torch.float32
    return race("Cast", x, to, peer=lambda out: out.copy_(x))


def _copy(shape: Any, dtype: torch.dtype) -> Race:
    x = randn(shape, dtype)
    return _in_place(lambda out: ops.InplaceCopy(out, x), lambda out: out.copy_(x), x, x)


def _foreach_copy(shape: Any, dtype: torch.dtype) -> Race:
    src, ours, theirs = ([randn(shape[1:], dtype) for _ in range(shape[0])] for _ in range(3))
    copy: Any = torch._foreach_copy_
    peers = {"torch": lambda: (copy(theirs, src), theirs)[1]}
    return Race(lambda: ops.ForeachCopy(src, ours) or ours, peers)


for _name, _prepare in ("Cast", _cast), ("InplaceCopy", _copy):
    benchmark(_name, 1, [(1, 4096), (512, 768), (1021, 1031)], _prepare)
    benchmark(_name, 1, [(8192, 4096)], _prepare, limit_target=0.9)
benchmark("ForeachCopy", 1, {"lora": (192, 6144)}, _foreach_copy)


def _permute(case: Any, dtype: torch.dtype) -> Race:
    view = (x := randn(case[0], dtype)).permute(case[1])
    return race("Permute", x, case[1], peer=lambda out: out.copy_(view))


def _join(name: str, case: Any, dtype: torch.dtype) -> Race:
    return race(name, [randn(case[1], dtype) for _ in range(case[0])], case[2])


def _slice(case: Any, dtype: torch.dtype) -> Race:
    view = (x := randn((4096, 2304), dtype))[:, : case[0] : case[1]]
    return race("Slice", x, 1, 0, *case, peer=lambda out: out.copy_(view), reads=[])


_PERMUTATIONS = {
    "transpose 4096x4096": ((4096, 4096), [1, 0]),
    "transpose 1021x1031": ((1021, 1031), [1, 0]),
    "heads 8x512x12x64": ((8, 512, 12, 64), [0, 2, 1, 3]),
    "to NHWC 32x64x56x56": ((32, 64, 56, 56), [0, 2, 3, 1]),
    "to NCHW 32x224x224x3": ((32, 224, 224, 3), [0, 3, 1, 2]),
}
_CATS = {"halves 49152x32": (2, (49152, 32), 1), "channels 16x64x56x56": (2, (16, 64, 56, 56), 1)}
_STACKS = {"first 512x768": (2, (512, 768), 0), "last 512x768": (2, (512, 768), 2)}
_REPEATS = {
    "heads 8x1024x128": ((8, 1024, 128), 4, 0, 32),
    "pairs 4096x64": ((4096, 64), 2, 1, 128),
}
_PADS = {"8x64x56x56": ((8, 64, 56, 56), [1] * 4), "32x512x7x7": ((32, 512, 7, 7), [1] * 4)}
_cat = functools.partial(_join, "Cat")
benchmark("Permute", 1, _PERMUTATIONS, _permute)
benchmark("Cat", 1, _CATS, _cat)
benchmark("Cat", 1, {"4 of 2048x4096": (4, (2048, 4096), 0)}, _cat, limit_target=0.9)
benchmark("Stack", 1, _STACKS, functools.partial(_join, "Stack"))
benchmark("Slice", 1, {"third of 4096x2304": (768, 1), "even of 4096x2304": (2304, 2)}, _slice)
benchmark("RepeatInterleaveIntWithDim", 1, _REPEATS)
benchmark("Repeat", 1, {"512x768, 2x3 times": ((512, 768), [2, 3])})
benchmark("Roll", 1, {"1024x3072": ((1024, 3072), [100], [1])})
benchmark("ConstantPadNd", 1, _PADS)
benchmark("ReflectionPad1d", 1, {"8x80x3000": ((8, 80, 3000), [200, 200])})
benchmark("Triu", 1, {"1024x1024": ((1024, 1024), 1), "96x128x128": ((96, 128, 128), 1)})


def _embedding(name: str, case: Any, dtype: torch.dtype) -> Race:
    table, indices = randn(case[1:], dtype), _tokens(*case[:2])
    arguments = (table, indices) if name == "Embedding" else (table, 0, indices)
    select = functools.partial(torch.index_select, table, 0, indices)
    return race(name, *arguments, peer=lambda out: select(out=out), reads=[table[: case[0]]])


def _embedding_backward(case: Any, dtype: torch.dtype) -> Race:
    count, rows, width = case
    return race("EmbeddingDenseBackward", randn((count, width), dtype), _tokens(count, rows), rows)


def _index_copy(count: int, dtype: torch.dtype) -> Race:
    src, index = randn((count, 1024), dtype), torch.arange(100, 100 + count)
    return _in_place(
        lambda cache: ops.InplaceIndexCopy(cache, 0, index, src),
        lambda cache: cache.index_copy_(0, index, src),
        torch.empty(4096, 1024, dtype=dtype),
    )


def _subscripts(case: Any, dtype: torch.dtype) -> tuple[Tensor, list[Tensor]]:
    shape, axes, count = case
    return randn(shape, dtype), [_tokens(count, size) - size // 2 for size in shape[:axes]]


def _index(case: Any, dtype: torch.dtype) -> Race:
    return race("Index", *_subscripts(case, dtype), reads=[])


def _index_put(accumulate: bool, case: Any, dtype: torch.dtype) -> Race:
    x, indices = _subscripts(case, dtype)
    return race("IndexPutImpl", x, indices, x[tuple(indices)], accumulate, reads=[])


def _by_element(name: str, dim: int | None, dtype: torch.dtype) -> Race:
    x, index = randn((1024, 1024), dtype), _tokens(1 << 20, 1024).view(1024, 1024)
    if dim is None:
        index = _tokens(1024, 1024)[:, None].expand(1024, 1024)
    source = [] if name == "Gather" else [randn(x.shape, dtype)]
    return race(name, x, dim or 0, index, *source, reads=[])


_LOOKUPS = [(1, 50257, 768), (1024, 50257, 768), (65536, 100000, 16), (32768, 50257, 768)]
for _case in _LOOKUPS:
    _cases, _near = {"{} of {}x{}".format(*_case): _case}, 0.9 if _case == _LOOKUPS[-1] else None
    benchmark(
        "Embedding", 1, _cases, functools.partial(_embedding, "Embedding"), limit_target=_near
    )
benchmark("IndexSelect", 1, _LOOKUPS[1:2], functools.partial(_embedding, "IndexSelect"))
_SUMS = {"4096 into 50257x768": (4096, 50257, 768), "8192 into 1024x768": (8192, 1024, 768)}
benchmark("EmbeddingDenseBackward", 1, _SUMS, _embedding_backward)
benchmark("InplaceIndexCopy", 1, {"1 into 4096x1024": 1, "512 into 4096x1024": 512}, _index_copy)
_SUBSCRIPTS = {
    "1024 rows of 8192x768": ((8192, 768), 1, 1024),
    "512 rows of 8x512x768": ((8, 512, 768), 2, 512),
    "65536 elements of 1024x1024": ((1024, 1024), 2, 65536),
}
benchmark("Index", 1, _SUBSCRIPTS, _index)
benchmark("IndexPutImpl", 1, _SUBSCRIPTS, functools.partial(_index_put, False))
benchmark("IndexPutImpl adding", 1, _SUBSCRIPTS, functools.partial(_index_put, True), FP32)
benchmark("InplaceIndexFillTensor", 1, {"half of 1024x1024": ((1024, 1024), 0, [*range(512)], 1)})
_AXES: dict[str, Any] = {"rows of 1024x1024": 1, "columns of 1024x1024": 0}
benchmark("Gather", 1, _AXES, functools.partial(_by_element, "Gather"))
_AXES |= {"whole rows of 1024x1024": None}
benchmark("ScatterAdd", 1, _AXES, functools.partial(_by_element, "ScatterAdd"))


def _arange(shape: Any, dtype: torch.dtype) -> Race:
    into, peer = {"out": torch.empty(shape, dtype=dtype)}, lambda out: torch.arange(*shape, out=out)
    return race("Arange", 0, shape[0], 1, into=into, peer=peer)


def _random(ours: Any, theirs: Any, shape: Any, dtype: torch.dtype) -> Race:
    return _in_place(ours, theirs, torch.empty(shape, dtype=dtype), tolerance=None)


def _dropout(shape: Any, dtype: torch.dtype) -> Race:
    x = randn(shape, dtype)
    return Race(
        lambda: ops.DropoutDoMask(x, ops.DropoutGenMask(shape, 0.1), 0.1),
        {"torch": lambda: torch.dropout(x, 0.1, True)},
        tolerance=None,
    )


def _keep_mask(shape: Any, dtype: torch.dtype) -> Race:
    seed, mask = torch.tensor([1]), torch.empty(shape, dtype=dtype)
    return Race(
        lambda: ops.KeepMask(seed, shape, 0.1, mask=mask),
        {"torch": lambda: mask.bernoulli_(0.9)},
        tolerance=None,
    )


benchmark("Arange", 1, [(1 << 20,)], _arange)
for _name, _peer in ("InplaceUniform", Tensor.uniform_), ("InplaceNormal", Tensor.normal_):
    benchmark(_name, 1, [(768, 3072)], functools.partial(_random, getattr(ops, _name), _peer))
benchmark("DropoutDoMask", 1, {"with its mask 4096x768": (4096, 768)}, _dropout)
benchmark("KeepMask", 1, [(4096, 768)], _keep_mask, [torch.bool])
