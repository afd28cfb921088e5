"""The built-in losses. Their arithmetic is in `src_cython/gradients.pxi`."""

from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .. import _kernels as kernels
from .._data.targets import Targets, power_of_two_above

if TYPE_CHECKING:
    from .._training.loop import Stage

# Where the Hessian changes by at most a factor e for each unit of raw score, as under a log or
# logit link, a step this long toward the Newton step cannot raise the loss.
SAFE_STEP = 1.79
CORNER = 2.0**-20  # as a share of the typical deviation from the median


class BaseLoss:
    """A loss of the raw score, which has one row for each of n_outputs."""

    kind: str  # a kernels.LossKind
    has_curvature = True  # else leaves are set by a line search on the residuals
    needs_details = True  # for its line search
    max_step = np.inf
    max_leaf_value = np.inf  # the default bound on a Newton step, before the learning rate
    checks_steps = False  # whether its line search is one Newton step, which may overshoot
    logit_scale = 1.0  # log-odds for each unit of raw score
    reported_scale = 1.0  # GradientBoosting's train_score_ is this multiple of the mean loss
    narrowing = kernels.Narrowing.NEVER
    separable = True  # whether it is a sum of one loss for each output
    corners: np.ndarray | None = None  # as in kernels.row_pass

    def __init__(self, n_outputs: int = 1, parameters: Any = 0.0) -> None:
        self.n_outputs = n_outputs
        self.parameters = np.full(n_outputs, parameters, float)

    def prepare(self, targets: Targets, offset: np.ndarray | None) -> None:
        """Fit the loss's own parameters to the training targets, before the first stage."""

    def for_stage(self, targets: Targets, residuals: np.ndarray) -> "BaseLoss":
        """The loss that the next stage descends. Scores always come from the loss itself."""
        return self

    def of_output(self, k: int) -> Self:
        """One output's part of a separable loss."""
        part = copy(self)
        part.n_outputs, part.parameters, part.corners = 1, self.parameters[k : k + 1], None
        return part

    def least(self, targets: Targets) -> float:
        """The mean loss of perfect predictions."""
        return 0.0

    def gradient_unit(self, targets: Targets) -> float:
        """About the size of the gradients, which are stored in single precision."""
        return 1.0

    def hessian_unit(self, targets: Targets) -> float:
        """About the size of the Hessians, where that follows the unit of the targets."""
        return 1.0

    def baseline(self, targets: Targets, offset: np.ndarray | None) -> np.ndarray:
        """The constant that minimises the loss when added to the offset."""
        raise NotImplementedError

    def link(self, predictions: np.ndarray) -> np.ndarray:
        return predictions

    def inverse_link(self, raw: np.ndarray) -> np.ndarray:
        return raw

    def confirms_step(self, targets: Targets, stage: "Stage", raw: np.ndarray) -> bool:
        """Whether a stage's Newton steps do what the Hessians promised."""
        return True

    def line_search(
        self, targets: Targets, stage: "Stage", k: int, raw: np.ndarray, details: np.ndarray
    ) -> np.ndarray:
        """The best value for each leaf of tree k. `details` is from kernels.row_pass."""
        raise NotImplementedError

    def row_pass(
        self, targets: Targets, raw: np.ndarray, stage: "Stage | None" = None, **outputs: Any
    ) -> Any:
        """kernels.row_pass under this loss."""
        if stage is not None:
            outputs.update(forest=stage.forest, leaves=stage.leaves)
        return kernels.row_pass(
            kernels.LossKind[self.kind], self.parameters, targets.y, targets.weights, raw,
            targets.team.shards, targets.team.n_threads, corners=self.corners, **outputs,
        )  # fmt: skip

    def mean(self, targets: Targets, raw: np.ndarray, stage: "Stage | None" = None) -> float:
        """The mean loss, after adding a stage to `raw` if one is given."""
        return self.row_pass(targets, raw, stage, with_loss=True)[0] / targets.total_weight


def leaf_count(stage: "Stage", k: int) -> int:
    return int(stage.forest.n_leaves[k])


