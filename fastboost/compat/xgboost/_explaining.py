"""Importances and contributions. As in XGBoost, a node's cover is its sum of Hessians."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..._data.table import Table
from ..._formats import xgboost as xgb_format
from ..._model.ensemble import TreeEnsemble
from ..._model.forest import Forest
from ..._model.links import Identity
from ..._model.model import Model

IMPORTANCES = "gain", "weight", "cover", "total_gain", "total_cover"


def importances(trees: TreeEnsemble, kind: str) -> np.ndarray:
    """One for each column."""
    if kind not in IMPORTANCES:
        raise ValueError(f"importance_type={kind!r} is not one of {IMPORTANCES}.")
    forest, counts = trees.forest, trees.sum_by_column()
    if kind == "weight":
        return counts
    if "cover" in kind and np.isnan(forest.covers).any():
        raise ValueError("This model's file has no Hessians, which the cover is the sum of.")
    values = forest.splits["gain"] if "gain" in kind else _node_sums(forest, forest.covers)
    totals = trees.sum_by_column(values[: len(forest.splits)])
    return totals if kind.startswith("total") else totals / np.maximum(counts, 1)


def _children(forest: Forest) -> np.ndarray:
    """Those of each split, among nodes that list all the splits and then all the leaves."""
    children, trees = forest.splits["children"], forest.split_trees[:, None]
    leaves = len(forest.splits) + forest.leaf_offsets[trees] + ~children
    return np.where(children < 0, leaves, forest.split_offsets[trees] + children)


def _node_sums(forest: Forest, of_leaves: np.ndarray) -> np.ndarray:
    """For each node, the sum over the leaves below it."""
    sums = np.concatenate([np.zeros((len(forest.splits), *of_leaves.shape[1:])), of_leaves])
    for split, (left, right) in reversed(list(enumerate(_children(forest).tolist()))):
        sums[split] = sums[left] + sums[right]
    return sums


def contributions(
    model: Model, table: Table, pairs: bool, approximate: bool, n_jobs: int | None
) -> np.ndarray:
    """With shape (rows, outputs, columns + 1), and that again for `pairs`. The bias is last."""
    model = replace(model, ensemble=_by_covers(model.trees), link=Identity())
    n = table.n_columns
    values = np.zeros((table.n_rows, model.n_outputs, *[n + 1] * (1 + pairs)))
    diagonal = np.einsum("...ii->...i", values) if pairs else values
    if approximate:
        diagonal[..., :n] = _changes_along_paths(model, table, n_jobs)
    elif pairs:
        values[..., :n, :n] = np.moveaxis(model.shap_interaction_values(table, n_jobs), -1, 1)
    else:
        values[..., :n] = np.moveaxis(model.shap_values(table, n_jobs), -1, 1)
    diagonal[..., n] = model.expected_value()
    return values


def _by_covers(trees: TreeEnsemble) -> TreeEnsemble:
    """With covers in place of counts. It is kept, since preparing to explain takes time."""
    if np.isnan(trees.forest.covers).any():
        return trees
    if "_by_covers" not in vars(trees):
        forest = replace(trees.forest, counts=trees.forest.covers)
        vars(trees)["_by_covers"] = replace(trees, source=forest)
    return vars(trees)["_by_covers"]


def leaf_ids(model: Model) -> np.ndarray:
    """Each leaf's number in XGBoost's file. They are kept, since finding them takes time."""
    if "_node_ids" not in (kept := vars(model.trees)):
        kept["_node_ids"] = xgb_format.leaf_ids(model)
    return kept["_node_ids"]


def _changes_along_paths(model: Model, table: Table, n_jobs: int | None) -> np.ndarray:
    """Saabas's values: each split's column is credited with the change in the expected score."""
    forest, n_columns = model.trees.forest.weighted(), table.n_columns
    n_splits, n_leaves = len(forest.splits), len(forest.counts)
    covers = np.maximum(forest.counts, 1e-100)[:, None]
    means = _node_sums(forest, covers * forest.value_rows) / _node_sums(forest, covers)
    parents = np.full(n_splits + n_leaves, -1)
    parents[_children(forest)] = np.arange(n_splits)[:, None]
    columns = model.trees.schema.columns[forest.splits["feature"]]

    by_leaf = sparse.csr_array((n_leaves, model.n_outputs * n_columns))
    leaves, nodes = np.arange(n_leaves), n_splits + np.arange(n_leaves)
    while (climbing := parents[nodes] >= 0).any():
        leaves, below, nodes = leaves[climbing], nodes[climbing], parents[nodes[climbing]]
        places = forest.value_outputs[leaves] * n_columns + columns[nodes, None]
        changes = (means[below] - means[nodes]).ravel()
        at = leaves.repeat(forest.width), places.ravel()
        by_leaf += sparse.csr_array((changes, at), by_leaf.shape)

    reached = (model.leaves(table, n_jobs) + forest.leaf_offsets[:-1]).ravel()
    starts = len(forest) * np.arange(table.n_rows + 1)
    rows = sparse.csr_array((np.ones(len(reached)), reached, starts), (table.n_rows, n_leaves))
    return (rows @ by_leaf).toarray().reshape(table.n_rows, model.n_outputs, n_columns)
