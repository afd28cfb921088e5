"""Race an imported model against the library that trained it, on one batch of rows.

python asv_benchmarks/race_imported.py [--peers ...] [CASE ...]
"""

import argparse
import time
import timeit

import numpy as np
from benchmarks.tables import categorical, dense
from race import in_own_process

import fastboost

TRAIN_ROWS = 20_000
# Rounds, depth (or 2 ** depth - 1 leaves) and classes.
CASES = {
    "depth_5": (100, 5, 2),
    "depth_6": (100, 6, 2),
    "depth_8": (100, 8, 2),
    "10_classes": (20, 5, 10),
    "gaps": (100, 5, 2),
    "categorical": (100, 5, 2),
    "zero_as_missing": (100, 5, 2),
}


def train(library, case, X, y, threads):
    rounds, depth, _ = CASES[case]
    shared, marks_zeros = {"n_estimators": rounds, "n_jobs": threads}, case == "zero_as_missing"
    if library == "lightgbm":
        from lightgbm import LGBMClassifier

        own = {"num_leaves": 2**depth - 1, "zero_as_missing": marks_zeros, "verbose": -1}
        return LGBMClassifier(**shared, **own).fit(X, y)
    from xgboost import XGBClassifier

    own = {"max_depth": depth, "missing": 0 if marks_zeros else np.nan, "enable_categorical": True}
    return XGBClassifier(**shared, **own).fit(X, y)


def run(library, case, options):
    n_rows, classes = max(TRAIN_ROWS, options.rows), CASES[case][2]
    X, y = categorical(n_rows, classes) if case == "categorical" else dense(n_rows, 28, classes)
    if case in ("gaps", "zero_as_missing"):
        X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan if case == "gaps" else 0
    theirs = train(library, case, X[:TRAIN_ROWS], y[:TRAIN_ROWS], options.threads)
    clock = time.process_time if options.cpu_time else time.perf_counter
    start = clock()
    ours = getattr(fastboost, f"from_{library}")(theirs).set_params(n_jobs=options.threads)
    importing, X = clock() - start, X[: options.rows]
    error = np.abs(ours.predict_proba(X) - theirs.predict_proba(X)).max()
    seconds = [
        min(
            timeit.repeat(
                lambda model=model: model.predict_proba(X), timer=clock, number=1, repeat=2
            )
        )
        for model in (theirs, ours)
    ]
    return importing, *seconds, error


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"of {list(CASES)}")
    peers = ["lightgbm", "xgboost"]
    parser.add_argument("--peers", nargs="*", default=peers, choices=peers)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    options = parser.parse_args()
    print(
        "Milliseconds.\n\n| Model | Library | Import | Its own | fastboost | Ratio | Difference |"
    )
    print("|---" * 7 + "|")
    for case in options.cases or CASES:
        for library in options.peers:
            importing, theirs, ours, error = in_own_process(run, library, case, options)
            cells = " | ".join(f"{1e3 * seconds:,.0f}" for seconds in (importing, theirs, ours))
            print(
                f"| {case} | {library} | {cells} | {theirs / ours:.1f}x | {error:.0e} |", flush=True
            )


if __name__ == "__main__":
    main()
