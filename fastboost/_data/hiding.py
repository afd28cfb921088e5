"""Which training rows have their level hidden, and so stand for the levels that are yet to come."""

from dataclasses import dataclass

import numpy as np

from .. import _kernels as kernels
from .targets import Targets

# Hiding sets in gradually between these numbers of levels.
FEW_LEVELS = 16
MANY_LEVELS = 32
# The more of the target a row's level gives away, the less the trees learn from other columns in
# the rows that show it. So between these shares of explained variance, more rows are hidden.
EXPLAINED_SHARES = 0.15, 0.5
HIDDEN_SHARES = 0.05, 0.25
JOINT_SHARE = 1 / 3  # of the hidden rows, which are the same in all columns
JOINT_SEED = 2


@dataclass(frozen=True)
class Hiding:
    share: float = 0.0  # of the rows that have a level
    single_share: float = 1.0  # of those whose level has no other row

    @classmethod
    def choose(cls, n_levels: int, explained_share: float) -> "Hiding":
        share = float(np.interp(explained_share, EXPLAINED_SHARES, HIDDEN_SHARES))
        share *= min(1, (n_levels - FEW_LEVELS) / (MANY_LEVELS - FEW_LEVELS))
        # Levels with a single row are usually the best picture of new ones. But where a level's
        # rows are much alike, they may be copies that were made because of their label.
        return cls(share, float(np.interp(explained_share, EXPLAINED_SHARES, (1, share))))

    def rows(self, slots: np.ndarray, n_slots: int, targets: Targets) -> np.ndarray:
        """Whether each row is hidden. The last slot is for nulls, which never are."""

        def drawn(share: float, seed: int) -> np.ndarray:
            mask = np.empty(targets.n_rows, bool)
            kernels.sample_rows(mask, share, seed, targets.first_row, targets.team.n_threads)
            return mask

        # A new customer is new in several columns at once, while a new product is so in one.
        joint, seed = self.share * JOINT_SHARE, _digest(slots, n_slots, targets)
        hidden = drawn(joint, JOINT_SEED) | drawn((self.share - joint) / (1 - joint), seed)
        if (is_single := slots < 0).any():
            hidden = np.where(is_single, drawn(self.single_share, seed), hidden)
        return hidden & (slots != n_slots - 1)


def _digest(slots: np.ndarray, n_slots: int, targets: Targets) -> int:
    """A seed from which of the first rows share a slot, whatever the column's place and names."""
    first = slots[: max(0, 2**16 - targets.first_row)]
    sums = np.bincount(first + 1, targets.first_row + np.arange(len(first)), n_slots + 1)
    sums = targets.team.shards.sum(sums.astype(np.int64))
    return kernels.derive_seed(int(np.square(sums.view(np.uint64)).sum()), 0)
