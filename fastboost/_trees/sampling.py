"""How likely gradient-based sampling is to draw a row (Ibragimov and Gusev, 2019)."""

import numpy as np

from .._data.picking import shard_picks
from .._data.targets import Targets

PROBE_ROWS = 8192  # from which the odds are estimated
HESSIAN_WEIGHT = 0.1


def sampling_odds(stats: np.ndarray, targets: Targets, share: float, seed: int) -> np.ndarray:
    """For each tree, the (a, b) with which chances of min(1, hypot(a g, b h)) average `share`."""
    count = min(PROBE_ROWS, targets.total_rows)
    rows = shard_picks(targets.total_rows, count, targets.first_row, targets.n_rows, seed)
    own = stats.take(rows, axis=1)
    probe = targets.team.shards.gather(own.view(np.int64)[..., 0]).view(np.float32)
    gradients, hessians = np.abs(probe[:, ::2], dtype=float), probe[:, 1::2].astype(float)
    with np.errstate(all="ignore"):  # the grower reports statistics that are not finite
        # Under log loss the mean |g| is about twice the mean h. Other losses are brought to that
        # balance, so that the target's unit does not matter.
        balance = gradients.sum(axis=1) / (2 * hessians.sum(axis=1))
        weights = np.sqrt(HESSIAN_WEIGHT) * np.where(balance > 0, balance, 1)
        sizes = np.sort(np.sqrt(gradients**2 + (weights[:, None] * hessians) ** 2))
        # If the rows above each one were certain, these odds would give the wanted count.
        uncertain = share * count - np.arange(count)[::-1]
        odds = np.fmax.reduce(uncertain / sizes.cumsum(axis=1), axis=1)
        both = np.column_stack([odds, odds * weights])
    return np.fmax(np.fmin(both, 1e38), 1e-38).astype(np.float32)
