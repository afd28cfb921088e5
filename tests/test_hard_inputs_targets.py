"""Targets, weights and settings that often go wrong in boosting libraries."""

import pickle

import numpy as np
import pytest
from every_estimator import (
    assert_learns,
    build,
    every_classifier,
    every_estimator,
    every_regressor,
    fit,
    noisy_table,
    scores,
    stopping_early,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.metrics import roc_auc_score

import fastboost as fb


def regression(n_rows=500):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + 0.1 * rng.normal(size=n_rows)


@every_regressor
@pytest.mark.parametrize("constant", [0, 0.1, -3e12])
def test_a_constant_target_is_predicted(kind, constant):
    X, _ = regression()
    assert_allclose(fit(kind, X, np.full(len(X), constant)).predict(X), constant, rtol=1e-14)


@every_regressor
@pytest.mark.parametrize("n_rows", [500, 11_000])  # the larger stops early by default
def test_predictions_shift_and_scale_with_the_target(kind, n_rows):
    X, y = regression(n_rows)
    y = (y + 1e9) - 1e9  # so that the shift loses nothing
    expected = fit(kind, X, y).predict(X)
    for shift, scale in [(1e9, 1), (0, 1e-12), (0, 1e20)]:
        predicted = (fit(kind, X, y * scale + shift).predict(X) - shift) / scale
        # Rounding may settle a near tie between splits the other way.
        assert np.abs(predicted - expected).mean() < 0.02


@pytest.mark.parametrize("kind", [fb.GradientBoostingRegressor, fb.HistGradientBoostingRegressor])
def test_one_huge_target_does_not_drown_the_rest(kind):
    X, y = regression(2000)
    X = np.column_stack([X, np.arange(len(X)) == 0])
    y[0] = 1e9
    model = fit(kind, X, y, stages=250, min_samples_leaf=1)
    assert model.score(X[1:], y[1:]) > 0.9


def test_one_huge_target_does_not_drown_the_rest_of_a_median():
    X, y = regression(2000)
    X = np.column_stack([X, np.arange(len(X)) == 0])
    y[0] = 1e9
    # Its trees have 3 levels, one of which goes on the outlier.
    assert fit(fb.AdaBoostRegressor, X, y, stages=250).score(X[1:], y[1:]) > 0.6


@every_estimator
@pytest.mark.parametrize("weight", [1e-12, 1e12])
def test_the_unit_of_the_weights_does_not_matter(kind, weight):
    X, y = noisy_table()
    model = fit(kind, X, y, np.full(len(y), weight))
    assert_array_equal(scores(model, X), scores(fit(kind, X, y), X))
    uneven = 1 + np.arange(len(y)) % 3
    model = fit(kind, X, y, weight * uneven)
    assert np.abs(scores(model, X) - scores(fit(kind, X, y, uneven), X)).mean() < 0.02


@every_estimator
@pytest.mark.parametrize("spread", ["one heavy row", "eighteen decades"])
def test_uneven_weights_hide_no_obvious_split(kind, spread):
    X, _ = noisy_table(2000)
    y = X[:, 2] > 20
    weights = 10 ** np.random.default_rng(0).uniform(-9, 9, len(y))
    if spread == "one heavy row":
        weights = np.where(np.arange(len(y)) == 0, 1e6, 1)
    assert_learns(fit(kind, X, y, weights), X, y)


@every_estimator
def test_min_samples_leaf_counts_rows_not_weight(kind):
    X, y = noisy_table()
    weights = 10 ** np.random.default_rng(0).uniform(-3, 6, len(y))
    leaves = fit(kind, X, y, weights, min_samples_leaf=30).apply(X).reshape(len(X), -1)
    assert np.ptp(leaves) > 0
    assert min(np.unique(tree, return_counts=True)[1].min() for tree in leaves.T) >= 30


@every_estimator
@pytest.mark.parametrize("n_rows", [600, 16_000])
def test_zero_weights_drop_rows(kind, n_rows):
    rng = np.random.default_rng(0)
    X, y = regression(n_rows)
    X[:, 2], y = rng.integers(400, size=n_rows), y > 0
    weights = rng.integers(4, size=n_rows)
    kept = weights > 0
    X[~kept, 0] *= 100
    X[~kept, 1] = np.nan
    weighted = fit(kind, X, y, weights, categorical_features=[2])
    dropped = fit(kind, X[kept], y[kept], weights[kept], categorical_features=[2])
    assert_array_equal(scores(weighted, X), scores(dropped, X))


@every_estimator
def test_integer_weights_repeat_rows(kind):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(2000, 3))  # few enough cells that no limit on rows applies
    y, weights = X.sum(axis=1) + 2 * rng.normal(size=2000) > 4, rng.integers(1, 5, 2000)
    weighted = fit(kind, X, y, weights, stages=10, max_depth=2)
    repeated = fit(kind, X.repeat(weights, 0), y.repeat(weights), stages=10, max_depth=2)
    assert_allclose(scores(weighted, X), scores(repeated, X), atol=1e-5)


