"""Monotone constraints with more than two classes."""

import numpy as np
import pytest
import reference

import fastboost as fb
from fastboost.compat.lightgbm import LGBMClassifier
from fastboost.compat.xgboost import XGBClassifier

DIRECTIONS = [1, 0, 0, -1]


@pytest.mark.parametrize(
    "model, method, keywords",
    [
        (fb.HistGradientBoostingClassifier(monotonic_cst=DIRECTIONS), "decision_function", {}),
        (LGBMClassifier(monotone_constraints=DIRECTIONS), "predict", {"raw_score": True}),
        (XGBClassifier(monotone_constraints=DIRECTIONS), "predict", {"output_margin": True}),
    ],
)
def test_every_class_has_a_monotone_score(model, method, keywords):
    X, y, _ = reference.table(4)
    model.fit(X, y)
    for column in (0, 3):
        grid = np.repeat(X[:20], 30, axis=0)
        grid[:, column] = np.tile(np.linspace(-3, 3, 30), 20)
        scores = getattr(model, method)(grid, **keywords).reshape(20, 30, 4)
        steps = DIRECTIONS[column] * np.diff(scores, axis=1)
        assert steps.min() >= 0 < steps.max()
