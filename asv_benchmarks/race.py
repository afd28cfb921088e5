"""Race fastboost against other libraries, and print fit time and held-out loss.

    python asv_benchmarks/race.py dense_1m_28 regression_50k_8:depth=6,trees=500
    python asv_benchmarks/race.py --folder DIR @asv_benchmarks/grid-large.txt

Each library runs in its own process, because they ship different OpenMP runtimes. All get the
same shuffled 80/20 split, tree shape and 255 bins, with early stopping off and binning timed.
A folder holds Parquet files with a `target` column, or NAME.npz beside NAME_target.npy.
"""

import argparse
import csv
import gzip
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from benchmarks.tables import KINDS, generate
from scipy import sparse
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

NOT_FEATURES = ["target", "qid", "exposure"]
FASHION = Path("/usr/share/datasets/fashion-mnist")  # from Debian's dataset-fashion-mnist
OURS = ["fastboost", "fastboost-exact", "fastboost-sampled"]
PEERS = ["lightgbm", "lightgbm-quantised", "xgboost", "hessboost", "hessboost-quantised"]
# A depth replaces the limit on leaves. Only the variants "sampled" and "goss" use the share.
SETTINGS = {"trees": 100, "leaves": 31, "depth": 0, "threads": 2, "share": 0.1, "regress": 0}
# To pass a sparse table by columns, and to let fastboost alone hold out its validation rows.
SETTINGS |= {"csc": 0, "validate": 0}


def read_fashion(kind, header_bytes):
    files = [FASHION / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k")]
    contents = [gzip.decompress(file.read_bytes())[header_bytes:] for file in files]
    return np.frombuffer(b"".join(contents), np.uint8)


def load(name, folder):
    if name == "fashion_mnist":
        X = read_fashion("images-idx3", 16).reshape(-1, 784)
        return X.astype(np.float32), read_fashion("labels-idx1", 8)
    if name.split("_")[0] in KINDS:
        return generate(name)
    if (folder / f"{name}.npz").exists():
        X = sparse.load_npz(folder / f"{name}.npz").astype(np.float32)
        return X, np.load(folder / f"{name}_target.npy")
    import pandas as pd

    frame = pd.read_parquet(folder / f"{name}.parquet")
    return frame.drop(columns=NOT_FEATURES, errors="ignore"), frame["target"].to_numpy()


def make_model(library, classifies, **settings):
    name, *variants = library.split("-")
    trees, leaves, depth, threads, share, *_, validate = (SETTINGS | settings).values()
    task, quantised = "Classifier" if classifies else "Regressor", "quantised" in variants
    shared = {"learning_rate": 0.1, "n_jobs": threads, "random_state": 0}
    if name == "fastboost":
        import fastboost

        shared |= {"sampling": "gradient", "subsample": share} if "sampled" in variants else {}
        shared |= {"split_search": "exact"} if "exact" in variants else {}
        shared |= {"max_leaf_nodes": None if depth else leaves, "max_depth": depth or None}
        estimator = getattr(fastboost, f"HistGradientBoosting{task}")
        return estimator(max_iter=trees, early_stopping=bool(validate), **shared)
    shared |= {"n_estimators": trees, "max_depth": depth}
    if name == "lightgbm":
        import lightgbm

        if "goss" in variants:
            shared |= {"data_sample_strategy": "goss", "top_rate": share / 2}
            shared |= {"other_rate": share / 2}
        shared |= {"num_leaves": 2**depth if depth else leaves, "use_quantized_grad": quantised}
        return getattr(lightgbm, f"LGBM{task}")(verbose=-1, **shared)
    shared |= {"max_bin": 255} | (
        {} if depth else {"max_leaves": leaves, "grow_policy": "lossguide"}
    )
    if "sampled" in variants:
        shared |= {"sampling_method": "gradient_based", "subsample": share}
    if name == "xgboost":
        import xgboost

        return getattr(xgboost, f"XGB{task}")(enable_categorical=True, **shared)
    import hessboost.sklearn

    estimator = getattr(hessboost.sklearn, f"Hessboost{task}")
    return estimator(params={"use_quantized_grad": quantised}, **shared)


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def read_case(case):
    """A table's name, and the settings that follow it."""
    table, _, changes = case.partition(":")
    pairs = (change.split("=") for change in changes.split(",") if change)
    return table, SETTINGS | {name: type(SETTINGS[name])(value) for name, value in pairs}


def run(library, case, options):
    """A case's time and held-out loss, as means over the splits."""
    table, settings = read_case(case)
    X, y = load(table, options.folder)
    distinct, codes = np.unique(y, return_inverse=True)
    classifies = len(distinct) <= 30 and not settings["regress"]
    y = codes if classifies else y.astype(float)
    X = X.tocsc() if settings["csc"] else X
    model = make_model(library, classifies, **settings)
    splits = (train_test_split(X, y, test_size=0.2, random_state=s) for s in range(options.splits))
    return np.mean([measure(model, *split, options.seconds) for split in splits], axis=0)


def measure(model, X, X_test, y, y_test, seconds):
    """The best time of as many fits as start within so many seconds, and the held-out loss."""
    times = []
    while sum(times) <= seconds:
        times.append(timed(model.fit, X, y))
    if y.dtype.kind != "f":
        return min(times), log_loss(y_test, model.predict_proba(X_test), labels=np.unique(y))
    return min(times), root_mean_squared_error(y_test, model.predict(X_test))


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def table_parser(docstring):
    parser = argparse.ArgumentParser(
        description=docstring.splitlines()[0], fromfile_prefix_chars="@"
    )
    parser.add_argument("tables", nargs="+", help="files in --folder, or KIND_ROWS_COLUMNS")
    parser.add_argument("--folder", type=Path, default=Path())
    return parser


def main():
    parser = table_parser(__doc__)
    parser.add_argument("--ours", nargs="+", default=OURS[:2], choices=OURS)
    others = ["lightgbm-goss", "lightgbm-goss-quantised", "xgboost-sampled"]
    others += ["hessboost-sampled", "hessboost-sampled-quantised"]
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS + others)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--save", type=Path, help="a CSV file for the results, as chart.py reads")
    options = parser.parse_args()
    libraries, n_ours = [*options.ours, *options.peers], len(options.ours)
    ratios, lines = [], [["case", "library", "seconds", "loss"]]
    columns = ["Case", *libraries, *(["Ratio", "Loss"] if options.peers else [])]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for case in options.tables:
        results = np.array([in_own_process(run, library, case, options) for library in libraries])
        cells = [case, *(f"{seconds:.3g} s / {loss:.4g}" for seconds, loss in results)]
        if options.peers:  # against the fastest of them, and the most accurate
            faster, better = (results[n_ours:].min(axis=0) / results[:n_ours]).T
            ratios.append(faster)
            cells.append(", ".join(f"{ratio:.1f}x" for ratio in faster))
            cells.append(", ".join(f"{1 / ratio - 1:+.2%}" for ratio in better))
        print("|", " | ".join(cells), "|", flush=True)
        for library, (seconds, loss) in zip(libraries, results, strict=True):
            lines.append([case, library, f"{seconds:.4g}", f"{loss:.6g}"])
        if options.save:
            with options.save.open("w", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(lines)
    if ratios:
        means = ", ".join(f"{mean:.2f}x" for mean in np.exp(np.log(ratios).mean(axis=0)))
        print(f"\nGeometric mean of the ratios: {means}")


if __name__ == "__main__":
    main()
