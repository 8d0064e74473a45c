"""Takes one step with a freshly installed package. Usage: first_step.py numpy|torch"""

import importlib.util
import sys
from pathlib import Path

import numpy as np

import opsnn
import opsnn.ops

# Adam's first step moves each weight by the learning rate, against its gradient.
GRADIENT = [2.0, -3.0]
EXPECTED = [0.9, 1.1]


def step_with_numpy() -> list[float]:
    assert importlib.util.find_spec("torch") is None
    weight, grad, m, v = np.array([[1, 1], GRADIENT, [0, 0], [0, 0]], np.float32)
    opsnn.ops.FusedAdam([weight], [grad], [m], [v], stateSteps=[0], lr=0.1)
    return list(weight)


def step_with_torch() -> list[float]:
    import torch

    from opsnn.optim import AdamW

    weight = torch.ones(2, requires_grad=True)
    weight.grad = torch.tensor(GRADIENT)
    AdamW([weight], lr=0.1, weight_decay=0).step()
    return weight.tolist()


def main(library: str) -> None:
    package = Path(opsnn.__file__).parent
    assert package.is_relative_to(sys.prefix), package
    for name in ("py.typed", "_native.pyi", "lib/libopsnn.so", "include/acl/acl.h"):
        assert (package / name).exists(), name
    weights = {"numpy": step_with_numpy, "torch": step_with_torch}[library]()
    np.testing.assert_allclose(weights, EXPECTED, rtol=1e-6)
    print(f"  opsnn {opsnn.__version__} took a step with {library}")


if __name__ == "__main__":
    main(sys.argv[1])
