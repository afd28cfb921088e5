"""The grower and prediction, against a search of every split.

The check replays the tree that was grown, so ties do not matter: each split must gain as much as
the best one, in the right order, and no leaf may be left that could have been split.
"""

from dataclasses import dataclass
from itertools import product
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import xlogy
from scipy.stats import norm
from searching import examples

from fastboost import _kernels as kernels
from fastboost._data.hiding import Hiding
from fastboost._data.schema import Schema
from fastboost._data.table import Table
from fastboost._data.targets import Targets
from fastboost._model.describe import left_slots, threshold_value
from fastboost._parallel.threads import Team
from fastboost._trees import learner as trees
from fastboost._trees.learner import TreeLearner
from fastboost._trees.sampling import sampling_odds
from fastboost._trees.settings import TreeSettings

rngs = st.integers(0, 2**32).map(np.random.default_rng)


def make_table(rng, n, levels, missing=0.0, density=1.0):
    X = np.column_stack([rng.integers(count, size=n) - count // 3 for count in levels]) / 2
    X *= rng.random(X.shape) < density
    X[(rng.random(X.shape) < missing) & (rng.random(len(levels)) < 0.7)] = np.nan
    return X


def make_stats(rng, X, n_classes=0):
    """Gradients or classes that depend on the columns, beside weights."""
    signal = np.sin(np.nan_to_num(X, nan=7) * rng.normal(size=X.shape[1])).sum(axis=1)
    signal += rng.normal(size=len(X)) / 2
    w = rng.uniform(0.2, 1, len(X))
    first = np.floor(signal) % n_classes if n_classes else signal * w
    return np.c_[first, w].astype(np.float32)


@dataclass
class Case:
    X: np.ndarray
    stats: np.ndarray
    limits: TreeSettings
    n_classes: int = 0
    mask: np.ndarray | None = None
    categorical: tuple = ()
    container: object = np.asarray
    n_threads: int = 1

    def grow(self):
        table, n = Table(self.container(self.X)), len(self.X)
        sample = Targets(np.zeros(n), 0, None, 1.0, Team(self.n_threads))
        rule = SimpleNamespace(
            targets=sample, stats=self.stats[None], n_trees=1, n_classes=self.n_classes,
            gradient_unit=1.0, class_units=None,
        )  # fmt: skip
        self.schema = Schema.fit(table, list(self.categorical), None, sample)
        learner = TreeLearner(table, None, self.schema, rule, self.limits)
        self.stage = learner.fit(rule, 0, self.mask, 0)
        self.stage.forest.values[:] = np.arange(len(self.stage.totals))
        learner.keep(self.stage)
        self.model = learner.ensemble(np.zeros(1), np.ones(1), None)
        first, w = self.stats.T.astype(float)
        channels = np.c_[w, first]
        if self.n_classes:
            channels = np.eye(self.n_classes)[first.astype(int)] * w[:, None]
        self.channels = np.c_[np.ones(n), channels]
        return self

    def weight(self, sums):
        return sums[..., 1 : 1 + max(self.n_classes, 1)].sum(axis=-1)

    def score(self, sums):
        limits, weight, classes = self.limits, self.weight(sums), np.maximum(sums[..., 1:], 0)
        if limits.criterion == "least_squares":
            return np.maximum(np.abs(sums[..., 2]) - limits.l1, 0) ** 2 / (weight + limits.l2)
        if limits.criterion == "gini":
            return (classes**2).sum(axis=-1) / weight
        if limits.criterion == "error":
            return classes.max(axis=-1)
        return xlogy(classes, classes / weight[..., None]).sum(axis=-1)

    def gains(self, left, total):
        """Of those left sides that the limits allow."""
        sides = np.stack([left, total - left])
        enough = (sides[..., 0] >= self.limits.min_samples_leaf) & (
            self.weight(sides) >= self.limits.min_hessian
        )
        sides = sides[:, enough.all(axis=0)]
        gains = self.score(sides).sum(axis=0) - self.score(total)
        if self.limits.criterion == "gain_ratio":
            shares = self.weight(sides) / self.weight(total)
            gains /= -xlogy(shares, shares).sum(axis=0)
        return gains

    def best_gain(self, rows, depth):
        limits, channels = self.limits, self.channels[rows]
        if len(rows) < max(2, limits.min_samples_split) or depth == limits.max_depth:
            return 0
        lefts = []
        for j, column in enumerate(self.X[rows].T):
            values, codes = np.unique(column, return_inverse=True)  # NaN is last
            sums = np.column_stack([np.bincount(codes, channel) for channel in channels.T])
            if j in self.categorical:
                lefts.append(np.array(list(product([0, 1], repeat=len(values)))) @ sums)
            else:
                lefts.append(sums.cumsum(axis=0))
                if np.isnan(values[-1]):
                    lefts.append(lefts[-1][:-1] + sums[-1])
        return self.gains(np.vstack(lefts), channels.sum(axis=0)).max(initial=0)

    def goes_right(self, split, X):
        j = int(split["feature"])
        x, missing = X[:, j], np.isnan(X[:, j])
        if split["set_blocks"]:
            levels = self.schema.categories[j].levels
            left = np.isin(
                x, np.array(levels, float)[left_slots(self.model.forest, split, self.schema)[:-2]]
            )
        else:
            limit = split["threshold"]
            only_missing = limit == np.iinfo(np.int64).min
            left = x <= (np.nan if only_missing else threshold_value(int(limit), self.schema, j))
        return ~np.where(missing, split["missing_left"], left)

    def leaves(self, X):
        leaves = np.zeros(len(X), int)
        for number, split in enumerate(self.model.forest.splits):
            rows = np.flatnonzero(leaves == split["leaf"])
            leaves[rows[self.goes_right(split, X[rows])]] = number + 1
        return leaves

    def check(self, precision=1e-6):
        limits, splits = self.grow().limits, self.model.forest.splits
        members = [np.arange(len(self.X)) if self.mask is None else np.flatnonzero(self.mask)]
        depths, best = [0], [self.best_gain(members[0], 0)]
        unfinished = len(splits) + 1 == limits.max_leaf_nodes
        close = precision * (max(split["gain"] for split in splits) if len(splits) else 1) + 1e-7
        for split in splits:
            leaf = split["leaf"]
            rows, depth = members[leaf], depths[leaf]
            right = self.goes_right(split, self.X[rows])
            total, left = self.channels[rows].sum(axis=0), self.channels[rows[~right]].sum(axis=0)
            (gain,) = self.gains(left[None], total)
            assert_allclose([gain, split["gain"]], best[leaf], 0, close)
            assert gain > limits.min_gain - close and depth != limits.max_depth
            assert len(rows) >= limits.min_samples_split
            if not np.isnan(self.X[rows, split["feature"]]).any():
                assert split["missing_left"] == (2 * right.sum() < len(rows))
            if unfinished and limits.level_by_level:
                waiting = np.array(best) > limits.min_gain + close
                assert depth <= np.min(depths, where=waiting, initial=depth)
            elif unfinished and limits.max_leaf_nodes < self.most_leaves():
                assert gain >= max(best) - close
            members[leaf], depths[leaf] = rows[~right], depth + 1
            best[leaf] = self.best_gain(members[leaf], depth + 1)
            members.append(rows[right])
            depths.append(depth + 1)
            best.append(self.best_gain(members[-1], depth + 1))
        assert len(members) <= (limits.max_leaf_nodes or np.inf)
        assert unfinished or max(best) <= limits.min_gain + close

        totals = np.array([self.channels[rows].sum(axis=0) for rows in members])
        assert_array_equal(self.stage.totals[:, 0], totals[:, 0])
        slack = 1e-10 * np.abs(self.channels).sum(axis=0).max()
        assert_allclose(self.stage.totals, totals, 0, slack)
        assert_array_equal(self.stage.leaves[0], self.leaves(self.X))
        self.check_predictions(self.X)
        return self

    def most_leaves(self):
        limits = self.limits
        return min(len(self.X) // limits.min_samples_leaf, 2 ** (limits.max_depth or 40))

    def check_predictions(self, X):
        """Many rows replay a small tree. One row, or a large tree, walks."""
        for rows in X, X[:1], X[-3:]:
            table, expected = Table(self.container(rows)), self.leaves(rows)
            assert_array_equal(self.model.apply(table, self.n_threads)[0], expected)
            assert_array_equal(
                self.model.add_to(self.model.start(table.n_rows), table, self.n_threads)[0],
                expected,
            )


def limited(**limits):
    return TreeSettings(**{"split_without_gain": False, **limits})


some_limits = st.fixed_dictionaries(
    {"max_leaf_nodes": st.sampled_from([2, 7, 20]), "level_by_level": st.booleans()},
    optional={
        "max_depth": st.integers(1, 5),
        "min_samples_leaf": st.sampled_from([2, 15]),
        "min_samples_split": st.sampled_from([5, 50]),
        "min_hessian": st.sampled_from([1.5, 12.0]),
        "min_gain": st.sampled_from([0.3, 2.0]),
    },
)
criteria = st.sampled_from(["least_squares"] * 3 + ["gini", "entropy", "gain_ratio", "error"])
features = st.sets(st.sampled_from(["missing", "mask", "sparse", "wide bins", "penalty", "even"]))


@examples(300)
@given(
    rngs, st.sampled_from([300, 3, 40, 3000]), criteria, some_limits, features, st.integers(1, 3)
)
def test_any_tree(rng, n, criterion, limits, features, n_threads):
    levels = rng.choice([1, 2, 3, 7, 60, 255], rng.integers(1, 7)).tolist()
    if "wide bins" in features:
        levels, limits = [*levels, 900], {**limits, "max_bins": 1000}
    density = rng.choice([0.1, 0.6], len(levels)) if "sparse" in features else 1
    X = make_table(rng, n, levels, 0.08 * ("missing" in features), density)
    n_classes = 0 if criterion == "least_squares" else int(rng.choice([2, 3, 6]))
    stats = make_stats(rng, X, n_classes)
    if "even" in features:
        stats[:, 1] = 1
    if "penalty" in features and not n_classes:
        limits = {**limits, "l1": 0.8, "l2": 2.0}
    mask = np.r_[True, rng.random(n - 1) < 0.6] if "mask" in features else None
    container = sparse.csr_array if "sparse" in features else np.asarray
    limits = limited(criterion=criterion, **limits)
    case = Case(X, stats, limits, n_classes, mask, (), container, n_threads).check()
    new = make_table(rng, 200, levels, 0.2) + rng.choice([0, 0.25, -np.inf, np.inf], (200, 1))
    case.check_predictions(new)


@examples(120)
@given(rngs, st.sampled_from(["least_squares", "gini", "entropy"]), st.booleans(), st.booleans())
def test_the_best_subset_of_categories(rng, criterion, missing, masked):
    X = make_table(rng, 300, [7, 4, 9], 0.1 * missing)
    X[:, :2] = 2 * X[:, :2] + 2
    n_classes = 0 if criterion == "least_squares" else 2
    limits = limited(criterion=criterion, max_leaf_nodes=8)
    mask = rng.random(300) < 0.5 if masked else None
    Case(X, make_stats(rng, X, n_classes), limits, n_classes, mask, (0, 1)).check()


@pytest.mark.parametrize("criterion, n_classes", [("least_squares", 0), ("gini", 2), ("error", 2)])
@pytest.mark.parametrize("n_levels", [17, 253, 254, 255, 256, 1100, 17_000])
@pytest.mark.parametrize("max_bins", [255, 1000])
def test_any_number_of_levels_is_parted_by_their_means(n_levels, max_bins, criterion, n_classes):
    """The gain is that of the cut, less what sorting as many levels of pure noise would gain."""
    rng = np.random.default_rng(0)
    levels = rng.permutation(20 * n_levels) % n_levels
    X, side = np.c_[rng.random(len(levels)), levels], rng.permutation(n_levels)[levels] % 3 == 0
    stats = np.c_[side if n_classes else side - side.mean(), np.ones(len(X))].astype(np.float32)
    limits = limited(max_leaf_nodes=2, criterion=criterion, max_bins=max_bins)
    with mock.patch.object(Hiding, "choose", return_value=Hiding()):
        case = Case(X, stats, limits, n_classes, categorical=(1,)).grow()
    assert_array_equal(case.stage.leaves[0] == case.stage.leaves[0][side][0], side)
    case.check_predictions(X)
    q = side.mean()
    exact = case.gains(case.channels[side].sum(axis=0)[None], case.channels.sum(axis=0))[0]
    chance = (n_levels - 16) * norm.pdf(norm.ppf(q)) ** 2 / (q * (1 - q)) / len(X)
    discount = 1 - np.sqrt(case.model.forest.splits["gain"][0] / exact)
    assert discount == pytest.approx(np.sqrt(chance), rel=0.02)


@pytest.mark.parametrize(
    ("limits", "left"),
    [
        ({}, [0]),
        ({"min_level_rows": 6}, [0, 1, 2, 4]),
        ({"min_group_rows": 15}, [0, 1, 2]),
        ({"level_l2": 1000.0}, [0, 1, 2]),
        ({"level_l2": 1000.0, "max_left_levels": 1}, [3]),
        ({"level_l2": 1000.0, "one_hot_levels": 5}, [0]),
    ],
)
def test_the_limits_on_sets_of_levels(limits, left):
    rows, means = np.array([5, 5, 30, 60, 1]), np.array([-6, -1.2, -1, 1.1, 0])
    X, stats = np.repeat(np.arange(5.0), rows)[:, None], np.c_[means.repeat(rows), np.ones(101)]
    settings = limited(max_leaf_nodes=2, **limits)
    case = Case(X, stats.astype(np.float32), settings, categorical=(0,)).grow()
    leaves = case.leaves(np.arange(5.0)[:, None])
    assert np.flatnonzero(leaves == leaves[left[0]]).tolist() == left


@pytest.mark.parametrize("criterion, n_classes", [("least_squares", 0), ("gini", 3)])
@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize(
    "shape",
    ["bundles", "many tiles", "sparse", "sparse counts", "sparse signs", "skewed", "wide bins"],
)
def test_wide_tables(shape, n_threads, criterion, n_classes):
    rng = np.random.default_rng(0)
    if shape == "bundles":
        X = np.c_[np.eye(20)[rng.integers(20, size=8000)], make_table(rng, 8000, [3] * 12, 0.05)]
    elif shape == "skewed":  # mostly zeros or mostly missing, among other columns
        X = make_table(rng, 3000, [200] * 60, np.tile([0, 0.9, 0], 20), np.tile([0.1, 1, 1], 20))
    elif shape == "sparse":
        X = make_table(rng, 2000, [255] * 300, 0.002, 0.22)
    elif shape.startswith("sparse"):  # runs of one shape, whose zeros may lie in any bin
        values = rng.integers(1, 2 + np.arange(90) % 3, (2000, 90))
        signs = rng.choice([-1, 1], values.shape) if shape == "sparse signs" else 1
        X = 1.0 * values * signs * (rng.random(values.shape) < 0.1)
    else:
        X = make_table(rng, 3000, [200] * 70 if shape == "many tiles" else [2000] * 20, 0.05)
    max_bins = 2000 if shape == "wide bins" else 255
    limits = limited(criterion=criterion, max_leaf_nodes=6, max_bins=max_bins)
    container = sparse.csc_array if shape.startswith("sparse") else np.asarray
    Case(
        X, make_stats(rng, X, n_classes), limits, n_classes, None, (), container, n_threads
    ).check()


@pytest.mark.parametrize("share", [0.05, 0.5])
@pytest.mark.parametrize("criterion, n_classes", [("least_squares", 0), ("gini", 3)])
@pytest.mark.parametrize("max_bins, n_threads", [(255, 1), (255, 3), (300, 2)])
def test_a_tree_on_some_columns_is_that_of_the_others_left_out(
    max_bins, n_threads, criterion, n_classes, share, monkeypatch
):
    rng = np.random.default_rng(0)
    X = make_table(rng, 5000, [max_bins, 3, 90, 200] * 25, 0.02, np.tile([1, 1, 1, 0.05], 25))
    chosen, stats = np.r_[False, rng.random(99) < share], make_stats(rng, X, n_classes)
    limits = limited(criterion=criterion, max_leaf_nodes=9, max_bins=max_bins)
    expected = Case(np.where(chosen, X, 0), stats, limits, n_classes).grow()
    monkeypatch.setattr(TreeLearner, "_choose_columns", lambda *_: chosen[None])
    case = Case(X, stats, limits, n_classes, n_threads=n_threads).grow()
    assert len(case.stage.totals) == 9
    assert_array_equal(case.model.forest.splits, expected.model.forest.splits)


def chances_and_draws(stats, odds, seed):
    x = (np.arange(len(stats)) + kernels.derive_seed(seed, 0) % 2**32).astype(np.uint32)
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    chances = np.minimum(np.sqrt(((stats * odds) ** 2).sum(axis=1)), 1)
    return chances, (x >> 8 | 1) / 2**24 < chances


@examples(40)
@given(rngs, st.sampled_from([5, 700, 12_000]), st.sampled_from([0.05, 0.4]), st.integers(1, 3))
def test_sampling_by_gradient(rng, n, share, n_threads):
    """The splits are those of the reweighted sample, and the totals and gains those of all rows."""
    X = make_table(rng, n, [3, 60, 255], 0.05)
    stats, limits = make_stats(rng, X), {"max_leaf_nodes": rng.choice([6, 90])}
    case = Case(X, stats, limited(gradient_share=share, **limits), n_threads=n_threads).grow()
    odds = sampling_odds(stats[None], Targets(np.zeros(n), 0, None, 1.0, Team(1)), share, 0)
    chances, drawn = chances_and_draws(stats, odds[0, :2], 0)
    assert chances.mean() == pytest.approx(share, rel=0.03)
    assert abs(drawn.sum() - chances.sum()) < 4 * np.sqrt(n * share)
    by_hand = Case(X, stats * (1 / chances[:, None]), limited(**limits), mask=drawn).grow()
    splits, shape = (
        case.model.forest.splits,
        [name for name in kernels.SPLIT.names if name != "gain"],
    )
    assert_array_equal(splits[shape], by_hand.model.forest.splits[shape])
    totals = np.array([np.bincount(case.leaves(X), channel) for channel in case.channels.T]).T
    assert_allclose(case.stage.totals, totals, 0, 1e-8)
    for number, split in reversed(list(enumerate(splits))):
        sides = totals[[split["leaf"], number + 1]]
        whole = totals[split["leaf"]] = sides.sum(axis=0)
        gain = (sides[:, 2] ** 2 / sides[:, 1]).sum() - whole[2] ** 2 / whole[1]
        assert split["gain"] == pytest.approx(gain, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("strain", ["none", "outlier", "one sign", "skewed", "skewed classes"])
def test_many_rows_with_uneven_statistics(strain, container, n_threads):
    rng = np.random.default_rng(0)
    X = make_table(rng, 120_000, [2, 3, 200], 0.01, [1, 0.1, 0.2])
    n_classes = 3 * (strain == "skewed classes")
    stats = make_stats(rng, X, n_classes)
    if strain == "outlier":
        stats[77, 0] = 1e7
    elif strain == "one sign":
        stats[:] = np.c_[-np.abs(stats[:, 0]) * (np.arange(len(X)) < 3000), np.ones(len(X))]
    elif strain != "none":
        stats[:, bool(n_classes) :] *= rng.lognormal(-8, 3, (len(X), 1)) + 1e-4
    limits = limited(criterion="gini" if n_classes else "least_squares", max_leaf_nodes=5)
    Case(X, stats, limits, n_classes, None, (), container, n_threads).check()


@pytest.mark.parametrize("level_by_level", [False, True])
@pytest.mark.parametrize("max_leaf_nodes", [40, None])
@pytest.mark.parametrize("criterion, n_classes", [("least_squares", 0), ("gini", 4)])
def test_the_smallest_pool(criterion, n_classes, max_leaf_nodes, level_by_level, monkeypatch):
    rng = np.random.default_rng(0)
    X = make_table(rng, 2000, [50, 50, 3], 0.05)
    limits = limited(
        criterion=criterion, max_leaf_nodes=max_leaf_nodes, level_by_level=level_by_level,
        min_samples_leaf=15,
    )  # fmt: skip
    arguments = X, make_stats(rng, X, n_classes), limits, n_classes
    roomy = Case(*arguments).grow()
    monkeypatch.setattr(trees, "POOL_BYTES", 1)
    assert_array_equal(Case(*arguments).check().model.forest.splits, roomy.model.forest.splits)


@pytest.mark.parametrize("max_leaf_nodes, masked", [(256, False), (257, True), (None, False)])
def test_large_trees(max_leaf_nodes, masked):
    rng = np.random.default_rng(0)
    X = make_table(rng, 2500, [200, 200], 0.05)
    mask = rng.random(2500) < 0.7 if masked else None
    limits = limited(max_leaf_nodes=max_leaf_nodes)
    case = Case(X, make_stats(rng, X), limits, mask=mask, n_threads=2).check()
    assert len(case.stage.totals) == max_leaf_nodes or len(case.stage.totals) > 2048
    case.check_predictions(make_table(rng, 5000, [200, 200], 0.05))


def test_among_equal_splits_the_first_column_and_lowest_threshold_win():
    X = np.tile(np.arange(4.0)[:, None], 40)
    stats = np.array([[1, 1], [0, 1], [0, 1], [1, 1]], np.float32)
    case = Case(X, stats, limited(max_leaf_nodes=2), n_threads=3).check()
    assert case.model.forest.splits["feature"].tolist() == [0]
    assert case.stage.leaves[0].tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("criterion, n_classes", [("least_squares", 0), ("gini", 2)])
def test_a_split_without_gain_gets_past_xor(criterion, n_classes):
    X = np.array(list(product([0.0, 1], repeat=2)))
    stats = np.c_[X[:, 0] != X[:, 1], np.ones(4)].astype(np.float32)
    for allowed, n_leaves in (True, 4), (False, 1):
        limits = limited(criterion=criterion, max_depth=2, split_without_gain=allowed)
        assert len(Case(X, stats, limits, n_classes).grow().stage.totals) == n_leaves
