"""Views of a Dataset, and the tiles that it keeps between fits."""

import gc
import pickle
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from families import each_family, make, outputs
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_val_score

from fastboost import Dataset, HistGradientBoostingRegressor
from fastboost import _kernels as kernels
from fastboost._data import binned_table

N = 12_000
rng = np.random.default_rng(0)
# Continuous, bundled and mostly empty columns, so that there is every kind of tile.
NUMBERS = np.hstack([
    np.where(rng.random((N, 36)) < 0.05, np.nan, rng.normal(size=(N, 36))),
    rng.integers(3, size=(N, 6)),
    rng.normal(size=(N, 30)) * (rng.random((N, 30)) < 0.02),
])  # fmt: skip
SHOP, COLOUR = rng.integers(400, size=N), rng.integers(5, size=N)
NAMES = np.array([f"level {i}" for i in range(400)])
Y = np.nansum(NUMBERS[:, ::5], axis=1) + SHOP % 3 + COLOUR % 2 + rng.normal(size=N)
TABLES = {
    "dense": NUMBERS,
    "sparse": sparse.csr_array(NUMBERS),
    "frame": pd.DataFrame(NUMBERS).rename(columns=str).assign(
        shop=NAMES[SHOP], colour=NAMES[COLOUR]
    ),
}  # fmt: skip
FOLD = np.flatnonzero(rng.random(N) < 0.8)
INDEXES = {
    "list": FOLD,
    "negative": FOLD - N,
    "mask": rng.random(N) < 0.6,
    "slice": slice(100, -2500),
    "step": slice(None, None, 2),
    "long gap": np.r_[:3000, 8500:N],
}


def hist(**params):
    return HistGradientBoostingRegressor(
        **{"max_iter": 4, "random_state": 0, "early_stopping": False, "n_jobs": 1, **params}
    )


def on_copies(monkeypatch, function):
    """The function's result when every choice of rows is copied."""
    with monkeypatch.context() as patch:
        patch.setattr(binned_table, "MIN_VIEW_SHARE", 2)
        return function()


@pytest.fixture
def packed(monkeypatch):
    """The name of the kernel behind each tile or bundle that is made."""
    calls = []
    for name in "pack_tile", "pack_sparse_tile", "join_codes":

        def counted(*args, name=name, kernel=getattr(kernels, name)):  # noqa: B008
            calls.append(name)
            return kernel(*args)

        monkeypatch.setattr(kernels, name, counted)
    return calls


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("table", TABLES)
def test_a_view_gives_the_model_of_a_copy(table, index, monkeypatch):
    dataset, rows = Dataset(TABLES[table], Y), INDEXES[index]
    view, copied = dataset[rows], on_copies(monkeypatch, lambda: dataset[rows])
    assert view._table.rows is not None and copied._table.rows is None
    model = hist().fit(copied)
    expected = model.predict(dataset)
    assert_array_equal(model.predict(view), expected[rows])
    assert_array_equal(hist().fit(view).predict(dataset), expected)


@pytest.mark.parametrize(
    "params",
    [
        {"max_leaf_nodes": 300, "min_samples_leaf": 2},
        {"subsample": 0.5},
        {"subsample": 0.5, "sampling": "gradient"},
        {"max_features": 0.5, "max_features_per_tree": 0.3},
        {"loss": "absolute_error"},
        {"early_stopping": True, "scoring": "r2"},
        {"max_bins": 1000},
    ],
    ids=str,
)
@pytest.mark.parametrize("table", ["sparse", "frame"])
def test_every_way_of_growing_on_a_view(table, params, monkeypatch):
    weights = np.random.default_rng(1).integers(10, size=N)
    dataset = Dataset(TABLES[table], Y, weights, max_bins=params.get("max_bins"))

    def predictions(n_jobs):
        model = hist(n_jobs=n_jobs, warm_start=True, **params).fit(dataset[FOLD][200:])
        return model.set_params(max_iter=6).fit(dataset[FOLD]).predict(dataset)

    expected = on_copies(monkeypatch, lambda: predictions(1))
    for n_jobs in 1, 3:
        assert_array_equal(predictions(n_jobs), expected)


