"""SHAP values against their definition."""

import math
import os
import subprocess
import sys
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import polars as pl
import pytest
from explained_tables import frame, goes_left, numbers
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression

from fastboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    LogitBoostClassifier,
    _kernels,
)
from fastboost._data.table import Table
from fastboost._model.shap import _quadrature


def score(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


def leaf_games(model, X):
    """For each leaf: its outputs and values, and for each column on its path, the share of training
    rows that its splits keep and whether each row obeys them."""
    forest, columns, left = (
        model._model.trees.forest,
        model._model.trees.schema.columns,
        goes_left(model, X),
    )
    for tree in range(len(forest)):
        first, leaves = forest.split_offsets[tree], forest.leaves_of(tree)
        splits = forest.splits[forest.splits_of(tree)]
        counts = {~leaf: count for leaf, count in enumerate(forest.counts[leaves])}
        for node in reversed(range(len(splits))):
            counts[node] = sum(counts[child] for child in splits["children"][node])
        pending = [(0 if len(splits) else ~0, {})]
        while pending:
            node, path = pending.pop()
            if node < 0:
                yield forest.value_outputs[leaves][~node], forest.value_rows[leaves][~node], path
                continue
            column = columns[splits["feature"][node]]
            share, obeys = path.get(column, (1, True))
            for child, side in zip(splits["children"][node], (True, False), strict=True):
                step = share * counts[child] / counts[node], obeys & (left[first + node] == side)
                pending.append((child, {**path, column: step}))


def worth_by_paths(model, X):
    """For each coalition, the rows' scores when other columns follow the training rows."""
    games, (n_rows, n) = list(leaf_games(model, X)), X.shape
    worth = {}
    for known in product((False, True), repeat=n):
        raw = model._model.trees.start(n_rows)
        for outputs, values, path in games:
            raw[outputs] += values[:, None] * math.prod(step[known[j]] for j, step in path.items())
        worth[known] = model._model.link.decision(raw).T
    return worth


def worth_by_mixtures(model, X, background):
    """For each coalition, the rows' mean scores when other columns are a background row's."""
    if sparse.issparse(X):
        X, background = X.toarray(), background.toarray()
    own, other = np.indices((len(X), len(background))).reshape(2, -1)
    worth = {}
    for known in product((False, True), repeat=X.shape[1]):
        if isinstance(X, np.ndarray):
            mixed = np.where(known, X[own], background[other])
        else:
            mixed = background.iloc[other].reset_index(drop=True)
            mixed[X.columns[list(known)]] = X.iloc[own, list(known)].reset_index(drop=True)
        worth[known] = score(model, mixed).reshape(len(X), len(background), -1).mean(axis=1)
    return worth


def shapley_index(worth, players):
    """Of one player, or of the interaction of two."""
    total, n = 0, len(next(iter(worth))) - len(players)
    for known, scores in worth.items():
        inside = sum(known[j] for j in players)
        sign = (-1) ** (len(players) - inside)
        total = total + sign * scores / ((n + 1) * math.comb(n, sum(known) - inside))
    return total


def shapley_values(worth):
    return np.stack([shapley_index(worth, [j]) for j in range(len(next(iter(worth))))], axis=1)


def assert_close(found, expected):
    assert_allclose(found, np.reshape(expected, np.shape(found)), rtol=0, atol=1e-12)


def assert_shapley(model, X):
    """The values, their interactions, and the values against a background."""
    worth, n, outputs = worth_by_paths(model, X), X.shape[1], score(model, X).shape[1:]
    values, found = shapley_values(worth), model.shap_values(X)
    assert np.abs(values).max() > 0.01
    assert found.shape == (*X.shape, *outputs)
    assert_close(found, values)
    assert_close(model.expected_value_, worth[(False,) * n][0])
    assert_close(found.sum(axis=1) + model.expected_value_, score(model, X))

    interactions = model.shap_interaction_values(X)
    assert interactions.shape == (*X.shape, n, *outputs)
    assert_array_equal(interactions, interactions.swapaxes(1, 2))
    assert_close(interactions.sum(axis=2), values)
    for i, j in combinations(range(n), 2):
        assert_close(interactions[:, i, j], shapley_index(worth, [i, j]) / 2)

    background = X[-12:]
    found, worth = model.shap_values(X, background), worth_by_mixtures(model, X, background)
    assert found.shape == (*X.shape, *outputs)
    assert_close(found, shapley_values(worth))
    assert_close(model._model.expected_value(background), worth[(False,) * n][0])


CASES = [
    (HistGradientBoostingRegressor(max_iter=4, max_leaf_nodes=40, min_samples_leaf=2), 0),
    (HistGradientBoostingClassifier(max_iter=4), 2),
    (HistGradientBoostingClassifier(max_iter=3), 3),
    (GradientBoostingRegressor(n_estimators=4, subsample=0.5), 0),
    (GradientBoostingRegressor(n_estimators=3, max_depth=8, ccp_alpha=0.01, init="zero"), 0),
    (GradientBoostingClassifier(n_estimators=4, loss="exponential"), 2),
    (GradientBoostingClassifier(n_estimators=3), 4),
    (AdaBoostClassifier(n_estimators=8), 2),
    (AdaBoostClassifier(n_estimators=5, max_depth=4), 4),
    (AdaBoostClassifier(n_estimators=2, max_leaf_nodes=120), 70),
    (AdaBoostClassifier(n_estimators=4, max_depth=3, algorithm="real"), 2),
    (AdaBoostClassifier(n_estimators=3, max_depth=3, algorithm="gentle", weight_trimming=0.2), 3),
    (AdaBoostClassifier(n_estimators=3, max_depth=3, algorithm="SAMME.R"), 2),
    (AdaBoostClassifier(n_estimators=3, max_depth=3, algorithm="SAMME.R", learning_rate=0.5), 4),
    (LogitBoostClassifier(n_estimators=4, max_depth=3), 2),
    (LogitBoostClassifier(n_estimators=3, max_depth=3), 3),
]


@pytest.mark.parametrize(("model", "n_classes"), CASES)
def test_values_are_shapley_values(model, n_classes):
    X, y = numbers(n_classes=n_classes)
    assert_shapley(model.set_params(random_state=0).fit(X, y), X[:70])


def test_several_targets():
    X, y = numbers()
    model = HistGradientBoostingRegressor(max_iter=3).fit(X, np.column_stack([y, y**2]))
    assert_shapley(model, X[:10])


def test_more_than_256_bins():
    X, y = numbers(3000, 3)
    model = HistGradientBoostingRegressor(
        max_iter=2, max_bins=2000, max_leaf_nodes=700, min_samples_leaf=2
    ).fit(X, y)
    assert model._model.trees.prepare(Table(X), 1).columns["code_size"].max() == 2
    assert_shapley(model, X[:70])


def test_the_features_of_a_categorical_column_are_one_player():
    X, y = frame()
    model = HistGradientBoostingRegressor(max_iter=6, learning_rate=0.5).fit(X, y)
    features, columns = (
        model._model.trees.forest.splits["feature"],
        model._model.trees.schema.columns,
    )
    assert len(set(features[columns[features] == 0])) == 3
    rows = X[:70].copy()
    rows.loc[:3, "city"] = ["unseen", None, "c0", "c1"]
    assert_shapley(model, rows)


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, pl.DataFrame])
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_containers_agree(container):
    X, y = numbers()
    X[np.random.default_rng(1).random(X.shape) < 0.6] = 0
    model = HistGradientBoostingRegressor(max_iter=5).fit(sparse.csr_array(X), y)
    assert_array_equal(model.shap_values(container(X)), model.shap_values(X))
    assert_shapley(model, sparse.csr_array(X[:70]))


