"""No call of an OpInfo entry is wrong, refused or left to ATen; see opinfo_sweep.py.

By default each entry gives one sample in two dtypes. --all-samples takes all its reference inputs.
"""

import pytest
import torch
from opinfo_answers import LACKING, is_free
from opinfo_sweep import DTYPES, entries, functional_of, sweep

from opsnn._torch import decompositions, lowering
from opsnn._torch.aliasing import is_view

aten = torch.ops.aten
SHARES = 12


@pytest.fixture(autouse=True)
def one_thread():
    """The samples are tiny, and waking a second thread for each call takes most of the time."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("share", range(SHARES))
def test_entries(share, request):
    names = entries()[share::SHARES]
    if request.config.getoption("--all-samples"):
        findings = sweep(names)
    else:
        findings = sweep(names, [torch.float32, DTYPES[1 + share % 5]], most=1)
    assert not findings.unexpected(), str(findings)
    assert findings.calls.total() > 4 * len(names)


def test_a_wrong_result_and_a_call_in_aten_are_found(monkeypatch):
    monkeypatch.setitem(
        lowering._RULES, aten.neg.default, lambda g, out, x: g("Muls", x, -1.001, out=out)
    )
    monkeypatch.setattr("opinfo_sweep.LACKING", set())
    faults = sweep(["neg", "lgamma"], [torch.float32], most=1).faults
    assert {("WRONG", "aten.neg.default"), ("IN ATEN", "aten.lgamma.default")} <= {
        fault[:2] for fault in faults
    }


def overloads_of(packet):
    return [getattr(packet, name) for name in packet.overloads()]


def runs_on_opsnn(overload):
    return lowering.can_lower(overload) or overload in decompositions.table()


def test_what_is_said_to_be_lacking_is():
    assert not [each for packet in LACKING for each in overloads_of(packet) if runs_on_opsnn(each)]


def test_core_aten_is_covered_but_for_the_fourier_transforms():
    names = (
        name[6:] for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")
    )
    packets = {getattr(aten, name.partition(".")[0]) for name in names}
    core = {
        each for packet in packets for each in overloads_of(packet) if torch.Tag.core in each.tags
    }
    assert len(core) >= 180

    def is_covered(overload):
        # Tracing resolves sizes, splits composites and makes every call functional.
        if overload.__name__.startswith("sym_") or overload._can_decompose():
            return True
        if any(argument.is_out for argument in overload._schema.arguments):
            return any(map(runs_on_opsnn, overloads_of(overload.overloadpacket)))
        if overload._schema.is_mutable:
            overload = functional_of(overload) or overload
        return is_view(overload) or is_free(overload) or runs_on_opsnn(overload)

    left = {each.__name__ for each in core if not is_covered(each)}
    assert {name for name in left if not name.startswith("_fft_")} == set()
