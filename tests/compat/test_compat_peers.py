"""The compat estimators against the libraries that they stand in for."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.metrics import mean_absolute_error

from fastboost import compat
from fastboost.compat.lightgbm._names import ALIASES

pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")

# With few distinct values, every library finds the same splits.
rng = np.random.default_rng(0)
X = rng.integers(0, 12, (1500, 4)).astype(float)
SIGNAL = np.sin(X[:, 0] / 2) + X[:, 1] * X[:, 2] / 60 + rng.normal(0, 0.4, len(X)) - 0.5
WEIGHTS = rng.uniform(0.5, 3, len(X))
Y = {
    "real": SIGNAL,
    "positive": np.exp(SIGNAL / 2),
    "share": expit(SIGNAL),
    "binary": (SIGNAL > 0.4).astype(int),
    "classes": np.digitize(SIGNAL, [-0.3, 0.6]),
    "several": np.column_stack([SIGNAL, X[:, 3] - SIGNAL]),
    "labels": np.column_stack([SIGNAL > 0, SIGNAL + X[:, 3] > 6]).astype(int),
}
TRAIN, TEST = slice(1000), slice(1000, None)


@pytest.fixture
def lgb():
    return pytest.importorskip("lightgbm", "4.7")


@pytest.fixture
def xgb():
    return pytest.importorskip("xgboost", "3.4")


def fit_both(library, name, y, params, **arguments):
    if name.startswith("LGBM"):
        params = {"num_leaves": 6, "min_child_samples": 1, "verbose": -1, **params}
    else:
        params, arguments = {"max_depth": 3, **params}, {"verbose": False, **arguments}
    return [
        getattr(module, name)(**{"n_estimators": 6, "n_jobs": 1, **params}).fit(
            X[TRAIN], y[TRAIN], eval_set=[(X[TEST], y[TEST])], **arguments
        )
        for module in (compat, library)
    ]


def assert_same(ours, theirs, tolerance=1e-3, **options):
    method = "predict_proba" if hasattr(ours, "predict_proba") else "predict"
    predictions = [getattr(model, method)(X[TRAIN], **options) for model in (ours, theirs)]
    assert_allclose(*predictions, rtol=tolerance, atol=tolerance)
    assert list(ours.evals_result_) == list(theirs.evals_result_)
    for name, history in theirs.evals_result_.items():
        assert list(ours.evals_result_[name]) == list(history)
        for metric, values in history.items():
            assert_allclose(ours.evals_result_[name][metric], values, 0.01, err_msg=metric)


def kind_of(target):
    return "Classifier" if target in ("binary", "classes", "labels") else "Regressor"


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("target", "params"),
    [
        ("real", {"metric": "l1,rmse,mse,huber,fair,quantile,mape,r2"}),
        ("real", {"reg_alpha": 3, "reg_lambda": 20, "max_depth": 2}),
        ("real", {"min_split_gain": 60, "max_depth": 1, "learning_rate": 0.5}),
        ("real", {"objective": "huber", "alpha": 0.5}),
        ("real", {"objective": "fair", "fair_c": 2}),
        ("real", {"boost_from_average": False, "min_sum_hessian": 150}),
        ("real", {"interaction_constraints": [[0, 1], [2, 3]]}),
        ("positive", {"objective": "poisson", "reg_lambda": 50}),
        ("positive", {"objective": "poisson", "min_split_gain": 14, "max_depth": 1}),
        ("positive", {"objective": "gamma", "metric": ["gamma", "gamma_deviance", "poisson"]}),
        ("positive", {"objective": "tweedie", "tweedie_variance_power": 1.2}),
        ("share", {"objective": "xentropy", "metric": ["xentropy", "kldiv", "xentlambda"]}),
        ("share", {"objective": "cross_entropy_lambda"}),
        ("binary", {"objective": "xentlambda"}),
        ("binary", {"metric": ["auc", "binary_error", "average_precision", "binary", "l2"]}),
        ("binary", {"scale_pos_weight": 3}),
        ("binary", {"is_unbalance": True}),
        ("binary", {"class_weight": "balanced"}),
        ("classes", {"metric": ["multi_error", "multi_logloss"], "reg_lambda": 5}),
        ("classes", {"objective": "ovr", "metric": ["ovr", "auc_mu"]}),
        ("classes", {"metric": "auc_mu", "auc_mu_weights": [0, 1, 4, 2, 0, 1, 3, 1, 0]}),
        ("binary", {"objective": "multiclass", "num_class": 2}),
    ],
)
def test_lightgbm_objectives_and_metrics(lgb, target, params, weighted):
    weights = {"sample_weight": WEIGHTS[TRAIN], "eval_sample_weight": [WEIGHTS[TEST]]}
    name = f"LGBM{kind_of(target)}"
    ours, theirs = fit_both(lgb, name, Y[target], params, **(weights if weighted else {}))
    assert_same(ours, theirs)
    for kind in ("split", "gain"):
        ours.importance_type = theirs.importance_type = kind
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, 0.01)


@pytest.mark.parametrize("objective", ["mae", "quantile", "mape"])
def test_lightgbm_line_searches_are_close(lgb, objective):
    models = fit_both(
        lgb, "LGBMRegressor", 3 * SIGNAL, {"objective": objective, "n_estimators": 30}
    )
    ours, theirs = (model.best_score_["valid_0"] for model in models)
    assert ours == pytest.approx(dict(theirs), 0.03)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("target", "params"),
    [
        ("real", {"eval_metric": ["mae", "rmse", "mphe", "mape"]}),
        ("real", {"reg_alpha": 3, "reg_lambda": 20, "gamma": 8, "min_child_weight": 40}),
        ("real", {"max_depth": 0, "max_leaves": 7, "grow_policy": "lossguide", "base_score": 2}),
        ("real", {"interaction_constraints": "[[0, 1]]"}),
        ("real", {"missing": 3}),
        ("real", {"objective": "reg:pseudohubererror", "huber_slope": 2}),
        ("real", {"objective": "reg:absoluteerror"}),
        ("real", {"objective": "reg:quantileerror", "quantile_alpha": [0.2005, 0.7005]}),
        ("real", {"objective": "reg:expectileerror", "expectile_alpha": 0.8}),
        ("several", {}),
        ("several", {"objective": "reg:absoluteerror"}),
        ("positive", {"objective": "reg:squaredlogerror"}),
        ("positive", {"objective": "count:poisson", "base_score": 1.1}),
        (
            "positive",
            {"objective": "reg:gamma", "eval_metric": ["gamma-nloglik", "gamma-deviance"]},
        ),
        ("positive", {"objective": "reg:tweedie", "tweedie_variance_power": 1.2}),
        ("share", {"objective": "reg:logistic"}),
        ("binary", {"eval_metric": ["auc", "aucpr", "error", "error@0.7", "logloss"]}),
        ("binary", {"scale_pos_weight": 3, "base_score": 0.3}),
        ("classes", {"eval_metric": ["merror", "mlogloss", "auc"], "gamma": 1}),
        ("labels", {}),
    ],
)
def test_xgboost_objectives_and_metrics(xgb, target, params, weighted):
    weights = {"sample_weight": WEIGHTS[TRAIN], "sample_weight_eval_set": [WEIGHTS[TEST]]}
    name = f"XGB{kind_of(target)}"
    ours, theirs = fit_both(xgb, name, Y[target], params, **(weights if weighted else {}))
    assert_same(ours, theirs)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3)
    for kind in ("gain", "weight", "cover", "total_gain", "total_cover"):
        ours.importance_type = theirs.importance_type = kind
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-3)


def test_xgboost_cox(xgb):
    times = np.ceil(20 * np.exp(WEIGHTS[::-1] - SIGNAL / 3))  # with many ties
    y, params = np.where(WEIGHTS > 1.2, times, -times), {"objective": "survival:cox"}
    assert_same(*fit_both(xgb, "XGBRegressor", y, params), tolerance=0.02)


@pytest.mark.parametrize("noise", ["normal", "logistic", "extreme"])
def test_xgboost_accelerated_failure_time(xgb, noise):
    times, kind = np.exp(SIGNAL / 2 - 1), np.arange(len(X)) % 4
    lower = times * np.array([1, 0.7, 0, 0.7])[kind]
    upper = times * np.array([1, 1.5, 1.5, np.inf])[kind]
    params = {"objective": "survival:aft", "max_depth": 3, "aft_loss_distribution": noise}
    params["aft_loss_distribution_scale"] = 1.2
    params["eval_metric"] = ["aft-nloglik", "interval-regression-accuracy"]
    rows, history = (
        xgb.DMatrix(X, weight=WEIGHTS, label_lower_bound=lower, label_upper_bound=upper),
        {},
    )
    theirs = xgb.train(params, rows, 6, evals=[(rows, "a")], evals_result=history, verbose_eval=0)
    y, weights = np.rec.fromarrays([lower, upper], names="lower,upper"), [WEIGHTS]
    ours = compat.XGBRegressor(n_estimators=6, **params)
    ours.fit(X, y, sample_weight=WEIGHTS, eval_set=[(X, y)], sample_weight_eval_set=weights)
    assert_allclose(ours.predict(X), theirs.predict(rows), 1e-3)
    for name, values in history["a"].items():
        assert_allclose(ours.evals_result_["validation_0"][name], values, 1e-3)


def squared(y, raw):
    return raw - y, np.ones_like(raw)


def cross_entropy(y, raw):
    p = softmax(raw, axis=1)
    return p - np.eye(3)[y.astype(int)], p * (1 - p)


def test_lightgbm_custom_functions(lgb):
    def objective(y, raw, weights):
        return (raw - y) * weights, weights

    def metric(y, predictions, weights):
        return [("a", np.abs(y - predictions) @ weights, False), ("b", predictions.max(), True)]

    arguments = {"sample_weight": WEIGHTS[TRAIN], "eval_sample_weight": [WEIGHTS[TEST]]}
    params = {"objective": objective}
    assert_same(*fit_both(lgb, "LGBMRegressor", SIGNAL, params, eval_metric=metric, **arguments))
    params = {"objective": cross_entropy, "metric": "multi_error"}
    assert_same(*fit_both(lgb, "LGBMClassifier", Y["classes"], params), raw_score=True)


def test_xgboost_custom_functions(xgb):
    params = {"objective": squared, "eval_metric": mean_absolute_error}
    assert_same(*fit_both(xgb, "XGBRegressor", SIGNAL, params))
    assert_same(*fit_both(xgb, "XGBClassifier", Y["classes"], {"objective": cross_entropy}))
    assert_same(*fit_both(xgb, "XGBClassifier", Y["binary"], {"eval_metric": mean_absolute_error}))


def test_lightgbm_offsets_and_prediction_options(lgb):
    offsets = {"init_score": WEIGHTS[TRAIN], "eval_init_score": [WEIGHTS[TEST]]}
    assert_same(*fit_both(lgb, "LGBMRegressor", SIGNAL, {}, **offsets))
    ours, theirs = fit_both(lgb, "LGBMClassifier", Y["binary"], {})
    assert_same(ours, theirs, num_iteration=3)
    assert_same(ours, theirs, raw_score=True, start_iteration=2, num_iteration=3)
    assert_same(ours, theirs, pred_leaf=True, start_iteration=1)


@pytest.mark.parametrize("target", ["real", "binary"])
def test_lightgbm_contributions(lgb, target):
    models = fit_both(lgb, f"LGBM{kind_of(target)}", Y[target], {})
    assert_same(*models, pred_contrib=True, num_iteration=4)


def test_xgboost_margins_and_prediction_options(xgb):
    margins = {"base_margin": WEIGHTS[TRAIN], "base_margin_eval_set": [WEIGHTS[TEST]]}
    models = fit_both(xgb, "XGBRegressor", SIGNAL, {}, **margins)
    assert_same(*models)
    assert_same(*models, base_margin=WEIGHTS[TRAIN], iteration_range=(2, 5))
    params = {"eval_metric": ["ams@0", "ams@0.5"]}  # which needs scores without ties
    margins = {"base_margin": WEIGHTS[TRAIN] / 99, "base_margin_eval_set": [WEIGHTS[TEST] / 99]}
    assert_same(*fit_both(xgb, "XGBClassifier", Y["binary"], params, **margins))


def test_lightgbm_s_own_callbacks(lgb):
    histories = []

    def fit(module):
        histories.append({})
        callbacks = [
            lgb.early_stopping(3, verbose=False, min_delta=0.003),
            lgb.reset_parameter(learning_rate=lambda i: 0.5 * 0.97**i),
            lgb.record_evaluation(histories[-1]),
            lgb.log_evaluation(5),
        ]
        train = X[TRAIN], SIGNAL[TRAIN]
        model = module.LGBMRegressor(num_leaves=6, min_child_samples=1, verbose=-1, n_jobs=1)
        sets = [(X[TEST], SIGNAL[TEST]), train]
        return model.fit(*train, eval_set=sets, eval_metric="l1", callbacks=callbacks)

    ours, theirs = fit(compat), fit(lgb)
    assert_same(ours, theirs)
    assert ours.best_iteration_ == theirs.best_iteration_ == ours.n_estimators_ < 50
    assert ours.best_score_["valid_0"] == pytest.approx(dict(theirs.best_score_["valid_0"]), 0.01)
    assert histories[0] == ours.evals_result_


@pytest.mark.parametrize("save_best", [False, True])
def test_xgboost_s_own_callbacks(xgb, save_best):
    callbacks = [
        xgb.callback.LearningRateScheduler(lambda i: 0.6 * 0.97**i),
        xgb.callback.EarlyStopping(rounds=3, min_delta=0.003, save_best=save_best),
    ]
    ours, theirs = fit_both(
        xgb, "XGBRegressor", SIGNAL, {"n_estimators": 60, "callbacks": callbacks}
    )
    assert_same(ours, theirs)
    assert ours.best_iteration == theirs.best_iteration < 50
    assert ours.get_booster().num_boosted_rounds() == theirs.get_booster().num_boosted_rounds()


def test_boosters(lgb, xgb):
    ours, theirs = (model.booster_ for model in fit_both(lgb, "LGBMClassifier", Y["binary"], {}))
    assert_allclose(ours.predict(X, num_iteration=3), theirs.predict(X, num_iteration=3), 1e-3)
    assert_allclose(ours.feature_importance("gain"), theirs.feature_importance("gain"), 0.01)
    for name in "feature_name", "num_feature", "num_trees", "current_iteration":
        assert getattr(ours, name)() == getattr(theirs, name)()
    ours, theirs = (
        model.get_booster() for model in fit_both(xgb, "XGBClassifier", Y["binary"], {})
    )
    assert ours.get_fscore() == theirs.get_fscore()
    assert (ours.feature_names, ours.num_features()) == (
        theirs.feature_names,
        theirs.num_features(),
    )
    gains = theirs.get_score(importance_type="gain")
    assert ours.get_score(importance_type="gain") == pytest.approx(gains, rel=0.01)


def test_continued_training(lgb, xgb):
    for library, name, argument in [(lgb, "LGBM", "init_model"), (xgb, "XGB", "xgb_model")]:
        firsts = fit_both(library, f"{name}Classifier", Y["classes"], {})
        seconds = [
            type(first)(**first.get_params()).fit(X[TEST], Y["classes"][TEST], **{argument: first})
            for first in firsts
        ]
        assert_allclose(*(model.predict_proba(X[TEST]) for model in seconds), atol=2e-3)


@pytest.mark.parametrize(("name", "library"), [("LGBMRanker", "lgb"), ("XGBRanker", "xgb")])
def test_rankers(name, library, request):
    groups = {"group": [20] * 50, "eval_group": [[20] * 25]}
    ours, theirs = fit_both(request.getfixturevalue(library), name, Y["classes"], {}, **groups)
    assert_allclose(ours.predict(X[TRAIN]), theirs.predict(X[TRAIN]), atol=0.01)
    (our_history,), (their_history,) = ours.evals_result_.values(), theirs.evals_result_.values()
    assert list(our_history) == list(their_history)
    assert [*our_history.values()][-1][-1] == pytest.approx([*their_history.values()][-1][-1], 0.02)


@pytest.mark.parametrize("objective", ["rank:map", "rank:ndcg"])
def test_xgboost_ranking_objectives_and_metrics(xgb, objective):
    names = ["pre", "pre@3", "ndcg", "ndcg@5-", "map-", "map@4", "aucpr", "auc"]
    y = Y["binary"] * (np.arange(len(X)) // 100 % 4 > 0)  # some queries have nothing relevant
    groups = {"group": [50] * 20, "eval_group": [[50] * 10]}
    params = {"objective": objective, "n_estimators": 1}
    ours, theirs = fit_both(xgb, "XGBRanker", y, params, **groups)
    assert_allclose(ours.predict(X[TRAIN]), theirs.predict(X[TRAIN]), atol=1e-4)
    assert list(ours.evals_result_["validation_0"]) == list(theirs.evals_result_["validation_0"])
    # Margins break the ties between scores, whose order XGBoost takes from the table.
    margins = {"base_margin": WEIGHTS[TRAIN], "base_margin_eval_set": [WEIGHTS[TEST]]}
    params |= {"n_estimators": 4, "eval_metric": names}
    ours, theirs = fit_both(xgb, "XGBRanker", y, params, **groups, **margins)
    for name, values in theirs.evals_result_["validation_0"].items():
        tolerance = 0.03 if name == "auc" else 1e-5  # and likewise that of equal grades
        assert_allclose(ours.evals_result_["validation_0"][name], values, tolerance, err_msg=name)


@pytest.mark.parametrize("name", [name for name in compat.__all__ if name[0].isupper()])
def test_parameters_and_signatures(lgb, xgb, name):
    ours, theirs = getattr(compat, name), getattr(lgb if name[0] == "L" else xgb, name)
    np.testing.assert_equal(ours().get_params(), theirs().get_params())
    for method in {"fit", "predict", "predict_proba", "apply"} & set(dir(theirs)):
        described = [
            [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]
            for function in (getattr(ours, method), getattr(theirs, method))
        ]
        assert described[0] == described[1]


def test_lightgbm_aliases(lgb):
    for main in set(ALIASES.values()):
        ours = {main, *(alias for alias, name in ALIASES.items() if name == main)}
        assert ours == lgb.basic._ConfigAliases.get(main)
