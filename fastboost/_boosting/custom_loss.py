"""Losses that users write."""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np

from .. import _kernels as kernels
from .._data.sample import Sample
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
        for k in range(0 if stage is None else self.n_outputs):
            assert stage is not None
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

    def baseline(self, sample: Sample, offset: np.ndarray | None) -> np.ndarray:
        start, root = np.zeros(self.n_outputs), np.zeros(sample.n_rows, np.int32)
        if not self.classifies:
            start[:] = [sample.quantiles(y, 0.5)[0] for y in np.atleast_2d(sample.y)]
        shift = np.zeros(sample.n_rows) if offset is None else offset
        for k in list(range(self.n_outputs)) * (1 if self.n_outputs == 1 else 5):
            start[k] += self._minimise(sample, start[:, None] + shift, k, root, 1, None)[0]
        return start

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
            if not (finite := np.isfinite(gradients)).all():
                outside = sample.group_sums(1.0 - finite, leaves, n_leaves, mask) > 0
                sums = sample.group_sums(np.where(finite, gradients, 0), leaves, n_leaves, mask)
                return np.where(outside, np.sign(steps) * 1e100, sums)
            return sample.group_sums(gradients, leaves, n_leaves, mask)

        return find_roots(slopes, n_leaves, 1.0 if self.classifies else min(sample.spread(), 1.0))


def find_roots(slopes: Callable[[np.ndarray], np.ndarray], n: int, first_step: float) -> np.ndarray:
    """Where each of n rising functions crosses zero, or all but stops approaching it."""
    start = slopes(np.zeros(n))
    direction, size = -np.sign(start), np.abs(start)
    near, near_slope = np.zeros(n), -size  # distances, and slopes along the direction
    far, far_slope = np.full(n, first_step), np.zeros(n)
    for _ in range(600):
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
        searching &= (np.abs(slope) > 1e-7 * size) & (far - near > 1e-7 * far)
    return direction * best
