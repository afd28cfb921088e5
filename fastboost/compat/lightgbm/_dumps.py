"""A model's text as LightGBM's nested dicts, and as its table of nodes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._formats.lightgbm import Document, Tree

Node = dict[str, Any]
# The bits of a split's decision_type: its lowest two are flags, and the next two choose a rule.
CATEGORICAL, DEFAULT_LEFT, MISSING_TYPES = 1, 2, ("None", "Zero", "NaN", "NaN")
LARGEST = 1e300  # LightGBM's JSON has this for an infinity
NODE_COLUMNS = """
    tree_index node_depth node_index left_child right_child parent_index split_feature split_gain
    threshold decision_type missing_direction missing_type value weight count
""".split()  # noqa: SIM905


def dump(document: Document, importances: np.ndarray) -> dict[str, Any]:
    names = document.feature_names
    infos = zip(names, document.feature_infos, strict=True)
    header = "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx"
    return {
        "name": "tree",
        "version": "v4",
        **{name: getattr(document, name) for name in header},
        **({} if document.objective == "custom" else {"objective": document.objective}),
        "average_output": document.average_output,
        "feature_names": list(names),
        "monotone_constraints": list(document.monotone_constraints),
        "feature_infos": {name: _feature_info(info) for name, info in infos if info != "none"},
        "tree_info": [
            {
                "tree_index": number,
                "num_leaves": tree.num_leaves,
                "num_cat": tree.num_cat,
                "shrinkage": float(tree.shrinkage),
                "tree_structure": root_of(tree),
            }
            for number, tree in enumerate(document.trees)
        ],
        "feature_importances": {
            n: x for n, x in zip(names, importances.tolist(), strict=True) if x
        },
        "pandas_categorical": document.pandas_categorical,
    }


def _feature_info(text: str) -> dict[str, Any]:
    """From "[least:greatest]", or from the codes of a categorical column."""
    is_range = text.startswith("[")
    values = [(float if is_range else int)(x) for x in text.strip("[]").split(":")]
    return {"min_value": min(values), "max_value": max(values), "values": values * (not is_range)}


def root_of(tree: Tree) -> Node:
    def records(**fields: np.ndarray) -> list[Node]:
        columns = [np.asarray(values).tolist() for values in fields.values()]
        return [dict(zip(fields, row, strict=True)) for row in zip(*columns, strict=True)]

    if tree.num_leaves == 1:
        count = int(tree.leaf_count[0]) if len(tree.leaf_count) else 0
        return {"leaf_value": float(tree.leaf_value[0]), "leaf_count": count}
    decisions = np.asarray(tree.decision_type, int)
    leaves = records(
        leaf_index=np.arange(tree.num_leaves),
        leaf_value=tree.leaf_value,
        leaf_weight=tree.leaf_weight,
        leaf_count=tree.leaf_count,
    )
    splits = records(
        split_index=np.arange(len(decisions)),
        split_feature=tree.split_feature,
        split_gain=tree.split_gain,
        threshold=np.clip(tree.threshold, -LARGEST, LARGEST),
        decision_type=np.where(decisions & CATEGORICAL, "==", "<="),
        default_left=decisions & DEFAULT_LEFT > 0,
        missing_type=np.array(MISSING_TYPES)[decisions >> 2 & 3],
        internal_value=tree.internal_value,
        internal_weight=tree.internal_weight,
        internal_count=tree.internal_count,
        left_child=tree.left_child,
        right_child=tree.right_child,
    )
    for number, split in enumerate(splits):
        if split["decision_type"] == "==":
            split["threshold"] = "||".join(map(str, tree.categories(number)))
        for side in "left_child", "right_child":
            split[side] = splits[split[side]] if split[side] >= 0 else leaves[~split[side]]
    return splits[0]


def walk(root: Node) -> Iterator[tuple[Node, Node | None, int]]:
    """Each node with its parent and its depth from 1, before its left and then its right side."""
    waiting: list[tuple[Node, Node | None, int]] = [(root, None, 1)]
    while waiting:
        node, _, depth = found = waiting.pop()
        yield found
        if "split_index" in node:
            waiting += [(node[side], node, depth + 1) for side in ("right_child", "left_child")]


def node_rows(document: Document) -> Iterator[list[Any]]:
    """With the columns NODE_COLUMNS."""
    for number, tree in enumerate(document.trees):
        for node, parent, depth in walk(root_of(tree)):
            row = dict.fromkeys(NODE_COLUMNS) | {"tree_index": number, "node_depth": depth}
            row |= {"node_index": _name(node, number), "parent_index": _name(parent, number)}
            if "split_index" in node:
                row |= {key: node[key] for key in row.keys() & node.keys()}
                row |= {side: _name(node[side], number) for side in ("left_child", "right_child")}
                row |= {key: node[f"internal_{key}"] for key in ("value", "weight", "count")}
                row["split_feature"] = document.feature_names[node["split_feature"]]
                row["missing_direction"] = "left" if node["default_left"] else "right"
            else:
                keys = ("value",) if parent is None else ("value", "weight", "count")
                row |= {key: node[f"leaf_{key}"] for key in keys}
            yield list(row.values())


def _name(node: Node | None, tree: int) -> str | None:
    if node is None:
        return None
    if "split_index" in node:
        return f"{tree}-S{node['split_index']}"
    return f"{tree}-L{node.get('leaf_index', 0)}"
