"""The other libraries' ways to choose each stage's rows."""

from dataclasses import dataclass

import numpy as np

from .. import _kernels as kernels
from .._boosting.gradient import LossRule

PROBE_ROWS = 50_000  # from which a threshold is estimated


def _probe(sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return sizes if len(sizes) <= PROBE_ROWS else rng.choice(sizes, PROBE_ROWS)


def _draw(rule: LossRule, chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Scale the rows' statistics, so that their sums over the sample are unbiased."""
    rule.stats /= np.maximum(chances, 1e-6, dtype=np.float32)[:, None]
    return rng.random(len(chances), np.float32) < chances


@dataclass
class Bagging:
    """A uniform sample, drawn again every `period` stages."""

    share: float
    period: int = 1

    def __call__(self, rule: LossRule, stage: int, seed: int) -> np.ndarray | None:
        if stage % self.period == 0:
            self._mask = np.empty(rule.sample.n_rows, bool)
            kernels.sample_rows(self._mask, self.share, seed, 0, rule.team.n_threads)
        return self._mask


@dataclass
class OneSide:
    """GOSS (Ke et al., 2017): the rows with the largest gradients, and a sample of the others."""

    top_share: float
    other_share: float
    first_stage: int

    def __call__(self, rule: LossRule, stage: int, seed: int) -> np.ndarray | None:
        if stage < self.first_stage or self.top_share == 1:
            return None
        rng = np.random.default_rng(seed)
        sizes = np.abs(rule.stats[..., 0] * rule.stats[..., 1]).sum(axis=0)
        top = sizes >= np.quantile(_probe(sizes, rng), 1 - self.top_share)
        return _draw(rule, np.where(top, 1, self.other_share / (1 - self.top_share)), rng)


@dataclass
class MinimalVariance:
    """Ibragimov and Gusev, 2019: a row's chance follows the size of its derivatives, up to 1."""

    share: float

    def __call__(self, rule: LossRule, stage: int, seed: int) -> np.ndarray | None:
        rng = np.random.default_rng(seed)
        gradients, hessians = (
            rule.stats[..., 0] * np.float64(rule.gradient_unit),
            rule.stats[..., 1],
        )
        sizes = np.sqrt((gradients**2 + 0.1 * hessians**2).sum(axis=0)) + 1e-300
        ordered = np.sort(_probe(sizes, rng))
        # If the rows above each one were certain, this threshold would give the wanted count.
        uncertain = self.share * len(ordered) - np.arange(len(ordered))[::-1]
        threshold = (np.cumsum(ordered)[uncertain > 0] / uncertain[uncertain > 0]).min()
        return _draw(rule, np.minimum(sizes, threshold) / threshold, rng)
