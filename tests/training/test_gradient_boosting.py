"""Both gradient boosting families, against their definitions and against scikit-learn."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from reference import Stage, assert_follows, table
from sklearn import ensemble
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsRegressor

import fastboost
from fastboost import GradientBoostingClassifier, GradientBoostingRegressor
from fastboost._training.rules.gradient import LossRule

LOSSES = [
    *((loss, "real") for loss in ("squared_error", "absolute_error", "huber", "quantile")),
    ("log_loss", 2),
    ("log_loss", 4),
    ("exponential", 2),
]


def make(task, library=fastboost, family="GradientBoosting", **options):
    kind = "Classifier" if isinstance(task, int) else "Regressor"
    return getattr(library, family + kind)(**options)


def staged_raw(model, X):
    staged = getattr(model, "staged_decision_function", model.staged_predict)
    return [np.squeeze(raw) for raw in staged(X)]


def test_worked_example():
    X = np.arange(1, 11)[:, None]
    y = [5.56, 5.70, 5.91, 6.40, 6.80, 7.05, 8.90, 8.70, 9.00, 9.05]
    model = GradientBoostingRegressor(n_estimators=6, max_depth=1, learning_rate=1).fit(X, y)
    thresholds = [float(str(tree).split()[3].strip(":")) for tree in model.estimators_[:, 0]]
    assert thresholds == [6.5, 3.5, 6.5, 4.5, 6.5, 2.5]
    squares = [1.9300, 0.8007, 0.4780, 0.3056, 0.2289, 0.1722]
    assert [round(((p - y) ** 2).sum(), 4) for p in model.staged_predict(X)] == squares
    assert (10 * model.train_score_).round(4).tolist() == squares


@pytest.fixture
def masks(monkeypatch):
    """The rows that each stage drew."""
    drawn, choose = [], LossRule.choose_rows

    def record(rule, seed):
        mask = choose(rule, seed)
        drawn.append(np.ones(rule.targets.n_rows, bool) if mask is None else mask.copy())
        return mask

    monkeypatch.setattr(LossRule, "choose_rows", record)
    return drawn


@pytest.mark.parametrize("loss, task", LOSSES)
def test_gradient_boosting_follows_its_definition(loss, task):
    X, y, w = table(task)
    model = make(task, loss=loss, n_estimators=10, learning_rate=0.3, max_depth=2).fit(X, y, w)
    stages = reference.gradient_boosting(X, y, w, 10, loss, 0.3, 2)
    assert_follows(staged_raw(model, X), stages)


@pytest.mark.parametrize("family", ["GradientBoosting", "HistGradientBoosting"])
@pytest.mark.parametrize("loss, task", [LOSSES[i] for i in (0, 1, 2, 4, 5)])
def test_a_subsample_grows_the_tree_and_sets_its_leaves(family, loss, task, masks):
    X, y, w = table(task, 600)
    newton = family != "GradientBoosting"
    model = make(
        task, family=family, loss=loss, max_depth=2, subsample=0.6, min_samples_leaf=1,
        random_state=0, **{"max_iter" if newton else "n_estimators": 8},
    ).fit(X, y, w)  # fmt: skip
    assert np.mean(masks) == pytest.approx(0.6, abs=0.03)
    assert np.mean(masks[0] & masks[1]) == pytest.approx(0.36, abs=0.06)
    stages = reference.gradient_boosting(X, y, w, 8, loss, 0.1, 2, newton=newton, masks=masks)
    assert_follows(staged_raw(model, X), stages)


@pytest.mark.parametrize("l1, l2", [(0, 0), (0, 5), (1.5, 0), (1, 3)])
@pytest.mark.parametrize(
    "loss, task", [*LOSSES[:-1], *((loss, "positive") for loss in ("poisson", "gamma", "tweedie"))]
)
def test_newton_boosting_follows_its_definition(loss, task, l1, l2):
    X, y, w = table(task)
    model = make(
        task, family="HistGradientBoosting", loss=loss, max_iter=8, learning_rate=0.3, max_depth=2,
        min_samples_leaf=10, l1_regularization=l1, l2_regularization=l2,
        **({"quantile": 0.7} if loss == "quantile" else {}),
    ).fit(X, y, w)  # fmt: skip
    alpha = 0.7 if loss == "quantile" else 0.9
    stages = reference.gradient_boosting(X, y, w, 8, loss, 0.3, 2, 10, True, l1, l2, alpha)
    outputs = staged_raw(model, X)
    assert_follows(np.log(outputs) if task == "positive" else outputs, stages)


def assert_same_as_scikit_learn(task, X, y, w, **options):
    options = {"n_estimators": 12, "random_state": 0, **options}
    ours, theirs = (
        make(task, library, **options).fit(X, y, w) for library in (fastboost, ensemble)
    )
    assert_follows(staged_raw(ours, X), map(Stage, staged_raw(theirs, X)), 1e-4)
    assert_allclose(ours.train_score_, theirs.train_score_, atol=1e-4)
    if isinstance(task, int):
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
    return ours, theirs


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loss, task", [LOSSES[0], *LOSSES[4:]])
def test_each_smooth_loss_reproduces_scikit_learn(loss, task, weighted):
    X, y, w = table(task, 1000)
    ours, theirs = assert_same_as_scikit_learn(
        task, X, y, w if weighted else None, loss=loss, max_depth=2, min_samples_leaf=40
    )
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-4)
    assert ours.apply(X).shape == theirs.apply(X).shape
    assert ours.estimators_.shape == theirs.estimators_.shape
    for view, tree in zip(ours.estimators_.flat, theirs.estimators_.flat, strict=True):
        assert_allclose(view.predict(X), tree.predict(X), atol=1e-4)


@pytest.mark.parametrize("task", ["real", 3])
@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": None, "max_leaf_nodes": 7},
        {"max_depth": 5, "min_samples_split": 0.3},
        {"max_depth": None, "min_weight_fraction_leaf": 0.1},
        {"max_depth": 4, "min_impurity_decrease": 0.004},
        {"max_depth": 5, "ccp_alpha": 0.004},
        {"ccp_alpha": 100},
        {"init": "zero"},
    ],
    ids=str,
)
def test_each_option_reproduces_scikit_learn(task, options):
    criterion = getattr(make(task, ensemble), "criterion", None)
    if "min_impurity_decrease" in options and criterion == "friedman_mse":
        pytest.skip("this scikit-learn measures the decrease in other units")
    assert_same_as_scikit_learn(task, *table(task), min_samples_leaf=8, **options)


@pytest.mark.parametrize("loss, task", LOSSES)
def test_init_reproduces_scikit_learn(loss, task):
    X, y, w = table(task, 1000)
    init = LinearRegression() if task == "real" else LogisticRegression()
    assert_same_as_scikit_learn(task, X, y, w, loss=loss, init=init, min_samples_leaf=60)


def test_init_must_take_the_weights():
    with pytest.raises(ValueError, match="KNeighborsRegressor does not support sample weights"):
        GradientBoostingRegressor(init=KNeighborsRegressor()).fit(*table("real"))


@pytest.mark.parametrize("task", ["real", 2, 3])
def test_out_of_bag_scores(task, masks):
    X, y, w = table(task)
    model = make(task, n_estimators=6, subsample=0.5, random_state=0).fit(X, y, w)

    def loss(predicted, rows):
        if task == "real":
            return np.average((predicted - y)[rows] ** 2, weights=w[rows])
        return log_loss(y[rows], predicted[rows], sample_weight=w[rows]) * (2 if task == 2 else 1)

    method = "predict" if task == "real" else "predict_proba"
    pairs = list(zip(getattr(model, f"staged_{method}")(X), masks, strict=True))
    assert_allclose(model.train_score_, [loss(p, mask) for p, mask in pairs])
    assert_allclose(model.oob_scores_, [loss(p, ~mask) for p, mask in pairs])
    first = loss(getattr(model.init_, method)(X), ~masks[0])
    assert_allclose(model.oob_improvement_, -np.diff([first, *model.oob_scores_]))
    assert model.oob_score_ == model.oob_scores_[-1]
    assert not hasattr(model.set_params(subsample=1.0).fit(X, y), "oob_scores_")


@pytest.mark.parametrize("max_features, count", [(1, 1), (0.5, 4), ("sqrt", 3), ("log2", 3)])
def test_max_features_is_the_number_of_columns_that_a_node_sees(max_features, count):
    X = np.random.default_rng(0).normal(size=(100, 9))
    model = GradientBoostingRegressor(
        n_estimators=600, max_depth=1, learning_rate=1e-6, max_features=max_features, random_state=0
    ).fit(X, X[:, 4])
    assert model.max_features_ == count
    chose_the_best = [tree.feature_importances_[4] for tree in model.estimators_[:, 0]]
    assert np.mean(chose_the_best) == pytest.approx(count / 9, abs=0.05)


@pytest.mark.parametrize("y", [[0, 0], [-1, 3], [1e-30, 0], [1, 1e30]])
def test_a_log_link_refuses_targets_that_it_cannot_fit(y):
    with pytest.raises(ValueError, match="loss='poisson' requires"):
        fastboost.HistGradientBoostingRegressor(loss="poisson").fit([[0], [1]], y)


@pytest.mark.parametrize("loss, task", LOSSES[-3:])
def test_full_steps_on_rare_classes_do_not_diverge(loss, task):
    X, y, _ = table(task, 2000)
    y[40:] = 0
    model = GradientBoostingClassifier(loss=loss, learning_rate=1, n_estimators=60).fit(X, y)
    assert model.train_score_.max() < 1
    assert model.train_score_[-1] < model.train_score_[0]


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "quantile"])
@pytest.mark.parametrize("unit", [2.0**-200, 2.0**200])
def test_the_unit_of_the_targets_does_not_matter(loss, unit):
    X, y, w = table("real")
    model = GradientBoostingRegressor(loss=loss, n_estimators=5)
    assert_array_equal(model.fit(X, y * unit, w).predict(X) / unit, model.fit(X, y, w).predict(X))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile"])
def test_each_robust_loss_stays_close_to_scikit_learn(loss, weighted):
    # Its leaves take the lower of two middle residuals, and its zero residuals pull upward.
    X, y, w = table("real", 1000)
    options = {"loss": loss, "n_estimators": 12, "max_depth": 2, "min_samples_leaf": 40}
    ours, theirs = (
        make("real", library, **options).fit(X, y, w if weighted else None)
        for library in (fastboost, ensemble)
    )
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=0.01)
