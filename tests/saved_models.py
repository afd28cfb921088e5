"""Pickles and model files as a release wrote them, with what they then gave.

`python tests/saved_models.py` writes tests/models/v<N>/cases.tar.xz for the installed release's
format version. It uses only public names, so it does not depend on how the code is laid out.
"""

import io
import json
import pickle
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import user_code
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier

import fastboost as fb
from fastboost.compat import lightgbm as lgb
from fastboost.compat import xgboost as xgb

MODELS = Path(__file__).parent / "models"
ARCHIVE = "cases.tar.xz"
N_ROWS, QUERY_SIZE = 900, 15
PROTOCOL = 4  # under 5, a newer NumPy's arrays may not open in an older one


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


def _answers(thing, X):
    answers = {}
    for name, question in questions(thing, X).items():
        try:
            answers[name] = plain(question())
        except (AttributeError, ValueError):  # the question does not apply to this model
            if name == "predict":
                raise
    return answers


def _our_cases():
    """Each is an estimator, its target, and its table if that is not the frame."""
    few = {"n_estimators": 3, "max_depth": 3, "random_state": 0}
    foreign = {"n_estimators": 3, "learning_rate": 0.5, "random_state": 0}
    hist = {"max_iter": 3, "max_leaf_nodes": 8, "learning_rate": 0.4, "random_state": 0}
    regressor, classifier = fb.HistGradientBoostingRegressor, fb.HistGradientBoostingClassifier
    ada, gradient = fb.AdaBoostClassifier, fb.GradientBoostingRegressor
    line, nearest = user_code.Line(), user_code.NearestMean()
    template = DecisionTreeClassifier(max_depth=3, criterion="entropy")
    return {
        "adaboost": (ada(**few), "two"),
        "adaboost_samme": (ada(template, **foreign), "three"),
        "adaboost_real": (ada(algorithm="real", **few), "three"),
        "adaboost_gentle": (ada(algorithm="gentle", n_iter_no_change=9, **few), "two"),
        "adaboost_median": (fb.AdaBoostRegressor(**few), "number"),
        "logitboost": (fb.LogitBoostClassifier(**few), "three"),
        "foreign_discrete": (ada(nearest, **foreign), "two", "numbers"),
        "foreign_samme": (ada(nearest, **foreign), "three", "numbers"),
        "foreign_real": (ada(nearest, algorithm="real", **foreign), "three", "numbers"),
        "foreign_gentle": (ada(line, algorithm="gentle", **foreign), "two", "numbers"),
        "foreign_median": (fb.AdaBoostRegressor(line, **foreign), "number", "numbers"),
        "foreign_logitboost": (fb.LogitBoostClassifier(line, **foreign), "three", "numbers"),
        "gradient_huber": (gradient(loss="huber", subsample=0.7, **few), "number"),
        "gradient_zero": (gradient(loss="quantile", init="zero", **few), "number"),
        "gradient_init": (gradient(init=line, **few), "number", "numbers"),
        "gradient_custom": (gradient(loss=user_code.SquaredLoss(), **few), "number"),
        "gradient_classes": (fb.GradientBoostingClassifier(max_features=3, **few), "three"),
        "gradient_exponential": (fb.GradientBoostingClassifier(loss="exponential", **few), "two"),
        "gradient_prior": (fb.GradientBoostingClassifier(init=DummyClassifier(), **few), "two"),
        "auto": (fb.AutoBoostRegressor(effort="quick", cv=2, random_state=0), "number"),
        "auto_classes": (fb.AutoBoostClassifier(effort="quick", cv=2, random_state=0), "three"),
        "hist_stopping": (regressor(early_stopping=True, keep_best=True, **hist), "number"),
        "hist_absolute": (regressor("absolute_error", **hist), "number"),
        "hist_poisson": (regressor("poisson", monotonic_cst={"size": 1}, **hist), "positive"),
        "hist_quantiles": (regressor("quantile", quantile=[0.55, 0.45], **hist), "number"),
        "hist_outputs": (regressor(**hist), "numbers"),
        "hist_rarer_types": (regressor(**hist), "number", "rarer_types"),
        "hist_written": (regressor(**hist), "number", "written"),
        "hist_offset": (regressor("poisson", offset_column="count", **hist), "positive"),
        "hist_vectors": (classifier(vector_leaves=True, **hist), "three"),
        "hist_dart": (regressor(drop_rate=0.6, skip_drop=0.0, **hist), "number"),
        "hist_forest": (classifier(forest=True, subsample=0.7, **hist), "two"),
        "adaboost_samme_r": (ada(algorithm="SAMME.R", **few), "three"),
        "cox": (fb.HistGradientBoostingSurvival(**hist), "events"),
        "aft": (fb.HistGradientBoostingSurvival("aft", **hist), "events"),
        "hist_sparse": (regressor(**hist), "number", "sparse"),
        "hist_code": (
            regressor(user_code.SquaredLoss(), eval_metric=user_code.worst_error, **hist),
            "number",
        ),
        "hist_random_state": (
            regressor(**hist | {"subsample": 0.8, "random_state": np.random.RandomState(0)}),
            "number",
        ),
        "hist_subclass": (user_code.ShiftedRegressor(shift=2.0), "number"),
        "hist_binary": (classifier(class_weight={"no": 2, "yes": 1}, **hist), "two"),
        "hist_custom": (classifier(user_code.LogLoss(), **hist), "two"),
        "hist_classes": (classifier(eval_metric=["loss", "error"], **hist), "three"),
        "hist_labels": (classifier(**hist), "labels"),
        "ranker": (fb.HistGradientBoostingRanker(eval_metric="ndcg@3", **hist), "grades"),
    }


