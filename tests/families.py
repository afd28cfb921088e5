"""One estimator of each kind, for tests that compare two ways of fitting it."""

import numpy as np
import pytest

import fastboost as fb

FAMILIES = {
    "hist": (fb.HistGradientBoostingRegressor(max_iter=4, subsample=0.7, max_features=0.6), 0),
    "hist quantile": (fb.HistGradientBoostingRegressor("quantile", quantile=0.8, max_iter=3), 0),
    "hist classes": (fb.HistGradientBoostingClassifier(max_iter=2, class_weight="balanced"), 3),
    "dart": (fb.HistGradientBoostingRegressor(max_iter=5, drop_rate=0.7, skip_drop=0.1), 0),
    "forest": (
        fb.HistGradientBoostingClassifier(max_iter=2, forest=True, parallel_trees=2, subsample=0.6),
        2,
    ),
    "random trees": (
        fb.HistGradientBoostingRegressor(
            max_iter=3, random_thresholds=True, path_smoothing=30, min_samples_bin=150
        ),
        0,
    ),
    "huber": (fb.GradientBoostingRegressor(loss="huber", n_estimators=3), 0),
    "gradient": (fb.GradientBoostingClassifier(n_estimators=4, n_iter_no_change=2), 2),
    "samme": (fb.AdaBoostClassifier(n_estimators=4, max_depth=4, weight_trimming=0.05), 3),
    "real": (fb.AdaBoostClassifier(n_estimators=4, algorithm="real"), 2),
    "samme.r": (fb.AdaBoostClassifier(n_estimators=4, max_depth=2, algorithm="SAMME.R"), 3),
    "logit": (fb.LogitBoostClassifier(n_estimators=4), 3),
    "r2": (fb.AdaBoostRegressor(n_estimators=4), 0),
}
each_family = pytest.mark.parametrize("family", FAMILIES)


def make(family, y):
    """A new seeded estimator, and targets that suit it."""
    template, n_classes = FAMILIES[family]
    model = type(template)(**{**template.get_params(), "random_state": 0})
    if n_classes:
        y = np.array(["low", "mid", "top"])[np.digitize(y, [1, 2][: n_classes - 1])]
    return model, y


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)
