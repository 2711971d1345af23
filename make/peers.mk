# Compares Lanewise with the real spconv and Open3D (from PyPI) and mmcv (from conda-forge), which are
# installed in an environment of their own.

PEERS_ENV ?= .venv-peers
# The extension is built for one minor version of Python.
python_version = $(shell $(VENV_PYTHON) -c 'import sysconfig; print(sysconfig.get_python_version())')

.PHONY: peers test-peers bench-peers

peers: extension
	@scripts/need-packages $(open3d_libraries)
	@test -e $(PEERS_ENV)/conda-meta || \
	  scripts/need-conda $(PEERS_ENV) python=$(python_version) 'mmcv=2.2.0=cpu*' pip pytest
	@$(PEERS_ENV)/bin/python -m pip install -q spconv==2.3.8 open3d opencv-python-headless matplotlib ml_dtypes
	@$(call requirements,dependencies) | xargs -d '\n' $(PEERS_ENV)/bin/python -m pip install -q

# spconv's layers are right only on one thread, and conda's PyTorch does not reach their OpenMP.
test-peers: ## Test against the real spconv, mmcv and Open3D (needs LANEWISE_DATA)
	@test -d "$(LANEWISE_DATA)" || { echo "Set LANEWISE_DATA to the folder of real scans" >&2; exit 1; }
	@$(MAKE) --no-print-directory peers
	OMP_NUM_THREADS=1 PYTHONPATH=python $(PEERS_ENV)/bin/python -m pytest -q tests/peers

bench-peers: peers ## Run the LiDAR benchmarks with mmcv among the peers
	PYTHONPATH=python $(PEERS_ENV)/bin/python -m bench --suite voxelize lidar boxes $(BENCH_ARGS)
