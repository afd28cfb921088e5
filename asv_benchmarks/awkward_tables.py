"""Seeded tables for the quality race, each with a kind of columns, of target and of weights.

The columns come with a signal of about unit variance, and a target is drawn from that signal.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

TEST_ROWS = 20_000
TAIL_ROWS = 30  # the fewest training rows that a rule about a column's tail applies to


class Table(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray | None
    X_test: pd.DataFrame
    y_test: np.ndarray


def plain(rng, n_train):
    """Training rows and then test rows, and their signal. The last column is noise."""
    X = pd.DataFrame(rng.normal(size=(n_train + TEST_ROWS, 5)), columns=list("abcde"))
    return X, 0.7 * X.a + 0.7 * np.sin(2 * X.b) + 0.5 * X.c * np.sign(X.d)


def skewed(rng, n_train):
    """Columns that span many orders of size, are mostly zero, or have few values."""
    X, _ = plain(rng, n_train)
    X = X.assign(a=np.exp(3 * X.a), b=np.maximum(X.b - 0.8, 0), c=np.floor(np.exp(X.c)))
    return X, 0.25 * np.log(X.a) + 1.5 * X.b + 0.7 * np.log1p(X.c) * np.sign(X.d) - 0.2


def tail_rules(rng, n_train):
    """The top of one column, and a rare marker below the values of another, change the signal."""
    X, signal = plain(rng, n_train)
    share = max(0.001, TAIL_ROWS / n_train)
    top, marked = X.e > X.e.quantile(1 - share), rng.random(len(X)) < share
    X = X.assign(e=np.exp(2 * X.e), f=np.where(marked, -99999, rng.normal(size=len(X))))
    return X, signal + 4 * top - 4 * marked


def drifting(rng, n_train):
    """Rows in order of time, with a trend. The test rows follow the training rows closely."""
    X, signal = plain(rng, n_train)
    time = np.append(np.linspace(0, 1, n_train), np.linspace(1, 1.05, TEST_ROWS))
    return X.assign(time=time, e=X.e + 3 * time), signal + 1.5 * (time - 0.5)


def grouped(rng, n_train):
    """Runs of 20 rows share an id and an effect. No test row's group is seen in training."""
    X, signal = plain(rng, n_train)
    group = np.arange(len(X)) // 20
    effect = rng.normal(0, 0.5, group[-1] + 1)[group]
    return X.assign(group=pd.Categorical(group)), signal + effect


def with_levels(n_levels):
    def columns(rng, n_train):
        """Levels of uneven sizes, each with an effect and a slope of its own."""
        X, signal = plain(rng, n_train)
        level = (n_levels * rng.random(len(X)) ** 2).astype(int)
        effect, slope = rng.normal(size=(2, n_levels))[:, level]
        X = X.assign(level=pd.Categorical(rng.permutation(n_levels)[level]))
        return X, 0.7 * signal + 0.6 * effect + 0.3 * slope * X.e

    return columns


COLUMNS = {
    "plain": plain,
    "skewed": skewed,
    "tail_rules": tail_rules,
    "drifting": drifting,
    "grouped": grouped,
    "some_levels": with_levels(60),
    "many_levels": with_levels(1000),
}


def amounts(rng, signal):
    return np.exp(0.6 * signal) * rng.gamma(16, 1 / 16, len(signal))


def mostly_zero(cut):
    def target(rng, signal):
        return amounts(rng, signal) * (rng.random(len(signal)) < expit(5 * (signal - cut)))

    return target


def with_outliers(rng, signal):
    """Only training rows are corrupted, so that the score measures the harm to the other rows."""
    wild = rng.random(len(signal)) < 0.01
    wild[-TEST_ROWS:] = False
    return np.where(wild, 999_999_999, amounts(rng, signal))


def graded(*cuts, noise=0.3):
    return lambda rng, signal: np.digitize(signal + rng.logistic(0, noise, len(signal)), cuts)


def rarely(rng, signal, share):
    """The rows whose noisy signal is among the highest, by the training rows' standard."""
    noisy = signal + rng.logistic(0, 0.3, len(signal))
    return noisy > np.quantile(noisy[:-TEST_ROWS], 1 - share)


def censored(rng, signal):
    """Times, of which about half are cut short and negated. Test rows keep their true times."""
    times = 100 * amounts(rng, signal)
    last_seen = rng.uniform(0, 200, len(signal))
    last_seen[-TEST_ROWS:] = np.inf
    return np.where(times < last_seen, times, -last_seen)


ROBUST = ("absolute", "huber", "quantile_low", "quantile_high", "pseudo_huber", "fair")
ANY_SIGN = ("squared", *ROBUST, "expectile")
NOT_NEGATIVE = (*ANY_SIGN, "poisson", "tweedie", "squared_log")
POSITIVE = (*NOT_NEGATIVE, "gamma", "percentage")
TWO_CLASSES, MORE_CLASSES = ("log_loss", "hinge"), ("multiclass", "one_against_all")
SURVIVAL = ("cox", "aft")

# How each target is drawn, and the losses that make sense for it.
TARGETS = {
    "plain": (lambda rng, signal: signal + rng.normal(0, 0.3, len(signal)), ANY_SIGN),
    "amounts": (amounts, POSITIVE),
    "zero_heavy": (mostly_zero(0.4), NOT_NEGATIVE),
    "nearly_all_zero": (mostly_zero(1.7), NOT_NEGATIVE),
    "capped": (lambda rng, signal: np.minimum(amounts(rng, signal), 0.85), POSITIVE),
    "heavy_tailed": (lambda rng, signal: rng.lognormal(1.3 * signal, 0.7), POSITIVE),
    "outliers": (with_outliers, ROBUST),
    "tiny": (lambda rng, signal: 1e-9 * amounts(rng, signal), POSITIVE),
    "huge": (lambda rng, signal: 1e12 * amounts(rng, signal), POSITIVE),
    "wide_counts": (
        lambda rng, signal: rng.poisson(10 ** np.clip(2 + 1.5 * signal, -1, 6)),
        NOT_NEGATIVE,
    ),
    "two_classes": (graded(0), TWO_CLASSES),
    "rare_positives": (lambda rng, signal: rarely(rng, signal, 0.01).astype(int), TWO_CLASSES),
    "rare_class": (
        lambda rng, signal: np.where(rarely(rng, signal, 0.005), 2, graded(0)(rng, signal)),
        MORE_CLASSES,
    ),
    "many_classes": (graded(*np.linspace(-1.5, 1.5, 9), noise=0.15), MORE_CLASSES),
    "shares": (lambda rng, signal: rng.binomial(9, expit(3 * signal - 3)) / 9, ("cross_entropy",)),
    "censored": (censored, SURVIVAL),
}

# Weights are independent of the rows, so test rows need none, and their score is less noisy.
WEIGHTS = {
    "none": lambda rng, n: None,
    "moderate": lambda rng, n: rng.uniform(0.5, 2, n),
    "heavy_tailed": lambda rng, n: rng.lognormal(0, 2, n),
    "one_heavy": lambda rng, n: np.where(np.arange(n) == n // 2, 1e6, 1),
    "tiny": lambda rng, n: 1e-9 * rng.uniform(0.5, 2, n),
}


def generate(target, columns, weights, n_train, seed):
    rng = np.random.default_rng(seed)
    X, signal = COLUMNS[columns](rng, n_train)
    y = TARGETS[target][0](rng, signal.to_numpy())
    train, test = slice(n_train), slice(n_train, None)
    return Table(X[train], y[train], WEIGHTS[weights](rng, n_train), X[test], y[test])
