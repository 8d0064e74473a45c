"""docs/operators.md and docs/operators/. Writing them runs each example."""

import random
from pathlib import Path

import c_api
import torch

from opsnn import ops
from opsnn._check import table as oracles
from opsnn._definitions import Operator, Param
from opsnn.cli import _ops
from opsnn.ops import _function

REPOSITORY = Path(__file__).resolve().parents[2]
NOTICE = f"<!-- {c_api.NOTICE} -->"
SAMPLES_TRIED = 24

INTRODUCTION = f"""\
# Operators

{NOTICE}

Each operator has two C functions: `XGetWorkspaceSize`, shown on its page, and
`X(workspace, workspaceSize, executor, stream)`. [The C API](c-api.md) covers the two phases, views,
overlap and errors. In Python each is `opsnn.ops.X`, where the defaults on its page apply.

- An in-place twin `InplaceX` takes the parameters of `X` without the output, and writes into the
  first tensor.
- Where dtypes are *promoted*, they follow PyTorch's rules, and the result is converted to whatever
  dtype the output has.
- Lists have one length, at least 1, and their shapes agree position by position.
- Numbers held in tensors are read in phase 2.
- In the tables, {_ops.DTYPE_LEGEND}.
"""

PREAMBLES = {
    "optimizers": """\
- Tensors that take part element by element have one shape: nothing broadcasts.
- They have one dtype too, as have scalars, unless a row names others. Where dtypes may be mixed,
  each position has its own, and within one float32, float16 and bfloat16 may differ.
- A prime marks a new value.
- An output that *replaces* an input may be given that input's memory, for an update in place.
- A `Step` operator is one step of the `torch.optim` class of the same name, in place over lists.
  Each position has its own shape, dtype and count in `stepsRef`, which the operator advances.
- Those with `mastersRefOptional` take the options of [Training](../training.md), and only read the
  gradients. Null, `"nearest"`, 0 and false leave an option off.
"""
}


