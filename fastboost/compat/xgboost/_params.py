"""XGBoost's parameters as ours."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._training.dropout import Dropout
from .._fitting import Recipe
from .._goals import Goal
from .._options import Options, alias_table, warn_unknown
from .._reading import Reader
from ._matrix import DMatrix
from ._objectives import SETTINGS, parsed
from .config import get_config

ALIASES = alias_table("""
    gamma min_split_loss; learning_rate eta; n_jobs nthread; random_state seed; reg_alpha alpha;
    reg_lambda lambda
""")
# These change only XGBoost's speed or log, or belong to an objective or updater that is not in use.
HARMLESS = """
    debug_synchronize fail_on_invalid_gpu_id max_cached_hist_node opt_dense_col predictor silent
    sparse_threshold use_label_encoder validate_parameters verbose num_feature num_target
    lambdarank_bias_norm lambdarank_normalization lambdarank_pair_method refresh_leaf
    lambdarank_score_normalization lambdarank_unbiased seed_per_iteration
""".split()  # noqa: SIM905
ONLY_DEFAULTS = {"default_direction": "learn"}
# Both methods that find their thresholds anew for each tree run on finer bins.
BINS = {"auto": 256, "hist": 256, "approx": 1024, "exact": 4096}
GROWERS = {"grow_quantile_histmaker": "hist", "grow_histmaker": "approx", "grow_colmaker": "exact"}


def n_jobs(options: Options) -> int | None:
    return options.integer("n_jobs", get_config()["nthread"], -math.inf) or None


def refreshes(options: Options) -> bool:
    """Whether rounds set the leaves of an earlier model's trees, and grow none."""
    if options.choice("process_type", "default", "update") == "default":
        return False
    if options.word("updater") != "refresh" or not options.flag("refresh_leaf", True):
        raise options.error("process_type", "is supported only with updater='refresh' of leaves.")
    return True


def finish_reading(options: Options) -> None:
    """Refuse what has not been honoured, and warn of what XGBoost does not know either."""
    device = str(options.word("device", "cpu"))
    if device.partition(":")[0] not in ("cpu", "cuda", "gpu", "sycl"):
        raise options.error("device", "is not a device.")
    is_quiet = options.integer("verbosity", get_config()["verbosity"], 0, 3) == 0
    unknown = options.refuse_rest(HARMLESS + SETTINGS, ONLY_DEFAULTS, unsupported=())
    if not is_quiet:
        warn_unknown(unknown)
        if device != "cpu":
            message = f"device={device!r} is not used: fastboost runs on the CPU."
            warnings.warn(message, stacklevel=2)


def _tree_method(options: Options) -> str:
    method = options.choice("tree_method", *BINS)
    if options.get("updater") is not None and not refreshes(options):
        # A new tree's gains are all above gamma, and its statistics are fresh.
        grower, *others = str(options.word("updater")).split(",")
        if grower not in GROWERS or not set(others) <= {"prune", "refresh"}:
            raise options.error("updater", "is not supported by fastboost.")
        method = GROWERS[grower]
    return method


def _max_bin(options: Options, method: str, matrix: DMatrix) -> int:
    given = options.integer("max_bin", matrix.max_bin or BINS[method], 2, 65535)
    return BINS[method] if method == "exact" else given


