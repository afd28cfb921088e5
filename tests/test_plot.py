"""What the plots draw."""

import io
import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from fastboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    plot,
)

NAMES = ["$x^2$", "_a", "a<b", r"$\bad{$"]
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 4)), columns=NAMES)
y = X.to_numpy() @ [2, 4, 3, 1.5]


@pytest.fixture(autouse=True)
def figures():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def model():
    metrics = {"$e$": "rmse", "mae": "mae"}
    model = HistGradientBoostingRegressor(max_iter=20, min_samples_leaf=5, eval_metric=metrics)
    return model.fit(X, y, eval_set={"_a": (X, y), "$x^2$": (X[:50], y[:50])})


def drawn_text(ax):
    """Each line of text in an SVG file, where a formula would be split into its symbols."""
    file = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    return [text.text for text in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")]


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_names_stay_literal(model):
    assert {"_a", "$x^2$", "$e$"} <= set(drawn_text(plot.learning_curves(model)))
    assert set(NAMES) <= set(drawn_text(plot.importances(model)))
    assert set(NAMES) <= set(drawn_text(plot.shap_summary(model, X)))
    lines = drawn_text(plot.tree(model, max_depth=None))
    assert set(NAMES) == {line.split(" <= ")[0] for line in lines if line and " <= " in line}


def test_learning_curves_of_eval_sets(model):
    ax = plot.learning_curves(model, metric="mae")
    for line, results in zip(ax.lines, model.evals_result_.values(), strict=True):
        assert_array_equal(line.get_xydata().T, [np.arange(1, 21), results["mae"]])


def test_learning_curves_start_at_the_right_stage():
    model = HistGradientBoostingRegressor(max_iter=5, early_stopping=True, random_state=0).fit(X, y)
    train, validation = plot.learning_curves(model).lines
    assert_array_equal(train.get_xydata().T, [np.arange(6), model.train_score_])
    assert_array_equal(validation.get_ydata(), model.validation_score_)
    model = GradientBoostingRegressor(n_estimators=3, warm_start=True).fit(X, y)
    assert_array_equal(plot.learning_curves(model).lines[0].get_xdata(), [1, 2, 3])
    model.set_params(n_estimators=5).fit(X, y, eval_set=[(X, y)])
    assert_array_equal(plot.learning_curves(model).lines[0].get_xdata(), [4, 5])


def test_importances(model):
    ax = Figure().subplots()
    assert plot.importances(model, max_columns=3, ax=ax) is ax
    assert not pyplot.get_fignums()
    assert labels(ax) == ["_a", "a<b", "$x^2$"] and ax.yaxis_inverted()
    assert_allclose([bar.get_width() for bar in ax.patches], model.feature_importances_[[1, 2, 0]])


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_shap_summary(container):
    rows = X.to_numpy(copy=True)
    rows[:10] = np.nan
    model = AdaBoostClassifier(n_estimators=9, max_depth=2).fit(rows, np.digitize(y, [-2, 2]))
    values = model.shap_values(rows)[:, :, 2]
    first, second = np.argsort(-np.abs(values).mean(axis=0))[:2]
    ax = plot.shap_summary(model, container(rows), output=2, max_columns=2)
    assert labels(ax) == [f"x[{first}]", f"x[{second}]"]
    places, colours = ax.collections[0].get_offsets(), ax.collections[0].get_array()
    assert_array_equal(places[:, 0], np.append(values[:, first], values[:, second]))
    assert_array_equal(places[:, 1].round(), np.repeat([0, 1], 300))
    assert_array_equal(colours.mask, np.isnan(rows[:, [first, second]]).T.ravel())
    assert_array_equal(colours[10:300].argsort(), rows[10:, first].argsort())


def test_shap_summary_greys_categories_and_gaps():
    frame = pl.DataFrame({"kind": ["a", "b"] * 30, "count": [None, 1, 2] * 20})
    model = GradientBoostingRegressor(n_estimators=3).fit(frame, np.arange(60) % 2)
    colours = plot.shap_summary(model, frame).collections[0].get_array()
    assert_array_equal(colours.mask, [True] * 60 + [True, False, False] * 20)


@pytest.mark.parametrize("max_depth", [0, 2, None])
def test_tree_shows_its_nodes_apart(model, max_depth):
    ax = plot.tree(model, 7, max_depth=max_depth)
    ax.figure.canvas.draw()
    boxes = [text for text in ax.texts if "row" in text.get_text()]
    nodes = pd.DataFrame(model.trees_to_table()).query("tree == 7")
    nodes = nodes if max_depth is None else nodes[nodes.depth <= max_depth]
    starts = [(node.condition or f"{node.value:+.4g}", node.depth) for node in nodes.itertuples()]
    assert len(boxes) == len(starts) == len(ax.lines) + 1
    shown = [(box.get_text().replace("\n", " "), box.get_position()[1]) for box in boxes]
    for start, depth in starts:
        assert any(text.startswith(start) and at == depth for text, at in shown)
    extents = [box.get_bbox_patch().get_window_extent() for box in boxes]
    assert not any(one.overlaps(other) for one, other in combinations(extents, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in extents for corner in box.corners())
    for line, answer in zip(ax.lines, [t for t in ax.texts if t not in boxes], strict=True):
        assert answer.get_text() == ("yes" if np.diff(line.get_xdata())[0] < 0 else "no")


def test_tree_without_splits():
    model = HistGradientBoostingRegressor(max_iter=1, min_samples_leaf=300).fit(X, y)
    (box,) = plot.tree(model).texts
    assert box.get_text().endswith("\n300 rows")


def test_bad_arguments_leave_no_figure(model):
    classifier = AdaBoostClassifier(n_estimators=2).fit(X, np.digitize(y, [-2, 2]))
    median = AdaBoostRegressor(n_estimators=2).fit(X, y)
    for call, message in [
        (lambda: plot.learning_curves(model, metric="auc"), "'auc' was not recorded"),
        (lambda: plot.learning_curves(median), "Pass an eval_set"),
        (lambda: plot.importances(model, max_columns=0), "max_columns"),
        (lambda: plot.tree(model, 20), "number == 20"),
        (lambda: plot.tree(model, max_depth=-1), "max_depth"),
        (lambda: plot.shap_summary(classifier, X), "3 outputs"),
        (lambda: plot.shap_summary(classifier, X, output=3), "output == 3"),
        (lambda: plot.shap_summary(median, X), "weighted median"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    for function in (plot.learning_curves, plot.importances, plot.tree):
        with pytest.raises(NotFittedError):
            function(AdaBoostClassifier())
    assert not pyplot.get_fignums()


def test_matplotlib_is_optional(model, monkeypatch, tmp_path):
    script = "import sys, fastboost.plot; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"fastboost-trees\[plot\]"):
        plot.importances(model)


def test_partial_dependence_is_a_curve_with_a_line_for_gaps(model):
    rows = X.mask(X > 1.5)
    values, scores = model.partial_dependence(rows, "_a", max_points=9)
    ax = plot.partial_dependence(model, rows, "_a", max_points=9)
    curve, gaps = ax.lines
    assert_array_equal(curve.get_xydata(), np.c_[values, scores][:-1])
    assert gaps.get_ydata()[0] == scores[-1] and ax.get_xlabel() == "_a"
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["missing"]


@pytest.mark.parametrize(("n_gaps", "first", "n_lines"), [(4, 0, 5), (5, 0, 1), (1, -np.inf, 1)])
def test_partial_dependence_lists_what_a_curve_cannot_show(model, n_gaps, first, n_lines):
    ax = plot.partial_dependence(model, X, 0, grid={0: [first, 1, *[np.nan] * n_gaps]})
    assert len(ax.lines) == n_lines
    assert (ax.get_xlabel(), ax.get_ylabel())[n_lines == 1] == NAMES[0]


def test_partial_dependence_on_levels_and_times():
    days = (X["_a"].rank().to_numpy() // 100).astype("m8[D]")
    rows = pd.DataFrame({"kind": np.tile(NAMES, 75), "day": np.datetime64("2020-01-01") + days})
    rows["wait"] = days
    model = HistGradientBoostingRegressor(max_iter=3).fit(rows, np.c_[y, -y])
    with pytest.raises(ValueError, match="Choose one"):
        plot.partial_dependence(model, rows, "kind")
    ax = plot.partial_dependence(model, rows, "kind", output=1)
    assert [label.get_text() for label in ax.get_yticklabels()] == sorted(NAMES)
    assert_array_equal(ax.lines[0].get_xdata(), model.partial_dependence(rows, 0)[1][:, 1])
    ax.figure.canvas.draw()  # which would fail on the bad formula
    ax = plot.partial_dependence(model, rows, ["day", "kind"], output=0)
    assert_array_equal(ax.images[0].get_array(), model.partial_dependence(rows, [1, 0])[1].T[0])
    assert ax.get_xticklabels()[1].get_text() == "2020-01-02"
    ax.figure.canvas.draw()
    for column, last in ("day", np.datetime64("2020-01-04")), ("wait", 3 * 86400):
        ax = plot.partial_dependence(model, rows, column, output=0)
        assert ax.lines[0].get_xdata()[-1] == last
        ax.figure.canvas.draw()


def test_margins_after_some_stages():
    labels = y > 0
    model = AdaBoostClassifier(n_estimators=9).fit(X, labels)
    ax = plot.margins(model, X, labels, stages=[1, 9])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["1 stage", "9 stages"]
    assert set(ax.lines[0].get_xdata()) == {-1, 1}
    assert_array_equal(ax.lines[1].get_xdata()[1:], np.sort(model.margins(X, labels)))
    assert_array_equal(plot.margins(model, X, labels).lines[0].get_data(), ax.lines[1].get_data())
    with pytest.raises(ValueError, match="stages == 10"):
        plot.margins(model, X, labels, stages=[10])


@pytest.mark.parametrize("algorithm", ["discrete", "gentle"])
def test_the_heaviest_rows_have_the_wrong_labels(algorithm, model):
    labels = pd.Series(np.array(NAMES)[np.digitize(X["_a"], [-0.5, 0.5]) + 1], X.index + 5)
    wrong = X["_a"].to_numpy().argsort()[[40, 70]]
    labels.iloc[wrong] = NAMES[3]
    booster = AdaBoostClassifier(algorithm=algorithm, n_estimators=12).fit(X, labels)
    ax = plot.heaviest_rows(booster, X, labels, max_rows=2)
    texts = {label.get_text() for label in ax.get_yticklabels()}
    assert texts == {f"row {i}: {NAMES[3]}, predicted _a" for i in wrong}
    ax.figure.canvas.draw()
    for draw in plot.heaviest_rows, plot.margins:
        with pytest.raises(TypeError, match="not a HistGradientBoostingRegressor"):
            draw(model, X, y)


def test_a_leaf_of_many_values_has_short_lines():
    model = AdaBoostClassifier(algorithm="SAMME.R", n_estimators=1).fit(X, np.arange(300) % 7)
    leaf = next(t.get_text() for t in plot.tree(model).texts if t.get_text()[0] in "+-")
    assert leaf.count(",") == 6 and max(map(len, leaf.splitlines())) <= 24
