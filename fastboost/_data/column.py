"""One column of a user's table, reduced to numbers that the kernels can read."""

import datetime
import numbers
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np

Level = str | int | float

BOOLEANS = {"false": 0, "true": 1}
_TIMES = {"M": (datetime.date, np.datetime64), "m": (datetime.timedelta, np.timedelta64)}


@dataclass(frozen=True)
class Declaration:
    """The levels that a column's type lists, whether or not its rows have them."""

    values: Iterable[object]
    ordered: bool

    def levels(self) -> list[Level]:
        """Read only by a fit, so that a few rows never pay for thousands of levels."""
        return [level for level in as_levels(self.values) if level is not None]

    @classmethod
    def join(cls, parts: Iterable["Declaration | None"]) -> "Declaration | None":
        """Of several batches. They have an order if each follows that of the longest."""
        given = [part for part in parts if part is not None]
        if not given:
            return None
        lists = sorted((part.levels() for part in given), key=len, reverse=True)
        levels = list(dict.fromkeys(chain(*lists)))
        ordered = all(part.ordered for part in given) and all(
            _is_subsequence(other, lists[0]) for other in lists[1:]
        )
        return cls(levels, ordered)


def _is_subsequence(part: list[Level], whole: list[Level]) -> bool:
    rest = iter(whole)
    return all(level in rest for level in part)


@dataclass(frozen=True)
class Column:
    values: np.ndarray  # numbers, datetime64 or timedelta64; or positions in `levels`, -1 for none
    missing: np.ndarray | None = None
    levels: list[Level | None] | None = None
    declared: bool = False  # whether its type says that it is categorical
    declaration: Declaration | None = None

    @property
    def has_text(self) -> bool:
        return self.levels is not None and any(isinstance(level, str) for level in self.levels)

    @property
    def absent(self) -> np.ndarray:
        """Whether each row's value is missing."""
        if self.levels is not None:
            return np.array([*(level is None for level in self.levels), True])[self.values]
        absent = self.values != self.values
        return absent if self.missing is None else absent | self.missing

    @property
    def is_empty(self) -> bool:
        """Whether every value is missing. The first few nearly always tell."""
        missing = None if self.missing is None else self.missing[:64]
        head = Column(self.values[:64], missing, self.levels)
        return bool(head.absent.all() and self.absent.all())


def as_array(values: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} has rows of unequal length: {error}") from None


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
    if isinstance(value, (*_TIMES["M"], *_TIMES["m"])):
        time = _as_time(value)
        return str(time.astype(f"{time.dtype.kind}8[us]"))  # one spelling for every unit
    if isinstance(value, float):
        return float(value)
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    if isinstance(value, Decimal) and value == value.to_integral() and value.is_finite():
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        return float(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _as_time(time: Any) -> Any:
    """As NumPy's scalar, in UTC."""
    if hasattr(time, "to_numpy"):  # pandas' scalars, which may have nanoseconds
        return time.to_numpy()
    if getattr(time, "tzinfo", None) is not None:
        time = time.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(time) if isinstance(time, _TIMES["M"]) else np.timedelta64(time)


def spelled_number(level: Level | None) -> Level | None:
    """The number that text spells, if it does. Blank text spells a missing one."""
    if not isinstance(level, str) or "_" in level:  # Python would read 1_2 as 12
        return level
    for parse in int, float:
        with suppress(ValueError):
            return _as_level(parse(level))
    return level if level.strip() else None


def iso_time(text: str) -> datetime.datetime | None:
    """The time that ISO 8601 text spells, if it starts YYYY-MM-DD."""
    text = text.strip()
    try:
        return datetime.datetime.fromisoformat(text) if text[4:5] == text[7:8] == "-" else None
    except ValueError:
        return None


def from_array(values: np.ndarray, name: object, missing: np.ndarray | None = None) -> Column:
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in column {name!r}.")
    if values.dtype.kind in "biufMm":
        return Column(values, missing)
    objects = values.astype(object)
    if missing is not None:
        objects[missing] = None
    return from_objects(objects.tolist(), name)


def from_objects(values: list[Any], name: object) -> Column:
    """Numbers, times or categories, from Python objects."""
    if set(map(type, values)) <= {float, type(None)}:
        return Column(np.array(values, float))
    positions: dict[Any, int] = {}
    try:
        codes = np.array([positions.setdefault(v, len(positions)) for v in values], np.int32)
    except TypeError as error:
        raise TypeError(
            f"Each value of the X argument must be a string or a number, but column {name!r} "
            f"holds another kind ({error})."
        ) from None
    return from_codes(codes, list(positions), name, declared=False)


def from_codes(codes: np.ndarray, distinct: list[Any], name: object, declared: bool) -> Column:
    """A column of positions in `distinct`. Unless `declared` categorical, its values decide."""
    types = set() if declared else {type(v) for v in distinct if not is_missing(v)}
    if any(issubclass(kind, complex | np.complexfloating) for kind in types):
        raise ValueError(f"Complex data not supported, as in column {name!r}.")
    for kinds in _TIMES.values():
        if types and all(issubclass(kind, kinds) for kind in types):
            known = np.array([_as_time(v) for v in distinct if not is_missing(v)])
            times = np.full(len(distinct) + 1, np.iinfo(np.int64).min).view(known.dtype)  # NaT
            times[:-1][[not is_missing(v) for v in distinct]] = known
            return Column(times[codes])
    column = Column(codes, levels=as_levels(distinct), declared=declared)
    numbers = None if declared or column.has_text else as_numbers(column)
    if numbers is not None and types and types <= {bool, np.bool_}:
        return Column(numbers.values.astype(bool), numbers.missing)
    return numbers or column


def as_numbers(column: Column) -> Column | None:
    """The column with each level replaced by its number, or None if one is not a number."""
    if column.levels is None:
        return column
    filled = []
    absent = np.zeros(len(column.levels) + 1, bool)
    for position, number in enumerate(map(spelled_number, [*column.levels, None])):
        if isinstance(number, str):
            return None
        absent[position] = number is None
        filled.append(number or 0)
    whole = all(type(number) is int for number in filled)
    for dtype in (np.int64, np.uint64, np.float64) if whole else (np.float64,):
        with suppress(OverflowError):
            return Column(np.array(filled, dtype)[column.values], absent[column.values])
    return None


def as_categories(column: Column) -> Column:
    """The column with each distinct value as a level."""
    if column.levels is not None:
        return column
    values, absent = column.values, column.absent
    present = values[~absent] if absent.any() else values
    codes = np.full(len(values), -1, np.int32)
    if values.dtype.kind in "biuf" and len(present):
        low, high = present.min().item(), present.max().item()
        # Small whole numbers are their own codes, which saves a sort.
        if 0 <= low <= high < max(len(values), 256) and (present.astype(np.int32) == present).all():
            codes[~absent] = present
            return Column(codes, levels=list(range(int(high) + 1)))
    distinct, codes[~absent] = np.unique(present, return_inverse=True)
    is_time = values.dtype.kind in "Mm"
    return Column(codes, levels=as_levels(distinct if is_time else distinct.tolist()))


def as_words(column: Column) -> Column:
    """`as_categories`, with booleans as the words that a file had for them."""
    if column.values.dtype.kind != "b":
        return as_categories(column)
    return Column(np.where(column.absent, -1, column.values), levels=["False", "True"])
