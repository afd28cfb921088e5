"""Everything that opens what earlier releases wrote."""

import sys
from types import ModuleType
from typing import Any

from .._objectives import losses, user
from . import archive

sys.modules["fastboost._boosting"] = ModuleType("fastboost._boosting")
sys.modules["fastboost._boosting.losses"] = losses
sys.modules["fastboost._boosting.custom_loss"] = user
sys.modules["fastboost._model.archive"] = archive
sys.modules["fastboost._runtime"] = sys.modules["fastboost._parallel.threads"]


def upgrade(stored: dict[str, Any]) -> dict[str, Any]:
    """The fields of version 1 as those of version 2."""
    if "trees" not in stored:
        return stored
    columns, trees = _columns_from_1(stored["columns"]), _trees_from_1(stored["trees"])
    return {**stored, "columns": columns, "trees": trees}


def _columns_from_1(columns: dict[str, Any]) -> dict[str, Any]:
    return columns


def _trees_from_1(trees: dict[str, Any]) -> dict[str, Any]:
    return trees
