"""The other libraries' objectives as ours."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import logit

from .._data.targets import Targets
from .._metrics import is_binary
from .._model.links import Identity, Link, Log, Logit, Softmax
from .._objectives.base import OBJECTIVES, Objective
from .._objectives.classification import LogLoss
from .._objectives.searched import MAX_REBOUND, SearchedLoss
from ._reading import Data

Pair = tuple[np.ndarray, np.ndarray]  # gradients and Hessians


@dataclass
class Goal:
    """What one of the other library's objectives comes to."""

    params: dict[str, Any] = field(default_factory=dict)  # of our estimator
    link: Link = field(default_factory=Identity)
    n_classes: int = 0  # if the targets are class numbers
    objective: Objective | None = None  # in place of the estimator's own
    curvature: float = 1.0  # the other library's Hessians are this multiple of ours
    steepness: float = 1.0  # and its gradients this one, under a loss whose leaves are searched
    start: Any = None  # the first raw score, or a function of (objective, targets) that gives it
    row_factors: np.ndarray | None = None  # for the training weights
    applies_weights: bool = False  # itself, so that the trainer must not

    @property
    def is_written(self) -> bool:
        """Whether it is a user's function, which says nothing of what the scores mean."""
        return isinstance(self.objective, Derivatives)

    @property
    def task(self) -> str:
        """That of the estimator of ours that has this loss."""
        return OBJECTIVES[self.params.get("loss", "squared_error")].task


@dataclass(eq=False)
class Derivatives(SearchedLoss):
    """A user's loss, known only by a function of raw scores with a row for each output."""

    function: Callable[[np.ndarray], Pair]
    outputs: int

    def n_outputs(self, targets: Targets) -> int:
        return self.outputs

    def derivatives(self, targets: Targets, raw: np.ndarray) -> Pair:
        gradients, hessians = self.function(raw)
        return np.ascontiguousarray(gradients, float), np.asarray(hessians, float)

    def gradients(self, targets: Targets, raw: np.ndarray) -> np.ndarray:
        return self.derivatives(targets, raw)[0]


def newton_start(origin: Any, objective: Objective, targets: Targets) -> np.ndarray:
    """One Newton step from a constant, as in XGBoost, or the minimum if that step overshoots it."""
    targets = replace(targets, offset=None)
    loss = objective.bind(targets)
    assert isinstance(loss, SearchedLoss)

    def sums(start: np.ndarray) -> np.ndarray:
        pair = loss.derivatives(targets, start[:, None] + np.zeros(targets.n_rows))
        return np.array([[targets.sum(row) for row in rows] for rows in pair])

    start = origin + np.zeros(loss.n_outputs(targets))
    slopes, hessians = sums(start)
    step = -slopes / np.maximum(hessians, 1e-6)
    if (sums(start + step)[0] * np.sign(step) <= MAX_REBOUND * np.abs(slopes)).all():
        return start + step
    return loss.baseline(targets)


def robust_start(start: Any, data: Data) -> np.ndarray:
    """A robust loss's first score, kept within the targets' deciles where outliers pull it away."""
    deciles = np.quantile(data.y, [0.1, 0.9], -1, method="inverted_cdf", weights=data.weights)
    return np.clip(start, *deciles)


def from_user(function: Callable[[np.ndarray], Any], n_outputs: int, **fields: Any) -> Goal:
    """`function` takes raw scores with a column for each output, and applies any weights."""

    def derivatives(raw: np.ndarray) -> Pair:
        gradients, hessians = function(raw[0].copy() if n_outputs == 1 else raw.T.copy())
        return by_output(gradients, raw.shape), by_output(hessians, raw.shape)

    def by_output(values: Any, shape: tuple[int, ...]) -> np.ndarray:
        values = np.asarray(values, float)
        if values.shape not in (shape[::-1], (shape[0] * shape[1],)):
            raise ValueError(
                f"The objective returned shape {values.shape} for {shape[1]} rows and "
                f"{shape[0]} output(s)."
            )
        return values.reshape(shape[::-1]).T

    return Goal(objective=Derivatives(derivatives, n_outputs), applies_weights=True, **fields)


def log_linear(loss: str, power: float = 1.5, curvature: float = 1.0) -> Goal:
    return Goal({"loss": loss, "tweedie_power": power}, Log(), curvature=curvature)


def log_odds(shares: Any) -> np.ndarray:
    return logit(np.clip(shares, 1e-15, 1 - 1e-15))


def positive_factors(y: np.ndarray, positive_weight: float) -> np.ndarray | None:
    """What `scale_pos_weight` multiplies each row's weight by."""
    if positive_weight == 1:
        return None
    if y.ndim > 1:
        raise ValueError("scale_pos_weight is not supported for a y with several columns.")
    return np.where(y == 1, positive_weight, 1)


def logistic(data: Data, as_classes: bool, positive_weight: float = 1.0) -> Goal:
    """For targets from 0 to 1. With `as_classes`, those of only 0 and 1 make a classifier."""
    y = data.y
    if y.min() < 0 or y.max() > 1:
        raise ValueError("A binary or logistic objective needs two classes, or y from 0 to 1.")
    factors = positive_factors(y, positive_weight)
    if not (as_classes and is_binary(y)):
        start = None if is_binary(y) else log_odds(data.mean())
        return Goal({"loss": "cross_entropy"}, Logit(), start=start, row_factors=factors)
    return Goal({"loss": "log_loss"}, Logit(), 2 if y.ndim == 1 else 0, row_factors=factors)


def multinomial(data: Data, n_classes: int, curvature: float) -> Goal:
    if data.y.ndim > 1 or not np.isin(data.y, np.arange(n_classes)).all():
        raise ValueError(f"With num_class={n_classes}, y must hold 0 to {n_classes - 1}.")
    two_outputs = LogLoss(softmax=True) if n_classes == 2 else None  # where ours would have one
    return Goal({"loss": "log_loss"}, Softmax(), n_classes, two_outputs, curvature)
