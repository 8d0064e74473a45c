"""The CUDA back end from Python, with its kernels run on the host by tests/cuda/fake."""

import os
from pathlib import Path

import pytest

BUILT = Path(__file__).parents[3] / "build/dev/tests/cuda"
LIBRARY, RUNTIME = BUILT / "libopsnn_cuda_on_host.so", BUILT / "libfake_cudart.so"
SAMPLES = int(os.environ.get("OPSNN_TEST_SAMPLES", "4"))

# Loaded first and globally, this library answers the extension's calls in place of libopsnn. Torch
# comes before it, since it may bring a newer C++ runtime.
PRELUDE = f"""
import ctypes, sys, torch
ctypes.CDLL({str(LIBRARY)!r}, ctypes.RTLD_GLOBAL)
runtime = ctypes.CDLL({str(RUNTIME)!r})
runtime.fakeTreatHostAsDevice()
"""

pytestmark = pytest.mark.skipif(not LIBRARY.exists(), reason="`make test-cpp` builds its library")


def test_every_formula_against_its_float64_oracle(fresh_python):
    code = f"""
import dataclasses
from opsnn import _definitions
from opsnn._check import sampled, table

sys.path.append({str(Path(__file__).parent)!r})
from cuda_refusals import drop_those_of_data

sampled._THREAD_COUNTS = ()  # The host's threads play no part.
checked = 0
for op in _definitions.all_operators():
    kernels = [kernel for kernel in op.kernels if kernel.name == "cuda_stream"]
    if kernels and not op.in_place_twin and (row := table.find(op)):
        drop_those_of_data(op)
        before = runtime.fakeLaunchCount()
        # The fourth sample is large. That tests the grid, which all the formulas share.
        samples = {SAMPLES} if checked % 4 == 0 else {SAMPLES - 1}
        tally = sampled.check(dataclasses.replace(op, kernels=tuple(kernels)), row, samples)
        assert runtime.fakeLaunchCount() > before and not tally.failure, (op.name, tally.failure)
        checked += 1
print(checked)
"""
    assert int(fresh_python(PRELUDE + code, OPSNN_DEVICE="cuda")) >= 100


def test_float64_norms_and_conversions_at_their_edges(fresh_python):
    code = """
from opsnn import ops

for size in (1e200, 1e-200):
    xs = [torch.full((3600,), size, dtype=torch.float64), torch.full((3600,), 2.0)]
    wide, narrow = ops.ForeachNorm(xs, 2)
    assert abs(wide.item() / (60 * size) - 1) < 1e-14 and narrow.item() == 120
assert ops.Norm(torch.tensor([torch.inf, torch.nan], dtype=torch.float64)).isnan()

out = torch.empty(1, dtype=torch.bfloat16)
ops.InplaceCopy(out, torch.tensor([1 + 2**-8 + 2**-40], dtype=torch.float64))
assert out.item() == 1 + 2**-7
ops.InplaceCopy(out, torch.tensor([2**62 + 2**54 + 1]))
assert out.item() == 2**62 + 2**55
x = torch.tensor([123456789])
assert ops.Muls(x, 1.0, out=x).item() == 123456789
x, y = torch.tensor([7, -7, -7]), torch.tensor([2, 0, 2])
assert ops.FloorDivide(x, y)[::2].tolist() == [3, -4]
assert ops.RemainderTensorTensor(x, y)[::2].tolist() == [1, 1]
print(runtime.fakeLaunchCount())
"""
    assert int(fresh_python(PRELUDE + code, OPSNN_DEVICE="cuda")) > 0


def test_the_optimizers(fresh_python):
    arguments = ["-q", "-p", "no:cacheprovider", str(Path(__file__).with_name("cuda_steps.py"))]
    code = f"import pytest; sys.stdout = sys.stderr; sys.exit(pytest.main({arguments!r}))"
    fresh_python(PRELUDE + code, OPSNN_TEST_FAKE_CUDA=str(RUNTIME))
