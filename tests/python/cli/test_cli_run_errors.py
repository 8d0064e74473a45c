"""Bad input to `opsnn run` gets one line that names the cause, and changes no file."""

import errno
import itertools
import os
import pickle
import shlex
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import torch

ADADELTA = "run ApplyAdadelta lr=0.5 rho=0.5 epsilon=0.25 "
ADAM = "run FusedAdam expAvgs=0 expAvgSqs=0 stateSteps=0 "
ONES = np.ones((2, 3), np.float32)
STATE = dict.fromkeys(["var", "accum", "accumUpdate", "grad"], ONES)


class LeavesATrace:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.fixture
def refused(command):
    np.save("ones.npy", ONES)
    np.savez("state.npz", **STATE)
    np.savez_compressed("small.npz", **STATE)
    safetensors.numpy.save_file(STATE, "state.safetensors")
    np.savez("partial.npz", var=ONES, accum=ONES)
    np.savez("twins.npz", Grad=ONES, GRAD=ONES)
    np.savez("nothing.npz")
    np.savez("odd.npz", f64=np.ones((2, 3)), int=np.ones((2, 3), np.int32), text="a", c=[1j])
    np.savez("half.npz", f16=ONES.astype(np.float16), bf16=ONES.astype(ml_dtypes.bfloat16))
    np.save("wide.npy", np.ones((2, 4), np.float32))
    np.save("objects.npy", np.array([LeavesATrace()]))
    np.savez("objects.npz", grad=np.array([LeavesATrace()]))
    Path("pickle.npy").write_bytes(pickle.dumps(LeavesATrace()))
    torch.save({"grad": torch.ones(2, 3)}, "model.pt")
    Path("text.npy").write_text("1,2,3\n4,5,6\n")
    Path("old.npz").write_text("an earlier result")
    Path("link.npz").symlink_to("state.npz")
    os.link("state.npz", "hard.npz")
    Path("folder.npz").mkdir()
    Path("bad.npz").write_bytes(Path("state.npz").read_bytes().replace(b"\x80?", b"\x81?"))
    with open("huge.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (2**58,)}
        np.lib.format.write_array_header_1_0(file, header)

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in Path().iterdir()}

    def run(line):
        before = contents()
        message = command.error(*shlex.split(line))
        assert contents() == before
        return message

    return run


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("absent.npz", "absent.npz: No such file"),
        ("folder.npz", "folder.npz: is not a regular file"),
        ("state.npz grad=absent.npy", 'grad: "absent.npy" is neither a number nor an existing'),
        ("state.npz grad=0,5", 'grad: "0,5" is neither a number'),
        ("state.npz grad=text.npy", "text.npy: is not a .npy, .npz or .safetensors file"),
        ("state.npz grad=objects.npy", "objects.npy: holds pickled objects"),
        ("state.npz grad=objects.npz", "objects.npz:grad: holds pickled objects"),
        ("state.npz grad=pickle.npy", "pickle.npy: holds pickled objects"),
        ("state.npz grad=model.pt", "model.pt: holds pickled objects"),
        ("bad.npz", "bad.npz:var: is truncated or damaged"),
        ("state.npz grad=huge.npy", "huge.npy: is damaged or too large"),
        ("partial.npz", "missing accumUpdate (average squared update), grad (gradient)"),
        ("state.npz grad=partial.npz", 'has no tensor "grad"; it holds "var" and "accum"'),
        ("state.npz grad=state.safetensors:g", 'state.safetensors: has no tensor "g"'),
        ("state.npz ones.npy", 'holds "ones", and no input of ApplyAdadelta has such a name'),
        ("state.npz partial.npz", "both state.npz:var and partial.npz:var match"),
        ("state.npz grad=twins.npz:grad", '"grad" could mean "Grad" or "GRAD"'),
        ("state.npz var=odd.npz:f64", "var: expected dtype float32 or float16, given float64"),
        ("state.npz grad=odd.npz:int", "grad: expected dtype float32 like var, given int32"),
        ("state.npz var=half.npz:bf16", "given bfloat16"),
        ("state.npz grad=odd.npz:text", "odd.npz:text: expected a dtype of numbers"),
        ("state.npz grad=odd.npz:c", "given complex128"),
        ("state.npz grad=wide.npy", "grad: expected shape [2, 3] like var, given [2, 4]"),
        ("state.npz var=half.npz:f16 grad=1e6", "grad: 1e+06 would become inf in float16"),
        ("state.npz var=half.npz:f16 grad=1e-9", "grad: 1e-09 would become 0 in float16"),
        ("state.npz gard=ones.npy", "did you mean grad?"),
        ("state.npz lr=1", "lr: is given 2 times"),
        ("var=1 accum=1 accumUpdate=1 grad=1", "no tensor comes from a file"),
    ],
)
def test_bad_input(refused, words, cause):
    assert cause in refused(f"{ADADELTA}{words} -o old.npz")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("params=state.npz grads=partial.npz", 'gradsRef: has no tensor "accumUpdate"'),
        ("params=partial.npz grads=state.npz", 'paramsRef has no tensor to go with "accumUpdate"'),
        ("params=ones.npy params=ones.npy grads=partial.npz", 'gradsRef: has no tensor "0"'),
        ("params=ones.npy params=state.npz grads=1", "each must be 1 tensor"),
        ("params=nothing.npz grads=1", "paramsRef: the file holds no tensor"),
        ("params=ones.npy grads=1 amsgrad=true", "missing maxExpAvgSqsRef"),
        ("params=ones.npy grads=1 amsgrad=2", "amsgrad: expected true or false, given 2"),
        ("params=ones.npy grads=1 beta1=1", "beta1: expected a number in [0, 1), given 1"),
        ("params=ones.npy grads=1 lr=ones.npy", "lr: expected 1 number, given shape [2, 3]"),
        ("params=ones.npy grads=1 -o grads=g.npy", "gradsRef: this call does not change it"),
        ("params=ones.npy grads=1 --in-place", "expAvgsRef.0 replaces nothing in a file"),
    ],
)
def test_bad_lists_and_attributes(refused, words, cause):
    assert cause in refused(ADAM + words)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-o state.npz", "state.npz: is an input"),
        ("-o ./folder.npz/../state.npz", "is an input"),
        ("-o link.npz", "link.npz: is an input"),
        ("-o hard.npz", "hard.npz: is an input"),
        ("-o out.npy", "a .npy file holds 1 tensor, and there are 3"),
        ("-o out.csv", "must end in .npy, .npz or .safetensors"),
        ("-o absent/out.npz", "there is no directory"),
        ("-o folder.npz", "not a regular file"),
        ("-o var=out.npy", 'no result is named "var"; did you mean varOut?'),
        ("--overwrite", "--overwrite goes with -o"),
        ("--in-place var=ones.npy accum=ones.npy", "two results would replace ones.npy"),
    ],
)
def test_bad_output(refused, words, cause):
    assert cause in refused(f"{ADADELTA}state.npz {words}")


