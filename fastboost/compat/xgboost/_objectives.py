"""XGBoost's objectives and metrics, by name."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaln

from ... import _metrics as metrics
from ..._metrics import Scores
from ..._model.links import Identity, Link, Log, Logit, Softmax, SortedQuantiles, Step
from .. import _goals as goals
from .._goals import Goal, Pair
from .._measures import Measure, for_user, multiclass, named, query_sizes
from .._options import Options
from .._reading import Data

TOP_PAIRS = 32
WILD_RESIDUAL = 1000  # typical deviations, beyond which an outlier does not widen a rounded corner


def make_objective(options: Options, data: Data, n_classes: int) -> tuple[Goal, str]:
    """With the name of its default metric. `n_classes` is that of a classifier's y, or 0."""
    name = options.get("objective", "binary:logistic" if n_classes else "reg:squarederror")
    num_class = options.integer("num_class", 0)
    n_outputs = n_classes if n_classes > 2 else num_class
    if data.group is not None:
        objective, metric = _ranking(options, name)
    elif callable(name):
        objective, metric = _from_user(name, data, n_classes, n_outputs)
    elif n_classes > 2 or name in ("multi:softprob", "multi:softmax"):
        if n_outputs < 2:
            raise ValueError(f"objective={name!r} needs more than two classes, or num_class.")
        objective, metric = goals.multinomial(data, n_outputs, curvature=2), "mlogloss"
    elif n_outputs > 1:
        raise ValueError(f"objective={name!r} is not multiclass, but num_class is {n_outputs}.")
    else:
        objective, metric = _pointwise(options, name, data)
    if (score := options.get("base_score")) is not None:
        score = np.asarray(score, float)
        with np.errstate(all="ignore"):
            if isinstance(objective.link, Logit):
                score = np.log(score / (1 - score))
            objective.start = np.log(score) if isinstance(objective.link, Log) else score
        if not np.isfinite(objective.start).all():
            raise options.error(
                "base_score", "is outside the range of the objective's predictions."
            )
    return objective, metric


def to_base_score(start: np.ndarray, link: Link) -> np.ndarray:
    return link.response(start[:, None])[:, 0] if isinstance(link, Logit | Log) else start.copy()


def _pointwise(options: Options, name: Any, data: Data) -> tuple[Goal, str]:
    positive_weight = options.number("scale_pos_weight", 1)
    match name:
        case "reg:squarederror" | "reg:linear":
            objective = Goal({"loss": "squared_error"})
            if data.y.ndim > 1:
                options.choice("scale_pos_weight", 1)
            elif positive_weight != 1:
                objective.row_factors = np.where(data.y == 1, positive_weight, 1)
            return objective, "rmse"
        case "reg:absoluteerror":
            return _absolute(data), "mae"
        case "reg:quantileerror":
            return _quantiles(options, data), "quantile"
        case "reg:pseudohubererror":
            slope = options.positive("huber_slope", 1)
            return goals.from_derivatives(partial(_pseudo_huber, slope), data), "mphe"
        case "reg:squaredlogerror":
            if data.y.min() <= -1:
                raise ValueError("objective='reg:squaredlogerror' needs y above -1.")
            return goals.from_derivatives(_squared_log, data), "rmsle"
        case "count:poisson":
            damping = math.exp(options.number("max_delta_step", 0.7, 0, 100))
            return goals.log_linear("poisson", curvature=damping), "poisson-nloglik"
        case "reg:gamma":
            options.choice("scale_pos_weight", 1)
            return goals.log_linear("gamma"), "gamma-deviance"
        case "reg:tweedie":
            power = options.number("tweedie_variance_power", 1.5, 1, 2)
            return goals.log_linear("tweedie", power), f"tweedie-nloglik@{power:g}"
        case "binary:logistic" | "reg:logistic":
            metric = "logloss" if name == "binary:logistic" else "rmse"
            return goals.logistic(data, positive_weight), metric
        case "binary:logitraw":
            objective = goals.logistic(data, positive_weight)
            return replace(objective, link=Identity()), "logloss"
        case "binary:hinge":
            return goals.from_derivatives(_hinge, data, link=Step(), start=0), "error"
    raise ValueError(f"objective={name!r} is not supported by fastboost for this estimator.")


