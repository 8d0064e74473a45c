"""Fine-tunes SmolLM2-135M on a text file with the Hugging Face Trainer, eager and then compiled.

It prints both loss curves and both speeds, and fails if the curves part.

    pip install transformers accelerate
    python examples/pytorch/train.py README.md
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch
import transformers

NAME, STEPS, LENGTH = "HuggingFaceTB/SmolLM2-135M", 6, 128

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("text", type=Path, help="the text to learn, in UTF-8")
path = parser.parse_args().text
try:
    text = path.read_text("utf-8-sig")
except (OSError, UnicodeDecodeError) as error:
    parser.error(f"cannot read {path}: {error}")

tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
tokens = torch.tensor(tokenizer(text, verbose=False).input_ids)
if len(tokens) < LENGTH:
    parser.error(f"{path} has {len(tokens)} tokens, and an example takes {LENGTH}")
examples = [{"input_ids": block, "labels": block} for block in tokens.unfold(0, LENGTH, LENGTH)]


class Stopwatch(transformers.TrainerCallback):
    best = float("inf")

    def on_step_begin(self, *args, **kwargs):
        self.start = time.perf_counter()

    def on_step_end(self, *args, **kwargs):
        self.best = min(self.best, time.perf_counter() - self.start)


def train(on_opsnn):
    """Returns the losses, and the seconds of the fastest iteration."""
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    if on_opsnn:
        # The Trainer's own torch_compile_backend takes only names from a fixed list.
        model.compile(backend="opsnn")
    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as scratch:
        settings = transformers.TrainingArguments(
            scratch,
            max_steps=STEPS,
            per_device_train_batch_size=1,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            use_cpu=True,
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(
            model, settings, train_dataset=examples, callbacks=[stopwatch]
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry], stopwatch.best


expected, eager_seconds = train(on_opsnn=False)
losses, seconds = train(on_opsnn=True)

print(f"{'Loss at step':<14}{'eager':>9}{'opsnn':>9}")
for step, (theirs, ours) in enumerate(zip(expected, losses, strict=True), 1):
    print(f"{step:<14}{theirs:9.4f}{ours:9.4f}")
print(f"{'Iteration, s':<14}{eager_seconds:9.2f}{seconds:9.2f}, {eager_seconds / seconds:.2f}x")
torch.testing.assert_close(losses, expected, rtol=1e-3, atol=0)
print("The loss curves agree.")
