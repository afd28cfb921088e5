"""A Booster's parameters as the JSON of `save_config`, in which every value is text."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._options import Options
from ._metrics import metric_names
from ._objectives import LEVELS, RANKING_LOSSES, objective_name
from ._params import ALIASES

VERSION = 3, 4, 1  # of the XGBoost that this package stands in for
# The defaults, in the groups that XGBoost has.
_GENERAL: dict[str, Any] = {
    "device": "cpu",
    "nthread": 0,
    "n_jobs": 0,
    "seed": 0,
    "random_state": 0,
}
_LEARNER: dict[str, Any] = {
    "booster": "gbtree",
    "disable_default_eval_metric": 0,
    "multi_strategy": "one_output_per_tree",
}
_BOOSTER: dict[str, dict[str, Any]] = {
    "dart_train_param": {
        **dict.fromkeys(["one_drop", "rate_drop", "skip_drop"], 0),
        "normalize_type": "tree",
        "sample_type": "uniform",
    },
    "gbtree_model_param": {"num_parallel_tree": 1},
    "gbtree_train_param": {"process_type": "default", "tree_method": "auto", "updater": ""},
    "tree_train_param": {
        **dict.fromkeys(["alpha", "reg_alpha", "gamma", "min_split_loss"], 0),
        **dict.fromkeys(["max_delta_step", "max_leaves"], 0),
        **dict.fromkeys(["colsample_bylevel", "colsample_bynode", "colsample_bytree"], 1),
        **dict.fromkeys(["lambda", "reg_lambda", "min_child_weight", "subsample"], 1),
        **dict.fromkeys(["eta", "learning_rate"], 0.3),
        "grow_policy": "depthwise",
        "interaction_constraints": "",
        "max_bin": 256,
        "max_cat_threshold": 64,
        "max_cat_to_onehot": 4,
        "max_depth": 6,
        "monotone_constraints": "()",
        "refresh_leaf": 1,
        "sampling_method": "uniform",
    },
}
_AFT = {"aft_loss_param": {"aft_loss_distribution": "normal", "aft_loss_distribution_scale": 1}}
_RANKING = {"lambdarank_num_pair_per_sample": 32, "ndcg_exp_gain": 1}
_OBJECTIVES: dict[str, dict[str, dict[str, Any]]] = {
    **{name: {"lambdarank_param": _RANKING} for name in RANKING_LOSSES},
    **{name: {key.replace("alpha", "loss_param"): {key: ""}} for name, key in LEVELS.items()},
    "count:poisson": {"poisson_regression_param": {"max_delta_step": 0.7}},
    "multi:softmax": {"softmax_multiclass_param": {"num_class": 0}},
    "multi:softprob": {"softmax_multiclass_param": {"num_class": 0}},
    "reg:pseudohubererror": {"pseudo_huber_param": {"huber_slope": 1}},
    "reg:tweedie": {"tweedie_regression_param": {"tweedie_variance_power": 1.5}},
    "survival:aft": _AFT,
}
_OTHER_OBJECTIVES: dict[str, Any] = {"reg_loss_param": {"scale_pos_weight": 1}}


def _text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return str(value.tolist() if isinstance(value, np.ndarray) else value)


def write_config(options: Options, base_score: np.ndarray, n_features: int, n_trees: int) -> str:
    def filled(defaults: dict[str, Any]) -> dict[str, Any]:
        return {
            name: filled(default)
            if isinstance(default, dict)
            else _text(options.get(ALIASES.get(name, name), default))
            for name, default in defaults.items()
        }

    objective, n_classes = objective_name(options), options.integer("num_class", 0)
    booster = filled(_BOOSTER)
    booster["gbtree_model_param"]["num_trees"] = str(n_trees)
    of_objective = filled(_OBJECTIVES.get(objective, _OTHER_OBJECTIVES))
    booster["tree_train_param"] |= of_objective.get("poisson_regression_param", {})
    metrics = [
        {"name": name, **filled(_AFT if name == "aft-nloglik" else {})}
        for name in metric_names(options)
    ]
    learner = {
        "generic_param": filled(_GENERAL),
        "gradient_booster": booster | {"name": "gbtree"},
        "learner_model_param": {
            **filled({"boost_from_average": 1, "num_class": 0}),
            "base_score": _text(base_score),
            "num_feature": str(n_features),
            "num_target": str(1 if n_classes > 1 else len(base_score)),
        },
        "learner_train_param": filled(_LEARNER) | {"objective": objective},
        "metrics": metrics,
        "objective": {"name": objective, **of_objective},
    }
    return json.dumps({"learner": learner, "version": VERSION}, sort_keys=True)


def _leaves(groups: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in groups.items():
        yield from _leaves(value) if isinstance(value, dict) else [(name, value)]


def read_config(config: dict[str, Any]) -> dict[str, Any]:
    """The parameters, from our JSON or XGBoost's. What describes the model is left out."""
    learner = config["learner"]
    known = {"objective", "boost_from_average"}
    for groups in _GENERAL, _LEARNER, _BOOSTER, _OTHER_OBJECTIVES, *_OBJECTIVES.values():
        known.update(dict(_leaves(groups)))
    given = {
        name: value
        for name, value in _leaves(learner)
        if name in known and name not in ALIASES and isinstance(value, str) and value
    }
    return without_unset(given) | {"eval_metric": [metric["name"] for metric in learner["metrics"]]}


def without_unset(params: dict[str, str]) -> dict[str, Any]:
    """XGBoost marks a number of pairs that is not set with the greatest integer."""
    unset = "lambdarank_num_pair_per_sample", str(2**32 - 1)
    return {name: text for name, text in params.items() if (name, text) != unset}
