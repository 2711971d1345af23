# Swaps a complex64 [60000, 60000] file, checks it and times a plain copy. Needs 58 GB of disk.

SWAP_FOLDER ?= build

.PHONY: bench-swap-file
bench-swap-file: extension ## Time `lanewise swap` on a 28.8 GB file (needs 58 GB of disk)
	$(VENV_PYTHON) bench/swap_file.py "$(SWAP_FOLDER)" $(BENCH_ARGS)
