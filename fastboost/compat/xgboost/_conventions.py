"""XGBoost's error, and its habits with arguments and results."""

import inspect
import warnings
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

from .._errors import raising_as

Function = TypeVar("Function", bound=Callable[..., Any])


class XGBoostError(ValueError):
    """A parameter, a matrix or a model that cannot be used."""


as_xgboost_errors = partial(raising_as, XGBoostError)


def keywords_by_position(function: Function) -> Function:
    """Keyword-only arguments may still come by position, with a warning."""
    parameters = inspect.signature(function).parameters.values()
    n_positional = sum(p.kind == p.POSITIONAL_OR_KEYWORD for p in parameters)
    names = [p.name for p in parameters if p.kind == p.KEYWORD_ONLY]

    @wraps(function)
    def lenient(*arguments: Any, **keywords: Any) -> Any:
        if not 0 < len(arguments) - n_positional <= len(names):
            return function(*arguments, **keywords)
        extra = dict(zip(names, arguments[n_positional:], strict=False))
        warnings.warn(f"Pass `{', '.join(extra)}` as keyword args.", FutureWarning, stacklevel=2)
        return function(*arguments[:n_positional], **extra, **keywords)

    return cast(Function, lenient)


def as_data_frame(table: Any, columns: list[str] | None = None) -> Any:
    """Without pandas, XGBoost returns the table as it is."""
    try:
        import pandas
    except ImportError:
        return table
    return pandas.DataFrame(table, columns=columns)
