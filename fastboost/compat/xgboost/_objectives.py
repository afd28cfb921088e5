"""XGBoost's objectives and metrics, by name."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaln

from ... import _metrics as metrics
from ..._metrics import Scores
from ..._model.links import Identity, Link, Log, Logit, Softmax, SortedQuantiles, Step
from ..._model.survival import NOISE_HAZARDS, FailureTime, ProportionalHazards
from ..._objectives.classification import Hinge
from ..._objectives.survival import AcceleratedFailureTime, Cox, event_share
from .. import _goals as goals
from .._goals import Goal
from .._measures import Measure, for_user, multiclass, named, query_sizes
from .._options import Options
from .._reading import Data

TOP_PAIRS = 32
RANKING_LOSSES = {"rank:ndcg": "lambdarank", "rank:map": "lambdamap", "rank:pairwise": "pairwise"}
SURVIVAL = "survival:cox", "survival:aft"
_RANKING_METRIC = re.compile(r"(ndcg|map|pre)(?:@0*([1-9][0-9]*))?(-?)")


def make_objective(options: Options, data: Data, n_classes: int) -> tuple[Goal, str]:
    """With the name of its default metric. `n_classes` is that of a classifier's y, or 0."""
    name = options.get("objective", "binary:logistic" if n_classes else "reg:squarederror")
    num_class = options.integer("num_class", 0)
    n_outputs = n_classes if n_classes > 2 else num_class
    if data.group is not None:
        objective, metric = _ranking(options, name)
    elif data.bounds is not None:
        objective, metric = _survival(options, name)
    elif callable(name):
        objective, metric = _from_user(name, data, n_classes, n_outputs)
    elif n_classes > 2 or name in ("multi:softprob", "multi:softmax"):
        if n_outputs < 2:
            raise ValueError(f"objective={name!r} needs more than two classes, or num_class.")
        objective, metric = goals.multinomial(data, n_outputs, curvature=2), "mlogloss"
    elif n_outputs > 1:
        raise ValueError(f"objective={name!r} is not multiclass, but num_class is {n_outputs}.")
    else:
        objective, metric = _pointwise(options, name, data, n_classes > 0)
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


def _pointwise(options: Options, name: Any, data: Data, classifies: bool) -> tuple[Goal, str]:
    positive_weight = options.number("scale_pos_weight", 1)
    from_zero, one_column = partial(goals.newton_start, 0), data.y.ndim == 1
    match name:
        case "reg:squarederror" | "reg:linear":
            objective = Goal({"loss": "squared_error"})
            if data.y.ndim > 1:
                options.choice("scale_pos_weight", 1)
            elif positive_weight != 1:
                objective.row_factors = np.where(data.y == 1, positive_weight, 1)
            return objective, "rmse"
        case "reg:absoluteerror":
            start = partial(goals.newton_start, goals.robust_start(data.mean(), data))
            return Goal({"loss": "smooth_absolute_error"}, start=start), "mae"
        case "reg:quantileerror":
            alphas = _levels(options, "quantile_alpha", data)
            first = np.quantile(data.y, alphas, method="inverted_cdf", weights=data.weights)
            return _tilted("smooth_quantile", alphas, first), "quantile"
        case "reg:expectileerror":
            start = partial(goals.newton_start, data.mean())
            return _tilted(
                "expectile", _levels(options, "expectile_alpha", data), start
            ), "expectile"
        case "reg:pseudohubererror":
            params = {"loss": "pseudo_huber", "huber_delta": options.positive("huber_slope", 1)}
            return Goal(params, start=from_zero), "mphe"
        case "reg:squaredlogerror":
            if data.y.min() <= -1:
                raise ValueError("objective='reg:squaredlogerror' needs y above -1.")
            return Goal({"loss": "squared_log_error"}, start=from_zero), "rmsle"
        case "count:poisson":
            damping = math.exp(options.number("max_delta_step", 0.7, 0, 100))
            return goals.log_linear("poisson", curvature=damping), "poisson-nloglik"
        case "reg:gamma":
            options.choice("scale_pos_weight", 1)
            return goals.log_linear("gamma"), "gamma-deviance"
        case "reg:tweedie":
            power = options.number("tweedie_variance_power", 1.5, 1, 2)
            return goals.log_linear("tweedie", power), f"tweedie-nloglik@{power:g}"
        case "reg:logistic":
            return goals.logistic(data, classifies, positive_weight), "rmse"
        case "binary:logistic":
            return goals.logistic(data, classifies or one_column, positive_weight), "logloss"
        case "binary:logitraw":
            objective = goals.logistic(data, classifies or one_column, positive_weight)
            return replace(objective, link=Identity()), "logloss"
        case "binary:hinge":
            if classifies:
                return Goal({"loss": "hinge"}, Step(), 2 if one_column else 0), "error"
            return Goal(link=Step(), objective=Hinge()), "error"
    raise ValueError(f"objective={name!r} is not supported by fastboost for this estimator.")


def _levels(options: Options, name: str, data: Data) -> np.ndarray:
    """The quantiles or expectiles."""
    alphas = np.ravel(options.get(name, ())).astype(float)
    if not (alphas.size and ((alphas > 0) & (alphas < 1)).all()):
        raise options.error(name, "must be one or more numbers between 0 and 1.")
    if data.y.ndim > 1:
        raise ValueError(f"objective={options.get('objective')!r} needs a y with one column.")
    return alphas


