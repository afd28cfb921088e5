"""The compat estimators, without the libraries that they stand in for."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastboost
from fastboost.compat import (
    LGBMClassifier,
    LGBMRanker,
    LGBMRegressor,
    XGBClassifier,
    XGBRanker,
    XGBRegressor,
)
from fastboost.compat import lightgbm as lgb
from fastboost.compat import xgboost as xgb

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 6))
y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, 0.5, len(X))
grades = np.digitize(y, [-0.5, 0.8])
words = np.array(["low", "middle", "high"])[grades]
frame = pd.DataFrame(X, columns=list("abcdef"))
TRAIN, VALID = (X[:400], y[:400]), (X[400:], y[400:])


def expected_failures(estimator):
    names = "dense", "sparse"
    reason = "Bins follow the number of rows, and not their weight."
    return {f"check_sample_weight_equivalence_on_{name}_data": reason for name in names}


@parametrize_with_checks(
    [
        LGBMClassifier(n_estimators=10, min_child_samples=2),
        LGBMRegressor(n_estimators=20, min_child_samples=2),
        XGBClassifier(n_estimators=10),
        XGBRegressor(n_estimators=10),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_names_map_onto_our_parameters(capsys):
    ours = fastboost.HistGradientBoostingRegressor(max_iter=9, max_leaf_nodes=5, min_samples_leaf=7)
    aliased = LGBMRegressor(num_boost_round=9, num_leaves=5, min_data=7, min_data_in_bin=1).fit(
        X, y
    )
    assert_array_equal(aliased.predict(X), ours.fit(X, y).predict(X))
    ours.set_params(learning_rate=0.2, l2_regularization=1, min_samples_leaf=1, min_hessian=1)
    aliased = XGBRegressor(n_estimators=9, eta=0.2, max_leaves=5, grow_policy="lossguide")
    assert_array_equal(aliased.fit(X, y).predict(X), ours.fit(X, y).predict(X))
    LGBMRegressor(n_estimators=1, eta=0.5).fit(X, y)
    assert "eta=0.5 will be ignored" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        (LGBMRegressor, {"boosting_type": "rf"}),
        (LGBMRegressor, {"device": "gpu"}),
        (LGBMRegressor, {"linear_tree": True}),
        (LGBMRegressor, {"cat_smooth": -3}),
        (LGBMRegressor, {"num_leaves": 1}),
        (LGBMRegressor, {"colsample_bytree": 1.5}),
        (LGBMRegressor, {"objective": "lambdarank"}),
        (LGBMRegressor, {"interaction_constraints": [[0, 9]]}),
        (XGBRegressor, {"booster": "gblinear"}),
        (XGBRegressor, {"device": "tpu"}),
        (XGBRegressor, {"tree_method": "gpu_hist"}),
        (XGBRegressor, {"num_parallel_tree": 0}),
        (XGBRegressor, {"multi_strategy": "some_outputs"}),
        (XGBRegressor, {"rate_drop": 1.1}),
        (XGBRegressor, {"objective": "rank:best"}),
        (XGBRegressor, {"eval_metric": "post@3"}),
        (XGBRegressor, {"feature_weights": [1, 2]}),
        (XGBRegressor, {"learning_rate": np.nan}),
    ],
)
def test_what_is_lacking_is_refused_by_name(kind, params):
    model = kind(**params)
    with pytest.raises(ValueError, match=next(iter(params))):
        model.fit(X, y)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        (LGBMRegressor, {"subsample": 0.5, "subsample_freq": 2}),
        (LGBMRegressor, {"boosting_type": "goss"}),
        (LGBMRegressor, {"colsample_bytree": 0.5}),
        (LGBMRegressor, {"feature_fraction_bynode": 0.5}),
        (LGBMRegressor, {"max_bin": 8}),
        (LGBMRegressor, {"max_delta_step": 0.5}),
        (XGBRegressor, {"subsample": 0.5}),
        (XGBRegressor, {"subsample": 0.5, "sampling_method": "gradient_based"}),
        (XGBRegressor, {"colsample_bylevel": 0.5}),
        (XGBRegressor, {"colsample_bynode": 0.5}),
        (XGBRegressor, {"max_leaves": 9}),
    ],
)
def test_a_parameter_changes_the_model_repeatably(kind, params):
    model = kind(n_estimators=30, **params).fit(*TRAIN)
    assert not np.allclose(model.predict(X), kind(n_estimators=30).fit(*TRAIN).predict(X))
    assert_array_equal(model.predict(X), clone(model).fit(*TRAIN).predict(X))
    assert model.score(*VALID) > 0.35


def test_bins_come_from_subsample_for_bin_rows():
    models = [LGBMRegressor(n_estimators=5, max_bin=8, subsample_for_bin=n) for n in (99, 600, 999)]
    few, every, more = (model.fit(X, y).predict(X).tolist() for model in models)
    assert few != every == more


def test_lightgbm_subsample_needs_a_frequency():
    models = [LGBMRegressor(n_estimators=5, subsample=s, verbose=-1).fit(X, y) for s in (0.5, 1)]
    assert_array_equal(*(model.predict(X) for model in models))


def test_a_bag_lasts_for_its_period():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    model = LGBMRegressor(n_estimators=5, subsample=0.5, subsample_freq=2).fit(X, X[:, 0])
    forest = model.estimator_._model.trees.forest
    a, b, c, d, e = np.bincount(forest.leaf_trees, forest.counts)
    assert a == b != c == d != e


@pytest.mark.parametrize("name", ["colsample_bytree", "colsample_bylevel", "colsample_bynode"])
def test_feature_weights_steer_column_sampling(name):
    model = XGBRegressor(n_estimators=10, feature_weights=[1, 0, 0, 2, 0, 0], **{name: 0.34})
    assert np.flatnonzero(model.fit(X, y).feature_importances_).tolist() == [0, 3]


def test_a_level_shares_its_columns():
    model = XGBRegressor(n_estimators=8, max_depth=2, colsample_bylevel=0.1).fit(X, y)
    forest = model.estimator_._model.trees.forest
    levels = [set(forest[t : t + 1].splits["feature"][1:]) for t in range(8)]
    assert {len(columns) for columns in levels} == {1} and len(set.union(*levels)) > 1


@pytest.mark.parametrize("kind", [LGBMRegressor, XGBRegressor])
@pytest.mark.parametrize(
    ("params", "smaller_side"),
    [({}, 4), ({"max_cat_to_onehot": 9}, 1), ({"max_cat_threshold": 2}, 2)],
)
def test_limits_on_categorical_splits(kind, params, smaller_side):
    levels = np.arange(800) % 8
    table = pd.DataFrame({"level": pd.Categorical(levels)})
    predictions = kind(n_estimators=1, max_depth=1, **params).fit(table, levels % 2).predict(table)
    assert np.unique(predictions[:8], return_counts=True)[1].min() == smaller_side


@pytest.mark.parametrize(
    ("params", "alone"),
    [
        ({}, False),
        ({"min_data_per_group": 30, "cat_l2": 0}, True),
        ({"min_data_per_group": 31, "cat_l2": 0}, False),
        ({"min_data_per_group": 30, "cat_l2": 1000}, False),
        ({"min_data_per_group": 30, "cat_l2": 0, "cat_smooth": 31}, False),
    ],
)
def test_lightgbms_controls_keep_a_small_level_from_standing_alone(params, alone):
    levels = np.repeat(np.arange(6), [30, 30, 200, 200, 200, 200])
    table, y = pd.DataFrame({"level": pd.Categorical(levels)}), np.array([6, 1, 1, 1, 0, 0])[levels]
    predictions = LGBMRegressor(n_estimators=1, max_depth=1, **params).fit(table, y).predict(table)
    assert (np.count_nonzero(predictions == predictions[0]) == 30) == alone


def test_ways_to_declare_categories():
    codes = np.column_stack([X[:, 0], grades])
    models = [
        LGBMRegressor(n_estimators=1).fit(codes, y, categorical_feature=[1]).estimator_,
        LGBMRegressor(n_estimators=1, cat_feature="1").fit(codes, y).estimator_,
        LGBMRegressor(n_estimators=1)
        .fit(codes, y, feature_name=["x", "grade"], categorical_feature=["grade"])
        .estimator_,
        XGBRegressor(n_estimators=1, feature_types=["q", "c"]).fit(codes, y).estimator_,
    ]
    assert [model.is_categorical_.tolist() for model in models] == [[False, True]] * 4
    with pytest.raises(ValueError, match="enable_categorical"):
        XGBRegressor(enable_categorical=False).fit(frame.assign(a=pd.Categorical(words)), y)


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame, pl.DataFrame, sparse.csr_array])
def test_a_marker_for_missing_values(wrap):
    marked, plain = np.where(X > 1, -9.0, X), np.where(X > 1, np.nan, X)
    given = wrap(marked)
    predictions = XGBRegressor(n_estimators=5, missing=-9).fit(given, y).predict(given)
    assert_array_equal(predictions, XGBRegressor(n_estimators=5).fit(plain, y).predict(plain))
    assert not np.isnan(np.asarray(given.data if sparse.issparse(given) else given)).any()


@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(monotone_constraints="-1,0,0,0,0,0"),
        XGBRegressor(monotone_constraints="(-1,)"),
        XGBRegressor(monotone_constraints={"a": -1}),
    ],
)
def test_monotone_constraints(model):
    model.set_params(n_estimators=10).fit(frame, y)
    assert (model.predict(frame.assign(a=1.0)) <= model.predict(frame.assign(a=-1.0))).all()


def test_lightgbm_early_stopping(capsys):
    callbacks = [lgb.early_stopping(4), lgb.log_evaluation(10)]
    model = LGBMRegressor(learning_rate=0.4, min_child_samples=2)
    model.fit(*TRAIN, eval_set=[TRAIN, VALID], callbacks=callbacks)
    losses, best = model.evals_result_["valid_1"]["l2"], model.best_iteration_
    assert list(model.evals_result_) == ["training", "valid_1"]
    assert best == np.argmin(losses) + 1 == len(losses) - 4 == model.n_estimators_
    assert model.best_score_["valid_1"]["l2"] == min(losses)
    assert metrics.mean_squared_error(VALID[1], model.predict(VALID[0])) == pytest.approx(
        min(losses)
    )
    assert f"best iteration is:\n[{best}]\ttraining's l2" in capsys.readouterr().out
    model.set_params(early_stopping_rounds=4, verbose=-1).fit(
        *TRAIN, eval_X=VALID[0], eval_y=VALID[1]
    )
    assert model.best_iteration_ == best and not capsys.readouterr().out
    with pytest.raises(ValueError, match="at least one dataset"):
        model.fit(*TRAIN)


def test_xgboost_early_stopping(capsys):
    model = XGBRegressor(early_stopping_rounds=3).fit(*TRAIN, eval_set=[TRAIN, VALID], verbose=50)
    losses, best = model.evals_result()["validation_1"]["rmse"], model.best_iteration
    assert best == np.argmin(losses) == len(losses) - 4 and model.best_score == min(losses)
    for rounds, loss in [(None, min(losses)), ((0, len(losses)), losses[-1])]:
        predictions = model.predict(VALID[0], iteration_range=rounds)
        assert metrics.root_mean_squared_error(VALID[1], predictions) == pytest.approx(loss)
    assert model.apply(X).shape == (len(X), best + 1)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["[0]", f"[{best + 3}]"]
    model.set_params(early_stopping_rounds=None, n_estimators=2).fit(*TRAIN)
    assert not hasattr(model, "best_iteration") and not hasattr(model, "evals_result_")


def test_learning_rate_schedules():
    callbacks = [lgb.reset_parameter(learning_rate=[0.3, 0, 0])]
    scheduled = LGBMRegressor(n_estimators=3).fit(X, y, callbacks=callbacks)
    single = LGBMRegressor(n_estimators=1, learning_rate=0.3).fit(X, y)
    assert_allclose(scheduled.predict(X), single.predict(X))
    scheduled = XGBRegressor(
        n_estimators=3, callbacks=[xgb.callback.LearningRateScheduler([0] * 3)]
    )
    assert_allclose(
        scheduled.fit(X, y).predict(X), XGBRegressor(n_estimators=1).fit(X, y).predict(X)
    )
    single.fit(X, y, callbacks=[lgb.reset_parameter(num_leaves=[3])])
    assert len(set(single.predict(X))) == 3


def test_class_labels_and_metrics():
    model = LGBMClassifier(n_estimators=5, class_weight={"low": 2})
    sets = {"eval_set": [(X[400:], words[400:])], "eval_class_weight": [{"high": 3}]}
    model.fit(X[:400], words[:400], eval_names=["held"], eval_metric="error", **sets)
    weights = np.where(words[400:] == "high", 3, 1)
    accuracy = metrics.accuracy_score(words[400:], model.predict(X[400:]), sample_weight=weights)
    loss = metrics.log_loss(words[400:], model.predict_proba(X[400:]), sample_weight=weights)
    expected = {"multi_error": 1 - accuracy, "multi_logloss": loss}
    assert model.best_score_["held"] == pytest.approx(expected)
    assert_array_equal(model.estimator_.predict(X), model.predict(X))


def test_contributions_add_up():
    model = LGBMClassifier(n_estimators=4).fit(X, words)
    parts = model.predict(X, pred_contrib=True).reshape(len(X), 3, 7)
    assert_allclose(parts.sum(axis=2), model.decision_function(X), atol=1e-9)
    matrices = model.predict(sparse.csr_array(X), pred_contrib=True)
    assert_allclose(matrices[1].toarray(), parts[:, 1])


@pytest.mark.parametrize(
    ("kind", "name"), [(LGBMClassifier, "init_model"), (XGBClassifier, "xgb_model")]
)
def test_continuing_leaves_the_first_model_alone(kind, name):
    first = kind(n_estimators=3).fit(X, words)
    before = first.predict_proba(X)
    second, whole = kind(n_estimators=2).fit(X, words, **{name: first}), kind(n_estimators=5)
    assert_allclose(second.predict_proba(X), whole.fit(X, words).predict_proba(X))
    assert_allclose(second.feature_importances_, whole.feature_importances_)
    assert_array_equal(first.predict_proba(X), before)
    with pytest.raises(ValueError, match="other classes"):
        kind().fit(X, grades, **{name: first})


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (LGBMClassifier(objective="ovr"), words),
        (LGBMClassifier(objective="multiclass", num_class=2), y > 0),
        (LGBMRegressor(objective="huber"), y),
        (XGBClassifier(objective="binary:hinge"), y > 0),
        (XGBClassifier(objective="binary:logitraw"), y > 0),
        (XGBClassifier(), X[:, :2] > 0),
        (XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.5), y),
    ],
)
def test_rarer_objectives_learn_and_pickle(model, targets):
    assert model.set_params(n_estimators=30).fit(X, targets).score(X, targets) > 0.6
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("model", "targets"),
    [(XGBClassifier(), words), (XGBRegressor(objective="count:poisson"), grades)],
)
def test_xgboost_model_files(model, targets, tmp_path):
    model.set_params(early_stopping_rounds=2)
    model.fit(frame[:400], targets[:400], eval_set=[(frame[400:], targets[400:])], verbose=False)
    model.save_model(tmp_path / "model")
    loaded = type(model)()
    loaded.load_model(tmp_path / "model")
    assert_array_equal(loaded.predict(frame), model.predict(frame))
    with pytest.raises(ValueError, match="feature_names mismatch"):
        loaded.predict(frame[list("bacdef")])
    with pytest.raises(TypeError, match="cannot load"):
        XGBRanker().load_model(tmp_path / "model")


def test_extra_keywords_and_subclasses_in_a_search():
    class Shallow(XGBRegressor):
        def __init__(self, eta=0.1):
            self.eta = eta
            super().__init__(max_depth=2, n_estimators=5, eta=eta)

    assert clone(Shallow(0.2)).fit(X, y).estimator_.learning_rate == 0.2
    search = GridSearchCV(LGBMRegressor(n_estimators=10), {"max_bin": [2, 64]}, cv=2).fit(X, y)
    assert search.best_estimator_.estimator_.max_bins == 64


@pytest.mark.parametrize("objective", ["lambdarank", "rank_xendcg", "regression"])
def test_lightgbm_ranker(objective):
    model = LGBMRanker(n_estimators=20, objective=objective, label_gain=[0, 1, 2])
    sets = {"eval_set": [(X[400:], grades[400:])], "eval_group": [[20] * 10], "eval_at": [5]}
    model.fit(X[:400], grades[:400], group=[20] * 20, eval_metric="ndcg", **sets)
    by_query = grades[400:].reshape(-1, 20), model.predict(X[400:]).reshape(-1, 20)
    assert (
        0.75
        < model.best_score_["valid_0"]["ndcg@5"]
        == pytest.approx(metrics.ndcg_score(*by_query, k=5))
    )
    with pytest.raises(ValueError, match="sum of group"):
        model.fit(X, grades, group=[20])


def test_xgboost_ranker():
    qid, weights = np.arange(len(X)) // 20, np.arange(30) % 3
    model = XGBRanker(n_estimators=5, ndcg_exp_gain=False, eval_metric="ndcg@5")
    by_sizes = model.fit(X, grades, group=[20] * 30, sample_weight=weights).predict(X)
    table = frame.assign(qid=qid)
    assert_array_equal(model.fit(table, grades, sample_weight=weights).predict(table), by_sizes)
    expected = metrics.ndcg_score(grades.reshape(-1, 20), by_sizes.reshape(-1, 20), k=5)
    assert model.score(table, grades) == pytest.approx(expected)
    with pytest.raises(ValueError, match="sorted"):
        model.fit(X, grades, qid=qid[::-1])
    with pytest.raises(ValueError, match="one weight for each query"):
        model.fit(X, grades, qid=qid, sample_weight=np.ones(len(X)))


def test_estimator_has_the_rounds_that_predict_uses():
    noise = np.random.default_rng(0).random(len(X)) < 0.5
    model = XGBClassifier(early_stopping_rounds=8)
    model.fit(X[:400], noise[:400], eval_set=[(X[400:], noise[400:])], verbose=False)
    assert model.get_booster().num_boosted_rounds() == model.estimator_.n_iter_ + 8
    assert_allclose(model.estimator_.predict_proba(X), model.predict_proba(X))
    with pytest.raises(TypeError, match="estimator_"):
        fastboost.to_onnx(model)


def test_columns_in_another_order_are_refused():
    frame = pd.DataFrame(X).add_prefix("x")
    model = LGBMRegressor(n_estimators=2).fit(frame, y)
    assert_array_equal(model.predict(frame.add_prefix("other ")), model.predict(frame))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (LGBMClassifier(objective="multiclassova", scale_pos_weight=2), grades),
        (XGBRegressor(scale_pos_weight=2), X[:, :2]),
    ],
)
def test_a_class_weight_that_would_not_be_applied_is_refused(model, target):
    with pytest.raises(ValueError, match="scale_pos_weight"):
        model.fit(X, target)


def test_a_missing_marker_in_sparse_float32():
    marked = np.where(X > 1, -999.9, X).astype(np.float32)
    model = XGBRegressor(n_estimators=3, missing=-999.9).fit(marked, y)
    assert_array_equal(model.predict(sparse.csc_array(marked)), model.predict(marked))


def test_the_base_model_fits():
    models = lgb.LGBMModel(objective="regression"), LGBMRegressor()
    assert_array_equal(*(model.fit(X, y).predict(X) for model in models))