def residuals(targets: Targets, offset: np.ndarray | None, n_outputs: int) -> np.ndarray:
    y = targets.y if offset is None else targets.y - offset
    return np.broadcast_to(y, (n_outputs, targets.n_rows))


class ErrorRate(BaseLoss):
    kind = "ERROR_RATE"


def error_rate(targets: Targets, raw: np.ndarray, stage: "Stage | None" = None) -> float:
    """The weighted share of wrong classes, or of wrong labels if a row has several."""
    return ErrorRate(len(raw)).mean(targets, raw, stage) / (1 if targets.n_classes else len(raw))


class SquaredError(BaseLoss):
    kind = "SQUARED"
    needs_details = False
    reported_scale = 2.0

    def prepare(self, targets: Targets, offset: np.ndarray | None) -> None:
        if targets.weights is not None:  # equal Hessians fit in one word without rounding
            self.narrowing = kernels.Narrowing.IF_ALIKE

    def gradient_unit(self, targets: Targets) -> float:
        return targets.spread()

    def baseline(self, targets: Targets, offset: np.ndarray | None) -> np.ndarray:
        rows = residuals(targets, offset, self.n_outputs)
        rough = [targets.mean(y) for y in rows]  # the second pass makes a constant target exact
        return np.array(
            [mean + targets.mean(y - mean) for y, mean in zip(rows, rough, strict=True)]
        )

    def line_search(
        self, targets: Targets, stage: "Stage", k: int, raw: np.ndarray, details: np.ndarray
    ) -> np.ndarray:
        return stage.means()[stage.forest.leaves_of(k)]


class Quantile(BaseLoss):
    """The pinball loss, at one quantile for each output."""

    kind = "QUANTILE"
    has_curvature = False

    def quantile(self, k: int) -> float:
        return float(self.parameters[k])

    def prepare(self, targets: Targets, offset: np.ndarray | None) -> None:
        rows = residuals(targets, offset, self.n_outputs)
        self.corners = np.array([corner_width(targets, y) for y in rows])

    def baseline(self, targets: Targets, offset: np.ndarray | None) -> np.ndarray:
        rows = residuals(targets, offset, self.n_outputs)
        return np.array([_percentile(targets, y, self.quantile(k)) for k, y in enumerate(rows)])

    def line_search(
        self, targets: Targets, stage: "Stage", k: int, raw: np.ndarray, details: np.ndarray
    ) -> np.ndarray:
        assert self.corners is not None
        quantiles, corner = self._leaf_quantiles(targets, stage, k, details), self.corners[k]
        # Within the corner the loss is a parabola, and the mean gradient is a safe step along it.
        within = corner * stage.means()[stage.forest.leaves_of(k)]
        return np.where(np.abs(quantiles) > corner, quantiles, within)

    def _leaf_quantiles(
        self, targets: Targets, stage: "Stage", k: int, residuals: np.ndarray
    ) -> np.ndarray:
        leaves, n_leaves = stage.leaves[k], leaf_count(stage, k)
        return targets.quantiles(residuals[k], self.quantile(k), leaves, n_leaves, stage.mask)

    def inverse_link(self, raw: np.ndarray) -> np.ndarray:
        """Sorting keeps several quantiles from crossing, and never raises the loss."""
        if len(set(self.parameters)) == 1:
            return raw
        return np.sort(raw, axis=0)[np.argsort(np.argsort(self.parameters))]


def corner_width(targets: Targets, y: np.ndarray) -> float:
    """The residual within which a row counts as fitted, and pulls less than at full slope.

    A loss with a sharp corner stalls on tied targets. Their gradients flip together, so none
    balances the other rows', and every tree looks for a gain that no leaf value can deliver.
    """
    deviations = np.abs(y - targets.quantiles(y, 0.5)[0])
    return CORNER * float(targets.quantiles(deviations, 0.5, mask=deviations > 0)[0])


def _percentile(targets: Targets, values: np.ndarray, quantile: float) -> float:
    """As scikit-learn's: interpolated between two rows only if their weights are equal."""
    if targets.weights is not None:
        return float(targets.quantiles(values, quantile)[0])
    rank, fraction = divmod(quantile * (targets.total_rows - 1), 1)
    low, high = (targets.quantiles(values, (rank + i) / targets.total_rows)[0] for i in (0.5, 1.5))
    return float(low + fraction * (high - low))


