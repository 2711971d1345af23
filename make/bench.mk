# The benchmarks for the CPU. docs/reference/performance.md describes their method.

BASELINE ?= a432725
SWAP_FOLDER ?= build
# Open3D is one of the libraries that the benchmark compares with, and its wheel links these.
open3d_libraries = libegl1 libgl1 libusb-1.0-0

.PHONY: bench bench-smoke bench-kernels baseline bench-swap-file bench-downsample-file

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
	@cmake --preset release -B build/kernels -DLANEWISE_BENCHMARKS=ON --log-level=WARNING \
	  $(CMAKE_ARGS) >/dev/null
	@cmake --build build/kernels -j $(JOBS) --target kernels
	build/kernels/bench/kernels $(BENCH_ARGS)

# -Dlanewise=lanewise_baseline renames the C++ namespace and nanobind's domain, so that one process
# can load both builds.
baseline: configure ## Build the commit BASELINE= for `make bench` to compare with
	rm -rf build/baseline && mkdir build/baseline
	git archive $(BASELINE) | tar -x -C build/baseline
	@cd build/baseline && cmake --preset release -DLANEWISE_PYTHON=ON --log-level=WARNING \
	  -DPython_EXECUTABLE="$(VENV_PYTHON)" -DCMAKE_CXX_FLAGS=-Dlanewise=lanewise_baseline >/dev/null
	@cmake --build build/baseline/build/release -j $(JOBS) --target _core

# This transposes a complex64 [60000, 60000] file in SWAP_FOLDER, checks it, and times a plain copy.
bench-swap-file: extension ## Time `lanewise swap` on a 28.8 GB file (needs 58 GB of disk)
	$(VENV_PYTHON) bench/swap_file.py "$(SWAP_FOLDER)" $(BENCH_ARGS)

# This downsamples files of 100M points to 5M, and checks the result and the peak memory. The files
# take up to 4 GB in the temporary folder; BENCH_ARGS="--folder PATH" puts them elsewhere.
bench-downsample-file: extension ## Measure the memory of downsampling a 100M-point file
	@$(call pip,test)
	$(VENV_PYTHON) bench/downsample_file.py $(BENCH_ARGS)
