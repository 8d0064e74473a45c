"""Fine-tunes a language model on a text file with the Hugging Face Trainer, twice.

The runs differ only in where the optimizer's class comes from: torch.optim or opsnn.optim. It
prints both loss curves and the time saved, and fails if the curves part.

    pip install transformers accelerate
    python examples/pytorch/finetune.py README.md
"""

import argparse
import codecs
import math
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch
import transformers

import opsnn.optim

OPTIONS: dict[str, dict[str, Any]] = {
    "AdamW": {"lr": 5e-5},
    "RMSprop": {"lr": 1e-6, "momentum": 0.9, "centered": True},
    "Adadelta": {"lr": 0.05},
}
LOSS_TOLERANCE = 1e-3


class Recorder(transformers.TrainerCallback):
    """Notes the loss and the times of each iteration."""

    def __init__(self) -> None:
        self.losses: list[float] = []
        self.step_seconds: list[float] = []
        self.iteration_seconds: list[float] = []

    def on_step_begin(self, *args: Any, **kwargs: Any) -> None:
        self._iteration_start = time.perf_counter()

    def on_pre_optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        self._step_start = time.perf_counter()

    def on_optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        self.step_seconds.append(time.perf_counter() - self._step_start)

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        self.iteration_seconds.append(time.perf_counter() - self._iteration_start)

    def on_log(self, *args: Any, **kwargs: Any) -> None:
        if "loss" in kwargs["logs"]:
            self.losses.append(kwargs["logs"]["loss"])


def read_examples(path: Path, model_name: str, length: int) -> list[dict[str, torch.Tensor]]:
    data = path.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: byte {error.start} is not text; save it as UTF-8") from error
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_name)
    tokens = torch.tensor(tokenizer(text, verbose=False)["input_ids"])
    if len(tokens) < length:
        raise ValueError(f"{path}: has {len(tokens)} tokens, fewer than --length {length}")
    return [{"input_ids": block, "labels": block} for block in tokens.unfold(0, length, length)]


def train(
    arguments: argparse.Namespace,
    examples: list[dict[str, torch.Tensor]],
    optimizer: tuple[type[torch.optim.Optimizer], dict[str, Any]],
) -> Recorder:
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    recorder = Recorder()
    with tempfile.TemporaryDirectory() as scratch:
        settings = transformers.TrainingArguments(
            scratch,
            max_steps=arguments.steps,
            per_device_train_batch_size=1,
            weight_decay=0.01,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            use_cpu=True,
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(
            model,
            settings,
            train_dataset=examples,
            callbacks=[recorder],
            optimizer_cls_and_kwargs=optimizer,  # How a Trainer is told to use opsnn.
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    last_step = getattr(trainer.optimizer.optimizer, "last_step", None)
    if last_step and last_step.fallbacks:
        sys.exit(f"The step was left to torch: {last_step.fallbacks[0].reason}")
    return recorder


def report(theirs: Recorder, ours: Recorder) -> None:
    print(f"{'Loss at step':<16}{'torch.optim':>13}{'opsnn.optim':>13}")
    for step, (expected, loss) in enumerate(zip(theirs.losses, ours.losses, strict=True), 1):
        print(f"{step:<16}{expected:13.5f}{loss:13.5f}")
    print(f"\n{'Median ms':<16}{'torch.optim':>13}{'opsnn.optim':>13}{'saved':>9}")
    for title, *times in [
        ("step()", theirs.step_seconds, ours.step_seconds),
        ("iteration", theirs.iteration_seconds, ours.iteration_seconds),
    ]:
        before, after = (1e3 * statistics.median(seconds) for seconds in times)
        print(f"{title:<16}{before:13.1f}{after:13.1f}{before - after:9.1f}")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", type=Path, help="the text to learn")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--optimizer", choices=OPTIONS, default="AdamW")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--length", type=int, default=128, help="tokens in an example")
    arguments = parser.parse_args(argv)
    if arguments.steps < 1 or arguments.length < 2:
        parser.error("--steps must be at least 1, and --length at least 2")
    transformers.logging.disable_progress_bar()
    try:
        examples = read_examples(arguments.text, arguments.model, arguments.length)
    except (OSError, ValueError) as error:
        sys.exit(str(error))

    name, options = arguments.optimizer, OPTIONS[arguments.optimizer]
    # Fused AdamW is the Trainer's default. The other two have no fused mode.
    fused = {"fused": True} if name == "AdamW" else {}
    print("Training with torch.optim", file=sys.stderr)
    theirs = train(arguments, examples, (getattr(torch.optim, name), options | fused))
    print("Training with opsnn.optim", file=sys.stderr)
    ours = train(arguments, examples, (getattr(opsnn.optim, name), dict(options)))

    report(theirs, ours)
    for expected, loss in zip(theirs.losses, ours.losses, strict=True):
        if not math.isclose(loss, expected, rel_tol=LOSS_TOLERANCE):
            sys.exit(f"The loss curves part: {loss} against torch's {expected}.")
    print(f"\nThe loss curves agree within {LOSS_TOLERANCE:.1%}.")


if __name__ == "__main__":
    main()
