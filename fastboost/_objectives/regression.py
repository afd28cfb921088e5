"""The objectives for numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .. import _kernels as kernels
from .._data.targets import Targets, power_of_two_above
from .._model.links import Link, Log, SortedQuantiles
from .._model.stage import Stage
from .base import SAFE_STEP, Objective

CORNER = 2.0**-20  # as a share of the targets' typical deviation from their median
WILD = 300  # times the deviation that nine in ten targets stay within; more may be a corrupt value
MIN_WILD_ROWS = 10  # that a leaf needs before it follows them
MAX_TIED_LEAF_ROWS = 20  # the most that tied targets ask of a leaf


def residuals(targets: Targets, n_outputs: int) -> np.ndarray:
    """What is left of the targets after the offsets, with a row for each output."""
    y = targets.y if targets.offset is None else targets.y - targets.offset
    return np.broadcast_to(y, (n_outputs, targets.n_rows))


@dataclass(eq=False)
class SquaredError(Objective):
    name = "squared_error"
    kind = kernels.LossKind.SQUARED
    reported_scale = 2.0

    def gradient_unit(self, targets: Targets) -> float:
        return targets.spread()

    def narrowing(self, targets: Targets) -> kernels.Narrowing:
        # Equal Hessians fit in one word without any rounding.
        return kernels.Narrowing.NEVER if targets.weights is None else kernels.Narrowing.IF_ALIKE

    def baseline(self, targets: Targets) -> np.ndarray:
        rows = residuals(targets, self.n_outputs(targets))
        rough = [targets.mean(y) for y in rows]  # the second pass makes a constant target exact
        return np.array([m + targets.mean(y - m) for y, m in zip(rows, rough, strict=True)])

    def line_search(
        self, targets: Targets, stage: Stage, k: int, raw: np.ndarray, details: np.ndarray
    ) -> np.ndarray:
        return stage.means()[stage.forest.leaves_of(k)]


def corner_width(targets: Targets, y: np.ndarray) -> float:
    """The residual within which a row counts as fitted, and pulls less than at full slope.

    A loss with a sharp corner stalls on tied targets. Their gradients flip together, so none
    balances the other rows', and every tree looks for a gain that no leaf value can deliver.
    """
    return CORNER * _deviation(targets, y, 0.5)


def _share_of_zeros(targets: Targets, values: np.ndarray) -> float:
    return targets.mean(1 - np.abs(np.sign(values)))  # which keeps a missing target NaN


def _deviation(targets: Targets, y: np.ndarray, quantile: float) -> float:
    """A quantile of the distance from the median, among the targets that differ from it."""
    deviations = np.abs(y - targets.quantiles(y, 0.5)[0])
    return float(targets.quantiles(deviations, quantile, mask=deviations > 0)[0])


def wild_residuals(targets: Targets, n_outputs: int) -> np.ndarray:
    return WILD * np.array([_deviation(targets, y, 0.9) for y in residuals(targets, n_outputs)])


def tamed_steps(
    search: Callable[[np.ndarray | None], np.ndarray],
    targets: Targets,
    stage: Stage,
    k: int,
    errors: np.ndarray,
    limit: float,
) -> np.ndarray:
    """The leaves' steps, which `search` finds from a mask of rows.

    A few errors beyond the limit may share a leaf by chance. Where they would set it, they are
    left out.
    """
    steps = search(stage.mask)
    if not (doubted := np.abs(steps) > limit).any():
        return steps
    seen, wild = True if stage.mask is None else stage.mask, np.abs(errors) > limit
    n_wild = np.bincount(stage.leaves[k][wild & seen], minlength=len(steps))
    doubted &= targets.team.shards.sum(n_wild) < MIN_WILD_ROWS
    return np.where(doubted, search(~wild & seen), steps) if doubted.any() else steps


@dataclass(eq=False)
class Robust(Objective):
    """A loss that grows only linearly, and whose leaves start from a quantile of the residuals."""

    # For each output.
    corners: np.ndarray | None = field(default=None, kw_only=True)
    wild_residuals: np.ndarray | None = field(default=None, kw_only=True)

    has_curvature = False
    needs_details = True

    def _quantile(self, k: int) -> float:
        return 0.5

    def bind(self, targets: Targets) -> Self:
        rows = residuals(targets, self.n_outputs(targets))
        corners = np.array([corner_width(targets, y) for y in rows])
        return replace(self, corners=corners, wild_residuals=wild_residuals(targets, len(rows)))

    def of_output(self, k: int) -> Self:
        return replace(self, corners=None)

    def baseline(self, targets: Targets) -> np.ndarray:
        rows = residuals(targets, self.n_outputs(targets))
        return np.array([_percentile(targets, y, self._quantile(k)) for k, y in enumerate(rows)])

    def _leaf_quantiles(
        self, targets: Targets, stage: Stage, k: int, details: np.ndarray
    ) -> np.ndarray:
        assert self.wild_residuals is not None
        leaves, n_leaves = stage.leaves[k], stage.n_leaves(k)
        among = partial(targets.quantiles, details[k], self._quantile(k), leaves, n_leaves)
        return tamed_steps(among, targets, stage, k, details[k], self.wild_residuals[k])

    def line_search(
        self, targets: Targets, stage: Stage, k: int, raw: np.ndarray, details: np.ndarray
    ) -> np.ndarray:
        assert self.corners is not None
        quantiles, corner = self._leaf_quantiles(targets, stage, k, details), self.corners[k]
        # Within the corner the loss is a parabola, and the mean gradient is a safe step along it.
        within = corner * stage.means()[stage.forest.leaves_of(k)]
        return np.where(np.abs(quantiles) > corner, quantiles, within)


def _percentile(targets: Targets, values: np.ndarray, quantile: float) -> float:
    """As scikit-learn's: interpolated between two rows only if their weights are equal."""
    if targets.weights is not None:
        return float(targets.quantiles(values, quantile)[0])
    count = targets.count(values)
    rank, fraction = divmod(quantile * (count - 1), 1)
    low, high = (targets.quantiles(values, (rank + i) / count)[0] for i in (0.5, 1.5))
    return float(low + fraction * (high - low))


