"""A table on which every kind of derived column pays, and a quick race that reads them."""

from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd

import fastboost as fb
from fastboost._auto.candidates import EFFORTS, Candidate, Effort

# A real effort's steps, at a small part of its cost.
BRIEF = Effort(
    (
        Candidate("plain", 6, 0.3, 0.6),
        Candidate("derived", 6, 0.3, 0.6, derives=True),
        Candidate("random", 6, 0.3, 1.0, random_thresholds=True, derives=True),
    ),
    (2,),
    3,
    1.0,
    20,
    20,
)


def briefly(model, *args, **kwargs):
    with patch.dict(EFFORTS, standard=BRIEF):
        return model.fit(*args, **kwargs)


class _Briefest:
    """For tests that call `fit` themselves, and often."""

    def fit(self, X, y, sample_weight=None):
        with patch.dict(
            EFFORTS, standard=replace(BRIEF, candidates=BRIEF.candidates[:2], n_folds=2)
        ):
            return super().fit(X, y, sample_weight)


class BriefRegressor(_Briefest, fb.AutoBoostRegressor):
    pass


class BriefClassifier(_Briefest, fb.AutoBoostClassifier):
    pass


def regressor(*args, **parameters):
    return fb.AutoBoostRegressor(*args, **{"random_state": 0, "n_jobs": 1, "cv": 3, **parameters})


def classifier(*args, **parameters):
    return fb.AutoBoostClassifier(*args, **{"random_state": 0, "n_jobs": 1, "cv": 3, **parameters})


def table(n_rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c, noise = rng.normal(size=(4, n_rows))
    colour, size, shop = (rng.integers(n, size=n_rows) for n in (7, 6, 150))
    X = pd.DataFrame({
        "a": a, "b": np.where(rng.random(n_rows) < 0.05, np.nan, b), "c": c,
        "colour": np.array([*"rgbcmy", None], object)[colour],
        "size": pd.Categorical(size),
        "shop": [f"shop {number}" for number in shop],
    })  # fmt: skip
    pairs = np.random.default_rng(1).normal(size=(7, 6))[colour, size]
    return X, a + b + c + a * c + pairs + np.sin(shop) + noise / 4


@cache
def fitted(n_classes=0):
    X, y = table()
    if not n_classes:
        return briefly(regressor(), X, y)
    return briefly(classifier(), X, np.digitize(y, [0] if n_classes == 2 else [-1, 1]))
