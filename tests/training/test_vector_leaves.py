"""One tree a stage for all outputs."""

import pickle

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import fastboost as fb
from fastboost.compat.xgboost import XGBClassifier, XGBRegressor


def regressor(*loss, **options):
    return fb.HistGradientBoostingRegressor(*loss, vector_leaves=True, random_state=0, **options)


def classifier(**options):
    return fb.HistGradientBoostingClassifier(vector_leaves=True, random_state=0, **options)


def table(n=400, seed=0):
    X, y, w = reference.table("positive", n, seed)
    return X, np.column_stack([y, 1 / y, np.exp(X[:, 3] / 2) + y]), w


def definition(X, t, w, loss, parameter, l1=0, l2=0, min_hessian=0):
    """The raw scores after three stages of depth 3, at a rate of 0.3. `t` may have gaps."""
    known, gain = ~np.isnan(t), reference.newton_gain(l1, l2 + 1e-300)
    t, weights = np.nan_to_num(t, nan=1), w[:, None] * known
    quantiles = np.broadcast_to(parameter, t.shape[1])
    F = np.zeros(t.shape)
    for k, q in enumerate(quantiles):
        F[:, k] = reference.starting_score(loss, t[:, [k]], weights[:, k], q)
    if loss == "log_loss":
        F[:] = reference.starting_score(loss, t, w, None)

    def summed_gain(*sides):
        left, right = (side.reshape(len(side), t.shape[1], 2) for side in sides)
        lighter = np.minimum(left[..., 1].mean(axis=1), right[..., 1].mean(axis=1))
        return np.where(lighter >= min_hessian, gain(left, right).sum(axis=1), 0)

    for _ in range(3):
        g, h = reference.derivatives(loss, t, F, quantiles)
        stats = np.stack([weights * g, weights * (1 if h is None else h)], axis=-1)
        leaves = reference.grow(X, stats.reshape(len(X), -1), summed_gain, 3, 20)
        for rows in leaves == np.unique(leaves)[:, None]:
            G, H = stats[rows].sum(axis=0).T
            values = -reference.shrink(G, l1) / (H + l2 + 1e-300)
            if h is None:
                columns = zip((t - F)[rows].T, weights[rows].T, quantiles, strict=True)
                values = np.array([reference.middle_quantile(*column) for column in columns])
            F[rows] += 0.3 * values
    return F.T


SMALL = {"max_iter": 3, "max_depth": 3, "learning_rate": 0.3}


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "loss, parameter, l1, l2",
    [("squared_error", 0, 0, 0), ("poisson", 1, 0.5, 3), ("quantile", 0.7, 0, 0)],
)
def test_several_targets_follow_the_definition(loss, parameter, l1, l2, gaps):
    X, Y, w = table()
    Y[::2, 1] = np.nan if gaps else 1
    model = regressor(loss, quantile=0.7, l1_regularization=l1, l2_regularization=l2, **SMALL)
    expected = definition(X, Y, w, loss, parameter, l1, l2)
    assert_allclose(model.fit(X, Y, w)._raw(X), expected, atol=1e-5)


@pytest.mark.parametrize("min_hessian", [0, 9])
def test_classes_follow_the_definition(min_hessian):
    X, y, w = reference.table(4)
    model = classifier(min_hessian=min_hessian, **SMALL).fit(X, y, w)
    expected = definition(X, np.eye(4)[y], w, "log_loss", 0, min_hessian=min_hessian)
    assert_allclose(model._raw(X), expected, atol=1e-5)


def test_quantiles_follow_the_definition():
    X, y, w = reference.table("real")
    model = regressor("quantile", quantile=[0.2, 0.7], **SMALL).fit(X, y, w)
    expected = definition(X, np.c_[y, y], w, "quantile", [0.2, 0.7])
    assert_allclose(model._raw(X), expected, atol=1e-5)


