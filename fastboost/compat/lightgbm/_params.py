"""LightGBM's parameters as ours."""

import json
import math
from typing import Any

import numpy as np

from ..._training.dropout import Dropout
from .._fitting import Recipe
from .._goals import Goal
from .._options import Options, alias_table
from .._reading import Reader

ALIASES = alias_table("""
    bagging_fraction bagging sub_row subsample;
    bagging_freq subsample_freq;
    bagging_seed bagging_fraction_seed;
    bin_construct_sample_cnt subsample_for_bin;
    boosting boost boosting_type;
    categorical_feature cat_column cat_feature categorical_column categorical_features;
    data_random_seed data_seed;
    device_type device;
    drop_rate rate_drop;
    early_stopping_round early_stopping early_stopping_rounds n_iter_no_change;
    enable_bundle bundle is_enable_bundle;
    eval_at map_at map_eval_at ndcg_at ndcg_eval_at;
    extra_trees extra_tree;
    feature_fraction colsample_bytree sub_feature;
    feature_fraction_bynode colsample_bynode sub_feature_bynode;
    histogram_pool_size hist_pool_size;
    is_enable_sparse enable_sparse is_sparse sparse;
    is_provide_training_metric is_training_metric train_metric training_metric;
    is_unbalance unbalance unbalanced_sets;
    lambda_l1 l1_regularization reg_alpha;
    lambda_l2 l2_regularization lambda reg_lambda;
    learning_rate eta shrinkage_rate;
    max_bin max_bins;
    max_delta_step max_leaf_output max_tree_output;
    metric metric_types metrics;
    metric_freq output_freq;
    min_data_in_leaf min_child_samples min_data min_data_per_leaf min_samples_leaf;
    min_gain_to_split min_split_gain;
    min_sum_hessian_in_leaf min_child_weight min_hessian min_sum_hessian min_sum_hessian_per_leaf;
    monotone_constraints mc monotone_constraint monotonic_cst;
    monotone_constraints_method mc_method monotone_constraining_method;
    num_class num_classes;
    num_iterations max_iter n_iter nrounds num_boost_round num_iteration num_round num_rounds
        num_tree num_trees;
    num_leaves max_leaf max_leaf_nodes max_leaves num_leaf;
    num_threads n_jobs nthread nthreads num_thread;
    objective app application loss objective_type;
    seed random_seed random_state;
    verbosity verbose
""")
SEEDS = "seed", "bagging_seed", "feature_fraction_seed", "data_random_seed", "objective_seed"
# These change only LightGBM's speed or log, or belong to an objective, metric or mode not in use.
HARMLESS = """
    deterministic enable_bundle feature_pre_filter force_col_wise force_row_wise histogram_pool_size
    is_enable_sparse is_provide_training_metric metric_freq silent two_round
    auc_mu_weights
    alpha drop_seed eval_at extra_seed fair_c gpu_device_id gpu_platform_id gpu_use_dp is_unbalance
    label_gain lambdarank_truncation_level multi_error_top_k other_rate poisson_max_delta_step
    scale_pos_weight top_rate tweedie_variance_power
    drop_rate max_drop skip_drop uniform_drop xgboost_dart_mode
""".split()  # noqa: SIM905
ONLY_DEFAULTS = {
    "bagging_by_query": False,
    "lambdarank_norm": True,
    "linear_lambda": 0,
    "linear_tree": False,
    "monotone_constraints_method": "basic",
    "monotone_penalty": 0,
    "neg_bagging_fraction": 1,
    "pos_bagging_fraction": 1,
    "reg_sqrt": False,
    "sigmoid": 1,
    "task": "train",
    "tree_learner": "serial",
    "use_missing": True,
    "use_quantized_grad": False,
}


