"""Race fastboost against other libraries, and print fit time and held-out loss.

    python asv_benchmarks/race.py                       # generated tables
    python asv_benchmarks/race.py --folder DIR covertype

Each library runs in its own process, because they ship different OpenMP runtimes. All get the
same shuffled 80/20 split, tree shape and 255 bins, with early stopping off and binning timed.
A folder holds Parquet files with a `target` column, or NAME.npz beside NAME_target.npy.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from benchmarks.tables import GENERATED
from scipy import sparse
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

NOT_FEATURES = ["target", "qid", "exposure"]


def load(name, folder):
    if name in GENERATED:
        return GENERATED[name]()
    if (folder / f"{name}.npz").exists():
        X = sparse.load_npz(folder / f"{name}.npz").astype(np.float32)
        return X, np.load(folder / f"{name}_target.npy")
    import pandas as pd

    frame = pd.read_parquet(folder / f"{name}.parquet")
    return frame.drop(columns=NOT_FEATURES, errors="ignore"), frame["target"].to_numpy()


def make_model(library, classifies, options):
    name, _, variant = library.partition("-")
    task = "Classifier" if classifies else "Regressor"
    shared = {"learning_rate": 0.1, "n_jobs": options.threads, "random_state": 0}
    if name == "fastboost":
        import fastboost

        return getattr(fastboost, f"HistGradientBoosting{task}")(
            max_iter=options.trees, max_leaf_nodes=options.leaves, early_stopping=False, **shared
        )
    shared["n_estimators"] = options.trees
    if name == "lightgbm":
        import lightgbm

        return getattr(lightgbm, f"LGBM{task}")(
            num_leaves=options.leaves, use_quantized_grad=bool(variant), verbose=-1, **shared
        )
    shared |= {"max_leaves": options.leaves, "max_depth": 0, "grow_policy": "lossguide"}
    if name == "xgboost":
        import xgboost

        return getattr(xgboost, f"XGB{task}")(max_bin=255, enable_categorical=True, **shared)
    import hessboost.sklearn

    return getattr(hessboost.sklearn, f"Hessboost{task}")(
        max_bin=255, params={"use_quantized_grad": bool(variant)}, **shared
    )


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def run(library, table, options):
    X, y = load(table, options.folder)
    distinct, codes = np.unique(y, return_inverse=True)
    classifies = len(distinct) <= 30 and table not in options.regress
    y = codes if classifies else y.astype(float)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=options.seed)
    model = make_model(library, classifies, options)
    seconds = min(timed(model.fit, X, y) for _ in range(options.repeats))
    if classifies:
        return seconds, log_loss(y_test, model.predict_proba(X_test), labels=np.unique(y))
    return seconds, root_mean_squared_error(y_test, model.predict(X_test))


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def table_parser(docstring):
    parser = argparse.ArgumentParser(description=docstring.splitlines()[0])
    parser.add_argument("tables", nargs="*", help=f"files in --folder, or of {list(GENERATED)}")
    parser.add_argument("--folder", type=Path)
    return parser


def main():
    parser = table_parser(__doc__)
    parser.add_argument(
        "--peers",
        nargs="*",
        default=["lightgbm", "xgboost"],
        choices=["lightgbm", "lightgbm-quantised", "xgboost", "hessboost", "hessboost-quantised"],
    )
    parser.add_argument("--regress", nargs="*", default=[], help="tables of counts, not classes")
    for name, default in {
        "trees": 100,
        "leaves": 31,
        "threads": 2,
        "repeats": 1,
        "seed": 0,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    found = options.folder and [p.stem for p in sorted(options.folder.glob("*.parquet"))]
    libraries = ["fastboost", *options.peers]
    print("| Table |", " | ".join(libraries), "| Ratio to the fastest |")
    print("|---" * (len(libraries) + 2) + "|")
    for table in options.tables or found or GENERATED:
        results = [in_own_process(run, library, table, options) for library in libraries]
        ratio = min([seconds for seconds, _ in results[1:]], default=np.nan) / results[0][0]
        cells = " | ".join(f"{seconds:.3g} s / {loss:.4g}" for seconds, loss in results)
        print(f"| {table} | {cells} | {ratio:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
