"""Smooth objectives for numbers, whose leaves take Newton steps while the Hessians are sound."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, Unpack

import numpy as np

from .. import _kernels as kernels
from .._data.targets import Targets, power_of_two_above
from .._model.links import Link
from .._model.stage import Stage
from .base import Objective, RowOutputs
from .regression import CORNER, Quantile, corner_width, residuals, tamed_steps, wild_residuals
from .searched import SearchedLoss, overshoots

WILD_RESIDUAL = 1000  # typical deviations, beyond which an outlier does not widen a rounded corner


@dataclass(eq=False)
class SmoothLoss(SearchedLoss):
    """A compiled loss. Its steps are checked by a second pass only where they might overshoot."""

    separable = True

    def _cannot_overshoot(self, stage: Stage) -> bool:
        return True

    def confirms_step(self, targets: Targets, stage: Stage, raw: np.ndarray) -> bool:
        surely = stage.forest.n_splits.all() and self._cannot_overshoot(stage)
        return bool(surely) or super().confirms_step(targets, stage, raw)

    def bind(self, targets: Targets) -> Self:
        bound = copy(self)
        bound.first_step = min(targets.spread(), 1.0)
        return bound

    def row_pass(
        self,
        targets: Targets,
        raw: np.ndarray,
        stage: Stage | None = None,
        **outputs: Unpack[RowOutputs],
    ) -> list[float]:
        return Objective.row_pass(self, targets, raw, stage, **outputs)

    def derivatives(self, targets: Targets, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradients, hessians = np.empty((2, *raw.shape))
        self.row_pass(targets, raw, gradients=gradients, details=hessians)
        return gradients, hessians

    def gradients(self, targets: Targets, raw: np.ndarray) -> np.ndarray:
        return self.derivatives(targets, raw)[0]

    def gradient_unit(self, targets: Targets) -> float:
        return targets.spread()

    def _rough_start(self, targets: Targets) -> np.ndarray:
        rows = residuals(targets, self.n_outputs(targets))
        return np.array([targets.quantiles(y, 0.5)[0] for y in rows])

    def baseline(self, targets: Targets) -> np.ndarray:
        shift = np.zeros(targets.n_rows) if targets.offset is None else targets.offset
        return self.best_constant(targets, self._rough_start(targets), shift)


@dataclass(eq=False)
class BoundedPull(SmoothLoss):
    """The squared error near 0, and about the absolute error beyond delta."""

    huber_delta: float | None = None
    _wild_residuals: tuple[float, ...] = field(default=(), kw_only=True)  # for each output

    def bind(self, targets: Targets) -> Self:
        bound = super().bind(targets)
        bound._wild_residuals = tuple(wild_residuals(targets, self.n_outputs(targets)))
        return bound

    def line_search(
        self, targets: Targets, stage: Stage, k: int, raw: np.ndarray, details: np.ndarray
    ) -> np.ndarray:
        among = partial(self._minimise, targets, raw, k, stage.leaves[k], stage.n_leaves(k))
        errors = np.atleast_2d(targets.y)[k] - raw[k]
        return tamed_steps(among, targets, stage, k, errors, self._wild_residuals[k])

    @property
    def parameter(self) -> float:
        return 1.0 if self.huber_delta is None else self.huber_delta

    def gradient_unit(self, targets: Targets) -> float:
        return power_of_two_above(min(self.parameter, targets.spread()))

    def _cannot_overshoot(self, stage: Stage) -> bool:
        """No row's weight or curvature is above 1, which bounds the slope at the step's end."""
        values, (n_rows, _, gradients) = stage.forest.values, stage.totals.T
        return not overshoots(gradients * values, gradients * values + n_rows * values**2)


@dataclass(eq=False)
class PseudoHuber(BoundedPull):
    name = "pseudo_huber"
    kind = kernels.LossKind.PSEUDO_HUBER


@dataclass(eq=False)
class Fair(BoundedPull):
    name = "fair"
    kind = kernels.LossKind.FAIR


@dataclass(eq=False)
class ClippedHuber(BoundedPull):
    """Huber's loss with a Hessian of 1, so that a leaf takes the mean of its clipped residuals."""

    name = "clipped_huber"
    kind = kernels.LossKind.CLIPPED_HUBER

    def _cannot_overshoot(self, stage: Stage) -> bool:
        return True


