"""Compare held-out loss and processor time with CatBoost's defaults, with nothing tuned by hand.

    python asv_benchmarks/race_accuracy.py TABLES --cache results.jsonl --splits 0 1 \
        --models catboost quick standard --summary asv_benchmarks/accuracy.csv

TABLES are Parquet files, or folders of them, whose label is the column `target`: classes if it
holds integers, and otherwise numbers. Each split shuffles the rows, trains on the first 70% and
tests on the rest, by log loss or RMSE. Times are processor seconds on one thread, or wall
seconds on more. The models named "no_..." are "standard" without one of its ingredients.
"""

import argparse
import json
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold, train_test_split
from threadpoolctl import threadpool_limits

import fastboost
from fastboost._auto.candidates import EFFORTS

# A contestant fits, and returns a function that predicts values or probabilities.


def predictor(model, classifies, prepare=lambda X: X):
    return lambda X: (model.predict_proba if classifies else model.predict)(prepare(X))


def auto(effort, X, y, classifies, threads):
    kind = fastboost.AutoBoostClassifier if classifies else fastboost.AutoBoostRegressor
    model = kind(effort=effort, random_state=0, n_jobs=threads, progress=False)
    predict = predictor(model.fit(X, y), classifies)
    predict.coverage = partial(coverage, model)
    return predict


def coverage(model, X, y):
    """That of 90% intervals or sets."""
    if hasattr(model, "predict_set"):
        return model.predict_set(X)[np.arange(len(y)), y].mean()
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def hist(X, y, classifies, threads):
    task = "Classifier" if classifies else "Regressor"
    model = getattr(fastboost, f"HistGradientBoosting{task}")(random_state=0, n_jobs=threads)
    return predictor(model.fit(X, y), classifies)


def categorical(X):
    return list(X.select_dtypes("category"))


def levels_as_text(X):
    """CatBoost refuses a missing level."""
    return X.assign(
        **{c: X[c].astype(object).fillna("missing").astype(str) for c in categorical(X)}
    )


def catboost(X, y, classifies, threads, validation=None):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if classifies else CatBoostRegressor
    model = kind(
        thread_count=threads, verbose=0, allow_writing_files=False, cat_features=categorical(X)
    )
    held = validation and (levels_as_text(validation[0]), validation[1])
    return predictor(model.fit(levels_as_text(X), y, eval_set=held), classifies, levels_as_text)


def catboost_bag(X, y, classifies, threads):
    """Five fold models, each cut to its best round on its own fold."""
    members = [
        catboost(X.iloc[fit], y[fit], classifies, threads, (X.iloc[held], y[held]))
        for fit, held in KFold(5).split(X)
    ]
    return lambda X: np.mean([member(X) for member in members], axis=0)


def chimeraboost(X, y, classifies, threads):
    from chimeraboost import ChimeraBoostClassifier, ChimeraBoostRegressor

    kind = ChimeraBoostClassifier if classifies else ChimeraBoostRegressor
    model = kind(thread_count=threads, random_state=0)
    return predictor(model.fit(X, y, cat_features=categorical(X) or None), classifies)


def lightgbm_tuned(X, y, classifies, threads):
    """30 Optuna trials, each stopped on a fifth of the rows. The best is refitted on all."""
    import lightgbm
    import optuna

    kind = lightgbm.LGBMClassifier if classifies else lightgbm.LGBMRegressor
    make = partial(kind, n_jobs=threads, verbose=-1, subsample_freq=1, random_state=0)
    X_fit, X_held, y_fit, y_held = train_test_split(X, y, test_size=0.2, random_state=0)

    def objective(trial):
        model = make(
            n_estimators=2000,
            learning_rate=trial.suggest_float("learning_rate", 0.02, 0.2, log=True),
            num_leaves=trial.suggest_int("num_leaves", 4, 200, log=True),
            min_child_samples=trial.suggest_int("min_child_samples", 2, 100, log=True),
            colsample_bytree=trial.suggest_float("colsample_bytree", 0.3, 1),
            subsample=trial.suggest_float("subsample", 0.5, 1),
            reg_lambda=trial.suggest_float("reg_lambda", 1e-3, 30, log=True),
        )
        stopping = lightgbm.early_stopping(50, verbose=False)
        model.fit(X_fit, y_fit, eval_X=X_held, eval_y=y_held, callbacks=[stopping])
        trial.set_user_attr("rounds", model.best_iteration_)
        return loss(y_held, predictor(model, classifies)(X_held))

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=30)
    model = make(n_estimators=study.best_trial.user_attrs["rounds"], **study.best_params)
    return predictor(model.fit(X, y), classifies)


