"""What a metric is, the registry of those with a name, and those that are means over rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .. import _kernels as kernels
from .._data.targets import Targets
from .._model.links import Link, Log, Logit
from .._objectives import Objective
from .._objectives.base import Task
from .._objectives.classification import CrossEntropy, LogLoss, error_rate
from .._objectives.regression import AbsoluteError, Huber, Quantile, SquaredError, Tweedie
from .._objectives.smooth import Expectile


@dataclass(eq=False)
class Scores:
    """Some rows at one stage. `raw` and `predictions` have a row for each output."""

    targets: Targets
    raw: np.ndarray
    link: Link

    @cached_property
    def predictions(self) -> np.ndarray:
        return np.ascontiguousarray(self.link.response(self.raw))

    def mean(self, values: np.ndarray) -> float:
        """Over the rows and the outputs, wherever there is a target."""
        rows, targets = np.atleast_2d(self.where_known(values)).astype(float), self.targets
        return sum(targets.sum(row) / targets.known_weight for row in rows) / len(rows)

    def where_known(self, values: np.ndarray) -> np.ndarray:
        """With zeros where a target is missing."""
        return values if self.targets.known is None else np.where(self.targets.known, values, 0)

    def loss(self, objective: Objective, scores: np.ndarray) -> float:
        """Likewise."""
        return objective.mean(self.targets, scores) / len(scores)


@dataclass(frozen=True)
class Metric:
    name: str
    function: Callable[..., float]  # of Scores, and of any settings by keyword
    task: Task = "regression"
    maximise: bool = False
    summable: bool = True  # whether it is made of means over rows, which shards can sum

    def __call__(self, scores: Scores) -> float:
        return float(self.function(scores))

    def using(self, **settings: object) -> "Metric":
        return replace(self, function=partial(self.function, **settings))


METRICS: dict[str, Metric] = {}


def registered(
    task: Task = "regression", maximise: bool = False, summable: bool = True
) -> Callable[[Callable[..., float]], Metric]:
    """Register a function under its own name."""

    def register(function: Callable[..., float]) -> Metric:
        name = function.__name__
        METRICS[name] = Metric(name, function, task, maximise, summable)
        return METRICS[name]

    return register


def loss_of(objective: Objective, scale: float = 1.0) -> Metric:
    """An objective's mean loss. Under another link, that of the model's predictions."""

    def mean_loss(scores: Scores) -> float:
        raw, link = scores.raw, objective.link
        if type(link) is not type(scores.link):
            raw = link.to_raw(scores.predictions)
        return scale * objective.mean(scores.targets, raw)

    return Metric("loss", mean_loss, objective.task, summable=objective.task != "ranking")


def pointwise(function: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Metric:
    """The mean of a function of the targets and the predictions."""

    def mean(scores: Scores) -> float:
        with np.errstate(all="ignore"):
            values = scores.where_known(function(scores.targets.y, scores.predictions))
        return scores.mean(values) if np.isfinite(values).all() else float(np.sum(values**2))

    return Metric("mean", mean)


# Regression.


@registered()
def mse(scores: Scores) -> float:
    return 2 * scores.loss(SquaredError(), scores.predictions)


@registered()
def rmse(scores: Scores) -> float:
    return math.sqrt(mse(scores))


@registered()
def mae(scores: Scores) -> float:
    return scores.loss(AbsoluteError(), scores.predictions)


@registered(maximise=True)
def r2(scores: Scores) -> float:
    variance = scores.mean((scores.targets.y - scores.mean(scores.targets.y)) ** 2)
    return 1 - mse(scores) / variance if variance else float(mse(scores) == 0)


@registered()
def pinball(scores: Scores, quantile: Any = 0.5) -> float:
    return scores.loss(Quantile(quantile), scores.predictions)


@registered()
def expectile_loss(scores: Scores, expectile: Any = 0.5) -> float:
    return 2 * scores.loss(Expectile(expectile), scores.predictions)


@registered()
def huber_loss(scores: Scores, delta: float = 1.0) -> float:
    return scores.loss(Huber(delta), scores.predictions)


@registered()
def tweedie_loss(scores: Scores, power: float = 1.5) -> float:
    """The negated log-likelihood, without the terms that do not depend on the prediction."""
    logs = scores.raw
    if not isinstance(scores.link, Log):
        logs = kernels.log_of(np.maximum(scores.predictions, 1e-10))
    return scores.loss(Tweedie(power), logs)


@registered()
def gamma_deviance(scores: Scores) -> float:
    logs = kernels.log_of(np.maximum(scores.targets.y, 1e-9))
    return 2 * (tweedie_loss.using(power=2)(scores) - scores.mean(logs) - 1)


# Classification.


def is_binary(y: np.ndarray) -> bool:
    return bool(((y == 0) | (y == 1)).all())


def _is_multiclass(scores: Scores) -> bool:
    return len(scores.raw) > 1 and scores.targets.n_classes > 0


def _of_true_class(scores: Scores, values: np.ndarray) -> np.ndarray:
    return values[scores.targets.y, np.arange(scores.targets.n_rows)]


@registered("classification")
def log_loss(scores: Scores) -> float:
    targets, link = scores.targets, scores.link
    if _is_multiclass(scores):
        if link.gives_odds and not isinstance(link, Logit):
            return LogLoss(softmax=True).mean(targets, link.logits(scores.raw))
        return -scores.mean(np.log(np.maximum(_of_true_class(scores, scores.predictions), 1e-15)))
    if link.gives_odds:
        return scores.loss(
            LogLoss() if targets.n_classes else CrossEntropy(), link.logits(scores.raw)
        )
    p = np.clip(scores.predictions, 1e-15, 1 - 1e-15)
    return -scores.mean(targets.y * np.log(p) + (1 - targets.y) * np.log1p(-p))


@registered("classification")
def kullback_leibler(scores: Scores) -> float:
    """The log loss, less that of predicting the targets themselves."""
    if scores.targets.n_classes:
        return log_loss(scores)
    return log_loss(scores) - CrossEntropy().least(scores.targets) / len(scores.raw)


@registered("classification")
def error(scores: Scores, threshold: float = 0.5, top: int = 1, ties_miss: bool = False) -> float:
    """The share of rows whose class is not among the `top` likeliest.

    A tie for the first place goes to the first class, unless `ties_miss`.
    """
    if top > 1 or ties_miss:
        return scores.mean((scores.raw >= _of_true_class(scores, scores.raw)).sum(axis=0) > top)
    by_raw = _is_multiclass(scores) or (scores.link.gives_odds and threshold == 0.5)
    return error_rate(scores.targets, scores.raw if by_raw else scores.predictions - threshold)
