"""Fine-tunes a language model in each way of storing weights and state.

    pip install transformers matplotlib
    python examples/pytorch/precision.py results --plot curves.png

Each run leaves its curve in the folder, and a mode that is already there is not run again. The text
is Python's own reference manual, which comes with the interpreter.
"""

import argparse
import copy
import json
import sys
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

import opsnn.optim

# The dtype of the model, and the optimizer's options.
MODES: dict[str, tuple[torch.dtype, dict[str, Any]]] = {
    "fp32": (torch.float32, {}),
    "bf16": (torch.bfloat16, {}),
    "fp16": (torch.float16, {}),
    "fp16-unscaled": (torch.float16, {}),
    "nearest": (torch.bfloat16, {"rounding": "nearest"}),
    "master": (torch.bfloat16, {"master_weights": True}),
    "kahan": (torch.bfloat16, {"rounding": "kahan"}),
    "8-bit": (torch.float32, {"state_dtype": torch.uint8}),
}
TOKENS, HELD_OUT, EVALUATIONS = 64, 16, 8
LOSS_SCALE = 1024.0


class WideProducts(TorchDispatchMode):
    """Multiplies 16-bit matrices in float32 and rounds once.

    Torch's own kernels do the same, but up to 25 times slower without 16-bit instructions.
    """

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function.overloadpacket not in (torch.ops.aten.mm, torch.ops.aten.addmm):
            return function(*args, **kwargs or {})
        return function(*(each.float() for each in args), **kwargs or {}).to(args[0].dtype)


def examples(model_name: str) -> torch.Tensor:
    # Some topics repeat the paragraphs of others.
    paragraphs = dict.fromkeys(part for text in topics.values() for part in text.split("\n\n"))
    text = "\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_name)
    rows = torch.tensor(tokenizer(text, verbose=False)["input_ids"]).unfold(0, TOKENS, TOKENS)
    return rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))]


@torch.no_grad()
def held_out_loss(model: Any, rows: torch.Tensor) -> float:
    """In float32, so that only the weights differ between the modes."""
    wide = model if model.dtype == torch.float32 else copy.deepcopy(model).float()
    return float(wide(rows, labels=rows).loss)


def train(
    mode: str, model_name: str, steps: int, optimizer_name: str, lr: float
) -> list[tuple[int, float]]:
    dtype, options = MODES[mode]
    rows = examples(model_name)
    held_out, batches = rows[:HELD_OUT], rows[HELD_OUT:].split(1)
    model = transformers.AutoModelForCausalLM.from_pretrained(model_name, dtype=dtype)
    model.eval()  # No dropout, whose random numbers would depend on the dtype.
    optimizer = getattr(opsnn.optim, optimizer_name)(
        model.parameters(), lr=lr, max_grad_norm=1.0, **options
    )
    # Without it, a third of the embedding's gradients are 0 in float16 before the step sees them.
    scale = LOSS_SCALE if mode == "fp16" else 1
    optimizer.grad_scale = torch.tensor(scale) if scale != 1 else None  # As GradScaler sets it.
    curve = [(0, held_out_loss(model, held_out))]
    for step in range(1, steps + 1):
        batch = batches[step % len(batches)]
        optimizer.zero_grad()
        with WideProducts():
            (model(batch, labels=batch).loss * scale).backward()
        optimizer.step()
        if step % max(steps // EVALUATIONS, 1) == 0 or step == steps:
            curve.append((step, held_out_loss(model, held_out)))
    return curve


def plot(curves: dict[str, list[tuple[int, float]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    losses, gaps = figure.subplots(1, 2)
    for mode, curve in curves.items():
        steps, values = zip(*curve, strict=True)
        style: dict[str, Any] = {"color": "black", "linewidth": 2.5} if mode == "fp32" else {}
        (line,) = losses.plot(steps, values, label=mode, **style)
        above = [100 * (a / b - 1) for a, (_, b) in zip(values, curves["fp32"], strict=True)]
        gaps.plot(steps, above, color=line.get_color())
    gaps.axhspan(-1, 1, color="0.92")
    losses.set(xlabel="step", ylabel="held-out loss")
    gaps.set(xlabel="step", ylabel="% above fp32")
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the curves are kept")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--optimizer", default="AdamW", help="a class of opsnn.optim")
    parser.add_argument("--lr", type=float, default=3e-5)
    parser.add_argument("--plot", type=Path, help="draw the curves into this image")
    arguments = parser.parse_args(argv)
    if arguments.steps < 1 or (arguments.plot and "fp32" not in arguments.modes):
        parser.error("--steps must be at least 1, and --plot needs the mode fp32")
    transformers.logging.disable_progress_bar()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    curves = {}
    run = arguments.steps, arguments.optimizer, arguments.lr
    for mode in arguments.modes:
        path = (
            arguments.folder
            / f"{'-'.join(map(str, (Path(arguments.model).name, *run, mode)))}.json"
        )
        if not path.exists():
            print(f"Training in mode {mode}", file=sys.stderr)
            path.write_text(json.dumps(train(mode, arguments.model, *run)))
        curves[mode] = json.loads(path.read_text())
    for mode, curve in curves.items():
        gap = f"{curve[-1][1] / curves['fp32'][-1][1] - 1:+9.2%}" if "fp32" in curves else ""
        print(f"{mode:<22}{curve[0][1]:.4f} to {curve[-1][1]:.4f}{gap}")
    if arguments.plot:
        plot(curves, arguments.plot)


if __name__ == "__main__":
    main()
