"""One of our models as a LightGBM document."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..._data.features import segment_offsets
from ..._data.header import TINY
from ..._model.links import Logit
from ..._model.model import Model
from ..exchange.errors import CannotExport, exporting
from ..exchange.flattening import NULL_SLOT, Flat, leaf_numbers
from ..exchange.plain import PlainModel, PlainTree
from .document import (
    CATEGORICAL,
    DEFAULT_LEFT,
    NAN_IS_MISSING,
    ZERO_IS_MISSING,
    Document,
    Tree,
)
from .objectives import objective_for

MAX_SET_BITS = 2**31  # in all; a set has one for each number up to its greatest code


def to_document(
    model: Model,
    *,
    objective: str | None = None,
    loss: object = None,
    feature_names: Sequence[str] | None = None,
    parameters: Mapping[str, str] | None = None,
    coded: Collection[int] | None = None,
    lenient: bool = False,
) -> Document:
    """Without an `objective`, the model's link and our `loss` choose one.

    `coded` and `lenient` are those of `Flat.of`.
    """
    with exporting("LightGBM"):
        flat, marker = Flat.of(model, NULL_SLOT, coded, lenient), model.header.missing
        names = _names(feature_names or model.header.names, model.header.n_columns)
        if not lenient:
            _check_numbers(flat.plain, marker, names)
        if objective is None:
            flat = flat if isinstance(flat.link, Logit) else flat.in_log_odds()
            try:
                objective = objective_for(flat.link, model.n_outputs, bool(model.labels), loss)
            except CannotExport:
                if not lenient:
                    raise
    plain = replace(flat.plain, trees=list(map(_oriented, flat.plain.trees))).with_single_values()
    averages = model.trees.reweighting.averages and len(plain.trees) > 0
    if averages:
        trees = plain.scaled(len(plain.trees) // model.n_outputs).trees
        trees = [replace(t, values=t.values + plain.baseline[t.output]) for t in trees]
    else:
        plain = plain.with_baseline_in_trees()
        trees = plain.trees
    rates = np.repeat(plain.scales, plain.trees_per_stage)
    if flat.plain.baseline.any():
        rates[: model.n_outputs] = 1  # as LightGBM notes once it has added the first score
    missing = np.full(plain.n_columns, ZERO_IS_MISSING if marker == 0 else NAN_IS_MISSING)
    missing[list(model.header.unmarked)] = NAN_IS_MISSING
    listed = [list(coding.levels) for coding in plain.codings.values() if coding.is_listed]
    return Document(
        model.n_outputs,
        model.n_outputs,
        0,
        plain.n_columns - 1,
        objective or "custom",
        averages,
        names,
        _infos(plain),
        trees=[_tree(tree, rate, missing) for tree, rate in zip(trees, rates, strict=True)],
        parameters=dict(parameters or {}),
        # Given None, LightGBM would take whatever codes a frame has.
        pandas_categorical=listed if plain.codings else None,
    )


def leaf_ids(model: Model) -> np.ndarray:
    """For each of the model's leaves, its number in its tree of `to_document`."""
    trees = list(map(_oriented, Flat.of(model, NULL_SLOT, None, lenient=True).plain.trees))
    return leaf_numbers(trees, [np.arange(tree.n_splits + 1) for tree in trees])


def _oriented(tree: PlainTree) -> PlainTree:
    """LightGBM sends a set's members left, and has no threshold that every number exceeds."""
    return tree.mirrored(np.where(tree.on_levels, ~tree.members_left, np.isnan(tree.thresholds)))


def _names(names: Sequence[str] | None, n_columns: int) -> list[str]:
    """The file parts names by spaces, and LightGBM puts them into JSON unescaped."""
    safe = [re.sub(r'[\x00-\x20"\\]', "_", name) for name in names or [""] * n_columns]
    return [name or f"Column_{j}" for j, name in enumerate(safe)]


def _check_numbers(plain: PlainModel, marker: float, names: list[str]) -> None:
    if marker != 0 and not math.isnan(marker):
        raise CannotExport(f"it reads {marker:g} as missing")
    bits = Counter[int]()
    for tree in plain.trees:
        for split, codes in tree.members.items():
            bits[tree.columns[split]] += codes.max(initial=0)
    if bits.total() > MAX_SET_BITS:
        name = names[bits.most_common(1)[0][0]]
        raise CannotExport(f"column {name!r} has such large codes that it needs a categorical type")
    for tree in plain.trees:
        sizes = np.abs(tree.thresholds)
        for j in tree.columns[(sizes > 0) & (sizes < TINY) & ~tree.on_levels][:1]:
            raise CannotExport(f"column {names[j]!r} has values below 1e-35, which read as zero")


def _infos(plain: PlainModel) -> list[str]:
    """We keep no column's range, so its thresholds' stands for it."""
    least, most = np.full(plain.n_columns, np.inf), np.full(plain.n_columns, -np.inf)
    for tree in plain.trees:
        finite = np.isfinite(tree.thresholds)
        np.minimum.at(least, tree.columns[finite], tree.thresholds[finite])
        np.maximum.at(most, tree.columns[finite], tree.thresholds[finite])
    # The fractions tell a reader that these are not the codes of an ordered type.
    infos = [
        f"[{a - 0.25}:{b + 0.25}]" if a <= b else "none" for a, b in zip(least, most, strict=True)
    ]
    for j, coding in plain.codings.items():
        infos[j] = ":".join(map(str, [-1, *np.sort(coding.codes).tolist()]))
    return infos


def _tree(tree: PlainTree, rate: float, missing: np.ndarray) -> Tree:
    """`missing` has each column's bits of a decision_type."""
    on_levels, sets = tree.on_levels, [_words(codes) for codes in tree.members.values()]
    thresholds = tree.thresholds.copy()
    thresholds[list(tree.members)] = np.arange(len(sets))
    kinds = missing[tree.columns] + DEFAULT_LEFT * tree.missing_left
    counts = np.ceil(tree.counts).astype(np.int64)
    return Tree(
        tree.columns,
        tree.gains,
        thresholds,
        np.where(on_levels, CATEGORICAL + NAN_IS_MISSING, kinds),
        tree.children[:, 0],
        tree.children[:, 1],
        tree.values[:, 0],
        tree.covers,
        counts,
        tree.inner_values()[:, 0],
        tree.totals(tree.covers),
        tree.totals(counts).astype(np.int64),
        segment_offsets(np.array(list(map(len, sets)), np.int64)),
        np.concatenate([np.empty(0, np.int64), *sets]),
        float(rate),
    )


def _words(codes: np.ndarray) -> np.ndarray:
    bits = np.zeros((codes.max(initial=0) // 32 + 1) * 32, bool)
    bits[codes] = True
    return np.packbits(bits, bitorder="little").view("<u4")
