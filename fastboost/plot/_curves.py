"""The course of a fit."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._estimators.base import Booster
from ._common import LITERAL, add_legend, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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

    ax = axes_or_new(ax, 6.4, 4.2)
    lines = [
        ax.plot(first + np.arange(len(values)), values, marker="o" if len(values) == 1 else "")[0]
        for first, values in curves.values()
    ]
    add_legend(ax, lines, curves)
    ax.locator_params(axis="x", integer=True)
    ax.set_xlabel("Stages")
    ax.set_ylabel("Score" if metric is None else str(metric), **LITERAL)
    return ax
