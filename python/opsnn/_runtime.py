"""The library's settings."""

import json
from typing import Any

from opsnn import _native


def describe() -> dict[str, Any]:
    """The report of opsnnDescribeRuntime: version, device, instruction set, threads, switches."""
    report: dict[str, Any] = json.loads(_native.describe_runtime())
    return report


def is_simulated() -> bool:
    """Whether this thread's calls go to sim."""
    return bool(describe()["device"] == "sim")
