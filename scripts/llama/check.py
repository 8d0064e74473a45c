"""Holds llama.cpp's CANN back end, running on opsnn, against its own CPU back end.

Run it in install.sh's environment. It exits with 1 if the two disagree, or if opsnn's trace does
not show that it did the work.
"""

import argparse
import collections
import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from modes import (
    GENERATED,
    LIMITS,
    OURS,
    PEER,
    PROMPT,
    TEXT,
    THREADS,
    Mode,
    apart,
    divergence,
    log_softmax,
    our_sides,
)
from numpy.typing import NDArray
from race import race

if TYPE_CHECKING:
    from session import Session

MODEL = "HuggingFaceTB/SmolLM2-135M"
OPENING = "A matrix is"
WINDOW = 512

Models = dict[str, Path]  # By the kind of weights.


def open_session(path: Path, mode: Mode, context: int = WINDOW) -> "Session":
    from session import Session  # It loads both libraries, so only workers do.

    return Session(path, mode, context)


def quantize(source: Path, kind: str, target: Path) -> None:
    import session

    session.quantize(source, kind, target)


def convert(work: Path, kind: str) -> Path:
    path = work / f"{Path(MODEL).name}-{kind}.gguf"
    if path.exists():
        return path
    draft = path.with_suffix(".part")
    if kind == "f16":
        import huggingface_hub

        files = ["*config.json", "model.safetensors", "tokenizer.json", "vocab.json", "merges.txt"]
        source = huggingface_hub.snapshot_download(MODEL, allow_patterns=files)
        converter = work / "source/vendor/llama.cpp/convert_hf_to_gguf.py"
        command = [sys.executable, converter, source, "--outtype", kind, "--outfile", draft]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            sys.exit(result.stderr)
    else:
        apart(PEER, quantize, convert(work, "f16"), kind, draft)
    return draft.rename(path)


def logits_of(path: Path, mode: Mode) -> tuple[NDArray[np.float32], int]:
    """With the number of layers. The last tokens are fed singly, which replays captured graphs."""
    model = open_session(path, mode)
    tokens = model.tokenize(TEXT)[:PROMPT]
    rows = [model.feed(tokens[:-GENERATED], every=True).copy()]
    rows += [model.feed([token]).copy() for token in tokens[-GENERATED:]]
    return np.concatenate(rows), model.layers


def count_runs(trace: Path) -> collections.Counter[str]:
    """How often the busiest thread ran each operator's kernel, in replayed graphs too."""
    events = json.loads(trace.read_text())
    events = events["traceEvents"] if isinstance(events, dict) else events
    by_thread = collections.defaultdict(collections.Counter)
    for event in events:
        if event.get("cat") == "kernel":
            by_thread[event["tid"]][event["name"]] += 1
    return max(by_thread.values(), key=collections.Counter.total, default=collections.Counter())


def continuation(path: Path) -> str:
    model = open_session(path, Mode(cann=True))
    return OPENING + model.detokenize(model.generate(model.tokenize(OPENING), GENERATED))


