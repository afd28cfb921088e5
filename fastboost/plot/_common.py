"""What the plots share."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

from sklearn.utils import check_scalar

from .._model.model import Model

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

# Users' text is neither a formula nor TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes_or_new(ax: "Axes | None", width: float, height: float) -> "Axes":
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "fastboost.plot needs matplotlib: pip install 'fastboost-trees[plot]'"
        ) from error
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def labelled_axes(ax: "Axes | None", labels: Sequence[str], inches: float) -> "Axes":
    """Axes with a line for each label, the first at the top."""
    ax = axes_or_new(ax, 5.6 + 0.085 * max(map(len, labels)), 1.2 + inches * len(labels))
    ax.set_yticks(range(len(labels)), labels, **LITERAL)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return ax


def add_legend(ax: "Axes", lines: Sequence["Artist"], names: Iterable[object]) -> None:
    # A legend may drop labels that start with an underscore, so they are set afterwards.
    legend = ax.legend(lines, ["line"] * len(lines))
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=str(name), **LITERAL)


def chosen_output(model: Model, output: int | None, quantity: str) -> tuple[int, str]:
    """The output to draw, and an axis label for that quantity of it."""
    n_outputs = model.n_outputs
    if output is None and n_outputs > 1:
        raise ValueError(f"This model has {n_outputs} outputs. Choose one by its number, `output`.")
    number = check_scalar(output or 0, "output", Integral, min_val=0, max_val=n_outputs - 1)
    return number, quantity if n_outputs == 1 else f"{quantity} for output {number}"
