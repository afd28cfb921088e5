"""AdaBoost and LogitBoost on our trees, against their definitions and against scikit-learn."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from reference import Stage, assert_follows, table
from scipy.special import expit, softmax
from sklearn import ensemble
from sklearn.datasets import make_hastie_10_2
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fastboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    LogitBoostClassifier,
    TreeView,
)

CLASSIFIERS = [
    *(AdaBoostClassifier(algorithm=name) for name in ("discrete", "real", "gentle")),
    LogitBoostClassifier(),
]


def test_worked_example():
    X, y = np.arange(10)[:, None], np.array([1, 1, 1, -1, -1, -1, 1, 1, 1, -1])
    model = AdaBoostClassifier(n_estimators=3).fit(X, y)
    conditions = [str(tree).splitlines()[0] for tree in model.estimators_]
    assert conditions == [f"if x[0] <= {t}:" for t in ("2.5", "8.5 or missing", "5.5 or missing")]
    assert_allclose(model.estimator_errors_, [0.3, 3 / 14, 2 / 11], rtol=1e-14)
    assert model.estimator_weights_.round(6).tolist() == [0.847298, 1.299283, 1.504077]
    assert [(p != y).sum() for p in model.staged_predict(X)] == [3, 3, 0]
    assert_allclose(model.train_score_, [0.3, 0.3, 0])


def assert_same_votes(model, stages, rtol=1e-6):
    n = len(stages)
    assert model.n_estimators_ == n
    assert_allclose(model.estimator_weights_[:n], [stage.vote for stage in stages], rtol)
    assert_allclose(model.estimator_errors_[:n], [stage.error for stage in stages], rtol)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "criterion, depth, rate, trimming",
    [
        ("gini", 1, 1, 0),
        ("gini", 3, 0.5, 0),
        ("gini", 1, 1, 0.1),
        ("entropy", 2, 1, 0),
        ("gain_ratio", 1, 0.7, 0),
        ("gain_ratio", 2, 1, 0),
        ("error", 1, 0.9, 0),
    ],
)
def test_discrete_follows_its_definition(n_classes, criterion, depth, rate, trimming):
    X, y, w = table(n_classes)
    model = AdaBoostClassifier(
        n_estimators=15, criterion=criterion, max_depth=depth, learning_rate=rate,
        weight_trimming=trimming,
    ).fit(X, y, w)  # fmt: skip
    stages = list(reference.discrete(X, y, w, 15, rate, depth, criterion, trimming))
    assert_same_votes(model, stages, 1e-10)
    for predicted, score, stage in zip(
        model.staged_predict(X), model.train_score_, stages, strict=True
    ):
        assert_array_equal(predicted, stage.output.argmax(axis=1))
        assert score == pytest.approx(np.average(predicted != y, weights=w))


@pytest.mark.parametrize("algorithm", ["real", "gentle"])
@pytest.mark.parametrize("criterion, depth, rate", [("gini", 1, 1), ("entropy", 2, 0.5)])
def test_real_and_gentle_follow_their_definitions(algorithm, criterion, depth, rate):
    X, y, w = table(2)
    model = AdaBoostClassifier(
        n_estimators=15, algorithm=algorithm, criterion=criterion, max_depth=depth,
        learning_rate=rate,
    ).fit(X, y, w)  # fmt: skip
    stages = list(reference.confidence_rated(X, y, w, 15, algorithm, rate, depth, criterion))
    assert_follows(model.staged_decision_function(X), stages)
    assert_same_votes(model, stages)
    assert_allclose(model.predict_proba(X)[:, 1], expit(stages[-1].output), atol=1e-5)


@pytest.mark.parametrize("algorithm", ["real", "gentle"])
def test_real_and_gentle_fit_each_class_against_the_rest(algorithm):
    X, y, w = table(3)
    model = AdaBoostClassifier(n_estimators=10, algorithm=algorithm, max_depth=2).fit(X, y, w)
    runs = [reference.confidence_rated(X, 1 * (y == k), w, 10, algorithm, 1, 2) for k in range(3)]
    stages = [
        Stage(np.transpose([s.output for s in each]), 1, np.mean([s.error for s in each]))
        for each in zip(*runs, strict=True)
    ]
    assert_follows(model.staged_decision_function(X), stages)
    assert_same_votes(model, stages)
    odds = expit(stages[-1].output)
    assert_allclose(model.predict_proba(X), odds / odds.sum(axis=1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("depth, rate, trimming", [(1, 1, 0), (2, 0.5, 0), (1, 0.5, 0.1)])
def test_logitboost_follows_its_definition(n_classes, depth, rate, trimming):
    X, y, w = table(n_classes)
    model = LogitBoostClassifier(
        n_estimators=12, max_depth=depth, learning_rate=rate, weight_trimming=trimming
    ).fit(X, y, w)
    stages = list(reference.logitboost(X, y, w, 12, rate, depth, trimming))
    assert_follows(model.staged_decision_function(X), stages)
    scores = stages[-1].output if n_classes > 2 else np.c_[0 * y, stages[-1].output]
    assert_allclose(model.predict_proba(X), softmax(scores, axis=1), atol=1e-5)
    assert_allclose(1 - model.train_score_, list(model.staged_score(X, y, w)))


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize("rate", [1, 0.4])
def test_r2_follows_its_definition(loss, rate):
    X, y, w = table("real")
    model = AdaBoostRegressor(n_estimators=15, loss=loss, learning_rate=rate).fit(X, y, w)
    stages = list(reference.r2(X, y, w, 15, loss, rate))
    assert_follows(model.staged_predict(X), stages)
    assert_same_votes(model, stages, 1e-4)
    assert_array_equal(model.predict(X), list(model.staged_predict(X))[-1])


def test_r2_drops_a_learner_that_loses_half():
    X, y, w = table("real")
    model = AdaBoostRegressor(n_estimators=200, max_depth=1).fit(X, y, w)
    errors = [stage.error for stage in reference.r2(X, y, w, 200, "linear", depth=1)]
    n = model.n_estimators_
    assert 1 < n < 200 and not model.estimator_weights_[n:].any()
    assert_allclose(model.estimator_errors_[:n], errors[:n], atol=1e-6)
    assert_allclose(errors[n:], 0.5, atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 1},
        {"max_depth": 2, "criterion": "entropy"},
        {"max_depth": 3, "criterion": "log_loss", "min_samples_leaf": 15},
        {"max_leaf_nodes": 5, "min_samples_leaf": 0.04},
        {"max_depth": 4, "min_samples_split": 90, "min_samples_leaf": 10},
        {"max_depth": 4, "min_samples_split": 0.3, "min_samples_leaf": 10},
        {"min_weight_fraction_leaf": 0.12},
        {"max_depth": 3, "min_impurity_decrease": 0.008},
        {"max_depth": 3, "min_impurity_decrease": 0.02, "criterion": "entropy"},
        {"max_depth": 4, "ccp_alpha": 0.012},
        {"max_depth": 3, "ccp_alpha": 0.025, "criterion": "entropy"},
    ],
    ids=str,
)
def test_discrete_reproduces_scikit_learn(n_classes, options):
    X, y, w = table(n_classes)
    settings = {"n_estimators": 8, "learning_rate": 0.8, "random_state": 0}
    ours, theirs = (
        booster(DecisionTreeClassifier(**options), **settings).fit(X, y, w)
        for booster in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    assert isinstance(ours.estimators_[0], TreeView)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, atol=1e-8)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, atol=1e-8)
    for method in "decision_function", "predict_proba", "predict_log_proba", "predict":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-8)
    for method in "staged_decision_function", "staged_predict_proba", "staged_predict":
        assert_allclose(*(list(getattr(m, method)(X)) for m in (ours, theirs)), atol=1e-8)
    for view, tree in zip(ours.estimators_, theirs.estimators_, strict=True):
        assert_array_equal(view.predict(X), tree.predict(X))
        assert (view.get_n_leaves(), view.get_depth()) == (tree.get_n_leaves(), tree.get_depth())
    if options == {"max_depth": 1}:
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-8)


@pytest.mark.parametrize(
    "booster, tree, task, options",
    [
        (AdaBoostClassifier, DecisionTreeClassifier, 3, {}),
        (AdaBoostClassifier, DecisionTreeRegressor, 2, {"algorithm": "gentle"}),
        (LogitBoostClassifier, DecisionTreeRegressor, 3, {}),
        (AdaBoostRegressor, DecisionTreeRegressor, "real", {}),
    ],
)
def test_a_decision_tree_stands_for_its_parameters(booster, tree, task, options):
    X, y, _ = table(task)
    limits = {"max_depth": 4, "max_leaf_nodes": 6, "min_samples_leaf": 7}
    given = booster(tree(**limits), n_estimators=5, **options).fit(X, y)
    direct = booster(n_estimators=5, **limits, **options).fit(X, y)
    assert_array_equal(given.apply(X), direct.apply(X))
    with pytest.raises(ValueError, match="max_depth=2 cannot be used with an estimator"):
        booster(tree(), max_depth=2, **options).fit(X, y)


@pytest.mark.parametrize(
    "options",
    [{"min_impurity_decrease": 0.02}, {"ccp_alpha": 0.02}, {"min_weight_fraction_leaf": 0.1}],
)
def test_a_regression_trees_limits_are_in_scikit_learns_units(options):
    X, y, w = table("real")
    tree = DecisionTreeRegressor(**options)
    model = AdaBoostRegressor(tree, n_estimators=1).fit(X, y, w)
    assert_allclose(model.predict(X), tree.fit(X, y, w).predict(X), atol=1e-5)
    # Gentle AdaBoost's regressor fits -1 and +1.
    model = AdaBoostClassifier(tree, n_estimators=1, algorithm="gentle").fit(X, y > 0, w)
    expected = tree.fit(X, np.sign(y), w).predict(X)
    assert_allclose(model.decision_function(X), 2 * expected, atol=1e-5)


@pytest.mark.parametrize("algorithm, limit", [("discrete", 0.13), ("real", 0.07), ("gentle", 0.07)])
def test_error_on_hastie(algorithm, limit):
    X, y = make_hastie_10_2(12_000, random_state=1)
    model = AdaBoostClassifier(n_estimators=400, algorithm=algorithm).fit(X[:2000], y[:2000])
    assert 1 - model.score(X[2000:], y[2000:]) <= limit


def test_training_error_stays_under_its_bound():
    X, y = make_hastie_10_2(500, random_state=0)
    model = AdaBoostClassifier(n_estimators=300).fit(X, y)
    errors = model.estimator_errors_
    assert (model.train_score_ <= np.cumprod(2 * np.sqrt(errors * (1 - errors)))).all()


def noisy_table():
    X, y, _ = table(2, 400)
    return X, np.where(np.random.default_rng(1).random(len(y)) < 0.2, 1 - y, y)


@pytest.mark.parametrize("depth", [1, 3])
def test_5000_noisy_rounds_agree_with_float64(depth):
    X, y = noisy_table()
    model = AdaBoostClassifier(n_estimators=5000, max_depth=depth).fit(X, y)
    assert model.n_estimators_ == 5000
    w, errors = np.full(len(y), 1 / len(y)), []
    for number, tree in enumerate(model.estimators_):
        missed = tree.predict(X) != y
        errors.append(w[missed].sum())
        if depth == 1 and number % 250 == 249:  # and the stump is still the best one
            best = next(reference.discrete(X, y, w, 1))
            assert best.error == pytest.approx(errors[-1], rel=1e-9)
        w = np.where(missed, w / errors[-1], w / (1 - errors[-1])) / 2
    assert_allclose(model.estimator_errors_, errors, rtol=1e-6)


@pytest.mark.parametrize("model", CLASSIFIERS[1:], ids=str)
def test_5000_noisy_rounds_stay_finite(model):
    X, y = noisy_table()
    model = type(model)(**{**model.get_params(), "n_estimators": 5000, "max_depth": 3}).fit(X, y)
    assert model.n_estimators_ == 5000
    assert np.isfinite(model.decision_function(X)).all()
    assert np.isfinite(model.estimator_errors_).all()
    assert (
        model.train_score_[-1] == pytest.approx(1 - model.score(X, y)) and model.score(X, y) > 0.99
    )


@pytest.mark.parametrize("model", CLASSIFIERS, ids=str)
@pytest.mark.parametrize("rate", [5, 1000])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_reckless_learning_rate_stays_finite(model, rate, n_classes):
    X, y, _ = table(n_classes)
    model = type(model)(**{**model.get_params(), "learning_rate": rate}).fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_a_perfect_first_learner_ends_training():
    X = np.arange(20.0)[:, None]
    y = 3.0 * (X[:, 0] > 6)
    for booster in AdaBoostClassifier, AdaBoostRegressor:
        model = booster(n_estimators=3).fit(X, y)
        assert model.estimator_weights_.tolist() == [1, 0, 0]
        assert model.estimator_errors_.tolist() == [0, 1, 1]
        assert_allclose(model.predict(X), y, atol=1e-6)


def test_a_later_perfect_learner_outvotes_the_others():
    X = np.random.default_rng(0).normal(size=(200, 8))
    y = X[:, 3] > 0
    stump = DecisionTreeClassifier(max_depth=1, max_features=1)
    model = AdaBoostClassifier(stump, n_estimators=200, random_state=1).fit(X, y)
    *earlier, last = model.estimator_weights_[: model.n_estimators_]
    assert earlier and last == pytest.approx(1 + sum(earlier))
    assert model.score(X, y) == 1


def test_a_first_learner_at_chance_is_an_error():
    with pytest.raises(ValueError, match="no better than chance"):
        AdaBoostClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])


def test_training_ends_when_no_learner_beats_chance():
    model = AdaBoostClassifier().fit(np.zeros((10, 1)), [0] * 7 + [1] * 3)
    assert model.n_estimators_ == 1


@pytest.mark.parametrize("algorithm", ["discrete", "real", "gentle"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_trimming_skips_rows_at_little_cost(algorithm, n_classes):
    X, y, _ = table(n_classes, 2000)
    whole, trimmed = (
        AdaBoostClassifier(n_estimators=60, max_depth=2, algorithm=algorithm, weight_trimming=share)
        .fit(X[:1000], y[:1000])
        for share in (0, 0.05)
    )  # fmt: skip
    assert trimmed.n_estimators_ == 60
    assert trimmed._model.trees.forest[-1:].counts.sum() < 950
    assert trimmed.score(X[1000:], y[1000:]) > whole.score(X[1000:], y[1000:]) - 0.04


def test_exponential_loss_is_minimised_stage_by_stage():
    X, y, w = table(2)
    model = AdaBoostClassifier(n_estimators=10).fit(X, y, w)
    sign, F = 2 * y - 1, 0
    for vote, tree in zip(model.estimator_weights_, model.estimators_, strict=True):
        h = 2 * tree.predict(X) - 1
        F = F + vote * h / 2
        assert w @ (sign * h * np.exp(-sign * F)) == pytest.approx(0, abs=1e-9)
    gradient = GradientBoostingClassifier(loss="exponential", max_depth=1, n_estimators=1)
    assert_array_equal(gradient.fit(X, y, w).apply(X)[:, 0, 0], model.apply(X)[:, 0])


def test_a_trimmed_learner_at_chance_is_refitted_on_all_rows():
    rng = np.random.default_rng(0)
    X = rng.integers(8, size=(2000, 4))
    y = X.sum(axis=1) + rng.normal(size=2000) > 14
    model = AdaBoostClassifier(n_estimators=100, weight_trimming=0.3).fit(X, y)
    assert model.n_estimators_ == 100 and model.score(X, y) > 0.85
