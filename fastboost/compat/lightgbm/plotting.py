"""LightGBM's plots. They need matplotlib, and those of trees need graphviz."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _plots as plots
from .._plots import Limits
from ._booster import Booster
from ._columns import is_pandas
from ._dumps import Node, root_of, walk
from ._log import warn
from ._names import listed, options_of
from .sklearn import LGBMModel

if TYPE_CHECKING:
    from graphviz import Digraph
    from matplotlib.axes import Axes

__all__ = [
    "create_tree_digraph",
    "plot_importance",
    "plot_metric",
    "plot_split_value_histogram",
    "plot_tree",
]

MONOTONE_COLOURS = {1: "#ddffdd", -1: "#ffdddd"}


def _booster_of(model: Any) -> Booster:
    if not isinstance(model, Booster | LGBMModel):
        raise TypeError("booster must be Booster or LGBMModel.")
    return model.booster_ if isinstance(model, LGBMModel) else model


def _rounded(value: Any, precision: int | None) -> str:
    is_exact = precision is None or isinstance(value, str | int | np.integer)
    return str(value) if is_exact else f"{value:.{precision}f}"


def plot_importance(
    booster: Booster | LGBMModel,
    ax: "Axes | None" = None,
    height: float = 0.2,
    xlim: Limits | None = None,
    ylim: Limits | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Feature importance",
    ylabel: str | None = "Features",
    importance_type: str = "auto",
    max_num_features: int | None = None,
    ignore_zero: bool = True,
    figsize: Limits | None = None,
    dpi: int | None = None,
    grid: bool = True,
    precision: int | None = 3,
    **kwargs: Any,
) -> "Axes":
    """A bar for each column. Other keywords go to matplotlib's `barh`."""
    if importance_type == "auto":
        importance_type = getattr(booster, "importance_type", "split")
    booster = _booster_of(booster)
    values = booster.feature_importance(importance_type)
    bars = plots.ranked(booster.feature_name(), values, max_num_features)
    if not (bars := {name: x for name, x in bars.items() if x > 0 or not ignore_zero}):
        raise ValueError("No non-zero feature importances found: the model has no splits.")
    ax, texts = plots.new_axes(ax, figsize, dpi), [_rounded(x, precision) for x in bars.values()]
    plots.importance_bars(ax, bars, texts, xlim, ylim, height=height, **kwargs)
    xlabel = xlabel and xlabel.replace("@importance_type@", importance_type)
    return plots.finish(ax, title, xlabel, ylabel, grid)


def plot_split_value_histogram(
    booster: Booster | LGBMModel,
    feature: int | str,
    bins: Any = None,
    ax: "Axes | None" = None,
    width_coef: float = 0.8,
    xlim: Limits | None = None,
    ylim: Limits | None = None,
    title: str | None = "Split value histogram for feature with @index/name@ @feature@",
    xlabel: str | None = "Feature split value",
    ylabel: str | None = "Count",
    figsize: Limits | None = None,
    dpi: int | None = None,
    grid: bool = True,
    **kwargs: Any,
) -> "Axes":
    """Where the trees split one column. Other keywords go to matplotlib's `bar`."""
    counts, edges = _booster_of(booster).get_split_value_histogram(feature, bins)
    if not counts.any():
        raise ValueError(f"The feature {feature} was not used in splitting.")
    ax, widths = plots.new_axes(ax, figsize, dpi), np.diff(edges)
    ax.bar(edges[1:] - widths / 2, counts, width_coef * widths, **kwargs)
    ax.margins(0.2, 0.1)
    ax.locator_params(axis="y", integer=True)
    ax.set(xlim=plots.pair(xlim, "xlim"), ylim=plots.pair(ylim, "ylim"))
    kind = "name" if isinstance(feature, str) else "index"
    title = title and title.replace("@index/name@", kind).replace("@feature@", str(feature))
    return plots.finish(ax, title, xlabel, ylabel, grid)


def plot_metric(
    booster: dict[str, dict[str, list[float]]] | LGBMModel,
    metric: str | None = None,
    dataset_names: list[str] | None = None,
    ax: "Axes | None" = None,
    xlim: Limits | None = None,
    ylim: Limits | None = None,
    title: str | None = "Metric during training",
    xlabel: str | None = "Iterations",
    ylabel: str | None = "@metric@",
    figsize: Limits | None = None,
    dpi: int | None = None,
    grid: bool = True,
) -> "Axes":
    """One metric after each round, from an estimator or from `record_evaluation`'s dict."""
    if not isinstance(booster, dict | LGBMModel):
        raise TypeError("booster must be dict or LGBMModel. For a Booster, use record_evaluation.")
    history = booster.evals_result_ if isinstance(booster, LGBMModel) else booster
    if not (names := list(history if dataset_names is None else dataset_names)):
        raise ValueError("eval results cannot be empty, and nor can dataset_names.")
    if metric is None:
        *others, metric = history[names[0]]
        if others:
            warn("More than one metric available, picking one to plot.")
    curves = {name: history[name][metric] for name in names}
    plots.metric_curves(ax := plots.new_axes(ax, figsize, dpi), curves, xlim, ylim)
    return plots.finish(ax, title, xlabel, ylabel and ylabel.replace("@metric@", metric), grid)


