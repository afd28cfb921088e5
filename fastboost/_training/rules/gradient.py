"""The rules that follow the gradient of a loss."""

from dataclasses import replace
from functools import partial

import numpy as np

from ... import _kernels as kernels
from ..._data.targets import Targets
from ..._metrics import Metric, loss_of
from ..._model.links import Logit, Softmax
from ..._model.stage import Stage
from ..._objectives.classification import LogLoss, error_rate
from ..._parallel.threads import Team
from ..._trees.monotone import enforce_monotone
from ..._trees.settings import TreeSettings
from ..._trees.smoothing import smoothed_values
from ..history import History
from ..plan import Plan
from .adaboost import heavy_rows
from .base import Rule

DEFAULT_MIN_HESSIAN = 1e-3  # for the lightest row, in the objective's unit
MAX_WASTE = 0.9  # the share of a tree's gain that may lie in leaves that are held back


class LossRule(Rule):
    """What the rules below share: a raw score for each row, and one tree for each output."""

    newton = True  # whether trees see the Hessian, or only the weight
    max_response = np.inf

    def __init__(self, plan: Plan, targets: Targets, history: History) -> None:
        assert plan.objective is not None
        self.n_trees = self.n_outputs = plan.objective.n_outputs(targets)
        super().__init__(plan, targets, history)
        targets.check_every_output_is_known()
        self.loss = self.stage_loss = loss = plan.objective.bind(targets)
        self.link, self.gradient_unit = loss.link, loss.gradient_unit(targets)
        searches = not (self.newton and loss.has_curvature)
        self.details = np.empty(self.stats.shape[:2]) if searches and loss.needs_details else None
        self.mask = np.empty(targets.n_rows, bool) if plan.subsample < 1 else None
        self._stages_drawn = 0

    @property
    def metric(self) -> Metric:
        return loss_of(self.loss)

    def baseline(self, targets: Targets) -> np.ndarray:
        return self.loss.baseline(targets)

    @property
    def follows_y(self) -> bool:
        return self.loss.follows_y and self.targets.offset is None and self.targets.qid is None

    def gradients_at(self, raw: np.ndarray) -> np.ndarray:
        stats = np.empty_like(self.stats)
        self.loss.row_pass(
            self.targets, raw, stats=stats, newton=self.newton, gradient_unit=self.gradient_unit
        )
        return stats * np.array([self.gradient_unit, 1])

    def start(self, raw: np.ndarray) -> None:
        self.raw = raw
        self.row_pass(None)

    def row_pass(
        self, stage: Stage | None, with_loss: bool = False, mask: np.ndarray | None = None
    ) -> list[float]:
        return self.stage_loss.row_pass(
            self.targets, self.raw, stage, with_loss=with_loss, mask=mask,
            stats=self.stats, details=self.details, newton=self.newton,
            gradient_unit=self.gradient_unit, max_response=self.max_response,
        )  # fmt: skip

    def choose_rows(self, seed: int) -> np.ndarray | None:
        if self.details is not None:
            self.stage_loss = self.loss.for_stage(self.targets, self.details)
            if self.stage_loss is not self.loss:
                self.row_pass(None)
        if self.mask is not None and self._stages_drawn % self.plan.stages_per_sample == 0:
            share, first_row = self.plan.subsample, self.targets.first_row
            if self.plan.sampler is None:
                kernels.sample_rows(self.mask, share, seed, first_row, self.team.n_threads)
            else:
                self.mask[:] = self.plan.sampler(self.targets, seed)
        self._stages_drawn += 1
        return self.mask

    def line_search(self, stage: Stage) -> np.ndarray:
        details = np.empty(0) if self.details is None else self.details
        return np.concatenate(
            [
                self.stage_loss.line_search(self.targets, stage, k, self.raw, details)
                for k in range(self.n_trees)
            ]
        )


