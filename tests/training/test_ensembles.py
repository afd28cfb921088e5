"""DART, parallel trees and random forests."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
import reference
from model_kinds import Squared, table, targets
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_squared_error

import fastboost as fb
from fastboost import _kernels as kernels
from fastboost._training.dropout import Dropout
from fastboost._training.rules.ensembles import ParallelRule

Regressor, Classifier = fb.HistGradientBoostingRegressor, fb.HistGradientBoostingClassifier
SMALL = {"max_depth": 2, "min_samples_leaf": 10, "random_state": 0, "n_jobs": 1}
MODES = {
    "dart": {"drop_rate": 0.4, "skip_drop": 0.2, "learning_rate": 0.5},
    "parallel": {"parallel_trees": 3, "subsample": 0.6},
    "forest": {"forest": True, "subsample": 0.6},
    "parallel dart": {
        "drop_rate": 0.4,
        "learning_rate": 0.5,
        "parallel_trees": 2,
        "subsample": 0.6,
    },
}
each_mode = pytest.mark.parametrize("mode", MODES)
FRAME, _signal = table()
Y = targets(_signal)


def newton_trees(X, g, h, w, mask):
    """Each output's tree's value for each row."""
    columns = []
    for stats in np.stack([w * g.T, w * h.T], axis=-1):
        leaves = reference.grow(X, stats, reference.newton_gain(), 2, 10, mask)
        sums = reference.per_leaf(leaves, lambda rows, stats=stats: stats[rows].sum(axis=0), mask)
        columns.append(-sums[:, 0] / sums[:, 1])
    return np.transpose(columns)


def row_sample(model, number, n_rows):
    mask = np.ones(n_rows, bool)
    seed = kernels.derive_seed(model._history.seed, 2 * number)
    kernels.sample_rows(mask, model.subsample, seed, 0, 1)
    return mask


def raw_stages(model, X):
    staged = getattr(model, "staged_decision_function", model.staged_predict)
    return [raw.reshape(len(X), -1) for raw in staged(X)]


def problem(task):
    X, y, w = reference.table(task)
    loss = "squared_error" if task == "real" else "log_loss"
    t = np.eye(task)[y] if task == 3 else y[:, None]
    first = np.zeros(t.shape) + reference.starting_score(loss, t, w, None)
    return X, y, w, first, lambda raw: reference.derivatives(loss, t, raw, None)


@pytest.mark.parametrize(
    ("task", "normalization"), [("real", "equal"), ("real", "tree"), (2, "forest"), (3, "equal")]
)
def test_dart_follows_its_definition(task, normalization):
    X, y, w, first, derivatives = problem(task)
    rate, kind = 0.3, Regressor if task == "real" else Classifier
    model = kind(max_iter=7, learning_rate=rate, drop_rate=0.5, skip_drop=0.2, **SMALL)
    model.set_params(drop_normalization=normalization).fit(X, y, w)
    drops = model._model.trees.reweighting.drops
    dropped_at = {drop.stage: np.unique(drop.trees // first.shape[1]) for drop in drops}
    assert 2 < len(drops) < 6 and max(map(len, dropped_at.values())) > 1
    trees = []
    for number, raw in enumerate(raw_stages(model, X)):
        dropped = dropped_at.get(number, [])
        others = sum(tree for n, tree in enumerate(trees) if n not in dropped)
        new = rate * newton_trees(X, *derivatives(first + others), w, np.ones(len(X), bool))
        if k := len(dropped):
            old_share, new_share = {
                "equal": (k / (k + 1), 1 / (k + 1)),
                "tree": (k / (k + rate), 1 / (k + rate)),
                "forest": (1 / (1 + rate), 1 / (1 + rate)),
            }[normalization]
            new *= new_share
            for n in dropped:
                trees[n] *= old_share
        trees.append(new)
        assert_allclose(raw, first + sum(trees), atol=1e-5)


@pytest.mark.parametrize("task", ["real", 3])
def test_parallel_trees_follow_their_definition(task):
    X, y, w, expected, derivatives = problem(task)
    kind = Regressor if task == "real" else Classifier
    model = kind(max_iter=2, **MODES["parallel"], **SMALL).fit(X, y, w)
    for number, raw in enumerate(raw_stages(model, X)):
        masks = [row_sample(model, 3 * number + part, len(X)) for part in range(3)]
        trees = [newton_trees(X, *derivatives(expected), w, mask) for mask in masks]
        expected = expected + 0.1 * np.mean(trees, axis=0)
        assert_allclose(raw, expected, atol=1e-5)
    assert model.estimators_.shape == (2, 3 * expected.shape[1])


def test_a_forest_is_the_mean_of_its_trees():
    X, y, w, first, derivatives = problem("real")
    model = Regressor(max_iter=4, **MODES["forest"], **SMALL).fit(X, y, w)
    trees = [newton_trees(X, *derivatives(first), w, row_sample(model, n, 300)) for n in range(4)]
    for number, raw in enumerate(raw_stages(model, X), 1):
        assert_allclose(raw, first + np.mean(trees[:number], axis=0), atol=1e-5)
    assert_allclose(model.estimators_[2, 0].predict(X), trees[2][:, 0], atol=1e-5)


def test_a_forests_leaves_approach_their_own_share_of_a_rare_class():
    """One whole Newton step would give the second group a probability of almost 1."""
    group = np.arange(3000) >= 2900
    y = np.arange(3000) % np.where(group, 3, 200) == 0
    model = Classifier(max_iter=1, forest=True, max_features=0.5, **SMALL)
    raw = model.fit(np.c_[group, group], y).decision_function([[0, 0], [1, 1]])
    assert_allclose(expit(raw), [y[~group].mean(), y[group].mean()], rtol=0.2)


def drop_counts(dropout, weights, n_draws=2000):
    rng = np.random.default_rng(0)
    flags = np.zeros((n_draws, len(weights)), bool)
    for row in flags:
        row[dropout.draw(np.array(weights, float), rng)] = True
    return flags


@pytest.mark.parametrize(
    ("dropout", "chances"),
    [
        (Dropout(0.3), [0.3, 0.3, 0.3]),
        (Dropout(0.6, skip=0.5), [0.3, 0.3, 0.3]),
        (Dropout(0.3, by_weight=True), [0.15, 0.15, 0.6]),
        (Dropout(0, at_least_one=True), [1 / 3] * 3),
        (Dropout(0, skip=0.5, at_least_one=True, by_weight=True), [1 / 12, 1 / 12, 1 / 3]),
        (Dropout(1, most=1), [1 / 3, 2 / 9, 4 / 27]),  # the rate is capped, and the first stays
    ],
)
def test_the_chances_of_being_dropped(dropout, chances):
    assert_allclose(drop_counts(dropout, [0.1, 0.1, 0.4]).mean(axis=0), chances, atol=0.03)


@each_mode
@pytest.mark.parametrize("target", ["number", "three"])
def test_every_way_to_some_stages_gives_the_same_model(mode, target, tmp_path):
    """On a frame whose levels are encoded, so that training rows differ from predicted ones."""
    kind, y = Regressor if target == "number" else Classifier, Y[target]
    model = kind(max_iter=6, **MODES[mode], **SMALL)
    sets = {"eval_set": [(FRAME[:200], y[:200])]}
    whole = clone(model).fit(FRAME, y, **sets)
    stages = raw_stages(whole, FRAME)
    model.set_params(warm_start=True)
    for n_stages in (1, 3, 4, 6):
        model.set_params(max_iter=n_stages).fit(FRAME, y, **sets).save(tmp_path / "model")
        model = pickle.loads(pickle.dumps(fb.load(tmp_path / "model")))
        assert_allclose(model._raw(FRAME).T, stages[n_stages - 1], atol=1e-12)
    assert_array_equal(model._raw(FRAME), whole._raw(FRAME))
    assert model.evals_result_ == whole.evals_result_


@each_mode
def test_evaluation_and_the_best_stage_are_those_of_the_model_at_that_time(mode):
    X, y, _ = reference.table("real", 500)
    model = Regressor(**MODES[mode], **SMALL, n_iter_no_change=3, keep_best=True, eval_metric="mse")
    seen = []
    model.set_params(max_depth=6, min_samples_leaf=2, learning_rate=1.0).fit(
        X[:300], y[:300], X_val=X[300:], y_val=y[300:], eval_set=[(X[300:], y[300:])],
        callbacks=[lambda progress: seen.append(progress.estimator)],
    )  # fmt: skip
    (errors,) = (metrics["mse"] for metrics in model.evals_result_.values())
    assert_allclose(errors, [mean_squared_error(y[300:], m.predict(X[300:])) for m in seen])
    assert model.n_iter_ == np.argmin(errors) + 1 < len(errors)
    assert_allclose(mean_squared_error(y[300:], model.predict(X[300:])), min(errors))


@each_mode
def test_threads_views_and_explanations(mode):
    X, y, _ = reference.table(3, 30_000)
    model = Classifier(max_iter=4, early_stopping=False, **MODES[mode], **SMALL)
    rows = np.flatnonzero(np.arange(len(X)) % 5)
    expected = model.fit(X[rows], y[rows]).decision_function(X[:50])
    model.set_params(n_jobs=3, max_iter=2).fit(view := fb.Dataset(X, y)[rows])
    model.set_params(warm_start=True, max_iter=4).fit(view)
    assert_array_equal(model.decision_function(X[:50]), expected)
    assert_allclose(model.shap_values(X[:50]).sum(axis=1) + model.expected_value_, expected)


@each_mode
@pytest.mark.parametrize("loss", ["absolute_error", "huber", "gamma", Squared()])
def test_other_losses_learn_and_stay_monotone(mode, loss):
    X, y, _ = reference.table("positive")
    model = Regressor(loss, max_iter=12, monotonic_cst=[1, 0, 0, 0], **MODES[mode], **SMALL)
    assert model.fit(X, y).score(X, y) > 0.2
    steps = [model.predict(np.c_[np.full(300, x), X[:, 1:]]) for x in np.linspace(-2, 2, 6)]
    assert all((high >= low).all() for low, high in pairwise(steps))


@each_mode
def test_a_tree_that_is_grown_again_leaves_the_next_its_own_gradients(mode, monkeypatch):
    """Runs of zeros make the Poisson loss refuse trees, and zero some gradients for another try."""
    X = reference.table("positive")[0]
    advance, seen = ParallelRule.advance, []

    def checked(rule, stage):
        seen.append(rule._fell_back)
        advance(rule, stage)
        assert_array_equal(rule.stats * [rule.gradient_unit, 1], rule.gradients_at(rule.raw))

    monkeypatch.setattr(ParallelRule, "advance", checked)
    model = Regressor("poisson", max_iter=40, **MODES[mode] | SMALL | {"learning_rate": 1})
    model.fit(X, np.where(X[:, 0] > 0, 3.0, 0))
    assert any(seen) == (mode != "forest")


@each_mode
@pytest.mark.parametrize("options", [{}, {"loss": "aft", "aft_distribution": "logistic"}], ids=str)
def test_survival_models(mode, options):
    X, times, _ = reference.table("positive")
    y = np.rec.fromarrays([X[:, 3] < 1, times], names="seen,time")
    model = fb.HistGradientBoostingSurvival(max_iter=6, **MODES[mode], **SMALL, **options)
    expected = model.fit(X, y).predict_survival(X, [1, 2])
    assert model.score(X, y) > 0.65
    model.set_params(max_iter=3).fit(X, y).set_params(max_iter=6, warm_start=True).fit(X, y)
    assert_array_equal(model.predict_survival(X, [1, 2]), expected)


@pytest.mark.parametrize("mode", ["dart", "forest"])
def test_no_output_rests_while_its_trees_would_shrink(mode):
    X, y, _ = reference.table("real", 600)
    y = np.c_[y, np.random.default_rng(0).normal(size=600)]
    model = Regressor(max_iter=15, early_stopping=True, n_iter_no_change=3, **MODES[mode], **SMALL)
    model.set_params(max_depth=4).fit(X, y)
    assert model._history.resting and all(tree.get_depth() for tree in model.estimators_.flat)


@each_mode
def test_only_boosting_without_drops_stops_early_unasked(mode):
    X, y, _ = reference.table(2, 10_001)
    model = Classifier(max_iter=2, **MODES[mode], **SMALL).fit(X, y)
    assert model.do_early_stopping_ == (mode == "parallel")
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, np.full(len(y), y.mean()))


def test_boosting_continues_dart_and_dart_drops_boosted_trees():
    X, y, _ = reference.table("real")
    model = Regressor(max_iter=3, warm_start=True, **SMALL)
    seen = [model.fit(X, y).predict(X)]
    seen.append(model.set_params(max_iter=4, drop_rate=1.0, skip_drop=0).fit(X, y).predict(X))
    seen.append(model.set_params(max_iter=5, drop_rate=0).fit(X, y).predict(X))
    assert_allclose(list(model.staged_predict(X))[2:], seen)
    assert_array_equal(model._model.trees.forest.weights, [0.75, 0.75, 0.75, 1, 1])


@pytest.mark.parametrize(
    ("first", "then", "message"),
    [
        ({}, {"forest": True, "subsample": 1}, "would be the same"),
        ({}, {"forest": True, "drop_rate": 0.1}, "drop_rate"),
        ({}, {"forest": True}, "random forest"),
        ({"forest": True}, {"forest": False}, "random forest"),
        ({}, {"parallel_trees": 2}, "parallel trees"),
    ],
)
def test_what_cannot_be_combined_is_refused(first, then, message):
    X, y, _ = reference.table("real")
    model = Regressor(max_iter=1, subsample=0.5, warm_start=True, **first).fit(X, y)
    with pytest.raises(ValueError, match=message):
        model.set_params(max_iter=2, **then).fit(X, y)