def spelt(value: object) -> str:
    """Python for something like this argument. Zeros serve as any indices."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelt, value))}]"
    if isinstance(value, float):
        return f"{float(f'{value:.2g}')!r}".replace("inf", "torch.inf").replace("nan", "torch.nan")
    if not isinstance(value, torch.Tensor):
        return repr(value).replace("'", '"')
    sizes = ", ".join(map(str, value.shape)) or "()"
    if value.dtype == torch.bool:
        return f"rand({sizes}) < 0.5"
    if not value.dim() and not value.is_floating_point():
        return f"torch.tensor({value.item()}, dtype={value.dtype})"
    return f"rand({sizes})" if value.is_floating_point() else f"zeros({sizes}, dtype={value.dtype})"


def awkwardness(sample: oracles.Sample) -> int:
    """The best example has small float32 matrices, and leaves nothing out."""
    members = [m for value in sample for m in (value if isinstance(value, list) else [value])]
    tensors = [member for member in members if isinstance(member, torch.Tensor)]
    score = len(members) + 2 * sum(
        value is None or value == [] for value in sample if not isinstance(value, torch.Tensor)
    )
    score += 30 * any(not tensor.is_floating_point() for tensor in tensors[:1])
    for tensor in tensors:
        score += 100 * (tensor.numel() == 0) + 3 * abs(tensor.dim() - 2)
        score += sum(2 * (size == 1) + (size > 16) for size in tensor.shape)
    return score


def plain_argument(param: Param) -> object:
    if not param.is_tensor:
        return 1 if param.kind.startswith("int") else 0.5
    tensor = torch.ones((2, 3) if param.form == "elements" else ())
    if "int64" in param.dtypes:
        tensor = tensor.long()
    return [tensor] if param.kind == "tensor_list" else tensor


def candidates(op: Operator) -> list[list[str]]:
    """The arguments of example calls, best first."""
    case = oracles.find(op)
    if case is None:
        needed = [p for p in op.inputs if _function.default_of(p) is _function.REQUIRED]
        in_order = next((i for i, p in enumerate(op.inputs) if p not in needed), len(op.inputs))
        return [
            [
                f"{_function.python_name(param)}=" * (i >= in_order) + spelt(plain_argument(param))
                for i, param in enumerate(needed)
            ]
        ]
    draws = (oracles.Draw(op, 0, random.Random(f"{op.name} {i}")) for i in range(SAMPLES_TRIED))
    return [list(map(spelt, s)) for s in sorted(map(case.sample, draws), key=awkwardness)]


def example(op: Operator) -> str:
    """A call that has been seen to run."""
    results = ", ".join(map(_function.python_name, op.outputs))
    for arguments in candidates(op):
        line = f"{results} = " * bool(results) + f"ops.{op.name}({', '.join(arguments)})"
        try:
            for seed in range(8):  # Whether a random matrix is definite, say, is a matter of luck.
                torch.default_generator.manual_seed(seed)
                exec(line, {"ops": ops, "torch": torch, "rand": torch.rand, "zeros": torch.zeros})
        except ValueError:
            continue
        return line
    raise SystemExit(f"found no example of {op.name} that runs")


def table(head: list[str], rows: list[list[str]]) -> str:
    cells = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in cells)


def section(op: Operator, twin: Operator | None) -> str:
    header = op.header if "/" in op.header else f"aclnnop/{op.header}"
    facts = [op.summary]
    if op.aten and not op.summary.startswith("aten."):
        facts.append(f"In ATen: `{op.aten}`.")
    if op.engine == "stream":
        facts.append(f"Tensors have {_ops.shape_rule(op)}.")
    if twin:
        facts.append(f"In place: `{twin.name}`.")
    facts += [
        f"In C: [{path.name}](../../examples/{path.name})."
        for path in sorted((REPOSITORY / "examples").glob("*.c*"))
        if f"{op.function}GetWorkspaceSize" in path.read_text()
    ][:1]
    declarations = "\n".join(
        c_api.phase_1(each) for each in c_api.functions([op, twin] if twin else [op])
    )
    rows = [[f"`{name}`", *rest] for name, *rest in map(_ops.param_row, op.params)]
    parts = [
        f"## {op.name}",
        " ".join(facts),
        op.formula and f"```text\n{op.formula}\n```",
        f'```c\n#include "{header}"\n\n{declarations}\n```',
        table(["Parameter", "Kind", "Use", "Default", "Meaning"], rows),
        op.notes,
        f"```python\n{example(op)}\n```",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def family_page(family: str, members: dict[Operator, Operator | None]) -> str:
    rows = [
        [f"[{op.name}](#{op.name.lower()})", _ops.dtype_rule(op), _ops.device_rule(op)]
        for op in members
    ]
    parts = [
        f"# {family.capitalize()}\n\n{NOTICE}\n",
        "[The index](../operators.md) has the rules that hold for all operators. "
        "The examples follow\n\n"
        "```python\nimport torch\nfrom torch import rand, zeros\n\nfrom opsnn import ops\n```\n",
        PREAMBLES.get(family),
        table(["Operator", "Dtypes", "Devices"], rows) + "\n",
        *(section(op, twin) for op, twin in members.items()),
    ]
    return "\n".join(filter(None, parts))


def files(operators: list[Operator]) -> dict[str, str]:
    """By path in the repository."""
    families = _ops.families(operators)
    rows = [
        [
            f"[{family.capitalize()}](operators/{family}.md)",
            ", ".join(f"[{op.name}](operators/{family}.md#{op.name.lower()})" for op in members),
        ]
        for family, members in families.items()
    ]
    index = f"{INTRODUCTION}\n{table(['Family', 'Operators'], rows)}\n"
    return {"docs/operators.md": index} | {
        f"docs/operators/{family}.md": family_page(family, members)
        for family, members in families.items()
    }
