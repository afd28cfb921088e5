"""Cox's model and accelerated failure time against their definitions, and as they are used."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import cross_val_score

import fastboost
from fastboost import HistGradientBoostingSurvival
from fastboost._data.targets import Targets
from fastboost._data.times import as_records, log_times, right_censored
from fastboost._metrics import concordance_index
from fastboost._objectives.survival import AcceleratedFailureTime, Cox
from fastboost._parallel.threads import Team
from fastboost.compat import XGBClassifier, XGBRegressor

NOISES = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}
SETTINGS = {"cox": {}} | {name: {"loss": "aft", "aft_distribution": name} for name in NOISES}
every_loss = pytest.mark.parametrize("loss", SETTINGS)
rng = np.random.default_rng(0)


def records(seen, times):
    return np.rec.fromarrays([seen, times], names="status,days")


def patients(n_rows, noise="extreme", seed=0):
    """With that noise, both models hold: the times are Weibull."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-2, 3, (n_rows, 3)) / 2
    times = np.exp(5 + X[:, 0] + 0.5 * NOISES[noise].rvs(size=n_rows, random_state=rng))
    ends = rng.uniform(0, 700, n_rows)
    return X, records(times < ends, np.ceil(np.minimum(times, ends)))


X, Y = patients(600)
TIMES = np.array([0, 40, 150, 300])


def survival(loss="cox", **options):
    options = {"max_iter": 15, "random_state": 0, "n_jobs": 1, **SETTINGS[loss], **options}
    return HistGradientBoostingSurvival(**options)


def evaluate(objective, bounds, raw, weights=None):
    team, losses, found = Team(1), np.empty(len(raw)), np.empty((1, len(raw), 2), np.float32)
    targets = Targets(log_times(bounds, team.shards), 0, weights, 1.0, team, bounds=bounds)
    total, *_ = objective.row_pass(
        targets, raw[None], stats=found, with_loss=True, row_losses=losses
    )
    return total if isinstance(objective, Cox) else losses, *found[0].T


@pytest.mark.parametrize("shift", [0, 1e4])
@pytest.mark.parametrize("weighted", [False, True])
def test_cox_follows_the_partial_likelihood(weighted, shift):
    seen, times, raw = Y.status[:80], Y.days[:80] // 30, rng.normal(size=80)
    w = rng.uniform(0.1, 1, 80) if weighted else np.ones(80)
    at_risk = times >= times[:, None]

    def terms(raw):
        return seen * (np.log(at_risk @ (w * np.exp(raw)) / w.mean()) - raw)

    slopes = [w @ (terms(raw + step) - terms(raw - step)) / 2e-5 for step in 1e-5 * np.eye(80)]
    found = evaluate(Cox(), right_censored(times, seen), raw + shift, w if weighted else None)
    assert found[0] == pytest.approx(w @ terms(raw))
    assert_allclose(found[1:], [slopes, slopes + w * seen], atol=1e-6)


@pytest.mark.parametrize("depth", [590, 610, 1e9])
def test_cox_stays_finite_when_the_last_rows_score_far_below_the_first(depth):
    raw = np.array([0, 0, -depth, -depth], float)
    losses, gradients, _ = evaluate(Cox(), right_censored(np.arange(4.0), np.ones(4, bool)), raw)
    assert np.isfinite(losses).all()
    assert_allclose(gradients, [-0.5, 0.5, -0.5, 0.5])


