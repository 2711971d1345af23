import importlib.util
import os
import re
import sys
from pathlib import Path

import pytest
from thread_watch import on_threads

import lanewise as lw
from lanewise import _core

# Many tests start a new Python, which takes seconds if it must compile all that it imports. Where
# bytecode may not be written beside its source, it is therefore kept in the build folder.
if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
    sys.pycache_prefix = str(Path(__file__).parents[2] / "build/pycache")
    os.environ["PYTHONPYCACHEPREFIX"] = sys.pycache_prefix
    sys.dont_write_bytecode = False


def pytest_runtest_setup(item):
    if "laz" in re.split(r"[\W_]", item.name) and not importlib.util.find_spec("lazrs"):
        pytest.skip("lazrs has no wheel for this Python")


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
    """Runs the test on 1, 2 and 7 threads, and asserts that so many shared one of its calls."""
    with on_threads(request.param):
        yield request.param


@pytest.fixture
def tiny_caches():
    """Makes small inputs take the paths of large ones: many tiles, and streaming stores."""
    before = _core.exchange_cache_sizes(4 << 10, 16 << 10, 8 << 10)
    yield
    _core.exchange_cache_sizes(*before)


@pytest.fixture(scope="session")
def clouds():
    """The folder of real scans."""
    if not os.environ.get("LANEWISE_DATA"):
        pytest.skip("LANEWISE_DATA does not name a folder of real scans")
    return Path(os.environ["LANEWISE_DATA"])


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed: make test TORCH=1")


@pytest.fixture
def one_pytorch_thread(torch):
    """On a busy machine, PyTorch's spinning workers make tiny operations very slow."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
