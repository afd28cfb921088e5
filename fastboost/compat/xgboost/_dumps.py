"""A model's trees as XGBoost's text, JSON, Graphviz source and table."""

import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from .._plots import new_digraph, plain_label

TABLE_TYPES = {
    **dict.fromkeys(["Tree", "Target", "Node"], "Int64"),
    **dict.fromkeys(["ID", "Feature"], "string"),
    "Split": "Float64",
    **dict.fromkeys(["Yes", "No", "Missing"], "string"),
    **dict.fromkeys(["Gain", "Cover"], "Float64"),
    "Category": "object",
}
Node = dict[str, Any]  # as in XGBoost's dump to JSON, with its statistics


@dataclass
class Features:
    """A dump shows the splits of indicators, whole numbers and levels each in its own way."""

    names: list[str]
    types: list[str]

    @classmethod
    def of(
        cls, fmap: Any, names: list[str] | None, types: list[str] | None, n_columns: int
    ) -> "Features":
        """`fmap` is empty, or the path of a file with a number, a name and a type on each line."""
        if os.fspath(fmap):
            names, types = _read_feature_map(os.path.expanduser(fmap))
        names, types = names or [f"f{j}" for j in range(n_columns)], types or ["q"] * n_columns
        if min(len(names), len(types)) < n_columns:
            raise ValueError(
                f"There must be a feature name and type for each of {n_columns} columns."
            )
        return cls(names, types)


def _read_feature_map(path: str) -> tuple[list[str], list[str]]:
    if not os.path.isfile(path):
        raise ValueError(f"Cannot open fmap={path!r}: there is no such file.")
    with open(path, encoding="utf-8") as file:
        lines = [words for line in file if (words := line.split())]
    if any(len(words) != 3 or words[0] != str(j) for j, words in enumerate(lines)):
        raise ValueError("Each line of fmap must have the next column's number, name and type.")
    return [words[1] for words in lines], [words[2] for words in lines]


def nodes(tree: dict[str, Any], features: Features) -> Iterator[tuple[int, Node]]:
    """Each node with its depth, in preorder. `tree` is one of a model file's."""
    tree = {key: np.asarray(value).tolist() for key, value in tree.items()}
    sets = zip(*(tree[f"categories_{x}"] for x in ("nodes", "segments", "sizes")), strict=True)
    levels = {at: tree["categories"][start : start + size] for at, start, size in sets}
    width, waiting = int(tree["tree_param"]["size_leaf_vector"]), [(0, 0)]
    while waiting:
        depth, at = waiting.pop()
        left, right = tree["left_children"][at], tree["right_children"][at]
        value = tree["split_conditions"][at]
        node: Node = {"nodeid": at}
        if left < 0:
            node["leaf"] = tree["leaf_weights"][right * width :][:width] if width > 1 else value
        else:
            waiting += [(depth + 1, right), (depth + 1, left)]
            column, missing = tree["split_indices"][at], left if tree["default_left"][at] else right
            node |= {"depth": depth, "split": features.names[column]}
            kind = features.types[column]
            if at in levels:
                node |= {
                    "split_condition": levels[at],
                    "yes": right,
                    "no": left,
                    "missing": missing,
                }
            elif kind == "i":  # XGBoost asks whether the indicator is present
                node |= {"yes": left + right - missing, "no": missing}
            else:
                limit = math.ceil(value) if kind == "int" and math.isfinite(value) else value
                node |= {"split_condition": limit, "yes": left, "no": right, "missing": missing}
            node["gain"] = tree["loss_changes"][at]
        node["cover"] = tree["sum_hessian"][at]
        yield depth, node


def _spelled(value: Any) -> str:
    """Nine digits identify a float32."""
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    return f"{value:.9g}" if isinstance(value, float) else str(value)


def _statement(node: Node, name: str | None) -> str:
    if "leaf" in node:
        return f"leaf={_spelled(node['leaf'])}"
    if isinstance(condition := node.get("split_condition"), list):
        return f"{name}:{{{','.join(map(str, condition))}}}"
    return f"{name}" if condition is None else f"{name}<{_spelled(condition)}"


def _fields(node: Node, *keys: str) -> list[str]:
    return [f"{key}={_spelled(node[key])}" for key in keys if key in node]


@lru_cache(4096)
def _escaped(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)[1:-1]


def _as_text(tree: Iterator[tuple[int, Node]], statistics: tuple[str, ...]) -> str:
    lines = []
    for depth, node in tree:
        if "leaf" in node:
            text = _statement(node, None)
        else:
            text = (
                f"[{_statement(node, _escaped(node['split']))}] yes={node['yes']},no={node['no']}"
            )
            text += f",missing={node['missing']}" if "missing" in node else ""
        text = ",".join([text, *_fields(node, *statistics)]) if statistics else text
        lines.append("\t" * depth + f"{node['nodeid']}:{text}\n")
    return "".join(lines)


