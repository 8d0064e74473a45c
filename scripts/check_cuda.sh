#!/bin/sh
# Builds the library with the CUDA back end, checks its PTX, and runs it on the cpu. Needs no GPU.
# It borrows build/dev, where nothing but the back end has to be compiled, and leaves it as it was.
# Usage: check_cuda.sh [ARCHITECTURES]
set -eu
cd "$(dirname "$0")/.."

if ! command -v nvcc >/dev/null 2>&1; then
  echo "nvcc is not installed: the CUDA back end is not compiled"
  exit 0
fi

configure() { cmake --preset dev --log-level=WARNING "$@" >/dev/null; }
build() { cmake --build --preset dev --target opsnn cuda_missing_test "$@"; }
trap 'configure -DOPSNN_CUDA=OFF && build >/dev/null' EXIT
configure -DOPSNN_CUDA=ON -DOPSNN_CUDA_ARCHITECTURES="${1:-80;90}"
build known_values_test
ctest --preset dev --tests-regex '^(cuda_ptx|cuda_missing|exports|known_values)$'
