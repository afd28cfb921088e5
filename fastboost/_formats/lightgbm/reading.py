"""A LightGBM document as one of our models."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._data.header import TINY, Header
from ..._model.model import Model
from ..._model.reweighting import Reweighting
from ..exchange.assembling import assemble, codes_in_sets, with_mean_in_baseline
from ..exchange.plain import PlainModel, PlainTree, Shape
from ..files import refusing_damage
from ..stored import require
from .columns import codings_of
from .document import (
    CATEGORICAL,
    DEFAULT_LEFT,
    MISSING_BITS,
    NAN_IS_MISSING,
    ZERO_IS_MISSING,
    Document,
    Tree,
)
from .objectives import purpose_of


def to_model(document: Document, pandas_columns: Sequence[int] | None = None) -> Model:
    """`pandas_columns` are those that had pandas' categorical type, or None to work them out."""
    with refusing_damage("this LightGBM model"):
        n_outputs, purpose = document.num_class, purpose_of(document)
        trees = [_plain(tree, n % n_outputs) for n, tree in enumerate(document.trees)]
        rates = np.array([tree.shrinkage for tree in document.trees[::n_outputs]], float)
        require(np.isfinite(rates), "a tree's shrinkage is not finite")
        codings = codings_of(document, codes_in_sets(trees), pandas_columns)
        n_columns = len(document.feature_names)
        plain = PlainModel(n_columns, codings, np.zeros(n_outputs), trees, n_outputs, rates)
        header = _header(document, plain)
        averages = document.average_output and len(trees) > 0
        ensemble = assemble(with_mean_in_baseline(plain) if averages else plain)
        if averages:
            shares = np.repeat(1 / np.arange(1, len(rates) + 1), n_outputs)
            forest = replace(ensemble.grown, weights=shares)
            ensemble = replace(ensemble, source=forest, reweighting=Reweighting(averages=True))
        return Model(header, ensemble, purpose.link, purpose.labels(n_outputs))


def stored_leaf_ids(trees: Sequence[Tree]) -> np.ndarray:
    """For each leaf of the model of these trees, its number in the document."""
    return np.concatenate([np.empty(0, np.intp), *(_plain(tree, 0).sources for tree in trees)])


def _names(document: Document) -> list[str] | None:
    """None for those that LightGBM gives to an array's columns, or to a frame's numbered ones."""
    names = document.feature_names
    numbered = all(name in (f"Column_{j}", str(j)) for j, name in enumerate(names))
    return None if numbered else list(names)


def _plain(tree: Tree, output: int) -> PlainTree:
    shape = Shape.of_splits(np.column_stack([tree.left_child, tree.right_child]))
    splits, leaves = shape.split_nodes, shape.leaf_nodes
    kinds, limits = tree.decision_type[splits], tree.threshold[splits]
    on_levels = kinds & CATEGORICAL > 0
    # Tiny values go where zero goes, and so does a gap in a column that had none in training.
    is_tiny = (limits >= -TINY) & (limits <= TINY)
    limits = np.where(is_tiny, np.where(limits < 0, np.nextafter(-TINY, -1), TINY), limits)
    missing_left = np.where(kinds & MISSING_BITS, kinds & DEFAULT_LEFT > 0, limits >= 0)
    counts, weights = tree.leaf_count[leaves].astype(float), tree.leaf_weight[leaves]
    return PlainTree(
        shape.children,
        shape.cut_leaves,
        tree.split_feature[splits],
        limits,
        missing_left & ~on_levels,
        tree.split_gain[splits],
        {s: tree.categories(splits[s]) for s in np.flatnonzero(on_levels).tolist()},
        on_levels,
        tree.leaf_value[leaves, None],
        counts,
        weights if weights.any() else counts,
        leaves,
        output,
    )


def _header(document: Document, plain: PlainModel) -> Header:
    """Zero is the marker for gaps if any split reads it so, except where a split parts the two."""
    marked, unmarked = set[int](), set[int]()
    for stored in document.trees:
        columns, kinds = stored.split_feature, stored.decision_type & ~DEFAULT_LEFT
        parts_zero = (stored.decision_type & DEFAULT_LEFT > 0) != (stored.threshold >= 0)
        marked.update(columns[kinds == ZERO_IS_MISSING].tolist())
        unmarked.update(columns[(kinds == NAN_IS_MISSING) & parts_zero].tolist())
    header = Header(plain.n_columns, _names(document), coded=plain.coded_columns)
    if not marked:
        return header
    for j in marked & (unmarked | plain.codings.keys()):
        name = document.feature_names[j]
        raise ValueError(f"in column {name!r}, zero is both missing and a value")
    return replace(header, missing=0.0, unmarked=tuple(sorted(unmarked | plain.codings.keys())))
