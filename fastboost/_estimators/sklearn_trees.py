"""Our trees as scikit-learn's. `arrays` is the `tree_` of a TreeView."""

from types import SimpleNamespace
from typing import TypeVar

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from .._data.header import Header
from .._model.describe import column_name
from .._sklearn import plant_tree

Tree = TypeVar("Tree", DecisionTreeClassifier, DecisionTreeRegressor)


def subtree_sums(children: np.ndarray, of_leaves: np.ndarray) -> np.ndarray:
    """For each split, the sum over the leaves below it; and then each leaf's own."""
    sums = np.concatenate([np.zeros((len(children), *of_leaves.shape[1:])), of_leaves])
    for node in reversed(range(len(children))):
        sums[node] = sums[children[node]].sum(axis=0)
    return sums


def regression_tree(
    arrays: SimpleNamespace, header: Header, values: np.ndarray, covers: np.ndarray
) -> DecisionTreeRegressor:
    y = np.eye(2, values.shape[1])
    return _filled(DecisionTreeRegressor(), y, arrays, header, values[:, :, None], covers)


def class_tree(
    arrays: SimpleNamespace,
    header: Header,
    classes: np.ndarray,
    shares: np.ndarray,
    covers: np.ndarray,
) -> DecisionTreeClassifier:
    values, weights = shares[:, None, : len(classes)], covers / (covers.sum() or 1)
    return _filled(DecisionTreeClassifier(), classes, arrays, header, values, weights)


def _filled(
    tree: Tree,
    y: np.ndarray,
    arrays: SimpleNamespace,
    header: Header,
    values: np.ndarray,
    covers: np.ndarray,
) -> Tree:
    """`values` has the shape (leaves, outputs, classes). A split gets the mean of its leaves'."""
    for j in arrays.feature[np.isnan(arrays.threshold.astype(float))][:1]:
        raise ValueError(
            "A scikit-learn tree cannot split on the categories or times of column "
            f"{column_name(j, header.names)!r}. Use print() or fastboost.plot.tree instead."
        )
    if not np.isnan(header.missing):
        raise ValueError(f"A scikit-learn tree cannot read {header.missing:g} as missing.")
    covers = np.maximum(covers, 1e-200)
    children = np.c_[arrays.children_left, arrays.children_right][: len(covers) - 1]
    weights = subtree_sums(children, covers)
    means = subtree_sums(children, values * covers[:, None, None]) / weights[:, None, None]
    means[len(children) :] = values
    nodes = {
        "left_child": arrays.children_left,
        "right_child": arrays.children_right,
        "feature": arrays.feature,
        "threshold": arrays.threshold,
        "missing_go_to_left": arrays.missing_go_to_left,
        "n_node_samples": arrays.n_node_samples,
        "weighted_n_node_samples": weights,
        "impurity": np.nan,
    }
    plant_tree(tree, header.n_columns, y, nodes, means, arrays.max_depth)
    if header.names is not None:
        tree.feature_names_in_ = np.array(header.names, object)
    return tree
