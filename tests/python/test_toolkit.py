"""The package as the toolkit root that a client's own build steps expect."""

import os
import shlex
import sys
from pathlib import Path

from support import REPOSITORY, run

PROJECT = REPOSITORY / "tests/checks/consumer/toolkit"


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
    bare = ("env", "-i", f"PATH={os.environ['PATH']}", f"XDG_CACHE_HOME={tmp_path / 'a cache'}")
    assert run(*bare, "bash", "-euc", script, cwd=tmp_path).stdout.startswith("weight -0.333333")
