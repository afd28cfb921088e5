"""The objectives for classes."""

from dataclasses import dataclass, replace

import numpy as np

from .. import _kernels as kernels
from .._data.targets import Targets
from .._model.links import Link, Logit, Softmax
from .._model.stage import Stage
from .base import SAFE_STEP, Objective


@dataclass(eq=False)
class ClassLoss(Objective):
    """A smooth loss of class numbers, or of a 0/1 target for each output."""

    softmax: bool = False  # whether there is an output for each class

    task = "classification"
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

    def baseline(self, targets: Targets) -> np.ndarray:
        if targets.n_classes:
            start = self.link.to_raw(targets.class_shares())
        else:
            shares = np.array([targets.mean(y) for y in targets.y])
            start = self.link.to_raw(np.array([1 - shares, shares]))[0]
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


class _Mistakes(Objective):
    kind = kernels.LossKind.ERROR_RATE


def error_rate(targets: Targets, raw: np.ndarray, stage: Stage | None = None) -> float:
    """The weighted share of wrong classes, or of wrong labels if a row has several."""
    return _Mistakes().mean(targets, raw, stage) / (1 if targets.n_classes else len(raw))
