"""Pictures of partial dependence."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.table import UserTable
from .._estimators.base import Estimator
from .._estimators.explaining import ColumnKey, listed_columns
from .._model.cells import Cells
from .._model.dependence import Points, read_grid
from .._model.describe import column_name
from ._common import LITERAL, add_legend, axes_or_new, chosen_output, labelled_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

MAX_FLAT_LINES = 4  # for the gaps and words of a column of numbers
VALUE_TICKS = 8  # on a map's axis


def partial_dependence(
    model: Estimator,
    X: UserTable,
    columns: ColumnKey | Sequence[ColumnKey],
    *,
    grid: Mapping[ColumnKey, ArrayLike] | None = None,
    max_points: int = 50,
    output: int | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The estimator's `partial_dependence`: a curve, a dot for each level, or a map of two columns.

    Beside a curve, gaps are a dashed line. A map has a cell for each pair of the grids' values.
    A model with several outputs needs `output`: a target's position, or a class's in `classes_`.
    """
    fitted, listed = model._fitted(), listed_columns(columns)
    output, label = chosen_output(fitted, output, "Mean score")
    values, scores = model.partial_dependence(X, listed, grid=grid, max_points=max_points)
    scores = scores[..., output] if fitted.n_outputs > 1 else scores
    table, names, cells = fitted.header.read(X), [], []
    for column, given in zip(listed, values, strict=True):
        j = table.position(column, "columns")
        points = Points(table.names, {j: read_grid(fitted.header, given, column)})
        names.append(column_name(j, table.names or fitted.header.names))
        cells.append(Cells.of(fitted.trees.schema, points, j))

    if len(cells) == 2:
        ax = _draw_map(ax, cells[0], cells[1], scores, label)
    elif _makes_a_curve(cells[0]):
        ax, names = _draw_curve(ax, cells[0], scores), [names[0], label]
    else:
        ax, names = labelled_axes(ax, list(cells[0].labels()), 0.22), [label, names[0]]
        ax.plot(scores, range(len(scores)), "o")
        ax.grid(axis="y", color="0.9")
    ax.set_xlabel(names[0], **LITERAL)
    ax.set_ylabel(names[1], **LITERAL)
    return ax


def _makes_a_curve(cells: Cells) -> bool:
    """Not if an axis of floats would lose some of the values, as it does infinities or long ids."""
    values, numbers = cells.values[cells.has_value], cells.numbers()[cells.has_value]
    fits = len(np.unique(values)) == len(np.unique(numbers[np.isfinite(numbers)])) > 0
    return fits and len(cells.values) - len(values) <= MAX_FLAT_LINES


def _draw_curve(ax: "Axes | None", cells: Cells, scores: np.ndarray) -> "Axes":
    ax, known, kind = axes_or_new(ax, 6.4, 4.2), cells.has_value, cells.values.dtype.kind
    order = np.flatnonzero(known)[np.argsort(cells.values[known])]
    ax.plot((cells.values if kind == "M" else cells.numbers())[order], scores[order], marker=".")
    if kind == "M":
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    elif kind == "m":
        ax.xaxis.set_major_formatter("{x:,.6g} s")
    if not known.all():
        lines = [ax.axhline(y, ls="--", color=f"C{n}") for n, y in enumerate(scores[~known], 1)]
        add_legend(ax, lines, cells.labels()[~known])
    return ax


def _draw_map(
    ax: "Axes | None", across: Cells, up: Cells, scores: np.ndarray, label: str
) -> "Axes":
    width, height = (0.17 * np.count_nonzero(~cells.has_value) for cells in (across, up))
    ax = axes_or_new(ax, max(7, 3 + width), max(5, 2 + height))
    image = ax.imshow(scores.T, origin="lower", aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label=label)
    _label_cells(ax.xaxis, across, rotation=45, ha="right", rotation_mode="anchor")
    _label_cells(ax.yaxis, up)
    return ax


def _label_cells(axis: "Axis", cells: Cells, **style: Any) -> None:
    """Every level and gap, and some of the values."""
    values, others = np.flatnonzero(cells.has_value), np.flatnonzero(~cells.has_value)
    step = 1 + len(values) // VALUE_TICKS
    ticks = np.union1d(values[: len(values) - step // 2 : step], others)
    axis.set_ticks(ticks, cells.labels()[ticks], **LITERAL, **style)
