"""Random thresholds, path smoothing and a least number of rows in a bin."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastboost as fb
from fastboost import compat

Regressor = fb.HistGradientBoostingRegressor
STUMPS = {"max_depth": 1, "min_samples_leaf": 1, "random_state": 0, "n_jobs": 1}
FOREST = {**STUMPS, "forest": True, "random_thresholds": True, "max_iter": 400}


def smoothed_tree(X, g, w, rows, parent, depth, strength, l2):
    """The value of each of the rows, whose node has the value `parent`."""

    def value_and_score(side):
        G, H, n = w[side] @ g[side], w[side].sum() + l2, side.sum()
        value = (n * -G / H + strength * parent) / (n + strength)
        return value, -(2 * G * value + H * value**2)

    lefts = [rows & (x <= cut) for x in X.T for cut in np.unique(x[rows])[:-1]]
    pairs = [(left, rows & ~left) for left in lefts]
    scores = [sum(value_and_score(side)[1] for side in pair) for pair in pairs]
    if not depth or max(scores, default=-np.inf) <= value_and_score(rows)[1]:
        return parent * rows
    return sum(
        smoothed_tree(X, g, w, side, value_and_score(side)[0], depth - 1, strength, l2)
        for side in pairs[np.argmax(scores)]
    )


@pytest.mark.parametrize(("strength", "l2"), [(3, 0), (60, 5)])
def test_path_smoothing_follows_its_definition(strength, l2):
    X, y, w = reference.table("real", 150)
    model = Regressor(max_iter=3, learning_rate=0.5, l2_regularization=l2, **STUMPS)
    model.set_params(max_depth=3, path_smoothing=strength).fit(X, y, w)
    raw = np.full(len(y), np.average(y, weights=w))
    for predicted in model.staged_predict(X):
        root = w @ (y - raw) / (w.sum() + l2)
        raw += 0.5 * smoothed_tree(X, raw - y, w, np.ones(len(y), bool), root, 3, strength, l2)
        assert_allclose(predicted, raw, atol=1e-5)


def test_path_smoothing_is_lightgbms():
    """On rows where no column that LightGBM has given up on in a node is best in a child."""
    lightgbm = pytest.importorskip("lightgbm", "4.7")
    X, y, _ = reference.table("real", 600, seed=2)
    params = {"n_estimators": 5, "num_leaves": 9, "path_smooth": 40, "reg_alpha": 2, "verbose": -1}
    ours, theirs = (
        m.LGBMRegressor(**params, n_jobs=1).fit(X.round(), y) for m in (compat, lightgbm)
    )
    assert_allclose(ours.predict(X.round()), theirs.predict(X.round()), atol=1e-5)


def test_vector_leaves_take_random_thresholds_and_refuse_smoothing():
    X, y, _ = reference.table("real")
    model = Regressor(max_iter=20, random_thresholds=True, vector_leaves=True, random_state=0)
    twice = model.fit(X, np.c_[y, y]).predict(X)
    assert_allclose(twice[:, 1], model.fit(X, y).predict(X), atol=1e-5)
    with pytest.raises(ValueError, match="path smoothing"):
        model.set_params(path_smoothing=1).fit(X, np.c_[y, y])


def root_splits(model):
    nodes = pd.DataFrame(model.trees_to_table())
    return nodes[(nodes.node == 0) & (nodes.leaf < 0)]


def test_each_column_draws_a_threshold_evenly_and_the_better_one_wins():
    X = np.indices((5, 4)).reshape(2, -1).T.astype(float)
    y = X[:, 0] ** 1.2 + 1.7 * X[:, 1] ** 1.1
    gain, stats = reference.newton_gain(), np.c_[y, np.ones(len(y))]
    gains = [
        np.array([gain(stats[x <= cut].sum(0), stats[x > cut].sum(0)) for cut in np.unique(x)[:-1]])
        for x in X.T
    ]
    wins = gains[0][:, None] > gains[1]
    expected = np.r_[wins.sum(axis=1), (~wins).sum(axis=0)] / wins.size
    assert np.count_nonzero(expected) > 3
    splits = root_splits(Regressor(**FOREST).fit(X, y))
    cuts = 4 * (splits.column == "x[1]") + splits.threshold.astype(int)
    assert_allclose(np.bincount(cuts, minlength=7) / 400, expected, atol=0.06)
    assert_allclose(splits.gain, np.concatenate(gains)[cuts], rtol=1e-5)


@pytest.mark.parametrize("gap_target", [-9, 9])
def test_missing_values_take_the_better_side_of_a_random_threshold(gap_target):
    x = np.tile([np.nan, 0, 1, 2], 5)
    model = Regressor(**FOREST | {"max_iter": 40}).fit(x[:, None], np.nan_to_num(x, nan=gap_target))
    splits = root_splits(model)
    assert len(splits) == 40 and splits.threshold.nunique(dropna=False) == 3
    assert (splits.missing_left == splits.threshold.isna() | (gap_target < 0)).all()


def test_ordered_levels_are_cut_at_random():
    codes = np.arange(500) % 5
    X = pd.DataFrame({"x": np.array(list("abcde"))[codes]})
    model = Regressor(**FOREST | {"max_iter": 40}).fit(X, codes**2)
    parts = {np.bincount(tree.apply(X))[tree.apply(X)[0]] for tree in model.estimators_.flat}
    assert parts == {100, 200, 300, 400}


def merged_cuts(x, least):
    """The greatest value of each bin but the last."""
    cuts, rows = [], 0
    values, counts = np.unique(x[~np.isnan(x)], return_counts=True)
    for value, count in zip(values[:-1], counts, strict=False):
        if (rows := rows + count) >= least:
            cuts, rows = [*cuts, value], 0
    return cuts


@pytest.mark.parametrize("least", [1, 2, 3, 40, 10**30])
@pytest.mark.parametrize("form", ["dense", "sparse", "dense view", "sparse view", "wide"])
def test_small_bins_are_merged_from_the_lowest_up(least, form):
    rng = np.random.default_rng(0)
    x = rng.normal(size=900).round(2 if form == "wide" else 1) * 3
    x[rng.random(900) < (0.1 if form == "wide" else 0.75)] = 0
    x[:20] = np.nan
    X, rows = np.c_[np.zeros(900), x], np.flatnonzero(np.arange(900) % 4)
    y = np.nan_to_num(x, nan=99)
    given = sparse.csc_array(X) if "sparse" in form else X
    limits = {"max_depth": None, "max_leaf_nodes": None, "max_bins": 999 if form == "wide" else 255}
    model = Regressor(max_iter=1, learning_rate=1, min_samples_bin=least, **STUMPS | limits)
    if "view" in form:
        dataset = fb.Dataset(given, y)
        before = Regressor(max_iter=2).fit(dataset).predict(X)
        model.fit(dataset[rows], eval_set=[dataset])
        assert_array_equal(Regressor(max_iter=2).fit(dataset).predict(X), before)
    else:
        model.fit(given[rows], y[rows])
    bins = np.where(np.isnan(x), -1, np.searchsorted(merged_cuts(x[rows], least), x))[rows]
    expected = pd.Series(y[rows]).groupby(bins).transform("mean")
    assert_allclose(model.predict(X[rows]), expected, atol=1e-4)


def test_levels_are_not_merged_and_lightgbms_default_is_three_rows():
    X, y = pd.DataFrame({"x": list("ab") * 30}), np.arange(60) % 2
    assert Regressor(min_samples_bin=50).fit(X, y).score(X, y) > 0.99
    x = np.arange(9.0)[:, None]
    for params, n_bins in ({}, 3), ({"min_data_in_bin": 1}, 9):
        model = compat.LGBMRegressor(n_estimators=1, min_child_samples=1, **params).fit(x, x[:, 0])
        assert len(np.unique(model.predict(x))) == n_bins


@pytest.mark.parametrize("option", ["random_thresholds", "path_smoothing", "min_samples_bin"])
def test_threads_warm_starts_and_constraints(option):
    X, y, _ = reference.table(3, 30_000)
    X[::9, 1] = np.nan
    model = fb.HistGradientBoostingClassifier(
        max_iter=3, early_stopping=False, monotonic_cst=[1, 0, 0, -1], random_state=0, n_jobs=1
    )
    plain = model.fit(X, y).decision_function(X)
    model.set_params(**{option: True if option == "random_thresholds" else 500})
    expected = model.fit(X, y).decision_function(X)
    assert not np.allclose(expected, plain)
    model.set_params(n_jobs=3, max_iter=1).fit(X, y).set_params(warm_start=True, max_iter=3)
    assert_array_equal(model.fit(X, y).decision_function(X), expected)
    steps = [model.decision_function(np.c_[np.full(500, x), X[:500, 1:]]) for x in range(-3, 4)]
    assert all((high >= low).all() for low, high in pairwise(steps))
