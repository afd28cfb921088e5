"""LightGBM's model text as a document, and back. Reading checks every index and size."""

import json
from collections.abc import Iterable

import numpy as np

from ..exchange.plain import Shape
from ..files import refusing_damage
from ..stored import require
from .document import CATEGORICAL, MISSING_BITS, Document, Tree

# A tree's arrays, in the file's order, with their types. Those of leaves have one more entry.
_ARRAYS = {
    "split_feature": int, "split_gain": float, "threshold": float, "decision_type": int,
    "left_child": int, "right_child": int, "leaf_value": float, "leaf_weight": float,
    "leaf_count": int, "internal_value": float, "internal_weight": float, "internal_count": int,
}  # fmt: skip
_NEEDED = "split_feature", "threshold", "left_child", "right_child", "leaf_value"
_LEVELS = "pandas_categorical:"


def is_model_text(start: bytes) -> bool:
    """Whether a file that starts with these bytes may be one of LightGBM's."""
    return start.decode("utf-8-sig", "replace").split()[:1] == ["tree"]


def parse(text: str | bytes) -> Document:
    with refusing_damage("this LightGBM model"):
        text = text if isinstance(text, str) else bytes(text).decode("utf-8-sig")
        lines = [
            line for part in text.replace("\r", "\n").split("\n") if (line := part.strip(" \t"))
        ]
        require(lines[:1] == ["tree"], "it does not start with the line 'tree'")
        require("end of trees" in lines, "it ends before the line 'end of trees'")
        end = lines.index("end of trees")
        starts = [n for n, line in enumerate(lines[:end]) if line.startswith("Tree=")]
        header, *blocks = (
            _pairs(lines[start + 1 : stop])
            for start, stop in zip([0, *starts], [*starts, end], strict=True)
        )
        document = _read_header(header)
        n_listed = len(header["tree_sizes"].split()) if "tree_sizes" in header else len(blocks)
        require(n_listed == len(blocks), f"it lists {n_listed} trees, but has {len(blocks)}")
        require(len(blocks) % document.num_class == 0, "the last round lacks trees")
        document.trees = [_read_tree(block, len(document.feature_names)) for block in blocks]
        _read_ending(lines[end + 1 :], document)
        return document


def _pairs(lines: list[str]) -> dict[str, str]:
    pairs = {name: value for name, _, value in (line.partition("=") for line in lines)}
    require(len(pairs) == len(lines), "a line is repeated")
    return pairs


def _text(fields: dict[str, str], name: str) -> str:
    require(name in fields, f"{name} is absent")
    return fields[name]


def _numbers(fields: dict[str, str], name: str, kind: type, size: int) -> np.ndarray:
    words = _text(fields, name).split()
    require(len(words) == size, f"{name} has {len(words)} entries, not {size}")
    try:
        return np.fromiter(map(kind, words), np.int64 if kind is int else float, size)
    except (ValueError, OverflowError):
        raise ValueError(f"{name} holds something other than {kind.__name__}s") from None


def _integer(fields: dict[str, str], name: str) -> int:
    return int(_numbers(fields, name, int, 1)[0])


def _read_header(fields: dict[str, str]) -> Document:
    version = fields.get("version", "v2")
    require(version in ("v2", "v3", "v4"), f"its version {version!r} is unknown")
    n_outputs, n_columns = _integer(fields, "num_class"), _integer(fields, "max_feature_idx") + 1
    require(0 < n_outputs <= 2**20, "num_class is out of range")
    if "num_tree_per_iteration" in fields:
        per_round = _integer(fields, "num_tree_per_iteration")
        require(per_round == n_outputs, "num_tree_per_iteration is not num_class")
    names = [name for name in _text(fields, "feature_names").split(" ") if name]
    infos = _text(fields, "feature_infos").split()
    require(0 < n_columns == len(names), "feature_names does not fit max_feature_idx")
    require(len(infos) == n_columns, "feature_infos does not fit max_feature_idx")
    document = Document(
        n_outputs,
        n_outputs,
        _integer(fields, "label_index"),
        n_columns - 1,
        " ".join(fields.get("objective", "").split()) or "custom",
        "average_output" in fields,
        names,
        infos,
    )
    if "monotone_constraints" in fields:
        directions = _numbers(fields, "monotone_constraints", int, n_columns)
        require(np.isin(directions, [-1, 0, 1]), "a monotone constraint is not -1, 0 or 1")
        document.monotone_constraints = directions.tolist()
    return document


