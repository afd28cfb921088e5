"""Targets, weights and written losses on which boosting can stall, diverge or lose rows."""

import numpy as np
import pytest
from scipy.special import expit, huber
from sklearn.metrics import (
    log_loss,
    mean_pinball_loss,
    mean_poisson_deviance,
    mean_tweedie_deviance,
)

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


@pytest.mark.parametrize("cut", [0.8, 1.2, 1.8], ids=["78% zeros", "87% zeros", "95% zeros"])
def test_huber_takes_no_ordinary_target_for_an_outlier_among_zeros(cut):
    rng = np.random.default_rng(4)
    y, truth = ((rng.random(3000) < expit(5 * (rows[:, 0] - cut))) * 1.0 for rows in (X, X_NEW))
    adaptive, fixed = (
        huber(
            1, Regressor("huber", huber_delta=delta, max_depth=2).fit(X, y).predict(X_NEW) - truth
        )
        for delta in (None, 1)
    )
    assert adaptive.mean() < 1.1 * fixed.mean()


@pytest.mark.parametrize(("quantile", "sign"), [(0.1, 1), (0.9, -1)])
def test_a_quantile_among_ties_does_not_chase_single_rows(quantile, sign):
    rng = np.random.default_rng(5)
    y, truth = (sign * (rng.random(3000) < expit(3 * rows[:, 0] - 5)) for rows in (X, X_NEW))
    model = GradientBoostingRegressor(loss="quantile", alpha=quantile).fit(X[:1000], y[:1000])
    ours, flat = (
        mean_pinball_loss(truth, p, alpha=quantile) for p in (model.predict(X_NEW), 0 * truth)
    )
    assert ours < 1.1 * flat


@pytest.mark.parametrize(("n_ties", "fewest_rows"), [(499, 1), (501, 17)])
def test_leaves_need_more_rows_only_where_most_targets_tie(n_ties, fewest_rows):
    x = np.arange(1000)
    y = np.where(x < n_ties, 0, 1 + x / 1000)
    flags = np.c_[x < 1, x < 16, x < 17]
    for column, n_rows in enumerate([1, 16, 17]):
        model = GradientBoostingRegressor(loss="quantile", alpha=0.1, n_estimators=1)
        predictions = model.fit(flags[::-1, [column]], y).predict([[False], [True]])
        assert (predictions[1] > predictions[0]) == (n_rows >= fewest_rows)


@pytest.mark.parametrize("kind", [Regressor, GradientBoostingRegressor])
@pytest.mark.parametrize(
    ("n_rows", "size", "followed"),
    [(9, 1e9, False), (10, 1e9, True), (9, 600, False), (9, 400, True)],
)
def test_a_leaf_follows_wild_targets_only_if_it_has_enough(kind, n_rows, size, followed):
    y = X[:, 0].copy()  # nine in ten lie within 1.65 of the median
    y[:n_rows] = size
    flag = np.arange(len(y))[:, None] < 20
    model = kind(loss="quantile", **{"quantile" if kind is Regressor else "alpha": 0.9})
    assert model.fit(flag, y).predict([[True]]) == pytest.approx(size * followed, rel=0.01, abs=3)


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_one_heavy_outlier_sets_no_leaf(loss):
    y, weights = np.append(1e9, X[1:, 0]), np.append(100, np.ones(2999))
    assert Regressor(loss).fit(X, y, weights).score(X_NEW, X_NEW[:, 0]) > 0.9


def test_nor_does_it_set_a_leaf_that_is_found_by_a_search():
    y, weights = np.append(1e9, 100 * X[1:, 0]), np.append(100, np.ones(2999))
    model = compat.XGBRegressor(objective="reg:pseudohubererror", n_estimators=30)
    assert model.fit(X, y, sample_weight=weights).score(X_NEW, 100 * X_NEW[:, 0]) > 0.9


@pytest.mark.parametrize("power", [1, 1.5])
@pytest.mark.parametrize("weight", [None, 3])
def test_a_leaf_of_zeros_falls_until_it_expects_about_one_positive_target(power, weight):
    x = np.arange(400) % 2
    weights = weight and np.where(np.arange(400) < 200, 1, weight)
    model = Regressor("tweedie", tweedie_power=power).fit(x[:, None], 7 * x, weights)
    n_zeros = 200 if weight is None else 400
    low, high = model.predict([[0], [1]])
    assert 1 <= low * n_zeros / (7 * power**2) < np.exp(0.2)  # the length of one step
    assert high == pytest.approx(7, rel=1e-3)


@pytest.mark.parametrize("name", ["moderate", "exposures"])
def test_tweedie_beats_a_constant_on_nearly_all_zeros_under_weights(name):
    rng = np.random.default_rng(6)
    y, truth = (
        rng.gamma(4, 1, 3000) * (rows[:, 0] + rng.logistic(0, 0.3, 3000) > 1.6)
        for rows in (X, X_NEW)
    )
    weights = {"moderate": rng.uniform(0.5, 2, 3000), "exposures": rng.integers(1, 366, 3000)}[name]
    model = Regressor("tweedie").fit(X, y, weights)
    ours, flat = (
        mean_tweedie_deviance(truth, p, power=1.5)
        for p in (model.predict(X_NEW), np.full(3000, y.mean()))
    )
    assert ours < 0.7 * flat


def test_stumps_go_on_learning_beside_zeros_that_cannot_be_lowered():
    X = np.indices((2, 2, 500)).reshape(3, -1).T[:, :2]
    y = X[:, 0] * (1 + 0.05 * X[:, 1])
    model = Regressor("tweedie", max_depth=1).fit(X, y)
    assert model.predict([[1, 0], [1, 1]]) == pytest.approx([1, 1.05], abs=0.005)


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


@pytest.mark.parametrize("unit", [1, 1e6, 1e13])
def test_the_squared_log_error_is_learned_at_any_scale(unit):
    model = Regressor("squared_log_error", max_iter=40, learning_rate=0.3)
    predictions = model.fit(X, unit * np.exp(X[:, 0])).predict(X_NEW)
    assert np.abs(np.log(predictions / unit) - X_NEW[:, 0]).mean() < 0.05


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
