"""The options of the quality race, each as the libraries that have it spell it."""

BAG = {"bagging_fraction": 0.6, "bagging_freq": 1}

# A library that lacks an option sits out its cells.
OPTIONS = {
    "defaults": {"fastboost": {}, "lightgbm": {}, "xgboost": {}},
    "dart": {
        "fastboost": {"drop_rate": 0.1},
        "lightgbm": {"boosting": "dart", "drop_rate": 0.1},
    },
    "dart_by_rate": {
        "fastboost": {"drop_rate": 0.1, "drop_normalization": "tree"},
        "xgboost": {"rate_drop": 0.1, "skip_drop": 0.5},
    },
    "forest": {
        "fastboost": {"forest": True, "subsample": 0.6},
        "lightgbm": {"boosting": "rf", **BAG},
    },
    "parallel_trees": {
        "fastboost": {"parallel_trees": 2, "subsample": 0.6},
        "xgboost": {"num_parallel_tree": 2, "subsample": 0.6},
    },
    "by_gradient": {
        "fastboost": {"sampling": "gradient", "subsample": 0.3},
        "lightgbm": {"data_sample_strategy": "goss"},
        "xgboost": {"sampling_method": "gradient_based", "subsample": 0.3},
    },
    "random_thresholds": {
        "fastboost": {"random_thresholds": True},
        "lightgbm": {"extra_trees": True},
    },
    "path_smoothing": {"fastboost": {"path_smoothing": 10}, "lightgbm": {"path_smooth": 10}},
    "vector_leaves": {
        "fastboost": {"vector_leaves": True},
        "xgboost": {"multi_strategy": "multi_output_tree"},
    },
    "sampled": {
        "lightgbm": {"feature_fraction": 0.7, **BAG},
        "xgboost": {"colsample_bylevel": 0.7, "subsample": 0.6},
    },
    "penalties": {
        "lightgbm": {"lambda_l1": 1, "lambda_l2": 10, "min_gain_to_split": 0.1},
        "xgboost": {"alpha": 1, "lambda": 10, "gamma": 0.1},
    },
    "few_bins": {"lightgbm": {"max_bin": 31, "min_data_in_bin": 50}, "xgboost": {"max_bin": 32}},
    "given_start": {"lightgbm": {"boost_from_average": False}, "xgboost": {"base_score": 0.5}},
    "zero_as_missing": {"lightgbm": {"zero_as_missing": True}},
    "approx": {"xgboost": {"tree_method": "approx"}},
}


def options_of(library):
    return [name for name, spellings in OPTIONS.items() if library in spellings]
