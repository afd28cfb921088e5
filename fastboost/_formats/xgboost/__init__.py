"""XGBoost's formats: JSON or UBJSON <-> the document, which is a dict <-> `Model`."""

from .document import parse, render, trees_of
from .objectives import objective_settings
from .reading import stored_leaf_ids, stored_tree_order, to_model
from .writing import leaf_ids, to_document, tree_order

__all__ = [
    "leaf_ids",
    "objective_settings",
    "parse",
    "render",
    "stored_leaf_ids",
    "stored_tree_order",
    "to_document",
    "to_model",
    "tree_order",
    "trees_of",
]
