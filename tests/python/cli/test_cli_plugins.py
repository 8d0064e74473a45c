"""Plug-ins, each time in a new process: one that has been loaded stays for good."""

import json
import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import python, run, searching

from opsnn import _paths

SMALL_SIM = "sim:cores=2,ub_bytes=768"


def build(name, folder):
    library = folder / f"lib{name}.so"
    source, root = Path(__file__).with_name(f"{name}_plugin.cc"), _paths.root()
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{root}/include", f"-L{root}/lib", "-lopsnn"]
    run("c++", source, *flags, "-o", library)
    return library


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return build("faulty", tmp_path_factory.mktemp("plugin"))


def check(plugin, *words, status):
    done = python("-m", "opsnn", "check", *words, "--plugin", plugin, "--json", status=status)
    return json.loads(done.stdout)


def advertise(site, name, package):
    folder = site / f"{name}-1.0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (folder / "entry_points.txt").write_text(f"[opsnn.plugins]\n{name} = {package}\n")


def test_installed_plugins_load_without_import_and_broken_ones_warn(plugin, tmp_path):
    for package in ("good/inner", "damaged"):
        (tmp_path / package).mkdir(parents=True)
    (tmp_path / "good/__init__.py").write_text("raise SystemExit('imported')")
    shutil.copy(plugin, tmp_path / "good/inner")
    (tmp_path / "good/inner/extension.so").write_text("not named lib*.so, so left alone")
    (tmp_path / "damaged/libdamaged.so").write_text("not a library")
    for name, package in {"good": "good.inner", "damaged": "damaged", "gone": "gone"}.items():
        advertise(tmp_path, name, package)

    script = "import numpy, opsnn.ops as o; print(o.ScaleRightly(numpy.ones(1, 'f'), factor=3))"
    assert python("-c", script, **searching(tmp_path)).stdout == "[3.]\n"
    listed = python("-m", "opsnn", "ops", **searching(tmp_path))
    assert "ScaleRightly" in listed.stdout
    damaged, gone = sorted(listed.stderr.splitlines())
    assert damaged.startswith("opsnn: warning: plug-in 'damaged'") and "libdamaged.so" in damaged
    assert gone.startswith("opsnn: warning: plug-in 'gone'")


