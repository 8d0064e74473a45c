"""Runs the docs' shell blocks in a scratch folder. A command runs unless a table here names it."""

import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig

import numpy as np
from doc_blocks import REPOSITORY, block_with
from safetensors.numpy import save_file

from opsnn import _paths

# These run only with --slow-docs. The keys here and below are how a command starts.
SLOW = (
    "make demo",
    "make install",
    "make bench",
    "make check",
    "opsnn bench",
    "opsnn check ConvolutionBackward --samples 2000",
    "build/dev/bench/opsnn_bench",
    "build/env/bin/python bench/demo_step.py",
    "python examples/pytorch/precision.py",
)
# What takes the place of one that later commands depend on.
STAND_INS = {"make install": 'ln -sfn "$PACKAGE" "$HOME/opsnn"'}

# These would change the environment, need other hardware, or start this test again. Each names the
# target or the test that does the same work.
ELSEWHERE = {
    "make test": "make release-check",
    "make generate": "tests/python/test_generated.py",
    "cmake -S . -B build/cuda": "make cuda-check",
    "cmake --build build/cuda": "make cuda-check",
    "pip install . --config-settings cmake.define.OPSNN_CUDA=ON": "make gpu-check",  # Without pip.
    "pip install llama-cpp-python": "make llama-check",
    "micromamba": "make npu-check",
    "pip install scikit-build-core": "make environment",
    "pip install --no-build-isolation examples/plugins": "tests/python/test_plugin_packages.py",
}

# These must exit with 1, and print this.
FAILING = {"opsnn check AddOutOfBounds": "out_of_bounds"}

# These use the checkout's own build folder.
IN_CHECKOUT = ("make ", "build/")

_ASSIGNMENTS = re.compile(r"""^(\w+=("[^"]*"|'[^']*'|\S*)\s+)+""")


def commands_of(block):
    lines = (line.strip() for line in block.text.replace("\\\n", " ").splitlines())
    return [part for line in lines if line and line[0] != "#" for part in line.split(" && ")]


def without_variables(command):
    return _ASSIGNMENTS.sub("", command)


def entry(table, command):
    return next((key for key in table if without_variables(command).startswith(key)), None)


class Shell:
    """A folder that stands for a reader's checkout and home, with the files the docs assume."""

    def __init__(self, folder, slow):
        self.folder, self._slow, self._done = folder, slow, set()
        path = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable), os.environ["PATH"]]
        self._environment = os.environ | {
            "HOME": str(folder),
            "XDG_CACHE_HOME": str(folder / ".cache"),
            "PYTHONUSERBASE": site.getuserbase(),
            "PATH": os.pathsep.join(path),
            "PACKAGE": str(_paths.root()),
            "CMAKE_BUILD_PARALLEL_LEVEL": "2",
            "HF_HUB_OFFLINE": "1",
        }
        shutil.copytree(REPOSITORY / "examples", folder / "examples")
        shutil.copy(folder / "examples/apply_adadelta.c", folder / "app.c")
        shutil.copy(folder / "examples/example.h", folder)
        self.compile("cc app.c -o app")
        for name in ("model", "grads1", "grads2"):
            tensors = {"weight": np.ones((3, 4), np.float32), "bias": np.ones(3, np.float32)}
            save_file(tensors, folder / f"{name}.safetensors")
        (folder / "libbroken_add.so").symlink_to("build/add/libbroken_add.so")
        if slow:
            _save_tiny_gpt(folder / "distilbert/distilgpt2")

    def run(self, script):
        """Returns what it printed."""
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=self.folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, f"{script}\n\n{done.stdout}"
        return done.stdout

    def compile(self, command):
        flags = 'PKG_CONFIG_PATH="$PACKAGE/lib/pkgconfig" pkg-config --cflags --libs opsnn'
        self.run(f'eval "{command} $({flags})"')

    def runs(self, command):
        return not entry(ELSEWHERE, command) and (self._slow or not entry(SLOW, command))

    def run_block(self, block):
        if "libbroken_add.so" in block.text:
            self.build_tutorial()
        if block not in self._done:
            self.run("\n".join(["set -x", *map(self._script, commands_of(block))]))
            self._done.add(block)

    def build_tutorial(self):
        self.run_block(block_with("cmake -S examples/plugins/tutorial_add"))

    def _script(self, command):
        if not self.runs(command):
            return STAND_INS.get(entry(STAND_INS, command), ":")
        if entry(IN_CHECKOUT, command):
            return f"(cd {shlex.quote(str(REPOSITORY))}\n{command}\n)"
        if key := entry(FAILING, command):
            catch = f"status=0; {{ {command}\n}} >report 2>&1 || status=$?"
            return f"{catch}; cat report; [ $status = 1 ]; grep -q {FAILING[key]} report"
        # A program that it compiled is run too.
        return f"{command}\nif [ -e a.out ]; then ./a.out; rm a.out; fi"


def _save_tiny_gpt(folder):
    """A folder of a model's name is used in place of its download."""
    import tokenizers
    import transformers

    words = {word: index for index, word in enumerate(["?", "the", "a", "is", "of"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    sizes = {"vocab_size": 8, "n_positions": 64, "n_embd": 16, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
