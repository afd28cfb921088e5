"""LightGBM's objectives and metrics, by name."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ... import _metrics as metrics
from ... import _objectives as objectives
from ..._metrics import Scores
from ..._model.links import Log, Logit, SignedSquare, Softplus
from ..._objectives.classification import ExposedCrossEntropy, OneAgainstAll
from ..._objectives.ranking import CrossEntropyNdcg, LambdaRank
from .. import _goals as goals
from .._goals import Goal
from .._measures import Measure, multiclass, named
from .._options import Options, alias_table
from .._reading import Data
from .._run import Function
from ._log import remark
from ._losses import steeper
from ._names import listed
from ._params import SEEDS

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


MULTICLASS, RANKING = ("multiclass", "multiclassova"), ("lambdarank", "rank_xendcg")


def objective_name(options: Options) -> str:
    given = options.word("objective", "regression")
    if not isinstance(given, str):
        raise options.error("objective", "must be a name. Pass a function to train or to update.")
    return OBJECTIVES.get(given, given)


def objective_line(options: Options) -> str:
    """The objective as a model's text names it."""
    name = objective_name(options)
    words = [{"l1": "regression_l1", "l2": "regression", "none": "custom"}.get(name, name)]
    if name in MULTICLASS:
        words.append(f"num_class:{options.integer('num_class', 1)}")
    if name in ("binary", "multiclassova"):
        words.append(f"sigmoid:{str(options.positive('sigmoid', 1)).removesuffix('.0')}")
    return " ".join(words + ["sqrt"] * takes_roots(options))


def takes_roots(options: Options) -> bool:
    """Whether the trees are fitted to the square roots of the labels."""
    can = objective_name(options) in ("l2", "l1", "mape", "quantile", "fair")
    return can and options.flag("reg_sqrt", False)


def targets_for(options: Options, y: np.ndarray) -> np.ndarray:
    """Under "binary", any label above 0 is the positive class."""
    is_binary = objective_name(options) == "binary" and np.isfinite(y).all()
    return (y > 0).astype(float) if is_binary else y


def make_objective(
    options: Options, data: Data, classifies: bool, function: Function | None = None
) -> Goal:
    """`function` is the objective "none", if it is the same in every round."""
    name, n_outputs = objective_name(options), options.integer("num_class", 1, 1)
    from_average = options.flag("boost_from_average", True)
    if name == "none":
        objective = _from_user(function, data, n_outputs)
    elif name in MULTICLASS:
        if n_outputs < 2:
            raise ValueError(
                "Number of classes should be specified and greater than 1 for multiclass training: "
                "set num_class."
            )
        objective = goals.multinomial(data, n_outputs, n_outputs / (n_outputs - 1))
        shares = np.bincount(data.y.astype(np.intp), data.weights, n_outputs)
        objective.start = Log().to_raw(
            np.maximum(shares / (shares.sum() or 1), 1e-15)
        )  # not centred
        if name == "multiclassova":
            options.choice("is_unbalance", False)
            options.choice("scale_pos_weight", 1)
            loss = OneAgainstAll(softmax=True)  # also for two classes
            objective = Goal({"loss": loss.name}, Logit(), n_outputs, loss)
    elif n_outputs > 1:
        raise ValueError(
            f"Number of classes must be 1 for non-multiclass training, but objective={name!r} has "
            f"num_class={n_outputs}."
        )
    elif name in RANKING:
        objective = _ranking(options, name, data)
    else:
        objective = _pointwise(options, name, data, classifies)
    if takes_roots(options):
        objective.link = SignedSquare()
    if name in ("binary", "multiclassova") and (scale := options.positive("sigmoid", 1)) != 1:
        objective = steeper(objective, data, scale)
    if data.group is not None:
        if objective.task == "regression" and not objective.is_written:
            named_loss = objectives.make_objective(objective.params["loss"], objective.params)
            objective = replace(objective, params={}, objective=objective.objective or named_loss)
        objective.params["label_gain"] = _label_gain(options)
    return objective if from_average and data.offset is None else replace(objective, start=0)


def _pointwise(options: Options, name: str, data: Data, classifies: bool) -> Goal:
    match name:
        case "l2":
            return Goal({"loss": "squared_error"})
        case "l1":
            return Goal({"loss": "absolute_error"})
        case "mape":
            return _percentage(data)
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
            return goals.logistic(data, as_classes=classifies)
        case "cross_entropy_lambda":
            return _exposed(data)
        case "binary":
            return _binary(options, data)
    raise options.error("objective", "is not one of LightGBM's objectives.")


