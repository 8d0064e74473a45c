#!/bin/sh
# Builds llama-cpp-python, unchanged, against an install of opsnn, in a scratch environment.
# Usage: scripts/llama/install.sh PYTHON TOOLKIT_ROOT WORK_DIR
set -eu
python=$1 toolkit=$(realpath "$2") work=$(realpath -m "$3")
version=${LLAMA_CPP_PYTHON_VERSION:-0.3.38}

wanted="$version $toolkit"
[ "$(cat "$work/installed" 2>/dev/null)" != "$wanted" ] || exit 0
rm -rf "$work/env" "$work/source" "$work"/*.gguf
mkdir -p "$work/source"

# It borrows torch and transformers, which the client's own converter needs.
"$python" -m venv --without-pip "$work/env"
"$python" -c 'import site; print(*site.getsitepackages(), sep="\n")' \
  >"$(echo "$work"/env/lib/python*/site-packages)/borrowed.pth"
pip() { "$work/env/bin/python" -m pip --quiet --disable-pip-version-check "$@"; }

pip install scikit-build-core sentencepiece
pip download --no-deps --no-build-isolation --no-binary llama-cpp-python --dest "$work" \
  "llama-cpp-python==$version"
tar -xzf "$work/llama_cpp_python-$version.tar.gz" -C "$work/source" --strip-components 1

echo "Building llama-cpp-python $version with its CANN back end: some minutes"
ASCEND_TOOLKIT_HOME=$toolkit \
  CMAKE_ARGS="-DGGML_CANN=on -DSOC_TYPE=Ascend910B3 -DUSE_ACL_GRAPH=on -DLLAVA_BUILD=off" \
  pip install --no-build-isolation --config-settings "build-dir=$work/build" "$work/source"
echo "$wanted" >"$work/installed"
