"""`explain`, in the plots of the shap package."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastboost as fb

shap = pytest.importorskip("shap")

rng = np.random.default_rng(0)
x, colour, day = rng.normal(size=120), rng.integers(-1, 3, 120), rng.integers(366, size=120)
X = pd.DataFrame(
    {
        "colour": pd.Categorical.from_codes(colour, ["red", "green", "blue"]),
        "x": np.where(rng.random(120) < 0.1, np.nan, x),
        "day": np.datetime64("2020-01-01", "s") + day.astype("m8[D]"),
        "wait": day[::-1].astype("m8[s]"),
    }
)
y = x + colour + (day + day[::-1]) / 200
MODEL = fb.HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=5).fit(X, y)
LABELS = np.array(["low", "mid", "top"])[y.argsort().argsort() // 40]
CLASSIFIER = fb.AdaBoostClassifier(n_estimators=8, max_depth=3).fit(X, LABELS)


@pytest.fixture(autouse=True)
def figures():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def test_it_holds_the_values_and_the_cells():
    explanation = MODEL.explain(X)
    assert_array_equal(explanation.values, MODEL.shap_values(X))
    assert_array_equal(explanation.base_values, np.full(120, MODEL.expected_value_))
    assert explanation.feature_names == list(X)
    assert_array_equal(explanation.data[:, 0], np.array([2, 1, 0, 3])[colour])
    assert_allclose(explanation.data[:, 1:], np.c_[X["x"], 2020 + day / 366, day[::-1]], 1e-15)
    names = np.array(["red", "green", "blue", "missing"])[colour]
    assert explanation.display_data[:, 0].tolist() == names.tolist()


@pytest.mark.parametrize("background", [None, X[:10]], ids=["paths", "background"])
@pytest.mark.parametrize("n_rows", [1, 3, 4, 120])  # shap guesses axes from their lengths
def test_a_class_is_chosen_by_name(background, n_rows):
    explanation = CLASSIFIER.explain(X[:n_rows], background)[:, :, "top"]
    total = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(total, CLASSIFIER.decision_function(X[:n_rows])[:, 2], atol=1e-12)
    assert list(explanation[0].feature_names) == list(X)


def test_tables_without_names():
    rows = sparse.csr_array(np.c_[x, colour])
    explanation = fb.GradientBoostingRegressor(n_estimators=2).fit(rows, y).explain(rows)
    assert explanation.feature_names == ["x[0]", "x[1]"]
    assert_array_equal(explanation.data, rows.toarray())
    model = fb.GradientBoostingRegressor(n_estimators=2).fit(X[["x"]], y)
    with pytest.warns(UserWarning, match="feature names"):
        assert model.explain(x[:, None]).feature_names == ["x"]


plots, QUIET = shap.plots, {"show": False}
PLOTS = {
    "bar": lambda e: plots.bar(e, **QUIET),
    "bar of a row": lambda e: plots.bar(e[0], **QUIET),
    "bar of cohorts": lambda e: plots.bar(e.cohorts(2).abs.mean(0), **QUIET),
    "beeswarm": lambda e: plots.beeswarm(e, **QUIET),
    "decision": lambda e: plots.decision(
        e.base_values[0], e.values, feature_names=list(X), **QUIET
    ),
    "force": lambda e: plots.force(e[0], matplotlib=True, **QUIET),
    "heatmap": lambda e: plots.heatmap(e, **QUIET),
    "scatter": lambda e: plots.scatter(e, **QUIET),
    "scatter in colour": lambda e: plots.scatter(e[:, "x"], color=e[:, "colour"], **QUIET),
    "violin": lambda e: plots.violin(e, **QUIET),
    "waterfall": lambda e: plots.waterfall(e[0], **QUIET),
}


@pytest.mark.parametrize("name", PLOTS)
@pytest.mark.parametrize("of_class", [False, True])
def test_shap_draws_it(name, of_class):
    PLOTS[name](CLASSIFIER.explain(X)[:, :, 1] if of_class else MODEL.explain(X))
    texts = [text.get_text() for text in pyplot.gcf().findobj(pyplot.Text)]
    assert any("colour" in text for text in texts)
    if name in ("bar of a row", "force", "scatter", "scatter in colour", "waterfall"):
        assert any(X["colour"][0] in text for text in texts)


def test_the_interactive_force_plot():
    assert "green" in shap.plots.force(MODEL.explain(X[:20])).html()