def aft_losses(noise, lower, upper, raw, scale):
    with np.errstate(all="ignore"):
        low, high = (np.log([lower, upper]) - raw) / scale
        above = noise.logsf(low) + np.log(-np.expm1(noise.logsf(high) - noise.logsf(low)))
        below = noise.logcdf(high) + np.log(-np.expm1(noise.logcdf(low) - noise.logcdf(high)))
        exact = noise.logpdf(low) - np.log(scale * lower)
    return -np.where(lower == upper, exact, np.where(low > 0, above, below))


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(
    "factors", [(1, 1), (1, np.inf), (0, 1), (0, np.inf), (1, 1.01), (1, 9), (1, 1e9), "mixed"]
)
def test_aft_follows_the_likelihood_far_into_the_tails(noise, factors):
    raw, scale = np.linspace(-7, 20, 301), 0.6
    factors = np.resize([1, 1, 0, 1, 1, np.inf, 1, 2], (301, 2)) if factors == "mixed" else factors
    bounds = 3.0 * np.broadcast_to(factors, (301, 2)).T.copy()
    below, at, above = (
        aft_losses(NOISES[noise], *bounds, raw + h, scale) for h in (-2e-3, 0, 2e-3)
    )
    losses, gradients, hessians = evaluate(AcceleratedFailureTime(noise, scale), bounds, raw)
    assert_allclose(losses, at, rtol=1e-9, atol=1e-11)
    assert_allclose(gradients, (above - below) / 4e-3, rtol=1e-4, atol=1e-5)
    assert_allclose(hessians, (above - 2 * at + below) / 4e-6, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("width", [1e-13, 0.9e-4, 1.1e-4])
def test_a_narrow_interval_is_like_a_point(noise, width):
    raw, loss, ones = np.linspace(-3, 3, 50), AcceleratedFailureTime(noise, 1.0), np.ones((2, 50))
    bounds = ones * np.exp([[-width / 2], [width / 2]])
    point, interval = evaluate(loss, ones, raw), evaluate(loss, bounds, raw)
    assert_allclose(interval[0], point[0] - np.log(width), atol=1e-3)
    assert_allclose(interval[1:], point[1:], atol=1e-4)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("distance", [29, 31, 800, 0.9e6, 1.1e6, 1e99])
@pytest.mark.parametrize("mixed", [False, True])
def test_aft_pulls_toward_the_bounds_from_any_distance(noise, distance, mixed):
    bounds = np.array([[1, 1, 0, 1], [1, np.inf, 1, 2 if mixed else 1]])
    for side, free in (-1, 2), (1, 1):
        raw = np.full(4, side * distance, float)
        losses, gradients, hessians = evaluate(AcceleratedFailureTime(noise, 1.0), bounds, raw)
        assert np.isfinite([losses, gradients, hessians]).all() and hessians.min() >= 0
        assert abs(gradients[free]) < 1e-6 < 0.99 < (side * np.delete(gradients, free)).min()


@pytest.mark.parametrize("intervals", [False, True])
def test_concordance_counts_the_pairs_in_a_known_order(intervals):
    lower, risks, weights = Y.days // 50, rng.integers(9, size=600) / 2, rng.uniform(0, 2, 600)
    upper = np.where(Y.status, lower + intervals * rng.integers(3, size=600), np.inf)
    first = (upper[:, None] < lower) | ((upper[:, None] == lower) & (upper > lower))
    hits = (np.sign(risks[:, None] - risks) + 1) / 2
    expected = np.average(hits, weights=first * np.outer(weights, weights))
    assert concordance_index(np.array([lower, upper]), risks, weights) == pytest.approx(expected)


@every_loss
def test_the_curves_are_those_that_made_the_times(loss):
    noise = "extreme" if loss == "cox" else loss
    model = survival(loss, max_iter=60, max_depth=1, learning_rate=0.3).fit(*patients(6000, noise))
    truth = NOISES[noise].sf((np.log(TIMES + 1e-99) - 5 - X[:, :1]) / 0.5)
    curves = model.predict_survival(X, TIMES)
    assert (curves[:, 0] == 1).all() and np.abs(curves - truth).mean() < 0.025
    assert_allclose(np.exp(-model.predict_cumulative_hazard(X, TIMES)), curves, atol=1e-300)
    assert np.corrcoef(model.predict_risk(X), -X[:, 0])[0, 1] > 0.98
    assert model.score(X, Y) > 0.75


@pytest.mark.parametrize("options", [{}, {"drop_rate": 0.5}, {"forest": True, "subsample": 0.5}])
@pytest.mark.parametrize("ending", ["last", "best", "refitted"])
def test_the_baseline_hazard_is_breslow_s_for_the_trees_kept(ending, options):
    model = survival(learning_rate=1.0, keep_best=ending == "best", n_iter_no_change=3, **options)
    weights, (X_val, y_val) = rng.uniform(0.1, 3, 600), patients(300, seed=1)
    model.set_params(max_iter=99).fit(X, Y, weights, X_val=X_val, y_val=y_val)
    assert model.n_iter_ < 99
    if ending == "refitted":
        model = model.fit(X_val, y_val).refit_leaves(X, Y, weights, decay=0.5)
    ratios, times = model.predict(X), np.unique(Y.days[Y.status])
    assert_array_equal(model.event_times_, times)
    at_risk = (Y.days >= times[:, None]) @ (weights * ratios)
    baseline = np.cumsum((Y.days == times[:, None]) @ (weights * Y.status) / at_risk)
    assert_allclose(model.predict_cumulative_hazard(X, times + 0.5), np.outer(ratios, baseline))


@pytest.mark.parametrize("noise", NOISES)
def test_heavy_censoring_does_not_bias_the_times_where_the_noise_is_small(noise):
    X, _ = patients(6000)
    times = np.exp(2 * X[:, 0] + 0.2 * NOISES[noise].rvs(size=6000, random_state=0))
    ends = np.exp(np.random.default_rng(0).uniform(-6, 3, 6000))
    y = records(times < ends, np.minimum(times, ends))
    model = survival(noise, max_iter=80, max_depth=2, learning_rate=0.3).fit(X, y)
    assert np.abs(np.log(model.predict(X)) - 2 * X[:, 0]).mean() < 0.05
    assert model.aft_scale_ == pytest.approx(0.2, 0.1)


def test_interval_censoring_is_learned():
    X, _ = patients(3000)
    times = np.exp(X[:, 0] + 0.5 * rng.normal(size=3000))
    visits = np.array([0, 0.5, 1, 2, np.inf])
    last = np.searchsorted(visits, times)
    y = pd.DataFrame({"upper": visits[last], "lower": visits[last - 1]})
    model = survival("normal", max_iter=60, max_depth=1, learning_rate=0.3).fit(X, y)
    assert np.abs(np.log(model.predict(X)) - X[:, 0]).mean() < 0.12
    assert model.aft_scale_ == pytest.approx(0.5, 0.15)


@every_loss
def test_weights_are_repeated_rows_in_any_unit(loss):
    counts, model = rng.integers(4, size=600), survival(loss, min_samples_leaf=1, max_depth=2)
    expected = model.fit(X.repeat(counts, 0), Y.repeat(counts)).predict_survival(X, TIMES)
    for unit in 1, 1e-12, 1e12:
        found = model.fit(X, Y, unit * counts).predict_survival(X, TIMES)
        assert_allclose(found, expected, atol=1e-3)


@every_loss
@pytest.mark.parametrize("unit", [1e-12, 1e20])
def test_the_unit_of_time_does_not_matter(loss, unit):
    model = survival(loss, early_stopping=True, max_iter=60, learning_rate=0.3, max_depth=2)
    expected, n_iter = model.fit(X, Y).predict_survival(X, TIMES), model.n_iter_
    model.fit(X, records(Y.status, unit * Y.days))
    assert_allclose(model.predict_survival(X, unit * TIMES), expected, atol=1e-3)
    assert model.n_iter_ == n_iter < 60


@every_loss
def test_threads_a_dataset_and_a_warm_start_change_no_bits(loss):
    X, y = patients(12_000)
    expected = survival(loss, max_iter=6).fit(X, y).predict_survival(X[:99], TIMES)
    model, rows = survival(loss, max_iter=2, n_jobs=2, warm_start=True), fastboost.Dataset(X, y)
    model.fit(rows).set_params(max_iter=6).fit(rows)
    assert_array_equal(model.predict_survival(X[:99], TIMES), expected)


@every_loss
def test_rare_events_wild_times_and_long_fits_stay_sound(loss):
    seen, times = Y.status & (np.arange(600) % 25 == 0), Y.days.copy()
    times[:2], seen[:2] = (1e-9, 1e12), True
    model = survival(loss, max_iter=150, learning_rate=1.0, min_samples_leaf=1)
    model.fit(X, y := records(seen, times), eval_set=[(X, y)])
    losses = model.evals_result_["validation_0"]["loss"]
    assert losses[-1] < losses[0] and losses[-1] < min(losses) + 1e-3
    assert np.isfinite(model.predict_survival(X, TIMES)).all() and model.score(X, y) > 0.9


@pytest.mark.parametrize("loss", ["cox", "logistic"])
def test_saving_pickling_explaining_and_exporting(loss, tmp_path):
    X, y = patients(4000)
    wards = [f"ward {k}" for k in (X[:, 0] + 1) * 200 + np.arange(4000) % 100]
    frame = pd.DataFrame({"ward": wards, "x": X[:, 1]})
    model = survival(loss).fit(frame, y)
    assert np.corrcoef(model.predict_risk(frame), -X[:, 0])[0, 1] > 0.8
    model.save(tmp_path / "model")
    for copy in fastboost.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(
            copy.predict_survival(frame, TIMES), model.predict_survival(frame, TIMES)
        )
    total = model.shap_values(frame).sum(axis=1) + model.expected_value_
    assert_allclose(total, np.log(model.predict(frame)), atol=1e-12)
    graph = fastboost.to_onnx(model.fit(X, y), dtype=np.float64).SerializeToString()
    assert_allclose(onnxruntime.InferenceSession(graph).run(None, {"X": X})[0], model.predict(X))


@pytest.mark.parametrize("loss", ["cox", "normal"])
def test_metrics_scorers_offsets_and_searches(loss):
    def events(y, predictions):
        return np.isfinite(y["upper"]).sum()

    model = survival(loss, eval_metric=["concordance", events], scoring=None, offset_column=2)
    model.fit(X, Y, X_val=X, y_val=Y, eval_set=[(X, Y)])
    results = model.evals_result_["validation_0"]
    assert results["concordance"][-1] == model.score(X, Y) == model.validation_score_[-1]
    assert results["events"][-1] == Y.status.sum()
    assert cross_val_score(survival(loss), X, Y, cv=2).min() > 0.7


def test_every_form_of_y_gives_the_same_model():
    columns, bounds = {"event": Y.status, "time": Y.days}, right_censored(Y.days, Y.status)
    forms = [pd.DataFrame(columns).astype(int), pl.DataFrame(columns), as_records(bounds)]
    for y in forms:
        assert_array_equal(survival().fit(X, y).predict(X), survival().fit(X, Y).predict(X))


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        ("cox", np.c_[Y.status, Y.days], "structured array or a data frame"),
        ("cox", None, "requires y"),
        ("cox", Y[:9], "inconsistent numbers"),
        ("cox", records(Y.days, Y.status), "first column of y"),
        ("cox", records(Y.status, -Y.days), "times of 0 or more"),
        ("cox", records(Y.status, np.nan * Y.days), "NaN"),
        ("cox", records(Y.days < 0, Y.days), "are censored"),
        ("cox", as_records(np.array([Y.days, Y.days + 1])), "interval"),
        ("normal", as_records(np.array([Y.days + 1, Y.days])), "below its lower"),
        ("normal", as_records(np.array([Y.days, np.nan * Y.days])), "NaN"),
        ("normal", records(Y.status, 0 * Y.days), "after time 0"),
    ],
)
def test_bad_targets_are_refused(loss, y, message):
    with pytest.raises(ValueError, match=message):
        survival(loss).fit(X, y)


