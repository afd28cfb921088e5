import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from model_kinds import KINDS, Squared, fitted, table
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import fastboost as fb
from fastboost import to_onnx
from fastboost._model.describe import threshold_value
from fastboost.compat import lightgbm, xgboost

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

NUMBERS = np.random.default_rng(0).normal(size=(600, 3))
Y = NUMBERS[:, 0] + NUMBERS[:, 1] ** 2


def small(**parameters):
    return fb.HistGradientBoostingRegressor(**{"max_iter": 5, "min_samples_leaf": 2, **parameters})


def run(exported, X, dtype):
    onnx.checker.check_model(exported, full_check=True)
    columns = {entry.key: json.loads(entry.value) for entry in exported.metadata_props}
    frame, inputs = pd.DataFrame(X), {}
    if "X" in columns:
        inputs["X"] = frame[columns["X"]].to_numpy(dtype)
    if "text" in columns:
        inputs["text"] = frame[columns["text"]].fillna("").to_numpy(object)
    if "times" in columns:
        ticks = [frame[name].values for name in columns["times"]]
        inputs["times"] = np.column_stack(
            [x.astype(f"{x.dtype.kind}8[us]").view("i8") for x in ticks]
        )
    return session_of(exported).run(None, inputs)


def session_of(exported):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(
        exported.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def assert_agrees(model, X, dtype=np.float64):
    found = run(to_onnx(model, dtype=dtype), X, dtype)
    expected = model.predict(X)
    if hasattr(model, "predict_proba"):
        assert found[0].tolist() == expected.tolist()
        expected = model.predict_proba(X)
    assert found[-1].dtype == dtype and found[-1].shape == expected.shape
    np.testing.assert_allclose(
        found[-1], expected, rtol=1e-7 if dtype == np.float32 else 0, atol=1e-12
    )


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_with_categories_gaps_and_infinities(kind):
    X = table(seed=1)[0].astype({"a": np.float32, "b": np.float32, "code": np.float32})
    X.loc[::7, "colour"], X.loc[::11, "shop"], X.loc[::13, "shop"] = "new", "new", None
    X.loc[::5, "code"], X.loc[::9, "code"], X.loc[::17, "code"] = 1.5, np.nan, -0.0
    X.loc[10::19, "a"] = np.nan
    assert_agrees(fitted(kind), X, np.float32)


def test_a_numeric_table_is_one_float32_input():
    (given,) = to_onnx(small(categorical_features=[2]).fit(NUMBERS.round(), Y)).graph.input
    tensor = given.type.tensor_type
    assert (given.name, tensor.elem_type) == ("X", onnx.TensorProto.FLOAT)
    assert [size.dim_param or size.dim_value for size in tensor.shape.dim] == ["N", 3]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1, 1e-42, 1e30])
def test_values_on_and_beside_every_threshold(dtype, scale):
    model = small().fit(NUMBERS * scale, Y)
    rows = []
    for split in model._model.trees.forest.splits:
        value = dtype(threshold_value(int(split["threshold"]), model._model.trees.schema, 0))
        for near in (np.nextafter(value, -np.inf), value, np.nextafter(value, np.inf)):
            rows.append((NUMBERS[:30] * scale).astype(dtype))
            rows[-1][:, split["feature"]] = near
    assert_agrees(model, np.concatenate(rows), dtype)


def test_infinities_and_gaps_are_told_apart():
    values = np.array([-np.inf, -1e300, -1, 0, 1, 1e300, np.inf, np.nan])
    X, y = np.tile(values, 10)[:, None], np.tile([5, 1, 7, 2, 8, 3, 9, -9], 10)
    model = small().fit(X, y)
    assert len(set(model.predict(X))) == len(values)
    assert_agrees(model, X)


@pytest.mark.parametrize("n_levels", [1, 2, 33, 255, 300])
@pytest.mark.parametrize("as_text", [False, True])
def test_any_number_of_levels(n_levels, as_text):
    rng = np.random.default_rng(0)
    codes = np.append(rng.integers(-1, n_levels, 5000), np.repeat([0, n_levels - 1], 1100))
    levels = [f"level {i}" if as_text else i - 5 for i in range(n_levels)]
    X = pd.DataFrame({"c": pd.Categorical.from_codes(codes, levels)})
    model = small().fit(X, rng.normal(size=n_levels + 1)[codes])
    assert model.feature_importances_[0] == 1
    assert_agrees(model, X.astype(object if as_text else float))


