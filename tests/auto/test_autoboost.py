"""The estimators that tune themselves: their folds, their reports and their uncertainty."""

import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from auto_table import briefly, classifier, fitted, regressor, table
from model_kinds import Squared
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss, mean_squared_error, r2_score
from sklearn.model_selection import GroupKFold, ShuffleSplit, TimeSeriesSplit

import fastboost as fb
from fastboost._auto import candidates, members, race, uncertainty
from fastboost._auto.blending import capped
from fastboost._data import wide_table
from fastboost._objectives import OBJECTIVES

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3))
Y, NOISE = X[:, 0] + X[:, 1] * X[:, 2] / 2, RNG.normal(size=600)


@pytest.mark.parametrize("effort", candidates.EFFORTS)
def test_every_effort_beats_the_plain_defaults(effort):
    (X, y), (X_test, y_test) = table(150), table(2000, seed=1)
    plain = fb.HistGradientBoostingRegressor().fit(X, y).score(X_test, y_test)
    model = regressor(effort=effort, cv=2 if effort == "thorough" else None).fit(X, y)
    assert model.score(X_test, y_test) > plain


def test_threads_change_no_bit():
    X, y = table()
    model = briefly(regressor(n_jobs=3), X, y)
    assert_array_equal(model.predict_interval(X), fitted().predict_interval(X))
    assert_array_equal(model.oof_prediction_, fitted().oof_prediction_)


def test_the_report():
    y = table()[1]
    board = pd.DataFrame(fitted().leaderboard_)
    assert board["folds"].tolist() == [3, 3, 1] and board["candidate"][0] != "plain"
    assert board["weight"][2] == 0 and board["loss"][0] <= board["loss"][1]
    assert -fitted().oof_score_ == pytest.approx(
        mean_squared_error(y, fitted().oof_prediction_) / 2
    )
    assert -fitted().oof_score_ <= board["loss"][0]
    labels = np.digitize(y, [-1, 1])
    assert -fitted(3).oof_score_ == pytest.approx(log_loss(labels, fitted(3).oof_prediction_))


def test_no_target_leaks_through_level_means_crosses_or_the_ridge():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 60))).rename(columns=str)
    X = X.assign(
        **{
            name: rng.integers(n, size=600).astype(str) + "x"
            for name, n in (("u", 200), ("v", 20), ("w", 9))
        }
    )
    assert r2_score(NOISE, briefly(regressor(), X, NOISE).oof_prediction_) < 0.02


