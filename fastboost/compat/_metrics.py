"""The other libraries' metrics, through our compiled losses wherever those can give them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

from .. import _kernels as kernels
from .._estimators.metrics import _auc
from .._estimators.tasks import by_row
from .._objectives import losses
from ._objectives import exponential, is_binary, sigmoid, softmax


@dataclass
class Scored:
    """An evaluation set after some round."""

    targets: Any
    raw: np.ndarray
    link: Callable[[np.ndarray], np.ndarray]

    @cached_property
    def predictions(self) -> np.ndarray:
        return np.ascontiguousarray(self.link(self.raw))

    @property
    def weights(self) -> np.ndarray | None:
        """As the user gave them, or None if they are all 1."""
        targets = self.targets
        if targets.weights is not None:
            return targets.weights * targets.weight_unit
        return None if targets.weight_unit == 1 else np.full(targets.n_rows, targets.weight_unit)

    @property
    def group(self) -> np.ndarray | None:
        return np.diff(self.targets.starts) if hasattr(self.targets, "starts") else None

    def for_user(self, raw: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Copies of the targets and the predictions."""
        return self.targets.y.T.astype(float), by_row(self.raw if raw else self.predictions).copy()

    def mean(self, values: np.ndarray) -> float:
        rows = np.atleast_2d(values).astype(float)
        return sum(self.targets.mean(row) for row in rows) / len(rows)

    def loss(self, kind: Any, scores: np.ndarray, parameter: Any = 0.0) -> float:
        return kind(len(scores), parameter).mean(self.targets, scores) / len(scores)


Metric = Callable[[Scored], float]
Measure = Callable[[Scored], list[tuple[str, float, bool]]]  # each result's name, value, maximise


def named(name: str, metric: Metric, maximise: bool = False) -> Measure:
    return lambda scored: [(name, float(metric(scored)), maximise)]


def pointwise(function: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Metric:
    """The mean of a function of the targets and the predictions."""

    def metric(scored: Scored) -> float:
        with np.errstate(all="ignore"):
            values = function(scored.targets.y, scored.predictions)
        return scored.mean(values) if np.isfinite(values).all() else float(np.sum(values**2))

    return metric


def mse(scored: Scored) -> float:
    return 2 * scored.loss(losses.SquaredError, scored.predictions)


def rmse(scored: Scored) -> float:
    return math.sqrt(mse(scored))


def mae(scored: Scored) -> float:
    return scored.loss(losses.AbsoluteError, scored.predictions)


def r2(scored: Scored) -> float:
    variance = scored.mean((scored.targets.y - scored.mean(scored.targets.y)) ** 2)
    return 1 - mse(scored) / variance if variance else float(mse(scored) == 0)


def pinball(scored: Scored, quantile: Any) -> float:
    return scored.loss(losses.Quantile, scored.predictions, quantile)


def huber(scored: Scored, delta: float) -> float:
    return scored.loss(losses.Huber, scored.predictions, delta)


def tweedie(scored: Scored, power: float) -> float:
    """The negated log-likelihood, without the terms that do not depend on the prediction."""
    logs = scored.raw
    if scored.link is not exponential:
        logs = kernels.log_of(np.maximum(scored.predictions, 1e-10))
    return scored.loss(losses.Tweedie, logs, power)


def gamma_deviance(scored: Scored) -> float:
    logs = kernels.log_of(np.maximum(scored.targets.y, 1e-9))
    return 2 * (tweedie(scored, 2) - scored.mean(logs) - 1)


def log_loss(scored: Scored) -> float:
    y = scored.targets.y
    if scored.link is sigmoid and (scored.targets.n_classes == 2 or is_binary(y)):
        return scored.loss(losses.Binomial, scored.raw)
    p = np.clip(scored.predictions, 1e-15, 1 - 1e-15)
    return -scored.mean(y * np.log(p) + (1 - y) * np.log1p(-p))


def error(scored: Scored, threshold: float = 0.5) -> float:
    at_zero = scored.link is sigmoid and threshold == 0.5
    return losses.error_rate(
        scored.targets, scored.raw if at_zero else scored.predictions - threshold
    )


def _need_classes(scored: Scored) -> None:
    if len(scored.raw) == 1 or not scored.targets.n_classes:
        raise ValueError("A multiclass metric needs a multiclass objective.")


def _of_true_class(scored: Scored, scores: np.ndarray) -> np.ndarray:
    return scores[scored.targets.y, np.arange(scored.targets.n_rows)]


def multi_log_loss(scored: Scored) -> float:
    _need_classes(scored)
    if scored.link is softmax:
        return losses.Multinomial(len(scored.raw)).mean(scored.targets, scored.raw)
    return -scored.mean(np.log(np.maximum(_of_true_class(scored, scored.predictions), 1e-15)))


def multi_error(scored: Scored, top: int = 1) -> float:
    _need_classes(scored)
    if top == 1:
        return losses.error_rate(scored.targets, scored.raw)
    return scored.mean((scored.raw >= _of_true_class(scored, scored.raw)).sum(axis=0) > top)


def _each_output(scored: Scored, metric: Metric) -> float:
    """The mean of a metric of two classes: over the labels, or by weight over the classes."""
    targets = scored.targets
    if targets.n_classes == 2 and len(scored.raw) == 1:
        return metric(scored)
    if hasattr(targets, "starts"):
        raise ValueError("Areas under curves are not supported for ranking. Use ndcg or map.")
    scores, shares, truths = scored.raw, None, np.atleast_2d(targets.y > 0)
    if targets.n_classes:
        scores, shares = scored.predictions, targets.class_shares()
        truths = targets.y == np.arange(len(scores))[:, None]
    values = [
        metric(
            replace(scored, targets=replace(targets, y=y.astype(np.int32), n_classes=2), raw=row)
        )
        for y, row in zip(truths, scores[:, None], strict=True)
    ]
    return float(np.average(values, weights=shares))


def auc(scored: Scored) -> float:
    return _each_output(scored, lambda two: _auc(None, two))  # type: ignore[arg-type]


def average_precision(scored: Scored) -> float:
    return _each_output(
        scored,
        lambda two: average_precision_score(two.targets.y, two.raw[0], sample_weight=two.weights),
    )


def _precision_area(scored: Scored) -> float:
    """Between thresholds, false positives rise with true ones (Davis and Goadrich, 2006)."""
    ranks = np.unique(-scored.raw[0], return_inverse=True)[1]
    weights = 1.0 if scored.targets.weights is None else scored.targets.weights
    hits, misses = (np.bincount(ranks, (scored.targets.y == k) * weights) for k in (1, 0))
    if not hits.any():
        return math.nan
    rows = hits + misses
    hits_before, rows_before = np.cumsum(hits) - hits, np.cumsum(rows) - rows
    growth = np.log1p(np.divide(rows, rows_before, out=np.zeros(len(rows)), where=rows_before > 0))
    share = hits / rows
    return float((share * (hits + (hits_before - share * rows_before) * growth)).sum() / hits.sum())


def precision_area(scored: Scored) -> float:
    return _each_output(scored, _precision_area)


def ranking(scored: Scored, cutoff: int | None, precision: bool) -> float:
    """NDCG, or mean average precision."""
    if scored.group is None:
        raise ValueError("The metrics ndcg and map are only for rankers.")
    return scored.targets.measure(scored.raw[0], cutoff, precision)
