"""Which columns a stage searches, under split_search="auto"."""

from collections.abc import Callable

import numpy as np

from .. import _kernels as kernels
from .._model.forest import Forest

LEAST_SAVING = 128  # bits of a row; a smaller saving does not pay for packing the rows again
JUDGED_SPLITS = 24  # so many splits of full searches are judged together
MOST_MISSED = 0.03  # the share of their gain that may have come from new columns
LONGEST_RUN = 7  # of screened stages


class ColumnScreen:
    """Keeps runs of stages to the columns that earlier trees have split on.

    Between the runs, a stage searches all columns, and so shows how much gain the screen would have
    missed. While that is slight the runs grow longer, and otherwise they stop. All of this follows
    from the trees, so a warm start has only to `note` them again.
    """

    def __init__(
        self,
        columns: np.ndarray,
        n_bins: np.ndarray,
        make_grower: Callable[[np.ndarray], kernels.Grower],
    ) -> None:
        """The arrays have an entry for each feature. `make_grower` takes a mask of the features."""
        self._columns, self._make_grower = columns, make_grower
        self._grower: kernels.Grower | None = None
        # Features with few bins share a byte, so a column's cost goes by its bits.
        self._bits = np.bincount(columns, np.frexp(np.maximum(n_bins - 2, 0))[1])
        self._used = np.zeros(len(self._bits), bool)
        self._run_length = self._left_in_run = self._n_splits = 0
        self._gain = self._missed = 0.0
        self._pays = self._saves_enough()

    def _saves_enough(self) -> bool:
        return bool(self._bits[~self._used].sum() >= max(LEAST_SAVING, self._bits.sum() / 2))

    def grower(self) -> kernels.Grower | None:
        """For the next stage, or None if it searches all columns."""
        if not self._left_in_run:
            return None
        if self._grower is None:
            self._grower = self._make_grower(self._used[self._columns])
        return self._grower

    def note(self, trees: Forest) -> None:
        if self._left_in_run:
            self._left_in_run -= 1
        elif self._pays:
            self._judge(trees)

    def _judge(self, trees: Forest) -> None:
        columns, gains = self._columns[trees.splits["feature"]], trees.splits["gain"]
        new, owners = ~self._used[columns], trees.split_trees
        # In place of a split on a new column, a tree would have made one much like its weakest.
        weakest = np.full(len(trees), np.inf)
        np.minimum.at(weakest, owners[~new], gains[~new])
        weakest[weakest == np.inf] = 0
        self._missed += np.maximum(gains - weakest[owners], 0)[new].sum()
        self._gain += gains.sum()
        self._n_splits += len(gains)
        if new.any():
            self._used[columns] = True
            self._pays, self._grower = self._saves_enough(), None
        if self._pays and self._n_splits >= JUDGED_SPLITS:
            harmless = self._missed < MOST_MISSED * self._gain
            length = self._run_length
            self._run_length = min(2 * length + 1, LONGEST_RUN) if harmless else length // 2
            self._left_in_run = self._run_length
            self._gain, self._missed, self._n_splits = 0.0, 0.0, 0
