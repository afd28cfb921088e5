"""Monotone constraints on leaf values, however those were found."""

import numpy as np

from .._model.forest import Forest


def enforce_monotone(
    forest: Forest, values: np.ndarray, weights: np.ndarray, directions: np.ndarray
) -> None:
    """Clip values so that, below each constrained split, none crosses the middle of its sides.

    Sides that go against the constraint meet at their weighted mean instead.
    """
    for tree in range(len(forest)):
        splits = forest.splits[forest.splits_of(tree)]
        leaves = forest.leaves_of(tree)
        sources = splits["leaf"].tolist()
        # Undoing the splits in reverse gives the mean value on each side of each.
        sums, sizes = (values[leaves] * weights[leaves]).tolist(), weights[leaves].tolist()
        sides = []
        for right, left in reversed(list(enumerate(sources, 1))):
            means = sums[left] / sizes[left], sums[right] / sizes[right]
            sums[left] += sums[right]
            sizes[left] += sizes[right]
            sides.append((*means, sums[left] / sizes[left]))
        low, high = [-np.inf], [np.inf]
        # Features past the last column encode categories, which are never constrained.
        signs = np.append(directions, 0).take(splits["feature"], mode="clip")
        signs *= splits["threshold"] > 0  # nor is a split of the missing values from the rest
        for left, direction in zip(sources, signs.tolist(), strict=True):
            a, b, both = (min(max(mean, low[left]), high[left]) for mean in sides.pop())
            middle = both if direction * (b - a) < 0 else (a + b) / 2
            low.append(middle if direction > 0 else low[left])
            high.append(middle if direction < 0 else high[left])
            if direction:
                (high if direction > 0 else low)[left] = middle
        values[leaves] = np.clip(values[leaves], low, high)
