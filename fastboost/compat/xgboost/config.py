"""XGBoost's global settings. As there, each thread has its own."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .._options import Options
from ._conventions import as_xgboost_errors

_DEFAULTS = {"nthread": 0, "use_cuda_async_pool": False, "use_rmm": False, "verbosity": 1}
_config: ContextVar[dict[str, Any]] = ContextVar("xgboost_config")


def get_config() -> dict[str, Any]:
    """A copy of the settings."""
    return dict(_config.get(_DEFAULTS))


@as_xgboost_errors()
def set_config(**new_config: Any) -> None:
    """`verbosity=0` silences warnings about parameters, and `nthread` is the default of all."""
    given = {name: value for name, value in new_config.items() if value is not None}
    options = Options(get_config() | given, {}, ())
    config = {
        "nthread": options.integer("nthread", 0, -math.inf),
        "use_cuda_async_pool": options.flag("use_cuda_async_pool", False),
        "use_rmm": options.flag("use_rmm", False),
        "verbosity": options.integer("verbosity", 1, 0, 3),
    }
    options.refuse_rest((), {})
    _config.set(config)


@contextmanager
def config_context(**new_config: Any) -> Iterator[None]:
    """All settings return to what they were when the block ends."""
    before = get_config()
    set_config(**new_config)
    try:
        yield
    finally:
        _config.set(before)
