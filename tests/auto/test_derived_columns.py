"""A blend with derived columns is one model, which predicts, saves, exports and explains."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from auto_table import briefly, fitted, regressor, table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastboost as fb
from fastboost._auto import search
from fastboost._auto.ridge import PENALTY_ROWS, Ridge, standardising
from fastboost._data.derived import FORMULAS, Cross, Linear, Product, Ratio
from fastboost._data.schema import Schema
from fastboost._data.table import Table
from fastboost._data.wide_table import WideTable

every_task = pytest.mark.parametrize("n_classes", [0, 2, 3])


def awkward_rows():
    X = table(200, seed=5)[0]
    X.loc[::7, "colour"], X.loc[::11, "shop"], X.loc[::13, "shop"] = "new", "new", None
    X.loc[::5, "a"], X.loc[::9, "c"], X.loc[::4, "b"] = np.inf, np.nan, 0.0
    X.loc[1::8, "c"], X.loc[2::8, "a"], X.loc[::6, "size"] = -0.0, 0.0, None
    return X


def raw(model, X):
    return model.decision_function(X) if hasattr(model, "classes_") else model.predict(X)


def numeric_schema(n_columns, *formulas):
    return Schema(np.zeros(n_columns + len(formulas), np.int8), {}, {}, derived=list(formulas))


def test_these_models_use_every_formula():
    used = {f.name for n in (0, 2, 3) for f in fitted(n)._model.trees.schema.derived}
    assert used == set(FORMULAS)


def test_the_formulas():
    X = np.array([[1, 2], [-3, -0.0], [np.nan, 4], [9, 1]])
    bounds = [np.array(x, float) for x in ([2, -1], [-2, 0], [2, 9], [0.5, np.nan], [1, 1])]
    wide = WideTable(
        Table(X), numeric_schema(2, Product([0, 1]), Ratio([0, 1]), Linear([0, 1], *bounds))
    )
    expected = [[2, 0, np.nan, 9], [0.5, np.nan, np.nan, 9], [0, -4, -3, 3]]
    assert_array_equal([wide.column(j).values for j in (2, 3, 4)], expected)


def test_a_cross_has_a_number_for_each_pair_of_levels():
    schema, X = fitted()._model.trees.schema, table()[0]
    values = WideTable(Table(X), replace(schema, derived=[Cross([3, 4], [6, 6])])).column(6).values
    pairs = pd.factorize(X["colour"].fillna("none") + X["size"].astype(str))[0]
    assert_array_equal(pd.factorize(values)[0], pairs)


def test_the_ridge_is_numpys():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 5)) @ rng.normal(size=(5, 5)) * [1, 10, 1e6, 1e-6, 1] + 7
    y = X / X.std(axis=0) @ rng.normal(size=5) + rng.normal(size=300)
    y = (y - y.mean()) / y.std()
    wide, stats = WideTable(Table(X), numeric_schema(5)), np.stack([-y, np.ones(300)], axis=1)
    found = Ridge(wide, standardising(wide, range(5)), stats[None]).weights(np.arange(200))[0]
    Z = ((X - X.mean(axis=0)) / X.std(axis=0))[:200]
    expected = np.linalg.solve(Z.T @ Z + PENALTY_ROWS * np.eye(5), Z.T @ y[:200])
    assert_allclose(found * X.std(axis=0), expected, atol=2e-3)


@pytest.mark.parametrize("n_rows", [45, 1500], ids=["folds keep lone levels", "usual"])
def test_the_model_is_the_weighted_sum_of_its_fits(n_rows, monkeypatch):
    calls, merged = [], search.merged
    monkeypatch.setattr(search, "merged", lambda *args: calls.append(args) or merged(*args))
    X, y = table(n_rows)
    model, X = briefly(regressor(), X, y), pd.concat([X, awkward_rows()])
    ((members, weights, given, formulas),) = calls
    wide = WideTable(Table(X), replace(given, derived=formulas))
    parts = [member.add_to(np.zeros((1, len(X))), wide, 1)[0] for member in members]
    assert len(members) >= 4
    assert_allclose(model.predict(X), y.mean() + np.dot(weights, parts), atol=1e-12)


@every_task
def test_any_container_and_batch_gives_the_same(n_classes):
    model, X = fitted(n_classes), awkward_rows()
    expected = raw(model, X)
    assert_array_equal(raw(model, X[:3]), expected[:3])
    assert_array_equal(raw(model, X[:20].to_dict("records")), expected[:20])


def test_arrays_and_sparse_matrices_give_one_model():
    X, y = table(400)
    X = X[["a", "b", "c"]].to_numpy().clip(0)
    model = briefly(regressor(), X, y)
    assert model._model.trees.schema.derived
    assert_array_equal(briefly(regressor(), sparse.csr_array(X), y).predict(X), model.predict(X))
    assert_array_equal(model.predict(sparse.csr_array(X)), model.predict(X))
    with pytest.raises(ValueError, match="features"):
        model.predict(np.zeros((1, model._model.trees.schema.n_columns)))


@every_task
def test_files_and_pickles_keep_everything(n_classes, tmp_path):
    model, X = fitted(n_classes), awkward_rows()
    model.save(tmp_path / "model")
    doubt = "predict_set" if n_classes else "predict_interval"
    for twin in fb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(raw(twin, X), raw(model, X))
        assert_array_equal(getattr(twin, doubt)(X), getattr(model, doubt)(X))
        assert_array_equal(twin.oof_prediction_, model.oof_prediction_)
        assert twin.oof_score_ == model.oof_score_ and twin.get_params() == model.get_params()
        np.testing.assert_equal(twin.leaderboard_, model.leaderboard_)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"formula": "cube"}, "does not know the formula"),
        ({"formula": "product", "columns": [0, 6]}, "absent column"),
        ({"formula": "product", "columns": [0, -1]}, "absent column"),
        ({"formula": "product", "columns": [0, 3]}, "another kind of column"),
        ({"formula": "ratio", "columns": [0]}, "two columns"),
        ({"formula": "cross", "columns": [3, 4], "sizes": [1]}, "sizes"),
        ({"formula": "cross", "columns": [3, 4], "sizes": [1, 1]}, "unfit"),
    ],
)
def test_a_damaged_formula_is_refused(change, message):
    state = fitted().__getstate__()
    state["fastboost model"]["columns"]["derived"][0] |= change
    with pytest.raises(ValueError, match=message):
        fb.AutoBoostRegressor().__setstate__(state)


@every_task
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_onnx_agrees(n_classes, dtype):
    onnxruntime = pytest.importorskip("onnxruntime")
    model, X = fitted(n_classes), awkward_rows().astype(dict.fromkeys("abc", dtype))
    exported = fb.to_onnx(model, dtype=dtype)
    names = {entry.key: json.loads(entry.value) for entry in exported.metadata_props}
    inputs = {
        "X": X[names["X"]].to_numpy(dtype),
        "text": X[names["text"]].fillna("").to_numpy(object),
    }
    found = onnxruntime.InferenceSession(exported.SerializeToString()).run(None, inputs)[-1]
    assert_allclose(found, model.predict_proba(X) if n_classes else model.predict(X), atol=1e-5)


@pytest.mark.parametrize("export", [fb.to_lightgbm, fb.to_xgboost])
def test_other_formats_refuse_a_derived_column_by_name(export, tmp_path):
    with pytest.raises(ValueError, match=r"derives columns, such as \(.*\b[abc]\b"):
        export(fitted(), tmp_path / "model.json")


def test_a_dataset_is_refused():
    X, y = table(50)
    with pytest.raises(TypeError, match="keeps only their bins"):
        regressor().fit(fb.Dataset(X), y)
    with pytest.raises(ValueError, match="keeps only their bins"):
        fitted().predict(fb.Dataset(X))
    with pytest.raises(ValueError, match="cannot derive columns"):
        fb.Dataset(X, reference=fitted())


@every_task
def test_explanations_are_for_the_users_columns_and_add_up(n_classes):
    model, X = fitted(n_classes), awkward_rows()[:30]
    values, scores = model.shap_values(X), raw(model, X)
    assert values.shape[:2] == X.shape
    assert_allclose(values.sum(axis=1) + model.expected_value_, scores, atol=1e-9)
    assert_allclose(model.shap_interaction_values(X).sum(axis=2), values, atol=1e-9)
    assert_allclose(model.shap_values(X, X[:5]).sum(axis=1), scores - scores[:5].mean(0), atol=1e-9)
    assert model.feature_importances_.shape == (6,)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert "(colour & size)" in {*model.trees_to_table()["column"]} or "(size & colour)" in {
        *model.trees_to_table()["column"]
    }


def test_a_pair_shares_credit_equally_and_a_sum_by_variance():
    ones = np.ones(2)
    schema = numeric_schema(
        3,
        Product([0, 1]),
        Linear([1, 2], np.array([1, -1.0]), ones, ones, ones, np.array([1, 3.0])),
    )
    assert_allclose(schema.credited(np.array([1, 2, 3, 10, 100.0])), [6, 17, 93])


@pytest.mark.parametrize("column", ["a", "colour"])
def test_partial_dependence_is_the_mean_prediction(column):
    model, X = fitted(), table(60, seed=2)[0]
    values, scores = model.partial_dependence(X, column, max_points=3)
    assert_allclose(scores, [model.predict(X.assign(**{column: x})).mean() for x in values])


@pytest.mark.parametrize("direction", [1, -1])
def test_nothing_is_derived_from_a_constrained_column(direction):
    X, y = table()
    model = briefly(regressor(monotonic_cst={"a": direction}), X, y)
    derived = model._model.trees.schema.derived
    assert derived and not any(0 in formula.columns for formula in derived)
    curves = [direction * model.predict(X[:100].assign(a=a)) for a in np.linspace(-3, 3, 15)]
    assert np.diff(curves, axis=0).min() >= -1e-12
    assert direction < 0 or np.ptp(curves, axis=0).mean() > 2


@pytest.mark.parametrize(
    ("export", "read"), [(fb.to_lightgbm, fb.from_lightgbm), (fb.to_xgboost, fb.from_xgboost)]
)
def test_other_formats_hold_a_blend_that_derives_nothing(export, read, tmp_path):
    X, y = table(600)
    X = X.dropna().astype({"colour": "category", "shop": "category", **dict.fromkeys("abc", "f4")})
    model = regressor(effort="quick", cv=2).fit(X, y[X.index])
    export(model, tmp_path / "model.json")
    assert_allclose(read(tmp_path / "model.json").predict(X), model.predict(X), atol=1e-4)
