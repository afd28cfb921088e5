"""Our metrics as the other libraries report them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data.times import as_records
from .._metrics import Metric, Scores
from .._model.model import by_row
from .._model.survival import FailureTime

Result = tuple[str, float, bool]  # a metric's name, its value, and whether higher is better
Measure = Callable[[Scores], list[Result]]


def named(name: str, metric: Callable[[Scores], float]) -> Measure:
    maximise = isinstance(metric, Metric) and metric.maximise
    return lambda scores: [(name, float(metric(scores)), maximise)]


def multiclass(metric: Metric) -> Metric:
    def checked(scores: Scores) -> float:
        if len(scores.raw) == 1 or not scores.targets.n_classes:
            raise ValueError(f"The multiclass metric {metric.name} needs a multiclass objective.")
        return metric(scores)

    return replace(metric, function=checked)


def for_user(scores: Scores, raw: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Copies of the targets and the predictions."""
    predictions = scores.raw if raw else scores.predictions
    y, bounds = scores.targets.y.T.astype(float), scores.targets.bounds
    if bounds is not None and isinstance(scores.link, FailureTime):
        y = as_records(bounds.copy())
    elif bounds is not None:
        y = np.where(bounds[1] < np.inf, bounds[0], -bounds[0])
    return y, by_row(predictions).copy()


def query_sizes(scores: Scores) -> np.ndarray | None:
    if scores.targets.qid is None:
        return None
    sizes = np.bincount(scores.targets.qid)
    return sizes[sizes > 0]
