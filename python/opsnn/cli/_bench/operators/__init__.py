"""The cases of `opsnn bench ops`. Each module here holds one family's:

    from opsnn.cli._bench.operators import Race, benchmark, randn

    @benchmark("Softmax", target=1.2, shapes=[(4096, 1024), (1, 1 << 22)])
    def _softmax(shape: tuple[int, ...], dtype: torch.dtype) -> Race:
        x = randn(shape, dtype)
        ours, theirs = torch.empty_like(x), torch.empty_like(x)
        return Race(
            lambda: ops.Softmax(x, -1, out=ours),
            {"torch": lambda: torch.softmax(x, -1, out=theirs)},
            reads=[x],
            writes=[ours],
        )

The function is called for each shape and dtype. A shape is whatever it needs, and a dict of shapes
gives them labels. To be fair, both sides write into outputs of their own where the peer has a fast
`out=` form, and otherwise both allocate. Each side returns its results, which are compared after
the first call; one that works in place needs its own copy of the data, and returns that.
"""

import dataclasses
import functools
import importlib
import math
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

Work = Callable[[], Any]


@dataclasses.dataclass(frozen=True)
class Race:
    ours: Work
    peers: Mapping[str, Work]  # The fastest counts.
    # For the memory limit: dense tensors that must be read, and those that must be written. One
    # that is in both is updated in place.
    reads: Sequence[torch.Tensor] = ()
    writes: Sequence[torch.Tensor] = ()
    flops: float = 0  # For the fp32 compute limit. With both limits, the one that binds counts.
    # How far results may lie from a peer's, as a share of their largest magnitude. By default it
    # follows from the dtype. None for results that cannot be compared, such as random ones.
    tolerance: float | None = 0


@dataclasses.dataclass(frozen=True)
class Benchmark:
    family: str
    name: str
    label: str
    dtype: torch.dtype
    target: float
    limit_target: float | None
    group: str
    mean: bool
    prepare: Callable[[], Race]

    @property
    def title(self) -> str:
        return f"{self.name} {self.label} {str(self.dtype).removeprefix('torch.')}"


_Prepare = Callable[[Any, torch.dtype], Race]
_BENCHMARKS: list[Benchmark] = []


def benchmark(
    name: str,
    *,
    target: float,
    shapes: Sequence[Any] | Mapping[str, Any],
    dtypes: Sequence[torch.dtype] = (torch.float32, torch.bfloat16),
    limit_target: float | None = None,
    group: str | None = None,
    mean: bool = False,
) -> Callable[[_Prepare], _Prepare]:
    """`target` is a multiple of the peer's speed, and `limit_target` a share of the limit's.

    The summary has a line for each group, by default the name. With `mean`, the target is for the
    group's geometric mean and not for each case.
    """
    labelled = shapes if isinstance(shapes, Mapping) else {_label(s): s for s in shapes}

    def enter(prepare: _Prepare) -> _Prepare:
        family = prepare.__module__.rpartition(".")[2]
        _BENCHMARKS.extend(
            Benchmark(
                family,
                name,
                label,
                dtype,
                target,
                limit_target,
                group or name,
                mean,
                functools.partial(prepare, shape, dtype),
            )
            for dtype in dtypes
            for label, shape in labelled.items()
        )
        return prepare

    return enter


def randn(shape: Sequence[int], dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Like torch.randn, but quick on large shapes: the values repeat after about a million."""
    count = math.prod(shape)
    period = torch.randn(min(count, 1_000_003)).to(dtype)
    return period.repeat(-(-count // max(len(period), 1)))[:count].view(tuple(shape))


def all_benchmarks() -> list[Benchmark]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return _BENCHMARKS


def _label(shape: Any) -> str:
    is_plain = isinstance(shape, tuple | list) and all(type(n) is int for n in shape)
    return "x".join(map(str, shape)) if is_plain else str(shape)
