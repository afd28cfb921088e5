"""Weights for the candidates' raw scores, from the loss on rows that they did not train on."""

from collections.abc import Sequence

import numpy as np

from .._data.targets import Targets
from .._model.ensemble import starting_raw
from .._objectives import Objective
from .._training.stopping import LossGauge

PICKS = 12  # so weights are multiples of a twelfth
SCALES = 1 + np.array([0, -1, 1, -2, 2, -3, 3, -4, 4, -6, 6, -8, 8, -12, -16, -24, -32]) / 40

FEWEST_JUDGES = 20  # so no row has over a twentieth of the say in a choice


def capped(weights: np.ndarray) -> np.ndarray:
    """For judging fits. A row that outweighed the rest would settle everything by chance."""
    if (parts := min(FEWEST_JUDGES, len(weights) // 10)) < 2:
        return weights
    # If k rows are capped, the others weigh as much as `parts` - k of them.
    lighter = np.cumsum(np.sort(weights))[::-1][:parts]
    return np.minimum(weights, (lighter / np.arange(parts, 0, -1)).min())


class Blender:
    """A candidate's scores are what its trees add to the rows' first raw scores."""

    def __init__(self, loss: Objective, targets: Targets, baseline: np.ndarray) -> None:
        self.start = starting_raw(baseline, targets.n_rows, targets.offset)
        self._gauge = LossGauge(loss, targets, self.start, relative=False)

    def loss(self, scores: np.ndarray) -> float:
        return -self._gauge(self.start + scores).score

    def gain(self, scores: np.ndarray) -> float:
        """The fall in loss, which keeps its digits beside a wild target."""
        return sum(self._gauge(self.start + scores).merits)

    def shares(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        """They sum to 1. Each pick adds the candidate that does the mean of the picks most good."""
        picks, total = np.zeros(len(scores)), np.zeros_like(self.start)
        for n in range(1, 1 + (PICKS if len(scores) > 1 else 1)):
            best = int(np.argmax([self.gain((total + each) / n) for each in scores]))
            picks[best] += 1
            total += scores[best]
        return picks / picks.sum()

    def scale(self, scores: np.ndarray) -> float:
        """The best factor for the scores. Under log loss it is the inverse of a temperature."""
        return float(max(SCALES, key=lambda scale: self.gain(scale * scores)))


def weighted_sum(scores: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """In a fixed order, which a product of matrices would not keep."""
    return sum((each * weight for each, weight in zip(scores, weights, strict=True)), np.zeros(1))