class AbsoluteError(Quantile):
    kind = "ABSOLUTE"

    def quantile(self, k: int) -> float:
        return 0.5


class Huber(AbsoluteError):
    """Delta is fixed, or with `alpha`, that quantile of the absolute residuals at each stage."""

    kind = "HUBER"

    def __init__(self, n_outputs: int = 1, delta: Any = 1.0, alpha: float | None = None) -> None:
        super().__init__(n_outputs, delta)
        self.alpha = alpha

    def gradient_unit(self, targets: Targets) -> float:
        return power_of_two_above(min(self.parameters.max(), targets.spread()))

    def inverse_link(self, raw: np.ndarray) -> np.ndarray:
        return raw

    def prepare(self, targets: Targets, offset: np.ndarray | None) -> None:
        if self.alpha is not None:
            super().prepare(targets, offset)
            first = (
                residuals(targets, offset, self.n_outputs) - self.baseline(targets, offset)[:, None]
            )
            self.parameters = self.for_stage(targets, first).parameters

    def for_stage(self, targets: Targets, residuals: np.ndarray) -> BaseLoss:
        if self.alpha is None:
            return self
        deltas = [targets.quantiles(r, self.alpha, magnitudes=True)[0] for r in residuals]
        # With most targets tied the quantile is 0, and the loss becomes the absolute error.
        return Huber(self.n_outputs, np.maximum(deltas, self.corners))

    def line_search(
        self, targets: Targets, stage: "Stage", k: int, raw: np.ndarray, details: np.ndarray
    ) -> np.ndarray:
        """One step from the median, as Friedman gives it."""
        medians = self._leaf_quantiles(targets, stage, k, details)
        kernels.clip_deviations(
            details[k], stage.leaves[k], medians, self.parameters[k], targets.team.n_threads
        )
        pulls = targets.group_sums(details[k], stage.leaves[k], len(medians), stage.mask)
        return medians + pulls / np.maximum(stage.totals[stage.forest.leaves_of(k), 1], 1e-300)


class Tweedie(BaseLoss):
    """The deviance under a log link. Powers 1 and 2 are the Poisson and gamma losses."""

    max_step = SAFE_STEP

    def __init__(self, n_outputs: int, power: float) -> None:
        super().__init__(n_outputs, power)
        self.power = power
        self.kind = {1: "POISSON", 2: "GAMMA"}.get(power, "TWEEDIE")  # type: ignore[call-overload]
        # A small count's row has small statistics, yet as much deviance as any other. Gamma's
        # statistics do not depend on the size of the target.
        self.narrowing = kernels.Narrowing.ALWAYS if power == 2 else kernels.Narrowing.IF_ALIKE

    def least(self, targets: Targets) -> float:
        perfect = self.link(np.maximum(np.atleast_2d(targets.y), 1e-300))
        return self.mean(targets, perfect)

    def hessian_unit(self, targets: Targets) -> float:
        name = f"loss='{self.kind.lower()}'"
        least_mean = min(targets.mean(y) for y in np.atleast_2d(targets.y))
        if not least_mean > 0:
            raise ValueError(f"{name} requires non-negative y and sum(y) > 0.")
        if not 1e-25 < targets.team.shards.max(targets.y.max(initial=0)) < 1e25:
            raise ValueError(f"{name} requires the largest y to be between 1e-25 and 1e25.")
        # The smallest targets need leaves of their own as much as the largest do.
        smallest = targets.team.shards.min(targets.y.min(initial=np.inf, where=targets.y > 0))
        return min(least_mean, smallest) ** (2 - self.power)

    def check(self, y: np.ndarray) -> None:
        """Each row on its own. `hessian_unit` checks what depends on all shards."""
        name = f"loss='{self.kind.lower()}'"
        if self.power == 2 and not (y > 0).all():
            raise ValueError(f"{name} requires strictly positive y.")
        if not (y >= 0).all():
            raise ValueError(f"{name} requires non-negative y and sum(y) > 0.")

    def baseline(self, targets: Targets, offset: np.ndarray | None) -> np.ndarray:
        rows = np.atleast_2d(targets.y)
        if offset is None:
            return self.link(np.array([targets.mean(y) for y in rows]))
        offsets = np.broadcast_to(offset, rows.shape)
        observed = rows * kernels.exp_of((1 - self.power) * offsets)
        expected = kernels.exp_of((2 - self.power) * offsets)
        pairs = zip(observed, expected, strict=True)
        return self.link(np.array([targets.sum(a) / targets.sum(b) for a, b in pairs]))

    def link(self, predictions: np.ndarray) -> np.ndarray:
        return kernels.log_of(predictions)

    def inverse_link(self, raw: np.ndarray) -> np.ndarray:
        return kernels.exp_of(raw)