def test_trees_without_splits():
    assert_agrees(small().fit(NUMBERS, np.ones(600)), NUMBERS)
    mixed = small().fit(NUMBERS, np.column_stack([np.ones(600), Y, np.zeros(600)]))
    assert_agrees(mixed, NUMBERS)
    text = pd.DataFrame({"t": ["a", "b"] * 300})
    assert_agrees(small().fit(text, np.ones(600)), text)


@pytest.mark.parametrize(
    "classes", [[7], [-1.0, 3.0], np.array([1, 2, 200], np.uint8), np.array([5, 9], object)]
)
def test_labels(classes):
    y = np.asarray(classes)[np.argsort(np.argsort(Y)) * len(classes) // len(Y)]
    assert_agrees(fb.HistGradientBoostingClassifier(max_iter=3).fit(NUMBERS, y), NUMBERS)


@pytest.mark.parametrize("n_stages", [1, 2, 30])
def test_medians_and_votes(n_stages):
    assert_agrees(fb.AdaBoostRegressor(n_estimators=n_stages).fit(NUMBERS, Y), NUMBERS)
    classifier = fb.AdaBoostClassifier(n_estimators=n_stages)
    assert_agrees(classifier.fit(NUMBERS, np.digitize(Y, [0, 1, 2])), NUMBERS)


def test_a_custom_loss():
    assert_agrees(small(loss=Squared()).fit(NUMBERS, Y), NUMBERS)


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        (np.array([2**60, 2**60 + 1]), "too large"),
        (pd.Categorical([0.1, 0.2]), "0.1, which a float32 cannot hold. Pass dtype"),
        (pd.Categorical([1, 2**24 + 1]), "16777217, which a float32 cannot hold"),
    ],
)
def test_columns_that_cannot_be_expressed_are_refused_by_name(values, problem):
    X = pd.DataFrame({"odd": values[np.arange(40) % 2], "plain": np.arange(40) // 20})
    model = small().fit(X, np.arange(40) % 2)
    with pytest.raises(ValueError, match=f"column 'odd' .*{problem}"):
        to_onnx(model)
    if "float32" in problem:
        assert_agrees(model, X.astype(float))
    assert to_onnx(small().fit(X, X["plain"])).graph.output  # no tree splits on it


def test_models_that_cannot_be_expressed_are_refused_by_name():
    for model, y, problem in [
        (fb.AdaBoostRegressor(LinearRegression(), n_estimators=2), Y, "estimator=LinearRegression"),
        (fb.GradientBoostingRegressor(init=LinearRegression(), n_estimators=2), Y, "init=Linear"),
        (fb.AdaBoostClassifier(n_estimators=2), (Y > 1).astype(int).astype("M8[D]"), "classes"),
    ]:
        with pytest.raises(ValueError, match=problem):
            to_onnx(model.fit(NUMBERS, y))
    with pytest.raises(NotFittedError):
        to_onnx(small())
    with pytest.raises(TypeError, match="LinearRegression"):
        to_onnx(LinearRegression())
    with pytest.raises(ValueError, match="dtype"):
        to_onnx(fitted("adaboost"), dtype=np.int32)


def test_onnx_is_optional(tmp_path):
    script = """if True:
        import sys
        sys.modules["onnx"] = None
        from fastboost import to_onnx
        to_onnx(None)
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=tmp_path)
    assert b"pip install 'fastboost-trees[onnx]'" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "values",
    [
        pd.to_datetime(1_700_000_000_000_000 + np.arange(-20, 20), unit="us"),
        pd.to_datetime(np.arange(-20, 20), unit="us"),
        pd.date_range("2024-03-30", periods=40, freq="h", tz="Europe/Oslo"),
        np.arange(-20, 20).astype("M8[Y]").astype("M8[s]") + np.timedelta64(800 * 365, "D"),
        pd.to_timedelta(np.arange(-20, 20), unit="us"),
    ],
)
@pytest.mark.parametrize("others", [[], ["number"], ["number", "word"]])
def test_times(values, others):
    X = pd.DataFrame({"when": values, "number": np.arange(40) % 2, "word": ["a", "b"] * 20})
    X = X[[*others, "when"]].assign(later=X["when"][::-1].values)
    X.loc[::7, "when"] = None
    y = np.random.default_rng(0).normal(size=40)
    model = small(min_samples_leaf=1, max_leaf_nodes=40).fit(X, y)
    assert model.feature_importances_[-2] > 0
    assert_agrees(model, X, np.float32)
    assert_agrees(small().fit(X, np.zeros(40)), X)


@pytest.fixture
def with_skl2onnx(monkeypatch):
    """Its release 1.20 imports two classes that scikit-learn 1.10 has removed."""
    for name in "PassiveAggressiveClassifier", "PassiveAggressiveRegressor":
        if not hasattr(linear_model, name):
            monkeypatch.setattr(linear_model, name, type(name, (), {}), raising=False)
    pytest.importorskip("skl2onnx")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_pipeline_on_an_array(with_skl2onnx, dtype):
    X = np.where(NUMBERS > 1.5, np.nan, NUMBERS).astype(dtype)
    steps = [SimpleImputer()] * (dtype == np.float32)  # which ONNX has for no other type
    pipeline = make_pipeline(*steps, StandardScaler(), small()).fit(X, Y)
    exported = to_onnx(pipeline, X[:1])
    onnx.checker.check_model(exported, full_check=True)
    (found,) = session_of(exported).run(None, {"X": X})
    assert found.dtype == dtype
    np.testing.assert_allclose(found, pipeline.predict(X), rtol=1e-6)


WORDS = pd.DataFrame(
    {"size": NUMBERS[:, 0].astype("f4"), "shop": [f"s{i % 12}" for i in range(600)]}
)


def encoding(encoder, last, X=WORDS):
    columns = make_column_transformer((StandardScaler(), [X.columns[0]]), (encoder, ["shop"]))
    labels = np.where(Y + np.arange(600) % 3 > 2, "high", "low")
    return make_pipeline(columns, last).fit(X, labels == "low" if "XGB" in str(last) else labels)


@pytest.mark.parametrize(
    ("encoder", "last"),
    [
        (OneHotEncoder(), fb.GradientBoostingClassifier(n_estimators=5)),
        (OrdinalEncoder(), fb.HistGradientBoostingClassifier(max_iter=5, categorical_features=[1])),
        (OneHotEncoder(), lightgbm.LGBMClassifier(n_estimators=5)),
    ],
)
def test_a_pipeline_on_a_frame(with_skl2onnx, encoder, last):
    pipeline = encoding(encoder, last)
    inputs = {name: WORDS[[name]].to_numpy() for name in WORDS}
    labels, shares = session_of(to_onnx(pipeline, WORDS[:1])).run(None, inputs)
    assert labels.tolist() == pipeline.predict(WORDS).tolist()
    np.testing.assert_allclose(shares, pipeline.predict_proba(WORDS), rtol=1e-6)


def test_pipelines_that_are_refused(with_skl2onnx):
    with pytest.raises(ValueError, match="sparse matrix"):
        to_onnx(encoding(OneHotEncoder(), xgboost.XGBClassifier(n_estimators=1)), WORDS)
    X, last = WORDS.rename(columns={"size": "label"}), fb.AdaBoostClassifier(n_estimators=2)
    with pytest.raises(ValueError, match="Rename the column 'label'"):
        to_onnx(pipeline := encoding(OneHotEncoder(), last, X), X)
    with pytest.raises(TypeError, match="with a Pipeline"):
        to_onnx(pipeline)
    words = make_pipeline(make_column_transformer(("passthrough", ["shop"])), small()).fit(WORDS, Y)
    with pytest.raises(ValueError, match="only numbers"):
        to_onnx(words, WORDS[["shop"]])
