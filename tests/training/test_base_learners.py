"""Other scikit-learn estimators as base learners."""

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_follows, table
from scipy import sparse
from sklearn import ensemble
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier

from fastboost import AdaBoostClassifier, AdaBoostRegressor, LogitBoostClassifier


class TheirClassifier(DecisionTreeClassifier):
    """A subclass may do anything, so it is not translated."""


class TheirRegressor(DecisionTreeRegressor):
    pass


class Contrary(ClassifierMixin, BaseEstimator):
    """The best stump, with its two answers swapped."""

    def fit(self, X, y, sample_weight=None):
        self.stump_ = DecisionTreeClassifier(max_depth=1).fit(X, y, sample_weight)
        self.classes_ = self.stump_.classes_
        return self

    def predict(self, X):
        return self.classes_[self.stump_.predict_proba(X).argmin(axis=1)]


BOOSTERS = [
    (AdaBoostClassifier(LogisticRegression()), 3),
    (AdaBoostClassifier(LogisticRegression(), algorithm="real"), 2),
    (AdaBoostClassifier(LinearRegression(), algorithm="gentle"), 3),
    (AdaBoostClassifier(LogisticRegression(), algorithm="SAMME.R"), 3),
    (LogitBoostClassifier(LinearRegression()), 3),
    (AdaBoostRegressor(LinearRegression(), random_state=0), "real"),
]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("learner", [GaussianNB(), TheirClassifier(max_depth=2)], ids=str)
def test_discrete_reproduces_scikit_learn(learner, n_classes):
    X, y, w = table(n_classes)
    y = np.array(["b", "c", "a"])[y]
    ours, theirs = (
        booster(learner, n_estimators=6, learning_rate=0.5).fit(X, y, w)
        for booster in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    assert type(ours.estimators_[0]) is type(learner)
    assert_array_equal(ours.estimators_[-1].predict(X), theirs.estimators_[-1].predict(X))
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    assert_allclose(*(list(m.staged_predict_proba(X)) for m in (ours, theirs)))
    if isinstance(learner, TheirClassifier):
        assert_allclose(ours.feature_importances_, theirs.feature_importances_)
    else:
        assert not hasattr(ours, "feature_importances_")


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("trimming", [0, 0.05])
@pytest.mark.parametrize(
    "booster, learner",
    [
        (AdaBoostClassifier(), TheirClassifier),
        (AdaBoostClassifier(algorithm="real"), TheirClassifier),
        (AdaBoostClassifier(algorithm="real"), TheirRegressor),
        (AdaBoostClassifier(algorithm="gentle"), TheirClassifier),
        (AdaBoostClassifier(algorithm="gentle"), TheirRegressor),
        (LogitBoostClassifier(), TheirRegressor),
    ],
    ids=str,
)
def test_their_stumps_give_the_model_that_ours_do(booster, learner, trimming, n_classes):
    X, y, w = table(n_classes, 600)
    X = X.round().clip(-1, 1)  # so that trimming leaves no gap for a threshold to lie in
    ours = clone(booster).set_params(n_estimators=8, weight_trimming=trimming).fit(X, y, w)
    theirs = clone(ours).set_params(estimator=learner(max_depth=1)).fit(X, y, w)
    assert_allclose(*(list(m.staged_decision_function(X)) for m in (ours, theirs)), atol=1e-3)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, atol=1e-4)
    assert_allclose(ours.train_score_, theirs.train_score_)