def create_tree_digraph(
    booster: Booster | LGBMModel,
    tree_index: int = 0,
    show_info: list[str] | None = None,
    precision: int | None = 3,
    orientation: str = "horizontal",
    example_case: Any = None,
    max_category_values: int = 10,
    **kwargs: Any,
) -> "Digraph":
    """One tree, with the path of any `example_case` in blue. Other keywords go to `Digraph`."""
    booster = _booster_of(booster)
    if not 0 <= tree_index < booster.num_trees():
        raise IndexError("tree_index is out of range.")
    number, output = divmod(tree_index, booster.num_model_per_iteration())
    root = root_of(booster._document(range(number, number + 1)).trees[output])
    nodes, path = list(walk(root)), set()
    if example_case is not None:
        if not (isinstance(example_case, np.ndarray) or is_pandas(example_case)):
            raise ValueError("example_case must be a numpy 2-D array or a pandas DataFrame.")
        if example_case.ndim != 2 or len(example_case) != 1:
            raise ValueError("example_case must have a single row.")
        leaves = booster.predict(
            example_case, start_iteration=number, pred_leaf=True, num_iteration=1
        )
        path = {f"leaf{leaves[0, output]}"}
        for node, parent, _ in reversed(nodes):
            path |= {_id(parent)} if parent and _id(node) in path else set()
    names, total = booster.feature_name(), _count(root)
    directions = listed(options_of(booster.params).get("monotone_constraints", []))
    graph = plots.new_digraph(**kwargs)
    rankdir = "LR" if orientation == "horizontal" else "TB"
    graph.attr("graph", nodesep="0.05", ranksep="0.3", rankdir=rankdir)
    for node, parent, _ in nodes:
        pen = {"color": "blue", "penwidth": "3"} if _id(node) in path else {"color": "black"}
        style = {"shape": "ellipse"}
        if "split_index" in node:
            column, threshold = node["split_feature"], _rounded(node["threshold"], precision)
            colour = MONOTONE_COLOURS.get(int(directions[column]) if directions else 0, "white")
            style = {"shape": "rectangle", "style": "filled", "fillcolor": colour}
            if len(codes := threshold.split("||")) > max_category_values:
                style["tooltip"], threshold = threshold, "||".join([*codes[:2], "...", codes[-1]])
            first = f"{names[column]} {'=' if node['decision_type'] == '==' else '≤'} {threshold}"
        else:
            first = f"leaf {node.get('leaf_index', 0)}: {_rounded(node['leaf_value'], precision)}"
        label = plots.plain_label(first, *_details(node, show_info or [], precision, total))
        graph.node(_id(node), label, **style, **pen)
        if parent is not None:
            graph.edge(
                _id(parent), _id(node), "yes" if node is parent["left_child"] else "no", **pen
            )
    return graph


def _id(node: Node) -> str:
    is_split = "split_index" in node
    return f"split{node['split_index']}" if is_split else f"leaf{node.get('leaf_index', 0)}"


def _count(node: Node) -> int:
    return node["internal_count" if "split_index" in node else "leaf_count"]


def _details(node: Node, wanted: list[str], precision: int | None, total: int) -> list[str]:
    lines = []
    for key in wanted:
        if key == "data_percentage":
            share = _count(node) / (total or math.nan)
            lines.append(f"{share:.2%} of data")
        elif key.endswith("_count") and key in node:
            lines.append(f"count: {node[key]}")
        elif key in node:
            lines.append(f"{_rounded(node[key], precision)} {key.rpartition('_')[2]}")
    return lines


def plot_tree(
    booster: Booster | LGBMModel,
    ax: "Axes | None" = None,
    tree_index: int = 0,
    figsize: Limits | None = None,
    dpi: int | None = None,
    show_info: list[str] | None = None,
    precision: int | None = 3,
    orientation: str = "horizontal",
    example_case: Any = None,
    **kwargs: Any,
) -> "Axes":
    """A picture of `create_tree_digraph`."""
    settings = tree_index, show_info, precision, orientation, example_case
    graph = create_tree_digraph(booster, *settings, **kwargs)
    return plots.show_graph(plots.new_axes(ax, figsize, dpi), graph)
