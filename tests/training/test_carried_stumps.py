"""On many rows, AdaBoost's stumps update the last histogram from the rows that have changed."""

import pickle

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from searching import examples

from fastboost import AdaBoostClassifier, Dataset
from fastboost._training.rules import adaboost

ROWS = adaboost.CARRY_ROWS
ALGORITHMS = ["discrete", "real", "gentle", "SAMME.R"]
each_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)


def record(model):
    forest = model._model.trees.forest
    return np.r_[forest.splits["gain"], forest.values, forest.covers, model.estimator_errors_]


@pytest.mark.parametrize("n", [ROWS - 1, ROWS])
@pytest.mark.parametrize("n_classes, criterion", [(2, "gini"), (3, "entropy")])
def test_they_follow_the_definition(n, n_classes, criterion):
    X, y, w = reference.table(n_classes, n)
    model = AdaBoostClassifier(n_estimators=12, criterion=criterion).fit(X, y, w)
    stages = list(reference.discrete(X, y, w, 12, criterion=criterion))
    assert_allclose(model.estimator_weights_, [stage.vote for stage in stages], 1e-10)
    assert_array_equal(model.predict(X), stages[-1].output.argmax(axis=1))


@each_algorithm
@pytest.mark.parametrize("n_classes", [2, 3])
def test_most_rows_keep_their_statistics(monkeypatch, algorithm, n_classes):
    reweight, shares = adaboost.ReweightingRule.reweight, []

    def spy(rule, k, *arguments):
        before = rule.stats[k, :, 1].copy()
        reweight(rule, k, *arguments)
        shares.append(np.mean(rule.stats[k, :, 1] != before))

    monkeypatch.setattr(adaboost.ReweightingRule, "reweight", spy)
    AdaBoostClassifier(n_estimators=30, algorithm=algorithm).fit(*reference.table(n_classes, ROWS))
    assert np.median(shares) < 0.5


@examples(25)
@given(
    st.integers(0, 2**32), st.sampled_from(ALGORITHMS), st.integers(2, 4),
    st.sampled_from([0.1, 1, 3]), st.sampled_from([0, 6]),
    st.sampled_from([np.array, sparse.csc_array]),
)  # fmt: skip
def test_the_histogram_is_that_of_all_rows(seed, algorithm, n_classes, rate, spread, container):
    """A warm start builds its first histogram anew. The weights may span many magnitudes."""
    X, y, w = reference.table(n_classes, ROWS, seed)
    X, w = (
        container(X * (X > 0.8)),
        w * np.exp(spread * np.random.default_rng(seed).normal(size=ROWS)),
    )
    options = {"algorithm": algorithm, "learning_rate": rate, "random_state": 0}
    at_once = AdaBoostClassifier(n_estimators=12, n_jobs=3, **options).fit(X, y, w)
    model = AdaBoostClassifier(warm_start=True, n_jobs=1, **options)
    for n_stages in 3, 7, 8, 12:
        model = pickle.loads(pickle.dumps(model.set_params(n_estimators=n_stages).fit(X, y, w)))
    assert_array_equal(record(model), record(at_once))


@each_algorithm
@pytest.mark.parametrize("kind", ["levels", "separable"])
def test_units_change_only_the_rounding(monkeypatch, algorithm, kind):
    """Many levels are discounted by the weights' noise. Separable rows sink to the floor."""
    X, y, w = reference.table(2, ROWS)
    options = {"algorithm": algorithm, "n_estimators": 25}
    if kind == "levels":
        X[:, 0], options["categorical_features"] = (X[:, 0] * 10).round() % 40, [0]
    else:
        y, options["n_estimators"] = (X[:, 0] > 0) & (X[:, 1] > 0), 100
    carried = AdaBoostClassifier(**options).fit(X, y, w)
    monkeypatch.setattr(adaboost, "CARRY_ROWS", np.inf)
    plain = AdaBoostClassifier(**options).fit(X, y, w)
    assert_array_equal(carried.train_score_, plain.train_score_)
    if kind == "levels" or algorithm == "discrete":  # the others' nearly pure leaves tie
        assert_allclose(record(carried), record(plain), 1e-4, 1e-7)


def test_a_view_of_a_dataset_gives_the_same_model():
    X, y, _ = reference.table(2, ROWS + 100)
    view = Dataset(X, y)[np.arange(100, len(y))]
    model = AdaBoostClassifier(n_estimators=20)
    assert_array_equal(record(model.fit(view)), record(model.fit(X[100:], y[100:])))