def test_a_long_path_of_distinct_columns():
    """Too many players for brute force, so each leaf's game is solved by the coalitions' sizes."""
    n = 40
    X = np.vstack([np.eye(n), np.zeros((1, n))])
    model = GradientBoostingRegressor(n_estimators=1, max_depth=None, learning_rate=1)
    model.fit(X, np.append(np.arange(1, n + 1), -3) * 1.0)
    assert model.estimators_[0, 0].get_depth() > 4 * _kernels.POINTS_PER_WALK
    rows = np.vstack([X[[3, n]], np.random.default_rng(0).random(n) < 0.1])
    expected = np.zeros(rows.shape)
    for _, value, path in leaf_games(model, rows):
        weights = [1 / (len(path) * math.comb(len(path) - 1, size)) for size in range(len(path))]
        for j, (share, obeys) in path.items():
            by_size = np.zeros((len(path), len(rows)))
            by_size[0] = 1
            for other in path.keys() - {j}:
                by_size = by_size * path[other][0] + np.roll(by_size, 1, axis=0) * path[other][1]
            expected[:, j] += value * (obeys - share) * (weights @ by_size)
    assert_allclose(model.shap_values(rows), expected, rtol=0, atol=1e-11)
    assert_allclose(model.shap_interaction_values(rows).sum(axis=2), expected, rtol=0, atol=1e-11)
    # One pair's interaction, leaf by leaf, with more points than any of them needs.
    games = [game for game in leaf_games(model, rows) if {0, 1} <= game[2].keys()]
    points, weights = _quadrature(n)
    pair = 0
    for _, value, path in games:
        chances = [z + points[:, None] * (o - z) for j, (z, o) in path.items() if j > 1]
        slopes = [path[j][1] - path[j][0] for j in (0, 1)]
        pair += value * math.prod(slopes) * (weights @ math.prod(chances))
    assert np.abs(pair).max() > 1e-6
    assert_allclose(model.shap_interaction_values(rows)[:, 0, 1], pair / 2, rtol=0, atol=1e-11)


