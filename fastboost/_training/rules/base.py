"""What the trainer asks of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._data.targets import Targets
from ..._metrics import Metric
from ..._model.ensemble import TreeEnsemble
from ..._model.links import Link
from ..._model.reweighting import Reweighting
from ..._model.stage import Stage
from ..._trees.settings import TreeSettings
from ..history import History
from ..plan import Plan


@dataclass
class FollowedRows:
    """Some rows' raw scores, and what it takes to find the part that some trees have in them."""

    raw: np.ndarray
    for_earlier_trees: Any  # as the ensemble of an earlier fit has prepared them
    for_new_trees: Any  # as the learner has
    positions: np.ndarray | None = None  # among the latter, if those are more


class Rule(ABC):
    """An algorithm: what each row tells the next learners, and what their leaves are worth."""

    link: Link
    n_trees = 1  # in a stage
    n_outputs = 1  # of the raw score
    n_classes = 0  # in the statistics; 0 if they are gradients
    gradient_unit = 1.0  # what a gradient of 1 in the statistics stands for
    class_units: np.ndarray | None = None  # likewise for a weight, by tree and class
    replays = False  # whether a warm start must go through the earlier stages one by one
    reweighting = Reweighting()  # what later stages have done to earlier ones
    finished = False  # set when no further stage could help

    def __init__(self, plan: Plan, targets: Targets, history: History) -> None:
        self.plan, self.targets, self.history = plan, targets, history
        self.team, self.learning_rate = targets.team, plan.learning_rate
        self.stats = np.empty((self.n_trees, targets.n_rows, 2), np.float32)
        self.raw = np.empty(0)
        self.latest_loss: float | None = None  # on the training rows, if the rule has summed it

    @property
    @abstractmethod
    def metric(self) -> Metric:
        """What users know as this algorithm's loss."""

    @property
    def trees_per_stage(self) -> int:
        """In the model, where a tree with vector leaves counts once."""
        return self.n_trees // self.plan.trees.leaf_width(self.n_trees) * self.plan.parallel_trees

    @property
    def n_outputs_in_a_leaf(self) -> int:
        return self.plan.trees.leaf_width(self.n_trees)

    def tree_settings(self) -> TreeSettings:
        return self.plan.trees

    def baseline(self, targets: Targets) -> np.ndarray:
        """The raw score before any stage, apart from the rows' offsets."""
        return np.zeros(self.n_outputs)

    def continue_from(self, earlier: TreeEnsemble) -> None:
        """Called first, if the stages are added to those of an earlier fit."""
        if earlier.reweighting.averages != self.reweighting.averages:
            raise ValueError("A random forest cannot continue a boosted model, nor the reverse.")
        if earlier.grown.width != self.n_outputs_in_a_leaf:
            raise ValueError("A model cannot be continued with vector leaves turned on or off.")
        if earlier.trees_per_stage != self.trees_per_stage:
            raise ValueError("With warm_start, the number of parallel trees cannot change.")
        self.reweighting = earlier.reweighting

    def follow(self, rows: FollowedRows, first_raw: Callable[[], np.ndarray]) -> None:  # noqa: B027
        """Note scores to correct whenever earlier trees change. The training rows' come first.

        `first_raw` makes the same rows' scores from before any stage.
        """

    @property
    def follows_y(self) -> bool:
        """Whether rows with a greater y need greater scores, however they differ otherwise."""
        return True

    def gradients_at(self, raw: np.ndarray) -> np.ndarray:
        """A new array like `stats`, at these scores."""
        raise ValueError("With warm_start, the algorithm cannot change to one without a loss.")

    @abstractmethod
    def start(self, raw: np.ndarray) -> None:
        """Take over the rows' raw scores, and write the first statistics."""

    def open_stage(self, number: int) -> None:  # noqa: B027
        """Called before any of a stage's learners is fitted."""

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

    def forget_earlier_rows(self) -> None:
        """Called after the earlier stages, if they were fitted to other rows than these."""
        self.finished = False

    def record(self, train_score: float) -> None:
        self.latest_loss = train_score
        self.history.train_scores.append(train_score)

    def row_weights(self) -> np.ndarray:
        """Those that each tree of the next stage is fitted to, in any unit."""
        return self.stats[..., 1]

    def median_votes(self) -> np.ndarray | None:
        """The stages' votes, if the ensemble is their weighted median and not their sum."""
        return None
