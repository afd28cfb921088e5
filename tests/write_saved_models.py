"""Write pickles and model files, with what they now give.

They go to tests/models/v<N>/cases.tar.xz, for the format version of the installed release. This
uses only public names, so it does not depend on how the code is laid out.
"""

import io
import json
import pickle
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import user_code
from saved_models import (
    ARCHIVE,
    MODELS,
    dataset,
    fit,
    load,
    plain,
    probe,
    questions,
    save,
    wrapper_of,
)
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier

import fastboost as fb
from fastboost.compat import lightgbm as lgb
from fastboost.compat import xgboost as xgb

PROTOCOL = 4  # under 5, a newer NumPy's arrays may not open in an older one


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
