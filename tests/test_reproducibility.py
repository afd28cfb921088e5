"""Threads, shards and the CPU level cannot change a model's bits."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier

import fastboost as fb
from fastboost import _kernels as kernels
from fastboost._data.rows import Inputs
from fastboost._estimators.inputs import FitInputs
from fastboost._parallel.shards import Shards


class Pinball:
    def loss(self, y, raw):
        return (raw - y) * self.gradient(y, raw)

    def gradient(self, y, raw):
        return (raw > y) - 0.7


def hist(task, **options):
    kind = fb.HistGradientBoostingClassifier if task in (2, 4) else fb.HistGradientBoostingRegressor
    return kind(max_iter=3, early_stopping=False, **options), task


def staged(kind, task, **options):
    return kind(n_estimators=3, **options), task


MODELS = {
    "hist binary": hist(2, subsample=0.7),
    "hist multiclass": hist(4, max_features=0.5, max_features_per_tree=0.8, max_bins=1000),
    "hist squared": hist("real", max_leaf_nodes=150, monotonic_cst=[1, 0, 0, 0, 0, 0]),
    "hist sampled": hist("real", subsample=0.2, sampling="gradient", max_leaf_nodes=300),
    "hist class weights": hist(2, class_weight={0: 1, 1: 3}),
    "hist sampled multiclass": hist(4, subsample=0.3, sampling="gradient"),
    "hist huber": hist("real", loss="huber", subsample=0.7),
    "hist quantiles": hist("real", loss="quantile", quantile=[0.1, 0.9], grow_policy="depthwise"),
    "hist tweedie": hist("positive", loss="tweedie", l1_regularization=1, l2_regularization=1),
    "hist gaps": hist("gaps", loss="huber", subsample=0.8),
    "hist vector classes": hist(4, vector_leaves=True, max_features_per_tree=0.8),
    "hist vector gaps": hist("gaps", vector_leaves=True, monotonic_cst=[1, 0, 0, 0, 0, 0]),
    "discrete": staged(fb.AdaBoostClassifier, 2, weight_trimming=0.1),
    "stumps": (fb.AdaBoostClassifier(n_estimators=12), 2),
    "samme": staged(fb.AdaBoostClassifier, 4, max_depth=5, criterion="entropy"),
    "real": staged(fb.AdaBoostClassifier, 2, algorithm="real", criterion="gain_ratio"),
    "gentle": staged(fb.AdaBoostClassifier, 4, algorithm="gentle", max_depth=2),
    "samme.r": staged(fb.AdaBoostClassifier, 4, algorithm="SAMME.R", max_depth=3),
    "logitboost": staged(fb.LogitBoostClassifier, 4, weight_trimming=0.05),
    "r2": staged(fb.AdaBoostRegressor, "real", loss="exponential", target_error=0),
    "gradient absolute": staged(fb.GradientBoostingRegressor, "real", loss="absolute_error"),
    "gradient written": staged(fb.GradientBoostingRegressor, "real", loss=Pinball(), max_depth=1),
    "gradient exponential": staged(
        fb.GradientBoostingClassifier, 2, loss="exponential", subsample=0.5, ccp_alpha=1e-3
    ),
    "gradient multiclass": staged(
        fb.GradientBoostingClassifier, 4, learning_rate=1, max_features=2, min_samples_leaf=0.01
    ),
}
MANY_ROWS = 110_000  # more than the sample that edges come from


@cache
def table(task, n):
    """Made without NumPy's exp or log, whose last bits depend on the CPU."""
    rng = np.random.default_rng(0)
    X = rng.random((n, 6)) - 0.5
    X[:, 3:5] = (3 * X[:, 3:5]).round()
    y = X[:, 0] + 4 * X[:, 1] * X[:, 2] + X[:, 3] * X[:, 4] / 2 + rng.random(n)
    X[: n // 10, 2] = X[-n // 10 :, 3] = np.nan  # each in one shard
    X[-3:, 4] = 7
    if task == "gaps":  # of which the first shard has none
        y = np.column_stack([y, y * y, X[:, 5] - y])
        y[n // 2 :][rng.random((n - n // 2, 3)) < 0.4] = np.nan
    elif task != "real":
        y = y * y if task == "positive" else np.digitize(y, [0.5] if task == 2 else [0, 0.5, 1.7])
    w = rng.random(n) * np.where(np.arange(n) < n // 3, 1, 5) * (rng.random(n) > 0.02)
    return X, y, w


def prepared(name, n_jobs):
    model, task = MODELS[name]
    return clone(model).set_params(n_jobs=n_jobs, random_state=0), task


def digest(model, X):
    forest = model._model.trees.forest
    parts = [forest.splits[name] for name in forest.splits.dtype.names]
    parts += [forest.values, forest.counts, model._model.trees.baseline, model.train_score_]
    parts += [getattr(model, name, 0) for name in ("estimator_errors_", "oob_improvement_")]
    parts.append(model.predict_proba(X) if is_classifier(model) else model.predict(X))
    assert len(forest.splits) >= 3
    return hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in parts)).hexdigest()


@cache
def fitted_digest(name, n, weighted=True, n_jobs=1):
    model, task = prepared(name, n_jobs)
    X, y, w = table(task, n)
    return digest(model.fit(X, y, w if weighted else None), X[::5])


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("n_jobs, weighted", [(2, False), (7, True)])
def test_threads(name, n_jobs, weighted):
    expected = fitted_digest(name, MANY_ROWS, weighted)
    assert fitted_digest(name, MANY_ROWS, weighted, n_jobs=n_jobs) == expected


def all_digests():
    return {
        f"{name} {weighted}": fitted_digest(name, 20_000 if weighted else 50_000, weighted)
        for name in MODELS
        for weighted in (False, True)
    }


@pytest.mark.parametrize("level", [level for level in kernels.LEVELS if level != kernels.LEVEL])
def test_cpu_levels(level):
    run = subprocess.run(
        [sys.executable, __file__],
        env={**os.environ, "FASTBOOST_CPU": level}, capture_output=True, text=True,
    )  # fmt: skip
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout.splitlines()[-1]) == [level, all_digests()]