def _lightgbm_cases():
    few = {"n_estimators": 3, "num_leaves": 8, "learning_rate": 0.4, "verbosity": -1}
    regressor, classifier = lgb.LGBMRegressor(**few), lgb.LGBMClassifier(**few)
    ranker = lgb.LGBMRanker(**few)
    stopping = {"n_estimators": 30, "learning_rate": 1.0, "early_stopping_round": 2}
    return {
        "lgbm": (regressor, {"importance_type": "gain", "reg_lambda": 1.0}, "number"),
        "lgbm_stopping": (regressor, stopping, "number"),
        "lgbm_zero_as_missing": (regressor, {"zero_as_missing": True}, "number"),
        "lgbm_sparse": (regressor, {"zero_as_missing": True}, "number", "sparse"),
        "lgbm_poisson": (regressor, {"objective": "poisson"}, "positive"),
        "lgbm_huber": (regressor, {"objective": "huber"}, "number"),
        "lgbm_fair": (regressor, {"objective": "fair"}, "number"),
        "lgbm_quantile": (regressor, {"objective": "quantile", "alpha": 0.7}, "number"),
        "lgbm_cross_entropy": (regressor, {"objective": "cross_entropy"}, "share"),
        "lgbm_binary_regressor": (regressor, {"objective": "binary"}, "bit"),
        "lgbm_custom": (regressor, {"objective": user_code.squared_objective}, "number"),
        "lgbm_binary": (classifier, {"class_weight": "balanced", "metric": "auc"}, "two"),
        "lgbm_multiclass": (classifier, {}, "three"),
        "lgbm_two_outputs": (classifier, {"objective": "multiclass", "num_class": 2}, "two"),
        "lgbm_multiclassova": (classifier, {"objective": "multiclassova"}, "three"),
        "lgbm_custom_binary": (classifier, {"objective": user_code.logistic_objective}, "two"),
        "lgbm_custom_classes": (classifier, {"objective": user_code.softmax_objective}, "three"),
        "lgbm_dart": (classifier, {"boosting_type": "dart", "skip_drop": 0.0}, "two"),
        "lgbm_forest": (regressor, {"boosting_type": "rf", "colsample_bytree": 0.7}, "number"),
        "lgbm_subclass": (user_code.OwnLGBMClassifier(), {}, "two"),
        "lgbm_base": (lgb.LGBMModel(**few), {}, "number", "numbers"),
        "lgbm_ranker": (ranker, {}, "grades"),
        "lgbm_xendcg": (ranker, {"objective": "rank_xendcg"}, "grades"),
    }


