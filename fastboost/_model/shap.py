"""Path-dependent TreeSHAP for a sum of trees. `src_cython/forest/shap.pxi` derives the method."""

from functools import cache

import numpy as np
from numpy.polynomial import legendre
from scipy.special import roots_legendre

from .. import _kernels as kernels
from .._data.features import segment_offsets, segment_positions
from .._data.table import Table
from .ensemble import TreeEnsemble
from .forest import Forest


def expected_raw(model: TreeEnsemble) -> np.ndarray:
    """Each output's raw score when no column is known."""
    forest = model.forest.weighted()
    counts, trees = _positive_counts(forest), forest.leaf_trees
    shares = counts / np.bincount(trees, counts)[trees]
    outputs, parts = forest.value_outputs.ravel(), (shares[:, None] * forest.value_rows).ravel()
    return model.baseline + np.bincount(outputs, parts, len(model.baseline))


def raw_shap_values(model: TreeEnsemble, table: Table, n_threads: int) -> np.ndarray:
    """With shape (rows, columns, outputs)."""
    values = np.zeros((table.n_rows, table.n_columns, len(model.baseline)))
    if len(model.forest.splits) == 0:
        return values
    # The players are the user's columns, however many features a column makes.
    split_columns = model.schema.columns[model.forest.splits["feature"]]
    columns, players = np.unique(split_columns, return_inverse=True)
    forest, bins = model._binned[0], model.prepare(table, n_threads)
    nodes = kernels.shap_nodes(forest, _positive_counts(forest), players)
    walks, points, weights = _plan_walks(forest, nodes["n_players"])
    kernels.tree_shap(bins, forest, nodes, walks, points, weights, columns, values, n_threads)
    return values


def _positive_counts(forest: Forest) -> np.ndarray:
    """The kernel needs both sides of a split to have some share, however small."""
    return np.maximum(forest.counts, 1e-100)


def _plan_walks(forest: Forest, n_players: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """kernels.SHAP_WALK records in order of output, and the points and weights that they use."""
    orders = np.zeros(len(forest), np.int64)  # stays 0 for a lone leaf, which then gets no walk
    np.maximum.at(orders, forest.split_trees, (n_players + 1) // 2)
    distinct, rules = np.unique(orders, return_inverse=True)
    points, weights = np.hstack([_quadrature(order) for order in distinct.tolist() if order])

    pairs = np.unique(forest.value_outputs * len(forest) + forest.leaf_trees[:, None])
    outputs, trees = np.divmod(pairs, len(forest))
    repeats = -(-orders[trees] // kernels.POINTS_PER_WALK)
    done = segment_positions(np.zeros_like(repeats), repeats) * kernels.POINTS_PER_WALK
    walks: np.ndarray = np.empty(len(done), kernels.SHAP_WALK)
    walks["tree"], walks["output"] = np.repeat([trees, outputs], repeats, axis=1)
    walks["first_point"] = segment_offsets(distinct)[rules[walks["tree"]]] + done
    walks["n_points"] = np.minimum(orders[walks["tree"]] - done, kernels.POINTS_PER_WALK)
    return walks, points, weights


@cache
def _quadrature(order: int) -> np.ndarray:
    """The Gauss-Legendre points between 0 and 1, above their weights."""
    # LAPACK's last digits depend on the CPU, so Newton's method finds them again.
    roots = roots_legendre(order)[0].round(10)
    polynomial = np.append(np.zeros(order), 1)
    derivative = legendre.legder(polynomial)
    for _ in range(2):
        roots -= legendre.legval(roots, polynomial) / legendre.legval(roots, derivative)
    slopes = legendre.legval(roots, derivative)
    return np.array([(1 + roots) / 2, 1 / ((1 - roots) * (1 + roots) * slopes * slopes)])
