"""Runs the examples in the manual, and follows its links."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in python_blocks(page):
        if re.search(r"import.*torch|torch.*import|compat\.(spconv|mmcv)", block):
            request.getfixturevalue("torch")
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if str(page.relative_to(ROOT)) not in readme] == []


def test_every_public_name_is_in_the_reference():
    """Each name appears as code in the section of its module, or of the package above that."""
    parts = re.split(
        r"^## `(.*)`$", (ROOT / "docs/reference/python.md").read_text(), flags=re.MULTILINE
    )
    words = {
        module: set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]*)`", text))))
        for module, text in zip(parts[1::2], parts[2::2], strict=True)
    }
    pinned = (ROOT / "tests/python/public_api.txt").read_text()
    missing = []
    for name in re.findall(r"^[\w.]+", pinned, re.MULTILINE):
        module = max((module for module in words if name.startswith(f"{module}.")), key=len)
        if not name.endswith("__") and name.rpartition(".")[2] not in words[module]:
            missing.append(name)
    assert pinned and missing == []


def test_demo(tmp_path):
    command = [sys.executable, ROOT / "examples/demo.py", "--picture", tmp_path / "scan.png"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.count("equals NumPy") == 4 and printed.count("agrees with NumPy") == 6
    assert (tmp_path / "scan.png").read_bytes().startswith(b"\x89PNG")


def test_the_readme_command_prints_the_report_in_the_manual(tmp_path):
    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    [line] = re.findall(r"^lanewise (.*)", PAGES[0].read_text(), re.MULTILINE)
    assert run(ROOT / "examples/simulate.py", "scan.bin").returncode == 0
    assert "File exists" in run(ROOT / "examples/simulate.py", "scan.bin").stderr
    printed = run("-m", "lanewise", *line.split()).stdout
    assert f"$ lanewise {line}\n{printed}```" in (ROOT / "docs/start/command-line.md").read_text()


def test_the_cpp_page_shows_the_example_that_is_compiled():
    [block] = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/start/cpp.md").read_text(), re.DOTALL)
    assert block in (ROOT / "examples/operators.cpp").read_text()
