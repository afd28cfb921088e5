"""An estimator as stored fields: its name and parameters, beside its model's and its history's."""

import dataclasses
import os
from typing import Any

from .._auto.report import Report
from .._formats import archive
from .._formats.files import open_fields, write_file
from .._formats.model_fields import read_history, read_model, store_history, store_model
from .._formats.report_fields import read_report, store_report
from .._formats.stored import Fields, require
from .._model.ensemble import TreeEnsemble
from .._model.links import Votes
from .._model.model import Model
from .._model.survival import SurvivalLink
from .._sklearn import check_parameters
from .._training.history import History

PICKLED = "fastboost model"  # the key of the fields in a pickle's state, where no attribute clashes
# Parameters that may be code which prediction does not need.
_TRAINING_ONLY = ("cv", "eval_metric", "loss", "random_state", "scoring")


def own_class(estimator: object) -> Any:
    """The public class of ours that an estimator, or a user's subclass of one, is."""
    kind = estimator if isinstance(estimator, type) else type(estimator)
    return next(base for base in kind.__mro__ if base.__module__ == "fastboost")


def store(estimator: object, model: Model, history: History) -> dict[str, Any]:
    kind = own_class(estimator)
    names = sorted(field.name for field in dataclasses.fields(kind))
    return {
        **store_model(model),
        **store_history(history),
        **({"report": store_report(history)} if isinstance(history, Report) else {}),
        "estimator": kind.__name__,
        "parameters": {name: getattr(estimator, name) for name in names},
    }


def restore(kind: Any, fields: Fields, trusted: bool) -> tuple[dict[str, Any], Model, History]:
    """The parameters, model and history of an estimator of that class."""
    parameters, known = fields.get("parameters", dict), {f.name for f in dataclasses.fields(kind)}
    unknown = [name for name in parameters if name not in known]
    require(not unknown, f"this release does not know the parameters {unknown}: upgrade fastboost")
    model, history, name = read_model(fields, trusted), read_history(fields), kind.__name__
    labels, is_median = model.labels, model.ensemble.median_votes is not None
    require(is_median == (name == "AdaBoostRegressor"), "median_votes is out of place")
    require((labels is not None) == (kind._task == "classification"), "classes is out of place")
    require(name == "AdaBoostClassifier" or not isinstance(model.link, Votes), "votes are unknown")
    require(isinstance(model.link, SurvivalLink) == (kind._task == "survival"), "link is unfit")
    if not kind._several_targets:
        require(labels is None or not labels.multilabel, "this estimator has one label")
        may_have_several = labels is not None or "quantile" in known
        require(may_have_several or model.n_outputs == 1, "this estimator has one output")
    if kind._reports:
        history = read_report(fields.part("report"), model, history.seed)
    if "estimator" in known:
        require(len(history.votes) == model.n_stages, "votes does not have one for each stage")
    if "init" in known:
        lengths = {len(history.train_scores), len(history.out_of_bag)}
        require(lengths == {model.n_stages}, "train_scores has the wrong length")
    return parameters, model, history


def unpickle(kind: type, stored: object) -> tuple[dict[str, Any], Model, History]:
    try:
        return restore(own_class(kind), open_fields(stored), trusted=True)
    except ValueError as error:
        raise ValueError(f"Cannot unpickle this {kind.__name__}: {error}.") from error


def save(estimator: Any, model: Model, history: History, path: str | os.PathLike[str]) -> None:
    _refuse_code(estimator, model)
    fields = store(estimator, model, history)
    parameters = fields["parameters"]
    for name in parameters.keys() & _TRAINING_ONLY:
        try:
            archive.encode(value := parameters[name], {}, name)
        except archive.NeedsCode:
            parameters[name] = archive.NotSaved(getattr(value, "__name__", type(value).__name__))
    check_stored_parameters(estimator, parameters)
    write_file(path, fields)


def _refuse_code(estimator: Any, model: Model) -> None:
    if not isinstance(model.ensemble, TreeEnsemble):
        needed = f"its base learner, estimator={estimator.estimator_!r}"
    elif model.initial is not None:
        needed = f"its first predictions, from init={estimator.init_!r}"
    elif type(estimator) is not own_class(estimator):
        needed = f"the subclass {type(estimator).__name__}"
    else:
        return
    raise ValueError(
        f"A model file holds no code, which this model needs for {needed}. Use pickle for it."
    )


def check_stored_parameters(estimator: object, parameters: dict[str, Any]) -> None:
    """`set_params` checks nothing, and a fitted estimator reads some parameters."""
    kept = {
        name: value
        for name, value in parameters.items()
        if not (name in _TRAINING_ONLY and isinstance(value, archive.NotSaved))
    }
    check_parameters(estimator, kept)
