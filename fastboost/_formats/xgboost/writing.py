"""One of our models as an XGBoost document."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._model.links import Identity, Link, Log, RisingSteps
from ..._model.model import Model
from ..exchange.errors import CannotExport, exporting
from ..exchange.flattening import UNKNOWN_SLOT, Flat, leaf_numbers
from ..exchange.plain import PlainModel, PlainTree
from .document import Document, as_float32
from .levels import write_levels
from .objectives import settings_for, stored_link, to_base_scores, to_margins, write_objective

VERSION = [3, 4, 0]  # of XGBoost, whose layout and meanings this follows
SMALLEST, LARGEST = np.finfo(np.float32).tiny, np.finfo(np.float32).max
_RAW = {"objective": "reg:squarederror"}

CHANCE_MERGES = 0.02  # of a column's thresholds


def to_document(
    model: Model,
    *,
    objective: str | Mapping[str, object] | None = None,
    settings: Mapping[str, object] | None = None,
    feature_names: Sequence[str] | None = None,
    feature_types: Sequence[str] | None = None,
    attributes: Mapping[str, str] | None = None,
    coded: Collection[int] | None = None,
    lenient: bool = False,
    portable: bool = False,
) -> Document:
    """`objective` is a name, or XGBoost's parameters. Without it, the model's link and an
    estimator's `settings` choose one. `coded` and `lenient` are those of `Flat.of`.
    A `portable` document has one `base_score` for all outputs, as XGBoost needs before 3.1.

    XGBoost is told the marker for gaps with each table, so the document leaves out the model's.
    """
    header, n_outputs = model.header, model.n_outputs
    names = list(feature_names or header.names or ())
    with exporting("XGBoost"):
        flat = Flat.of(model, UNKNOWN_SLOT, coded, lenient)
        flat = flat.in_log_odds() if objective is None else flat
        try:
            given = objective or settings_for(
                flat.link, n_outputs, bool(model.labels), settings or {}
            )
            part = write_objective(
                {"objective": given} if isinstance(given, str) else given, n_outputs
            )
            link = stored_link(part, n_outputs, flat.link)
        except CannotExport:
            if not lenient:
                raise
            part, link = write_objective(_RAW, n_outputs), Identity()
        plain, base_score = _with_base_score(flat.plain, link, portable)
        shown: list[Any] = names or [*range(header.n_columns)]
        if not lenient:
            _check_float32(plain, shown)
        booster = _booster(plain) | {"cats": write_levels(plain, shown, lenient)}
    if feature_types is None and (names or plain.codings):
        feature_types = ["c" if j in plain.codings else "float" for j in range(header.n_columns)]
    has_classes = part["name"].startswith("multi:")
    learner = {
        "attributes": dict(attributes or {}),
        "feature_names": names,
        "feature_types": list(feature_types or ()),
        "gradient_booster": {"model": booster, "name": "gbtree"},
        "learner_model_param": {
            "base_score": base_score,
            "boost_from_average": "0",
            "num_class": str(n_outputs if has_classes else 0),
            "num_feature": str(header.n_columns),
            "num_target": str(1 if has_classes else n_outputs),
        },
        "objective": part,
    }
    return {"learner": learner, "version": list(VERSION)}


def leaf_ids(model: Model) -> np.ndarray:
    """For each of the model's leaves, its node's number in its tree of `to_document`."""
    trees = list(map(_oriented, Flat.of(model, UNKNOWN_SLOT, None, lenient=True).plain.trees))
    return leaf_numbers(trees, [_node_numbers(tree)[1] for tree in trees])


def tree_order(model: Model) -> np.ndarray:
    """For each tree of `to_document`, its number in the model."""
    forest = model.trees.forest
    return _by_output(forest.outputs[forest.leaf_offsets[:-1]], model.trees.trees_per_stage)


def _by_output(outputs: np.ndarray, trees_per_stage: int) -> np.ndarray:
    """XGBoost keeps the parallel trees of an output together."""
    return np.lexsort([outputs, np.arange(len(outputs)) // trees_per_stage])


def _with_base_score(plain: PlainModel, link: Link, portable: bool) -> tuple[PlainModel, str]:
    """What of the baseline a float32 `base_score` cannot carry moves into the first trees."""
    scores = as_float32(to_base_scores(plain.baseline, link))
    is_lost = ~np.isfinite(scores) | (isinstance(link, Log) and scores < SMALLEST)
    is_uneven = portable and len(set(scores)) > 1 and not isinstance(link, RisingSteps)
    if is_lost.any() or is_uneven:
        scores = as_float32(to_base_scores(np.zeros(len(scores)), link))
    rest = plain.baseline - to_margins(scores.astype(float), link)
    if (np.abs(rest) > 1e-6 * np.maximum(np.abs(plain.baseline), 1)).any():
        plain = replace(plain, baseline=rest).with_baseline_in_trees()
    words = [np.format_float_scientific(score, trim="-").upper() for score in scores]
    return plain, words[0] if len(set(words)) == 1 else f"[{','.join(words)}]"


def _limits(thresholds: np.ndarray) -> np.ndarray:
    """The least float32 above each threshold. XGBoost sends the values below it left."""
    rounded = thresholds.clip(-LARGEST, LARGEST).astype(np.float32)
    above = np.where(rounded > thresholds, rounded, np.nextafter(rounded, LARGEST))
    return np.where(np.isnan(thresholds), -LARGEST, above)


def _check_float32(plain: PlainModel, names: list[Any]) -> None:
    if any(np.abs(tree.values).max() > LARGEST for tree in plain.trees):
        raise CannotExport("its leaves are too large for a float32")
    pairs = [np.column_stack([t.columns, t.thresholds])[~t.on_levels] for t in plain.trees]
    found = np.concatenate([np.empty((0, 2)), *pairs])
    columns, thresholds, merged = _merging(found)
    for j in np.unique(columns[merged]):
        own = columns == j
        # Separate fits have their own bins, so a few of a continued model's thresholds may meet by
        # chance. One tree's meet only where values lie between them.
        in_one_tree = (_merging(each[each[:, 0] == j])[2].any() for each in pairs)
        if merged[own].mean() > CHANCE_MERGES or any(in_one_tree):
            raise CannotExport(
                f"column {names[int(j)]!r} has values near {thresholds[own & merged][0]:.9g} that "
                "a float32 cannot tell apart. Fit on float32 values"
            )


def _merging(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct columns and thresholds, and whether a float32 merges each with the last."""
    # Complex numbers sort as pairs do, and far sooner than rows.
    distinct = np.unique(pairs[np.isfinite(pairs[:, 1])].view(complex))
    columns, thresholds = distinct.real, distinct.imag
    merged = np.zeros(len(columns), bool)
    merged[1:] = (np.diff(columns) == 0) & (_limits(thresholds[1:]) == _limits(thresholds[:-1]))
    # LightGBM's midpoint of two values differs from ours in its last bits.
    merged[1:] &= np.diff(thresholds) > 2 * np.spacing(np.abs(thresholds[1:]))
    return columns, thresholds, merged


