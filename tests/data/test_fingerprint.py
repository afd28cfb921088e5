import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import fastboost as fb
from fastboost import _kernels as kernels
from fastboost._data.binning import Bins

RNG = np.random.default_rng(0)
X = RNG.integers(-3, 40, (3000, 4)) * (RNG.random((3000, 4)) < 0.4) * 1.0
GIVEN = {"X": X, "y": RNG.normal(size=3000), "sample_weight": 1 + RNG.random(3000)}
GIVEN["offset"] = RNG.normal(size=3000)


def fingerprints(n_jobs=1, **changes):
    model = fb.HistGradientBoostingRegressor(max_iter=1, n_jobs=n_jobs)
    return model.fit(**GIVEN | changes)._history.fingerprints


@pytest.mark.parametrize("container", [np.float32, pd.DataFrame, pl.DataFrame, sparse.csr_array])
def test_the_container_does_not_count(container):
    assert fingerprints(X=container(X), n_jobs=2) == fingerprints()
    assert fingerprints(X=fb.Dataset(container(X))) == fingerprints()


def test_a_view_is_known_by_its_own_rows():
    kept = np.arange(3000) % 5 > 0
    vectors = {name: values[kept] for name, values in GIVEN.items()}
    assert fingerprints(**vectors | {"X": fb.Dataset(X)[kept]}) == fingerprints(**vectors)


@pytest.mark.parametrize("name", GIVEN)
@pytest.mark.parametrize("change", ["one row", "swap", "scale"])
def test_any_change_counts(name, change):
    values = GIVEN[name].copy()
    if change == "one row":
        values[-1] += 1
    elif change == "swap":
        values[[5, 2000]] = values[[2000, 5]]
    else:
        values *= 2
    assert fingerprints(**{name: values}) != fingerprints()


def test_the_queries_count():
    def of(size):
        ranker = fb.HistGradientBoostingRanker(max_iter=1)
        return ranker.fit(X, X[:, 0] > 0, qid=np.arange(3000) // size)._history.fingerprints

    assert of(10) == of(10) != of(20)


@pytest.mark.parametrize("most_bins", [256, 1000])
@pytest.mark.parametrize("n_rows", [100, 2**15 + 7])
def test_the_hash_of_bins_is_a_weighted_sum(most_bins, n_rows):
    bins, rows = Bins.empty(n_rows, 2, most_bins), np.arange(0, n_rows, 3)
    codes = np.random.default_rng(0).integers(most_bins, size=(2, n_rows)).astype(bins.dtype)
    for feature, column in enumerate(codes):
        bins.set_dense(feature, column)
    factors = [kernels.derive_seed(0, 9 + i) % 2**32 | 1 for i in range(len(rows))]
    np.testing.assert_array_equal(
        kernels.hash_bins(bins, rows, 9, 2), codes[:, rows] @ factors % 2**32
    )


def test_the_hashes_of_shards_add_up():
    values = np.append(GIVEN["y"], 0.0)
    parts = kernels.hash_numbers(values[:70], 0, 1) + kernels.hash_numbers(values[70:], 70, 1)
    values[-1] = -0.0
    assert (parts - kernels.hash_numbers(values, 0, 2)) % 2**64 == 0
