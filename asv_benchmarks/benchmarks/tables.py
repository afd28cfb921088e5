"""Generated tables, shared by the asv benchmarks and the race."""

from functools import partial

import numpy as np
from scipy import sparse


def signal(X, rng):
    """A smooth function of up to 20 columns, with interactions, of about unit variance."""
    used = rng.permutation(X.shape[1])[:20]
    total = np.zeros(len(X))
    for a, b, weight in zip(used, np.roll(used, 1), rng.normal(size=len(used)), strict=True):
        total += weight * (np.sin(2 * X[:, a]) + 0.5 * X[:, a] * (X[:, b] > 0))
    return (total - total.mean()) / total.std()


def dense(n_rows, n_columns, classes=2, positives=0.5, seed=0):
    """Normal float32 columns. With no classes, the target is continuous."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    y = signal(X, rng) + 0.5 * rng.standard_normal(n_rows)
    if not classes:
        return X, y
    cuts = [1 - positives] if classes == 2 else np.arange(1, classes) / classes
    return X, np.digitize(y, np.quantile(y, cuts))


def censored(risks, seed=1):
    """Survival targets, of which about half are censored."""
    times, ends = np.random.default_rng(seed).exponential(size=(2, len(risks)))
    times *= np.exp(-risks)
    return np.rec.fromarrays([times < ends, np.minimum(times, ends)], names="event,time")


def categorical(n_rows, classes=5, seed=0):
    """A data frame of two numeric and ten categorical columns, with 4 to 5,000 levels."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    scores, columns = rng.gumbel(size=(n_rows, classes)), {}
    for j, levels in enumerate([4, 7, 12, 20, 35, 60, 120, 240, 900, 5000]):
        codes = (levels * rng.random(n_rows) ** 2).astype(int)
        scores += 0.5 * rng.normal(size=(levels, classes))[codes]
        columns[f"c{j}"] = pd.Categorical.from_codes(codes, [f"level {i}" for i in range(levels)])
    for j in range(2):
        columns[f"x{j}"] = rng.normal(size=n_rows)
        scores += np.outer(columns[f"x{j}"], rng.normal(size=classes))
    return pd.DataFrame(columns), scores.argmax(axis=1)


def level_codes(frame):
    """The frame with each level as its code, for libraries that take only numbers."""
    return frame.apply(lambda column: column.cat.codes if column.dtype == "category" else column)


def word_counts(n_rows, n_columns, per_row=60, seed=0):
    """A CSR matrix of counts, whose columns' frequencies fall off as those of words do."""
    rng = np.random.default_rng(seed)
    columns = (n_columns ** rng.random(n_rows * per_row)).astype(np.int32) - 1
    rows = np.repeat(np.arange(n_rows, dtype=np.int32), per_row)
    X = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), (n_rows, n_columns))
    scores = X @ rng.normal(size=n_columns)
    return X, (scores + rng.logistic(size=n_rows) > np.median(scores)).astype(int)


def few_valued(n_rows, n_columns):
    """Columns of 2 to 30 whole numbers."""
    X, y = dense(n_rows, n_columns)
    levels = np.resize([2, 3, 5, 9, 16, 30], n_columns).astype(np.float32)
    return np.floor(levels / (1 + np.exp(-X))), y


def half_missing(n_rows, n_columns):
    X, y = dense(n_rows, n_columns)
    X[np.random.default_rng(1).random(X.shape, np.float32) < 0.5] = np.nan
    return X, y


def mostly_zero(n_rows, n_columns):
    """A dense array whose columns are from 70% to 98% zeros."""
    X, y = dense(n_rows, n_columns)
    return np.maximum(X - np.linspace(0.5, 2, n_columns, dtype=np.float32), 0), y


KINDS = {
    "dense": dense,
    "few": few_valued,
    "missing": half_missing,
    "zeros": mostly_zero,
    "rare": partial(dense, positives=0.01),
    "regression": partial(dense, classes=0),
    "categorical": categorical,
    "words": word_counts,
    **{f"classes{k}": partial(dense, classes=k) for k in range(3, 31)},
}


def generate(name):
    """The table of a name such as dense_1m_28: its kind, rows and columns."""
    kind, *sizes = name.split("_")
    return KINDS[kind](*(int(size.replace("k", "000").replace("m", "000000")) for size in sizes))
