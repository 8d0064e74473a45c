"""The record behind the table of coverage is true of the wheel and of the library."""

import ctypes
import re
from pathlib import Path

import pytest
import torch_npu

LINES = Path(__file__).with_name("entry_points.txt").read_text().splitlines()
RECORDED = {line.split()[0] for line in LINES if not line.startswith("#")}


def test_at_least_680_can_be_found_as_the_client_finds_them():
    library = ctypes.CDLL("libopapi.so")
    found = [
        n for n in RECORDED if hasattr(library, n) and hasattr(library, n + "GetWorkspaceSize")
    ]
    assert len(found) >= 680


@pytest.mark.skipif(not torch_npu.__version__.startswith("2.13."), reason="the record is of 2.13")
def test_the_record_has_the_names_in_the_wheel():
    binary = Path(torch_npu.__file__).with_name("lib").joinpath("libtorch_npu.so").read_bytes()
    names = re.findall(rb"\0(aclnn\w+)GetWorkspaceSize(?=\0)", binary)
    assert {name.decode() for name in names} == RECORDED
