"""The rows that saved models were fitted on, and the questions whose answers are kept with them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.base import is_classifier

import fastboost as fb
from fastboost.compat import lightgbm as lgb
from fastboost.compat import xgboost as xgb

MODELS = Path(__file__).parent / "models"
ARCHIVE = "cases.tar.xz"
N_ROWS, QUERY_SIZE = 900, 15


def rows(seed):
    """Tables and targets by name. Recorded values follow from them, so these never change."""
    rng = np.random.RandomState(seed)  # whose numbers are the same in every NumPy release
    colour, shop, day, serial, count = (rng.randint(n, size=N_ROWS) for n in (5, 270, 90, 8, 3))
    shop[:540] = np.arange(540) // 2
    size, noise = rng.normal(size=(2, N_ROWS))
    gaps = rng.rand(N_ROWS) < 0.15
    y = np.where(gaps, 1, size / 2) + colour % 2 + shop % 3 / 2 + (day > 40) + serial // 4
    y = y + (count == 1) + noise / 5 - 2.5
    dates = np.datetime64("2020-01-01", "ns") + day.astype("m8[D]")
    frame = pd.DataFrame({
        "size": np.where(gaps, np.nan, size),
        "colour": np.array(["red", "grün", "青", "$x", None], object)[colour],
        "shop": [f"s{number}" for number in shop],
        "day": np.where(day < 5, np.datetime64("NaT", "ns"), dates),
        "serial": 2**60 + serial.astype(np.int64),
        "count": count.astype(float),
    })  # fmt: skip
    numbers = np.column_stack([size, day / 30, serial / 3, count])
    rarer_types = pd.DataFrame({
        "wait": day.astype("m8[D]").astype("m8[us]"),
        "hash": serial.astype(np.uint64) + np.uint64(2**63),
        "code": pd.Categorical(colour * 3),
        "flag": count == 1,
    })  # fmt: skip
    written = pd.DataFrame({
        "price": np.where(gaps, "on request", [f"${value:,.2f}" for value in 900 * np.exp(size)]),
        "day": pd.DatetimeIndex(dates).strftime("%d/%m/%Y"),
        "code": [f"{number:05}" for number in shop],
        "grade": pd.Categorical.from_codes(count, ["low", "mid", "high"], ordered=True),
    })  # fmt: skip
    tables = {
        "written": written,
        "frame": frame,
        "rarer_types": rarer_types,
        "numbers": numbers,
        "sparse": sparse.csr_matrix(numbers.round()),
    }
    grades = np.digitize(y, [-0.5, 0.5])
    targets = {
        "number": y,
        "numbers": np.column_stack([y, -(y**2)]),
        "positive": np.exp(y / 3),
        "share": 1 / (1 + np.exp(-y)),
        "bit": (y > 0).astype(int),
        "two": np.array(["no", "yes"])[(y > 0).astype(int)],
        "three": np.array(["low", "mid", "high"], object)[grades],
        "grades": grades,
        "times": np.where(y < 1, 1, -1) * np.exp(np.minimum(y, 1)),
        "events": np.rec.fromarrays([y < 1, np.exp(np.minimum(y, 1))], names="seen,time"),
        "labels": np.column_stack([y > -1, y > 0, y > 1]).astype(np.int8),
    }
    return tables, targets


TABLES, TARGETS = rows(0)
NEW_TABLES, NEW_TARGETS = rows(1)
QID = np.arange(N_ROWS) // QUERY_SIZE


def probe(table):
    """The rows whose predictions are recorded."""
    return NEW_TABLES[table][::75]


def fit(model, table, target, **arguments):
    X, y = TABLES[table], TARGETS[target]
    if isinstance(model, fb.AutoBoostClassifier | fb.AutoBoostRegressor):
        return model.fit(X[:200], y[:200])  # enough to fit the widths of intervals
    watched = NEW_TABLES[table], NEW_TARGETS[target]
    if isinstance(model, fb.HistGradientBoostingRanker):
        arguments["qid"], watched = QID, (*watched, QID)
    elif isinstance(model, lgb.LGBMRanker | xgb.XGBRanker):
        arguments |= {"group": np.bincount(QID), "eval_group": [np.bincount(QID)]}
    if isinstance(model, xgb.XGBModel):
        arguments["verbose"] = False
    return model.fit(X, y, eval_set=[watched], **arguments)


ATTRIBUTES = """
    best_iteration best_iteration_ best_score best_score_ classes_ do_early_stopping_
    estimator_errors_ estimator_weights_ evals_result_ expected_value_ feature_importances_
    feature_name_ feature_names_in_ fitted_ intercept_ is_categorical_ max_features_ n_classes_
    n_estimators_ n_features_ n_features_in_ n_iter_ n_trees_per_iteration_ objective_
    oob_improvement_ oob_score_ oob_scores_ train_score_ validation_score_
    leaderboard_ oof_prediction_ oof_score_
