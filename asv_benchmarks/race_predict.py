"""Race prediction and SHAP against other libraries, from raw input.

    python asv_benchmarks/race_predict.py [--peers ...] [CASE ...]
    python asv_benchmarks/race_predict.py --request FILE.parquet

oneDAL (scikit-learn-intelex) and pylignum predict with a model that LightGBM trained. They take
only numbers, so their categories are coded before the timing.
"""

import argparse
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from benchmarks.tables import categorical, dense, level_codes
from race import in_own_process, load, make_model
from sklearn.model_selection import train_test_split

TRAIN_ROWS = 30_000
BACKGROUND_ROWS = 100
# Trees, leaves and classes.
CASES = {
    "31_leaves": (100, 31, 2),
    "255_leaves": (100, 255, 2),
    "1000_trees": (1000, 31, 2),
    "stumps": (100, 2, 2),
    "26_classes": (20, 31, 26),
    "categorical": (100, 31, 2),
}


def explainer(library, model, kind, background):
    if library == "fastboost":
        if kind == "interactions":
            return model.shap_interaction_values
        return partial(model.shap_values, background=background if kind == "background" else None)
    if kind == "background":
        import shap

        return partial(shap.TreeExplainer(model, background).shap_values, check_additivity=False)
    import xgboost

    asked = {"pred_interactions" if kind == "interactions" else "pred_contribs": True}
    return lambda X: model.get_booster().predict(
        xgboost.DMatrix(X, enable_categorical=True), **asked
    )


def predictor(library, model, options, background):
    if options.shap:
        return explainer(library, model, options.shap, background)
    if library == "onedal":
        import daal4py

        return daal4py.mb.convert_model(model).predict_proba
    if library == "pylignum":
        import lignum

        with tempfile.TemporaryDirectory() as folder:
            model.booster_.save_model(f"{folder}/model.txt")
            return lignum.load(f"{folder}/model.txt").predict
    return model.predict_proba


def run(library, case, options):
    trees, leaves, classes = CASES[case]
    n_rows = max(TRAIN_ROWS, *options.rows)
    X, y = categorical(n_rows, classes) if case == "categorical" else dense(n_rows, 28, classes)
    trainer = "lightgbm" if library in ("onedal", "pylignum") else library
    model = make_model(trainer, True, trees=trees, leaves=leaves, threads=options.threads)
    model.fit(X[:TRAIN_ROWS], y[:TRAIN_ROWS])
    if trainer != library and case == "categorical":
        X = np.ascontiguousarray(level_codes(X), float)
    predict = predictor(library, model, options, X[-BACKGROUND_ROWS:])
    return np.array([best_time(partial(predict, X[:n])) for n in options.rows])


def best_time(call):
    first = timeit.timeit(call, number=1)
    calls = int(np.clip(0.03 / timeit.timeit(call, number=1), 1, None)) if first < 1 else 0
    return min(timeit.repeat(call, number=calls, repeat=3)) / calls if calls else first


def serve(library, options):
    """The mean time for a new row: as a dict for us, and already coded as numbers for LightGBM."""
    X, y = load(options.request.stem, options.request.parent)
    X, new, y, _ = train_test_split(X, y, train_size=TRAIN_ROWS, test_size=200, random_state=0)
    model = make_model(library, True, threads=options.threads).fit(X, y)
    if library == "fastboost":
        predict, rows = model.predict_proba, new.to_dict("records")
    else:
        predict, rows = model.booster_.predict, list(level_codes(new).to_numpy(float)[:, None])
    return best_time(lambda: list(map(predict, rows))) / len(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"of {list(CASES)}")
    peers = ["lightgbm", "xgboost", "hessboost", "onedal", "pylignum"]
    parser.add_argument("--peers", nargs="*", default=peers[:2], choices=peers)
    parser.add_argument("--rows", nargs="*", type=int, default=[1, 10, 100, 1000, 1_000_000])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--shap", nargs="?", const="values", choices=["values", "interactions", "background"],
        help="against xgboost, which needs the shap package for a background",
    )  # fmt: skip
    parser.add_argument("--request", type=Path, help="a table with classes in its `target` column")
    options = parser.parse_args()
    if options.request:
        for library in "fastboost", "lightgbm":
            print(f"{library}: {1e6 * in_own_process(serve, library, options):.1f} microseconds")
        return
    libraries = ["fastboost", *(["xgboost"] if options.shap else options.peers)]
    print(
        "Microseconds a call.\n\n| Model | Rows |",
        " | ".join(libraries),
        "| Ratio to the fastest |",
    )
    print("|---" * (len(libraries) + 3) + "|")
    for case in options.cases or CASES:
        times = np.array([in_own_process(run, library, case, options) for library in libraries])
        for n, row in zip(options.rows, times.T, strict=True):
            cells = " | ".join(f"{1e6 * seconds:,.1f}" for seconds in row)
            print(
                f"| {case} | {n:,} | {cells} | {min(row[1:], default=np.nan) / row[0]:.1f}x |",
                flush=True,
            )


if __name__ == "__main__":
    main()
