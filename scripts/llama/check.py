"""Holds llama.cpp's CANN back end, running on opsnn, against its own CPU back end.

Usage: check.py WORK_DIR TOOLKIT_ROOT [agreement] [speed] [memory], in install.sh's environment.
It exits with 1 if the two disagree, or if opsnn's trace does not show that it did the work.
"""

import collections
import concurrent.futures
import json
import math
import multiprocessing
import os
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from session import Session

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = (Path(__file__).parents[2] / "LICENSE").read_text()
QUESTION = "<|im_start|>user\nWhat is a matrix?<|im_end|>\n<|im_start|>assistant\n"
THREADS = int(os.environ.get("OPSNN_NUM_THREADS") or len(os.sched_getaffinity(0)))

TOKENS = 256
ONE_BY_ONE = 32  # The last few are fed as in generation, which replays captured graphs.
# The least share of equal top tokens, and the most mean KL divergence. For Q8_0 the CPU back end
# quantises the activations too.
LIMITS = {"f16": (0.98, 0.001), "q8_0": (0.93, 0.02)}


def convert(work: Path, kind: str) -> Path:
    path = work / f"model-{kind}.gguf"
    if not path.exists():
        import huggingface_hub

        files = ["*config.json", "model.safetensors", "tokenizer.json", "vocab.json", "merges.txt"]
        source = huggingface_hub.snapshot_download(MODEL, allow_patterns=files)
        converter = work / "source/vendor/llama.cpp/convert_hf_to_gguf.py"
        draft = path.with_suffix(".part")
        command = [sys.executable, converter, source, "--outtype", kind, "--outfile", draft]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            sys.exit(result.stderr)
        draft.rename(path)
    return path


def apart(function: Callable[..., Any], *arguments: Any, **variables: str) -> Any:
    """In a process of its own: both libraries read their environment once."""
    saved = dict(os.environ)
    os.environ.update(variables)
    try:
        with concurrent.futures.ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn")
        ) as pool:
            return pool.submit(function, *arguments).result()
    finally:
        os.environ.clear()
        os.environ.update(saved)


def open_session(path: Path, cann: bool, flash: bool, context: int = 512) -> "Session":
    import session

    session.start()
    return session.Session(path, cann=cann, flash=flash, threads=THREADS, context=context)


def prompt_of(model: "Session") -> list[int]:
    return model.tokenize(" ".join(TEXT.split()))[:TOKENS]


