"""A program that follows the first release's manual keeps working.

Each script in released_manual/ is the `python` blocks of one page, and never changes.
"""

import runpy
from pathlib import Path

import pytest

SCRIPTS = sorted(Path(__file__).with_name("released_manual").glob("*.py"))
assert SCRIPTS


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_page_still_runs(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    runpy.run_path(str(script))
