"""Validation, stopping, callbacks, offsets, several outputs, sampling and constraints."""

import gc
import tracemalloc

import numpy as np
import pytest
from families import each_family, make, outputs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, metrics

import fastboost as fb
from fastboost._trees import settings as trees

Regressor, Classifier = fb.HistGradientBoostingRegressor, fb.HistGradientBoostingClassifier
rng = np.random.default_rng(0)
X, X_val = rng.integers(40, size=(2, 1500, 5)) / 10
y, y_val = (
    np.sin(2 * Z[:, 0]) + Z[:, 1] * Z[:, 2] / 4 + rng.normal(size=1500) / 2 for Z in (X, X_val)
)
weights = rng.random(1500) + 0.1


@pytest.mark.parametrize(
    "options",
    [
        {"interaction_cst": [[0, 1], [1, 2]]},
        {"interaction_cst": "pairwise"},
        {"l2_regularization": 5.0, "max_depth": 3},
        {"loss": "poisson"},
        {"scoring": "neg_mean_absolute_error", "early_stopping": True, "validation_fraction": None},
    ],
    ids=str,
)
def test_same_as_scikit_learn(options):
    ours, theirs = (
        module.HistGradientBoostingRegressor(max_iter=15, **options).fit(X, y + 3, weights)
        for module in (fb, ensemble)
    )
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)
    assert_allclose(ours.train_score_, theirs.train_score_, atol=1e-5)


@each_family
def test_eval_sets_follow_the_staged_predictions(family):
    (model, train), (_, held) = make(family, y), make(family, y_val)
    metric = "error" if hasattr(model, "predict_proba") else "mae"
    model.set_params(eval_metric=metric).fit(X, train, eval_set={"held": (X_val, held, weights)})
    measure = metrics.zero_one_loss if metric == "error" else metrics.mean_absolute_error
    expected = [measure(held, p, sample_weight=weights) for p in model.staged_predict(X_val)]
    assert_allclose(model.evals_result_["held"][metric], expected)


@pytest.mark.parametrize("kind", [Classifier, fb.AdaBoostClassifier, fb.LogitBoostClassifier])
@pytest.mark.parametrize("w", [None, weights])
def test_metrics_of_probabilities(kind, w):
    model = kind(eval_metric=["log_loss", "auc", "roc_auc", metrics.brier_score_loss])
    model.fit(X, y > 1, eval_set=[(X_val, y_val > 1, w)])
    p = model.predict_proba(X_val)[:, 1]
    measures = [
        metrics.log_loss,
        metrics.roc_auc_score,
        metrics.roc_auc_score,
        metrics.brier_score_loss,
    ]
    last = [values[-1] for values in model.evals_result_["validation_0"].values()]
    assert_allclose(last, [measure(y_val > 1, p, sample_weight=w) for measure in measures])


@pytest.mark.parametrize(
    "kind",
    [Classifier, fb.GradientBoostingClassifier, fb.AdaBoostClassifier, fb.LogitBoostClassifier],
)
def test_keep_best(kind):
    limit = {"max_iter" if kind is Classifier else "n_estimators": 2000}
    model = kind(**limit, n_iter_no_change=5, keep_best=True)
    model.fit(X, y > 1, X_val=X_val, y_val=y_val > 1, eval_set=[(X_val, y_val > 1)])
    losses = model.evals_result_["validation_0"]["loss"]
    assert len(model.estimators_) == np.argmin(losses) + 1 < len(losses) < 2000
    shorter = kind(**dict.fromkeys(limit, len(model.estimators_))).fit(X, y > 1)
    assert_array_equal(outputs(model, X_val), outputs(shorter, X_val))


def test_callbacks_and_monitor():
    seen = []

    def callback(progress):
        seen.append(progress.estimator.predict(X))
        progress.keep_stages = 2
        return progress.n_stages == 3

    model = Regressor().fit(X, y, callbacks=[callback])
    assert_array_equal(seen, list(Regressor(max_iter=3).fit(X, y).staged_predict(X)))
    assert_array_equal(model.predict(X), seen[1])
    model = fb.GradientBoostingRegressor().fit(X, y, monitor=lambda i, *_: i == 6)
    assert model.n_estimators_ == len(model.train_score_) == 7


def test_verbose_shows_the_scores(capsys):
    Regressor(max_iter=3, verbose=1, eval_metric="rmse").fit(
        X, y, eval_set={"held": (X_val, y_val)}
    )
    shown = capsys.readouterr().err
    assert "3/3" in shown and "held rmse=" in shown


