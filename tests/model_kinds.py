"""A small fitted model of each kind, for the tests of saving and of ONNX.

`python tests/model_kinds.py` writes tests/models/v<N> for a new version of the format.
"""

import json
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from auto_table import briefly
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier

import fastboost as fb
from fastboost._formats.model_fields import VERSION

MODELS = Path(__file__).parent / "models"


def table(n=900, seed=0):
    """Gaps, infinities, few and many levels of text, and numbers as categories."""
    rng = np.random.default_rng(seed)
    colour, shop, code = (
        rng.integers(6, size=n),
        rng.integers(280, size=n),
        rng.integers(40, size=n),
    )
    shop[: min(n, 560)] = np.arange(min(n, 560)) // 2
    a, b = rng.normal(size=(2, n))
    gaps = rng.random(n) < 0.15
    y = a + b * (colour % 2) + (shop % 3) + (code % 4 == 1) + 2 * gaps + rng.normal(size=n) / 5
    a[:3], a[3:6] = np.inf, -np.inf
    X = pd.DataFrame({
        "a": a,
        "colour": np.array(["red", "grün", "青", "$x", 'a "b"', None], object)[colour],
        "b": np.where(gaps, np.nan, b),
        "shop": [f"s{number}" for number in shop],
        "code": pd.Categorical(code * 3),
    })  # fmt: skip
    return X, y


def targets(y):
    three = np.digitize(y, [1, 2.5])
    return {
        "number": y,
        "positive": np.exp(y / 3),
        "numbers": np.column_stack([y, -(y**2)]),
        "two": y > 1.5,
        "three": np.array(["low", "mid", "high"])[three],
        "objects": np.array(["low", "mid", "high"], object)[three],
        "grades": three,
        "times": np.rec.fromarrays(
            [y < 3, np.exp(np.minimum(y, 3)).round(1) + 1], names="seen,time"
        ),
        "labels": np.column_stack([y > 0, y > 1, y > 3]).astype(np.int8),
    }


class Squared:
    def loss(self, y, raw):
        return (y - raw) ** 2 / 2

    def gradient(self, y, raw):
        return raw - y


def _kinds():
    few = {"n_estimators": 4, "max_depth": 3, "random_state": 0}
    hist = {"max_iter": 4, "max_leaf_nodes": 8, "learning_rate": 0.4, "random_state": 0}
    regressor, classifier = fb.HistGradientBoostingRegressor, fb.HistGradientBoostingClassifier
    template = DecisionTreeClassifier(max_depth=3, criterion="entropy")
    return {
        "adaboost": (fb.AdaBoostClassifier(**few), "two"),
        "adaboost_samme": (
            fb.AdaBoostClassifier(template, n_estimators=4, random_state=0),
            "three",
        ),
        "adaboost_real": (fb.AdaBoostClassifier(algorithm="real", **few), "objects"),
        "adaboost_gentle": (fb.AdaBoostClassifier(algorithm="gentle", **few), "two"),
        "adaboost_samme_r": (fb.AdaBoostClassifier(algorithm="SAMME.R", **few), "three"),
        "adaboost_median": (fb.AdaBoostRegressor(**few), "number"),
        "logitboost": (fb.LogitBoostClassifier(n_iter_no_change=9, **few), "grades"),
        "gradient_huber": (
            fb.GradientBoostingRegressor(loss="huber", subsample=0.7, **few),
            "number",
        ),
        "gradient_zero": (fb.GradientBoostingRegressor(init="zero", **few), "number"),
        "gradient_classes": (fb.GradientBoostingClassifier(max_features=3, **few), "three"),
        "gradient_exponential": (fb.GradientBoostingClassifier(loss="exponential", **few), "two"),
        "hist_stopping": (regressor(early_stopping=True, subsample=0.8, **hist), "number"),
        "hist_absolute": (
            regressor("absolute_error", categorical_features=["code"], **hist),
            "number",
        ),
        "hist_tweedie": (regressor("tweedie", interaction_cst=[{0, 1}], **hist), "positive"),
        "hist_quantiles": (regressor("quantile", quantile=(0.55, 0.45, 0.5), **hist), "number"),
        "hist_outputs": (regressor(**hist), "numbers"),
        "hist_binary": (classifier(class_weight={True: 2, False: 1}, **hist), "two"),
        "hist_classes": (classifier(**hist), "objects"),
        "hist_labels": (classifier(**hist), "labels"),
        "hist_vectors": (classifier(vector_leaves=True, **hist), "three"),
        "hist_dart": (classifier(drop_rate=0.6, skip_drop=0.0, **hist), "three"),
        "hist_forest": (regressor(forest=True, parallel_trees=2, subsample=0.7, **hist), "numbers"),
        "cox": (fb.HistGradientBoostingSurvival(**hist), "times"),
        "aft": (
            fb.HistGradientBoostingSurvival("aft", aft_distribution="extreme", **hist),
            "times",
        ),
        "auto": (fb.AutoBoostRegressor(cv=2, random_state=0), "number"),
        "auto_classes": (fb.AutoBoostClassifier(cv=2, random_state=0), "three"),
        "ranker": (fb.HistGradientBoostingRanker(label_gain=np.array([0, 1, 4]), **hist), "grades"),
    }


KINDS = _kinds()


def fit(model, kind):
    X, y = table()
    y = targets(y)[KINDS[kind][1]]
    if kind.startswith("auto"):
        return briefly(model, X, y)
    if kind == "ranker":
        qid = np.arange(len(y)) // 15
        return model.fit(X, y, qid=qid, eval_set=[(X[:90], y[:90], qid[:90])])
    return model.fit(X, y, eval_set=[(X[:90], y[:90])])


@cache
def fitted(kind):
    """Shared between tests, which must not change it."""
    return fit(clone(KINDS[kind][0]), kind)


def predictions(model, X):
    methods = ("predict", "predict_proba", "decision_function")
    return {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}


def write_fixtures():
    folder = MODELS / f"v{VERSION}"
    folder.mkdir()  # those of a released version never change
    X = table(seed=1)[0][::45]
    expected = {}
    for kind in KINDS:
        fitted(kind).save(folder / f"{kind}.fastboost")
        expected[kind] = {name: p.tolist() for name, p in predictions(fitted(kind), X).items()}
    (folder / "hist_classes.pickle").write_bytes(pickle.dumps(fitted("hist_classes"), 4))
    rows = X.astype(object).where(X.notna(), None).to_dict("list")
    (folder / "expected.json").write_text(json.dumps({"X": rows, "models": expected}) + "\n")


if __name__ == "__main__":
    write_fixtures()
