# The CUDA back end. docs/start/cuda.md describes these targets.

NVCC ?= $(or $(CUDACXX),nvcc)
# A Python with a CUDA build of PyTorch, nanobind and pytest. By default make sets one up.
GPU_PYTHON ?= $(VENV_PYTHON)
gpu_python = PYTHONPATH=python $(GPU_PYTHON)
gpu_test = build/gpu/tests/cpp/cuda/cuda_gpu_test --gtest_brief=1
cuda_cmake = cmake -S . -G Ninja --log-level=WARNING -DLANEWISE_CUDA=ON -DLANEWISE_TESTS=ON

.PHONY: cuda-build check-cuda-install gpu-check gpu-tools gpu-build gpu-test gpu-sanitize gpu-bench

# A register spill or any other warning fails this target.
cuda-build: ## Compile and link the CUDA kernels for the default GPUs
ifeq ($(shell command -v $(NVCC)),)
	@echo "cuda-build: skipped, as $(NVCC) was not found"
else
	@$(MAKE) --no-print-directory toolchain
	@$(cuda_cmake) -B build/cuda -DLANEWISE_WERROR=ON $(CMAKE_ARGS) >/dev/null
	@cmake --build build/cuda -j $(JOBS) --target cuda_gpu_test
endif

check-cuda-install: ## Run the manual's commands for installing with CUDA; needs no GPU
ifeq ($(shell command -v $(NVCC)),)
	@echo "check-cuda-install: skipped, as $(NVCC) was not found"
else
	@$(MAKE) --no-print-directory toolchain
	@scripts/need-packages ccache git python3-dev python3-venv
	JOBS=$(JOBS) tests/packaging/check-cuda
endif

gpu-check: ## Test, sanitize and time the CUDA back end on a GPU
	@if nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then \
	  $(MAKE) --no-print-directory gpu-tools gpu-build gpu-test gpu-sanitize gpu-bench; \
	else echo "gpu-check: skipped, as this machine has no NVIDIA GPU"; fi

gpu-tools: ## Install what gpu-build and gpu-test need, unless GPU_PYTHON= is set
ifeq ($(GPU_PYTHON),$(VENV_PYTHON))
	@$(MAKE) --no-print-directory toolchain
	@$(call pip,requires)
	@$(call pip,dependencies)
	@$(call pip,test)
	@$(call pip,torch)
endif

gpu-build: ## Build the extension and the tests for this machine's GPU
	@$(cuda_cmake) -B build/gpu -DLANEWISE_PYTHON=ON -DCMAKE_CUDA_ARCHITECTURES=native \
	  -DPython_EXECUTABLE="$$(command -v $(GPU_PYTHON))" $(CMAKE_ARGS) >/dev/null
	@rm -f python/lanewise/_core*.so # It may be a newer one without CUDA.
	@cmake --build build/gpu -j $(JOBS) --target _core _loops cuda_gpu_test

gpu-test: ## Run the C++ and Python tests on a GPU, after gpu-build
	$(gpu_test)
	LANEWISE_REQUIRE_GPU=1 $(gpu_python) -m pytest -q tests/python/test_cuda*.py

gpu-sanitize: ## Run the C++ tests under compute-sanitizer, after gpu-build
	for tool in memcheck racecheck synccheck initcheck; do \
	  compute-sanitizer --tool $$tool --error-exitcode 1 $(gpu_test) || exit; \
	done

gpu-bench: ## Time the CUDA back end on a GPU, after gpu-build
	$(gpu_python) -m bench.gpu $(BENCH_ARGS)
