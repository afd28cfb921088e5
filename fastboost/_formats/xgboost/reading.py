"""An XGBoost document as one of our models. This checks every index and size that it reads."""

from dataclasses import replace

import numpy as np

from ..._data.column import Level
from ..._data.header import Header
from ..._model.links import Link, Logit
from ..._model.model import Model
from ..exchange.assembling import MAX_COLUMNS, assemble, codes_in_sets
from ..exchange.plain import MAX_CODE, Coding, PlainModel, PlainTree, Shape
from ..files import refusing_damage
from ..stored import Fields, require
from .document import Document, booster_of, count, listed_numbers, numbers, version_of
from .levels import read_levels
from .objectives import objective_settings, purpose_of, to_margins

MAX_OUTPUTS = 2**20


def to_model(document: Document, use_levels: bool = True) -> Model:
    """Without `use_levels`, a categorical column's levels are its codes."""
    with refusing_damage("this XGBoost model"):
        learner, booster = Fields(document, "the model").part("learner"), booster_of(document)
        sizes = learner.part("learner_model_param")
        n_columns, n_outputs = count(sizes, "num_feature"), output_count(document)
        require(0 < n_columns <= MAX_COLUMNS, f"it must have from 1 to {MAX_COLUMNS} columns")
        purpose, order = purpose_of(document, n_outputs), stored_tree_order(document)
        trees = _trees(booster, n_outputs)
        trees, per_stage = [trees[n] for n in order], _trees_per_stage(booster, trees, n_outputs)
        plain = PlainModel(
            n_columns,
            _codings(
                learner, trees, read_levels(booster, n_columns) if use_levels else {}, n_columns
            ),
            _baseline(document, sizes, purpose.link, n_outputs),
            trees,
            per_stage,
            np.ones(len(trees) // per_stage),
        )
        ensemble = assemble(plain)
        if "weight_drop" in booster.values:
            weights, stored = np.ones(len(trees)), numbers(booster, "weight_drop", float)
            require(len(stored) <= len(trees) and np.isfinite(stored), "weight_drop is not valid")
            weights[: len(stored)] = stored
            ensemble = replace(ensemble, source=replace(ensemble.grown, weights=weights[order]))
        names = _texts(learner, "feature_names", n_columns)
        is_numbered = all(name == str(j) for j, name in enumerate(names))
        header = Header(
            n_columns, None if is_numbered else names, sparse_gaps=True, coded=plain.coded_columns
        )
        return Model(header, ensemble, purpose.link, purpose.labels(n_outputs))


def output_count(document: Document) -> int:
    sizes = Fields(document, "the model").part("learner").part("learner_model_param")
    n_outputs = max(count(sizes, "num_class"), count(sizes, "num_target", 1))
    require(0 < n_outputs <= MAX_OUTPUTS, "the number of outputs is out of range")
    return n_outputs


def stored_tree_order(document: Document) -> np.ndarray:
    """For each tree of `to_model`, its number in the document, which groups them by output."""
    booster = booster_of(document)
    outputs = numbers(booster, "tree_info", int, len(booster.get("trees", list)))
    by_output = np.argsort(outputs, kind="stable")
    turns = np.arange(len(outputs)) - np.searchsorted(outputs[by_output], outputs[by_output])
    return by_output[np.argsort(turns, kind="stable")]


def stored_leaf_ids(document: Document) -> np.ndarray:
    """For each leaf of `to_model`, its node's number in the document."""
    trees = _trees(booster_of(document), output_count(document))
    leaves = [trees[number].sources for number in stored_tree_order(document)]
    return np.concatenate([np.empty(0, np.intp), *leaves])


def _texts(learner: Fields, name: str, n_columns: int) -> list[str]:
    texts = learner.get(name, list) if name in learner.values else []
    require(len(texts) in (0, n_columns), f"{name} does not have an entry for each column")
    require(all(type(text) is str for text in texts), f"{name} is not all text")
    return list(texts)


def _baseline(document: Document, sizes: Fields, link: Link, n_outputs: int) -> np.ndarray:
    scores = listed_numbers(sizes.get("base_score", str))
    require(len(scores) in (1, n_outputs), "base_score does not fit the outputs")
    require(np.isfinite(scores), "base_score is not finite")
    is_raw = objective_settings(document)["objective"] == "binary:logitraw"
    if is_raw and version_of(document) < (1, 3, 1):
        link = Logit()  # until then, its base_score was a probability
    return to_margins(np.zeros(n_outputs) + scores, link)


def _trees_per_stage(booster: Fields, trees: list[PlainTree], n_outputs: int) -> int:
    """Those of a round, if all rounds are alike. Otherwise a stage has no parallel trees."""
    least = 1 if trees and trees[0].values.shape[1] > 1 else n_outputs
    sizes = {least * count(booster.part("gbtree_model_param"), "num_parallel_tree", 1)}
    if "iteration_indptr" in booster.values:
        sizes = set(np.diff(numbers(booster, "iteration_indptr", int)).tolist()) or sizes
    size = sizes.pop()
    is_even = not sizes and size > 0 and size % least == 0 and len(trees) % size == 0
    return size if is_even else least


def _codings(
    learner: Fields, trees: list[PlainTree], levels: dict[int, list[Level]], n_columns: int
) -> dict[int, Coding]:
    kinds, none = _texts(learner, "feature_types", n_columns), np.empty(0, np.int64)
    codes = {j: none for j, kind in enumerate(kinds) if kind == "c"} | codes_in_sets(trees)
    codings = {j: Coding.of_codes(each) for j, each in codes.items()}
    codings |= {j: Coding.listing(each) for j, each in levels.items()}
    return dict(sorted(codings.items()))


def _trees(booster: Fields, n_outputs: int) -> list[PlainTree]:
    parts = booster.parts("trees")
    n_trees = count(booster.part("gbtree_model_param"), "num_trees")
    require(n_trees == len(parts), f"it lists {n_trees} trees, but has {len(parts)}")
    require([part.get("id", int) for part in parts] == [*range(n_trees)], "a tree's id is wrong")
    outputs = numbers(booster, "tree_info", int, n_trees)
    require((outputs >= 0) & (outputs < n_outputs), "a tree's output is absent")
    return list(map(_tree, parts, outputs.tolist()))


def _tree(fields: Fields, output: int) -> PlainTree:
    n_nodes = count(fields.part("tree_param"), "num_nodes")
    width = count(fields.part("tree_param"), "size_leaf_vector", 1) or 1
    require(n_nodes > 0, "a tree has no nodes")
    left, right = (numbers(fields, f"{side}_children", int, n_nodes) for side in ("left", "right"))
    shape = Shape.of(left, right, left)  # children are numbered in the order of their splits
    splits, leaves = shape.split_nodes, shape.leaf_nodes
    conditions = numbers(fields, "split_conditions", float, n_nodes)
    if width == 1:
        values = conditions[leaves, None]
    elif "leaf_weights" in fields.values:  # whose row a leaf has in place of its right child
        rows = numbers(fields, "leaf_weights", float, len(leaves) * width).reshape(-1, width)
        require((right[leaves] >= 0) & (right[leaves] < len(rows)), "a leaf's values are absent")
        values = rows[right[leaves]]
    else:
        values = numbers(fields, "base_weights", float, n_nodes * width).reshape(-1, width)[leaves]
    # The first trees with vector leaves had neither of these.
    gains, covers = (
        numbers(fields, name, float, n_nodes) if name in fields.values else np.ones(n_nodes)
        for name in ("loss_changes", "sum_hessian")
    )
    sets = _sets(fields, n_nodes)
    members = {s: sets[node] for s, node in enumerate(splits.tolist()) if node in sets}
    limits = conditions[splits]
    limits[list(members)] = 0
    require(~np.isnan(limits), "a threshold is not a number")
    return PlainTree(
        shape.children,
        shape.cut_leaves,
        numbers(fields, "split_indices", int, n_nodes)[splits],
        _greatest_below(limits),
        numbers(fields, "default_left", int, n_nodes)[splits] != 0,
        gains[splits],
        members,
        np.zeros(len(splits), bool),
        values,
        covers[leaves].clip(0, 2**62),  # XGBoost counts no rows, and explains by the covers
        covers[leaves],
        leaves,
        output,
    )


def _sets(fields: Fields, n_nodes: int) -> dict[int, np.ndarray]:
    """For each node that splits by levels, the codes that go right."""
    if "split_type" not in fields.values:
        return {}
    kinds = numbers(fields, "split_type", int, n_nodes)
    if not kinds.any():
        return {}
    nodes, codes = numbers(fields, "categories_nodes", int), numbers(fields, "categories", int)
    require(np.array_equal(nodes, np.flatnonzero(kinds == 1)), "categories_nodes is wrong")
    require(np.isin(kinds, [0, 1]), "a split_type is unknown")
    require((codes >= 0) & (codes <= MAX_CODE), "a category's code is out of range")
    starts = numbers(fields, "categories_segments", int, len(nodes))
    sizes = numbers(fields, "categories_sizes", int, len(nodes))
    require((sizes >= 0) & (sizes <= len(codes)), "categories_sizes is out of range")
    fits = sizes.sum() == len(codes) and starts == np.cumsum(sizes) - sizes
    require(fits, "categories_segments does not share out the categories")
    return dict(zip(nodes.tolist(), np.split(codes, starts[1:]), strict=True))


def _greatest_below(limits: np.ndarray) -> np.ndarray:
    """For each float32, the greatest float64 that is still below it once rounded to a float32."""
    with np.errstate(over="ignore"):
        below = np.nextafter(limits.astype(np.float32), np.float32(-np.inf)).astype(float)
        # Rounding treats infinity as the next power of two.
        middles = (below.clip(-(2.0**128), None) + limits.clip(None, 2.0**128)) / 2
        rounds_down = middles.astype(np.float32) < limits
    return np.where(rounds_down, middles, np.nextafter(middles, -np.inf))
