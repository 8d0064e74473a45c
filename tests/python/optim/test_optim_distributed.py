import subprocess
import sys
from pathlib import Path


def test_fsdp2_checkpoints_and_zero_on_two_ranks(tmp_path):
    script = Path(__file__).with_name("two_ranks.py")
    done = subprocess.run(
        [sys.executable, script, tmp_path], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
