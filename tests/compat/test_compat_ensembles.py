"""DART and forests under the other libraries' names, against those libraries."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fastboost import compat

# With few distinct values, every library finds the same splits.
rng = np.random.default_rng(0)
X = rng.integers(0, 12, (800, 4)).astype(float)
SIGNAL = np.sin(X[:, 0] / 2) + X[:, 1] * X[:, 2] / 60 + rng.normal(0, 0.4, len(X))
SIGNAL -= SIGNAL.mean()  # LightGBM would drop and shrink the mean with its first tree
CLASSES = np.digitize(SIGNAL, [-0.3, 0.9])
LIGHTGBM = {"n_estimators": 6, "num_leaves": 5, "min_child_samples": 1, "verbose": -1, "n_jobs": 1}
XGBOOST = {"n_estimators": 6, "max_depth": 2, "n_jobs": 1}
# Under these, no draw can change the model.
LIGHTGBM_DART = {"boosting_type": "dart", "drop_rate": 1, "skip_drop": 0, "uniform_drop": True}
LIGHTGBM_FOREST = {"boosting_type": "rf", "subsample": 1 - 1e-7, "subsample_freq": 1}


def numbers(model, **keywords):
    return getattr(model, "predict_proba", model.predict)(X, **keywords)


def fit_both(library, name, params):
    y = CLASSES if "Classifier" in name else SIGNAL
    quiet = {} if name.startswith("LGBM") else {"verbose": False}
    pair = [
        getattr(module, name)(**params).fit(X, y, eval_set=[(X[:99], y[:99])], **quiet)
        for module in (compat, library)
    ]
    assert_allclose(*map(numbers, pair), atol=1e-5)
    ours, theirs = ([[*m.values()] for m in model.evals_result_.values()] for model in pair)
    assert_allclose(ours, theirs, atol=1e-5)
    return pair


@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
@pytest.mark.parametrize("name", ["LGBMRegressor", "LGBMClassifier"])
@pytest.mark.parametrize(
    "params",
    [
        {**LIGHTGBM_DART, "boost_from_average": False},
        {**LIGHTGBM_DART, "boost_from_average": False, "xgboost_dart_mode": True},
        LIGHTGBM_FOREST,
    ],
)
def test_lightgbm(name, params):
    pair = fit_both(pytest.importorskip("lightgbm", "4.7"), name, LIGHTGBM | params)
    for rounds in ({"num_iteration": 3}, {"start_iteration": 2, "num_iteration": 3}):
        assert_allclose(*(numbers(model, **rounds) for model in pair), atol=1e-5)


@pytest.mark.parametrize("name", ["XGBRegressor", "XGBClassifier"])
@pytest.mark.parametrize(
    "params",
    [
        {"booster": "dart", "rate_drop": 1},
        {"rate_drop": 1, "normalize_type": "forest"},
        {"rate_drop": 1, "num_parallel_tree": 2},
        {"num_parallel_tree": 3},
    ],
)
@pytest.mark.filterwarnings("ignore:.*booster=dart")
def test_xgboost(name, params):
    pair = fit_both(pytest.importorskip("xgboost", "3.4"), name, XGBOOST | params)
    for rounds in (0, 3), (2, 5):
        assert_allclose(*(numbers(model, iteration_range=rounds) for model in pair), atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*XGBRF.*deprecated")
@pytest.mark.parametrize("name", ["XGBRFRegressor", "XGBRFClassifier"])
def test_xgboost_forests(name):
    xgboost = pytest.importorskip("xgboost", "3.4")
    fit_both(xgboost, name, XGBOOST | {"subsample": 1, "colsample_bynode": 1})
    ours, theirs = (getattr(module, name)() for module in (compat, xgboost))
    assert {**ours.get_params(), "missing": 0} == {**theirs.get_params(), "missing": 0}
    assert ours.get_xgb_params()["num_parallel_tree"] == 100


def test_a_random_forest_is_one_round_of_parallel_trees(tmp_path):
    forest = clone(compat.XGBRFClassifier(**XGBOOST)).fit(X, CLASSES)
    boosted = compat.XGBClassifier(**forest.get_xgb_params(), n_estimators=1).fit(X, CLASSES)
    forest.save_model(tmp_path / "model")
    (loaded := compat.XGBRFClassifier()).load_model(tmp_path / "model")
    for twin in boosted, loaded, pickle.loads(pickle.dumps(forest)):
        assert_array_equal(numbers(twin), numbers(forest))
    assert forest.apply(X).shape == (len(X), 18)
    with pytest.raises(NotImplementedError, match="early_stopping_rounds"):
        forest.set_params(early_stopping_rounds=2).fit(X, CLASSES)


def weights(model):
    return model.estimator_._model.trees.forest.weights


def test_only_xgboost_drops_an_earlier_models_trees_and_single_ones():
    first = compat.LGBMRegressor(**LIGHTGBM).fit(X, SIGNAL)
    later = compat.LGBMRegressor(**LIGHTGBM, **LIGHTGBM_DART).fit(X, SIGNAL, init_model=first)
    assert (weights(later) < 1).tolist() == [False] * 6 + [True] * 5 + [False]
    first = compat.XGBClassifier(**XGBOOST).fit(X, CLASSES)
    later = compat.XGBClassifier(n_estimators=1, one_drop=True).fit(X, CLASSES, xgb_model=first)
    assert (weights(later)[:18] < 1).sum() == 1


def test_lightgbms_dart_has_its_own_seed_and_does_not_stop_early():
    model = compat.LGBMRegressor(**LIGHTGBM, boosting_type="dart", drop_rate=0.5, skip_drop=0)
    with pytest.warns(UserWarning, match="not available in dart"):
        model.fit(X, SIGNAL, eval_set=[(X, -SIGNAL)], callbacks=[compat.early_stopping(1)])
    assert model.n_iter_ == 6
    other = clone(model).set_params(drop_seed=1).fit(X, SIGNAL)
    assert not np.array_equal(weights(model), weights(other))
