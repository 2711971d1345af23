# Downsamples files of 100M points to 5M, and checks the result and the peak memory. The files take
# up to 4 GB in the temporary folder; BENCH_ARGS="--folder PATH" puts them elsewhere.

.PHONY: bench-downsample-file
bench-downsample-file: extension ## Measure the memory of downsampling a 100M-point file
	@$(call pip,test)
	$(VENV_PYTHON) bench/downsample_file.py $(BENCH_ARGS)
