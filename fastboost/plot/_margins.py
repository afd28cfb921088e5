"""Pictures of the rows that a classifier finds hard, whose labels may be wrong."""

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from .._data.rows import read_labels
from .._data.table import UserTable
from .._estimators.adaboost import AdaBoostClassifier
from .._estimators.tasks import Classifies
from ._common import axes_or_new, labelled_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def margins(
    model: Classifies,
    X: UserTable,
    y: ArrayLike,
    *,
    stages: Sequence[int] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The share of the rows whose `margins` are at most each value. At 0, that is the error rate.

    `stages` asks for a line after each of so many stages. The default is the whole model.
    """
    if not isinstance(model, Classifies):
        raise TypeError(f"Only a classifier has margins, not a {type(model).__name__}.")
    fitted, lines = model._fitted(), {}
    for n in [fitted.n_stages] if stages is None else np.ravel(stages).tolist():
        check_scalar(n, "stages", Integral, min_val=1, max_val=fitted.n_stages)
        values = model._margins(fitted.stages(n), X, y)
        lines[f"{n} stage{'s' * (n > 1)}"] = values[~np.isnan(values)]
    ax = axes_or_new(ax, 6.4, 4.2)
    for label, values in lines.items():
        ax.ecdf(values, label=label)
    ax.axvline(0, color="0.7", linewidth=0.8, zorder=0)
    ax.legend()
    ax.set(xlabel="Margin", ylabel="Share of the rows")
    return ax


def heaviest_rows(
    model: AdaBoostClassifier,
    X: UserTable,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    max_rows: int = 20,
    ax: "Axes | None" = None,
) -> "Axes":
    """The greatest `row_weights`, as bars. Each has its row's position and label.

    If each class has weights of its own, a row's weight is their mean.
    """
    if not isinstance(model, AdaBoostClassifier):
        raise TypeError(f"heaviest_rows needs an AdaBoostClassifier, not a {type(model).__name__}.")
    check_scalar(max_rows, "max_rows", Integral, min_val=1)
    weights = model.row_weights(X, y, sample_weight)
    weights = weights.mean(axis=1) if weights.ndim == 2 else weights
    rows = np.argsort(-weights, kind="stable")[:max_rows]
    given, predicted = read_labels(y, "y", len(weights), False), model.predict(X)
    labels = [
        f"row {i}: {given[i]}" + f", predicted {predicted[i]}" * bool(given[i] != predicted[i])
        for i in rows
    ]
    ax = labelled_axes(ax, labels, 0.24)
    ax.barh(range(len(rows)), weights[rows])
    even = ax.axvline(1 / len(weights), color="0.2", linestyle="--", linewidth=1)
    ax.legend([even], ["an even share"], loc="lower right")
    ax.set_xlabel("Share of the weight")
    return ax
