#!/bin/sh
# Prints the path of a Python that has torch, torchvision and the development tools, and sets it up.
# That is $PYTHON if set, and otherwise an environment in build/env.
set -eu
cd "$(dirname "$0")/.."

environment=$PWD/build/env
if [ -n "${PYTHON:-}" ]; then
  python=$("$PYTHON" -c 'import sys; print(sys.executable)')
else
  python=$environment/bin/python
fi

# Standard output carries the answer alone.
exec 3>&1 >&2

conda_forge() {
  micromamba "$@" --quiet --yes --prefix "$environment" --override-channels --channel conda-forge
}
has() { "$python" -c "import importlib.util as u, sys; sys.exit(not u.find_spec('$1'))"; }

if [ -z "${PYTHON:-}" ] && [ ! -e "$environment/.created" ]; then
  rm -rf "$environment" build/env.stamp
  if command -v micromamba >/dev/null 2>&1; then
    echo "Creating build/env with conda-forge's pytorch-cpu"
    conda_forge create python=3.11 pip pytorch-cpu 'torchvision=*=cpu*' numpy
  else
    scripts/setup.sh python
    python3 -m venv "$environment"
  fi
  touch "$environment/.created"
fi

wanted="$python $(cat pyproject.toml scripts/python_env.sh | cksum)"
if [ "$(cat build/env.stamp 2>/dev/null)" != "$wanted" ]; then
  pip_install() { "$python" -m pip install --quiet --disable-pip-version-check "$@"; }
  if ! has torch; then
    echo "Installing torch with pip: a download of several GB. To avoid it, install micromamba"
    echo "or set PYTHON to an interpreter that has torch."
    pip_install torch
  fi
  if ! has torchvision; then  # It must be the one that was built for this torch.
    version=$("$python" -c 'import torch; print(torch.__version__.split("+")[0])')
    if [ -z "${PYTHON:-}" ] && [ -d "$environment/conda-meta" ]; then
      conda_forge install "pytorch-cpu=$version" 'torchvision=*=cpu*'
    else
      pip_install "torch==$version" torchvision
    fi
  fi
  "$python" -c 'import tomllib' 2>/dev/null || pip_install tomli
  mkdir -p build
  "$python" - >build/env.requirements <<'END'
try:
    import tomllib
except ImportError:
    import tomli as tomllib
with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)
print(*project["build-system"]["requires"], sep="\n")
print(*project["project"]["dependencies"], sep="\n")
print(*project["dependency-groups"]["dev"], sep="\n")
END
  pip_install --requirement build/env.requirements
  echo "$wanted" >build/env.stamp
fi
echo "$python" >&3
