"""Plain trees as one of our ensembles.

The trees come from strangers' files, and the kernels check no bounds. So this checks all that they
rely on, apart from the trees' shapes, which `Shape` has checked.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ... import _kernels as kernels
from ..._data.categories import MAX_SET_LEVELS, Categories, Encoded
from ..._data.edges import MAX_EDGES
from ..._data.features import segment_offsets
from ..._data.schema import Schema
from ..._model.ensemble import TreeEnsemble
from ..._model.forest import SET_BLOCK_BINS, Forest
from ..stored import require
from .plain import Coding, PlainModel, PlainTree

# A few bytes of a file can ask for any amount of these.
MAX_COLUMNS, MAX_SET_BYTES = 2**24, 2**30


def assemble(plain: PlainModel) -> TreeEnsemble:
    require(0 < plain.n_columns <= MAX_COLUMNS, f"it must have from 1 to {MAX_COLUMNS} columns")
    require(np.isfinite(plain.baseline), "its first score is not finite")
    trees, n_outputs = plain.trees, len(plain.baseline)
    require(len(trees) == len(plain.scales) * plain.trees_per_stage, "the last round lacks trees")
    widths = {tree.values.shape[1] for tree in trees} or {1}
    require(len(widths) == 1, "it mixes trees with and without vector leaves")
    (width,) = widths
    outputs = np.arange(len(trees)) * width % n_outputs
    fits = width in (1, n_outputs) and plain.trees_per_stage * width % n_outputs == 0
    require(fits and outputs == [tree.output for tree in trees], "its trees do not fit its outputs")

    splits, sizes = _splits(trees), np.array([tree.n_splits for tree in trees], np.int64)
    columns = _joined(trees, "columns", np.int64)
    require((columns >= 0) & (columns < plain.n_columns), "a split's column is absent")
    splits["feature"] = columns
    schema, sets = _read_levels(plain, splits)
    _check_thresholds(splits[splits["set_blocks"] == 0])

    values, counts = _joined(trees, "values", float), _joined(trees, "counts", float)
    require(np.isfinite(values), "a leaf's value is not finite")
    require((counts >= 0) & (counts < 2**63), "a leaf's size is out of range")
    forest = Forest(
        splits,
        sets,
        segment_offsets(sizes),
        segment_offsets(sizes + 1),
        values,
        np.repeat(outputs, sizes + 1).astype(np.int32),
        counts,
        _joined(trees, "covers", float),
        np.ones(len(trees)),
        width,
    )
    return TreeEnsemble(plain.baseline, plain.scales, None, schema, forest, plain.trees_per_stage)


def codes_in_sets(trees: list[PlainTree]) -> dict[int, np.ndarray]:
    """For each column that is split by levels, the codes that any of its sets lists."""
    listed = defaultdict(list)
    for tree in trees:
        for split, codes in tree.members.items():
            listed[int(tree.columns[split])].append(codes)
    return {column: np.unique(np.concatenate(parts)) for column, parts in listed.items()}


def with_mean_in_baseline(plain: PlainModel) -> PlainModel:
    """For trees that each hold a first score, and whose mean is the model."""
    n_outputs = len(plain.baseline)
    firsts = plain.trees[:n_outputs]
    means = np.array([np.append(tree.inner_values(), tree.values)[0] for tree in firsts])
    trees = [replace(tree, values=tree.values - means[tree.output]) for tree in plain.trees]
    return replace(plain, trees=trees, baseline=plain.baseline + means)


def _joined(trees: list[PlainTree], name: str, dtype: type) -> np.ndarray:
    return np.concatenate([np.empty(0, dtype), *(getattr(tree, name).ravel() for tree in trees)])


def _splits(trees: list[PlainTree]) -> np.ndarray:
    thresholds = _joined(trees, "thresholds", float)
    splits = np.zeros(len(thresholds), kernels.SPLIT)
    keys = np.abs(thresholds).view(np.int64) * np.where(thresholds < 0, -1, 1)
    splits["threshold"] = np.where(np.isnan(thresholds), kernels.MISSING_KEY, keys)
    splits["children"] = _joined(trees, "children", np.int32).reshape(-1, 2)
    splits["leaf"] = _joined(trees, "cut_leaves", np.int32)
    splits["gain"] = _joined(trees, "gains", float)
    splits["missing_left"] = _joined(trees, "missing_left", bool)
    return splits


def _check_thresholds(splits: np.ndarray) -> None:
    only_gaps = splits["threshold"] == kernels.MISSING_KEY
    require(splits["missing_left"][only_gaps], "a threshold is not a number")
    for column in np.flatnonzero(np.bincount(splits["feature"]) >= MAX_EDGES).tolist():
        n_distinct = len(np.unique(splits["threshold"][splits["feature"] == column]))
        require(n_distinct < MAX_EDGES, f"column {column} has over {MAX_EDGES - 1} thresholds")


def _read_levels(plain: PlainModel, splits: np.ndarray) -> tuple[Schema, np.ndarray]:
    """The schema and the forest's sets. This completes the splits that have sets."""
    listed, on_levels = codes_in_sets(plain.trees), _joined(plain.trees, "on_levels", bool)
    require(listed.keys() <= plain.codings.keys(), "a column of numbers is split by levels")
    by_threshold = set(np.unique(splits["feature"][~on_levels]).tolist())
    require(by_threshold.isdisjoint(listed), "a column is split both by levels and by thresholds")
    members_left = _joined(plain.trees, "members_left", bool)
    nulls_listed = splits["missing_left"] == members_left
    with_nulls = set(splits["feature"][on_levels & nulls_listed].tolist())
    categories, named = {}, {}
    for j, coding in plain.codings.items():
        require(len(set(coding.levels)) == len(coding.levels), "a column's level is repeated")
        if j in by_threshold:  # as LightGBM splits an ordered type
            feature = Encoded(coding.codes.astype(float))
        else:
            named[j] = np.intersect1d(coding.codes, listed.get(j, coding.codes[:0]))
            # A column's sets need at least one value, even if they list no level.
            feature = _set_feature(coding, named[j], j in with_nulls or not len(named[j]))
        categories[j] = Categories(coding.levels, [feature], ordered=j in by_threshold)
    declared = [j for j, coding in plain.codings.items() if coding.is_listed]
    schema = Schema(np.zeros(plain.n_columns, np.int8), {}, categories, declared=declared)

    members = [codes for tree in plain.trees for _, codes in sorted(tree.members.items())]
    n_values = schema.native_levels[splits["feature"][on_levels]]
    splits["set_blocks"][on_levels] = n_values // SET_BLOCK_BINS + 1
    starts = segment_offsets(splits["set_blocks"])
    require(starts[-1] * kernels.SET_BLOCK_BYTES <= MAX_SET_BYTES, "its sets need over 1 GiB")
    splits["set_start"], splits["threshold"][on_levels] = starts[:-1], kernels.MISSING_KEY
    sets = np.zeros((starts[-1], kernels.SET_BLOCK_BYTES), np.uint8)
    for s, codes, n in zip(np.flatnonzero(on_levels), members, n_values, strict=True):
        # Bin 0 is for the codes that no set lists. The others follow, and then the null.
        own, is_member = named[splits["feature"][s]], np.zeros(n + 1, bool)
        is_member[1 + np.searchsorted(own, codes[codes <= own.max(initial=-1)])] = True
        is_member[1 + len(own) :] = nulls_listed[s]
        bits = np.packbits(is_member ^ members_left[s], bitorder="little")
        sets[starts[s] :].flat[: len(bits)] = bits
    splits["missing_left"][on_levels] = ~members_left[on_levels]
    return schema, sets


def _set_feature(coding: Coding, named: np.ndarray, has_null: bool) -> Encoded:
    """A level that no set lists goes the way of an unknown one, and so needs no value."""
    require(len(named) < MAX_SET_LEVELS, f"a column's sets list over {MAX_SET_LEVELS - 1} levels")
    values = np.where(np.isin(coding.codes, named), np.searchsorted(named, coding.codes), np.nan)
    return Encoded(values, native=True, null=float(len(named)) if has_null else np.nan)