def _as_json(tree: Iterator[tuple[int, Node]], statistics: tuple[str, ...]) -> str:
    path: list[Node] = []
    for depth, node in tree:
        hidden = {"gain", "cover"}.difference(statistics)
        shown = {key: _rounded(value) for key, value in node.items() if key not in hidden}
        if depth:
            path[depth - 1].setdefault("children", []).append(shown)
        path[depth:] = [shown]
    return json.dumps(path[0], ensure_ascii=False)


def _rounded(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_rounded, value)]
    return float(_spelled(value)) if isinstance(value, float) else value


def _as_dot(
    tree: Iterator[tuple[int, Node]], statistics: tuple[str, ...], style: dict[str, Any]
) -> str:
    graph = new_digraph(graph_attr={"rankdir": "TB", **style.get("graph_attrs", {})})
    colours = {"yes_color": "#0000FF", "no_color": "#FF0000", **style.get("edge", {})}
    for _, node in tree:
        label = plain_label(_statement(node, node.get("split")), *_fields(node, *statistics))
        kind = "leaf_node_params" if "leaf" in node else "condition_node_params"
        graph.node(str(node["nodeid"]), label, **style.get(kind, {}))
        for answer in () if "leaf" in node else ("yes", "no"):
            # As in XGBoost, `yes_color` marks the way of missing values.
            is_default = node[answer] == node.get("missing", node["no"])
            colour = colours["yes_color" if is_default else "no_color"]
            label = answer + ", missing" * is_default
            graph.edge(str(node["nodeid"]), str(node[answer]), label, color=colour)
    return graph.source


def dump(tree: dict[str, Any], features: Features, with_stats: bool, dump_format: str) -> str:
    """The format "dot" may be followed by a colon and its style, as JSON."""
    statistics = ("gain", "cover") if with_stats else ()
    match dump_format.partition(":"):
        case "text", _, _:
            return _as_text(nodes(tree, features), statistics)
        case "json", _, _:
            return _as_json(nodes(tree, features), statistics)
        case "dot", _, style:
            return _as_dot(nodes(tree, features), statistics, json.loads(style or "{}"))
    raise ValueError(f"dump_format={dump_format!r} is not 'text', 'json' or 'dot'.")


def as_table(trees: list[dict[str, Any]], outputs: list[int], features: Features) -> Any:
    """A row for each split and for each value of a leaf, which is in the column "Gain"."""
    import pandas  # which is optional

    rows: list[dict[str, Any]] = []
    for number, tree in enumerate(trees):
        has_vectors = int(tree["tree_param"]["size_leaf_vector"]) > 1
        for _, node in sorted(nodes(tree, features), key=lambda pair: pair[1]["nodeid"]):
            row: dict[str, Any] = {
                "Tree": number,
                "Node": node["nodeid"],
                "ID": f"{number}-{node['nodeid']}",
            }
            row |= {"Feature": node.get("split", "Leaf"), "Cover": node["cover"], "Category": None}
            if "leaf" in node:
                values = enumerate(np.ravel(node["leaf"]).tolist(), outputs[number])
                rows += [row | {"Target": output, "Gain": value} for output, value in values]
                continue
            ways = {
                "Yes": node["yes"],
                "No": node["no"],
                "Missing": node.get("missing", node["no"]),
            }
            row |= {way: f"{number}-{child}" for way, child in ways.items()}
            condition = node.get("split_condition")
            row["Category" if isinstance(condition, list) else "Split"] = condition
            target = None if has_vectors else outputs[number]
            rows.append(row | {"Target": target, "Gain": node["gain"]})
    return pandas.DataFrame(rows, columns=list(TABLE_TYPES)).astype(TABLE_TYPES)


def split_histogram(
    trees: list[dict[str, Any]], features: Features, feature: str, bins: int | None
) -> np.ndarray:
    """The upper edge and the count of each bin that has any of a feature's thresholds."""
    splits = (node for tree in trees for _, node in nodes(tree, features))
    values = [n["split_condition"] for n in splits if n.get("split") == feature and "missing" in n]
    if any(isinstance(value, list) for value in values):
        raise ValueError("A histogram of split values cannot show a categorical split.")
    n_distinct = len(set(values))
    counts, edges = np.histogram(
        values, max(1, n_distinct if bins is None else min(bins, n_distinct))
    )
    return np.column_stack([edges[1:], counts])[counts > 0]
