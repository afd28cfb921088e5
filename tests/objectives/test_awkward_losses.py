"""Targets, weights and written losses on which boosting can stall, diverge or lose rows."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, mean_pinball_loss, mean_poisson_deviance

from fastboost import GradientBoostingClassifier, GradientBoostingRegressor, compat
from fastboost import HistGradientBoostingClassifier as Classifier
from fastboost import HistGradientBoostingRegressor as Regressor

rng = np.random.default_rng(0)
X, X_NEW = rng.normal(size=(2, 3000, 3))


def tied(X, kind):
    """A target that is exactly 0, or exactly its cap, in most rows."""
    rising = 6 + X[:, 1]
    return {
        "zeros": np.where(X[:, 0] > 0.4, rising, 0),
        "nearly all zeros": np.where(X[:, 0] > 1.7, rising, 0),
        "capped": np.where(X[:, 0] > 0.4, rising, 20),
        "zeros in the middle": np.where(np.abs(X[:, 0]) > 1, rising * np.sign(X[:, 0]), 0),
    }[kind]


class Pinball:
    def __init__(self, quantile):
        self.quantile = quantile

    def loss(self, y, raw):
        return self.gradient(y, raw) * (raw - y)

    def gradient(self, y, raw):
        return np.where(raw > y, 1 - self.quantile, -self.quantile)


ROBUST = {
    "hist median": (Regressor("absolute_error"), 0.5),
    "hist low": (Regressor("quantile", quantile=0.2), 0.2),
    "hist high": (Regressor("quantile", quantile=0.8), 0.8),
    "hist huber": (Regressor("huber"), 0.5),
    "hist written": (Regressor(Pinball(0.5), max_iter=30, learning_rate=0.3), 0.5),
    "gradient median": (GradientBoostingRegressor(loss="absolute_error"), 0.5),
    "gradient high": (GradientBoostingRegressor(loss="quantile", alpha=0.8), 0.8),
    "gradient huber": (GradientBoostingRegressor(loss="huber"), 0.5),
    "lightgbm l1": (compat.LGBMRegressor(objective="l1"), 0.5),
    "xgboost median": (compat.XGBRegressor(objective="reg:absoluteerror"), 0.5),
}


@pytest.mark.parametrize("kind", ["zeros", "nearly all zeros", "capped", "zeros in the middle"])
@pytest.mark.parametrize("name", ROBUST)
def test_tied_targets_are_learned(name, kind):
    (model, quantile), y, truth = ROBUST[name], tied(X, kind), tied(X_NEW, kind)
    constant = np.full(len(truth), np.quantile(y, quantile))
    ours, flat = (
        mean_pinball_loss(truth, p, alpha=quantile)
        for p in (model.fit(X, y).predict(X_NEW), constant)
    )
    assert ours < 0.3 * flat


@pytest.mark.parametrize("n_rows", [49_999, 50_000])
def test_small_counts_are_learned_beside_large_ones(n_rows):
    rng = np.random.default_rng(1)
    X = np.c_[rng.integers(12, size=60_000), rng.integers(2, size=60_000)]
    y = rng.poisson(np.geomspace(0.5, 1e5, 12)[X[:, 0]] * (1 + X[:, 1]))
    model = Regressor("poisson", learning_rate=0.3, early_stopping=False)
    predictions = model.fit(X[:n_rows], y[:n_rows]).predict(X[50_000:])
    assert mean_poisson_deviance(y[50_000:], predictions) < 1.1


def test_small_residuals_are_learned_beside_large_ones_under_weights():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(50_000, 2))
    large = rng.random(50_000) < 0.05
    X[large] = 0  # so that no split can fit their noise
    y = np.where(large, 1e6 * (-1) ** np.cumsum(large), X[:, 0])
    model = Regressor(max_iter=40, early_stopping=False)
    model.fit(np.c_[X, large], y, rng.uniform(0.5, 2, 50_000))
    predictions = model.predict(np.c_[X, large])[~large]
    assert np.std(predictions - y[~large]) < 0.15


@pytest.mark.parametrize("heavy", [1e3, 1e6, 1e9])
def test_one_heavy_row_hides_no_split(heavy):
    x = np.arange(200) % 2
    model = Classifier().fit(x[:, None], x, np.append(heavy, np.ones(199)))
    assert model.predict_proba([[1]])[0, 1] > 0.9


class PseudoHuber:
    """Its Hessian vanishes on large residuals."""

    def loss(self, y, raw):
        return np.hypot(1, raw - y)

    def gradient(self, y, raw):
        return (raw - y) / np.hypot(1, raw - y)

    def hessian(self, y, raw):
        return np.hypot(1, raw - y) ** -3


class Huber(PseudoHuber):
    """Its Hessian is zero on most rows."""

    def loss(self, y, raw):
        return self.gradient(y, raw) * (raw - y - self.gradient(y, raw) / 2)

    def gradient(self, y, raw):
        return np.clip(raw - y, -1, 1)

    def hessian(self, y, raw):
        return 1.0 * (np.abs(raw - y) < 1)


class AbsoluteWithHessian(Pinball):
    def __init__(self, hessian):
        super().__init__(0.5)
        self.hessian = lambda y, raw: np.full(len(raw), hessian)


WRITTEN = {
    "vanishing": PseudoHuber(),
    "partly zero": Huber(),
    "zero": AbsoluteWithHessian(0.0),
    "tiny": AbsoluteWithHessian(1e-12),
    "made up": AbsoluteWithHessian(1.0),
}


@pytest.mark.parametrize("unit", [1e-3, 10, 1e5])
@pytest.mark.parametrize("name", WRITTEN)
def test_a_misleading_hessian_neither_stalls_nor_diverges(name, unit):
    model = Regressor(WRITTEN[name], max_iter=20, learning_rate=0.3).fit(X, unit * X[:, 0])
    assert model.score(X_NEW, unit * X_NEW[:, 0]) > 0.95


@pytest.mark.parametrize("name", ["vanishing", "partly zero", "zero"])
@pytest.mark.parametrize("kind", [compat.LGBMRegressor, compat.XGBRegressor])
def test_nor_does_it_in_compat(kind, name):
    loss = WRITTEN[name]
    model = kind(objective=lambda y, p: (loss.gradient(y, p), loss.hessian(y, p)), n_estimators=60)
    assert model.fit(X, 500 + 100 * X[:, 0]).score(X_NEW, 500 + 100 * X_NEW[:, 0]) > 0.9


@pytest.mark.parametrize("unit", [10, 1e4])
def test_xgboosts_pseudo_huber_is_learned_at_any_scale(unit):
    model = compat.XGBRegressor(objective="reg:pseudohubererror", n_estimators=30)
    assert model.fit(X, unit * (5 + X[:, 0])).score(X_NEW, unit * (5 + X_NEW[:, 0])) > 0.85


@pytest.mark.parametrize("unit", [1e-9, 1, 30, 1e9])
@pytest.mark.parametrize("loss", ["pseudo_huber", "fair", "smooth_absolute_error"])
def test_so_are_the_named_losses_whose_hessians_vanish(loss, unit):
    y = unit * (5 + X[:, 0])
    y[::100] = 1e6 * unit
    model = Regressor(loss, max_iter=30, learning_rate=0.3, huber_delta=min(unit, 1)).fit(X, y)
    assert model.score(X_NEW, unit * (5 + X_NEW[:, 0])) > 0.9


class LogLoss:
    def loss(self, y, raw):
        return np.logaddexp(0, raw) - y * raw

    def gradient(self, y, raw):
        return expit(raw) - y


@pytest.mark.parametrize("kind", [Classifier, GradientBoostingClassifier])
def test_leaves_of_one_class_do_not_run_away_without_a_hessian(kind):
    rng = np.random.default_rng(3)
    y, truth = (rng.random(3000) < expit(1.5 * rows[:, 0] - 3.5) for rows in (X, X_NEW))
    written, built_in = (
        log_loss(truth, kind(loss=loss).fit(X, y).predict_proba(X_NEW))
        for loss in (LogLoss(), "log_loss")
    )
    assert written < 1.1 * built_in
