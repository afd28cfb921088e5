"""The less common losses against their definitions, and as models."""

import pickle

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, huber, xlogy
from sklearn.base import clone, is_classifier

import fastboost
from fastboost import HistGradientBoostingRegressor as Regressor
from fastboost._data.targets import Targets
from fastboost._objectives import make_objective
from fastboost._objectives.smooth import BoundedPull
from fastboost._parallel.threads import Team
from fastboost.compat import LGBMClassifier, LGBMRanker, LGBMRegressor, XGBClassifier, XGBRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(700, 3))
SIGNAL = X[:, 0] + X[:, 1] ** 2 + 0.3 * rng.normal(size=700)
SHARES, RAW, WEIGHTS = expit(SIGNAL), rng.uniform(-0.9, 4, 700), rng.uniform(0.1, 1, 700)
EXPOSURES = np.exp(rng.uniform(-9, 3, 700))
SETTINGS = {"huber_delta": 0.7, "quantile": 0.8, "exposures": EXPOSURES}


def exposed(y, raw):
    expected = EXPOSURES * np.logaddexp(0, raw)
    return (1 - y) * expected - xlogy(y, -np.expm1(-expected))


DEFINITIONS = {
    "pseudo_huber": lambda y, raw: 0.49 * (np.hypot(1, (raw - y) / 0.7) - 1),
    "fair": lambda y, raw: 0.7 * abs(raw - y) - 0.49 * np.log1p(abs(raw - y) / 0.7),
    "clipped_huber": lambda y, raw: huber(0.7, raw - y),
    "squared_log_error": lambda y, raw: (np.log1p(raw) - np.log1p(y)) ** 2 / 2,
    "expectile": lambda y, raw: np.where(y > raw, 0.8, 0.2) * (raw - y) ** 2 / 2,
    "cross_entropy": lambda y, raw: np.logaddexp(0, raw) - y * raw,
    "cross_entropy_lambda": exposed,
    "hinge": lambda y, raw: np.maximum(1 - (2 * y - 1) * raw, 0),
}
# These take other Hessians than their second derivatives.
HESSIANS = {
    "clipped_huber": lambda y, raw: 1,
    "hinge": lambda y, raw: (2 * y - 1) * raw < 1,
    "squared_log_error": lambda y, raw: (
        np.maximum(1 - np.log((1 + raw) / (1 + y)), 1e-6) / (1 + raw) ** 2
    ),
}


def evaluate(name, y, raw, n_classes=0):
    """Each row's loss, gradient and Hessian, without its weight."""
    targets = Targets(y, n_classes, WEIGHTS, 1.0, Team(1))
    objective = make_objective(name, {**SETTINGS, "softmax": n_classes > 2}).bind(targets)
    raw, losses = np.atleast_2d(raw), np.empty(700)
    stats = np.empty((*raw.shape, 2), np.float32)
    objective.row_pass(targets, raw, stats=stats, with_loss=True, row_losses=losses)
    return losses, *np.moveaxis(stats / WEIGHTS[:, None], 2, 0).squeeze()


@pytest.mark.parametrize("name", DEFINITIONS)
def test_losses_and_derivatives(name):
    y = SHARES.round() if name == "hinge" else SHARES
    raw = np.append(y[:4] + np.array([6e-4, 8e-4, -6e-4, -8e-4]), RAW[4:])  # around a series' limit
    below, at, above = (DEFINITIONS[name](y, raw + step) for step in (-1e-4, 0, 1e-4))
    losses, gradients, hessians = evaluate(name, y, raw)
    assert_allclose(losses, at, rtol=1e-8)
    assert_allclose(gradients, (above - below) / 2e-4, rtol=1e-5, atol=1e-7)
    expected = HESSIANS[name](y, raw) if name in HESSIANS else (above - 2 * at + below) / 1e-8
    assert_allclose(hessians, expected, rtol=1e-3, atol=2e-6)


