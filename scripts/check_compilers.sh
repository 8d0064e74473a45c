#!/bin/sh
# Builds the library with each compiler and version of Highway, and has the test programs of
# build/dev load it in place of their own, which is g++'s on the system's Highway.
# HIGHWAY_1_4 names a folder that holds that version's hwy/; by default it comes from conda-forge.
# Usage: scripts/check_compilers.sh [COMPILER:HIGHWAY ...], as in clang++:1.4 or clang++:system
set -eu
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- g++:1.4 clang++:1.4 clang++:system

if [ -z "${HIGHWAY_1_4:-}" ]; then
  HIGHWAY_1_4=$PWD/build/highway-1.4/include
  if [ ! -d "$HIGHWAY_1_4" ] && ! command -v micromamba >/dev/null 2>&1; then
    echo "Install micromamba, or set HIGHWAY_1_4 to the folder that holds Highway 1.4's hwy/." >&2
    exit 1
  fi
  [ -d "$HIGHWAY_1_4" ] || micromamba create --quiet --yes --prefix "$PWD/build/highway-1.4" \
    --override-channels --channel conda-forge libhwy=1.4
fi

for pair in "$@"; do
  compiler=${pair%:*} highway=${pair#*:}
  folder=build/$compiler-$highway
  echo "Building with $compiler, on Highway: $highway"
  headers=
  [ "$highway" = system ] || headers=$HIGHWAY_1_4
  cmake -S . -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER="$compiler" \
    ${headers:+"-DOPSNN_HIGHWAY_DIR=$headers"} >/dev/null
  cmake --build "$folder" --target opsnn
  LD_PRELOAD=$PWD/$folder/src/libopsnn.so ctest --preset dev \
    --exclude-regex '^(layers|headers|exports.*|install|symbols_.*|.*cuda.*)$'
done
