"""What every estimator says about its stages: views, leaves, staged methods and target_error."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import table
from scipy.special import softmax
from sklearn.base import clone, is_classifier

import fastboost as fb

MODELS = [
    *(
        (model, n_classes)
        for n_classes in (2, 3)
        for model in (
            fb.AdaBoostClassifier(max_depth=2),
            fb.AdaBoostClassifier(max_depth=2, algorithm="real"),
            fb.AdaBoostClassifier(max_depth=2, algorithm="gentle"),
            fb.AdaBoostClassifier(max_depth=2, algorithm="SAMME.R", learning_rate=0.5),
            fb.LogitBoostClassifier(max_depth=2),
            fb.GradientBoostingClassifier(subsample=0.8, max_features=3),
            fb.HistGradientBoostingClassifier(),
        )
    ),
    (fb.GradientBoostingClassifier(loss="exponential"), 2),
    (fb.AdaBoostRegressor(), "real"),
    (fb.GradientBoostingRegressor(subsample=0.8), "real"),
    (fb.HistGradientBoostingRegressor(), "real"),
]
each_model = pytest.mark.parametrize("model, task", MODELS, ids=str)


def limited(model, n, **options):
    name = "max_iter" if hasattr(model, "max_iter") else "n_estimators"
    return clone(model).set_params(**{name: n}, random_state=0, **options)


@each_model
def test_each_staged_output_is_that_of_a_shorter_fit(model, task):
    X, y, w = table(task)
    new = table(task, seed=1)[0]
    whole, short = (limited(model, n).fit(X, y, w) for n in (7, 3))
    methods = ["predict", *(["predict_proba", "decision_function"] if is_classifier(model) else [])]
    for method in methods:
        staged = list(getattr(whole, f"staged_{method}")(new))
        assert len(staged) == 7
        assert_array_equal(staged[2], getattr(short, method)(new))
        assert_array_equal(staged[6], getattr(whole, method)(new))
    assert list(whole.staged_score(X, y, w))[2] == short.score(X, y, w)


@each_model
@pytest.mark.parametrize("weighted", [False, True])
def test_target_error_ends_training_at_the_first_stage_that_reaches_it(model, task, weighted):
    X, y, w = table(task)
    w = w if weighted else None
    errors = np.array(
        [
            np.average((p != y) if is_classifier(model) else (p - y) ** 2, weights=w)
            for p in limited(model, 20).fit(X, y, w).staged_predict(X)
        ]
    )
    target = errors[:12].min() + 1e-9
    stopped = limited(model, 20, target_error=target).fit(X, y, w)
    assert 1 < len(stopped.estimators_) == np.argmax(errors <= target) + 1


@each_model
def test_views_agree_with_apply_and_add_up_to_the_model(model, task):
    X, y, w = table(task)
    model = limited(model, 5).fit(X, y, w)
    views = np.array(model.estimators_, object).reshape(5, -1)
    leaves = model.apply(X).reshape(len(X), 5, -1)
    for (stage, k), view in np.ndenumerate(views):
        assert_array_equal(view.apply(X), leaves[:, stage, k])
        assert view.get_n_leaves() == len(np.unique(leaves[:, stage, k]))
        assert view.feature_importances_.sum() == pytest.approx(1)
    outputs = np.array([[view.predict(X) for view in stage] for stage in views])
    if isinstance(model, fb.AdaBoostRegressor):
        assert (outputs[:, 0] == model.predict(X)).any(axis=0).all()
    elif getattr(model, "algorithm", None) == "discrete":
        votes = [model.estimator_weights_ @ (outputs[:, 0] == k) for k in range(task)]
        assert_array_equal(np.argmax(votes, axis=0), model.predict(X))
    elif getattr(model, "algorithm", None) == "SAMME.R":
        logs = np.mean([np.log(view.to_sklearn().predict_proba(X)) for view in views.flat], axis=0)
        assert_allclose(softmax(logs, axis=1), model.predict_proba(X), atol=1e-12)
    else:
        total = model.learning_rate * outputs.sum(axis=0).T + model._model.trees.baseline
        if isinstance(model, fb.AdaBoostClassifier):
            total *= 2
        elif isinstance(model, fb.LogitBoostClassifier) and task > 2:
            total = (task - 1) / task * (total - total.mean(axis=1, keepdims=True))
        score = getattr(model, "decision_function", model.predict)(X)
        assert_allclose(total.squeeze(), score, atol=1e-12)


def test_a_view_prints_itself():
    X = pd.DataFrame({"age": [1.0, 2, 3, 4, 5, 6, 7], "town": list("aaaabab")})
    y = ["no", "no", "no", "no", "yes", "no", "yes"]
    (view,) = fb.AdaBoostClassifier(max_depth=2).fit(X, y).estimators_
    assert repr(view) == "<TreeView: 2 leaves, depth 1>"
    assert str(view) in (
        "if town in {'b'}:\n    'yes'  (2 rows)\nelse:\n    'no'  (5 rows)",
        "if town in {'a'} or missing:\n    'no'  (5 rows)\nelse:\n    'yes'  (2 rows)",
    )
    model = fb.GradientBoostingRegressor(n_estimators=1, init="zero", max_depth=2)
    assert str(model.fit(X[["age"]], [0, 0, 1, 1, 1, 9, 9]).estimators_[0, 0]).splitlines() == [
        "if age <= 5.5 or missing:",
        "    if age <= 2.5:",
        "        0  (2 rows)",
        "    else:",
        "        1  (3 rows)",
        "else:",
        "    9  (2 rows)",
    ]
    assert str(model.fit(X, np.full(7, 2.0)).estimators_[0, 0]).splitlines()[-1].strip()[0] == "2"


@pytest.mark.parametrize("model, task", [MODELS[0], MODELS[-1]], ids=str)
def test_a_view_outlives_a_refit(model, task):
    X, y, _ = table(task)
    model = limited(model, 5).fit(X, y)
    view = np.ravel(model.estimators_)[4]
    expected = view.predict(X)
    model.set_params(learning_rate=0.7).fit(X[:, :2], y + 1)
    assert_array_equal(view.predict(X), expected)