def test_offsets():
    shift = rng.normal(size=1500)
    model = Regressor(max_iter=10).fit(X, y + shift, offset=shift)
    assert_allclose(
        model.predict(X, shift), Regressor(max_iter=10).fit(X, y).predict(X) + shift, atol=1e-5
    )
    counts = rng.poisson(weights * np.exp(y / 2))
    by_offset = Regressor("poisson", max_iter=10).fit(X, counts, offset=np.log(weights))
    by_weight = Regressor("poisson", max_iter=10).fit(X, counts / weights, weights)
    assert_allclose(by_offset.predict(X), by_weight.predict(X), rtol=1e-4)
    start = Classifier(max_iter=1, learning_rate=1e-9).fit(X, y > 1, offset=shift)
    assert start.predict_proba(X, shift)[:, 1].mean() == pytest.approx((y > 1).mean(), abs=1e-5)


def test_several_outputs_are_separate_models():
    Y = np.column_stack([y, X[:, 3] + y / 9])
    for kind, targets in (Regressor, Y), (Classifier, (Y > 1).astype(int)):
        each = [outputs(kind(max_iter=10).fit(X, column), X) for column in targets.T]
        assert_allclose(outputs(kind(max_iter=10).fit(X, targets), X).T, each, atol=1e-6)


def test_several_quantiles_cover_their_shares():
    predictions = Regressor("quantile", quantile=[0.9, 0.1, 0.5]).fit(X, y).predict(X)
    assert_allclose((y[:, None] <= predictions).mean(axis=0), [0.9, 0.1, 0.5], atol=0.03)


def test_tree_limits():
    def table(**options):
        return Regressor(max_iter=8, random_state=0, **options).fit(X, y).estimators_[:, 0]

    used = [
        frozenset(np.flatnonzero(t.feature_importances_)) for t in table(max_features_per_tree=0.4)
    ]
    assert max(map(len, used)) == 2 and len(set(used)) > 1
    assert {t.get_depth() for t in table(grow_policy="depthwise", max_leaf_nodes=7)} == {3}
    assert max(np.abs(t.predict(X)).max() for t in table(max_leaf_value=0.25)) == pytest.approx(
        0.25
    )
    assert min(t.tree_.n_node_samples.min() for t in table(min_hessian=99)) >= 99
    assert {t.get_n_leaves() for t in table(min_split_gain=1e9)} == {1}
    assert_allclose([t.tree_.n_node_samples[0] for t in table(subsample=0.3)], 450, atol=70)


@pytest.mark.parametrize("positives", [0.4, 0.01])
def test_narrow_cells_cost_no_accuracy(positives, monkeypatch):
    Z = rng.normal(size=(60_000, 4))
    score = Z[:, 0] * Z[:, 1] + Z[:, 2] + rng.logistic(size=len(Z)) / 2
    labels = score > np.quantile(score, 1 - positives)

    def raw(stages):
        model = Classifier(max_iter=stages, early_stopping=False, split_search="exact")
        return model.fit(Z, labels).decision_function(Z)

    first, last = raw(1), raw(40)
    monkeypatch.setattr(trees, "NARROW_ROWS", 10**9)
    assert 0 < np.median(np.abs(first - raw(1))) < 1e-3
    narrow, wide = (np.logaddexp(0, np.where(labels, -s, s)).mean() for s in (last, raw(40)))
    assert narrow == pytest.approx(wide, rel=0.02)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "u8", "?"])
@pytest.mark.parametrize("leaves", [31, 400])
def test_a_few_rows_get_the_bits_of_a_batch(dtype, leaves):
    Z = (10 * X).astype(dtype)
    if Z.dtype.kind == "f":
        Z[::7, 1] = np.nan
    model = Classifier(max_iter=90, max_leaf_nodes=leaves, min_samples_leaf=1)
    model.fit(Z, np.digitize(y, [0, 1]))
    *_, expected = model.staged_predict_proba(Z)
    for rows in slice(1), slice(7, 0, -1), slice(9), slice(None):
        assert_array_equal(model.predict_proba(Z[rows]), expected[rows])
        assert_array_equal(model.predict_proba(Z[rows].tolist()), expected[rows])


@each_family
def test_a_fit_frees_its_memory_at_once(family):
    model, targets = make(family, y)
    Z, targets = np.tile(X, (40, 1)), np.tile(targets, 40)
    model.fit(X, targets[:1500])
    gc.disable()
    tracemalloc.start()
    try:
        model.fit(Z, targets, eval_set=[(Z, targets)])
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < peak / 20
