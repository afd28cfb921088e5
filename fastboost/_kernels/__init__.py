"""The compiled kernels, from the build for the highest CPU level that this machine supports."""

import os
from importlib import import_module
from importlib.util import find_spec

if find_spec(f"{__name__}.cpu") is None:
    raise ImportError(
        f"fastboost was imported from {os.path.dirname(__path__[0])}, which has no compiled "
        "kernels. If that is a checkout, it hides the installed package: start Python in another "
        "directory or with -P, or make an editable install."
    )

LEVELS = [
    level
    for level in import_module(f"{__name__}.cpu").supported_levels()
    if find_spec(f"{__name__}.kernels_{level}")
]
if not LEVELS:
    raise ImportError("This build of fastboost has no kernels that this CPU can run.")
LEVEL = os.environ.get("FASTBOOST_CPU") or LEVELS[-1]
if LEVEL not in LEVELS:
    raise ImportError(f"FASTBOOST_CPU is {LEVEL!r}, but this CPU and build offer only {LEVELS}.")

_module = import_module(f"{__name__}.kernels_{LEVEL}")
globals().update({name: value for name, value in vars(_module).items() if name[0] != "_"})
