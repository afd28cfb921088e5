"""The names and defaults of LightGBM's parameters, and their spelling in a model's text."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from .._options import Options, as_number
from ._log import remark

Params = dict[str, Any]
_SEQUENCES = str | list | tuple

# Entries of "name=default alias alias;", in which [] is an empty list of numbers.
_OF_BOOSTERS = """
    boosting=gbdt boost boosting_type; objective=regression app application loss objective_type;
    metric= metric_types metrics; tree_learner=serial tree tree_type tree_learner_type;
    device_type=cpu device; data_sample_strategy=bagging;
    data= train train_data data_filename train_data_file;
    valid= test test_data valid_data test_data_file valid_data_file valid_filenames;
    num_iterations=100 max_iter n_estimators n_iter nrounds num_boost_round num_iteration num_round
        num_rounds num_tree num_trees;
    learning_rate=0.1 eta shrinkage_rate; num_leaves=31 max_leaf max_leaf_nodes max_leaves num_leaf;
    num_threads=0 n_jobs nthread nthreads num_thread; seed=0 random_seed random_state;
    deterministic=false; force_col_wise=false; force_row_wise=false;
    histogram_pool_size=-1.0 hist_pool_size; max_depth=-1;
    min_data_in_leaf=20 min_child_samples min_data min_data_per_leaf min_samples_leaf;
    min_sum_hessian_in_leaf=0.001 min_child_weight min_hessian min_sum_hessian
        min_sum_hessian_per_leaf;
    bagging_fraction=1.0 bagging sub_row subsample;
    pos_bagging_fraction=1.0 pos_bagging pos_sub_row pos_subsample;
    neg_bagging_fraction=1.0 neg_bagging neg_sub_row neg_subsample;
    bagging_freq=0 subsample_freq; bagging_seed=3 bagging_fraction_seed; bagging_by_query=false;
    feature_fraction=1.0 colsample_bytree sub_feature;
    feature_fraction_bynode=1.0 colsample_bynode sub_feature_bynode; feature_fraction_seed=2;
    extra_trees=false extra_tree; extra_seed=6;
    early_stopping_round=0 early_stopping early_stopping_rounds n_iter_no_change;
    early_stopping_min_delta=0.0; first_metric_only=false;
    max_delta_step=0.0 max_leaf_output max_tree_output; lambda_l1=0.0 l1_regularization reg_alpha;
    lambda_l2=0.0 l2_regularization lambda reg_lambda; linear_lambda=0.0;
    min_gain_to_split=0.0 min_split_gain; drop_rate=0.1 rate_drop; max_drop=50; skip_drop=0.5;
    xgboost_dart_mode=false; uniform_drop=false; drop_seed=4; top_rate=0.2; other_rate=0.1;
    min_data_per_group=100; max_cat_threshold=32; cat_l2=10.0; cat_smooth=10.0; max_cat_to_onehot=4;
    top_k=20 topk; monotone_constraints=[] mc monotone_constraint monotonic_cst;
    monotone_constraints_method=basic mc_method monotone_constraining_method;
    monotone_penalty=0.0 mc_penalty ms_penalty monotone_splits_penalty;
    feature_contri=[] fc fp feature_contrib feature_penalty;
    forcedsplits_filename= fs forced_splits forced_splits_file forced_splits_filename;
    refit_decay_rate=0.9; cegb_tradeoff=1.0; cegb_penalty_split=0.0; cegb_penalty_feature_lazy=[];
    cegb_penalty_feature_coupled=[]; path_smooth=0.0; interaction_constraints=[];
    verbosity=1 verbose; saved_feature_importance_type=0; use_quantized_grad=false;
    num_grad_quant_bins=4; quant_train_renew_leaf=false; stochastic_rounding=true;
    objective_seed=5; num_class=1 num_classes; is_unbalance=false unbalance unbalanced_sets;
    scale_pos_weight=1.0; sigmoid=1.0; boost_from_average=true; reg_sqrt=false; alpha=0.9;
    fair_c=1.0; poisson_max_delta_step=0.7; tweedie_variance_power=1.5;
    lambdarank_truncation_level=30; lambdarank_norm=true; label_gain=[];
    lambdarank_position_bias_regularization=0.0; eval_at=[] map_at map_eval_at ndcg_at ndcg_eval_at;
    multi_error_top_k=1; auc_mu_weights=[]; num_machines=1 num_machine;
    local_listen_port=12400 port local_port; time_out=120;
    machine_list_filename= mlist machine_list machine_list_file; machines= nodes workers;
    gpu_platform_id=-1; gpu_device_id=-1; gpu_device_id_list=; gpu_use_dp=false; num_gpu=1
"""
_OF_DATASETS = """
    linear_tree=false linear_trees; max_bin=255 max_bins; max_bin_by_feature=[]; min_data_in_bin=3;
    bin_construct_sample_cnt=200000 subsample_for_bin; data_random_seed=1 data_seed;
    is_enable_sparse=true enable_sparse is_sparse sparse;
    enable_bundle=true bundle is_enable_bundle; use_missing=true; zero_as_missing=false;
    feature_pre_filter=true; pre_partition=false is_pre_partition;
    two_round=false two_round_loading use_two_round_loading; header=false has_header;
    label_column= label; weight_column= weight;
    group_column= group group_id query query_id query_column;
    ignore_column= blacklist ignore_feature;
    categorical_feature=[] cat_column cat_feature categorical_column categorical_features;
    forcedbins_filename=; precise_float_parser=false; parser_config_file=
