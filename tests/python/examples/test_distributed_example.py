import os
import signal
import subprocess
import sys
from pathlib import Path

import torch

import opsnn.optim

LAUNCHER = Path(__file__).parents[3] / "examples" / "pytorch" / "distributed.sh"


def test_every_optimizer_resumes_under_fsdp2_and_zero(tmp_path):
    environment = os.environ | {"PYTHON": sys.executable, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        ["sh", LAUNCHER], env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as launcher:
        try:
            output, _ = launcher.communicate(timeout=300)
        finally:
            if launcher.poll() is None:
                os.killpg(launcher.pid, signal.SIGTERM)  # torchrun then stops its ranks.
    assert launcher.returncode == 0
    # The example compares with torch's own class, whose Rprop does not take DTensors.
    optimizers = [
        name for name in opsnn.optim.__all__ if hasattr(getattr(torch.optim, name, None), "step")
    ]
    # It also asks for native steps, which Muon and Adafactor do not take on a shard.
    optimizers = set(optimizers) - {"Rprop", "Muon", "Adafactor"}
    assert {tuple(line.split()[:2]) for line in output.splitlines()} == {
        (sharding, name) for sharding in ("Fsdp2", "Zero") for name in optimizers
    }
