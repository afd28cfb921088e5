"""LightGBM's objectives as our links and losses, and back."""

import math
from collections.abc import Mapping
from dataclasses import replace

from ..._model.links import Identity, Link, Log, Logit, SignedSquare, Softmax, Softplus
from ..archive import NotSaved
from ..exchange.errors import CannotExport
from ..exchange.purpose import Purpose
from ..stored import require
from .document import Document

# Of several with one link, the first stands for a loss that LightGBM lacks.
_PURPOSES = {
    "regression": Purpose("squared_error"),
    "regression_l1": Purpose("absolute_error"),
    "huber": Purpose("clipped_huber"),
    "fair": Purpose("fair"),
    "quantile": Purpose("quantile"),
    "mape": Purpose(NotSaved("LightGBM's mape")),
    "poisson": Purpose("poisson", Log()),
    "gamma": Purpose("gamma", Log()),
    "tweedie": Purpose("tweedie", Log()),
    "binary": Purpose("log_loss", Logit(), "classification"),
    "multiclass": Purpose("log_loss", Softmax(), "classification"),
    "multiclassova": Purpose("one_against_all", Logit(), "classification"),
    "cross_entropy": Purpose("cross_entropy", Logit()),
    "cross_entropy_lambda": Purpose("cross_entropy_lambda", Softplus()),
    "lambdarank": Purpose("lambdarank", task="ranking"),
    "rank_xendcg": Purpose("xendcg", task="ranking"),
    "custom": Purpose(NotSaved("a custom objective")),
}
_OLD_NAMES = {"xentropy": "cross_entropy", "xentlambda": "cross_entropy_lambda"}
_MULTICLASS = "multiclass", "multiclassova"
# An objective's setting: LightGBM's name, ours, and LightGBM's default.
SETTINGS = {
    "huber": ("alpha", "huber_delta", 0.9),
    "fair": ("fair_c", "huber_delta", 1.0),
    "quantile": ("alpha", "quantile", 0.9),
    "tweedie": ("tweedie_variance_power", "tweedie_power", 1.5),
}


def purpose_of(document: Document) -> Purpose:
    name, *words = document.objective.split()
    name, options = _OLD_NAMES.get(name, name), dict(word.partition(":")[::2] for word in words)
    require(name in _PURPOSES, f"its objective {name!r} is unknown")
    purpose, n_outputs = _PURPOSES[name], document.num_class
    fits = name == "custom" or (n_outputs > 1) == (name in _MULTICLASS)
    require(fits and int(options.get("num_class", n_outputs)) == n_outputs, "num_class is wrong")
    if name in ("binary", "multiclassova"):
        sigmoid = float(options.get("sigmoid", "nan"))
        require(0 < sigmoid < math.inf, "its objective has no sigmoid above 0")
        return replace(purpose, link=Logit(sigmoid))
    if "sqrt" in options and name in ("regression", "regression_l1", "fair", "quantile", "mape"):
        return Purpose(NotSaved("LightGBM's reg_sqrt"), SignedSquare())
    if name in SETTINGS:
        theirs, ours, default = SETTINGS[name]
        return replace(purpose, settings={ours: float(document.parameters.get(theirs, default))})
    return purpose


def objective_for(link: Link, n_outputs: int, classifies: bool, loss: object = None) -> str:
    """The objective's line. It names the loss too, if LightGBM has that with this link."""
    if isinstance(link, SignedSquare) and n_outputs == 1:
        return "regression sqrt"
    if isinstance(link, Softmax):
        return f"multiclass num_class:{n_outputs}"
    if isinstance(link, Logit) and n_outputs > 1:
        return f"multiclassova num_class:{n_outputs} sigmoid:{link.scale}"
    if isinstance(link, Logit) and (classifies or link.scale != 1):
        return f"binary sigmoid:{link.scale}"
    if isinstance(link, Identity) and n_outputs > 1:
        return "custom"  # under which LightGBM gives the raw score of each output
    fitting = {
        name: purpose
        for name, purpose in _PURPOSES.items()
        if isinstance(link, type(purpose.link)) and purpose.task != "classification"
    }
    if n_outputs > 1 or not fitting:
        several = f" for {n_outputs} outputs" * (n_outputs > 1)
        raise CannotExport(f"no objective there has its link {link.name!r}{several}")
    return next((name for name, each in fitting.items() if each.loss == loss), next(iter(fitting)))


# The parameters that mean the same to both, by LightGBM's names.
_SHARED = {
    "learning_rate": ("learning_rate", float),
    "num_leaves": ("max_leaf_nodes", int),
    "max_depth": ("max_depth", int),
    "min_data_in_leaf": ("min_samples_leaf", int),
    "lambda_l1": ("l1_regularization", float),
    "lambda_l2": ("l2_regularization", float),
    "min_gain_to_split": ("min_split_gain", float),
    "feature_fraction": ("max_features_per_tree", float),
    "feature_fraction_bynode": ("max_features", float),
}


def estimator_settings(document: Document) -> dict[str, object]:
    """Those of the file's parameters that an estimator needs to train on in the same way."""
    given, settings = document.parameters, dict[str, object]()
    for theirs, (ours, kind) in _SHARED.items():
        if (value := kind(given.get(theirs) or 0)) > 0:
            settings[ours] = value
    if int(given.get("bagging_freq") or 0) > 0:
        settings["subsample"] = float(given.get("bagging_fraction") or 1)
    if any(document.monotone_constraints):
        settings["monotonic_cst"] = document.monotone_constraints
    return settings


def parameters_for(objective: str, settings: Mapping[str, object]) -> dict[str, str]:
    """The reverse, as far as an estimator has such settings."""
    name, *words = objective.split()
    names = {theirs: ours for theirs, (ours, _) in _SHARED.items()}
    names.update([SETTINGS[name][:2]] if name in SETTINGS else [])
    numbers = {theirs: settings.get(ours) for theirs, ours in names.items()}
    found = {key: str(value) for key, value in numbers.items() if isinstance(value, int | float)}
    return {"objective": name} | dict(word.split(":") for word in words if ":" in word) | found
