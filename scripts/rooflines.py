"""Prints how near the default plans on sim come to the modelled roofline.

Usage: rooflines.py [--layers] [--device sim:KEY=VALUE,...]
"""

import argparse
from collections.abc import Iterator
from typing import Any

import torch

from opsnn import _definitions, _planning

# How often, input channels, input side, output channels, kernel side, stride.
RESNET_18 = [
    (1, 3, 224, 64, 7, 2),
    (4, 64, 56, 64, 3, 1),
    *(
        layer
        for channels, side in [(64, 56), (128, 28), (256, 14)]
        for layer in [
            (1, channels, side, 2 * channels, 3, 2),
            (1, channels, side, 2 * channels, 1, 2),
            (3, 2 * channels, side // 2, 2 * channels, 3, 1),
        ]
    ),
]
LAYOUTS = {"channels last": torch.channels_last, "NCHW": torch.contiguous_format}


def explain(name: str, **given: Any) -> _planning.Report:
    op = next(op for op in _definitions.all_operators() if op.name == name)
    return _planning.report(op, {p.name: None for p in op.params} | given)


def product(side: int, dtype: torch.dtype) -> _planning.Report:
    matrix = torch.empty(side, side, dtype=dtype)
    return explain("Matmul", a=matrix, b=matrix, cubeMathType=0)


def convolutions(
    batch: int, dtype: torch.dtype, layout: torch.memory_format
) -> Iterator[tuple[int, str, _planning.Report]]:
    def empty(*shape: int) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, memory_format=layout)

    for times, inputs, side, outputs, kernel, stride in RESNET_18:
        report = explain(
            "Convolution",
            x=empty(batch, inputs, side, side),
            w=empty(outputs, inputs, kernel, kernel),
            out=empty(batch, outputs, side // stride, side // stride),
            stride=[stride],
            padding=[kernel // 2],
            dilation=[1],
            transposed=False,
            outputPadding=[0],
            groups=1,
            cube=0,
        )
        yield times, f"{kernel}x{kernel}/{stride}, {inputs} to {outputs} at {side}", report


def share(weighted: list[tuple[int, _planning.Report]]) -> float:
    least, modelled = (
        sum(times * report["model"][key] for times, report in weighted)
        for key in ("least_cycles", "cycles")
    )
    return float(least / modelled)


def show(title: str, weighted: list[tuple[int, _planning.Report]]) -> None:
    lowest = min(share([each]) for each in weighted)
    findings = sorted({each["kind"] for _, report in weighted for each in report["findings"]})
    print(f"{title:48}{share(weighted):7.1%}  lowest {lowest:6.1%}", *findings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", action="store_true", help="also show each convolution")
    parser.add_argument("--device", default="sim")
    arguments = parser.parse_args()
    with _planning.on_device(arguments.device):
        for dtype in (torch.float32, torch.float16):
            name = str(dtype).removeprefix("torch.")
            show(f"GEMM 2,048 cubed, {name}", [(1, product(2048, dtype))])
            for batch in (1, 8, 32):
                for layout in LAYOUTS:
                    layers = list(convolutions(batch, dtype, LAYOUTS[layout]))
                    title = f"ResNet-18, batch {batch}, {name}, {layout}"
                    show(title, [(times, report) for times, _, report in layers])
                    for _, layer, report in layers if arguments.layers else ():
                        show(f"    {layer}", [(1, report)])


if __name__ == "__main__":
    main()
