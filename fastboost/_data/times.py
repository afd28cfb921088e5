"""Survival targets. The time of a row's event is known to lie between two bounds.

They are equal if the event was seen. The upper one is infinite if it had not come by the lower.
"""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .. import _kernels as kernels
from .._parallel.shards import Shards
from .targets import MAX_TARGET, as_values, read_numbers

BOUNDS = "lower", "upper"


def read_bounds(y: Any, name: str, n_rows: int) -> np.ndarray:
    """A row of lower bounds and one of upper bounds."""
    columns = named_columns(y)
    if len(columns) != 2:
        raise ValueError(
            f"This estimator requires {name} to be passed as a structured array or a data frame "
            "with two columns: whether each event was seen and then its time, or 'lower' and "
            "'upper'."
        )
    if set(columns) == set(BOUNDS):
        lower = _read_times(columns["lower"], f"{name}['lower']", n_rows)
        upper = as_values(columns["upper"], f"{name}['upper']")
        endless = upper == np.inf
        upper = _read_times(np.where(endless, lower, upper), f"{name}['upper']", n_rows)
        if (upper < lower).any():
            raise ValueError(f"{name} has an upper bound below its lower one.")
        return np.array([lower, np.where(endless, np.inf, upper)])
    first, second = columns
    seen = read_numbers(columns[first], f"{name}[{first!r}]", n_rows)
    if not ((seen == 0) | (seen == 1)).all():
        raise ValueError(f"The first column of {name}, {first!r}, must say if each event was seen.")
    return right_censored(_read_times(columns[second], f"{name}[{second!r}]", n_rows), seen == 1)


def named_columns(y: Any) -> dict[Any, Any]:
    """Those of a structured array or a data frame. Anything else has none."""
    if isinstance(y, np.ndarray):
        return {name: y[name] for name in y.dtype.names or ()}
    if not nw.dependencies.is_into_dataframe(y):
        return {}
    frame = nw.from_native(y, eager_only=True)
    return {name: frame.get_column(name).to_native() for name in frame.columns}


def _read_times(values: Any, name: str, n_rows: int) -> np.ndarray:
    times = read_numbers(values, name, n_rows)
    if times.min(initial=0) < 0:
        raise ValueError(f"{name} must hold times of 0 or more, got {times.min():g}.")
    return times


def right_censored(times: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return np.array([times, np.where(seen, times, np.inf)])


def as_records(bounds: np.ndarray) -> np.ndarray:
    """The bounds in a form that users pass."""
    return np.ascontiguousarray(bounds.T).view([(name, float) for name in BOUNDS])[:, 0]


def log_times(bounds: np.ndarray, shards: Shards) -> np.ndarray:
    """The mean logarithm of each row's bounds, without those that are 0 or infinite."""
    lower, upper = bounds
    earliest = shards.min(bounds.min(initial=MAX_TARGET, where=bounds > 0))
    last = np.where(upper < np.inf, upper, lower)
    ends = np.maximum([np.where(lower > 0, lower, last), last], max(earliest, 1e-300))
    return kernels.log_of(ends).mean(axis=0)
