"""One column of a user's table, reduced to numbers that the kernels can read."""

import datetime
import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

Level = str | int | float


@dataclass(frozen=True)
class Column:
    values: np.ndarray  # numbers, datetime64 or timedelta64; or positions in `levels`, -1 for none
    missing: np.ndarray | None = None
    levels: list[Level | None] | None = None

    @property
    def has_text(self) -> bool:
        return self.levels is not None and any(isinstance(level, str) for level in self.levels)


def is_missing(value: Any) -> bool:
    """None, NaN, NaT or pandas' NA, which refuses to be a truth value."""
    try:
        return value is None or bool(value != value)
    except TypeError:
        return True


def as_levels(values: Iterable[Any]) -> list[Level | None]:
    """Values as plain strings and numbers, which compare equal whatever container they were in."""
    return [value if type(value) in (str, int) else _as_level(value) for value in values]


def _as_level(value: Any) -> Level | None:
    if is_missing(value):
        return None
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    return float(value) if isinstance(value, numbers.Real | Decimal) else str(value)


def from_array(values: np.ndarray, name: object, missing: np.ndarray | None = None) -> Column:
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in column {name!r}.")
    if values.dtype.kind in "biufMm":
        return Column(values, missing)
    objects = values.astype(object)
    if missing is not None:
        objects[missing] = None
    column = from_objects(objects.tolist(), name)
    # An array of strings has no other way to hold numbers.
    return (as_numbers(column) if values.dtype.kind != "O" else None) or column


def from_objects(values: list[Any], name: object) -> Column:
    """Numbers, times or categories, from Python objects."""
    positions: dict[Any, int] = {}
    try:
        codes = np.array([positions.setdefault(v, len(positions)) for v in values], np.int32)
    except TypeError as error:
        raise TypeError(
            f"Each value of the X argument must be a string or a number, but column {name!r} "
            f"holds an {error}."
        ) from None
    return from_codes(codes, list(positions), name, declared=False)


def from_codes(codes: np.ndarray, distinct: list[Any], name: object, declared: bool) -> Column:
    """A column of positions in `distinct`. Unless `declared` categorical, its values decide."""
    types = set() if declared else {type(v) for v in distinct if not is_missing(v)}
    if any(issubclass(kind, complex | np.complexfloating) for kind in types):
        raise ValueError(f"Complex data not supported, as in column {name!r}.")
    for kinds, dtype in [
        (datetime.date | np.datetime64, "M8[us]"),
        (datetime.timedelta | np.timedelta64, "m8[us]"),
    ]:
        if types and all(issubclass(kind, kinds) for kind in types):
            times = [None if is_missing(v) else _in_utc(v) for v in distinct]
            return Column(np.array([*times, None], dtype)[codes])
    column = Column(codes, levels=as_levels(distinct))
    return column if declared or column.has_text else as_numbers(column) or column


def _in_utc(time: Any) -> Any:
    if getattr(time, "tzinfo", None) is None:
        return time
    return time.astimezone(datetime.UTC).replace(tzinfo=None)


def as_numbers(column: Column) -> Column | None:
    """The column with each level replaced by its number, or None if one is not a number."""
    if column.levels is None:
        return column
    levels = [*column.levels, None]
    absent = np.array([level is None for level in levels])
    filled = [0 if level is None else level for level in levels]
    try:
        values = np.array(filled)
        values = values if values.dtype.kind in "iuf" else np.array(filled, object).astype(float)
    except (ValueError, OverflowError):
        return None
    return Column(values[column.values], absent[column.values])


def as_categories(column: Column) -> Column:
    """The column with each distinct value as a level."""
    if column.levels is not None:
        return column
    values = column.values
    if values.dtype.kind in "Mm":
        values = values.astype(f"{values.dtype.kind}8[us]")  # one spelling for every unit
    absent = values != values if column.missing is None else column.missing | (values != values)
    present = values[~absent] if absent.any() else values
    codes = np.full(len(values), -1, np.int32)
    if values.dtype.kind in "biuf" and len(present):
        low, high = present.min().item(), present.max().item()
        # Small whole numbers are their own codes, which saves a sort.
        if 0 <= low <= high < max(len(values), 256) and (present.astype(np.int32) == present).all():
            codes[~absent] = present
            return Column(codes, levels=list(range(int(high) + 1)))
    distinct, codes[~absent] = np.unique(present, return_inverse=True)
    return Column(codes, levels=as_levels(distinct.tolist()))
