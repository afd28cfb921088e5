"""XGBoost's objectives as our links and losses, and back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ... import _kernels as kernels
from ..._model.links import (
    Identity,
    Link,
    Log,
    Log1p,
    Logit,
    RisingSteps,
    Softmax,
    Softplus,
    SortedQuantiles,
    Step,
)
from ..._model.survival import FailureTime, ProportionalHazards
from ..archive import NotSaved
from ..exchange.errors import CannotExport
from ..exchange.purpose import Purpose
from ..stored import Fields, require
from .document import Document, listed_numbers, version_of

EPSILON = float(np.float32(1e-6))  # XGBoost's least probability, and least step between expectiles
# Of several with one link, the first stands for a loss that XGBoost lacks.
_PURPOSES = {
    "reg:squarederror": Purpose("squared_error"),
    "reg:linear": Purpose("squared_error"),
    "reg:squaredlogerror": Purpose("squared_log_error"),
    "reg:squaredlog1perror": Purpose(NotSaved("XGBoost's reg:squaredlog1perror"), Log1p()),
    "reg:normal": Purpose(NotSaved("XGBoost's reg:normal")),
    "reg:pseudohubererror": Purpose("pseudo_huber"),
    "reg:absoluteerror": Purpose("absolute_error"),
    "reg:quantileerror": Purpose("quantile"),
    "reg:expectileerror": Purpose("expectile"),
    "count:poisson": Purpose("poisson", Log()),
    "reg:gamma": Purpose("gamma", Log()),
    "reg:tweedie": Purpose("tweedie", Log()),
    "reg:logistic": Purpose("cross_entropy", Logit()),
    "binary:logistic": Purpose("log_loss", Logit(), "classification", multilabel=True),
    "binary:logitraw": Purpose("log_loss"),
    "binary:hinge": Purpose("hinge", Step(), "classification", multilabel=True),
    "multi:softprob": Purpose("log_loss", Softmax(), "classification"),
    "multi:softmax": Purpose("log_loss", Softmax(), "classification"),
    "rank:ndcg": Purpose("lambdarank", task="ranking"),
    "rank:map": Purpose("lambdamap", task="ranking"),
    "rank:pairwise": Purpose("pairwise", task="ranking"),
    "survival:cox": Purpose("cox", ProportionalHazards(), "survival"),
    "survival:aft": Purpose("aft", FailureTime(), "survival"),
}
_WEIGHT = "reg_loss_param", {"scale_pos_weight": "1"}
_PAIRS = "lambdarank_param", {
    "lambdarank_num_pair_per_sample": str(2**32 - 1), "lambdarank_pair_method": "topk",
    "ndcg_exp_gain": "1",
}  # fmt: skip
# The part of the document that holds an objective's settings, and their defaults.
_SECTIONS: dict[str, tuple[str, dict[str, str]]] = {
    **dict.fromkeys(
        ["reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:gamma"], _WEIGHT
    ),
    **dict.fromkeys(["reg:logistic", "binary:logistic", "binary:logitraw"], _WEIGHT),
    **dict.fromkeys(["rank:ndcg", "rank:map", "rank:pairwise"], _PAIRS),
    "reg:pseudohubererror": ("pseudo_huber_param", {"huber_slope": "1"}),
    "reg:quantileerror": ("quantile_loss_param", {"quantile_alpha": "[0.5]"}),
    "reg:expectileerror": ("expectile_loss_param", {"expectile_alpha": "[0.5]"}),
    "count:poisson": ("poisson_regression_param", {"max_delta_step": "0.7"}),
    "reg:tweedie": ("tweedie_regression_param", {"tweedie_variance_power": "1.5"}),
    "multi:softprob": ("softmax_multiclass_param", {"num_class": "2"}),
    "multi:softmax": ("softmax_multiclass_param", {"num_class": "2"}),
    "survival:aft": (
        "aft_loss_param",
        {"aft_loss_distribution": "normal", "aft_loss_distribution_scale": "1"},
    ),
}
_OUR_NAMES = {
    "huber_slope": "huber_delta",
    "quantile_alpha": "quantile",
    "expectile_alpha": "quantile",
    "tweedie_variance_power": "tweedie_power",
}


def objective_settings(document: Document) -> dict[str, str]:
    """The objective's name and its settings, as parameters of XGBoost."""
    objective = Fields(document, "the model").part("learner").part("objective")
    settings = {"objective": objective.get("name", str)}
    for section in sorted(objective.values.keys() - {"name"}):
        part = objective.part(section)
        settings |= {name: part.get(name, str) for name in part.values}
    return settings


def link_named(objective: str) -> Link:
    """Before the objective's settings apply. An unknown objective predicts its raw scores."""
    return _PURPOSES[objective].link if objective in _PURPOSES else Identity()


