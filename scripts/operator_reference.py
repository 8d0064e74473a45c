"""Prints docs/operators.md, from the definitions in the installed library and its headers."""

import re
import textwrap
from pathlib import Path

from opsnn import _definitions, _paths
from opsnn._definitions import Operator
from opsnn.cli import _ops

REPOSITORY = Path(__file__).resolve().parent.parent

INTRODUCTION = """\
# Operators

<!-- Written by `make reference` from the definitions in src/ops. A test keeps it current. -->

Each operator has two C functions: `XGetWorkspaceSize`, shown below, and
`X(workspace, workspaceSize, executor, stream)`. [The C API](c-api.md) covers the two phases, views,
overlap and errors. In Python each is `opsnn.ops.X`, where the defaults below apply.

- Tensors that take part element by element have one shape: nothing broadcasts. Lists have one
  length, at least 1, and their shapes agree position by position.
- They have one dtype too, as have scalars, unless a row names others. Where dtypes may be mixed,
  each position has its own, and within one float32, float16 and bfloat16 may differ.
- Numbers held in tensors are read in phase 2. A prime marks a new value.
- An output that *replaces* an input may be given that input's memory, for an update in place.
- No operator needs a workspace.
"""


def declaration(op: Operator) -> str:
    """Phase 1 as the header declares it, which must name the definition's parameters in order."""
    headers = "".join(path.read_text() for path in (_paths.root() / "include/opsnn").glob("*.h"))
    found = re.search(rf"{op.function}GetWorkspaceSize\((.*?)\);", headers, re.DOTALL)
    if found is None:
        raise SystemExit(f"no header declares {op.function}GetWorkspaceSize")
    declared = [parameter.split() for parameter in found[1].split(",")]
    names = [words[-1] for words in declared]
    if names != [*(param.name for param in op.params), "workspaceSize", "executor"]:
        raise SystemExit(f"{op.function}: the header's {names} differ from the definition")
    unbroken = ", ".join("~".join(words) for words in declared) + ");"
    lines = textwrap.wrap(unbroken, 100, initial_indent="    ", subsequent_indent="    ")
    return "\n".join([f"aclnnStatus {op.function}GetWorkspaceSize(", *lines]).replace("~", " ")


def table(head: list[str], rows: list[list[str]]) -> str:
    cells = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in cells)


def section(op: Operator) -> str:
    header = op.header if "/" in op.header else f"aclnnop/{op.header}"
    examples = [
        f" Example: [{path.name}](../examples/{path.name})."
        for path in sorted((REPOSITORY / "examples").glob("*.c*"))
        if f"{op.function}GetWorkspaceSize" in path.read_text()
    ]
    rows = [[f"`{name}`", *rest] for name, *rest in map(_ops.param_row, op.params)]
    parts = [
        f"## {op.name}",
        f"{op.summary} Tensors have {_ops.shape_rule(op)}.{''.join(examples[:1])}",
        f"```text\n{op.formula}\n```",
        f'```c\n#include "{header}"\n\n{declaration(op)}\n```',
        table(["Parameter", "Kind", "Use", "Default", "Meaning"], rows),
        op.notes,
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def page() -> str:
    operators = [op for op in _definitions.all_operators() if not op.plugin]
    rows = [
        [f"[{op.name}](#{op.name.lower()})", _ops.dtype_rule(op), ", ".join(_ops.devices(op))]
        for op in operators
    ]
    overview = table(["Operator", "Dtypes", "Devices"], rows) + "\n"
    return "\n".join([INTRODUCTION, overview, *map(section, operators)])


if __name__ == "__main__":
    print(page(), end="")
