"""The example plug-ins build and install outside the tree, by CMake and by pip, and then work."""

import json
import math
import shutil

import pytest
from support import REPOSITORY, python, run, searching

from opsnn import _paths

EXAMPLES = REPOSITORY / "examples" / "plugins"
PROJECTS = ("tutorial_add", "tutorial_swish")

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
    for project in PROJECTS:
        shutil.copytree(EXAMPLES / project, folder / project)
    return folder


@pytest.fixture(scope="module")
def by_cmake(work):
    for project in PROJECTS:
        build = work / "build" / project
        run("cmake", "-S", work / project, "-B", build, f"-DCMAKE_PREFIX_PATH={_paths.root()}")
        run("cmake", "--build", build, "--parallel", "2")
        run("cmake", "--install", build, "--prefix", work / "prefix")
    add, swish = (work / "prefix" / "lib" / f"lib{project}.so" for project in PROJECTS)
    return add, work / "prefix" / "include", swish, {"OPSNN_PLUGINS": f"{add}:{swish}"}


@pytest.fixture(scope="module")
def by_pip(work):
    site = work / "site"
    pip = ("-m", "pip", "install", "--no-build-isolation", "--no-index")
    python(*pip, "--target", site, *(work / project for project in PROJECTS))
    add, swish = (site / f"opsnn_{project}" / f"lib{project}.so" for project in PROJECTS)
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