""".split()  # noqa: SIM905
PREDICTIONS = "predict", "predict_proba", "decision_function"


def _estimator_questions(model, X):
    """Each public way to read a model, by name. Some do not apply to it."""

    def ask(method, *arguments, **keywords):
        return lambda: getattr(model, method)(*arguments, **keywords)

    questions = {name: lambda name=name: getattr(model, name) for name in ATTRIBUTES}
    questions |= {method: ask(method, X) for method in (*PREDICTIONS, "apply", "shap_values")}
    questions["parameters"] = ask("get_params", deep=False)
    if isinstance(model, lgb.LGBMModel):
        flags = "raw_score", "pred_leaf", "pred_contrib"
        questions |= {flag: ask("predict", X, **{flag: True}) for flag in flags}
        questions["second round"] = ask("predict", X, True, start_iteration=1, num_iteration=1)
    elif isinstance(model, xgb.XGBModel):
        questions["output_margin"] = ask("predict", X, output_margin=True)
        questions["second round"] = ask("predict", X, output_margin=True, iteration_range=(1, 2))
        questions["evals_result"] = ask("evals_result")
    else:
        questions["predict_log_proba"] = ask("predict_log_proba", X)
        questions |= {method: ask(method, X) for method in ("predict_interval", "predict_set")}
        questions["staged"] = lambda: staged_scores(model, X)
        questions["conditions"] = lambda: model.trees_to_table()["condition"]
        questions["first learner"] = lambda: _first_learner(model).predict(X)
        return questions
    booster = model.booster_ if isinstance(model, lgb.LGBMModel) else model.get_booster()
    questions |= _booster_questions(booster, X)
    # Version 1 kept the value that marks gaps in the wrapper alone, so estimator_ was wrong there.
    parameters = model.get_params()
    if np.isnan(parameters.get("missing", np.nan)) and not parameters.get("zero_as_missing"):
        questions["estimator_"] = lambda: model.estimator_.predict(X)
    return questions


def _first_learner(model):
    return np.array(model.estimators_, object).flat[0]


def _booster_questions(booster, X):
    if hasattr(booster, "get_score"):
        kinds = "weight", "gain", "cover", "total_gain", "total_cover"
        questions = {k: lambda k=k: booster.get_score(importance_type=k) for k in kinds}
        questions["feature_names"] = lambda: booster.feature_names
        methods = "num_features", "num_boosted_rounds"
    else:
        questions = {k: lambda k=k: booster.feature_importance(k) for k in ("split", "gain")}
        questions["predict"] = lambda: booster.predict(X)
        methods = "feature_name", "num_feature", "num_trees", "current_iteration"
    questions |= {method: getattr(booster, method) for method in methods}
    questions["best_iteration"] = lambda: booster.best_iteration
    return {f"booster {name}": question for name, question in questions.items()}


def _tree_questions(tree, X):
    return {
        "predict": lambda: tree.predict(X),
        "apply": lambda: tree.apply(X),
        "text": lambda: str(tree),
        "feature_importances_": lambda: tree.feature_importances_,
        "random_state": lambda: tree.random_state,
        "tree_": lambda: vars(tree.tree_),
    }


def questions(thing, X):
    """For an estimator, one of its trees, or a stand-in for a Booster."""
    if isinstance(thing, fb.TreeView):
        return _tree_questions(thing, X)
    return (_estimator_questions if hasattr(thing, "fit") else _booster_questions)(thing, X)


def staged_scores(model, X):
    method = "staged_decision_function" if is_classifier(model) else "staged_predict"
    return [scores.copy() for scores in getattr(model, method)(X)]


def plain(value):
    """As JSON holds it. Of other objects, only their presence is kept."""
    if sparse.issparse(value):
        value = value.toarray()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else "an object"


def save(model, path):
    if isinstance(model, xgb.XGBModel):
        model.save_model(path)
    else:
        (model.estimator_ if isinstance(model, lgb.LGBMModel) else model).save(path)


def load(path, wrapper=None):
    """`wrapper` is the name and the parameters of the XGBoost estimator that reads the file."""
    if wrapper is None:
        return fb.load(path)
    model = getattr(xgb, wrapper[0])(**wrapper[1])
    model.load_model(path)
    return model


def wrapper_of(model):
    if not isinstance(model, xgb.XGBModel):
        return None
    kinds = "XGBClassifier", "XGBRanker", "XGBRegressor", "XGBModel"
    name = next(name for name in kinds if isinstance(model, getattr(xgb, name)))
    return name, {"missing": model.missing}


def dataset(table):
    X = TABLES[table]
    if table == "frame":  # a Dataset keeps an empty copy, and pandas' pickles change by release
        X = pa.Table.from_pandas(X).replace_schema_metadata()
    return fb.Dataset(X, TARGETS["number"], 1.0 + QID % 2)
