"""Monotone and interaction constraints, from the forms that users give to columns' numbers."""

from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import _check_monotonic_cst

MAX_PAIRWISE_COLUMNS = 3000


def monotone_directions(booster: Any) -> np.ndarray | None:
    directions = _check_monotonic_cst(booster, booster.monotonic_cst).astype(np.int64)
    return directions if directions.any() else None


def interaction_groups(booster: Any) -> list[set[int]] | None:
    """The sets of columns that may share a path. Those not listed make one more set."""
    given, n = booster.interaction_cst, booster.n_features_in_
    if given is None:
        return None
    if isinstance(given, str):
        if given == "pairwise" and n > MAX_PAIRWISE_COLUMNS:
            raise ValueError(f"interaction_cst='pairwise' allows {MAX_PAIRWISE_COLUMNS} columns.")
        given = combinations(range(n), 2 if given == "pairwise" else 1)
    positions = {name: j for j, name in enumerate(getattr(booster, "feature_names_in_", ()))}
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
