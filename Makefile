# Each target installs the tools that it needs. `make help` lists the targets that have a `##`
# comment on their own line, here and in make/*.mk. docs/development.md says more about them.

VENV ?= .venv
JOBS ?= $(shell nproc)
VENV_PYTHON = $(abspath $(VENV))/bin/python
# $(call pip,LIST[,ENVIRONMENT]) installs the requirements that pyproject.toml names LIST.
pip = scripts/requirements $(1) | xargs -d '\n' scripts/need-venv $(or $(2),$(VENV))
# Open3D is a peer of the benchmark, and its wheel links these.
open3d_libraries = libegl1 libgl1 libusb-1.0-0

.NOTPARALLEL:
.PHONY: demo help test toolchain configure extension test-cpp test-python bench bench-smoke \
        bench-kernels test-asan test-tsan test-slow lint lint-tools lint-style lint-tidy format clean

demo: extension ## Run, check and time the operators (the default; CLOUD=file, PRESET=name)
	@$(call pip,plot)
	@$(VENV_PYTHON) examples/demo.py $(if $(CLOUD),"$(CLOUD)") $(if $(PRESET),--preset "$(PRESET)")

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9][a-z0-9 -]*:.*## / { \
	  if (FILENAME != file) print (file ? "\n" : "") FILENAME; \
	  file = FILENAME; \
	  printf "  %-22s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

test: test-cpp test-python ## Run the C++ and Python tests

toolchain:
	@scripts/need-packages g++ cmake ninja-build libhwy-dev libgtest-dev

configure: toolchain
	@$(call pip,requires)
	@cmake --preset dev -DPython_EXECUTABLE="$(VENV_PYTHON)" --log-level=WARNING $(CMAKE_ARGS) >/dev/null

extension: configure ## Build the Python extension in the checkout
	@$(call pip,dependencies)
	@cmake --build --preset dev -j $(JOBS) --target _core _loops

test-cpp: configure ## Run the C++ tests
	@cmake --build --preset dev -j $(JOBS)
	ctest --preset dev

test-python: extension ## Run the Python tests (TORCH=1 installs PyTorch for its tests)
	@$(call pip,test)
	@$(if $(filter 1,$(TORCH)),$(call pip,torch))
	$(VENV_PYTHON) -m pytest -q $(PYTEST_ARGS)

test-asan: ## Run the C++ tests under AddressSanitizer and UndefinedBehaviorSanitizer
test-tsan: ## Run the C++ tests under ThreadSanitizer
test-asan test-tsan: test-%: toolchain
	@cmake --preset $* --log-level=WARNING $(CMAKE_ARGS) >/dev/null
	@cmake --build --preset $* -j $(JOBS)
	ctest --preset $*

test-slow: extension ## Run the slow, exhaustive tests (needs 10 GB of memory)
	@$(call pip,test)
	$(VENV_PYTHON) -m pytest -v tests/slow

bench: extension ## Run the benchmark, and write its results to build/bench
	@scripts/need-packages $(open3d_libraries)
	@scripts/need-venv .venv-bench -r bench/requirements.txt
	@$(call pip,dependencies,.venv-bench)
	.venv-bench/bin/python -m bench --output build/bench $(BENCH_ARGS)

bench-smoke: extension ## Check that the benchmark runs and gives correct results
	@$(call pip,test)
	$(VENV_PYTHON) -m bench --smoke --output build/bench-smoke $(BENCH_ARGS)

bench-kernels: toolchain ## Run the C++ kernels under Google Benchmark, for profiling
	@scripts/need-packages libbenchmark-dev
	@cmake --preset release -DLANEWISE_BENCHMARKS=ON --log-level=WARNING >/dev/null
	@cmake --build --preset release -j $(JOBS)
	build/release/bench/kernels $(BENCH_ARGS)

# The versions are pinned, so that a linter's new rules cannot fail an old commit.
linters = ruff==0.17.8 mypy==2.5.0
sources = git ls-files -z --cached --others --exclude-standard $(1)

lint: lint-style lint-tidy ## Run every linter

lint-tools: configure
	@scripts/need-packages clang-format clang-tidy libbenchmark-dev libclang-rt-dev
	@$(call pip,dependencies)
	@scripts/need-venv $(VENV) $(linters)

lint-style: lint-tools ## Run clang-format, ruff and mypy, without changing any file
	$(call sources,'*.h' '*.cpp' '*.cu' '*.cuh') | xargs -0 clang-format --dry-run -Werror
	$(VENV_PYTHON) -m ruff format --check -q .
	$(VENV_PYTHON) -m ruff check -q .
	$(VENV_PYTHON) -m mypy

lint-tidy: lint-tools ## Run clang-tidy
	$(call sources,'*.cpp' 'src/grouping/*.cu' 'src/ops/*.cu') | xargs -0 -n 1 -P $(JOBS) \
	  clang-tidy -p build/dev --quiet --extra-arg=-fno-caret-diagnostics

format: ## Reformat the sources with clang-format and ruff
	@scripts/need-packages clang-format
	@scripts/need-venv $(VENV) $(linters)
	$(call sources,'*.h' '*.cpp' '*.cu' '*.cuh') | xargs -0 clang-format -i
	$(VENV_PYTHON) -m ruff format -q .

clean: ## Remove the build folder and the compiled extensions
	rm -rf build python/lanewise/_core*.so bench/_loops*.so

-include make/*.mk
