# Each target installs what it needs, then drives a preset of CMakePresets.json.
PREFIX ?= /usr/local
FUZZ_SECONDS ?= 1800
OTHER_TORCH ?= 2.12
JOBS ?= $(shell nproc)
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(JOBS)
export CTEST_PARALLEL_LEVEL ?= $(JOBS)

# Passed to the shell as variables, so that any file name is safe.
override TEXT := $(value TEXT)
export TEXT PREFIX FILTER PYTHON OP CHANGED ALL_ISAS
export PIP_ROOT_USER_ACTION = ignore

# $(call build,PRESET[,TARGET])
build = cmake --preset $(1) --log-level=WARNING >/dev/null && \
        cmake --build --preset $(1) $(if $(2),--target $(2))

# Installs the package, editable, for $(PYTHON) or else in build/env, with the library of build/dev.
package = rm -rf build/installed && cmake --install build/dev --prefix build/installed >/dev/null && \
  rm -rf build/installed/lib64 && \
  "$$(scripts/python_env.sh)" -m pip install --quiet --no-deps --no-build-isolation \
    --config-settings build-dir=build/extension --config-settings cmake.source-dir=python \
    --config-settings cmake.define.CMAKE_PROJECT_INCLUDE="$$PWD/cmake/development.cmake" \
    --config-settings cmake.define.OPSNN_INSTALLED="$$PWD/build/installed" --editable .

.PHONY: library demo install environment dev-library programs python test test-cpp test-python \
        test-fuzzed test-npu npu-check \
        bench sanitize sanitize-all cuda-check gpu-check lint generate check llama-check fuzz \
        thread-check large-check portability-check wheel-check models-check release-check clean

library:
	@scripts/setup.sh build
	@$(call build,release,opsnn opsnn_hccl)

