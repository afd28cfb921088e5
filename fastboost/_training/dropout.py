"""Which trees a stage of DART drops, and how it then shares their place with its own.

The method is from Rashmi and Gilad-Bachrach (2015). The options are LightGBM's and XGBoost's.
"""

from dataclasses import dataclass

import numpy as np

NORMALIZATIONS = "equal", "tree", "forest"


@dataclass(frozen=True)
class Dropout:
    rate: float
    skip: float = 0.0  # the chance that a stage drops nothing
    most: int | None = None
    normalization: str = "equal"
    by_weight: bool = False  # whether heavier trees are likelier to be dropped
    at_least_one: bool = False
    whole_stages: bool = True  # whether a stage's trees are dropped together, and count as one
    spares_earlier_fits: bool = False

    def draw(self, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The positions to drop, given each candidate's weight with its learning rate."""
        if not len(weights) or rng.random() < self.skip:
            return np.empty(0, np.int64)
        weights = weights if self.by_weight else np.ones(len(weights))
        mean, rate = weights.mean(), self.rate
        if self.most is not None:
            # The square has no deeper reason than that LightGBM's tuned settings rely on it.
            rate = min(rate, self.most / len(weights) / mean**2)
        dropped = np.flatnonzero(rng.random(len(weights)) < rate * weights / mean)[: self.most]
        if self.at_least_one and not len(dropped):
            return rng.choice(len(weights), 1, p=weights / weights.sum())
        return dropped

    def factors(self, n_dropped: int, learning_rate: float) -> tuple[float, float]:
        """What multiplies the dropped trees, and what multiplies the new ones."""
        if self.normalization == "forest":
            return 1 / (1 + learning_rate), 1 / (1 + learning_rate)
        total = n_dropped + (learning_rate if self.normalization == "tree" else 1)
        return n_dropped / total, 1 / total
