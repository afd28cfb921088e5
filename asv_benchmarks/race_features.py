"""Race each loss and training feature against LightGBM, or XGBoost, with the same one on.

python asv_benchmarks/race_features.py [--rows N] [CASE ...]
"""

import argparse
from importlib import import_module

import numpy as np
from benchmarks.tables import censored, dense
from race import in_own_process, timed
from scipy.special import expit

COLUMNS, QUERY_ROWS = 28, 100
HALVES = [list(range(14)), list(range(14, COLUMNS))]
RISING = [1] * 5 + [0] * (COLUMNS - 5)
# Our options, then LightGBM's.
CASES = {
    "squared": ({}, {}),
    "absolute": ({"loss": "absolute_error"}, {"objective": "l1"}),
    "huber": ({"loss": "huber", "huber_delta": 0.9}, {"objective": "huber"}),
    "quantile": ({"loss": "quantile", "quantile": 0.9}, {"objective": "quantile"}),
    **{name: ({"loss": name}, {"objective": name}) for name in ("poisson", "gamma", "tweedie")},
    "early_stopping": ({"early_stopping": True}, {"early_stopping_rounds": 10}),
    "row_sampling": ({"subsample": 0.5}, {"subsample": 0.5, "subsample_freq": 1}),
    "tree_columns": ({"max_features_per_tree": 0.5}, {"colsample_bytree": 0.5}),
    "node_columns": ({"max_features": 0.5}, {"feature_fraction_bynode": 0.5}),
    "monotone": ({"monotonic_cst": RISING}, {"monotone_constraints": RISING}),
    "interactions": ({"interaction_cst": HALVES}, {"interaction_constraints": HALVES}),
    "ranking": ({}, {}),
}
BAGGING = {"subsample": 0.63, "subsample_freq": 1}
# An estimator and its options, for both fastboost.compat and the library that it stands in for.
COMPAT_CASES = {
    "dart": ("LGBMRegressor", {"boosting_type": "dart"}),
    "forest": ("LGBMRegressor", {"boosting_type": "rf", **BAGGING}),
    "random_thresholds": ("LGBMRegressor", {"extra_trees": True}),
    "path_smoothing": ("LGBMRegressor", {"path_smooth": 50}),
    "rows_in_bin": ("LGBMRegressor", {"min_data_in_bin": 100}),
    "xgboost_dart": ("XGBRegressor", {"rate_drop": 0.1}),
    "xgboost_forest": ("XGBRFRegressor", {}),
    "monotone_classes": ("LGBMClassifier", {"monotone_constraints": RISING}),
    "vector_classes": ("XGBClassifier", {"multi_strategy": "multi_output_tree"}),
    "vector_targets": ("XGBRegressor", {"multi_strategy": "multi_output_tree"}),
    "parallel_trees": (
        "XGBRegressor",
        {"num_parallel_tree": 4, "subsample": 0.8, "n_estimators": 25},
    ),
    **{
        name: ("LGBMRegressor", {"objective": name})
        for name in ("fair", "cross_entropy", "cross_entropy_lambda")
    },
    "clipped_huber": ("LGBMRegressor", {"objective": "huber"}),
    "multiclassova": ("LGBMClassifier", {"objective": "multiclassova", "n_estimators": 30}),
    "rank_xendcg": ("LGBMRanker", {"objective": "rank_xendcg"}),
    **{
        f"reg:{name}error": ("XGBRegressor", {"objective": f"reg:{name}error"})
        for name in ("absolute", "pseudohuber", "squaredlog")
    },
    **{
        f"reg:{name}error": (
            "XGBRegressor",
            {"objective": f"reg:{name}error", f"{name}_alpha": 0.9},
        )
        for name in ("quantile", "expectile")
    },
    "binary:hinge": ("XGBClassifier", {"objective": "binary:hinge"}),
    "rank:map": ("XGBRanker", {"objective": "rank:map"}),
    "survival:cox": ("XGBRegressor", {"objective": "survival:cox"}),
    "survival:aft": ("XGBRegressor", {"objective": "survival:aft"}),
}


def compat_table(case, n_rows):
    classes = 2 if case in ("binary:hinge", "rank:map") else 5
    X, y = dense(n_rows, COLUMNS, 0 if COMPAT_CASES[case][0].endswith("Regressor") else classes)
    if case == "vector_targets":
        return X, y[:, None] + np.sin(2 * X[:, :5])
    if case.startswith("survival"):
        rows = censored(y)
        return X, np.where(rows["event"], rows["time"], -rows["time"])
    if case.startswith("cross_entropy"):
        return X, expit(y)
    return X, np.exp(y / 2) if case == "reg:squaredlogerror" else y


def train_xgboost_aft(X, y, options):
    """XGBoost's estimators cannot take the bounds."""
    import xgboost

    bounds = {"label_lower_bound": abs(y), "label_upper_bound": np.where(y > 0, y, np.inf)}
    return xgboost.train(options, xgboost.QuantileDMatrix(X, **bounds), 100)


def run_compat(library, case, n_rows):
    name, options = COMPAT_CASES[case]
    peer, quiet = ("lightgbm", {"verbose": -1}) if name.startswith("LGBM") else ("xgboost", {})
    module = import_module("fastboost.compat" if library == "fastboost" else peer)
    model = getattr(module, name)(n_jobs=2, **quiet, **options)
    X, y = compat_table(case, n_rows)
    if case == "survival:aft" and library != "fastboost":
        return timed(train_xgboost_aft, X, y, {"nthread": 2, **options})
    extra = {"group": [QUERY_ROWS] * (n_rows // QUERY_ROWS)} if name.endswith("Ranker") else {}
    return timed(model.fit, X, y, **extra)


def run(library, case, n_rows):
    if case in COMPAT_CASES:
        return run_compat(library, case, n_rows)
    ranks = case == "ranking"
    X, y = dense(n_rows, COLUMNS, classes=5 * ranks)
    y = np.exp(y / 2) if case in ("poisson", "gamma", "tweedie") else y
    ours, theirs = CASES[case]
    task, extra = "Ranker" if ranks else "Regressor", {}
    if library == "fastboost":
        import fastboost

        model = getattr(fastboost, f"HistGradientBoosting{task}")
        model = model(**{"early_stopping": False, "n_jobs": 2, **ours})
        extra = {"qid": np.arange(n_rows) // QUERY_ROWS} if ranks else {}
    else:
        import lightgbm

        model = getattr(lightgbm, f"LGBM{task}")(n_jobs=2, verbose=-1, **theirs)
        extra = {"group": [QUERY_ROWS] * (n_rows // QUERY_ROWS)} if ranks else {}
        if case == "early_stopping":
            cut = n_rows // 10
            X, y, extra = X[cut:], y[cut:], {"eval_set": [(X[:cut], y[:cut])]}
    return timed(model.fit, X, y, **extra)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"of {[*CASES, *COMPAT_CASES]}")
    parser.add_argument("--rows", type=int, default=500_000)
    options = parser.parse_args()
    print("| Feature | fastboost | Peer | Ratio |\n|---|--:|--:|--:|")
    for case in options.cases or [*CASES, *COMPAT_CASES]:
        ours, theirs = (
            in_own_process(run, name, case, options.rows) for name in ("fastboost", "peer")
        )
        print(f"| {case} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
