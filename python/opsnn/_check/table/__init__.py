"""The table of exceptions: what an operator's definition does not say about checking it.

An operator with `.aten` needs no row. Its arguments are drawn from its parameters (`drawn`), its
twin in float64 is the oracle, and the bound follows from that oracle's sensitivity. A row gives
only the fields of `Row` that differ, in its family's module here:

    row("Exp Log", ulps=2)
    row("Hardshrink", sample=lambda d: drawn(d, lambd=d.choice(0, 0.5)))
    refuse("Cat", "xs: expected a length of at least 1", [], 0)

    @row("SwiGlu", oracle=lambda a: _swiglu(a.x, a.dim), ulps=4)
    def _halves(d: Draw) -> Sample: ...

Rows say nothing of what `sampled` varies and checks for all: strides, offsets and alignment, given
and inferred outputs, their dtypes, an input passed as an output, memory that must stay untouched,
thread counts, `sim`, `explain`, and the refusal of a bad axis, number, choice or output shape.
"""

from opsnn._check.draw import Draw, Sample
from opsnn._check.rows import ROWS, Row
from opsnn._check.table import (  # noqa: F401  Importing them enters their rows.
    activations,
    attention,
    attention_parts,
    binary,
    caches,
    convolution,
    elementwise,
    expert_products,
    expert_routing,
    flash_attention,
    indexing,
    inference,
    layers,
    layers_of_norms,
    layers_of_sequences,
    linalg,
    losses,
    losses_of_elements,
    losses_of_labels,
    movement,
    normalization,
    optimizers,
    ordering,
    products,
    quantization,
    quantized_products,
    random_values,
    recurrent,
    reductions,
    regions,
    resampling,
    shapes,
    synchronized,
    unary,
)
from opsnn._definitions import Operator

__all__ = ["Draw", "Sample", "find"]


def find(op: Operator) -> Row | None:
    """None if there is no oracle. An in-place twin without a row takes that of its base."""
    base = op.name.removeprefix("Inplace") if op.in_place_twin else op.name
    fields = ROWS.get(op.name) or ROWS.get(base, {})
    return Row(**fields) if op.aten or "oracle" in fields else None
