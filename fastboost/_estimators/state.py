"""A fitted estimator as the named, versioned fields that model files and pickles hold.

The names here are public and permanent: see docs/model-format.md. When an attribute is renamed or
reshaped, its field stays, and only the way to and from it changes.
"""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from .._formats.archive import NotSaved
from .._formats.migrations import upgrade
from .._formats.stored import Fields, read_ensemble, require, store_ensemble
from .._model.ensemble import TreeEnsemble
from .._objectives import losses
from .._objectives.ranking import LambdaLoss
from .._objectives.user import CustomLoss
from .._training.stopping import StoppingHistory
from .adaboost import AdaBoostClassifier, AdaBoostRegressor, LogitBoostClassifier, WeakLearners
from .gradient_boosting import (
    GradientBoosting,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from .hist_gradient_boosting import (
    HistGradientBoosting,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from .ranker import HistGradientBoostingRanker
from .tasks import Classifier

FORMAT, VERSION = "fastboost", 2

ESTIMATORS: dict[str, Any] = {
    "AdaBoostClassifier": AdaBoostClassifier,
    "AdaBoostRegressor": AdaBoostRegressor,
    "GradientBoostingClassifier": GradientBoostingClassifier,
    "GradientBoostingRegressor": GradientBoostingRegressor,
    "HistGradientBoostingClassifier": HistGradientBoostingClassifier,
    "HistGradientBoostingRanker": HistGradientBoostingRanker,
    "HistGradientBoostingRegressor": HistGradientBoostingRegressor,
    "LogitBoostClassifier": LogitBoostClassifier,
}

# Prediction reads only a loss's links. Each fit makes its loss anew, from the parameters.
_LOSSES: dict[str, type[losses.BaseLoss]] = {
    "absolute_error": losses.AbsoluteError,
    "binomial": losses.Binomial,
    "custom": CustomLoss,
    "exponential": losses.Exponential,
    "huber": losses.Huber,
    "multinomial": losses.Multinomial,
    "quantile": losses.Quantile,
    "ranking": LambdaLoss,
    "squared_error": losses.SquaredError,
    "tweedie": losses.Tweedie,
}

# The attributes that the fields cover.
STORED = frozenset({
    "_model", "_seed", "_stage_scales", "_stopping", "evals_result_", "train_score_",
    "n_features_in_", "feature_names_in_", "n_iter_", "n_estimators_", "n_trees_per_iteration_",
    "_column_labels", "classes_", "n_classes_", "_multilabel", "_label_dtype", "_discrete", "_loss",
    "estimator_", "estimator_weights_", "estimator_errors_",
    "init_", "_init_is_model", "max_features_",
    "_oob_losses", "oob_scores_", "oob_improvement_", "oob_score_",
    "do_early_stopping_", "validation_score_", "is_categorical_",
})  # fmt: skip
# Those that each fit sets before it reads them, and that nothing else reads.
SCRATCH = frozenset({"_class_factors", "_known_raw", "_monotone", "_train_scores"})


def parameter_names(booster: Any) -> list[str]:
    """Those of our estimator, without any that a subclass adds."""
    return sorted(field.name for field in dataclasses.fields(ESTIMATORS[_name_of(booster)]))


def _name_of(booster: Any) -> str:
    return next(name for name, kind in ESTIMATORS.items() if isinstance(booster, kind))


def store(booster: Any) -> dict[str, Any]:
    # In a scorer, `_model` is a stand-in, which assembles the model so far when it is first used.
    model = booster._model.first_stages(booster._model.n_stages)
    fields = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": _name_of(booster),
        "parameters": {name: getattr(booster, name) for name in parameter_names(booster)},
        "n_columns": booster.n_features_in_,
        "column_names": getattr(booster, "feature_names_in_", None),
        "column_labels": booster._column_labels,
        **store_ensemble(model),
        "seed": booster._seed,
        "stage_scales": np.array(booster._stage_scales, float),
        "stopping_scores": np.array(booster._stopping.scores, float),
        "stopping_merits": [np.array(series, float) for series in booster._stopping.merits],
        "resting_outputs": booster._stopping.resting,
        "train_scores": booster.train_score_,
        "evaluations": {
            name: {metric: np.array(values, float) for metric, values in history.items()}
            for name, history in booster.evals_result_.items()
        },
    }
    for family, store_family, _ in _FAMILIES:
        if isinstance(booster, family):
            fields.update(store_family(booster))
    return fields


def open_fields(stored: Any) -> Fields:
    """The fields of a stored model, if this release can read them."""
    fields = Fields(stored, "the model")
    require(fields.get("format", str) == FORMAT, "it is not a fastboost model")
    version = fields.get("version", int)
    require(version >= 1, f"there is no format version {version}")
    require(
        version <= VERSION,
        f"it has format version {version}, and this release reads up to {VERSION}: upgrade "
        "fastboost",
    )
    require(fields.get("estimator", str) in ESTIMATORS, "its estimator is unknown to this release")
    return fields


def restore(booster: Any, fields: Fields, trusted: bool) -> None:
    """Make a blank estimator the stored one. Only a `trusted` source, a pickle, may hold code."""
    if fields.get("version") == 1:
        fields = Fields(upgrade(fields.values), fields.name)
    parameters, known = fields.get("parameters", dict), parameter_names(booster)
    unknown = [name for name in parameters if name not in known]
    require(not unknown, f"this release does not know the parameters {unknown}: upgrade fastboost")
    for name in known:  # those added since it was stored keep their defaults
        setattr(booster, name, parameters.get(name, getattr(type(booster), name)))

    votes_for_classes = isinstance(booster, AdaBoostClassifier) and fields.get("discrete", bool)
    model = read_ensemble(fields, votes_for_classes, trusted)
    is_median = model.median_votes is not None
    require(is_median == isinstance(booster, AdaBoostRegressor), "median_votes is out of place")
    several = isinstance(booster, Classifier | HistGradientBoostingRegressor)
    require(several or len(model.baseline) == 1, "this estimator has one output")
    booster._model = model

    booster.n_features_in_ = n_columns = fields.get("n_columns", int)
    if isinstance(model, TreeEnsemble):
        require(n_columns == model.schema.n_columns, "n_columns is not the number of columns")
    if fields.get("column_names") is not None:
        booster.feature_names_in_ = names = fields.array("column_names", object, n_columns)
        require([isinstance(name, str) for name in names], "a column's name is not text")
    booster._column_labels = labels = fields.values.get("column_labels")  # older files lack it
    if labels is not None:
        require(len(fields.get("column_labels", list)) == n_columns, "a column has no label")
        require([isinstance(label, str) for label in labels], "a column's label is not text")
    booster._seed = fields.get("seed", int)
    require(0 <= booster._seed < 2**32, "seed is out of range")
    booster._stage_scales = fields.array("stage_scales", float, model.n_stages).tolist()
    merits = Fields(dict(enumerate(fields.values.get("stopping_merits", ()))), "stopping_merits")
    booster._stopping = StoppingHistory(
        fields.array("stopping_scores", float).tolist(),
        [merits.array(k, float).tolist() for k in merits.values],
        list(fields.values.get("resting_outputs", ())),
    )
    booster.train_score_ = fields.array("train_scores", float)
    sets = fields.part("evaluations")
    booster.evals_result_ = {name: _read_history(sets.part(name)) for name in sets.values}
    for family, _, restore_family in _FAMILIES:
        if isinstance(booster, family):
            restore_family(booster, fields)


def _read_history(fields: Fields) -> dict[str, list[float]]:
    return {metric: fields.array(metric, float).tolist() for metric in fields.values}


def _store_classifier(booster: Any) -> dict[str, Any]:
    multilabel = getattr(booster, "_multilabel", False)
    return {
        "classes": booster.classes_,
        "multilabel_dtype": booster._label_dtype if multilabel else None,
    }


def _restore_classifier(booster: Any, fields: Fields) -> None:
    booster.classes_ = fields.array("classes", None)
    n, dtype = len(booster.classes_), fields.get("multilabel_dtype", str, type(None))
    if isinstance(booster, HistGradientBoostingClassifier):
        booster._multilabel = dtype is not None
    if dtype is None:
        booster.n_classes_ = n
    else:
        require(getattr(booster, "_multilabel", False), "this estimator has one label")
        require(re.fullmatch(r"[<>|](O|[biufSU]\d\d?)", dtype), "multilabel_dtype is unknown")
        booster._label_dtype = np.dtype(dtype).str
    n_outputs = n if dtype is not None or n > 2 else min(n, 1)
    require(len(booster._model.baseline) == n_outputs, "the outputs are not those of the classes")


def _store_loss(booster: Any) -> dict[str, Any]:
    names, loss = {kind: name for name, kind in _LOSSES.items()}, booster._loss
    if type(loss) not in names:  # a subclass's own, in a pickle
        return {"loss": loss}
    return {"loss": {"name": names[type(loss)], "parameters": loss.parameters}}


def _restore_loss(booster: Any, fields: Fields) -> None:
    if isinstance(fields.get("loss"), losses.BaseLoss):
        booster._loss = fields.get("loss")
        return
    loss, n = fields.part("loss"), len(booster._model.baseline)
    name, parameters = loss.get("name", str), loss.array("parameters", float, n)
    require(name in _LOSSES, f"this release does not know the loss {name!r}")
    if name == "custom":
        booster._loss = CustomLoss(NotSaved("loss"), n, isinstance(booster, Classifier))
    elif name == "ranking":
        booster._loss = LambdaLoss(False, None, None)
    elif name == "tweedie":
        booster._loss = losses.Tweedie(n, parameters[0])
    else:
        booster._loss = _LOSSES[name](n, parameters)


def _store_weak_learners(booster: Any) -> dict[str, Any]:
    return {
        "base_learner": booster.estimator_,
        "votes": booster.estimator_weights_,
        "errors": booster.estimator_errors_,
    }


def _restore_weak_learners(booster: Any, fields: Fields) -> None:
    booster.n_estimators_ = booster._model.n_stages
    booster.estimator_ = fields.get("base_learner")
    booster.estimator_weights_ = votes = fields.array("votes", float)
    booster.estimator_errors_ = fields.array("errors", float, len(votes))
    require(len(votes) >= booster.n_estimators_, "votes does not have one for each stage")


def _store_adaboost(booster: Any) -> dict[str, Any]:
    return {"discrete": booster._discrete}


def _restore_adaboost(booster: Any, fields: Fields) -> None:
    booster._discrete = fields.get("discrete", bool)


def _store_gradient_boosting(booster: Any) -> dict[str, Any]:
    is_dummy = isinstance(booster.init_, DummyClassifier | DummyRegressor)
    out_of_bag = None
    if hasattr(booster, "oob_scores_"):
        out_of_bag = {"scores": booster.oob_scores_, "improvements": booster.oob_improvement_}
    return {
        "init": "constant" if is_dummy and not booster._init_is_model else booster.init_,
        "max_features": booster.max_features_,
        "out_of_bag_losses": np.array(booster._oob_losses, float).reshape(-1, 2),
        "out_of_bag": out_of_bag,
    }


def _restore_gradient_boosting(booster: Any, fields: Fields) -> None:
    model, init = booster._model, fields.get("init")
    booster.n_estimators_, booster.n_trees_per_iteration_ = model.n_stages, model.trees_per_stage
    require(len(booster.train_score_) == model.n_stages, "train_scores has the wrong length")
    booster._init_is_model = hasattr(init, "fit")
    if booster._init_is_model:
        booster.init_ = init
    else:
        require(fields.get("init", str) in ("constant", "zero"), "init is unknown")
        booster.init_ = init if init == "zero" else booster._constant_estimator(model.baseline)
    booster.max_features_ = fields.get("max_features", int)
    booster._oob_losses = list(map(tuple, fields.array("out_of_bag_losses", float, None, 2)))
    if fields.get("out_of_bag") is not None:
        out_of_bag = fields.part("out_of_bag")
        booster.oob_scores_ = scores = out_of_bag.array("scores", float)
        booster.oob_improvement_ = out_of_bag.array("improvements", float, len(scores))
        booster.oob_score_ = scores[-1]


def _store_hist(booster: Any) -> dict[str, Any]:
    return {
        "early_stopping": bool(booster.do_early_stopping_),
        "validation_scores": booster.validation_score_,
    }


def _restore_hist(booster: Any, fields: Fields) -> None:
    model = booster._model
    booster.n_iter_, booster.n_trees_per_iteration_ = model.n_stages, model.trees_per_stage
    categorical = np.isin(np.arange(booster.n_features_in_), list(model.schema.categories))
    booster.is_categorical_ = categorical if categorical.any() else None
    booster.do_early_stopping_ = fields.get("early_stopping", bool)
    booster.validation_score_ = fields.array("validation_scores", float)


_FAMILIES: list[tuple[Any, Callable[[Any], dict[str, Any]], Callable[[Any, Fields], None]]] = [
    (Classifier, _store_classifier, _restore_classifier),
    (GradientBoosting | HistGradientBoosting, _store_loss, _restore_loss),
    (WeakLearners, _store_weak_learners, _restore_weak_learners),
    (AdaBoostClassifier, _store_adaboost, _restore_adaboost),
    (GradientBoosting, _store_gradient_boosting, _restore_gradient_boosting),
    (HistGradientBoosting, _store_hist, _restore_hist),
]
