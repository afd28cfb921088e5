"""XGBoost's plots. They need Matplotlib, and those of trees need Graphviz."""

import json
from typing import Any

from ..._formats import xgboost as xgb_format
from .. import _plots as plots
from . import _dumps as dumps
from ._booster import Booster, FilePath
from ._conventions import keywords_by_position
from ._wrapper import XGBModel


def _booster_of(model: Any) -> Booster:
    booster = model.get_booster() if isinstance(model, XGBModel) else model
    if not isinstance(booster, Booster):
        raise ValueError(f"Expected a Booster or an XGBModel, got {type(model).__name__}.")
    return booster


@keywords_by_position
def plot_importance(
    booster: Any,
    *,
    ax: Any = None,
    height: float = 0.2,
    xlim: plots.Limits | None = None,
    ylim: plots.Limits | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Importance score",
    ylabel: str | None = "Features",
    fmap: FilePath = "",
    importance_type: str = "weight",
    max_num_features: int | None = None,
    grid: bool = True,
    show_values: bool = True,
    values_format: str = "{v}",
    **kwargs: Any,
) -> Any:
    """Bars of a model's `get_score`, or of a dict. Other keywords go to Matplotlib's `barh`."""
    scores = booster
    if not isinstance(scores, dict):
        scores = _booster_of(booster).get_score(fmap, importance_type)
    if not scores:
        raise ValueError("There are no importances to plot: no tree has a split.")
    shown = plots.ranked(list(scores), list(scores.values()), max_num_features)
    texts = [values_format.format(v=value) for value in shown.values() if show_values]
    ax = plots.new_axes(ax)
    plots.importance_bars(ax, shown, texts, xlim, ylim, height=height, **kwargs)
    return plots.finish(ax, title, xlabel, ylabel, grid)


@keywords_by_position
def to_graphviz(
    booster: Any,
    *,
    fmap: FilePath = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    yes_color: str | None = None,
    no_color: str | None = None,
    condition_node_params: dict[str, str] | None = None,
    leaf_node_params: dict[str, str] | None = None,
    with_stats: bool = False,
    tree_idx: int = 0,
    **kwargs: Any,
) -> Any:
    """One tree as a `graphviz.Source`. Other keywords are the graph's attributes."""
    from graphviz import Source  # which is optional

    if num_trees is not None and tree_idx not in (0, num_trees):
        raise ValueError("`num_trees` is the older name of `tree_idx`, so give only one.")
    colours = {"yes_color": yes_color, "no_color": no_color}
    style = {
        "graph_attrs": kwargs | {"rankdir": rankdir or "TB"},
        "edge": {name: colour for name, colour in colours.items() if colour is not None},
        "condition_node_params": condition_node_params or {},
        "leaf_node_params": leaf_node_params or {},
    }
    booster = _booster_of(booster)
    tree = xgb_format.trees_of(booster._document())[tree_idx if num_trees is None else num_trees]
    return Source(dumps.dump(tree, booster._features(fmap), with_stats, f"dot:{json.dumps(style)}"))


@keywords_by_position
def plot_tree(
    booster: Any,
    *,
    fmap: FilePath = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    ax: Any = None,
    with_stats: bool = False,
    tree_idx: int = 0,
    **kwargs: Any,
) -> Any:
    """Draw `to_graphviz` on Matplotlib's axes."""
    which: dict[str, Any] = {"num_trees": num_trees, "tree_idx": tree_idx}
    graph = to_graphviz(
        booster, fmap=fmap, rankdir=rankdir, with_stats=with_stats, **which, **kwargs
    )
    return plots.show_graph(plots.new_axes(ax), graph)
