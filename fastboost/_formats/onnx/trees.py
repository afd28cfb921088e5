"""An ensemble's raw scores as an ONNX graph.

The graph computes in float64, as we do, so thresholds need no rounding: each input value takes the
side that it takes in `predict`.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ... import _kernels as kernels
from ..._data.header import Header
from ..._data.schema import Schema
from ..._model.ensemble import TreeEnsemble, whole_votes
from ..._model.forest import Forest
from .graph import ML, Graph
from .inputs import Inputs

_LESS_OR_EQUAL, _LESS, _MEMBER = 0, 1, 6  # TreeEnsemble's modes


def raw_scores(graph: Graph, model: TreeEnsemble, header: Header, dtype: np.dtype) -> str:
    """Declare the inputs, and return the raw scores, with shape (rows, outputs)."""
    forest, schema = model.forest.weighted().with_single_values(), model.schema
    used = np.unique(forest.splits["feature"])
    names: list[Any] = header.names or list(range(header.n_columns))
    for column in _given_columns(schema, used):
        _refuse_lossy(schema, column, names[column], dtype)
    features, positions = _features(graph, schema, used, names, dtype, header)
    if model.median_votes is None:
        sums = _trees(graph, forest, schema, features, positions, len(model.baseline))
        if header.offset_column is not None:
            offsets = graph.add("Gather", features, positions[[header.offset_column]], axis=1)
            sums = graph.add("Add", sums, offsets)
        return graph.add("Add", sums, model.baseline)
    forest = replace(forest, outputs=forest.leaf_trees)
    stages = _trees(graph, forest, schema, features, positions, len(forest))
    ordered, order = graph.add("TopK", stages, [len(forest)], n_outputs=2, largest=0)
    votes = whole_votes(model.median_votes)
    so_far = graph.add("CumSum", graph.add("Gather", votes, order), np.int64(1))
    short = graph.cast(graph.add("Less", so_far, (votes.sum() + 1) // 2), np.int64)
    return graph.add("GatherElements", ordered, graph.add("ReduceSum", short, [1]), axis=1)


def _given_columns(schema: Schema, features: np.ndarray) -> list[int]:
    """Those of the user's columns that some features are made from."""
    n, columns = schema.n_given, np.unique(schema.columns[features]).tolist()
    return sorted({k for j in columns for k in ([j] if j < n else schema.derived[j - n].columns)})


def _refuse_lossy(schema: Schema, column: int, name: Any, dtype: np.dtype) -> None:
    """A column that the trees split on must be able to reach them unchanged."""
    levels = schema.categories[column].levels if column in schema.categories else []
    numbers = [level for level in levels if not isinstance(level, str)]
    reading = schema.readings.get(column)
    if reading.spelling.notation != "iso" if reading else column in schema.times:
        return
    if reading is not None:
        problem = "holds times in a form of text that only Python reads. Convert it to datetimes"
    elif schema.kinds[column] != kernels.KeyKind.FLOAT_KEY:
        problem = "holds integers that are too large for a float64"
    elif 0 < len(numbers) < len(levels):
        problem = "has both text and numbers among its categories"
    elif lost := [number for number in numbers if not _holds(dtype, number)]:
        advice = ". Pass dtype=np.float64" if all(_holds(np.dtype(float), x) for x in lost) else ""
        problem = f"has the category {lost[0]!r}, which a {dtype} cannot hold{advice}"
    else:
        return
    raise ValueError(f"This model cannot be exported to ONNX: column {name!r} {problem}.")


def _holds(dtype: np.dtype, number: float) -> bool:
    in_range = abs(number) <= float(np.finfo(dtype).max) or abs(number) == np.inf
    return in_range and float(dtype.type(number)) == number


def _features(
    graph: Graph,
    schema: Schema,
    used: np.ndarray,
    names: list[Any],
    dtype: np.dtype,
    header: Header,
) -> tuple[str, np.ndarray]:
    """A matrix of the numeric columns and then the other features, and each one's place in it."""
    inputs = Inputs(graph, schema, names, dtype, header)
    parts = [] if inputs.numbers is None else [inputs.numbers]
    positions, by_column = inputs.places[schema.columns], dict[int, list[int]]()
    width = int(np.count_nonzero(inputs.in_numbers))
    for feature in used.tolist():
        if feature in schema.encoded:
            by_column.setdefault(int(schema.columns[feature]), []).append(feature)
        elif not inputs.in_numbers[feature]:
            parts.append(graph.add("Unsqueeze", inputs.number(feature).name, [1]))
            positions[feature], width = width, width + 1
    for column, features in by_column.items():
        table = np.column_stack([schema.encoded[f][1].lookup for f in features])
        parts.append(graph.add("Gather", table, inputs.slot_numbers(column)))
        positions[features], width = width + np.arange(len(features)), width + len(features)
    if not parts:  # no numbers and no splits: the trees only need the number of rows
        shape, zero = graph.add("Shape", graph.inputs[0].name), np.zeros(1)
        parts.append(graph.add("ConstantOfShape", shape, value=zero))
    return parts[0] if len(parts) == 1 else graph.add("Concat", *parts, axis=1), positions


