#!/bin/sh
# Runs every linter on all the code. `make lint` sets up what this needs.
set -eu
cd "$(dirname "$0")/.."
python=$(scripts/python_env.sh)
files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

echo "clang-format"
files '*.c' '*.cc' '*.h' '*.hpp' | xargs -0 clang-format --dry-run --Werror

echo "ruff"
"$python" -m ruff check --quiet
"$python" -m ruff format --quiet --check

echo "mypy"
"$python" -m mypy

echo "clang-tidy"
files '*.c' '*.cc' ':!src/api/aclnn/operators' | xargs -0 "$python" scripts/tidy.py build/dev build/extension --
