"""Pictures of a fitted estimator. They need matplotlib, which the `plot` extra installs.

Each function draws on `ax`, or else on a new pyplot figure, and returns the axes.
"""

import textwrap
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.stats import rankdata
from sklearn.utils import check_scalar

from ._data.table import Table
from ._estimators.base import Booster
from ._model.describe import column_name, node_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["importances", "learning_curves", "shap_summary", "tree"]

# Users' text is neither a formula nor TeX.
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def learning_curves(
    model: Booster, *, metric: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """One metric after each stage, with a line for each `eval_set` of the fit.

    `metric` is a name from `eval_metric`, by default the first. After a fit with no `eval_set`,
    the lines are `train_score_` and `validation_score_`, where the estimator has them.
    """
    n_stages = model._fitted().n_stages
    history = getattr(model, "evals_result_", {})
    metrics = list(next(iter(history.values()), ()))
    if metric is not None and metric not in metrics:
        raise ValueError(f"metric={metric!r} was not recorded. The fit's eval_set has {metrics}.")
    curves: dict[str, tuple[int, Any]] = {}  # the first value's stage, and the values
    if history:
        metric = metrics[0] if metric is None else metric
        for name, results in history.items():
            # An eval_set may begin at a warm start, or go on past the stage that keep_best chose.
            curves[name] = max(1, n_stages + 1 - len(results[metric])), results[metric]
    else:
        for name in ("train_score_", "validation_score_"):
            if len(scores := getattr(model, name, ())):
                curves[name] = n_stages + 1 - len(scores), scores
    if not curves:
        raise ValueError("This fit recorded no learning curve. Pass an eval_set to fit().")

    ax = _axes(ax, 6.4, 4.2)
    lines = [
        ax.plot(first + np.arange(len(values)), values, marker="o" if len(values) == 1 else "")[0]
        for first, values in curves.values()
    ]
    # A legend may drop labels that start with an underscore, so they are set afterwards.
    legend = ax.legend(lines, ["line"] * len(lines))
    for text, name in zip(legend.get_texts(), curves, strict=True):
        text.set(text=str(name), **_LITERAL)
    ax.locator_params(axis="x", integer=True)
    ax.set_xlabel("Stages")
    ax.set_ylabel("Score" if metric is None else str(metric), **_LITERAL)
    return ax


def importances(model: Booster, *, max_columns: int = 20, ax: "Axes | None" = None) -> "Axes":
    """The greatest `feature_importances_`, as bars."""
    shares = model.feature_importances_
    columns = _greatest(shares, max_columns)
    ax = _column_axes(ax, model, columns, 0.28)
    ax.bar_label(ax.barh(range(len(columns)), shares[columns]), fmt="%.3f", padding=3)
    ax.margins(x=0.12)
    ax.set_xlabel("Importance")
    return ax


def shap_summary(
    model: Booster,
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
    n_outputs = np.size(model.expected_value_)
    if output is None and n_outputs > 1:
        raise ValueError(f"This model has {n_outputs} outputs. Choose one by its number, `output`.")
    output = check_scalar(output or 0, "output", Integral, min_val=0, max_val=n_outputs - 1)
    values, table = np.atleast_3d(model.shap_values(X))[:, :, output], Table(X)
    columns = _greatest(np.abs(values).mean(axis=0), max_columns)
    heights = [place + _spread(values[:, j]) for place, j in enumerate(columns)]
    ranks = [_ranks(model, table, j) for j in columns]

    ax = _column_axes(ax, model, columns, 0.4)
    ax.axvline(0, color="0.7", linewidth=0.8, zorder=0)
    dots = ax.scatter(
        values[:, columns].T, np.array(heights), 9, np.concatenate(ranks),
        cmap="plasma", vmin=0, vmax=1, linewidths=0, plotnonfinite=True, rasterized=True,
    )  # fmt: skip
    dots.set_cmap(dots.get_cmap().with_extremes(bad="0.6"))
    bar = ax.figure.colorbar(dots, ax=ax, aspect=40, label="The column's value")
    bar.set_ticks([0, 1], labels=["low", "high"])
    ax.set_xlabel("SHAP value" if n_outputs == 1 else f"SHAP value for output {output}")
    return ax


def tree(
    model: Booster, number: int = 0, *, max_depth: int | None = 3, ax: "Axes | None" = None
) -> "Axes":
    """One tree, numbered as in `trees_to_table`, down to `max_depth`.

    A leaf shows what it adds to the raw score, and to which output if there are several.
    """
    ensemble = model._fitted().trees
    check_scalar(number, "number", Integral, min_val=0, max_val=len(ensemble.forest) - 1)
    if max_depth is not None:
        check_scalar(max_depth, "max_depth", Integral, min_val=0)
    one_tree = ensemble.tree(number)
    nodes = node_table(one_tree, getattr(model, "feature_names_in_", None), max_levels=4)
    depths = nodes["depth"]
    children = {
        node: (nodes["left"][node], nodes["right"][node])
        for node in np.flatnonzero(nodes["leaf"] < 0).tolist()
        if max_depth is None or depths[node] < max_depth
    }
    places = _tree_places(children)
    width, height = max(places.values()) + 1, depths[list(places)].max() + 1
    boxes = {
        node: _box_lines(nodes, node, node in children, len(ensemble.baseline)) for node in places
    }
    level_inches = 0.7 + 0.14 * max(map(len, boxes.values()))

    ax = _axes(ax, min(1.9 * width + 0.2, 200), min(level_inches * height + 0.2, 100))
    for node, place in places.items():
        colour = "#dce9f5" if nodes["leaf"][node] < 0 else "#fdebd0"
        ax.text(
            place, depths[node], "\n".join(boxes[node]),
            ha="center", va="center", fontsize=8, color="black", in_layout=False, **_LITERAL,
            bbox={"boxstyle": "round,pad=0.4", "facecolor": colour, "edgecolor": "0.5"},
        )  # fmt: skip
        for child, answer in zip(children.get(node, ()), ("yes", "no"), strict=False):
            ax.plot([place, places[child]], depths[[node, child]], color="0.5", linewidth=1)
            ax.text(
                (place + places[child]) / 2, depths[node] + 0.5, answer, ha="center", va="center",
                fontsize=7, color="0.3", bbox={"facecolor": "white", "linewidth": 0, "pad": 1},
            )  # fmt: skip
    ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def _box_lines(nodes: dict[str, np.ndarray], node: int, opened: bool, n_outputs: int) -> list[str]:
    rows = f"{nodes['rows'][node]:,.0f} row{'s' * int(nodes['rows'][node] != 1)}"
    if nodes["leaf"][node] >= 0:
        where = f" to output {nodes['output'][node]}" * (n_outputs > 1)
        values = [f"{value:+.4g}" for value in np.atleast_1d(nodes["value"][node])]
        return [", ".join(values) + where + " on" * (len(values) > 1), rows]
    lines = textwrap.wrap(nodes["condition"][node], 24, break_on_hyphens=False)
    return [*lines, rows if opened else f"{rows}, split further"]


def _tree_places(children: dict[int, tuple[int, int]]) -> dict[int, float]:
    """Each node's position across the page. Neighbours at one depth are at least 1 apart."""
    # For each subtree, its leftmost and rightmost positions at each depth, relative to its root.
    outlines: dict[int, np.ndarray] = {}
    half_gaps, lone = {}, np.zeros((1, 2))
    for node in reversed(children):
        left, right = (outlines.pop(child, lone) for child in children[node])
        both = min(len(left), len(right))
        half = half_gaps[node] = ((left[:both, 1] - right[:both, 0]).max() + 1) / 2
        left, right = left - half, right + half
        shared = np.column_stack([left[:both, 0], right[:both, 1]])
        outlines[node] = np.concatenate([lone, shared, left[both:], right[both:]])
    places = {0: -outlines.get(0, lone).min()}
    for node, (first, second) in children.items():
        places[first], places[second] = places[node] + np.array([-1, 1]) * half_gaps[node]
    return places


def _axes(ax: "Axes | None", width: float, height: float) -> "Axes":
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "fastboost.plot needs matplotlib: pip install 'fastboost-trees[plot]'"
        ) from error
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def _column_axes(ax: "Axes | None", model: Booster, columns: np.ndarray, inches: float) -> "Axes":
    """Axes with a labelled line for each column, the first at the top."""
    names = getattr(model, "feature_names_in_", None)
    labels = [column_name(j, names) for j in columns]
    ax = _axes(ax, 5.6 + 0.085 * max(map(len, labels)), 1.2 + inches * len(columns))
    ax.set_yticks(range(len(columns)), labels, **_LITERAL)
    ax.set_ylim(len(columns) - 0.4, -0.6)
    return ax


def _greatest(scores: np.ndarray, max_columns: int) -> np.ndarray:
    check_scalar(max_columns, "max_columns", Integral, min_val=1)
    return np.argsort(-scores, kind="stable")[:max_columns]


def _spread(values: np.ndarray) -> np.ndarray:
    """Vertical offsets, which are wider where more of the values lie."""
    cells = ((values - values.min()) / (np.ptp(values) or 1) * 60).astype(int)
    crowds = np.bincount(cells)[cells]
    return np.random.default_rng(0).uniform(-0.4, 0.4, len(values)) * np.sqrt(crowds / crowds.max())


def _ranks(model: Booster, table: Table, j: int) -> np.ndarray:
    """Each row's rank in a column, between 0 and 1. NaN for gaps and categories."""
    ranks = np.full(table.n_rows, np.nan)
    schema = model._fitted().trees.schema
    if j not in schema.encoded:
        column = schema.value_column(table, j)
        known = ~np.isnan(column.values)
        if column.missing is not None:
            known &= ~column.missing
        ranks[known] = (rankdata(column.values[known]) - 0.5) / max(known.sum(), 1)
    return ranks
