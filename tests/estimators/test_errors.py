"""Bad input gets an error that names the cause, and no input is ever changed."""

import copy
import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from every_estimator import (
    build,
    every_classifier,
    every_estimator,
    every_regressor,
    fit,
    noisy_table,
    scores,
    stopping_early,
)
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import fastboost as fb

X, y = noisy_table(60)
Hist = fb.HistGradientBoostingRegressor


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (None, "X is a NoneType"),
        ("table.csv", "Expected 2D array"),
        ({"a": y}, "X is a dict"),
        (iter(X), "X is a .*iterator"),
        (np.zeros(60, "f4, i4"), "structured array"),
        (y, "Expected 2D array, got 1D"),
        (pd.Series(y), "Expected 2D array, got 1D"),
        (pl.Series(y), "Expected 2D array, got 1D"),
        (sparse.coo_array(y), "Expected 2D array, got 1D"),
        (X[:, :, None], "dim 3"),
        (X[:, :0], "0 feature"),
        (pd.DataFrame(index=y), "0 feature"),
        (pd.DataFrame({"a": []}), "0 sample"),
        (sparse.csr_array((0, 4)), "0 sample"),
        ([[1, 2], [3]], "X has rows of unequal length"),
        (np.broadcast_to(0, (2**31, 1)), "limit is 2147483647 rows"),
        (X + 1j, "Complex data"),
        ((X + 1j).astype(object), "Complex data"),
        (sparse.csr_array(X + 1j), "Complex data"),
        (pd.DataFrame({"z": y + 1j}), "Complex data.*'z'"),
        (pd.DataFrame({"tags": [["a"]] * 60}), "column 'tags'.*list"),
        (pl.DataFrame({"tags": [["a"]] * 60}), "'tags' holds List"),
        (pa.table({"point": [{"x": 1}] * 60}), "'point' holds Struct"),
        (pl.LazyFrame({"a": y}), r"collect\(\)"),
        (pa.table([y, y], names=["a", "a"]), "more than one column named 'a'"),
        (pd.DataFrame({"a": y, 1: y}), "all input features have string names"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Hist().fit(table, y)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr"])
def test_a_sparse_table_with_indices_out_of_range(layout):
    table = sparse.csr_array(X).asformat(layout)
    (table.row if layout == "coo" else table.indices)[-1] = 10**6
    with pytest.raises(ValueError, match=r"ind(ex|ices)"):
        Hist().fit(table, y)


@every_estimator
def test_bad_tables_at_prediction(kind):
    with pytest.raises(NotFittedError):
        kind().predict(X)
    model = fit(kind, X, y)
    for table, message in [
        (X[:, :3], "X has 3 features.*expecting 4"),
        (sparse.csr_array((2, 5)), "X has 5 features.*expecting 4"),
        (X[0], "Reshape your data"),
        (X[:0], "0 sample"),
        ([["a", "b", "c", "d"]], r"Column \d held numbers during fit, but now holds text"),
        (X.astype("M8[s]"), r"Column \d held numbers during fit, but now holds times"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(table)


@pytest.mark.parametrize("later", [y, y.astype("m8[s]"), y.astype(str)])
def test_datetimes_must_stay_datetimes(later):
    model = fit(Hist, pd.DataFrame({"when": y.astype("M8[s]")}), y)
    with pytest.raises(ValueError, match="'when' held datetimes during fit"):
        model.predict(pd.DataFrame({"when": later}))


def test_a_record_batch_has_its_names_checked():
    batch = pa.record_batch({"a": X[:, 0], "b": X[:, 1]})
    with pytest.raises(ValueError, match="same order"):
        fit(Hist, batch, y).predict(batch.select(["b", "a"]))


@every_estimator
def test_bad_targets(kind):
    gap = np.arange(60) == 5
    for target, message in [
        (None, "requires y to be passed"),
        (1, "y should be a 1d array"),
        (np.zeros((60, 2, 2)), "y should be a 1d array"),
        ([[1, 2]] + [[1]] * 59, "y has rows of unequal length"),
        (pd.Series([[1]] * 60), "y must hold single values"),
        (sparse.csr_array(y[:, None]), "Sparse data was passed for y"),
        (y + 1j, "Complex data.*y"),
        ([*y[1:], None], "y contains NaN"),
        (["0", "1"] * 29 + ["1", np.nan], "y contains NaN"),
        (np.ma.masked_array(y, gap), "y contains NaN"),
        (pd.Series(y, dtype="Int64").mask(gap), "y contains NaN"),
        (pd.Series(y, dtype="boolean").mask(gap), "y contains NaN"),
        (pd.Series(y, dtype="string").mask(gap), "y contains NaN"),
        (pd.Series(y, dtype="category").mask(gap), "y contains NaN"),
        (pa.array(y, mask=gap), "y contains NaN"),
        (pl.Series(pa.array(y.astype(str), mask=gap)), "y contains NaN"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            fit(kind, X, target)


@every_classifier
def test_bad_labels(kind):
    with pytest.raises(ValueError, match="Unknown label type: continuous"):
        fit(kind, X, y + 0.5)
    with pytest.raises(ValueError, match="mixes labels"):
        fit(kind, X, np.array(["a", 1] * 30, object))
    with pytest.raises(ValueError, match=r"y_val contains previously unseen labels: \[2\]"):
        build(kind, **stopping_early(kind)).fit(X, y, X_val=X, y_val=y + 1)


@every_regressor
def test_bad_regression_targets(kind):
    for target, message in [
        (["a", "b"] * 30, "y must hold numbers"),
        (y.astype("m8[s]"), "y must hold numbers"),
        ([10**400] * 60, "y must hold numbers"),
        (y * 1e200, r"y contains .* beyond 1e\+100"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(kind, X, target)


@every_estimator
def test_bad_weights(kind):
    for weights, message in [
        (np.zeros(60), "sample_weight.*all are zero"),
        (np.ones((60, 2)), "sample_weight should be a 1d array"),
        ({0: 1, 1: 2}, "sample_weight should be a 1d array"),
        ("balanced", "sample_weight must hold numbers"),
        (-1, "Negative.*sample_weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(kind, X, y, weights)


@every_estimator
def test_targets_and_weights_from_any_library(kind):
    expected = scores(fit(kind, X, y, y + 1, stages=3), X)
    for make in [
        list,
        pl.Series,
        pa.array,
        lambda values: pa.chunked_array([values[:7], values[7:]]),
        lambda values: pd.Series(values, dtype="Int64"),
        lambda values: pd.Series(values, dtype="category"),
        lambda values: values.astype(">f4")[::-1].copy()[::-1],
        lambda values: values.astype(object),
    ]:
        assert_array_equal(scores(fit(kind, X, make(y), make(y + 1), stages=3), X), expected)


@every_estimator
def test_every_parameter_is_checked(kind):
    for field in dataclasses.fields(kind):
        for value in object(), np.nan, "nonsense":
            with pytest.raises(ValueError, match=f"{field.name}|nonsense"):
                kind(**{**stopping_early(kind), field.name: value}).fit(X, y)


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_bins": 1},
        {"max_bins": 65536},
        {"n_jobs": 0},
        {"categorical_features": [4]},
        {"categorical_features": [-1]},
        {"categorical_features": [0.5]},
        {"categorical_features": [True]},
        {"categorical_features": ["nobody"]},
        {"categorical_features": [[0], [1, 2]]},
        {"validation_fraction": 60, "early_stopping": True},
    ],
)
@pytest.mark.parametrize("table", [X, pd.DataFrame(X, columns=list("abcd"))])
def test_parameters_that_do_not_fit_the_table(parameters, table):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        Hist(**parameters).fit(table, y)


@every_estimator
def test_a_failed_fit_keeps_the_earlier_model(kind):
    model = fit(kind, X, y)
    expected = scores(model, X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X[:, :2], y * np.nan)
    assert_array_equal(scores(model, X), expected)


@every_estimator
def test_inputs_are_left_alone(kind):
    rng = np.random.default_rng(0)
    codes = rng.integers(300, size=2000)
    frame = pd.DataFrame(
        {
            "category": pd.Categorical(codes),
            "object": pd.Series(codes.astype(str), dtype=object),
            "nullable": pd.Series(codes, dtype="Int32").mask(codes < 9),
            "time": codes.astype("M8[s]"),
        }
    )
    array, masked = codes[:, None].astype(np.int32), np.ma.masked_less(codes[:, None], 9)
    target, weights = codes % 2 * 1.0, rng.random(2000) + 1
    inputs = frame, array, masked.data, masked.mask, target, weights
    before = copy.deepcopy(inputs)
    for table in frame, array, masked:
        fit(kind, table, target, weights, stages=3, categorical_features=[0]).predict(table)
    pd.testing.assert_frame_equal(frame, before[0])
    for now, then in zip(inputs[1:], before[1:], strict=True):
        assert_array_equal(now, then, strict=True)
