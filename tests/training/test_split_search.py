"""split_search="auto" skips rows and columns only where that is harmless, and repeatably."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from searching import examples
from sklearn.metrics import log_loss
from test_reproducibility import fit_in_shards

import fastboost as fb
from fastboost import _kernels as kernels
from fastboost import compat
from fastboost._trees import screening
from fastboost._trees.learner import TreeLearner

N = 100_000
rng = np.random.default_rng(0)
WIDE = rng.standard_normal((N + 30_000, 36), np.float32)
SIGNAL = WIDE[:, 3] + np.sin(2 * WIDE[:, 5]) + WIDE[:, 1] * (WIDE[:, 2] > 0)
TARGET = SIGNAL + rng.normal(size=len(WIDE))
X, y, X_test, y_test = WIDE[:N], TARGET[:N], WIDE[N:], TARGET[N:]


def regressor(kind=fb.HistGradientBoostingRegressor, **params):
    defaults = {"max_iter": 20, "max_leaf_nodes": 8, "early_stopping": False, "n_jobs": 1}
    return kind(random_state=0, **defaults | params)


def classifier(**params):
    return regressor(fb.HistGradientBoostingClassifier, **params)


@dataclass
class Seen:
    stage: int
    sampled: bool
    screened: bool
    repacked: bool


class Searches(list):
    def count_of(self, name):
        return sum(getattr(search, name) for search in self)


@pytest.fixture
def searches(monkeypatch):
    seen, grow = Searches(), TreeLearner._grow

    def spy(self, search, rule, number, mask, seed):
        sampled = search.odds is not None and search.odds.any()
        screened = self.shortcuts.screen is not None and self.shortcuts.screen.columns is not None
        seen.append(Seen(number, sampled, screened, search.grower is not self.grower))
        return grow(self, search, rule, number, mask, seed)

    monkeypatch.setattr(TreeLearner, "_grow", spy)
    return seen


def forest_of(model):
    return model._model.trees.forest


@pytest.fixture(scope="module")
def plain():
    return regressor().fit(X, y).predict(X_test)


@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "two classes", "three classes"]
)
def test_it_skips_rows_and_columns_at_about_the_same_loss(loss, searches):
    def held_out(split_search):
        if "classes" not in loss:
            model = regressor(loss=loss, split_search=split_search).fit(X, y)
            return np.abs(model.predict(X_test) - y_test).mean()
        labels = np.digitize(TARGET, [0] if "two" in loss else [-1, 1])
        model = classifier(split_search=split_search).fit(X, labels[:N])
        return log_loss(labels[N:], model.predict_proba(X_test))

    exact = held_out("exact")
    assert searches.count_of("sampled") == searches.count_of("screened") == 0
    assert held_out("auto") == pytest.approx(exact, rel=0.01)  # the noise of one short fit
    assert searches.count_of("sampled") >= 10 and searches.count_of("screened") >= 3


@pytest.mark.parametrize("n", [49_999, 50_000])
def test_small_tables_are_searched_in_full(n, searches):
    auto, exact = (
        regressor(max_leaf_nodes=3, split_search=name).fit(X[:n], y[:n])
        for name in ("auto", "exact")
    )
    assert np.array_equal(auto.predict(X_test), exact.predict(X_test)) == (n < 50_000)
    assert auto.score(X_test, y_test) == pytest.approx(exact.score(X_test, y_test), abs=0.003)


def test_the_classic_estimators_search_in_full(searches):
    fb.GradientBoostingRegressor(n_estimators=6, n_jobs=1).fit(X, y)
    assert len(searches) == 6 and not any(seen.sampled or seen.screened for seen in searches)


@pytest.mark.parametrize("subsample", [1.0, 0.7])
def test_leaves_and_counts_come_from_all_rows(subsample, searches):
    model = regressor(max_iter=3, max_leaf_nodes=3, subsample=subsample).fit(X[:, :12], y)
    assert searches[-1].sampled
    mask = np.empty(N, bool)
    kernels.sample_rows(mask, subsample, kernels.derive_seed(model._history.seed, 4), 0, 1)
    *_, before, after = model.staged_predict(X[mask, :12])
    leaves = model.apply(X[mask, :12])[:, 2].astype(int)
    counts = np.bincount(leaves)
    assert_array_equal(forest_of(model)[2:].counts, counts)
    assert_allclose(
        after - before, 0.1 * (np.bincount(leaves, y[mask] - before) / counts)[leaves], 1e-5
    )


def test_threads_and_shards_give_the_same_bits(plain):
    assert_array_equal(regressor(n_jobs=3).fit(X, y).predict(X_test), plain)
    for model in fit_in_shards(regressor(), X, y, None, [7, 60_000]):
        assert_array_equal(model.predict(X_test), plain)


def test_it_needs_no_random_state_to_repeat_itself(plain):
    assert_array_equal(regressor().set_params(random_state=None).fit(X, y).predict(X_test), plain)


def test_sparse_input_gives_the_same_bits(searches):
    table = np.where(np.abs(X) > 1.1, X, 0)
    dense, listed = (regressor().fit(rows, y) for rows in (table, sparse.csc_array(table)))
    assert searches.count_of("screened") > 0
    assert_array_equal(dense.predict(X_test), listed.predict(X_test))


@pytest.mark.parametrize("params", [{}, {"max_features_per_tree": 0.9, "n_jobs": 2}])
def test_repacking_changes_only_the_speed(params, monkeypatch, searches):
    predictions = []
    for cost in -1e18, 1e18:
        monkeypatch.setattr(screening, "FIXED_COST", cost)
        searches.clear()
        predictions.append(regressor(**params).fit(X, y).predict(X_test))
        assert searches.count_of("repacked") == searches.count_of("screened") * (cost < 0)
    assert_array_equal(*predictions)


def test_a_warm_start_continues_the_same_fit(plain, tmp_path):
    model = regressor(max_iter=1, warm_start=True).fit(X, y)
    model = pickle.loads(pickle.dumps(model.set_params(max_iter=8).fit(X, y)))
    model.set_params(max_iter=13).fit(X, y).save(tmp_path / "model")
    model = fb.load(tmp_path / "model").set_params(max_iter=20)
    assert_array_equal(model.fit(X, y).predict(X_test), plain)


@pytest.mark.parametrize("unit", [2.0**-40, 2.0**40])
def test_units_of_targets_and_weights_do_not_matter(unit, searches):
    w = 1 + np.arange(N) % 3.0
    fits = (regressor(max_iter=6, max_leaf_nodes=3).fit(X[:, :8], u * y, w / u) for u in (1, unit))
    first, second = (model.predict(X_test[:, :8]) for model in fits)
    assert_allclose(second, unit * first)
    assert searches.count_of("sampled") > 0


@pytest.mark.parametrize(
    "name, limit, measure",
    [
        ("min_samples_leaf", 300, lambda forest: forest.counts),
        ("min_hessian", 2500, lambda forest: forest.covers),
        ("min_split_gain", 300, lambda forest: forest.splits["gain"]),
    ],
)
def test_limits_hold_on_all_rows(name, limit, measure, searches):
    model = regressor(max_iter=40, max_leaf_nodes=5, **{name: limit}).fit(X[:, :12], y)
    assert measure(forest_of(model)).min() >= limit
    assert searches.count_of("sampled") > 0


@pytest.mark.parametrize("rows, jump", [(25, 6), (300, 1.5)])
def test_a_rule_about_a_rare_tail_is_learned(rows, jump, searches):
    table = np.random.default_rng(1).standard_normal((400_000, 5), np.float32)
    tail = table[:, 0] >= np.sort(table[:, 0])[-rows]
    target = table[:, 1] + table[:, 2] + table[:, 4] + jump * tail
    learned = {}
    for name in "exact", "auto":
        model = regressor(max_iter=50, max_leaf_nodes=12, split_search=name).fit(
            table[:, :4], target
        )
        learned[name] = (model.predict(table[tail, :4]) - (target[tail] - jump)).mean()
    assert searches.count_of("sampled") > 15
    assert learned["auto"] > 0.9 * learned["exact"] > 0.3 * jump


def test_a_column_that_matters_late_is_found(searches):
    target = 20 * SIGNAL.round() + WIDE[:, 30] / 2
    table = np.column_stack([SIGNAL.round(), WIDE])[:N]
    models = (
        regressor(max_iter=60, max_leaf_nodes=4, split_search=name) for name in ("exact", "auto")
    )
    exact, auto = (model.fit(table, target[:N]).predict(table) - target[:N] for model in models)
    assert searches.count_of("screened") > 10
    assert auto.std() < 1.1 * exact.std()


@pytest.mark.parametrize("case", ["noise", "deep", "levels", "large leaves", "smoothing"])
def test_it_takes_all_rows_where_a_sample_would_mislead(case, searches):
    table, target = pd.DataFrame(X[:, :8]), rng.normal(size=N) if case == "noise" else y
    if case == "levels":
        table[0] = pd.Categorical(np.arange(N) % 4000)
        target = y + 2 * rng.normal(size=N)
    params = {
        "deep": {"max_leaf_nodes": 200},
        "large leaves": {"min_samples_leaf": 2000},
        "smoothing": {"path_smoothing": 5},
    }
    regressor(max_iter=6, **params.get(case, {})).fit(table, target)
    assert len(searches) == 6 and searches.count_of("sampled") == 0


def test_it_takes_all_rows_where_a_rare_class_needs_small_leaves(searches):
    is_rare = np.random.default_rng(0).random(N) < np.exp(1.5 * SIGNAL[:N] - 9)
    classifier(max_iter=40).fit(X[:, :8], is_rare)
    assert sum(seen.sampled for seen in searches[20:]) < 8


def test_it_searches_all_columns_where_each_tree_needs_new_ones(searches):
    regressor(learning_rate=1, max_leaf_nodes=4, max_iter=10).fit(X, (X > 0).sum(axis=1))
    assert searches.count_of("screened") == 0


def test_a_tree_that_gains_far_less_than_the_last_is_grown_on_all_rows(searches):
    target = (X[:, 0].round() > 0) + y / 10 + X[:, 20]
    table = X[:, :8].round()
    params = {"learning_rate": 1, "max_leaf_nodes": 2, "max_iter": 2}
    auto = regressor(**params).fit(table, target)
    assert [(seen.stage, seen.sampled) for seen in searches] == [(0, False), (1, True), (1, False)]
    exact = regressor(split_search="exact", **params).fit(table, target)
    assert_array_equal(auto.predict(table), exact.predict(table))


@pytest.mark.parametrize(
    "kind, params, skips",
    [
        ("LGBMRegressor", {"verbose": -1}, True),
        ("LGBMRegressor", {"verbose": -1, "split_search": "exact"}, False),
        ("XGBRegressor", {}, True),
        ("XGBRegressor", {"split_search": "exact"}, False),
        ("XGBRegressor", {"tree_method": "exact"}, False),
    ],
)
def test_compat(kind, params, skips, searches):
    getattr(compat, kind)(n_estimators=4, max_depth=2, n_jobs=1, **params).fit(X[:, :12], y)
    assert (searches.count_of("sampled") > 0) == skips


def test_bad_values_are_refused():
    with pytest.raises(ValueError, match="split_search"):
        regressor(split_search="quick").fit(X[:50], y[:50])
    with pytest.raises(ValueError, match="split_search"):
        compat.XGBRegressor(tree_method="exact", split_search="auto").fit(X[:50], y[:50])


@pytest.mark.parametrize("min_gain, min_cover", [(0, 0), (30, 0), (0, 25)])
def test_outlooks_against_their_definition(min_gain, min_cover):
    model = regressor(min_samples_leaf=10).fit(X[:2000, :6], y[:2000])
    forest, expected = forest_of(model), []
    for tree in (forest[k : k + 1] for k in range(len(forest))):
        gains, small_leaf = tree.splits["gain"], np.sort(tree.counts)[1]
        is_clear = gains.min() >= 2 * min_gain and tree.covers.min() >= 2 * min_cover
        expected.append(
            is_clear * np.array([np.median(gains) / 4, gains.sum() / 4, 20 / small_leaf])
        )
    outlooks, n_leaves, n_rows = kernels.outlooks_of(forest, 4, min_gain, min_cover, 10, 2)
    assert_allclose(outlooks, expected)
    assert (n_leaves, n_rows) == (8, 2000)
    assert outlooks.any() and outlooks.all() == (min_gain == min_cover == 0)


@examples(40)
@given(st.integers(0, 99), st.floats(1, 4), st.integers(0, 3000), st.sampled_from([2, 30]))
def test_the_odds_against_their_definition(seed, log_gain, n_levels, freedom):
    random, n, n_rows, gain = np.random.default_rng(seed), 500, 10**6, 10**log_gain
    stats = np.c_[random.standard_t(freedom, n), random.random(n) + 0.1].astype(np.float32)
    g, h = np.abs(stats.T, dtype=float)
    squared_value, outlier = 40 * gain / (h.mean() * n_rows), 3 * np.sqrt(np.mean(g**2))
    balance = np.sqrt(0.1 * (g.sum() / (2 * h.sum())) ** 2 + squared_value)
    sizes = np.where(g > outlier, np.inf, np.hypot(g, balance * h))
    explained = 40 * gain / (g.sum() ** 2 / h.sum() * n_rows / n)
    noise = gain / (max(2600 * explained**0.5 * (1 + 3 * explained), 50) + 2 * n_levels)

    def excess(bar):
        return (g**2 + squared_value * h**2) @ np.maximum(bar / sizes - 1, 0) / h.sum() - noise

    least = max(0.02, 0.3 * min(explained / 0.03, 1))
    bar = min(optimize.brentq(excess, 0, 1e9), sizes[g <= outlier].sum() / (least * n))
    arguments = stats[None], n_rows, np.array([[gain, 40 * gain, 0.3]]), n_levels, 0.02
    odds, share = kernels.harmless_odds(*arguments, 1.0)
    assert share == pytest.approx(np.minimum(sizes / bar, 1).mean(), rel=0.05)
    assert_allclose(odds[0], [1 / bar, balance / bar, outlier], 0.15)
    odds, all_rows = kernels.harmless_odds(*arguments, 0.99 * share)
    assert not odds.any() and all_rows == 1