def test_run_loads_a_plugin_by_a_bare_name(plugin, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    words = ("run", "ScaleRightly", tmp_path / "x.npy", "factor=3", "-o", tmp_path / "y.npy")
    python("-m", "opsnn", *words, "--plugin", plugin.name, cwd=plugin.parent)
    assert np.load(tmp_path / "y.npy").tolist() == [3, 6]


def test_a_right_plugin_passes(plugin):
    report = check(plugin, "ScaleRightly", "--device", SMALL_SIM, status=0)
    assert report["passed"] and report["values_compared"] > 1000


def test_a_wrong_value_is_shrunk_and_traced_to_its_tile(plugin):
    failure = check(plugin, "ScaleButOneTile", "--device", SMALL_SIM, status=1)["failure"]
    # Core 1 has a third tile once its half, the larger one, is over 64 elements.
    assert (failure["shapes"], failure["all_shorter_tried"]) == ([[129]], True)
    assert (failure["kind"], failure["element"]) == ("wrong_value", 128)
    assert (failure["core"], failure["tile"], failure["buffer"]) == (1, 2, "y")


def test_numbers_are_tried_away_from_their_defaults(plugin):
    failure = check(plugin, "ScaleByDefault", status=1)["failure"]
    assert failure["shapes"] == [[1]] and failure["settings"]["factor"] != 1


def test_the_allowed_error_can_be_raised(plugin):
    words = ("ScaleRoughly", "--dtype", "float32", "--device", SMALL_SIM)
    assert not check(plugin, *words, status=1)["passed"]
    report = check(plugin, *words, "--max-ulps", "200", status=0)
    # A relative error of 1e-5 is 84 to 168 ulps, by where in its binade a value lies.
    assert 150 < report["dtypes"]["float32"]["largest_error_ulps"] < 170


def test_a_shape_rule_steers_the_sweep_and_a_tiling_function_may_decline(plugin):
    report = check(plugin, "GroupSums", status=0)
    assert report["values_compared"] > 300 and 200 < report["longest"] <= 1000
    assert all("at most 1000" in case["reason"] for case in report["declined"])
    assert min(case["shapes"] for case in report["declined"]) == [[1032]]
    words = ("-m", "opsnn", "check", "GroupSums", "x=7", "--plugin", plugin)
    assert "GroupSums: width: expected a divisor" in python(*words, status=1).stderr


def test_sizes_are_rounded_up_for_a_tiling_function_that_takes_only_whole_blocks(plugin):
    report = check(plugin, "GroupSumsOf16", "--dtype", "float32", status=0)
    assert report["longest"] == 272 and report["declined"][0]["shapes"] == [[4]]


def test_a_sum_may_lose_float32s_bits_and_not_those_of_16(plugin):
    failure = check(plugin, "GroupSumsTermByTerm", status=1)["failure"]
    assert (failure["kind"], failure["dtype"]) == ("wrong_value", "float16")
    assert failure["shapes"][0][0] % failure["settings"]["width"] == 0


def test_tuning_rejects_a_faster_plan_that_computes_something_else(plugin):
    words = ("ScaleByEighths", "--shape", "256", "--device", "sim:cores=1,vector_bytes_per_cycle=4")
    words += ("--effort", "0.05", "--plugin", plugin, "--json")
    report = json.loads(python("-m", "opsnn", "tune", *words).stdout)
    assert report["wrong"][0].startswith("wrong_value")
    assert report["plan"]["terms"] == 8 and report["plan"]["tile"] > 8 and report["speedup"] > 1


def test_tuning_outlives_a_plugin_that_crashes_on_other_values(plugin):
    words = ("ScaleFragilely", "--shape", "256", "--device", "sim:cores=1", "--fix", "terms")
    words += ("--effort", "0.2", "--plugin", plugin, "--json")
    report = json.loads(python("-m", "opsnn", "tune", *words).stdout)
    crashes = "\n".join(report["crashes"])
    assert re.search(r"\(Aborted\) with .*ub_bytes=", crashes)
    assert re.search(r"\(Floating.*\) with .*tile=4", crashes)
    assert report["speedup"] > 1 and report["checked_against"] == "the float64 reference"


def test_a_plugin_is_described_by_the_functions_that_call_it(plugin):
    lines = python("-m", "opsnn", "ops", "ScaleRightly", "--plugin", plugin).stdout.splitlines()
    assert lines[1].endswith('("ScaleRightly", ...) and opsnnRun, in opsnn/opsnn.h')


# In one process, for speed.
CHECK_EACH = """
import contextlib, io, json, sys
from opsnn import _definitions, _plugins, cli

def check(*words):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        cli.main(["check", *words, "--json"])
    return json.loads(printed.getvalue())

_plugins.load(sys.argv[1])
reports = {o.name: check(o.name, "--device=cpu") for o in _definitions.all_operators() if o.plugin}
reports["on sim"] = check("SiluMul", "--dtype=float32", "--shape=100003")
reports["at one shape"] = check("BadOverflow", "--shape=3,5")
print(json.dumps(reports))
"""


@pytest.fixture(scope="module")
def range_reports(tmp_path_factory):
    library = build("range", tmp_path_factory.mktemp("plugin"))
    return json.loads(python("-c", CHECK_EACH, library).stdout)


def test_right_formulas_pass_over_the_whole_range_without_warnings(range_reports):
    failed = {name for name, report in range_reports.items() if not report["passed"]}
    assert failed == {name for name in range_reports if name.startswith("Bad")} | {"at one shape"}
    assert range_reports["on sim"]["warnings"] == []


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("BadOverflow", 84, 85),  # g * exp(g) passes float32's largest value at 84.3.
        ("at one shape", 84, 200),
        ("BadClamp", 6, 6.1),
        ("BadTail", 50, 51),
        ("BadSquares", 2.0**64, 2.0**65),
        ("BadNearZero", 5e-21, 1e-20),
        ("BadAtZero", 0, 0),
        ("BadAtInfinity", math.inf, math.inf),
    ],
)
def test_a_failure_names_the_mildest_input_that_shows_it(range_reports, name, least, most):
    failure = range_reports[name]["failure"]
    assert (failure["kind"], failure["shapes"]) == ("wrong_value", [[1]])
    given = re.search(r"for g=(.*), u=(.*)", failure["message"]).groups()
    assert any(least * (1 - 1e-8) <= abs(float(text)) <= most for text in given)


def test_a_formula_that_swallows_nan_fails(range_reports):
    assert "expected nan, for g=nan" in range_reports["BadAtNan"]["failure"]["message"]