def with_candidates(**changes):
    candidates = tuple(replace(each, **changes) for each in EFFORTS["standard"].candidates)
    return patch.dict(EFFORTS, standard=replace(EFFORTS["standard"], candidates=candidates))


ABLATIONS = {
    "no_derived": with_candidates(derives=False),
    "no_random": with_candidates(random_thresholds=False),
    "no_refit": patch("fastboost._auto.race.NEARLY_ALL", 0),
    "no_pacing": patch("fastboost._auto.candidates.PACE_CHANGES", (1, 1)),
}
OURS = {effort: partial(auto, effort) for effort in EFFORTS}
OURS |= {
    name: patched(lambda *args: auto("standard", *args)) for name, patched in ABLATIONS.items()
}
MODELS = {
    f.__name__: f for f in (catboost, catboost_bag, chimeraboost, lightgbm_tuned, hist)
} | OURS


def loss(y, predicted):
    if predicted.ndim == 1:
        return root_mean_squared_error(y, predicted)
    return log_loss(y, predicted, labels=range(predicted.shape[1]))


def load(path, split, whole=False):
    """X and y for training, the same for testing, and whether y holds classes."""
    X = pd.read_parquet(path)
    y = X.pop("target").to_numpy()
    if classifies := y.dtype.kind != "f":
        y = np.unique(y, return_inverse=True)[1]
    train, test = np.split(np.random.default_rng(split).permutation(len(y)), [int(0.7 * len(y))])
    if not whole:
        train, test = train[:20_000], test[:30_000]
    return X.iloc[train], y[train], X.iloc[test], y[test], classifies


def measure(name, path, split, whole, threads):
    X, y, X_test, y_test, classifies = load(path, split, whole)
    if name == "chimeraboost":  # so that compiling its kernels is not timed
        chimeraboost(X[:2000], y[:2000], classifies, threads)
    clock = time.process_time if threads == 1 else time.perf_counter
    with threadpool_limits(threads):
        start = clock()
        predict = MODELS[name](X, y, classifies, threads)
        seconds = clock() - start
        found = {"loss": float(loss(y_test, predict(X_test))), "seconds": round(seconds, 3)}
        if hasattr(predict, "coverage"):
            found["coverage"] = round(float(predict.coverage(X_test, y_test)), 4)
    return found


def against_catboost(results):
    """For each model and table, the geometric means over splits of its ratios to CatBoost."""
    logs = np.log(results.set_index(["model", "table", "split"])[["loss", "seconds"]])
    return np.exp((logs - logs.loc["catboost"]).dropna().groupby(["model", "table"]).mean())


def summarise(ratios):
    losses, means = ratios["loss"].groupby("model"), np.exp(np.log(ratios).groupby("model").mean())
    won = losses.agg(lambda ratio: (ratio < 1).sum())
    return means.assign(tables=losses.size(), won=won, worst=losses.max()).round(4)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["catboost", *EFFORTS])
    parser.add_argument("--splits", nargs="+", type=int, default=[0])
    parser.add_argument("--whole", action="store_true", help="take more than 20,000 training rows")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only-cached", action="store_true", help="fit nothing")
    parser.add_argument("--cache", type=Path, required=True, help="a JSONL file of results")
    parser.add_argument("--again", action="store_true", help="refit ours even if they are cached")
    parser.add_argument("--summary", type=Path, help="where to write each table's ratios, as CSV")
    args = parser.parse_args()

    args.cache.touch()
    keys = ["model", "table", "split"]
    cached = map(json.loads, args.cache.read_text().splitlines())
    known, results = {tuple(row[key] for key in keys): row for row in cached}, []
    paths = [p for t in args.tables for p in (sorted(t.glob("*.parquet")) if t.is_dir() else [t])]
    for split in args.splits:
        for path in paths:
            for name in args.models:
                notes = " (whole)" * args.whole + f" ({args.threads} threads)" * (args.threads > 1)
                key = name, path.stem + notes, split
                if key not in known and args.only_cached:
                    continue
                if key not in known or (args.again and name in OURS):
                    known[key] = dict(zip(keys, key, strict=True))
                    known[key] |= measure(name, path, split, args.whole, args.threads)
                    with args.cache.open("a") as file:
                        print(json.dumps(known[key]), file=file)
                results.append(known[key])
    if "catboost" in args.models:
        ratios = against_catboost(pd.DataFrame(results))
        print(ratios.unstack("model").round(3).to_string(), summarise(ratios), sep="\n\n")
        if "coverage" in (found := pd.DataFrame(results)):
            print(found.pivot_table("coverage", "table", "model", margins=True).round(3))
        if args.summary:
            ratios.round(4).to_csv(args.summary)


if __name__ == "__main__":
    main()
