"""The objectives for classes, and for shares from 0 to 1."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from .. import _kernels as kernels
from .._data.targets import Targets
from .._model.links import Link, Logit, Softmax, Softplus, Step
from .._model.stage import Stage
from .base import SAFE_STEP, Objective, Task


def _mean_shares(targets: Targets) -> np.ndarray:
    return np.array([targets.mean(y) for y in np.atleast_2d(targets.y)])


def _log_odds(shares: np.ndarray) -> np.ndarray:
    return Logit().to_raw(np.array([1 - shares, shares]))[0]


@dataclass(eq=False)
class ClassLoss(Objective):
    """A smooth loss of class numbers, or of a 0/1 target for each output."""

    softmax: bool = False  # whether there is an output for each class

    task: ClassVar[Task] = "classification"
    needs_details = True
    max_step = SAFE_STEP
    max_leaf_value = 10.0
    checks_steps = True

    def n_outputs(self, targets: Targets) -> int:
        return targets.n_classes if self.softmax else super().n_outputs(targets)

    def narrowing(self, targets: Targets) -> kernels.Narrowing:
        return kernels.Narrowing.ALWAYS  # a row's loss is about as small as its gradient

    def hessian_unit(self, targets: Targets) -> float:
        """Weights that make a class rarer lower its probability, and every Hessian with it."""
        if targets.weights is None or not targets.n_classes:
            return 1.0
        shares, counted = targets.class_shares(), replace(targets, weights=None).class_shares()
        return float((shares[counted > 0] / counted[counted > 0]).min())

    def _plain_baseline(self, targets: Targets) -> np.ndarray:
        """For rows without offsets."""
        if targets.n_classes:
            return self.link.to_raw(targets.class_shares())
        return _log_odds(_mean_shares(targets))

    def baseline(self, targets: Targets) -> np.ndarray:
        start = self._plain_baseline(targets)
        if (offset := targets.offset) is None:
            return start
        start -= [targets.mean(row) for row in offset]
        stats = np.empty((len(start), targets.n_rows, 2), np.float32)
        for _ in range(100):  # there is no closed form, so take bounded Newton steps
            self.row_pass(targets, start[:, None] + offset, stats=stats)
            sums = np.array([[targets.sum(x.astype(float), False) for x in k.T] for k in stats])
            step = np.clip(sums[:, 0] / np.maximum(sums[:, 1], 1e-300), -1, 1)
            start -= step / 2 if self.softmax else step
            if np.abs(step).max() < 1e-6:
                break
        return start

    def line_search(
        self, targets: Targets, stage: Stage, k: int, raw: np.ndarray, details: np.ndarray
    ) -> np.ndarray:
        """One Newton step."""
        hessians = targets.group_sums(details[k], stage.leaves[k], stage.n_leaves(k), stage.mask)
        gradients = stage.totals[stage.forest.leaves_of(k), 2]
        steps = -gradients / np.where(hessians > 0, hessians, np.abs(gradients) * 1e-6 + 1e-300)
        return steps * (1 - 1 / len(raw)) if self.softmax else steps


@dataclass(eq=False)
class LogLoss(ClassLoss):
    name = "log_loss"

    def __post_init__(self) -> None:
        self.separable, self.reported_scale = not self.softmax, 1.0 if self.softmax else 2.0

    @property
    def kind(self) -> kernels.LossKind:
        return kernels.LossKind.MULTINOMIAL if self.softmax else kernels.LossKind.BINOMIAL

    @property
    def link(self) -> Link:
        return Softmax() if self.softmax else Logit()


@dataclass(eq=False)
class Exponential(ClassLoss):
    """AdaBoost's loss. The raw score is half the log-odds."""

    name = "exponential"
    kind = kernels.LossKind.EXPONENTIAL
    link = Logit(2.0)

    def __post_init__(self) -> None:
        if self.softmax:
            raise ValueError(
                "loss='exponential' is only suitable for a binary classification problem. Please "
                "use loss='log_loss' instead."
            )


@dataclass(eq=False)
class OneAgainstAll(ClassLoss):
    """A log loss for each class against the others. The probabilities need not sum to 1."""

    name = "one_against_all"
    link = Logit()
    separable = False  # since the outputs share one y

    @property
    def kind(self) -> kernels.LossKind:
        return kernels.LossKind.ONE_AGAINST_ALL if self.softmax else kernels.LossKind.BINOMIAL

    def _plain_baseline(self, targets: Targets) -> np.ndarray:
        if self.softmax:
            return _log_odds(targets.class_shares())
        return super()._plain_baseline(targets)


@dataclass(eq=False)
class Hinge(Objective):
    """Rows inside the margin have a Hessian of 1, so a leaf takes the mean of their signs."""

    name = "hinge"
    task = "classification"
    kind = kernels.LossKind.HINGE
    link = Step()

    def bind(self, targets: Targets) -> Self:
        if targets.n_classes > 2:
            raise ValueError("loss='hinge' is for two classes. Use loss='log_loss' for more.")
        return self

    def baseline(self, targets: Targets) -> np.ndarray:
        return np.zeros(self.n_outputs(targets))  # the best constant would leave out a whole class


@dataclass(eq=False)
class CrossEntropy(ClassLoss):
    """The log loss of targets that are shares."""

    name = "cross_entropy"
    task = "regression"

    @property
    def kind(self) -> kernels.LossKind:
        return kernels.LossKind.CROSS_ENTROPY

    @property
    def link(self) -> Link:
        return Logit()

    def bind(self, targets: Targets) -> Self:
        low, high = targets.extremes()
        if low < 0 or high > 1:
            raise ValueError(f"loss={self.name!r} needs y from 0 to 1.")
        return self

    def least(self, targets: Targets) -> float:
        return CrossEntropy().mean(targets, _log_odds(np.atleast_2d(targets.y)))

    def narrowing(self, targets: Targets) -> kernels.Narrowing:
        return kernels.Narrowing.IF_ALIKE

    def hessian_unit(self, targets: Targets) -> float:
        shares = _mean_shares(targets)
        return float((4 * shares * (1 - shares)).min())


@dataclass(eq=False)
class ExposedCrossEntropy(CrossEntropy):
    """It predicts a rate of events, and y is the chance of any within the row's exposure."""

    exposures: np.ndarray | None = None  # of the training rows; None is 1 for all

    name = "cross_entropy_lambda"
    link = Softplus()

    @property
    def kind(self) -> kernels.LossKind:
        kinds = kernels.LossKind
        return kinds.CROSS_ENTROPY if self.exposures is None else kinds.EXPOSED_CROSS_ENTROPY

    def row_inputs(self, targets: Targets) -> tuple[np.ndarray, np.ndarray | None]:
        return targets.y, self.exposures


class _Mistakes(Objective):
    kind = kernels.LossKind.ERROR_RATE


def error_rate(targets: Targets, raw: np.ndarray, stage: Stage | None = None) -> float:
    """The weighted share of wrong classes, or of wrong labels if a row has several."""
    return _Mistakes().mean(targets, raw, stage) / (1 if targets.n_classes else len(raw))
