"""Loading an estimator of any kind from its file."""

import io
import os
from pathlib import Path

from .._formats import xgboost
from .._formats.files import read_file, refusing_damage, unpack_fields
from .._formats.lightgbm.text import is_model_text
from .._formats.stored import Fields, require
from .._formats.xgboost import exact
from .._formats.xgboost.document import is_model_data
from . import storing
from .adaboost import AdaBoostClassifier, AdaBoostRegressor, LogitBoostClassifier
from .auto import AutoBoostClassifier, AutoBoostRegressor
from .base import Estimator
from .gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor
from .hist_gradient_boosting import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from .importing import from_lightgbm, from_xgboost, up_to_best_round
from .ranker import HistGradientBoostingRanker
from .survival import HistGradientBoostingSurvival

ESTIMATORS: dict[str, type[Estimator]] = {
    kind.__name__: kind
    for kind in (
        AdaBoostClassifier,
        AdaBoostRegressor,
        AutoBoostClassifier,
        AutoBoostRegressor,
        GradientBoostingClassifier,
        GradientBoostingRegressor,
        HistGradientBoostingClassifier,
        HistGradientBoostingRanker,
        HistGradientBoostingRegressor,
        HistGradientBoostingSurvival,
        LogitBoostClassifier,
    )
}


def load(path: str | os.PathLike[str]) -> Estimator:
    """The estimator that `save` wrote. Nothing in the file is run as code.

    A file of LightGBM or XGBoost is opened as by `from_lightgbm` or `from_xgboost`.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, or has a newer format than this release reads.
    """
    with open(path, "rb") as file:
        start = file.read(256)
    if is_model_text(start):
        return from_lightgbm(Path(os.fsdecode(path)))
    if not is_model_data(start):
        return read_file(path, _as_it_predicts)
    data = Path(os.fsdecode(path)).read_bytes()
    if exact.ATTRIBUTE.encode() in data:
        document = xgboost.parse(data)
        with refusing_damage(f"{os.fspath(path)!r} as a fastboost model"):
            if (ours := exact.detach(document)) is not None:
                return _as_it_predicts(unpack_fields(io.BytesIO(ours)))
    return from_xgboost(data)


def _as_it_predicts(fields: Fields) -> Estimator:
    """An estimator of `compat.xgboost` saves all its rounds, but predicts up to the best."""
    estimator = build_estimator(fields)
    if "xgboost" in fields.values:
        notes = fields.part("xgboost").get("attributes", dict)
        if "scikit_learn" in notes:
            estimator._adopt(up_to_best_round(estimator._model, notes), estimator._history)
    return estimator


def build_estimator(fields: Fields) -> Estimator:
    name = fields.get("estimator", str)
    require(name in ESTIMATORS, "its estimator is unknown to this release")
    parameters, model, history = storing.restore(ESTIMATORS[name], fields, trusted=False)
    estimator = ESTIMATORS[name]()
    storing.check_stored_parameters(estimator, parameters)
    estimator.__dict__.update(parameters)
    return estimator._adopt(model, history)
