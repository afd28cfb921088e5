"""The tables and learners that are tried on both sides of each threshold."""

import numpy as np
from every_loss import CLASSIFIERS, LEARNERS
from scipy.special import expit

TEST_ROWS = 10_000
TEST = slice(-TEST_ROWS, None)


def both_sides(*thresholds):
    return [threshold + step for threshold in thresholds for step in (0, 1)]


FAMILIES = ["hist squared", "hist log", "gradient squared", "adaboost discrete", "lgbm squared"]
WITHOUT_STOPPING = {"early_stopping": False}


def assert_no_jump(losses, tolerance=0.1):
    assert max(losses) <= (1 + tolerance) * min(losses), losses


def table(n_rows, n_columns=3):
    """The rows asked for and then the test rows, their signal, and the generator."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + TEST_ROWS, n_columns))
    return X, X[:, 0] + np.sin(2 * X[:, 1]), rng


def target_for(name, signal, rng):
    """Under a log link it spans several orders of size, and the second class is the rarer."""
    learner = LEARNERS[name]
    if name in CLASSIFIERS:
        return (rng.random(len(signal)) < expit(2 * signal - 3)).astype(int)
    if learner.log_link:
        return np.exp(2 * signal) * rng.gamma(4, 1 / 4, len(signal))
    return signal + rng.normal(0, 0.5, len(signal))
