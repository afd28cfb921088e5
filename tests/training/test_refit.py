"""New leaf values from other rows."""

from itertools import pairwise

import numpy as np
import pytest
import reference
from model_kinds import Squared
from numpy.testing import assert_allclose, assert_array_equal

import fastboost as fb
from fastboost import compat

Regressor, Classifier = fb.HistGradientBoostingRegressor, fb.HistGradientBoostingClassifier
SMALL = {"max_iter": 4, "max_leaf_nodes": 6, "min_samples_leaf": 5, "random_state": 0}


@pytest.mark.parametrize("task", ["real", 2, 3])
@pytest.mark.parametrize("n_rows", [8, 200], ids=["empty leaves", "full leaves"])
def test_it_follows_its_definition(task, n_rows):
    kind, loss = (Regressor, "squared_error") if task == "real" else (Classifier, "log_loss")
    model = kind(l2_regularization=2.0, **SMALL).fit(*reference.table(task))
    X, y, w = reference.table(task, n_rows, seed=1)
    probe = np.vstack([X, reference.table(task)[0]])
    before = model._raw(probe)
    refitted = model.refit_leaves(X, y, w, decay=0.3)

    t = np.eye(3)[y] if task == 3 else y[:, None]
    raw = np.zeros((len(probe), t.shape[1])) + model._model.ensemble.baseline
    for stage in model.estimators_:
        g, h = reference.derivatives(loss, t, raw[:n_rows], None)
        for k, tree in enumerate(stage):
            leaves = tree.apply(probe)
            G, H = (np.bincount(leaves[:n_rows], w * x[:, k], 6) for x in (g, h))
            raw[:, k] += 0.1 * (0.3 * tree.predict(probe) - 0.7 * (G / (H + 2))[leaves])
    assert_allclose(refitted._raw(probe).T, raw, atol=1e-6)
    assert_array_equal(model._raw(probe), before)
    assert_array_equal(refitted.apply(probe), model.apply(probe))


OPTIONS = [
    {"loss": "absolute_error"},
    {"loss": "huber"},
    {"loss": "quantile", "quantile": [0.2, 0.7]},
    {"loss": "poisson", "l1_regularization": 0.1},
    {"loss": Squared()},
    {"path_smoothing": 3},
    {"parallel_trees": 2, "max_features": 0.5},
    {"forest": True, "max_features": 0.5, "loss": "gamma"},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_the_training_rows_give_the_same_leaves(options):
    X, y, w = reference.table("positive")
    model = Regressor(**SMALL, **options).fit(X, y, w, offset=X[:, 0] / 9)
    refitted = model.refit_leaves(X, y, w, offset=X[:, 0] / 9, decay=0)
    assert_allclose(refitted.predict(X), model.predict(X), atol=1e-5)


@pytest.mark.parametrize("options", [*OPTIONS, {"drop_rate": 0.5, "skip_drop": 0}], ids=str)
def test_few_contrary_rows_move_the_model_and_keep_it_monotone(options, tmp_path):
    X, y, _ = reference.table("positive")
    model = Regressor(monotonic_cst=[1, 0, 0, 0], **SMALL, **options).fit(X, y)
    assert_allclose(model.refit_leaves(X[:4], 9 / y[:4], decay=1).predict(X), model.predict(X))
    model.refit_leaves(X[:4], 9 / y[:4], decay=0.5).save(tmp_path / "model")
    refitted = fb.load(tmp_path / "model")
    assert refitted.predict(X[:4]).mean() > model.predict(X[:4]).mean()
    steps = [refitted.predict(np.c_[np.full(300, x), X[:, 1:]]) for x in np.linspace(-2, 2, 6)]
    assert all((high >= low - 1e-12).all() for low, high in pairwise(steps))


def test_a_ranker_and_any_number_of_threads():
    X, y, _ = reference.table(3, 20_000)
    qid = np.arange(len(X)) // 20
    model = fb.HistGradientBoostingRanker(early_stopping=False, **SMALL).fit(X, y, qid=qid)
    one, three = (
        model.set_params(n_jobs=n).refit_leaves(X, 2 - y, qid=qid, decay=0) for n in (1, 3)
    )
    assert_array_equal(one.predict(X), three.predict(X))
    assert one.score(X, 2 - y, qid) > model.score(X, 2 - y, qid) + 0.2


@pytest.mark.parametrize("options", [{}, {"loss": "aft"}], ids=["cox", "aft"])
def test_survival_curves_follow_the_new_rows(options):
    X, times, _ = reference.table("positive")
    spread = times ** np.random.default_rng(0).uniform(0, 6, len(X))
    old, new = (np.rec.fromarrays([times > 0, t], names="seen,time") for t in (times, spread))
    model = fb.HistGradientBoostingSurvival(**SMALL, **options).fit(X, old)
    late = np.quantile(spread, 0.9)
    assert model.predict_survival(X, late).mean() < 0.03
    assert model.refit_leaves(X, new).predict_survival(X, late).mean() == pytest.approx(
        0.1, abs=0.05
    )


def test_bad_input_is_named():
    X, y, _ = reference.table("positive")
    model = Regressor(**SMALL).fit(X, y)
    for message, arguments in {
        "decay": {"y": y, "decay": 1.5},
        "qid": {"y": y, "qid": y},
        "outputs": {"y": np.c_[y, y]},
    }.items():
        with pytest.raises(ValueError, match=message):
            model.refit_leaves(X, **arguments)
    with pytest.raises(ValueError, match="link"):
        model.set_params(loss="gamma").refit_leaves(X, y)


def test_it_is_lightgbms_refit():
    """From a first score of zero, since LightGBM would refit any other with the first tree."""
    lightgbm = pytest.importorskip("lightgbm", "4.7")
    (X, y, _), (new_X, new_y, _) = (reference.table(2, seed=seed) for seed in (0, 1))
    X, new_X = X.round(), new_X.round()
    params = {"n_estimators": 4, "num_leaves": 4, "boost_from_average": False, "verbose": -1}
    ours, theirs = (
        module.LGBMClassifier(**params, n_jobs=1).fit(X, y) for module in (compat, lightgbm)
    )
    expected = theirs.booster_.refit(new_X, new_y, decay_rate=0.4).predict(X)
    refitted = ours.estimator_.refit_leaves(new_X, new_y, decay=0.4)
    assert_allclose(refitted.predict_proba(X)[:, 1], expected, atol=1e-6)
