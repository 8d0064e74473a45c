import contextlib
import ctypes
import os
import sys
from unittest import mock

import hypothesis
import pytest
from support import python

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow-docs", action="store_true", help="also run the docs' slow commands")
    parser.addoption("--all-samples", action="store_true", help="all OpInfo samples, more programs")


@pytest.fixture(autouse=True)
def seeded():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture(params=["cpu", "sim"])
def each_device(request):
    from opsnn import _planning

    with _planning.on_device(request.param):
        yield


@pytest.fixture
def parser_of():
    """Gives the argument parser that a subcommand of `opsnn` builds."""
    from opsnn import cli

    def capture(name):
        stop = {"autospec": True, "side_effect": SystemExit}
        with mock.patch.object(cli._Parser, "parse_intermixed_args", **stop) as parse:
            assert cli.main([name]) == 0
        return parse.call_args.args[0]

    return capture


@pytest.fixture
def fresh_python(tmp_path):
    """Runs code in a new interpreter, outside the checkout, and returns what it printed."""
    return lambda code, **env: python("-c", code, cwd=tmp_path, timeout=120, **env).stdout.strip()


@pytest.fixture
def disabling():
    """Gives a context in which OPSNN_DISABLE names some switches."""
    from opsnn import _paths

    library = ctypes.CDLL(str(_paths.root() / "lib/libopsnn.so"))

    def read_environment():
        library.aclFinalize()
        assert library.aclInit(None) == 0

    @contextlib.contextmanager
    def context(*switches):
        try:
            with mock.patch.dict(os.environ, OPSNN_DISABLE=",".join(switches)):
                read_environment()
                yield
        finally:
            read_environment()

    return context
