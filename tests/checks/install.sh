#!/usr/bin/env bash
# Installs, moves the installed tree, and builds and runs a project against it from outside the
# source tree, through pkg-config, through find_package and as a toolkit root.
# Usage: install.sh CMAKE GENERATOR CC BUILD_DIR
set -euo pipefail
cmake=$1 generator=$2 cc=$3 build=$4
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$(dirname "$0")/consumer" "$scratch/project"
cd "$scratch"
unset LD_LIBRARY_PATH DESTDIR

"$cmake" --install "$build" --prefix "$scratch/installed"
mv installed moved

expect_to_run_on_moved_library() {
  "$1"
  local library
  library=$(ldd "$1" | awk '/libopsnn/ { print $3 }')
  [[ $(realpath "$library") == "$(realpath moved)"/lib/* ]]
}

flags=$(PKG_CONFIG_LIBDIR="$scratch/moved/lib/pkgconfig" PKG_CONFIG_PATH='' \
  pkg-config --cflags --libs opsnn)
read -ra flags <<<"$flags"
"$cc" -std=c99 project/main.c -o by_pkg_config "${flags[@]}"
expect_to_run_on_moved_library ./by_pkg_config

"$cmake" -S project -B by_cmake -G "$generator" -DCMAKE_C_COMPILER="$cc" \
  -DCMAKE_PREFIX_PATH="$scratch/moved"
"$cmake" --build by_cmake
expect_to_run_on_moved_library by_cmake/consumer

# As a toolkit root, with the link names that clients use.
"$cc" -std=c99 project/main.c -o by_toolkit -I moved/include -L moved/lib64 \
  -Wl,-rpath,"$scratch/moved/lib64" -lascendcl -lnnopbase -lopapi -lacl_op_compiler
expect_to_run_on_moved_library ./by_toolkit
"$cc" -std=c99 project/by_dlopen.c -o by_dlopen -ldl
LD_LIBRARY_PATH=moved/lib64 ./by_dlopen lib{ascendcl,nnopbase,opapi,acl_op_compiler,opsnn}.so \
  lib{acl_tdt_channel,ge_runner,graph,mspti}.so
for name in hccl hcomm; do [[ $(ldd "moved/lib64/lib$name.so") == *moved/lib64/libopsnn.so* ]]; done

# As a client's own instructions have it: source the script, then cmake, make and run.
ASCEND_HOME_PATH=$scratch/moved bash -euc '
  source "$ASCEND_HOME_PATH/bin/setenv.bash"
  test -d "$ASCEND_OPP_PATH" -a -d "$ASCEND_HOME_PATH/runtime" -a -d "$ASCEND_HOME_PATH/compiler"
  mkdir by_setenv && cd by_setenv
  "$1" ../project/toolkit -G "$2" -DCMAKE_C_COMPILER="$3" && "$1" --build . && ./consumer
' - "$cmake" "$generator" "$cc"
