"""Runs composed_cases.py in a new process: a plug-in that has been loaded stays for good."""

from pathlib import Path

from support import python, run

from opsnn import _paths

HERE = Path(__file__).parent


def test_formulas_composites_and_gradients(tmp_path):
    library, root = tmp_path / "libcomposed.so", _paths.root()
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{root}/include", f"-L{root}/lib", "-lopsnn"]
    run("c++", HERE / "composed_plugin.cc", *flags, "-o", library)
    python("-m", "pytest", "-q", HERE / "composed_cases.py", OPSNN_PLUGINS=str(library))
