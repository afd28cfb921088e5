"""LightGBM's objectives and metrics, by name."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ... import _metrics as metrics
from ..._metrics import Scores
from ..._model.links import Logit
from ..._objectives.regression import SquaredError
from .. import _goals as goals
from .._goals import Derivatives, Goal, Pair
from .._measures import Measure, for_user, multiclass, named, query_sizes
from .._options import Options, alias_table
from .._reading import Data
from ._params import listed

_SHARED = "l1 mae mean_absolute_error regression_l1; mape mean_absolute_percentage_error;"
_SHARED += "cross_entropy xentropy; none custom na null;"
_SQUARED = "mean_squared_error mse regression regression_l2"
_ROOT = "l2_root root_mean_squared_error"
_OVA = "multiclass_ova ova ovr"
_XENDCG = "xe_ndcg xe_ndcg_mart xendcg xendcg_mart"
OBJECTIVES = alias_table(f"""{_SHARED}
    l2 {_SQUARED} rmse {_ROOT}; multiclass softmax; multiclassova {_OVA}; rank_xendcg {_XENDCG}
""")
# An objective's name also stands for its default metric.
METRICS = alias_table(f"""{_SHARED}
    l2 {_SQUARED}; rmse {_ROOT}; binary_logloss binary; map mean_average_precision;
    multi_logloss multiclass softmax multiclassova {_OVA}; ndcg lambdarank rank_xendcg {_XENDCG}
""")


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """With as many of y, the predictions, the weights and the group as it takes."""
    count = len(inspect.signature(function).parameters)
    if not 2 <= count <= 4:
        raise TypeError(f"An objective or metric should have 2, 3 or 4 arguments, got {count}.")
    return function(*arguments[:count])


def make_objective(options: Options, given: Any, data: Data, n_classes: int) -> Goal:
    """`n_classes` is that of a classifier's y, or 0."""
    num_class = options.integer("num_class", 1, 1)
    n_outputs = n_classes if n_classes > 2 else num_class
    from_average = options.flag("boost_from_average", True)
    name = OBJECTIVES.get(given, given) if isinstance(given, str) else given
    if callable(given):
        objective = _from_user(given, data, n_outputs)
    elif name in ("multiclass", "multiclassova"):
        if n_outputs < 2:
            raise ValueError(f"objective={given!r} needs more than two classes, or num_class.")
        objective = goals.multinomial(data, n_outputs, n_outputs / (n_outputs - 1))
        if name == "multiclassova":
            options.choice("is_unbalance", False)
            options.choice("scale_pos_weight", 1)
            objective = _one_against_all(data, n_outputs)
    elif n_outputs > 1:
        raise ValueError(f"objective={given!r} is not multiclass, but num_class is {n_outputs}.")
    elif data.group is not None and name in ("lambdarank", "rank_xendcg"):
        objective = _ranking(options, name, data)
    else:
        objective = _pointwise(options, name, data)
    if data.group is not None:
        if objective.params.get("loss") or objective.n_classes:
            raise ValueError(f"objective={given!r} is not supported by fastboost's LGBMRanker.")
        gains = options.get("label_gain")
        objective.params["label_gain"] = (
            "exponential" if gains is None else [float(gain) for gain in listed(gains)]
        )
    return objective if from_average and data.offset is None else replace(objective, start=0)


def _pointwise(options: Options, name: Any, data: Data) -> Goal:
    match name:
        case "l2" if data.group is not None:
            return Goal(objective=SquaredError())
        case "l2":
            return Goal({"loss": "squared_error"})
        case "l1":
            return Goal({"loss": "absolute_error"})
        case "mape":
            return Goal({"loss": "absolute_error"}, row_factors=1 / np.maximum(abs(data.y), 1))
        case "quantile":
            return Goal({"loss": "quantile", "quantile": options.positive("alpha", 0.9, 1)})
        case "huber":
            loss = goals.ClippedGradient(options.positive("alpha", 0.9))
            return Goal(objective=loss, start=goals.robust_start(data.mean(), data))
        case "fair":
            derivatives = partial(_fair, options.positive("fair_c", 1))
            start = goals.robust_start(data.mean(), data)
            return goals.from_derivatives(derivatives, data, start=start)
        case "poisson":
            damping = math.exp(options.positive("poisson_max_delta_step", 0.7, 100))
            return goals.log_linear(name, curvature=damping)
        case "gamma" | "tweedie":
            return goals.log_linear(name, options.number("tweedie_variance_power", 1.5, 1, 2))
        case "cross_entropy":
            return goals.logistic(data)
        case "binary":
            return _binary(options, data)
    raise ValueError(f"objective={name!r} is not supported by fastboost for this estimator.")


def _fair(c: float, y: np.ndarray, raw: np.ndarray) -> Pair:
    damping = c / (np.abs(raw - y) + c)
    return (raw - y) * damping, damping**2


def _binary(options: Options, data: Data) -> Goal:
    if not metrics.is_binary(data.y):
        raise ValueError("objective='binary' needs two classes, or a y of 0 and 1.")
    objective = goals.logistic(data, options.positive("scale_pos_weight", 1))
    if options.flag("is_unbalance", False):
        if objective.row_factors is not None:
            raise ValueError("Cannot set is_unbalance and scale_pos_weight at the same time.")
        counts = np.bincount(labels := data.y.astype(np.intp))
        objective.row_factors = (counts.max() / np.maximum(counts, 1))[labels]
    if objective.row_factors is not None:  # which LightGBM leaves out of the first score
        objective.start = goals.log_odds(data.mean())
    return objective