def test_copies_and_groups_stay_in_one_fold():
    groups, y = np.arange(600) // 4, NOISE[:150].repeat(4)
    copies = X[:150].repeat(4, axis=0)
    near = copies + X / 1e3

    def seeming_skill(X, cv=3, **arguments):
        return r2_score(y, briefly(regressor(cv=cv), X, y, **arguments).oof_prediction_)

    assert seeming_skill(near) > 0.2
    assert seeming_skill(copies) < 0.05 and seeming_skill(sparse.csr_array(copies)) < 0.05
    assert seeming_skill(near, groups=groups) < 0.05
    assert seeming_skill(near, GroupKFold(3), groups=groups.astype(str)) < 0.05
    assert seeming_skill(copies, groups=np.arange(600) // 2) < 0.05


@pytest.mark.parametrize(("n_cells", "noise"), [(40, 0), (150, 0.3)])
def test_rows_that_meet_by_chance_are_not_copies(n_cells, noise):
    cells = np.arange(600) % n_cells
    y = NOISE[cells] + noise * X[:, 0]
    model = regressor(effort="quick", categorical_features=[0]).fit(cells[:, None], y)
    assert model.score(cells[:, None], y) > 0.7


def test_splitters(tmp_path):
    model = briefly(regressor(cv=TimeSeriesSplit(2)), X, Y)
    assert_array_equal(np.isnan(model.oof_prediction_), np.arange(600) < 200)
    model.save(tmp_path / "model")
    assert isinstance(fb.load(tmp_path / "model").cv, fb.NotSaved)
    overlapping = briefly(regressor(cv=ShuffleSplit(3, test_size=0.5, random_state=0)), X, Y)
    assert np.nanmean(np.square(overlapping.oof_prediction_ - Y)) < 0.3
    with pytest.raises(ValueError, match="both sides"):
        regressor(cv=[([0, 1], [1, 2])]).fit(X, Y)
    with pytest.raises(ValueError, match="groups cannot change"):
        regressor(cv=[([0, 1], [2])]).fit(X, Y, groups=np.arange(600))
    with pytest.raises(ValueError, match="one group"):
        regressor().fit(X, Y, groups=np.zeros(600))


def test_a_weight_of_zero_leaves_a_row_out():
    kept = np.arange(600) % 3 > 0
    model = briefly(regressor(), X, np.where(kept, Y, 1e6), kept * 1.0)
    expected = briefly(regressor(), X[kept], Y[kept])
    assert_array_equal(model.predict_interval(X), expected.predict_interval(X))
    assert_array_equal(np.isnan(model.oof_prediction_), ~kept)


def test_masked_cells_are_gaps():
    gaps = X > 1.5
    expected = briefly(regressor(), np.where(gaps, np.nan, X), Y).predict_interval(X)
    assert_array_equal(
        briefly(regressor(), np.ma.array(X, mask=gaps), Y).predict_interval(X), expected
    )


def test_a_users_loss():
    model = briefly(regressor(Squared(), n_jobs=2), X, Y)
    assert model.score(X, Y) > 0.9 and -model.oof_score_ < 0.1


def test_class_weights_are_row_weights_but_leave_coverage_alone():
    y = (Y + NOISE > 1).astype(int)
    model = briefly(classifier(class_weight={0: 1, 1: 8}), X, y)
    weighted = briefly(classifier(), X, y, 1 + 7 * y)
    assert_array_equal(model.predict_proba(X), weighted.predict_proba(X))
    assert model.predict_set(X).sum() > weighted.predict_set(X).sum()


def test_an_offset_is_the_same_as_subtracting_it():
    offset, y = np.round(10 * NOISE), np.round(64 * Y) / 64
    expected = briefly(regressor(), X, y).predict(X) + offset
    assert_allclose(
        briefly(regressor(), X, y + offset, offset=offset).predict(X, offset), expected, atol=0.5
    )
    both = np.column_stack([X, offset])
    model = briefly(regressor(offset_column=3), both, y + offset)
    assert model.score(both, y + offset) > 0.995 and model.feature_importances_[3] == 0
    low, high = model.predict_interval(both).T
    assert np.mean((low <= y + offset) & (y + offset <= high)) > 0.85 and np.mean(high - low) < 2


@pytest.mark.parametrize(
    "loss", [name for name, kind in OBJECTIVES.items() if kind.task == "regression"]
)
def test_every_regression_loss_learns(loss):
    y = 1 / (1 + np.exp(-Y))
    model = briefly(regressor(loss, quantile=0.5), X, y)
    assert np.corrcoef(model.predict(X), y)[0, 1] > 0.85
    assert np.diff(model.predict_interval(X)).min() > 0


@pytest.mark.parametrize(("loss", "n_classes"), [("hinge", 2), ("one_against_all", 3)])
def test_every_class_loss_learns(loss, n_classes):
    y = np.digitize(Y, [0, 1][: n_classes - 1])
    model = briefly(classifier(loss), X, y)
    assert model.score(X, y) > 0.85 and model.predict_set(X)[np.arange(600), y].mean() > 0.88


def test_several_quantiles(tmp_path):
    briefly(regressor("quantile", quantile=[0.2, 0.5, 0.8]), X, Y + NOISE).save(tmp_path / "model")
    model = fb.load(tmp_path / "model")
    assert_allclose(
        np.mean((Y + NOISE)[:, None] < model.oof_prediction_, 0), [0.2, 0.5, 0.8], atol=0.07
    )
    assert model.predict_interval(X).shape == (600, 2)


@pytest.mark.parametrize("n_rows", [2, 3, 7, 20])
def test_tiny_tables(n_rows):
    y = np.arange(n_rows) % 2
    model = classifier(cv=None).fit(X[:n_rows], y)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(briefly(regressor("poisson"), X[:n_rows], y).predict_interval(X)).all()


def test_constant_targets_and_a_class_of_one_row():
    assert_array_equal(briefly(regressor(), X, np.full(600, 3.0)).predict_interval(X), 3)
    assert briefly(classifier(), X, ["only"] * 600).predict_set(X).tolist() == [[True]] * 600
    y = np.where(np.arange(600) == 5, "rare", np.where(Y > 0, "high", "low"))
    model = briefly(classifier(), X, y)
    assert model.score(X, y) > 0.9 and 1e-5 < model.predict_proba(X)[:, 2].mean() < 0.01


@pytest.mark.parametrize("ticks", [1, 10, 70, 110, 170, 230])
def test_a_time_limit_returns_the_best_so_far(ticks, monkeypatch):
    """The clock ticks each time that it is read, which is once a stage."""
    clock = itertools.count()
    monkeypatch.setattr(members, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    model = briefly(regressor(time_limit=ticks), X, Y)
    assert next(clock) < ticks + 15 + uncertainty.SPREAD_STAGES
    assert model.score(X, Y) > (0.8 if ticks >= 70 else 0.1)
    assert model.oof_score_ > -np.var(Y) and np.isfinite(model.predict_interval(X)).all()


def test_a_time_limit_that_cuts_a_large_fit_short_returns_the_heat(monkeypatch):
    monkeypatch.setattr(race, "SAMPLED_ROWS", 400)
    monkeypatch.setattr(race, "USUAL_ROWS", 150)
    clock = itertools.count()
    monkeypatch.setattr(members, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    model = briefly(regressor(time_limit=110), X, Y)
    assert np.isfinite(model.oof_prediction_).sum() == 150 and model.score(X, Y) > 0.75
    assert len(model.leaderboard_["candidate"]) == 3


def test_an_interrupt_leaves_the_estimator_unfitted(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(race, "fit_member", interrupt)
    model = regressor(n_jobs=2)
    with pytest.raises(KeyboardInterrupt):
        briefly(model, X, Y)
    assert not hasattr(model, "oof_score_")


def test_the_progress_bar(capsys, monkeypatch):
    monkeypatch.setattr("fastboost._auto.search.QUIET_SECONDS", 0)
    briefly(regressor(progress=False), X, Y)
    assert not capsys.readouterr().err
    briefly(regressor(), X, Y)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_large_table_holds_out_less_and_samples_its_rows(n_classes, monkeypatch):
    for name, rows in ("USUAL_ROWS", 300), ("SAMPLED_ROWS", 400):
        monkeypatch.setattr(candidates, name, rows)
        monkeypatch.setattr(race, name, rows)
    monkeypatch.setattr("fastboost._auto.deriving.USUAL_ROWS", 300)
    monkeypatch.setattr(uncertainty, "MAX_ROWS", 100)
    y = np.digitize(Y, [0, 1][: n_classes - 1]) if n_classes else Y
    model = briefly((classifier if n_classes else regressor)(cv=None), X, y)
    assert np.isnan(model.oof_prediction_).mean() == 0.8 and model.score(X, y) > 0.85


def test_a_wide_sparse_table_derives_nothing(monkeypatch):
    monkeypatch.setattr(wide_table, "MAX_SPARSE_CELLS", X.size - 1)
    model = briefly(regressor(), sparse.csr_array(X), Y)
    assert not model._model.trees.schema.derived and model.score(X, Y) > 0.8
    assert_array_equal(model.predict_interval(X), model.predict_interval(sparse.csr_array(X)))


@pytest.mark.parametrize("step", [-1, 0])
def test_widths_vary_only_from_enough_rows(step):
    n, y = uncertainty.MIN_SPREAD_ROWS + step, Y + NOISE * np.exp(X[:, 0])
    low, high = briefly(regressor(), X[:n], y[:n]).predict_interval(X[200:]).T
    assert 0.82 < np.mean((low <= y[200:]) & (y[200:] <= high)) < 0.97
    assert (np.ptp(high - low) > 1e-9) == (step == 0)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_and_follow_the_noise(coverage):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 3))
    noisy = X[:, 1] > 0
    y = X[:, 0] + np.where(noisy, 1.5, 0.3) * (rng.exponential(size=len(X)) - 1)
    model = briefly(regressor(), X[:4000], y[:4000])
    (low, high), y, noisy = model.predict_interval(X[4000:], coverage).T, y[4000:], noisy[4000:]
    assert_allclose([np.mean(y < low), np.mean(y > high)], (1 - coverage) / 2, atol=0.025)
    assert (high - low)[noisy].mean() > 2.5 * (high - low)[~noisy].mean()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sets_cover_and_probabilities_are_calibrated(n_classes):
    model, (X, y) = fitted(n_classes), table(6000, seed=1)
    y, probabilities = np.digitize(y, [0] if n_classes == 2 else [-1, 1]), model.predict_proba(X)
    sets = model.predict_set(X, 0.95)
    assert 0.94 < sets[np.arange(len(y)), y].mean() < 0.98  # the blend beats a model of two folds
    assert sets[np.arange(len(y)), model.predict(X)].all() and sets.sum(axis=1).mean() < 2
    assert model.predict_set(X, 0.99999).all()
    assert probabilities.max(axis=1).mean() == pytest.approx(model.score(X, y), abs=0.04)


@pytest.mark.parametrize("coverage", [0, 1, 90, "high", np.nan])
def test_coverage_is_a_share(coverage):
    with pytest.raises(ValueError, match="coverage must be"):
        fitted().predict_interval(table(5)[0], coverage)


def test_times_large_integers_and_text(messy):
    X, y, weights = (part[2500:4500] for part in messy)
    X = X.assign(price=[f"${value:,.2f}" for value in 900 * np.exp(y / 9)])
    model = briefly(regressor(), X, y, weights)
    assert model.score(X, y) > 0.95 and np.diff(model.predict_interval(X)).min() > 0


def test_expected_counts_add_up_to_the_observed_total():
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(3000, 4)), rng.uniform(0.1, 1, 3000)
    y, offset = rng.poisson(exposure * np.exp(X[:, 0] - 2)), np.log(exposure)
    model = fb.AutoBoostRegressor(loss="poisson", effort="quick", n_jobs=1, random_state=0)
    assert model.fit(X, y, offset=offset).predict(X, offset=offset).sum() == pytest.approx(y.sum())


@pytest.mark.parametrize("heavy_row", range(3))
def test_one_heavy_row_does_not_make_the_choices(heavy_row):
    y, weights = Y + NOISE / 4, np.where(np.arange(600) == heavy_row, 1e6, 1)
    model = regressor(effort="quick").fit(X[:400], y[:400], weights[:400])
    low, high = model.predict_interval(X[400:]).T
    assert np.mean((low <= y[400:]) & (y[400:] <= high)) > 0.8
    assert model.score(X[400:], y[400:]) > 0.75
    held_out = mean_squared_error(y[:400], model.oof_prediction_, sample_weight=weights[:400])
    assert model.oof_score_ == pytest.approx(-held_out / 2)


@pytest.mark.parametrize("heavy", [[], [9], [1e6], [1e9, 1e6, 500, 3]])
def test_weights_are_capped_at_a_twentieth_of_their_new_sum(heavy):
    weights = np.append(RNG.uniform(0.5, 2, 600 - len(heavy)), heavy)
    assert_allclose(capped(weights), np.minimum(weights, capped(weights).sum() / 20))
