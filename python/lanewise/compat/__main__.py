"""``python -m lanewise.compat script.py [arguments]`` runs a script with the stand-ins."""

import argparse
import runpy
import sys
from pathlib import Path

from lanewise.compat import _npu, install


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m lanewise.compat",
        usage="%(prog)s [-h] script [arguments ...]",
        description="Run a Python script in which `tbe`, `te`, `topi` and `cann_bench` are "
        "Lanewise's stand-ins and PyTorch's device `npu` is the CPU, unless the real packages "
        "are installed.",
    )
    parser.add_argument("script", help="the script; what follows it is passed on")
    script = Path(parser.parse_args(sys.argv[1:2]).script)
    if not script.is_file():
        parser.error(f"there is no file {str(script)!r}")
    del sys.argv[0]
    if not getattr(sys.flags, "safe_path", False) and not sys.flags.isolated:
        sys.path[0] = str(script.resolve().parent)  # `python script.py` does the same.
    install()
    _npu.install()
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    _main()