@pytest.mark.parametrize("name", [*DEFINITIONS, "smooth_absolute_error", "smooth_quantile"])
def test_extreme_scores_give_finite_statistics(name):
    raw = np.resize([-1e99, -800, -40, -14, 0, 14, 40, 800, 1e99], 700)
    losses, gradients, hessians = evaluate(name, np.resize([0.0, 1], 700), raw)
    assert np.isfinite([losses, gradients, hessians]).all() and hessians.min() >= 0


def test_rounded_corners():
    residuals = RAW - SIGNAL
    scale = np.average(np.sqrt(abs(residuals)), weights=WEIGHTS) ** 2
    hessians = 1 / np.hypot(1, residuals / scale)
    expected = abs(residuals), residuals * hessians, hessians
    assert_allclose(evaluate("smooth_absolute_error", SIGNAL, RAW), expected, rtol=1e-6)
    distances = residuals / (0.04 * scale)
    expected = (
        residuals * ((residuals > 0) - 0.8),
        scale * (np.tanh(distances) / 2 - 0.3),
        np.tanh(distances) / distances / 0.08,
    )
    assert_allclose(evaluate("smooth_quantile", SIGNAL, RAW), expected, rtol=1e-6)


def test_one_against_all_sums_a_log_loss_for_each_class():
    y, raw = np.digitize(SIGNAL, [0, 1]).astype(np.int32), np.ascontiguousarray(X.T)
    truth, p = y == np.arange(3)[:, None], expit(raw)
    losses, gradients, hessians = evaluate("one_against_all", y, raw, n_classes=3)
    assert_allclose(losses, (np.logaddexp(0, raw) - truth * raw).sum(axis=0))
    assert_allclose([gradients, hessians], [p - truth, p * (1 - p)], rtol=1e-6)


@pytest.mark.parametrize("name", sorted(DEFINITIONS.keys() - {"hinge"}))
def test_the_first_score_minimises_the_loss(name):
    targets = Targets(SHARES, 0, WEIGHTS, 1.0, Team(1), offset=X[None, :, 2] / 20)
    objective = make_objective(name, {**SETTINGS, "exposures": None}).bind(targets)
    first = objective.baseline(targets) + targets.offset
    below, at, above = (objective.mean(targets, first + step) for step in (-1e-4, 0, 1e-4))
    assert at < min(below, above)


@pytest.mark.parametrize(("unit", "all_skipped"), [(0.5, True), (20, False)])
def test_skipping_the_check_of_a_step_changes_no_model(unit, all_skipped, monkeypatch):
    model, verdicts, bound = (
        Regressor("pseudo_huber", max_iter=20),
        [],
        BoundedPull._cannot_overshoot,
    )

    def recorded(self, stage):
        verdicts.append(bound(self, stage))
        return False

    skipping = model.fit(X, unit * SIGNAL).predict(X)
    monkeypatch.setattr(BoundedPull, "_cannot_overshoot", recorded)
    assert_array_equal(model.fit(X, unit * SIGNAL).predict(X), skipping)
    assert all(verdicts) == all_skipped


@pytest.mark.parametrize("loss", [*sorted(DEFINITIONS.keys() - {"hinge"}), "smooth_quantile"])
def test_threads_change_no_bits_and_stopping_works_for_each_output(loss):
    rows, y = np.tile(X, (15, 1)), np.tile(np.c_[SHARES, 1 - SHARES**2], (15, 1))
    model = Regressor(loss, quantile=0.5, max_iter=8, learning_rate=0.5, random_state=0)
    one, two = (model.set_params(n_jobs=n).fit(rows, y).predict(X) for n in (1, 2))
    assert_array_equal(one, two)
    assert model.validation_score_[-1] > model.validation_score_[0]


@pytest.mark.parametrize("loss", ["squared_log_error", "fair", "smooth_quantile", "cross_entropy"])
def test_an_output_with_gaps_is_learned_from_the_rows_that_have_it(loss):
    model, known = Regressor(loss, quantile=0.5, max_iter=40, learning_rate=0.3), WEIGHTS > 0.4
    model.fit(X, np.c_[SHARES, np.where(known, SHARES, np.nan)])
    assert np.abs(model.predict(X)[known, 1] - SHARES[known]).mean() < 0.06


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        ("cross_entropy", SHARES + 0.5),
        ("squared_log_error", SHARES - 1.5),
        ("squared_log_error", SHARES * 2e15),
    ],
)
def test_targets_outside_a_loss_s_range_are_refused(loss, y):
    with pytest.raises(ValueError, match="needs y"):
        Regressor(loss).fit(X, y)