@dataclass(eq=False)
class AbsoluteError(Robust):
    name = "absolute_error"
    kind = kernels.LossKind.ABSOLUTE


@dataclass(eq=False)
class Quantile(Robust):
    """The pinball loss. With a list of quantiles, there is an output for each."""

    quantile: Any

    name = "quantile"
    kind = kernels.LossKind.QUANTILE

    def __post_init__(self) -> None:
        given = np.asarray(np.nan if self.quantile is None else self.quantile, float)
        if given.ndim > 1 or not (given.size and ((given > 0) & (given < 1)).all()):
            raise ValueError(f"quantile must be between 0 and 1, got {self.quantile!r}.")
        self.quantile = given.ravel()

    @property
    def parameter(self) -> np.ndarray:
        return self.quantile

    @property
    def link(self) -> Link:
        return SortedQuantiles.of(self.quantile)

    def _quantile(self, k: int) -> float:
        return float(self.quantile[k % len(self.quantile)])

    def n_outputs(self, targets: Targets) -> int:
        if len(self.quantile) > 1 and targets.y.ndim > 1:
            raise ValueError("Several quantiles need a y with one column.")
        return max(super().n_outputs(targets), len(self.quantile))

    def least_leaf_rows(self, targets: Targets) -> int:
        """Where most targets tie, a few others in a row are too little evidence to leave the tie.

        The dearer a wrong step is beside the gain of a right one, the more rows it takes.
        """
        y, q = residuals(targets, 1)[0], self._quantile(0)
        tie = targets.quantiles(y, q)
        below, above = targets.mean(1.0 * (y < tie)), targets.mean(1.0 * (y > tie))
        if below + above >= 0.5:
            return 1
        odds = (1 - q) / q if above > below else q / (1 - q)
        return min(round(2 * odds) - 1, MAX_TIED_LEAF_ROWS, targets.total_rows // 50)

    def of_output(self, k: int) -> Self:
        return replace(self, quantile=self._quantile(k), corners=None)


@dataclass(eq=False)
class Huber(Robust):
    """Without a fixed delta, each stage takes a quantile of the absolute residuals as its own."""

    huber_delta: Any = None  # a number, or one for each output
    delta_quantile: float = 0.9
    least_deltas: np.ndarray | None = field(default=None, kw_only=True)  # None if delta is fixed

    name = "huber"
    kind = kernels.LossKind.HUBER

    @property
    def parameter(self) -> float | np.ndarray:
        return self.huber_delta

    def bind(self, targets: Targets) -> Self:
        bound = super().bind(targets)
        if self.huber_delta is not None:
            return bound
        rows = residuals(targets, self.n_outputs(targets))
        ties = np.array([_share_of_zeros(targets, y - targets.quantiles(y, 0.5)) for y in rows])
        # Tied rows are soon fitted exactly. Where they are the majority, they pull the quantile
        # toward 0, and every other row would count as an outlier.
        bound.least_deltas = np.maximum((2 * ties - 1) / CORNER, 1) * bound.corners
        first = rows - self.baseline(targets)[:, None]
        return replace(bound, huber_delta=bound.for_stage(targets, first).parameter)

    def for_stage(self, targets: Targets, details: np.ndarray) -> Objective:
        if self.least_deltas is None:
            return self
        deltas = [targets.quantiles(r, self.delta_quantile, magnitudes=True)[0] for r in details]
        return Huber(np.maximum(deltas, self.least_deltas), wild_residuals=self.wild_residuals)

    def _delta(self, k: int) -> float:
        return float(np.take(self.huber_delta, k, mode="wrap"))

    def of_output(self, k: int) -> Self:
        return replace(self, huber_delta=self._delta(k), corners=None, least_deltas=None)

    def gradient_unit(self, targets: Targets) -> float:
        return power_of_two_above(min(np.max(self.huber_delta), targets.spread()))

    def line_search(
        self, targets: Targets, stage: Stage, k: int, raw: np.ndarray, details: np.ndarray
    ) -> np.ndarray:
        """One step from the median, as Friedman gives it."""
        medians, leaves = self._leaf_quantiles(targets, stage, k, details), stage.leaves[k]
        kernels.clip_deviations(details[k], leaves, medians, self._delta(k), targets.team.n_threads)
        pulls = targets.group_sums(details[k], leaves, len(medians), stage.mask)
        return medians + pulls / np.maximum(stage.totals[stage.forest.leaves_of(k), 1], 1e-300)


@dataclass(eq=False)
class LogLinear(Objective):
    """The deviance under a log link, where the variance grows as a power of the mean."""

    # For each output, the least weighted sum of predictions to which a leaf is lowered.
    least_totals: np.ndarray | None = field(default=None, kw_only=True)

    link = Log()
    max_step = SAFE_STEP

    @property
    def power(self) -> float:
        raise NotImplementedError

    @property
    def kind(self) -> kernels.LossKind:
        kinds = kernels.LossKind
        return {1.0: kinds.POISSON, 2.0: kinds.GAMMA}.get(self.power, kinds.TWEEDIE)

    @property
    def parameter(self) -> float:
        return self.power

    def bind(self, targets: Targets) -> Self:
        name, (least, greatest) = f"loss='{self.kind.name.lower()}'", targets.extremes()
        if self.power == 2 and least <= 0:
            raise ValueError(f"{name} requires strictly positive y.")
        if least < 0 or not _least_mean(targets) > 0:
            raise ValueError(f"{name} requires non-negative y and sum(y) > 0.")
        if not 1e-25 < greatest < 1e25:
            raise ValueError(f"{name} requires the largest y to be between 1e-25 and 1e25.")
        if least > 0:
            return self
        # The higher the power, the more it costs to predict too little.
        events = np.array([_small_event(targets, y) for y in np.atleast_2d(targets.y)])
        return replace(self, least_totals=self.power * self.power * _row_weight(targets) * events)

    def lowest_steps(self, targets: Targets, stage: Stage) -> np.ndarray | None:
        """Zeros are no evidence against a mean so low that their leaf expects no positive target.

        Yet they would lower it at every stage, until a new positive target costs almost anything.
        """
        if self.least_totals is None:
            return None
        weights, hessians, gradients = stage.totals.T
        if targets.weights is not None and self.power != 1:  # at which the weights cancel below
            known = 1.0 - np.isnan(np.atleast_2d(targets.y))
            sums_of = partial(targets.group_sums, mask=stage.mask)
            weights = np.hstack(list(map(sums_of, known, stage.leaves, stage.forest.n_leaves)))
        powers = hessians + (self.power - 1) * gradients  # the sum of prediction ** (2 - power)
        sums = np.maximum([weights, powers, self.least_totals[stage.forest.leaf_trees]], 1e-300)
        log_weights, log_powers, log_least = kernels.log_of(sums)
        log_means = (log_powers - log_weights) / (2 - self.power)
        return np.minimum(log_least - log_weights - log_means, 0)

    def least(self, targets: Targets) -> float:
        return self.mean(targets, self.link.to_raw(np.maximum(np.atleast_2d(targets.y), 1e-300)))

    def hessian_unit(self, targets: Targets) -> float:
        # The smallest targets need leaves of their own as much as the largest do.
        smallest = targets.team.shards.min(targets.y.min(initial=np.inf, where=targets.y > 0))
        return min(_least_mean(targets), smallest) ** (2 - self.power)

    def narrowing(self, targets: Targets) -> kernels.Narrowing:
        # A small count's row has small statistics, yet as much deviance as any other. Gamma's
        # statistics do not depend on the size of the target.
        return kernels.Narrowing.ALWAYS if self.power == 2 else kernels.Narrowing.IF_ALIKE

    def baseline(self, targets: Targets) -> np.ndarray:
        rows = np.atleast_2d(targets.y)
        if targets.offset is None:
            return self.link.to_raw(np.array([targets.mean(y) for y in rows]))
        offsets = np.broadcast_to(targets.offset, rows.shape)
        observed = rows * kernels.exp_of((1 - self.power) * offsets)
        expected = kernels.exp_of((2 - self.power) * offsets)
        expected[np.isnan(rows)] = np.nan
        pairs = zip(observed, expected, strict=True)
        return self.link.to_raw(np.array([targets.sum(a) / targets.sum(b) for a, b in pairs]))


def _small_event(targets: Targets, y: np.ndarray) -> float:
    """The size of the targets next to 0: the rarer the zeros, the lower among the others."""
    zeros = _share_of_zeros(targets, y)
    return float(targets.quantiles(y, min(zeros, 0.9), mask=y > 0)[0]) if zeros else 0.0


def _row_weight(targets: Targets) -> float:
    """The weight of one observation. If many rows share the lightest, the others are repeats."""
    if targets.weights is None:
        return 1.0
    rows = replace(targets, weights=None)
    light, median = (float(rows.quantiles(targets.weights, share)[0]) for share in (0.1, 0.5))
    return light if light == targets.lightest else median


def _least_mean(targets: Targets) -> float:
    return min(targets.mean(y) for y in np.atleast_2d(targets.y))


@dataclass(eq=False)
class Poisson(LogLinear):
    name = "poisson"
    power = 1.0


@dataclass(eq=False)
class Gamma(LogLinear):
    name = "gamma"
    power = 2.0


@dataclass(eq=False)
class Tweedie(LogLinear):
    tweedie_power: float = 1.5

    name = "tweedie"

    @property
    def power(self) -> float:
        return self.tweedie_power
