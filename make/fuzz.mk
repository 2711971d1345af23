# Coverage-guided fuzzing. The corpora and any failing input go to build/fuzz.

FUZZ_SECONDS ?= 600

.PHONY: fuzz-readers fuzz-arguments
fuzz-readers: extension ## Fuzz the file readers for FUZZ_SECONDS=600
	@$(call pip,test)
	@scripts/need-venv $(VENV) atheris
	$(VENV_PYTHON) tests/fuzz/fuzz_readers.py build/fuzz/readers -artifact_prefix=build/fuzz/ \
	    -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=120 -rss_limit_mb=2048

fuzz-arguments: toolchain ## Fuzz the C++ argument checks for FUZZ_SECONDS=600
	@scripts/need-packages clang libclang-rt-dev
	@cmake --preset asan -B build/fuzz/library -DCMAKE_CXX_COMPILER=clang++ -DLANEWISE_TESTS=OFF \
	  -DLANEWISE_SANITIZE=address,undefined,fuzzer-no-link --log-level=WARNING $(CMAKE_ARGS) >/dev/null
	@cmake --build build/fuzz/library -j $(JOBS) --target lanewise
	clang++ -std=c++20 -O1 -g1 -fsanitize=address,undefined,fuzzer -Iinclude tests/fuzz/arguments.cpp \
	  build/fuzz/library/liblanewise.a -o build/fuzz/fuzz_arguments
	@mkdir -p build/fuzz/arguments
	build/fuzz/fuzz_arguments build/fuzz/arguments -artifact_prefix=build/fuzz/ \
	  -max_total_time=$(FUZZ_SECONDS) -max_len=256 -timeout=120 -rss_limit_mb=4096
