"""XGBoost's parameters as ours."""

import json
import math
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ..._training.dropout import Dropout
from .._fitting import Recipe
from .._goals import Goal
from .._options import Options, alias_table
from .._reading import Data, Reader

ALIASES = alias_table("""
    gamma min_split_loss; learning_rate eta; n_jobs nthread; random_state seed; reg_alpha alpha;
    reg_lambda lambda
""")
# These change only XGBoost's speed or log, or belong to an objective that is not in use.
HARMLESS = """
    max_cached_hist_node predictor silent use_label_encoder validate_parameters verbose verbosity
    huber_slope lambdarank_num_pair_per_sample ndcg_exp_gain quantile_alpha scale_pos_weight
    aft_loss_distribution aft_loss_distribution_scale expectile_alpha tweedie_variance_power
""".split()  # noqa: SIM905
ONLY_DEFAULTS = {
    "boost_from_average": True,
    "lambdarank_normalization": True,
    "lambdarank_pair_method": "topk",
    "lambdarank_score_normalization": True,
    "lambdarank_unbiased": False,
    "process_type": "default",
    "updater": "grow_quantile_histmaker",
}
IMPORTANCES = "gain", "weight", "cover", "total_gain", "total_cover"


def make_recipe(options: Options, objective: Goal, reader: Reader, data: Data) -> Recipe:
    options.choice("booster", "gbtree", "dart")
    options.choice("device", "cpu")
    options.choice("tree_method", "auto", "hist")
    strategy = options.choice("multi_strategy", "one_output_per_tree", "multi_output_tree")
    options.choice("importance_type", *IMPORTANCES)
    counts = [reader.n_columns]
    for name in ("colsample_bytree", "colsample_bylevel", "colsample_bynode"):
        counts.append(max(1, int(options.number(name, 1, 0, 1) * counts[-1] + 1e-6)))
    depthwise = options.choice("grow_policy", "depthwise", "lossguide") == "depthwise"
    max_bin = options.integer("max_bin", 256, 2, 65535)
    step = 0.7 if objective.params.get("loss") == "poisson" else 0
    uniform = options.choice("sampling_method", "uniform", "gradient_based") == "uniform"
    params = {
        "max_depth": options.integer("max_depth", 6) or None,
        "max_leaf_nodes": options.integer("max_leaves", 0) or None,
        "grow_policy": "depthwise" if depthwise else "best_first",
        "min_samples_leaf": 1,
        "min_hessian": options.number("min_child_weight", 1),
        "min_split_gain": options.number("gamma", 0),
        "l1_regularization": options.number("reg_alpha", 0),
        "l2_regularization": options.number("reg_lambda", 1),
        "max_leaf_value": options.number("max_delta_step", step) or None,
        "subsample": options.positive("subsample", 1, 1),
        "sampling": "uniform" if uniform else "gradient",
        "parallel_trees": options.integer("num_parallel_tree", 1, 1),
        "max_features_per_tree": counts[1] / counts[0],
        "max_features": counts[3] / counts[2],
        # With the bin for missing values, 255 is the most that fit in a byte.
        "max_bins": 255 if max_bin == 256 else max_bin,
        "monotonic_cst": _monotone(options, reader),
        "interaction_cst": _interactions(options, reader),
        "categorical_features": _categorical(options, reader, data.X),
        "n_jobs": options.integer("n_jobs", 0, -math.inf) or None,
        "random_state": options.seed("random_state"),
    }
    always_one_output = data.group is not None or objective.task == "survival"
    if strategy == "multi_output_tree" and not always_one_output:
        params["vector_leaves"] = True
    settings = {
        "level_column_share": counts[2] / counts[1],
        "column_weights": _column_weights(options, reader),
        "one_hot_levels": options.integer("max_cat_to_onehot", 4, 1) - 1,
        "max_left_levels": options.integer("max_cat_threshold", 64, 1),
    }
    n_rounds, rate = options.integer("n_estimators", 100, 1), options.positive("learning_rate", 0.3)
    return Recipe(
        objective,
        n_rounds,
        rate,
        params,
        settings,
        offset_replaces_start=True,
        dropout=_dropout(options),
    )


def _dropout(options: Options) -> Dropout | None:
    """Since XGBoost 3.3, these options also apply under booster="gbtree"."""
    dropout = Dropout(
        options.number("rate_drop", 0, 0, 1),
        options.number("skip_drop", 0, 0, 1),
        normalization=options.choice("normalize_type", "tree", "forest"),
        by_weight=options.choice("sample_type", "uniform", "weighted") == "weighted",
        at_least_one=options.flag("one_drop", False),
        whole_stages=False,
    )
    return dropout if dropout.rate or dropout.at_least_one else None


def _parsed(options: Options, name: str) -> Any:
    """XGBoost also takes lists as text."""
    value = options.get(name, ())
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value.replace("(", "[").replace(",)", "]").replace(")", "]") or "[]")
    except ValueError:
        raise options.error(name, "cannot be read as a list.") from None


def _monotone(options: Options, reader: Reader) -> Any:
    given = _parsed(options, "monotone_constraints")
    if isinstance(given, Mapping):
        return dict(given) or None
    return [*given, *[0] * (reader.n_columns - len(given))]


def _interactions(options: Options, reader: Reader) -> list[Any] | None:
    """A column that is in no group interacts with no other."""
    positions = {name: j for j, name in enumerate(reader.names or ()) if isinstance(name, str)}
    given = _parsed(options, "interaction_constraints")
    groups = [[positions.get(column, column) for column in group] for group in given]
    alone = sorted(set(range(reader.n_columns)).difference(*groups))
    return groups + [[j] for j in alone] if groups else None


def _categorical(options: Options, reader: Reader, X: Any) -> Any:
    types, enabled = options.get("feature_types"), options.flag("enable_categorical", True)
    if types is not None:
        if len(types) != reader.n_columns or set(types) - {"c", "q", "i", "int", "float"}:
            raise options.error("feature_types", "must have 'c' or 'q' for each column.")
        return [kind == "c" for kind in types]
    if not enabled and nw.dependencies.is_into_dataframe(X):
        dtypes = nw.from_native(X).schema.dtypes()
        if any(dtype in (nw.Categorical, nw.Enum, nw.String) for dtype in dtypes):
            raise ValueError("X has categorical columns, but enable_categorical is False.")
    return "from_dtype"


def _column_weights(options: Options, reader: Reader) -> np.ndarray | None:
    if (given := options.get("feature_weights")) is None:
        return None
    weights = np.asarray(given, float)
    if weights.shape != (reader.n_columns,) or not 0 <= weights.min() <= weights.max() < np.inf:
        raise options.error("feature_weights", "must have a number of 0 or more for each column.")
    return np.maximum(weights / (weights.max() or 1), 1e-9)
