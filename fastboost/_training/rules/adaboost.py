"""The AdaBoost rules, which keep a weight for each row."""

import math

import numpy as np

from ... import _kernels as kernels
from ..._data.targets import Targets
from ..._metrics import METRICS
from ..._model.ensemble import whole_votes
from ..._model.foreign import confidence
from ..._model.links import Identity, Logit, OneAgainstRest, Votes
from ..._model.stage import Stage
from ..._objectives.classification import error_rate
from ..._objectives.regression import SquaredError
from ..history import History
from ..plan import Plan
from .base import Rule

EPSILON = float(np.finfo(float).eps)
TINY = 1e-300
CARRY_ROWS = 10_000  # from which it pays to carry a stump's histogram to the next


def starting_weights(targets: Targets) -> np.ndarray:
    weights = np.ones(targets.n_rows) if targets.weights is None else targets.weights
    return weights / targets.total_weight


def heavy_rows(rule: Rule, weights: np.ndarray) -> np.ndarray:
    """All but the lightest rows, which hold less than the plan's share of the weight."""
    team = rule.team
    return weights >= kernels.group_quantiles(
        weights, weights, None, None, 1, rule.plan.trimming, team.shards, team.n_threads
    )


def weight_factors(exponents: np.ndarray, total: float) -> np.ndarray:
    """Their exponentials over the weights' total so far, which keeps the weights finite."""
    return kernels.exp_of(np.clip(exponents, -300, 300) - math.log(total))


class ReweightingRule(Rule):
    """Classification by trees on class weights. With several trees, each has weights of its own."""

    replays = True
    floor = TINY

    def __init__(self, plan: Plan, targets: Targets, history: History) -> None:
        self.n_outputs = targets.n_classes if targets.n_classes > 2 else 1
        super().__init__(plan, targets, history)
        self.votes, self.errors, self.labels = history.votes, history.errors, targets.wide_y
        self.weights = np.tile(starting_weights(targets), (self.n_trees, 1))
        trees = plan.trees
        stumps = plan.base_learner is None and (trees.max_depth == 1 or trees.max_leaf_nodes == 2)
        if stumps and not plan.trimming and targets.total_rows >= CARRY_ROWS:
            self.class_units = np.ones((self.n_trees, self.n_classes))

    def start(self, raw: np.ndarray) -> None:
        self.raw, root = raw, np.zeros(self.targets.n_rows, np.int32)
        for k in range(self.n_trees):
            self.reweight(k, root, np.zeros(1, np.int32), np.ones(2))

    def choose_rows(self, seed: int) -> np.ndarray | None:
        if not self.plan.trimming:
            return None
        weights = self.weights[0] if self.n_trees == 1 else self.weights.sum(axis=0)
        return heavy_rows(self, weights)

    def move_units(self, k: int, factors: np.ndarray) -> None:
        """Take into tree k's units the factors that each class is about to get in one leaf.

        The statistics of that leaf's rows then stay as they are, and the next stump skips them.
        """
        if self.class_units is not None:
            units = self.class_units[k] * factors
            self.class_units[k] = units if units.min() > 0.51 and units.max() < 2 else 1

    def reweight(
        self, k: int, leaves: np.ndarray, classes: np.ndarray, factors: np.ndarray
    ) -> None:
        positive = k if self.n_trees > 1 else -1
        units = None if self.class_units is None else self.class_units[k]
        kernels.reweight(
            self.weights[k], self.labels, leaves, classes, factors, self.floor, positive,
            self.stats[k], self.team.n_threads, units,
        )  # fmt: skip

    def advance(self, stage: Stage) -> None:
        self.record(error_rate(self.targets, self.raw, stage))

    def row_weights(self) -> np.ndarray:
        return self.weights


class DiscreteRule(ReweightingRule):
    """Discrete AdaBoost, and SAMME for more than two classes."""

    link = Votes()
    metric = METRICS["error"]
    floor = EPSILON  # as in scikit-learn; it bounds the votes

    def __init__(self, plan: Plan, targets: Targets, history: History) -> None:
        self.n_classes = targets.n_classes
        super().__init__(plan, targets, history)

    def _measure(self, stage: Stage, classes: np.ndarray) -> float:
        self.classes = classes.astype(np.int32)
        self.wrong, self.total = kernels.weighted_error(
            self.weights[0], self.labels, stage.leaves[0], self.classes,
            self.team.shards, self.team.n_threads,
        )  # fmt: skip
        return self.wrong / self.total

    def replay(self, stage: Stage, vote: float) -> None:
        forest = stage.forest
        error = self._measure(
            stage, forest.outputs if self.n_outputs > 1 else forest.values == vote
        )
        self.finished = error in (0, 1)
        self.votes.append(vote)
        self.errors.append(error)
        self.advance(stage)

    def set_leaves(self, stage: Stage) -> bool:
        error = self._measure(stage, stage.totals[:, 1:].argmax(axis=1))
        chance = 1 - 1 / self.n_classes
        # The last learner scores exactly chance under the weights that it left, but for rounding.
        if error > chance - 1e-12 and not (self.plan.negates and error > chance + 1e-12):
            if not self.votes and stage.mask is None:
                raise ValueError(
                    "The first base learner is no better than chance, or worse than random, so "
                    "the ensemble can not be fit."
                )
            return False
        if error in (0, 1):
            self.finished = True
            vote = (1 + math.fsum(map(abs, self.votes))) * (1 - 2 * error)
        else:
            vote = self.learning_rate * math.log((1 - error) / error * (self.n_classes - 1))
        self.votes.append(vote)
        self.errors.append(error)
        stage.scale = vote
        if self.n_outputs == 1:
            stage.forest.values[:] = np.where(self.classes, vote, -vote)
        else:
            stage.forest.values[:], stage.forest.outputs = vote, self.classes
        return True

    def advance(self, stage: Stage) -> None:
        super().advance(stage)
        if not self.finished:
            # Shrinking the other side instead of growing this one cannot overflow.
            hit, miss = math.exp(-max(stage.scale, 0)), math.exp(min(stage.scale, 0))
            total = hit * (self.total - self.wrong) + miss * self.wrong
            factors = np.full((len(self.classes), 2), (hit / total, miss / total))
            missed = np.arange(self.n_classes) != self.classes[stage.largest_leaf(0)]
            self.move_units(0, np.where(missed, miss, hit) / total)
            self.reweight(0, stage.leaves[0], self.classes, factors)


