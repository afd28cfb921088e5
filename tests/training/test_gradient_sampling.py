"""sampling="gradient", as users meet it. The kernel is checked in kernels/test_grower.py."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

from fastboost import HistGradientBoostingClassifier as Classifier
from fastboost import HistGradientBoostingRanker as Ranker
from fastboost import HistGradientBoostingRegressor as Regressor

rng = np.random.default_rng(0)
X = rng.normal(size=(80_000, 6))
y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X)) / 2
TRAIN, TEST, FEW = slice(60_000), slice(60_000, None), slice(3000)


def sampled(kind, **params):
    defaults = {"subsample": 0.1, "sampling": "gradient", "max_iter": 10, "early_stopping": False}
    return kind(random_state=0, **defaults | params)


def test_on_a_rare_class_it_is_near_all_rows_and_beats_a_uniform_sample():
    def loss(**params):
        model = sampled(Classifier, max_iter=60, **params).fit(X[TRAIN], y[TRAIN] > 3)
        return log_loss(y[TEST] > 3, model.predict_proba(X[TEST]))

    assert loss() < 1.03 * loss(subsample=1.0)
    assert loss() < 0.9 * loss(sampling="uniform")


@pytest.mark.parametrize(
    "loss, centre", [("squared_error", np.mean), ("absolute_error", np.median)]
)
def test_leaves_are_set_from_all_rows(loss, centre):
    model = sampled(Regressor, loss=loss, max_iter=1, learning_rate=1, max_leaf_nodes=6).fit(X, y)
    leaves, predictions = model.apply(X)[:, 0], model.predict(X)
    assert_array_equal(model._model.trees.forest.counts, np.bincount(leaves, minlength=6))
    for leaf in range(6):
        assert_allclose(predictions[leaves == leaf], centre(y[leaves == leaf]), 0, 1e-3)


@pytest.mark.parametrize("unit", [2.0**-40, 2.0**40])
def test_units_of_targets_and_weights_do_not_matter(unit):
    w = np.arange(3000.0) % 7
    plain = sampled(Regressor).fit(X[FEW], y[FEW], w).predict(X[FEW])
    assert_allclose(
        sampled(Regressor).fit(X[FEW], unit * y[FEW], w / unit).predict(X[FEW]), unit * plain
    )


def test_an_outlier_is_always_drawn():
    spiked = np.where(np.arange(len(y)) == 77, 1e9, y)
    model = sampled(Regressor, subsample=0.01, max_iter=1, learning_rate=1, min_samples_leaf=1)
    assert model.fit(X, spiked).predict(X[77:78]) > 1e6


@pytest.mark.parametrize("n, share", [(1, 0.5), (50, 1e-9), (3000, 0.999)])
def test_a_constant_target_and_extreme_shares(n, share):
    assert_allclose(
        sampled(Regressor, subsample=share).fit(X[:n], np.full(n, 3)).predict(X[FEW]), 3
    )


def test_monotone_constraints_hold():
    model = sampled(Regressor, monotonic_cst=[0, 1, 0, 0, 0, 0]).fit(X, y)
    rises = model.predict(X[FEW] + [0, 0.3, 0, 0, 0, 0]) - model.predict(X[FEW])
    assert rises.min() >= 0 and rises.max() > 0


def test_a_warm_start_continues_the_same_fit():
    model = sampled(Classifier, max_iter=4, warm_start=True).fit(X, y > 0)
    model.set_params(max_iter=10).fit(X, y > 0)
    assert_array_equal(model.predict_proba(X), sampled(Classifier).fit(X, y > 0).predict_proba(X))


def test_ranking():
    grades, qid = np.digitize(y[TEST], [0, 1, 2]), np.arange(20_000) // 20
    whole, part = (sampled(Ranker, subsample=s).fit(X[TEST], grades, qid=qid) for s in (1.0, 0.3))
    scores = [model.score(X[TEST], grades, qid=qid) for model in (whole, part)]
    assert scores[0] != scores[1] > scores[0] - 0.02
