"""XGBoost's objectives, by name."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import rankdata

from ..._estimators.hist_gradient_boosting import HistGradientBoosting
from ..._formats.xgboost.objectives import link_named
from ..._model.links import Identity, Link, Log, Log1p, Logit, Softmax, SortedQuantiles, Step
from ..._model.survival import NOISE_HAZARDS, FailureTime
from ..._objectives.classification import Hinge
from ..._objectives.ranking import MAX_EXPONENTIAL_GRADE
from .. import _goals as goals
from .._goals import Goal
from .._options import Options
from .._reading import Data

TOP_PAIRS = 32
RANKING_LOSSES = {"rank:ndcg": "lambdarank", "rank:map": "lambdamap", "rank:pairwise": "pairwise"}
SURVIVAL = "survival:cox", "survival:aft"
MULTICLASS = "multi:softprob", "multi:softmax"
LEVELS = {"reg:quantileerror": "quantile_alpha", "reg:expectileerror": "expectile_alpha"}
# The parameters that belong to an objective, and so to a model file.
SETTINGS = """
    objective num_class aft_loss_distribution aft_loss_distribution_scale expectile_alpha
    huber_slope lambdarank_num_pair_per_sample ndcg_exp_gain quantile_alpha scale_pos_weight
    tweedie_variance_power
""".split()  # noqa: SIM905
_NAMES_OF_LOSSES = {
    **{loss: name for name, loss in RANKING_LOSSES.items()},
    "cox": "survival:cox",
    "gamma": "reg:gamma",
    "hinge": "binary:hinge",
    "poisson": "count:poisson",
    "pseudo_huber": "reg:pseudohubererror",
    "smooth_absolute_error": "reg:absoluteerror",
    "squared_log_error": "reg:squaredlogerror",
}


def parsed(options: Options, name: str, default: Any = None) -> Any:
    """XGBoost also takes lists as text."""
    value = options.get(name, default)
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value.replace("(", "[").replace(",)", "]").replace(")", "]") or "[]")
    except ValueError:
        raise options.error(name, "cannot be read as a list.") from None


def objective_name(options: Options) -> str:
    default = "multi:softmax" if options.integer("num_class", 0) > 1 else "reg:squarederror"
    if not isinstance(name := options.word("objective", default), str):
        raise options.error("objective", "must be a name. Pass a function to train as `obj`.")
    return name


def link_of(options: Options) -> Link:
    name = objective_name(options)
    if name == "survival:aft":
        noise = options.choice("aft_loss_distribution", *NOISE_HAZARDS)
        return FailureTime(noise, options.positive("aft_loss_distribution_scale", 1, 1e100))
    if name in LEVELS:
        return SortedQuantiles.of(_levels(options, LEVELS[name]))
    return link_named(name)


def closest_objective(estimator: HistGradientBoosting, link: Link) -> dict[str, Any]:
    """The settings for a model that does not name any of XGBoost's objectives."""
    params, n_outputs = vars(estimator), estimator._model.n_outputs
    loss = params["loss"] if isinstance(params["loss"], str) else None
    if isinstance(link, Softmax):
        return {"objective": "multi:softprob", "num_class": n_outputs}
    if isinstance(link, Logit):
        return {"objective": "binary:logistic"}
    if isinstance(link, FailureTime):
        noise = {"aft_loss_distribution": link.distribution}
        return {"objective": "survival:aft", "aft_loss_distribution_scale": link.scale, **noise}
    if loss in ("quantile", "smooth_quantile", "expectile"):
        name = "reg:expectileerror" if loss == "expectile" else "reg:quantileerror"
        return {"objective": name, LEVELS[name]: np.ravel(params["quantile"]).tolist()}
    if loss in _NAMES_OF_LOSSES:
        return {"objective": _NAMES_OF_LOSSES[loss]}
    if isinstance(link, Log):
        return {"objective": "reg:tweedie", "tweedie_variance_power": params["tweedie_power"]}
    if isinstance(link, Log1p):
        return {"objective": "reg:squaredlog1perror"}
    if isinstance(link, Step):
        return {"objective": "binary:hinge"}
    return {"objective": "binary:logitraw" if loss == "log_loss" else "reg:squarederror"}


def make_objective(
    options: Options, data: Data, classifies: bool, function: Callable[..., Any] | None
) -> tuple[Goal, Data]:
    """With the rows as it reads them. A `function` of the raw scores replaces its gradients."""
    name, link, n_classes = (
        objective_name(options),
        link_of(options),
        options.integer("num_class", 0),
    )
    if name in MULTICLASS and n_classes < 2:
        raise ValueError(f"objective={name!r} needs more than two classes, or num_class.")
    if function is not None:
        data = replace(data, group=None, bounds=None)
        goal = _from_user(options, function, data)
    elif name in MULTICLASS:
        goal = goals.multinomial(data, n_classes, curvature=2)
    elif n_classes > 1:
        raise ValueError(f"objective={name!r} is not multiclass, but num_class is {n_classes}.")
    elif name in RANKING_LOSSES:
        goal, data = _ranking(options, name, data)
    elif isinstance(link, FailureTime):
        params = {"loss": "aft", "aft_distribution": link.distribution, "aft_scale": link.scale}
        goal = Goal(params, link, start=math.log(0.5))
    elif name == "survival:cox":
        goal = Goal({"loss": "cox"}, link)
    else:
        goal = _pointwise(options, name, data, classifies)
    estimates = options.flag("boost_from_average", True) and function is None
    if (score := parsed(options, "base_score", None if estimates else 0.5)) is not None:
        goal.start = _as_margin(np.asarray(score, float), link)
        if not np.isfinite(goal.start).all():
            raise options.error("base_score", "is outside the objective's range of predictions.")
    return goal, data if name in RANKING_LOSSES else replace(data, group=None)


