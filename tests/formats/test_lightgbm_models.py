"""Models go to and from LightGBM's files, and are checked against LightGBM itself."""

import pickle

import numpy as np
import pandas as pd
import pytest
from exchange_tables import N_ROWS, array, fit_options, frame, outputs, target, unseen_array
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastboost
from fastboost._formats import lightgbm as text_format

lightgbm = pytest.importorskip("lightgbm")

QUIET = {"verbose": -1, "num_threads": 1, "num_leaves": 8, "min_data_per_group": 5, "cat_smooth": 1}
FOREST = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6}
KINDS = [
    *[("number", {"objective": name}) for name in ("l2", "l1", "huber", "fair", "mape")],
    ("number", {"objective": "quantile", "alpha": 0.2}),
    ("number", {"objective": "l2", "reg_sqrt": True}),
    ("number", {"objective": "l1", "reg_sqrt": True}),
    ("number", {"objective": "huber", "reg_sqrt": True}),
    ("number", {"boosting": "dart", "skip_drop": 0, "drop_rate": 0.5}),
    ("number", FOREST),
    ("number", {"use_missing": False}),
    ("number", {"zero_as_missing": True}),
    ("number", {"min_data_in_leaf": 400}),
    ("number", {"objective": lambda raw, data: (raw - data.get_label(), np.ones(len(raw)))}),
    *[("positive", {"objective": name}) for name in ("poisson", "gamma", "tweedie")],
    *[("share", {"objective": name}) for name in ("xentropy", "xentlambda")],
    ("binary", {"objective": "binary"}),
    ("binary", {"objective": "binary", "sigmoid": 0.4}),
    ("binary", {"objective": "binary", "sigmoid": 2, **FOREST}),
    ("classes", {"objective": "multiclass", "num_class": 3}),
    ("classes", {"objective": "multiclass", "num_class": 3, **FOREST}),
    ("classes", {"objective": "ova", "num_class": 3, "sigmoid": 0.7}),
    *[("classes", {"objective": name}) for name in ("lambdarank", "rank_xendcg")],
]


