"""What a model expects of a table: its columns, its marker for gaps, and its offsets."""

import math
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .column import Column, as_levels
from .dataset import Dataset
from .records import Records
from .table import Table, UserTable, holds_records
from .targets import read_offsets

TINY = float(np.float32(1e-35))  # LightGBM reads any value of at most this size as zero


def as_table(X: UserTable, may_be_empty: bool = False, n_jobs: int | None = 1) -> Table:
    table = X._as_table() if isinstance(X, Dataset) else X
    if not isinstance(table, Table):
        table = Table(X, n_jobs)
    if table.n_rows == 0 and not may_be_empty:
        raise ValueError(
            f"X has 0 sample(s) (shape=(0, {table.n_columns})) while a minimum of 1 is required."
        )
    return table


@dataclass(frozen=True, eq=False)
class Header:
    n_columns: int
    names: list[str] | None = None  # if they were all text
    labels: list[str] | None = None  # otherwise the names of a frame's columns, spelled as text
    missing: float = math.nan  # a number that stands for a gap, as NaN always does
    offset_column: int | None = None
    sparse_gaps: bool = False  # whether an entry that a sparse matrix leaves out is a gap
    unmarked: tuple[int, ...] = ()  # the columns in which `missing` is an ordinary value
    coded: tuple[int, ...] = ()  # another library's categories, whose levels it did not store

    @classmethod
    def of(cls, table: Table, missing: float = math.nan, offset_column: object = None) -> "Header":
        """From the training table. `offset_column` is a name or a position."""
        names, labels, position = table.names, None, None
        if names is not None and not all(isinstance(name, str) for name in names):
            labels, names = list(map(_label, names)), None
        if offset_column is None and isinstance(table.source, Dataset):
            offset_column = table.source._offset_column
        if offset_column is not None:
            position = table.position(offset_column, "offset_column")
        return cls(table.n_columns, names, labels, missing, position)

    @cached_property
    def takes_plain_arrays(self) -> bool:
        """Whether an array of numbers needs no check of names, and nothing read out of it."""
        return self.names is None and math.isnan(self.missing) and self.offset_column is None

    @property
    def marks_tiny_values(self) -> bool:
        """Whether the marker is LightGBM's zero. Only XGBoost's models have `sparse_gaps`."""
        return self.missing == 0 and not self.sparse_gaps

    def is_marker(self, values: Any, may_be_tiny: bool = True) -> Any:
        """For an array, or for an expression of narwhals."""
        if may_be_tiny and self.marks_tiny_values:
            return (values >= -TINY) & (values <= TINY)
        return values == self.missing

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names or ())}

    def table(self, X: UserTable, may_be_empty: bool = False, n_jobs: int | None = 1) -> Table:
        """`as_table` for rows to predict, which may also be a dict or a list of dicts."""
        if isinstance(X, Table) or not holds_records(X):
            return as_table(X, may_be_empty, n_jobs)
        return Records(X, self.names, self._positions)

    def has_columns_of(self, table: Table) -> bool:
        """Their number and their names, in which LightGBM's files put underscores for spaces."""
        if table.names == self.names:
            return table.n_columns == self.n_columns
        spelled = [x.replace(" ", "_") if isinstance(x, str) else x for x in table.names or ()]
        return spelled == self.names

    def read(self, X: UserTable) -> Table:
        """The table with its gaps marked, if it has the fitted columns."""
        table = X if isinstance(X, Table) else self.table(X, may_be_empty=True)
        if table.n_columns != self.n_columns:
            raise ValueError(f"X has {table.n_columns} features, but {self.n_columns} were fitted.")
        if table.names is not None and table.names != self.names:
            fitted = self.labels or [_label(name) for name in self.names or ()]
            _check_order(fitted, [_label(name) for name in table.names])
        if self.coded and nw.dependencies.is_pandas_dataframe(table.source):
            table = _with_codes(table, self.coded)
        if not (math.isnan(self.missing) or table.marker == self.missing):
            table = _with_marked_gaps(table, self)
        if self.sparse_gaps and table.sparse is not None and not (table.sparse_gaps or table.names):
            if table.is_binned:
                raise ValueError("This model reads absent entries as missing, as no Dataset does.")
            table = copy(table)
            table.sparse_gaps, table._columns = True, {}
        return table

    def offsets(self, table: Table, given: object, name: str = "offset") -> np.ndarray | None:
        """Those of `offset_column` plus those given, with the rows along the last axis."""
        offsets = None if given is None else read_offsets(given, name, table.n_rows)
        if (j := self.offset_column) is None:
            return offsets
        if not table.is_binned:
            own = read_offsets(table.numbers(j), f"offset_column {table.name(j)!r}", table.n_rows)
        elif table.source._offset_column == j:
            own = table.source._offsets[None]
        else:
            raise ValueError(
                f"A Dataset keeps only bins of {table.name(j)!r}, unless it is made with that "
                "offset_column too."
            )
        return own if offsets is None else own + offsets