def purpose_of(document: Document, n_outputs: int) -> Purpose:
    given = objective_settings(document)
    name = given["objective"]
    require(name in _PURPOSES, f"its objective {name!r} is unknown")
    purpose, defaults = _PURPOSES[name], _SECTIONS.get(name, ("", {}))[1]
    given, settings = defaults | given, dict[str, object]()
    if purpose.task in ("ranking", "survival"):
        require(n_outputs == 1, f"{name} has one output")
    require(n_outputs > 1 or not name.startswith("multi:"), f"{name} has several classes")
    for theirs in defaults.keys() & _OUR_NAMES.keys():
        values = [float(str(np.float32(x))) for x in listed_numbers(given[theirs])]
        require(len(values) == (n_outputs if "alpha" in theirs else 1), f"{theirs} is unfit")
        settings[_OUR_NAMES[theirs]] = values if len(values) > 1 else values[0]
    link = purpose.link
    if name == "survival:aft":
        noise, scale = given["aft_loss_distribution"], float(given["aft_loss_distribution_scale"])
        link, settings = FailureTime(noise, scale), {"aft_distribution": noise, "aft_scale": scale}
    elif name == "reg:expectileerror" and n_outputs > 1:
        link = RisingSteps(EPSILON)
    elif name == "reg:quantileerror" and n_outputs > 1 and version_of(document) >= (3, 4):
        link = SortedQuantiles(list(range(n_outputs)))
    elif purpose.task == "ranking" and given["ndcg_exp_gain"] == "0":
        settings["label_gain"] = "linear"
    return replace(purpose, link=link, settings=settings)


def to_margins(base_scores: np.ndarray, link: Link) -> np.ndarray:
    """The raw scores that XGBoost starts from."""
    if isinstance(link, Logit):
        require((base_scores >= 0) & (base_scores <= 1), "base_score is not a probability")
        shares = base_scores.clip(EPSILON, float(np.float32(1 - EPSILON)))
        return kernels.log_of(shares / (1 - shares))
    if isinstance(link, RisingSteps):
        steps = np.maximum(np.diff(base_scores) - EPSILON, EPSILON)
        return np.append(base_scores[0], Softplus().to_raw(steps))
    if isinstance(link, Log):
        require(base_scores > 0, "base_score is not above 0")
        return link.to_raw(base_scores)
    if isinstance(link, Log1p):
        require(base_scores > -1, "base_score is not above -1")
        return link.to_raw(base_scores)
    return base_scores


def to_base_scores(margins: np.ndarray, link: Link) -> np.ndarray:
    responds = isinstance(link, Logit | Log | Log1p | RisingSteps)
    return link.response(margins[:, None])[:, 0] if responds else margins


def settings_for(
    link: Link, n_outputs: int, classifies: bool, ours: Mapping[str, object]
) -> dict[str, object]:
    """An objective with this link. It has the loss of an estimator's settings, if XGBoost can."""
    settings = {theirs: ours.get(name) for theirs, name in _OUR_NAMES.items()}
    if ours.get("label_gain") is not None:
        settings["ndcg_exp_gain"] = str(ours["label_gain"]) != "linear"
    if isinstance(link, SortedQuantiles | RisingSteps):
        if isinstance(link, SortedQuantiles) and link.ranks != sorted(link.ranks):
            raise CannotExport("its quantiles are not in rising order")
        if np.size(ours.get("quantile")) != n_outputs:  # only training reads them
            even = np.arange(1, n_outputs + 1) / (n_outputs + 1)
            settings["quantile_alpha"] = settings["expectile_alpha"] = even
        name = "reg:expectileerror" if isinstance(link, RisingSteps) else "reg:quantileerror"
        return settings | {"objective": name}
    if isinstance(link, FailureTime):
        settings["aft_loss_distribution"] = link.distribution
        settings["aft_loss_distribution_scale"] = link.scale
    fitting = [
        name
        for name, purpose in _PURPOSES.items()
        if type(purpose.link) is type(link)
        and (purpose.task == "classification") == classifies
        and (n_outputs == 1 or purpose.loss not in ("quantile", "expectile"))
    ]
    if not fitting:
        raise CannotExport(f"no objective there has its link {link.name!r}")
    same = [name for name in fitting if _PURPOSES[name].loss == ours.get("loss")]
    return settings | {"objective": (same or fitting)[0]}


def write_objective(settings: Mapping[str, object], n_outputs: int) -> dict[str, Any]:
    """The document's part for an objective, from parameters of XGBoost."""
    name = str(settings["objective"])
    if name not in _PURPOSES:
        raise CannotExport(f"the objective {name!r} is unknown")
    if name not in _SECTIONS:
        return {"name": name}
    (section, defaults), given = _SECTIONS[name], {**settings, "num_class": n_outputs}
    values = {key: _spelled(key, given.get(key)) or default for key, default in defaults.items()}
    return {"name": name, section: values}


def _spelled(name: str, value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if name.endswith("_alpha"):
        return str(np.ravel(value).tolist())
    return str(int(value) if isinstance(value, bool) else value)


def stored_link(objective: dict[str, Any], n_outputs: int, own: Link) -> Link:
    """The link that XGBoost will apply. Two objectives' depend on more than their names."""
    name = objective["name"]
    has_steps = name == "reg:expectileerror" and n_outputs > 1
    if has_steps != isinstance(own, RisingSteps):
        raise CannotExport("the trees of several expectiles must predict the steps between them")
    return own if has_steps else _PURPOSES[name].link
