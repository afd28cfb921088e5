"""Edges, bins and bundles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from searching import examples

from fastboost import _kernels as kernels
from fastboost._data.binning import Bins
from fastboost._data.cutting import fit_bins
from fastboost._data.edges import SAMPLE_ROWS, EdgeFinder, Edges, level_edges
from fastboost._data.features import Features
from fastboost._data.schema import Schema
from fastboost._data.table import Table
from fastboost._data.targets import Targets
from fastboost._model.describe import threshold_value
from fastboost._parallel.threads import Team
from fastboost._trees.bundling import make_lanes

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


def binned(X, max_bins, new=None, sample_size=None, held=None):
    """Each column's thresholds, and the bins of new rows, or of those of X that are not held."""
    table, team = Table(X), Team(2)
    schema = Schema.fit(table, None, None, Targets(np.zeros(table.n_rows), 0, None, 1, team))

    def read(rows):
        return schema.features(table, rows=rows)

    features = read(None if held is None else np.delete(np.arange(table.n_rows), held))
    finder = EdgeFinder(features.dense["kind"], max_bins, team)
    edges, bins, _ = fit_bins(features, schema.native_levels, finder, read, held, sample_size)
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


@examples(150)
@given(st.lists(st.floats(), min_size=1, max_size=40), bin_limits)
def test_any_floats(values, max_bins):
    check_column(np.array(values), max_bins)


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", ">f8"]
)
@examples(8)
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


@pytest.mark.parametrize("max_bins", [10, 15, 16, 255, 1000])
def test_bins_between_the_ladders_are_even(max_bins):
    _, codes = binned(np.arange(40_000.0)[:, None], max_bins)
    counts, rungs = np.bincount(codes[:, 0])[1:], max_bins // 8 if max_bins >= 16 else 0
    assert len(counts) == max_bins
    assert np.ptp(counts[rungs : max_bins - rungs]) <= 1
    assert (counts[0] < counts.max() / 2) == (max_bins >= 16)


@pytest.mark.parametrize("max_bins", [10, 255, 1000])
def test_common_values_and_infinities_get_their_own_bins(max_bins):
    x = np.r_[np.ones(19_998), np.inf, -np.inf, np.random.default_rng(0).lognormal(size=20_000)]
    _, codes = binned(x[:, None], max_bins)
    counts = np.bincount(codes[:, 0])
    assert counts[codes[19_997:20_000, 0]].tolist() == [19_998, 1, 1]
    assert np.sort(counts)[-2] < 2 * 20_000 / (max_bins - 3)


def ladder_widths(n_rows):
    """The rungs at 255 bins, narrowest first, while a growth of a quarter is enough."""
    widths = n_rows / 255 / 1.25 ** np.arange(32)
    return widths[1 : np.argmax(widths <= 3) + 1][::-1]


@examples(60)
@given(st.integers(1000, 100_000))
def test_the_ladders_follow_their_formula(n):
    _, codes = binned(np.arange(float(n))[:, None], 255)
    counts, expected = np.bincount(codes[:, 0])[1:], np.ceil(ladder_widths(n) - 0.5)
    expected[0] = max(expected[0], np.ceil(min(20, n / 255) - 0.5))
    assert_array_equal(counts[: len(expected)], expected)
    assert_array_equal(counts[::-1][: len(expected)], expected)


