"""Transposing sparse matrices and choosing their rows, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

import fastboost as fb
from fastboost._data.compressed import by_columns, rows_of

shapes = st.sampled_from([(1, 1), (7, 3), (3, 9000), (9000, 3), (400, 120)])
dtypes = st.sampled_from([bool, np.int8, np.int16, np.float32, np.int64, np.longdouble])
densities, threads = st.sampled_from([0, 0.01, 0.5, 1]), st.sampled_from([1, 3])


def dense_table(rng, shape, dtype, density):
    return (rng.integers(1, 50, shape) * (rng.random(shape) < density)).astype(dtype)


def assert_canonical(matrix, expected):
    wanted = sparse.csc_array(expected)
    assert (matrix.format, matrix.shape, matrix.dtype) == ("csc", wanted.shape, wanted.dtype)
    for name in "indptr", "indices", "data":
        assert_array_equal(getattr(matrix, name), getattr(wanted, name))


@given(st.integers(0, 99), shapes, dtypes, densities, threads, st.sampled_from([0, 0.1, 0.9, 1]))
def test_columns_and_chosen_rows(seed, shape, dtype, density, n_threads, share):
    rng = np.random.default_rng(seed)
    X, rows = dense_table(rng, shape, dtype, density), np.flatnonzero(rng.random(shape[0]) < share)
    matrix = by_columns(sparse.csr_array(X), n_threads)
    assert_canonical(matrix, X)
    assert_canonical(rows_of(matrix, rows, n_threads), X[rows])


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("ascending", [False, True])
def test_repeated_entries_are_summed_and_the_input_is_kept(n_threads, ascending):
    rng = np.random.default_rng(0)
    columns, values = rng.integers(30, size=(2000, 10)), rng.integers(1, 9, 40_000)[::2]
    columns = np.sort(columns) if ascending else columns
    X = sparse.csr_array((values, columns.ravel().copy(), np.arange(2001) * 10), (2000, 30))
    assert_canonical(by_columns(X, n_threads), X.toarray())
    assert_array_equal(X.indices, columns.ravel())


@pytest.mark.parametrize(
    "part, at, value", [("indices", 2, 4), ("indices", 0, -1), ("indptr", 1, 9)]
)
def test_a_damaged_matrix_is_refused(part, at, value):
    X = sparse.csr_array(np.ones((3, 4)))
    getattr(X, part)[at] = value
    with pytest.raises(ValueError, match=f"{part}|index"):  # in SciPy's words
        fb.HistGradientBoostingRegressor().fit(X, np.arange(3))
