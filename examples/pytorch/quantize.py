"""SmolLM2-135M in float32, int8 and int4: its size, its perplexity and its speed when compiled.

It fails if quantising costs more perplexity than it should.

    pip install transformers
    python examples/pytorch/quantize.py
"""

import copy
import functools
import math
import os
import statistics
import time
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch
import transformers

import opsnn

NAME, PROMPT = "HuggingFaceTB/SmolLM2-135M", "The history of the printing press begins"
TOKENS, WINDOW = 64, 512
# For int4, what llama.cpp's Q4_0 gives on the same text, over its float16.
MOST_PERPLEXITY = {"float32": 1, "int8": 1.01, "int4": 1.337}

tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
models = {"float32": transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)}
for kind in ("int8", "int4"):
    models[kind] = copy.deepcopy(models["float32"])
    print(opsnn.quantize(models[kind], kind))


@torch.no_grad()
def perplexity(model):
    text = " ".join((Path(__file__).parents[2] / "LICENSE").read_text().split())
    windows = tokenizer(text, return_tensors="pt").input_ids.split(WINDOW, dim=1)
    windows = [window for window in windows if window.numel() > 1]
    counts = [window.numel() - 1 for window in windows]
    losses = [model(window, labels=window, use_cache=False).loss.item() for window in windows]
    return math.exp(sum(n * loss for n, loss in zip(counts, losses, strict=True)) / sum(counts))


def megabytes(model):
    return sum(each.nbytes for each in (*model.parameters(), *model.buffers())) / 1e6


def generate(model):
    return model.generate(
        **tokenizer(PROMPT, return_tensors="pt"),
        max_new_tokens=TOKENS,
        do_sample=False,
        eos_token_id=None,  # So that every model writes as many tokens.
        pad_token_id=tokenizer.eos_token_id,
        cache_implementation="static",
    )[0]


def timed(forward, times):
    @functools.wraps(forward)  # `generate` reads its signature.
    def call(**arguments):
        start = time.perf_counter()
        output = forward(**arguments)
        times.append(time.perf_counter() - start)
        return output

    return call


perplexities = {kind: perplexity(model) for kind, model in models.items()}
runs, steps = {kind: [] for kind in models}, {kind: [] for kind in models}
for kind, model in models.items():
    compiled = torch.compile(model.forward, backend="opsnn", dynamic=False)
    model.forward = timed(compiled, steps[kind])
    print(f"\n{kind}: {tokenizer.decode(generate(model))}")

for _ in range(5):
    for kind, model in models.items():
        start = time.perf_counter()
        generate(model)
        runs[kind].append((time.perf_counter() - start, statistics.median(steps[kind][-TOKENS:])))

print(f"\n{'':<8}{'MB':>5}{'Perplexity':>20}{'Tokens a second':>18}{'Forward, ms':>16}")
float_run, float_step = min(runs["float32"])
for kind, model in models.items():
    rise, (run, step) = perplexities[kind] / perplexities["float32"], min(runs[kind])
    print(
        f"{kind:<8}{megabytes(model):5.0f}{perplexities[kind]:12.3f} {rise - 1:+7.1%}"
        f"{TOKENS / run:12.1f} {float_run / run:4.2f}x{step * 1e3:10.2f} {float_step / step:4.2f}x"
    )
    assert rise <= MOST_PERPLEXITY[kind], f"{kind} loses too much"
