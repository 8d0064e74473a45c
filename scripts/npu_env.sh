#!/bin/sh
# Prints the path of a Python that has torch_npu from PyPI, and sets it up. Once installed, torch_npu
# loads with every `import torch`, so it gets an environment of its own under build/.
# Usage: npu_env.sh         shares the packages of python_env.sh, if torch_npu loads beside its torch
#        npu_env.sh 2.12    takes that torch from conda-forge, with micromamba
set -eu
cd "$(dirname "$0")/.."

version=${1:-}

# Standard output carries the answer alone.
exec 3>&1 >&2

pip_install() {
  "$python" -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}
# Prints the minor version of a Python's torch, such as 2.13, without importing it.
torch_of() {
  "$1" -c 'from importlib.metadata import version; print(*version("torch").split(".")[:2], sep=".")'
}
# It aborts beside a CUDA build, and crashes beside conda-forge's 2.14.1, whose pybind11 is older.
can_share() {
  case $(torch_of "$1") in 2.12 | 2.13) ;; *) return 1 ;; esac
  "$1" -c 'import importlib.util as u, pathlib, sys
sys.exit((pathlib.Path(u.find_spec("torch").origin).parent / "lib/libc10_cuda.so").exists())'
}

if [ -z "$version" ]; then
  base=$(scripts/python_env.sh)
  can_share "$base" || version=2.13
fi
if [ -n "$version" ] && ! command -v micromamba >/dev/null 2>&1; then
  echo "torch_npu needs a CPU build of torch $version. Install micromamba, which fetches one."
  exit 77  # `make test` goes on without these tests, and `make npu-check` fails.
fi
environment=$PWD/build/npu${version:+-$version}
python=$environment/bin/python

wanted="${version:-$base $(torch_of "$base")} $(cksum <scripts/npu_env.sh)"
if [ "$(cat "$environment/.stamp" 2>/dev/null)" != "$wanted" ]; then
  rm -rf "$environment"
  if [ -n "$version" ]; then
    micromamba create --quiet --yes --prefix "$environment" --override-channels \
      --channel conda-forge "pytorch-cpu=$version" 'torchvision=*=cpu*' pip numpy
    pip_install pytest expecttest 'transformers>=5' accelerate
  else
    "$base" -m venv --without-pip "$environment"
    # Unlike --system-site-packages, this also works where the base is itself a virtual environment.
    "$base" -c 'import site; print(f"import site; [*map(site.addsitedir, {site.getsitepackages()})]")' \
      >"$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/shared.pth"
  fi
  pip_install --no-deps "torch-npu==$(torch_of "$python").*" pyyaml
  echo "$wanted" >"$environment/.stamp"
fi
echo "$python" >&3
