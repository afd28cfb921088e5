"""Bundles: several features with few bins that share one byte, which numbers their combinations.

A row then updates one histogram cell for all of them, and summing that histogram by each feature's
bins recovers theirs exactly. One-hot columns are the best case.
"""

from dataclasses import dataclass

import numpy as np

from .. import _kernels as kernels


@dataclass
class Lane:
    """One code for each row."""

    features: list[int]
    codes: np.ndarray
    bins: np.ndarray  # for each code, the bin of each feature


def make_lanes(
    columns: dict[int, np.ndarray], n_bins: np.ndarray, max_codes: int, n_threads: int
) -> list[Lane]:
    """A lane for each bundle, of at most max_codes codes, then one for each other feature."""
    lanes = [Lane([j], codes, np.arange(n_bins[j])[:, None]) for j, codes in columns.items()]
    small = sorted(
        (lane for lane in lanes if 2 * len(lane.bins) <= max_codes + 2), key=lambda x: len(x.bins)
    )
    joined = small[:1]
    for lane in small[1:]:
        bundle = _join(joined[-1], lane, max_codes, n_threads)
        if bundle is None:
            joined.append(lane)
        else:
            joined[-1] = bundle
    bundles = [lane for lane in joined if len(lane.features) > 1]
    bundled = {j for lane in bundles for j in lane.features}
    return bundles + [lane for lane in lanes if lane.features[0] not in bundled]


def _join(first: Lane, second: Lane, max_codes: int, n_threads: int) -> Lane | None:
    step = max(1, len(first.codes) // 4096)
    if step > 4 and len(first.bins) * len(second.bins) > max_codes:  # most fail on a few rows
        seen = kernels.observed_pairs(first.codes[::step].copy(), second.codes[::step].copy(), 1)
        if np.count_nonzero(seen) > max_codes:
            return None
    seen = kernels.observed_pairs(first.codes, second.codes, n_threads)
    a, b = np.nonzero(seen[: len(first.bins), : len(second.bins)])
    if not 0 < len(a) <= max_codes:
        return None
    table = np.zeros((256, 256), np.uint8)
    table[b, a] = np.arange(len(a))
    codes = kernels.join_codes(first.codes, second.codes, table, n_threads)
    return Lane(first.features + second.features, codes, np.hstack([first.bins[a], second.bins[b]]))