def _xgboost_cases():
    few = {"n_estimators": 3, "max_depth": 3}
    regressor, classifier = xgb.XGBRegressor(**few), xgb.XGBClassifier(**few)
    stopping = {"n_estimators": 30, "learning_rate": 1.0, "early_stopping_rounds": 2}
    quantiles = {"objective": "reg:quantileerror", "quantile_alpha": [0.52, 0.48, 0.5]}
    custom = {"objective": user_code.squared_objective, "eval_metric": user_code.worst_error}
    callbacks = [
        xgb.callback.EarlyStopping(rounds=9, min_delta=1e-6),
        xgb.callback.EvaluationMonitor(period=50),
        xgb.callback.LearningRateScheduler(user_code.falling_rate),
        user_code.CountRounds(),
    ]
    return {
        "xgb": (regressor, {"base_score": 0.25, "eta": 0.5}, "number"),
        "xgb_stopping": (regressor, stopping, "number"),
        "xgb_missing": (regressor, {"missing": 1.0}, "number"),
        "xgb_callbacks": (regressor, {"callbacks": callbacks}, "number"),
        "xgb_outputs": (regressor, {}, "numbers"),
        "xgb_tweedie": (regressor, {"objective": "reg:tweedie"}, "positive"),
        "xgb_poisson": (regressor, {"objective": "count:poisson"}, "positive"),
        "xgb_huber": (regressor, {"objective": "reg:pseudohubererror"}, "number"),
        "xgb_quantile": (regressor, quantiles | {"quantile_alpha": 0.7}, "number"),
        "xgb_quantiles": (regressor, quantiles, "number"),
        "xgb_logistic": (regressor, {"objective": "reg:logistic"}, "share"),
        "xgb_softmax_regressor": (
            regressor,
            {"objective": "multi:softmax", "num_class": 3},
            "grades",
        ),
        "xgb_custom": (regressor, custom, "number"),
        "xgb_vectors": (regressor, {"multi_strategy": "multi_output_tree"}, "numbers"),
        "xgb_cox": (regressor, {"objective": "survival:cox"}, "times"),
        "xgb_forest": (classifier, {"num_parallel_tree": 2, "subsample": 0.7}, "three"),
        "xgb_subclass": (user_code.OwnXGBRegressor(), {}, "number"),
        "xgb_base": (xgb.XGBModel(**few), {}, "number", "numbers"),
        "xgb_binary": (classifier, {"scale_pos_weight": 2, "eval_metric": "auc"}, "two"),
        "xgb_logitraw": (classifier, {"objective": "binary:logitraw"}, "two"),
        "xgb_hinge": (classifier, {"objective": "binary:hinge"}, "two"),
        "xgb_softprob": (classifier, {}, "three"),
        "xgb_softmax": (classifier, {"objective": "multi:softmax"}, "grades"),
        "xgb_labels": (classifier, {}, "labels"),
        "xgb_custom_binary": (classifier, {"objective": user_code.logistic_objective}, "two"),
        "xgb_custom_classes": (classifier, {"objective": user_code.softmax_objective}, "three"),
        "xgb_ranker": (xgb.XGBRanker(**few), {}, "grades"),
    }


def _cases():
    cases = _our_cases()
    for name, (model, changes, *data) in (_lightgbm_cases() | _xgboost_cases()).items():
        cases[name] = clone(model).set_params(**changes), *data
    return {name: (*case, "frame")[:3] for name, case in cases.items()}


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


def _helpers():
    """What users pickle beside estimators."""
    stopping, history = lgb.early_stopping(2, verbose=False), {}
    callbacks = [
        stopping,
        lgb.log_evaluation(50),
        lgb.record_evaluation(history),
        lgb.reset_parameter(learning_rate=user_code.falling_rate),
    ]
    fit(lgb.LGBMRegressor(n_estimators=3), "numbers", "number", callbacks=callbacks)
    return {
        "checkpoint": fb.Checkpoint("checkpoint.fastboost", every=2),
        "lightgbm_callbacks": callbacks,
        "names": {name: getattr(fb, name) for name in fb.__all__ if callable(getattr(fb, name))},
    }


