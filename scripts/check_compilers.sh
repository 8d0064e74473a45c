#!/bin/sh
# Builds the library with each compiler and version of Highway, and has the test programs of
# build/dev load it in place of their own. HIGHWAY_1_0_3 and HIGHWAY_1_4 name folders that hold
# those versions' hwy/. By default they are build/dev's, if it has that version, or conda-forge's.
# Usage: scripts/check_compilers.sh [COMPILER:HIGHWAY ...], as in clang++:1.4
set -eu
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- g++:1.4 clang++:1.4 g++:1.0.3 clang++:1.0.3

version_in() {
  sed -En 's/^#define HWY_(MAJOR|MINOR|PATCH) //p' "$1/hwy/base.h" "$1/hwy/highway.h" | paste -sd.
}

headers_of() {
  variable=HIGHWAY_$(echo "$1" | tr . _) fetched=$PWD/build/highway-$1
  printenv "$variable" && return
  own=$(sed -n 's/^OPSNN_HIGHWAY_DIR:PATH=//p' build/dev/CMakeCache.txt)
  case $(version_in "$own") in "$1" | "$1".*) echo "$own" && return ;; esac
  if [ ! -d "$fetched/include" ] && ! micromamba create --quiet --yes --prefix "$fetched" \
    --override-channels --channel conda-forge "libhwy=$1" >&2; then
    echo "Install micromamba, or set $variable to the folder that holds Highway $1's hwy/." >&2
    exit 1
  fi
  echo "$fetched/include"
}

for pair in "$@"; do
  compiler=${pair%:*} highway=${pair#*:}
  folder=build/$compiler-$highway
  headers=$(headers_of "$highway")
  echo "Building with $compiler, on Highway $(version_in "$headers")"
  cmake -S . -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER="$compiler" \
    -DOPSNN_HIGHWAY_DIR="$headers" >/dev/null
  cmake --build "$folder" --target opsnn
  LD_PRELOAD=$PWD/$folder/src/libopsnn.so ctest --preset dev \
    --exclude-regex '^(layers|headers|exports.*|install|symbols_.*|.*cuda.*)$'
done
