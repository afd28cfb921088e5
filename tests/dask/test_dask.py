import os
import signal
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from families import each_family, make, outputs
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge

import fastboost as fb

Hist = fb.HistGradientBoostingRegressor


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=3, **options) as cluster, Client(cluster) as client:
        yield client


def spread(frame, cuts):
    return dd.from_map(
        lambda part: part,
        [frame[a:b] for a, b in pairwise(cuts)],
        meta=frame[:0],
    )


@each_family
def test_frames_give_the_local_model(client, family, messy):
    X, y, weights = messy
    model, y = make(family, y)
    expected = outputs(model.fit(X, y, weights), X)
    # The first worker has no rows at all.
    frame = spread(X.assign(y=y, w=weights), [0, 0, 10, 2500, 2500, 12_000])
    X_parts = frame[list(X.columns)]
    model.fit(X_parts, frame["y"], frame["w"])
    assert_array_equal(outputs(model, X), expected)
    lazy = outputs(model, X_parts)
    assert isinstance(lazy, da.Array)
    assert_array_equal(lazy.compute(), expected)


@pytest.mark.parametrize("chunks", [130_000, 100_000, 17_001], ids=["one", "two", "three"])
def test_any_number_of_workers_on_sorted_rows(client, chunks):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(130_000, 4)).astype(np.float32)
    X = X[np.argsort(X[:, 0])]  # so that some workers lack a class
    y = np.digitize(X[:, 0] + X[:, 1] / 10, [-1.5, 1.5])
    model = fb.HistGradientBoostingClassifier(max_iter=3, random_state=0)
    expected, scores = model.fit(X, y).predict_proba(X), model.validation_score_
    parts = da.from_array(X, (chunks, 2))
    model.fit(parts, da.from_array(y, 50_000))
    assert_array_equal(model.validation_score_, scores)
    assert_array_equal(model.predict_proba(parts).compute(), expected)
    assert_array_equal(model.predict(parts).compute(), expected.argmax(axis=1))


def test_survival(client):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 2))
    y = np.rec.fromarrays([np.arange(900) > 400, np.exp(X[:, 0])], names="event,time")
    parts = da.from_array(X, (300, 2)), da.from_array(np.asarray(y), 300)
    model = fb.HistGradientBoostingSurvival("aft", max_iter=3, early_stopping=True, random_state=0)
    expected = model.fit(X, y).predict_survival(X, [1, 2])
    assert_array_equal(model.fit(*parts).predict_survival(parts[0], [1, 2]).compute(), expected)
    with pytest.raises(ValueError, match="loss='cox' cannot be used with Dask"):
        fb.HistGradientBoostingSurvival().fit(*parts)


def test_targets_with_gaps_on_one_worker(client):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(900, 2)), columns=["a", "b"])
    Y = pd.DataFrame({"y": X.a + X.b, "z": (X.a * X.b).mask(X.index > 700)})
    model = fb.HistGradientBoostingRegressor(max_iter=3, early_stopping=True, random_state=0)
    expected, score = model.fit(X, Y).predict(X), model.score(X, Y)
    frame = spread(X.join(Y), [0, 300, 600, 900])
    assert_array_equal(model.fit(frame[["a", "b"]], frame[["y", "z"]]).predict(X), expected)
    assert model.score(frame[["a", "b"]], frame[["y", "z"]]) == score


def test_a_rare_code_on_one_worker_is_set_apart(client):
    x = np.random.default_rng(0).random(400_000)
    x[::2] += 2000
    x[-30:] = 999
    X, y = x[:, None], 1.0 * (x == 999)
    model = Hist(max_iter=1, learning_rate=1, early_stopping=False)
    expected = model.fit(X, y).predict(X)
    model.fit(da.from_array(X, (100_000, 1)), da.from_array(y, 100_000))
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(expected.round(), y)


def test_validation_sets_and_offsets(client):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(3000, 3)), rng.normal(size=3000) / 5
    y = rng.poisson(np.exp(X[:, 0] - 2 + offset))
    y[:1000] = 0

    def fit(wrap):
        model = Hist("poisson", max_iter=99, learning_rate=0.5, n_iter_no_change=2, keep_best=True)
        return model.set_params(eval_metric=["loss", "rmse"]).fit(
            wrap(X[:2000]), y[:2000], offset=offset[:2000],
            X_val=wrap(X[2000:]), y_val=wrap(y[2000:]), offset_val=offset[2000:],
            eval_set=[(X[:50], y[:50], None, offset[:50])],
        )  # fmt: skip

    local, remote = fit(np.asarray), fit(lambda a: da.from_array(a, 700))
    assert local.n_iter_ == remote.n_iter_ < 99
    assert local.evals_result_ == remote.evals_result_
    lazy = remote.predict(da.from_array(X, 700), offset=offset)
    assert_array_equal(lazy.compute(), local.predict(X, offset))


