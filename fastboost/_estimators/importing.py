"""Models of LightGBM and XGBoost as fitted estimators."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from .._data.labels import Labels
from .._formats import lightgbm, xgboost
from .._formats.exchange.purpose import Purpose
from .._formats.files import refusing_damage
from .._formats.lightgbm import objectives as lightgbm_objectives
from .._formats.stored import Fields
from .._formats.xgboost import objectives as xgboost_objectives
from .._model.links import Logit, Softmax
from .._model.model import Model
from .._training.history import History
from .hist_gradient_boosting import (
    HistGradientBoosting,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from .ranker import HistGradientBoostingRanker
from .storing import check_stored_parameters
from .survival import HistGradientBoostingSurvival

_ESTIMATORS: dict[str, type[HistGradientBoosting]] = {
    "regression": HistGradientBoostingRegressor,
    "classification": HistGradientBoostingClassifier,
    "ranking": HistGradientBoostingRanker,
    "survival": HistGradientBoostingSurvival,
}


def from_lightgbm(
    source: Any, *, use_levels: bool = True, pandas_columns: Iterable[int | str] | None = None
) -> HistGradientBoosting:
    """A model of LightGBM as a fitted `HistGradientBoosting*`. LightGBM need not be installed.

    Parameters
    ----------
    source : path, str, bytes, or a Booster or fitted estimator of LightGBM
        A model file, or its contents. Nothing in it is run as code.
    use_levels : bool, default=True
        Whether a column that had pandas' categorical type is given by its levels, or by its codes.
    pandas_columns : list of names or positions, optional
        The columns that had that type. It is needed only if an error asks for it.

    Raises
    ------
    ValueError
        If the model is damaged, or has linear trees.
    """
    booster = source.booster_ if hasattr(type(source), "booster_") else source
    live = hasattr(booster, "model_to_string")
    document = lightgbm.parse(booster.model_to_string() if live else _contents(source, "tree"))
    return from_lightgbm_document(document, use_levels, pandas_columns, source)


def from_lightgbm_document(
    document: lightgbm.Document,
    use_levels: bool = True,
    pandas_columns: Iterable[int | str] | None = None,
    source: object = None,
) -> HistGradientBoosting:
    if not use_levels:
        document = replace(document, pandas_categorical=None)
    listed, names = None, document.feature_names
    if pandas_columns is not None:
        given = [x.replace(" ", "_") if isinstance(x, str) else x for x in pandas_columns]
        listed = column_positions(given, names, len(names), "pandas_columns")
    model = _with_classes_of(source, lightgbm.to_model(document, listed))
    with refusing_damage("this LightGBM model"):
        settings = lightgbm_objectives.estimator_settings(document)
        return _estimator(model, lightgbm_objectives.purpose_of(document), settings)


def from_xgboost(source: Any, *, use_levels: bool = True) -> HistGradientBoosting:
    """A model of XGBoost as a fitted `HistGradientBoosting*`. XGBoost need not be installed.

    Parameters
    ----------
    source : path, str, bytes, or a Booster or fitted estimator of XGBoost
        A file of JSON or UBJSON, or its contents. Nothing in it is run as code. An estimator that
        stopped early, and its file, give the rounds up to the best one, as in its own `predict`.
    use_levels : bool, default=True
        Whether a column whose levels the model stores is given by those, or by its codes.

    Raises
    ------
    ValueError
        If the model is damaged, or is linear.
    """
    is_estimator = hasattr(source, "get_booster")
    booster = source.get_booster() if is_estimator else source
    live = hasattr(booster, "save_raw")
    document = xgboost.parse(booster.save_raw("ubj") if live else _contents(source, "{"))
    model = xgboost.to_model(document, use_levels)
    with refusing_damage("this XGBoost model"):
        notes = Fields(document["learner"].get("attributes", {}), "attributes").values
        if is_estimator or "scikit_learn" in notes:
            model = up_to_best_round(model, notes)
        if is_estimator and source.missing is not None:
            model = replace(model, header=replace(model.header, missing=float(source.missing)))
        return xgboost_estimator(document, model)


def up_to_best_round(model: Model, attributes: Mapping[str, str]) -> Model:
    if "best_iteration" not in attributes:
        return model
    model = model.stages(max(int(attributes["best_iteration"]), 0) + 1)
    return replace(model, ensemble=model.ensemble.settled())


def xgboost_estimator(document: dict[str, Any], model: Model) -> HistGradientBoosting:
    purpose = xgboost_objectives.purpose_of(document, model.n_outputs)
    if purpose.loss == "log_loss" and model.labels is None:  # binary:logitraw
        purpose = replace(purpose, task="classification", multilabel=True)
        model = replace(model, link=Logit(), labels=purpose.labels(model.n_outputs))
    return _estimator(model, purpose, {})


def column_positions(
    columns: Iterable[int | str], names: Sequence[str], n_columns: int, parameter: str
) -> list[int]:
    numbers, positions = {name: j for j, name in enumerate(names)}, list[int]()
    for column in [columns] if isinstance(columns, str) else columns:
        position = numbers.get(column, -1) if isinstance(column, str) else column
        if not (isinstance(position, Integral) and 0 <= position < n_columns):
            raise ValueError(f"{parameter} has {column!r}, which is not a column of the model.")
        positions.append(int(position))
    return positions


def _contents(source: Any, opening: str) -> str | bytes:
    """Text is a path, unless it opens as a model does and has a line break or a quote."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, str) and source.lstrip().startswith(opening) and {*'\n"'} & {*source}:
        return source
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"source must be a path, bytes or a model, not a {type(source).__name__}.")
    return Path(source).read_bytes()


def _with_classes_of(source: object, model: Model) -> Model:
    """LightGBM's classifier knows the labels that its file has only numbers for."""
    classes = np.asarray(getattr(source, "classes_", ()))
    if model.labels is None or len(classes) != len(model.labels.classes):
        return model
    return replace(model, labels=Labels(classes))


def _estimator(
    model: Model, purpose: Purpose, settings: Mapping[str, object]
) -> HistGradientBoosting:
    model = _in_log_odds(model)
    trees, schema = model.trees, model.trees.schema
    parameters = {"loss": purpose.loss, **purpose.settings, **settings}
    parameters |= {"max_iter": max(model.n_stages, 1), "forest": trees.reweighting.averages}
    parameters["parallel_trees"] = trees.trees_per_stage * trees.grown.width // model.n_outputs
    if trees.grown.width > 1:
        parameters["vector_leaves"] = True
    if schema.categories.keys() - schema.declared:
        parameters["categorical_features"] = list(schema.categories)
    estimator = _ESTIMATORS[purpose.task]()
    check_stored_parameters(estimator, parameters)
    estimator.__dict__.update(parameters)
    return estimator._adopt(model, History(seed=0))


def _in_log_odds(model: Model) -> Model:
    """The same probabilities, from the scores that our classifiers train."""
    trees, link = model.trees, model.link
    forest = trees.grown
    if isinstance(link, Logit) and link.scale != 1:
        forest = replace(forest, values=forest.values * link.scale)
        trees = replace(trees, source=forest, baseline=trees.baseline * link.scale)
    elif isinstance(link, Softmax) and model.n_outputs == 2:  # whose difference is one score
        values = (forest.value_rows * np.where(forest.value_outputs, 1, -1)).sum(axis=1)
        forest = replace(forest, values=values, outputs=0 * forest.outputs, width=1)
        trees = replace(trees, source=forest, baseline=np.diff(trees.baseline))
    else:
        return model
    return replace(model, ensemble=trees, link=Logit())
