"""The parameter `loss`: a registered objective's name, or a user's object."""

from collections.abc import Iterator, Set
from typing import Any

import numpy as np
from sklearn.utils import compute_class_weight

from .._data.rows import RowSet
from .._objectives import OBJECTIVES, Objective, make_objective
from .._objectives.base import Task
from .._objectives.user import UserLoss
from .._sklearn import HasMethods, StrOptions

USER_LOSS = HasMethods(["loss", "gradient"])


def registered_losses(task: Task, *left_out: str) -> StrOptions:
    """A constraint that allows the task's objectives, whenever they are registered."""
    constraint = StrOptions({""})
    constraint.options = _Names(task, left_out)
    return constraint


class _Names(Set[str]):
    def __init__(self, task: Task, left_out: tuple[str, ...]) -> None:
        self._task, self._left_out = task, left_out

    def __iter__(self) -> Iterator[str]:
        names = (name for name, kind in OBJECTIVES.items() if kind.task == self._task)
        return (name for name in names if name not in self._left_out)

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def objective_of(loss: Any, settings: dict[str, Any], rows: RowSet) -> Objective:
    """`settings` are the estimator's parameters, by the names that objectives give them."""
    softmax = rows.targets.n_classes > 2
    if isinstance(loss, str):
        return make_objective(loss, {**settings, "softmax": softmax})
    return UserLoss(loss, rows.labels is not None, softmax)


def class_factors(class_weight: Any, rows: RowSet) -> np.ndarray | None:
    """What the parameter `class_weight` multiplies each class's weights by."""
    targets, labels = rows.targets, rows.labels
    if class_weight is None or labels is None:
        return None
    if labels.multilabel:
        raise ValueError("class_weight is not supported for multilabel targets.")
    if class_weight == "balanced":
        totals = targets.group_sums(np.ones(targets.n_rows), targets.wide_y, len(labels.classes))
        return totals.mean() / np.where(totals > 0, totals, 1)
    factors = compute_class_weight(class_weight, classes=labels.classes, y=labels.classes)
    if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.any()):
        raise ValueError("class_weight must be finite, not negative and not all zero.")
    return factors
