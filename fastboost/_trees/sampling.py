"""How likely gradient-based sampling is to draw a row (Ibragimov and Gusev, 2019).

Either the user gives the share of the rows, or the fit's latest trees show how few will do.
"""

import numpy as np

from .. import _kernels as kernels
from .._data.picking import shard_picks
from .._data.targets import Targets
from .._model.forest import Forest
from .layout import FeatureInfo

PROBE_ROWS = 8192  # from which the odds are estimated
SIZING_ROWS = 2048  # the same, where the odds need not meet a given share
LEAST_SHARE = 0.02  # below which the passes over all rows take nearly all the time
LEAF_ROOM = 16  # an average leaf of a sample has at least so many times the rows that it needs
LEAST_LEAF_ROWS = 20  # that it is taken to need
MOST_LEAVES = 256  # a larger tree is slow to label the rows that were not drawn
LIMIT_ROOM = 2  # a tree within this factor of a limit shows that the next may meet it
MOST_FALL = 4  # a tree whose typical gain fell by a greater factor had too small a sample


def probe_statistics(stats: np.ndarray, rows: np.ndarray, targets: Targets) -> np.ndarray:
    """The statistics of each shard's chosen rows, joined."""
    own = stats.view(np.int64)[..., 0].take(rows, axis=1)
    return targets.team.shards.gather(own)[..., None].view(np.float32)


def sampling_odds(stats: np.ndarray, targets: Targets, share: float, seed: int) -> np.ndarray:
    """For each tree, the odds (as in sampling.pxi) with which the chances average `share`."""
    count = min(PROBE_ROWS, targets.total_rows)
    rows = shard_picks(targets.total_rows, count, targets.first_row, targets.n_rows, seed)
    probe = probe_statistics(stats, rows, targets)
    gradients, hessians = np.abs(probe[..., 0], dtype=float), probe[..., 1].astype(float)
    with np.errstate(all="ignore"):  # the grower reports statistics that are not finite
        # Under log loss the mean |g| is about twice the mean h. Other losses are brought to that
        # balance, so that the target's unit does not matter.
        balance = gradients.sum(axis=1) / (2 * hessians.sum(axis=1))
        weights = np.sqrt(kernels.HESSIAN_WEIGHT) * np.where(balance > 0, balance, 1)
        sizes = np.sort(np.sqrt(gradients**2 + (weights[:, None] * hessians) ** 2))
        # If the rows above each one were certain, these odds would give the wanted count.
        uncertain = share * count - np.arange(count)[::-1]
        odds = np.fmax.reduce(uncertain / sizes.cumsum(axis=1), axis=1)
        fields = np.column_stack([odds, odds * weights, np.full_like(odds, np.inf)])
    return np.fmax(np.fmin(fields, 1e38), 1e-38).astype(np.float32)


class SampleSizer:
    """Chooses each tree's sample by the latest tree of the same output.

    A sample adds noise to the gain of every split. It is made just so large that this noise is
    slight beside that tree's median gain, which was measured on all rows.
    """

    def __init__(
        self, limits: dict[str, float], targets: Targets, info: FeatureInfo, gradient_unit: float,
        curvature: float,
    ) -> None:  # fmt: skip
        self._targets, self._n_features = targets, len(info.n_bins)
        self._most_levels = int(info.n_bins[info.categorical].max(initial=0))
        self._min_rows = limits["min_leaf_rows"]
        self._leaf_rows = LEAF_ROOM * max(limits["min_leaf_rows"], LEAST_LEAF_ROWS)
        # A new tree's gains and covers are in the user's units, and a kept one's have a curvature.
        self._gain_unit, self._curvature = gradient_unit**2 * targets.weight_unit, curvature
        self._min_gain = limits["min_gain"] * self._gain_unit
        self._min_cover = limits["min_weight"] * targets.weight_unit
        count = min(SIZING_ROWS, targets.total_rows)
        self._rows = shard_picks(targets.total_rows, count, targets.first_row, targets.n_rows, 0)
        self._outlooks = np.empty((0, 3))
        self._n_rows, self._least_share, self._most_share = 0, 1.0, 0.0

    def note(self, trees: Forest) -> None:
        self._outlooks, n_leaves, n_rows = self._outlooks_of(trees, LIMIT_ROOM, self._curvature)
        # A mask may have left the trees fewer rows, and a warm start may have followed more.
        self._n_rows = int(min(n_rows, self._targets.total_rows)) if n_rows >= 1 else 1
        self._least_share = max(LEAST_SHARE, n_leaves * self._leaf_rows / self._n_rows)
        self._most_share = _share_that_pays(self._n_features, n_leaves)

    def odds(self, stats: np.ndarray) -> tuple[np.ndarray | None, float]:
        """Each tree's odds, or None if all trees take all rows; and the mean share of the rows."""
        if self._least_share >= self._most_share:
            return None, 1.0
        odds, share = kernels.harmless_odds(
            probe_statistics(stats, self._rows, self._targets), self._n_rows, self._outlooks,
            self._most_levels, self._least_share, self._most_share,
        )  # fmt: skip
        return odds if share < 1 else None, share

    def misled(self, trees: Forest, odds: np.ndarray) -> np.ndarray:
        """Which of the trees, just grown with these odds, must be grown again on all rows."""
        medians = self._outlooks_of(trees, 1, 1)[0][:, 0]
        return (odds[:, 0] > 0) & (MOST_FALL * medians < self._outlooks[:, 0])

    def _outlooks_of(
        self, trees: Forest, room: float, curvature: float
    ) -> tuple[np.ndarray, int, float]:
        return kernels.outlooks_of(
            trees, self._gain_unit / curvature, self._min_gain / curvature,
            self._min_cover * curvature, self._min_rows, room,
        )  # fmt: skip


def passes_over_rows(n_leaves: int) -> float:
    """About how often a tree adds a row to a histogram: at the root, and in each smaller child."""
    return 1 + 0.4 * (n_leaves - 1).bit_length() * (n_leaves > 2)


def _share_that_pays(n_features: int, n_leaves: int) -> float:
    """The largest share of the rows that still saves time. Costs are in updates of a cell.

    It must not depend on the layout, which differs between teams and between shards.
    """
    if n_leaves > MOST_LEAVES:
        return 0.0
    search = (min(n_features, 24) + 4) * passes_over_rows(n_leaves)
    drawing_and_labelling = 8 + n_leaves / 10
    return (1 - drawing_and_labelling / search) / 1.5  # since scattered rows are slower to read
