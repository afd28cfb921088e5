"""Measure memory and time on tables of many rows, 28 float32 columns wide.

    python asv_benchmarks/race_scale.py memory --rows 4000000
    python asv_benchmarks/race_scale.py parquet --rows 50000000 --trees 10
    python asv_benchmarks/race_scale.py dask --rows 10000000
    python asv_benchmarks/race_scale.py traffic

Memory is read from /proc, so the first two need Linux. The Dask cluster listens on loopback only.
It races no peer, since the workers of lightgbm.dask always listen on every interface.
"""

import argparse
import importlib
import re
import tempfile
from pathlib import Path

import numpy as np
from race import OURS, in_own_process, make_model, timed

COLUMNS, PART_ROWS = 28, 500_000


def part(number):
    rng = np.random.default_rng(number)
    X = rng.standard_normal((PART_ROWS, COLUMNS), np.float32)
    score = np.sin(2 * X[:, :10]).sum(axis=1) + X[:, 10] * X[:, 11] + X[:, 12:16].sum(axis=1)
    return X, (score + rng.standard_normal(PART_ROWS) > 0).astype(np.int8)


def whole(n_rows):
    X, y = np.empty((n_rows, COLUMNS), np.float32), np.empty(n_rows, np.int8)
    for start in range(0, n_rows, PART_ROWS):
        X[start : start + PART_ROWS], y[start : start + PART_ROWS] = part(start // PART_ROWS)
    return X, y


def classifier(library, options):
    return make_model(
        library, True, trees=options.trees, leaves=options.leaves, threads=options.threads
    )


def memory_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def fit_in_memory(library, options):
    model, (X, y) = classifier(library, options), whole(options.rows)
    if options.validate and library == "fastboost":
        model.set_params(early_stopping=True)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = memory_bytes("VmRSS")
    seconds = timed(model.fit, X, y)
    return (
        f"{seconds:.1f} s, adds {(memory_bytes('VmHWM') - before) / options.rows:.0f} bytes a row"
    )


def write_parquet(folder, n_rows):
    import pyarrow as pa
    import pyarrow.parquet as pq

    for number in range(n_rows // PART_ROWS):
        X, y = part(number)
        table = pa.table({"y": y, **{f"x{j}": column for j, column in enumerate(X.T)}})
        pq.write_table(table, f"{folder}/{number:05}.parquet", use_dictionary=False)


def fit_from_parquet(folder, options):
    import fastboost

    model = classifier("fastboost", options)
    seconds = timed(lambda: model.fit(fastboost.Dataset.from_parquet(folder, target="y")))
    raw = 4 * COLUMNS * options.rows
    return (
        f"{seconds:.0f} s, peak {memory_bytes('VmHWM') / 1e9:.2f} GB, raw table {raw / 1e9:.2f} GB"
    )


def load(module):
    importlib.import_module(module)


def fit_on_dask(library, options):
    import dask
    import dask.array as da
    from distributed import Client, wait

    parts = [dask.delayed(part, nout=2)(number) for number in range(options.rows // PART_ROWS)]
    X = da.concatenate([da.from_delayed(X, (PART_ROWS, COLUMNS), np.float32) for X, _ in parts])
    y = da.concatenate([da.from_delayed(y, (PART_ROWS,), np.int8) for _, y in parts])
    model = classifier(library, options).set_params(n_jobs=1)
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with Client(**cluster, dashboard_address=None) as client:
        X, y = dask.persist(X, y)
        wait([X, y])
        client.run(load, type(model).__module__)  # a local fit is not charged for imports either
        seconds = timed(model.fit, X, y)
    local = timed(classifier(library, options).fit, *whole(options.rows))
    return f"{seconds:.1f} s on Dask and {local:.1f} s locally, a ratio of {seconds / local:.2f}"


def count_traffic(options):
    from fastboost import _kernels as kernels
    from fastboost._data.rows import Inputs
    from fastboost._estimators.inputs import FitInputs
    from fastboost._parallel.shards import Shards

    class Counted(Shards):
        alone = False

        def sum(self, values):
            sizes.append(len(kernels.pack_integers(values.astype(np.int64, order="C"))))
            return values

    X, y = whole(PART_ROWS)
    for shape in {"max_leaf_nodes": options.leaves}, {"max_leaf_nodes": None, "max_depth": 5}:
        totals = []
        for trees in 1, 11:  # the difference leaves out what a fit sends once
            sizes = []
            model = classifier("fastboost", options).set_params(max_iter=trees, **shape)
            inputs = FitInputs(Inputs(X, y), None, {})
            model._train(*model._starting_point(), [], inputs, Counted())
            totals.append([len(sizes), sum(sizes)])
        exchanges, size = np.diff(totals, axis=0)[0] / 10
        print(f"{shape}: {exchanges:.0f} exchanges and {size / 1e6:.1f} MB a tree")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["memory", "parquet", "dask", "traffic"])
    parser.add_argument("--libraries", nargs="+", help="for memory: as in race.py")
    for name, default in {"rows": 4_000_000, "trees": 100, "leaves": 31, "threads": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--validate", action="store_true", help="for memory: hold out some rows")
    options = parser.parse_args()
    if options.libraries and options.what != "memory":
        parser.error("--libraries is only for memory")
    if options.what == "traffic":
        return count_traffic(options)
    if options.what == "parquet":
        with tempfile.TemporaryDirectory() as folder:
            write_parquet(folder, options.rows)
            print(in_own_process(fit_from_parquet, folder, options))
        return
    if options.what == "memory":
        measure, libraries = fit_in_memory, options.libraries or ["fastboost", "lightgbm"]
    else:
        measure, libraries = fit_on_dask, OURS[:2]
    for library in libraries:
        print(f"{library}: {in_own_process(measure, library, options)}", flush=True)


if __name__ == "__main__":
    main()
