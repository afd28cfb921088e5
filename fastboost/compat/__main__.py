"""Run a Python program with fastboost in place of LightGBM and XGBoost."""

import argparse
import runpy
import sys
from pathlib import Path

from ._installing import install


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fastboost.compat", description=__doc__)
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module by name")
    parser.add_argument("program", help="the script, or with -m the module")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the program")
    given = parser.parse_args()
    sys.argv = [given.program, *given.arguments]
    if given.is_module:
        install()
        runpy.run_module(given.program, run_name="__main__", alter_sys=True)
        return
    script = Path(given.program).resolve()
    if not script.exists():
        parser.error(f"there is no file {given.program!r}")
    if not sys.flags.safe_path:
        sys.path[0] = str(script.parent)  # as Python has it for a script
    install()
    runpy.run_path(given.program, run_name="__main__")


if __name__ == "__main__":
    main()
