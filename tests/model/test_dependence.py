"""Partial dependence against its definition: overwrite the columns, predict, and take the mean."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.dummy import DummyRegressor
from sklearn.inspection import partial_dependence

import fastboost as fb

N = 1500
rng = np.random.default_rng(0)
x, city, colour = rng.normal(size=N), rng.integers(300, size=N), rng.integers(-1, 4, N)
day, price = rng.integers(400, size=N), rng.integers(1000, 9000, N)
FRAME = pd.DataFrame(
    {
        "x": np.where(rng.random(N) < 0.1, np.nan, x),
        "city": [f"town {chr(97 + n % 26)}{chr(97 + n // 26)}" for n in city],
        "colour": pd.Categorical.from_codes(colour, ["red", "green", "blue", "grey"]),
        "day": np.datetime64("2020-01-01", "s") + day.astype("m8[D]"),
        "wait": (60 * day[::-1]).astype("m8[s]"),
        "price": [f"${p:,}" if p > 1500 else "sold out" for p in price],
        "id": pd.array([None if d < 30 else 2**60 + int(d) for d in rng.permutation(day)], "Int64"),
        "flag": x + rng.normal(size=N) > 0,
    }
)
Y = x * (colour % 2 + 1) + 2 * rng.normal(size=300)[city] + (day - day[::-1]) / 100 + price / 2000
Y += 3 * (FRAME["id"].fillna(0).to_numpy() > 2**60 + 200) + 2 * FRAME["flag"].to_numpy()
MODEL = fb.HistGradientBoostingRegressor(max_iter=12, learning_rate=0.5).fit(FRAME, Y)
ROWS = FRAME[:130]
MATRIX = rng.normal(size=(200, 3))
TARGET = MATRIX[:, 0] * MATRIX[:, 1] + MATRIX[:, 2]


def by_definition(predict, X, grids):
    means = []
    for point in product(*grids.values()):
        changed = X.copy()
        for column, value in zip(grids, point, strict=True):
            changed[column if isinstance(X, pd.DataFrame) else np.s_[:, column]] = value
        means.append(predict(changed).mean(axis=0))
    return np.reshape(means, (*map(len, grids.values()), *np.shape(means)[1:]))


@pytest.mark.parametrize("column", list(FRAME))
def test_any_type_of_column(column):
    values, scores = MODEL.partial_dependence(ROWS, column, max_points=5)
    assert 2 <= len(values) <= 6 and np.ptp(scores) > 0.1
    assert_allclose(scores, by_definition(MODEL.predict, ROWS, {column: values}), atol=1e-12)
    for given in values, list(values):
        assert_array_equal(MODEL.partial_dependence(ROWS, column, grid={column: given})[1], scores)


@pytest.mark.parametrize("columns", [["colour", "x"], ["day", "city"]])
def test_two_columns(columns):
    values, scores = MODEL.partial_dependence(ROWS, columns, max_points=3)
    expected = by_definition(MODEL.predict, ROWS, dict(zip(columns, values, strict=True)))
    assert_allclose(scores, expected, atol=1e-12)


def test_the_default_grid():
    values, _ = MODEL.partial_dependence(FRAME, "x", max_points=4)
    quantiles = np.nanquantile(FRAME["x"], [1 / 8, 3 / 8, 5 / 8, 7 / 8], method="inverted_cdf")
    assert_array_equal(values, [*quantiles, np.nan])
    values, _ = MODEL.partial_dependence(FRAME, "colour")
    assert values.tolist() == ["blue", "green", "grey", "red", None]
    values, _ = MODEL.partial_dependence(FRAME, "city", max_points=1)
    assert values.tolist() == [FRAME["city"].mode()[0]]
    values, _ = MODEL.partial_dependence(FRAME, "price", max_points=3)
    assert values.tolist() == [*sorted(values[:3]), "sold out"]
    for max_points, n_values in (400, len(set(day))), (len(set(day)), len(set(day))), (9, 9):
        assert len(MODEL.partial_dependence(FRAME, 3, max_points=max_points)[0]) == n_values


def test_a_given_grid_may_hold_what_the_rows_do_not():
    grid = {"colour": ["purple", None, "red"], "day": ["2019-01-01", "2020-08-01T12:00"]}
    _, scores = MODEL.partial_dependence(ROWS, ["colour", 3], grid=grid)
    assert_allclose(scores, by_definition(MODEL.predict, ROWS, grid), atol=1e-12)


@pytest.mark.parametrize("container", [pl.from_pandas, pa.table])
def test_frames_agree(container):
    for column in FRAME:
        expected = MODEL.partial_dependence(ROWS, column)[1]
        assert_array_equal(MODEL.partial_dependence(container(ROWS), column)[1], expected)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (fb.AdaBoostClassifier(n_estimators=6, max_depth=3), TARGET.argsort().argsort() // 70),
        (fb.LogitBoostClassifier(n_estimators=3, max_depth=3), TARGET.argsort().argsort() // 70),
        (fb.GradientBoostingRegressor(n_estimators=3, init=DummyRegressor()), TARGET + 5),
        (fb.HistGradientBoostingRegressor(max_iter=3, offset_column=2), np.c_[TARGET, -TARGET]),
        (fb.HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=200), TARGET),
    ],
)
@pytest.mark.parametrize("columns", [[0], [2, 1]])
def test_every_sum_of_trees(model, y, columns):
    values, scores = model.fit(MATRIX, y).partial_dependence(MATRIX, columns, max_points=3)
    predict = getattr(model, "decision_function", model.predict)
    expected = by_definition(predict, MATRIX, dict(zip(columns, values, strict=True)))
    assert_allclose(scores, expected, atol=1e-12)


def test_it_is_scikit_learns_brute_force_in_any_container_and_on_any_threads(monkeypatch):
    monkeypatch.setattr("fastboost._model.model.thread_count", lambda n_jobs, work: n_jobs)
    X = np.where(MATRIX > -0.3, MATRIX, 0)
    model = fb.HistGradientBoostingRegressor(max_iter=30, n_jobs=1).fit(X, TARGET)
    theirs = partial_dependence(model, X, [1], grid_resolution=5)
    grid = {1: theirs["grid_values"][0]}
    scores = model.partial_dependence(X, 1, grid=grid)[1]
    assert_allclose(scores, theirs["average"][0], atol=1e-12)
    model.set_params(n_jobs=3)
    for rows in X, sparse.csr_array(X), fb.Dataset(X):
        assert_array_equal(model.partial_dependence(rows, 1, grid=grid)[1], scores)
    assert_array_equal(*(model.partial_dependence(x, 0)[1] for x in (X, sparse.csr_array(X))))
    with pytest.raises(ValueError, match="Dataset keeps only"):
        model.partial_dependence(fb.Dataset(X), 1)


def test_a_model_of_one_column():
    model = fb.HistGradientBoostingRegressor(max_iter=3).fit(MATRIX[:, 2:], TARGET)
    values, scores = model.partial_dependence(MATRIX[:, 2:], 0)
    assert_allclose(scores, model.predict(values[:, None]), atol=1e-12)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ("size", {}, "columns='size' is not a column"),
        ([], {}, "one column, or two"),
        (["x", 0], {}, "two different"),
        ([0, 1, 2], {}, "one column, or two"),
        ("x", {"grid": [1, 2]}, "grid must be a dict"),
        ("x", {"grid": {"day": [1]}}, "not one of the columns"),
        ("x", {"grid": {"x": []}}, "one or more values"),
        ("x", {"grid": {"x": ["high"]}}, "'x' held numbers"),
        ("x", {"max_points": 0}, "max_points"),
    ],
)
def test_bad_input(columns, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        MODEL.partial_dependence(ROWS, columns, **options)
