"""Tests of the unchanged torch_npu wheel on opsnn. `make test-npu` sets up what they need."""

import os
import subprocess
import sys
import textwrap
import warnings
import zlib

import pytest

with warnings.catch_warnings():
    # The wheel's own source has them, and they show when it is first compiled.
    warnings.filterwarnings("ignore", ".*invalid escape sequence")
    import torch
    import torch_npu  # noqa: F401


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with --slow, as in `make npu-check`")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(autouse=True)
def seed(request):
    """Each test has its own values, whichever others run. This seeds the CPU and every npu."""
    value = zlib.crc32(request.node.name.encode())
    torch.manual_seed(value)
    return value


@pytest.fixture(scope="session")
def soc():
    """The chip that the client takes the device for, such as "Ascend950" or "Ascend910B3"."""
    return torch.npu.get_device_name()


@pytest.fixture
def run_program(tmp_path):
    """Runs source text in a fresh Python, which takes seconds, and returns the finished process.

    Upper-case keywords are environment variables, and None removes one.
    """

    def run(source, *arguments, check=True, timeout=100, **variables):
        path = tmp_path / "program.py"
        path.write_text(textwrap.dedent(source))
        environment = {k: str(v) for k, v in (os.environ | variables).items() if v is not None}
        done = subprocess.run(
            [sys.executable, path, *map(str, arguments)],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    return run
