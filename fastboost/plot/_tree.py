"""A picture of one tree."""

import textwrap
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils import check_scalar

from .._estimators.base import Estimator
from .._model.describe import node_table
from ._common import LITERAL, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def tree(
    model: Estimator, number: int = 0, *, max_depth: int | None = 3, ax: "Axes | None" = None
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

    ax = axes_or_new(ax, min(1.9 * width + 0.2, 200), min(level_inches * height + 0.2, 100))
    for node, place in places.items():
        colour = "#dce9f5" if nodes["leaf"][node] < 0 else "#fdebd0"
        ax.text(
            place, depths[node], "\n".join(boxes[node]),
            ha="center", va="center", fontsize=8, color="black", in_layout=False, **LITERAL,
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
        values = [f"{value:+.4g}" for value in np.atleast_1d(nodes["value"][node])]
        where = f" to output {nodes['output'][node]}{' on' * (len(values) > 1)}"
        return [*textwrap.wrap(", ".join(values) + where * (n_outputs > len(values)), 24), rows]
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
