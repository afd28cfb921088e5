"""LightGBM's errors, and the logger that its messages go to."""

import warnings
from collections.abc import Callable
from functools import partial

from .._errors import raising_as


class LightGBMError(ValueError):
    """Bad parameters, data or model text. Unlike the original, it is also a ValueError."""


class LGBMDeprecationWarning(FutureWarning):
    """For programs that filter it. Nothing here is deprecated."""


lightgbm_errors = partial(raising_as, LightGBMError)
_outlets: dict[str, Callable[[str], object]] = {
    "info": print,
    "warning": partial(warnings.warn, stacklevel=3),
}


def register_logger(
    logger: object, info_method_name: str = "info", warning_method_name: str = "warning"
) -> None:
    """Send messages to two methods of a logger, in place of `print` and `warnings.warn`."""
    methods = [getattr(logger, name, None) for name in (info_method_name, warning_method_name)]
    if not all(map(callable, methods)):
        raise TypeError(
            f"Logger must provide {info_method_name!r} and {warning_method_name!r} method."
        )
    _outlets.update(zip(_outlets, methods, strict=True))  # type: ignore[arg-type]


def inform(message: str) -> None:
    _outlets["info"](message)


def warn(message: str) -> None:
    _outlets["warning"](message)


def remark(message: str, verbosity: int) -> None:
    """A warning of LightGBM's C++ library, which is a line of the log unless that is silenced."""
    if verbosity >= 0:
        inform(f"[LightGBM] [Warning] {message}")
