"""Race everyday calls through fastboost.compat against the libraries that it stands in for.

    python asv_benchmarks/race_everyday.py [--threads 2] [CALL ...]

Both sides run the same code, each in its own process.
"""

import argparse
import time
from importlib import import_module

import numpy as np
import pandas as pd
from benchmarks.tables import dense
from race import in_own_process

ROWS = 100_000
CALLS = {}


def call(prepare):
    """Register a function of the library and the threads, which returns what is to be timed."""
    CALLS[prepare.__name__] = prepare
    return prepare


def is_lightgbm(library):
    return library.__name__.endswith("lightgbm")


def estimator(library, task, threads, **settings):
    if is_lightgbm(library):
        return getattr(library, f"LGBM{task}")(verbose=-1, n_jobs=threads, **settings)
    return getattr(library, f"XGB{task}")(n_jobs=threads, **settings)


def one_row(library, threads, n_columns):
    X, y = dense(2000, n_columns)
    frame = pd.DataFrame(X).add_prefix("x")
    model, row = estimator(library, "Classifier", threads).fit(frame, y), frame[:1]
    return lambda: model.predict_proba(row)


@call
def row_of_400_columns(library, threads):
    return one_row(library, threads, 400)


@call
def row_of_10_columns(library, threads):
    return one_row(library, threads, 10)


@call
def fifty_small_fits(library, threads):
    X, y = dense(400, 10)
    return lambda: [
        estimator(library, "Classifier", threads, n_estimators=20).fit(X, y) for _ in range(50)
    ]


@call
def recording_auc(library, threads):
    X, y = dense(ROWS * 5 // 4, 28)
    sets = [(X[:ROWS], y[:ROWS]), (X[ROWS:], y[ROWS:])]
    if is_lightgbm(library):
        model = estimator(library, "Classifier", threads, metric="auc")
        return lambda: model.fit(*sets[0], eval_set=sets)
    model = estimator(library, "Classifier", threads, eval_metric="auc")
    return lambda: model.fit(*sets[0], eval_set=sets, verbose=False)


@call
def cross_entropy(library, threads):
    X, y = dense(ROWS, 28, classes=0)
    objective = "cross_entropy" if is_lightgbm(library) else "reg:logistic"
    model, shares = estimator(library, "Regressor", threads, objective=objective), logistic(y)
    return lambda: model.fit(X, shares)


def logistic(x):
    return 1 / (1 + np.exp(-x))


def log_loss_derivatives(y, raw):
    shares = logistic(raw)
    return shares - y, shares * (1 - shares)


@call
def python_objective(library, threads):
    X, y = dense(ROWS, 28)
    model = estimator(library, "Regressor", threads, objective=log_loss_derivatives)
    return lambda: model.fit(X, y)


def native(library, threads):
    """The parameters of a binary fit, and the type of its table."""
    if is_lightgbm(library):
        return {"objective": "binary", "verbose": -1, "num_threads": threads}, library.Dataset
    return {"objective": "binary:logistic", "nthread": threads}, library.DMatrix


@call
def train(library, threads):
    (X, y), (params, table) = dense(2 * ROWS, 28), native(library, threads)
    return lambda: library.train(params, table(X, y), 100)


@call
def cv(library, threads):
    (X, y), (params, table) = dense(ROWS, 28), native(library, threads)
    return lambda: library.cv(params, table(X, y), 50, nfold=5)


def fitted(library, threads):
    """A Booster of 100 trees, and one of its rows as `predict` takes it."""
    (X, y), (params, table) = dense(5000, 28), native(library, threads)
    row = (lambda: X[:1]) if is_lightgbm(library) else (lambda: table(X[:1]))
    return library.train(params, table(X, y), 100), row


@call
def write_model(library, threads):
    booster, _ = fitted(library, threads)
    return booster.model_to_string if is_lightgbm(library) else booster.save_raw


@call
def read_model(library, threads):
    source = {
        "model_str" if is_lightgbm(library) else "model_file": write_model(library, threads)()
    }
    return lambda: library.Booster(**source)


@call
def dump_model(library, threads):
    booster, _ = fitted(library, threads)
    return booster.dump_model if is_lightgbm(library) else booster.get_dump


@call
def leaves_of_a_row(library, threads):
    booster, row = fitted(library, threads)
    return lambda: booster.predict(row(), pred_leaf=True)


@call
def shap_of_a_row(library, threads):
    booster, row = fitted(library, threads)
    asked = {"pred_contrib" if is_lightgbm(library) else "pred_contribs": True}
    return lambda: booster.predict(row(), **asked)


def run(module, name, options):
    """The best time of as many calls as start within --seconds."""
    action, times = CALLS[name](import_module(module), options.threads), []
    clock = time.process_time if options.threads == 1 else time.perf_counter
    while sum(times) <= options.seconds:
        start = clock()
        action()
        times.append(clock() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("calls", nargs="*", help=f"of {list(CALLS)}")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1)
    options = parser.parse_args()
    print("| Call | Library | Original, ms | fastboost, ms | Ratio |\n|---|---|--:|--:|--:|")
    for name in options.calls or CALLS:
        for library in "lightgbm", "xgboost":
            theirs, ours = (
                1e3 * in_own_process(run, module, name, options)
                for module in (library, f"fastboost.compat.{library}")
            )
            print(
                f"| {name} | {library} | {theirs:.4g} | {ours:.4g} | {theirs / ours:.1f}x |",
                flush=True,
            )


if __name__ == "__main__":
    main()