def test_logitboost_on_lines_is_logistic_regression():
    X, y, w = table(2)
    X, y = X.clip(-1, 1), np.random.default_rng(0).integers(2, size=len(y))  # no response clips
    model = LogitBoostClassifier(LinearRegression(), n_estimators=10).fit(X, y, w)
    exact = LogisticRegression(C=1e12, tol=1e-10).fit(X, y, w)
    assert_allclose(model.decision_function(X), exact.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_follows_its_definition_given_the_learners(loss, monkeypatch):
    X, y, w = table("real")
    model = AdaBoostRegressor(KNeighborsRegressor(), n_estimators=8, loss=loss, random_state=0)
    model.fit(X, y, w)
    fitted = iter(model.estimators_)
    monkeypatch.setattr(reference, "regression_tree", lambda *_: next(fitted).predict(X))
    stages = list(reference.r2(X, y, w, 8, loss))
    assert_follows(model.staged_predict(X), stages, 1e-12)
    assert_allclose(model.estimator_weights_, [stage.vote for stage in stages])
    assert_array_equal(model.predict(X), stages[-1].output)


def test_r2_draws_rows_by_their_weight():
    X, y = np.zeros((4000, 1)), np.arange(4000) % 2
    model = AdaBoostRegressor(DummyRegressor(), n_estimators=1, random_state=0).fit(X, y, 1 + 8 * y)
    assert model.predict(X)[0] == pytest.approx(0.9, abs=0.02)


def test_a_learner_worse_than_chance_stops_or_is_negated():
    X, y, w = table(2)
    with pytest.raises(ValueError, match="no better than chance"):
        AdaBoostClassifier(Contrary()).fit(X, y, w)
    negated = AdaBoostClassifier(Contrary(), n_estimators=10, worse_than_chance="negate")
    negated, plain = negated.fit(X, y, w), AdaBoostClassifier(n_estimators=10).fit(X, y, w)
    assert_allclose(negated.estimator_weights_, -plain.estimator_weights_)
    assert_allclose(negated.estimator_errors_, 1 - plain.estimator_errors_)
    assert_allclose(negated.predict_proba(X), plain.predict_proba(X))


def test_a_learner_that_is_always_wrong_is_perfect_negated():
    X = np.arange(10)[:, None]
    model = AdaBoostClassifier(Contrary(), worse_than_chance="negate").fit(X, X[:, 0] > 3)
    assert model.n_estimators_ == 1 and model.estimator_weights_[0] == -1
    assert model.score(X, X[:, 0] > 3) == 1


@pytest.mark.parametrize(
    "learner",
    [
        DecisionTreeClassifier(max_depth=1, class_weight="balanced"),
        DecisionTreeClassifier(max_depth=1, splitter="random"),
        DecisionTreeClassifier(max_depth=1, monotonic_cst=[1, 0, 0, 0]),
        ExtraTreeClassifier(max_depth=2),
    ],
    ids=str,
)
def test_tree_options_that_we_lack_run_as_given_and_seeded(learner):
    X, y, _ = table(2)
    first, second = (
        AdaBoostClassifier(learner, n_estimators=4, random_state=0).fit(X, y) for _ in range(2)
    )
    assert type(first.estimators_[0]) is type(learner)
    assert_array_equal(first.decision_function(X), second.decision_function(X))
    assert len({tree.random_state for tree in first.estimators_}) == first.n_estimators_


@pytest.mark.parametrize("booster, task", BOOSTERS, ids=str)
@pytest.mark.parametrize("container", [pd.DataFrame, sparse.csr_array, np.ndarray.tolist])
def test_any_container_and_rows_without_weight(booster, task, container):
    X, y, w = table(task)
    w[::3] = 0
    model = clone(booster).set_params(n_estimators=3)
    expected = clone(model).fit(X[w > 0], y[w > 0], w[w > 0]).predict(X)
    assert_allclose(model.fit(container(X), y, w).predict(container(X)), expected, atol=1e-4)


@pytest.mark.parametrize("booster, task", BOOSTERS, ids=str)
def test_early_stopping(booster, task):
    X, y, _ = table(task)
    model = clone(booster).set_params(n_iter_no_change=2, tol=0.01, keep_best=True, random_state=0)
    model.fit(X, y)
    assert len(model.estimators_) == model.n_estimators_ < 50
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))


@pytest.mark.parametrize(
    "booster, task, message",
    [
        (AdaBoostClassifier(KNeighborsClassifier()), 2, "doesn't support sample_weight"),
        (AdaBoostClassifier(LinearRegression()), 2, "needs a classifier"),
        (AdaBoostClassifier(LinearSVC(), algorithm="real"), 2, "predict_proba"),
        (AdaBoostClassifier(worse_than_chance="negate"), 3, "two classes"),
        (AdaBoostClassifier(GaussianNB(), max_bins=9), 2, "max_bins=9 cannot be used"),
        (LogitBoostClassifier(GaussianNB()), 2, "fits a regressor"),
    ],
    ids=str,
)
def test_unsuitable_learners_are_refused(booster, task, message):
    with pytest.raises(ValueError, match=message):
        booster.fit(*table(task))
