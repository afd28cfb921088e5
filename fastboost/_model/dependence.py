"""Partial dependence: the mean score of some rows, as a few of their columns take given values.

A row reaches a leaf if its own columns obey the splits on them, and the given values obey the rest.
So the rows and the points of a grid pass through the trees apart, and only once.
"""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels as kernels
from .._data.binning import Bins
from .._data.column import Column
from .._data.edges import Edges
from .._data.features import segment_offsets, segment_positions
from .._data.header import Header
from .._data.table import Table
from .._data.wide_table import WideTable
from .ensemble import TreeEnsemble


def read_grid(header: Header, values: ArrayLike, name: object) -> Column:
    """The values that a user gives for one column, read as that column of X would be."""
    # A list's items keep their own types, as they would in a column of objects.
    cells = np.array(values, object) if isinstance(values, list | tuple) else np.asarray(values)
    if cells.ndim != 1 or len(cells) == 0:
        raise ValueError(f"The grid of column {name!r} must be a list of one or more values.")
    alone = Header(1, missing=header.missing, sparse_gaps=header.sparse_gaps)
    return alone.read(cells[:, None]).column(0)


def take_cells(column: Column, rows: np.ndarray) -> Column:
    missing = None if column.missing is None else column.missing[rows]
    return replace(column, values=column.values[rows], missing=missing)


class Points(Table):
    """Rows that have only some of a table's columns."""

    def __init__(self, names: list[object] | None, columns: dict[int, Column]) -> None:
        self.names, self._columns = names, columns
        self.matrix = self.sparse = None
        (self.n_rows,) = {len(column.values) for column in columns.values()}

    @classmethod
    def product(cls, names: list[object] | None, grids: dict[int, Column]) -> Self:
        """Every combination of the grids' values. The last column changes fastest."""
        places = np.indices([len(grid.values) for grid in grids.values()]).reshape(len(grids), -1)
        return cls(
            names, {j: take_cells(grids[j], at) for j, at in zip(grids, places, strict=True)}
        )


def raw_dependence(
    model: TreeEnsemble, table: Table, points: Table, columns: list[int], n_threads: int
) -> np.ndarray:
    """With shape (outputs, points)."""
    if any(set(columns) & set(formula.columns) for formula in model.schema.derived):
        return _point_by_point(model, table, points, columns, n_threads)
    forest, used, _ = model._binned
    is_given = np.isin(model.schema.columns[used], columns)

    def read(rows: Table, chosen: np.ndarray) -> tuple[Bins, np.ndarray]:
        """The bins of the chosen features, and each split's place among them, or -1."""
        edges = model._binned[2]
        sizes = np.diff(edges.offsets)[chosen]
        keys = edges.keys[segment_positions(edges.offsets[:-1][chosen], sizes)]
        features = model.schema.features(rows, used[chosen])
        places = np.where(chosen, np.cumsum(chosen) - 1, -1).astype(np.int32)
        bins = Bins.of(features, Edges(keys, segment_offsets(sizes)), n_threads)
        return bins, places[forest.splits["feature"]]

    bins, places = read(table, ~is_given)
    shares = kernels.count_reaching(bins, forest, places, n_threads) / table.n_rows
    forest = replace(forest, values=(forest.value_rows * shares[:, None]).ravel())
    (bins, places), raw = read(points, is_given), model.start(points.n_rows)
    kernels.add_reached(bins, forest, places, raw, n_threads)
    return raw


def _point_by_point(
    model: TreeEnsemble, table: Table, points: Table, columns: list[int], n_threads: int
) -> np.ndarray:
    """A derived column may depend both on a row's own values and on the given ones."""
    means = []
    for point in range(points.n_rows):
        given = {j: take_cells(points.column(j), np.full(table.n_rows, point)) for j in columns}
        rows = WideTable(table, model.schema, given)
        means.append(model.add_to(model.start(table.n_rows), rows, n_threads).mean(axis=1))
    return np.transpose(means)
