"""The sides of the comparison, the ways in which each can run, and the processes that run them."""

import concurrent.futures
import dataclasses
import multiprocessing
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")

THREADS = int(os.environ.get("OPSNN_NUM_THREADS") or len(os.sched_getaffinity(0)))
TEXT = " ".join((Path(__file__).parents[2] / "LICENSE").read_text().split())
PROMPT = 256
GENERATED = 32

# The least share of equal top tokens, and the most mean KL divergence from the CPU back end. With
# quantised weights, that quantises the activations too.
LIMITS = {"f16": (0.98, 0.001), "q8_0": (0.93, 0.02), "q4_0": (0.93, 0.02)}


@dataclasses.dataclass(frozen=True)
class Mode:
    cann: bool
    flash: bool = True
    graphs: bool = True  # On opsnn only.
    mapped: bool = True  # This and the next, on the CPU back end only.
    repack: bool = True


@dataclasses.dataclass(frozen=True)
class Side:
    name: str
    cann: bool
    quantizes: bool = False

    def modes(self) -> list[Mode]:
        if self.cann:
            ways = [Mode(True, graphs=graphs) for graphs in (True, False)]
        else:
            ways = [Mode(False), Mode(False, mapped=False), Mode(False, mapped=False, repack=False)]
        return [dataclasses.replace(way, flash=flash) for way in ways for flash in (True, False)]


PEER = Side("CPU back end", cann=False)
OURS = Side("opsnn", cann=True)
OURS_IN_INTEGERS = Side("opsnn, integers", cann=True, quantizes=True)


def our_sides(kind: str) -> list[Side]:
    return [OURS] if kind == "f16" else [OURS, OURS_IN_INTEGERS]


class Worker(concurrent.futures.ProcessPoolExecutor):
    """A side's own process: both libraries read their environment once."""

    def __init__(self, side: Side, **variables: str) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))
        saved = dict(os.environ)
        os.environ.update(
            OPSNN_QUANTIZE_ACTIVATIONS=str(int(side.quantizes)),
            GGML_CANN_PREFILL_USE_GRAPH="on",  # Where graphs are on at all.
            # opsnn asks for huge pages by itself, and this gets them for the CPU back end too.
            GLIBC_TUNABLES="glibc.malloc.hugetlb=1",
        )
        os.environ.update(variables)
        try:
            self.run(os.getpid)
        finally:
            os.environ.clear()
            os.environ.update(saved)

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        return self.submit(function, *arguments).result()


def apart(side: Side, function: Callable[..., T], *arguments: Any, **variables: str) -> T:
    with Worker(side, **variables) as worker:
        return worker.run(function, *arguments)


def log_softmax(logits: NDArray[np.float32]) -> NDArray[np.float64]:
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def divergence(theirs: NDArray[np.float32], ours: NDArray[np.float32]) -> float:
    """The mean KL divergence between two sets of logits."""
    expected = log_softmax(theirs)
    return float(np.mean(np.sum(np.exp(expected) * (expected - log_softmax(ours)), -1)))