@examples(60)
@given(rngs, st.sampled_from([5, 20, 100, 1e6]))
def test_a_gap_is_cut_if_it_is_wide(rng, gap):
    """Whole numbers, so that a block of values spans 16 and a gap over 32 is wide."""
    at = rng.integers(3000, 7000, 4)
    x = np.arange(10_000.0) + gap * (np.arange(10_000)[:, None] >= 64 * (at // 64)).sum(axis=1)
    (thresholds,), _ = binned(x[:, None], 255)
    (even,), _ = binned(np.arange(10_000.0)[:, None], 255)
    cuts, wide = np.searchsorted(x, thresholds), np.flatnonzero(np.diff(x) > 32) + 1
    assert np.isin(wide, cuts).all()
    assert len(wide) or cuts.tolist() == np.ceil(even).tolist()


def awkward_column(rng, n):
    """Values with some of: long tails, ties, clusters, mostly zeros, and rare or common codes."""
    x = rng.standard_cauchy(n) if rng.random() < 0.5 else 300 * rng.random(n)
    x = x.round(rng.choice([0, 1, 9])) + 1e4 * rng.integers(rng.choice([1, 2, 30]), size=n)
    x *= rng.random(n) < rng.choice([0.1, 0.7, 1, 1])
    for code in 0, -1, 5000, -99_999, 1e308, -1e308, np.inf, -np.inf, np.nan:
        x[rng.integers(n, size=rng.choice([0, 0, 1, 30, n // 20]))] = code
    return x


@examples(120)
@given(rngs, st.sampled_from([2, 3, 16, 31, 32, 64, 255, 256]), st.sampled_from([600, 5000, None]))
def test_bins_found_from_any_sample_are_those_of_their_edges(rng, max_bins, sample_size):
    X = np.column_stack([awkward_column(rng, 12_000) for _ in range(3)])
    held = np.flatnonzero(rng.random(len(X)) < 0.2)
    thresholds, codes = binned(X, max_bins, sample_size=sample_size)
    for x, cuts, column_codes in zip(X.T, thresholds, codes.T, strict=True):
        assert cuts == sorted(set(cuts)) and len(cuts) < max_bins
        assert_array_equal(column_codes, np.where(np.isnan(x), 0, 1 + np.searchsorted(cuts, x)))
        assert np.bincount(column_codes, minlength=len(cuts) + 2)[1:].all()
        for infinity in (np.inf, -np.inf) if max_bins > 2 else ():
            assert (x[np.isin(column_codes, column_codes[x == infinity])] == infinity).all()
    for layout in np.asfortranarray, sparse.csr_array:
        others, other_codes = binned(layout(X), max_bins, sample_size=sample_size, held=held)
        assert others == thresholds
        assert_array_equal(other_codes, np.delete(codes, held, axis=0))


def test_sparse_columns_of_every_length_get_the_edges_of_dense_ones():
    """Short columns are sorted by insertion, and so many values are shared among threads."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 401)) * (rng.permuted(np.tri(400, 401, dtype=bool), axis=0))
    (thresholds, codes), (others, other_codes) = binned(X, 255), binned(sparse.csr_array(X), 255)
    assert others == thresholds
    assert_array_equal(other_codes, codes)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_a_sampled_column_may_reach_the_ends_of_its_type(dtype):
    limits = np.iinfo(dtype)
    column = np.random.default_rng(0).integers(limits.min, limits.max, 9000, dtype)
    column[:900], column[900:1800] = limits.min + 1, limits.max
    (thresholds,), codes = binned(column[:, None], 255, sample_size=2000)
    assert codes[:, 0].tolist() == expected_bins(column, thresholds)
    assert np.bincount(codes[:, 0])[[1, -1]].tolist() == [900, 900]


def test_a_value_that_the_sample_misses_gets_its_bin():
    X = np.zeros((4 * SAMPLE_ROWS, 3), np.float32)
    X[::2, 1], X[:, 2] = 1, np.arange(len(X))
    X[1:6] = np.c_[1:6, 2:7, np.full(5, np.inf)]
    thresholds, codes = binned(X, 255)
    assert [len(t) for t in thresholds[:2]] == [5, 6]
    assert (codes[:, 2] == codes[1, 2]).sum() == 5
    for j in range(3):
        assert_array_equal(codes[:, j], 1 + np.searchsorted(thresholds[j], X[:, j].astype(float)))


@examples(60)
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


@examples(60)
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


@examples(60)
@given(rngs, st.sampled_from([1, 300, 12_000]), st.sampled_from([7, 4096]), st.sampled_from([0, 1]))
def test_a_sparse_tile_lists_each_rows_cells_and_then_padding(rng, n, block_rows, excess):
    codes = rng.integers(2, 9, (n, 20)) * (rng.random((n, 20)) < rng.random(20) ** 2)
    codes[: n // 2, 3] = 0  # which misleads the guess of where a worker's rows start
    features = Features.empty(20, n)
    features.sparse_matrix = sparse.csc_array(np.maximum(codes[:, :15] - 1, 0))
    features.sparse_ids = np.arange(15)
    features.set_dense(np.arange(15, 20), np.maximum(codes - 1, 0), np.arange(15, 20))
    bins = Bins.of(features, Edges(np.tile(level_edges(8), 20), np.arange(21) * 8), 1)
    records, n_cells, chunk = np.zeros(20, kernels.FEATURE), 2**16 + excess, kernels.SPARSE_CHUNK
    sources = n_cells - 9 * np.arange(20, 0, -1)
    records["number"], records["source"], records["implied_bin"] = np.arange(20), sources, 1
    starts, entries = kernels.pack_sparse_tile(bins, records, n_cells, block_rows, 3)
    expected = np.hstack([np.where(codes, sources + codes, -1), np.full((n, chunk), -1)])
    left_over = np.count_nonzero(codes, axis=1)[:, None] % chunk
    expected[:, 20:] = np.where((left_over > 0) & (np.arange(chunk) >= left_over), range(chunk), -1)
    assert entries.itemsize == 2 + 2 * excess
    assert_array_equal(entries, expected[expected >= 0])
    assert_array_equal(starts, np.append(0, (expected >= 0).sum(axis=1).cumsum()))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_tile_is_its_columns_side_by_side(dtype):
    columns = np.random.default_rng(0).integers(256, size=(5, 1001)).astype(dtype)
    assert_array_equal(kernels.pack_tile(list(columns), 8, 2).reshape(-1, 8)[:, :5], columns.T)