@pytest.mark.parametrize("n_levels", [5, 60, 700])
@pytest.mark.parametrize("options", [{}, {"monotonic_cst": {"x": 1}}, {"subsample": 0.6}])
def test_copies_of_a_target_give_its_own_tree(n_levels, options):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"c": rng.integers(n_levels, size=3000), "x": rng.normal(size=3000)})
    y = rng.normal(size=n_levels)[X.c] + np.sin(2 * X.x) + rng.normal(size=3000)
    X = X.astype({"c": "category"}).assign(x=X.x.mask(X.index % 9 == 0))
    model = regressor(max_iter=3, **options)
    expected = clone(model).fit(X, y).predict(X)
    assert_allclose(model.fit(X, np.c_[y, y]).predict(X), np.c_[expected, expected], atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"drop_rate": 0.5, "skip_drop": 0},
        {"forest": True, "subsample": 0.6},
        {"parallel_trees": 2, "subsample": 0.6},
    ],
)
def test_other_ensembles_treat_a_vector_tree_as_one(options, tmp_path):
    X, Y, _ = table()
    model, Y = regressor(max_iter=5, **options), Y[:, :1] * [1, -2]
    alone = clone(model).fit(X, Y[:, 0])
    model.set_params(max_iter=3, warm_start=True).fit(X, Y).save(tmp_path / "model")
    model = fb.load(tmp_path / "model").set_params(max_iter=5).fit(X, Y)
    assert_allclose(model.predict(X), alone.predict(X)[:, None] * [1, -2], atol=1e-6)
    expected = alone.refit_leaves(X[:200], -Y[:200, 0], decay=0.3).predict(X)
    refitted = model.refit_leaves(X[:200], -Y[:200], decay=0.3)
    assert_allclose(refitted.predict(X), expected[:, None] * [1, -2], atol=1e-6)


def test_levels_are_ordered_by_the_outputs_that_they_affect():
    rng = np.random.default_rng(0)
    levels, Y = rng.integers(12, size=600), rng.normal(size=(600, 9)) / 100
    Y[:, 7] += levels % 3 == 0
    model = regressor(max_iter=1, max_leaf_nodes=2, learning_rate=1, categorical_features=[0])
    assert_allclose(model.fit(levels[:, None], Y).predict(levels[:, None]), Y, atol=0.05)


def test_a_small_target_keeps_its_digits_beside_a_large_one():
    X, Y, _ = table()
    predictions = regressor(max_iter=5).fit(X, Y[:, :1] * [1, 1e-14]).predict(X)
    assert_allclose(predictions[:, 1] * 1e14, predictions[:, 0], rtol=1e-5)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_a_leaf_without_targets_leaves_that_output_alone(loss):
    x = np.arange(100.0)
    Y = np.c_[100.0 * (x >= 50), np.where(x < 50, x / 50, np.nan)]
    model = regressor(loss, max_iter=1, max_leaf_nodes=2).fit(x[:, None], Y)
    assert model._model.trees.forest.counts.tolist() == [50, 50]
    assert model.predict([[99]])[0, 1] == model._model.trees.baseline[1]


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_an_output_that_goes_against_a_constraint_does_not_hold_back_the_others(loss):
    X, Y, _ = table()
    model = regressor(loss, monotonic_cst=[1, 0, 0, -1], max_iter=40).fit(X, Y)
    for column, sign in (3, -1), (0, 1):
        grid = np.repeat(X[:20], 30, axis=0)
        grid[:, column] = np.tile(np.linspace(-3, 3, 30), 20)
        steps = sign * np.diff(model.predict(grid).reshape(20, 30, 3), axis=1)
        assert steps.min() >= 0
    rises = steps.sum(axis=1).mean(axis=0)
    assert rises[0] > 0.5 > 0.05 > rises[1]


