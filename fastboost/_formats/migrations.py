"""Everything that opens what earlier releases wrote.

Version 1's pickles name private modules that are gone. Importing this module puts stand-ins in
their places, which hold the state until an estimator's `__setstate__` converts it.
"""

import math
import sys
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from .._data.labels import Labels
from .._model import links
from .._objectives.user import Loss
from .._parallel.threads import show_config
from .archive import NotSaved
from .stored import Fields, require


class _State:
    """An object of a class that is gone."""

    def __getattr__(self, name: str) -> Any:
        if name != "inverse_link":  # XGBoost's quantiles kept this bound method as their link
            raise AttributeError(name)
        return links.SortedQuantiles.of(self.parameters)


class _StandInBooster:
    """It held one of compat's estimators, whose Booster it turns into."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        model = state["_model"]
        booster = model.get_booster() if hasattr(model, "get_booster") else model.booster_
        self.__class__, self.__dict__ = type(booster), vars(booster)


_LINKS_IN_1 = {
    "identity": links.Identity(),
    "exponential": links.Log(),
    "sigmoid": links.Logit(),
    "softmax": links.Softmax(),
    "step": links.Step(),
}
_MODULES_IN_1: dict[str, dict[str, Any]] = {
    "_boosting": {},
    "_boosting.custom_loss": {"Loss": Loss},
    "_boosting.losses": {"Quantile": _State},
    "_model.archive": {"NotSaved": NotSaved},
    "_runtime": {"show_config": show_config},
    "compat._boosters": dict.fromkeys(["LightGBMBooster", "XGBoostBooster"], _StandInBooster),
    "compat._data": {"Reader": _State},
    "compat._engine": {"Fit": _State},
    "compat._objectives": _LINKS_IN_1,
}
for _name, _contents in _MODULES_IN_1.items():
    sys.modules[f"fastboost.{_name}"] = _module = ModuleType(f"fastboost.{_name}")
    vars(_module).update(_contents)


def wrapper_from_1(
    state: dict[str, Any],
) -> tuple[Any, links.Link, Labels | None, list[Any] | None]:
    """Take a compat wrapper's private state out of its attributes.

    Returns its estimator, and its own link, labels and column names.
    """
    fit, reader, link = (state.pop(name) for name in ("_fit", "_reader", "_link"))
    model, labels = fit.booster._model, None
    forest = replace(model.trees.forest, splits=model.trees.forest.splits.copy())
    forest.splits["gain"], forest.covers = fit.gains, fit.hessians
    header = replace(model.header, missing=float(reader.missing))
    model = replace(model, header=header, ensemble=replace(model.trees, source=forest))
    if (encoder := reader.encoder) is not None:
        labels = Labels(encoder.classes_, vars(encoder).get("_label_dtype"))
        labels = encoder._model.labels if encoder is fit.booster else labels
    return fit.booster._adopt(model, fit.booster._history), link, labels, reader.names


def upgrade(fields: Fields) -> Fields:
    """The fields of any version as those of the current one."""
    return Fields(_from_1(fields), fields.name) if fields.get("version") == 1 else fields


def _from_1(fields: Fields) -> dict[str, Any]:
    old, n_stages = fields.values, len(fields.array("stage_scales", float))
    names, init = fields.get("column_names"), old.get("init")
    defaults = {
        "classes": None,
        "validation_scores": np.empty(0),
        "out_of_bag_losses": np.empty((0, 2)),
    }
    new = defaults | old
    new |= {
        "column_names": None if names is None else fields.array("column_names", object).tolist(),
        "column_labels": None,
        "missing": math.nan,
        "offset_column": None,
        "link": _link_from_1(fields),
        "init": None if isinstance(init, str) else init,
        "stopping_merits": None,
        "resting_outputs": [],
    }
    for name in "votes", "errors":  # which were padded to the most stages
        new[name] = fields.array(name, float)[:n_stages] if name in old else np.empty(0)
    if "loss" in old and new["link"]["name"] != "softmax":
        # These losses are now kept as they are reported.
        doubled = fields.part("loss").get("name") in ("squared_error", "binomial")
        new["out_of_bag_losses"] = Fields(new, "").array("out_of_bag_losses", float, None, 2)
        new["out_of_bag_losses"] *= 1 + doubled
    if "trees" in old:
        new["columns"] = _columns_from_1(fields.get("columns"))
        new["trees"] = _trees_from_1(old["trees"])
    return new


def _link_from_1(fields: Fields) -> dict[str, Any]:
    """Version 1 knew the link from the loss, or from the estimator."""
    estimator, classifies = fields.get("estimator", str), "classes" in fields.values
    n_outputs = len(fields.array("baseline", float))
    multiclass = classifies and n_outputs > 1 and fields.get("multilabel_dtype") is None
    if estimator == "AdaBoostClassifier" and fields.get("discrete", bool):
        return {"name": "votes", "total": 1.0}
    if estimator == "AdaBoostClassifier" and multiclass:
        return {"name": "one_against_rest"}
    if multiclass:
        return {"name": "softmax", "centred": estimator == "LogitBoostClassifier"}
    name = fields.part("loss").get("name", str) if "loss" in fields.values else None
    require(name in (None, *_LOSSES_IN_1), f"this release does not know the loss {name!r}")
    if classifies:
        return {"name": "logit", "scale": 2.0 if name == "exponential" else 1.0}
    if name == "quantile":
        link = links.SortedQuantiles.of(fields.part("loss").array("parameters", float, n_outputs))
        return {"name": link.name, **vars(link)}
    return {"name": "log" if name == "tweedie" else "identity"}


_LOSSES_IN_1 = (
    "absolute_error", "binomial", "custom", "exponential", "huber", "multinomial", "quantile",
    "ranking", "squared_error", "tweedie",
)  # fmt: skip


def _columns_from_1(columns: object) -> dict[str, Any]:
    """Version 1 stored no readings: its text is levels, bare numbers or ISO 8601 times."""
    fields = Fields(columns, "columns")
    categorical = [_categories_from_1(part) for part in fields.parts("categorical")]
    return {**fields.values, "categorical": categorical, "readings": [], "respellings": []}


def _categories_from_1(fields: Fields) -> dict[str, Any]:
    """Version 1 hid no levels, knew no order, and took a null for an unknown level."""
    return {
        **fields.values,
        "features": [
            {**feature.values, "null": np.nan, "centre": 0.0}
            for feature in fields.parts("features")
        ],
        "ordered": False,
        "means_of_gradients": False,
        "hidden_share": 0.0,
        "hidden_single_share": 1.0,
    }


def _trees_from_1(trees: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had no covers, no weights, and one value in each leaf."""
    fields = Fields(trees, "trees")
    return {
        **trees,
        "tree_weights": np.ones(len(fields.array("n_splits", np.int64))),
        "averages": False,
        **dict.fromkeys(["drop_stages", "drop_sizes", "dropped_trees"], np.empty(0, np.int64)),
        "drop_factors": np.empty(0),
        "leaf_width": 1,
        "leaf_covers": np.full(len(fields.array("leaf_counts", float)), np.nan),
    }
