"""A table whose numeric columns are already bins."""

from copy import copy
from typing import Any, Self

import numpy as np

from .column import Column
from .edges import EdgeFinder, Edges
from .features import Features
from .table import Table


class BinnedTable(Table):
    """Categorical columns keep the codes of their levels, so each fit can encode them itself.

    A sparse table keeps its stored values beside the edges, since their rows take most of the room.
    """

    is_binned = True
    is_plain = True

    def __init__(self, first: Table, max_bins: int) -> None:
        self.header, self.names, self.n_columns = first.empty_copy(), first.names, first.n_columns
        self.matrix = self.mask = self._frame = None
        self.sparse = first.sparse
        self.source, self.max_bins, self.n_rows = None, max_bins, 0
        self.kinds: np.ndarray  # as in a Schema
        self.times: dict[int, str]
        self.numeric: np.ndarray  # the columns that are not categorical
        self.edges: Edges  # of the numeric columns, in order
        self.codes: np.ndarray | None = None  # likewise
        self.categorical: dict[int, Column] = {}
        self._columns = {}

    def column(self, index: int) -> Column:
        if index in self.categorical:
            return self.categorical[index]
        if self.sparse is None:
            raise ValueError(f"Column {self.name(index)!r} is categorical, but not in the Dataset.")
        return super().column(index)

    def read_block(self, features: Features, ids: np.ndarray, columns: np.ndarray) -> None:
        if self.codes is None:
            return super().read_block(features, ids, columns)
        if len(wrong := np.setdiff1d(columns, self.numeric)):
            raise ValueError(f"Column {self.name(wrong[0])!r} is categorical only in the Dataset.")
        for feature, at in zip(ids.tolist(), np.searchsorted(self.numeric, columns), strict=True):
            features.binned[feature] = self.codes[at, : self.n_rows], self.edges.of(at)

    def fix_edges(self, finder: EdgeFinder) -> None:
        finder.fix(self.numeric, self.edges.keys, self.edges.n_bins - 1)

    def take(self, rows: Any) -> Self:
        rows = np.arange(self.n_rows)[rows]
        if rows.ndim != 1:
            raise IndexError("A Dataset takes a slice, a mask or a list of rows as its index.")
        part = copy(self)
        part.n_rows, part._columns = len(rows), {}
        part.codes = None if self.codes is None else self.codes.take(rows, axis=1)
        part.sparse = None if self.sparse is None else self.sparse[rows]
        part.categorical = {
            j: Column(column.values[rows], levels=column.levels)
            for j, column in self.categorical.items()
        }
        return part