def make_recipe(
    options: Options, objective: Goal, reader: Reader, matrix: DMatrix, n_rounds: int
) -> Recipe:
    options.choice("booster", "gbtree", "dart")
    strategy = options.choice("multi_strategy", "one_output_per_tree", "multi_output_tree")
    counts = [reader.n_columns]
    for name in ("colsample_bytree", "colsample_bylevel", "colsample_bynode"):
        counts.append(max(1, int(options.number(name, 1, 0, 1) * counts[-1] + 1e-6)))
    depthwise = options.choice("grow_policy", "depthwise", "lossguide") == "depthwise"
    method = _tree_method(options)
    max_bin = _max_bin(options, method, matrix)
    searches = ("exact",) if method == "exact" else ("auto", "exact")
    step = 0.7 if objective.params.get("loss") == "poisson" else 0
    uniform = options.choice("sampling_method", "uniform", "gradient_based") == "uniform"
    max_leaves, types = options.integer("max_leaves", 0), matrix._types
    params = {
        "max_depth": options.integer("max_depth", 6) or None,
        "max_leaf_nodes": max(max_leaves, 2) if max_leaves else None,
        "grow_policy": "depthwise" if depthwise else "best_first",
        "min_samples_leaf": matrix.num_row() if max_leaves == 1 else 1,
        "min_hessian": options.number("min_child_weight", 1),
        "min_split_gain": options.number("gamma", 0),
        "l1_regularization": options.number("reg_alpha", 0),
        "l2_regularization": options.number("reg_lambda", 1),
        "max_leaf_value": options.number("max_delta_step", step) or None,
        "subsample": options.positive("subsample", 1, 1),
        "sampling": "uniform" if uniform else "gradient",
        "split_search": options.choice("split_search", *searches),
        "parallel_trees": options.integer("num_parallel_tree", 1, 1),
        "max_features_per_tree": counts[1] / counts[0],
        "max_features": counts[3] / counts[2],
        # With the bin for missing values, 255 is the most that fit in a byte.
        "max_bins": 255 if max_bin == 256 else max_bin,
        "monotonic_cst": _monotone(options, reader),
        "interaction_cst": _interactions(options, reader),
        "categorical_features": [kind == "c" for kind in types] if types else "from_dtype",
        "n_jobs": n_jobs(options),
        "random_state": options.seed("random_state"),
    }
    always_one_output = objective.task in ("ranking", "survival")
    if strategy == "multi_output_tree" and not always_one_output:
        params["vector_leaves"] = True
    settings = {
        "level_column_share": counts[2] / counts[1],
        "column_weights": _column_weights(matrix),
        "one_hot_levels": options.integer("max_cat_to_onehot", 4, 1) - 1,
        "max_left_levels": options.integer("max_cat_threshold", 64, 1),
    }
    return Recipe(
        objective,
        n_rounds,
        options.number("learning_rate", 0.3),
        params,
        settings,
        offset_replaces_start=True,
        dropout=dropout(options),
    )


def dropout(options: Options) -> Dropout | None:
    """Since XGBoost 3.3, these options also apply under booster="gbtree"."""
    given = Dropout(
        options.number("rate_drop", 0, 0, 1),
        options.number("skip_drop", 0, 0, 1),
        normalization=options.choice("normalize_type", "tree", "forest"),
        by_weight=options.choice("sample_type", "uniform", "weighted") == "weighted",
        at_least_one=options.flag("one_drop", False),
        whole_stages=False,
    )
    return given if given.rate or given.at_least_one else None


def _monotone(options: Options, reader: Reader) -> Any:
    given = parsed(options, "monotone_constraints", ())
    if isinstance(given, Mapping):
        directions = [0] * reader.n_columns
        for column, direction in given.items():
            directions[_position(options, "monotone_constraints", column, reader)] = direction
        return directions
    return [*given, *[0] * (reader.n_columns - len(given))]


def _interactions(options: Options, reader: Reader) -> list[Any] | None:
    """A column that is in no group interacts with no other."""
    name = "interaction_constraints"
    given = parsed(options, name, ())
    groups = [[_position(options, name, column, reader) for column in group] for group in given]
    alone = sorted(set(range(reader.n_columns)).difference(*groups))
    return groups + [[j] for j in alone] if groups else None


def _position(options: Options, name: str, column: Any, reader: Reader) -> int:
    if isinstance(column, str) and column in (names := reader.names or []):
        return names.index(column)
    if isinstance(column, str) or column not in range(reader.n_columns):
        raise options.error(name, f"has {column!r}, which is not among the feature names.")
    return int(column)


def _column_weights(matrix: DMatrix) -> np.ndarray | None:
    if (weights := matrix._fields.get("feature_weights")) is None:
        return None
    if weights.shape != (matrix.num_col(),) or not np.isfinite(weights).all():
        raise ValueError("feature_weights must have a number of 0 or more for each column.")
    return np.maximum(weights / (weights.max() or 1), 1e-9)
