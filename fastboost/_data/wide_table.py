"""A user's table, with a model's derived columns after its own."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from .categories import Categories
from .column import Column, as_categories
from .derived import Cross, Derived
from .table import Table

MAX_SPARSE_CELLS = 10**7


def can_widen(table: Table) -> bool:
    """Whether a fit can afford to, since it then reads every column of a sparse table as dense."""
    return table.sparse is None or table.n_rows * table.n_columns <= MAX_SPARSE_CELLS


class Meanings(Protocol):
    """As a Schema has them."""

    categories: dict[int, Categories]
    derived: list[Derived]

    def level_column(self, table: Table, j: int) -> Column: ...

    def value_column(self, table: Table, j: int) -> Column: ...


class WideTable(Table):
    """A derived column is computed when it is first read. `known` replaces or adds columns."""

    def __init__(
        self, table: Table, schema: Meanings, known: Mapping[int, Column] | None = None
    ) -> None:
        if table.is_binned:
            raise ValueError(
                "This model derives columns from the values of others, but a Dataset keeps only "
                "their bins. Pass the rows themselves."
            )
        self._table, self._schema, self._columns = table, schema, dict(known or {})
        self._replaces = any(j < table.n_columns for j in self._columns)
        self._slots: dict[int, np.ndarray] = {}
        self.n_rows = table.n_rows
        self.n_columns = max(
            table.n_columns + len(schema.derived), max(self._columns, default=0) + 1
        )
        self.source, self.matrix = table.source, table.matrix
        self.names = table.names and [*table.names, *range(table.n_columns, self.n_columns)]
        self.sparse, self.mask, self.is_frame = None, None, False

    @property
    def is_plain(self) -> bool:
        return False

    def cell_rows(self) -> list[Sequence[Any]] | None:
        if self._replaces or (rows := self._table.cell_rows()) is None:
            return None
        added = [self.column(j).values.tolist() for j in range(len(rows[0]), self.n_columns)]
        return [[*row, *cells] for row, *cells in zip(rows, *added, strict=True)]

    def empty_copy(self) -> np.ndarray:
        return np.empty((0, self.n_columns))

    def column(self, index: int) -> Column:
        if index in self._columns:
            return self._columns[index]
        if index < self._table.n_columns:
            return self._table.column(index)
        with np.errstate(all="ignore"):  # the trees take infinities and NaN
            formula = self._schema.derived[index - self._table.n_columns]
            values = formula.compute(self)
        if isinstance(formula, Cross):
            values = values.astype(np.int64)
        return self._columns.setdefault(index, Column(values))

    # What formulas read.

    def number(self, column: int) -> np.ndarray:
        read = self._schema.value_column(self, column)
        values = read.values.astype(float, copy=False)
        return values if read.missing is None else np.where(read.missing, np.nan, values)

    def slot(self, column: int) -> np.ndarray:
        if column not in self._slots:
            read = as_categories(self._schema.level_column(self, column))
            categories = self._schema.categories[column]
            slots = categories.slot_table(read, categories.match(read))
            self._slots[column] = np.where(slots < 0, np.nan, slots)[read.values]
        return self._slots[column]

    def bounded(self, values: np.ndarray, low: float, high: float, fill: float) -> np.ndarray:
        return np.where(np.isnan(values), fill, np.minimum(np.maximum(values, low), high))