class NewtonRule(LossRule):
    """Each leaf takes a Newton step, or a line search if the loss has no curvature."""

    outputs_may_rest = True  # whether early stopping may end one output before the others
    _held_back: np.ndarray | None = None  # the leaves that spoiled this stage's first trees

    @property
    def resting(self) -> list[int]:
        return self.history.resting if self.outputs_may_rest else []

    @property
    def max_step(self) -> float:
        return self.loss.max_step

    def lowest_steps(self, stage: Stage) -> np.ndarray | None:
        return self.loss.lowest_steps(self.targets, stage)

    def tree_settings(self) -> TreeSettings:
        settings, targets = self.plan.trees, self.targets
        default = DEFAULT_MIN_HESSIAN * (targets.lightest * targets.weight_unit)
        default *= self.loss.hessian_unit(targets)
        min_hessian = default if settings.min_hessian is None else settings.min_hessian
        narrowing, curvature = self.loss.narrowing(targets), self.plan.curvature
        return replace(settings, min_hessian=min_hessian, narrowing=narrowing, curvature=curvature)

    def choose_rows(self, seed: int) -> np.ndarray | None:
        mask = super().choose_rows(seed)
        for k in self.resting:
            self.stats[k, :, 0] = 0  # so that its tree finds no split
        return mask

    def _steps(self, totals: np.ndarray) -> np.ndarray:
        """The penalised Newton step of each row of totals."""
        trees, unit = self.plan.trees, self.targets.weight_unit
        return kernels.newton_steps(np.ascontiguousarray(totals), trees.l1 / unit, trees.l2 / unit)

    def _leaf_weights(self, stage: Stage) -> np.ndarray:
        return stage.totals[:, 1] + self.plan.trees.l2 / self.targets.weight_unit

    def set_leaves(self, stage: Stage) -> bool:
        trees = self.plan.trees
        takes_newton_steps = self.newton and self.loss.has_curvature
        largest = self.plan.max_leaf_value or self.loss.max_leaf_value
        if not takes_newton_steps:
            values = self.line_search(stage)
        elif trees.path_smoothing:
            bounded = lambda totals: np.clip(self._steps(totals), -largest, largest)  # noqa: E731
            values = smoothed_values(stage.forest, stage.totals, bounded, trees.path_smoothing)
        else:
            values = self._steps(stage.totals)
        if (lowest := self.lowest_steps(stage)) is not None:
            lowest /= self.learning_rate
            if self._refuses(stage, values * values * self._leaf_weights(stage), values < lowest):
                return False
            values = np.maximum(values, lowest)
        if trees.monotone is not None:
            enforce_monotone(stage.forest, values, self._leaf_weights(stage), trees.monotone)
        stage.scale = rate = self.learning_rate
        step = min(self.max_step, rate * largest)
        kernels.scale_within(values, rate, step, stage.forest.values)
        for k in self.resting:
            stage.forest.values[stage.forest.leaves_of(k)] = 0
        return not takes_newton_steps or self.loss.confirms_step(self.targets, stage, self.raw)

    def sum_by_leaf(self, stage: Stage, stats: np.ndarray) -> None:
        """Set the Hessians and gradients among the stage's totals from other statistics."""
        sums = partial(kernels.group_sums, shards=self.team.shards, n_threads=self.team.n_threads)
        for k, (leaves, pairs) in enumerate(zip(stage.leaves, stats, strict=True)):
            totals = stage.totals[stage.forest.leaves_of(k)]
            gradients, hessians = (
                sums(x.astype(float), None, leaves, stage.mask, len(totals)) for x in pairs.T
            )
            totals[:, 1] = np.maximum(hessians, 1e-300)  # since a leaf may have no rows
            totals[:, 2] = gradients * self.gradient_unit

    def _refuses(self, stage: Stage, gains: np.ndarray, held_back: np.ndarray) -> bool:
        """True, once a stage, if a tree was grown mostly for steps that it may not take.

        Every later stage would grow that same tree.
        """
        trees = stage.forest.leaf_trees
        wasted = np.bincount(trees, gains * held_back) > MAX_WASTE * np.bincount(trees, gains)
        self._held_back = held_back if self._held_back is None and wasted.any() else None
        return self._held_back is not None

    def fall_back(self, stage: Stage) -> bool:
        """Do without the rows that cannot be lowered, or else the Hessians, for this stage."""
        if self._held_back is not None:
            for k, leaves in enumerate(stage.leaves):
                self.stats[k, self._held_back[stage.forest.leaves_of(k)][leaves], 0] = 0
            return True
        self.newton = False
        self.row_pass(None)
        return True

    def advance(self, stage: Stage) -> None:
        # The objective itself gives the score, so that those of all stages can be compared.
        self.newton, self.stage_loss = True, self.loss
        self.report(stage, self.row_pass(stage, with_loss=self.plan.tracks_loss))

    def report(self, stage: Stage, sums: list[float]) -> None:
        """Give the loss, if it was summed, and the stage's gains and covers in the user's units."""
        if sums:
            self.latest_loss = sums[0] / self.targets.known_weight
        if (curvature := self.plan.curvature) != 1:
            stage.forest.splits["gain"] /= curvature
            stage.forest.covers *= curvature


