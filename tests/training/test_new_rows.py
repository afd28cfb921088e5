"""Continued training on other rows than the first fit's."""

import numpy as np
import pytest
from every_estimator import build, every_classifier, every_estimator, scores, stopping_early
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier

import fastboost as fb
from fastboost._data import edges
from fastboost.compat import LGBMClassifier, LGBMRegressor, XGBClassifier, XGBRegressor

Hist = fb.HistGradientBoostingRegressor
OLD, NEW, TEST = np.random.default_rng(0).normal(size=(3, 2000, 3))
NOISE = np.random.default_rng(1).normal(0, 0.3, 2000)


def n_stages(model):
    return model._model.n_stages


def more(model, stages):
    return model.set_params(warm_start=True, **{model._stage_limit: n_stages(model) + stages})


def target(kind, values):
    return values > 0 if is_classifier(kind()) else values


@every_estimator
def test_early_stopping_starts_afresh(kind):
    model = build(kind, 40, **stopping_early(kind)).fit(OLD, target(kind, OLD[:, 0] + NOISE))
    first, y = n_stages(model), target(kind, NEW[:, 0] + NEW[:, 1] + NOISE)
    before = model.score(NEW, y)
    more(model, 40).fit(NEW, y)
    assert n_stages(model) > first + 10
    assert len(model._history.merits[0]) == n_stages(model) - first + 1
    assert model.score(NEW, y) > before


@pytest.mark.parametrize("changed", [None, "X", "X_val"])
def test_an_equal_score_does_not_pass_for_the_same_rows(changed):
    """The model never splits the last column, so changing it leaves every score as it was."""
    X = np.c_[OLD[:, 0], np.zeros(2000)]
    given = {"X": X, "y": X[:, 0], "X_val": X[:500], "y_val": X[:500, 0]}
    model = Hist(max_iter=5, early_stopping=True).fit(**given)
    if changed:
        given[changed] = given[changed] + [0, np.nan]
    assert len(more(model, 2).fit(**given)._history.merits[0]) == (3 if changed else 8)


@pytest.mark.parametrize("kind", [fb.AdaBoostClassifier, fb.AdaBoostRegressor])
def test_a_stage_that_ended_the_first_fit_does_not_end_the_next(kind):
    X = np.round(OLD)
    model = build(kind, 5).fit(X, X[:, 0] > 0)
    assert n_stages(model) == 1
    assert n_stages(more(model, 3).fit(X, X[:, 0] > 0)) == 1
    assert n_stages(more(model, 3).fit(X, X[:, 0] + NOISE > 0.5)) > 1
    assert model.estimator_errors_[0] == 0


@every_classifier
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("stops", [False, True])
def test_a_batch_may_lack_a_class(kind, n_classes, stops):
    old, new = (
        np.digitize(X[:, 0] + NOISE, [0] if n_classes == 2 else [-1, 0, 1]) for X in (OLD, NEW)
    )
    model = build(kind, 10, **stopping_early(kind) if stops else {}).fit(OLD, old)
    more(model, 3).fit(NEW[new > 0], new[new > 0])
    assert_array_equal(model.classes_, range(n_classes))
    assert model.score(NEW[new > 0], new[new > 0]) > 0.5
    assert np.isfinite(model.predict_proba(TEST)).all()


@pytest.mark.parametrize(
    ("model", "argument"),
    [
        (LGBMClassifier(n_estimators=5), "init_model"),
        (LGBMClassifier(n_estimators=5, class_weight="balanced"), "init_model"),
        (LGBMClassifier(n_estimators=5, class_weight={"a": 2, "b": 1}), "init_model"),
        (XGBClassifier(n_estimators=5), "xgb_model"),
    ],
)
@pytest.mark.parametrize("cuts", [[0], [-0.5, 0.5]])
def test_a_batch_may_lack_a_class_in_compat(model, argument, cuts):
    old, new = (np.array(list("abc"))[np.digitize(X[:, 0], cuts)] for X in (OLD, NEW))
    batch = NEW[new != "a"], new[new != "a"]
    model.fit(OLD, old).fit(*batch, eval_set=[(NEW, new)], **{argument: model})
    assert_array_equal(model.classes_, np.unique(old))
    assert model.score(*batch) > 0.95
    with pytest.raises(ValueError, match=r"other classes .* lacks \['z'\]"):
        model.fit(NEW, np.where(new == "a", "z", new), **{argument: model})


