"""The rules that follow the gradient of a loss."""

from dataclasses import dataclass, replace

import numpy as np

from ... import _kernels as kernels
from ..._data.targets import Targets
from ..._objectives.losses import BaseLoss, error_rate, log_loss
from ..._parallel.threads import Team
from ..._trees.monotone import enforce_monotone
from ..loop import Rule, Stage
from .adaboost import heavy_rows


@dataclass
class Regularisation:
    """Of leaf values, in the user's units."""

    l1: float = 0.0
    l2: float = 0.0
    max_leaf_value: float = np.inf  # before the learning rate
    monotone: np.ndarray | None = None


class LossRule(Rule):
    """What the rules below share: a raw score for each row, and one tree for each output."""

    newton = True  # whether trees see the Hessian, or only the weight
    max_response = np.inf

    def __init__(
        self,
        targets: Targets,
        learning_rate: float,
        loss: BaseLoss,
        subsample: float = 1.0,
        scored: bool = False,
    ) -> None:
        self.n_trees = self.n_outputs = loss.n_outputs
        super().__init__(targets, learning_rate)
        self.loss, self.subsample, self.scored = loss, subsample, scored
        self.stage_loss = loss
        self.gradient_unit = loss.gradient_unit(targets)
        searches = not (self.newton and loss.has_curvature)
        self.details = np.empty(self.stats.shape[:2]) if searches and loss.needs_details else None
        self.mask = np.empty(targets.n_rows, bool) if subsample < 1 else None

    def baseline(self, offset: np.ndarray | None) -> np.ndarray:
        return self.loss.baseline(self.targets, offset)

    def start(self, raw: np.ndarray) -> None:
        self.raw = raw
        self.row_pass(None)

    def row_pass(self, stage: Stage | None, **outputs: object) -> list[float]:
        return self.stage_loss.row_pass(
            self.targets, self.raw, stage,
            stats=self.stats, details=self.details, newton=self.newton,
            gradient_unit=self.gradient_unit, max_response=self.max_response, **outputs,
        )  # fmt: skip

    def choose_rows(self, seed: int) -> np.ndarray | None:
        if self.details is not None:
            self.stage_loss = self.loss.for_stage(self.targets, self.details)
            if self.stage_loss is not self.loss:
                self.row_pass(None)
        if self.mask is not None:
            first_row = self.targets.first_row
            kernels.sample_rows(self.mask, self.subsample, seed, first_row, self.team.n_threads)
        return self.mask

    def line_search(self, stage: Stage) -> np.ndarray:
        details = np.empty(0) if self.details is None else self.details
        return np.concatenate(
            [
                self.stage_loss.line_search(self.targets, stage, k, self.raw, details)
                for k in range(self.n_trees)
            ]
        )

    def advance(self, stage: Stage) -> None:
        sums = self.row_pass(stage, with_loss=self.scored)
        if self.scored:
            self.scores.append(sums[0] / self.targets.total_weight)


class NewtonRule(LossRule):
    """Each leaf takes a Newton step, or a line search if the loss has no curvature."""

    regularisation = Regularisation()

    def choose_rows(self, seed: int) -> np.ndarray | None:
        mask = super().choose_rows(seed)
        for k in self.resting:
            self.stats[k, :, 0] = 0  # so that its tree finds no split
        return mask

    def set_leaves(self, stage: Stage) -> bool:
        limits, unit = self.regularisation, self.targets.weight_unit
        weights = stage.totals[:, 1] + limits.l2 / unit
        takes_newton_steps = self.newton and self.loss.has_curvature
        if takes_newton_steps:
            gradients = stage.totals[:, 2]
            if limits.l1:
                gradients = gradients - np.clip(gradients, -limits.l1 / unit, limits.l1 / unit)
            values = -gradients / np.maximum(weights, 1e-300)
        else:
            values = self.line_search(stage)
        if limits.monotone is not None:
            enforce_monotone(stage.forest, values, weights, limits.monotone)
        step = min(self.loss.max_step, self.learning_rate * limits.max_leaf_value)
        stage.scale = self.learning_rate
        stage.forest.values[:] = np.minimum(np.maximum(self.learning_rate * values, -step), step)
        for k in self.resting:
            stage.forest.values[stage.forest.leaves_of(k)] = 0
        return not takes_newton_steps or self.loss.confirms_step(self.targets, stage, self.raw)

    def fall_back(self, stage: Stage) -> bool:
        """Do without the Hessians for this stage."""
        self.newton = False
        self.row_pass(None)
        return True

    def advance(self, stage: Stage) -> None:
        self.newton = True
        self.stage_loss = self.loss  # so that the scores of all stages can be compared
        super().advance(stage)


class GradientRule(LossRule):
    """Friedman's gradient boosting: a least-squares tree on the gradient, then a line search."""

    newton = False

    def __init__(
        self, targets: Targets, learning_rate: float, loss: BaseLoss, subsample: float
    ) -> None:
        super().__init__(targets, learning_rate, loss, subsample, scored=True)
        self.oob_losses: list[tuple[float, float]] = []  # before and after each stage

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
        part = replace(targets, y=targets.y[rows], weights=weights, team=team)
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

    def _losses(self, sums: list[float]) -> tuple[float, float]:
        """The mean loss of the rows in the sample, and of the others."""
        total, inside, weight = sums
        outside = self.targets.total_weight - weight
        return (
            inside / weight if weight > 0 else np.nan,
            (total - inside) / outside if outside > 0 else np.nan,
        )

    def advance(self, stage: Stage) -> None:
        if self.mask is None:
            super().advance(stage)
            self.oob_losses.append((0.0, 0.0))
            return
        if self.oob_losses and self.oob_losses[-1][1]:
            before = self.oob_losses[-1][1]
        else:
            sums = self.stage_loss.row_pass(self.targets, self.raw, with_loss=True, mask=self.mask)
            before = self._losses(sums)[1]
        inside, outside = self._losses(self.row_pass(stage, with_loss=True, mask=self.mask))
        self.scores.append(inside)
        self.oob_losses.append((before, outside))


class LogitRule(LossRule):
    """LogitBoost. The raw score is the log-odds, or for more classes, scores yet to be centred."""

    max_response = 4.0

    def __init__(self, targets: Targets, learning_rate: float, trimming: float) -> None:
        super().__init__(targets, learning_rate, log_loss(targets.n_classes))
        self.trimming, self.errors = trimming, self.scores
        self.votes: list[float] = []

    def baseline(self, offset: np.ndarray | None) -> np.ndarray:
        return np.zeros(self.n_outputs)

    def choose_rows(self, seed: int) -> np.ndarray | None:
        if not self.trimming:
            return None
        return heavy_rows(self, self.stats[..., 1].sum(axis=0, dtype=float), self.trimming)

    def set_leaves(self, stage: Stage) -> bool:
        stage.scale = self.learning_rate * (1 - 1 / self.n_outputs if self.n_outputs > 1 else 1)
        stage.forest.values[:] = stage.scale * stage.means()
        return True

    def advance(self, stage: Stage) -> None:
        super().advance(stage)
        self.votes.append(self.learning_rate)
        self.scores.append(error_rate(self.targets, self.raw))
