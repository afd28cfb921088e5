"""Objectives as our losses, and those that fastboost does not have itself."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, logit

from .. import _kernels as kernels
from .._data.targets import Targets
from .._objectives import losses
from .._objectives.searched import MAX_REBOUND, NumpyLoss
from .._training.loop import Stage
from ._data import Data

Pair = tuple[np.ndarray, np.ndarray]  # gradients and Hessians

# Links: from raw scores to predictions, both with a row for each output.


def identity(raw: np.ndarray) -> np.ndarray:
    return raw


def exponential(raw: np.ndarray) -> np.ndarray:
    return kernels.exp_of(raw)


def sigmoid(raw: np.ndarray) -> np.ndarray:
    return expit(raw)


def softmax(raw: np.ndarray) -> np.ndarray:
    return kernels.probabilities(raw, 1).T


def step(raw: np.ndarray) -> np.ndarray:
    return (raw > 0).astype(float)


def link_of(booster: Any) -> Callable[[np.ndarray], np.ndarray]:
    """That of a fitted estimator of ours."""
    links = {losses.Tweedie: exponential, losses.Binomial: sigmoid, losses.Multinomial: softmax}
    return links.get(type(booster._loss), identity)


@dataclass
class Objective:
    params: dict[str, Any] = field(default_factory=dict)  # of our estimator
    link: Callable[[np.ndarray], np.ndarray] = identity
    n_classes: int = 0  # if the targets are class numbers
    loss: losses.BaseLoss | None = None  # in place of the estimator's own
    curvature: float = 1.0  # the other library's Hessians are this multiple of ours
    start: Any = None  # the first raw score, if not the loss's best constant
    row_factors: np.ndarray | None = None  # for the training weights
    applies_weights: bool = False  # itself, so that the estimator must not


class Derivatives(NumpyLoss):
    """A loss known only by a NumPy function of (y, raw), with the rows along the last axis."""

    def __init__(self, function: Callable[..., Pair], n_outputs: int) -> None:
        super().__init__(n_outputs)
        self.function = function

    def derivatives(self, targets: Targets, raw: np.ndarray) -> Pair:
        gradients, hessians = self.function(targets.y, raw)
        return np.ascontiguousarray(gradients, float), np.asarray(hessians, float)

    def gradients(self, targets: Targets, raw: np.ndarray) -> np.ndarray:
        return self.derivatives(targets, raw)[0]

    def baseline(self, targets: Targets, offset: np.ndarray | None) -> np.ndarray:
        """One Newton step from zero, as in XGBoost, or the minimum if that step overshoots it."""

        def sums(start: np.ndarray) -> np.ndarray:
            pair = self.derivatives(targets, start[:, None] + np.zeros(targets.n_rows))
            return np.array([[targets.sum(row) for row in rows] for rows in pair])

        zero = np.zeros(self.n_outputs)
        slopes, hessians = sums(zero)
        step = -slopes / np.maximum(hessians, 1e-6)
        if (sums(step)[0] * np.sign(step) <= MAX_REBOUND * np.abs(slopes)).all():
            return step
        return self.best_constant(targets, zero, np.zeros(targets.n_rows))


class ClippedGradient(losses.Huber):
    """LightGBM's Huber loss, whose leaves take the mean gradient and not a line search."""

    has_curvature = True
    needs_details = False

    def row_pass(
        self, targets: Targets, raw: np.ndarray, stage: Stage | None = None, **outputs: Any
    ) -> Any:
        return super().row_pass(targets, raw, stage, **{**outputs, "newton": False})


def robust_start(start: Any, data: Data) -> np.ndarray:
    """A robust loss's first score, kept within the targets' deciles where outliers pull it away."""
    deciles = np.quantile(data.y, [0.1, 0.9], -1, method="inverted_cdf", weights=data.weights)
    return np.clip(start, *deciles)


def from_derivatives(function: Callable[..., Pair], data: Data, **fields: Any) -> Objective:
    return Objective(loss=Derivatives(function, data.n_targets), **fields)


def from_user(function: Callable[[np.ndarray], Any], n_outputs: int, **fields: Any) -> Objective:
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

    return Objective(loss=Derivatives(derivatives, n_outputs), applies_weights=True, **fields)


def log_linear(loss: str, power: float = 1.5, curvature: float = 1.0) -> Objective:
    return Objective({"loss": loss, "tweedie_power": power}, exponential, curvature=curvature)


def logistic_derivatives(y: np.ndarray, raw: np.ndarray) -> Pair:
    p = expit(raw)
    return p - y, p * (1 - p)


def log_odds(shares: Any) -> np.ndarray:
    return logit(np.clip(shares, 1e-15, 1 - 1e-15))


def logistic(data: Data, positive_weight: float = 1.0) -> Objective:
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
            logistic_derivatives, data, link=sigmoid, start=start, row_factors=factors
        )
    if y.ndim > 1:
        return Objective(link=sigmoid, loss=losses.Binomial(len(y)))
    return Objective(link=sigmoid, n_classes=2, row_factors=factors)


def is_binary(y: np.ndarray) -> bool:
    return bool(((y == 0) | (y == 1)).all())


def multinomial(data: Data, n_classes: int, curvature: float) -> Objective:
    if data.y.ndim > 1 or not np.isin(data.y, np.arange(n_classes)).all():
        raise ValueError(f"With num_class={n_classes}, y must hold 0 to {n_classes - 1}.")
    two_outputs = losses.Multinomial(2) if n_classes == 2 else None  # where ours would have one
    return Objective({}, softmax, n_classes, two_outputs, curvature)
