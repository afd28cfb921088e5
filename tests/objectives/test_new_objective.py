"""A new loss takes one kernel branch and one class. Everything else follows from those."""

from dataclasses import dataclass

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastboost
from fastboost import _kernels as kernels
from fastboost._model.links import Log
from fastboost._objectives import OBJECTIVES, Objective

rng = np.random.default_rng(0)
X = rng.normal(size=(500, 3))
Y = rng.gamma(5, np.exp(X[:, 0]) / 5)


@pytest.fixture
def model():
    @dataclass(eq=False)
    class Amounts(Objective):
        name = "amounts"
        kind = kernels.LossKind.GAMMA  # stands for a new branch, which would need a rebuild
        link = Log()

        def baseline(self, targets):
            return np.log([targets.mean(targets.y)])

    estimator = fastboost.HistGradientBoostingRegressor("amounts", eval_metric=["amounts", "loss"])
    yield estimator.set_params(max_iter=30).fit(X, Y, eval_set=[(X, Y)])
    del OBJECTIVES["amounts"]


def test_it_trains_and_is_its_own_metric(model):
    predictions, history = model.predict(X), model.evals_result_["validation_0"]
    assert np.corrcoef(np.log(predictions), X[:, 0])[0, 1] > 0.95
    assert history["amounts"] == history["loss"]
    assert history["loss"][-1] == pytest.approx(np.mean(np.log(predictions) + Y / predictions))


def test_it_saves(model, tmp_path):
    model.save(tmp_path / "model")
    assert_array_equal(fastboost.load(tmp_path / "model").predict(X), model.predict(X))


def test_it_exports(model):
    exported = fastboost.to_onnx(model, dtype=np.float64).SerializeToString()
    (found,) = onnxruntime.InferenceSession(exported).run(None, {"X": X})
    assert_allclose(found, model.predict(X), rtol=1e-12)


def test_it_explains(model):
    total = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert_allclose(total, np.log(model.predict(X)), atol=1e-12)