class ConfidenceRule(ReweightingRule):
    """Real and Gentle AdaBoost, one class against the rest. The raw score is the log-odds."""

    n_classes = 2
    metric = METRICS["log_loss"]

    def __init__(self, plan: Plan, targets: Targets, history: History) -> None:
        self.n_trees = targets.n_classes if targets.n_classes > 2 else 1
        self.link = OneAgainstRest() if self.n_trees > 1 else Logit()
        super().__init__(plan, targets, history)

    def set_leaves(self, stage: Stage) -> bool:
        stage.scale = 2 * self.learning_rate
        stage.forest.values[:] = stage.scale * confidence(self.plan.rule, *stage.class_shares().T)
        return True

    def advance(self, stage: Stage) -> None:
        super().advance(stage)
        team, errors = self.team, []
        for k in range(self.n_trees):
            halves = stage.forest.values[stage.forest.leaves_of(k)] / 2
            positive = np.full(len(halves), k if self.n_trees > 1 else 1, np.int32)
            wrong, total = kernels.weighted_error(
                self.weights[k], self.labels, stage.leaves[k],
                np.where(halves > 0, positive, ~positive), team.shards, team.n_threads,
            )  # fmt: skip
            errors.append(wrong / total)
            factors = weight_factors(np.column_stack([-halves, halves]), total)
            self.move_units(k, factors[stage.largest_leaf(k), ::-1])
            self.reweight(k, stage.leaves[k], positive, factors)
        self.votes.append(self.learning_rate)
        self.errors.append(math.fsum(errors) / len(errors))


class MedianRule(Rule):
    """AdaBoost.R2. Its rows have raw scores only if the plan tracks the loss."""

    link = Identity()
    metric = METRICS["mse"]
    replays = True

    def __init__(self, plan: Plan, targets: Targets, history: History) -> None:
        super().__init__(plan, targets, history)
        self.loss = kernels.RelativeLoss[f"{plan.relative_loss.upper()}_LOSS"]
        self.weights, self.losses = starting_weights(targets), np.zeros(targets.n_rows)
        self.centre = 0.0
        if plan.base_learner is None:
            # The statistics are single precision, so they hold the targets less a typical one.
            self.centre = float(targets.quantiles(targets.y, 0.5)[0])
            self.gradient_unit = targets.spread()
        self.votes, self.errors = history.votes, history.errors
        self.medians = kernels.RunningMedians(targets.n_rows) if plan.tracks_loss else None

    def start(self, raw: np.ndarray) -> None:
        self.raw = raw
        self.reweight(0, 0)

    def reweight(self, rate: float, shift: float) -> None:
        kernels.reweight_regression(
            self.weights, self.losses, self.targets.y, rate, shift, self.centre, self.gradient_unit,
            self.stats, self.team.n_threads,
        )  # fmt: skip

    def _measure(self, stage: Stage) -> float:
        lost, self.total = kernels.regression_error(
            self.weights, self.targets.y, self.centre, stage.leaves[0], stage.forest.values,
            self.loss, self.losses, self.team.shards, self.team.n_threads,
        )  # fmt: skip
        return lost / self.total

    def replay(self, stage: Stage, vote: float) -> None:
        self.errors.append(self._measure(stage))
        self.finished = not 0 < self.errors[-1] < 0.5
        self.votes.append(vote)
        self.advance(stage)

    def set_leaves(self, stage: Stage) -> bool:
        stage.forest.values[:] = self.centre + stage.means()
        error = self._measure(stage)
        if error >= 0.5 and self.votes:
            return False
        self.finished = not 0 < error < 0.5
        if self.finished:
            self.votes.append(1 + math.fsum(self.votes))
        else:
            self.votes.append(self.learning_rate * math.log((1 - error) / error))
        self.errors.append(error)
        return True

    def advance(self, stage: Stage) -> None:
        vote = self.votes[-1]
        if self.medians is not None:
            predictions = stage.forest.values[stage.leaves[0]]
            votes = whole_votes(np.array([self.votes[0], vote]))[1]
            self.raw[0] = self.medians.add(predictions, votes, self.team.n_threads)
            self.record(2 * SquaredError().mean(self.targets, self.raw))
        if not self.finished:
            self.reweight(vote, -vote - math.log(self.total))

    def row_weights(self) -> np.ndarray:
        return self.weights[None]

    def median_votes(self) -> np.ndarray:
        return np.array(self.votes)
