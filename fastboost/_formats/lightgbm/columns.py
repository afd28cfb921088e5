"""Which of a LightGBM model's columns are categorical, and what their codes stand for.

A file lists the levels of each column that had pandas' categorical type, in the order of the
columns, but not which columns those were. That must be worked out from the ranges of their codes.
"""

from collections.abc import Sequence

import numpy as np

from ..._data.column import Level, as_levels
from ..exchange.plain import Coding
from ..stored import require
from .document import Document

# How well a column suits a list of levels. It may not suit it at all.
_POSSIBLE, _LIKELY, _CATEGORICAL = 1, 2, 4
_MAX_PAIRS = 2**24  # of a list and a column that it may belong to


def codings_of(
    document: Document, in_sets: dict[int, np.ndarray], listed_columns: Sequence[int] | None
) -> dict[int, Coding]:
    """`in_sets` has the codes that splits list. `listed_columns` had pandas' type, if known."""
    codes = dict(in_sets)
    for j, info in enumerate(document.feature_infos):
        if info != "none" and not info.startswith("["):
            seen = np.array(info.split(":"), np.int64)
            codes[j] = np.union1d(seen[seen >= 0], codes.get(j, seen[:0]))
    lists = [_levels(each) for each in document.pandas_categorical or ()]
    if listed_columns is None:
        listed_columns = _match(document, lists, codes) if lists else []
    require(
        len(set(listed_columns)) == len(lists),
        f"it has levels for {len(lists)} columns, not for {len(set(listed_columns))}",
    )
    codings = {j: Coding.of_codes(each) for j, each in codes.items()}
    codings.update(zip(sorted(set(listed_columns)), map(Coding.listing, lists), strict=True))
    return dict(sorted(codings.items()))


def _levels(values: list[object]) -> list[Level]:
    levels = [level for level in as_levels(values) if level is not None]
    require(len(levels) == len(values), "a level is a gap")
    return levels


def _match(document: Document, lists: list[list[Level]], codes: dict[int, np.ndarray]) -> list[int]:
    """The column of each list, in the best of all assignments that keep their order."""
    n_lists, n_columns = len(lists), len(document.feature_infos)
    require(n_lists <= n_columns, "pandas_categorical has more lists than there are columns")
    n_spare = n_columns - n_lists
    ask = "Name the columns that had pandas' categorical type in pandas_columns="
    require(n_lists * n_spare <= _MAX_PAIRS, f"it has too many columns to match. {ask}")
    greatest, is_categorical = _greatest_codes(document, codes)
    # List i may belong to the columns from i to i + n_spare.
    merits = np.empty((n_lists, n_spare + 1))
    for i, levels in enumerate(lists):
        tops, span = greatest[i : i + n_spare + 1], slice(i, i + n_spare + 1)
        merit = np.where(tops == len(levels) - 1, _LIKELY, _POSSIBLE)
        merits[i] = np.where(
            tops < len(levels), merit + _CATEGORICAL * is_categorical[span], -np.inf
        )
    first = _best(merits)
    last = n_spare - _best(merits[::-1, ::-1])[::-1]
    used = {j for tree in document.trees for j in tree.split_feature.tolist()}
    for i in np.flatnonzero(first != last).tolist():
        rivals = i + first[i] + np.flatnonzero(merits[i, first[i] : last[i] + 1] > 0)
        if used.intersection(rivals.tolist()) and lists[i] != list(range(len(lists[i]))):
            a, b = (document.feature_names[i + each[i]] for each in (first, last))
            raise ValueError(f"it does not tell if {a!r} or {b!r} had levels {lists[i][:3]}. {ask}")
    return (first + np.arange(n_lists)).tolist()


def _best(merits: np.ndarray) -> np.ndarray:
    """For each row a position, none before the row above's: the earliest of the best choices."""
    totals = merits.copy()
    for i in range(1, len(totals)):
        totals[i] += np.maximum.accumulate(totals[i - 1])
    require(totals[-1].max() > 0, "pandas_categorical does not fit its columns")
    positions, stop = np.zeros(len(totals), np.intp), totals.shape[1]
    for i in reversed(range(len(totals))):
        positions[i] = totals[i, :stop].argmax()
        stop = positions[i] + 1
    return positions


def _greatest_codes(
    document: Document, codes: dict[int, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's greatest value, or infinity if they are not codes; and if it is categorical.

    An ordered type is split as numbers, and a column that cannot be split has no range.
    """
    infos = document.feature_infos
    greatest = np.full(len(infos), -1.0)
    for j, info in enumerate(infos):
        if j in codes:
            greatest[j] = codes[j].max(initial=-1)
        elif info != "none":
            least, most = map(float, info.strip("[]").split(":"))
            are_codes = least >= 0 and least.is_integer() and most.is_integer()
            greatest[j] = most if are_codes else np.inf
    named = set(document.parameters.get("categorical_feature", "").split(","))
    return greatest, np.array([j in codes or str(j) in named for j in range(len(infos))])
