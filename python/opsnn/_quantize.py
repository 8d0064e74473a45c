"""`opsnn.quantize()`. Torch is imported only when it is called."""

import collections
import dataclasses
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from torch import nn

_BITS = {"int8": 8, "int4": 4}


@dataclasses.dataclass(frozen=True)
class Quantization:
    """Layers go by their names in `model.named_modules()`."""

    quantized: Mapping[str, str]  # With "int8" or "int4".
    skipped: Mapping[str, str]  # With the reason why each was left as it was.

    def __repr__(self) -> str:
        counts = collections.Counter(self.quantized.values())
        kinds = " and ".join(f"{count} in {kind}" for kind, count in sorted(counts.items()))
        lines = [f"Quantised layers: {kinds or 'none'}."]
        for reason in dict.fromkeys(self.skipped.values()):
            names = [name or "the model" for name, why in self.skipped.items() if why == reason]
            lines.append(f"Left alone, as {reason}: {', '.join(names)}.")
        return "\n".join(lines)


def quantize(model: "nn.Module", kind: Literal["int8", "int4"]) -> Quantization:
    """Gives the model's linear layers integer weights, in place, and frees their float ones.

    A layer that cannot be converted is left as it was, and is named in the result and in a warning.
    """
    from torch import nn

    from opsnn._torch.quantized import conversion

    if not isinstance(model, nn.Module):
        given = type(model).__name__
        raise TypeError(f"opsnn.quantize: model: expected a torch.nn.Module, given a {given}")
    if not isinstance(kind, str) or kind not in _BITS:
        raise ValueError(f"opsnn.quantize: kind: expected 'int8' or 'int4', given {kind!r}")
    result = Quantization(*conversion.convert(model, _BITS[kind]))
    if result.skipped or not result.quantized:
        warnings.warn(f"opsnn.quantize: {result}", stacklevel=2)
    return result
