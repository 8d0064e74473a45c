#!/bin/sh
# Runs the device tests and the benchmark on this machine's GPU. It installs nothing, so that it
# works without a network; docs/cuda.md lists what it needs.
set -eu
cd "$(dirname "$0")/.."

fail() {
  echo "gpu-check: $1. Nothing was run." >&2
  exit 1
}

nvidia-smi --list-gpus 2>/dev/null | grep '^GPU ' || fail "this machine has no NVIDIA GPU, or no driver"
command -v nvcc >/dev/null 2>&1 || fail "nvcc is not on the PATH"
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
"$python" -c 'import ml_dtypes, nanobind, pytest, hypothesis, torch; assert torch.cuda.is_available()' ||
  fail "$python lacks a package, or its torch cannot use the GPU; set PYTHON"

cmake --preset release -B build/gpu --log-level=WARNING -DOPSNN_CUDA=ON -DOPSNN_BUILD_TESTS=ON \
  -DOPSNN_BUILD_PYTHON=ON -DPython_EXECUTABLE="$python"
cmake --build build/gpu --target cuda_on_gpu_test _native
rm -rf build/gpu/site
cmake --install build/gpu --prefix build/gpu/site/opsnn >/dev/null
cp -R python/opsnn build/gpu/site/

build/gpu/tests/cuda/cuda_on_gpu_test --gtest_brief=1
export PYTHONPATH="$PWD/build/gpu/site"
"$python" -m pytest -q tests/python/cuda/cuda_steps.py
"$python" -m opsnn bench cuda