def test_num_class_leaves_room_for_a_class_that_comes_later():
    y = np.digitize(OLD[:, 0], [-0.5, 0.5])
    model = XGBClassifier(n_estimators=10, objective="multi:softprob", num_class=3, base_score=0.5)
    model.fit(OLD[y < 2], y[y < 2]).fit(OLD, y, xgb_model=model)
    assert model.score(OLD, y) > 0.95


@pytest.mark.parametrize(
    ("kind", "argument", "booster_of"),
    [
        (LGBMRegressor, "init_model", lambda model: model.booster_),
        (XGBRegressor, "xgb_model", lambda model: model.get_booster()),
    ],
)
def test_a_booster_continues_as_its_estimator_did(kind, argument, booster_of):
    first = kind(n_estimators=3).fit(OLD, OLD[:, 0])
    booster, expected = booster_of(first), kind(n_estimators=5).fit(OLD, OLD[:, 0]).predict(TEST)
    first.fit(NEW, NEW[:, 1])
    model = kind(n_estimators=2).fit(OLD, OLD[:, 0], **{argument: booster})
    assert_array_equal(model.predict(TEST), expected)


@every_estimator
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_dataset_with_the_model_as_reference_continues_as_raw_rows_do(kind, container):
    X = container(NEW * 2 + 3)
    y = target(kind, NEW[:, 0] + NOISE)
    raw, binned = (build(kind, 6).fit(OLD, target(kind, OLD[:, 0] + NOISE)) for _ in range(2))
    dataset = fb.Dataset(X, y, reference=binned)
    watched = fb.Dataset(X[:300], y[:300], reference=dataset)
    more(raw, 6).fit(X, y, eval_set=[(X[:300], y[:300])])
    more(binned, 6).fit(dataset, eval_set=[watched])
    assert_array_equal(scores(binned, dataset), scores(raw, X))
    assert binned.evals_result_ == raw.evals_result_


def test_a_new_range_of_values_is_learned():
    model, X = Hist(max_iter=20).fit(OLD, OLD[:, 0]), NEW + 10
    with pytest.raises(ValueError, match="the fitted model, as its reference"):
        more(model, 40).fit(fb.Dataset(X, X[:, 0]))
    assert model.fit(fb.Dataset(X, X[:, 0], reference=model)).score(X, X[:, 0]) > 0.9


def test_thresholds_stay_within_their_limit(monkeypatch):
    monkeypatch.setattr(edges, "MAX_EDGES", 300)
    raw, binned = (Hist(max_iter=30, learning_rate=0.3).fit(OLD, OLD[:, 0]) for _ in range(2))
    for seed in range(3):
        X = np.random.default_rng(seed).normal(size=(2000, 3))
        y = np.sin(3 * X[:, 0] + seed)
        more(raw, 30).fit(X, y)
        more(binned, 30).fit(fb.Dataset(X, y, reference=binned))
    assert 255 < len(raw._model.trees.thresholds[0]) <= 300
    assert raw.score(X, y) > 0.98
    assert_array_equal(binned.predict(TEST), raw.predict(TEST))


@pytest.mark.parametrize("n_used", [65_435, 65_436, 65_535])
def test_edges_move_only_when_they_would_pass_the_limit(n_used):
    own, ids = edges.Edges(np.arange(100) * 1000 + 1, np.array([0, 100])), np.array([7])
    thresholds = {7: np.arange(n_used) * 2}
    limited = own.limited(ids, thresholds)
    assert (limited is own) == (n_used == 65_435)
    assert len(limited.keys) == 100
    assert limited.joined(ids, thresholds).n_bins[0] <= 2**16
