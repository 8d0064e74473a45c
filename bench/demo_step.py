"""Runs the demo's training step beside the same model in eager PyTorch with fused AdamW.

Usage: python bench/demo_step.py build/dev/bench/libopsnn_demo_step.so [STEPS]

Both start from the same weights and see the same batches. It exits with 1 unless the first step's
gradients and every step's loss agree.
"""

import ctypes
import math
import sys
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

VOCABULARY, BATCH, LENGTH, WIDTH, HEADS, LAYERS = 256, 16, 64, 128, 4, 3
LR = 1e-3


def parameter_shapes() -> list[tuple[int, ...]]:
    def linear(inputs: int, outputs: int) -> list[tuple[int, ...]]:
        return [(inputs, outputs), (outputs,)]

    norm = [(WIDTH,), (WIDTH,)]
    attention = linear(WIDTH, 3 * WIDTH) + linear(WIDTH, WIDTH)
    block = [*norm, *attention, *norm, *linear(WIDTH, 4 * WIDTH), *linear(4 * WIDTH, WIDTH)]
    return [
        (VOCABULARY, WIDTH),
        (LENGTH, WIDTH),
        *block * LAYERS,
        *norm,
        *linear(WIDTH, VOCABULARY),
    ]


def loss_of(parameters: list[Tensor], inputs: Tensor, targets: Tensor) -> Tensor:
    take = iter(parameters).__next__

    def linear(x: Tensor) -> Tensor:
        return F.linear(x, take().T, take())

    def norm(x: Tensor) -> Tensor:
        return F.layer_norm(x, [WIDTH], take(), take())

    x = F.embedding(inputs, take()) + take()
    for _ in range(LAYERS):
        parts = linear(norm(x)).split(WIDTH, -1)
        q, k, v = (part.view(BATCH, LENGTH, HEADS, -1).transpose(1, 2) for part in parts)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + linear(mixed.transpose(1, 2).flatten(2))
        x = x + linear(F.gelu(linear(norm(x)), approximate="tanh"))
    return F.cross_entropy(linear(norm(x)).flatten(0, 1), targets.flatten())


def main(library: str, steps: int) -> None:
    from opsnn.cli._bench.races import keep_freed_memory

    keep_freed_memory()  # Or PyTorch would spend its time on page faults.
    demo = ctypes.CDLL(library)
    pointer = ctypes.c_void_p
    demo.DemoRead.argtypes = [ctypes.c_size_t, ctypes.c_bool, pointer, ctypes.c_int64]
    demo.DemoRead.restype = ctypes.c_bool
    demo.DemoStep.argtypes = [pointer, pointer, ctypes.c_double]
    demo.DemoStep.restype = ctypes.c_float

    def read(gradient: bool) -> list[Tensor]:
        tensors = [torch.empty(shape) for shape in parameter_shapes()]
        for index, tensor in enumerate(tensors):
            if not demo.DemoRead(index, gradient, tensor.data_ptr(), tensor.numel()):
                sys.exit(f"parameter {index} of the demo is not of shape {list(tensor.shape)}")
        return tensors

    parameters = [tensor.requires_grad_() for tensor in read(gradient=False)]
    optimizer = torch.optim.AdamW(parameters, LR, (0.9, 0.99), weight_decay=0.1, fused=True)
    text = torch.tensor(list((Path(__file__).parents[1] / "LICENSE").read_bytes()))
    torch.manual_seed(0)
    ours = theirs = math.inf
    for step in range(steps):
        places = torch.randint(len(text) - LENGTH, (BATCH, 1)) + torch.arange(LENGTH)
        inputs, targets = text[places], text[places + 1]
        start = time.perf_counter()
        loss = demo.DemoStep(inputs.data_ptr(), targets.data_ptr(), LR)
        middle = time.perf_counter()
        optimizer.zero_grad()
        expected = loss_of(parameters, inputs, targets)
        expected.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()
        ours, theirs = min(ours, middle - start), min(theirs, time.perf_counter() - middle)
        if step == 0:
            wanted = [parameter.grad for parameter in parameters]
            torch.testing.assert_close(read(gradient=True), wanted, rtol=1e-4, atol=1e-7)
        torch.testing.assert_close(loss, expected.item(), rtol=1e-4, atol=0)
    print(
        f"Gradients and {steps} losses agree. The best step, on {torch.get_num_threads()} threads:"
    )
    print(f"opsnn {ours * 1e3:.1f} ms, PyTorch {theirs * 1e3:.1f} ms: {theirs / ours:.2f}x")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 40)
