"""The stage loop that every algorithm runs, and the two roles in it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _kernels as kernels
from .._data.targets import Targets
from .._model.ensemble import Ensemble
from .._model.forest import Forest


@dataclass
class Stage:
    """The learners of one round. A rule fills in the forest's leaf values."""

    number: int
    forest: Forest
    totals: np.ndarray  # for each leaf: rows, then (Hessian, gradient) or each class's weight
    leaves: np.ndarray  # each row's leaf in each tree; valid until the next stage is fitted
    mask: np.ndarray | None  # the rows that it was fitted to, if not all
    scale: float = 1.0  # by which the rule multiplied the learners' own outputs

    def class_shares(self) -> np.ndarray:
        """For each leaf, each class's share of the weight in its tree."""
        weights, trees = self.totals[:, 1:], self.forest.leaf_trees
        return weights / np.maximum(np.bincount(trees, weights.sum(axis=1)), 1e-300)[trees, None]

    def means(self) -> np.ndarray:
        """Each leaf's least-squares value, or Newton step."""
        return -self.totals[:, 2] / np.maximum(self.totals[:, 1], 1e-300)


class Rule(ABC):
    """An algorithm: what each row tells the next learners, and what their leaves are worth."""

    n_trees = 1  # in a stage
    n_outputs = 1  # of the raw score
    n_classes = 0  # in the statistics; 0 if they are gradients
    gradient_unit = 1.0  # what a gradient of 1 in the statistics stands for
    finished = False  # set when no further stage could help
    resting: Sequence[int] = ()  # the outputs that have stopped early, while others go on

    def __init__(self, targets: Targets, learning_rate: float) -> None:
        self.targets, self.team, self.learning_rate = targets, targets.team, learning_rate
        self.stats = np.empty((self.n_trees, targets.n_rows, 2), np.float32)
        self.scores: list[float] = []  # on the training rows, after each stage

    def baseline(self, offset: np.ndarray | None) -> np.ndarray:
        """The raw score before any stage, apart from the rows' offsets."""
        return np.zeros(self.n_outputs)

    @abstractmethod
    def start(self, raw: np.ndarray) -> None:
        """Take over the rows' raw scores, and write the first statistics."""

    def choose_rows(self, seed: int) -> np.ndarray | None:
        """A mask of the rows that the next learners see, or None for all."""
        return None

    @abstractmethod
    def set_leaves(self, stage: Stage) -> bool:
        """Give the leaves their values. False refuses the stage."""

    def fall_back(self, stage: Stage) -> bool:
        """Prepare to fit a refused stage once more, in another way. False ends training."""
        left_out_rows, stage.mask = stage.mask is not None, None
        return left_out_rows

    @abstractmethod
    def advance(self, stage: Stage) -> None:
        """Add the stage to the rows' state, and write the next statistics."""

    def replay(self, stage: Stage, vote: float) -> None:
        """Take up a stage of an earlier fit, which has values but no totals."""
        self.advance(stage)

    def median_votes(self) -> np.ndarray | None:
        """The stages' votes, if the ensemble is their weighted median and not their sum."""
        return None


class Learner(ABC):
    """Fits the base learners, and keeps those that the rule accepts."""

    @abstractmethod
    def fit(self, rule: Rule, number: int, mask: np.ndarray | None, seed: int) -> Stage: ...

    @abstractmethod
    def keep(self, stage: Stage) -> None: ...

    @abstractmethod
    def ensemble(self, baseline: np.ndarray, median_votes: np.ndarray | None) -> Ensemble:
        """The stages kept so far."""

    @abstractmethod
    def prepare(self, table: Any, rows: np.ndarray | None) -> Any:
        """Other rows, as `add_stage` reads them."""

    @abstractmethod
    def add_stage(self, stage: Stage, rows: Any, raw: np.ndarray) -> None: ...


Observer = Callable[[Stage], bool | None]  # True ends training


def learner_seed(seed: int, number: int) -> int:
    return kernels.derive_seed(seed, 2 * number + 1)


def boost(
    rule: Rule, learner: Learner, numbers: range, observers: Sequence[Observer], seed: int
) -> None:
    rule.team.start_window()
    for number in numbers:
        if rule.finished:
            break
        mask = rule.choose_rows(kernels.derive_seed(seed, 2 * number))
        stage = learner.fit(rule, number, mask, learner_seed(seed, number))
        accepted = rule.set_leaves(stage)
        if not accepted and rule.fall_back(stage):
            stage = learner.fit(rule, number, stage.mask, learner_seed(seed, number))
            accepted = rule.set_leaves(stage)
        if not accepted:
            break
        rule.advance(stage)
        learner.keep(stage)
        verdicts = [observe(stage) for observe in observers]
        if any(verdicts):
            break
        rule.team.end_stage()
