"""The links of survival models, which also turn a raw score into a curve over time."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_ndtr

from .. import _kernels as kernels
from .links import Link, Log

# For each kind of noise, the negated logarithm of its probability of exceeding a value.
NOISE_HAZARDS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "normal": lambda z: -log_ndtr(-z),
    "logistic": lambda z: -log_expit(-z),
    "extreme": kernels.exp_of,
}


@dataclass(frozen=True, eq=False)
class ProportionalHazards(Log):
    """It predicts the factor by which a row's hazard exceeds the baseline, a step function."""

    name = "proportional_hazards"
    times: np.ndarray = field(default_factory=lambda: np.empty(0))  # of the steps
    log_hazards: np.ndarray = field(default_factory=lambda: np.empty(0))  # cumulative, from each
    n_stages: int = 0  # of the model whose baseline this is

    def __post_init__(self) -> None:
        steps = self.times, self.log_hazards
        rising = all(np.isfinite(row).all() and (np.diff(row) >= 0).all() for row in steps)
        if not rising or len(self.times) != len(self.log_hazards):
            raise ValueError("the link's times and log_hazards must rise together")

    def after(self, scales: ArrayLike) -> Link:
        return self if np.size(scales) == self.n_stages else ProportionalHazards()

    def risks(self, raw: np.ndarray) -> np.ndarray:
        return raw

    def cumulative_hazards(self, raw: np.ndarray, times: np.ndarray) -> np.ndarray:
        """With a row for each raw score, and a column for each time."""
        if not len(self.times):
            raise ValueError(
                "This model has only some of the stages that its baseline hazard was fitted for. "
                "In fastboost.compat, stop with EarlyStopping(save_best=True)."
            )
        steps = np.searchsorted(self.times, times, "right") - 1
        return kernels.exp_of(raw[:, None] + self.log_hazards[steps]) * (steps >= 0)


@dataclass(frozen=True)
class FailureTime(Log):
    """The logarithm of the time is the raw score plus `scale` times some noise."""

    name = "failure_time"
    distribution: str = "normal"
    scale: float = 1.0

    def __post_init__(self) -> None:
        if self.distribution not in NOISE_HAZARDS or not self.scale > 0:
            raise ValueError("the link's distribution or scale is not valid")

    def risks(self, raw: np.ndarray) -> np.ndarray:
        return -raw

    def cumulative_hazards(self, raw: np.ndarray, times: np.ndarray) -> np.ndarray:
        noise = (kernels.log_of(times) - raw[:, None]) / self.scale
        return NOISE_HAZARDS[self.distribution](noise) * (times > 0)


SurvivalLink = ProportionalHazards | FailureTime
