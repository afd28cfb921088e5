"""Any supported container as a table of columns, which are read where they lie."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._parallel.threads import thread_count
from .column import Column, as_array, from_array, is_missing
from .compressed import by_columns, rows_of
from .features import Features
from .frames import cell_rows, column_names, number_blocks, read_series

MAX_ROWS = 2**31 - 1
# Taking a column out of a frame costs as much as reading hundreds of cells, or copying thousands.
CELL_ROWS = 32
BLOCK_ROWS = 8192
# A data frame, an array, nested lists, a sparse matrix or a Dataset. They share no type.
UserTable: TypeAlias = Any


class Table:
    """A user's X: a data frame, an array, a masked array, nested lists or a sparse matrix."""

    is_binned = False
    is_frame = False  # and not a sparse one
    marker = math.nan  # a number that has been read as missing
    sparse_gaps = False  # whether an entry that `sparse` does not store is missing, and not zero

    def __init__(self, X: Any, n_jobs: int | None = 1) -> None:
        refuse_dask(X)
        arrow = nw.dependencies.get_pyarrow()
        if arrow is not None and isinstance(X, arrow.RecordBatch):
            X = arrow.Table.from_batches([X])
        self.source = X
        self.names: list[Any] | None = None
        self.matrix: np.ndarray | None = None
        self.mask: np.ndarray | None = None
        self.sparse: sparse.csc_array | None = None
        self._columns: dict[int, Column] = {}
        if sparse.issparse(X):
            _check_shape(X.shape)
            self.sparse = by_columns(X, thread_count(n_jobs, X.nnz))
            shape = X.shape
        elif not isinstance(X, np.ndarray | list | tuple) and self._read_frame(X):
            shape = len(X), len(self.names or ())
        else:
            self.matrix = _as_matrix(X)
            self.mask = X.mask if np.ma.is_masked(X) else None
            shape = self.matrix.shape
        _check_shape(shape)
        self.n_rows, self.n_columns = shape
        self.header = X if self.matrix is None else self.matrix  # has the columns' names and number

    def _read_frame(self, X: Any) -> bool:
        if nw.dependencies.is_polars_lazyframe(X):
            raise TypeError("X is a LazyFrame. Call its collect() first.")
        if not nw.dependencies.is_into_dataframe(X):
            return False
        self.names = column_names(X)
        if len(set(self.names)) < len(self.names):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise ValueError(f"X has more than one column named {', '.join(map(repr, repeated))}.")
        is_long = nw.dependencies.is_pandas_dataframe(X) and len(X) > CELL_ROWS
        if is_long and self.names and _is_sparse_frame(X):
            self.sparse = by_columns(X.sparse.to_coo(), 1)
        else:
            self.is_frame = True
        return True

    @cached_property
    def _frame(self) -> nw.DataFrame[Any]:
        return nw.from_native(self.source, eager_only=True)

    def cell_rows(self) -> list[Sequence[Any]] | None:
        """The rows as Python objects, if that is the quickest way to read them."""
        return cell_rows(self.source) if self.is_frame and 0 < self.n_rows <= CELL_ROWS else None

    @property
    def is_plain(self) -> bool:
        """Whether it is one block of numbers, whose columns need no separate look."""
        return self.sparse is not None or (
            self.matrix is not None and self.matrix.dtype.kind in "biuf"
        )

    @property
    def n_cells(self) -> int:
        return (
            self.n_rows * self.n_columns if self.sparse is None else self.sparse.nnz + self.n_rows
        )

    @property
    def names_or_numbers(self) -> list[Any]:
        return self.names or list(range(self.n_columns))

    def name(self, index: int) -> Any:
        return self.names[index] if self.names else int(index)

    def position(self, column: object, argument: str) -> int:
        """That of a column, given its position or its name."""
        if isinstance(column, Integral) and 0 <= int(column) < self.n_columns:
            return int(column)
        if column not in (names := self.names or []):
            raise ValueError(f"{argument}={column!r} is not a column's name or position.")
        return names.index(column)

    def numbers(self, index: int) -> np.ndarray:
        """A column of numbers, with NaN in its gaps."""
        column = self.column(index)
        if column.levels is not None or column.values.dtype.kind not in "biuf":
            raise ValueError(f"Column {self.name(index)!r} must hold numbers.")
        return np.where(column.absent, np.nan, column.values)

    def empty_copy(self) -> Any:
        """A container with the same columns, which holds on to none of the rows."""
        if self.names is None:
            return np.empty((0, self.n_columns))
        if nw.dependencies.is_pyarrow_table(self.source):
            return self.source.schema.empty_table()  # taking rows would first join the chunks
        frame = nw.from_native(self.source, eager_only=True)
        return frame[np.empty(0, np.int64), :].to_native()

    def read_block(self, features: Features, ids: np.ndarray, columns: np.ndarray) -> None:
        """Set features to some columns of a plain table."""
        if self.matrix is not None:
            features.set_dense(ids, self.matrix, columns, self.mask)
        else:
            self._read_sparse(features, ids, columns, features.rows)

    def read_number_blocks(self, features: Features, ids: np.ndarray, columns: np.ndarray) -> None:
        """Set those of some features whose columns of a short frame are plain numbers."""
        if self.is_frame and self.n_rows <= BLOCK_ROWS:
            for members, block in number_blocks(self.source, columns):
                features.set_dense(ids[members], block, np.arange(len(members)))

    def _read_sparse(
        self, features: Features, ids: np.ndarray, columns: np.ndarray, rows: np.ndarray | None
    ) -> None:
        if self.sparse is not None and len(ids):
            matrix = self.sparse if len(ids) == self.n_columns else self.sparse[:, columns]
            matrix.sort_indices()
            if rows is not None:
                matrix = rows_of(matrix, rows, features.n_threads)
            features.sparse_matrix = matrix
            features.sparse_ids, features.sparse_gaps = ids, self.sparse_gaps

    def column(self, index: int) -> Column:
        if index not in self._columns:
            name = self.name(index)
            if self.is_frame:
                column = read_series(self._frame.get_column(name), name)
            elif self.sparse is not None:
                stored, absent = self.sparse[:, [index]], None
                if self.sparse_gaps:
                    absent = np.ones(self.n_rows, bool)
                    absent[stored.indices] = False
                column = Column(stored.toarray()[:, 0], absent)
            else:
                assert self.matrix is not None
                missing = None if self.mask is None else self.mask[:, index]
                column = from_array(self.matrix[:, index], name, missing)
            self._columns[index] = column
        return self._columns[index]