def agreement(models: Models, _rounds: int) -> bool:
    print(f"{PROMPT} tokens of {MODEL}, against llama.cpp's CPU back end:")
    print("weights  side             flash  same top token  mean KL  products  attentions")
    passed = True
    for kind, path in models.items():
        least, most = LIMITS[kind]
        trace = path.with_name("trace.json")
        for flash in (False, True):
            theirs, layers = apart(PEER, logits_of, path, Mode(False, flash))
            for side in our_sides(kind):
                ours, _ = apart(side, logits_of, path, Mode(True, flash), OPSNN_TRACE=str(trace))
                same = np.mean(ours.argmax(-1) == theirs.argmax(-1))
                error = divergence(theirs, ours)
                runs = count_runs(trace)
                products = runs["Mm" if kind == "f16" else "WeightQuantBatchMatmulV2"]
                attentions = runs["FusedInferAttentionScoreV2" if flash else "Softmax"]
                passes = layers * (1 + GENERATED)
                good = same >= least and error < most and min(products // 7, attentions) >= passes
                passed &= good
                print(
                    f"{kind:<8} {side.name:<16} {'on' if flash else 'off':<6} {same:>14.1%} "
                    f"{error:>8.1e} {products:>9} {attentions:>11}  {'ok' if good else 'FAILED'}",
                    flush=True,
                )
    print(f"On opsnn it writes: {apart(OURS, continuation, next(iter(models.values())))!r}")
    return passed


def perplexity_of(path: Path, mode: Mode) -> tuple[float, int]:
    """With the number of tokens that it scores: all but the first of each window."""
    model = open_session(path, mode)
    tokens, scores = model.tokenize(TEXT), []
    for start in range(0, len(tokens), WINDOW):
        window = tokens[start : start + WINDOW]
        model.restart()
        logits = model.feed(window, every=True)
        scores += [log_softmax(row)[token] for row, token in zip(logits, window[1:], strict=False)]
    return math.exp(-np.mean(scores)), len(scores)


def perplexity(models: Models, _rounds: int) -> bool:
    print(f"Perplexity on LICENSE, with single spaces, in windows of {WINDOW} tokens:")
    for kind, path in models.items():
        for side in [PEER, *our_sides(kind)]:
            value, count = apart(side, perplexity_of, path, Mode(side.cann))
            print(f"{kind:<8} {side.name:<16} {value:8.4f} over {count} tokens", flush=True)
    return True


def speed(models: Models, rounds: int) -> bool:
    print(f"Tokens a second on {THREADS} threads, each side in its best mode, best of {rounds}:")
    print(f"weights  side             {f'prompt of {PROMPT}':<33} generation of {GENERATED}")
    results = [race(path, kind, rounds) for kind, path in models.items()]
    return all(results)


def resident_megabytes(path: Path) -> list[float]:
    """After 200 generated tokens and after 2,000. The client clears its cache at the start."""
    model = open_session(path, Mode(cann=True, graphs=False), context=2048)
    tokens, sizes = model.tokenize(OPENING), []
    for count in (200, 1800):
        tokens = model.generate(tokens, count)[-1:]
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        sizes.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
    return sizes


def memory(models: Models, _rounds: int) -> bool:
    kind, path = list(models.items())[-1]
    # On huge pages the heap would grow in steps of 2 MB.
    early, late = apart(our_sides(kind)[-1], resident_megabytes, path, GLIBC_TUNABLES="")
    print(f"Resident memory, {kind}: {early:.1f} MB after 200 tokens, {late:.1f} MB after 2,000")
    return True


def main() -> bool:
    parts = {part.__name__: part for part in (agreement, perplexity, speed, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="install.sh's folder")
    parser.add_argument("toolkit", type=Path, help="the root of any install of opsnn")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--weights", nargs="+", choices=LIMITS, default=list(LIMITS))
    parser.add_argument("--rounds", type=int, default=6, help="of timing")
    arguments = parser.parse_args()

    libraries = arguments.work.resolve() / "build/bin"
    folders = [libraries, arguments.toolkit.resolve() / "lib", os.environ.get("LD_LIBRARY_PATH")]
    os.environ["LD_LIBRARY_PATH"] = ":".join(str(folder) for folder in folders if folder)
    os.environ["LLAMA_CPP_LIB_PATH"] = str(libraries)
    # A Python from conda would put another OpenMP in place of the one that llama.cpp was built for.
    linked = subprocess.check_output(["ldd", libraries / "libggml-cpu.so"], text=True)
    os.environ["LD_PRELOAD"] = " ".join(re.findall(r"=> (\S*/libg?omp\S*)", linked))
    models = {kind: convert(arguments.work, kind) for kind in arguments.weights}
    passed = True
    for name in arguments.parts:
        passed &= parts[name](models, arguments.rounds)
        print()
    return passed


if __name__ == "__main__":
    sys.exit(not main())