WORDS = np.array(["a", "b", "c"])[np.digitize(SIGNAL, [0, 1])]
BITS, LABELS = np.where(SIGNAL > 0.5, "yes", "no"), (X[:, :2] > 0).astype(int)
WRAPPERS = [
    (LGBMRegressor(objective="huber"), SIGNAL),
    (LGBMRegressor(objective="fair"), SIGNAL),
    (LGBMRegressor(objective="cross_entropy"), SHARES),
    (LGBMRegressor(objective="cross_entropy"), SHARES.round()),
    (LGBMRegressor(objective="cross_entropy_lambda"), SHARES),
    (LGBMClassifier(objective="cross_entropy"), BITS),
    (LGBMClassifier(objective="multiclassova"), WORDS),
    (LGBMClassifier(objective="multiclassova", num_class=2), BITS),
    (LGBMClassifier(objective="multiclass", num_class=2), BITS),
    (LGBMRanker(objective="rank_xendcg"), SHARES.round()),
    (LGBMRanker(objective="cross_entropy"), SHARES.round()),
    (LGBMRanker(objective="l1"), SHARES.round()),
    (XGBRegressor(objective="reg:squaredlogerror"), SHARES),
    (XGBRegressor(objective="reg:absoluteerror"), SIGNAL),
    (XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.6, 0.4]), SIGNAL),
    (XGBRegressor(objective="reg:expectileerror", expectile_alpha=[0.2, 0.9]), SIGNAL),
    (XGBRegressor(objective="reg:pseudohubererror"), SIGNAL),
    (XGBRegressor(objective="reg:logistic"), LABELS),
    (XGBRegressor(objective="binary:hinge"), SHARES.round()),
    (XGBClassifier(objective="binary:hinge"), BITS),
    (XGBClassifier(objective="binary:hinge"), LABELS),
    (XGBClassifier(), LABELS),
]


@pytest.mark.parametrize(("wrapper", "y"), WRAPPERS, ids=lambda x: getattr(x, "objective", ""))
def test_a_wrapper_s_estimator_is_the_same_model_and_saves_exports_and_explains(
    wrapper, y, tmp_path
):
    wrapper = clone(wrapper).set_params(n_estimators=5)
    wrapper.fit(X, y, **({"group": [20] * 35} if isinstance(wrapper, LGBMRanker) else {}))
    method = "predict_proba" if is_classifier(wrapper) else "predict"
    expected, model = getattr(wrapper, method)(X), wrapper.estimator_
    assert np.ptp(expected, axis=0).all()
    model.save(tmp_path / "model")
    for copy in (model, fastboost.load(tmp_path / "model"), pickle.loads(pickle.dumps(wrapper))):
        assert_allclose(getattr(copy, method)(X), expected, atol=1e-14)
        if is_classifier(wrapper):
            assert_array_equal(copy.predict(X), wrapper.predict(X))
    graph = fastboost.to_onnx(model, dtype=np.float64).SerializeToString()
    assert_allclose(
        onnxruntime.InferenceSession(graph).run(None, {"X": X})[-1], expected, atol=1e-9
    )
    raw = {"output_margin": True} if "XGB" in type(wrapper).__name__ else {"raw_score": True}
    total = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert_allclose(total, wrapper.predict(X, **raw), atol=1e-12)


def test_small_leaves_do_not_overshoot_behind_large_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(0, 0.3, 4000)

    def error(loss):
        settings = {"huber_delta": 0.7, "min_samples_leaf": 1, "learning_rate": 0.2}
        model = Regressor(loss, max_leaf_nodes=16, max_iter=60, **settings)
        return np.mean((model.fit(X[:1000], y[:1000]).predict(X[1000:]) - y[1000:]) ** 2)

    assert error("pseudo_huber") < 1.25 * error("huber")
