#!/bin/sh
# Installs the package each way into a clean environment outside the checkout, and takes a step:
# first without torch, then with the development environment's. `git` installs the last commit.
# Usage: scripts/check_installs.sh wheel|sdist|git ...
set -eu
cd "$(dirname "$0")/.."
checkout=$PWD
python=$(scripts/python_env.sh)
torch_site=$("$python" -c '
import importlib.util, pathlib
print(pathlib.Path(importlib.util.find_spec("torch").origin).parents[1])')

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH

for way in "$@"; do
  echo "Installing from: $way"
  case $way in
    wheel | sdist)
      "$python" -m build --quiet "--$way" --outdir "$way" "$checkout"
      package=$(echo "$way"/*)
      ;;
    git) package=git+$("$python" -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).as_uri())' \
      "$checkout") ;;
    *)
      echo "check_installs.sh: expected wheel, sdist or git, given '$way'" >&2
      exit 2
      ;;
  esac
  clean=$scratch/$way-env
  "$python" -m venv "$clean"
  "$clean/bin/pip" install --quiet --no-cache-dir --disable-pip-version-check "$package"
  "$clean/bin/opsnn" ops >/dev/null
  "$clean/bin/python" -I "$checkout/scripts/first_step.py" numpy
  echo "$torch_site" >"$(echo "$clean"/lib/python*/site-packages)/torch.pth"
  "$clean/bin/python" -I "$checkout/scripts/first_step.py" torch
done
