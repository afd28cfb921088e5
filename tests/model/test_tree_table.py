"""The table of trees against `apply`."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from explained_tables import frame, goes_left, numbers
from numpy.testing import assert_allclose, assert_array_equal

from fastboost import (
    AdaBoostClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)


@pytest.mark.parametrize(
    "model",
    [HistGradientBoostingClassifier(max_iter=2), AdaBoostClassifier(n_estimators=5, max_depth=3)],
)
def test_the_table_of_trees_predicts_as_the_model_does(model):
    X, y = numbers(100, n_classes=3)
    table = pd.DataFrame(model.fit(X, y).trees_to_table())
    raw, leaves = model._model.trees.start(len(X)), model.apply(X).reshape(len(X), -1)
    for tree, group in table.groupby("tree"):
        nodes = list(group.itertuples())
        assert [node.node for node in nodes] == list(range(len(nodes)))
        assert nodes[0].stage == tree // model._model.trees.trees_per_stage
        visits = np.zeros(len(nodes))
        for i, row in enumerate(X):
            node, depth = nodes[0], 0
            while node.leaf < 0:
                visits[node.node] += 1
                value = row[int(node.column[2:-1])]
                left = node.missing_left if np.isnan(value) else value <= node.threshold
                node, depth = nodes[node.left if left else node.right], depth + 1
            visits[node.node] += 1
            assert (node.leaf, node.depth) == (leaves[i, tree], depth)
            raw[node.output, i] += node.value
        assert_array_equal([node.rows for node in nodes], visits)
    assert_allclose(raw, model._raw(X), atol=1e-12)


def test_conditions_on_categories_name_the_rows_that_go_left():
    X, y = frame()
    X.loc[::20, "city"] = None
    model = HistGradientBoostingRegressor(max_iter=4, learning_rate=0.5).fit(X, y)
    table = pd.DataFrame(model.trees_to_table(max_levels=None)).query("leaf < 0")
    levels = {
        X.columns[j]: known.levels for j, known in model._model.trees.schema.categories.items()
    }
    assert set(table.column) == set(X)
    for split, left in zip(table.itertuples(), goes_left(model, X), strict=True):
        assert np.isnan(split.threshold) == (split.column != "x" or "<=" not in split.condition)
        if split.column in levels:
            column = X[split.column]
            named = [level for level in levels[split.column] if repr(level) in split.condition]
            missing = column.isna() & split.missing_left
            unknown = column.notna() & ~column.isin(levels[split.column])
            unknown &= split.condition.endswith("unknown")
            assert ("missing" in split.condition) == split.missing_left
            assert_array_equal(column.isin(named) | missing | unknown, left)
    assert any("more}" in text for text in model.trees_to_table()["condition"])


def test_conditions_on_times_are_short():
    X = pd.DataFrame({"day": pd.to_datetime(["2020-01-01", "2020-01-03"])})
    model = GradientBoostingRegressor(n_estimators=1).fit(X, [0, 1])
    assert model.trees_to_table()["condition"][0].removesuffix(" or missing") == "day <= 2020-01-02"


@pytest.mark.parametrize("min_samples_leaf", [20, 400])
def test_frame_libraries_accept_the_table(min_samples_leaf):
    model = HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=min_samples_leaf)
    table = model.fit(*numbers()).trees_to_table()
    assert pl.DataFrame(table).schema["condition"] == pl.String
    assert pa.table(table).num_rows == sum(2 * t.get_n_leaves() - 1 for t in model.estimators_.flat)