def _microseconds(ticks: np.ndarray, dtype: str) -> np.ndarray:
    """Thresholds on times as float64, rounded down so that no later time passes them."""
    whole = ticks // 1000 if dtype.endswith("[ns]") else ticks
    rounded = whole.astype(float)
    return np.where(rounded.astype(np.int64) > whole, np.nextafter(rounded, -np.inf), rounded)


def _trees(
    graph: Graph, forest: Forest, schema: Schema, features: str, positions: np.ndarray, width: int
) -> str:
    splits, trees = forest.splits, forest.split_trees[:, None]
    children, is_leaf = splits["children"], splits["children"] < 0
    children = np.where(
        is_leaf, ~children + forest.leaf_offsets[trees], children + forest.split_offsets[trees]
    )

    keys, missing_left = splits["threshold"], splits["missing_left"]
    # Nothing is less than -inf, so such a split sends only the gaps left.
    only_gaps = keys == kernels.MISSING_KEY
    thresholds = np.where(only_gaps, -np.inf, np.copysign(np.abs(keys).view(float), keys))
    for column in schema.times:
        on_dates = (splits["feature"] == column) & ~only_gaps
        thresholds[on_dates] = _microseconds(keys[on_dates], schema.times[column])
    modes = np.where(only_gaps, _LESS, _LESS_OR_EQUAL).astype(np.uint8)

    # Level i is bin i + 1. A set lists its smaller side, which becomes the "true" branch.
    flipped, members = np.zeros(len(splits), bool), []
    for s in np.flatnonzero(splits["set_blocks"]).tolist():
        n_levels = schema.native_levels[splits["feature"][s]]
        right = forest.right_bins(splits[s])[1 : n_levels + 1]
        flipped[s] = 2 * right.sum() < n_levels
        if len(listed := np.flatnonzero(right == flipped[s])):
            modes[s] = _MEMBER
            members.append(np.append(listed, np.nan))
    children[flipped], is_leaf[flipped] = children[flipped, ::-1], is_leaf[flipped, ::-1]

    # A tree without splits is a node whose two branches are its leaf.
    bare = np.flatnonzero(forest.n_splits == 0)
    roots = forest.split_offsets[:-1].copy()
    roots[bare] = len(splits) + np.arange(len(bare))
    children = np.concatenate([children, np.tile(forest.leaf_offsets[bare], (2, 1)).T])
    is_leaf = np.concatenate([is_leaf, np.ones((len(bare), 2), bool)])

    def padded(values: np.ndarray) -> np.ndarray:
        return np.pad(values, (0, len(bare)))

    # onnxruntime 1.23 misreads a root whose branches have the same number, even if one is a node's
    # and the other a leaf's. A copy of the leaf has another number.
    clashes = np.flatnonzero(children[:, 0] == children[:, 1])
    leaves = np.append(np.arange(len(forest.values)), children[clashes, 0])
    children[clashes, is_leaf[clashes].argmax(axis=1)] = np.arange(len(forest.values), len(leaves))

    (true, false), (true_is_leaf, false_is_leaf) = children.T.tolist(), (1 * is_leaf.T).tolist()
    return graph.add(
        "TreeEnsemble", features, domain=ML, n_targets=width, tree_roots=roots.tolist(),
        nodes_featureids=padded(positions[splits["feature"]]).tolist(),
        nodes_modes=padded(modes), nodes_splits=padded(thresholds),
        nodes_missing_value_tracks_true=padded(1 * (missing_left ^ flipped)).tolist(),
        nodes_truenodeids=true, nodes_trueleafs=true_is_leaf,
        nodes_falsenodeids=false, nodes_falseleafs=false_is_leaf,
        membership_values=np.concatenate(members) if members else None,
        leaf_targetids=forest.outputs[leaves].tolist(), leaf_weights=forest.values[leaves],
    )  # fmt: skip
