"""Making `import lightgbm` and `import xgboost` give ours."""

import copyreg
import multiprocessing
import pkgutil
import sys
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

from joblib.externals.loky import get_reusable_executor

LIBRARIES = "lightgbm", "xgboost"
# It has a module of each name. Worker processes inherit sys.path, and so find those first.
STAND_INS = str(Path(__file__).with_name("_stand_ins"))
# MLflow and skops know these classes by their full names.
REAL_MODULES = {
    "Booster": "lightgbm.basic",
    "LGBMClassifier": "lightgbm.sklearn",
    "LGBMRanker": "lightgbm.sklearn",
    "LGBMRegressor": "lightgbm.sklearn",
}


def install() -> None:
    """Make `import lightgbm` and `import xgboost` give fastboost's, with their submodules.

    It holds for this process, and for the workers that joblib or multiprocessing start from it.
    Call it before anything imports those libraries: it warns if the real one is imported already.
    A second call changes nothing.
    """
    if STAND_INS not in sys.path:
        sys.path.insert(0, STAND_INS)
        if multiprocessing.active_children():
            # joblib would go on using its idle workers, which have the earlier sys.path.
            get_reusable_executor(reuse=True).shutdown()
    for library in LIBRARIES:
        present = sys.modules.get(library)
        if present is not None and not present.__name__.startswith(f"{__package__}."):
            warnings.warn(
                f"The real {library} is already imported, and code that has imported it goes on "
                "using it. Call fastboost.compat.install() before that import.",
                stacklevel=2,
            )
        stand_in(library)


def stand_in(library: str) -> None:
    """Register our package and its public modules under the library's names."""
    for name in [name for name in sys.modules if name.startswith(f"{library}.")]:
        del sys.modules[name]
    sys.modules[library] = ours = import_module(f"{__package__}.{library}")
    for module in pkgutil.iter_modules(ours.__path__):
        if not module.name.startswith("_"):
            sys.modules[f"{library}.{module.name}"] = import_module(
                f".{module.name}", ours.__name__
            )
    if library == "lightgbm":
        for name, real_module in REAL_MODULES.items():
            getattr(ours, name).__module__ = real_module
            copyreg.pickle(getattr(ours, name), _reduce)


def _reduce(model: Any) -> tuple[Any, ...]:
    """A pickle that named the real class would not open without `install`."""
    return blank_model, (type(model).__name__,), model.__getstate__()


def blank_model(name: str) -> object:
    """An instance of one of our LightGBM classes, for a pickle to fill."""
    return object.__new__(getattr(import_module(f"{__package__}.lightgbm"), name))


blank_model.__module__ = __package__  # pickles name it, so its name must never move
