"""A table whose numeric columns are already bins."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .column import Column
from .edges import Edges
from .features import Features, rows_within
from .fit_cache import FitCache
from .table import Table
from .text import Reading

# A smaller share of the rows is copied, since reading it in place would waste most of each cache
# line, and would keep the whole table alive.
MIN_VIEW_SHARE = 0.5


class BinnedTable(Table):
    """Categorical columns keep the codes of their levels, so each fit can encode them itself.

    A sparse table keeps its stored values beside the edges, since their rows take most of the room.
    In a view, `codes`, `sparse`, `categorical` and `cache` are those of the whole table.
    """

    is_binned = True
    is_plain = True
    readings: Mapping[int, Reading] = {}  # as in a Schema; the first release's pickles have none
    rows: np.ndarray | None = None  # in a view, its ascending rows of the whole table
    # The edges of `codes`, if these also hold a model's thresholds. Trees are grown on `edges`.
    finer_edges: Edges | None = None
    _whole: Self | None = None

    def __init__(self, first: Table, max_bins: int) -> None:
        self.header, self.names, self.n_columns = first.empty_copy(), first.names, first.n_columns
        self.matrix = self.mask = None
        self.sparse, self.sparse_gaps, self.marker = first.sparse, first.sparse_gaps, first.marker
        self.source, self.max_bins, self.n_rows = None, max_bins, 0
        self.kinds: np.ndarray  # as in a Schema
        self.times: dict[int, str]
        self.numeric: np.ndarray  # the columns that are not categorical
        self.edges: Edges  # of the numeric columns, in order
        self.codes: np.ndarray | None = None  # likewise
        self.categorical: dict[int, Column] = {}
        self._columns = {}
        self.cache = FitCache()

    @property
    def whole(self) -> Self:
        return self._whole or self

    @property
    def n_cells(self) -> int:
        if self.sparse is None or self.rows is None:
            return super().n_cells
        return self.whole.n_cells * self.n_rows // self.whole.n_rows

    def column(self, index: int) -> Column:
        if self.rows is not None:
            if index not in self._columns:
                self._columns[index] = _take(self.whole.column(index), self.rows)
            return self._columns[index]
        if index in self.categorical:
            return self.categorical[index]
        if self.sparse is None:
            raise ValueError(f"Column {self.name(index)!r} is categorical, but not in the Dataset.")
        return super().column(index)

    def read_block(self, features: Features, ids: np.ndarray, columns: np.ndarray) -> None:
        if self.codes is None:
            rows = rows_within(self.rows, features.rows)
            return self._read_sparse(features, ids, columns, rows)
        if len(wrong := np.setdiff1d(columns, self.numeric)):
            raise ValueError(f"Column {self.name(wrong[0])!r} is categorical only in the Dataset.")
        features.binned_rows, edges = self.rows, self.finer_edges or self.edges
        for feature, at in zip(ids.tolist(), np.searchsorted(self.numeric, columns), strict=True):
            features.binned[feature] = self.codes[at, : self.whole.n_rows], edges.of(at)

    def take(self, index: Any) -> Self:
        """Some rows: a view if they are many and ascend, or else a copy."""
        rows = (np.arange(self.n_rows, dtype=np.uint32) if self.rows is None else self.rows)[index]
        if rows.ndim != 1:
            raise IndexError("A Dataset takes a slice, a mask or a list of rows as its index.")
        whole = self.whole
        if len(rows) < MIN_VIEW_SHARE * whole.n_rows or (rows[1:] <= rows[:-1]).any():
            return whole._copy_of(rows)
        if len(rows) == whole.n_rows:
            return whole
        view = copy(whole)
        view._whole, view.rows = whole, np.ascontiguousarray(rows)
        view.n_rows, view._columns = len(rows), {}
        return view

    def _copy_of(self, rows: np.ndarray) -> Self:
        part = copy(self)
        part.n_rows, part._columns, part.cache = len(rows), {}, FitCache()
        part.codes = None if self.codes is None else self.codes.take(rows, axis=1)
        part.sparse = None if self.sparse is None else self.sparse[rows].sorted_indices()
        part.categorical = {j: _take(column, rows) for j, column in self.categorical.items()}
        return part

    def __copy__(self) -> Self:
        """It shares the cache, which the default would drop as a pickle does."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, object]:
        """A pickle holds no tiles, and that of a view holds only the view's rows."""
        table = self if self.rows is None else self.whole._copy_of(self.rows)
        return {**vars(table), "cache": None, "_columns": {}}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, cache=FitCache())


def _take(column: Column, rows: np.ndarray) -> Column:
    return replace(column, values=column.values[rows])
