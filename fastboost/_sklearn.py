"""The only module that uses scikit-learn's private names, and the ranges that parameters share."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from sklearn.utils import _safe_indexing as take_rows
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    RealNotInt,
    StrOptions,
    validate_parameter_constraints,
)

__all__ = ["HasMethods", "Interval", "RealNotInt", "StrOptions", "take_rows"]


def check_parameters(estimator: Any, parameters: Mapping[str, object] | None = None) -> None:
    """Raise scikit-learn's error for a value that the estimator's constraints do not allow."""
    given = estimator.get_params(deep=False) if parameters is None else parameters
    validate_parameter_constraints(
        estimator._parameter_constraints, given, type(estimator).__name__
    )


def at_least(kind: type, low: float) -> Interval:
    return Interval(kind, low, None, closed="left")


def above_zero() -> Interval:
    return Interval(Real, 0, None, closed="neither")


def share() -> Interval:
    return Interval(Real, 0, 1, closed="right")
