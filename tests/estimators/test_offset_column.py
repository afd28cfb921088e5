"""An offset that is a column of X reaches every place that X does."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fastboost as fb
from fastboost import HistGradientBoostingRegressor as Regressor

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"exposure": rng.uniform(-3, 0, 2000), "a": rng.random(2000), "b": 0.0})
OFFSET, REST = FRAME["exposure"].to_numpy(), FRAME[["a", "b"]]
Y = rng.poisson(np.exp(OFFSET + 2 * FRAME["a"]))


def counts(**options):
    return Regressor("poisson", max_iter=8, random_state=0, **options)


MODEL = counts(offset_column="exposure").fit(FRAME, Y)
EXPECTED = counts().fit(REST, Y, offset=OFFSET).predict(REST, OFFSET)


@pytest.mark.parametrize(
    "container", [lambda X: X, pl.from_pandas, np.array, sparse.csr_array, fb.Dataset]
)
def test_it_is_the_offset_in_any_container(container):
    options = {"offset_column": 0} if container is fb.Dataset else {}
    X = container(FRAME.to_numpy() if container is sparse.csr_array else FRAME, **options)
    model = counts(offset_column=0).fit(X, Y)
    assert_array_equal(model.predict(X), EXPECTED)
    assert_array_equal(list(model.staged_predict(X))[-1], EXPECTED)
    assert model.feature_importances_[0] == 0


def test_it_survives_scoring_and_pipelines():
    pipeline, folds = make_pipeline(FunctionTransformer(), MODEL), KFold(2)
    scores = cross_val_score(pipeline, FRAME, Y, cv=folds, scoring="neg_mean_poisson_deviance")
    for score, (train, test) in zip(scores, folds.split(FRAME), strict=True):
        model = counts().fit(REST.iloc[train], Y[train], offset=OFFSET[train])
        predictions = model.predict(REST.iloc[test], OFFSET[test])
        assert -score == pytest.approx(mean_poisson_deviance(Y[test], predictions))


def test_it_reaches_validation_rows():
    given = counts().fit(REST, Y, offset=OFFSET, X_val=REST, y_val=Y, offset_val=OFFSET)
    read = counts(offset_column="exposure").fit(FRAME, Y, X_val=FRAME, y_val=Y)
    assert_array_equal(read.validation_score_, given.validation_score_)


def test_it_survives_files_pickles_and_onnx(tmp_path):
    MODEL.save(tmp_path / "model")
    for model in fb.load(tmp_path / "model"), pickle.loads(pickle.dumps(MODEL)):
        assert_array_equal(model.predict(FRAME), EXPECTED)
    exported = fb.to_onnx(MODEL, dtype=np.float64).SerializeToString()
    (found,) = onnxruntime.InferenceSession(exported).run(None, {"X": FRAME.to_numpy()})
    assert_allclose(found, EXPECTED, rtol=1e-12)


def test_its_shap_value_is_itself():
    values = MODEL.shap_values(FRAME)
    assert_array_equal(values[:, 0], OFFSET)
    assert_allclose(values.sum(axis=1) + MODEL.expected_value_, np.log(EXPECTED), atol=1e-12)


def test_a_dataset_and_its_views_carry_it():
    dataset = fb.Dataset(FRAME, Y, offset_column="exposure")
    model = counts().fit(dataset)
    assert_array_equal(model.predict(dataset[::3]), EXPECTED[::3])
    with pytest.raises(ValueError, match="offset_column too"):
        counts(offset_column="exposure").fit(fb.Dataset(FRAME, Y))


def test_it_may_be_the_only_column():
    model = counts(offset_column=0).fit(OFFSET[:, None], Y)
    rate = Y.sum() / np.exp(OFFSET).sum()
    assert_allclose(model.predict(OFFSET[:, None]), rate * np.exp(OFFSET), rtol=1e-6)


@pytest.mark.parametrize(
    "column, X, message",
    [
        ("years", FRAME, "not a column's name"),
        (3, FRAME, "not a column's name or position"),
        ("exposure", FRAME.assign(exposure=np.nan), "offset_column 'exposure' contains NaN"),
        ("exposure", FRAME.assign(exposure="long"), "must hold numbers"),
    ],
)
def test_a_column_that_cannot_be_an_offset_is_named(column, X, message):
    with pytest.raises(ValueError, match=message):
        counts(offset_column=column).fit(X, Y)


def test_one_column_cannot_shift_one_of_three_classes():
    with pytest.raises(ValueError, match="more than two classes"):
        fb.HistGradientBoostingClassifier(offset_column=0).fit(FRAME, Y % 3)