def _residual_scale(data: Data) -> Callable[[np.ndarray], np.ndarray]:
    """From residuals, the width over which XGBoost rounds off the absolute and pinball losses."""
    y, weights = (
        data.y if data.weights is None else data.y[..., data.weights > 0],
        data.nonzero_weights,
    )
    deviations = np.abs(y - np.median(y, -1, keepdims=True))
    typical = [np.median(row[row > 0]) if row.any() else 0 for row in np.atleast_2d(deviations)]
    limit = WILD_RESIDUAL * np.array(typical)[:, None]

    def scale(residuals: np.ndarray) -> np.ndarray:
        sizes = np.minimum(np.abs(residuals), limit)
        return np.maximum(np.average(np.sqrt(sizes), -1, weights, keepdims=True) ** 2, 1e-150)

    return scale


def _absolute(data: Data) -> Goal:
    scale = _residual_scale(data)

    def derivatives(y: np.ndarray, raw: np.ndarray) -> Pair:
        residuals = raw - y
        hessians = 1 / np.hypot(1, residuals / scale(residuals))
        return residuals * hessians, hessians

    y = data.y if data.weights is None else data.y[..., data.weights > 0]
    centre = np.reshape(goals.robust_start(data.mean(), data), (-1, 1))
    gradients, hessians = np.average(derivatives(y, centre), -1, data.nonzero_weights)
    return goals.from_derivatives(derivatives, data, start=centre[:, 0] - gradients / hessians)


def _quantiles(options: Options, data: Data) -> Goal:
    alphas = np.ravel(options.get("quantile_alpha", ())).astype(float)
    if not (alphas.size and ((alphas > 0) & (alphas < 1)).all()):
        raise options.error("quantile_alpha", "must be one or more numbers between 0 and 1.")
    if data.y.ndim > 1:
        raise ValueError("objective='reg:quantileerror' needs a y with one column.")
    scale_of, width = _residual_scale(data), 0.04

    def derivatives(y: np.ndarray, raw: np.ndarray) -> Pair:
        scale = scale_of(raw - y)
        distances = (raw - y) / (width * scale)
        signs = np.tanh(distances)
        slopes = np.divide(signs, distances, out=np.ones_like(signs), where=distances != 0)
        return scale * (signs / 2 + 0.5 - alphas[:, None]), np.maximum(slopes, 3e-4) / (2 * width)

    return Goal(
        link=SortedQuantiles.of(alphas),
        objective=goals.Derivatives(derivatives, len(alphas)),
        start=np.quantile(data.y, alphas, method="inverted_cdf", weights=data.weights),
    )


def _pseudo_huber(slope: float, y: np.ndarray, raw: np.ndarray) -> Pair:
    damping = 1 / np.hypot(1, (raw - y) / slope)
    return (raw - y) * damping, damping * damping * damping


def _squared_log(y: np.ndarray, raw: np.ndarray) -> Pair:
    shifted = np.maximum(raw + 1, 1e-6)
    error = np.log(shifted / (y + 1))
    return error / shifted, np.maximum((1 - error) / shifted**2, 1e-6)


def _hinge(y: np.ndarray, raw: np.ndarray) -> Pair:
    signs = 2.0 * y - 1
    inside = signs * raw < 1
    return -signs * inside, inside


def _from_user(function: Any, data: Data, n_classes: int, n_outputs: int) -> tuple[Goal, str]:
    """Predictions and built-in metrics keep the link of the estimator's usual objective."""
    y = data.y.T.astype(float)
    weights = {} if data.weights is None else {"sample_weight": data.weights}
    derivatives = partial(function, y, **weights)
    if n_outputs > 1:
        fields = {"link": Softmax(), "n_classes": n_outputs, "start": 0.5}
        return goals.from_user(derivatives, n_outputs, **fields), "mlogloss"
    link, start = (Logit(), 0) if n_classes else (Identity(), 0.5)
    objective = goals.from_user(derivatives, data.n_targets, link=link, start=start)
    return objective, "logloss" if n_classes else "rmse"


