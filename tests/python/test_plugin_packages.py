"""The example plug-ins build and install outside the tree, by CMake and by pip, and then work."""

import json
import math
import shutil

import numpy as np
import pytest
from support import REPOSITORY, python, run, searching

from opsnn import _paths

EXAMPLES = REPOSITORY / "examples" / "plugins"
PROJECTS = ("tutorial_add", "tutorial_swish", "tutorial_gemm")
ONLY_BY_CMAKE = ("tutorial_sum",)

CALL_BOTH = """
import json, numpy as np, opsnn.ops as ops
x = np.array([-1, 1], np.float32)
results = ops.TutorialAdd(x, 10 * x), ops.TutorialSwish(x), ops.TutorialSwish(x, beta=2)
print(json.dumps([result.tolist() for result in results]))
"""


def opsnn(*arguments, **options):
    return python("-m", "opsnn", *arguments, **options).stdout


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A folder with a copy of each project, far from the others' sources."""
    folder = tmp_path_factory.mktemp("plugins")
    for project in PROJECTS + ONLY_BY_CMAKE:
        shutil.copytree(EXAMPLES / project, folder / project)
    return folder


@pytest.fixture(scope="module")
def by_cmake(work):
    for project in PROJECTS + ONLY_BY_CMAKE:
        build = work / "build" / project
        run("cmake", "-S", work / project, "-B", build, f"-DCMAKE_PREFIX_PATH={_paths.root()}")
        run("cmake", "--build", build, "--parallel", "2")
        run("cmake", "--install", build, "--prefix", work / "prefix")
    add, swish, _ = (work / "prefix" / "lib" / f"lib{project}.so" for project in PROJECTS)
    return add, work / "prefix" / "include", swish, {"OPSNN_PLUGINS": f"{add}:{swish}"}


@pytest.fixture(scope="module")
def by_pip(work):
    site = work / "site"
    pip = ("-m", "pip", "install", "--no-build-isolation", "--no-index")
    python(*pip, "--target", site, *(work / project for project in PROJECTS))
    add, swish, _ = (site / f"opsnn_{project}" / f"lib{project}.so" for project in PROJECTS)
    return add, add.parent, swish, searching(site)


@pytest.fixture(params=["by_cmake", "by_pip"])
def installed(request):
    """Add's library and include folder, Swish's library, and the environment that finds both."""
    return request.getfixturevalue(request.param)