def _with_codes(table: Table, columns: tuple[int, ...]) -> Table:
    """With the codes of those columns that have pandas' categorical type."""
    dtypes = table.source.dtypes
    if not (chosen := [j for j in columns if dtypes.iloc[j] == "category"]):
        return table
    frame = table.source.copy(deep=False)
    for j in chosen:
        codes = frame.iloc[:, j].cat.codes
        frame.isetitem(j, codes.where(codes >= 0))
    return Table(frame)


def _with_marked_gaps(table: Table, header: Header) -> Table:
    """With the marker read as a missing value. The user's table is not changed."""
    marker, unmarked = header.missing, list(header.unmarked)
    if table.is_binned:
        raise ValueError(f"This model reads {marker:g} as missing, as no Dataset does.")
    if (stored := table.sparse) is None:
        marked = Table((_masked_frame if table.matrix is None else _masked_matrix)(table, header))
    else:
        marked, values = copy(table), np.where(header.is_marker(stored.data), np.nan, stored.data)
        marked.sparse = sparse.csc_array((values, stored.indices, stored.indptr), stored.shape)
        if unmarked:
            marked.sparse = _with_whole_columns(marked.sparse, stored, unmarked)
        marked.sparse_gaps, marked._columns = table.sparse_gaps or marker == 0, {}
    marked.marker = marker
    return marked


def _with_whole_columns(
    matrix: sparse.csc_array, source: sparse.csc_array, columns: list[int]
) -> sparse.csc_array:
    """With some columns of the source instead of its own, and all their zeros stored."""
    n_rows, n_columns = matrix.shape
    values, rows = source[:, columns].toarray().ravel("F"), np.tile(np.arange(n_rows), len(columns))
    whole = sparse.csc_array(
        (values, rows, np.arange(len(columns) + 1) * n_rows), (n_rows, len(columns))
    )
    order = np.arange(n_columns)
    order[columns] = n_columns + np.arange(len(columns))
    return sparse.hstack([matrix, whole], format="csc")[:, order]


def _masked_matrix(table: Table, header: Header) -> np.ndarray:
    assert table.matrix is not None
    if table.is_plain:
        is_marker = header.is_marker(table.matrix)
    else:
        columns = map(table.column, range(table.n_columns))
        is_marker = np.column_stack([_marked_rows(column, header, True) for column in columns])
    is_marker[:, list(header.unmarked)] = False
    return np.ma.MaskedArray(
        table.matrix, is_marker if table.mask is None else is_marker | table.mask
    )


def _masked_frame(table: Table, header: Header) -> UserTable:
    # To XGBoost, False and True are 0 and 1, and so either may be the marker.
    marks_booleans = header.sparse_gaps and header.missing in (0, 1)
    X, marked = table.source, set(range(table.n_columns)) - set(header.unmarked)
    if nw.dependencies.is_pandas_dataframe(X):
        X = X.copy(deep=False)
        # narwhals does not know that sparse columns, and those of objects, may hold numbers.
        for j, dtype in enumerate(X.dtypes):
            if j in marked and hasattr(dtype, "fill_value"):
                X.isetitem(j, X.iloc[:, j].sparse.to_dense())
            elif j in marked and dtype == np.dtype(object):
                rows = _marked_rows(table.column(j), header, marks_booleans)
                X.isetitem(j, X.iloc[:, j].mask(rows))
    frame = nw.from_native(X, eager_only=True)
    if marks_booleans:
        frame = frame.with_columns(nw.selectors.boolean().cast(nw.Float32))
    return frame.with_columns(
        nw.when(~header.is_marker(nw.nth(j), dtype.is_float())).then(nw.nth(j))
        for j, dtype in enumerate(frame.schema.dtypes())
        if j in marked and dtype.is_numeric()
    ).to_native()


def _marked_rows(column: Column, header: Header, marks_booleans: bool) -> np.ndarray:
    kinds = "biuf" if marks_booleans else "iuf"
    if column.levels is not None or column.values.dtype.kind not in kinds:
        return np.zeros(len(column.values), bool)
    return header.is_marker(column.values)


def _label(name: object) -> str:
    if isinstance(name, tuple):
        return f"({', '.join(map(_label, name))})"
    (level,) = as_levels([name])
    return repr(int(level) if isinstance(level, float) and level.is_integer() else level)


def _check_order(fitted: list[str], given: list[str]) -> None:
    """Refuse a table that has the columns labelled `fitted`, or some of them, in another order."""
    shared = set(fitted) & set(given)
    before, now = ([label for label in labels if label in shared] for labels in (fitted, given))
    for expected, found in zip(before, now, strict=False):
        if expected != found:
            raise ValueError(
                "Feature names must be in the same order as they were in fit, but column "
                f"{found} now comes before column {expected}."
            )