def test_what_cannot_be_answered_is_refused():
    model = survival(warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match="no pair of rows"):
        model.score(X, records(Y.days < 0, Y.days))
    with pytest.raises(ValueError, match="times must be 0 or more"):
        model.predict_survival(X, -1)
    with pytest.raises(ValueError, match="eval_metric 'aft'"):
        survival(eval_metric="aft").fit(X, Y, eval_set=[(X, Y)])
    with pytest.raises(ValueError, match="mean something else"):
        model.set_params(loss="aft", max_iter=20).fit(X, Y)
    with pytest.raises(ValueError, match="survival:cox"):
        XGBClassifier(objective="survival:cox").fit(X, Y.status)
    with pytest.raises(ValueError, match="eval_metric='rmse'"):
        XGBRegressor(objective="survival:cox", eval_metric="rmse").fit(X, Y)


@pytest.mark.parametrize("objective", ["survival:cox", "survival:aft"])
def test_xgboost_s_names(objective, tmp_path):
    signed = np.where(Y.status, Y.days, -Y.days)
    model = XGBRegressor(objective=objective, n_estimators=20).fit(X, signed)
    assert_array_equal(model.estimator_.predict(X), model.predict(X))
    assert model.estimator_.score(X, Y) > 0.75
    model.save_model(tmp_path / "model")
    (loaded := XGBRegressor()).load_model(tmp_path / "model")
    for copy in loaded, pickle.loads(pickle.dumps(model)):
        assert_array_equal(*(m.estimator_.predict_survival(X, TIMES) for m in (copy, model)))


