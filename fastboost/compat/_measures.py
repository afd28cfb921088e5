"""Our metrics as the other libraries report them."""

from collections.abc import Callable
from dataclasses import replace

from .._metrics import Metric, Scores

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