def log_probabilities(model: "Session") -> NDArray[np.float64]:
    tokens = prompt_of(model)
    rows = [model.feed(tokens[:-ONE_BY_ONE], every=True).astype(np.float64)]
    rows += [model.feed([token]).astype(np.float64) for token in tokens[-ONE_BY_ONE:]]
    logits = np.concatenate(rows)
    logits -= logits.max(-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def compare(path: Path, flash: bool) -> tuple[float, float, int]:
    theirs = log_probabilities(open_session(path, False, flash))
    model = open_session(path, True, flash)
    ours = log_probabilities(model)
    same = np.mean(ours.argmax(-1) == theirs.argmax(-1))
    return same, np.mean(np.sum(np.exp(theirs) * (theirs - ours), -1)), model.layers


def count_runs(trace: Path) -> collections.Counter[str]:
    """How often the main thread ran each operator's kernel, in replayed graphs too."""
    events = json.loads(trace.read_text())
    events = events["traceEvents"] if isinstance(events, dict) else events
    kernels = [event for event in events if event.get("cat") == "kernel"]
    main = min((event["tid"] for event in kernels), default=0)
    return collections.Counter(event["name"] for event in kernels if event["tid"] == main)


def answer(path: Path) -> str:
    model = open_session(path, True, True)
    return model.detokenize(model.generate(model.tokenize(QUESTION), 48))


def agreement(work: Path) -> bool:
    print(f"{TOKENS} tokens of {MODEL}, on opsnn and on llama.cpp's CPU back end:")
    print("weights  flash  same top token  mean KL  products  attentions")
    passed = True
    for kind, (least, most) in LIMITS.items():
        for flash in (False, True):
            trace = work / "trace.json"
            same, divergence, layers = apart(
                compare, convert(work, kind), flash, OPSNN_TRACE=str(trace)
            )
            runs = count_runs(trace)
            products = runs["Mm" if kind == "f16" else "WeightQuantBatchMatmulV2"]
            attentions = runs["FusedInferAttentionScoreV2" if flash else "Softmax"]
            passes = layers * (1 + ONE_BY_ONE)
            good = (
                same >= least
                and divergence < most
                and products >= 7 * passes
                and attentions >= passes
            )
            passed &= good
            print(
                f"{kind:<8} {'on' if flash else 'off':<6} {same:>14.1%} {divergence:>8.1e} "
                f"{products:>9} {attentions:>11}  {'ok' if good else 'FAILED'}",
                flush=True,
            )
    print(
        f"\nAsked what a matrix is, on opsnn it writes: {apart(answer, convert(work, 'f16'))!r}\n"
    )
    return passed


def best_rates(path: Path) -> NDArray[np.float64]:
    """Tokens a second: a row for opsnn and one for the CPU back end, a column for the prompt and
    one for generation. Each is the better of flash attention on and off."""
    sides = [[open_session(path, cann, flash) for flash in (False, True)] for cann in (True, False)]
    prompt = prompt_of(sides[0][0])
    best = np.full((2, 2), math.inf)
    for _ in range(3):
        for side, models in enumerate(sides):
            for model in models:
                model.restart()
                start = time.perf_counter()
                model.feed(prompt)
                middle = time.perf_counter()
                model.generate(prompt[-1:], ONE_BY_ONE)
                best[side] = np.minimum(best[side], [middle - start, time.perf_counter() - middle])
    return [TOKENS, ONE_BY_ONE] / best


def speed(work: Path) -> bool:
    print(f"Tokens a second on {THREADS} threads, opsnn / CPU back end, each in its best mode:")
    print("weights  prompt              generation")
    for kind in LIMITS:
        path = convert(work, kind)
        runs = [apart(best_rates, path, GGML_CANN_ACL_GRAPH=graphs) for graphs in ("off", "on")]
        ours, theirs = np.maximum(*runs)
        cells = [f"{a:4.0f} / {b:4.0f} {a / b:5.2f}x" for a, b in zip(ours, theirs, strict=True)]
        print(f"{kind:<8}", "  ".join(cells), flush=True)
    return True


def resident_megabytes(path: Path) -> list[float]:
    """After 200 generated tokens and after 2,000. The client clears its cache at the start."""
    model = open_session(path, True, True, context=2048)
    tokens, sizes = model.tokenize(QUESTION), []
    for count in (200, 1800):
        tokens = model.generate(tokens, count)[-1:]
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        sizes.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
    return sizes


def memory(work: Path) -> bool:
    early, late = apart(resident_megabytes, convert(work, "q8_0"), GGML_CANN_ACL_GRAPH="off")
    print(
        f"\nResident memory: {early:.1f} MB after 200 generated tokens, {late:.1f} MB after 2,000"
    )
    return True


if __name__ == "__main__":
    # llama-cpp-python installs its CANN back end in a folder that it does not search.
    folders = [f"{sysconfig.get_path('platlib')}/lib", f"{sys.argv[2]}/lib64"]
    os.environ["LD_LIBRARY_PATH"] = ":".join(
        [*folders, os.environ.get("LD_LIBRARY_PATH", "")]
    ).rstrip(":")
    parts = {part.__name__: part for part in (agreement, speed, memory)}
    results = [parts[name](Path(sys.argv[1])) for name in sys.argv[3:] or parts]
    sys.exit(not all(results))
