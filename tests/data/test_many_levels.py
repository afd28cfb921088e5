"""Columns of many levels: unseen levels, effects beyond the mean, offsets, and declared levels."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from every_estimator import build, every_estimator, fit, scores
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

import fastboost as fb
from fastboost.compat import LGBMClassifier, XGBClassifier

Classifier, Regressor = fb.HistGradientBoostingClassifier, fb.HistGradientBoostingRegressor
CLASSIFIERS = [
    Classifier(max_iter=40, max_leaf_nodes=8, learning_rate=0.2, early_stopping=False),
    fb.GradientBoostingClassifier(n_estimators=40),
    fb.AdaBoostClassifier(n_estimators=100),
    fb.LogitBoostClassifier(n_estimators=40),
    LGBMClassifier(n_estimators=40, num_leaves=8),
    XGBClassifier(n_estimators=20, max_depth=3),
]
N = 8000
TRAIN, TEST = np.arange(N), np.arange(N, 2 * N)


def with_ids(values, **ids):
    frame = pd.DataFrame(values).add_prefix("x")
    return frame.assign(**{name: pd.Categorical(codes) for name, codes in ids.items()})


def rmse(found, expected):
    return np.sqrt(np.mean((found - expected) ** 2))


def shared_labels(rng):
    who = np.append(TRAIN // 8, TEST)
    traits = rng.normal(size=(2 * N, 2))
    y = rng.random(2 * N) < expit(2 * traits[:, 0] + traits[:, 1])
    return (
        with_ids(traits[who] + rng.normal(0, 0.3, (2 * N, 2)), id=who, home=who // 2),
        y[who],
        TRAIN,
    )


def copied_positives(rng):
    values = rng.normal(size=(2 * N, 2))
    y = rng.random(2 * N) < expit(2 * values[:, 0] + values[:, 1] - 3)
    copies = rng.choice(np.flatnonzero(y[:N]), N // 2)
    return with_ids(values, id=np.arange(2 * N)), y, np.append(TRAIN, copies)


def one_winner(rng):
    values = rng.normal(size=(2 * N, 2))
    speed = (2 * values[:, 0] + values[:, 1] + rng.gumbel(size=2 * N)).reshape(-1, 8)
    y = speed == speed.max(axis=1, keepdims=True)
    return with_ids(values, id=np.arange(2 * N) // 8), y.ravel(), TRAIN


@pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("table", [shared_labels, copied_positives, one_winner])
def test_unseen_levels_are_ranked_about_as_well_as_without_the_column(table, model):
    X, y, rows = table(np.random.default_rng(0))
    with_column, without = (
        roc_auc_score(y[TEST], model.fit(Z.iloc[rows], y[rows]).predict_proba(Z[N:])[:, 1])
        for Z in (X, X[["x0", "x1"]])
    )
    assert without > 0.8
    assert with_column > without - 0.025


@pytest.mark.parametrize("table", [shared_labels, copied_positives, one_winner])
def test_their_probabilities_are_about_as_good_too(table):
    X, y, rows = table(np.random.default_rng(0))
    with_column, without = (
        log_loss(y[TEST], CLASSIFIERS[0].fit(Z.iloc[rows], y[rows]).predict_proba(Z[N:]))
        for Z in (X, X[["x0", "x1"]])
    )
    assert with_column < 1.08 * without


@pytest.mark.parametrize("kind", [Classifier, fb.AdaBoostClassifier])
def test_unseen_levels_among_many_classes(kind):
    rng, who = np.random.default_rng(0), np.append(TRAIN // 8, TEST)
    traits = rng.normal(size=(2 * N, 4))
    y = (3 * traits + rng.gumbel(size=traits.shape)).argmax(axis=1)[who]
    X = with_ids(traits[who] + rng.normal(0, 0.2, traits.shape), id=who)
    with_column, without = (
        fit(kind, Z[:N], y[:N], stages=60, max_depth=3).score(Z[N:], y[N:])
        for Z in (X, X.drop(columns="id"))
    )
    assert with_column > without - 0.05 > 0.6


def test_queries_as_a_column_do_not_harm_a_ranker_and_items_help_it():
    rng = np.random.default_rng(0)
    values, qid, item = (
        rng.normal(size=(2 * N, 2)),
        np.arange(2 * N) // 10,
        rng.integers(999, size=2 * N),
    )
    merit = values[:, 0] + rng.normal(size=999)[item] + rng.normal(0, 0.5, 2 * N)
    y = merit.reshape(-1, 10).argsort().argsort().ravel() // 3

    def score(**ids):
        X = with_ids(values, **ids)
        model = fb.HistGradientBoostingRanker(max_iter=40, max_leaf_nodes=8)
        return model.fit(X[:N], y[:N], qid=qid[:N]).score(X[N:], y[N:], qid[N:])

    assert score(query=qid) > score() - 0.01
    assert score(item=item) > score() + 0.04


@pytest.mark.parametrize("n_levels", [40, 300, 1000])
def test_each_level_has_a_slope_of_its_own(n_levels):
    rng, n = np.random.default_rng(0), 150 * n_levels
    x, level = rng.normal(size=n), rng.integers(n_levels, size=n)
    X, truth = with_ids(x, shop=level), x * rng.choice([-1, 1], n_levels)[level]
    model = Regressor(max_iter=50, early_stopping=False).fit(X, truth + rng.normal(0, 0.5, n))
    assert rmse(model.predict(X), truth) < 0.25
    assert rmse(model.predict(with_ids(x, shop=level + n_levels)), truth) < 1.1


def test_a_null_is_apart_from_an_unseen_level():
    rng = np.random.default_rng(0)
    level = rng.integers(-20, 100, N)
    X = pd.DataFrame(
        {"shop": pd.Categorical.from_codes(level.clip(-1), [f"s{i}" for i in range(100)])}
    )
    model = Regressor().fit(X, np.where(level < 0, 5, level % 2))
    later = pd.DataFrame({"shop": [None, "", "new", "s1"]})
    assert_allclose(model.predict(later), [5, 5, 0.5, 1], atol=0.1)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(later), model.predict(later))


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_means_are_of_what_the_offsets_leave(loss):
    rng, level = np.random.default_rng(0), np.arange(2 * N) % 2000
    effect, offset = rng.normal(0, 0.5, 2000)[level], rng.normal(2, 1.5, 2000)[level]
    y = (
        rng.poisson(np.exp(offset + effect))
        if loss == "poisson"
        else rng.normal(offset + effect, 0.5)
    )
    X, settings = (
        with_ids(np.zeros(2 * N), shop=level),
        {"early_stopping": False, "warm_start": True},
    )
    model = Regressor(loss, max_iter=40, **settings).fit(X, y, offset=offset)
    assert rmse(np.log(model.predict(X)) if loss == "poisson" else model.predict(X), effect) < 0.35
    resumed = Regressor(loss, max_iter=20, **settings).fit(X, y, offset=offset)
    resumed = pickle.loads(pickle.dumps(resumed)).set_params(max_iter=40).fit(X, y, offset=offset)
    assert_array_equal(resumed.predict(X), model.predict(X))


def test_means_serve_a_loss_whose_scores_fall_with_y():
    class Negated:
        def loss(self, y, raw):
            return (raw + y) ** 2 / 2

        def gradient(self, y, raw):
            return raw + y

    rng, level = np.random.default_rng(0), np.arange(2 * N) % 4000
    X, effect = with_ids(np.zeros(2 * N), shop=level), rng.normal(size=4000)[level]
    model = Regressor(Negated(), max_iter=40).fit(X, rng.normal(effect, 0.3))
    assert rmse(model.predict(X), -effect) < 0.35


@every_estimator
def test_thousands_of_named_levels_give_the_same_bits_however_they_are_run(kind):
    rng, level = np.random.default_rng(0), np.arange(30_000) % 1200
    x = rng.normal(size=(30_000, 2))
    X, y = with_ids(x, a=level, b=level % 299), 1 * ((x[:, 0] > 0) & (level * 7 % 5 < 2))
    model = fit(kind, X, y, stages=4, max_depth=3, n_jobs=1)
    assert model._model.trees.schema.native_levels.max() > 1024
    expected = scores(model, X)
    assert_array_equal(scores(fit(kind, X, y, stages=4, max_depth=3, n_jobs=3), X), expected)
    from_dataset = build(kind, 4, max_depth=3).fit(fb.Dataset(X, y))
    assert_array_equal(scores(from_dataset, X), expected)
    assert_array_equal(scores(model, X[:3]), expected[:3])


def declared(container, codes, levels, ordered):
    if container == "polars":
        return pl.DataFrame(
            {"c": pl.Series([levels[code] for code in codes], dtype=pl.Enum(levels))}
        )
    if container == "arrow":
        return pa.table({"c": pa.DictionaryArray.from_arrays(codes, levels, ordered=ordered)})
    return pd.DataFrame({"c": pd.Categorical.from_codes(codes, levels, ordered=ordered)})


@pytest.mark.parametrize("container", ["pandas", "polars", "arrow"])
@pytest.mark.parametrize("as_dataset", [False, True])
@pytest.mark.parametrize("n_declared", [6, 5000])
def test_declared_levels_are_kept_and_predicted_as_unseen(container, as_dataset, n_declared):
    levels, codes = [f"v{i:04}x" for i in range(n_declared)], np.arange(200) % 4 + 1
    X = declared(container, codes, levels, ordered=False)
    model = Regressor(max_iter=5).fit(fb.Dataset(X) if as_dataset else X, codes)
    assert model._model.trees.schema.categories[0].levels == levels
    plain = Regressor(max_iter=5).fit(pd.DataFrame({"c": np.array(levels)[codes]}), codes)
    later = pd.DataFrame({"c": [*levels[:6], "new"]})
    assert_array_equal(model.predict(later), plain.predict(later))


@pytest.mark.parametrize("container", ["pandas", "arrow"])
@pytest.mark.parametrize("as_dataset", [False, True])
def test_ordered_levels_keep_their_order_and_take_a_constraint(container, as_dataset):
    levels = ["none", "poor", "fair", "good", "best", "ideal"]
    codes = np.repeat([1, 1, 1, 2, 3, 4], 40)
    X, y = declared(container, codes, levels, ordered=True), np.array([0, 1, 4, 2, 6, 0])[codes]
    X, later = fb.Dataset(X) if as_dataset else X, pd.DataFrame({"c": levels})
    assert_allclose(Regressor().fit(X, y).predict(later), [1, 1, 4, 2, 6, 6], atol=0.01)
    rising = pickle.loads(pickle.dumps(Regressor(monotonic_cst=[1]).fit(X, y)))
    assert_allclose(rising.predict(later), [1, 1, 3, 3, 6, 6], atol=0.01)


@pytest.mark.parametrize(("second", "ordered"), [(["c", "a"], True), (["a", "c"], False)])
def test_batches_have_an_order_only_if_they_agree_on_it(second, ordered):
    batches = [
        (declared("pandas", np.arange(40) % 2, levels, ordered=True), np.arange(40.0))
        for levels in (["c", "b", "a"], second)
    ]
    model = Regressor(max_iter=1).fit(fb.Dataset.from_batches(lambda: iter(batches)))
    assert model._model.trees.schema.categories[0].ordered == ordered
