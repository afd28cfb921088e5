"""The mean target of each level, of which a training row sees only the other folds' part."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import _kernels as kernels
from .._parallel.shards import Shards
from .targets import Targets

FOLDS = 10
PRIOR_ROWS = 20


class _Sums(NamedTuple):
    """Of one target. The arrays have a row for each slot, and a column for each fold."""

    excess: np.ndarray  # the weighted target, less what is expected without the level
    weights: np.ndarray
    row_weight: float  # of an average row
    deviation: float  # the standard deviation of a row's target


class FoldMeans:
    """For each target, the smoothed means of slots 0 to n_slots - 1. The last is for nulls.

    The rows in slot -1 are left out. Means are kept less the overall mean, which changes no order
    and loses no digits. With `of_gradients`, a mean is instead the Newton step that its rows would
    take from their first scores.
    """

    def __init__(
        self, slots: np.ndarray, n_slots: int, targets: Targets, of_gradients: bool
    ) -> None:
        self.slots, self.targets, self._n_slots = slots, targets, n_slots
        self._folds = kernels.assign_folds(targets.n_rows, FOLDS, targets.first_row)
        if of_gradients and targets.qid is not None:
            # A row's gradient depends on the other grades in its query, so they share a fold.
            _, firsts, queries = np.unique(targets.qid, return_index=True, return_inverse=True)
            self._folds = self._folds[firsts][queries]
        summed = self._sum_gradients if of_gradients else self._sum_targets
        self._sums = list(summed(self.cells(slots + 1)))

    def _by_fold(self, sums: np.ndarray) -> np.ndarray:
        return sums.reshape(-1, FOLDS)[1:]

    def _sum_targets(self, groups: np.ndarray) -> Iterator[_Sums]:
        targets, ones = self.targets, np.ones(len(groups))

        def sums(values: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
            n_groups = (self._n_slots + 1) * FOLDS
            return self._by_fold(targets.group_sums(values, groups, n_groups, mask))

        weights, row_weight = sums(ones), targets.total_weight / targets.total_rows
        if targets.n_classes:
            shares = targets.class_shares()
            for k in range(targets.n_classes == 2, targets.n_classes):
                excess = sums(ones, targets.y == k) - shares[k] * weights
                yield _Sums(excess, weights, row_weight, math.sqrt(shares[k] * (1 - shares[k])))
        else:
            for y in np.atleast_2d(targets.y):
                excess, unit = y - targets.mean(y), targets.spread()
                # In this unit the squares neither overflow nor vanish.
                deviation = unit * math.sqrt(targets.mean(np.square(excess / unit)))
                known = sums(ones, ~np.isnan(y)) if targets.has_gaps else weights
                yield _Sums(sums(excess), known, row_weight, deviation)

    def _sum_gradients(self, groups: np.ndarray) -> Iterator[_Sums]:
        targets, n_groups = self.targets, (self._n_slots + 1) * FOLDS
        team = targets.team
        assert targets.first_gradients is not None
        for pairs in targets.first_gradients:
            rows = np.ascontiguousarray(pairs.T, float)
            gradients, hessians = (
                kernels.group_sums(x, None, groups, None, n_groups, team.shards, team.n_threads)
                for x in rows
            )
            squares = [targets.sum(np.square(x), weighted=False) for x in rows]
            row_weight = targets.sum(rows[1], weighted=False) / targets.total_rows
            deviation = math.sqrt(squares[0] / squares[1]) if squares[1] else 0.0
            yield _Sums(
                -self._by_fold(gradients), self._by_fold(hessians), row_weight or 1.0, deviation
            )

    def cells(self, slots: np.ndarray) -> np.ndarray:
        """Each row's position in the `lookups`."""
        return slots * FOLDS + self._folds

    def of_all_folds(self) -> Iterator[np.ndarray]:
        for excess, weights, row_weight, _ in self._sums:
            yield excess.sum(axis=1) / (weights.sum(axis=1) + PRIOR_ROWS * row_weight)

    def lookups(self) -> Iterator[np.ndarray]:
        """Each cell's mean in the other folds, then zeros for one more slot, and last a NaN."""
        for excess, weights, row_weight, _ in self._sums:
            means = in_other_folds(excess) / (in_other_folds(weights) + PRIOR_ROWS * row_weight)
            yield np.append(means, [0] * FOLDS + [np.nan])

    @property
    def n_targets(self) -> int:
        return len(self._sums)

    @cached_property
    def explained_share(self) -> float:
        """The correlation between two rows of one level, averaged over the rows and targets."""
        shares = []
        for excess, weights, _, deviation in self._sums:
            others = in_other_folds(weights)
            paired = (weights > 0) & (others > 0)
            paired[-1] = False  # nulls are no level
            if deviation and paired.any():
                scaled = excess / deviation
                products = scaled[paired] * in_other_folds(scaled)[paired] / others[paired]
                shares.append(total(products) / total(weights[paired]))
        return math.fsum(shares) / max(len(shares), 1)


def in_other_folds(sums: np.ndarray) -> np.ndarray:
    """Not the total less each fold's own sum, whose rounding would show in the last digit."""
    others = np.zeros_like(sums)
    others[:, 1:] = sums[:, :-1].cumsum(axis=1)
    others[:, :-1] += sums[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return others


def total(values: np.ndarray) -> float:
    """A sum that does not depend on the order of the levels."""
    return kernels.exact_sum(values, None, Shards(), 1)
