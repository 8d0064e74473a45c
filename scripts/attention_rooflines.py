"""Prints how near attention's default plans on sim come to the modelled roofline."""

import argparse
from typing import Any

import torch

from opsnn import _definitions, _planning

# Batch, heads, key heads, queries, keys, features, and whether it is causal.
SIZES = {
    "SmolLM2-135M, 128 tokens": (1, 9, 3, 128, 128, 64, True),
    "SmolLM2-135M, 2,048 tokens": (1, 9, 3, 2048, 2048, 64, True),
    "BERT-base, 8 x 512": (8, 12, 12, 512, 512, 64, False),
    "Llama 3 8B, 2,048 tokens": (1, 32, 8, 2048, 2048, 128, True),
    "Llama 3 8B, 1 token after 8,192": (1, 32, 8, 1, 8192, 128, False),
}


def explain(name: str, size: tuple[int, ...], dtype: torch.dtype) -> _planning.Report:
    batch, heads, key_heads, queries, keys, features, causal = size
    query = torch.empty(batch, heads, queries, features, dtype=dtype)
    key = torch.empty(batch, key_heads, keys, features, dtype=dtype)
    given: dict[str, Any] = {"query": query, "key": key, "value": key, "isCausal": causal}
    if name == "AttentionBackward":
        given |= {"dy": query, "out": query, "lse": torch.empty(batch, heads, queries)}
    op = next(op for op in _definitions.all_operators() if op.name == name)
    return _planning.report(op, {p.name: None for p in op.params} | given | {"dropoutP": 0.0})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="sim")
    with _planning.on_device(parser.parse_args().device):
        for name in ("Attention", "AttentionBackward"):
            for title, size in SIZES.items():
                if name == "AttentionBackward" and size[3] == 1:
                    continue
                for dtype in (torch.float32, torch.float16):
                    report = explain(name, size, dtype)
                    model = report["model"]
                    print(
                        f"{name:19}{title:33}{str(dtype).removeprefix('torch.'):9}"
                        f"{model['least_cycles'] / model['cycles']:6.1%}  {model['bound']:8}",
                        *sorted({finding["kind"] for finding in report["findings"]}),
                    )


if __name__ == "__main__":
    main()