def _as_margin(score: np.ndarray, link: Link) -> np.ndarray:
    with np.errstate(all="ignore"):
        if isinstance(link, Logit):
            return np.log(score / (1 - score))
        return np.log(score) if isinstance(link, Log) else score


def _pointwise(options: Options, name: Any, data: Data, classifies: bool) -> Goal:
    positive_weight = options.number("scale_pos_weight", 1)
    from_zero, one_column = partial(goals.newton_start, 0), data.y.ndim == 1
    if name in LEVELS and not one_column:
        raise ValueError(f"objective={name!r} needs a y with one column.")
    match name:
        case "reg:squarederror" | "reg:linear":
            factors = goals.positive_factors(data.y, positive_weight)
            return Goal({"loss": "squared_error"}, row_factors=factors)
        case "reg:absoluteerror":
            start = partial(goals.newton_start, goals.robust_start(data.mean(), data))
            return Goal({"loss": "smooth_absolute_error"}, start=start)
        case "reg:quantileerror":
            alphas = _levels(options, "quantile_alpha")
            first = np.quantile(data.y, alphas, method="inverted_cdf", weights=data.weights)
            return _tilted("smooth_quantile", alphas, first)
        case "reg:expectileerror":
            start = partial(goals.newton_start, data.mean())
            return _tilted("expectile", _levels(options, "expectile_alpha"), start)
        case "reg:pseudohubererror":
            params = {"loss": "pseudo_huber", "huber_delta": options.positive("huber_slope", 1)}
            return Goal(params, start=from_zero)
        case "reg:squaredlogerror":
            if data.y.min() <= -1:
                raise ValueError("objective='reg:squaredlogerror' needs y above -1.")
            return Goal({"loss": "squared_log_error"}, start=from_zero)
        case "count:poisson":
            damping = math.exp(options.number("max_delta_step", 0.7, 0, 100))
            return goals.log_linear("poisson", curvature=damping)
        case "reg:gamma":
            factors = goals.positive_factors(data.y, positive_weight)
            return replace(goals.log_linear("gamma"), row_factors=factors)
        case "reg:tweedie":
            power = options.number("tweedie_variance_power", 1.5, 1, 2)
            return goals.log_linear("tweedie", power)
        case "reg:logistic":
            return goals.logistic(data, classifies, positive_weight)
        case "binary:logistic":
            return goals.logistic(data, classifies or one_column, positive_weight)
        case "binary:logitraw":
            objective = goals.logistic(data, classifies or one_column, positive_weight)
            return replace(objective, link=Identity())
        case "binary:hinge":
            if classifies:
                return Goal({"loss": "hinge"}, Step(), 2 if one_column else 0)
            return Goal(link=Step(), objective=Hinge())
    raise ValueError(f"objective={name!r} is not supported by fastboost.")


def _levels(options: Options, name: str) -> np.ndarray:
    """The quantiles or expectiles."""
    alphas = np.ravel(parsed(options, name, ())).astype(float)
    if not (alphas.size and ((alphas > 0) & (alphas < 1)).all()):
        raise options.error(name, "must be one or more numbers between 0 and 1.")
    return alphas


def _tilted(loss: str, alphas: np.ndarray, start: Any) -> Goal:
    return Goal(
        {"loss": loss, "quantile": alphas.tolist()}, SortedQuantiles.of(alphas), start=start
    )


def _from_user(options: Options, function: Callable[..., Any], data: Data) -> Goal:
    """Predictions and built-in metrics keep the link of the objective that is named."""
    name, n_classes = objective_name(options), options.integer("num_class", 0)
    if n_classes > 1:
        are_classes = data.y.ndim == 1 and np.isin(data.y, np.arange(n_classes)).all()
        fields = {"link": link_of(options), "n_classes": n_classes if are_classes else 0}
        return goals.from_user(function, n_classes, **fields)
    n_outputs = len(_levels(options, LEVELS[name])) if name in LEVELS else data.n_targets
    n_outputs = max(n_outputs, options.integer("num_target", 1, 1))
    return goals.from_user(function, n_outputs, link=link_of(options))


def label_gain(options: Options) -> str:
    return "exponential" if options.flag("ndcg_exp_gain", True) else "linear"


def _ranking(options: Options, name: str, data: Data) -> tuple[Goal, Data]:
    options.choice("lambdarank_pair_method", "topk")
    for normalization in "lambdarank_normalization", "lambdarank_score_normalization":
        if not options.flag(normalization, True):
            raise options.error(normalization, "is not supported by fastboost.")
    if options.flag("lambdarank_unbiased", False):
        raise options.error("lambdarank_unbiased", "is not supported by fastboost.")
    params = {
        "loss": RANKING_LOSSES[name],
        "truncation_level": options.integer("lambdarank_num_pair_per_sample", TOP_PAIRS, 1),
        "label_gain": label_gain(options),
    }
    if name == "rank:pairwise" and not 0 <= data.y.min() <= data.y.max() <= MAX_EXPONENTIAL_GRADE:
        # Only the order of the grades counts.
        params["label_gain"], data = "linear", replace(data, y=rankdata(data.y, "dense") - 1.0)
    return Goal(params, curvature=2), data
