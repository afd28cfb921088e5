"""Choosing rows at random, in a way that does not depend on how they are sharded."""

import numpy as np

from .._parallel.shards import Shards


def spread_picks(n: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` ascending numbers below n, one at random from each of `count` even stretches."""
    bounds = np.arange(count + 1) * n // max(count, 1)
    return bounds[:-1] + (rng.random(count) * np.diff(bounds)).astype(np.int64)


def shard_picks(total: int, count: int, first: int, n_rows: int, seed: int) -> np.ndarray:
    """Of `count` picks spread over all rows, the positions in the shard that starts at `first`."""
    rows = spread_picks(total, count, np.random.default_rng(seed)) - first
    return rows[(rows >= 0) & (rows < n_rows)]


def hold_out(y: np.ndarray, size: float, n_classes: int, seed: int, shards: Shards) -> np.ndarray:
    """A mask of validation rows, `size` being a share or a count. Every class keeps a row."""
    own = np.bincount(y, minlength=n_classes) if n_classes else np.array([y.shape[-1]])
    sizes = shards.gather(own[:, None])  # of each class in each shard
    ends = np.cumsum(sizes.sum(axis=1))
    n = int(ends[-1])
    count = int(size) if size >= 1 else int(np.ceil(size * n))
    if count >= n:
        raise ValueError(
            f"validation_fraction={size} leaves no rows to train on, with n_samples={n}."
        )
    # Positions among all rows, ordered by class.
    picks = spread_picks(n, count, np.random.default_rng(seed))
    emptied = np.diff(np.searchsorted(picks, ends), prepend=0) == sizes.sum(axis=1)
    picks = picks[~np.isin(picks, ends[emptied & sizes.any(axis=1)] - 1)]
    if not len(picks):
        raise ValueError("The classes have too few rows to set any aside for early stopping.")
    starts = ends - sizes[:, shards.rank :].sum(axis=1)
    ordered = np.zeros(y.shape[-1], bool)
    for start, first, length in zip(starts, np.cumsum(own) - own, own, strict=True):
        low, high = np.searchsorted(picks, [start, start + length])
        ordered[picks[low:high] - start + first] = True
    if not n_classes:
        return ordered
    held = np.empty_like(ordered)
    held[np.argsort(y.astype(np.min_scalar_type(n_classes)), kind="stable")] = ordered
    return held