def _one_against_all(data: Data, n_classes: int) -> Goal:
    classes = np.arange(n_classes)[:, None]
    loss = Derivatives(lambda y, raw: goals.logistic_derivatives(y == classes, raw), n_classes)
    start = goals.log_odds(np.average(data.y == classes, 1, data.weights))
    return Goal({}, Logit(), n_classes, loss, start=start)


def _from_user(function: Any, data: Data, n_outputs: int) -> Goal:
    y = data.y.astype(float)

    def derivatives(raw: np.ndarray) -> list[np.ndarray]:
        pair = map(np.asarray, _call(function, y, raw, data.weights, data.group))
        # LightGBM reads a flat result class by class.
        return [x.reshape(raw.shape, order="F") if x.shape == (raw.size,) else x for x in pair]

    n_classes = n_outputs if n_outputs > 1 else 0
    return goals.from_user(derivatives, n_outputs, n_classes=n_classes, start=0)


def _ranking(options: Options, name: str, data: Data) -> Goal:
    if name == "lambdarank":
        level = options.integer("lambdarank_truncation_level", 30, 1)
        return Goal({"truncation_level": level})
    rng, qid = np.random.default_rng(options.seed("seed", "objective_seed")), data.qid
    starts, gains = np.flatnonzero(np.diff(qid, prepend=-1)), np.exp2(data.y)
    weights = 1 if data.weights is None else data.weights

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts)[qid]

    def derivatives(raw: np.ndarray) -> Pair:
        """XE-NDCG (Bruch, 2021), with three terms of the series for the inverse Hessian."""
        shares = np.exp(raw - np.maximum.reduceat(raw, starts)[qid])
        shares /= total(shares)
        wanted = gains - rng.random(len(raw))
        gradients = term = shares - wanted / total(wanted)
        for _ in range(2):
            scaled = term / np.maximum(1 - shares, 1e-15)
            term = shares * (total(scaled) - scaled)
            gradients = gradients + term
        return gradients * weights, shares * (1 - shares) * weights

    return goals.from_user(derivatives, 1, start=0)


def make_measures(options: Options, goal: Goal, given: list[Any], cutoffs: Any) -> list[Measure]:
    label_gain = goal.params.get("label_gain")
    names = [name.lower() for item in given if not callable(item) for name in listed(item)]
    distinct = dict.fromkeys(METRICS.get(name, name) for name in names)
    measures = []
    for name in [name for name in distinct if name != "none"]:
        if name in ("ndcg", "map"):
            for k in sorted(int(k) for k in listed(options.get("eval_at", cutoffs))):
                if k < 1:
                    raise ValueError(f"eval_at must hold positions from 1, got {k}.")
                metric = metrics.METRICS[name].using(cutoff=k, label_gain=label_gain)
                measures.append(named(f"{name}@{k}", metric))
        else:
            top = options.integer("multi_error_top_k", 1, 1)
            label = f"{name}@{top}" if name == "multi_error" and top > 1 else name
            measures.append(named(label, _metric(options, name, top)))
    return measures + [partial(_user_measure, item) for item in given if callable(item)]


def _metric(options: Options, name: str, top: int) -> Callable[[Scores], float]:
    alpha, c = options.positive("alpha", 0.9), options.positive("fair_c", 1)
    power = options.number("tweedie_variance_power", 1.5, 1, 2)
    table: dict[str, Callable[[Scores], float]] = {
        "l1": metrics.mae,
        "l2": metrics.mse,
        "rmse": metrics.rmse,
        "r2": metrics.r2,
        "quantile": metrics.pinball.using(quantile=alpha),
        "huber": metrics.huber_loss.using(delta=alpha),
        "fair": metrics.pointwise(lambda y, p: c * abs(p - y) - c * c * np.log1p(abs(p - y) / c)),
        "mape": metrics.pointwise(lambda y, p: abs(p - y) / np.maximum(abs(y), 1)),
        "poisson": metrics.tweedie_loss.using(power=1),
        "gamma": metrics.tweedie_loss.using(power=2),
        "tweedie": metrics.tweedie_loss.using(power=power),
        # LightGBM reports this one as a sum.
        "gamma_deviance": lambda s: (
            metrics.gamma_deviance(s) * s.targets.total_weight * s.targets.weight_unit
        ),
        "binary_logloss": metrics.log_loss,
        "cross_entropy": metrics.log_loss,
        "binary_error": metrics.error,
        "auc": metrics.auc,
        "average_precision": metrics.average_precision,
        "multi_logloss": multiclass(metrics.log_loss),
        "multi_error": multiclass(metrics.error.using(top=top)),
    }
    if name not in table:
        raise ValueError(f"The metric {name!r} is not supported by fastboost. It has {[*table]}.")
    return table[name]


def _user_measure(function: Any, scores: Scores) -> list[tuple[str, float, bool]]:
    results = _call(function, *for_user(scores), scores.targets.user_weights, query_sizes(scores))
    results = results if isinstance(results, list) else [results]
    if not all(isinstance(result, tuple) and len(result) == 3 for result in results):
        raise TypeError(
            "eval_metric must return (name, value, is_higher_better), or a list of them."
        )
    return [(name, float(value), bool(maximise)) for name, value, maximise in results]
