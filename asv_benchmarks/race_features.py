"""Race each loss and training feature against LightGBM with the same one on.

python asv_benchmarks/race_features.py [--rows N] [CASE ...]
"""

import argparse

import numpy as np
from benchmarks.tables import dense
from race import in_own_process, timed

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


def run(library, case, n_rows):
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
    parser.add_argument("cases", nargs="*", help=f"of {list(CASES)}")
    parser.add_argument("--rows", type=int, default=500_000)
    options = parser.parse_args()
    print("| Feature | fastboost | LightGBM | Ratio |\n|---|--:|--:|--:|")
    for case in options.cases or CASES:
        ours, theirs = (
            in_own_process(run, name, case, options.rows) for name in ("fastboost", "lightgbm")
        )
        print(f"| {case} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
