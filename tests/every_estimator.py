"""The estimators under their default settings, for tests that hold for all of them."""

import numpy as np
import pytest
from sklearn.base import is_classifier

import fastboost as fb

CLASSIFIERS = [
    fb.AdaBoostClassifier,
    fb.LogitBoostClassifier,
    fb.GradientBoostingClassifier,
    fb.HistGradientBoostingClassifier,
]
REGRESSORS = [fb.AdaBoostRegressor, fb.GradientBoostingRegressor, fb.HistGradientBoostingRegressor]
ESTIMATORS = CLASSIFIERS + REGRESSORS

every_classifier = pytest.mark.parametrize("kind", CLASSIFIERS)
every_regressor = pytest.mark.parametrize("kind", REGRESSORS)
every_estimator = pytest.mark.parametrize("kind", ESTIMATORS)


def build(kind, stages=None, **parameters):
    if stages is not None:
        parameters["max_iter" if hasattr(kind, "max_iter") else "n_estimators"] = stages
    return kind(**{"random_state": 0, **parameters})


def fit(kind, X, y, weights=None, **parameters):
    return build(kind, **parameters).fit(X, y, sample_weight=weights)


def stopping_early(kind):
    return {"early_stopping": True} if hasattr(kind, "max_iter") else {"n_iter_no_change": 10}


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


def assert_learns(model, X, y):
    """For a target of zeros and ones, which a regressor should come close to."""
    np.testing.assert_allclose(np.asarray(model.predict(X), float), y, atol=0.1)


def noisy_table(n_rows=400, seed=0):
    """Whole numbers below 50, and a target of zeros and ones that they only partly explain."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 50, (n_rows, 4)).astype(float)
    return X, (X[:, 0] - X[:, 1] + 15 * rng.normal(size=n_rows) > 0).astype(int)
