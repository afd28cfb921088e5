"""A number that stands for a gap is read as one in every container."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastboost
from fastboost.compat import LGBMRegressor, XGBRegressor

rng = np.random.default_rng(0)
X = rng.choice([-2, -1, 0, 1e-36, -1e-36, 1e-30, 1, 2, np.nan], (400, 2))
NAMES = ["a", "b"]


def frame(X, **dtypes):
    return pd.DataFrame(X, columns=NAMES).astype(dtypes)


def with_sparse_column(fill):
    return lambda X: frame(X, a=pd.SparseDtype(float, fill))


CONTAINERS = {
    "array": np.array,
    "float32": np.float32,
    "objects": lambda X: X.astype(object),
    "masked": lambda X: np.ma.masked_array(np.nan_to_num(X, nan=5), np.isnan(X)),
    "lists": lambda X: X.tolist(),
    "pandas": frame,
    "nullable": lambda X: frame(X, a="Float64"),
    "object column": lambda X: frame(X, a=object),
    "sparse column": with_sparse_column(0),
    "sparse column of gaps": with_sparse_column(np.nan),
    "sparse frame": lambda X: frame(X).astype(pd.SparseDtype(float, 0)),
    "polars": lambda X: pl.DataFrame(dict(zip(NAMES, X.T, strict=True))),
    "arrow": lambda X: pa.table(dict(zip(NAMES, X.T, strict=True))),
    "dicts": lambda X: frame(X).to_dict("records"),
}
MARKERS = {
    "zero_as_missing": (LGBMRegressor(zero_as_missing=True), np.abs(X) <= 1e-35),
    "missing=0": (XGBRegressor(missing=0), X == 0),
    "missing=-1": (XGBRegressor(missing=-1), X == -1),
}


@pytest.fixture(scope="module", params=MARKERS)
def fitted(request):
    """A model that sets gaps apart, and what it predicts when they are given as NaN."""
    wrapper, is_marker = MARKERS[request.param]
    gappy = np.where(is_marker, np.nan, X)
    y = np.nan_to_num(gappy, nan=9).sum(axis=1)
    model = wrapper.set_params(n_estimators=5, n_jobs=1).fit(frame(gappy), y).estimator_
    expected = model.predict(frame(gappy))
    assert_array_equal(wrapper.fit(frame(X), y).estimator_.predict(frame(gappy)), expected)
    return model, expected


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("n_rows", [20, 400])
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container(fitted, container, n_rows):
    model, expected = fitted
    assert_array_equal(model.predict(CONTAINERS[container](X[:n_rows])), expected[:n_rows])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_sparse_matrix(fitted):
    model, expected = fitted
    rows, columns = np.indices(X.shape).reshape(2, -1)
    assert_array_equal(model.predict(sparse.csr_array((X.ravel(), (rows, columns)))), expected)


def onnx_predictions(model, X):
    runtime = pytest.importorskip("onnxruntime")
    graph = fastboost.to_onnx(model, dtype=np.float64).SerializeToString()
    return runtime.InferenceSession(graph).run(None, {"X": X})[0].ravel()


def test_onnx(fitted):
    model, expected = fitted
    assert_allclose(onnx_predictions(model, X), expected)


def test_onnx_spares_the_code_0_of_a_category():
    codes = np.column_stack([rng.choice([0, 1, 2, np.nan], 400), X[:, 0]])
    y = 5 * (codes[:, 0] == 0) + np.nan_to_num(codes[:, 1])
    wrapper = LGBMRegressor(n_estimators=5, zero_as_missing=True, n_jobs=1)
    model = wrapper.fit(codes, y, categorical_feature=[0]).estimator_
    assert_allclose(onnx_predictions(model, codes), model.predict(codes))
