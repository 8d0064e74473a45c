"""`opsnn bench`: a benchmark is declared as in `cases`, timed by `timer` and shown by `report`."""

import argparse
import functools
import importlib
import importlib.util
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from rich import progress as bars

from opsnn import _runtime
from opsnn.cli import _atomic, _names, _report
from opsnn.cli._bench import memory, models, report, steps, timer
from opsnn.cli._bench.cases import Benchmark
from opsnn.cli._errors import CommandError, UsageError

_IMAGE_FORMATS = ("png", "svg", "pdf")
# By the word that chooses it: its module, what its cases are called, and what it times.
_SUITES = {
    "ops": ("operators", "operator", "single operators beside PyTorch's"),
    "calls": ("calls", "call", "calls from Python on tiny tensors"),
    "cuda": ("cuda", "CUDA", "optimizer steps and operators on a GPU"),
    "graphs": ("graphs", "graph", "fused chains, compiling, and the demo's step (in a checkout)"),
    "c": ("c_steps", "C", "optimizer steps from C (in a checkout)"),
    "npu": ("npu", "torch_npu", "training steps under torch_npu beside eager PyTorch"),
    "busy": ("busy", "busy", "calls, graphs and models beside busy processes"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", metavar="CASE", nargs="*", default=[], help="by default, all")
    parser.add_argument(
        "--plot", metavar="FILE", type=Path, help="draw a chart: .png, .svg or .pdf"
    )
    models.add_arguments(parser)
    cases = steps.benchmarks()
    titles = {case.name: case.title for case in cases if case.family != "options"}
    options = ", ".join(case.name for case in cases if case.name not in titles)
    titles["options"] = f"all of these, which run only by name: {options}"
    titles |= {f"{word} [FILTER]": summary for word, (_, _, summary) in _SUITES.items()}
    titles["models [FILTER]"] = "whole models beside eager PyTorch and Inductor"
    titles["models NAME"] = "the same for a torchvision or Hugging Face model"
    listing = "\n".join(f"  {name:<17}{text}" for name, text in titles.items())
    parser.epilog = f"cases:\n{listing}\n\nA filter is a regular expression."


def run(arguments: argparse.Namespace) -> None:
    image_format = _check_plot(arguments.plot, arguments.cases) if arguments.plot else None
    if arguments.cases[:1] == ["models"]:
        if not steps.has_torch():
            raise CommandError("bench models needs PyTorch, which is not installed")
        _require_cpu()
        models.run(arguments, image_format)
        return
    for option in models.OPTIONS:
        if getattr(arguments, option):
            raise UsageError(f"--{option} is for bench models only")
    results = measure(choose(arguments.cases))
    (report.show_json if arguments.json else report.show)(results)
    if image_format:
        from opsnn.cli._bench import chart

        _atomic.write_all({arguments.plot: functools.partial(chart.draw, results, image_format)})


def choose(words: Sequence[str]) -> list[Benchmark]:
    """The words name optimizer cases, or are a suite and filters that must all match."""
    if not words or words[0] not in _SUITES:
        return _named([word.lower() for word in words])
    module, noun, _ = _SUITES[words[0]]
    if words[0] != "c" and not steps.has_torch():
        raise CommandError(f"bench {words[0]} needs PyTorch, which is not installed")
    try:
        patterns = [re.compile(text, re.IGNORECASE) for text in words[1:]]
    except re.error as error:
        raise UsageError(f"{error.pattern!r} is no regular expression: {error.msg}") from None
    chosen = [
        case
        for case in importlib.import_module(f"{__name__}.{module}").benchmarks()
        if all(pattern.search(f"{case.family} {case.name}".lstrip()) for pattern in patterns)
    ]
    if not chosen:
        raise UsageError(f"no {noun} benchmark matches {' '.join(words[1:])}")
    return chosen


def measure(cases: Sequence[Benchmark]) -> list[timer.Result]:
    _require_cpu()
    torch = importlib.import_module("torch") if steps.has_torch() else None
    if torch:
        torch.set_num_threads(_runtime.describe()["threads"])
    memory.keep_freed()

    screen, results = _report.console(stderr=True), list[timer.Result]()
    columns = [bars.BarColumn(), bars.TimeElapsedColumn(), bars.TextColumn("{task.description}")]
    # Redrawn only between timings: a thread of its own would disturb them.
    with bars.Progress(
        *columns, console=screen, auto_refresh=False, transient=True, disable=not screen.is_terminal
    ) as display:
        task = display.add_task("", total=len(cases))

        def show(share: float) -> None:
            display.update(task, completed=len(results) + share, refresh=True)

        for case in cases:
            if case.title and not screen.is_terminal:  # These take seconds each.
                print(f"[{len(results) + 1}/{len(cases)}] {case.name}", file=sys.stderr, flush=True)
            display.update(task, description=case.name, refresh=True)
            if torch:
                torch.manual_seed(0)
            results.append(timer.measure(case, show))
    return results


def _require_cpu() -> None:
    if (device := _runtime.describe()["device"]) != "cpu":
        raise CommandError(f"bench times the cpu device, and OPSNN_DEVICE is {device}")


def _named(words: Sequence[str]) -> list[Benchmark]:
    known = {case.name: case for case in steps.benchmarks()}
    options = [name for name, case in known.items() if case.family == "options"]
    if not words:
        families = ("steps", "iterations") if steps.has_torch() else ("steps",)
        return [case for case in known.values() if case.family in families]
    names = dict.fromkeys(n for word in words for n in (options if word == "options" else [word]))
    for name in names:
        if name not in known:
            choices = _names.listing([*known, *_SUITES, "models"], "or")
            raise UsageError(f'no case is called "{name}"; choose {choices}')
        if known[name].family != "steps" and not steps.has_torch():
            raise CommandError(f"{name} needs PyTorch, which is not installed")
    return [known[name] for name in names]


def _check_plot(path: Path, words: Sequence[str]) -> str:
    image_format = path.suffix.lower().removeprefix(".")
    if words and words[0] in _SUITES:
        raise UsageError("--plot draws the models and the optimizer cases only")
    if image_format not in _IMAGE_FORMATS:
        raise UsageError(f"{path}: a chart's name must end in .png, .svg or .pdf")
    if importlib.util.find_spec("matplotlib") is None:
        raise CommandError("--plot needs matplotlib: pip install matplotlib")
    _atomic.check_writable(path)
    return image_format
