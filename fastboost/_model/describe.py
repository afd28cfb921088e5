"""Splits and trees in the user's terms."""

from typing import Any

import numpy as np

from .. import _kernels as kernels
from .._data.schema import Schema
from .ensemble import TreeEnsemble
from .forest import Forest


def threshold_value(key: int, schema: Schema, column: int) -> Any:
    """The greatest value that goes left."""
    if column in schema.times:
        return np.int64(key).astype(schema.times[column])
    if schema.kinds[column] != kernels.KeyKind.FLOAT_KEY:
        return key + 2**63 * int(schema.kinds[column] == kernels.KeyKind.UNSIGNED_KEY)
    return _as_float(key)


def _as_float(key: int) -> float:
    return float(np.copysign(np.int64(abs(key)).view(np.float64), key))


def missing_left(forest: Forest, split: np.void, schema: Schema) -> bool:
    """Whether a missing value goes left. A level that is unknown need not go the same way."""
    if int(split["feature"]) in schema.encoded:
        return bool(left_slots(forest, split, schema)[-2])
    return bool(split["missing_left"])


def left_slots(forest: Forest, split: np.void, schema: Schema) -> np.ndarray:
    """Whether each level goes left, and then whether a null and an unknown level do."""
    values = schema.encoded[int(split["feature"])][1].lookup
    if split["set_blocks"]:
        bins = np.nan_to_num(values + 1).astype(int)
        return ~forest.right_bins(split)[bins]
    if split["threshold"] == kernels.MISSING_KEY:
        return np.isnan(values)
    limit = _as_float(int(split["threshold"]))
    return np.where(np.isnan(values), split["missing_left"], values <= limit)


def column_name(column: int, names: Any) -> str:
    return f"x[{column}]" if names is None else str(names[column])


def name_or_formula(column: int, schema: Schema, names: Any) -> str:
    if column < schema.n_given:
        return column_name(column, names)
    formula = schema.derived[column - schema.n_given]
    return formula.spelled([column_name(j, names) for j in formula.columns])


def condition(
    forest: Forest, split: np.void, schema: Schema, names: Any, max_levels: int | None = 8
) -> str:
    """What the rows that go left satisfy."""
    column = int(schema.columns[split["feature"]])
    name = name_or_formula(column, schema, names)
    if int(split["feature"]) in schema.encoded:
        return f"{name} {_level_test(forest, split, schema, max_levels)}"
    if split["threshold"] == kernels.MISSING_KEY:
        return f"{name} is missing"
    value = threshold_value(int(split["threshold"]), schema, column)
    if isinstance(value, np.datetime64):
        value = np.datetime_as_string(value, unit="auto")
    test = f"<= {value:.7g}" if isinstance(value, float) else f"<= {value}"
    return f"{name} {test}{' or missing' * bool(split['missing_left'])}"


def _level_test(forest: Forest, split: np.void, schema: Schema, max_levels: int | None) -> str:
    """Unknown levels count as missing, unless the feature tells them from nulls."""
    column, encoded = schema.encoded[int(split["feature"])]
    goes_left = left_slots(forest, split, schema)
    # A cell that is only a number is a gap to the column's levels.
    gap = "no known level" if schema.beside_numbers[split["feature"]] else "missing"
    others = [gap] * bool(goes_left[-2])
    others += ["unknown"] * bool(goes_left[-1] and not np.isnan(encoded.null))
    left = np.flatnonzero(goes_left[:-2])
    if len(left) == 0:
        return f"is {' or '.join(others)}" if others else "in {}"
    shown = [repr(schema.categories[column].levels[i]) for i in left[:max_levels]]
    more = [f"and {len(left) - len(shown)} more"] * (len(left) > len(shown))
    return " or ".join([f"in {{{', '.join(shown + more)}}}", *others])


def node_table(model: TreeEnsemble, names: Any, max_levels: int | None) -> dict[str, np.ndarray]:
    """A row for each node, tree by tree. A tree's splits come first, then its leaves.

    The value of a leaf that adds to several outputs is a tuple, and its output is the first.
    """
    forest, schema, splits = model.forest.weighted(), model.schema, model.forest.splits
    sizes, trees = forest.n_splits, forest.split_trees
    node_trees = np.repeat(np.arange(len(forest)), 2 * sizes + 1)
    roots = forest.split_offsets[:-1] + forest.leaf_offsets[:-1]
    nodes = np.arange(len(node_trees)) - roots[node_trees]
    is_split = nodes < sizes[node_trees]

    def merged(of_splits: Any, of_leaves: Any, dtype: type) -> np.ndarray:
        column: np.ndarray = np.empty(len(nodes), dtype)
        column[is_split], column[~is_split] = of_splits, of_leaves
        return column

    children = splits["children"]
    children = np.where(children < 0, sizes[trees, None] + ~children, children)
    families = np.column_stack([np.flatnonzero(is_split), children + roots[trees, None]]).tolist()
    depths, counts = np.zeros(len(nodes), np.int64), merged(0, forest.counts, float)
    for parent, left, right in families:
        depths[left] = depths[right] = depths[parent] + 1
    for parent, left, right in reversed(families):
        counts[parent] = counts[left] + counts[right]
    columns = schema.columns[splits["feature"]]
    conditions = [condition(forest, split, schema, names, max_levels) for split in splits]
    if forest.width == 1:
        values = merged(np.nan, forest.values, float)
    else:
        values = merged(np.nan, np.fromiter(map(tuple, forest.value_rows.tolist()), object), object)
    return {
        "tree": node_trees,
        "stage": node_trees // model.trees_per_stage,
        "node": nodes,
        "depth": depths,
        "rows": counts,
        "column": merged([name_or_formula(j, schema, names) for j in columns.tolist()], "", object),
        "condition": merged(conditions, "", object),
        "threshold": merged([_number(split, schema) for split in splits], np.nan, float),
        "missing_left": merged([missing_left(forest, s, schema) for s in splits], False, bool),
        "left": merged(children[:, 0], -1, np.int64),
        "right": merged(children[:, 1], -1, np.int64),
        "gain": merged(splits["gain"], np.nan, float),
        "leaf": np.where(is_split, -1, nodes - sizes[node_trees]),
        "output": merged(-1, forest.outputs, np.int64),
        "value": values,
    }


def _number(split: np.void, schema: Schema) -> float:
    """The threshold, if the split compares numbers with one."""
    column, key = int(schema.columns[split["feature"]]), int(split["threshold"])
    on_levels = int(split["feature"]) in schema.encoded
    if on_levels or column in schema.times or key == kernels.MISSING_KEY:
        return np.nan
    return float(threshold_value(key, schema, column))
