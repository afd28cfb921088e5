"""Models go to and from XGBoost's files, and are checked against XGBoost itself."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from exchange_tables import array, fit_options, frame, outputs, target, unseen_array
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastboost
from fastboost._formats import xgboost as json_format

xgboost = pytest.importorskip("xgboost", "3.4")
pytestmark = pytest.mark.filterwarnings("ignore:.*WARNING.*deprecated:UserWarning")

TYPES = [*"qqqqc"]
VECTORS = {"multi_strategy": "multi_output_tree"}
FOREST = {"num_parallel_tree": 2, "subsample": 0.6}
KINDS = [
    *[("number", {"objective": f"reg:{name}error"}) for name in ("squared", "absolute")],
    ("number", {"objective": "reg:pseudohubererror", "huber_slope": 20}),
    ("number", {"objective": "reg:quantileerror", "quantile_alpha": 0.2}),
    ("number", {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]}),
    ("number", {"objective": "reg:expectileerror", "expectile_alpha": 0.2}),
    ("number", {"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.5, 0.9]}),
    ("number", {"booster": "dart", "rate_drop": 0.5}),
    ("number", {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0}),
    ("number", {"gamma": 1e9}),
    ("numbers", {}),
    ("numbers", VECTORS),
    ("numbers", VECTORS | FOREST),
    *[("positive", {"objective": x}) for x in ("count:poisson", "reg:gamma", "reg:tweedie")],
    ("positive", {"objective": "reg:squaredlogerror"}),
    ("positive", {"objective": "survival:cox"}),
    ("positive", {"objective": "survival:aft", "aft_loss_distribution": "logistic"}),
    ("share", {"objective": "reg:logistic"}),
    ("binary", {"objective": "binary:logistic"}),
    ("labels", {"objective": "binary:logistic"}),
    ("classes", {"objective": "multi:softprob", "num_class": 3}),
    ("classes", {"objective": "multi:softprob", "num_class": 3} | FOREST | {"rate_drop": 0.5}),
    ("classes", {"objective": "multi:softprob", "num_class": 3} | VECTORS),
    *[("binary", {"objective": f"rank:{name}"}) for name in ("ndcg", "map", "pairwise")],
]


def matrix(X, y=None, **options):
    types = TYPES if isinstance(X, np.ndarray) else None
    return xgboost.DMatrix(X, y, feature_types=types, enable_categorical=True, nthread=1, **options)


def train(X, y, rounds=4, **parameters):
    objective, options = parameters.get("objective", ""), {}
    if "rank" in objective:
        options = {"qid": np.arange(len(y)) // 10}
    elif "aft" in objective:
        options = {"label_lower_bound": y, "label_upper_bound": y}
    return xgboost.train(
        {"nthread": 1, "max_depth": 3} | parameters, matrix(X, y, **options), rounds
    )


def exported(model, path):
    fastboost.to_xgboost(model, path)
    return xgboost.Booster({"nthread": 1}, model_file=path)


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize(("kind", "parameters"), KINDS)
def test_every_kind_comes_in_and_goes_out_again(kind, parameters, tmp_path):
    (X, score), unseen = array(), unseen_array()
    y = target(kind, score)
    booster = train(X, y, **parameters)
    expected, model = booster.predict(matrix(unseen)), fastboost.from_xgboost(booster)
    close(outputs(model, unseen), expected)
    from_json = fastboost.from_xgboost(booster.save_raw("json"))
    model.save(tmp_path / "ours")
    for copy in from_json, fastboost.load(tmp_path / "ours"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(outputs(copy, unseen), outputs(model, unseen))
    for name in "model.json", "model.ubj":
        close(exported(model, tmp_path / name).predict(matrix(unseen)), expected)

    model.set_params(warm_start=True, max_iter=6, n_jobs=1)
    if np.size(parameters.get("expectile_alpha")) > 1:
        with pytest.raises(ValueError, match="scores mean something else"):
            model.fit(X, y)
        return
    if "survival" in parameters.get("objective", ""):
        y = np.rec.fromarrays([y > 0, y], names="event,time")
    before = model._model
    assert model.fit(X, y, **fit_options(model)).n_iter_ == 6
    assert_allclose(model._model.stages(4).raw(unseen), before.raw(unseen))


@pytest.mark.parametrize(
    ("parameters", "method"),
    [
        ({"objective": "binary:logitraw"}, "decision_function"),
        ({"objective": "binary:hinge"}, "predict"),
        ({"objective": "multi:softmax", "num_class": 2}, "predict"),
        ({"objective": "multi:softprob", "num_class": 2}, "predict_proba"),
        ({"objective": "multi:softprob", "num_class": 2} | VECTORS, "predict_proba"),
    ],
)
def test_classifiers_whose_output_is_not_one_probability(parameters, method):
    X, score = array()
    y = target("binary", score)
    booster = train(X, y, **parameters)
    model = fastboost.from_xgboost(booster)
    close(getattr(model, method)(X), booster.predict(matrix(X)))
    assert model.set_params(warm_start=True, max_iter=6, n_jobs=1).fit(X, y).n_iter_ == 6


def test_float64_values_are_compared_as_the_float32s_that_they_round_to():
    X, y = array()
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(X, y), 3)
    limits = booster.trees_to_dataframe()["Split"].dropna().to_numpy(np.float32)
    below = np.nextafter(limits, np.float32(-np.inf)).astype(float)
    middles = (below + limits) / 2
    values = np.r_[limits, below, middles, np.nextafter(middles, 99), np.nextafter(middles, -99)]
    rows = np.random.default_rng(0).choice(values, (20_000, 5))
    close(fastboost.from_xgboost(booster).predict(rows), booster.predict(xgboost.DMatrix(rows)))


def test_explanations_are_xgboosts():
    X, y = frame()
    booster = train(X, y)
    model, parts = fastboost.from_xgboost(booster), booster.predict(matrix(X), pred_contribs=True)
    close(model.shap_values(X), parts[:, :-1])
    close(model.expected_value_, parts[0, -1])


@pytest.mark.parametrize(
    "parameters",
    [{"tree_method": "exact", "gamma": 3, "max_depth": 6}, {"num_class": 3} | FOREST],
)
def test_leaves_have_the_files_numbers_also_after_pruning(parameters):
    X, score = array()
    data = xgboost.DMatrix(X, target("classes", score))
    booster = xgboost.train({"nthread": 1} | parameters, data, 3)
    document = json_format.parse(booster.save_raw())
    model = json_format.to_model(document)
    leaves = model.leaves(X) + model.trees.forest.leaf_offsets[:-1]
    expected = booster.predict(data, pred_leaf=True)[:, json_format.stored_tree_order(document)]
    assert_array_equal(json_format.stored_leaf_ids(document)[leaves], expected)


def test_an_absent_sparse_entry_is_missing():
    X, y = array()
    data = xgboost.DMatrix(rows := sparse.csr_matrix(np.nan_to_num(X)), y)
    booster = xgboost.train({"nthread": 1}, data, 3)
    close(fastboost.from_xgboost(booster).predict(rows), booster.predict(data))


def test_a_frame_is_read_by_its_levels_in_any_order():
    (X, y), (unseen, _) = frame(), frame(1)
    unseen["city"] = unseen["city"].cat.reorder_categories(unseen["city"].cat.categories[::-1])
    booster = train(X, y, 8)
    model = fastboost.from_xgboost(booster)
    close(model.predict(unseen), booster.predict(matrix(unseen)))
    codes = X.apply(lambda x: x.cat.codes if x.dtype == "category" else x).replace(-1, np.nan)
    close(fastboost.from_xgboost(booster, use_levels=False).predict(codes), model.predict(X))
    before = model.score(X, y)
    assert model.set_params(warm_start=True, max_iter=20, n_jobs=1).fit(X, y).score(X, y) > before


def test_without_stored_levels_a_categorical_column_gives_its_codes():
    rng = np.random.default_rng(0)
    shops = pd.Categorical(rng.choice([*range(10, 40), np.nan], 600), range(10, 40))
    X = pd.DataFrame({"shop": shops, "size": rng.normal(size=600)})
    booster = train(X, shops.codes % 3 + X["size"], 5)
    document = json.loads(booster.save_raw("json"))
    del document["learner"]["gradient_booster"]["model"]["cats"]  # as before XGBoost 3.1
    model = pickle.loads(pickle.dumps(fastboost.from_xgboost(json.dumps(document))))
    for rows in X, X[:1]:
        close(model.predict(rows), booster.predict(matrix(rows)))
    assert X["shop"].dtype == "category"


def test_an_estimator_gives_its_best_round_and_its_marker(tmp_path):
    (X, y), (held, y_held) = array(), array(1)
    theirs = xgboost.XGBRegressor(learning_rate=1, early_stopping_rounds=3, n_jobs=1)
    theirs.fit(X, y, eval_set=[(held, y_held)], verbose=False)
    theirs.save_model(path := tmp_path / "model.json")
    for model in (
        *map(fastboost.from_xgboost, (theirs, path, path.read_text())),
        fastboost.load(path),
    ):
        close(model.predict(held), theirs.predict(held))
    assert fastboost.from_xgboost(theirs.get_booster()).n_iter_ == model.n_iter_ + 3
    X = np.nan_to_num(X, nan=-999)
    theirs = xgboost.XGBRegressor(n_estimators=3, missing=-999, n_jobs=1).fit(X, y)
    close(fastboost.from_xgboost(theirs).predict(X), theirs.predict(X))


def test_a_linear_model_is_refused_by_name():
    booster = xgboost.train({"booster": "gblinear", "nthread": 1}, xgboost.DMatrix(*array()), 1)
    with pytest.raises(ValueError, match="gblinear"):
        fastboost.from_xgboost(booster)


@pytest.mark.parametrize("written", ["json", "ubj"])
def test_a_document_is_written_as_it_was_read(written):
    booster = train(*frame(), rate_drop=0.5)
    data = json_format.render(json_format.parse(booster.save_raw("ubj")), written)
    again = xgboost.Booster(model_file=bytearray(data))
    assert json.loads(again.save_raw("json")) == json.loads(booster.save_raw("json"))
