"""Small awkward tables for the tests of other libraries' formats."""

import numpy as np
import pandas as pd

N_ROWS = 600


def array(seed=0, n_rows=N_ROWS):
    """With gaps, zeros and ties, and a column of codes last. Also a score for each row."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    X[:, 1] = np.where(rng.random(n_rows) < 0.4, 0, X[:, 1])
    X[:, 2] = X[:, 2].round(1)
    X[:, 4] = rng.choice([0, 1, 2, 5, 40, 77], n_rows)
    gaps = rng.random(X.shape) < [0.2, 0.05, 0, 0, 0.1]
    score = X[:, 0] + X[:, 1] * X[:, 2] + (X[:, 1] == 0) + (X[:, 4] % 2 == 0) + 2 * gaps[:, 0]
    X[gaps] = np.nan
    return X, score - gaps[:, 4] - 1 + rng.normal(size=n_rows) / 4


def unseen_array():
    """With gaps where training had none, and codes that it never saw."""
    X = array(1)[0]
    X[::7, 3], X[::5, 4] = np.nan, 9
    return X


def frame(seed=0, n_rows=N_ROWS, n_levels=40):
    """With categories of text, of integers and in order. Also a score for each row."""
    rng = np.random.default_rng(seed)
    X, score = array(seed, n_rows)
    cities = np.array([f"{'zé'[at % 2]} {at}" for at in range(n_levels)])
    drawn, sizes = (n_levels - 2) * rng.random(n_rows) ** 2, rng.integers(0, 3, n_rows)
    shops, gaps = rng.choice([-3, 7, 10**10, 8], n_rows), rng.random(n_rows) < 0.1
    columns = {
        "a b": X[:, 0],
        "city": pd.Categorical(np.where(gaps, None, cities[drawn.astype(int)]), cities),
        "zeros": X[:, 1],
        "size": pd.Categorical.from_codes(sizes, ["small", "medium", "large"], ordered=True),
        "shop": pd.Categorical(shops),
    }
    effects = np.sin(drawn.astype(int) * 7.0) * 2
    return pd.DataFrame(columns), score + np.where(gaps, 3, effects) + sizes + (shops == 7)


def target(kind, score):
    grades = np.digitize(score, np.quantile(score, [0.4, 0.7]))
    return {
        "number": score * 10,
        "positive": np.exp(score / 3),
        "share": 1 / (1 + np.exp(-score)),
        "binary": np.minimum(grades, 1),
        "classes": grades,
        "numbers": np.column_stack([score, score**2 + 5]),
        "times": np.rec.fromarrays(
            [np.arange(len(score)) % 4 > 0, np.exp(score / 3)], names="event,time"
        ),
        "labels": np.column_stack([grades == 0, grades == 1, grades > 0]).astype(int),
    }[kind]


def outputs(model, X):
    """What a booster of the other libraries predicts: for two classes, one probability."""
    if not hasattr(model, "predict_proba"):
        return model.predict(X)
    shares = model.predict_proba(X)
    return shares[:, 1] if shares.shape[1] == 2 and model.predict(X[:1]).ndim == 1 else shares


def fit_options(model, n_rows=N_ROWS):
    return {"qid": np.arange(n_rows) // 10} if "Ranker" in type(model).__name__ else {}
