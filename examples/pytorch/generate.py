"""SmolLM2-135M continues a prompt: in eager PyTorch, with opsnn.enable(), and compiled by opsnn.

It prints the text and each speed, and fails if the logits are not eager's.

    pip install transformers
    python examples/pytorch/generate.py "The capital of France is"
"""

import argparse
import copy
import os
import time

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch
import transformers

import opsnn

NAME, TOKENS = "HuggingFaceTB/SmolLM2-135M", 32

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("prompt", nargs="?", default="The history of the printing press begins")
prompt = parser.parse_args().prompt
if not prompt:
    parser.error("the prompt is empty")

tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
options = {
    **tokenizer(prompt, return_tensors="pt"),
    "min_new_tokens": TOKENS,
    "max_new_tokens": TOKENS,
    "do_sample": False,
    "pad_token_id": tokenizer.eos_token_id,
    "output_logits": True,
    "return_dict_in_generate": True,
}

compiled_model = copy.deepcopy(model)
compiled_model.compile(backend="opsnn")


def eager():
    return model.generate(**options)


def enabled():
    with opsnn.enable():
        return model.generate(**options)


def compiled():
    # With a static cache every token's step has the same shapes, so one graph serves them all.
    return compiled_model.generate(**options, cache_implementation="static")


expected = eager()
print(tokenizer.decode(expected.sequences[0]), end="\n\n")

seconds = {eager: [], enabled: [], compiled: []}
for _ in range(3):  # The first call compiles.
    for way, times in seconds.items():
        start = time.perf_counter()
        output = way()
        times.append(time.perf_counter() - start)
        torch.testing.assert_close(output.logits, expected.logits, rtol=0, atol=2e-3)

for way, times in seconds.items():
    speedup = min(seconds[eager]) / min(times)
    print(f"{way.__name__:<9}{TOKENS / min(times):7.1f} tokens a second, {speedup:.2f}x")
print("The logits agree.")
