"""Ranges that many parameters share."""

from numbers import Real

from sklearn.utils._param_validation import Interval


def at_least(kind: type, low: float) -> Interval:
    return Interval(kind, low, None, closed="left")


def above_zero() -> Interval:
    return Interval(Real, 0, None, closed="neither")


def share() -> Interval:
    return Interval(Real, 0, 1, closed="right")