class ThreadShards(Shards):
    def __init__(self, rank, parts, barrier):
        self.rank, self.size, self.parts, self.barrier = rank, len(parts), parts, barrier

    def sum(self, values):
        self.parts[self.rank] = values
        self.barrier.wait()
        assert len({(part.shape, part.dtype) for part in self.parts}) == 1
        total = sum(self.parts)
        self.barrier.wait()
        return total


def fit_in_shards(model, X, y, w, cuts):
    pieces = np.split(np.arange(len(y)), cuts)
    parts, barrier = [None] * len(pieces), threading.Barrier(len(pieces), timeout=60)

    def fit(rank):
        rows, shards = pieces[rank], ThreadShards(rank, parts, barrier)
        try:
            own = FitInputs(Inputs(X[rows], y[rows], w if w is None else w[rows]), None, {})
            return clone(model)._adopt(*model._train(*model._starting_point(), [], own, shards))
        except threading.BrokenBarrierError:
            return None  # another shard has the cause
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(len(pieces)) as pool:
        return list(pool.map(fit, range(len(pieces))))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "n, weighted, cuts, n_jobs",
    [
        (MANY_ROWS, True, [20_001, 20_001], 2),
        (60_000, False, [9, 9], 1),
        (3000, False, [0, 2998], 1),
        (3000, True, [700], 1),
    ],
)
def test_shards(name, n, weighted, cuts, n_jobs):
    model, task = prepared(name, n_jobs)
    X, y, w = table(task, n)
    models = fit_in_shards(model, X, y, w if weighted else None, cuts)
    assert {digest(each, X[::5]) for each in models} == {fitted_digest(name, n, weighted)}


def test_shards_that_store_columns_differently():
    """Only the first finds its columns nearly all zeros."""
    rng = np.random.default_rng(0)
    X = rng.random((3000, 40))
    X[:2000] *= rng.random((2000, 40)) < 0.05
    y, (model, _) = X @ rng.random(40), prepared("hist huber", 2)
    whole = digest(clone(model).fit(X, y), X)
    assert {digest(each, X) for each in fit_in_shards(model, X, y, None, [2000])} == {whole}


def test_shards_whose_first_tiles_differ_agree_on_the_root():
    """A tree that leaves out columns must still build, on every shard, the one with the totals."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 60))
    X[:4000, :30] *= rng.random((4000, 30)) < 0.02
    model = fb.HistGradientBoostingRegressor(max_iter=10, max_features_per_tree=0.3, random_state=0)
    y = X.sum(axis=1)
    whole = digest(clone(model).fit(X, y), X)
    assert {digest(each, X) for each in fit_in_shards(model, X, y, None, [4000])} == {whole}


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_equal_columns_tie_the_same_way_in_any_tiles(container):
    rng = np.random.default_rng(0)
    X = np.tile((rng.random((2000, 70)) < 0.2) * rng.random((2000, 70)), 3)
    for n_jobs in 1, 2, 3:
        model = prepared("hist huber", n_jobs)[0].fit(container(X), X[:, :70].sum(axis=1))
        assert model._model.trees.forest.splits["feature"].max() < 70


@pytest.mark.parametrize("n_jobs", [1, 4])
def test_a_sparse_column_wins_its_tie_with_a_later_dense_one(n_jobs):
    rng = np.random.default_rng(0)
    flag = rng.random(5000) < 0.1
    X = sparse.csr_array(np.c_[flag, ~flag, rng.random(5000) < 0.1] * 1.0)
    model = fb.HistGradientBoostingRegressor(max_iter=1, max_leaf_nodes=2, n_jobs=n_jobs)
    assert model.fit(X, flag + rng.random(5000) / 9).feature_importances_.tolist() == [1, 0, 0]


if __name__ == "__main__":
    print(json.dumps([kernels.LEVEL, all_digests()]))
