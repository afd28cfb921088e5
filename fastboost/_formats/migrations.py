"""Everything that opens what earlier releases wrote."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from .._objectives import losses, user
from . import archive
from .stored import Fields

sys.modules["fastboost._boosting"] = ModuleType("fastboost._boosting")
sys.modules["fastboost._boosting.losses"] = losses
sys.modules["fastboost._boosting.custom_loss"] = user
sys.modules["fastboost._model.archive"] = archive
sys.modules["fastboost._runtime"] = sys.modules["fastboost._parallel.threads"]


def upgrade(stored: dict[str, Any]) -> dict[str, Any]:
    """The fields of version 1 as those of version 2."""
    if "trees" not in stored:
        return stored
    columns, trees = _columns_from_1(stored.get("columns")), _trees_from_1(stored["trees"])
    return {**stored, "columns": columns, "trees": trees}


def _columns_from_1(columns: object) -> dict[str, Any]:
    """Version 1 stored no readings: its text is levels, bare numbers or ISO 8601 times."""
    return {**Fields(columns, "columns").values, "readings": [], "respellings": []}


def _trees_from_1(trees: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had no covers, no weights, and one value in each leaf."""
    fields = Fields(trees, "trees")
    return {
        **trees,
        "tree_weights": np.ones(len(fields.array("n_splits", np.int64))),
        "leaf_width": 1,
        "leaf_covers": np.full(len(fields.array("leaf_counts", float)), np.nan),
    }
