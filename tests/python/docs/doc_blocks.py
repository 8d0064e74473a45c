"""The fenced blocks of the README and the docs. The generator runs those of docs/operators/."""

import re
import textwrap
from dataclasses import dataclass

import pytest
from support import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
FENCED = re.compile(r"^[ \t]*(```+|~~~+)([^\n]*)\n(.*?)^[ \t]*\1[ \t]*$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def _blocks_of(page):
    text = page.read_text()
    for match in FENCED.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        yield Block(page.name, line, match[2].strip(), textwrap.dedent(match[3]))


_ALL = [block for page in PAGES for block in _blocks_of(page)]
# The operator that this guide adds is in the library, and is built and tested with it.
QUOTED = [b for b in _ALL if b.page == "adding-an-operator.md" and b.language != "sh"]
BLOCKS = [block for block in _ALL if block not in QUOTED]


def blocks_in(*languages):
    return [block for block in BLOCKS if block.language in languages]


def each(blocks):
    return pytest.mark.parametrize("block", blocks, ids=str)


def block_with(phrase):
    found = [block for block in BLOCKS if phrase in block.text]
    assert len(found) == 1, f"{phrase!r} should be in one block, and is in {list(map(str, found))}"
    return found[0]
