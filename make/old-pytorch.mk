# The oldest PyTorch that Lanewise supports, in an environment of its own. It exists for Python 3.10
# and 3.11, and the extension is built for the Python of $(VENV).

OLD_PYTORCH_ENV ?= .venv-old-pytorch
# PyTorch 2.1 was built against NumPy 1, and its compiler imports pkg_resources.
old_pytorch = torch==2.1.2 'numpy<2' 'setuptools<70' onnx==1.16.2 ml_dtypes pytest
old_pytorch_tests = $(wildcard $(patsubst %,tests/python/test_%.py,drop_ins interop saving torch_* tracing))

.PHONY: test-old-pytorch
test-old-pytorch: extension ## Test the PyTorch operators and the stand-ins on PyTorch 2.1
	@$(VENV_PYTHON) -c 'import sys; sys.exit(sys.version_info >= (3, 12))' || \
	  { echo "PyTorch 2.1 needs Python 3.10 or 3.11: set PYTHON, and a new VENV" >&2; exit 1; }
	@PYTHON=$(VENV_PYTHON) scripts/need-venv $(OLD_PYTORCH_ENV) $(old_pytorch)
	@$(call pip,dependencies,$(OLD_PYTORCH_ENV))
	$(OLD_PYTORCH_ENV)/bin/python -m pytest -q $(old_pytorch_tests) $(PYTEST_ARGS)