def _exposed(data: Data) -> Goal:
    """The weights are the rows' exposures."""
    if data.weights is not None and not data.weights.all():
        raise ValueError("objective='cross_entropy_lambda' needs weights above 0.")
    loss = ExposedCrossEntropy(exposures=data.weights)
    start = loss.link.to_raw(np.atleast_1d(data.mean()))
    return Goal({"loss": loss.name}, loss.link, objective=loss, start=start, applies_weights=True)


def _percentage(data: Data) -> Goal:
    """LightGBM divides only the gradients by the targets, so the Hessians must keep their sum."""
    factors = 1 / np.maximum(abs(data.y), 1)
    mean = max(float(np.average(factors, weights=data.weights)), 1e-100)
    return Goal({"loss": "absolute_error"}, row_factors=factors / mean, steepness=mean)


def _binary(options: Options, data: Data) -> Goal:
    objective = goals.logistic(data, data.group is None, options.positive("scale_pos_weight", 1))
    if options.flag("is_unbalance", False):
        if objective.row_factors is not None:
            raise ValueError("Cannot set is_unbalance and scale_pos_weight at the same time.")
        counts = np.bincount(labels := data.y.astype(np.intp))
        objective.row_factors = (counts.max() / np.maximum(counts, 1))[labels]
    if objective.row_factors is not None:  # which LightGBM leaves out of the first score
        objective.start = goals.log_odds(data.mean())
    return objective


def _from_user(function: Function | None, data: Data, n_outputs: int) -> Goal:
    # The outputs may also stand for something else, such as the parameters of a distribution.
    classifies = n_outputs > 1 and np.isin(data.y, np.arange(n_outputs)).all()
    function = function or (lambda raw: (np.zeros_like(raw), np.ones_like(raw)))
    return goals.from_user(function, n_outputs, n_classes=n_outputs if classifies else 0, start=0)


def _label_gain(options: Options) -> str | list[float]:
    gains = options.get("label_gain")
    return "exponential" if gains is None else [float(gain) for gain in listed(gains)]


def _ranking(options: Options, name: str, data: Data) -> Goal:
    if data.group is None:
        raise options.error("objective", "is for ranking, so the data needs a group.")
    if name == "lambdarank":
        options.choice("sigmoid", 1)
        level = options.integer("lambdarank_truncation_level", 30, 1)
        pairs = LambdaRank(_label_gain(options), level)
        pairs.normalises = options.flag("lambdarank_norm", True)
        return Goal({"loss": name, "truncation_level": level}, objective=pairs)
    loss = CrossEntropyNdcg(random_state=options.seed(*SEEDS))  # which ignores label_gain
    return Goal({"loss": loss.name}, objective=loss)


def metric_names(options: Options) -> list[str]:
    """By default, that of the objective."""
    given = listed(options.get("metric", options.get("objective", "regression")))
    names = [name.lower() for item in given if item is not None for name in listed(item)]
    return [name for name in dict.fromkeys(METRICS.get(x, x) for x in names) if name != "none"]


def make_measures(options: Options, goal: Goal) -> list[Measure]:
    label_gain, measures = goal.params.get("label_gain"), []
    for name in metric_names(options):
        if name in ("ndcg", "map"):
            for k in sorted(int(k) for k in listed(options.get("eval_at", range(1, 6)))):
                if k < 1:
                    raise ValueError(f"eval_at must hold positions from 1, got {k}.")
                metric = metrics.METRICS[name].using(cutoff=k, label_gain=label_gain)
                measures.append(named(f"{name}@{k}", metric))
        elif name in (table := _metrics(options, goal.n_classes)):
            if (options.integer("num_class", 1) > 1) != name.startswith(("multi_", "auc_mu")):
                raise ValueError(f"Multiclass objective and metrics don't match: metric={name!r}.")
            top = options.integer("multi_error_top_k", 1, 1)
            label = f"{name}@{top}" if name == "multi_error" and top > 1 else name
            measures.append(named(label, table[name]))
        else:
            remark(f"Unknown metric: {name}", options.integer("verbosity", 1, -math.inf))
    return measures


def _metrics(options: Options, n_classes: int) -> dict[str, Callable[[Scores], float]]:
    alpha, c = options.positive("alpha", 0.9), options.positive("fair_c", 1)
    top = options.integer("multi_error_top_k", 1, 1)
    power = options.number("tweedie_variance_power", 1.5, 1, 2)
    return {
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
        "multi_error": multiclass(metrics.error.using(top=top, ties_miss=True)),
    }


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
