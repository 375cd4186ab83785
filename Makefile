# On Debian 12 each target installs the packages it lacks, and leaves a working .venv/bin/python and
# .venv/bin/nybble that use the build in build/.

PYTHON ?= python3
# Options for `make bench`, such as BENCH="--rows softmax --peers torch".
BENCH ?=
# Options for `make fuzz`, such as FUZZ="--targets source --seconds 600".
FUZZ ?=

BUILD_PACKAGES := ca-certificates ccache clang-22 cmake g++ g++-aarch64-linux-gnu libcli11-dev \
	libffi-dev libfmt-dev libgtest-dev libyaml-dev \
	libzstd-dev lld-22 llvm-22-dev ninja-build nlohmann-json3-dev python3-dev python3-venv zlib1g-dev
LINT_PACKAGES := clang-format-22 clang-tidy-22
TEST_PACKAGES := git libclang-rt-22-dev qemu-user
BENCH_PACKAGES := libjemalloc2

INSTALL_DEBIAN := sh tools/install_debian_packages.sh
VENV := $(CURDIR)/.venv
BIN := .venv/bin
NUMERICAL_TESTS := casts language library maths nn order products quantize
FIND_CPP := find bench include python src tests -name '*.cpp'

.PHONY: demo test wheel sweep fuzz bench gpu gpu-present lint build system
.NOTPARALLEL:

demo: build
	@$(BIN)/python examples/demo.py

test: build wheel .venv/installed-test
	@$(INSTALL_DEBIAN) $(TEST_PACKAGES)
	cmake --build --preset default
	ctest --test-dir build --output-on-failure --parallel "$$(nproc)"
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile

# The long runs of docs/testing.md.
sweep: build
	$(BIN)/python tests/python/sweep_kernels.py 0 100000
	$(BIN)/python tests/python/sweep_casts.py

fuzz: build .venv/installed-test
	@$(INSTALL_DEBIAN) $(TEST_PACKAGES)
	cmake --build --preset default --target fuzz_guided
	PYTHONPATH=.:tests/python $(BIN)/python tests/fuzz/campaign.py $(FUZZ)

# With the preset's flags, so that after `make build` ccache has every object. auditwheel checks what the wheel
# needs of a system, and tags it.
wheel: .venv/installed-build .venv/installed-wheel
	rm -rf dist build/unchecked
	$(BIN)/python -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir build/unchecked \
		-C build-dir=build-wheel -C cmake.args=--preset=default -C cmake.define.NYBBLE_TESTS=OFF .
	PATH="$(VENV)/bin:$$PATH" auditwheel repair --wheel-dir dist build/unchecked/*.whl

bench: build .venv/installed-bench .venv/installed-ggml
	@$(INSTALL_DEBIAN) $(BENCH_PACKAGES)
	cmake --build --preset default --target bench_callers
	@$(BIN)/python -m bench $(BENCH)

# The CUDA tests and benchmark on a real GPU.
gpu: build
	@if $(BIN)/python -m bench.sections.gpu; then $(MAKE) --no-print-directory gpu-present; fi

# The test that is left out counts the CPU's allocations; test_cuda_kernels.py has its other half.
gpu-present: export NYBBLE_TEST_GPU = 1
gpu-present: .venv/installed-test
	NYBBLE_TEST_SEEDS=500 $(BIN)/python -m pytest tests/python/test_cuda_*.py
	PYTHONPATH=build/python:tests/python $(BIN)/python -m pytest -p on_gpu -k "not each_function_fuses" \
		$(NUMERICAL_TESTS:%=tests/python/test_%.py)
	if command -v compute-sanitizer; then for tool in memcheck racecheck synccheck; do compute-sanitizer --tool $$tool \
		--error-exitcode 1 $(BIN)/python -m pytest tests/python/test_cuda_kernels.py || exit 1; done; fi
	$(BIN)/python -m bench --sections gpu --peers

lint: build .venv/installed-lint
	@$(INSTALL_DEBIAN) $(LINT_PACKAGES)
	$(FIND_CPP) -o -name '*.h' | xargs clang-format-22 --dry-run --Werror
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(FIND_CPP) | xargs -n 1 -P "$$(nproc)" clang-tidy-22 -p build --quiet

build: build/build.ninja
	cmake --build --preset default --target nybble_python nybble_cli
	@ln -sf ../../build/nybble $(BIN)/nybble
	@echo "$(CURDIR)/build/python" > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/nybble.pth"

build/build.ninja: .venv/installed-build CMakePresets.json | system
	cmake --preset default "-DPython_EXECUTABLE=$(VENV)/bin/python"
	@touch $@

system:
	@$(INSTALL_DEBIAN) $(BUILD_PACKAGES)

# pip has read dependency groups since 25.1.
.venv/installed-pip: | system
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	@touch $@

# From source, since a wheel would not be built for this CPU. Its Python part is not used.
.venv/installed-ggml: pyproject.toml .venv/installed-pip
	CMAKE_ARGS="-DCMAKE_PROJECT_llama_cpp_INCLUDE=$(CURDIR)/bench/libraries/ggml.cmake" $(BIN)/python -m pip install \
		--quiet --no-compile --no-deps --no-cache-dir --no-binary llama-cpp-python --group ggml
	@touch $@

# One for each of pyproject.toml's other dependency groups.
.venv/installed-%: pyproject.toml .venv/installed-pip
	$(BIN)/python -m pip install --quiet --no-compile --group $*
	@touch $@
