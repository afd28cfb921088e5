"""One tree of a fitted estimator."""

from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from .. import _kernels as kernels
from .._data.table import UserTable
from .._model.describe import condition, threshold_value
from .._model.ensemble import TreeEnsemble
from .._model.links import NUMPY, MeanScores, Votes
from .._model.model import Model
from .._training.trainer import learner_seed
from .cart import CART_CONSTRAINTS
from .sklearn_trees import class_tree, regression_tree, subtree_sums


def tree_views(booster: Any) -> np.ndarray:
    """With shape (stages, trees in a stage), for an estimator that will not be fitted again."""
    trees = booster._fitted().trees
    views = np.empty(trees.n_stages * trees.trees_per_stage, object)
    views[:] = [TreeView(booster, tree) for tree in range(len(views))]
    return views.reshape(-1, trees.trees_per_stage)


class TreeView:
    """An entry of `estimators_`. It copies nothing, and `print` shows its splits and leaves.

    As with scikit-learn's trees, its predictions are from before the learning rate or the vote.
    """

    def __init__(self, booster: Any, number: int) -> None:
        self._booster, self._number = booster, number

    def __getstate__(self) -> dict[str, Any]:
        return {"_booster": self._booster, "_number": self._number}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._booster, self._number = state["_booster"], state["_number"]

    def __getattr__(self, name: str) -> Any:
        """The tree's parameters, as a scikit-learn tree has them."""
        if name not in CART_CONSTRAINTS:
            raise AttributeError(f"'TreeView' object has no attribute {name!r}")
        return getattr(getattr(self._booster, "estimator_", self._booster), name)

    @property
    def random_state(self) -> int:
        """The seed of the learners that it was grown with."""
        trees = self._whole.trees
        together = min(trees.trees_per_stage, len(trees.baseline) // trees.forest.width)
        return learner_seed(self._booster._history.seed, self._number // together)

    @cached_property
    def tree_(self) -> SimpleNamespace:
        """The nodes as arrays, named as in scikit-learn. Splits come first, then the leaves.

        A split on categories or times has a `threshold` of NaN. One that only parts off the gaps
        has minus infinity.
        """
        tree, schema = self._model.forest, self._model.schema
        splits, n_leaves = tree.splits, len(tree.counts)
        children = np.where(
            splits["children"] < 0, len(splits) + ~splits["children"], splits["children"]
        )
        columns = schema.columns[splits["feature"]]
        features, keys = splits["feature"].tolist(), splits["threshold"].tolist()
        thresholds = [
            np.nan if f in schema.encoded or j in schema.times
            else -np.inf if key == kernels.MISSING_KEY
            else threshold_value(key, schema, j)
            for f, j, key in zip(features, columns.tolist(), keys, strict=True)
        ]  # fmt: skip
        rows = subtree_sums(children, tree.counts)
        return SimpleNamespace(
            node_count=len(rows),
            n_leaves=n_leaves,
            max_depth=self.get_depth(),
            children_left=np.append(children[:, 0], [-1] * n_leaves),
            children_right=np.append(children[:, 1], [-1] * n_leaves),
            feature=np.append(columns, [-2] * n_leaves),
            threshold=np.append(thresholds, [-2.0] * n_leaves),
            missing_go_to_left=np.append(splits["missing_left"], [False] * n_leaves),
            n_node_samples=rows.astype(np.int64),
        )

    @property
    def _whole(self) -> Model:
        return self._booster._model

    @cached_property
    def _model(self) -> TreeEnsemble:
        return self._whole.trees.tree(self._number)

    @property
    def _leaf_values(self) -> np.ndarray:
        """With shape (leaves, width)."""
        return self._model.forest.value_rows / (self._model.scales[0] or 1)

    @property
    def _leaf_shares(self) -> np.ndarray | None:
        """If the tree is a classifier, each leaf's probability of each class."""
        link, labels, values = self._whole.link, self._whole.labels, self._leaf_values
        if labels is None or not isinstance(link, MeanScores):
            return None
        if not isinstance(link, Votes):
            return NUMPY.probabilities(np.ascontiguousarray(MeanScores().logits(values.T))).T
        chosen = self._model.forest.outputs if labels.n_outputs > 1 else values[:, 0] > 0
        return (chosen[:, None] == np.arange(labels.n_classes)).astype(float)

    @property
    def _leaf_predictions(self) -> np.ndarray:
        labels, shares, values = self._whole.labels, self._leaf_shares, self._leaf_values
        if labels is not None and shares is not None:
            return labels.decode(shares.argmax(axis=1))
        return values[:, 0] if values.shape[1] == 1 else values

    def apply(self, X: UserTable) -> np.ndarray:
        """Each row's leaf."""
        alone = replace(self._whole, ensemble=self._model)
        return alone.leaves(self._booster._read(X), self._booster.n_jobs)[:, 0]

    def predict(self, X: UserTable) -> np.ndarray:
        """Each row's class under Discrete AdaBoost or SAMME.R, and otherwise its leaf's values."""
        return self._leaf_predictions[self.apply(X)]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the gain of this tree's splits."""
        return self._model.importances(None)

    def to_sklearn(
        self,
        X: UserTable = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> DecisionTreeClassifier | DecisionTreeRegressor:
        """The tree as one of scikit-learn's, for `plot_tree`, `export_text` and the like.

        It predicts as this view does, though it rounds X to float32. A model keeps no impurities,
        so those are NaN. Under Discrete AdaBoost it keeps only each leaf's winning class, so a
        leaf's `value` gives that class all its weight.

        Parameters
        ----------
        X, y, sample_weight : default=None
            The training rows, for a tree of Discrete AdaBoost or SAMME.R. Each node then has the
            classes' true weights in that round, and their Gini impurity.

        Raises
        ------
        ValueError
            If the tree splits on categories or times, or reads a number as a gap.
        """
        forest, labels, shares = self._model.forest, self._whole.labels, self._leaf_shares
        has_rows = any(given is not None for given in (X, y, sample_weight))
        # A model from an early file has no covers.
        covers = np.where(np.isnan(forest.covers), forest.counts, forest.covers)
        if labels is None or shares is None:
            if has_rows:
                raise ValueError("to_sklearn takes rows only for a tree that predicts classes.")
            return regression_tree(self.tree_, self._whole.header, self._leaf_values, covers)
        if has_rows:
            sums = self._class_weights(X, y, sample_weight)
            covers, found = sums.sum(axis=1), sums.any(axis=1)
            shares[found] = sums[found] / covers[found, None]
        tree = class_tree(self.tree_, self._whole.header, labels.classes, shares, covers)
        if has_rows:
            tree.tree_.impurity[:] = 1 - np.square(tree.tree_.value[:, 0]).sum(axis=1)
        return tree

    def _class_weights(
        self, X: UserTable, y: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> np.ndarray:
        """Of each leaf and class, as the earlier stages leave them."""
        if X is None or y is None:
            raise ValueError("to_sklearn needs both X and y, or no rows at all.")
        weights = self._booster._row_weights(self._whole.stages(self._number), X, y, sample_weight)
        sums = np.zeros_like(self._leaf_shares)
        np.add.at(sums, (self.apply(X), self._booster._encode(y, len(weights), weights)), weights)
        return sums

    def get_n_leaves(self) -> int:
        return len(self._model.forest.counts)

    def get_depth(self) -> int:
        depths = [0]
        for leaf in self._model.forest.splits["leaf"].tolist():
            depths[leaf] += 1
            depths.append(depths[leaf])
        return max(depths)

    def __repr__(self) -> str:
        return f"<TreeView: {self.get_n_leaves()} leaves, depth {self.get_depth()}>"

    def __str__(self) -> str:
        tree, names = self._model.forest, getattr(self._booster, "feature_names_in_", None)
        predictions, lines = self._leaf_predictions.tolist(), []
        pending: list[tuple[int, int | None]] = [(0, 0 if len(tree.splits) else ~0)]
        while pending:
            depth, node = pending.pop()
            if node is None:
                text = "else:"
            elif node < 0:
                values = predictions[~node]
                values = values if isinstance(values, list) else [values]
                shown = ", ".join(f"{x:z.6g}" if isinstance(x, float) else repr(x) for x in values)
                text = f"{shown}  ({tree.counts[~node]:.0f} rows)"
            else:
                text = f"if {condition(tree, tree.splits[node], self._model.schema, names)}:"
                left, right = tree.splits["children"][node].tolist()
                pending += [(depth + 1, right), (depth, None), (depth + 1, left)]
            lines.append("    " * depth + text)
        return "\n".join(lines)