def indexable(table: Table) -> UserTable:
    """The user's X in a form whose rows can be chosen."""
    if table.sparse is not None and table.names is None and not table.is_binned:
        return table.source if table.source.format in ("csr", "csc") else table.source.tocsr()
    return table.source if table.matrix is None else table.matrix


def is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__") and type(X).__module__.startswith("dask")


def refuse_dask(X: Any) -> None:
    """NumPy would compute it apart from its targets, whose rows may then come in another order."""
    if is_dask(X):
        raise TypeError(
            "A Dask collection cannot be used here. Call compute() first, on one collection that "
            "also holds any targets."
        )


def _is_sparse_frame(X: Any) -> bool:
    """Whether all columns leave out zeros, and one matrix can hold them without rounding."""
    fills = (getattr(dtype, "fill_value", None) for dtype in X.dtypes)
    if any(is_missing(fill) or fill != 0 for fill in fills):
        return False
    types = {dtype.subtype for dtype in X.dtypes}
    return all(dtype.kind in "biuf" for dtype in types) and (
        len(types) == 1
        or all(
            np.abs(column.array.sp_values * 1.0).max(initial=0) < 2**53 for _, column in X.items()
        )
    )


def holds_records(X: UserTable) -> bool:
    """Whether it is a dict, or a list of them."""
    first = X[0] if isinstance(X, list | tuple) and X else X
    return type(first) is dict or (isinstance(first, Mapping) and not sparse.issparse(first))


def _as_matrix(X: Any) -> np.ndarray:
    if holds_records(X):
        raise ValueError("X is a dict, or a list of them. Make a data frame of it first.")
    array = as_array(X, "X")
    if array.dtype.names or (array.ndim == 0 and array.dtype.kind == "O"):
        given = "a structured array" if array.dtype.names else f"a {type(X).__name__}"
        raise ValueError(f"Expected 2D array, data frame or sparse matrix, but X is {given}.")
    if isinstance(X, list | tuple) and (
        array.dtype.kind in "USm" or (array.dtype.kind == "f" and (np.abs(array) >= 2**53).any())
    ):
        # One common type would turn numbers into text or durations, or round large integers.
        return np.array(X, object)
    return array


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) < 2:
        raise ValueError(
            f"Expected 2D array, got {len(shape)}D array instead. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    if len(shape) > 2:
        raise ValueError(f"Found array with dim {len(shape)}, while X must have 2 dimensions.")
    if shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={tuple(shape)}) while a minimum of 1 is required."
        )
    if max(shape) > MAX_ROWS:
        raise ValueError(f"X has shape {shape}, but the limit is {MAX_ROWS} rows or columns.")