def _read_tree(fields: dict[str, str], n_columns: int) -> Tree:
    require(fields.get("is_linear", "0") == "0", "fastboost has no linear_tree")
    n_leaves, n_sets = _integer(fields, "num_leaves"), _integer(fields, "num_cat")
    require(0 <= n_sets < n_leaves, "num_leaves or num_cat is out of range")
    # These come first, so that nothing is made of a size that the file does not bear out.
    arrays = {"leaf_value": _numbers(fields, "leaf_value", float, n_leaves)}
    for name, kind in _ARRAYS.items():
        if name in arrays:
            continue
        size = n_leaves - (not name.startswith("leaf"))
        is_given = size and (name in _NEEDED or fields.get(name))
        arrays[name] = _numbers(fields, name, kind, size) if is_given else np.zeros(size, kind)
    boundaries, words = np.zeros(1, np.int64), np.zeros(0, np.int64)
    if n_sets:
        boundaries = _numbers(fields, "cat_boundaries", int, n_sets + 1)
        require((boundaries >= 0) & (boundaries < 2**31), "cat_boundaries is out of range")
        require(np.diff(boundaries) >= 0, "cat_boundaries does not rise")
        words = _numbers(fields, "cat_threshold", int, boundaries[-1])
        require((words >= 0) & (words < 2**32), "cat_threshold is out of range")
    shrinkage = _numbers(fields, "shrinkage", float, 1)[0] if "shrinkage" in fields else 1
    tree = Tree(
        **arrays, cat_boundaries=boundaries, cat_threshold=words, shrinkage=float(shrinkage)
    )

    Shape.of_splits(np.column_stack([tree.left_child, tree.right_child]))
    columns, kinds = tree.split_feature, tree.decision_type
    require((columns >= 0) & (columns < n_columns), "a split's column is absent")
    require((kinds >= 0) & (kinds < MISSING_BITS), "a decision_type is unknown")
    require(~np.isnan(tree.threshold), "a threshold is not a number")
    sets = tree.threshold[kinds & CATEGORICAL > 0].tolist()
    is_own = len(set(sets).intersection(range(n_sets))) == len(sets)
    require(is_own, "a split has no set of its own")
    return tree


def _read_ending(lines: list[str], document: Document) -> None:
    if "parameters:" in lines:
        require("end of parameters" in lines, "it ends among its parameters")
        for line in lines[lines.index("parameters:") + 1 : lines.index("end of parameters")]:
            name, _, value = line.removeprefix("[").removesuffix("]").partition(":")
            document.parameters[name] = value.strip()
    # A column's name may start so too, but its line among the importances ends in a digit.
    for line in [x for x in lines if x.startswith(_LEVELS) and not x[-1].isdigit()][-1:]:
        levels = document.pandas_categorical = json.loads(line.removeprefix(_LEVELS))
        if levels is not None:
            nested = type(levels) is list and all(type(each) is list for each in levels)
            require(nested, "pandas_categorical is not a list of lists")
            kinds = {type(level) for each in levels for level in each}
            require(kinds <= {str, int, float, bool}, "a level is neither text nor a number")


def render(document: Document, importance_type: str = "split") -> str:
    trees = [f"Tree={n}\n{_tree_text(tree)}\n\n" for n, tree in enumerate(document.trees)]
    header = ["tree", "version=v4"]
    for name in "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx":
        header.append(f"{name}={getattr(document, name)}")
    header += [f"objective={document.objective}"] * (document.objective != "custom")
    header += ["average_output"] * document.average_output
    for name in "feature_names", "monotone_constraints", "feature_infos":
        header += [_line(name, values) for values in [getattr(document, name)] if values]
    header.append(_line("tree_sizes", map(len, trees)))

    ending = ["end of trees", "", "feature_importances:", *_importances(document, importance_type)]
    if document.parameters:
        # A value that ran over several lines could pass for other parts of the file.
        listed = (" ".join(f"[{n}: {v}]".splitlines()) for n, v in document.parameters.items())
        ending += ["", "parameters:", *listed, "", "end of parameters"]
    ending += ["", _LEVELS + json.dumps(document.pandas_categorical)]
    return "\n".join([*header, "", "".join(trees) + "\n".join(ending), ""])


def _line(name: str, values: Iterable[object]) -> str:
    return f"{name}={' '.join(map(str, values))}"


def _tree_text(tree: Tree) -> str:
    names = [*_ARRAYS, *["cat_boundaries", "cat_threshold"] * bool(tree.num_cat)]
    lines = [f"num_leaves={tree.num_leaves}", f"num_cat={tree.num_cat}"]
    lines += [_line(name, getattr(tree, name).tolist()) for name in names]
    return "\n".join([*lines, "is_linear=0", f"shrinkage={float(tree.shrinkage)}", ""])


def _importances(document: Document, importance_type: str) -> list[str]:
    columns = np.concatenate([np.empty(0, int), *(tree.split_feature for tree in document.trees)])
    gains = np.concatenate([np.empty(0), *(tree.split_gain for tree in document.trees)])
    gains = np.nan_to_num(gains).clip(0, 1e18)
    totals = np.bincount(columns, gains if importance_type == "gain" else gains > 0)
    order = np.argsort(-np.floor(totals), kind="stable")
    return [f"{document.feature_names[j]}={int(totals[j])}" for j in order if totals[j] >= 1]