def test_the_model_saves_explains_and_describes_itself(tmp_path):
    X, y, _ = reference.table(4)
    model = classifier(max_iter=5, max_leaf_nodes=6).fit(X, y, eval_set=(X, y))
    raw, p = model.decision_function(X), model.predict_proba(X)
    loss = -np.log(p[np.arange(len(y)), y]).mean()
    assert model.evals_result_["validation_0"]["loss"][-1] == pytest.approx(loss)
    model.save(tmp_path / "model")
    for copy in fb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert copy.vector_leaves
        assert_array_equal(copy.decision_function(X), raw)
    assert_allclose(model.shap_values(X).sum(axis=1) + model.expected_value_, raw, atol=1e-9)
    pairs, shares = model.shap_interaction_values(X[:9]), model.shap_values(X[:9], background=X)
    assert_allclose(pairs.sum(axis=2), model.shap_values(X[:9]), atol=1e-9)
    assert_allclose(shares.sum(axis=1), raw[:9] - raw.mean(axis=0), atol=1e-9)
    means = model.partial_dependence(X, 0, grid={0: [0.5]})[1]
    expected = model.decision_function(np.where([1, 0, 0, 0], 0.5, X)).mean(axis=0)
    assert_allclose(means.ravel(), expected, atol=1e-9)
    assert (model.n_trees_per_iteration_, model.apply(X).shape) == (1, (len(X), 5))
    first, second, *_ = model.staged_decision_function(X)
    tree = model.estimators_[1, 0]
    assert_allclose(0.1 * tree.predict(X), second - first, atol=1e-12)
    assert tree.get_n_leaves() == tree.tree_.n_leaves == str(tree).count(" rows)") == 6


def test_onnx():
    runtime = pytest.importorskip("onnxruntime")
    X, Y, _ = table()
    X = X.astype(np.float32)
    model = regressor(max_iter=5).fit(X, Y)
    session = runtime.InferenceSession(fb.to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"X": X})[0], model.predict(X), atol=1e-5)


def test_warm_starts_views_and_sparse_tables_give_the_same_model():
    X, Y, _ = table()
    expected = regressor(max_iter=6).fit(X, Y).predict(X)
    model = regressor(max_iter=2, warm_start=True).fit(X, Y).set_params(max_iter=6)
    assert_allclose(model.fit(X, Y).predict(X), expected, atol=1e-12)
    view = fb.Dataset(np.vstack([X, X]), np.vstack([-Y, Y]))[np.arange(len(X), 2 * len(X))]
    assert_allclose(regressor(max_iter=6).fit(view).predict(X), expected, atol=1e-12)
    X = np.where(X > 1, X, 0)
    on_sparse = regressor(max_iter=6).fit(sparse.csr_array(X), Y).predict(X)
    assert_array_equal(on_sparse, regressor(max_iter=6).fit(X, Y).predict(X))


def test_an_output_that_has_stopped_early_stays_as_it_is():
    X, Y, _ = table(1500)
    Y[:, 1] = np.random.default_rng(1).normal(size=len(X))
    model = regressor(early_stopping=True, n_iter_no_change=3).fit(X, Y)
    *_, before, last = model.staged_predict(X)
    assert (before == last)[:, 1].all() and (before != last).any()


def test_what_does_not_combine_is_refused():
    X, Y, _ = table()
    with pytest.raises(ValueError, match=r"Vector leaves .* sampling by gradient"):
        regressor(subsample=0.5, sampling="gradient").fit(X, Y)
    model = regressor(max_iter=1, warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match="vector leaves turned on or off"):
        model.set_params(max_iter=2, vector_leaves=False).fit(X, Y)


@pytest.mark.parametrize("kind", [XGBClassifier, XGBRegressor])
@pytest.mark.parametrize(
    "options", [{}, {"min_child_weight": 12, "gamma": 1, "reg_alpha": 0.5, "reg_lambda": 3}]
)
def test_the_trees_are_xgboosts(kind, options):
    xgboost = pytest.importorskip("xgboost")
    X, y, w = table() if kind is XGBRegressor else reference.table(4)
    options = {"multi_strategy": "multi_output_tree", "n_estimators": 3, "max_depth": 3, **options}
    ours, theirs = (
        each(n_jobs=1, **options).fit(X, y, sample_weight=w).predict(X, output_margin=True)
        for each in (kind, getattr(xgboost, kind.__name__))
    )
    assert_allclose(ours, theirs, atol=1e-4)


def test_xgboosts_strategy_changes_nothing_for_survival():
    X, y, _ = reference.table("positive")
    model = XGBRegressor(objective="survival:cox", n_estimators=2)
    expected = model.fit(X, y).predict(X)
    model.set_params(multi_strategy="multi_output_tree")
    assert_array_equal(model.fit(X, y).predict(X), expected)