@pytest.mark.parametrize("name", ["ones.npy", "state.npz", "small.npz", "state.safetensors"])
def test_truncated_anywhere(refused, name):
    whole = Path(name).read_bytes()
    for length in [0, 1, 5, 8, 9, *range(10, len(whole), len(whole) // 12), len(whole) - 1]:
        Path("cut").write_bytes(whole[:length])
        assert "cut: is truncated" in refused(ADADELTA + "state.npz grad=cut"), length


def fail_at(monkeypatch, name, count, number):
    """Makes that call of the function in `os` fail."""
    real, calls = getattr(os, name), itertools.count(1)

    def failing(*arguments):
        if next(calls) == count:
            raise OSError(number, os.strerror(number))
        return real(*arguments)

    monkeypatch.setattr(os, name, failing)


def test_full_disk_leaves_every_file_as_it_was(refused, monkeypatch):
    fail_at(monkeypatch, "fsync", 2, errno.ENOSPC)
    message = refused(ADADELTA + "state.npz accum=state.safetensors --in-place")
    assert "state.safetensors: cannot write: No space left on device" in message


@pytest.mark.parametrize("has_links", [True, False])
def test_a_rename_that_fails_undoes_those_before_it(refused, monkeypatch, has_links):
    fail_at(monkeypatch, "replace", 3, errno.EBUSY)
    if not has_links:
        fail_at(monkeypatch, "link", 1, errno.EPERM)
    outputs = "-o varOut=old.npz -o accumOut=new.npy -o accumUpdateOut=wide.npy"
    assert "wide.npy: cannot write" in refused(f"{ADADELTA}state.npz {outputs}")


@pytest.mark.parametrize(
    ("trace", "words"),
    [
        ("state.npz", "state.npz"),
        ("link.npz", "state.npz --in-place"),
        ("state.safetensors", "state.npz grad=state.safetensors:var"),
        ("old.npz", "state.npz -o varOut=old.npz"),
        ("new.npz", "state.npz -o ./new.npz"),
        ("text.npy", "state.npz --plugin text.npy"),
    ],
)
def test_a_trace_may_not_be_another_file_of_the_command(refused, monkeypatch, trace, words):
    monkeypatch.setenv("OPSNN_TRACE", trace)
    assert f"OPSNN_TRACE: {trace} is a file of this command" in refused(ADADELTA + words)


def test_a_page_may_not_be_a_plugin(refused):
    assert "is an input" in refused("explain Neg --shape 9 --plugin text.npy --html text.npy")
