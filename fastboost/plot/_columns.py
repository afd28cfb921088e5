"""Pictures of how much each column matters."""

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.stats import rankdata
from sklearn.utils import check_scalar

from .._estimators.base import Estimator
from .._model.cells import Cells
from .._model.describe import column_name
from ._common import chosen_output, labelled_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def importances(model: Estimator, *, max_columns: int = 20, ax: "Axes | None" = None) -> "Axes":
    """The greatest `feature_importances_`, as bars."""
    shares = model.feature_importances_
    columns = _greatest(shares, max_columns)
    ax = _column_axes(ax, model, columns, 0.28)
    ax.bar_label(ax.barh(range(len(columns)), shares[columns]), fmt="%.3f", padding=3)
    ax.margins(x=0.12)
    ax.set_xlabel("Importance")
    return ax


def shap_summary(
    model: Estimator,
    X: Any,
    *,
    output: int | None = None,
    max_columns: int = 20,
    ax: "Axes | None" = None,
) -> "Axes":
    """A dot for each row's SHAP value, in the columns whose mean absolute value is greatest.

    A dot's colour is the rank of the row's value in that column. Categories and gaps are grey.
    A model with several outputs needs `output`: a target's position, or a class's in `classes_`.
    """
    fitted = model._fitted()
    output, label = chosen_output(fitted, output, "SHAP value")
    values, table = np.atleast_3d(model.shap_values(X))[:, :, output], fitted.header.read(X)
    columns = _greatest(np.abs(values).mean(axis=0), max_columns)
    heights = [place + _spread(values[:, j]) for place, j in enumerate(columns)]
    ranks = [_ranks(Cells.of(fitted.trees.schema, table, j)) for j in columns]

    ax = _column_axes(ax, model, columns, 0.4)
    ax.axvline(0, color="0.7", linewidth=0.8, zorder=0)
    dots = ax.scatter(
        values[:, columns].T, np.array(heights), 9, np.concatenate(ranks),
        cmap="plasma", vmin=0, vmax=1, linewidths=0, plotnonfinite=True, rasterized=True,
    )  # fmt: skip
    dots.set_cmap(dots.get_cmap().with_extremes(bad="0.6"))
    bar = ax.figure.colorbar(dots, ax=ax, aspect=40, label="The column's value")
    bar.set_ticks([0, 1], labels=["low", "high"])
    ax.set_xlabel(label)
    return ax


def _column_axes(ax: "Axes | None", model: Estimator, columns: np.ndarray, inches: float) -> "Axes":
    names = model._fitted().header.names
    return labelled_axes(ax, [column_name(j, names) for j in columns], inches)


def _greatest(scores: np.ndarray, max_columns: int) -> np.ndarray:
    check_scalar(max_columns, "max_columns", Integral, min_val=1)
    return np.argsort(-scores, kind="stable")[:max_columns]


def _spread(values: np.ndarray) -> np.ndarray:
    """Vertical offsets, which are wider where more of the values lie."""
    cells = ((values - values.min()) / (np.ptp(values) or 1) * 60).astype(int)
    crowds = np.bincount(cells)[cells]
    return np.random.default_rng(0).uniform(-0.4, 0.4, len(values)) * np.sqrt(crowds / crowds.max())


def _ranks(cells: Cells) -> np.ndarray:
    """Each row's rank in a column, between 0 and 1. NaN for gaps and categories."""
    known, ranks = cells.has_value, np.full(len(cells.values), np.nan)
    distinct = np.unique(cells.values[known], return_inverse=True)[1]
    ranks[known] = (rankdata(distinct) - 0.5) / max(known.sum(), 1)
    return ranks
