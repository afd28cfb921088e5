"""XGBoost's DMatrix and its relatives, without XGBoost."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal
from scipy import sparse
from searching import examples

from fastboost.compat import xgboost as xgb

rng = np.random.default_rng(0)
X = rng.integers(-3, 4, (300, 4)).astype(float)
y = X[:, 0] + 4 * (X[:, 1] == 0)
GAPPY = np.where(X == 0, np.nan, X)


def fitted(matrix, **params):
    return xgb.train({"max_depth": 2, "nthread": 1, **params}, matrix, 3)


def predictions(matrix):
    return fitted(matrix).predict(matrix)


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame, sparse.csr_array, sparse.csc_matrix])
def test_a_matrix_outlives_changes_to_the_users_arrays(wrap):
    table, labels = wrap(X.copy()), y.copy()
    matrix = xgb.DMatrix(table, labels)
    before = predictions(matrix)
    labels[:] = 0
    values = table.data if sparse.issparse(table) else getattr(table, "iloc", table)
    values[:] = 1
    assert_array_equal(predictions(matrix), before)


def test_absent_entries_and_markers_are_missing():
    expected = predictions(xgb.DMatrix(GAPPY, y))
    assert not np.array_equal(expected, predictions(xgb.DMatrix(X, y)))
    marked = xgb.DMatrix(np.nan_to_num(GAPPY, nan=-9), y, missing=-9)
    for matrix in xgb.DMatrix(sparse.csr_array(X), y), xgb.DMatrix(X, y, missing=0), marked:
        assert_array_equal(predictions(matrix), expected)
    booster = fitted(marked)
    assert_array_equal(booster.predict(xgb.DMatrix(X, missing=0)), expected)
    assert_array_equal(booster.inplace_predict(sparse.csr_array(X)), expected)
    model = xgb.XGBRegressor(max_depth=2, n_estimators=3).fit(sparse.csr_array(X), y)
    assert_array_equal(model.predict(GAPPY), expected)


@examples(25)
@given(
    arrays(
        float, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([0, 2, 7, np.nan])
    ),
    st.sampled_from([np.nan, 0, 7]),
    st.sampled_from([np.array, pd.DataFrame, pl.DataFrame]),
)
def test_get_data_stores_what_is_not_missing(values, missing, wrap):
    table = pl.from_numpy(values, orient="row") if wrap is pl.DataFrame else wrap(values)
    stored, known = xgb.DMatrix(table, missing=missing).get_data(), ~np.isnan(values)
    known &= values != missing
    assert stored.nnz == known.sum()
    assert_array_equal(stored.toarray(), np.where(known, values, 0))


def test_names_and_types_come_from_a_frame():
    frame = pd.DataFrame({"age": [1.5, 2], 0: [1, 2], "on": [True, False], "k": ["u", "v"]})
    matrix = xgb.DMatrix(frame.astype({"k": "category"}))
    assert matrix.feature_names == ["age", "0", "on", "k"]
    assert matrix.feature_types == ["float", "int", "i", "c"]


def test_slices_keep_their_rows_fields():
    margins = np.column_stack([y, -y])
    matrix = xgb.DMatrix(X, y, weight=y + 4, base_margin=margins.ravel(), feature_weights=[1] * 4)
    part = matrix.slice([5, 3, 9]).slice([2, 0])
    assert_array_equal(part.get_data().toarray(), X[[9, 5]])
    assert_array_equal(part.get_weight(), y[[9, 5]] + 4)
    assert_array_equal(part.get_base_margin(), margins[[9, 5]])
    assert len(part.get_float_info("feature_weights")) == 4


def test_labels_train_at_their_full_precision():
    np.testing.assert_allclose(
        predictions(xgb.DMatrix(X, y + 1e9)) - 1e9, predictions(xgb.DMatrix(X, y)), atol=1e-4
    )


class Batches(xgb.DataIter):
    def __init__(self, table):
        super().__init__()
        self.table = table

    def reset(self):
        self.starts = [0, 100, 200]

    def next(self, input_data):
        if not self.starts:
            return False
        rows = slice(start := self.starts.pop(0), start + 100)
        input_data(data=self.table[rows], label=y[rows], weight=y[rows] + 4)
        return True


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix, xgb.ExtMemQuantileDMatrix])
@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame, pl.DataFrame, sparse.csr_array])
def test_batches_are_the_whole_table(kind, wrap):
    whole = xgb.DMatrix(wrap(X), y, weight=y + 4)
    assert_array_equal(predictions(kind(Batches(wrap(X)))), predictions(whole))


def test_a_quantile_matrix_sets_max_bin():
    assert fitted(xgb.QuantileDMatrix(X, y, max_bin=3)).estimator_.max_bins == 3


def test_files(tmp_path):
    expected, path = predictions(xgb.DMatrix(GAPPY, y)), tmp_path / "rows"
    np.savetxt(path, np.column_stack([GAPPY, y]), delimiter=";")
    matrix = xgb.DMatrix(f"{path}?format=csv&label_column=4&delimiter=;")
    assert_array_equal(predictions(matrix), expected)

    cells = (" ".join(f"{j + 1}:{v}" for j, v in enumerate(row) if v) for row in X)
    path.write_text("".join(f"{label} {row}\n" for label, row in zip(y, cells, strict=True)))
    matrix = xgb.DMatrix(f"{path}?format=libsvm&indexing_mode=1")
    assert_array_equal(predictions(matrix), expected)
    assert xgb.DMatrix(f"{path}?format=libsvm").num_col() == 5

    matrix.feature_names = list("abcd")
    matrix.save_binary(tmp_path / "binary")
    loaded = xgb.DMatrix(tmp_path / "binary")
    assert_array_equal(predictions(loaded), expected)
    assert loaded.feature_names == list("abcd")
    with pytest.raises(xgb.XGBoostError, match="format=libsvm"):
        xgb.DMatrix(path)

    path.write_text("0 0:3\n")  # which does not show that there are more columns
    narrow, booster = xgb.DMatrix(f"{path}?format=libsvm"), fitted(xgb.DMatrix(GAPPY, y))
    assert booster.predict(narrow) == booster.inplace_predict([[3, np.nan, np.nan, np.nan]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xgb.DMatrix(X, y + np.nan), "NaN"),
        (lambda: xgb.DMatrix(X, weight=-1 - X[:, 0]), "weight"),
        (lambda: xgb.DMatrix(X, feature_names=list("aabc")), "Duplicates"),
        (lambda: xgb.DMatrix(X, feature_types=list("qqqz")), "feature_types"),
        (lambda: xgb.DMatrix(X, qid=np.arange(300)[::-1]), "sorted"),
        (lambda: xgb.DMatrix(X[0]), "2D"),
        (lambda: xgb.DMatrix("no such file?format=csv"), "no such file"),
        (lambda: xgb.DMatrix(X).slice([300]), "rindex"),
        (lambda: xgb.DMatrix(X, group=[300]).slice([0]), "allow_groups"),
        (lambda: xgb.DMatrix(pd.DataFrame({"k": ["u"]}), enable_categorical=False), "enable_cat"),
        (lambda: xgb.DMatrix(pd.DataFrame({"k": ["u"]})).save_binary("unused"), "'k'"),
        (lambda: fitted(xgb.DMatrix(X)), "no labels"),
        (lambda: fitted(xgb.DMatrix(X, y[1:])), "inconsistent"),
        (lambda: fitted(xgb.DMatrix(X[:0], y[:0])), "0 sample"),
        (lambda: fitted(xgb.DMatrix(X, y, group=[7])), "sum of group"),
        (lambda: fitted(xgb.DMatrix(X, y, base_margin=X)), "base_margin"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(xgb.XGBoostError, match=message):
        call()
