"""Level means in continued training, where the model may know more of a level than the rows do.

The stored means may hold a training row's own target, so the row never reads them. It reads what
the other folds of its batch would lead one to expect of a mean over all the rows that the level has
had. That keeps the scale that the trees are used to, however small the batch is. Without it, new
trees would learn each level's effect a second time.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from .level_means import FOLDS, PRIOR_ROWS, FoldMeans, in_other_folds, total
from .targets import Targets

EXPLAINED_SHARE_RANGE = 0.001, 0.95  # since a small batch gives a rough estimate of it
# New rows take the place of as many old ones, but a level may keep this many. With more, the
# stored means would be steadier than those that trees grow on, and bias a skewed target.
PAST_ROWS = 10


class PooledMeans(FoldMeans):
    """`counts` has each slot's rows in the largest batch so far.

    A target's `centre` is where the batch's overall mean lies on the scale of the stored means.
    """

    def __init__(
        self,
        slots: np.ndarray,
        counts: np.ndarray,
        targets: Targets,
        of_gradients: bool,
        centres: Sequence[float] = (),
    ) -> None:
        super().__init__(slots, len(counts), targets, of_gradients)
        self._centres, self._rows = centres, count_slots(slots, len(counts), targets)
        self._absent_rows = np.fmax(counts - self._rows, 0)
        self._explained = float(np.clip(self.explained_share, *EXPLAINED_SHARE_RANGE))

    def _expected(
        self, k: int, sums: np.ndarray, weights: np.ndarray, size: np.ndarray, centre: float
    ) -> np.ndarray:
        """The smoothed mean to expect of rows that weigh `size`, given those that were seen."""
        row_weight = self._sums[k].row_weight
        shrinkage = row_weight * (1 - self._explained) / self._explained
        unseen = np.maximum(size - weights, 0) / (weights + shrinkage)
        seen = np.divide(size, weights, out=np.ones(size.shape), where=weights > size)
        return (sums * (seen + unseen) + centre * size) / (size + PRIOR_ROWS * row_weight)

    def lookups(self) -> Iterator[np.ndarray]:
        """They are those of a first fit if no slot has had more rows and the centres are 0."""
        for k, (excess, weights, row_weight, _) in enumerate(self._sums):
            others = in_other_folds(weights)
            size = others + row_weight * self._absent_rows[:, None]
            means = self._expected(k, in_other_folds(excess), others, size, self._centres[k])
            yield np.append(means, [0] * FOLDS + [np.nan])

    def pooled(self, k: int, stored: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
        """Target k's means for predictions, and its centre.

        `stored` has the means so far, of `counts` rows each, or NaN.
        """
        excess, by_fold, row_weight, deviation = self._sums[k]
        sums, weights = excess.sum(axis=1), by_fold.sum(axis=1)
        both = np.flatnonzero(~np.isnan(stored) & (weights > 0))
        earlier = stored[both] * (1 + PRIOR_ROWS / counts[both])  # without their smoothing
        gaps = earlier - sums[both] / weights[both]
        centre = total(gaps * weights[both]) / (total(weights[both]) + PRIOR_ROWS * row_weight)
        if not deviation:  # as for a class that the rows lack
            return np.where(np.isnan(stored), 0, stored), centre
        # If they differ by more than chance, the levels have changed and the past counts less.
        precisions = 1 / (1 / counts[both] + 1 / self._rows[both])
        squares = precisions * np.square((gaps - centre) / deviation) / (1 - self._explained)
        drift = max(total(squares) - len(both), 0) / (total(precisions) or 1)
        most = np.maximum(self._absent_rows[both], PAST_ROWS)
        past = row_weight * np.minimum(1 / (1 / counts[both] + drift), most)
        size = weights + row_weight * self._absent_rows
        sums[both] += past * (earlier - centre)
        weights[both] += past
        means = self._expected(k, sums, weights, size, centre)
        return np.where((weights > 0) | np.isnan(stored), means, stored), centre


def count_slots(slots: np.ndarray, n_slots: int, targets: Targets) -> np.ndarray:
    """The rows of each slot from 0, in all shards."""
    return targets.team.shards.sum(np.bincount(slots + 1, minlength=n_slots + 1)[1:])
