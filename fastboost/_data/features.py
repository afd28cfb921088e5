"""Features: the columns that trees split on, described for the kernels."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy import sparse

from .. import _kernels as kernels

_NO_IDS = np.empty(0, np.int64)


def address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def segment_offsets(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, 0, np.int64, offsets[1:])
    return offsets


def segment_positions(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The positions in each of several ranges, one range after another."""
    offsets = segment_offsets(lengths)
    return (starts - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1])


def grouped_order(groups: np.ndarray, keys: np.ndarray, n_groups: int) -> np.ndarray:
    """By group, and then by key. It beats lexsort, since NumPy sorts small types by radix."""
    order = np.argsort(keys)
    return order[groups[order].astype(np.min_scalar_type(n_groups)).argsort(kind="stable")]


def rows_within(view: np.ndarray | None, rows: np.ndarray | None) -> np.ndarray | None:
    """Some rows of a view, as rows of the whole table. Everywhere, None stands for all."""
    return rows if view is None else view if rows is None else view[rows]


@cache
def _half_floats() -> np.ndarray:
    return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float64)


@dataclass
class Features:
    """Features numbered from 0, each dense or sparse, over some rows of a table."""

    n_rows: int
    rows: np.ndarray | None  # of the dense columns, if not all
    dense: np.ndarray  # kernels.COLUMN records; unset for sparse features
    sparse_matrix: sparse.csc_array | None = None  # of the chosen rows only
    sparse_ids: np.ndarray = field(default_factory=lambda: _NO_IDS)
    sparse_gaps: bool = False  # whether an entry that is not stored is missing, and not zero
    # Features that are already bins: their codes for all of the table's rows, and their edges.
    binned: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    binned_rows: np.ndarray | None = None  # in a view, the table's rows among those codes
    owners: list[np.ndarray] = field(default_factory=list)  # what the records point into
    n_threads: int = 1  # for choosing the rows of sparse columns

    @classmethod
    def empty(cls, count: int, n_rows: int, rows: np.ndarray | None = None) -> "Features":
        return cls(n_rows if rows is None else len(rows), rows, np.zeros(count, kernels.COLUMN))

    @property
    def dense_ids(self) -> np.ndarray:
        return np.flatnonzero(self.dense["data"])

    def set_dense(
        self,
        ids: np.ndarray | int,
        values: np.ndarray,
        columns: np.ndarray | int = 0,
        missing: np.ndarray | None = None,
        lookup: np.ndarray | None = None,
    ) -> None:
        """Read features from a vector, or from some columns of a matrix.

        Given a `lookup`, values are positions in it, and -1 stands for its last entry.
        """
        if not values.dtype.isnative:
            values = values.astype(values.dtype.newbyteorder("="))
        if values.dtype == np.float16:
            values, lookup = values.view(np.uint16), _half_floats()
        elif values.dtype == np.bool_:
            values = values.view(np.uint8)
        elif values.dtype not in kernels.COLUMN_TYPES:
            values = values.astype(np.float64)
        self.owners.append(values)
        self.dense["data"][ids] = address(values) + columns * values.strides[-1]
        self.dense["stride"][ids] = values.strides[0]
        self.dense["type"][ids] = kernels.COLUMN_TYPES.index(values.dtype)
        if missing is not None:
            self.owners.append(np.asfortranarray(missing))
            self.dense["missing"][ids] = address(self.owners[-1]) + columns * len(missing)
        if lookup is not None:
            self.owners.append(np.concatenate([lookup[-1:], lookup], dtype=np.float64))
            self.dense["lookup"][ids] = address(self.owners[-1]) + 8

    def dense_keys(self, ids: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """The keys of dense features, with shape (features, rows)."""
        return kernels.column_keys(self.dense[ids], self.rows, self.n_rows, n_threads)


def stored_values(matrix: sparse.csc_array) -> Features:
    """One dense feature, whose rows are the matrix's entries."""
    values = Features.empty(1, matrix.nnz)
    values.set_dense(0, matrix.data)
    return values


def absent_key(gaps: bool) -> int:
    """The key of the entries that a sparse matrix does not store."""
    return kernels.MISSING_KEY if gaps else 0
