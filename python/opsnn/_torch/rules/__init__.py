"""How to lower the ATen operators that are not simply the twin of one of ours."""

from opsnn._torch.rules import (
    arithmetic,
    binary,
    fused,
    indexing,
    jumps,
    linalg,
    movement,
    networks,
    ordering,
    quantized,
    unary,
    vision,
)

__all__ = [
    "arithmetic",
    "binary",
    "fused",
    "indexing",
    "jumps",
    "linalg",
    "movement",
    "networks",
    "ordering",
    "quantized",
    "unary",
    "vision",
]
