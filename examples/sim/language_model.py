"""A forward pass of SmolLM2-135M on 128 tokens, compiled by opsnn and run on the simulator.

It writes a report on every operator, and fails if the logits are not eager's.

    pip install transformers
    python examples/sim/language_model.py report.html
"""

import argparse
import os
import time

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("report", nargs="?", default="report.html")
parser.add_argument("--device", default="sim", help="such as sim:cores=8 (default: sim)")
arguments = parser.parse_args()

# Any program can be given these two from outside instead.
os.environ["OPSNN_DEVICE"] = arguments.device
os.environ["OPSNN_REPORT"] = arguments.report
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch  # noqa: E402
import transformers  # noqa: E402

NAME, TOKENS = "HuggingFaceTB/SmolLM2-135M", 128

tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
text = "The printing press made books cheap, and so it changed who could read them. " * TOKENS
tokens = tokenizer(text, return_tensors="pt", truncation=True, max_length=TOKENS).input_ids

with torch.no_grad():
    expected = model(tokens, use_cache=False).logits
    start = time.perf_counter()
    logits = torch.compile(model, backend="opsnn")(tokens, use_cache=False).logits
    print(f"Compiling and simulating took {time.perf_counter() - start:.1f} s on this machine.")

torch.testing.assert_close(logits, expected, rtol=0, atol=2e-3)
print(f"The logits agree with eager PyTorch's. The modelled times are in {arguments.report}.")