def _ranking(options: Options, name: Any) -> tuple[Goal, str]:
    options.choice("objective", "rank:ndcg", "rank:pairwise")
    top = options.integer("lambdarank_num_pair_per_sample", TOP_PAIRS, 1)
    params = {
        "loss": "pairwise" if name == "rank:pairwise" else "lambdarank",
        "truncation_level": top,
        "label_gain": "exponential" if options.flag("ndcg_exp_gain", True) else "linear",
    }
    return Goal(params, curvature=2), f"ndcg@{top}"


def make_measures(options: Options, goal: Goal, default: str) -> list[Measure]:
    given = options.get("eval_metric", [])
    given = list(given) if isinstance(given, list | tuple) else [given]
    names = [item for item in given if not callable(item)]
    if not options.flag("disable_default_eval_metric", False):
        names = names or [default]
    raw = callable(options.get("objective"))
    return [
        *(named(name, _metric(options, goal, name)) for name in dict.fromkeys(names)),
        *(
            named(getattr(item, "__name__", "metric"), partial(_user_metric, item, raw))
            for item in given
            if callable(item)
        ),
    ]


def _metric(options: Options, goal: Goal, name: Any) -> Callable[[Scores], float]:
    slope, alphas = options.positive("huber_slope", 1), options.get("quantile_alpha")
    squared_log = metrics.pointwise(lambda y, p: (np.log1p(p) - np.log1p(y)) ** 2)
    table: dict[str, Callable[[Scores], float]] = {
        "rmse": metrics.rmse,
        "rmsle": lambda scores: math.sqrt(squared_log(scores)),
        "mae": metrics.mae,
        "mape": metrics.pointwise(lambda y, p: abs((y - p) / y)),
        "mphe": metrics.pointwise(lambda y, p: slope**2 * (np.hypot(1, (y - p) / slope) - 1)),
        "poisson-nloglik": lambda s: (
            metrics.tweedie_loss.using(power=1)(s) + s.mean(gammaln(s.targets.y + 1))
        ),
        "gamma-nloglik": metrics.tweedie_loss.using(power=2),
        "gamma-deviance": metrics.gamma_deviance,
        "logloss": metrics.log_loss,
        "error": metrics.error,
        "mlogloss": multiclass(metrics.log_loss),
        "merror": multiclass(metrics.error),
        "auc": metrics.auc,
        "aucpr": metrics.aucpr,
    }
    match str(name).split("@"):
        case [plain] if plain in table:
            return table[plain]
        case ["quantile"] if alphas is not None:
            return metrics.pinball.using(quantile=alphas)
        case ["error", threshold]:
            return metrics.error.using(threshold=float(threshold))
        case ["tweedie-nloglik", power]:
            return metrics.tweedie_loss.using(power=float(power))
        case ["ndcg" | "map" as kind, *cutoff] if all(k.isdigit() and int(k) for k in cutoff):
            top = int(cutoff[0]) if cutoff else None
            return metrics.METRICS[kind].using(cutoff=top, label_gain=goal.params.get("label_gain"))
    raise ValueError(f"eval_metric={name!r} is not supported by fastboost.")


def _user_metric(function: Any, raw: bool, scores: Scores) -> float:
    y, predictions = for_user(scores, raw)
    if (group := query_sizes(scores)) is None:
        weights = scores.targets.user_weights
        return function(y, predictions, **({} if weights is None else {"sample_weight": weights}))
    # XGBoost calls a ranker's metric for each query, and weighs the results by the queries' sizes.
    cuts = np.cumsum(group)[:-1]
    pairs = zip(np.split(y, cuts), np.split(predictions, cuts), strict=True)
    return float(np.average([function(a, b) if len(a) > 1 else 1 for a, b in pairs], weights=group))
