"""Minimal cost-complexity pruning."""

import numpy as np

from .._data.features import segment_offsets


def prune(
    splits: np.ndarray,
    offsets: np.ndarray,
    totals: np.ndarray,
    leaves: np.ndarray,
    cost: float,
    n_classes: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Drop subtrees that gain no more than `cost` for each split and unit of the tree's weight.

    Returns the splits, offsets and leaf totals that remain, and renumbers `leaves` in place.
    """
    kept_splits, kept_totals = [], []
    for tree in range(len(leaves)):
        tree_splits = splits[offsets[tree] : offsets[tree + 1]]
        tree_totals = totals[offsets[tree] + tree : offsets[tree + 1] + tree + 1]
        weight = tree_totals[:, 1 : 1 + max(n_classes, 1)].sum()
        remaining, merged = _prune_tree(tree_splits, cost * weight)
        sums = np.zeros((len(remaining) + 1, totals.shape[1]))
        np.add.at(sums, merged, tree_totals)
        if len(remaining) < len(tree_splits):
            leaves[tree] = merged[leaves[tree]]
        kept_splits.append(remaining)
        kept_totals.append(sums)
    sizes = np.array([len(tree) for tree in kept_splits])
    joined = np.concatenate(kept_splits, dtype=splits.dtype)
    return joined, segment_offsets(sizes), np.concatenate(kept_totals)


def _prune_tree(splits: np.ndarray, cost: float) -> tuple[np.ndarray, np.ndarray]:
    """The remaining splits, and the new number of each old leaf."""
    children = splits["children"].tolist()
    profit = (splits["gain"] - cost).tolist()
    for s in reversed(range(len(splits))):
        profit[s] += sum(max(profit[child], 0) for child in children[s] if child >= 0)
    kept = np.array(profit) > 0
    for s in np.arange(len(splits)):
        for child in children[s]:
            if child >= 0:
                kept[child] &= kept[s]
    numbers = np.cumsum(kept) - 1
    merged = np.zeros(len(splits) + 1, np.int32)
    for s, leaf in enumerate(splits["leaf"].tolist()):
        merged[s + 1] = numbers[s] + 1 if kept[s] else merged[leaf]
    remaining = splits[kept]
    sides = np.column_stack([merged[remaining["leaf"]], numbers[kept] + 1])
    child = remaining["children"]
    is_split = (child >= 0) & kept[np.maximum(child, 0)]
    remaining["children"] = np.where(is_split, numbers[np.maximum(child, 0)], ~sides)
    remaining["leaf"] = sides[:, 0]
    return remaining, merged
