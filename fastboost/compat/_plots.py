"""What both libraries' plots share. Users' text is drawn as it is, and never read as markup."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np

from ..plot._common import LITERAL, add_legend

if TYPE_CHECKING:
    from graphviz import Digraph
    from matplotlib.axes import Axes

Limits = tuple[float, float]


def pair(value: Any, name: str, default: Limits | None = None) -> Limits | None:
    if value is not None and not (isinstance(value, tuple) and len(value) == 2):
        raise TypeError(f"{name} must be a tuple of 2 elements.")
    return value or default


def new_axes(ax: "Axes | None", figsize: Limits | None = None, dpi: int | None = None) -> "Axes":
    """The given axes, or those of a new figure."""
    from matplotlib import pyplot  # which is optional

    return pyplot.subplots(figsize=pair(figsize, "figsize"), dpi=dpi)[1] if ax is None else ax


def finish(
    ax: "Axes", title: str | None, xlabel: str | None, ylabel: str | None, grid: bool
) -> "Axes":
    for label, text in [(ax.title, title), (ax.xaxis.label, xlabel), (ax.yaxis.label, ylabel)]:
        if text is not None:
            label.set(text=text, **LITERAL)
    ax.grid(grid)
    return ax


def ranked(names: Sequence[str], values: Sequence[float], most: int | None) -> dict[str, float]:
    """The greatest values by name, in rising order."""
    order = np.argsort(values, kind="stable")[-most if most and most > 0 else 0 :]
    return {names[j]: values[j] for j in order}


def importance_bars(
    ax: "Axes",
    values: Mapping[str, float],
    texts: Sequence[str],
    xlim: Limits | None,
    ylim: Limits | None,
    **style: Any,
) -> None:
    """A bar for each name, the first at the bottom. Any `texts` stand at the bars' ends."""
    lengths, places = list(values.values()), range(len(values))
    longest = max(lengths) or 1
    ax.barh(places, lengths, align="center", **style)
    for place, length, text in zip(places, lengths, texts, strict=False):
        ax.text(length + longest / 100, place, text, va="center", **LITERAL)
    ax.set_yticks(places, list(values), **LITERAL)
    ax.set(xlim=pair(xlim, "xlim", (0, 1.1 * longest)), ylim=pair(ylim, "ylim", (-1, len(values))))


def metric_curves(
    ax: "Axes", curves: Mapping[str, Sequence[float]], xlim: Limits | None, ylim: Limits | None
) -> None:
    """A line for each name, with a value for each round."""
    add_legend(ax, [ax.plot(values, label=name)[0] for name, values in curves.items()], curves)
    ax.margins(y=0.2)
    n_rounds = max(map(len, curves.values()))
    ax.set(xlim=pair(xlim, "xlim", (0, n_rounds)), ylim=pair(ylim, "ylim", ax.get_ylim()))


def new_digraph(**options: Any) -> "Digraph":
    from graphviz import Digraph  # which is optional

    return Digraph(**options)


def plain_label(*lines: str) -> str:
    """A label for `Digraph.node` or `edge`, in which Graphviz finds no escape, entity or HTML."""
    from graphviz import escape, nohtml

    return nohtml(r"\n".join(escape(line.replace("&", "&amp;")) for line in lines))


def show_graph(ax: "Axes", graph: Any) -> "Axes":
    """Draw a `graphviz.Digraph` or `Source`, which needs Graphviz's `dot` program."""
    from matplotlib.image import imread

    ax.imshow(imread(BytesIO(graph.pipe(format="png"))))
    ax.set_axis_off()
    return ax
