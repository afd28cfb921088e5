"""Each method straight from its definition, in slow float64 NumPy, on the training rows."""

from collections import namedtuple

import numpy as np
from scipy.special import expit, softmax, xlogy

Stage = namedtuple("Stage", "output vote error", defaults=(None, None))


def table(task, n=300, seed=0):
    """X, y and weights. `task` is a number of classes, "real" or "positive".

    No column has more values than bins, and the uneven weights keep splits from tying.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4)).round(1)
    y = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + rng.normal(size=n) / 2
    if task == "positive":
        y = np.exp(y / 3)
    elif task != "real":
        y = np.digitize(y, np.quantile(y, np.linspace(0, 1, task + 1)[1:-1] ** 1.2))
    return X, y, rng.uniform(0.5, 2, n)


# Trees. A gain takes the sums of the row statistics on each side, one row for each candidate.


def gain_of(score):
    return lambda left, right: score(left) + score(right) - score(left + right)


def entropy(sums):
    return -xlogy(sums, sums / sums.sum(axis=-1, keepdims=True)).sum(axis=-1)


def gain_ratio(left, right):
    sides = np.stack([left.sum(axis=-1), right.sum(axis=-1)], axis=-1)
    return CRITERIA["entropy"](left, right) / entropy(sides) * sides.sum(axis=-1)


CRITERIA = {
    "gini": gain_of(lambda sums: (sums**2).sum(axis=-1) / sums.sum(axis=-1)),
    "entropy": gain_of(lambda sums: -entropy(sums)),
    "gain_ratio": gain_ratio,
    "error": gain_of(lambda sums: sums.max(axis=-1)),
}


def shrink(gradient, l1):
    return np.sign(gradient) * np.maximum(np.abs(gradient) - l1, 0)


def newton_gain(l1=0, l2=0):
    return gain_of(lambda sums: shrink(sums[..., 0], l1) ** 2 / (sums[..., 1] + l2))


def midpoints(ranks):
    present = np.unique(ranks)
    return (present[1:] + present[:-1] - 1) / 2


def grow(X, stats, gain, depth, min_rows=1, mask=None):
    """Each row's leaf. The lowest column wins a tie, and then the lowest threshold."""
    ranks = [np.unique(column, return_inverse=True)[1] for column in X.T]
    leaves = np.zeros(len(X), int)
    mask = np.ones(len(X), bool) if mask is None else mask
    for _ in range(depth):
        right = np.zeros(len(X), bool)
        for leaf in np.unique(leaves):
            rows = (leaves == leaf) & mask
            sides = np.vstack([column > midpoints(column[rows])[:, None] for column in ranks])
            sizes = sides[:, rows].sum(axis=1)
            sides = sides[(sizes >= min_rows) & (sizes <= rows.sum() - min_rows)]
            gains = gain(~sides[:, rows] @ stats[rows], sides[:, rows] @ stats[rows])
            if len(sides) and gains.max() > 1e-12 * np.abs(stats[rows]).sum():
                right |= (leaves == leaf) & sides[np.argmax(gains >= gains.max() * (1 - 1e-12))]
        leaves = 2 * leaves + right
    return np.unique(leaves, return_inverse=True)[1]


def per_leaf(leaves, value, mask=True):
    """For each row, `value` of the flags of the rows in its leaf."""
    return np.array([value((leaves == leaf) & mask) for leaf in range(leaves.max() + 1)])[leaves]


def regression_tree(X, targets, w, depth, mask=None):
    leaves = grow(X, np.c_[w * targets, w], newton_gain(), depth, mask=mask)
    return per_leaf(
        leaves, lambda r: np.average(targets[r], weights=w[r]), True if mask is None else mask
    )


def quantile(values, w, q):
    """The least value with that share of the weight at or below it."""
    order = np.argsort(values)
    return values[order][np.argmax(np.cumsum(w[order]) >= q * w.sum())]


def middle_quantile(values, w, q):
    """The midpoint of the range of values that minimise the pinball loss."""
    return (quantile(values, w, q - 1e-12) - quantile(-values, w, 1 - q - 1e-12)) / 2


