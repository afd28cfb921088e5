"""A column's cells as a model reads them, for grids and for pictures."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data.column import Column, Level, as_categories
from .._data.schema import Schema
from .._data.table import Table


@dataclass(frozen=True)
class Cells:
    """Each row has a value, or else a level, or else is a gap."""

    values: np.ndarray  # numbers or times
    has_value: np.ndarray
    codes: np.ndarray  # positions in `levels`, or -1
    levels: list[Level]  # that some row has, in order

    @classmethod
    def of(cls, schema: Schema, table: Table, j: int) -> Self:
        values, has_value = np.zeros(table.n_rows), np.zeros(table.n_rows, bool)
        if j not in schema.encoded:
            if table.is_binned and table.sparse is None:
                raise ValueError(
                    f"This needs the values of column {table.name(j)!r}, but a Dataset keeps only "
                    "their bins. Pass the rows themselves."
                )
            column = schema.value_column(table, j)
            values, has_value = column.values, ~column.absent
            if j in schema.times and has_value.any():
                values = values.view(schema.times[j])
        if j not in schema.categories:
            return cls(values, has_value, np.full(table.n_rows, -1), [])
        column = as_categories(schema.level_column(table, j))
        given, codes = [*(column.levels or ()), None], np.where(has_value, -1, column.values)
        present = [given[code] for code in np.unique(codes).tolist()]
        levels = sorted({x for x in present if x is not None}, key=lambda x: (type(x) is str, x))
        places: dict[Level | None, int] = {level: place for place, level in enumerate(levels)}
        return cls(values, has_value, np.array([places.get(x, -1) for x in given])[codes], levels)

    def typical_rows(self, max_points: int) -> np.ndarray:
        """A row for each of some quantiles, then of the commonest levels, then for a gap."""
        rows = np.flatnonzero(self.has_value)
        _, firsts, counts = np.unique(self.values[rows], return_index=True, return_counts=True)
        if len(firsts) > max_points:
            ranks = (np.arange(max_points) + 0.5) * len(rows) / max_points
            firsts = firsts[np.unique(np.searchsorted(np.cumsum(counts), ranks))]
        others = np.flatnonzero(~self.has_value)
        codes, examples, sizes = np.unique(
            self.codes[others], return_index=True, return_counts=True
        )
        common = np.sort(np.argsort(-sizes[codes >= 0], kind="stable")[:max_points])
        examples = np.append(examples[codes >= 0][common], examples[codes < 0])
        return np.append(rows[firsts], others[examples])

    def numbers(self) -> np.ndarray:
        """Floats: a date's year and its fraction, a duration's seconds, or a level's position."""
        values = self.values
        if values.dtype.kind == "M":
            years = values.astype("M8[Y]")
            starts, ends = years.astype("M8[s]"), (years + np.timedelta64(1, "Y")).astype("M8[s]")
            fractions = (values.astype("M8[us]") - starts) / (ends - starts)
            values = 1970 + years.view(np.int64) + fractions
        elif values.dtype.kind == "m":
            values = values / np.timedelta64(1, "s")
        positions = np.where((self.codes >= 0) & ~self.has_value.any(), self.codes, np.nan)
        return np.where(self.has_value, values, positions)

    def labels(self) -> np.ndarray:
        """Text for each row."""
        labels = np.array([*map(str, self.levels), "missing"], object)[self.codes]
        values = self.values[self.has_value]
        if values.dtype.kind == "M":
            labels[self.has_value] = np.datetime_as_string(values, unit="auto")
        elif values.dtype.kind == "m":
            labels[self.has_value] = values.astype("m8[us]").astype(object).astype(str)
        else:
            spell = "{:.6g}".format if values.dtype.kind == "f" else str
            labels[self.has_value] = list(map(spell, values.tolist()))
        return labels


def as_given(column: Column) -> np.ndarray:
    """An array of the column's cells that reads as the same column."""
    if column.levels is not None:
        return np.array([*column.levels, None], object)[column.values]
    if column.missing is None or not column.missing.any():
        return column.values
    return np.where(column.missing, None, column.values.astype(object))
