"""Prints one list of requirements from pyproject.toml: `requires`, `dependencies` or an extra."""

import sys
from pathlib import Path

import tomli

settings = tomli.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
lists = (
    settings["build-system"] | settings["project"] | settings["project"]["optional-dependencies"]
)
print(*lists[sys.argv[1]], sep="\n")
