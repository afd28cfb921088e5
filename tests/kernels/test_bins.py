"""Edges, bins and bundles."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fastboost import _kernels as kernels
from fastboost._data.binning import Bins, fit_bins
from fastboost._data.bundling import make_lanes
from fastboost._data.edges import SAMPLE_ROWS, EdgeFinder
from fastboost._data.sample import Sample
from fastboost._data.schema import Schema
from fastboost._data.table import Table
from fastboost._model.describe import threshold_value
from fastboost._runtime import Team

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
rngs = st.integers(0, 2**32).map(np.random.default_rng)
bin_limits = st.sampled_from([2, 3, 4, 5, 16, 17, 255, 256, 1000])


def dense_codes(bins):
    codes = np.tile(bins.columns["default_bin"], (bins.n_rows, 1))
    for j, length in enumerate(bins.columns["length"]):
        if j in bins.dense:
            codes[:, j] = bins.dense[j]
        else:
            stored = slice(bins.sparse_starts[j], bins.sparse_starts[j] + length)
            codes[bins.sparse_rows[stored], j] = bins.sparse_codes[stored]
    return codes


def binned(X, max_bins, new=None):
    """Each column's thresholds, and the bins of X or of new rows."""
    table, team = Table(X), Team(2)
    schema = Schema.fit(table, None, None, Sample(np.zeros(table.n_rows), 0, None, 1, team))
    features = schema.features(table)
    finder = EdgeFinder(features.dense["kind"], max_bins, team)
    edges, bins, _ = fit_bins(
        features, schema.native_levels, finder, lambda rows: schema.features(table, rows=rows)
    )
    thresholds = [
        [threshold_value(key, schema, j) for key in keys[1:].tolist()]
        for j, keys in enumerate(np.split(edges.keys, edges.offsets[1:-1]))
    ]
    if new is not None:
        bins = Bins.of(schema.features(Table(new)), edges, 2)
    return thresholds, dense_codes(bins)


def expected_bins(column, thresholds):
    return [0 if x != x else 1 + sum(x > t for t in thresholds) for x in column.tolist()]


def check_column(column, max_bins):
    (thresholds,), codes = binned(column[:, None], max_bins)
    assert thresholds == sorted(set(thresholds))
    assert codes[:, 0].tolist() == expected_bins(column, thresholds)
    present = column == column
    n_values, n_used = len(np.unique(column[present])), len(np.unique(codes[present]))
    if n_values:
        assert n_used == len(thresholds) + 1  # no bin is empty
    assert n_used == n_values if n_values <= max_bins else 2 <= n_used <= max_bins


@settings(quick, max_examples=150)
@given(st.lists(st.floats(), min_size=1, max_size=40), bin_limits)
def test_any_floats(values, max_bins):
    check_column(np.array(values), max_bins)


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", ">f8"]
)
@settings(quick, max_examples=8)
@given(rngs, bin_limits)
def test_any_bits_of_any_type(dtype, rng, max_bins):
    column = np.frombuffer(rng.bytes(300 * np.dtype(dtype).itemsize), dtype)
    if dtype == "?":
        column = column.view(np.uint8) > 99
    with np.errstate(invalid="ignore"):  # signalling NaNs
        check_column(column, max_bins)


def test_few_values_are_parted_halfway():
    thresholds, codes = binned(np.array([[4.0], [-0.0], [np.nan], [1], [0], [4]]), 255)
    assert thresholds == [[0.5, 2.5]]
    assert codes[:, 0].tolist() == [3, 1, 0, 2, 1, 3]


@pytest.mark.parametrize("max_bins", [10, 255, 1000])
def test_bins_are_even_but_for_common_values_and_infinities(max_bins):
    x = np.random.default_rng(0).lognormal(size=40_000)
    X = np.c_[x, np.r_[np.full(19_998, 1.0), np.inf, -np.inf, x[:20_000]]]
    _, codes = binned(X, max_bins)
    assert np.ptp(np.bincount(codes[:, 0])[1:]) <= 1 and codes[:, 0].max() == max_bins
    counts = np.bincount(codes[:, 1])
    assert counts[codes[19_997:20_000, 1]].tolist() == [19_998, 1, 1]
    assert np.sort(counts)[-2] < 2 * 20_000 / (max_bins - 3)


def test_a_value_that_the_sample_misses_gets_its_bin():
    X = np.zeros((4 * SAMPLE_ROWS, 3), np.float32)
    X[::2, 1], X[:, 2] = 1, np.arange(len(X))
    X[1:6] = np.c_[1:6, 2:7, np.full(5, np.inf)]
    thresholds, codes = binned(X, 255)
    assert [len(t) for t in thresholds[:2]] == [5, 6]
    assert (codes[:, 2] == codes[1, 2]).sum() == 5
    for j in range(3):
        assert_array_equal(codes[:, j], 1 + np.searchsorted(thresholds[j], X[:, j].astype(float)))


@quick
@given(rngs, st.sampled_from([1, 15, 300, 2000]), bin_limits, st.sampled_from([0.02, 0.5, 1]))
def test_every_layout_gives_the_same_bins(rng, n, max_bins, density):
    X, new = rng.normal(size=(2, n, 3)).round(3) * (rng.random((2, n, 3)) < density)
    X[rng.random(X.shape) < 0.03] = new[0, 0] = np.nan
    thresholds, codes = binned(X, max_bins, new)
    for j in range(3):
        expected = 1 + np.searchsorted(thresholds[j], new[:, j])
        assert_array_equal(codes[:, j], np.where(np.isnan(new[:, j]), 0, expected))
    for layout in np.asfortranarray, sparse.csr_array, lambda a: np.repeat(a, 2, 0)[::2]:
        other_thresholds, other_codes = binned(layout(X), max_bins, layout(new))
        assert other_thresholds == thresholds
        assert_array_equal(other_codes, codes)


@quick
@given(rngs, st.sampled_from([5, 1000, 40_000]), st.sampled_from([0, 16, 256]))
def test_a_bundles_codes_stand_for_its_columns_bins(rng, n, max_codes):
    n_bins = rng.choice([2, 3, 5, 40, 256], 12)
    columns = {j: rng.integers(n_bins[j], size=n).astype(np.uint8) for j in range(12)}
    lanes = make_lanes(columns, n_bins, max_codes, 2)
    assert sorted(j for lane in lanes for j in lane.features) == list(range(12))
    for lane in lanes:
        assert len(lane.features) == 1 or len(lane.bins) <= max_codes
        assert_array_equal(lane.bins[lane.codes].T, [columns[j] for j in lane.features])


def test_one_hot_columns_share_a_lane():
    levels = np.random.default_rng(0).integers(40, size=5000)
    columns = {j: (1 + (levels == j)).astype(np.uint8) for j in range(40)}
    assert len(make_lanes(columns, np.full(40, 3), 256, 1)) == 1


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_tile_is_its_columns_side_by_side(dtype):
    columns = np.random.default_rng(0).integers(256, size=(5, 1001)).astype(dtype)
    assert_array_equal(kernels.pack_tile(list(columns), 8, 2).reshape(-1, 8)[:, :5], columns.T)
