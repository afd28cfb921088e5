"""The tables whose models are explained and described, and the way that each row goes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fastboost._data.table import Table


def numbers(n_rows=400, n_columns=5, n_classes=0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    y = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]) + X[:, 3:].sum(axis=1) / 2
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def frame(n_rows=6000):
    """The column "city" has enough levels, and common enough ones, to make three features."""
    rng = np.random.default_rng(0)
    city = np.where(rng.random(n_rows) < 0.4, rng.integers(2, size=n_rows), 2)
    city = np.where(city == 2, (rng.random(n_rows) ** 2 * 400).astype(int), city)
    colour, x = rng.integers(-1, 5, n_rows), rng.normal(size=n_rows)
    y = rng.normal(size=400)[city] + ((city > 60) | (city == 1)) * x * 2 + (colour % 2) * (1 + x)
    X = pd.DataFrame(
        {
            "city": [f"c{number}" for number in city],
            "x": np.where(rng.random(n_rows) < 0.1, np.nan, x),
            "colour": pd.Categorical.from_codes(colour, list("abcde")),
            "day": np.datetime64("2020-01-01") + (x * 50 + rng.normal(size=n_rows)).astype("m8[D]"),
        }
    )
    return X, y


def goes_left(model, X):
    """For each split and row, by predicting with a stump that has that split alone."""
    ensemble = model._model.trees
    stumps = ensemble.forest.splits.copy()
    stumps["leaf"], stumps["children"] = 0, (~0, ~1)
    zeros = np.zeros(2 * len(stumps))
    forest = replace(
        ensemble.forest,
        splits=stumps,
        split_offsets=np.arange(len(stumps) + 1),
        leaf_offsets=2 * np.arange(len(stumps) + 1),
        weights=np.ones(len(stumps)),
        values=zeros,
        outputs=zeros.astype(np.int32),
        counts=zeros,
        width=1,
    )
    return (
        replace(ensemble, source=forest, scales=np.ones(len(forest)), trees_per_stage=1).apply(
            Table(X), 1
        )
        == 0
    )
