"""Row weights, margins, and the stages as a list of scikit-learn's trees."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from reference import table
from scipy.special import expit
from sklearn import ensemble
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.tree import export_graphviz, export_text, plot_tree

import fastboost as fb

ALGORITHMS = ["discrete", "real", "gentle", "SAMME.R"]


def axes():
    return FigureCanvasAgg(Figure()).figure.subplots()


def rounds(model, *rows):
    """The weights, errors and votes that a callback sees."""
    seen = []
    model.fit(*rows, callbacks=[lambda p: seen.append((p.row_weights, p.error, p.vote))])
    return map(np.array, zip(*seen, strict=True))


def test_the_weights_of_the_worked_example():
    X, y = np.arange(10)[:, None], np.array([1, 1, 1, -1, -1, -1, 1, 1, 1, -1])
    weights, errors, votes = rounds(fb.AdaBoostClassifier(n_estimators=2), X, y)
    assert_allclose(weights[0], np.repeat([1 / 14, 1 / 6, 1 / 14], [6, 3, 1]))
    assert_allclose(weights[1], np.repeat([1 / 22, 1 / 6, 7 / 66, 1 / 22], [3, 3, 3, 1]))
    assert_allclose(errors, [0.3, 3 / 14])
    assert_allclose(votes, np.log([7 / 3, 11 / 3]))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("learner", [None, GaussianNB()], ids=str)
def test_a_model_gives_the_weights_that_training_left(algorithm, n_classes, learner):
    X, y, w = table(n_classes)
    w[::7] = 0
    model = fb.AdaBoostClassifier(learner, algorithm=algorithm, n_estimators=4, learning_rate=0.7)
    weights, errors, votes = rounds(model, X, y, w)
    assert_allclose(weights[-1], model.row_weights(X, y, w), rtol=1e-9)
    assert weights.ndim == 2 + (n_classes > 2 and algorithm in ("real", "gentle"))
    assert_allclose(weights.sum(axis=1), 1)
    assert_array_equal([errors, votes], [model.estimator_errors_, model.estimator_weights_])


def test_the_weights_of_logitboost_and_of_regression():
    X, y, w = table(2)
    model = fb.LogitBoostClassifier(n_estimators=3)
    weights, *_ = rounds(model, X, y, w)
    scores = model.decision_function(X)
    expected = w * expit(scores) * expit(-scores)
    assert_allclose(weights[-1], expected / expected.sum(), rtol=1e-5)

    X, y, w = table("real")
    model = fb.AdaBoostRegressor(n_estimators=1)
    (weights,), _, (vote,) = rounds(model, X, y, w)
    losses = np.abs(model.predict(X) - y)
    expected = w * np.exp(vote * losses / losses.max())
    assert_allclose(weights, expected / expected.sum(), rtol=1e-5)


def test_rows_that_are_held_out_have_no_weight():
    model = fb.AdaBoostClassifier(n_estimators=2, n_iter_no_change=5, random_state=0)
    weights, *_ = rounds(model, *table(2)[:2])
    assert (weights == 0).sum(axis=1).tolist() == [30, 30]


@pytest.mark.parametrize("name", ["row_weights", "error", "vote"])
def test_gradient_boosting_has_no_such_rounds(name):
    with pytest.raises(AttributeError, match=f"Only AdaBoost and LogitBoost have .* {name}"):
        fb.GradientBoostingRegressor().fit(*table("real"), callbacks=[lambda p: getattr(p, name)])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_margin_is_the_lead_in_the_vote(n_classes):
    X, y, _ = table(n_classes)
    model = fb.AdaBoostClassifier(n_estimators=9, max_depth=2).fit(X, y.astype(str))
    votes = model.estimator_weights_ / model.estimator_weights_.sum()
    ballots = [np.eye(n_classes)[tree.predict(X).astype(int)] for tree in model]
    shares = np.tensordot(votes, ballots, 1)
    expected = [row[k] - np.delete(row, k).max() for row, k in zip(shares, y, strict=True)]
    assert_allclose(model.margins(X, y.astype(str)), expected, atol=1e-12)


def test_the_margins_of_other_classifiers():
    X, y, _ = table(3)
    model = fb.HistGradientBoostingClassifier(max_iter=3).fit(X, y)
    logs = model.predict_log_proba(X)
    expected = [row[k] - np.delete(row, k).max() for row, k in zip(logs, y, strict=True)]
    assert_allclose(model.margins(X, y), expected, atol=1e-12)
    with pytest.raises(ValueError, match="unseen labels"):
        model.margins(X, y + 1)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.margins(X, y[1:])
    labels = np.c_[y == 0, y > 1]
    expected = np.where(labels, 1, -1) * model.fit(X, labels).decision_function(X)
    assert_array_equal(model.margins(X, labels), expected)


@pytest.mark.parametrize(
    "kind", [fb.AdaBoostClassifier, fb.AdaBoostRegressor, fb.GradientBoostingClassifier]
)
def test_a_model_is_a_list_of_its_stages(kind):
    X, y, _ = table(3)
    model = kind(n_estimators=3, random_state=0)
    assert model
    with pytest.raises(NotFittedError):
        len(model)
    assert len(model.fit(X, y)) == 3
    assert_array_equal(list(model), model.estimators_)
    assert_array_equal(model[-1], model.estimators_[2])
    assert len(model[1:]) == 2


def test_a_model_with_a_length_is_still_one_estimator():
    X, y, _ = table(2)
    fitted = fb.AdaBoostClassifier(n_estimators=2).fit(X, y)
    candidates = [fitted, clone(fitted), fb.GradientBoostingClassifier(n_estimators=2, init=fitted)]
    candidates.append(fb.AdaBoostClassifier(fitted, n_estimators=2))
    search = GridSearchCV(Pipeline([("step", fitted)]), {"step": candidates}, cv=2).fit(X, y)
    assert (search.cv_results_["mean_test_score"] > 0.5).all()
    assert "AdaBoostClassifier" in repr(search) and search._repr_html_()


@pytest.mark.parametrize(
    ("model", "task"),
    [
        (fb.AdaBoostClassifier(), 2),
        (fb.AdaBoostClassifier(), 3),
        (fb.AdaBoostClassifier(algorithm="SAMME.R"), 3),
        (fb.AdaBoostClassifier(algorithm="real"), 2),
        (fb.AdaBoostRegressor(), "real"),
        (fb.GradientBoostingRegressor(), "real"),
    ],
    ids=str,
)
def test_scikit_learn_draws_a_tree(model, task):
    X, y, _ = table(task)
    X = pd.DataFrame(X[:, :2] + 0.01, columns=["a", "b"]).astype(np.float32)
    X.loc[(y > 0) & (np.arange(300) % 3 == 0), "b"] = np.nan
    y = y if task == "real" else np.array(["p", "q", "r"])[y]
    model.set_params(n_estimators=2, max_depth=3).fit(X, y)
    views = np.ravel(model.estimators_)
    for view in views:
        assert_array_equal(view.to_sklearn().predict(X), view.predict(X))
    tree = view.to_sklearn()
    assert (tree.get_depth(), tree.get_n_leaves()) == (view.get_depth(), view.get_n_leaves())
    assert export_text(tree).count("|---") == 3 * view.get_n_leaves() - 2
    boxes = plot_tree(tree, filled=True, impurity=False, ax=axes())
    assert "samples = 300" in boxes[0].get_text() and "samples = 300" in export_graphviz(tree)
    display = DecisionBoundaryDisplay.from_estimator(tree, X.dropna(), grid_resolution=9, ax=axes())
    assert np.ptp(display.response) > 0


def test_the_nodes_have_scikit_learns_values():
    X, y, w = table("real")
    ours, theirs = (
        module.GradientBoostingRegressor(n_estimators=2, max_depth=1).fit(X, y, w)[1, 0]
        for module in (fb, ensemble)
    )
    for name in "value", "weighted_n_node_samples":
        expected = getattr(theirs.tree_, name)
        assert_allclose(getattr(ours.to_sklearn().tree_, name), expected, atol=1e-5)

    X, y, w = table(3)
    ours = fb.AdaBoostClassifier(algorithm="SAMME.R", n_estimators=1).fit(X, y, w)[0].to_sklearn()
    theirs = ensemble.AdaBoostClassifier(n_estimators=1).fit(X, y, w)[0]
    assert_allclose(ours.tree_.value, theirs.tree_.value, atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_training_rows_give_each_rounds_weights_and_impurities(n_classes):
    X, y, w = table(n_classes)
    ours, theirs = (m.AdaBoostClassifier(n_estimators=4).fit(X, y, w) for m in (fb, ensemble))
    for view, expected in zip(ours, theirs, strict=True):
        tree = view.to_sklearn(X, y, w).tree_
        for name in "value", "weighted_n_node_samples", "impurity":
            assert_allclose(getattr(tree, name), getattr(expected.tree_, name), atol=1e-9)
    assert_array_equal(view.to_sklearn(X[:1], view.predict(X[:1])).predict(X), view.predict(X))
    with pytest.raises(ValueError, match="both X and y"):
        view.to_sklearn(X)
    with pytest.raises(ValueError, match="only for a tree that predicts classes"):
        ours.set_params(algorithm="real").fit(X, y > 0)[0].to_sklearn(X, y > 0)


def test_trees_that_scikit_learn_cannot_hold():
    X = pd.DataFrame({"pet": ["cat", "dog"] * 2})
    with pytest.raises(ValueError, match="categories or times of column 'pet'"):
        fb.AdaBoostClassifier().fit(X, [0, 1, 0, 1])[0].to_sklearn()


def test_a_tree_of_one_leaf():
    tree = fb.AdaBoostClassifier().fit([[0], [1]], ["a", "a"])[0].to_sklearn()
    assert tree.predict([[5]]).tolist() == ["a"] and export_text(tree).count("|---") == 1


def test_a_split_that_only_parts_off_the_gaps():
    X, y = [[-1e30], [np.nan], [3]], ["a", "b", "a"]
    view = fb.AdaBoostClassifier().fit(X, y)[0]
    assert view.tree_.threshold[0] == -np.inf
    assert view.to_sklearn().predict(X).tolist() == y
