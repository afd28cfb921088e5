"""Loading an estimator of any kind from its file."""

import os

from .._formats.files import read_file
from .._formats.stored import Fields, require
from . import storing
from .adaboost import AdaBoostClassifier, AdaBoostRegressor, LogitBoostClassifier
from .base import Estimator
from .gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor
from .hist_gradient_boosting import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from .ranker import HistGradientBoostingRanker
from .survival import HistGradientBoostingSurvival

ESTIMATORS: dict[str, type[Estimator]] = {
    kind.__name__: kind
    for kind in (
        AdaBoostClassifier,
        AdaBoostRegressor,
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

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, or has a newer format than this release reads.
    """
    return read_file(path, _build)


def _build(fields: Fields) -> Estimator:
    name = fields.get("estimator", str)
    require(name in ESTIMATORS, "its estimator is unknown to this release")
    parameters, model, history = storing.restore(ESTIMATORS[name], fields, trusted=False)
    estimator = ESTIMATORS[name]()
    storing.check_stored_parameters(estimator, parameters)
    estimator.__dict__.update(parameters)
    return estimator._adopt(model, history)