@every_estimator
def test_bad_targets_and_weights_are_named(kind):
    X, y = noisy_table(50)

    def spoilt(value):
        return np.append(np.ones(49), value)

    for arguments, message in [
        ((X, y, spoilt(-1)), "Negative.*sample_weight"),
        ((X, y, spoilt(np.nan)), "sample_weight contains NaN"),
        ((X, y, spoilt(np.inf)), "sample_weight contains infinity"),
        ((X, spoilt(np.nan)), "y contains NaN"),
        ((X, spoilt(-np.inf)), "y contains infinity"),
        ((X[:0], y[:0]), "X has 0 sample"),
        ((X, y[1:]), r"inconsistent.*y.shape == \(49,\), expected \(50,\)"),
        ((X, y, y[1:]), r"inconsistent.*sample_weight.shape == \(49,\), expected \(50,\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(kind, *arguments)


@every_classifier
@pytest.mark.parametrize("labels", [[False, True], ["no", "yes"], ["a", "b", "ü"], [-7, 2**60]])
def test_labels_come_back_as_given(kind, labels):
    X = np.arange(150)[:, None] % len(labels)
    y = np.array(labels)[X[:, 0]]
    predicted = fit(kind, X, y).predict(X)
    assert_array_equal(predicted, y, strict=True)


@every_classifier
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_may_have_one_row(kind, n_classes):
    X, _ = noisy_table(200)
    y = np.where(X[:, 0] > 25, n_classes - 2, 0)
    y[0] = n_classes - 1
    for parameters in [{}, *({**stopping_early(kind), "random_state": i} for i in range(10))]:
        model = fit(kind, X, y, **parameters)
        assert model.predict_proba(X).shape == (200, n_classes)
        assert model.score(X, y) > 0.95


@every_classifier
def test_one_class_gives_one_column_or_an_error(kind):
    X, _ = noisy_table()
    if kind is fb.GradientBoostingClassifier:  # as in scikit-learn
        with pytest.raises(ValueError, match="y contains 1 class"):
            fit(kind, X, ["only"] * len(X))
        return
    model = fit(kind, X, ["only"] * len(X))
    assert_array_equal(model.predict_proba(X), np.ones((len(X), 1)))
    assert set(model.predict(X)) == {"only"}


@every_classifier
def test_separable_classes_at_one_to_ten_thousand(kind):
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    y = np.arange(len(X)) < 10
    X[y, 0] += 20
    assert roc_auc_score(y, fit(kind, X, y).decision_function(X)) > 0.99


@every_classifier
def test_a_hundred_classes_of_sixteen_rows(kind):
    rng = np.random.default_rng(0)
    y = np.arange(1600) % 100
    X = 10 * rng.normal(size=(100, 4))[y] + 0.1 * rng.normal(size=(1600, 4))
    # Fifty stumps that each name one class a side cannot tell a hundred classes apart.
    parameters = {"algorithm": "real"} if kind is fb.AdaBoostClassifier else {}
    assert fit(kind, X, y, **parameters).score(X, y) > 0.95


def test_gradient_boosting_keeps_the_newton_step_where_it_helps():
    X, y = np.repeat([[0], [1]], 100, axis=0), np.repeat([0, 1, 0, 1], [90, 10, 10, 90])
    model = fit(fb.GradientBoostingClassifier, X, y, stages=1, learning_rate=1)
    assert_allclose(model.decision_function([[0], [1]]), [-1.6, 1.6], rtol=1e-6)


@pytest.mark.parametrize("algorithm", ["discrete", "real", "gentle", "SAMME.R"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("settings", [{"learning_rate": 3}, {"stages": 2000, "max_depth": 5}])
def test_adaboost_stays_finite(algorithm, n_classes, settings):
    X, y = make_classification(
        200, 5, n_informative=3, n_classes=n_classes, flip_y=0.2, random_state=0
    )
    model = fit(fb.AdaBoostClassifier, X, y, algorithm=algorithm, **settings)
    assert np.isfinite(model.estimator_weights_).all()
    assert model.feature_importances_.sum() == pytest.approx(1)
    probabilities = model.predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(model.predict(X), probabilities.argmax(axis=1))


@pytest.mark.parametrize("settings", [{"learning_rate": 3}, {"stages": 2000, "max_depth": 6}])
def test_adaboost_regression_stays_finite(settings):
    X, y = regression(200)
    model = fit(fb.AdaBoostRegressor, X, y, **settings)
    assert np.isfinite(model.estimator_weights_).all()
    assert np.isfinite(model.predict(X)).all()
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_real_adaboost_does_not_unlearn():
    X, y = make_classification(1000, 8, n_informative=5, n_classes=3, flip_y=0.1, random_state=0)
    model = fit(
        fb.AdaBoostClassifier, X, y,
        algorithm="real", max_leaf_nodes=30, learning_rate=0.1, stages=600,
    )  # fmt: skip
    errors = np.array([np.mean(labels != y) for labels in model.staged_predict(X)])
    assert (errors <= np.minimum.accumulate(errors) + 0.01).all()
    assert errors[-1] == 0


@pytest.mark.parametrize(
    "loss", [{"loss": "absolute_error"}, {"loss": "quantile", "quantile": 0.8}]
)
def test_refitted_leaves_keep_a_monotone_constraint(loss):
    X, y = regression(1000)
    model = fit(fb.HistGradientBoostingRegressor, X, y, monotonic_cst=[0, 1, 0], **loss)
    grid = X[:50].repeat(40, axis=0)
    grid[:, 1] = np.tile(np.linspace(-3, 3, 40), 50)
    steps = np.diff(model.predict(grid).reshape(50, 40))
    assert steps.min() >= 0 < steps.max()


def test_quantiles_never_cross():
    X, y = regression()
    model = fit(fb.HistGradientBoostingRegressor, X, y, loss="quantile", quantile=[0.4, 0.5, 0.6])
    later = np.random.default_rng(1).normal(size=(2000, 3))
    for predicted in model.predict(later), *model.staged_predict(later):
        assert np.diff(predicted).min() >= 0


@pytest.mark.parametrize(
    "kind",
    [
        fb.GradientBoostingClassifier,
        fb.GradientBoostingRegressor,
        fb.HistGradientBoostingClassifier,
        fb.HistGradientBoostingRegressor,
    ],
)
def test_warm_starts_add_up_to_one_fit(kind):
    X, y = noisy_table()
    model = build(kind, warm_start=True)
    for stages in range(1, 101):
        model.set_params(**{"max_iter" if hasattr(kind, "max_iter") else "n_estimators": stages})
        model = pickle.loads(pickle.dumps(model.fit(X, y)))
    assert_array_equal(scores(model, X), scores(fit(kind, X, y), X))
