"""SciPy's compressed matrices: what a fit needs of them, on all of its threads."""

import numpy as np
from scipy import sparse

from .. import _kernels as kernels

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # the values, the indices and the starts


def by_columns(X: sparse.sparray | sparse.spmatrix, n_threads: int) -> sparse.csc_array:
    """With sorted rows and no duplicates. The input is not changed."""
    if X.dtype.kind not in "biuf":
        raise ValueError(f"Complex data not supported: X has dtype {X.dtype}.")
    X = type(X)(X)  # shares the arrays, and forgets what was known of their order
    if hasattr(X, "check_format"):
        X.check_format()
    if X.format == "csr" and X.nnz:  # SciPy checks the starts only if there are entries
        arrays, may_repeat = kernels.transpose_rows(*_arrays_of(X), X.shape[1], n_threads)
        matrix = _matrix_of(arrays, X.shape[0])
        if may_repeat:
            matrix.sum_duplicates()
        return matrix
    matrix = sparse.csc_array(X)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def rows_of(matrix: sparse.csc_array, rows: np.ndarray, n_threads: int) -> sparse.csc_array:
    """Some strictly ascending rows."""
    rows = np.ascontiguousarray(rows, np.int64)
    arrays = kernels.take_sparse_rows(*_arrays_of(matrix), matrix.shape[0], rows, n_threads)
    return _matrix_of(arrays, len(rows))


def _arrays_of(matrix: sparse.sparray | sparse.spmatrix) -> Arrays:
    return (
        np.ascontiguousarray(matrix.data),
        np.ascontiguousarray(matrix.indices, np.int32),
        np.ascontiguousarray(matrix.indptr, np.int64),
    )


def _matrix_of(arrays: Arrays, n_rows: int) -> sparse.csc_array:
    values, rows, starts = arrays
    if len(rows) < 2**31:  # or SciPy would widen the rows to match
        starts = starts.astype(np.int32)
    matrix = sparse.csc_array((values, rows, starts), (n_rows, len(starts) - 1))
    matrix.has_sorted_indices = True
    return matrix
