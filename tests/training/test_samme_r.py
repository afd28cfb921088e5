"""SAMME.R against its definition."""

import pickle

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from reference import table
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from fastboost import AdaBoostClassifier


def samme_r(*learner, **options):
    return AdaBoostClassifier(*learner, algorithm="SAMME.R", **options)


def decisions(scores):
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("depth", "rate"), [(1, 1), (3, 0.3)])
def test_it_follows_its_definition(n_classes, depth, rate):
    X, y, w = table(n_classes)
    model = samme_r(n_estimators=8, max_depth=depth, learning_rate=rate).fit(X, y, w)
    stages = list(reference.samme_r(X, y, w, 8, rate, depth))
    expected = [decisions(stage.output) for stage in stages]
    assert_allclose(list(model.staged_decision_function(X)), expected, atol=1e-3)
    probabilities = softmax(stages[-1].output / (n_classes - 1), axis=1)
    assert_allclose(model.predict_proba(X), probabilities, atol=1e-4)
    assert_array_equal(model.estimator_weights_, np.ones(8))
    assert_allclose(model.estimator_errors_, [stage.error for stage in stages], atol=1e-5)
    assert_allclose(1 - model.train_score_, list(model.staged_score(X, y, w)))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_another_learner_gives_its_probabilities(n_classes):
    X, y, w = table(n_classes)
    labels = np.array(["a", "b", "c"])[y]
    model = samme_r(GaussianNB(), n_estimators=4, learning_rate=0.5).fit(X, labels, w)
    total = 0
    for learner in model:
        w = w / w.sum()
        expected = GaussianNB().fit(X, labels, w).predict_proba(X)
        assert_allclose(learner.predict_proba(X), expected, atol=1e-9)
        logs = np.log(np.maximum(expected, 1e-6))
        logs -= logs.mean(axis=1, keepdims=True)
        total, w = total + (n_classes - 1) * logs, w * np.exp(-logs[np.arange(len(y)), y] / 2)
    assert_allclose(model.decision_function(X), decisions(total / 4), atol=1e-9)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


def test_a_learner_that_has_not_seen_a_class():
    X, y, w = table(3)
    w[y == 0] *= 1e-3
    model = samme_r(GaussianNB(), n_estimators=1, weight_trimming=0.01).fit(X, y, w)
    assert model[0].classes_.tolist() == [1, 2]
    assert_array_equal(model.predict(X), model[0].predict(X))


@pytest.mark.parametrize("learner", [None, DecisionTreeClassifier(class_weight={})], ids=str)
def test_a_perfect_learner_ends_training_with_finite_scores(learner):
    X, y = np.arange(4.0)[:, None], [0, 0, 1, 1]
    model = samme_r(learner, warm_start=True).fit(X, y).fit(X, y)
    assert len(model) == 1 and model.estimator_errors_[0] == 0
    share = 0.5 if learner is None else 1
    assert_allclose(model.decision_function(X), np.log(share / 1e-6) * np.array([-1, -1, 1, 1]))


def test_pure_leaves_do_not_make_the_error_climb():
    X, y = make_classification(1000, 8, n_informative=5, n_classes=3, flip_y=0.1, random_state=0)
    model = samme_r(n_estimators=600, max_leaf_nodes=30, learning_rate=0.1).fit(X, y)
    errors = model.train_score_
    assert (errors <= np.minimum.accumulate(errors) + 0.02).all() and errors[-1] < 0.01


def test_refusals():
    X, y, _ = table(2)
    with pytest.raises(ValueError, match=r"'SAMME\.R' needs a classifier"):
        samme_r(LinearRegression()).fit(X, y)
    with pytest.raises(ValueError, match=r"'SAMME\.R' needs an estimator with predict_proba"):
        samme_r(LinearSVC()).fit(X, y)
    with pytest.raises(ValueError, match="algorithm or loss cannot change"):
        samme_r(n_estimators=2, warm_start=True).fit(X, y).set_params(algorithm="SAMME").fit(X, y)
