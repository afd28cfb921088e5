"""Path smoothing, which pulls the value of each node toward that of its parent."""

from collections.abc import Callable

import numpy as np

from .._model.forest import Forest


def smoothed_values(
    forest: Forest,
    totals: np.ndarray,
    value_of: Callable[[np.ndarray], np.ndarray],
    strength: float,
) -> np.ndarray:
    """The leaves' values, if a parent's smoothed value counts as `strength` rows in its children.

    `totals` has a row for each leaf, and starts with its count. `value_of` takes sums of such rows.
    """
    n_splits, children = len(forest.splits), forest.splits["children"]
    # The nodes are numbered with all splits first, so each comes after its parent.
    trees = forest.split_trees[:, None]
    leaves = n_splits + forest.leaf_offsets[trees] + ~children
    families = np.where(children < 0, leaves, forest.split_offsets[trees] + children).tolist()
    sums = np.vstack([np.empty((n_splits, totals.shape[1])), totals])
    for node, (left, right) in reversed(list(enumerate(families))):
        sums[node] = sums[left] + sums[right]
    values, pulls = value_of(sums).tolist(), (strength / (sums[:, 0] + strength)).tolist()
    for node, family in enumerate(families):
        for child in family:
            values[child] += pulls[child] * (values[node] - values[child])
    return np.array(values[n_splits:])
