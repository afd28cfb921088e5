"""SHAP values for a sum of trees. `shap.pxi` and `background.pxi` derive the methods."""

from functools import cache, cached_property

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


def raw_shap_values(
    model: TreeEnsemble, table: Table, n_threads: int, background: Table | None = None
) -> np.ndarray:
    """With shape (rows, columns, outputs). They are path-dependent unless there is a background."""
    if background is not None and background.n_rows == 0:
        raise ValueError("The background has no rows.")
    values = np.zeros((table.n_rows, model.schema.n_columns, len(model.baseline)))
    if len(model.forest.splits) == 0:
        return values
    games, bins = _Games.of(model), model.prepare(table, n_threads)
    forest, nodes, columns = games.forest, games.nodes, games.columns
    if background is None:
        kernels.tree_shap(bins, forest, nodes, *games.walks, columns, values, n_threads)
    else:
        others = model.prepare(background, n_threads)
        kernels.background_shap(bins, others, forest, nodes, columns, values, n_threads)
    return model.schema.credited(values, axis=1)


def raw_interactions(model: TreeEnsemble, table: Table, n_threads: int) -> np.ndarray:
    """With shape (rows, columns, columns, outputs)."""
    schema = model.schema
    values = np.zeros((table.n_rows, schema.n_columns, schema.n_columns, len(model.baseline)))
    if len(model.forest.splits) == 0:
        return values
    games, bins = _Games.of(model), model.prepare(table, n_threads)
    forest, nodes, columns = games.forest, games.nodes, games.columns
    pairs = _pairs(forest, nodes, len(columns))
    kernels.tree_shap(bins, forest, nodes, *games.walks, columns, values, n_threads, pairs)
    return schema.credited(schema.credited(values, axis=1), axis=2)


class _Games:
    """What the kernels need to know of an ensemble, whatever the rows."""

    def __init__(self, model: TreeEnsemble) -> None:
        # The players are the user's columns, however many features a column makes.
        split_columns = model.schema.columns[model.forest.splits["feature"]]
        self.columns, players = np.unique(split_columns, return_inverse=True)  # of each player
        self.forest = model._binned[0]
        self.nodes = kernels.shap_nodes(self.forest, _positive_counts(self.forest), players)

    @classmethod
    def of(cls, model: TreeEnsemble) -> "_Games":
        """Kept as long as the ensemble, since it takes longer than explaining a row does."""
        if "_games" not in vars(model):
            vars(model)["_games"] = cls(model)
        return vars(model)["_games"]

    @cached_property
    def walks(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _plan_walks(self.forest, self.nodes["n_players"])


def _pairs(forest: Forest, nodes: np.ndarray, n_players: int) -> np.ndarray:
    """The pairs of players that share a path, with shape (pairs, 2)."""
    meet = np.zeros((n_players, n_players), bool)
    parents = nodes["parent"] + forest.split_offsets[forest.split_trees]
    players, is_root = nodes["player"].copy(), nodes["level"] == 1
    below = above = np.arange(len(nodes))
    while (climbing := ~is_root[above]).any():
        below, above = below[climbing], parents[above[climbing]]
        meet[players[below], players[above]] = True
    return np.ascontiguousarray(np.argwhere(np.triu(meet | meet.T, 1)), np.int64)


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