demo:
	@scripts/setup.sh build
	@$(call build,release,opsnn_demo)
	@if [ -n "$$TEXT" ]; then set -- "$$TEXT"; else set -- README.md docs/*.md; fi; \
	  build/release/examples/opsnn_demo "$$@"

install: library
	@cmake --install build/release --prefix "$$PREFIX"

# With --jobs, the targets from here to lint run side by side. The Python tests take longest, so
# the others yield to them.
environment:
	@scripts/python_env.sh >/dev/null

dev-library:
	@scripts/setup.sh build test
	@$(call build,dev,opsnn opsnn_hccl opsnn_cuda_on_host)

programs: dev-library
	@cmake --build --preset dev

python: environment dev-library
	@$(package)

# The quick loop. Calls by name need nothing that is generated.
check: environment
	@[ -n "$$OP" ] || { echo "Name the operator, as in: make check OP=Softshrink" >&2; exit 2; }
	@scripts/setup.sh build test
	@$(call build,dev,opsnn opsnn_hccl)
	@$(package)
	@"$$(scripts/python_env.sh)" -m opsnn check "$$OP"

# Writes the C headers, entry points, pages and records from the declarations, and builds them.
generate: python
	@"$$(scripts/python_env.sh)" scripts/generate --changed="$$CHANGED"
	@$(MAKE) --no-print-directory python

test: test-cpp test-python test-fuzzed test-npu

# Two runs of ctest cannot share a folder.
ctest = flock build/dev/ctest.lock nice ctest

# test-fuzzed runs the one left out, with a judge of its results.
test-cpp: programs
	@$(ctest) --preset dev --exclude-regex '^hostile$$'

# The tests of one file may build on each other. A thread that waits must give up its core.
test-python: python programs
	@scripts/setup.sh browser
	@OMP_WAIT_POLICY=passive "$$(scripts/python_env.sh)" -m pytest --numprocesses $(JOBS) --dist loadfile

test-fuzzed: programs python
	@nice "$$(scripts/python_env.sh)" tests/fuzz/judge.py build/dev/tests/fuzz/hostile_test --gtest_brief=1

# $(call on_npu,SOC[,TORCH]) starts pytest as a user of torch_npu would start a program.
on_npu = python=$$(scripts/npu_env.sh $(2)) && \
  settings=$$("$$(scripts/python_env.sh)" -m opsnn env --soc $(1)) && eval "$$settings" && \
  OMP_WAIT_POLICY=passive "$$python" -m pytest tests/npu

test-npu: python
	@$(call on_npu,Ascend950) || [ $$? = 77 ]

sanitize: programs
	@nice cmake --build --preset dev --target opsnn_sanitized
	@ASAN_RUNTIME=$$($${CXX:-c++} -print-file-name=libasan.so) $(ctest) --preset sanitize

lint: python
	@scripts/setup.sh lint
	@nice scripts/lint.sh

bench: python
	@$(call build,dev,opsnn_benchmarks)
	@build/dev/bench/opsnn_bench $${FILTER:+"--benchmark_filter=$$FILTER"}

# Instruments every instruction set's kernels, the plug-ins and the tests themselves.
sanitize-all:
	@scripts/setup.sh build test
	@$(call build,sanitize-all)
	@ctest --preset sanitize-all

# This reconfigures build/dev for a while, so nothing may run beside it.
cuda-check: dev-library
	@scripts/check_cuda.sh "$(CUDA_ARCHITECTURES)"

gpu-check:
	@scripts/gpu_check.sh

# Runs llama.cpp's CANN back end on opsnn, beside its CPU back end. Downloads it and a small model.
llama-check: library
	@cmake --install build/release --prefix build/llama/toolkit >/dev/null
	@scripts/llama/install.sh "$$(scripts/python_env.sh)" build/llama/toolkit build/llama
	@build/llama/env/bin/python scripts/llama/check.py build/llama build/llama/toolkit

# The rest are too slow or too large for CI. docs/testing.md describes them.
fuzz: python
	@scripts/setup.sh clang
	@$(call build,fuzz)
	@mkdir -p build/fuzz/corpus
	@"$$(scripts/python_env.sh)" tests/fuzz/judge.py build/fuzz/tests/fuzz/fuzz_operators \
	  -max_total_time=$(FUZZ_SECONDS) -max_len=512 -len_control=0 -timeout=120 \
	  -artifact_prefix=build/fuzz/ build/fuzz/corpus

thread-check:
	@scripts/setup.sh build test clang
	@$(call build,threads)
	@ctest --preset threads

large-check: programs python
	@ctest --preset large --parallel 1
	@"$$(scripts/python_env.sh)" -m pytest tests/python/large/beyond_32_bits.py

portability-check release-check: ALL_ISAS = 1
portability-check:
	@scripts/setup.sh clang emulator cross
	@$(MAKE) --no-print-directory programs
	@ctest --preset older-x86
	@scripts/check_compilers.sh
	@$(call build,aarch64)
	@ctest --preset aarch64

wheel-check:
	@scripts/setup.sh build python
	@scripts/check_wheel.sh

# Each example checks itself against eager PyTorch. They download about 600 MB of weights.
models-check: python
	@scripts/setup.sh speech
	@for example in embed.py classify.py transcribe.py generate.py quantize.py "train.py README.md"; do \
	  echo "== $$example"; \
	  "$$(scripts/python_env.sh)" examples/pytorch/$$example || exit; \
	done

# Both chips, on the development environment's torch and on another.
npu-check: python
	@$(call on_npu,Ascend950) --slow
	@$(call on_npu,Ascend910B3) --slow
	@$(call on_npu,Ascend950,$(OTHER_TORCH)) --slow
	@$(call on_npu,Ascend910B3,$(OTHER_TORCH)) --slow

release-check: test portability-check sanitize-all fuzz thread-check large-check wheel-check \
               models-check npu-check
	@ALL_CHECKS=1 $(MAKE) --no-print-directory lint
	@"$$(scripts/python_env.sh)" -m pytest tests/python/docs --slow-docs
	@"$$(scripts/python_env.sh)" -m pytest tests/python/torch --all-samples
	@scripts/check_installs.sh wheel sdist git
	@scripts/check_cuda.sh

clean:
	rm -rf build
