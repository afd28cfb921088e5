"""LightGBM's objectives and metrics, by name."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ... import _metrics as metrics
from ... import _objectives as objectives
from ..._metrics import Scores
from ..._model.links import Logit, Softplus
from ..._objectives.classification import ExposedCrossEntropy, OneAgainstAll
from ..._objectives.ranking import CrossEntropyNdcg
from .. import _goals as goals
from .._goals import Goal
from .._measures import Measure, for_user, multiclass, named, query_sizes
from .._options import Options, alias_table
from .._reading import Data
from ._params import SEEDS, listed

_SHARED = "l1 mae mean_absolute_error regression_l1; mape mean_absolute_percentage_error;"
_SHARED += "cross_entropy xentropy; cross_entropy_lambda xentlambda; none custom na null;"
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
    kullback_leibler kldiv;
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
            loss = OneAgainstAll(softmax=True)  # also for two classes
            objective = Goal({"loss": loss.name}, Logit(), n_outputs, loss)
    elif n_outputs > 1:
        raise ValueError(f"objective={given!r} is not multiclass, but num_class is {n_outputs}.")
    elif data.group is not None and name in ("lambdarank", "rank_xendcg"):
        objective = _ranking(options, name)
    else:
        objective = _pointwise(options, name, data, n_classes)
    if data.group is not None:
        if objective.n_classes:
            raise ValueError(f"objective={given!r} is not supported by fastboost's LGBMRanker.")
        if objective.task == "regression" and not objective.is_written:
            named_loss = objectives.make_objective(objective.params["loss"], objective.params)
            objective = replace(objective, params={}, objective=objective.objective or named_loss)
        gains = options.get("label_gain")
        objective.params["label_gain"] = (
            "exponential" if gains is None else [float(gain) for gain in listed(gains)]
        )
    return objective if from_average and data.offset is None else replace(objective, start=0)


def _pointwise(options: Options, name: Any, data: Data, n_classes: int) -> Goal:
    match name:
        case "l2":
            return Goal({"loss": "squared_error"})
        case "l1":
            return Goal({"loss": "absolute_error"})
        case "mape":
            return Goal({"loss": "absolute_error"}, row_factors=1 / np.maximum(abs(data.y), 1))
        case "quantile":
            return Goal({"loss": "quantile", "quantile": options.positive("alpha", 0.9, 1)})
        case "huber":
            params = {"loss": "clipped_huber", "huber_delta": options.positive("alpha", 0.9)}
            return Goal(params, start=goals.robust_start(data.mean(), data))
        case "fair":
            params = {"loss": "fair", "huber_delta": options.positive("fair_c", 1)}
            return Goal(params, start=goals.robust_start(data.mean(), data))
        case "poisson":
            damping = math.exp(options.positive("poisson_max_delta_step", 0.7, 100))
            return goals.log_linear(name, curvature=damping)
        case "gamma" | "tweedie":
            return goals.log_linear(name, options.number("tweedie_variance_power", 1.5, 1, 2))
        case "cross_entropy":
            return goals.logistic(data, as_classes=n_classes > 0)
        case "cross_entropy_lambda":
            return _exposed(data)
        case "binary":
            return _binary(options, data)
    raise ValueError(f"objective={name!r} is not supported by fastboost for this estimator.")


def _exposed(data: Data) -> Goal:
    """The weights are the rows' exposures."""
    if data.weights is not None and not data.weights.all():
        raise ValueError("objective='cross_entropy_lambda' needs weights above 0.")
    loss = ExposedCrossEntropy(exposures=data.weights)
    start = loss.link.to_raw(np.atleast_1d(data.mean()))
    return Goal({"loss": loss.name}, loss.link, objective=loss, start=start, applies_weights=True)


def _binary(options: Options, data: Data) -> Goal:
    if not metrics.is_binary(data.y):
        raise ValueError("objective='binary' needs two classes, or a y of 0 and 1.")
    objective = goals.logistic(data, True, options.positive("scale_pos_weight", 1))
    if options.flag("is_unbalance", False):
        if objective.row_factors is not None:
            raise ValueError("Cannot set is_unbalance and scale_pos_weight at the same time.")
        counts = np.bincount(labels := data.y.astype(np.intp))
        objective.row_factors = (counts.max() / np.maximum(counts, 1))[labels]
    if objective.row_factors is not None:  # which LightGBM leaves out of the first score
        objective.start = goals.log_odds(data.mean())
    return objective


def _from_user(function: Any, data: Data, n_outputs: int) -> Goal:
    y = data.y.astype(float)

    def derivatives(raw: np.ndarray) -> list[np.ndarray]:
        pair = map(np.asarray, _call(function, y, raw, data.weights, data.group))
        # LightGBM reads a flat result class by class.
        return [x.reshape(raw.shape, order="F") if x.shape == (raw.size,) else x for x in pair]

    n_classes = n_outputs if n_outputs > 1 else 0
    return goals.from_user(derivatives, n_outputs, n_classes=n_classes, start=0)


def _ranking(options: Options, name: str) -> Goal:
    if name == "lambdarank":
        level = options.integer("lambdarank_truncation_level", 30, 1)
        return Goal({"loss": name, "truncation_level": level})
    loss = CrossEntropyNdcg(random_state=options.seed(*SEEDS))  # which ignores label_gain
    return Goal({"loss": loss.name}, objective=loss)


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
            measures.append(named(label, _metric(options, name, top, goal.n_classes)))
    return measures + [partial(_user_measure, item) for item in given if callable(item)]


def _metric(options: Options, name: str, top: int, n_classes: int) -> Callable[[Scores], float]:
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
        "cross_entropy_lambda": _exposed_cross_entropy,
        "kullback_leibler": metrics.kullback_leibler,
        "binary_error": metrics.error,
        "auc": metrics.auc,
        "average_precision": metrics.average_precision,
        "auc_mu": multiclass(metrics.auc_mu.using(costs=_costs(options, n_classes))),
        "multi_logloss": multiclass(metrics.log_loss),
        "multi_error": multiclass(metrics.error.using(top=top)),
    }
    if name not in table:
        raise ValueError(f"The metric {name!r} is not supported by fastboost. It has {[*table]}.")
    return table[name]


def _costs(options: Options, n_classes: int) -> np.ndarray | None:
    if (given := options.get("auc_mu_weights")) is None:
        return None
    costs = np.array(listed(given), float)
    if costs.size != n_classes**2:
        raise options.error("auc_mu_weights", f"must have {n_classes**2} numbers.")
    costs = costs.reshape(n_classes, n_classes)
    np.fill_diagonal(costs, 0)
    if np.count_nonzero(costs) < costs.size - n_classes:
        raise options.error("auc_mu_weights", "must not be 0 off the diagonal.")
    return costs


def _exposed_cross_entropy(scores: Scores) -> float:
    """The predictions are rates, and the weights exposures."""
    targets = scores.targets
    loss, raw = ExposedCrossEntropy(exposures=targets.user_weights), scores.raw
    if not isinstance(scores.link, Softplus):
        raw = loss.link.to_raw(np.maximum(scores.predictions, 0))
    return loss.mean(replace(targets, weights=None), raw)


def _user_measure(function: Any, scores: Scores) -> list[tuple[str, float, bool]]:
    results = _call(function, *for_user(scores), scores.targets.user_weights, query_sizes(scores))
    results = results if isinstance(results, list) else [results]
    if not all(isinstance(result, tuple) and len(result) == 3 for result in results):
        raise TypeError(
            "eval_metric must return (name, value, is_higher_better), or a list of them."
        )
    return [(name, float(value), bool(maximise)) for name, value, maximise in results]
