"""`opsnn run` leaves files whole whatever befalls it, and keeps what it does not use."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors

from opsnn.cli import main

STEP = ["run", "ApplyAdadelta", "lr=1", "rho=0.5", "epsilon=0.5", "grad=1", "accumUpdate=u.npy"]
IN_PLACE = [*STEP, "var=v.npy", "accum=a.npy", "--in-place"]
STOPS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@pytest.fixture
def state(tmp_path, monkeypatch):
    """Gives the first value of each file in the folder."""
    monkeypatch.chdir(tmp_path)
    for name in "vau":
        np.save(name, np.zeros(3, np.float32))
    return lambda: {path.name: float(np.load(path)[0]) for path in Path().iterdir()}


OLD = {"v.npy": 0, "a.npy": 0, "u.npy": 0}
NEW = pytest.approx({"v.npy": -(0.5**0.5), "a.npy": 0.5, "u.npy": 0.25})


@pytest.fixture
def send_after(monkeypatch):
    """Has a signal follow each call of a function in `os`, with the handling of a new process."""
    before = {number: signal.getsignal(number) for number in STOPS}

    def arrange(name, number, handling=signal.SIG_DFL):
        real = getattr(os, name)

        def signalling(*arguments):
            real(*arguments)
            assert signal.getsignal(number) != signal.SIG_DFL  # It would end the tests.
            signal.raise_signal(number)

        signal.signal(number, handling)
        monkeypatch.setattr(os, name, signalling)

    yield arrange
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("number", STOPS)
@pytest.mark.parametrize(
    ("during", "done", "files"),
    [("fsync", "", OLD), ("replace", "wrote v.npy, a.npy, u.npy, and then: ", NEW)],
)
def test_a_signal_changes_all_files_or_none(state, send_after, capsys, number, during, done, files):
    send_after(during, number)
    assert main(IN_PLACE) == 128 + number
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"opsnn: {done}interrupted")
    assert state() == files
    assert signal.getsignal(number) == signal.SIG_DFL


def test_an_ignored_signal_stays_ignored(state, send_after):
    send_after("fsync", signal.SIGHUP, signal.SIG_IGN)
    assert main(IN_PLACE) == 0
    assert state() == NEW


def test_a_signal_leaves_no_draft_of_a_page(state, send_after):
    send_after("fsync", signal.SIGTERM)
    assert main(["explain", "Neg", "--shape", "9", "--html", "page.html"]) == 128 + signal.SIGTERM
    assert state() == OLD


def test_a_report_that_cannot_be_printed_does_not_hide_the_write(state):
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "opsnn", *IN_PLACE]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
        assert state() == NEW
        assert subprocess.run(command, stdout=full, stderr=full).returncode == 3
    assert done.returncode == 3
    assert done.stderr == (
        "opsnn: wrote v.npy, a.npy, u.npy, and then: "
        "cannot print the report: No space left on device\n"
    )


def write_safetensors(path, tensors, metadata):
    """Each tensor is a dtype, a shape, and its bytes or the length of a hole."""
    header, end = {"__metadata__": metadata}, 0
    for name, (dtype, shape, data) in tensors.items():
        start, end = end, end + (data if isinstance(data, int) else len(data))
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for _, _, data in tensors.values():
            file.seek(data, os.SEEK_CUR) if isinstance(data, int) else file.write(data)
        file.truncate()


def test_tensors_of_dtypes_that_numpy_lacks_are_kept(command):
    others = {"e4": ("F8_E8M0", [3], b"\x01\x7f\xff"), "é5": ("F8_E5M2", [2, 1], b"ab")}
    state = {
        "var": ("F32", [3], np.zeros(3, "f4").tobytes()),
        "accum": ("F64", [], np.zeros((), "f8").tobytes()),  # A number, which will grow.
    }
    write_safetensors("s.safetensors", others | state, {"by": "mé"})
    np.save("u.npy", np.zeros(3, np.float32))
    report = command.json(*STEP, "s.safetensors", "--in-place")
    assert report["ignored"] == ["s.safetensors:e4", "s.safetensors:é5"]

    stored = dict(safetensors.deserialize(Path("s.safetensors").read_bytes()))
    found = {name: (t["dtype"], t["shape"], bytes(t["data"])) for name, t in stored.items()}
    assert found.pop("accum") == ("F32", [3], np.full(3, 0.5, "f4").tobytes())
    assert np.frombuffer(found.pop("var")[2], "f4") == pytest.approx([-(0.5**0.5)] * 3)
    assert found == others
    with safetensors.safe_open("s.safetensors", "np") as file:
        assert file.metadata() == {"by": "mé"}
    assert "e4: cannot read dtype F8_E8M0" in command.error("run", "Neg", "x=s.safetensors:e4")


def test_members_of_an_archive_that_are_no_tensors_are_kept(command):
    zeros = np.zeros(3, np.float32)
    np.savez("s.npz", var=zeros, accum=zeros, config=np.array({"a": 1}))
    np.save("u.npy", zeros)
    with zipfile.ZipFile("s.npz", "a") as archive:
        archive.writestr("notes.txt", "step 7")
        objects = archive.read("config.npy")
    command.text(*STEP, "s.npz", "--in-place")
    with np.load("s.npz") as archive:
        assert archive["accum"].tolist() == [0.5] * 3
        assert (archive.zip.read("notes.txt"), archive.zip.read("config.npy")) == (
            b"step 7",
            objects,
        )


def test_only_the_tensors_that_are_used_need_fit_in_memory(tmp_path, fresh_python):
    tensors = {"huge": ("F32", [2**30], 2**32), "small": ("I8", [1], b"\x05")}
    write_safetensors(tmp_path / "s.safetensors", tensors, {})
    code = """
import os, resource, sys, opsnn.cli
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
os.dup2(1, 2)
for name in ("small", "huge"):
    print(opsnn.cli.main(["run", "Neg", f"x=s.safetensors:{name}"]), flush=True)
"""
    *_, row, passed, line, failed = fresh_python(code, OPENBLAS_NUM_THREADS="1").splitlines()
    assert "-5" in row.split() and (passed, failed) == ("0", "1")
    assert line.startswith("opsnn: s.safetensors:huge: is damaged or too large: out of memory")
