"""One tree of a fitted estimator."""

from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._data.table import UserTable
from .._model.describe import condition, threshold_value
from .._model.ensemble import TreeEnsemble
from .._model.links import Votes
from .._model.model import Model
from .._training.trainer import learner_seed
from .cart import CART_CONSTRAINTS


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

        A split on categories or times has a `threshold` of NaN.
        """
        tree, schema = self._model.forest, self._model.schema
        splits, n_leaves = tree.splits, len(tree.counts)
        children = np.where(
            splits["children"] < 0, len(splits) + ~splits["children"], splits["children"]
        )
        columns = schema.columns[splits["feature"]]
        features, keys = splits["feature"].tolist(), splits["threshold"].tolist()
        thresholds = [
            np.nan if f in schema.encoded or j in schema.times else threshold_value(key, schema, j)
            for f, j, key in zip(features, columns.tolist(), keys, strict=True)
        ]
        rows = np.concatenate([np.zeros(len(splits)), tree.counts])
        for node in reversed(range(len(splits))):
            rows[node] = rows[children[node]].sum()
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
    def _leaf_predictions(self) -> np.ndarray:
        tree, labels = self._model.forest, self._whole.labels
        values = (tree.values if tree.width == 1 else tree.value_rows) / (
            self._model.scales[0] or 1
        )
        if labels is None or not isinstance(self._whole.link, Votes):
            return values
        return labels.decode(tree.outputs if labels.n_outputs > 1 else (values > 0).astype(int))

    def apply(self, X: UserTable) -> np.ndarray:
        """Each row's leaf."""
        alone = replace(self._whole, ensemble=self._model)
        return alone.leaves(self._booster._read(X), self._booster.n_jobs)[:, 0]

    def predict(self, X: UserTable) -> np.ndarray:
        """Each row's class under Discrete AdaBoost, and otherwise its leaf's value or values."""
        return self._leaf_predictions[self.apply(X)]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the gain of this tree's splits."""
        return self._model.importances(None)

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
                values = predictions[~node] if tree.width > 1 else [predictions[~node]]
                shown = ", ".join(f"{x:z.6g}" if isinstance(x, float) else repr(x) for x in values)
                text = f"{shown}  ({tree.counts[~node]:.0f} rows)"
            else:
                text = f"if {condition(tree, tree.splits[node], self._model.schema, names)}:"
                left, right = tree.splits["children"][node].tolist()
                pending += [(depth + 1, right), (depth, None), (depth + 1, left)]
            lines.append("    " * depth + text)
        return "\n".join(lines)