"""
# For predicting, and for LightGBM's command line. A model's text leaves them out.
_NOT_OF_TRAINING = """
    predict_disable_shape_check=false; pred_early_stop=false; pred_early_stop_freq=10;
    pred_early_stop_margin=10.0; start_iteration_predict=0; num_iteration_predict=-1;
    predict_raw_score=false raw_score predict_rawscore is_predict_raw_score;
    predict_leaf_index=false leaf_index is_predict_leaf_index;
    predict_contrib=false contrib is_predict_contrib; config= config_file; task=train task_type;
    input_model= model_in model_input; output_model= model_out model_output;
    snapshot_freq=-1 save_period; save_binary=false is_save_binary is_save_binary_file;
    output_result= name_pred pred_name predict_name predict_result prediction_name
        prediction_result;
    convert_model_language=; convert_model= convert_model_file; metric_freq=1 output_freq;
    is_provide_training_metric=false is_training_metric train_metric training_metric
"""
DEFAULTS: Params = {}
ALIASES: dict[str, str] = {}


def _register(table: str) -> list[str]:
    names = []
    for entry in table.split(";"):
        first, *aliases = entry.split()
        name, default = first.split("=")
        DEFAULTS[name] = default if default in ("", *_WORDS) else json.loads(default)
        ALIASES.update(dict.fromkeys(aliases, name))
        names.append(name)
    return names


_WORDS = "gbdt", "regression", "serial", "cpu", "bagging", "basic", "train"
_BOOSTER_NAMES, DATASET_NAMES, _ = map(_register, (_OF_BOOSTERS, _OF_DATASETS, _NOT_OF_TRAINING))


def main_name(name: str) -> str:
    return ALIASES.get(name, name)


def options_of(params: Mapping[str, Any]) -> Options:
    """An empty list or text is the same as leaving a parameter out."""
    given = {
        name: value
        for name, value in params.items()
        if not (isinstance(value, _SEQUENCES) and len(value) == 0)
    }
    return Options(given, ALIASES, ())


def verbosity_of(params: Mapping[str, Any]) -> int:
    return int(as_number(options_of(params).get("verbosity", 1)))


def spellings(params: Mapping[str, Any], name: str) -> list[str]:
    """Those that a parameter is given under. The first is the one that counts."""
    given = [key for key, value in params.items() if main_name(key) == name and value is not None]
    return sorted(given, key=lambda key: (key != name, len(key), key))


def without(params: Mapping[str, Any], *names: str) -> Params:
    """With none of these parameters, under any of their names."""
    mains = set(map(main_name, names))
    return {key: value for key, value in params.items() if main_name(key) not in mains}


def updated(params: Mapping[str, Any] | None, changes: Mapping[str, Any]) -> Params:
    return {**without(params or {}, *changes), **changes}


def report_unused(params: Mapping[str, Any]) -> None:
    """Log the names that are unknown, and the values that another spelling overrides."""
    verbosity = verbosity_of(params)
    for name, count in Counter(map(main_name, params)).items():
        if count == 1 and name in DEFAULTS:
            continue
        given = spellings(params, name)
        if name not in DEFAULTS and given:
            remark(f"Unknown parameter: {name}", verbosity)
        for other in given[1:]:
            value, ignored = _as_text(params[given[0]]), _as_text(params[other])
            # A scikit-learn estimator passes its defaults along, which the user never set.
            if ignored != value and (name == "verbosity" or ignored != _as_text(DEFAULTS[name])):
                remark(
                    f"{given[0]} is set={value}, {other}={ignored} will be ignored. "
                    f"Current value: {name}={value}",
                    verbosity,
                )


def listed(value: Any) -> list[Any]:
    """LightGBM also takes a list as text with commas, or as its only item."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    if isinstance(value, set):
        return sorted(value)
    return list(value) if np.iterable(value) else [value]


def _as_text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    if isinstance(value, str) or not np.iterable(value):
        return " ".join(str(value).split())
    nested = [np.iterable(item) and not isinstance(item, str) for item in value]
    texts = zip(map(_as_text, listed(value)), nested, strict=True)
    return ",".join(f"[{text}]" if is_list else text for text, is_list in texts)


def as_lines(params: Mapping[str, Any]) -> dict[str, str]:
    """Every parameter of training, as a model's text has it."""
    options, lines = options_of(params), {}
    for name in _BOOSTER_NAMES + DATASET_NAMES:
        default = DEFAULTS[name]
        read = options.flag if isinstance(default, bool) else options.get
        lines[name] = _as_text(read(name, default))
    return lines


def from_lines(lines: Mapping[str, str]) -> Params:
    """The reverse of `as_lines`."""
    params: Params = {}
    for name, text in lines.items():
        if name not in DEFAULTS:
            remark(f"Ignoring unrecognized parameter {name!r} found in model string.", 0)
        elif text:
            params[name] = _from_text(text, DEFAULTS[name])
    return {**params, "metric": listed(lines["metric"])} if "metric" in params else params


def _from_text(text: str, default: Any) -> Any:
    if isinstance(default, bool):
        return text == "1"
    if isinstance(default, list):
        with suppress(ValueError, RecursionError):  # columns may also be given by name
            return json.loads(f"[{text}]")
    return text if isinstance(default, str) else as_number(text)
