"""What every subcommand shares, and the small ones: info, ops and env."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from support import python, run

import opsnn
from opsnn import _definitions, _native, _paths, _runtime
from opsnn.cli import _machine

OPSNN = [sys.executable, "-m", "opsnn"]
NARROWEST_ISA = _runtime.describe()["isas"][-1]
AWKWARD = "é [red] $(touch x) `y` 'q\" a,b"
PROGRAM = """
#include <stdio.h>
#include "aclnnop/aclnn_fused_adam.h"
#include "opsnn/opsnn.h"
int main(void) {
  const char* isa;
  return opsnnGetIsa(&isa) != 0 || puts(isa) < 0;
}
"""


def test_installed_script():
    script = Path(sysconfig.get_path("scripts"), "opsnn")
    assert run(script, "--version").stdout == f"opsnn {opsnn.__version__}\n"


def test_help_lists_commands_that_have_help(command):
    listed = command.text().split("commands:\n")[1].split("\n\n")[0]
    names = [line.split()[0] for line in listed.splitlines()]
    assert {"info", "ops", "run", "bench", "env"} <= set(names)
    for name in names:
        assert "--json" in command.text(name, "--help")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("infp", "did you mean info?"),
        ("--frobnicate", "--frobnicate"),
        ("[/bold]\x1b[2J\nx", r"[/bold]\x1b[2J\nx"),
        ("ops FusedAdma", "did you mean FusedAdam?"),
        ("ops a b", "unrecognized arguments: b"),
        ("ops --plugin libabsent.so", "libabsent.so"),
        ("run", "OPERATOR"),
        ("run ReduceSum x.npy dims=0.5", 'dims: expected an integer, given "0.5"'),
        ("run ReduceSum x.npy dims=3", "dims: expected an axis from -1 to 0, given 3"),
        ("run ReduceSum x.npy dims=0 dtype=real", "dtype: expected a dtype"),
        ("run GeluBackwardV2 x.npy dy=1 approximate=erf", 'expected "none" or "tanh"'),
        ("check ApplyAdadelta epsilon=1e-8", "epsilon: expected a number above 0"),  # In fp16.
        ("check FusedAdam --shape 1000000,1000000", "more than this machine has"),
        ("check FusedAdam --max-ulps nan", "--max-ulps: expected a number"),
        ("check Neg --shape 3", "--shape: Neg is checked on drawn samples"),
        ("check FusedAdam --samples 3", "swept, and not sampled"),
        ("explain FusedAdan --shape 8", "did you mean FusedAdam?"),
        ("explain FusedAdam", "missing --shape"),
        ("explain FusedAdam --shape 8,a", "--shape: expected sizes"),
        ("explain FusedAdam --shape=-8", "--shape: expected sizes"),
        ("explain FusedAdam --shape 1,000,000", "a comma starts a new axis"),
        ("explain FusedAdam --shape 0", "paramsRef[0]: expected at least 1 element"),
        ("explain FusedAdam --shape 99999999999,99999999999,99999999999", "overflows"),
        ("explain ApplyAdadelta --shape 8 --shape 8", "takes no lists"),
        ("explain ApplyAdadelta --shape 8 --dtype bf16", 'takes "float32" or "float16"'),
        ("explain FusedAdam --shape 8 beta1=2", "beta1: expected a number in [0, 1)"),
        ("explain FusedAdam --shape 8 amsgard=true", "did you mean amsgrad?"),
        ("explain FusedAdam --shape 8 amsgrad=2", "amsgrad: expected true or false"),
        ("explain FusedAdam --shape 8 --device npu", "--device: expected"),
        (
            "explain FusedAdam --shape 8 --device cpu --profile p.json",
            "--profile describes the sim",
        ),
        ("explain FusedAdam --shape 8 --html absent/page.html", "cannot write"),
        ("explain Matmul a=2,3", "missing the shape of b"),
        ("explain Matmul a=2,3 b=4,5", "Matmul: b: expected"),
        ("explain Matmul a=2,3:real b=3", "a: expected a dtype"),
        ("explain Neg --shape 2 --shape 3", "has no more inputs"),
        ("explain Topk --shape 9", "missing k"),
        ("bench ops nothing-like-this", "no operator benchmark matches"),
        ("bench ops (", "is no regular expression"),
    ],
)
def test_a_mistake_is_named(command, words, message):
    np.save("x", np.ones(2, "float32"))
    assert message in command.error(*words.split(" "))


@pytest.mark.parametrize(
    ("name", "variable"),
    [("info", "OPSNN_NUM_THREADS"), ("ops", "OPSNN_ISA"), ("env", "OPSNN_DEVICE")],
)
def test_bad_variable_is_one_line(name, variable):
    result = run(*OPSNN, name, status=1, **{variable: "[/nonsense]"})
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert variable in line
    assert "[/nonsense]" in line


@pytest.mark.parametrize("words", [["ops"], ["ops", "--json"], ["env"]])
def test_closed_pipe_is_one_line(words):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*OPSNN, *words], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert result.returncode == 128 + signal.SIGPIPE
    assert result.stderr == "opsnn: the output pipe was closed\n"


def test_interrupt_is_one_line(command, monkeypatch):
    def interrupt(threads):
        raise KeyboardInterrupt

    monkeypatch.setattr(_machine, "memory_bandwidth", interrupt)
    assert command.error("info") == "opsnn: interrupted"


def test_info_follows_the_settings_and_imports_no_torch():
    code = "import sys, opsnn.cli; opsnn.cli.main(['info']); sys.exit('torch' in sys.modules)"
    result = python("-c", code, OPSNN_NUM_THREADS="1", OPSNN_ISA=NARROWEST_ISA)
    fields = dict(line.split("  ", 1) for line in result.stdout.splitlines())
    assert fields["Threads"].strip() == "1"
    assert fields["Instruction set"].split()[0] == NARROWEST_ISA


def test_info_measures_limits(command):
    report = command.json("info")
    assert "has not run on a GPU" in report["cuda"]
    assert report["isa"] in report["isas"]
    # Wide enough for any machine; a wrong unit or a loop that was optimised away lies outside.
    assert 1e7 < report["memory_limit_bytes_per_second"] < 1e13
    assert 1e7 < report["compute_limit_flops"] < 1e15


def test_memory_limit_counts_updated_bytes_twice_and_changes_nothing():
    streams = [[np.arange(n, dtype=np.float32) for _ in range(3)] for n in (1000, 7)]
    segments = [[array.view(np.uint8) for array in each] for each in streams]
    limit = _native.MemoryLimit([False, True, True], segments, threads=2)
    assert limit.measure() > 0
    assert limit.bytes == 1007 * 4 * 5
    assert all((array == np.arange(array.size)).all() for each in streams for array in each)


def test_memory_limit_refuses_unequal_buffers():
    with pytest.raises(ValueError, match="equally long"):
        _native.MemoryLimit([False, True], [[np.zeros(9, np.uint8), np.zeros(8, np.uint8)]], 1)


def test_ops_lists_and_describes_every_operator(command):
    listing = command.text("ops")
    for op in _definitions.all_operators():
        assert op.name in listing
        page = command.text("ops", op.name)
        assert all(line in page for line in op.formula.splitlines())
        assert all(param.name in page for param in op.params)
    assert len(command.json("ops")) == len(_definitions.all_operators())


@pytest.mark.parametrize("name", ["FusedAdam", "fused_adam", "aclnnFusedAdam"])
def test_ops_gives_dtypes_and_devices(command, name):
    report = command.json("ops", name)
    assert report["name"] == "FusedAdam"
    assert set(report["dtypes"]) == {"float32", "float16", "bfloat16"}
    assert "cpu" in report["devices"]


@pytest.mark.parametrize(
    "recipe",
    [
        "{exports}\ncc app.c -lopsnn -o app",
        "{exports}\nc++ -x c++ app.c -lopsnn -o app",
        "cc app.c {flags} -o app",
    ],
)
def test_env_builds_a_program(command, tmp_path, monkeypatch, recipe):
    moved = tmp_path / AWKWARD.replace("$", "")  # The loader gives $ a meaning of its own.
    for folder in ("lib", "include"):
        shutil.copytree(_paths.root() / folder, moved / folder)
    monkeypatch.setattr(_paths, "root", lambda: moved)
    Path("app.c").write_text(PROGRAM)
    flags = command.text("env", "--cflags", "--libs").strip()
    script = recipe.format(exports=command.text("env"), flags=flags) + " && ./app"
    assert run("sh", "-ec", script, OPSNN_ISA=NARROWEST_ISA).stdout == f"{NARROWEST_ISA}\n"


def test_env_quotes_and_keeps_earlier_values(command, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(_paths, "root", lambda: Path(AWKWARD))
    script = command.text("env") + 'printf "%s\\n" "$CPATH" "$LD_LIBRARY_PATH"'
    result = run("sh", "-uc", script, CPATH="/an old/one", LD_LIBRARY_PATH="")
    libraries = f"{command.json('env')['toolkit']}/lib64:{AWKWARD}/lib"
    assert result.stdout.splitlines() == [f"{AWKWARD}/include:/an old/one", libraries]
    assert not Path("x").exists()
    assert shlex.split(command.text("env", "--libs")) == command.json("env")["libs"]


def test_env_chooses_a_chip(command):
    show = 'echo "${OPSNN_SOC-none} $TASK_QUEUE_ENABLE"; test -d "$ASCEND_OPP_PATH"'
    assert run("sh", "-c", command.text("env") + show).stdout == "none 0\n"
    script = command.text("env", "--soc", "950") + show
    assert run("sh", "-c", script, TASK_QUEUE_ENABLE="1").stdout == "Ascend950 1\n"
    done = run(*OPSNN, "env", "--soc", "ascend910b")
    assert "OPSNN_SOC=Ascend910B3" in done.stdout and "one GELU for both forms" in done.stderr
    assert "Ascend950, Ascend910B1" in command.error("env", "--soc", "Ascend310P3")
    assert "--soc" in command.error("env", "--soc", "950", "--libs")


def test_env_says_that_torch_npu_needs_a_cpu_build(tmp_path):
    for name in ("torch_npu/__init__.py", "torch/__init__.py", "torch/lib/libc10_cuda.so"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("raise SystemExit('imported')")
    done = run(*OPSNN, "env", PYTHONPATH=str(tmp_path))
    assert "install a CPU build" in done.stderr and "export" in done.stdout


def test_env_names_a_toolkit_root(command, monkeypatch, tmp_path):
    installed = _paths.root()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a cache"))
    script = command.text("env") + 'printf "%s" "$ASCEND_TOOLKIT_HOME"'
    root = run("sh", "-c", script).stdout
    assert root == command.json("env")["toolkit"]
    assert os.path.exists(f"{root}/include/aclnnop/aclnn_add.h")
    for name in ("ascendcl", "nnopbase", "opapi", "acl_op_compiler", "opsnn"):
        assert os.path.samefile(f"{root}/lib64/lib{name}.so", installed / "lib/libopsnn.so")
