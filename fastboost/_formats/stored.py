"""An ensemble as the named fields of a model file, and back.

The kernels check no bounds, so reading checks everything that they rely on. What follows from other
fields, such as a split's children, is not stored, and so cannot disagree with them.
"""

from dataclasses import asdict
from typing import Any

import numpy as np

from .. import _kernels as kernels
from .._data.categories import FIRST_NAMED, MAX_SET_LEVELS, Categories, Encoded
from .._data.derived import FORMULAS, Cross, Derived, Linear
from .._data.features import segment_offsets
from .._data.hiding import Hiding
from .._data.schema import Schema
from .._data.spelling import Spelling
from .._data.text import LEVELS, Reading
from .._model.ensemble import Ensemble, TreeEnsemble
from .._model.foreign import ForeignEnsemble, Member
from .._model.forest import SET_BLOCK_BINS, Forest
from .._model.reweighting import Drop, Reweighting

_TIME_DTYPES = ("M8[ns]", "M8[us]", "m8[ns]", "m8[us]")
_INFINITE_KEY = 0x7FF0000000000000


def require(holds: Any, problem: str) -> None:
    if holds is not True and not np.asarray(holds).all():
        raise ValueError(problem)


class Fields:
    """One object of a stored model, whose fields are checked as they are read."""

    def __init__(self, values: Any, name: str) -> None:
        require(isinstance(values, dict), f"{name} is not an object")
        self.values, self.name = values, name

    def get(self, name: str, *kinds: type) -> Any:
        require(name in self.values, f"{self.name} has no {name}")
        value = self.values[name]
        require(not kinds or type(value) in kinds, f"{name} is a {type(value).__name__}")
        return value

    def part(self, name: str) -> "Fields":
        return Fields(self.get(name), name)

    def parts(self, name: str) -> list["Fields"]:
        return [Fields(values, f"an item of {name}") for values in self.get(name, list)]

    def array(self, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
        """A copy of an array. Without a shape, it is a vector; None allows any length."""
        array, shape = self.get(name), shape or (None,)
        require(isinstance(array, np.ndarray), f"{name} is not an array")
        fits = array.ndim == len(shape) and all(
            wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
        )
        require(fits, f"{name} has shape {array.shape}, not {shape}")
        right_type = dtype is None or np.can_cast(array.dtype, dtype, "equiv")
        require(right_type, f"{name} holds {array.dtype}, not {np.dtype(dtype)}")
        return np.array(array, dtype, order="C")


def store_ensemble(model: Ensemble) -> dict[str, Any]:
    fields: dict[str, Any] = {"baseline": model.baseline, "median_votes": model.median_votes}
    fields["stage_scales"] = model.scales
    if isinstance(model, ForeignEnsemble):
        fields["base_learners"] = [[_store_member(m) for m in stage] for stage in model.members]
    else:
        assert isinstance(model, TreeEnsemble)
        fields["columns"] = _store_schema(model.schema)
        fields["trees"] = {
            "per_stage": model.trees_per_stage,
            **_store_forest(model.grown),
            **_store_reweighting(model.reweighting),
        }
    return fields


def read_ensemble(fields: Fields, votes_for_classes: bool, trusted: bool) -> Ensemble:
    """Only a `trusted` source, a pickle, may hold other libraries' estimators."""
    baseline = fields.array("baseline", float)
    require(len(baseline), "baseline is empty")
    votes = None if fields.get("median_votes") is None else fields.array("median_votes", float)
    if trusted and "base_learners" in fields.values:
        stages = [[_read_member(m) for m in stage] for stage in fields.get("base_learners")]
        return ForeignEnsemble(
            baseline, fields.array("stage_scales", float, len(stages)), votes, stages
        )

    schema, trees = _read_schema(fields.part("columns"), len(baseline)), fields.part("trees")
    forest, per_stage = _read_forest(trees, schema), trees.get("per_stage", int)
    width = forest.width
    covered = 1 if votes_for_classes else len(baseline)
    fits = per_stage > 0 and covered % width == 0 and per_stage * width % covered == 0
    require(fits, "per_stage does not fit leaf_width and the outputs")
    require(len(forest) % per_stage == 0, "the last stage lacks trees")
    require((forest.outputs >= 0) & (forest.outputs < len(baseline)), "a leaf's output is absent")
    if not votes_for_classes:
        own = forest.outputs == forest.leaf_trees % (covered // width) * width
        require(own, "a leaf has another tree's output")
    if votes is not None:
        require(len(votes) == len(forest) > 0, "median_votes does not have a vote for each tree")
        require(np.isfinite(votes) & (votes > 0), "median_votes must be positive and finite")
        require(width == 1, "a median's leaves must have one value each")
        require(np.isfinite(forest.weighted().values), "a median's leaves must be finite")
    scales = fields.array("stage_scales", float, len(forest) // per_stage)
    reweighting = _read_reweighting(trees, len(scales), per_stage)
    if votes_for_classes or votes is not None:
        require(per_stage == 1 and not reweighting, "a stage that votes is not one plain tree")
    return TreeEnsemble(baseline, scales, votes, schema, forest, per_stage, reweighting)


def _store_reweighting(reweighting: Reweighting) -> dict[str, Any]:
    drops = reweighting.drops
    return {
        "averages": reweighting.averages,
        "drop_stages": np.array([drop.stage for drop in drops], np.int64),
        "drop_factors": np.array([drop.factor for drop in drops], float),
        "drop_sizes": np.array([len(drop.trees) for drop in drops], np.int64),
        "dropped_trees": np.concatenate([np.empty(0, np.int64), *(drop.trees for drop in drops)]),
    }


def _read_reweighting(fields: Fields, n_stages: int, per_stage: int) -> Reweighting:
    stages, averages = fields.array("drop_stages", np.int64), fields.get("averages", bool)
    require((stages > 0) & (stages < n_stages), "drop_stages names an absent stage")
    require(np.diff(stages) > 0, "drop_stages is not in order")
    require(not (averages and len(stages)), "a mean of stages drops trees")
    factors = fields.array("drop_factors", float, len(stages))
    require((factors >= 0) & (factors <= 1), "drop_factors must be from 0 to 1")
    sizes = fields.array("drop_sizes", np.int64, len(stages))
    require((sizes > 0) & (sizes <= stages * per_stage), "drop_sizes is out of range")
    parts = np.split(fields.array("dropped_trees", np.int64, int(sizes.sum())), sizes.cumsum())
    drops = tuple(map(Drop, stages.tolist(), parts, factors.tolist()))
    for drop in drops:
        is_earlier = (drop.trees >= 0) & (drop.trees < drop.stage * per_stage)
        require(is_earlier, "a dropped tree is not an earlier one")
        require(np.diff(drop.trees) > 0, "dropped_trees is not in order")
    return Reweighting(drops, averages)


_MEMBER_FIELDS = ("estimator", "reading", "output", "scale", "classes")


def _store_member(member: Member) -> dict[str, Any]:
    return {name: getattr(member, name) for name in _MEMBER_FIELDS}


def _read_member(fields: dict[str, Any]) -> Member:
    return Member(**{name: fields[name] for name in _MEMBER_FIELDS})


def _store_schema(schema: Schema) -> dict[str, Any]:
    return {
        "key_kinds": schema.kinds,
        "times": [{"column": int(j), "dtype": dtype} for j, dtype in schema.times.items()],
        "readings": [
            {"column": int(j), **r.spelling._asdict()}
            | {"levels": r.levels, "mixed": r.mixed, "plain": r.plain}
            for j, r in schema.readings.items()
        ],
        "respellings": [{"column": int(j), "cells": x} for j, x in schema.respellings.items()],
        "declared": schema.declared,
        "declared_orders": [{"column": j, "levels": x} for j, x in schema.declared_orders.items()],
        "categorical": [
            {
                "column": int(j),
                "levels": categories.levels,
                "features": [
                    {"values": f.values, "null": f.null, "subsets": f.native, "target": f.target}
                    | {"centre": f.centre}
                    for f in categories.features
                ],
                "ordered": categories.ordered,
                "means_of_gradients": categories.of_gradients,
                "hidden_share": categories.hiding.share,
                "hidden_single_share": categories.hiding.single_share,
            }
            for j, categories in schema.categories.items()
        ],
        "derived": [{"formula": formula.name, **asdict(formula)} for formula in schema.derived],
    }


def _read_schema(fields: Fields, n_outputs: int) -> Schema:
    kinds = fields.array("key_kinds", np.int8)
    require(len(kinds), "there are no columns")
    require(np.isin(kinds, list(kernels.KeyKind)), "a column's kind of key is unknown")

    def by_column(name: str, kind: int | None = None) -> dict[int, Fields]:
        parts = fields.parts(name)
        columns = [part.get("column", int) for part in parts]
        require([0 <= j < len(kinds) for j in columns], f"{name} names an absent column")
        require(np.diff(columns) > 0, f"{name} is not in the order of the columns")
        right_kind = kind is None or kinds[columns] == kind
        require(right_kind, f"{name} names a column with another kind of key")
        return dict(zip(columns, parts, strict=True))

    timed = by_column("times", kernels.KeyKind.INTEGER_KEY)
    times = {j: part.get("dtype", str) for j, part in timed.items()}
    require([dtype in _TIME_DTYPES for dtype in times.values()], "a unit of time is unknown")
    categorical = by_column("categorical")
    categories = {j: _read_categories(part, n_outputs) for j, part in categorical.items()}
    readings = {j: _read_reading(part) for j, part in by_column("readings").items()}
    only_levels = list(categories.keys() - readings.keys())
    require(kinds[only_levels] == kernels.KeyKind.FLOAT_KEY, "levels have another kind of key")
    for j, reading in readings.items():
        dates, numbers = times.get(j, "").startswith("M"), kinds[j] == kernels.KeyKind.FLOAT_KEY
        require(dates if reading.spelling.is_dates else numbers, "a reading has the wrong type")
        require((reading.levels != "none") == (j in categories), "a reading's levels are wrong")
    respellings = {j: part.get("cells", list) for j, part in by_column("respellings").items()}
    require([type(x) is str for cells in respellings.values() for x in cells], "a cell is not text")
    declared = list(fields.get("declared", list)) if "declared" in fields.values else []
    require([type(j) is int and j in categories for j in declared], "a declared column is absent")
    derived = list(
        map(_read_formula, fields.parts("derived") if "derived" in fields.values else ())
    )
    listings = by_column("declared_orders") if "declared_orders" in fields.values else {}
    orders = {j: part.get("levels", list) for j, part in listings.items()}
    kinds_of_levels = {type(level) for levels in orders.values() for level in levels}
    require(kinds_of_levels <= {str, int, float, bool}, "a declared level is not a single value")
    schema = Schema(kinds, times, categories, readings, respellings, declared, derived, orders)
    require(schema.n_given > 0, "all columns are derived")
    require(kinds[schema.n_given :] == kernels.KeyKind.FLOAT_KEY, "a derived column is no float")
    for at, formula in enumerate(derived, schema.n_given):
        is_cross, sources = isinstance(formula, Cross), formula.columns
        require([0 <= j < schema.n_given for j in sources], "a formula reads an absent column")
        fits = [j in categories if is_cross else j not in [*only_levels, *times] for j in sources]
        require(fits, "a formula reads another kind of column")
        require(at not in readings and (at in categories) == is_cross, "a derived column is unfit")
    return schema


def _read_formula(fields: Fields) -> Derived:
    name, columns = fields.get("formula", str), list(fields.get("columns", list))
    require(name in FORMULAS, f"this release does not know the formula {name!r}")
    require([type(j) is int for j in columns], "a formula's column is not a number")
    require(len(set(columns)) == len(columns) > 0, "a formula's columns are repeated or absent")
    if name == Linear.name:
        names = "weights", "lows", "highs", "fills", "spreads"
        linear = Linear(columns, *(fields.array(each, float, len(columns)) for each in names))
        sizes = np.abs(linear.weights * linear.spreads)
        require(0 < sizes.max() < np.inf, "a formula's weights are zero or not finite")
        return linear
    require(len(columns) == 2, "a formula does not have two columns")
    if name != Cross.name:
        return FORMULAS[name](columns)
    counts = list(fields.get("sizes", list))
    valid = len(counts) == 2 and all(type(n) is int and 0 <= n < 2**31 for n in counts)
    require(valid, "a cross's sizes are not valid")
    return Cross(columns, counts)


def _read_reading(fields: Fields) -> Reading:
    spelling = Spelling(*(fields.get(name, str) for name in Spelling._fields))
    require(spelling.is_valid, "a reading's notation or unit is unknown")
    levels = fields.get("levels", str)
    require(levels in LEVELS, "a reading's levels are unknown")
    return Reading(spelling, levels, fields.get("mixed", bool), fields.get("plain", bool))


def _read_categories(fields: Fields, n_outputs: int) -> Categories:
    levels = list(fields.get("levels", list))
    require(set(map(type, levels)) <= {str, int, float}, "a level is neither text nor a number")
    require(len(set(levels)) == len(levels), "a level is repeated")
    features = [
        Encoded(
            f.array("values", float, len(levels)),
            f.get("subsets", bool),
            f.get("target", int),
            f.get("null", float),
            f.get("centre", float),
        )
        for f in fields.parts("features")
    ]
    require(len(features), "a categorical column has no features")
    targets = [feature.target for feature in features]
    n_means = len(targets) - targets.count(-1)
    in_order = targets[len(targets) - n_means :] == list(range(n_means))
    require(in_order and n_means <= n_outputs, "a column's means are not those of the targets")
    for feature in features:
        if feature.native:
            numbers = feature.lookup[~np.isnan(feature.lookup)]
            allowed = np.arange(min(len(levels) + FIRST_NAMED, MAX_SET_LEVELS))
            require(np.isin(numbers, allowed), "levels are not numbered from 0")
            require(feature.target == -1, "a mean is split into subsets")
    hiding = Hiding(fields.get("hidden_share", float), fields.get("hidden_single_share", float))
    require(0 <= hiding.share < 1 and 0 <= hiding.single_share <= 1, "a hidden share is wrong")
    ordered = fields.get("ordered", bool)
    is_one_number = len(features) == 1 and not features[0].native
    require(not ordered or is_one_number, "an ordered column is not one number")
    return Categories(levels, features, hiding, ordered, fields.get("means_of_gradients", bool))


def _store_forest(forest: Forest) -> dict[str, Any]:
    splits = forest.splits
    return {
        "n_splits": forest.n_splits,
        "tree_weights": forest.weights,
        "split_leaves": splits["leaf"].copy(),
        "split_features": splits["feature"].copy(),
        "split_gains": splits["gain"].copy(),
        "missing_left": splits["missing_left"].copy(),
        "thresholds": splits["threshold"][splits["set_blocks"] == 0],
        "right_sets": forest.compacted().sets,
        "leaf_width": forest.width,
        "leaf_values": forest.values,
        "leaf_outputs": forest.outputs,
        "leaf_counts": forest.counts,
        "leaf_covers": forest.covers,
    }


def _read_forest(fields: Fields, schema: Schema) -> Forest:
    sizes, leaves = fields.array("n_splits", np.int64), fields.array("split_leaves", np.int32)
    n = len(leaves)
    require((sizes >= 0) & (sizes <= n), "a tree's number of splits is out of range")
    require(sizes.sum() == n, "n_splits does not add up to the number of splits")
    offsets = segment_offsets(sizes)
    firsts = np.repeat(offsets[:-1], sizes)
    require((leaves >= 0) & (leaves <= np.arange(n) - firsts), "a split cuts an absent leaf")
    features = fields.array("split_features", np.int32, n)
    require((features >= 0) & (features < len(schema.columns)), "a split's feature is absent")

    n_levels = schema.native_levels[features]
    categorical = n_levels > 0
    set_blocks = np.where(categorical, n_levels // SET_BLOCK_BINS + 1, 0)
    set_offsets, missing_left = segment_offsets(set_blocks), fields.array("missing_left", bool, n)
    sets = fields.array("right_sets", np.uint8, int(set_offsets[-1]), kernels.SET_BLOCK_BYTES)
    gaps_right = sets[set_offsets[:-1][categorical], 0] & 1
    require(gaps_right != missing_left[categorical], "a set contradicts missing_left")
    keys = fields.array("thresholds", np.int64, n - int(categorical.sum()))
    floats = schema.feature_kinds[features[~categorical]] == kernels.KeyKind.FLOAT_KEY
    ordinary = ~floats | (np.abs(keys) <= _INFINITE_KEY)
    valid = np.where(keys == kernels.MISSING_KEY, missing_left[~categorical], ordinary)
    require(valid, "a threshold is not a number")

    splits = np.zeros(n, kernels.SPLIT)
    splits["leaf"], splits["children"] = leaves, _children(leaves, firsts)
    splits["feature"], splits["gain"] = features, fields.array("split_gains", float, n)
    splits["set_start"], splits["set_blocks"] = set_offsets[:-1], set_blocks
    splits["missing_left"], splits["threshold"] = missing_left, kernels.MISSING_KEY
    splits["threshold"][~categorical] = keys

    n_leaves, width = n + len(sizes), fields.get("leaf_width", int)
    require(0 < width < 2**31, "leaf_width is out of range")
    counts = fields.array("leaf_counts", float, n_leaves)
    require((counts >= 0) & (counts < 2**63), "a leaf's count of rows is out of range")
    weights = fields.array("tree_weights", float, len(sizes))
    require(np.isfinite(weights), "a tree's weight is not finite")
    return Forest(
        splits,
        sets,
        offsets,
        segment_offsets(sizes + 1),
        fields.array("leaf_values", float, n_leaves * width),
        fields.array("leaf_outputs", np.int32, n_leaves),
        counts,
        fields.array("leaf_covers", float, n_leaves),
        weights,
        width,
    )


def _children(leaves: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """Each split's children, from the leaf that it cuts and the first split of its tree."""
    numbers = np.arange(len(leaves)) - firsts
    children = ~np.column_stack([leaves, numbers + 1])
    order = np.lexsort([leaves, firsts])
    # The cuts of one leaf are each other's left children, in order...
    again = np.zeros(len(leaves), bool)
    again[1:] = (np.diff(leaves[order]) == 0) & (np.diff(firsts[order]) == 0)
    children[order[np.flatnonzero(again) - 1], 0] = numbers[order[again]]
    # ...and the first is the right child of the split that made the leaf.
    first_cuts = order[~again & (leaves[order] > 0)]
    children[firsts[first_cuts] + leaves[first_cuts] - 1, 1] = numbers[first_cuts]
    return children
