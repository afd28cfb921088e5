"""Losses that users write."""

from dataclasses import dataclass
from typing import Protocol, Unpack, runtime_checkable

import numpy as np

from .._data.targets import Targets, power_of_two_above
from .._model.links import Identity, Link, Logit, Softmax
from .._model.stage import Stage
from .base import SAFE_STEP, RowOutputs
from .searched import SearchedLoss

MAX_HESSIAN_ERROR = 3  # the factor by which the curvature along a step may differ from it


@runtime_checkable
class Loss(Protocol):
    """What `loss=` accepts in both gradient boosting families, beside the built-in names.

    Each method takes the targets and the raw scores, and returns one value for each row, without
    targets weights. For a classifier, `y` is 0 or 1 and `raw` is the log-odds. With more classes,
    `y` holds class numbers, while `raw` and the derivatives have a column for each class.

    An optional `hessian(y, raw)` lets `HistGradientBoosting*` take Newton steps. Without one,
    and at any stage where it proves misleading, each leaf's value is found by a search, which
    assumes that the loss has one minimum.
    """

    def loss(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray: ...

    def gradient(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray: ...


@dataclass(eq=False)
class UserLoss(SearchedLoss):
    user: Loss
    classifies: bool
    softmax: bool = False

    follows_y = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if type(self.user).__module__.startswith("sklearn."):
            raise ValueError(
                "scikit-learn's private loss classes are not supported: name the loss."
            )
        self.has_curvature = callable(getattr(self.user, "hessian", None))
        self.max_step = SAFE_STEP if self.classifies else np.inf

    @property
    def link(self) -> Link:
        return Softmax() if self.softmax else Logit() if self.classifies else Identity()

    def n_outputs(self, targets: Targets) -> int:
        return targets.n_classes if self.softmax else super().n_outputs(targets)

    def _call(self, method: str, targets: Targets, raw: np.ndarray) -> np.ndarray:
        if targets.has_gaps:
            raise ValueError(
                f"{targets.name} contains NaN, which needs one of the built-in losses."
            )
        if not targets.n_rows:  # an empty shard
            return np.empty(0 if method == "loss" else raw.shape)
        y, scores = targets.wide_y.T.view(), (raw[0] if len(raw) == 1 else raw.T).view()
        y.flags.writeable = scores.flags.writeable = False
        if self.classifies and len(raw) == 1:
            y = y.astype(float)
        result = np.asarray(getattr(self.user, method)(y, scores), float)
        shape = (targets.n_rows,) if method == "loss" else scores.shape
        if result.shape != shape:
            raise ValueError(f"The loss's {method}() returned shape {result.shape}, not {shape}.")
        return np.ascontiguousarray(result if method == "loss" else result.T.reshape(raw.shape))

    def gradients(self, targets: Targets, raw: np.ndarray) -> np.ndarray:
        return self._call("gradient", targets, raw)

    def derivatives(self, targets: Targets, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hessians = self._call("hessian", targets, raw)
        if (hessians < 0).any():
            raise ValueError("The loss's gradient must be finite, and its hessian not negative.")
        return self.gradients(targets, raw), hessians

    def _keeps_pace(
        self, targets: Targets, stage: Stage, gradients: np.ndarray, curvatures: np.ndarray
    ) -> bool:
        """False if a tree has no split, or most leaves met a curvature far from their Hessian."""
        promised = stage.totals[:, 1] * stage.forest.values**2
        ratios = curvatures / promised
        close = (ratios >= 1 / MAX_HESSIAN_ERROR) & (ratios <= MAX_HESSIAN_ERROR)
        return 2 * promised[close].sum() > promised.sum() and stage.forest.n_splits.all()

    def row_pass(
        self,
        targets: Targets,
        raw: np.ndarray,
        stage: Stage | None = None,
        **outputs: Unpack[RowOutputs],
    ) -> list[float]:
        super().row_pass(targets, raw, stage, **outputs)
        if not outputs.get("with_loss"):
            return []
        losses, mask = self._call("loss", targets, raw), outputs.get("mask")
        if (row_losses := outputs.get("row_losses")) is not None:
            row_losses[:] = losses
        if mask is None:
            return [targets.sum(losses)]
        return [targets.sum(losses), targets.sum(losses * mask), targets.sum(mask.astype(float))]

    def _rough_start(self, targets: Targets, shift: np.ndarray) -> np.ndarray:
        """The targets' median or 0, whichever loses less: the loss may hide a link."""
        zero = np.zeros(self.n_outputs(targets))
        if self.classifies:
            return zero
        medians = np.array([targets.quantiles(y, 0.5)[0] for y in np.atleast_2d(targets.y)])
        with np.errstate(all="ignore"):
            losses = [self.mean(targets, start[:, None] + shift) for start in (medians, zero)]
        return zero if losses[1] < losses[0] else medians

    def _typical(self, method: str, targets: Targets, start: np.ndarray) -> float:
        values = self._call(method, targets, start[:, None] + _shift(targets))
        size = targets.mean(np.abs(values).max(axis=0))
        return size if 0 < size < np.inf else 1.0

    def gradient_unit(self, targets: Targets) -> float:
        start = self._rough_start(targets, _shift(targets))
        return power_of_two_above(self._typical("gradient", targets, start))

    def hessian_unit(self, targets: Targets) -> float:
        if self.classifies or not self.has_curvature:
            return 1.0
        self.typical_hessian = self._typical("hessian", targets, self.baseline(targets))
        return self.typical_hessian

    def baseline(self, targets: Targets) -> np.ndarray:
        shift = _shift(targets)
        return self.best_constant(targets, self._rough_start(targets, shift), shift)


def _shift(targets: Targets) -> np.ndarray:
    return np.zeros(targets.n_rows) if targets.offset is None else targets.offset
