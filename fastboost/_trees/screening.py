"""Which columns a stage searches, under split_search="auto"."""

from collections.abc import Callable

import numpy as np

from .. import _kernels as kernels
from .._data.binning import Bins
from .._data.targets import Targets
from .._model.forest import Forest
from .layout import CELL_COST, SPARSE_ENTRY_COST
from .sampling import passes_over_rows

LEAST_SAVING = 128  # bits of a row; a smaller saving is hardly felt
JUDGED_SPLITS = 24  # at least so many splits of full searches are judged together
MOST_MISSED = 0.03  # the share of their gain that the screen may have missed
LEAST_LEAD = 0.25  # of the median gain; a split with less over the weakest may be noise
LONGEST_RUN = 7  # of screened stages
# What a new layout and its grower cost, in updates of a cell.
PACKING_COST = 4  # for each update that a pass over its rows takes
ROW_COST = 12  # for fresh memory
FIXED_COST = 5_000_000


def bits_of_features(n_bins: np.ndarray) -> np.ndarray:
    """Features with few bins share a byte, so their cost goes by their bits."""
    return np.frexp(np.maximum(n_bins - 2, 0))[1]


class ColumnScreen:
    """Keeps runs of stages to the columns that earlier trees have found useful.

    Between the runs, a stage searches all columns, and so shows how much gain the screen would have
    missed. While that is slight the runs grow longer, and otherwise they stop. All of this follows
    from the trees, so a warm start has only to `note` them again.
    """

    def __init__(self, columns: np.ndarray, n_bins: np.ndarray) -> None:
        """Both arguments have an entry for each feature."""
        self._columns, self._bits = columns, np.bincount(columns, bits_of_features(n_bins))
        self._useful = np.zeros(len(self._bits), bool)
        self._useful[0] = True  # which a layout may need for the root's totals
        self._pays = self._saves_enough()
        self._run_length = self.left_in_run = self._n_splits = 0
        self._gain = self._missed = self._latest_gain = 0.0

    @property
    def columns(self) -> np.ndarray | None:
        """A mask of those that the next stage searches, or None for all. It never changes."""
        return self._useful if self.left_in_run else None

    def note(self, trees: Forest) -> None:
        if self.left_in_run:
            is_spent = 2 * (gain := trees.splits["gain"].sum()) < self._latest_gain
            self.left_in_run, self._latest_gain = 0 if is_spent else self.left_in_run - 1, gain
        elif self._pays:
            self._judge(trees)

    def _saves_enough(self) -> bool:
        return bool(self._bits[~self._useful].sum() >= max(LEAST_SAVING, self._bits.sum() / 2))

    def _judge(self, trees: Forest) -> None:
        columns, gains = self._columns[trees.splits["feature"]], trees.splits["gain"]
        new = ~self._useful[columns]
        for k in np.flatnonzero(trees.n_splits).tolist():
            own, own_new = gains[trees.splits_of(k)], new[trees.splits_of(k)]
            ordered, n_splits = np.sort(own), len(own)
            median = ordered[n_splits // 2]
            # In place of a few splits, a tree would have made others much like its weakest.
            replaceable = 2 * np.count_nonzero(own_new) <= n_splits
            missed = own - ordered[0] if replaceable else own
            self._missed += missed[own_new].sum()
            self._gain += n_splits * median  # since one strong column can dwarf all the others
            if replaceable and self._run_length:
                own_new &= missed >= LEAST_LEAD * median
        self._n_splits += len(gains)
        self._latest_gain = gains.sum()
        if new.any():
            self._useful = self._useful.copy()
            self._useful[columns[new]] = True
            self._pays = self._saves_enough()
        if self._pays and self._n_splits >= JUDGED_SPLITS:
            length, harmless = self._run_length, self._missed < MOST_MISSED * self._gain
            self._run_length = min(2 * length + 1, LONGEST_RUN) if harmless else length // 2
            self.left_in_run = self._run_length
            self._gain, self._missed, self._n_splits = 0.0, 0.0, 0


class Repacker:
    """Packs a screen's columns into tiles of their own, once that pays. It affects speed alone."""

    def __init__(
        self, bins: Bins, columns: np.ndarray, n_bins: np.ndarray, targets: Targets,
        make_grower: Callable[[np.ndarray], kernels.Grower],
    ) -> None:  # fmt: skip
        """The arrays have an entry for each feature, and `make_grower` takes a mask of features."""
        self._columns, self._n_bins, self._make_grower = columns, n_bins, make_grower
        # Shards must all repack together, since they add their histograms.
        shards, self._n_rows = targets.team.shards, targets.total_rows
        stored = shards.sum(bins.columns["length"].astype(np.int64)) / shards.count(bins.n_rows)
        self._packing = np.minimum(SPARSE_ENTRY_COST * stored, 1)
        self._updates = np.minimum(self._packing, bits_of_features(n_bins) / 8)
        self._screened = np.empty(0, bool)
        self._grower: kernels.Grower | None = None
        self._forgone = 0.0

    def grower(self, screen: ColumnScreen, share: float, latest: Forest) -> kernels.Grower | None:
        """For a stage like the latest, on a share of the rows; or None if none has been made."""
        if (screened := screen.columns) is None:
            return None
        if screened is not self._screened:
            self._screened, self._grower, self._forgone = screened, None, 0.0
        if self._grower is None:
            kept, n_leaves = self._screened[self._columns], len(latest.counts) // len(latest)
            rows = self._n_rows * share * passes_over_rows(n_leaves)
            cells = CELL_COST * (n_leaves - 1) * self._n_bins[~kept].sum()
            saving = len(latest) * (rows * self._updates[~kept].sum() + cells)
            cost = self._n_rows * (PACKING_COST * self._packing[kept].sum() + ROW_COST) + FIXED_COST
            # The screen may change after this run, but is likely to last as long as it has.
            if self._forgone + screen.left_in_run * saving >= cost:
                self._grower = self._make_grower(kept)
            self._forgone += saving
        return self._grower
