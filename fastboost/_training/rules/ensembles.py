"""Newton boosting whose trees are grown at other scores than the model's: forests and DART."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np

from ... import _kernels as kernels
from ..._data.targets import Targets
from ..._metrics import Metric, loss_of
from ..._model.ensemble import TreeEnsemble
from ..._model.forest import Forest
from ..._model.reweighting import (
    Drop,
    Reweighting,
    chosen_trees,
    make_room_in_mean,
    shrink_part,
    single_trees,
)
from ..._model.stage import Stage
from ..history import History
from ..plan import Plan
from .base import FollowedRows
from .gradient import NewtonRule

# Bounded Newton steps for a forest's leaves. With more, pure leaves make it overconfident.
FOREST_STEPS = 2


def newton_rule(plan: Plan, targets: Targets, history: History) -> NewtonRule:
    if plan.dropout is not None:
        return DartRule(plan, targets, history)
    if plan.averages:
        return AveragingRule(plan, targets, history)
    return (ParallelRule if plan.parallel_trees > 1 else NewtonRule)(plan, targets, history)


class ParallelRule(NewtonRule):
    """A stage's parallel trees are all grown at the same scores, and share one step.

    Those scores are `raw`. The model's own are `scores`, and its loss is adapted to these.
    """

    _fell_back = False  # which leaves other statistics behind than the next trees need

    @property
    def metric(self) -> Metric:
        return replace(super().metric, function=lambda scores: loss_of(self._model_loss)(scores))

    def start(self, raw: np.ndarray) -> None:
        self.scores, self.raw = raw, np.empty_like(raw)
        self._model_loss = self.loss.adapted_to(self.targets, raw)

    def open_stage(self, number: int) -> None:
        self.raw[:] = self.scores
        self.row_pass(None)
        self.share = 1 / self.plan.parallel_trees  # of a whole step, for each tree

    def set_leaves(self, stage: Stage) -> bool:
        accepted = super().set_leaves(stage)
        stage.forest.values *= self.share
        stage.scale *= self.share
        return accepted

    def fall_back(self, stage: Stage) -> bool:
        self._fell_back = True
        return super().fall_back(stage)

    def advance(self, stage: Stage) -> None:
        sums = self.loss.row_pass(self.targets, self.scores, stage, with_loss=self.plan.tracks_loss)
        self._model_loss = self.loss.adapted_to(self.targets, self.scores)
        if sums and self._model_loss is not self.loss:
            sums = self._model_loss.row_pass(self.targets, self.scores, with_loss=True)
        self.report(stage, sums)
        if self._fell_back or self.stage_loss is not self.loss:
            self.newton, self.stage_loss, self._fell_back = True, self.loss, False
            self.row_pass(None)


class AveragingRule(ParallelRule):
    """A random forest: every tree is grown at the first scores, and the model is their mean."""

    reweighting = Reweighting(averages=True)
    outputs_may_rest = False  # since an empty tree would pull their mean toward zero

    def __init__(self, plan: Plan, targets: Targets, history: History) -> None:
        super().__init__(plan, targets, history)
        self._followed: list[tuple[np.ndarray, np.ndarray]] = []

    @property
    def max_step(self) -> float:
        return np.inf  # since `set_leaves` bounds each of its steps

    def lowest_steps(self, stage: Stage) -> None:
        """There is no limit, since a mean of trees cannot fall without end."""

    def follow(self, rows: FollowedRows, first_raw: Callable[[], np.ndarray]) -> None:
        self._followed.append((rows.raw, first_raw()))

    def start(self, raw: np.ndarray) -> None:
        super().start(raw)
        self.raw = self._followed[0][1]
        self.row_pass(None)

    def open_stage(self, number: int) -> None:
        for raw, first_raw in self._followed:
            make_room_in_mean(raw, first_raw, number)
        self.share = 1 / ((number + 1) * self.plan.parallel_trees)

    def set_leaves(self, stage: Stage) -> bool:
        """No later tree corrects this one. So where one step would overshoot, it takes two."""
        bound, totals, values = self.loss.max_step, stage.totals, stage.forest.values
        if self.newton and self.loss.has_curvature and bound < np.inf:
            stats, values[:] = np.empty_like(self.stats), 0
            for step in range(FOREST_STEPS):
                if step:
                    NewtonRule.set_leaves(self, stage)
                    copy(self.loss).row_pass(  # a loss may adapt to the scores that it sees
                        self.targets, self.raw.copy(), stage,
                        stats=stats, newton=True, gradient_unit=self.gradient_unit,
                    )  # fmt: skip
                    self.sum_by_leaf(stage, stats)
                # From zero, these totals lead to where a bounded step from the values does.
                totals[:, 2] = -totals[:, 1] * (values + np.clip(stage.means(), -bound, bound))
        return super().set_leaves(stage)


class DartRule(ParallelRule):
    """Each stage is grown without some earlier trees, and then shares their place with them.

    The dropped trees are replayed over the bins, so nothing is stored for each row and tree.
    """

    outputs_may_rest = False  # since their trees would go on shrinking

    def __init__(self, plan: Plan, targets: Targets, history: History) -> None:
        super().__init__(plan, targets, history)
        assert plan.dropout is not None
        self.dropout, self._n_earlier = plan.dropout, 0
        self._followed: list[FollowedRows] = []
        self._trees: list[Forest] = []
        self._first_weights = np.empty(0)  # with the learning rate
        self._factors = np.empty(0)  # by which each tree has shrunk since

    def continue_from(self, earlier: TreeEnsemble) -> None:
        super().continue_from(earlier)
        self._trees, per_stage = single_trees(earlier.binned_as_grown), earlier.trees_per_stage
        self._first_weights = np.repeat(earlier.scales, per_stage) * earlier.grown.weights
        self._factors = earlier.reweighting.factors(earlier.n_stages, per_stage)
        self._n_earlier = len(self._trees)

    def follow(self, rows: FollowedRows, first_raw: Callable[[], np.ndarray]) -> None:
        self._followed.append(rows)

    def _draw(self, number: int) -> tuple[np.ndarray, int]:
        """The trees to drop, and as how many they count."""
        dropout, plan = self.dropout, self.plan
        size = self.trees_per_stage if dropout.whole_stages else 1
        first = self._n_earlier if dropout.spares_earlier_fits else 0
        weights = (plan.curvature * self._first_weights * self._factors)[first::size]
        drawn = dropout.draw(weights, np.random.default_rng([self.history.seed, number]))
        return (first + size * drawn[:, None] + np.arange(size)).ravel(), len(drawn)

    def _sum_of(self, earlier: Forest | None, new: Forest | None, rows: FollowedRows) -> np.ndarray:
        """The rows' scores from some trees of an earlier fit, and some of this one."""
        total, n_threads = np.zeros_like(rows.raw), self.team.n_threads
        if earlier is not None:
            kernels.add_trees(rows.for_earlier_trees, earlier, total, 0, n_threads)
        if new is None:
            return total
        if rows.positions is None:
            kernels.add_trees(rows.for_new_trees, new, total, 0, n_threads)
            return total
        whole = np.zeros((len(total), rows.for_new_trees.n_rows))
        whole[:, rows.positions] = total
        kernels.add_trees(rows.for_new_trees, new, whole, 0, n_threads)
        return whole.take(rows.positions, axis=1)

    def open_stage(self, number: int) -> None:
        trees, count = self._draw(number)
        if not count:
            return super().open_stage(number)
        factor, share = self.dropout.factors(count, self.learning_rate * self.plan.curvature)
        earlier, new = (
            chosen_trees(self._trees, self._factors, part) if len(part) else None
            for part in np.split(trees, [np.searchsorted(trees, self._n_earlier)])
        )
        for rows in self._followed:
            dropped = self._sum_of(earlier, new, rows)
            if rows.raw is self.scores:
                np.subtract(rows.raw, dropped, out=self.raw)
            shrink_part(rows.raw, dropped, factor)
        self.row_pass(None)
        self.share = share / self.plan.parallel_trees
        self._factors[trees] *= factor
        drops = *self.reweighting.drops, Drop(number, trees, factor)
        self.reweighting = replace(self.reweighting, drops=drops)

    def advance(self, stage: Stage) -> None:
        super().advance(stage)
        trees = single_trees(stage.trees)
        self._trees += trees
        self._first_weights = np.append(self._first_weights, [stage.scale] * len(trees))
        self._factors = np.append(self._factors, np.ones(len(trees)))