def _tilted(loss: str, alphas: np.ndarray, start: Any) -> Goal:
    return Goal(
        {"loss": loss, "quantile": alphas.tolist()}, SortedQuantiles.of(alphas), start=start
    )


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
    options.choice("objective", *RANKING_LOSSES)
    top = options.integer("lambdarank_num_pair_per_sample", TOP_PAIRS, 1)
    params = {
        "loss": RANKING_LOSSES[options.get("objective", "rank:ndcg")],
        "truncation_level": top,
        "label_gain": "exponential" if options.flag("ndcg_exp_gain", True) else "linear",
    }
    return Goal(params, curvature=2), f"{'map' if name == 'rank:map' else 'ndcg'}@{top}"


def _survival(options: Options, name: str) -> tuple[Goal, str]:
    if name == "survival:cox":
        return Goal({"loss": "cox"}, Cox.link), "cox-nloglik"
    noise = options.choice("aft_loss_distribution", *NOISE_HAZARDS)
    scale = options.positive("aft_loss_distribution_scale", 1, 1e100)
    params = {"loss": "aft", "aft_distribution": noise, "aft_scale": scale}
    return Goal(params, FailureTime(noise, scale), start=math.log(0.5)), "aft-nloglik"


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
    if goal.task == "survival":
        return _survival_metric(goal.link, name)
    slope, alphas = options.positive("huber_slope", 1), options.get("quantile_alpha")
    ranks, expectiles = goal.task == "ranking", options.get("expectile_alpha")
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
        "auc": replace(metrics.auc, function=metrics.query_auc) if ranks else metrics.auc,
        "aucpr": replace(metrics.aucpr, function=metrics.query_aucpr) if ranks else metrics.aucpr,
    }
    if found := _RANKING_METRIC.fullmatch(str(name)):
        if not ranks:
            raise ValueError(f"eval_metric={name!r} is only for rankers.")
        kind, cutoff, minus = found.groups()
        # Without a cutoff, XGBoost looks at as many rows as its pairs do by default.
        top = int(cutoff) if cutoff else TOP_PAIRS
        metric = metrics.METRICS[kind].using(cutoff=top, label_gain=goal.params["label_gain"])
        return metric.using(empty=0.0) if minus and kind != "pre" else metric
    match str(name).split("@"):
        case [plain] if plain in table:
            return table[plain]
        case ["quantile"] if alphas is not None:
            return metrics.pinball.using(quantile=alphas)
        case ["expectile"] if expectiles is not None:
            return metrics.expectile_loss.using(expectile=expectiles)
        case ["ams", share]:
            return partial(_median_significance, float(share))
        case ["error", threshold]:
            return metrics.error.using(threshold=float(threshold))
        case ["tweedie-nloglik", power]:
            return metrics.tweedie_loss.using(power=float(power))
    raise ValueError(f"eval_metric={name!r} is not supported by fastboost.")


def _survival_metric(link: Link, name: Any) -> Callable[[Scores], float]:
    match name, link:
        case "cox-nloglik", ProportionalHazards():
            return lambda s: Cox().mean(s.targets, s.raw) / (event_share(s.targets) or math.nan)
        case "aft-nloglik", FailureTime(noise, scale):
            return metrics.loss_of(AcceleratedFailureTime(noise, scale))
        case "interval-regression-accuracy", FailureTime():
            return _share_within_bounds
    raise ValueError(f"eval_metric={name!r} is not supported by fastboost for this objective.")


def _share_within_bounds(scores: Scores) -> float:
    bounds, times = scores.targets.bounds, scores.predictions
    assert bounds is not None
    return scores.mean((bounds[0] <= times) & (times <= bounds[1]))


def _median_significance(share: float, scores: Scores) -> float:
    """The AMS of that share of the highest scores. A share of 0 stands for the best one."""
    targets, order = scores.targets, np.argsort(-scores.raw[0], kind="stable")
    weights = 1.0 if targets.user_weights is None else targets.user_weights[order]
    is_signal = targets.y[order] > 0.5
    signal, background = np.cumsum(is_signal * weights), 10 + np.cumsum(~is_signal * weights)
    squares = 2 * ((signal + background) * np.log1p(signal / background) - signal)
    if 0 < (count := int(share * len(order))) < len(order):
        return math.sqrt(squares[count - 1])
    return math.sqrt(squares[:-1].max(initial=0, where=np.diff(scores.raw[0][order]) != 0))


def _user_metric(function: Any, raw: bool, scores: Scores) -> float:
    y, predictions = for_user(scores, raw)
    if (group := query_sizes(scores)) is None:
        weights = scores.targets.user_weights
        return function(y, predictions, **({} if weights is None else {"sample_weight": weights}))
    # XGBoost calls a ranker's metric for each query, and weighs the results by the queries' sizes.
    cuts = np.cumsum(group)[:-1]
    pairs = zip(np.split(y, cuts), np.split(predictions, cuts), strict=True)
    return float(np.average([function(a, b) if len(a) > 1 else 1 for a, b in pairs], weights=group))