def train(X, y, rounds=4, categorical="auto", **parameters):
    group = [10] * (len(y) // 10) if "rank" in str(parameters.get("objective")) else None
    data = lightgbm.Dataset(X, y, group=group, categorical_feature=categorical)
    return lightgbm.train(QUIET | parameters, data, rounds)


def exported(model, folder, **options):
    fastboost.to_lightgbm(model, folder / "model.txt", **options)
    return lightgbm.Booster(model_file=folder / "model.txt")


def same(found, expected):
    assert_allclose(found, expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize(("kind", "parameters"), KINDS)
def test_every_kind_comes_in_and_goes_out_again(kind, parameters, tmp_path):
    (X, score), unseen = array(), unseen_array()
    y = target(kind, score)
    booster = train(X, y, categorical=[4], **parameters)
    expected, model = booster.predict(unseen), fastboost.from_lightgbm(booster)
    same(outputs(model, unseen), expected)
    same(exported(model, tmp_path).predict(unseen), expected)
    model.save(tmp_path / "ours")
    for copy in fastboost.load(tmp_path / "ours"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(outputs(copy, unseen), outputs(model, unseen))

    model.set_params(warm_start=True, max_iter=model.n_iter_ + 2, n_jobs=1)
    if isinstance(model.loss, fastboost.NotSaved):
        with pytest.raises(ValueError, match=r"mape|reg_sqrt|custom objective"):
            model.fit(X, y)
        return
    before = model._model
    model.fit(X, y, **fit_options(model))
    assert model.n_iter_ == before.n_stages + 2
    same(model._model.stages(before.n_stages).raw(unseen), before.raw(unseen))


def test_a_softmax_of_two_classes_becomes_one_score():
    X, score = array()
    y = target("binary", score)
    booster = train(X, y, objective="multiclass", num_class=2)
    model = fastboost.from_lightgbm(booster)
    same(model.predict_proba(X), booster.predict(X))
    assert model.set_params(warm_start=True, max_iter=6, n_jobs=1).fit(X, y).n_iter_ == 6


def test_explanations_and_leaves_are_lightgbms():
    X, y = frame()
    booster = train(X, y)
    model, parts = fastboost.from_lightgbm(booster), booster.predict(X, pred_contrib=True)
    same(model.shap_values(X), parts[:, :-1])
    same(model.expected_value_, parts[0, -1])
    assert_array_equal(model.apply(X), booster.predict(X, pred_leaf=True))
    gains = booster.feature_importance("gain")
    assert_allclose(model.feature_importances_, gains / gains.sum(), atol=1e-5)


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_values_at_the_thresholds_and_near_zero_go_the_same_way(zero_as_missing):
    X, y = array()
    booster = train(X, y, num_leaves=40, min_data_in_leaf=3, zero_as_missing=zero_as_missing)
    limits = booster.trees_to_dataframe()["threshold"].dropna().to_numpy(float)
    limits = np.r_[limits, 0, 1e-36, -1e-36, np.inf, -np.inf]
    values = np.r_[limits, np.nextafter(limits, np.inf), np.nextafter(limits, -np.inf)]
    rows = np.random.default_rng(0).choice(values, (20_000, 5))
    same(fastboost.from_lightgbm(booster).predict(rows), booster.predict(rows))


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_sparse_rows(zero_as_missing):
    X, y = array()
    booster = train(X, y, categorical=[4], zero_as_missing=zero_as_missing)
    rows = sparse.csr_matrix(unseen_array())
    same(fastboost.from_lightgbm(booster).predict(rows), booster.predict(rows))


def test_a_frame_is_read_by_its_levels_in_any_order():
    (X, y), (unseen, _) = frame(), frame(1, n_levels=50)
    unseen["city"] = unseen["city"].cat.reorder_categories(unseen["city"].cat.categories[::-1])
    booster = train(X, y, 8)
    model = fastboost.from_lightgbm(booster)
    same(model.predict(unseen), booster.predict(unseen))
    same(model.predict(unseen.astype({"city": object, "shop": int})), booster.predict(unseen))
    codes = X.apply(lambda x: x.cat.codes if x.dtype == "category" else x).replace(-1, np.nan)
    same(fastboost.from_lightgbm(booster, use_levels=False).predict(codes), booster.predict(X))
    before = model.score(X, y)
    assert model.set_params(warm_start=True, max_iter=20, n_jobs=1).fit(X, y).score(X, y) > before


def test_levels_that_could_be_either_columns_are_not_guessed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"coded": rng.integers(0, 3, N_ROWS), "typed": rng.choice([4, 1, 2], N_ROWS)})
    y = X["coded"] % 2 + X["typed"]
    X = X.astype({"typed": "category"})
    booster = train(X, y, categorical=["coded", "typed"])
    with pytest.raises(ValueError, match=r"'coded' or 'typed'.*pandas_columns"):
        fastboost.from_lightgbm(booster)
    same(fastboost.from_lightgbm(booster, pandas_columns=["typed"]).predict(X), booster.predict(X))


def test_every_kind_of_source(tmp_path):
    X, score = array()
    labels = np.array(["low", "mid", "high"])[target("classes", score)]
    theirs = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1).fit(X, labels)
    assert_array_equal(fastboost.from_lightgbm(theirs).predict(X), theirs.predict(X))
    theirs.booster_.save_model(path := tmp_path / "tree.txt")
    text = path.read_text()
    sources = path, str(path), text, text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig")
    for model in *map(fastboost.from_lightgbm, sources), fastboost.load(path):
        same(model.predict_proba(X), theirs.predict_proba(X))


def test_linear_trees_are_refused_by_name():
    with pytest.raises(ValueError, match="linear_tree"):
        fastboost.from_lightgbm(train(*array(), linear_tree=True))


def test_a_document_is_written_as_it_was_read():
    booster = train(*frame(), monotone_constraints=[1, 0, 0, 0, 0])
    again = lightgbm.Booster(
        model_str=text_format.render(text_format.parse(booster.model_to_string()))
    )
    assert again.dump_model() == lightgbm.Booster(model_str=booster.model_to_string()).dump_model()
    assert again.params["num_leaves"] == 8
