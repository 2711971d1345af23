# Runs the tests with other compilers, Highway releases, architectures and systems.

VERSION ?= 1.4.0
NEWEST_PYTHON ?= 3.15
GOOGLETEST_SOURCE ?= /usr/src/googletest
aarch64_args = -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
               -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++

.PHONY: test-aarch64 test-clang test-gcc11 test-highway test-newest-python test-fresh

# $(call test_variant,FOLDER,CMAKE ARGUMENTS) builds and runs the C++ tests in build/FOLDER.
define test_variant
@cmake --preset release -B build/$(1) -DLANEWISE_TESTS=ON -DLANEWISE_WERROR=ON $(2) \
  $(highway_args) $(CMAKE_ARGS)
@cmake --build build/$(1) -j $(JOBS) -- -k 0
ctest --test-dir build/$(1) -j $(JOBS) --output-on-failure
endef

# A Cortex-A72 has NEON and nothing newer, so an instruction beyond the baseline fails.
test-aarch64: export QEMU_CPU = cortex-a72
test-aarch64: export QEMU_LD_PREFIX = /usr/aarch64-linux-gnu
test-aarch64: toolchain highway build/googletest-aarch64/lib/libgtest.a ## Run the C++ tests for AArch64 under qemu
	@scripts/need-packages g++-aarch64-linux-gnu qemu-user
	$(call test_variant,aarch64,$(aarch64_args) -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64 \
	  -DGTest_DIR="$(abspath build/googletest-aarch64/lib/cmake/GTest)")

build/googletest-aarch64/lib/libgtest.a:
	@scripts/need-packages g++-aarch64-linux-gnu googletest
	@echo "Building GoogleTest for AArch64"
	@cmake -S $(GOOGLETEST_SOURCE) -B build/googletest-aarch64/build -G Ninja $(aarch64_args) \
	  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DBUILD_GMOCK=OFF -DCMAKE_INSTALL_LIBDIR=lib \
	  -DCMAKE_INSTALL_PREFIX="$(abspath build/googletest-aarch64)" >/dev/null
	@cmake --build build/googletest-aarch64/build --target install >/dev/null

test-clang: toolchain highway ## Run the C++ tests with Clang
	@scripts/need-packages clang
	$(call test_variant,clang,-DCMAKE_CXX_COMPILER=clang++)

test-gcc11: toolchain highway ## Run the C++ tests with GCC 11
	@scripts/need-packages g++-11
	$(call test_variant,gcc11,-DCMAKE_CXX_COMPILER=g++-11)

test-highway: HIGHWAY = $(VERSION)
test-highway: toolchain highway ## Run the C++ tests with the Highway release VERSION=1.4.0
	$(call test_variant,highway-$(VERSION))

# The extension for this Python lies beside the usual one, as each has its version in its name.
test-newest-python: toolchain ## Run the Python tests on the newest Python and NumPy (needs micromamba)
	@scripts/need-conda build/python-$(NEWEST_PYTHON) python=$(NEWEST_PYTHON)
	@$(MAKE) --no-print-directory test-python DEV_BUILD=build/newest VENV=.venv-$(NEWEST_PYTHON) \
	  PYTHON="$(abspath build/python-$(NEWEST_PYTHON)/bin/python)"

# Variables from make's command line reach the script through the environment.
test-fresh: ## Run `make demo` and `make test` in a minimal Debian 13 (needs root)
	@scripts/test-fresh