def test_a_very_deep_tree_adds_up():
    X = sparse.eye_array(1200, format="csr")
    model = GradientBoostingRegressor(n_estimators=1, max_depth=None).fit(X, np.arange(1200.0))
    assert model.estimators_[0, 0].get_depth() > 1000
    rows = X[::100]
    total = model.shap_values(rows).sum(axis=1) + model.expected_value_
    assert_allclose(total, model.predict(rows), rtol=1e-10)
    total = model.shap_values(rows, X[1:9]).sum(axis=1) + model.predict(X[1:9]).mean()
    assert_allclose(total, model.predict(rows), rtol=1e-10)


def test_a_large_background_gives_the_mean_over_its_parts():
    X, y = numbers(1100)  # more than one batch of rows
    model = HistGradientBoostingRegressor(max_iter=3, n_jobs=1).fit(X, y)
    parts = [model.shap_values(X, X[start : start + 10]) for start in range(0, 200, 10)]
    assert_close(model.shap_values(X, X[:200]), np.mean(parts, axis=0))
    assert_close(parts[0][-3:], shapley_values(worth_by_mixtures(model, X[-3:], X[:10])))


def test_an_offset_column_is_a_player():
    X, y = numbers()
    X[:, 1] = np.nan_to_num(X[:, 1])
    model = HistGradientBoostingRegressor(max_iter=3, offset_column=1).fit(X, np.c_[y, -y])
    assert_close(
        model.shap_values(X[:9], X[9:20]), shapley_values(worth_by_mixtures(model, X[:9], X[9:20]))
    )
    interactions = model.shap_interaction_values(X)
    assert_close(interactions.sum(axis=2), model.shap_values(X))
    assert_array_equal(interactions[:, 1, 1, 0], X[:, 1])


@pytest.mark.parametrize("order", [1, 2, 7, 40, 300])
def test_quadrature_integrates_polynomials(order):
    points, weights = _quadrature(order)
    powers = np.arange(2 * order)
    with np.errstate(under="ignore"):
        assert_allclose(points ** powers[:, None] @ weights, 1 / (powers + 1), rtol=1e-10)


def test_leaves_without_training_rows():
    X, y = numbers()
    model = HistGradientBoostingRegressor(max_iter=3).fit(X, y)
    model._model.trees.forest.counts[::2] = 0
    model._model = replace(model._model)
    total = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert_allclose(total, model.predict(X), atol=1e-12)


def test_unused_columns_and_trees_without_splits_get_zeros():
    X, y = numbers(n_classes=3)
    X[:, 1] = 7
    model = AdaBoostClassifier(n_estimators=5, max_depth=2).fit(X, y)
    assert not model.shap_values(X)[:, 1].any()
    model = HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=400).fit(X, y)
    assert_array_equal(model.shap_values(X), np.zeros(X.shape))
    assert not model.shap_values(X, X[:3]).any() and not model.shap_interaction_values(X).any()
    assert model.expected_value_ == pytest.approx(y.mean())
    model.set_params(warm_start=True, max_iter=4, min_samples_leaf=20).fit(X, y)
    assert_shapley(model, X[:5])