def listed(value: Any) -> list[Any]:
    """LightGBM also takes a list as text with commas, or as its only item."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return list(value) if np.iterable(value) else [value]


def make_recipe(options: Options, objective: Goal, reader: Reader, categorical: Any) -> Recipe:
    options.choice("device_type", "cpu")
    n_columns, rate = reader.n_columns, options.positive("learning_rate", 0.1)
    per_tree = max(1, int(options.positive("feature_fraction", 1, 1) * n_columns + 0.5))
    per_node = max(1, int(options.positive("feature_fraction_bynode", 1, 1) * per_tree + 0.5))
    monotone = options.get("monotone_constraints")
    boosting = options.choice("boosting", "gbdt", "gbrt", "goss", "dart", "rf", "random_forest")
    dropout = _dropout(options) if boosting == "dart" else None
    random_thresholds = options.flag("extra_trees", False)
    seeds = [*SEEDS, *["drop_seed"] * (dropout is not None), *["extra_seed"] * random_thresholds]
    params = {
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
        "max_bins": options.integer("max_bin", 255, 2, 65535),
        "monotonic_cst": None if monotone is None else [int(x) for x in listed(monotone)] or None,
        "interaction_cst": _interactions(options, n_columns),
        "categorical_features": _categorical(options, categorical, reader.names),
        "n_jobs": options.integer("num_threads", 0, -math.inf) or None,
        "random_state": options.seed(*seeds),
    }
    settings = {
        "bin_sample_rows": options.integer("bin_construct_sample_cnt", 200_000, 1),
        "one_hot_levels": options.integer("max_cat_to_onehot", 4, 1) - 1,
        "max_left_levels": options.integer("max_cat_threshold", 32, 1),
    }
    n_estimators = options.integer("n_estimators", 100, 1)
    n_rounds = options.integer("num_iterations", n_estimators, 1)
    period = max(0, options.integer("bagging_freq", 0, -math.inf))
    params |= _sampling(options, boosting, bags=period > 0)
    if boosting in ("rf", "random_forest"):
        if params["subsample"] == params["max_features_per_tree"] == params["max_features"] == 1:
            problem = "needs subsample below 1 and subsample_freq, or colsample_bytree below 1."
            raise options.error("boosting", problem)
        params["forest"], rate = True, 1.0
    return Recipe(
        objective, n_rounds, rate, params, settings, bag_rounds=period or 1, dropout=dropout
    )


def _dropout(options: Options) -> Dropout:
    return Dropout(
        options.number("drop_rate", 0.1, 0, 1),
        options.number("skip_drop", 0.5, 0, 1),
        max(0, options.integer("max_drop", 50, -math.inf)) or None,
        "tree" if options.flag("xgboost_dart_mode", False) else "equal",
        by_weight=not options.flag("uniform_drop", False),
        spares_earlier_fits=True,
    )


def _sampling(options: Options, boosting: str, bags: bool) -> dict[str, Any]:
    share = options.positive("bagging_fraction", 1, 1)
    if "goss" not in (options.choice("data_sample_strategy", "bagging", "goss"), boosting):
        return {"subsample": share if bags else 1.0}
    if bags and share < 1:
        raise options.error("bagging_fraction", "cannot be combined with GOSS.")
    share = options.positive("top_rate", 0.2, 1) + options.positive("other_rate", 0.1, 1)
    if share > 1:
        raise ValueError("top_rate and other_rate must add up to at most 1.")
    return {"sampling": "gradient", "subsample": share}


def _interactions(options: Options, n_columns: int) -> list[Any] | None:
    groups = options.get("interaction_constraints", [])
    groups = json.loads(f"[{groups}]") if isinstance(groups, str) else [*map(list, groups)]
    if groups and set(range(n_columns)).difference(*groups):
        problem = "must list every column. LightGBM never uses the others, so drop them from X."
        raise options.error("interaction_constraints", problem)
    return groups or None


def _categorical(options: Options, given: Any, names: list[Any] | None) -> Any:
    keyword = options.get("categorical_feature", "auto")
    given = keyword if isinstance(given, str) and given == "auto" else given
    if isinstance(given, str):
        if given == "auto":
            return "from_dtype"
        given = listed(given[5:]) if given.startswith("name:") else [*map(int, listed(given))]
    columns = [] if given is None else list(given)
    for column in columns:
        if isinstance(column, str) and column not in (names or ()):
            raise ValueError(f"categorical_feature has {column!r}, which is not a column's name.")
    return [(names or []).index(c) if isinstance(c, str) else c for c in columns]
