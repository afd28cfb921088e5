"""How later stages shrink the trees of earlier ones, as in DART and in random forests.

Training and staged prediction both go through the functions here, so they give the same bits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .forest import Forest


@dataclass(frozen=True, eq=False)
class Drop:
    """The earlier trees that one stage was grown without, and by what it then multiplied them."""

    stage: int
    trees: np.ndarray  # ascending
    factor: float


@dataclass(frozen=True, eq=False)
class Reweighting:
    """If it `averages`, the nth stage joins with a share of 1/n, and shrinks the others to that."""

    drops: tuple[Drop, ...] = ()  # in the order of their stages
    averages: bool = False

    def __bool__(self) -> bool:
        return self.averages or bool(self.drops)

    def until(self, n_stages: int) -> "Reweighting":
        return replace(self, drops=tuple(drop for drop in self.drops if drop.stage < n_stages))

    def factors(self, n_stages: int, trees_per_stage: int) -> np.ndarray:
        """By what each tree has been multiplied since it joined."""
        if self.averages:
            return np.repeat(np.arange(1, n_stages + 1) / n_stages, trees_per_stage)
        factors = np.ones(n_stages * trees_per_stage)
        for drop in self.drops:
            factors[drop.trees] *= drop.factor
        return factors


def single_trees(forest: Forest) -> list[Forest]:
    if len(forest) == 1:
        return [forest]
    return [forest[tree : tree + 1].compacted() for tree in range(len(forest))]


def chosen_trees(trees: Sequence[Forest], factors: np.ndarray, chosen: np.ndarray) -> Forest:
    """Some of the single trees, each times its factor, as one forest for the kernels."""
    forest = Forest.join([trees[tree] for tree in chosen.tolist()])
    return replace(forest, weights=factors[chosen]).weighted()


def shrink_part(raw: np.ndarray, part: np.ndarray, factor: float) -> None:
    """Multiply one part of the raw scores by a factor. This overwrites `part`."""
    part *= 1 - factor
    raw -= part


def make_room_in_mean(raw: np.ndarray, first_raw: np.ndarray, n_stages: int) -> None:
    """Shrink the mean of so many stages to their share of a mean of one more."""
    shrink_part(raw, raw - first_raw, n_stages / (n_stages + 1))
