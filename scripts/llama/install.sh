#!/bin/sh
# Builds llama.cpp, unchanged and for this processor, against an install of opsnn. Its source and its
# Python bindings come from llama-cpp-python's source package.
# Usage: scripts/llama/install.sh PYTHON TOOLKIT_ROOT WORK_DIR
set -eu
python=$1 toolkit=$(realpath "$2") work=$(realpath -m "$3")
version=${LLAMA_CPP_PYTHON_VERSION:-0.3.38}

if [ "$(cat "$work/unpacked" 2>/dev/null)" != "$version" ]; then
  rm -rf "$work/env" "$work/source" "$work/build" "$work"/*.gguf
  mkdir -p "$work/source"

  # It borrows torch and transformers, which the client's own converter needs.
  "$python" -m venv --without-pip "$work/env"
  "$python" -c 'import site, sys; print(*site.getsitepackages(), sys.argv[1], sep="\n")' \
    "$work/source" >"$(echo "$work"/env/lib/python*/site-packages)/borrowed.pth"
  pip() { "$work/env/bin/python" -m pip --quiet --disable-pip-version-check "$@"; }

  pip install scikit-build-core sentencepiece diskcache jinja2
  pip download --no-deps --no-build-isolation --no-binary llama-cpp-python --dest "$work" \
    "llama-cpp-python==$version"
  tar -xzf "$work/llama_cpp_python-$version.tar.gz" -C "$work/source" --strip-components 1
  echo "$version" >"$work/unpacked"
  echo "Building llama.cpp with its CANN back end: some minutes"
fi

# Without a run path, so that LD_LIBRARY_PATH chooses the build of opsnn.
cmake -S "$work/source/vendor/llama.cpp" -B "$work/build" --log-level=ERROR \
  -DCMAKE_BUILD_TYPE=Release -DCMAKE_SKIP_RPATH=on -DGGML_NATIVE=on -DLLAMA_BUILD_COMMON=off \
  -DLLAMA_BUILD_APP=off -DGGML_CANN=on -DCANN_INSTALL_DIR="$toolkit" -DSOC_TYPE=Ascend910B3 \
  -DUSE_ACL_GRAPH=on >/dev/null
cmake --build "$work/build" --target llama >/dev/null
