"""`opsnn bench`: optimizer steps beside torch.optim and the memory limit."""

import argparse
import contextlib
import functools
import importlib.util
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rich import progress as bars

from opsnn import _runtime
from opsnn.cli import _atomic, _machine, _names, _report
from opsnn.cli._bench import cases, steps, tables
from opsnn.cli._bench.results import Progress, Report
from opsnn.cli._errors import CommandError, UsageError

_IMAGE_FORMATS = ("png", "svg", "pdf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", metavar="CASE", nargs="*", default=[], help="by default, all")
    parser.add_argument(
        "--plot", metavar="FILE", type=Path, help="draw a chart: .png, .svg or .pdf"
    )
    titles = {name: f"one step: {case.title}" for name, case in cases.STEPS.items()}
    titles |= {name: f"a whole iteration: {case.title}" for name, case in cases.ITERATIONS.items()}
    titles["options"] = "all of these, which run only by name: " + ", ".join(cases.OPTIONS)
    titles["ops [FILTER]"] = "single operators beside PyTorch's; a filter is a regular expression"
    parser.epilog = "cases:\n" + "\n".join(f"  {name:<13}{text}" for name, text in titles.items())


def _chosen(words: Sequence[str], with_torch: bool) -> list[str]:
    known = [*cases.STEPS, *cases.ITERATIONS]
    groups = [cases.OPTIONS if word == "options" else [word] for word in map(str.lower, words)]
    names = list(dict.fromkeys(name for group in groups for name in group))
    for name in names:
        if name not in known and name not in cases.OPTIONS:
            choices = _names.listing([*known, *cases.OPTIONS], "or")
            raise UsageError(f'no case is called "{name}"; choose {choices}')
        if name not in cases.STEPS and not with_torch:
            raise CommandError(f"{name} needs PyTorch, which is not installed")
    return names or (known if with_torch else list(cases.STEPS))


def _check_plot(path: Path) -> str:
    image_format = path.suffix.lower().removeprefix(".")
    if image_format not in _IMAGE_FORMATS:
        raise UsageError(f"{path}: a chart's name must end in .png, .svg or .pdf")
    if importlib.util.find_spec("matplotlib") is None:
        raise CommandError("--plot needs matplotlib: pip install matplotlib")
    _atomic.check_writable(path)
    return image_format


@contextlib.contextmanager
def _progress(names: Sequence[str]) -> Iterator[Callable[[str], Progress]]:
    """A bar on a terminal, and elsewhere a line for each case, on standard error."""
    screen = _report.console(stderr=True)
    columns = [bars.BarColumn(), bars.TimeElapsedColumn(), bars.TextColumn("{task.description}")]
    # Redrawn only between timings: a thread of its own would disturb them.
    with bars.Progress(
        *columns, console=screen, auto_refresh=False, transient=True, disable=not screen.is_terminal
    ) as display:
        task = display.add_task("", total=len(names))

        def start(name: str) -> Progress:
            index = names.index(name)
            if not screen.is_terminal:
                print(f"[{index + 1}/{len(names)}] {name}", file=sys.stderr, flush=True)
            return lambda doing, share: display.update(
                task, description=f"{name}: {doing}", completed=index + share, refresh=True
            )

        yield start


def _prepare_torch(threads: int) -> str:
    import torch

    torch.set_num_threads(threads)
    return str(torch.__version__)


def run(arguments: argparse.Namespace) -> None:
    if arguments.cases[:1] == ["ops"]:
        from opsnn.cli._bench import operator_report

        operator_report.run(arguments.cases[1:], arguments)
        return
    with_torch = importlib.util.find_spec("torch") is not None
    names = _chosen(arguments.cases, with_torch)
    image_format = _check_plot(arguments.plot) if arguments.plot else None
    runtime = _runtime.describe()
    if runtime["device"] != "cpu":
        raise CommandError(f"bench times the cpu device, and OPSNN_DEVICE is {runtime['device']}")
    threads = runtime["threads"]
    torch_version = _prepare_torch(threads) if with_torch else None
    report = Report(_machine.processor(), runtime["isa"], threads, torch_version)

    with _progress(names) as start:
        for name in names:
            progress = start(name)
            if name in cases.STEPS:
                report.steps[name] = steps.measure(cases.STEPS[name], threads, with_torch, progress)
            elif name in cases.OPTIONS:
                from opsnn.cli._bench import options

                report.steps[name] = options.measure(cases.OPTIONS[name], threads, progress)
            else:
                from opsnn.cli._bench import iterations

                report.iterations[name] = iterations.measure(cases.ITERATIONS[name], progress)

    (tables.show_json if arguments.json else tables.show)(report)
    if image_format:
        from opsnn.cli._bench import chart

        _atomic.write_all({arguments.plot: functools.partial(chart.draw, report, image_format)})
