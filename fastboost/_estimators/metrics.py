"""The metrics that `eval_metric` names, computed from raw scores that are already up to date."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer, get_scorer_names

from .._objectives import losses
from .._training.validation import Watched

if TYPE_CHECKING:
    from .training import Training

Metric = Callable[["Training", Watched], float]


def _regression(loss: type[losses.BaseLoss], training: "Training", watched: Watched) -> float:
    predictions = np.atleast_2d(training.booster._response(watched.raw).T)
    mean = loss(len(predictions)).mean(watched.targets, np.ascontiguousarray(predictions))
    return mean * loss.reported_scale / len(predictions)


def _logits(training: Any, watched: Watched) -> np.ndarray:
    return training.booster._logits(watched.raw, training.n_stages)


def _log_loss(training: "Training", watched: Watched) -> float:
    logits, targets = _logits(training, watched), watched.targets
    if targets.n_classes:
        return losses.log_loss(targets.n_classes).mean(targets, logits)
    return losses.Binomial(len(logits)).mean(targets, logits) / len(logits)


def _error(training: "Training", watched: Watched) -> float:
    return losses.error_rate(watched.targets, watched.raw)


def _auc(training: "Training", watched: Watched) -> float:
    targets = watched.targets
    if targets.n_classes != 2:
        raise ValueError("eval_metric='auc' is for two classes. Try 'roc_auc_ovr'.")
    scores, positive = watched.raw[0], targets.y == 1
    if positive.all() or not positive.any():
        return math.nan
    ordered = []
    for side in (~positive, positive):
        if targets.weights is None:
            ordered.append((np.sort(scores[side]), np.ones(np.count_nonzero(side))))
        else:
            order = np.argsort(scores[side])
            ordered.append((scores[side][order], targets.weights[side][order]))
    (low, low_weights), (high, high_weights) = ordered
    below = np.append(0, np.cumsum(low_weights))
    beaten = below[np.searchsorted(low, high, "left")] + below[np.searchsorted(low, high, "right")]
    return float((beaten * high_weights).sum() / (2 * below[-1] * high_weights.sum()))


_mse = partial(_regression, losses.SquaredError)
_REGRESSION: dict[str, Metric] = {
    "mse": _mse,
    "rmse": lambda training, watched: math.sqrt(_mse(training, watched)),
    "mae": partial(_regression, losses.AbsoluteError),
}
_CLASSIFICATION: dict[str, Metric] = {"log_loss": _log_loss, "error": _error, "auc": _auc}


# Means over rows, which shards can sum.
SUMMED_METRICS = ("loss", "mse", "rmse", "mae", "log_loss", "error")


def user_weights(watched: Watched) -> dict[str, np.ndarray]:
    targets = watched.targets
    return (
        {} if targets.weights is None else {"sample_weight": targets.weights * targets.weight_unit}
    )


def from_scorer(scorer: Any, training: "Training", watched: Watched) -> float:
    with training.predicting(watched) as booster:
        y = booster._user_targets(watched.rows)
        return float(scorer(booster, watched.rows.X, y, **user_weights(watched)))


def _from_function(function: Any, training: "Training", watched: Watched) -> float:
    booster, weights = training.booster, user_weights(watched)
    response = booster._response(watched.raw.copy(), training.n_stages)
    if watched.targets.n_classes == 2:
        response = response[:, -1]
    if weights and "sample_weight" not in inspect.signature(function).parameters:
        raise TypeError(f"The eval_set has weights, but {function!r} takes no sample_weight.")
    return float(function(booster._user_targets(watched.rows), response, **weights))


def named_metrics(booster: Any) -> dict[str, Any]:
    chosen = "loss" if booster.eval_metric is None else booster.eval_metric
    if isinstance(chosen, dict):
        return chosen
    listed = chosen if isinstance(chosen, list | tuple) else [chosen]
    return {m if isinstance(m, str) else getattr(m, "__name__", repr(m)): m for m in listed}


def choose_metrics(booster: Any) -> dict[str, Metric]:
    return {name: _metric(booster, metric) for name, metric in named_metrics(booster).items()}


def _metric(booster: Any, metric: Any) -> Metric:
    if (own := booster._own_metric(metric)) is not None:
        return own
    built_in = _CLASSIFICATION if is_classifier(booster) else _REGRESSION
    if callable(metric):
        return partial(_from_function, metric)
    if metric == "loss":
        return lambda training, watched: booster._mean_loss(watched)
    if metric in built_in:
        return built_in[metric]
    if metric in get_scorer_names():
        return partial(from_scorer, get_scorer(metric))
    raise ValueError(
        f"eval_metric {metric!r} is not a function, a scikit-learn scorer's name or one of "
        f"{['loss', *built_in]}."
    )