def heavy(w, trimming):
    return w >= middle_quantile(w, w, trimming)


# The AdaBoost family.


def discrete(X, y, w, n_stages, rate=1, depth=1, criterion="gini", trimming=0):
    """The output is each class's sum of votes."""
    classes = np.eye(y.max() + 1)
    votes, w = np.zeros((len(y), len(classes))), w / w.sum()
    for _ in range(n_stages):
        stats, mask = classes[y] * w[:, None], heavy(w, trimming)
        leaves = grow(X, stats, CRITERIA[criterion], depth, mask=mask)
        predicted = per_leaf(leaves, lambda r, s=stats: s[r].sum(axis=0).argmax(), mask)
        error = w[predicted != y].sum()
        vote = rate * (np.log((1 - error) / error) + np.log(len(classes) - 1))
        w = w * np.exp(vote * (predicted != y))
        w, votes = w / w.sum(), votes + vote * classes[predicted]
        yield Stage(votes, vote, error)


def confidence_rated(X, y, w, n_stages, algorithm, rate=1, depth=1, criterion="gini"):
    """Real or Gentle AdaBoost for y of 0 and 1. The output is the log-odds, 2 F."""
    sign, F = 2 * y - 1, np.zeros(len(y))
    for _ in range(n_stages):
        w = w / w.sum()
        stats = np.eye(2)[y] * w[:, None]
        leaves = grow(X, stats, CRITERIA[criterion], depth)
        minus, plus = per_leaf(leaves, lambda r, s=stats: s[r].sum(axis=0)).T
        if algorithm == "real":
            f = np.log((plus + 1e-6) / (minus + 1e-6)) / 2
        else:
            f = (plus - minus) / (plus + minus)
        error = w[(f > 0) != y].sum()
        F, w = F + rate * f, w * np.exp(-sign * rate * f)
        yield Stage(2 * F, rate, error)


def samme_r(X, y, w, n_stages, rate=1, depth=1):
    """The output is the mean over the stages of a score for each class."""
    K, F = y.max() + 1, 0
    coding = np.where(np.eye(K)[y], 1, -1 / (K - 1))
    for n in range(1, n_stages + 1):
        w = w / w.sum()
        stats = np.eye(K)[y] * w[:, None]
        leaves = grow(X, stats, CRITERIA["gini"], depth)
        shares = np.maximum(per_leaf(leaves, lambda r, s=stats: s[r].sum(axis=0)), 1e-6)
        logs = np.log(shares / shares.sum(axis=1, keepdims=True))
        F = F + (K - 1) * (logs - logs.mean(axis=1, keepdims=True))
        yield Stage(F / n, 1, w[logs.argmax(axis=1) != y].sum())
        w = w * np.exp(-rate * (K - 1) / K * (coding * logs).sum(axis=1))


def logitboost(X, y, w, n_stages, rate=1, depth=1, trimming=0):
    K = y.max() + 1
    t = np.eye(K)[y] if K > 2 else y[:, None]
    F = np.zeros(t.shape)
    for _ in range(n_stages):
        p = softmax(F, axis=1) if K > 2 else expit(2 * F)
        z, weights = np.clip((t - p) / (p * (1 - p)), -4, 4), w[:, None] * p * (1 - p)
        mask = heavy(weights.sum(axis=1), trimming)
        f = np.column_stack(
            [regression_tree(X, z[:, k], weights[:, k], depth, mask) for k in range(t.shape[1])]
        )
        F = F + rate * ((K - 1) / K * (f - f.mean(axis=1, keepdims=True)) if K > 2 else f / 2)
        yield Stage(F if K > 2 else 2 * F[:, 0])