class GradientRule(LossRule):
    """Friedman's gradient boosting: a least-squares tree on the gradient, then a line search."""

    newton = False
    _has_new_rows = False  # to which the history's last out-of-bag loss does not apply

    @property
    def metric(self) -> Metric:
        return loss_of(self.loss, self.loss.reported_scale)

    def tree_settings(self) -> TreeSettings:
        settings, least = self.plan.trees, self.loss.least_leaf_rows(self.targets)
        rows = settings.min_samples_leaf
        rows *= self.targets.total_rows if isinstance(rows, float) else 1
        return settings if rows >= least else replace(settings, min_samples_leaf=least)

    def set_leaves(self, stage: Stage) -> bool:
        stage.scale = self.learning_rate
        stage.forest.values[:] = self.learning_rate * self.line_search(stage)
        if self.loss.checks_steps and np.abs(stage.forest.values).max() > self.loss.max_step:
            for k in range(self.n_trees):
                self._shorten_harmful_steps(stage, k)
        return True

    def _shorten_harmful_steps(self, stage: Stage, k: int) -> None:
        """Halve each long Newton step until it lowers its leaf's loss, or is safe."""
        steps, targets = stage.forest.values[stage.forest.leaves_of(k)], self.targets
        long = np.abs(steps) > self.loss.max_step
        if not long.any():
            return
        chosen = long[stage.leaves[k]]
        rows = np.flatnonzero(chosen if stage.mask is None else chosen & stage.mask)
        weights = None if targets.weights is None else targets.weights[rows]
        team = Team(self.team.n_threads, self.team.shards)
        part = Targets(targets.y[rows], targets.n_classes, weights, targets.weight_unit, team)
        leaves, start = stage.leaves[k][rows], self.raw.take(rows, axis=1)

        def leaf_losses(values: np.ndarray) -> np.ndarray:
            raw, losses = start.copy(), np.empty(len(rows))
            raw[k] += values[leaves]
            self.loss.row_pass(part, raw, with_loss=True, row_losses=losses)
            return part.group_sums(losses, leaves, len(values))

        before = leaf_losses(0 * steps)
        while long.any():
            long &= ~(leaf_losses(steps) < before)
            steps[long] /= 2
            long &= np.abs(steps) > self.loss.max_step

    def forget_earlier_rows(self) -> None:
        self._has_new_rows = True

    def _losses(self, sums: list[float]) -> tuple[float, float]:
        """The reported loss of the rows in the sample, and of the others."""
        total, inside, weight = sums
        outside, scale = self.targets.total_weight - weight, self.loss.reported_scale
        return (
            scale * inside / weight if weight > 0 else np.nan,
            scale * (total - inside) / outside if outside > 0 else np.nan,
        )

    def advance(self, stage: Stage) -> None:
        out_of_bag = self.history.out_of_bag
        if self.mask is None:
            total = self.row_pass(stage, with_loss=True)[0]
            self.record(self.loss.reported_scale * total / self.targets.total_weight)
            out_of_bag.append((0.0, 0.0))
            return
        if out_of_bag and out_of_bag[-1][1] and not self._has_new_rows:
            before = out_of_bag[-1][1]
        else:
            sums = self.stage_loss.row_pass(self.targets, self.raw, with_loss=True, mask=self.mask)
            before = self._losses(sums)[1]
        inside, outside = self._losses(self.row_pass(stage, with_loss=True, mask=self.mask))
        self.record(inside)
        out_of_bag.append((before, outside))
        self._has_new_rows = False


class LogitRule(LossRule):
    """LogitBoost. The raw score is the log-odds, or for more classes, scores yet to be centred."""

    replays = True
    max_response = 4.0

    def __init__(self, plan: Plan, targets: Targets, history: History) -> None:
        softmax = targets.n_classes > 2
        super().__init__(replace(plan, objective=LogLoss(softmax)), targets, history)
        self.link = Softmax(centred=True) if softmax else Logit()

    def baseline(self, targets: Targets) -> np.ndarray:
        return np.zeros(self.n_outputs)

    def choose_rows(self, seed: int) -> np.ndarray | None:
        if not self.plan.trimming:
            return None
        return heavy_rows(self, self.stats[..., 1].sum(axis=0, dtype=float))

    def set_leaves(self, stage: Stage) -> bool:
        stage.scale = self.learning_rate * (1 - 1 / self.n_outputs if self.n_outputs > 1 else 1)
        stage.forest.values[:] = stage.scale * stage.means()
        return True

    def advance(self, stage: Stage) -> None:
        self.row_pass(stage)
        self.record(error := error_rate(self.targets, self.raw))
        self.history.votes.append(self.learning_rate)
        self.history.errors.append(error)
