"""Estimate how a fit scales to more cores than this machine has.

    python asv_benchmarks/critical_path.py dense_800k_28 dense_800k_28:leaves=255 --workers 2 16

The workers of each parallel region run in turn on one core, timed in thread CPU time. The estimate
is the serial time, plus each region's slowest worker, plus a cost for each region's barriers. It
leaves out memory bandwidth and traffic between caches. It needs Linux, Cython and a build by GCC.
"""

import argparse
import ctypes
import importlib
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from race import OURS, load, make_model


def replace_openmp(folder):
    """Call it before the kernels are imported, so that they bind to the stand-in."""
    source, library = f"{folder}/serial_openmp.c", f"{folder}/serial_openmp.so"
    cython = [sys.executable, "-m", "cython", "-3", Path(__file__).with_name("serial_openmp.pyx")]
    subprocess.run([*cython, "-o", source], check=True)
    flags = ["-O2", "-shared", "-fPIC", "-I", sysconfig.get_path("include")]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    sys.path.append(folder)
    return importlib.import_module("serial_openmp")


def measure(openmp, model, X, y):
    """A fit's regions, its serial seconds, and the seconds of its regions' slowest workers."""
    from fastboost._parallel import threads

    with (
        mock.patch.object(threads, "available_cores", return_value=model.n_jobs),
        mock.patch.object(threads.Team, "adapt"),
    ):
        before, start = openmp.totals(), time.thread_time()
        model.fit(X, y)
        seconds = time.thread_time() - start
    regions, inside, slowest = np.subtract(openmp.totals(), before)
    return regions, seconds - inside, slowest


def report(openmp, case, options):
    name, _, changes = case.partition(":")
    settings = {key: int(value) for key, value in (c.split("=") for c in changes.split(",") if c)}
    X, y = load(name, options.folder)
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X.iloc[order] if hasattr(X, "iloc") else X[order], y[order]
    print(case)
    for workers in 1, *options.workers:
        model = make_model(options.library, y.dtype.kind != "f", threads=workers, **settings)
        runs = [measure(openmp, model, X, y) for _ in range(options.repeats)]
        regions, serial, slowest = np.min(runs, axis=0)
        seconds = serial + slowest + regions * 1e-6 * options.barrier * np.log2(workers)
        if workers == 1:
            alone = seconds
        print(
            f"{workers:5} workers: {seconds:7.3f} s, {alone / seconds:5.2f}x, "
            f"{serial:.3f} s serial, {regions / model.n_iter_:.0f} regions a stage",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="+", help="as in race.py")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--library", default="fastboost-exact", choices=OURS)
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 16])
    parser.add_argument("--repeats", type=int, default=2, help="of which the quickest counts")
    parser.add_argument(
        "--barrier",
        type=float,
        default=1,
        help="microseconds a region, for each doubling of workers",
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        openmp = replace_openmp(folder)
        for case in options.cases:
            report(openmp, case, options)


if __name__ == "__main__":
    main()
