#!/bin/sh
# Builds the wheel, or takes the one given, repairs it into dist/ with a manylinux tag, and tests
# that with the oldest and the newest torch that docs/pytorch.md claims.
# Usage: scripts/check_wheel.sh [WHEEL]
set -eu
wheel=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
checkout=$PWD
python=$(scripts/python_env.sh)
work=$checkout/build/wheel # The environments are large, so they are kept.
unset PYTHONPATH
export PIP_ROOT_USER_ACTION=ignore

fail() {
  echo "check_wheel.sh: $*" >&2
  exit 1
}
install_into() {
  prefix=$1
  shift
  "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}

claim=$(sed -n 's/^opsnn works with torch \([0-9.]*\) to \([0-9.]*[0-9]\).*/\1 \2/p' docs/pytorch.md)
[ -n "$claim" ] || fail "docs/pytorch.md does not say which versions of torch work"
oldest=${claim% *} newest=${claim#* }

if [ -z "$wheel" ]; then
  rm -rf "$work/built"
  scripts/setup.sh test # With Gloo installed, the build bundles no copy of it.
  "$python" -m build --quiet --wheel --outdir "$work/built" .
  wheel=$(echo "$work"/built/*.whl)
fi

# A private OpenMP runtime would be a second pool of threads beside torch's. Gloo is the
# system's, and is loaded only for collectives.
"$python" -m venv "$work/tools"
install_into "$work/tools" auditwheel patchelf
rm -rf "$work/repaired"
PATH=$work/tools/bin:$PATH auditwheel repair --exclude 'libgomp.so*' --exclude 'libomp.so*' \
  --exclude 'libgloo.so*' --wheel-dir "$work/repaired" "$wheel"
wheel=$(echo "$work"/repaired/*.whl)
case ${wheel##*/} in
  *manylinux*) ;;
  *) fail "${wheel##*/} has no manylinux tag" ;;
esac
contents=$("$python" -m zipfile --list "$wheel")
if echo "$contents" | grep -E 'lib[gi]?omp|libgloo|^opsnn\.libs/[^ ]'; then
  fail "the wheel bundles the libraries above"
fi

for version in "$oldest" "$newest"; do
  environment=$work/torch-$version
  if [ ! -e "$environment/.created" ]; then
    rm -rf "$environment"
    # Conda's torch is far smaller, but only pip's brings an OpenMP runtime of its own.
    if [ "$version" = "$oldest" ] && command -v micromamba >/dev/null 2>&1; then
      micromamba create --quiet --yes --prefix "$environment" --override-channels \
        --channel conda-forge pip numpy "pytorch-cpu=$version" \
        "python=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')"
    else
      "$python" -m venv "$environment"
      install_into "$environment" "torch==$version.*"
    fi
    touch "$environment/.created"
  fi
  install_into "$environment" "$wheel" expecttest hypothesis pytest
  install_into "$environment" --force-reinstall --no-deps "$wheel"
  echo "Testing ${wheel##*/} with torch $version"
  "$environment/bin/python" -I scripts/first_step.py torch
  "$environment/bin/python" -I -m pytest --quiet tests/python/test_package.py \
    tests/python/ops tests/python/optim
done

mkdir -p dist
cp "$wheel" dist/
echo "dist/${wheel##*/} works with torch $oldest and $newest"
