# Each target installs what it needs, then drives a preset of CMakePresets.json.
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(JOBS)
export CTEST_PARALLEL_LEVEL ?= $(JOBS)

# Passed to the shell as variables, so that any file name is safe.
override TEXT := $(value TEXT)
export TEXT PREFIX FILTER PYTHON
export PIP_ROOT_USER_ACTION = ignore

# $(call build,PRESET[,TARGET])
build = cmake --preset $(1) --log-level=WARNING >/dev/null && \
        cmake --build --preset $(1) $(if $(2),--target $(2))

.PHONY: library demo install python test test-cpp test-python bench sanitize lint reference \
        release-check clean
.NOTPARALLEL:

library:
	@scripts/setup.sh build
	@$(call build,release,opsnn)

demo:
	@scripts/setup.sh build
	@$(call build,release,opsnn_demo)
	@if [ -n "$$TEXT" ]; then set -- "$$TEXT"; else set -- README.md docs/*.md; fi; \
	  build/release/examples/opsnn_demo "$$@"

install: library
	@cmake --install build/release --prefix "$$PREFIX"

# Installs the package, editable, for $(PYTHON) or else in build/env.
python:
	@scripts/setup.sh build
	@python=$$(scripts/python_env.sh) && "$$python" -m pip install --quiet --no-deps \
	  --no-build-isolation --config-settings build-dir=build/python \
	  --config-settings cmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON --editable .

test: test-cpp test-python

test-cpp:
	@scripts/setup.sh build test
	@$(call build,dev)
	@ctest --preset dev

test-python: python
	@scripts/setup.sh test
	@"$$(scripts/python_env.sh)" -m pytest

bench:
	@scripts/setup.sh build test
	@$(call build,dev,opsnn_bench)
	@build/dev/bench/opsnn_bench $${FILTER:+"--benchmark_filter=$$FILTER"}

sanitize:
	@scripts/setup.sh build test
	@$(call build,sanitize)
	@ctest --preset sanitize

lint: python
	@scripts/setup.sh build test lint
	@cmake --preset dev --log-level=WARNING >/dev/null
	@scripts/lint.sh

# Rewrites docs/operators.md and docs/operators/ from the definitions.
reference: python
	@"$$(scripts/python_env.sh)" scripts/operator_reference.py

# Too slow or too large for CI.
release-check: test
	@scripts/setup.sh emulator cross python
	@scripts/check_installs.sh wheel sdist git
	@ctest --preset large --parallel 1
	@$(call build,aarch64)
	@ctest --preset aarch64

clean:
	rm -rf build