def r2(X, y, w, n_stages, loss, rate=1, depth=3):
    predictions, votes = [], []
    for _ in range(n_stages):
        w = w / w.sum()
        predictions.append(regression_tree(X, y, w, depth))
        relative = np.abs(predictions[-1] - y) / np.abs(predictions[-1] - y).max()
        lost = {"linear": relative, "square": relative**2, "exponential": 1 - np.exp(-relative)}
        error = w @ lost[loss]
        if error >= 0.5:
            return
        beta = error / (1 - error)
        votes.append(rate * np.log(1 / beta))
        w = w * beta ** (rate * (1 - lost[loss]))
        medians = [quantile(row, np.array(votes), 0.5) for row in np.transpose(predictions)]
        yield Stage(np.array(medians), votes[-1], error)


# Gradient boosting. Targets and raw scores have a column for each tree of a stage.


def derivatives(loss, t, F, parameter):
    """The gradient, and the Hessian or None."""
    if loss == "squared_error":
        return F - t, np.ones(F.shape)
    if loss in ("absolute_error", "quantile"):
        return ((t < F) - parameter) * (t != F) * (2 if loss == "absolute_error" else 1), None
    if loss == "huber":
        return np.clip(F - t, -parameter, parameter), None
    if loss in ("poisson", "gamma", "tweedie"):
        a, b = np.exp((2 - parameter) * F), t * np.exp((1 - parameter) * F)
        return a - b, (2 - parameter) * a - (1 - parameter) * b
    if loss == "exponential":
        return (1 - 2 * t) * np.exp((1 - 2 * t) * F), np.exp((1 - 2 * t) * F)
    p = softmax(F, axis=1) if F.shape[1] > 1 else expit(F)
    return p - t, p * (1 - p)


def starting_score(loss, t, w, parameter):
    if loss in ("absolute_error", "quantile", "huber"):
        return middle_quantile(t[:, 0], w, 0.5 if loss == "huber" else parameter)
    mean = np.average(t, axis=0, weights=w)
    if loss == "squared_error":
        return mean
    if loss in ("poisson", "gamma", "tweedie"):
        return np.log(mean)
    if len(mean) > 1:
        return np.log(mean) - np.log(mean).mean()
    return np.log(mean / (1 - mean)) / (2 if loss == "exponential" else 1)


def gradient_boosting(
    X, y, w, n_stages, loss, rate, depth, min_rows=1, newton=False, l1=0, l2=0, alpha=0.9,
    masks=None,
):  # fmt: skip
    """Friedman's method, or with `newton`, Newton boosting."""
    t = np.eye(y.max() + 1)[y] if loss == "log_loss" and y.max() > 1 else y[:, None]
    K = t.shape[1]
    parameter = {"absolute_error": 0.5, "poisson": 1, "gamma": 2, "tweedie": 1.5}.get(loss, alpha)
    F = np.zeros(t.shape) + starting_score(loss, t, w, parameter)
    for mask in masks or [np.ones(len(y), bool)] * n_stages:
        residuals = (t - F)[:, 0]
        if loss == "huber":
            parameter = middle_quantile(np.abs(residuals), w, alpha)
        g, h = derivatives(loss, t, F, parameter)
        F = F.copy()
        for k in range(K):
            stats = np.c_[w * g[:, k], w * (h[:, k] if newton and h is not None else 1)]
            leaves = grow(X, stats, newton_gain(l1, l2), depth, min_rows, mask)
            for leaf in np.unique(leaves):
                r = (leaves == leaf) & mask
                if h is not None:
                    value = -shrink(w[r] @ g[r, k], l1) / (w[r] @ h[r, k] + l2)
                    value *= (K - 1) / K if K > 1 and not newton else 1
                elif loss == "huber":
                    value = middle_quantile(residuals[r], w[r], 0.5)
                    pulls = np.clip(residuals[r] - value, -parameter, parameter)
                    value += np.average(pulls, weights=w[r])
                else:
                    value = middle_quantile(residuals[r], w[r], parameter)
                F[leaves == leaf, k] += rate * value
        yield Stage(F if K > 1 else F[:, 0])


def assert_follows(outputs, stages, atol=1e-5):
    for number, (output, stage) in enumerate(zip(outputs, stages, strict=True)):
        np.testing.assert_allclose(output, stage.output, 0, atol, err_msg=f"stage {number}")