def test_a_bundle_of_categories_in_a_tile_whose_first_column_is_left_out():
    X = TABLES["frame"].iloc[:, :36].assign(a=NAMES[SHOP % 3], b=NAMES[COLOUR])
    model = hist(max_iter=20, max_features_per_tree=0.3)
    expected = model.fit(X, Y).predict(X)
    assert_array_equal(model.fit(Dataset(X, Y)).predict(X), expected)


@each_family
def test_every_family_on_a_view(family, messy, monkeypatch):
    X, y, weights = messy
    model, y = make(family, y)
    dataset, rows = Dataset(X, y, weights), np.arange(len(X)) % 10 > 0
    expected = on_copies(monkeypatch, lambda: outputs(model.fit(dataset[rows]), X))
    assert_array_equal(outputs(model.fit(dataset[rows]), X), expected)


@pytest.mark.parametrize("rows", [FOLD, FOLD[:0:-1], np.repeat(FOLD, 2), FOLD[:300]], ids=len)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_any_index_gives_the_model_of_those_raw_rows(container, rows):
    X = np.sign(NUMBERS[:, 30:50])  # so few values that any rows have the same edges
    X[:, -8:] = np.abs(X[:, -8:])
    expected = hist().fit(X[rows], Y[rows]).predict(X)
    assert_array_equal(hist().fit(Dataset(container(X), Y)[rows]).predict(X), expected)


@pytest.mark.parametrize(("n_rows", "is_view"), [(N // 2, True), (N // 2 - 1, False)])
def test_only_a_view_keeps_the_whole_alive(n_rows, is_view):
    dataset = Dataset(NUMBERS)
    whole, part = weakref.ref(dataset._table), dataset[:n_rows]
    assert np.shares_memory(part._table.codes, dataset._table.codes) == is_view
    del dataset
    assert (whole() is not None) == is_view


@pytest.mark.parametrize("table", ["dense", "sparse"])
def test_later_fits_pack_nothing(table, packed):
    dataset = Dataset(TABLES[table], Y)
    hist().fit(dataset[FOLD])
    assert set(packed) == {"pack_tile", "pack_sparse_tile", "join_codes"}
    packed.clear()
    cross_val_score(hist(early_stopping=True), dataset, Y, error_score="raise")
    hist(learning_rate=0.5).fit(dataset, sample_weight=np.arange(N) % 5)
    assert not packed


def test_only_the_tile_with_categories_is_packed_again(packed):
    dataset = Dataset(TABLES["frame"], Y)
    hist().fit(dataset)
    assert packed.count("pack_tile") == 2
    packed.clear()
    hist().fit(dataset[FOLD])
    assert packed == ["join_codes", "pack_tile"]  # the categories also make a bundle


def test_a_fold_allocates_less_than_its_bins():
    X = np.random.default_rng(0).normal(size=(40_000, 200)).astype(np.float32)
    dataset, model = Dataset(X, X[:, 0]), hist(max_leaf_nodes=2, early_stopping=True)
    model.fit(dataset)
    tracemalloc.start()
    model.fit(dataset[np.arange(len(X)) % 5 > 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * X.size


def test_a_search_keeps_one_set_of_tiles():
    dataset, held = Dataset(NUMBERS, Y), []
    tracemalloc.start()
    for max_leaves in 2, 100, 300, 1000, 2:  # each allows other bundles
        hist(max_iter=1, max_leaf_nodes=max_leaves, min_samples_leaf=1).fit(dataset)
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < 1.2 * held[0]


@pytest.mark.parametrize("table", TABLES)
def test_a_pickle_holds_no_tiles_and_only_its_own_rows(table):
    dataset = Dataset(TABLES[table], Y)
    size = len(pickle.dumps(dataset))
    expected = hist().fit(dataset[::2]).predict(dataset)
    assert len(pickle.dumps(dataset)) == size
    pickled = pickle.dumps(dataset[::2])
    assert len(pickled) < 0.6 * size
    assert_array_equal(hist().fit(pickle.loads(pickled)).predict(dataset), expected)


@pytest.mark.parametrize("table", TABLES)
def test_threads_share_a_dataset(table):
    def predictions(dataset, k):
        model = hist(max_leaf_nodes=[8, 200][k % 2], min_samples_leaf=1)
        return model.fit(dataset[np.arange(N) % 6 != k]).predict(dataset)

    expected = [predictions(Dataset(TABLES[table], Y), k) for k in range(6)]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(predictions, [Dataset(TABLES[table], Y)] * 6, range(6)))
    assert_array_equal(found, expected)
