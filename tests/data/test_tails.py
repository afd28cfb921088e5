"""A rule about a few dozen rows at a column's end, or alone in a gap, is learned."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from every_estimator import build, every_estimator
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import f1_score

import fastboost as fb
from fastboost._data.edges import SAMPLE_ROWS
from fastboost.compat.lightgbm import LGBMRegressor
from fastboost.compat.xgboost import XGBRegressor

every_size = pytest.mark.parametrize("n", [5000, SAMPLE_ROWS, SAMPLE_ROWS + 1, 1_000_000])

# From skewed positive values x and uniform ones u. Rules are about the values that are not codes.
COLUMNS = {
    "skewed": lambda x, u: x,
    "sorted": lambda x, u: np.sort(x),
    "whole numbers": lambda x, u: (1e6 * u).astype(np.int64),
    "large integers": lambda x, u: 2**60 + (1e12 * u).astype(np.int64),
    "times": lambda x, u: (1e9 * u).astype("M8[s]"),
    "mostly zero": lambda x, u: np.where(u < 0.9, 0, x),
    "common code": lambda x, u: np.where(u < 0.02, -99_999, x),
    "infinities and NaN": lambda x, u: np.select([u < 0.01, u < 0.02, u < 0.5], NOT_FINITE, x),
}
NOT_FINITE = [np.inf, -np.inf, np.nan]


def draw(n):
    rng = np.random.default_rng(0)
    return rng.lognormal(4, 2, n), rng.random(n)


def learned(X, rule):
    """The F1 score of one small tree, which shows how well the bins can follow the rule."""
    tree = fb.GradientBoostingRegressor(n_estimators=1, learning_rate=1, max_depth=4)
    return f1_score(rule, tree.fit(X, rule).predict(X) > 0.5)


@every_estimator
@pytest.mark.parametrize("sign", [1, -1])
def test_every_estimator_learns_a_rule_about_one_row_in_a_thousand(kind, sign):
    x, u = draw(60_000)
    X, rule = np.c_[sign * x, u], x > np.quantile(x, 0.999)
    model = build(kind).fit(X[:30_000], rule[:30_000])
    assert f1_score(rule[30_000:], model.predict(X[30_000:]) > 0.5) > 0.85


@pytest.mark.parametrize("kind", [LGBMRegressor, XGBRegressor])
def test_compat_learns_a_rare_code(kind):
    x, u = draw(250_000)
    rule = np.arange(len(x)) < 30
    X = np.c_[np.where(rule, -99_999, x), u]
    assert_array_equal(kind(n_estimators=20).fit(X, 1.0 * rule).predict(X) > 0.5, rule)


@pytest.mark.parametrize("n", [6000, SAMPLE_ROWS, SAMPLE_ROWS + 1, 120_000, 1_000_000])
def test_no_handful_of_rows_decides_for_the_times_beyond_them(n):
    codes = fb.Dataset(np.arange(float(n))[:, None])._table.codes[0, :n]
    assert (codes == codes[0]).sum() == (codes == codes[-1]).sum() == 20


@every_size
@pytest.mark.parametrize("name", COLUMNS)
def test_both_tails_are_cut_finely(name, n):
    x = COLUMNS[name](*draw(n))
    codes = fb.Dataset(pd.DataFrame({"x": x}))._table.codes[0, :n]
    ordinary = np.flatnonzero((x > 0) & (x < np.inf) if x.dtype == float else np.ones(n))
    ascending = np.sort(codes[ordinary])
    for inwards in ascending, ascending[::-1]:
        cuts = np.flatnonzero(np.diff(inwards)) + 1
        for rows in np.geomspace(24, max(n // 200, 50), 40):
            assert np.abs(cuts - rows).min() < 0.25 * rows


@every_size
@pytest.mark.parametrize(
    "column, code",
    [
        (lambda x, u: x, -1),
        (lambda x, u: u, 999),
        (lambda x, u: np.where(u < 0.9, 0, x), -1),
        (lambda x, u: np.where(u < 0.1, -99_999, x), -1),
        (lambda x, u: np.where(u < 0.1, -2, np.floor(2000 * u) - 200), -1),
        (lambda x, u: np.where(x < 50, u, u + 2000), 999),
        (lambda x, u: np.where(x < 5, np.inf, u), 999),
    ],
    ids=[
        "below",
        "above",
        "below zeros",
        "by a code",
        "one from a code",
        "in a gap",
        "by infinity",
    ],
)
def test_a_rare_code_is_set_apart_exactly(column, code, n):
    x = column(*draw(n))
    x[1000:1030] = code
    assert learned(x[:, None], x == code) == 1


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_thirty_rows_among_five_million(layout):
    x, u = draw(5_000_000)
    x = np.where(u < 0.8, 0, x)
    assert learned(layout(x[:, None]), x >= np.partition(x, -30)[-30]) > 0.9


def test_rare_zeros_in_a_sparse_column():
    x, _ = draw(1_000_000)
    x[:5] = 0
    assert learned(sparse.csc_array(x[:, None] + 50 * (x[:, None] > 0)), x == 0) == 1


@pytest.mark.parametrize("early_stopping", [False, True])
def test_every_source_gives_the_same_model(early_stopping):
    x, u = draw(150_000)
    X = np.c_[np.sort(x), np.where(u < 0.8, 0, x), np.where(x < 50, u, u + 2000)]
    X[70_000:70_030, 2] = 999
    y = np.log1p(X).sum(axis=1) + 50 * (X[:, 2] == 999)
    weights = 1.0 * (np.arange(len(y)) % 5 > 0)
    batches = [(X[a:b], y[a:b], weights[a:b]) for a, b in pairwise([0, 7, 7, 70_010, len(y)])]
    model = build(fb.HistGradientBoostingRegressor, 20, early_stopping=early_stopping)
    expected = model.fit(X[weights > 0], y[weights > 0]).predict(X)
    for rows in X, sparse.csr_array(X):
        assert_array_equal(model.fit(rows, y, weights).predict(X), expected)
        assert_array_equal(model.fit(fb.Dataset(rows, y, weights)).predict(X), expected)
    assert_array_equal(model.fit(fb.Dataset.from_batches(batches)).predict(X), expected)
