# The C++ tests with another architecture, another compiler, and the newest supported Highway.

HIGHWAY14_INCLUDE ?= $(abspath build/libhwy-1.4.0/include)
GOOGLETEST_SOURCE ?= /usr/src/googletest
aarch64_args = -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
               -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++

.PHONY: test-aarch64 test-clang test-highway14

# $(call test_variant,CMAKE ARGUMENTS) builds and tests in the folder named after the target.
define test_variant
@cmake --preset release -B build/$(@:test-%=%) -DLANEWISE_TESTS=ON -DLANEWISE_WERROR=ON $(1) $(CMAKE_ARGS)
@cmake --build build/$(@:test-%=%) -j $(JOBS) -- -k 0
ctest --test-dir build/$(@:test-%=%) -j $(JOBS) --output-on-failure
endef

# A Cortex-A72 has NEON and nothing newer, so an instruction beyond the baseline fails.
test-aarch64: export QEMU_CPU = cortex-a72
test-aarch64: export QEMU_LD_PREFIX = /usr/aarch64-linux-gnu
test-aarch64: toolchain build/googletest-aarch64/lib/libgtest.a
	@scripts/need-packages g++-aarch64-linux-gnu qemu-user
	$(call test_variant,$(aarch64_args) -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64 \
	  -DGTest_DIR="$(abspath build/googletest-aarch64/lib/cmake/GTest)")

build/googletest-aarch64/lib/libgtest.a:
	@scripts/need-packages g++-aarch64-linux-gnu googletest
	@echo "Building GoogleTest for AArch64"
	@cmake -S $(GOOGLETEST_SOURCE) -B build/googletest-aarch64/build -G Ninja $(aarch64_args) \
	  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DBUILD_GMOCK=OFF -DCMAKE_INSTALL_LIBDIR=lib \
	  -DCMAKE_INSTALL_PREFIX="$(abspath build/googletest-aarch64)" >/dev/null
	@cmake --build build/googletest-aarch64/build --target install >/dev/null

test-clang: toolchain
	@scripts/need-packages clang
	$(call test_variant,-DCMAKE_CXX_COMPILER=clang++)

test-highway14: toolchain $(HIGHWAY14_INCLUDE)/hwy/highway.h
	$(call test_variant,-DLANEWISE_HIGHWAY_INCLUDE_DIR="$(HIGHWAY14_INCLUDE)")

$(abspath build/libhwy-1.4.0/include)/hwy/highway.h:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set HIGHWAY14_INCLUDE to" \
	  "the folder that holds Highway 1.4's hwy/highway.h" >&2; exit 1; }
	@echo "Installing conda-forge's libhwy 1.4.0 into build/libhwy-1.4.0"
	@micromamba create -q -y -p "$(abspath build/libhwy-1.4.0)" -c conda-forge --no-deps libhwy=1.4.0
