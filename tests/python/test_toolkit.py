"""The package as the toolkit root that a client's own build steps expect."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).parents[1] / "checks" / "consumer" / "toolkit"


def test_setenv_builds_and_runs_a_program(tmp_path: Path) -> None:
    # Only the one variable is kept from `opsnn env`, so the script must supply the rest.
    script = f"""
        root=$(eval "$({shlex.quote(sys.executable)} -m opsnn env)"; echo "$ASCEND_HOME_PATH")
        source "$root/bin/setenv.bash"
        test "$ASCEND_HOME_PATH" = "$root" -a "$ASCEND_TOOLKIT_HOME" = "$root"
        cmake -G Ninja {shlex.quote(str(PROJECT))} >&2
        cmake --build . >&2
        ./consumer
    """
    environment = {"PATH": os.environ["PATH"], "XDG_CACHE_HOME": str(tmp_path / "a cache")}
    result = subprocess.run(
        ["bash", "-euc", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("weight -0.333333")
