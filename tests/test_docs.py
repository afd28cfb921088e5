"""The manual's code runs, and its API reference is current."""

import re
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PEERS = {"lightgbm", "shap", "xgboost"}  # which the test extra does not install


def python_blocks(page):
    """Padded so that tracebacks give the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, match.start(1)) + match[1]
        for match in re.finditer(r"^```python\n(.*?)^```", text, re.M | re.S)
    ]


def needs_absent_peer(block):
    imported = re.findall(r"^\s*(?:import|from) (\w+)", block, re.M)
    return not all(map(find_spec, PEERS.intersection(imported)))


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    module = ModuleType("page")  # a real module, so that the page's classes can be pickled
    monkeypatch.setitem(sys.modules, "page", module)
    for block in python_blocks(page):
        if not needs_absent_peer(block):
            exec(compile(block, str(page), "exec"), vars(module))


def test_api_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
    is_current = script["PAGE"].read_text(encoding="utf-8") == script["render"]()
    assert is_current, "The docstrings have changed: run ./dev api."
