"""Gives a case a process of its own, under a memory cap, with empty compiler caches."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opsnn import _runtime
from opsnn.cli._bench import memory
from opsnn.cli._bench.models.cases import DTYPES, Case
from opsnn.cli._errors import CommandError, cause


def measure(case: Case, engines: Sequence[str], rounds: int) -> dict[str, Any]:
    """What `race.measure` returns, or else why it "failed"."""
    with tempfile.TemporaryDirectory(prefix="opsnn-bench-") as folder:
        answer = Path(folder, "answer.json")
        request = json.dumps([dataclasses.asdict(case), engines, rounds, str(answer)])
        done = subprocess.run(
            [sys.executable, "-m", __name__, request],
            env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": folder, "PYTHONSAFEPATH": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        if sys.flags.dev_mode:
            print(done.stdout, end="", file=sys.stderr)
        if answer.exists():
            return dict(json.loads(answer.read_text()))
    status = done.returncode
    ending = signal.strsignal(-status) if status < 0 else f"status {status}"
    return {"failed": ": ".join([f"its process ended ({ending})", *done.stdout.splitlines()[-1:]])}


def _serve(case: Case, engines: Sequence[str], rounds: int) -> Any:
    import torch

    from opsnn.cli._bench.models import named, race, workloads

    memory.cap()
    torch.set_num_threads(_runtime.describe()["threads"])
    # The engines share each function's cache, and past its limit would run eagerly, unseen.
    torch._dynamo.config.cache_size_limit *= len(engines)
    try:
        task = named.build(case.model, case.step) if case.model else workloads.build(case.step)
        return race.measure(task, getattr(torch, DTYPES[case.dtype]), engines, rounds)
    except CommandError as error:
        return {"failed": str(error)}
    except Exception as error:
        return {"failed": f"PyTorch cannot run it: {type(error).__name__}: {cause(error)}"}


if __name__ == "__main__":
    fields, *settings, path = json.loads(sys.argv[1])
    Path(path).write_text(json.dumps(_serve(Case(**fields), *settings)))
