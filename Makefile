# `make demo` and `make test` install whatever they need. docs/development.md lists the rest.

VENV ?= .venv
JOBS ?= $(shell nproc)
VENV_PYTHON = $(abspath $(VENV))/bin/python
# $(call pip,LIST[,ENVIRONMENT]) installs one of pyproject.toml's lists of requirements.
pip = scripts/requirements $(1) | xargs -d '\n' scripts/need-venv $(or $(2),$(VENV))

.NOTPARALLEL:
.PHONY: demo test toolchain configure extension test-cpp test-python bench bench-smoke bench-kernels \
        test-asan test-tsan test-slow lint lint-tools lint-style lint-tidy format clean

demo: extension
	@$(call pip,plot)
	@$(VENV_PYTHON) examples/demo.py $(if $(CLOUD),"$(CLOUD)") $(if $(PRESET),--preset "$(PRESET)")

test: test-cpp test-python

toolchain:
	@scripts/need-packages g++ cmake ninja-build libhwy-dev libgtest-dev

configure: toolchain
	@$(call pip,requires)
	@cmake --preset dev -DPython_EXECUTABLE="$(VENV_PYTHON)" --log-level=WARNING $(CMAKE_ARGS) >/dev/null

extension: configure
	@$(call pip,dependencies)
	@cmake --build --preset dev -j $(JOBS) --target _core _loops

test-cpp: configure
	@cmake --build --preset dev -j $(JOBS)
	ctest --preset dev

test-python: extension
	@$(call pip,test)
	@$(if $(filter 1,$(TORCH)),$(call pip,torch))
	$(VENV_PYTHON) -m pytest -q $(PYTEST_ARGS)

test-asan test-tsan: test-%: toolchain
	@cmake --preset $* --log-level=WARNING $(CMAKE_ARGS) >/dev/null
	@cmake --build --preset $* -j $(JOBS)
	ctest --preset $*

test-slow: extension
	@$(call pip,test)
	$(VENV_PYTHON) -m pytest -v tests/slow

bench: extension
	@scripts/need-venv .venv-bench -r bench/requirements.txt
	@$(call pip,dependencies,.venv-bench)
	.venv-bench/bin/python -m bench --output build/bench $(BENCH_ARGS)

# Shows that every suite still runs and gives right results. Its times mean nothing.
bench-smoke: extension
	@$(call pip,test)
	$(VENV_PYTHON) -m bench --smoke --output build/bench-smoke $(BENCH_ARGS)

bench-kernels: toolchain
	@scripts/need-packages libbenchmark-dev
	@cmake --preset release -DLANEWISE_BENCHMARKS=ON --log-level=WARNING >/dev/null
	@cmake --build --preset release -j $(JOBS)
	build/release/bench/kernels $(BENCH_ARGS)

# Pinned, so that a new release's opinions do not fail an old commit.
linters = ruff==0.17.8 mypy==2.5.0
sources = git ls-files -z --cached --others --exclude-standard $(1)

lint: lint-style lint-tidy

lint-tools: configure
	@scripts/need-packages clang-format clang-tidy libbenchmark-dev libclang-rt-dev
	@$(call pip,dependencies)
	@scripts/need-venv $(VENV) $(linters)

lint-style: lint-tools
	$(call sources,'*.h' '*.cpp' '*.cu' '*.cuh') | xargs -0 clang-format --dry-run -Werror
	$(VENV_PYTHON) -m ruff format --check -q .
	$(VENV_PYTHON) -m ruff check -q .
	$(VENV_PYTHON) -m mypy

lint-tidy: lint-tools
	$(call sources,'*.cpp' 'src/grouping/*.cu' 'src/ops/*.cu') | xargs -0 -n 1 -P $(JOBS) \
	  clang-tidy -p build/dev --quiet --extra-arg=-fno-caret-diagnostics

format:
	@scripts/need-packages clang-format
	@scripts/need-venv $(VENV) $(linters)
	$(call sources,'*.h' '*.cpp' '*.cu' '*.cuh') | xargs -0 clang-format -i
	$(VENV_PYTHON) -m ruff format -q .

clean:
	rm -rf build python/lanewise/_core*.so bench/_loops*.so

-include make/*.mk
