"""The other libraries' objectives as ours, and those that fastboost does not have itself."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np
from scipy.special import expit, logit

from .._data.targets import Targets
from .._metrics import is_binary
from .._model.links import Identity, Link, Log, Logit, Softmax
from .._model.stage import Stage
from .._objectives.base import Objective, RowOutputs
from .._objectives.classification import LogLoss
from .._objectives.regression import Huber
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
    start: Any = None  # the first raw score, if not the loss's best constant
    row_factors: np.ndarray | None = None  # for the training weights
    applies_weights: bool = False  # itself, so that the trainer must not


@dataclass(eq=False)
class Derivatives(SearchedLoss):
    """A loss known only by a NumPy function of (y, raw), with the rows along the last axis."""

    function: Callable[[np.ndarray, np.ndarray], Pair]
    outputs: int

    def n_outputs(self, targets: Targets) -> int:
        return self.outputs

    def derivatives(self, targets: Targets, raw: np.ndarray) -> Pair:
        gradients, hessians = self.function(targets.y, raw)
        return np.ascontiguousarray(gradients, float), np.asarray(hessians, float)

    def gradients(self, targets: Targets, raw: np.ndarray) -> np.ndarray:
        return self.derivatives(targets, raw)[0]

    def baseline(self, targets: Targets) -> np.ndarray:
        """One Newton step from zero, as in XGBoost, or the minimum if that step overshoots it."""

        def sums(start: np.ndarray) -> np.ndarray:
            pair = self.derivatives(targets, start[:, None] + np.zeros(targets.n_rows))
            return np.array([[targets.sum(row) for row in rows] for rows in pair])

        zero = np.zeros(self.outputs)
        slopes, hessians = sums(zero)
        step = -slopes / np.maximum(hessians, 1e-6)
        if (sums(step)[0] * np.sign(step) <= MAX_REBOUND * np.abs(slopes)).all():
            return step
        return self.best_constant(targets, zero, np.zeros(targets.n_rows))


class ClippedGradient(Huber):
    """LightGBM's Huber loss, whose leaves take the mean gradient and not a line search."""

    has_curvature = True
    needs_details = False

    def row_pass(
        self,
        targets: Targets,
        raw: np.ndarray,
        stage: Stage | None = None,
        **outputs: Unpack[RowOutputs],
    ) -> list[float]:
        outputs["newton"] = False
        return super().row_pass(targets, raw, stage, **outputs)


def robust_start(start: Any, data: Data) -> np.ndarray:
    """A robust loss's first score, kept within the targets' deciles where outliers pull it away."""
    deciles = np.quantile(data.y, [0.1, 0.9], -1, method="inverted_cdf", weights=data.weights)
    return np.clip(start, *deciles)


def from_derivatives(function: Callable[..., Pair], data: Data, **fields: Any) -> Goal:
    return Goal(objective=Derivatives(function, data.n_targets), **fields)


def from_user(function: Callable[[np.ndarray], Any], n_outputs: int, **fields: Any) -> Goal:
    """`function` takes raw scores with a column for each output, and applies any weights."""

    def derivatives(y: np.ndarray, raw: np.ndarray) -> Pair:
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


def logistic_derivatives(y: np.ndarray, raw: np.ndarray) -> Pair:
    p = expit(raw)
    return p - y, p * (1 - p)


def log_odds(shares: Any) -> np.ndarray:
    return logit(np.clip(shares, 1e-15, 1 - 1e-15))


def logistic(data: Data, positive_weight: float = 1.0) -> Goal:
    """For targets from 0 to 1. The compiled loss takes only those two."""
    y = data.y
    if y.min() < 0 or y.max() > 1:
        raise ValueError("A binary or logistic objective needs two classes, or y from 0 to 1.")
    factors = None
    if positive_weight != 1:
        if y.ndim > 1:
            raise ValueError("scale_pos_weight is not supported for a y with several columns.")
        factors = np.where(y == 1, positive_weight, 1)
    if not is_binary(y):
        start = log_odds(data.mean())
        return from_derivatives(
            logistic_derivatives, data, link=Logit(), start=start, row_factors=factors
        )
    if y.ndim > 1:
        return Goal(link=Logit(), objective=LogLoss())
    return Goal(link=Logit(), n_classes=2, row_factors=factors)


def multinomial(data: Data, n_classes: int, curvature: float) -> Goal:
    if data.y.ndim > 1 or not np.isin(data.y, np.arange(n_classes)).all():
        raise ValueError(f"With num_class={n_classes}, y must hold 0 to {n_classes - 1}.")
    two_outputs = LogLoss(softmax=True) if n_classes == 2 else None  # where ours would have one
    return Goal({}, Softmax(), n_classes, two_outputs, curvature)
