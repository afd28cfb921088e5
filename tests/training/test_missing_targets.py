"""Rows that lack some of several targets."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone
from test_reproducibility import Pinball

import fastboost as fb
from fastboost._data.level_means import PRIOR_ROWS
from fastboost._objectives import OBJECTIVES

Regressor, Classifier = fb.HistGradientBoostingRegressor, fb.HistGradientBoostingClassifier


def table(n=600, labels=False, seed=0):
    """Three positive targets, of which the first is nearly whole and the last mostly missing."""
    X, y, w = reference.table("positive", n, seed)
    Y = np.column_stack([y, 1 / y, np.exp(X[:, 3] / 2) + y])
    if labels:
        Y = (np.median(Y, axis=0) < Y).astype(float)
    Y[np.random.default_rng(seed).random(Y.shape) < [0.1, 0.3, 0.7]] = np.nan
    return X, Y, w


@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "quantile", "huber", "poisson", "gamma", "log_loss"]
)
def test_each_output_follows_the_definition_on_its_own_rows(loss):
    X, Y, w = table(labels=loss == "log_loss")
    model = Classifier() if loss == "log_loss" else Regressor(loss, quantile=0.9)
    model.set_params(max_iter=3, max_depth=2, learning_rate=0.3).fit(X, Y, w)
    raw = model._raw(X)
    for k, y in enumerate(Y.T):
        known = ~np.isnan(y)
        y = y[known].astype(int) if loss == "log_loss" else y[known]
        *_, last = reference.gradient_boosting(X[known], y, w[known], 3, loss, 0.3, 2, 20, True)
        assert_allclose(raw[k, known], last.output, atol=1e-5)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "tweedie", "log_loss"])
@pytest.mark.parametrize("with_offset", [False, True])
def test_baselines_are_those_of_the_known_rows(loss, with_offset):
    X, Y, _ = table(labels=loss == "log_loss")
    model = (Classifier if loss == "log_loss" else Regressor)(loss, max_iter=1)

    def baseline(rows, y):
        offset = X[rows, 0] if with_offset else None
        return clone(model).fit(X[rows], y[rows], offset=offset)._model.trees.baseline

    alone = [baseline(~np.isnan(y), y)[0] for y in Y.T]
    assert_allclose(baseline(slice(None), Y), alone, atol=1e-6)


@pytest.mark.parametrize("loss", [n for n, kind in OBJECTIVES.items() if kind.task == "regression"])
def test_every_loss_fits_an_output_as_it_would_alone(loss):
    X, Y, w = table()
    Y, known = Y / np.nanmax(Y), ~np.isnan(Y[:, 2])
    model = Regressor(loss, quantile=0.7, max_iter=3, max_depth=2)
    alone = clone(model).fit(X[known], Y[known, 2], w[known]).predict(X[known])
    assert_allclose(model.fit(X, Y, w).predict(X[known])[:, 2], alone, atol=1e-6)


@pytest.mark.parametrize("sampling", ["uniform", "gradient"])
def test_sampled_trees_learn_a_mostly_missing_output(sampling):
    X, Y, _ = table(3000)
    model, known = Regressor(subsample=0.5, sampling=sampling, random_state=0), ~np.isnan(Y[:, 2])
    alone = clone(model).fit(X[known], Y[known, 2])
    model.fit(X, Y)
    X, Y, _ = table(seed=1)
    X, y = X[~np.isnan(Y[:, 2])], Y[~np.isnan(Y[:, 2]), 2]
    assert metrics.r2_score(y, model.predict(X)[:, 2]) > alone.score(X, y) - 0.03


def test_regression_metrics_are_means_over_the_known_targets():
    X, Y, w = table()
    model = Regressor(max_iter=4, eval_metric=["loss", "mae", "rmse"], early_stopping=True)
    model.fit(X, Y, w, X_val=X, y_val=Y, sample_weight_val=w, eval_set=(X, Y, w))
    known, predictions = ~np.isnan(Y), model.predict(X)
    errors, weights = (Y - predictions)[known], np.outer(w, [1, 1, 1])[known]
    mse, results = np.average(errors**2, weights=weights), model.evals_result_["validation_0"]
    assert results["mae"][-1] == pytest.approx(np.average(abs(errors), weights=weights))
    assert results["rmse"][-1] == pytest.approx(mse**0.5)
    for loss in results["loss"][-1], -model.train_score_[-1], -model.validation_score_[-1]:
        assert loss == pytest.approx(3 * mse / 2)
    each = [
        metrics.r2_score(Y[rows, k], predictions[rows, k], sample_weight=w[rows])
        for k, rows in enumerate(known.T)
    ]
    assert model.score(X, Y, w) == pytest.approx(np.mean(each))
    assert list(model.staged_score(X, Y, w))[-1] == pytest.approx(np.mean(each))


def test_label_metrics_skip_the_missing_labels():
    X, Y, _ = table(labels=True)
    model = Classifier(max_iter=4, eval_metric=["log_loss", "error", "aucpr"])
    results = model.fit(X, Y, eval_set=(X, Y)).evals_result_["validation_0"]
    known, p = ~np.isnan(Y), model.predict_proba(X)
    wrong = known & (model.predict(X) != Y)
    assert results["log_loss"][-1] == pytest.approx(metrics.log_loss(Y[known], p[known]))
    assert results["error"][-1] == pytest.approx(wrong[known].mean())
    areas = [metrics.average_precision_score(Y[r, k], p[r, k]) for k, r in enumerate(known.T)]
    assert results["aucpr"][-1] == pytest.approx(np.mean(areas), abs=0.02)
    assert model.score(X, Y) == pytest.approx(1 - wrong.any(axis=1)[known.any(axis=1)].mean())


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_an_output_without_validation_targets_trains_as_long_as_the_others(loss):
    X, Y, _ = table()
    X_val, Y_val, _ = table(seed=1)
    Y_val[:, 2] = np.nan
    model = Regressor(loss, max_iter=25).fit(X, Y, X_val=X_val, y_val=Y_val)
    assert_array_equal(model.predict(X), Regressor(loss, max_iter=25).fit(X, Y).predict(X))


def test_a_row_without_targets_is_left_out():
    X, Y, _ = table()
    some = ~np.isnan(Y).all(axis=1)
    assert not some.all()
    model = Regressor(max_iter=5, early_stopping=True, random_state=0)
    assert_array_equal(clone(model).fit(X, Y).predict(X), model.fit(X[some], Y[some]).predict(X))


@pytest.mark.parametrize("labels", [False, True])
@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        lambda Y: pd.DataFrame(Y).convert_dtypes(),
        lambda Y: pl.DataFrame(Y).fill_nan(None),
        lambda Y: pa.table(pd.DataFrame(Y, columns=list("abc"))),
        np.ma.masked_invalid,
        lambda Y: np.where(np.isnan(Y), None, Y).tolist(),
    ],
)
def test_nulls_in_any_container(convert, labels):
    X, Y, _ = table(labels=labels)
    model = (Classifier if labels else Regressor)(max_iter=2)
    expected = clone(model).fit(X, Y)
    assert_array_equal(model.fit(X, convert(Y))._raw(X), expected._raw(X))
    assert model.score(X, convert(Y)) == expected.score(X, Y)
    assert_array_equal(model.fit(fb.Dataset(X, convert(Y)))._raw(X), expected._raw(X))


def test_what_cannot_be_learned_is_refused():
    X, Y, _ = table()
    for y in Y[:, 0], Y[:, :1], pd.DataFrame(Y[:, :1]), Y * np.nan:
        with pytest.raises(ValueError, match="NaN or missing values"):
            Regressor().fit(X, y)
    with pytest.raises(ValueError, match=r"Column\(s\) \[1\] of y are NaN in every training row"):
        Regressor().fit(X, Y * [1, np.nan, 1])
    with pytest.raises(ValueError, match="infinity"):
        Regressor().fit(X, Y * [1, np.inf, 1])
    with pytest.raises(ValueError, match="offset contains NaN"):
        Regressor().fit(X, Y, offset=Y)
    with pytest.raises(ValueError, match="needs one of the built-in losses"):
        Regressor(Pinball()).fit(X, Y)
    with pytest.raises(ValueError, match="non-negative"):
        Regressor("poisson").fit(X, Y - 1)


def test_the_means_of_levels_skip_the_gaps():
    rng = np.random.default_rng(0)
    levels = np.arange(4000) % 100
    y = rng.normal(size=100)[levels] + rng.normal(size=4000)
    Y = np.c_[y, np.where(rng.random(4000) < 0.6, np.nan, y)]
    model = Regressor(max_iter=1).fit(pd.DataFrame({"c": pd.Categorical(levels)}), Y)
    excess = pd.Series(Y[:, 1] - np.nanmean(Y[:, 1])).groupby(levels)
    means = model._model.trees.schema.categories[0].features[-1].values
    assert_allclose(means, excess.sum() / (excess.count() + PRIOR_ROWS), atol=1e-9)


def test_rows_without_a_target_do_not_shape_the_bins_of_a_dataset():
    _, Y, _ = table()
    X = np.random.default_rng(1).normal(size=(len(Y), 2))
    Y[X[:, 0] > 0] = np.nan
    model = Regressor(max_iter=3, max_bins=16)
    assert_array_equal(model.fit(fb.Dataset(X, Y, max_bins=16))._raw(X), model.fit(X, Y)._raw(X))
