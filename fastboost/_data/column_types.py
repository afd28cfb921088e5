"""Which columns hold numbers, times or levels: decided once, from all the rows of a fit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from .. import _kernels as kernels
from .._parallel.shards import Shards
from .binned_table import BinnedTable
from .column import Column, as_array, as_numbers, spelled_number
from .levels import typed
from .spelling import Spelling
from .table import Table
from .text import Reading, Tally

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_TYPES = ["nothing", "numbers", "datetimes", "durations"]
_ISO = Reading(Spelling("iso"), mixed=True)


@dataclass
class ColumnTypes:
    kinds: np.ndarray  # these three are as in a Schema
    times: dict[int, str]
    readings: dict[int, Reading]
    categorical: list[int]  # the columns that have levels

    @classmethod
    def of(cls, table: Table, categorical: Any, shards: Shards) -> "ColumnTypes":
        if not isinstance(table, BinnedTable):
            return Survey.of(table, categorical).joined(shards).decide(lambda: [table], shards)
        declared = _declared_columns(table, categorical)
        if declared and not declared <= set(table.categorical):
            raise ValueError("A Dataset needs its categorical_features when it is made.")
        for j, column in table.categorical.items():
            if declared is not None and j not in declared and not column.has_text:
                raise ValueError(
                    f"Column {table.name(j)!r} is categorical in the Dataset, but "
                    "categorical_features leaves it out."
                )
        readings = {j: r for j, r in table.readings.items() if j not in (declared or ())}
        return cls(table.kinds, table.times, readings, list(table.categorical))


@dataclass
class Survey:
    """What some batches of rows hold."""

    names: list[Any]
    in_array: bool
    types: np.ndarray  # for each column, what it holds where it is not text: a position in _TYPES
    kinds: np.ndarray
    times: dict[int, str] = field(default_factory=dict)
    declared: set[int] = field(default_factory=set)  # as categorical, by their type or by the user
    tallies: dict[int, Tally] = field(default_factory=dict)  # of the other columns' text

    @classmethod
    def of(cls, table: Table, categorical: Any) -> Self:
        declared = _declared_columns(table, categorical)
        types, kinds = np.zeros((2, table.n_columns), np.int8)
        survey = cls(table.names_or_numbers, table.matrix is not None, types, kinds)
        survey.declared.update(declared or ())
        if table.is_plain:
            types[:] = table.n_rows > 0
            kinds[:] = _key_kinds(table.sparse if table.matrix is None else table.matrix)
        else:
            for j in sorted(set(range(table.n_columns)) - survey.declared):
                survey._look_at(j, table.column(j), by_dtype=declared is None)
        return survey

    def _look_at(self, j: int, column: Column, by_dtype: bool) -> None:
        if column.declared and (by_dtype or column.has_text):
            self.declared.add(j)
            return
        if column.levels is not None and not column.declared:
            self.tallies[j] = tally = Tally.of(column, quickly=True)
            if not self.in_array or tally.gave_up or tally.plain < tally.rows:
                return
        elif column.is_empty:
            return
        elif column.values.dtype.kind in "Mm":
            self.types[j] = 2 if column.values.dtype.kind == "M" else 3
            self.times[j] = _time_dtype(column.values[~column.absent])
            return
        else:
            self.types[j] = 1
        self.kinds[j] = _key_kinds(as_fitted_numbers(column, self.names[j]).values[:, None])[0]

    def merge(self, other: Self, batch: str, first: str) -> None:
        check_columns(other.names, self.names, batch, first)
        clash = (self.types != other.types) & (self.types > 0) & (other.types > 0)
        for j in np.flatnonzero(clash)[:1]:
            now, before = _TYPES[other.types[j]], _TYPES[self.types[j]]
            raise ValueError(
                f"Column {self.names[j]!r} holds {now} in {batch}, but {before} before it."
            )
        self.kinds = np.maximum(self.kinds, other.kinds)
        self.types = np.maximum(self.types, other.types)
        for j, dtype in other.times.items():
            self.times[j] = max(dtype, self.times.get(j, dtype))  # "us" spans more than "ns"
        self.declared |= other.declared
        for j, tally in other.tallies.items():
            self.tallies.setdefault(j, Tally()).add(tally)

    def joined(self, shards: Shards) -> Self:
        survey, *others = shards.gather_objects(self)
        for rank, other in enumerate(others, 1):
            survey.merge(other, f"shard {rank}", "shard 0")
        return survey

    def decide(self, tables: Callable[[], Iterable[Table]], shards: Shards) -> ColumnTypes:
        """From the survey of every shard. It reads the `tables` again if it has missed any text."""
        tallies = {
            j: tally
            for j, tally in sorted(self.tallies.items())
            # Batches of nothing but blanks go with the type of the others.
            if j not in self.declared and (tally.rows or tally.gave_up or not self.types[j])
        }
        if partial := [j for j, tally in tallies.items() if self.types[j] or tally.needs_every_row]:
            tallies |= _full_tallies(partial, tables(), shards)
        levelled, readings = set(self.declared), {}
        times = {j: self.times[j] for j in self.times.keys() - levelled - tallies.keys()}
        floats = set(self.declared)
        for j, tally in tallies.items():
            reading = tally.reading(self.names[j], self.in_array)
            if reading is None or reading.levels != "none":
                levelled.add(j)
            elif reading.plain and self.in_array:
                continue  # it is a column of numbers, which keeps large integers exact
            floats.add(j)
            if reading is not None:
                readings[j] = reading
                if reading.spelling.is_dates:
                    times[j] = _time_dtype(tally.dates(reading.spelling))
        kinds = self.kinds.copy()
        kinds[list(floats)] = kernels.KeyKind.FLOAT_KEY
        kinds[list(times)] = kernels.KeyKind.INTEGER_KEY
        return ColumnTypes(kinds, dict(sorted(times.items())), readings, sorted(levelled))


def _full_tallies(columns: list[int], tables: Iterable[Table], shards: Shards) -> dict[int, Tally]:
    own, total = ({j: Tally() for j in columns} for _ in range(2))
    for table in tables:
        for j in columns:
            own[j].add(Tally.of(table.column(j), quickly=False))
    for part in shards.gather_objects(own):
        for j in columns:
            total[j].add(part[j])
    return total


def check_columns(names: list[Any], expected: list[Any], batch: str, other: str) -> None:
    if names == expected:
        return
    found, known = set(names), set(expected)
    for name in [name for name in expected if name not in found][:1]:
        raise ValueError(f"Column {name!r} of {other} is missing from {batch}.")
    for name in [name for name in names if name not in known][:1]:
        raise ValueError(f"Column {name!r} of {batch} is missing from {other}.")
    for name in [a for a, b in zip(names, expected, strict=True) if a != b][:1]:
        raise ValueError(f"Column {name!r} has another position in {batch} than in {other}.")


def as_fitted_numbers(column: Column, name: object) -> Column:
    """A column that the fit had as numbers. Its text must be bare numbers or booleans."""
    if column.levels is not None:
        column = replace(column, levels=[x if x is None else typed(x) for x in column.levels])
    numbers = as_numbers(column)
    if numbers is None or numbers.values.dtype.kind in "Mm":
        if column.absent.all():
            return Column(np.full(len(column.values), np.nan))
        words = (level for level in column.levels or () if isinstance(level, str))
        now = "times" if numbers else f"text, such as {next(words, None)!r}"
        raise ValueError(f"Column {name!r} held numbers during fit, but now holds {now}.")
    return numbers


def _time_dtype(times: np.ndarray) -> str:
    """Nanoseconds if they can hold the times, so that the unit does not change the model."""
    dtype = f"{times.dtype.kind}8[ns]"
    years = np.abs(times.astype(f"{times.dtype.kind}8[D]").view(np.int64)) / 365
    return dtype if years.max(initial=0) < 290 else dtype.replace("ns", "us")


def as_ticks(column: Column, dtype: str, name: object) -> Column:
    """Ticks of the given dtype. Times beyond its range stop at its ends."""
    if column.levels is not None and dtype[0] == "M":
        read = _ISO.values(column, name)
        unread = np.unique(column.values[read.absent & ~column.absent]).tolist()
        if all(spelled_number(column.levels[code]) is None for code in unread):
            column = read
    times = column.values
    if times.dtype.kind != dtype[0]:
        if column.absent.all():
            return Column(np.full(len(times), np.nan))
        kind, hint = (
            ("datetimes", " Text must be ISO 8601.") if dtype[0] == "M" else ("durations", "")
        )
        raise ValueError(f"Column {name!r} held {kind} during fit, but now does not.{hint}")
    unit, step = np.datetime_data(times.dtype)
    if unit not in _NANOSECONDS or step != 1 or not times.dtype.isnative:
        unit = "ns" if unit in ("ns", "ps", "fs", "as") else "us"
        times = times.astype(f"{dtype[0]}8[{unit}]")
    given, wanted = _NANOSECONDS[unit], _NANOSECONDS[np.datetime_data(np.dtype(dtype))[0]]
    ticks = times.view(np.int64)
    if given > wanted:
        limit = np.iinfo(np.int64).max // (given // wanted)
        ticks = np.clip(ticks, -limit, limit) * (given // wanted)
    return Column(ticks // (wanted // given) if given < wanted else ticks, column.absent)


def _key_kinds(matrix: Any) -> np.ndarray:
    """Columns of integers stay integers if a float64 would round them."""
    kinds = np.zeros(matrix.shape[1], np.int8)
    if matrix.dtype.kind not in "iu" or matrix.dtype.itemsize < 8:
        return kinds
    values = matrix.data if sparse.issparse(matrix) else matrix
    if values.max(initial=0) > 2**53 or values.min(initial=0) < -(2**53):
        high, low = matrix.max(axis=0), matrix.min(axis=0)
        if sparse.issparse(matrix):
            high, low = high.toarray().ravel(), low.toarray().ravel()
        kinds[(high > 2**53) | (low < -(2**53))] = kernels.KeyKind.INTEGER_KEY
        kinds[high >= 2**63] = kernels.KeyKind.UNSIGNED_KEY
    return kinds


def _declared_columns(table: Table, categorical: Any) -> set[int] | None:
    """The columns that `categorical_features` names, or None to go by their dtypes."""
    if isinstance(categorical, str):
        return None
    chosen = as_array(() if categorical is None else categorical, "categorical_features")
    if chosen.size == 0:
        return set()
    if chosen.dtype.kind == "b":
        if chosen.shape != (table.n_columns,):
            raise ValueError(
                "categorical_features set as a boolean mask must have shape (n_features,), got: "
                f"{chosen.shape}"
            )
        return set(np.flatnonzero(chosen).tolist())
    if chosen.dtype.kind in "iu":
        if chosen.min() < 0 or chosen.max() >= table.n_columns:
            raise ValueError(
                "categorical_features set as integer indices must be in [0, n_features - 1]"
            )
        return set(chosen.ravel().tolist())
    if not all(isinstance(name, str) for name in chosen.ravel().tolist()):
        types = ", ".join(sorted({type(item).__name__ for item in chosen.flat}))
        raise ValueError(
            "categorical_features must be an array-like of bool, int or str, got: "
            f"{types if chosen.dtype.kind == 'O' else chosen.dtype.name}."
        )
    if table.names is None:
        raise ValueError(
            "categorical_features should be passed as an array of integers or as a boolean mask "
            "when the model is fitted on data without feature names."
        )
    positions = {name: j for j, name in enumerate(table.names)}
    for name in chosen.ravel().tolist():
        if name not in positions:
            raise ValueError(
                f"categorical_features has an item value '{name}' which is not a valid feature "
                f"name of the training data. Observed feature names: {table.names}"
            )
    return {positions[name] for name in chosen.ravel().tolist()}
