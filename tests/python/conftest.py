import os
from pathlib import Path

import pytest

import lanewise as lw
from lanewise import _core


@pytest.fixture(params=lw.runtime_info()["available_isas"])
def isa(request):
    """Runs the test on each instruction set, and asserts that its own kernel ran last."""
    _core.force_isa(request.param)
    _core.take_last_kernel_isa()
    yield request.param
    _core.force_isa("auto")
    assert _core.take_last_kernel_isa() == request.param


@pytest.fixture(params=[1, 2, 7], ids="{}threads".format)
def threads(request):
    lw.set_num_threads(request.param)
    yield request.param
    lw.set_num_threads(0)


@pytest.fixture(scope="session")
def clouds():
    """The folder of real scans."""
    if not os.environ.get("LANEWISE_DATA"):
        pytest.skip("LANEWISE_DATA does not name a folder of real scans")
    return Path(os.environ["LANEWISE_DATA"])


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed: make test TORCH=1")