@dataclass(eq=False)
class SquaredLogError(SmoothLoss):
    name = "squared_log_error"
    kind = kernels.LossKind.SQUARED_LOG

    def bind(self, targets: Targets) -> Self:
        low, high = targets.extremes()
        if low <= -1 or high >= 1e15:  # where single precision still holds the Hessians
            raise ValueError("The squared log error needs y above -1, and below 1e15.")
        return super().bind(targets)

    def gradient_unit(self, targets: Targets) -> float:
        return 1.0

    def hessian_unit(self, targets: Targets) -> float:
        return max(targets.extremes()[1], 1.0) ** -2

    def _cannot_overshoot(self, stage: Stage) -> bool:
        return False


@dataclass(eq=False)
class Tilted(SmoothLoss):
    """Residuals count by a level above 0, and by the rest below. Each level has an output."""

    quantile: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        self._levels = Quantile(self.quantile)

    @property
    def parameter(self) -> np.ndarray:
        return self._levels.parameter

    @property
    def link(self) -> Link:
        return self._levels.link

    def n_outputs(self, targets: Targets) -> int:
        return self._levels.n_outputs(targets)

    def of_output(self, k: int) -> Self:
        return replace(self, quantile=self._levels.of_output(k).quantile)


@dataclass(eq=False)
class Expectile(Tilted):
    """A Newton step is a weighted mean of the leaf's residuals, so it stays among them."""

    name = "expectile"
    kind = kernels.LossKind.EXPECTILE
    reported_scale = 2.0


@dataclass(eq=False)
class _RootError(Objective):
    largest: float = np.inf
    kind = kernels.LossKind.ROOT_ERROR

    @property
    def parameter(self) -> float:
        return self.largest


@dataclass(eq=False)
class RoundedCorner(SmoothLoss):
    """Its derivatives come from a corner that is rounded as widely as the residuals now spread.

    The Hessians are those of a parabola that lies above the rounded loss, so no step overshoots.
    """

    corners: np.ndarray | None = field(default=None, kw_only=True)
    _largest: tuple[float, ...] = field(default=(), kw_only=True)  # residual, for each output

    def bind(self, targets: Targets) -> Self:
        bound, rows = super().bind(targets), residuals(targets, self.n_outputs(targets))
        bound._largest = tuple(corner_width(targets, y) / CORNER * WILD_RESIDUAL for y in rows)
        return bound

    def row_pass(
        self,
        targets: Targets,
        raw: np.ndarray,
        stage: Stage | None = None,
        **outputs: Unpack[RowOutputs],
    ) -> list[float]:
        if outputs.get("stats") is None and outputs.get("gradients") is None:
            return super().row_pass(targets, raw, stage, **outputs)
        if stage is not None:
            super().row_pass(targets, raw, stage)
        roots = [
            _RootError(largest).mean(targets.of_output(k), raw[k : k + 1])
            for k, largest in enumerate(self._largest)
        ]
        rounded = copy(self)
        rounded.corners = np.maximum(np.square(roots), 1e-150)
        return Objective.row_pass(rounded, targets, raw, **outputs)


@dataclass(eq=False)
class SmoothAbsoluteError(RoundedCorner):
    name = "smooth_absolute_error"
    kind = kernels.LossKind.SMOOTH_ABSOLUTE

    def baseline(self, targets: Targets) -> np.ndarray:
        return self._rough_start(targets)


@dataclass(eq=False)
class SmoothQuantile(Tilted, RoundedCorner):
    name = "smooth_quantile"
    kind = kernels.LossKind.SMOOTH_QUANTILE

    def baseline(self, targets: Targets) -> np.ndarray:
        return self._levels.baseline(targets)
