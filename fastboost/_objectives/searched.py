"""Losses whose derivatives come from NumPy code, so that nothing is known of their shape."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Self, Unpack

import numpy as np

from .. import _kernels as kernels
from .._data.targets import Targets
from .._model.stage import Stage
from .base import Objective, RowOutputs
from .regression import corner_width

# A step is too long if the slope at its end has turned by more than this share of its first size.
MAX_REBOUND = 0.5
MAX_EXCESS = 0.002  # of such turns in all of a stage's leaves, as a share of its first slopes
MAX_CORNER = 1e-3  # since the raw score may be a logarithm, and not in the unit of the targets


def overshoots(before: np.ndarray, after: np.ndarray) -> bool:
    """From each leaf's slope along its step, at both ends. One leaf cannot make up for another."""
    excess = np.maximum(after - MAX_REBOUND * np.abs(before), 0)
    return not excess.sum() <= MAX_EXCESS * np.abs(before).sum()  # also if a slope is NaN


@dataclass(eq=False)
class SearchedLoss(Objective, ABC):
    """Its Newton steps are checked. Where they fail, leaves are set by a search along the slope."""

    kind = kernels.LossKind.SQUARED  # only to add each stage to the raw scores
    separable = False
    first_step = 1.0  # of a search
    corner = 0.0
    typical_hessian = 1.0

    def __post_init__(self) -> None:
        self._tried: tuple[Stage, np.ndarray, np.ndarray] | None = None

    @abstractmethod
    def gradients(self, targets: Targets, raw: np.ndarray) -> np.ndarray:
        """Without weights, and in the shape of `raw`."""

    @abstractmethod
    def derivatives(self, targets: Targets, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradients and the Hessians."""

    def bind(self, targets: Targets) -> Self:
        bound = copy(self)
        if not targets.n_classes:
            widths = [corner_width(targets, y) for y in np.atleast_2d(targets.y)]
            bound.first_step, bound.corner = min(targets.spread(), 1.0), min(MAX_CORNER, *widths)
        return bound

    def narrowing(self, targets: Targets) -> kernels.Narrowing:
        return kernels.Narrowing.IF_ALIKE

    def row_pass(
        self,
        targets: Targets,
        raw: np.ndarray,
        stage: Stage | None = None,
        **outputs: Unpack[RowOutputs],
    ) -> list[float]:
        if stage is not None:
            super().row_pass(targets, raw, stage)
        if (stats := outputs.get("stats")) is None:
            return []
        tried, self._tried = self._tried, None
        if tried is not None and tried[0] is stage:
            gradients, hessians = tried[1:]
        elif outputs["newton"] and self.has_curvature:
            gradients, hessians = self.derivatives(targets, raw)
        else:
            gradients = self._rounded_gradients(targets, raw)
            hessians = np.full(raw.shape, self.typical_hessian)
        unit, n_threads = outputs["gradient_unit"], targets.team.n_threads
        for k, pairs in enumerate(stats):
            g, h = (np.ascontiguousarray(x[k], float) for x in (gradients, hessians))
            if not kernels.store_derivatives(g, h, targets.weights, unit, pairs, n_threads):
                raise ValueError("The loss's gradient and hessian must be finite.")
        return []

    def _rounded_gradients(self, targets: Targets, raw: np.ndarray) -> np.ndarray:
        """A row on a corner of the loss gets the mean of the slopes on both sides."""
        if self.corner:
            with np.errstate(all="ignore"):
                below, above = (self.gradients(targets, raw + s * self.corner) for s in (-1, 1))
                mean = (below + above) / 2
            if not targets.team.shards.max(not np.isfinite(mean).all()):
                return mean
        return self.gradients(targets, raw)

    def confirms_step(self, targets: Targets, stage: Stage, raw: np.ndarray) -> bool:
        moved, values = raw.copy(), stage.forest.values
        super().row_pass(targets, moved, stage)
        with np.errstate(all="ignore"):
            gradients, hessians = self.derivatives(targets, moved)
            slopes = [
                targets.group_sums(row, stage.leaves[k], stage.n_leaves(k), stage.mask)
                for k, row in enumerate(gradients)
            ]
            before, after = stage.totals[:, 2] * values, np.hstack(slopes) * values
            confirmed = not overshoots(before, after) and self._keeps_pace(
                targets, stage, gradients, after - before
            )
        # The next stage needs these same derivatives.
        self._tried = (stage, gradients, hessians) if confirmed else None
        return bool(confirmed)

    def _keeps_pace(
        self, targets: Targets, stage: Stage, gradients: np.ndarray, curvatures: np.ndarray
    ) -> bool:
        """False if a tree has no split because its Hessians have vanished beside its gradients."""
        return all(
            targets.sum(np.abs(gradients[k])) <= 10 * stage.totals[stage.forest.leaves_of(k), 1][0]
            for k in np.flatnonzero(stage.forest.n_splits == 0).tolist()
        )

    def line_search(
        self, targets: Targets, stage: Stage, k: int, raw: np.ndarray, details: np.ndarray
    ) -> np.ndarray:
        return self._minimise(targets, raw, k, stage.leaves[k], stage.n_leaves(k), stage.mask)

    def best_constant(self, targets: Targets, start: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The constant that minimises the loss when added to `shift`, searched from `start`."""
        start, root = start.copy(), np.zeros(targets.n_rows, np.int32)
        # A search may stop short, and outputs may depend on each other.
        for _ in range(20):
            before = start.copy()
            for k in range(len(start)):
                start[k] += self._minimise(targets, start[:, None] + shift, k, root, 1, None)[0]
            if np.abs(start - before).max() <= 1e-6 * max(self.first_step, *abs(start)):
                break
        return start

    def _minimise(
        self,
        targets: Targets,
        raw: np.ndarray,
        k: int,
        leaves: np.ndarray,
        n_leaves: int,
        mask: np.ndarray | None,
    ) -> np.ndarray:
        moved = raw.copy()

        def slopes(steps: np.ndarray) -> np.ndarray:
            np.add(raw[k], steps[leaves], out=moved[k])
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                gradients = self.gradients(targets, moved)[k]
            # Past the edge of the loss's domain is too far.
            finite = np.isfinite(gradients)
            if targets.team.shards.max(not finite.all()):
                outside = targets.group_sums(1.0 - finite, leaves, n_leaves, mask) > 0
                sums = targets.group_sums(np.where(finite, gradients, 0), leaves, n_leaves, mask)
                return np.where(outside, np.sign(steps) * 1e100, sums)
            return targets.group_sums(gradients, leaves, n_leaves, mask)

        return find_roots(slopes, n_leaves, self.first_step)


def find_roots(slopes: Callable[[np.ndarray], np.ndarray], n: int, first_step: float) -> np.ndarray:
    """Where each of n rising functions crosses zero.

    One that only approaches zero, such as the slope of a leaf with a single class, is followed
    until it has fallen by a factor e. On an exponential tail, that is the Newton step.
    """
    start = slopes(np.zeros(n))
    direction, size = -np.sign(start), np.abs(start)
    near, near_slope = np.zeros(n), -size  # distances, and slopes along the direction
    far, far_slope = np.full(n, first_step), np.zeros(n)
    while far.max() < 1e120:
        far_slope = direction * slopes(direction * far)
        short = far_slope < -1e-6 * size
        if not short.any():
            break
        near, near_slope = np.where(short, far, near), np.where(short, far_slope, near_slope)
        far = np.where(short, 4 * far, far)
    else:
        raise ValueError("The loss has no minimum. Check the sign of its gradient.")
    goal = np.zeros(n)
    if (flat := (far_slope <= 0) & (size > 0)).any():
        endless = flat & (direction * slopes(direction * far * 4) <= 0)
        goal[endless], near[endless], near_slope[endless] = -size[endless] / np.e, 0, -size[endless]
        near_slope, far_slope = near_slope - goal, far_slope - goal
    best, searching = far, far_slope > 0
    for iteration in range(120):
        if not searching.any():
            break
        # Secant steps are quick on smooth losses, and halving guards against the others.
        share = 0.5 if iteration % 2 else -near_slope / np.maximum(far_slope - near_slope, 1e-300)
        best = np.where(searching, near + share * (far - near), best)
        slope = direction * slopes(direction * best) - goal
        past = slope > 0
        far, far_slope = np.where(past, best, far), np.where(past, slope, far_slope)
        near, near_slope = np.where(past, near, best), np.where(past, near_slope, slope)
        # A slope that is flat at its root is small long before it, so its tolerance is stricter.
        searching &= np.abs(slope) > 1e-12 * size
        searching &= far - near > 1e-7 * far + 1e-12 * first_step
    return direction * best
