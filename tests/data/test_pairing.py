"""Rows keep their own targets, and columns their own meaning."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from families import each_family, make, outputs
from numpy.testing import assert_array_equal
from sklearn.base import clone

import fastboost as fb
from fastboost import Dataset
from fastboost.compat import LGBMClassifier, LGBMRegressor, XGBClassifier, XGBRanker, XGBRegressor

Regressor, Classifier = fb.HistGradientBoostingRegressor, fb.HistGradientBoostingClassifier
X = np.random.default_rng(0).normal(size=(120, 3))
y = (X[:, 0] > 0).astype(int)


def containers(values):
    encoded = pa.array(values).dictionary_encode()
    chunked = pa.chunked_array([encoded[:7], encoded[7:]])
    in_levels = pa.chunked_array([pa.array(values).dictionary_encode("encode")])
    yield from (encoded, chunked, in_levels, pd.Categorical(values), pl.Series(values))
    yield pd.Series(values, dtype="category")
    yield pd.Series(chunked, dtype=pd.ArrowDtype(chunked.type))
    if isinstance(values[0], str):
        yield pl.Series(values, dtype=pl.Categorical).to_arrow(compat_level=pl.CompatLevel.newest())
        yield from (pl.Series(values, dtype=kind) for kind in (pl.Categorical, pl.Enum(["a", "b"])))


@pytest.mark.parametrize(
    "model", [Classifier(max_iter=1), fb.AdaBoostClassifier(), LGBMClassifier()]
)
def test_a_null_is_never_a_class(model):
    for labels in containers(["a", "b", "b"] * 40):
        assert list(model.fit(X, labels).classes_) == ["a", "b"]
    for labels in containers(["a", "b", None] * 40):
        with pytest.raises(ValueError, match="missing values"):
            model.fit(X, labels)


def test_a_score_refuses_null_labels():
    model = Classifier(max_iter=1).fit(X, ["a", "b"] * 60)
    for labels in containers(["a", "b", None] * 40):
        with pytest.raises(ValueError, match="missing values"):
            model.score(X, labels)


@pytest.mark.parametrize("values", list(containers([1, 0, None] * 40)), ids=type)
def test_nulls_in_any_vector(values):
    fits = [
        lambda: Regressor().fit(X, values),
        lambda: Regressor().fit(X, y, values),
        lambda: Regressor().fit(X, y, offset=values),
        lambda: Classifier().fit(X, y, X_val=X, y_val=values),
        lambda: fb.HistGradientBoostingRanker().fit(X, y, qid=values),
        lambda: XGBRanker().fit(X, y, qid=values),
        lambda: XGBRegressor().fit(X, y, base_margin=values),
        lambda: LGBMRegressor().fit(X, y, init_score=values),
        lambda: Dataset(X, values),
    ]
    if isinstance(values, pa.Array | pa.ChunkedArray):
        table = pa.table({"a": y, "b": values})
        # Among several labels, a null is a gap in that label alone.
        gaps = np.column_stack([y, [1, 0, np.nan] * 40])
        found, expected = (Classifier(max_iter=2).fit(X, labels) for labels in (table, gaps))
        assert (found.decision_function(X) == expected.decision_function(X)).all()
        fits += [
            lambda: Dataset.from_batches([table], target="b"),
            lambda: Dataset.from_batches([table], weight="b"),
        ]
    for fit in fits:
        with pytest.raises(ValueError, match="missing values"):
            fit()


@pytest.mark.parametrize("model", [Classifier(max_iter=3), XGBClassifier(n_estimators=3)])
@pytest.mark.parametrize(
    ("dtype", "kind"),
    [("Int64", "i"), ("boolean", "b"), ("uint8[pyarrow]", "u"), ("category", "i"), (object, "i")],
)
def test_nullable_multilabel_targets(model, dtype, kind):
    labels = (X > 0).astype(int)
    expected = model.fit(X, labels).predict(X)
    predicted = model.fit(X, pd.DataFrame(labels).astype(dtype)).predict(X)
    assert predicted.dtype.kind == kind
    assert_array_equal(predicted, expected)


NAMES = [
    range(3),
    [2020, 2021, 7],
    [0.5, 1.5, np.nan],
    pd.MultiIndex.from_product([["sales"], ["sum", "max", 3]]),
    pd.date_range("2024-01-01", periods=3),
    pd.interval_range(0, 3),
]


@each_family
@pytest.mark.parametrize("names", NAMES, ids=type)
def test_reordered_columns_with_names_that_are_not_strings(family, names, tmp_path):
    frame = pd.DataFrame(X, columns=names)
    model, target = make(family, X[:, 0])
    expected = outputs(model.fit(frame, target), frame)
    model.save(tmp_path / "saved")
    for fitted in (
        fb.load(tmp_path / "saved"),
        pickle.loads(pickle.dumps(model)),
        model.fit(Dataset(frame, target)),
    ):
        for legal in frame, X, frame.set_axis([11, 12, 13], axis=1):
            assert_array_equal(outputs(fitted, legal), expected)
        with pytest.raises(ValueError, match="same order"):
            fitted.predict(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="same order"):
        model.fit(frame, target, eval_set=[(frame.iloc[:, ::-1], target)])
    with pytest.raises(ValueError, match="same order"):
        model.set_params(warm_start=True).fit(frame.iloc[:, ::-1], target)
    model.set_params(warm_start=False).fit(X, target)
    assert_array_equal(outputs(model, frame.iloc[:, ::-1]), outputs(model, X[:, ::-1]))


def test_reordered_columns_in_compat(tmp_path):
    frame = pd.DataFrame(X)
    XGBRegressor(n_estimators=1).fit(frame, y).save_model(tmp_path / "saved")
    loaded = XGBRegressor()
    loaded.load_model(tmp_path / "saved")
    renamed = LGBMRegressor(n_estimators=1).fit(frame, y, feature_name=list("abc"))
    for model in loaded, renamed:
        assert_array_equal(model.predict(frame), model.predict(X))
        with pytest.raises(ValueError, match="same order"):
            model.predict(frame[[1, 0, 2]])
        with pytest.raises(ValueError, match="same order"):
            model.fit(frame, y, eval_set=[(frame[[1, 0, 2]], y)])


def test_dask_is_not_computed_apart_from_its_targets():
    for fit in Dataset, LGBMRegressor().fit, XGBRegressor().fit:
        with pytest.raises(TypeError, match="Dask collection"):
            fit(da.from_array(X), da.from_array(y))


def test_max_bins_beside_a_dataset():
    dataset = Dataset(X, y, max_bins=7)
    expected = Regressor(max_bins=7).fit(X, y).predict(X)
    for copy in lambda model: model, clone, lambda model: pickle.loads(pickle.dumps(model)):
        for model in Regressor(), Regressor(max_bins=7):
            assert_array_equal(copy(model).fit(dataset).predict(X), expected)
        for model in Regressor(max_bins=255), fb.AdaBoostClassifier().set_params(max_bins=255):
            with pytest.raises(ValueError, match="max_bins=255, but the Dataset was made with 7"):
                copy(model).fit(dataset)
    assert len(Dataset(X, reference=dataset, max_bins=7)) == len(X)
    with pytest.raises(ValueError, match="max_bins=255"):
        Dataset(X, reference=dataset, max_bins=255)


def test_other_settings_are_not_ignored_beside_a_dataset():
    frame = pd.DataFrame({"code": pd.Categorical(y), "word": np.where(y, "a", "b")})
    dataset = Dataset(frame, y)
    assert Regressor(categorical_features=["code"]).fit(dataset).is_categorical_.all()
    for setting in None, ["word"]:
        with pytest.raises(ValueError, match="'code' is categorical in the Dataset"):
            Regressor(categorical_features=setting).fit(dataset)
    with pytest.raises(ValueError, match="its own y"):
        Dataset.from_batches([(frame, y)], target="code")
    with pytest.raises(ValueError, match="Batch 0 must be"):
        Dataset.from_batches([(frame, y, y, y)])