def test_a_baseline_hazard_is_not_used_for_fewer_stages():
    model = XGBRegressor(objective="survival:cox", early_stopping_rounds=2)
    model.fit(X, Y, eval_set=[patients(200, seed=1)], verbose=False)
    with pytest.raises(ValueError, match="save_best"):
        model.estimator_.predict_survival(X, TIMES)


@pytest.mark.parametrize("loss", ["cox", "logistic"])
def test_a_warm_start_with_means_of_levels_can_drop_its_last_stages(loss):
    X, y = patients(3000)
    frame = pd.DataFrame({"ward": pd.Categorical(np.arange(3000) % 100 + 100 * X[:, 0].round())})
    model = survival(loss, max_iter=3, warm_start=True).fit(frame[:1500], y[:1500])
    seen = {}

    def keep_five(progress):
        progress.keep_stages, seen[progress.n_stages] = 5, progress.estimator

    model.set_params(max_iter=7).fit(frame[1500:], y[1500:], callbacks=[keep_five])
    assert_allclose(model.predict_survival(frame, TIMES), seen[5].predict_survival(frame, TIMES))


@every_loss
def test_a_forest_continues_as_one_unbroken_fit(loss):
    whole = survival(loss, forest=True, subsample=0.7, max_iter=6).fit(X, Y)
    parts = survival(loss, forest=True, subsample=0.7, max_iter=3, warm_start=True).fit(X, Y)
    assert_array_equal(parts.set_params(max_iter=6).fit(X, Y).predict(X), whole.predict(X))


@pytest.mark.parametrize(
    "options",
    [{}, {"forest": True}, {"parallel_trees": 2}, {"drop_rate": 0.9, "skip_drop": 0}],
    ids=str,
)
def test_the_recorded_loss_is_at_the_scale_of_the_model(options):
    model = survival("normal", max_iter=4, learning_rate=0.5, subsample=0.7, **options)
    model.fit(X, Y, X_val=X, y_val=Y, eval_set=[(X, Y)])
    objective = AcceleratedFailureTime("normal", model.aft_scale_)
    losses, *_ = evaluate(objective, right_censored(Y.days, Y.status), np.log(model.predict(X)))
    assert_allclose(model.evals_result_["validation_0"]["loss"][-1], losses.mean())
    assert_allclose([model.train_score_[-1], model.validation_score_[-1]], -losses.mean())
