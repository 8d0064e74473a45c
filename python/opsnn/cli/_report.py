"""Reports on standard output. Text is never read as markup."""

import json
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table

from opsnn.cli._errors import printable

_PIPE_WIDTH = 160


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = _PIPE_WIDTH
    return made


def show(*parts: RenderableType) -> None:
    """Prints the parts with a blank line between them."""
    screen = console()
    # Captured, because rich would end the process by itself on a closed pipe.
    with screen.capture() as capture:
        for index, part in enumerate(parts):
            if index:
                screen.line()
            screen.print(part)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


def show_json(report: object) -> None:
    print(json.dumps(report, indent=2, allow_nan=False))


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """A header that starts with ">" marks a column of figures, which is aligned to the right."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for header in headers:
        figures = header.startswith(">")
        made.add_column(header.lstrip(">"), justify="right" if figures else "left", overflow="fold")
    for row in rows:
        made.add_row(*map(printable, row))
    return made


def fields(pairs: Iterable[tuple[str, str]]) -> Table:
    """Labelled values, one to a line."""
    made = Table.grid(padding=(0, 2))
    made.add_column(style="bold", no_wrap=True)
    made.add_column(overflow="fold")
    for label, value in pairs:
        made.add_row(label, printable(value))
    return made
