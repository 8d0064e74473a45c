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
"$python" -c 'import ml_dtypes, nanobind, pytest, xdist, hypothesis, torch; assert torch.cuda.is_available()' ||
  fail "$python lacks a package, or its torch cannot use the GPU; set PYTHON"

# Only for this processor and its GPUs, which halves the build.
architectures=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | tr -d . | sort -nu | paste -sd';')
cmake --preset release -B build/gpu --log-level=WARNING -DOPSNN_CUDA=ON -DOPSNN_BUILD_TESTS=ON \
  -DOPSNN_BUILD_PYTHON=ON -DPython_EXECUTABLE="$python" -DOPSNN_HOST_ISA_ONLY=ON \
  -DOPSNN_CUDA_ARCHITECTURES="$architectures"
cmake --build build/gpu --target cuda_on_gpu_test opsnn_cuda_staged _native
rm -rf build/gpu/site
cmake --install build/gpu --prefix build/gpu/site/opsnn >/dev/null
cp -R python/opsnn build/gpu/site/
export PYTHONPATH="$PWD/build/gpu/site"

# Each check runs whatever became of those before it, since a GPU's time is often short.
failed=""
check() {
  name=$1
  shift
  echo "gpu-check: $name"
  "$@" || failed="$failed, $name"
}

tests=build/gpu/tests/cuda
check "the C++ tests" $tests/cuda_on_gpu_test --gtest_brief=1
check "the oracles" env OPSNN_TEST_STAGED="$PWD/$tests/libopsnn_cuda_staged.so" OMP_NUM_THREADS=1 \
  "$python" -m pytest -q --numprocesses auto --maxprocesses 8 tests/python/cuda/cuda_oracles.py
check "PyTorch" "$python" -m pytest -q tests/python/cuda/cuda_steps.py tests/python/cuda/cuda_at_size.py
if command -v compute-sanitizer >/dev/null 2>&1; then
  for tool in memcheck racecheck; do
    # One test asks for too much memory on purpose.
    check $tool compute-sanitizer --tool $tool --error-exitcode 1 $tests/cuda_on_gpu_test \
      --gtest_brief=1 --gtest_filter=-Runtime.ReportsMemoryAndItsLack
  done
else
  echo "gpu-check: compute-sanitizer is not on the PATH, so memcheck and racecheck are left out"
fi
check "the benchmark" "$python" -m opsnn bench cuda

if [ -n "$failed" ]; then
  echo "gpu-check failed in:${failed#,}" >&2
  exit 1
fi
