#!/bin/sh
# Installs the system packages that the named jobs lack, or prints the line that does.
# Usage: scripts/setup.sh build|test|python|lint|clang|emulator|cross|speech|browser ...
set -eu

compiler=${CXX:-c++}  # May be several words, as in "ccache g++".
missing=
lacks() { missing="$missing $1"; }
need_command() { command -v "$1" >/dev/null 2>&1 || lacks "$2"; }
need_header() {
  echo "#include <$1>" | $compiler ${CPPFLAGS:-} ${CXXFLAGS:-} -std=c++17 -fopenmp -x c++ -E - \
    >/dev/null 2>&1 || lacks "$2"
}
need_clang_header() { ls /usr/lib/llvm-*/lib/clang/*/include/"$1" >/dev/null 2>&1 || lacks "$2"; }

for job in "$@"; do
  case $job in
    build)  # CMake finds or fetches Highway, Eigen and Gloo by itself.
      need_command "${compiler%% *}" g++
      need_command cmake cmake
      need_command ninja ninja-build
      ;;
    test)
      need_header gtest/gtest.h libgtest-dev
      need_header gmock/gmock.h libgmock-dev
      need_header nlohmann/json_fwd.hpp nlohmann-json3-dev
      need_header gloo/context.h libgloo-dev
      need_command ccache ccache
      need_command pkg-config pkg-config
      need_command python3 python3
      ;;
    python)
      python3 -c 'import ensurepip' 2>/dev/null || lacks python3-venv
      python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' \
        2>/dev/null || lacks python3-dev
      need_command git git
      ;;
    lint)
      need_command clang-format clang-format
      need_command clang-tidy clang-tidy
      need_command git git
      # clang-tidy cannot use the copies of these that come with g++.
      need_clang_header omp.h libomp-dev
      need_clang_header sanitizer/asan_interface.h libclang-rt-dev
      ;;
    clang)
      need_command clang++ clang
      need_clang_header omp.h libomp-dev
      ls /usr/lib/llvm-*/lib/clang/*/lib/linux/libclang_rt.fuzzer-* >/dev/null 2>&1 ||
        lacks libclang-rt-dev
      ;;
    emulator) need_command qemu-aarch64 qemu-user ;;
    cross) need_command aarch64-linux-gnu-g++ g++-aarch64-linux-gnu ;;
    browser) need_command chromium-headless-shell chromium-headless-shell ;;
    speech) need_command espeak-ng espeak-ng ;;
    *)
      echo "setup.sh: unknown job '$job'" >&2
      exit 2
      ;;
  esac
done
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null 2>&1; then
  echo "Install your system's equivalents of these Debian packages, then try again:$missing" >&2
  exit 1
fi
as_root=
if [ "$(id -u)" != 0 ]; then
  as_root=sudo
  if ! sudo -n true 2>/dev/null; then
    echo "Some packages are missing. Run this, then try again:" >&2
    echo "  sudo apt-get update && sudo apt-get install -y$missing" >&2
    exit 1
  fi
fi
echo "Installing:$missing"
$as_root apt-get update -qq
# shellcheck disable=SC2086  # One word per package.
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