class Binomial(BaseLoss):
    """Log loss for two classes; with several outputs, for several labels at once."""

    kind = "BINOMIAL"
    max_step = SAFE_STEP
    max_leaf_value = 10.0
    checks_steps = True
    reported_scale = 2.0
    narrowing = kernels.Narrowing.ALWAYS  # a row's loss is about as small as its gradient

    def hessian_unit(self, targets: Targets) -> float:
        """Weights that make a class rarer lower its probability, and every Hessian with it."""
        if targets.weights is None or not targets.n_classes:
            return 1.0
        shares, counted = targets.class_shares(), replace(targets, weights=None).class_shares()
        return float((shares[counted > 0] / counted[counted > 0]).min())

    def link(self, predictions: np.ndarray) -> np.ndarray:
        """From probabilities with a row for each class."""
        logs = kernels.log_of(np.maximum(predictions, 10 * np.finfo(float).eps))
        return logs[1:] - logs[:1]

    def baseline(self, targets: Targets, offset: np.ndarray | None) -> np.ndarray:
        if targets.n_classes:
            start = self.link(targets.class_shares())
        else:
            shares = np.array([targets.mean(y) for y in targets.y])
            start = self.link(np.array([1 - shares, shares]))[0]
        if offset is None:
            return start
        start -= [targets.mean(row) for row in np.atleast_2d(offset)]
        stats = np.empty((self.n_outputs, targets.n_rows, 2), np.float32)
        for _ in range(100):  # there is no closed form, so take bounded Newton steps
            self.row_pass(targets, start[:, None] + offset, stats=stats)
            sums = np.array([[targets.sum(x.astype(float), False) for x in k.T] for k in stats])
            step = np.clip(sums[:, 0] / np.maximum(sums[:, 1], 1e-300), -1, 1)
            start -= step if self.kind != "MULTINOMIAL" else step / 2
            if np.abs(step).max() < 1e-6:
                break
        return start

    def line_search(
        self, targets: Targets, stage: "Stage", k: int, raw: np.ndarray, details: np.ndarray
    ) -> np.ndarray:
        """One Newton step."""
        hessians = targets.group_sums(details[k], stage.leaves[k], leaf_count(stage, k), stage.mask)
        gradients = stage.totals[stage.forest.leaves_of(k), 2]
        return -gradients / np.where(hessians > 0, hessians, np.abs(gradients) * 1e-6 + 1e-300)


class Exponential(Binomial):
    """AdaBoost's loss. The raw score is half the log-odds."""

    kind = "EXPONENTIAL"
    logit_scale = 2.0
    reported_scale = 1.0

    def link(self, predictions: np.ndarray) -> np.ndarray:
        return super().link(predictions) / 2


class Multinomial(Binomial):
    kind = "MULTINOMIAL"
    separable = False
    reported_scale = 1.0

    def link(self, predictions: np.ndarray) -> np.ndarray:
        logs = kernels.log_of(np.maximum(predictions, 10 * np.finfo(float).eps))
        return logs - logs.mean(axis=0)

    def line_search(
        self, targets: Targets, stage: "Stage", k: int, raw: np.ndarray, details: np.ndarray
    ) -> np.ndarray:
        return super().line_search(targets, stage, k, raw, details) * (1 - 1 / self.n_outputs)


def log_loss(n_classes: int) -> Binomial:
    return Multinomial(n_classes) if n_classes > 2 else Binomial()