def test_what_cannot_be_distributed_is_refused(client):
    X = da.ones((10, 2))
    for model, name in [
        (fb.AdaBoostRegressor(Ridge()), "estimator=Ridge"),
        (fb.GradientBoostingRegressor(init=Ridge()), "init=Ridge"),
        (Hist(scoring="r2"), "scoring='r2'"),
        (Hist(eval_metric="r2"), "eval_metric 'r2'"),
        (fb.HistGradientBoostingRanker(), "Ranker"),
    ]:
        with pytest.raises(ValueError, match=f"{name}.* cannot be used with Dask"):
            model.fit(X, X[:, 0])


def test_one_workers_error_is_the_fits(client):
    X, y = da.random.default_rng(0).normal(size=(300, 2), chunks=100), np.arange(300.0)
    with pytest.raises(ValueError, match="y contains NaN"):
        Hist().fit(X, np.where(y == 250, np.nan, y))
    with pytest.raises(ValueError, match="inconsistent numbers"):
        Hist().fit(X, y[1:])


def test_a_dead_worker_ends_the_fit_which_then_resumes(client, tmp_path):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y, parts = X[:, 0] * X[:, 1], da.from_array(X, 1000)
    victim = client.run(os.getpid)[sorted(client.nthreads())[-1]]

    def kill(progress):
        if progress.n_stages == 5:
            os.kill(victim, signal.SIGTERM)

    model = Hist(max_iter=40)
    with pytest.raises(RuntimeError, match="died or left during the fit"):
        model.fit(parts, y, callbacks=[fb.Checkpoint(tmp_path / "saved", every=4), kill])
    assert not hasattr(model, "n_iter_")
    client.wait_for_workers(3)
    resumed = fb.load(tmp_path / "saved").set_params(warm_start=True).fit(parts, y)
    assert_array_equal(resumed.predict(X), model.fit(X, y).predict(X))


def test_text_is_read_from_all_partitions(client):
    rng, n = np.random.default_rng(0), 1500
    km, day = rng.integers(300, size=n), np.sort(rng.integers(28, size=n)) + 1
    dates = [f"{d}/{month}/2024" for d, month in zip(day, rng.integers(1, 13, n), strict=True)]
    X = pd.DataFrame({"km": km.astype(str), "date": dates, "price": [f"${x:,}" for x in km * 17]})
    X.loc[n - 1, "km"], y = "?", km / 10 + day + 5 * (km % 7 == 0)
    # The first partitions have only dates in doubt, and a reader finds numbers in their km.
    parts = [X[:300].astype({"km": int}), X[300:600].astype({"km": float}), X[600:]]
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_map(lambda part: part, parts, meta=X[:0], enforce_metadata=False)
    model = Hist(max_iter=10, random_state=0)
    expected = model.fit(X, y).predict(X)
    assert_array_equal(model.fit(lazy, da.from_array(y, ((300, 300, 900),))).predict(X), expected)


@each_family
def test_a_warm_start_on_new_rows_gives_the_local_model(client, family, messy):
    X, y, _ = messy
    (local, y), (model, _) = make(family, y), make(family, y)
    more = {"warm_start": True, model._stage_limit: 6}
    local.fit(X[:5000], y[:5000]).set_params(**more).fit(X[3000:], y[3000:])
    frame = spread(X.assign(y=y)[3000:], [0, 10, 2500, 9000])
    model.fit(X[:5000], y[:5000]).set_params(**more).fit(frame[list(X.columns)], frame["y"])
    assert_array_equal(outputs(model, X), outputs(local, X))
    assert model._history.fingerprints == local._history.fingerprints


def test_a_callback_has_the_votes_but_not_the_row_weights(client):
    X = np.random.default_rng(0).normal(size=(300, 2))
    rows = da.from_array(X, (100, 2)), da.from_array(X.sum(axis=1) > 0, 100)
    model = fb.AdaBoostClassifier().fit(*rows, callbacks=[lambda p: min(p.vote, p.error) > 0])
    assert len(model) == 1
    with pytest.raises(ValueError, match="row_weights needs all rows in one place"):
        model.fit(*rows, callbacks=[lambda p: p.row_weights is None])
