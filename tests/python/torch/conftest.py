import pytest
import torch

import opsnn


@pytest.fixture(autouse=True)
def nothing_compiled():
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    opsnn.report(reset=True)
