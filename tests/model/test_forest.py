"""Forests built by hand, with weighted trees, wide leaves and large sets of levels."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from searching import examples

import fastboost as fb
from fastboost import _kernels as kernels
from fastboost._data.categories import Categories, Encoded
from fastboost._data.header import Header
from fastboost._data.schema import Schema
from fastboost._data.table import Table
from fastboost._formats.stored import Fields, read_ensemble, store_ensemble
from fastboost._model.describe import node_table
from fastboost._model.ensemble import TreeEnsemble
from fastboost._model.forest import Forest
from fastboost._model.links import Identity
from fastboost._model.model import Model
from fastboost._model.shap import expected_raw, raw_interactions, raw_shap_values

N_OUTPUTS = 4
SHAPES = pytest.mark.parametrize(("width", "n_levels"), [(1, 255), (2, 256), (4, 5), (4, 1500)])


class Built:
    """Each tree splits on a set of column 0's levels, and then its left side on column 1."""

    def __init__(self, width, n_levels):
        rng, per_stage = np.random.default_rng(0), N_OUTPUTS // width
        n_trees, n_blocks = 3 * per_stage, n_levels // 256 + 1
        self.right = rng.random((n_trees, 256 * n_blocks)) < 0.5
        self.limits = rng.random(n_trees)
        splits = np.zeros((n_trees, 2), kernels.SPLIT)
        splits["feature"], splits["children"] = [0, 1], [[1, ~1], [~0, ~2]]
        splits["set_blocks"][:, 0] = n_blocks
        splits["set_start"][:, 0] = n_blocks * np.arange(n_trees)
        splits["missing_left"][:, 0] = ~self.right[:, 0]
        splits["threshold"][:, 0] = kernels.MISSING_KEY
        splits["threshold"][:, 1] = self.limits.view(np.int64)
        sets = np.packbits(self.right, bitorder="little").reshape(-1, 32)
        counts = rng.integers(1, 99, 3 * n_trees).astype(float)
        forest = Forest.grown(splits.ravel(), sets, 2 * np.arange(n_trees + 1), counts, counts / 4)
        forest = replace(
            forest,
            values=rng.normal(size=3 * n_trees * width),
            outputs=forest.outputs % per_stage * width,
            weights=rng.random(n_trees),
            width=width,
        )
        levels = Categories(list(range(n_levels)), [Encoded(np.arange(n_levels * 1.0), True)])
        schema = Schema(np.zeros(2, np.int8), {}, {0: levels})
        baseline, scales = rng.normal(size=N_OUTPUTS), np.ones(n_trees // per_stage)
        self.model = TreeEnsemble(baseline, scales, None, schema, forest, per_stage)
        self.X = np.c_[rng.integers(n_levels, size=3000), rng.random(3000)]
        self.X[::9, 0], self.X[1, 0] = np.nan, n_levels - 1

    def raw(self, known=(True, True)):
        """Where a column is not known, its splits send a row both ways, as the counts say."""
        forest, bins = self.model.forest, np.nan_to_num(self.X[:, 0] + 1).astype(int)
        raw = self.model.start(len(self.X))
        for tree, (a, b, c) in enumerate(forest.counts.reshape(-1, 3)):
            first = self.right[tree, bins] if known[0] else np.full(len(bins), b / (a + b + c))
            second = self.X[:, 1] > self.limits[tree] if known[1] else c / (a + c)
            chances = np.array([(1 - first) * (1 - second), first, (1 - first) * second])
            outputs = forest.outputs[3 * tree] + np.arange(forest.width)
            values = forest.values.reshape(-1, 3, forest.width)[tree]
            raw[outputs] += forest.weights[tree] * values.T @ chances
        return raw


@SHAPES
def test_every_way_of_predicting(width, n_levels):
    built = Built(width, n_levels)
    model = Model(Header(2), built.model, Identity())
    raw = model.raw(built.X, n_jobs=2)
    assert_allclose(raw, built.raw(), atol=1e-12)
    assert_array_equal(list(model.staged_raw(built.X))[-1][1], raw)
    assert_array_equal(model.raw(built.X[:2]), raw[:, :2])


@pytest.mark.parametrize("n_rows", [1, 100])
def test_wide_leaves_on_a_plain_array(n_rows):
    X = np.random.default_rng(0).normal(size=(100, 2))
    fitted = fb.HistGradientBoostingRegressor(max_iter=5).fit(X, X[:, 0])
    model = fitted._model.trees
    values = np.outer(model.forest.values, [1, -2]).ravel()
    forest = replace(model.forest, values=values, width=2, weights=np.full(5, 0.5))
    wide = replace(model, baseline=np.zeros(2), source=forest)
    expected = np.outer([0.5, -1], fitted.predict(X) - model.baseline)
    assert_allclose(
        wide.array_predictor().predict_array(X[:n_rows], lambda *_: 1, 1),
        expected[:, :n_rows],
        atol=1e-12,
    )


@SHAPES
def test_shap_values(width, n_levels):
    built = Built(width, n_levels)
    none, first, second, both = (built.raw((a, b)).T for b in (0, 1) for a in (0, 1))
    expected = np.stack([first - none + both - second, second - none + both - first], axis=1) / 2
    assert_allclose(raw_shap_values(built.model, Table(built.X), 1), expected, atol=1e-12)
    assert_allclose(expected_raw(built.model), none[0], atol=1e-12)
    pair = raw_interactions(built.model, Table(built.X), 1)[:, 0, 1]
    assert_allclose(pair, (both - first - second + none) / 2, atol=1e-12)


@SHAPES
def test_a_background_row_and_partial_dependence(width, n_levels):
    built = Built(width, n_levels)
    model, X = Model(Header(2), built.model, Identity()), built.X
    none, first, second, both = (
        model.raw(np.where([a, b], X, X[1])).T for b in (0, 1) for a in (0, 1)
    )
    expected = np.stack([first - none + both - second, second - none + both - first], axis=1) / 2
    assert_allclose(model.shap_values(X, background=X[1:2]), expected, atol=1e-12)
    assert_allclose(model.partial_dependence(X[1:2], Table(X), [0]), first, atol=1e-12)


@SHAPES
def test_the_table_of_nodes(width, n_levels):
    built = Built(width, n_levels)
    nodes, forest = node_table(built.model, None, None), built.model.forest
    left = np.flatnonzero(~built.right[0, 1 : n_levels + 1])
    assert nodes["condition"][0].startswith(f"x[0] in {{{', '.join(map(str, left))}}}")
    assert_allclose(nodes["value"][-1], forest.values[-width:] * forest.weights[-1])
    assert nodes["output"][-1] == N_OUTPUTS - width


@SHAPES
def test_onnx(width, n_levels):
    onnxruntime = pytest.importorskip("onnxruntime")
    from fastboost._formats.onnx.graph import Graph
    from fastboost._formats.onnx.trees import raw_scores

    built, graph = Built(width, n_levels), Graph()
    graph.output(
        "raw", raw_scores(graph, built.model, Header(2), np.dtype(float)), float, N_OUTPUTS
    )
    session = onnxruntime.InferenceSession(graph.model("built", "0").SerializeToString())
    assert_allclose(session.run(None, {"X": built.X})[0].T, built.raw(), atol=1e-12)


@SHAPES
def test_slices_join_again_and_are_stored(width, n_levels):
    built = Built(width, n_levels)
    whole = built.model.forest
    joined = Forest.join([whole[:1], whole[1:1], whole[1:]])
    fields = Fields(store_ensemble(replace(built.model, source=joined)), "the model")
    read = read_ensemble(fields, votes_for_classes=False, trusted=False)
    for name, value in vars(whole.compacted()).items():
        assert_array_equal(getattr(joined, name), value)
        assert_array_equal(getattr(read.forest, name), value)


@pytest.mark.parametrize("unit", [1, 1e-6, 3000])
def test_covers_and_gains_are_in_the_units_of_the_weights_and_targets(unit):
    rng = np.random.default_rng(0)
    x, weights = rng.integers(2, size=200), unit * rng.uniform(1, 3, 200)
    y = 1000 * (x + rng.normal(size=200))
    model = fb.HistGradientBoostingRegressor(max_iter=1).fit(x[:, None], y, sample_weight=weights)
    covers, sums = np.bincount(x, weights), np.bincount(x, weights * y)
    gain = (sums**2 / covers).sum() - sums.sum() ** 2 / covers.sum()
    assert_allclose(model._model.trees.forest.covers, covers, rtol=1e-6)
    assert_allclose(model._model.trees.forest.splits["gain"], [gain], rtol=1e-5)


@examples(40)
@given(
    st.integers(1, 23), st.sampled_from([2, 5, 300]), st.sampled_from([1, 3]), st.booleans(),
    st.sampled_from([3, 255, 1000]), st.integers(1, 256),
)  # fmt: skip
def test_walking_a_few_rows_gives_the_bits_of_replaying_them(
    stages, leaves, outputs, has_levels, max_bins, n_rows
):
    rng = np.random.default_rng(stages)
    X = rng.choice([np.nan, np.inf, -np.inf, *rng.normal(size=600)], (600, 20))
    X[:, 0] = rng.integers(9, size=600)
    X[rng.random(X.shape) < 0.1] = np.nan
    model = fb.HistGradientBoostingRegressor(
        max_iter=stages, max_leaf_nodes=leaves, min_samples_leaf=1, max_bins=max_bins, n_jobs=1,
        categorical_features=[0] if has_levels else None,
    ).fit(X, rng.normal(size=(600, outputs)).squeeze())  # fmt: skip
    predictor = model._model.trees._predictor
    predictor.most_walkers = 0
    expected = model.predict(X[:n_rows])
    predictor.most_walkers = 256
    assert_array_equal(model.predict(X[:n_rows]), expected)
    assert_array_equal(model.predict(np.ma.masked_array(X, np.isnan(X))[:n_rows]), expected)


@pytest.mark.parametrize("n_columns", [4095, 4096])
def test_a_few_rows_of_a_model_with_many_features(n_columns):
    splits = np.zeros(n_columns, kernels.SPLIT)
    splits["feature"], splits["children"] = np.arange(n_columns), [~0, ~1]
    counts = np.ones(2 * n_columns)
    sets = np.empty((0, kernels.SET_BLOCK_BYTES), np.uint8)
    forest = Forest.grown(splits, sets, np.arange(n_columns + 1), counts, counts)
    forest.outputs[:], forest.values[1::2] = 0, 1
    schema = Schema(np.zeros(n_columns, np.int8), {}, {})
    model = TreeEnsemble(np.zeros(1), np.ones(n_columns), None, schema, forest, 1)
    X = np.random.default_rng(0).normal(size=(3, n_columns))
    assert_array_equal(Model(Header(n_columns), model, Identity()).raw(X), [(X > 0).sum(axis=1)])


@pytest.mark.parametrize(
    "n_leaves", [5, 6, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256]
)
def test_a_batch_goes_where_a_plain_descent_does(n_leaves):
    """At each size of the tables of edges and of leaves that vectors look up."""
    rng = np.random.default_rng(n_leaves)
    X = rng.choice([np.nan, *range(-500, 500)], (2600, 1), p=[0.1] + [0.0009] * 1000)
    options = {"max_leaf_nodes": n_leaves, "min_samples_leaf": 1, "max_bins": 1000, "n_jobs": 1}
    model = fb.HistGradientBoostingRegressor(max_iter=1, **options).fit(X, rng.normal(size=2600))
    nodes, at = node_table(model._model.trees, None, None), np.zeros(len(X), int)
    assert len(nodes["left"]) == 2 * n_leaves - 1
    while (is_split := nodes["left"][at] >= 0).any():
        left = np.where(
            np.isnan(X[:, 0]), nodes["missing_left"][at], X[:, 0] <= nodes["threshold"][at]
        )
        at = np.where(is_split, np.where(left, nodes["left"][at], nodes["right"][at]), at)
    assert_array_equal(model.predict(X), model._model.trees.baseline + nodes["value"][at])
    assert_array_equal(model.apply(X).ravel(), nodes["leaf"][at])
