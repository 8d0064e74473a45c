"""The checkout, and other processes."""

import os
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


def run(*words, status=0, cwd=None, timeout=None, **variables):
    """Runs a program with these variables added to its environment, and checks how it exits."""
    environment = os.environ | variables
    done = subprocess.run(
        words, cwd=cwd, env=environment, capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def python(*words, **options):
    return run(sys.executable, *words, **options)


def searching(folder):
    """The variable that puts a folder first on Python's path."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))}