@pytest.mark.usefixtures("by_cmake")
@pytest.mark.parametrize(
    ("choice", "levels"),
    [("BUILD_TYPE=", ["-O3"]), ("BUILD_TYPE=Debug", []), ("CXX_FLAGS=-g -O1", ["-O1"])],
)
def test_a_plugin_is_optimised_unless_its_author_chooses(work, choice, levels):
    build = work / "build" / "tutorial_swish"
    blank = ("-DCMAKE_BUILD_TYPE=", "-DCMAKE_CXX_FLAGS=", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")
    run("cmake", build, *blank, f"-DCMAKE_{choice}")
    entries = json.loads((build / "compile_commands.json").read_text())
    (command,) = (entry["command"] for entry in entries if entry["file"].endswith(".cc"))
    assert [word for word in command.split() if word.startswith("-O")] == levels


def test_c_programs_call_them(installed, tmp_path):
    add, headers, swish, _ = installed
    root = _paths.root()
    flags = [f"-I{root}/include", f"-I{headers}", f"-L{root}/lib", "-lopsnn"]
    flags += [f"-Wl,-rpath,{root}/lib:{add.parent}"]
    shutil.copy(EXAMPLES / "tutorial_add" / "main.c", tmp_path)  # Away from the source's header.
    run("cc", tmp_path / "main.c", add, *flags, "-o", tmp_path / "add")
    run("cc", EXAMPLES / "tutorial_swish" / "main.c", *flags, "-o", tmp_path / "swish")
    for device in ("cpu", "sim"):
        assert run(tmp_path / "add", OPSNN_DEVICE=device).stdout == "z = 11 22 33\n"
        assert run(tmp_path / "swish", swish, OPSNN_DEVICE=device).stdout == "y = -0.1192 0.8808\n"


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_python_calls_them(installed, device):
    printed = python("-c", CALL_BOTH, OPSNN_DEVICE=device, **installed[-1]).stdout
    total, *gated = json.loads(printed)
    assert total == [-11, 11]
    for beta, values in enumerate(gated, start=1):
        assert values == pytest.approx([x * (1 + math.tanh(beta * x / 2)) / 2 for x in (-1, 1)])


@pytest.mark.parametrize(
    ("name", "kernel"), [("TutorialAdd", "plugin_kernel"), ("TutorialSwish", "general_rule")]
)
def test_the_command_explains_and_checks_them(installed, name, kernel):
    environment = installed[-1]
    asked = ("explain", name, "--shape", "1000,1000", "--device", "sim", "--json")
    assert json.loads(opsnn(*asked, **environment))["kernel"] == kernel
    assert name in opsnn("check", name, "--dtype", "float32", **environment)


@pytest.mark.usefixtures("by_cmake")
@pytest.mark.parametrize(
    ("name", "status", "kinds"),
    [
        ("AddOutOfBounds", 1, ["out_of_bounds"]),
        ("AddUbOverflow", 1, ["ub_overflow"]),
        ("AddMissingWait", 1, ["missing_wait"]),
        ("AddPlanLayout", 1, ["plan_layout"]),
        ("AddSerial", 0, ["idle_cores", "no_overlap"]),
    ],
)
def test_the_command_diagnoses_each_broken_add(work, name, status, kinds):
    library = work / "build" / "tutorial_add" / "libbroken_add.so"
    report = opsnn("check", name, "--plugin", library, "--json", status=status)
    for kind in kinds:
        assert f'"{kind}"' in report


def test_the_gemm_runs_from_files_and_is_explained(by_pip, tmp_path):
    shapes = {"a": (35, 300), "b": (300, 19), "bias": (19,)}
    a, b, bias = arrays = [np.random.default_rng(0).integers(-3, 4, s) for s in shapes.values()]
    for name, array in zip(shapes, arrays, strict=True):
        np.save(tmp_path / name, np.float32(array))
    files = [f"{name}={tmp_path / name}.npy" for name in shapes]
    opsnn("run", "TutorialGemm", *files, "slope=0.5", "-o", tmp_path / "c.npy", **by_pip[-1])
    assert (np.load(tmp_path / "c.npy") == np.maximum(a @ b + bias, (a @ b + bias) / 2)).all()

    asked = ("explain", "TutorialGemm", "a=512,768", "b=768,3072", "bias=3072", "--json")
    report = json.loads(opsnn(*asked, **by_pip[-1]))
    assert report["operands"][-1]["shape"] == [512, 3072]
    assert (report["model"]["bound"], report["findings"]) == ("compute", [])


def check(work, name, library, *words, status=0):
    (path,) = (work / "build").glob(f"*/lib{library}.so")
    return json.loads(opsnn("check", name, "--plugin", path, *words, "--json", status=status))


@pytest.mark.usefixtures("by_cmake")
@pytest.mark.parametrize(
    ("name", "library", "words"),
    [("TutorialGemm", "tutorial_gemm", ["--dtype=float32"]), ("TutorialSum", "tutorial_sum", [])],
)
def test_the_kernels_with_shapes_pass_without_a_warning(work, name, library, words):
    report = check(work, name, library, *words)
    assert (report["warnings"], report["declined"]) == ([], [])
    assert report["cases"] > 30 and report["cases_without_data"] > 0


@pytest.mark.usefixtures("by_cmake")
def test_a_large_chosen_shape_is_checked_without_data(work):
    report = check(work, "GemmSerial", "broken_gemm", "a=512,600", "b=600,512", "bias=512")
    assert report["cases_without_data"] == report["cases"]
    assert [warning["kind"] for warning in report["warnings"]] == ["idle_cores", "no_overlap"]


@pytest.mark.usefixtures("by_cmake")
def test_the_command_shrinks_and_traces_a_broken_gemm(work):
    failure = check(work, "GemmWrongValue", "broken_gemm", status=1)["failure"]
    # A second slice comes once k is over 256.
    assert (failure["kind"], failure["shapes"]) == ("wrong_value", [[1, 257], [257, 1], [1]])
    assert (failure["core"], failure["tile"]) == (0, 0)
    assert "elements [0, 16) x [0, 16):" in failure["first_seen"]["message"]

    failure = check(work, "GemmOutOfBounds", "broken_gemm", status=1)["failure"]
    assert (failure["kind"], failure["shapes"]) == ("out_of_bounds", [[1, 1], [1, 1], [1]])


@pytest.mark.usefixtures("by_cmake")
def test_the_command_tunes_the_serial_add(work):
    library = work / "build" / "tutorial_add" / "libbroken_add.so"
    words = ("AddSerial", "--shape", "400000", "--device", "sim:cores=8", "--effort", "0.2")
    report = json.loads(opsnn("tune", *words, "--plugin", library, "--json"))
    assert report["speedup"] > 7.5 and report["best"]["findings"] == []
    assert report["launch"]["blockDim"] == 8 and report["plan"]["bufferNum"] > 1
