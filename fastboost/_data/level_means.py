"""The mean target of each level, of which a training row sees only the other folds' part."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .. import _kernels as kernels
from .._parallel.shards import Shards
from .targets import Targets

FOLDS = 10
PRIOR_ROWS = 20


class FoldMeans:
    """For each target, the smoothed means of slots 0 to n_slots - 1. The last is for nulls.

    The rows in slot -1 are left out. Means are kept less the overall mean, which changes no order
    and loses no digits.
    """

    def __init__(self, slots: np.ndarray, n_slots: int, targets: Targets) -> None:
        self.slots, self.targets = slots, targets
        self._folds = kernels.assign_folds(targets.n_rows, FOLDS, targets.first_row)
        groups = self.cells(slots + 1)

        def sums(values: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
            by_fold = targets.group_sums(values, groups, (n_slots + 1) * FOLDS, mask)
            return by_fold.reshape(-1, FOLDS)[1:]

        ones = np.ones(targets.n_rows)
        self._weights = sums(ones)
        self._prior = PRIOR_ROWS * targets.total_weight / targets.total_rows
        if targets.n_classes:
            shares = targets.class_shares()
            classes = range(targets.n_classes == 2, targets.n_classes)
            self._sums = [sums(ones, targets.y == k) - shares[k] * self._weights for k in classes]
            self._deviations = [math.sqrt(shares[k] * (1 - shares[k])) for k in classes]
        else:
            self._sums, self._deviations = [], []
            for y in np.atleast_2d(targets.y):
                excess = y - targets.mean(y)
                self._sums.append(sums(excess))
                self._deviations.append(_root_mean_square(excess, targets))

    def cells(self, slots: np.ndarray) -> np.ndarray:
        """Each row's position in the `lookups`."""
        return slots * FOLDS + self._folds

    def of_all_folds(self) -> Iterator[np.ndarray]:
        for sums in self._sums:
            yield sums.sum(axis=1) / (self._weights.sum(axis=1) + self._prior)

    def lookups(self) -> Iterator[np.ndarray]:
        """Each cell's mean in the other folds, then zeros for one more slot, and last a NaN."""
        weights = _in_other_folds(self._weights) + self._prior
        for sums in self._sums:
            yield np.append(_in_other_folds(sums) / weights, [0] * FOLDS + [np.nan])

    @property
    def n_targets(self) -> int:
        return len(self._sums)

    @cached_property
    def explained_share(self) -> float:
        """The correlation between two rows of one level, averaged over the rows and targets."""
        weights = self._weights[:-1]
        others = _in_other_folds(weights)
        paired = (weights > 0) & (others > 0)
        shares = []
        for sums, deviation in zip(self._sums, self._deviations, strict=True):
            if deviation and paired.any():
                sums = sums[:-1] / deviation
                products = sums[paired] * _in_other_folds(sums)[paired] / others[paired]
                shares.append(_total(products) / _total(weights[paired]))
        return math.fsum(shares) / max(len(shares), 1)


def _in_other_folds(sums: np.ndarray) -> np.ndarray:
    return sums.sum(axis=1, keepdims=True) - sums


def _total(values: np.ndarray) -> float:
    """A sum that does not depend on the order of the levels."""
    return kernels.exact_sum(values, None, Shards(), 1)


def _root_mean_square(values: np.ndarray, targets: Targets) -> float:
    unit = targets.spread()  # so that the squares neither overflow nor vanish
    return unit * math.sqrt(targets.mean(np.square(values / unit)))
