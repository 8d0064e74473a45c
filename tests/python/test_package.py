"""The installed package: what it loads, and what it carries for C."""

import importlib.metadata
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from support import REPOSITORY, run

import opsnn
from opsnn import _native, _paths, _runtime

STEP = """
import numpy as np, opsnn.ops
x = np.ones(1 << 20, np.float32)
opsnn.ops.ApplyAdadelta(x, x, x, 1, 0.5, 1e-6, x)
"""
TORCH_WORK = "import torch; torch.ones(1 << 20).exp()\n"
PRINT_RUNTIMES = r"""
import re
print(*set(re.findall(r"/\S*/lib[gi]?omp[-.5]\S*", open("/proc/self/maps").read())))
"""


def test_there_is_one_version():
    assert opsnn.__version__ == importlib.metadata.version("opsnn")
    assert opsnn.__version__ == _runtime.describe()["version"]


def test_the_stub_lists_the_extension():
    stub = Path(opsnn.__file__).with_name("_native.pyi")
    declared = set(re.findall(r"^(?:def |class )?([a-zA-Z]\w*)[(:]", stub.read_text(), re.M))
    assert declared == {name for name in dir(_native) if not name.startswith("_")}
    assert stub.with_name("py.typed").exists()


def test_torch_is_neither_imported_nor_linked(fresh_python):
    check = (
        "import sys; print('torch' in sys.modules, 'libtorch' in open('/proc/self/maps').read())"
    )
    assert fresh_python(STEP + check) == "False False"


@pytest.mark.parametrize("order", [STEP + TORCH_WORK, TORCH_WORK + STEP], ids=["opsnn", "torch"])
def test_one_openmp_runtime_whichever_comes_first(order, fresh_python):
    follows = """
import opsnn._runtime
torch.set_num_threads(3)
assert opsnn._runtime.describe()["threads"] == 3
"""
    assert len(fresh_python(order + follows + PRINT_RUNTIMES).split()) == 1


def test_a_runtime_bundled_with_torch_is_the_one_loaded(fresh_python, tmp_path):
    bundled = tmp_path / "torch" / "lib" / "libgomp.so.1"
    bundled.parent.mkdir(parents=True)
    (tmp_path / "torch" / "__init__.py").write_text("raise AssertionError('imported')")
    shutil.copy(run("c++", "-print-file-name=libgomp.so.1").stdout.strip(), bundled)
    assert fresh_python("import opsnn" + PRINT_RUNTIMES, PYTHONPATH=str(tmp_path)) == str(bundled)


def test_a_bad_setting_fails_the_call_and_not_the_import(fresh_python):
    code = f"import opsnn.ops\ntry:\n exec({STEP!r})\nexcept ValueError as error:\n print(error)"
    assert "OPSNN_ISA" in fresh_python(code, OPSNN_ISA="abacus")


@pytest.fixture
def client(tmp_path):
    (tmp_path / "client.c").write_text(
        '#include <stdio.h>\n#include "acl/acl.h"\n#include "aclnnop/aclnn_fused_adam.h"\n'
        "int main(void) { return puts(aclrtGetSocName()) < 0; }\n"
    )
    return tmp_path


def test_a_c_program_builds_with_pkg_config(client):
    folder = str(_paths.root() / "lib" / "pkgconfig")
    flags = run("pkg-config", "--cflags", "--libs", "opsnn", PKG_CONFIG_PATH=folder).stdout
    run("cc", "client.c", *shlex.split(flags), "-o", "client", cwd=client)
    assert run(client / "client").stdout.startswith("opsnn-")


def test_a_c_program_builds_with_cmake(client):
    (client / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(client C)\n"
        f"find_package(opsnn {opsnn.__version__} REQUIRED)\n"
        "add_executable(client client.c)\ntarget_link_libraries(client opsnn::opsnn)\n"
    )
    run("cmake", "-B", "out", "-GNinja", f"-DCMAKE_PREFIX_PATH={_paths.root()}", cwd=client)
    run("cmake", "--build", "out", cwd=client)
    assert run(client / "out" / "client").stdout.startswith("opsnn-")


def test_a_child_that_loads_the_library_after_the_fork_stays_on_one_thread(fresh_python):
    # The parent may have started an OpenMP pool, on which the child would wait for ever.
    program = (
        "import os\n"
        "if os.fork(): os.wait()\n"
        "from opsnn import _runtime\n"
        "print(_runtime.describe()['threads'], flush=True)"
    )
    assert fresh_python(program, OPSNN_NUM_THREADS="4").split() == ["1", "4"]


PROJECT = REPOSITORY / "tests/checks/consumer/toolkit"


def test_setenv_builds_and_runs_a_program(tmp_path):
    # Only the one variable is kept from `opsnn env`, so the script must supply the rest.
    script = f"""
        root=$(eval "$({shlex.quote(sys.executable)} -m opsnn env)"; echo "$ASCEND_HOME_PATH")
        source "$root/bin/setenv.bash"
        test "$ASCEND_HOME_PATH" = "$root" -a "$ASCEND_TOOLKIT_HOME" = "$root"
        cmake -G Ninja {shlex.quote(str(PROJECT))} >&2
        cmake --build . >&2
        ./consumer
    """
    bare = ("env", "-i", f"PATH={os.environ['PATH']}", f"XDG_CACHE_HOME={tmp_path / 'a cache'}")
    assert run(*bare, "bash", "-euc", script, cwd=tmp_path).stdout.startswith("weight -0.333333")
