"""Losses that users write, in both gradient boosting families."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import table
from scipy.optimize import minimize_scalar
from scipy.special import expit, logsumexp, softmax
from sklearn.linear_model import LinearRegression, LogisticRegression

from fastboost import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    Loss,
)


class Written:
    def __init__(self, loss, gradient, hessian=None):
        self.loss, self.gradient = loss, gradient
        if hessian:
            self.hessian = hessian

    @property
    def first_order(self):
        return Written(self.loss, self.gradient)


SQUARED = Written(lambda y, f: (f - y) ** 2 / 2, lambda y, f: f - y, lambda y, f: np.ones_like(f))
ABSOLUTE = Written(lambda y, f: np.abs(f - y), lambda y, f: np.where(f > y, 1, -1))
PINBALL = Written(lambda y, f: (f - y) * ((f > y) - 0.9), lambda y, f: (f > y) - 0.9)
LOG_COSH = Written(
    lambda y, f: np.logaddexp(f - y, y - f),
    lambda y, f: np.tanh(f - y),
    lambda y, f: 1 - np.tanh(f - y) ** 2,
)
POISSON = Written(
    lambda y, f: np.exp(f) - y * f, lambda y, f: np.exp(f) - y, lambda y, f: np.exp(f)
)
LINEAR_POISSON = Written(lambda y, f: f - y * np.log(f), lambda y, f: 1 - y / np.sqrt(f) ** 2)
LOGISTIC = Written(
    lambda y, f: np.logaddexp(0, f) - y * f,
    lambda y, f: expit(f) - y,
    lambda y, f: expit(f) * expit(-f),
)
HINGE = Written(
    lambda y, f: np.maximum(0, 1 - (2 * y - 1) * f),
    lambda y, f: (1 - 2 * y) * ((2 * y - 1) * f < 1),
)
SOFTMAX = Written(
    lambda y, f: logsumexp(f, axis=1) - f[np.arange(len(y)), y],
    lambda y, f: softmax(f, axis=1) - np.eye(f.shape[1])[y],
    lambda y, f: softmax(f, axis=1) * (1 - softmax(f, axis=1)),
)


def friedman(task, loss, n=6, **options):
    kind = GradientBoostingClassifier if isinstance(task, int) else GradientBoostingRegressor
    return kind(loss=loss, n_estimators=n, max_depth=2, min_samples_leaf=20, **options)


def newton(task, loss, n=6, **options):
    classifies = isinstance(task, int)
    kind = HistGradientBoostingClassifier if classifies else HistGradientBoostingRegressor
    return kind(loss=loss, max_iter=n, max_depth=2, **options)


FAMILIES = pytest.mark.parametrize("family", [friedman, newton])


def raw(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def test_the_protocol_is_public():
    assert isinstance(ABSOLUTE, Loss) and not isinstance("huber", Loss)


@FAMILIES
@pytest.mark.parametrize("loss", [SQUARED, SQUARED.first_order])
@pytest.mark.parametrize("subsample", [1.0, 0.5])
def test_written_squared_error_is_the_built_in(family, loss, subsample):
    X, y, w = table("real")
    written, built_in = (
        family("real", each, subsample=subsample, random_state=0).fit(X, y, w)
        for each in (loss, "squared_error")
    )
    assert_allclose(written.predict(X), built_in.predict(X), atol=1e-6)
    assert_allclose(2 * written.train_score_, built_in.train_score_, 1e-6)
    if family is friedman and subsample < 1:
        assert_allclose(2 * written.oob_improvement_, built_in.oob_improvement_, atol=1e-6)


@pytest.mark.parametrize(
    "loss, name, task",
    [(LOGISTIC, "log_loss", 2), (SOFTMAX, "log_loss", 4), (POISSON, "poisson", "positive")],
)
def test_newton_steps_on_a_written_loss_are_the_built_in(loss, name, task):
    X, y, w = table(task)
    written, built_in = (newton(task, each).fit(X, y, w) for each in (loss, name))
    if task == "positive":
        assert_allclose(np.exp(written.predict(X)), built_in.predict(X), 1e-5)
    else:
        assert_allclose(written.predict_proba(X), built_in.predict_proba(X), atol=1e-5)


@FAMILIES
@pytest.mark.parametrize(
    "loss, task",
    [
        (ABSOLUTE, "real"),
        (PINBALL, "real"),
        (LOG_COSH, "real"),
        (POISSON, "positive"),
        (LINEAR_POISSON, "positive"),
        (LOGISTIC, 2),
        (HINGE, 2),
    ],
)
def test_the_start_and_each_leaf_minimise_the_loss(family, loss, task):
    X, y, w = table(task)
    model = family(task, loss.first_order, learning_rate=0.5).fit(X, y, w)

    def assert_minimises(step, before, rows):
        def mean_loss(step):
            return np.average(loss.loss(y[rows], before[rows] + step), weights=w[rows])

        best = minimize_scalar(mean_loss, bounds=(step - 0.1, step + 0.1), options={"xatol": 1e-9})
        assert mean_loss(step) <= best.fun + 2e-6

    (start,) = model._model.trees.baseline
    assert_minimises(start, np.zeros(len(y)), slice(None))
    F = np.full(len(y), start)
    for tree in model.estimators_[:, 0]:
        steps, leaves = tree.predict(X), tree.apply(X)
        for leaf in np.unique(leaves):
            step = steps[leaves == leaf][0]
            if not (family is newton and task == 2 and abs(step) == 1.79 / 0.5):  # capped
                assert_minimises(step, F, leaves == leaf)
        F = F + 0.5 * steps
    assert_allclose(raw(model, X), F)


@FAMILIES
@pytest.mark.parametrize("mean", [1e-6, 100, 1e4, 1e9])
def test_the_start_under_a_log_link_is_found_at_any_scale(family, mean):
    X, y, w = table("positive")
    model = family("positive", POISSON).fit(X, y * mean, w)
    assert model._model.trees.baseline[0] == pytest.approx(np.log(np.average(y * mean, weights=w)))
    unit = family("positive", POISSON).fit(X, y, w)
    assert_allclose(model.predict(X) - np.log(mean), unit.predict(X), atol=1e-4)


@FAMILIES
@pytest.mark.parametrize("loss", [SQUARED, SQUARED.first_order])
@pytest.mark.parametrize("unit, centre", [(1e-60, 0), (1e60, 0), (1, 1e8)])
def test_the_unit_and_centre_of_the_targets_do_not_matter(family, loss, unit, centre):
    X, y, w = table("real")
    moved = family("real", loss, 1).fit(X, y * unit + centre, w).predict(X)
    assert_allclose(
        (moved - centre) / unit, family("real", loss, 1).fit(X, y, w).predict(X), 0, 1e-6
    )


@FAMILIES
@pytest.mark.parametrize("rate", [0.1, 1])
def test_multiclass_without_a_hessian(family, rate):
    X, y, w = table(4)
    model = family(4, SOFTMAX.first_order, 15, learning_rate=rate).fit(X, y, w)
    assert_allclose(softmax(model._model.trees.baseline), np.bincount(y, w) / w.sum(), atol=1e-5)
    losses = [np.average(SOFTMAX.loss(y, f), weights=w) for f in model.staged_decision_function(X)]
    built_in = family(4, "log_loss", 15, learning_rate=rate).fit(X, y, w).decision_function(X)
    assert losses[-1] < 1.1 * np.average(SOFTMAX.loss(y, built_in), weights=w)
    assert (np.diff(losses) < 0).all()


@FAMILIES
def test_separable_classes_stay_finite(family):
    X, _, _ = table(2)
    model = family(2, LOGISTIC.first_order, 80, learning_rate=1).fit(X, X[:, 0] > 0)
    assert np.isfinite(raw(model, X)).all() and model.score(X, X[:, 0] > 0) == 1


def test_several_targets():
    X, y, w = table("real")
    both = Written(lambda y, f: SQUARED.loss(y, f).sum(axis=1), SQUARED.gradient)
    targets = np.c_[y, X[:, 1] ** 2]
    written, built_in = (
        newton("real", each).fit(X, targets, w) for each in (both, "squared_error")
    )
    assert_allclose(written.predict(X), built_in.predict(X), atol=1e-6)


def test_an_offset_or_an_initial_model():
    X, y, w = table("positive")
    offset = X[:, 3] / 4
    written, built_in = (
        newton("positive", each).fit(X, y, w, offset=offset).predict(X, offset)
        for each in (POISSON, "poisson")
    )
    assert_allclose(np.exp(written), built_in, 1e-5)
    written, built_in = (
        friedman("real", each, init=LinearRegression()).fit(X, y).predict(X)
        for each in (SQUARED, "squared_error")
    )
    assert_allclose(written, built_in, atol=1e-6)


@pytest.mark.parametrize("loss, task", [(LOGISTIC, 2), (SOFTMAX, 3)])
def test_a_classifier_starts_from_its_initial_models_probabilities(loss, task):
    X, y, _ = table(task)
    model = friedman(task, loss, 1, learning_rate=0, init=LogisticRegression()).fit(X, y)
    assert_allclose(model.predict_proba(X), model.init_.predict_proba(X))


@FAMILIES
def test_early_stopping_and_target_error_go_by_the_written_loss(family):
    X, y, _ = table("real")
    model = family("real", ABSOLUTE, 200, target_error=0.8).fit(X, y)
    errors = [np.abs(p - y).mean() for p in model.staged_predict(X)]
    assert errors[-1] <= 0.8 < errors[-2]
    model = family("real", ABSOLUTE, 200, n_iter_no_change=2).fit(X, y, X_val=X, y_val=-y)
    assert len(model.estimators_) < 5


@FAMILIES
@pytest.mark.parametrize(
    "loss, message",
    [
        (Written(SQUARED.loss, lambda y, f: y - f), "no minimum"),
        (Written(SQUARED.loss, lambda y, f: f[:5]), r"gradient\(\) returned shape \(5,\)"),
        (Written(SQUARED.loss, lambda y, f: f * np.nan), "must be finite"),
        (Written(lambda y, f: 1.0, SQUARED.gradient), r"loss\(\) returned shape \(\)"),
        (Written(SQUARED.loss, lambda y, f: f.__isub__(y)), "read-only"),
    ],
)
def test_a_faulty_loss_is_named(family, loss, message):
    X, y, _ = table("real")
    before = y.copy()
    with pytest.raises(ValueError, match=message):
        family("real", loss, target_error=0).fit(X, y)
    assert_array_equal(y, before)


def test_a_negative_hessian_is_refused():
    with pytest.raises(ValueError, match="hessian"):
        newton("real", Written(SQUARED.loss, SQUARED.gradient, lambda y, f: -f * f - 1)).fit(
            *table("real")
        )
