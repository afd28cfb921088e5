"""XGBoost's metrics, by name."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import gammaln

from ... import _metrics as metrics
from ..._data.targets import Targets
from ..._metrics import Scores
from ..._model.links import Link
from ..._model.survival import FailureTime, ProportionalHazards
from ..._objectives.survival import AcceleratedFailureTime, Cox, event_share
from .._measures import multiclass
from .._options import Options
from ._objectives import SURVIVAL, TOP_PAIRS, label_gain, link_of, objective_name, parsed

Function = Callable[[Scores], float]
_RANKING_METRIC = re.compile(r"(ndcg|map|pre)(?:@0*([1-9][0-9]*))?(-?)")
_DEFAULTS = {
    "binary:hinge": "error",
    "binary:logistic": "logloss",
    "binary:logitraw": "logloss",
    "count:poisson": "poisson-nloglik",
    "multi:softmax": "mlogloss",
    "multi:softprob": "mlogloss",
    "reg:absoluteerror": "mae",
    "reg:expectileerror": "expectile",
    "reg:gamma": "gamma-deviance",
    "reg:pseudohubererror": "mphe",
    "reg:quantileerror": "quantile",
    "reg:squaredlogerror": "rmsle",
    "survival:aft": "aft-nloglik",
    "survival:cox": "cox-nloglik",
}


def metric_names(options: Options) -> list[str]:
    """Those that are asked for, or else the objective's own."""
    given, objective = options.get("eval_metric", []), objective_name(options)
    if options.flag("disable_default_eval_metric", False) or given:
        return given
    if objective.startswith("rank:"):
        top = options.integer("lambdarank_num_pair_per_sample", TOP_PAIRS, 1)
        return [f"{'map' if objective == 'rank:map' else 'ndcg'}@{top}"]
    if objective == "reg:tweedie":
        return [f"tweedie-nloglik@{options.number('tweedie_variance_power', 1.5, 1, 2):g}"]
    return [_DEFAULTS.get(objective, "rmse")]


def make_metrics(options: Options) -> dict[str, Function]:
    return {name: _metric(options, name) for name in metric_names(options)}


def _metric(options: Options, name: Any) -> Function:
    if objective_name(options) in SURVIVAL:
        return _survival_metric(link_of(options), name)
    slope = options.positive("huber_slope", 1)
    alphas, expectiles = parsed(options, "quantile_alpha"), parsed(options, "expectile_alpha")
    squared_log = metrics.pointwise(lambda y, p: (np.log1p(p) - np.log1p(y)) ** 2)
    table: dict[str, Function] = {
        "rmse": metrics.rmse,
        "rmsle": lambda scores: math.sqrt(squared_log(scores)),
        "mae": metrics.mae,
        "mape": metrics.pointwise(lambda y, p: abs((y - p) / y)),
        "mphe": metrics.pointwise(lambda y, p: slope**2 * (np.hypot(1, (y - p) / slope) - 1)),
        "poisson-nloglik": lambda s: (
            metrics.tweedie_loss.using(power=1)(s) + s.mean(gammaln(s.targets.y + 1.0))
        ),
        "gamma-nloglik": metrics.tweedie_loss.using(power=2),
        "gamma-deviance": metrics.gamma_deviance,
        "logloss": metrics.log_loss,
        "error": metrics.error,
        "mlogloss": multiclass(metrics.log_loss),
        "merror": multiclass(metrics.error),
        "auc": partial(_area, metrics.auc, metrics.query_auc),
        "aucpr": partial(_area, metrics.aucpr.using(by_weight=False), metrics.query_aucpr),
    }
    if found := _RANKING_METRIC.fullmatch(str(name)):
        kind, cutoff, minus = found.groups()
        # Without a cutoff, XGBoost looks at as many rows as its pairs do by default.
        top = int(cutoff) if cutoff else TOP_PAIRS
        metric = metrics.METRICS[kind].using(cutoff=top, label_gain=label_gain(options))
        return partial(_by_query, metric.using(empty=0.0) if minus and kind != "pre" else metric)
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


_AS_QUERIES: WeakKeyDictionary[Targets, Targets] = WeakKeyDictionary()


def _by_query(metric: Function, scores: Scores) -> float:
    """Rows without queries are one query."""
    if len(scores.raw) > 1:
        raise ValueError("A ranking metric needs a model with one output.")
    if (targets := scores.targets) not in _AS_QUERIES:
        qid = np.zeros(targets.n_rows, np.intp) if targets.qid is None else targets.qid
        _AS_QUERIES[targets] = replace(targets, y=targets.y.astype(float), n_classes=0, qid=qid)
    return metric(replace(scores, targets=_AS_QUERIES[targets]))


def _area(plain: Function, within_queries: Function, scores: Scores) -> float:
    return plain(scores) if scores.targets.qid is None else _by_query(within_queries, scores)


def _survival_metric(link: Link, name: Any) -> Function:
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