def _booster(plain: PlainModel) -> dict[str, Any]:
    per_stage, outputs = plain.trees_per_stage, np.array([tree.output for tree in plain.trees], int)
    order = _by_output(outputs, per_stage).tolist()
    width = plain.trees[0].values.shape[1] if order else 1
    return {
        "gbtree_model_param": {
            "num_parallel_tree": str(max(per_stage * width // len(plain.baseline), 1)),
            "num_trees": str(len(order)),
        },
        "iteration_indptr": list(range(0, len(order) + 1, per_stage)),
        "tree_info": outputs[order].tolist(),
        "trees": [
            _tree(_oriented(plain.trees[t]), plain.scales[t // per_stage], plain) | {"id": number}
            for number, t in enumerate(order)
        ],
    }


def _oriented(tree: PlainTree) -> PlainTree:
    """XGBoost sends a set's members right, and has no limit that every number is below."""
    only_gaps_right = (tree.thresholds >= LARGEST) & ~tree.missing_left
    return tree.mirrored(np.where(tree.on_levels, tree.members_left, only_gaps_right))


def _node_numbers(tree: PlainTree) -> tuple[np.ndarray, np.ndarray]:
    """Of the splits and of the leaves. The children of split s are 2s + 1 and 2s + 2."""
    children, n = tree.children.ravel(), tree.n_splits
    numbers = np.zeros(2 * n + 1, np.intp)
    numbers[np.where(children < 0, n + ~children, children)] = np.arange(1, 2 * n + 1)
    return numbers[:n], numbers[n:]


@np.errstate(over="ignore")
def _tree(tree: PlainTree, rate: float, plain: PlainModel) -> dict[str, Any]:
    (splits, leaves), (n_leaves, width) = _node_numbers(tree), tree.values.shape
    n_nodes, lefts = 2 * n_leaves - 1, 2 * np.arange(n_leaves - 1) + 1

    def by_node(dtype: type, of_splits: object, of_leaves: object = 0) -> np.ndarray:
        nodes: np.ndarray = np.empty((n_nodes, *getattr(of_leaves, "shape", ())[1:]), dtype)
        nodes[splits], nodes[leaves] = of_splits, of_leaves
        is_finite = dtype is not np.float32 or np.isfinite(nodes).all()
        return nodes.ravel() if is_finite else np.nan_to_num(nodes.ravel())

    # A set may not be empty, so one that parts off only the nulls lists a code without a level.
    sets = {
        splits[s]: codes
        if len(codes)
        else plain.codings[tree.columns[s]].codes.max(initial=-1, keepdims=True) + 1
        for s, codes in tree.members.items()
    }
    nodes = sorted(sets)
    sizes = np.array([len(sets[node]) for node in nodes], np.int64)
    limits = np.where(tree.on_levels, 0, _limits(tree.thresholds))
    # Base weights are from before the learning rate, except where older versions predict by them.
    rate = rate if width == 1 and rate > 0 else 1
    in_order = np.argsort(leaves)
    fields = {
        "base_weights": by_node(np.float32, tree.inner_values() / rate, tree.values / rate),
        "categories": np.concatenate([sizes[:0], *map(sets.get, nodes)]).astype(np.int32),
        "categories_nodes": np.array(nodes, np.int32),
        "categories_segments": np.cumsum(sizes) - sizes,
        "categories_sizes": sizes,
        "default_left": by_node(np.uint8, tree.missing_left),
        "left_children": by_node(np.int32, lefts, -1),
        "loss_changes": by_node(np.float32, tree.gains),
        "parents": np.append([2**31 - 1 if width == 1 else -1], splits.repeat(2)).astype(np.int32),
        "right_children": by_node(np.int32, lefts + 1, -1 if width == 1 else np.argsort(in_order)),
        "split_conditions": by_node(np.float32, limits, tree.values[:, 0] if width == 1 else 0),
        "split_indices": by_node(np.int32, tree.columns),
        "split_type": by_node(np.uint8, tree.on_levels),
        "sum_hessian": by_node(np.float32, tree.totals(tree.covers), tree.covers),
    }
    if width > 1:
        fields["leaf_weights"] = as_float32(tree.values[in_order].ravel())
    counts = {"num_deleted": 0, "num_feature": plain.n_columns, "num_nodes": n_nodes}
    counts["size_leaf_vector"] = width
    return fields | {"tree_param": {name: str(number) for name, number in counts.items()}}
