"""SAMME.R: each learner adds the centred logarithms of its class probabilities."""

import numpy as np

from ... import _kernels as kernels
from ..._data.targets import Targets
from ..._metrics import METRICS
from ..._model.foreign import class_scores
from ..._model.links import MeanScores
from ..._model.stage import Stage
from ..history import History
from ..plan import Plan
from .adaboost import ReweightingRule, weight_factors


class SammeRRule(ReweightingRule):
    """One tree a stage, whose leaves have a value for each output.

    The learning rate only slows the row weights, since the link divides it out of the scores.
    """

    link = MeanScores()
    metric = METRICS["error"]

    def __init__(self, plan: Plan, targets: Targets, history: History) -> None:
        self.n_classes = targets.n_classes
        super().__init__(plan, targets, history)

    @property
    def n_outputs_in_a_leaf(self) -> int:
        return self.n_outputs

    def set_leaves(self, stage: Stage) -> bool:
        stage.scale, forest = self.learning_rate, stage.forest
        scores = stage.scale * class_scores(stage.class_shares().T)
        forest.values, forest.width = scores.T.ravel(), self.n_outputs
        return True

    def advance(self, stage: Stage) -> None:
        super().advance(stage)
        values, leaves, y = stage.forest.value_rows, stage.leaves[0], self.labels
        scores = np.hstack([-values, values]) / 2 if self.n_outputs == 1 else values
        wrong, total = kernels.weighted_error(
            self.weights[0], y, leaves, scores.argmax(axis=1).astype(np.int32),
            self.team.shards, self.team.n_threads,
        )  # fmt: skip
        self.votes.append(1.0)
        self.errors.append(wrong / total)
        self.finished = wrong == 0
        if scores.size > np.iinfo(np.int32).max:
            raise ValueError("SAMME.R needs a learner's leaves times the classes to be below 2^31.")
        # Each pair of a leaf and a class has a factor, so it is a leaf to the kernel.
        factors = weight_factors(scores / (1 - self.n_classes), total)
        self.move_units(0, factors[stage.largest_leaf(0)])
        pairs = leaves * self.n_classes + y
        self.reweight(0, pairs, np.zeros(scores.size, np.int32), factors.repeat(2))
