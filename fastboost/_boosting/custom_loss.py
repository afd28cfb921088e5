"""Losses that users write."""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np

from .. import _kernels as kernels
from .._data.sample import Sample, power_of_two_above
from .loop import Stage
from .losses import SAFE_STEP, BaseLoss, leaf_count


@runtime_checkable
class Loss(Protocol):
    """What `loss=` accepts in both gradient boosting families, beside the built-in names.

    Each method takes the targets and the raw scores, and returns one value for each row, without
    sample weights. For a classifier, `y` is 0 or 1 and `raw` is the log-odds. With more classes,
    `y` holds class numbers, while `raw` and the derivatives have a column for each class.

    An optional `hessian(y, raw)` lets `HistGradientBoosting*` take Newton steps. Otherwise each
    leaf's value is found by a search, which assumes that the loss has one minimum.
    """

    def loss(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray: ...

    def gradient(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray: ...


class CustomLoss(BaseLoss):
    needs_details = False

    def __init__(self, user: Any, n_outputs: int, classifies: bool) -> None:
        super().__init__(n_outputs)
        if type(user).__module__.startswith("sklearn."):
            raise ValueError(
                "scikit-learn's private loss classes are not supported: name the loss."
            )
        self.user, self.classifies = user, classifies
        self.has_curvature = callable(getattr(user, "hessian", None))
        self.max_step = SAFE_STEP if classifies else np.inf

    def _call(self, method: str, sample: Sample, raw: np.ndarray) -> np.ndarray:
        if not sample.n_rows:  # an empty shard
            return np.empty(0 if method == "loss" else raw.shape)
        y, scores = sample.y.T.view(), (raw[0] if len(raw) == 1 else raw.T).view()
        y.flags.writeable = scores.flags.writeable = False
        if self.classifies and len(raw) == 1:
            y = y.astype(float)
        result = np.asarray(getattr(self.user, method)(y, scores), float)
        shape = (sample.n_rows,) if method == "loss" else scores.shape
        if result.shape != shape:
            raise ValueError(f"The loss's {method}() returned shape {result.shape}, not {shape}.")
        return np.ascontiguousarray(result if method == "loss" else result.T.reshape(raw.shape))

    def link(self, predictions: np.ndarray) -> np.ndarray:
        if not self.classifies:
            return predictions
        logs = kernels.log_of(np.maximum(predictions, 1e-15))
        return logs if self.n_outputs > 1 else logs[1:] - logs[:1]

    def row_pass(
        self, sample: Sample, raw: np.ndarray, stage: Stage | None = None, **outputs: Any
    ) -> Any:
        if stage is not None:
            for k in range(self.n_outputs):
                raw[k] += stage.forest.values[stage.forest.leaves_of(k)][stage.leaves[k]]
        if (stats := outputs.get("stats")) is not None:
            weights = 1 if sample.weights is None else sample.weights
            newton = outputs["newton"] and self.has_curvature
            hessians = self._call("hessian", sample, raw) if newton else np.ones(1)
            gradients = self._call("gradient", sample, raw)
            if (
                not np.isfinite(gradients).all()
                or not (np.isfinite(hessians) & (hessians >= 0)).all()
            ):
                raise ValueError(
                    "The loss's gradient must be finite, and its hessian not negative."
                )
            stats[..., 0] = np.clip(gradients * (weights / outputs["gradient_unit"]), -1e38, 1e38)
            stats[..., 1] = np.minimum(hessians * weights, 1e38)
        if not outputs.get("with_loss"):
            return None
        losses, mask = self._call("loss", sample, raw), outputs.get("mask")
        if mask is None:
            return [sample.sum(losses)]
        return [sample.sum(losses), sample.sum(losses * mask), sample.sum(mask.astype(float))]

    def _rough_start(self, sample: Sample, shift: np.ndarray) -> np.ndarray:
        """The targets' median or 0, whichever loses less: the loss may hide a link."""
        zero = np.zeros(self.n_outputs)
        if self.classifies:
            return zero
        medians = np.array([sample.quantiles(y, 0.5)[0] for y in np.atleast_2d(sample.y)])
        with np.errstate(all="ignore"):
            losses = [self.mean(sample, start[:, None] + shift) for start in (medians, zero)]
        return zero if losses[1] < losses[0] else medians

    def _typical(self, method: str, sample: Sample, start: np.ndarray) -> float:
        values = self._call(method, sample, start[:, None] + np.zeros(sample.n_rows))
        size = sample.mean(np.abs(values).max(axis=0))
        return size if 0 < size < np.inf else 1.0

    def gradient_unit(self, sample: Sample) -> float:
        start = self._rough_start(sample, np.zeros(sample.n_rows))
        return power_of_two_above(self._typical("gradient", sample, start))

    def hessian_unit(self, sample: Sample) -> float:
        if self.classifies or not self.has_curvature:
            return 1.0
        return self._typical("hessian", sample, self.baseline(sample, None))

    def baseline(self, sample: Sample, offset: np.ndarray | None) -> np.ndarray:
        shift = np.zeros(sample.n_rows) if offset is None else offset
        start, root = self._rough_start(sample, shift), np.zeros(sample.n_rows, np.int32)
        # A search stops once the slope has all but gone, and outputs may depend on each other.
        for _ in range(20):
            before = start.copy()
            for k in range(self.n_outputs):
                start[k] += self._minimise(sample, start[:, None] + shift, k, root, 1, None)[0]
            if np.abs(start - before).max() <= 1e-6 * max(self._first_step(sample), *abs(start)):
                break
        return start

    def _first_step(self, sample: Sample) -> float:
        return 1.0 if self.classifies else min(sample.spread(), 1.0)

    def line_search(
        self, sample: Sample, stage: Stage, k: int, raw: np.ndarray, details: np.ndarray
    ) -> np.ndarray:
        return self._minimise(sample, raw, k, stage.leaves[k], leaf_count(stage, k), stage.mask)

    def _minimise(
        self,
        sample: Sample,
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
                gradients = self._call("gradient", sample, moved)[k]
            # Past the edge of the loss's domain is too far.
            finite = np.isfinite(gradients)
            if sample.team.shards.max(not finite.all()):
                outside = sample.group_sums(1.0 - finite, leaves, n_leaves, mask) > 0
                sums = sample.group_sums(np.where(finite, gradients, 0), leaves, n_leaves, mask)
                return np.where(outside, np.sign(steps) * 1e100, sums)
            return sample.group_sums(gradients, leaves, n_leaves, mask)

        return find_roots(slopes, n_leaves, self._first_step(sample))


def find_roots(slopes: Callable[[np.ndarray], np.ndarray], n: int, first_step: float) -> np.ndarray:
    """Where each of n rising functions crosses zero, or all but stops approaching it."""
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
    best, searching = far, far_slope > 0
    for iteration in range(120):
        if not searching.any():
            break
        # Secant steps are quick on smooth losses, and halving guards against the others.
        share = 0.5 if iteration % 2 else -near_slope / np.maximum(far_slope - near_slope, 1e-300)
        best = np.where(searching, near + share * (far - near), best)
        slope = direction * slopes(direction * best)
        past = slope > 0
        far, far_slope = np.where(past, best, far), np.where(past, slope, far_slope)
        near, near_slope = np.where(past, near, best), np.where(past, near_slope, slope)
        searching &= (np.abs(slope) > 1e-7 * size) & (far - near > 1e-7 * far + 1e-12 * first_step)
    return direction * best
