"""Monotone and interaction constraints, from the forms that users give to columns' numbers."""

from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from .._data.header import Header
from .._data.rows import RowSet

MAX_PAIRWISE_COLUMNS = 3000


def check_offset_column(rows: RowSet) -> None:
    if rows.targets.n_classes > 2 and rows.header.offset_column is not None:
        raise ValueError("offset_column cannot shift one of more than two classes.")


def monotone_directions(given: Any, header: Header) -> np.ndarray | None:
    """1, -1 or 0 for each column, from a list of those or a dict by name."""
    if given is None:
        return None
    if isinstance(given, dict):
        if header.names is None:
            raise ValueError(
                "The estimator was not fitted on data with feature names. Pass monotonic_cst as "
                "an integer array instead."
            )
        if unknown := sorted(map(str, set(given) - set(header.names))):
            raise ValueError(
                f"monotonic_cst contains {len(unknown)} unexpected feature names: {unknown}."
            )
        given = [given.get(name, 0) for name in header.names]
    directions = np.asarray(given)
    if not set(directions.ravel().tolist()) <= {-1, 0, 1}:
        wrong = np.setdiff1d(directions, [-1, 0, 1])
        raise ValueError(
            f"monotonic_cst must be an array-like of -1, 0 or 1. Observed values: {wrong.tolist()}."
        )
    if directions.shape != (header.n_columns,):
        raise ValueError(
            f"monotonic_cst has shape {directions.shape} but the input data X has "
            f"{header.n_columns} features."
        )
    return directions.astype(np.int64) if directions.any() else None


def interaction_groups(given: Any, header: Header) -> list[set[int]] | None:
    """The sets of columns that may share a path. Those not listed make one more set."""
    n = header.n_columns
    if given is None:
        return None
    if isinstance(given, str):
        if given == "pairwise" and n > MAX_PAIRWISE_COLUMNS:
            raise ValueError(f"interaction_cst='pairwise' allows {MAX_PAIRWISE_COLUMNS} columns.")
        given = combinations(range(n), 2 if given == "pairwise" else 1)
    positions = {name: j for j, name in enumerate(header.names or ())}
    try:
        groups = [{positions.get(column, column) for column in group} for group in given]
    except TypeError:
        raise ValueError(
            f"Interaction constraints must be a sequence of tuples or lists, got: {given!r}."
        ) from None
    for group in groups:
        if not all(isinstance(column, Integral) and 0 <= int(column) < n for column in group):
            raise ValueError(
                "Interaction constraints must consist of integer indices in [0, n_features - 1] = "
                f"[0, {n - 1}], specifying the position of features, got invalid indices: {group!r}"
            )
    rest = set(range(n)).difference(*groups)
    return [*groups, rest] if rest else groups
