"""Dealing work to a team, and splitting many nodes at once. Neither may change a tree."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from searching import examples

from fastboost import _kernels as kernels
from fastboost._data.schema import Schema
from fastboost._data.table import Table
from fastboost._data.targets import Targets
from fastboost._parallel.shards import Shards
from fastboost._parallel.threads import Team
from fastboost._trees import learner as trees
from fastboost._trees.settings import TreeSettings

rngs = st.integers(0, 2**32).map(np.random.default_rng)
teams = st.sampled_from([1, 2, 3, 16, 128])


@examples(100)
@given(rngs, st.integers(1, 300), teams, st.sampled_from([0, 1, 5, 10**6]))
def test_pieces_cover_each_chore_once(rng, n, n_workers, max_cuts):
    leasts = rng.uniform(1, 1e4, n)
    costs = leasts + rng.lognormal(rng.uniform(0, 16), 2, n)
    pieces = kernels.deal_chores(costs, leasts, n_workers, max_cuts)
    is_first = np.diff(pieces["chore"], prepend=-1) == 1
    assert_array_equal(pieces["chore"][is_first], np.arange(n))
    assert_array_equal(pieces["start"], np.where(is_first, 0, np.roll(pieces["stop"], 1)))
    assert (pieces["stop"][np.roll(is_first, -1)] == 1).all()
    sizes = (pieces["stop"] - pieces["start"]) * costs[pieces["chore"]]
    assert (sizes >= 0.999 * leasts[pieces["chore"]]).all()
    assert len(pieces) - n <= max_cuts
    assert set(np.diff(pieces["part"], prepend=-1)) <= {0, 1}
    assert pieces["part"][-1] < 4 * n_workers


@examples(100)
@given(rngs, st.integers(1, 100), teams)
def test_workers_finish_together(rng, n, n_workers):
    costs, least = np.sort(rng.lognormal(15, 1, n))[::-1], 1e4
    pieces = kernels.deal_chores(costs, np.full(n, least), n_workers, 10**6)
    clocks = np.zeros(n_workers)
    sizes = (pieces["stop"] - pieces["start"]) * costs[pieces["chore"]]
    for part in np.bincount(pieces["part"], sizes):
        clocks[clocks.argmin()] += part
    assert clocks.max() <= costs.sum() / n_workers + 2 * least


@pytest.mark.parametrize("pace", [1.2, 1.3, 1.4])
def test_a_slow_worker_leaves_its_share_of_long_work_to_others(pace):
    pieces = kernels.deal_chores([1e9], [1e4], 4, 100)
    clocks, paces = np.zeros(4), np.array([1, 1, 1, pace])
    for part in pieces["stop"] - pieces["start"]:
        clocks[clocks.argmin()] += part * paces[clocks.argmin()]
    ideal, in_even_shares = 1 / (1 / paces).sum(), pace / 4
    assert clocks.max() - ideal < (in_even_shares - ideal) / 2


class LoneShard(Shards):
    """The only shard, which yet makes every exchange. Its batches do not depend on the clock."""

    alone = False
    n_histogram_sums = 0

    def sum(self, values):
        self.n_histogram_sums += values.ndim == 2
        return values


def grow(X, stats, limits, team, categorical=()):
    table, targets = Table(X), Targets(np.zeros(len(stats)), 0, None, 1.0, team)
    n_classes = 0 if limits.criterion == "least_squares" else 3
    rule = SimpleNamespace(
        targets=targets, stats=stats[None], n_trees=1, n_classes=n_classes, gradient_unit=1.0,
        class_units=None,
    )  # fmt: skip
    schema = Schema.fit(table, list(categorical), None, targets)
    stage = trees.TreeLearner(table, None, schema, rule, limits).fit(rule, 0, None, 0)
    return stage.forest.splits, stage.forest.sets, stage.totals, stage.leaves


def table(rng, n_rows, n_columns, n_classes=0):
    """Small whole numbers, so that many gains are tied."""
    X = rng.integers(0, 12, (n_rows, n_columns)).astype(np.float32)
    first = np.sin(X[:, :5] * rng.normal(size=5)).sum(axis=1) + rng.normal(size=n_rows)
    first = first.round() % n_classes if n_classes else first.round()
    return X, np.c_[first, np.ones(n_rows)].astype(np.float32)


some_limits = st.fixed_dictionaries(
    {"max_leaf_nodes": st.sampled_from([5, 31, 200, 1100, None]), "level_by_level": st.booleans()},
    optional={
        "max_depth": st.sampled_from([4, 8, 12]),
        "min_samples_leaf": st.just(10),
        "criterion": st.just("gini"),
        "level_column_share": st.just(0.7),
        "tree_column_share": st.just(0.5),
        "interactions": st.just([{0, 1, 2}, {2, 3, 4}]),
    },
)
draws = st.sampled_from([{}, {}, {"node_column_share": 0.6}, {"random_thresholds": True}])


@examples(60)
@given(rngs, some_limits, draws, st.sampled_from([5, 70]), st.sampled_from([1, 2**17, 2**29]))
def test_a_batch_grows_the_tree_of_one_leaf_at_a_time(rng, limits, draws, n_columns, pool_bytes):
    X, stats = table(rng, 3000, n_columns, 3 * ("criterion" in limits))
    monotone = None if "criterion" in limits else np.resize([0, 1, 0, -1, 0], n_columns)
    limits = TreeSettings(**limits, **draws, monotone=monotone)
    expected = grow(X, stats, limits, Team(1), [0])
    for team in Team(int(rng.choice([2, 3, 7]))), Team(1, LoneShard()):
        with mock.patch.object(trees, "POOL_BYTES", pool_bytes):
            for found, wanted in zip(grow(X, stats, limits, team, [0]), expected, strict=True):
                assert_array_equal(found, wanted)


@pytest.mark.parametrize("n_threads", [2, 5])
def test_a_batch_partitions_sparse_columns(n_threads):
    rng = np.random.default_rng(0)
    X, stats = table(rng, 20_000, 60)
    X, limits = sparse.csr_array(X * (X > 9)), TreeSettings(max_leaf_nodes=100)
    found, expected = (grow(X, stats, limits, Team(n)) for n in (n_threads, 1))
    assert_array_equal(found[0], expected[0])
    assert_array_equal(found[-1], expected[-1])


@pytest.mark.parametrize(("n_leaves", "most"), [(31, 12), (255, 25), (None, 60)])
def test_exchanges_are_far_fewer_than_splits(n_leaves, most):
    X, stats = table(np.random.default_rng(0), 20_000, 10)
    limits = TreeSettings(max_leaf_nodes=n_leaves, min_samples_leaf=10)
    splits, *_ = grow(X, stats, limits, Team(1, shards := LoneShard()))
    assert len(splits) == (n_leaves - 1 if n_leaves else pytest.approx(1500, abs=200))
    assert 5 <= shards.n_histogram_sums <= most


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("n", [0, 1, 257, 70_001])
def test_rows_are_filled_and_pairs_are_observed(n, n_threads):
    values = np.array([1.5, -2, 0])
    assert_array_equal(kernels.fill_rows(values, n, n_threads), values[:, None].repeat(n, axis=1))
    first, second = np.random.default_rng(0).integers(256, size=(2, n), dtype=np.uint8)
    expected = np.zeros((256, 256), np.uint8)
    expected[first, second] = 1
    assert_array_equal(kernels.observed_pairs(first, second, n_threads), expected)
