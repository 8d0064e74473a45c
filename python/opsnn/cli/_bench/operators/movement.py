"""Copies, gathers, scatters and generated values."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opsnn import ops
from opsnn.cli._bench.operators import Race, benchmark, randn

_LARGE = (8192, 4096)
_Into = Callable[[Tensor], Any]


def _race(ours: _Into, theirs: _Into, like: Tensor, *reads: Tensor, **options: Any) -> Race:
    """Each side writes into a dense tensor of its own. `reads` are given for a memory limit."""
    mine, other = (torch.zeros(like.shape, dtype=like.dtype) for _ in range(2))

    def side(write: _Into, out: Tensor) -> Callable[[], Tensor]:
        def work() -> Tensor:
            write(out)
            return out

        return work

    writes = [mine] if reads else []
    return Race(side(ours, mine), {"torch": side(theirs, other)}, reads, writes, **options)


def _tokens(count: int, rows: int) -> Tensor:
    return torch.randint(rows, (count,), generator=torch.Generator().manual_seed(0))


@benchmark("Cast", target=1, limit_target=0.9, shapes=[_LARGE])
@benchmark("Cast", target=1, shapes=[(1, 4096), (512, 768), (1021, 1031)])
def _cast(shape: Any, dtype: torch.dtype) -> Race:
    x = randn(shape, dtype)
    to = torch.bfloat16 if dtype == torch.float32 else torch.float32
    return _race(lambda out: ops.Cast(x, to, out=out), lambda out: out.copy_(x), x.to(to), x)


@benchmark("InplaceCopy", target=1, limit_target=0.9, shapes=[_LARGE])
@benchmark("InplaceCopy", target=1, shapes=[(1, 4096), (512, 768), (1021, 1031)])
def _copy(shape: Any, dtype: torch.dtype) -> Race:
    x = randn(shape, dtype)
    return _race(lambda out: ops.InplaceCopy(out, x), lambda out: out.copy_(x), x, x)


@benchmark("ForeachCopy", target=1, shapes={"lora": (192, 6144)})
def _foreach_copy(shape: Any, dtype: torch.dtype) -> Race:
    src, ours, theirs = ([randn(shape[1:], dtype) for _ in range(shape[0])] for _ in range(3))

    def copy(foreach: Callable[[], Any], dst: list[Tensor]) -> list[Tensor]:
        foreach()
        return dst

    return Race(
        lambda: copy(lambda: ops.ForeachCopy(src, ours), ours),
        {"torch": lambda: copy(lambda: torch._foreach_copy_(theirs, src), theirs)},
    )


@benchmark(
    "Permute",
    target=1,
    shapes={
        "transpose 4096x4096": ((4096, 4096), [1, 0]),
        "transpose 1021x1031": ((1021, 1031), [1, 0]),
        "heads 8x512x12x64": ((8, 512, 12, 64), [0, 2, 1, 3]),
        "to NHWC 32x64x56x56": ((32, 64, 56, 56), [0, 2, 3, 1]),
        "to NCHW 32x224x224x3": ((32, 224, 224, 3), [0, 3, 1, 2]),
    },
)
def _permute(shape: Any, dtype: torch.dtype) -> Race:
    x, dims = randn(shape[0], dtype), shape[1]
    view = x.permute(dims)
    return _race(lambda out: ops.Permute(x, dims, out=out), lambda out: out.copy_(view), view, x)


@benchmark("Cat", target=1, limit_target=0.9, shapes={"4 of 2048x4096": (4, (2048, 4096), 0)})
@benchmark(
    "Cat",
    target=1,
    shapes={
        "halves 49152x32": (2, (49152, 32), 1),
        "channels 16x64x56x56": (2, (16, 64, 56, 56), 1),
    },
)
def _cat(shape: Any, dtype: torch.dtype) -> Race:
    xs, dim = [randn(shape[1], dtype) for _ in range(shape[0])], shape[2]
    return _race(
        lambda out: ops.Cat(xs, dim, out=out),
        lambda out: torch.cat(xs, dim, out=out),
        torch.cat(xs, dim),
        *xs,
    )


@benchmark("Stack", target=1, shapes={"first 512x768": 0, "last 512x768": 2})
def _stack(dim: int, dtype: torch.dtype) -> Race:
    xs = [randn((512, 768), dtype) for _ in range(2)]
    return _race(
        lambda out: ops.Stack(xs, dim, out=out),
        lambda out: torch.stack(xs, dim, out=out),
        torch.stack(xs, dim),
    )


@benchmark(
    "Slice", target=1, shapes={"third of 4096x2304": (768, 1), "even of 4096x2304": (2304, 2)}
)
def _slice(shape: Any, dtype: torch.dtype) -> Race:
    x, (end, step) = randn((4096, 2304), dtype), shape
    view = x[:, :end:step]
    return _race(
        lambda out: ops.Slice(x, 1, 0, end, step, out=out), lambda out: out.copy_(view), view
    )


@benchmark(
    "RepeatInterleaveIntWithDim",
    target=1,
    shapes={"heads 8x1024x128": ((8, 1024, 128), 4, 0), "pairs 4096x64": ((4096, 64), 2, 1)},
)
def _repeat_interleave(shape: Any, dtype: torch.dtype) -> Race:
    x, repeats, dim = randn(shape[0], dtype), shape[1], shape[2]
    return Race(
        lambda: ops.RepeatInterleaveIntWithDim(x, repeats, dim, x.shape[dim] * repeats),
        {"torch": lambda: x.repeat_interleave(repeats, dim)},
    )


@benchmark("ConstantPadNd", target=1, shapes=[(8, 64, 56, 56), (32, 512, 7, 7)])
def _pad(shape: Any, dtype: torch.dtype) -> Race:
    x, pad = randn(shape, dtype), [1, 1, 1, 1]
    return Race(lambda: ops.ConstantPadNd(x, pad), {"torch": lambda: torch.constant_pad_nd(x, pad)})


@benchmark("Triu", target=1, shapes=[(1024, 1024), (96, 128, 128)])
def _triu(shape: Any, dtype: torch.dtype) -> Race:
    x = randn(shape, dtype)
    return _race(lambda out: ops.Triu(x, 1, out=out), lambda out: torch.triu(x, 1, out=out), x)


@benchmark(
    "Embedding", target=1, limit_target=0.9, shapes={"32768 of 50257x768": (32768, 50257, 768)}
)
@benchmark(
    "Embedding",
    target=1,
    shapes={
        "1 of 50257x768": (1, 50257, 768),
        "1024 of 50257x768": (1024, 50257, 768),
        "65536 of 100000x16": (65536, 100000, 16),
    },
)
def _embedding(shape: Any, dtype: torch.dtype) -> Race:
    table, indices = randn(shape[1:], dtype), _tokens(*shape[:2])
    return _race(
        lambda out: ops.Embedding(table, indices, out=out),
        lambda out: torch.index_select(table, 0, indices, out=out),
        table[indices],
        table[: shape[0]],
    )


@benchmark(
    "EmbeddingDenseBackward",
    target=1,
    shapes={"4096 into 50257x768": (4096, 50257, 768), "8192 into 1024x768": (8192, 1024, 768)},
)
def _embedding_backward(shape: Any, dtype: torch.dtype) -> Race:
    count, rows, width = shape
    dy, indices = randn((count, width), dtype), _tokens(count, rows)
    backward = torch.ops.aten.embedding_dense_backward
    return Race(
        lambda: ops.EmbeddingDenseBackward(dy, indices, rows),
        {"torch": lambda: backward(dy, indices, rows, -1, False)},
    )


@benchmark("InplaceIndexCopy", target=1, shapes={"1 into 4096x1024": 1, "512 into 4096x1024": 512})
def _index_copy(count: int, dtype: torch.dtype) -> Race:
    src, index = randn((count, 1024), dtype), torch.arange(100, 100 + count)
    return _race(
        lambda cache: ops.InplaceIndexCopy(cache, 0, index, src),
        lambda cache: cache.index_copy_(0, index, src),
        torch.empty(4096, 1024, dtype=dtype),
    )


_BY_ELEMENT = {"rows of 1024x1024": 1, "columns of 1024x1024": 0}


@benchmark("Gather", target=1, shapes=_BY_ELEMENT)
def _gather(dim: int, dtype: torch.dtype) -> Race:
    x, index = randn((1024, 1024), dtype), _tokens(1 << 20, 1024).view(1024, 1024)
    return _race(
        lambda out: ops.Gather(x, dim, index, out=out),
        lambda out: torch.gather(x, dim, index, out=out),
        x,
    )


@benchmark("ScatterAdd", target=1, shapes={**_BY_ELEMENT, "whole rows of 1024x1024": None})
def _scatter_add(dim: int | None, dtype: torch.dtype) -> Race:
    x, src = randn((1024, 1024), dtype), randn((1024, 1024), dtype)
    index = _tokens(1 << 20, 1024).view(1024, 1024)
    if dim is None:
        index = _tokens(1024, 1024)[:, None].expand(1024, 1024)
    return _race(
        lambda out: ops.ScatterAdd(x, dim or 0, index, src, out=out),
        lambda out: torch.scatter_add(x, dim or 0, index, src, out=out),
        x,
    )


@benchmark("Arange", target=1, shapes=[(1 << 20,)])
def _arange(shape: Any, dtype: torch.dtype) -> Race:
    return _race(
        lambda out: ops.Arange(0, shape[0], 1, out=out),
        lambda out: torch.arange(shape[0], out=out),
        torch.empty(shape, dtype=dtype),
    )


@benchmark("InplaceUniform", target=1, shapes=[(768, 3072)])
def _uniform(shape: Any, dtype: torch.dtype) -> Race:
    like = torch.empty(shape, dtype=dtype)
    return _race(ops.InplaceUniform, Tensor.uniform_, like, tolerance=None)


@benchmark("InplaceNormal", target=1, shapes=[(768, 3072)])
def _normal(shape: Any, dtype: torch.dtype) -> Race:
    return _race(ops.InplaceNormal, Tensor.normal_, torch.empty(shape, dtype=dtype), tolerance=None)


@benchmark("DropoutDoMask", target=1, shapes={"with its mask 4096x768": (4096, 768)})
def _dropout(shape: Any, dtype: torch.dtype) -> Race:
    x = randn(shape, dtype)
    return Race(
        lambda: ops.DropoutDoMask(x, ops.DropoutGenMask(shape, 0.1), 0.1),
        {"torch": lambda: torch.dropout(x, 0.1, True)},
        tolerance=None,
    )
