"""Run tools that are built on LightGBM and XGBoost, with fastboost in their place.

    pip install shap optuna-integration flaml mlforecast skforecast mlflow
    python -m fastboost.compat -m pytest .ci/check_tools.py

They are slow to install and to import, so they are not among the tests.
"""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

assert lgb.__name__.startswith("fastboost"), "Run this through `python -m fastboost.compat`."

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(2000, 4)), columns=list("abcd"))
y = (X.a * X.b + X.c + rng.normal(size=2000) / 4).to_numpy()
X.loc[::9, "d"] = np.nan
WITH_LEVELS = X.assign(shop=pd.Categorical(rng.choice(list("pqrstuvwxyz"), 2000)))
REGRESSORS = [lgb.LGBMRegressor, xgb.XGBRegressor]
CLASSIFIERS = [lgb.LGBMClassifier, xgb.XGBClassifier]


# shap takes the float below each threshold, and a split of gaps from values has the lowest.
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in nextafter")


def margins(model, X):
    is_lightgbm = isinstance(model, lgb.LGBMModel)
    return model.predict(X, **{"raw_score" if is_lightgbm else "output_margin": True})


@pytest.mark.parametrize(
    "kind, target",
    [(kind, y) for kind in REGRESSORS]
    + [(kind, np.digitize(y, cuts)) for kind in CLASSIFIERS for cuts in ([0], [-1, 1])],
)
def test_shap(kind, target):
    import shap

    model, rows = kind(n_estimators=10).fit(X, target), X[:20]
    expected = margins(model, rows)
    for explainer in shap.TreeExplainer(model), shap.TreeExplainer(model, X[:50]):
        found = explainer(rows)
        np.testing.assert_allclose(found.values.sum(1) + found.base_values, expected, atol=1e-4)
    explainer = shap.TreeExplainer(model)
    interactions = explainer.shap_interaction_values(rows)
    np.testing.assert_allclose(interactions.sum(2), explainer.shap_values(rows), atol=1e-4)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_shap_with_levels(kind):
    import shap

    model = kind(n_estimators=10).fit(WITH_LEVELS, y + WITH_LEVELS.shop.cat.codes % 3)
    found = shap.Explainer(model)(WITH_LEVELS[:20])
    total = found.values.sum(1) + found.base_values
    np.testing.assert_allclose(total, model.predict(WITH_LEVELS[:20]), atol=1e-4)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
@pytest.mark.parametrize("how", ["train", "cv", "fit"])
def test_optuna_prunes(library, how):
    import optuna
    from optuna_integration import LightGBMPruningCallback, XGBoostPruningCallback

    def with_lightgbm(trial, params):
        params, data = params | {"metric": "rmse", "verbose": -1}, lgb.Dataset(X, y)
        pruning = [LightGBMPruningCallback(trial, "rmse")]
        if how == "train":
            lgb.train(params, data, 20, valid_sets=[data.create_valid(X, y)], callbacks=pruning)
        elif how == "cv":
            lgb.cv(params, data, 20, stratified=False, callbacks=pruning)
        else:
            lgb.LGBMRegressor(**params).fit(X, y, eval_set=[(X[:99], y[:99])], callbacks=pruning)

    def with_xgboost(trial, params):
        data, name = xgb.DMatrix(X, y), "validation_0" if how == "fit" else "test"
        pruning = [XGBoostPruningCallback(trial, f"{name}-rmse")]
        if how == "train":
            xgb.train(params, data, 20, evals=[(data, name)], callbacks=pruning)
        elif how == "cv":
            xgb.cv(params, data, 20, callbacks=pruning)
        else:
            xgb.XGBRegressor(**params, callbacks=pruning).fit(X, y, eval_set=[(X, y)])

    def objective(trial):
        fit = with_lightgbm if library == "lightgbm" else with_xgboost
        fit(trial, {"learning_rate": [0.3, 0.001][trial.number]})
        return 0.0

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(n_startup_trials=1))
    study.optimize(objective, n_trials=2)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "PRUNED"]


@pytest.mark.parametrize("learner", ["lgbm", "xgboost", "xgb_limitdepth"])
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_flaml(learner, task):
    from flaml import AutoML

    target, search = y if task == "regression" else y > 0, AutoML()
    search.fit(
        WITH_LEVELS, target, task=task, estimator_list=[learner], max_iter=12, time_budget=300
    )
    assert isinstance(search.model.estimator, lgb.LGBMModel | xgb.XGBModel)
    assert search.score(WITH_LEVELS, target) > 0.3


def weekly(n_days):
    return 10 + 5 * (np.arange(n_days) % 7 == 2) + rng.normal(size=n_days) / 10


@pytest.mark.parametrize("kind", REGRESSORS)
def test_mlforecast(kind):
    from mlforecast import MLForecast

    days = pd.date_range("2020-01-01", periods=700)
    table = pd.DataFrame({"unique_id": "shop", "ds": days, "y": weekly(700)})
    forecaster = MLForecast([kind()], "D", lags=[1, 7], date_features=["dayofweek"]).fit(table)
    np.testing.assert_allclose(forecaster.predict(7)[kind.__name__], weekly(7), atol=0.7)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_skforecast(kind):
    from skforecast.recursive import ForecasterRecursive

    days = pd.date_range("2020-01-01", periods=707)
    outside = pd.DataFrame({"day": pd.Categorical(days.dayofweek)}, days)
    forecaster = ForecasterRecursive(kind(), lags=7)
    forecaster.fit(pd.Series(weekly(700), days[:700]), exog=outside[:700])
    np.testing.assert_allclose(forecaster.predict(7, exog=outside[700:]), weekly(7), atol=0.7)
    assert len(forecaster.get_feature_importances()) == 8


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
@pytest.mark.parametrize("native", [True, False])
def test_mlflow(library, native, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow

    mlflow.set_tracking_uri(f"sqlite:///{tmp_path.parent}/mlflow.db")
    flavour = getattr(mlflow, library)
    flavour.autolog(log_models=False, log_datasets=False)
    with mlflow.start_run() as run:
        if not native:
            model = REGRESSORS[library == "xgboost"](n_estimators=5).fit(X, y, eval_set=[(X, y)])
        elif library == "lightgbm":
            model = lgb.train({}, data := lgb.Dataset(X, y), 5, valid_sets=[data])
        else:
            model = xgb.train({}, data := xgb.DMatrix(X, y), 5, evals=[(data, "train")])
        flavour.autolog(disable=True)
        uri = flavour.log_model(model, name="model", input_example=X[1:4]).model_uri
    rows = xgb.DMatrix(X) if native and library == "xgboost" else X
    for loaded, given in (flavour.load_model(uri), rows), (mlflow.pyfunc.load_model(uri), X):
        np.testing.assert_allclose(loaded.predict(given), model.predict(rows), atol=1e-4)
    assert mlflow.get_run(run.info.run_id).data.metrics
