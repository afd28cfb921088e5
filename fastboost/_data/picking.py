"""Choosing rows at random, in a way that does not depend on how they are sharded."""

import numpy as np

from .._parallel.threads import BLOCK_ROWS, Team
from .features import segment_offsets, segment_positions


def spread_picks(n: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` ascending numbers below n, one at random from each of `count` even stretches."""
    bounds = np.arange(count + 1) * n // max(count, 1)
    return bounds[:-1] + (rng.random(count) * np.diff(bounds)).astype(np.int64)


def shard_picks(total: int, count: int, first: int, n_rows: int, seed: int) -> np.ndarray:
    """Of `count` picks spread over all rows, the positions in the shard that starts at `first`."""
    rows = spread_picks(total, count, np.random.default_rng(seed)) - first
    return rows[(rows >= 0) & (rows < n_rows)]


def as_bits(rows: np.ndarray, n_rows: int, team: Team) -> np.ndarray:
    """A bit for each of n_rows, which is set in some ascending rows."""

    def pack(block: slice) -> np.ndarray:
        first, stop = rows.searchsorted(np.array([block.start, block.stop], rows.dtype))
        mask = np.zeros(block.stop - block.start, bool)
        mask[rows[first:stop] - block.start] = True
        return np.packbits(mask)

    return np.concatenate(team.map_blocks(pack, n_rows))


def rows_in(bits: np.ndarray, n_rows: int, team: Team) -> np.ndarray:
    """The reverse of `as_bits`."""

    def mask_of(block: slice) -> np.ndarray:
        own = bits[block.start // 8 : (block.stop + 7) // 8]
        return np.unpackbits(own, count=block.stop - block.start).view(bool)

    def fill(block: slice) -> None:
        found, start = np.flatnonzero(mask_of(block)), starts[block.start // BLOCK_ROWS]
        np.add(found, block.start, out=rows[start : start + len(found)])

    if n_rows <= BLOCK_ROWS:
        return np.flatnonzero(mask_of(slice(0, n_rows)))
    counts = team.map_blocks(lambda block: np.count_nonzero(mask_of(block)), n_rows)
    starts = segment_offsets(np.array(counts))
    rows = np.empty(starts[-1], np.int64)
    team.map_blocks(fill, n_rows)
    return rows


def classes_by_block(y: np.ndarray, n_classes: int, team: Team) -> np.ndarray:
    """For each of the team's blocks of rows, how many there are of each class."""
    return np.array(team.map_blocks(lambda rows: np.bincount(y[rows], minlength=n_classes), len(y)))


def hold_out(y: np.ndarray, size: float, n_classes: int, seed: int, team: Team) -> np.ndarray:
    """A mask of validation rows, `size` being a share or a count. Every class keeps a row."""
    shards, n_rows = team.shards, y.shape[-1]
    in_blocks = classes_by_block(y, n_classes, team) if n_classes else np.array([[n_rows]])
    own = in_blocks.sum(axis=0)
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
    if (emptied := emptied & sizes.any(axis=1)).any():
        picks = picks[~np.isin(picks, ends[emptied] - 1)]
    if not len(picks):
        raise ValueError("The classes have too few rows to set any aside for early stopping.")
    starts = ends - sizes[:, shards.rank :].sum(axis=1) + in_blocks.cumsum(axis=0) - in_blocks

    def picked_in(block: int) -> np.ndarray:
        """Positions among the block's rows, ordered by class."""
        first, counts = starts[block], in_blocks[block]
        low, high = np.searchsorted(picks, [first, first + counts])
        shifts = (first - segment_offsets(counts)[:-1]).repeat(high - low)
        return picks[segment_positions(low, high - low)] - shifts

    def mark(rows: slice) -> None:
        order = np.argsort(y[rows].astype(np.min_scalar_type(n_classes)), kind="stable")
        held[rows][order[picked_in(rows.start // BLOCK_ROWS)]] = True

    held = np.zeros(n_rows, bool)
    if n_classes:
        team.map_blocks(mark, n_rows)
    else:
        held[picked_in(0)] = True
    return held
