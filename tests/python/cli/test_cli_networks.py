"""The commands on operators whose tensors differ in shape and dtype."""

import importlib.util
import json
from pathlib import Path

import numpy as np
import pytest

from opsnn import _native
from opsnn._check import rows, table
from opsnn.cli import _machine, main


@pytest.fixture(autouse=True)
def known_limits(monkeypatch):
    monkeypatch.setattr(_machine, "memory_bandwidth", lambda threads: 5e10)
    monkeypatch.setattr(_native, "compute_limit", lambda threads: 2e11)


def results(command, *words):
    report = command.json("run", *words)
    return {each["name"]: (each["dtype"], each["first_values"]) for each in report["results"]}


def operands(report):
    return [(each["name"], each["dtype"], each["shape"]) for each in report["operands"]]


def test_ops_lists_a_family(command):
    text = command.text("ops", "elementwise")
    assert "Add, InplaceAdd " in text and "Matmul" not in text
    assert {op["family"] for op in command.json("ops", "products")} == {"products"}


def test_run_takes_every_kind_of_attribute(command):
    np.save("x", np.array([[1, 2], [3, 4]], "int32"))
    words = ["ReduceSum", "x.npy", "keep_dim=true"]
    assert results(command, *words, "dims=-1", "dtype=fp16") == {"out": ("float16", [3, 7])}
    assert results(command, *words, "dims=[0,1]") == {"out": ("int64", [10])}
    np.save("dims", np.array([0]))
    assert results(command, *words, "dims.npy") == {"out": ("int64", [4, 6])}
    assert results(command, "Adds", "x.npy", "y=1")["out"] == ("int32", [2, 3, 4, 5])
    assert results(command, "Adds", "x.npy", "y=1.0")["out"][0] == "float32"
    assert results(command, "Arange", "start=1", "end=2", "step=0.5")["out"][1] == [1, 1.5]

    np.savez("xs", a=np.float32([2]), b=np.float32([0, 3]))
    listed = results(command, "ForeachDivScalarList", "xs=xs.npz", "s=2,0.5")
    assert listed == {"out.a": ("float32", [1]), "out.b": ("float32", [0, 6])}
    gelu = results(command, "GeluBackwardV2", "dy=2", "x=xs.npz:b", "approximate=tanh")
    assert gelu["dx"][1] == pytest.approx([1, 2.02317], abs=1e-5)


def test_run_leaves_out_masked_outputs(command):
    row, one = np.float32([1, 3]), np.float32([[1]])
    np.savez("in", dy=row[None], x=row[None], mean=2 * one, rstd=one, weight=row, bias=row)
    found = results(command, "LayerNormBackward", "in.npz", "shape=2", "mask=false,false,true")
    assert found == {"dbias": ("float32", [1, 3])}


def test_run_updates_a_twin_in_its_file(command):
    np.savez("in", x=np.float32([[1], [2]]), y=np.float64(0.5))
    command.text("run", "InplaceMul", "in.npz", "--in-place")
    assert np.load("in.npz")["x"].tolist() == [[0.5], [1]]


def test_explain_takes_operands_of_their_own_shapes_and_dtypes(command):
    report = command.json("explain", "Matmul", "a=512x256", "b=[256,128]:bf16")
    assert operands(report) == [
        ("a", "float32", [512, 256]),
        ("b", "bfloat16", [256, 128]),
        ("out", "float32", [512, 128]),
    ]
    assert report["device"] == "sim"
    words = ["explain", "Matmul", "--shape", "512,256", "--shape", "256,128", "--device", "cpu"]
    text = command.text(*words, "--html", "page.html")
    assert "b: float32 [256, 128]" in text and "Units" in text and "Tiles" not in text
    assert "Units of work" in Path("page.html").read_text()


def test_explain_finds_a_convolution_compute_bound(command):
    geometry = ["stride=1,1", "padding=1,1", "dilation=1,1", "outputPadding=0,0", "groups=1"]
    report = command.json("explain", "Convolution", "x=1,64,8,8", "w=32,64,3,3", *geometry)
    assert operands(report)[-1] == ("out", "float32", [1, 32, 8, 8])
    assert (report["flops"], report["bound"]) == (2 * 32 * 8 * 8 * 64 * 3 * 3, "compute")


def test_explain_shows_the_cross_core_merge(command):
    text = command.text("explain", "Softmax", "x=2,100000", "dim=1", "--html", "page.html")
    assert "cross-core merge" in text.partition("Stage")[2]
    assert "<td>cross-core merge</td>" in Path("page.html").read_text()


def test_explain_takes_lists(command):
    report = command.json("explain", "ForeachSqrt", "xs=3", "xs=2,2:fp16", "--device", "cpu")
    assert operands(report)[2:] == [("out", "float32", [3]), ("out", "float16", [2, 2])]


def test_a_saved_report_brings_its_call(command):
    report = command.json("explain", "Add", "x=5000", "y=5000", "alpha=2")
    Path("plan.json").write_text(json.dumps(report))
    assert report["device"] == "sim"
    assert command.json("explain", "Add", "--plan", "plan.json") == report


def test_check_runs_the_table(command):
    report = command.json("check", "InplaceAdd", "--samples", 16)
    assert (report["passed"], report["cases"]) == (True, 16) and report["cases_on_sim"] > 0
    assert "PASSED" in command.text("check", "Matmul", "--samples", 2, "--seed", 7)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"oracle": lambda a: -a.x * (1 + 1e-6)}, "ulps off, 4 allowed"),
        ({"oracle": lambda a: -a.x.flatten()}, "inferred, given"),
        ({"oracle": lambda a: (-a.x).nan_to_num()}, "wrong_value"),
        ({"dtypes": lambda a: a.x.bool().dtype}, "expected torch.bool inferred"),
        ({"check": lambda result, x: np.testing.assert_equal(0, 1, "no")}, "not equal: no"),
        ({}, "but the call ran"),
    ],
)
def test_check_fails_on_any_disagreement(capsys, monkeypatch, change, message):
    def sample(d):
        return (d.tensor(d.shape(), dtype=rows.ones().dtype, special=True),)

    monkeypatch.setitem(table.ROWS, "Neg", {"sample": sample, "ulps": 4} | change)
    monkeypatch.setitem(rows.REFUSALS, "Neg", [rows.Refusal("x:", (rows.ones(2),), {})])
    assert main(["check", "Neg", "--samples", "16", "--json"]) == 1
    assert message in json.loads(capsys.readouterr().out)["failure"]["message"]


def test_check_says_that_it_needs_torch(command, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "against PyTorch, which is not installed" in command.error("check", "Neg")
