"""LightGBM's parameters as ours."""

import json
import math
from numbers import Integral
from typing import Any

import numpy as np

from ..._training.dropout import Dropout
from .._fitting import Recipe
from .._goals import Goal
from .._options import Options, as_number
from ._log import remark
from ._names import DEFAULTS, listed
from ._sampling import sampling

SEEDS = "seed", "bagging_seed", "feature_fraction_seed", "data_random_seed", "objective_seed"
# fastboost has nothing like these, so it takes them only at their defaults.
LACKING = """
    cegb_penalty_feature_coupled cegb_penalty_feature_lazy cegb_penalty_split feature_contri
    forcedbins_filename forcedsplits_filename linear_tree machine_list_filename machines
    monotone_penalty num_machines parser_config_file
""".split()  # noqa: SIM905
# The others that go unread change only LightGBM's speed or log, or belong to a mode not in use.
INERT = DEFAULTS.keys() - LACKING


def n_jobs(options: Options) -> int | None:
    return options.integer("num_threads", 0, -math.inf) or None


def binning(options: Options) -> tuple[dict[str, Any], dict[str, Any]]:
    """The estimator's parameters and the trees' settings that a Dataset's bins depend on."""
    params = {"max_bins": max(_column_bins(options) or [options.integer("max_bin", 255, 2, 65535)])}
    return params, {"bin_sample_rows": options.integer("bin_construct_sample_cnt", 200_000, 1)}


def _column_bins(options: Options) -> list[int]:
    limits = [as_number(limit) for limit in listed(options.get("max_bin_by_feature", []))]
    if not all(isinstance(limit, Integral) and 2 <= int(limit) <= 65535 for limit in limits):
        raise options.error("max_bin_by_feature", "must hold integers from 2 to 65535.")
    return [*map(int, limits)]


def make_recipe(options: Options, objective: Goal, n_columns: int, categorical: Any) -> Recipe:
    options.choice("device_type", "cpu")
    rate, (params, settings) = options.positive("learning_rate", 0.1), binning(options)
    per_tree = max(1, int(options.positive("feature_fraction", 1, 1) * n_columns + 0.5))
    per_node = max(1, int(options.positive("feature_fraction_bynode", 1, 1) * per_tree + 0.5))
    monotone = options.get("monotone_constraints")
    boosting = options.choice("boosting", "gbdt", "gbrt", "goss", "dart", "rf", "random_forest")
    dropout = _dropout(options) if boosting == "dart" else None
    random_thresholds = options.flag("extra_trees", False)
    seeds = [*SEEDS, *["drop_seed"] * (dropout is not None), *["extra_seed"] * random_thresholds]
    params |= {
        "max_leaf_nodes": options.integer("num_leaves", 31, 2),
        "max_depth": max(0, options.integer("max_depth", -1, -math.inf)) or None,
        "min_samples_leaf": max(1, options.integer("min_data_in_leaf", 20)),
        "min_hessian": options.number("min_sum_hessian_in_leaf", 1e-3),
        "min_split_gain": options.number("min_gain_to_split", 0),
        "l1_regularization": options.number("lambda_l1", 0),
        "l2_regularization": options.number("lambda_l2", 0),
        "max_leaf_value": max(0, options.number("max_delta_step", 0, -math.inf)) or None,
        "min_samples_category": max(1, math.ceil(options.number("cat_smooth", 10))),
        "min_samples_category_group": options.integer("min_data_per_group", 100, 1),
        "category_l2": options.number("cat_l2", 10),
        "path_smoothing": options.number("path_smooth", 0),
        "random_thresholds": random_thresholds,
        "min_samples_bin": options.integer("min_data_in_bin", 3, 1),
        "split_search": options.choice("split_search", "auto", "exact"),
        "max_features_per_tree": per_tree / n_columns,
        "max_features": per_node / per_tree,
        "monotonic_cst": None if monotone is None else [int(x) for x in listed(monotone)] or None,
        "interaction_cst": (groups := _interactions(options, n_columns)),
        "categorical_features": categorical,
        "n_jobs": n_jobs(options),
        "random_state": options.seed(*seeds),
    }
    settings |= {
        "one_hot_levels": options.integer("max_cat_to_onehot", 4, 1) - 1,
        "max_left_levels": options.integer("max_cat_threshold", 32, 1),
    }
    if limits := _column_bins(options):
        if len(limits) != n_columns:
            raise options.error("max_bin_by_feature", f"must have {n_columns} numbers.")
        settings["column_bins"] = np.array(limits)
    if groups is not None:
        settings["barred_columns"] = tuple(set(range(n_columns)).difference(*groups))
    if searches := objective.params.get("loss") in ("absolute_error", "quantile"):
        params["max_leaf_value"] = None  # LightGBM sets these leaves anew after limiting them
    n_rounds = options.integer("num_iterations", 100)
    period = max(0, options.integer("bagging_freq", 0, -math.inf))
    is_goss = "goss" in (options.choice("data_sample_strategy", "bagging", "goss"), boosting)
    of_rows, sampler = sampling(options, is_goss, bags=period > 0)
    params |= of_rows
    samples = min(params["subsample"], per_node / n_columns) < 1
    if boosting in ("rf", "random_forest"):
        if not samples:
            problem = "needs subsample below 1 and subsample_freq, or colsample_bytree below 1."
            raise options.error("boosting", problem)
        params["forest"], rate = True, 1.0
    if (params["max_depth"] or 0) >= 5 and options.get("num_leaves") is None:
        limit = f"max_depth={params['max_depth']} without num_leaves still allows only 31 leaves."
        remark(limit, options.integer("verbosity", 1, -math.inf))
    options.choice("monotone_constraints_method", "basic", "intermediate", "advanced")
    options.refuse_rest(INERT, {name: DEFAULTS[name] for name in LACKING}, ())
    recipe = Recipe(objective, n_rounds, rate, params, settings, period or 1, dropout=dropout)
    # LightGBM drops a round without a split. Here it stays if later ones may yet find any.
    may_recover = samples or random_thresholds or searches or dropout is not None
    recipe.needs_splits = not may_recover and options.flag("boost_from_average", True)
    recipe.sampler = sampler
    return recipe


def _dropout(options: Options) -> Dropout:
    return Dropout(
        options.number("drop_rate", 0.1, 0, 1),
        options.number("skip_drop", 0.5, 0, 1),
        max(0, options.integer("max_drop", 50, -math.inf)) or None,
        "tree" if options.flag("xgboost_dart_mode", False) else "equal",
        by_weight=not options.flag("uniform_drop", False),
        spares_earlier_fits=True,
    )


def _interactions(options: Options, n_columns: int) -> list[list[int]] | None:
    groups = options.get("interaction_constraints", [])
    groups = json.loads(f"[{groups}]") if isinstance(groups, str) else groups
    groups = [[as_number(column) for column in listed(group)] for group in groups]
    if not set(range(n_columns)).issuperset(column for group in groups for column in group):
        raise options.error("interaction_constraints", f"must list numbers below {n_columns}.")
    return groups or None