def test_expected_value_is_the_mean_training_score_before_the_link():
    X, y = numbers()
    model = HistGradientBoostingRegressor(loss="poisson", max_iter=5).fit(X, np.exp(y))
    raw = np.log(model.predict(X))
    assert isinstance(model.expected_value_, float)
    assert model.expected_value_ == pytest.approx(raw.mean())
    assert_allclose(model.shap_values(X).sum(axis=1) + model.expected_value_, raw, atol=1e-12)


@pytest.mark.parametrize(
    "explain",
    [
        lambda model, X: model.shap_values(X),
        lambda model, X: model.shap_values(X, numbers(70)[0]),
        lambda model, X: model.shap_interaction_values(X),
    ],
    ids=["paths", "background", "interactions"],
)
def test_bits_do_not_depend_on_threads_or_batches(explain, monkeypatch):
    monkeypatch.setattr("fastboost._model.model.thread_count", lambda n_jobs, work: n_jobs)
    X, y = numbers(n_classes=3)
    model = HistGradientBoostingClassifier(max_iter=5, n_jobs=1).fit(X, y)
    values = explain(model, X)
    assert_array_equal(explain(model.set_params(n_jobs=3), X), values)
    assert_array_equal(explain(model, X[77:78]), values[77:78])


@pytest.mark.skipif(len(_kernels.LEVELS) < 2, reason="needs several CPU levels")
def test_bits_do_not_depend_on_the_cpu_level(tmp_path):
    X, y = numbers()
    np.savez(tmp_path / "data.npz", X=X, y=y)
    script = (
        "import numpy as np, fastboost; X, y = np.load('data.npz').values();"
        "m = fastboost.HistGradientBoostingRegressor().fit(X, y);"
        "np.savez('values', m.shap_values(X), m.shap_values(X, X), m.shap_interaction_values(X))"
    )
    other = next(level for level in _kernels.LEVELS if level != _kernels.LEVEL)
    environment = {**os.environ, "FASTBOOST_CPU": other}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    model = HistGradientBoostingRegressor().fit(X, y)
    own = model.shap_values(X), model.shap_values(X, X), model.shap_interaction_values(X)
    for found, expected in zip(np.load(tmp_path / "values.npz").values(), own, strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (GradientBoostingRegressor(init=DummyRegressor(strategy="constant", constant=5)), 0),
        (GradientBoostingClassifier(init=DummyClassifier()), 3),
    ],
)
def test_a_constant_init_joins_the_expected_value(model, n_classes):
    X, y = numbers(n_classes=n_classes)
    model.set_params(n_estimators=3).fit(X, y)
    total = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert_allclose(total, score(model, X), atol=1e-12)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (AdaBoostRegressor(), "weighted median"),
        (AdaBoostClassifier(LogisticRegression()), "not fastboost's trees"),
        (GradientBoostingRegressor(init=LinearRegression()), "init=LinearRegression"),
        (GradientBoostingClassifier(init=DummyClassifier(strategy="stratified")), "init=Dummy"),
    ],
)
def test_other_models_are_refused(model, reason):
    X, y = numbers(n_classes=2)
    X = np.nan_to_num(X)
    model.set_params(n_estimators=2).fit(X, y)
    for method in model.shap_values, model.shap_interaction_values:
        with pytest.raises(ValueError, match=reason):
            method(X)
    with pytest.raises(ValueError, match=reason):
        model.partial_dependence(X, 0)
    with pytest.raises(AttributeError, match=reason):
        _ = model.expected_value_


def test_bad_input():
    X, y = numbers()
    model = HistGradientBoostingRegressor(max_iter=2)
    with pytest.raises(NotFittedError):
        model.shap_values(X)
    assert not hasattr(model, "expected_value_")
    model.fit(X, y)
    with pytest.raises(ValueError, match="X has 4 features"):
        model.shap_values(X[:, :4])
    with pytest.raises(ValueError, match="0 sample"):
        model.shap_values(X[:0])
    with pytest.raises(ValueError, match=r"(?s)0 sample.*the background"):
        model.shap_values(X, X[:0])
    with pytest.raises(ValueError, match="background has no rows"):
        model._model.shap_values(X, background=X[:0])
    with pytest.raises(ValueError, match="max_levels"):
        model.trees_to_table(max_levels=0)
