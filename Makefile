# Each target installs the tools that it needs. `make help` lists the targets that have a `##`
# comment on their own line, here and in make/*.mk. docs/development.md says more about them.

VENV ?= .venv
DEV_BUILD ?= build/dev
JOBS ?= $(shell nproc)
VENV_PYTHON = $(abspath $(VENV))/bin/python
# $(call requirements,LIST) prints the requirements that pyproject.toml names LIST, and
# $(call pip,LIST[,ENVIRONMENT]) installs them.
requirements = scripts/need-venv $(VENV) tomli && $(VENV_PYTHON) scripts/requirements.py $(1)
pip = $(requirements) | xargs -d '\n' scripts/need-venv $(or $(2),$(VENV))
# HIGHWAY=1.4.0 builds a variant of the C++ tests with that release, from conda-forge.
highway_include = $(or $(HIGHWAY_INCLUDE),$(if $(HIGHWAY),build/libhwy-$(HIGHWAY)/include))
highway_args = $(if $(highway_include),-D$(highway_variable)="$(abspath $(highway_include))",-U$(highway_variable))
highway_variable = LANEWISE_HIGHWAY_INCLUDE_DIR

.NOTPARALLEL:
.PHONY: demo help test toolchain highway configure extension test-cpp test-python test-asan test-tsan \
        test-slow clean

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

highway:
	@$(if $(HIGHWAY_INCLUDE),,$(if $(HIGHWAY),scripts/need-conda build/libhwy-$(HIGHWAY) --no-deps libhwy=$(HIGHWAY)))
	@test -z "$(highway_include)" || test -f "$(highway_include)/hwy/highway.h" || \
	  { echo "$(highway_include) has no hwy/highway.h" >&2; exit 1; }

configure: toolchain
	@$(call pip,requires)
	@cmake --preset dev -B $(DEV_BUILD) -DPython_EXECUTABLE="$(VENV_PYTHON)" --log-level=WARNING \
	  $(CMAKE_ARGS) >/dev/null

extension: configure ## Build the Python extension in the checkout
	@$(call pip,dependencies)
	@cmake --build $(DEV_BUILD) -j $(JOBS) --target _core _loops

test-cpp: configure ## Run the C++ tests
	@cmake --build --preset dev -j $(JOBS)
	ctest --preset dev -j $(JOBS)

test-python: extension ## Run the Python tests (TORCH=1 installs PyTorch for its tests)
	@$(call pip,test)
	@$(if $(filter 1,$(TORCH)),$(call pip,torch))
	$(VENV_PYTHON) -m pytest -q -n $(JOBS) $(PYTEST_ARGS)

test-asan: ## Run the C++ tests under AddressSanitizer and UndefinedBehaviorSanitizer
test-tsan: ## Run the C++ tests under ThreadSanitizer
test-asan test-tsan: test-%: toolchain highway
	@cmake --preset $* $(highway_args) --log-level=WARNING $(CMAKE_ARGS) >/dev/null
	@cmake --build --preset $* -j $(JOBS)
	ctest --preset $* -j $(JOBS)

test-slow: extension ## Run the slow, exhaustive tests (needs 10 GB of memory)
	@$(call pip,test)
	$(VENV_PYTHON) -m pytest -v tests/slow

clean: ## Remove the build folder and the compiled extensions
	rm -rf build python/lanewise/_core*.so bench/_loops*.so

include make/*.mk