class _Writer:
    def __init__(self, folder):
        self.path, self.members, self.expected = folder / "model.fastboost", {}, {}

    def pickle(self, name, thing):
        self.members[f"{name}.pickle"] = pickle.dumps(thing, PROTOCOL)

    def record(self, member, thing, table, **facts):
        self.expected[member] = {"table": table, **facts, "answers": _answers(thing, probe(table))}

    def model(self, name, model, table, target):
        """Its pickle, and if it has a file, that file and the model that loads from it."""
        try:
            save(model, self.path)
        except ValueError:
            loaded = None
        else:
            loaded = load(self.path, wrapper_of(model))
        facts = {"target": target, "saves": loaded is not None}
        self.record(f"{name}.pickle", model, table, **facts)
        self.pickle(name, model)  # after predicting, which may have filled caches
        if loaded is not None:
            self.members[f"{name}.fastboost"] = self.path.read_bytes()
            self.record(f"{name}.fastboost", loaded, table, **facts, wrapper=wrapper_of(model))
        return loaded

    def format_version(self):
        with zipfile.ZipFile(self.path) as file:
            return json.loads(file.read("model.json"))["version"]


def write_cases(scratch):
    writer, fitted = _Writer(scratch), {}
    reloaded = "hist_code", "xgb_stopping", "xgb_missing", "xgb_softprob", "xgb_ranker"
    for name, (model, target, table) in _cases().items():
        fitted[name] = fit(clone(model), table, target)
        loaded = writer.model(name, fitted[name], table, target)
        if name in reloaded:
            writer.record(f"{name}_loaded.pickle", loaded, table, target=target, saves=True)
            writer.pickle(f"{name}_loaded", loaded)
        if name in ("hist_code", "adaboost_samme", "lgbm_custom", "xgb_callbacks"):
            writer.pickle(f"unfitted/{name}", model)
            parameters = plain(model.get_params(deep=False))
            facts = {"table": table, "target": target, "parameters": parameters}
            writer.expected[f"unfitted/{name}.pickle"] = facts

    continued = fit(clone(fitted["lgbm"]), "frame", "number", init_model=fitted["hist_absolute"])
    writer.model("lgbm_continued", continued, "frame", "number")
    named = fit(clone(fitted["lgbm"]), "numbers", "number", feature_name=["a", "b", "c", "d"])
    writer.model("lgbm_named", named, "numbers", "number")
    # Prediction follows the fit, and not parameters that were set after it.
    changed = fitted["xgb_tweedie"].set_params(objective="reg:squarederror", missing=1.0)
    read_only = {
        "xgb_changed": changed,
        "xgb_random_forest": fit(xgb.XGBRFClassifier(n_estimators=3), "frame", "three"),
        "tree": fitted["hist_classes"].estimators_[1, 2],
        "voting_tree": fitted["adaboost_samme"].estimators_[1],
        "lightgbm_booster": fitted["lgbm_stopping"].booster_,
        "xgboost_booster": fitted["xgb_stopping"].get_booster(),
    }
    for name, part in read_only.items():
        writer.record(f"read_only/{name}.pickle", part, "frame")
        writer.pickle(f"read_only/{name}", part)
    for table in "frame", "numbers", "sparse":
        writer.pickle(f"datasets/{table}", dataset(table))
    for name, helper in _helpers().items():
        writer.pickle(f"helpers/{name}", helper)

    folder = MODELS / f"v{writer.format_version()}"
    folder.mkdir(exist_ok=True)
    members = writer.members | {"expected.json": json.dumps(writer.expected).encode()}
    # The mode refuses to overwrite, since the files of a released version never change.
    with tarfile.open(folder / ARCHIVE, "x:xz") as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_cases(Path(scratch))
